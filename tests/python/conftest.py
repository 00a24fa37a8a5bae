"""Small models, and the `tenon` command, for the tests of the interfaces."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import tenon

ROOT = Path(__file__).parents[2]
BUILD = Path(tenon.__file__).parents[2]


def parse(graph, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "acme": 1]> model {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    for node in model.graph.node:
        node.name = f"/net/{node.output[0]}"
    return model


class Dense:
    """y = relu(x w + b), with a symbolic batch."""

    random = np.random.default_rng(0)
    w, b = random.standard_normal((24, 40), np.float32), random.standard_normal(40, np.float32)
    x = random.standard_normal((3, 24), np.float32)

    def __init__(self, folder):
        graph = """(float[batch, 24] x) => (float[batch, 40] y) {
            product = MatMul(x, w)
            biased = Add(product, b)
            y = Relu(biased)
        }"""
        self.proto = parse(graph, w=self.w, b=self.b)
        self.onnx, self.library = folder / "dense.onnx", folder / "dense.so"
        onnx.save(self.proto, self.onnx)
        Command(folder)("compile", self.onnx, "-o", self.library)

    def check(self, y, x=x):
        assert y.dtype == np.float32
        np.testing.assert_allclose(y, np.maximum(x.astype(np.float64) @ self.w + self.b, 0), rtol=1e-5, atol=1e-5)


class Lookup:
    """Two inputs and two outputs, of two types."""

    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    inputs = {"ids": np.array([[3, 0], [1, 2]], np.int32), "scale": np.array([[2, -1], [0.5, 3]], np.float32)}  # noqa: RUF012

    def __init__(self, folder):
        graph = """(int32[batch, length] ids, float[batch, length] scale)
                   => (float[batch, length, 3] rows, int32[batch, length] doubled) {
            found = Gather(table, ids)
            column = Unsqueeze(scale, last)
            rows = Mul(found, column)
            doubled = Add(ids, ids)
        }"""
        self.onnx, self.library = folder / "lookup.onnx", folder / "lookup.so"
        onnx.save(parse(graph, table=self.table, last=np.array([2])), self.onnx)
        Command(folder)("compile", self.onnx, "-o", self.library)

    def check(self, rows, doubled):
        ids, scale = self.inputs.values()
        np.testing.assert_array_equal(rows, self.table[ids] * scale[..., None], strict=True)
        np.testing.assert_array_equal(doubled, 2 * ids, strict=True)


class Command:
    """Runs `tenon` in a folder."""

    path = BUILD / "tenon"

    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments):
        return subprocess.run([self.path, *arguments], cwd=self.folder, capture_output=True, text=True, timeout=300)

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def fails(self, *arguments, saying, status=1):
        """Also checks that the folder's files are left as they were."""
        before = self.files()
        result = self.run(*arguments)
        assert result.returncode == status, result.stderr
        assert result.stderr.startswith("tenon: error: ")
        for words in saying:
            assert words in result.stderr
        assert "internal error" not in result.stderr
        assert self.files() == before
        return result

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture(scope="session")
def dense(tmp_path_factory):
    return Dense(tmp_path_factory.mktemp("dense"))


@pytest.fixture(scope="session")
def lookup(tmp_path_factory):
    return Lookup(tmp_path_factory.mktemp("lookup"))


@pytest.fixture
def unsupported():
    graph = "(float[4] x) => (float[4] y) { a = acme.Warp(x) b = Relu(a) c = acme.Warp(b) y = acme.Fold(c) }"
    return parse(graph)
