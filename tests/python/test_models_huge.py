"""A model of over 2 GB, whose weights are external data."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tenon

pytestmark = pytest.mark.long

WIDTH, PERIOD, PERIODS = 1024, 1031, 520  # the table's bytes, and so the next weight's offset, are over 2^31


def external(name, shape, offset):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "weights", "offset": offset, "length": 4 * np.prod(shape)}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.fixture
def folder(cli):
    yield cli.folder
    shutil.rmtree(cli.folder)  # pytest would keep the gigabytes of its last three runs


def test_rows_from_all_over_a_huge_table(cli, folder):
    random = np.random.default_rng(0)
    block, w = random.standard_normal((PERIOD, WIDTH), np.float32), random.standard_normal((WIDTH, 48), np.float32)
    with (folder / "weights").open("wb") as file:
        for period in range(PERIODS):  # far cheaper than drawing them all, and still no two rows are equal
            (block + np.float32(period)).tofile(file)
        offset = file.tell()
        w.tofile(file)
    assert offset > 2**31

    rows = PERIOD * PERIODS
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "ids"], ["found"]), helper.make_node("MatMul", ["found", "w"], ["y"])],
        "huge",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])],
        [onnx.ValueInfoProto(name="found"), onnx.ValueInfoProto(name="y")],
        [external("table", (rows, WIDTH), 0), external("w", w.shape, offset)],
    )
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)]), folder / "huge.onnx")
    cli("compile", "huge.onnx", "-o", "huge.so")
    (folder / "weights").unlink()

    ids = np.array([0, 2**31 // (4 * WIDTH) - 1, 2**31 // (4 * WIDTH), rows - 1, *random.integers(0, rows, 60)])
    expected = block[ids % PERIOD] + (ids // PERIOD).astype(np.float32)[:, None]
    found, y = (result.numpy() for result in tenon.load(folder / "huge.so")(ids))
    np.testing.assert_array_equal(found, expected, strict=True)
    exact = expected.astype(np.float64) @ w
    assert np.linalg.norm(y - exact) <= 1e-5 * np.linalg.norm(exact)
