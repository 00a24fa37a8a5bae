"""`tenon run`, and the NumPy files that it reads and writes."""

import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from conftest import parse


def run(cli, model, inputs="in.npz"):
    cli("run", model, "--inputs", inputs, "--output", "out.npz")
    with np.load("out.npz") as outputs:
        return dict(outputs)


def refuse(cli, model, *saying, inputs="in.npz"):
    cli.fails("run", model, "--inputs", inputs, "--output", "out.npz", saying=saying)


def test_arrays_are_matched_by_name(cli, lookup):
    np.savez("in.npz", **dict(reversed(lookup.inputs.items())))
    lookup.check(**run(cli, lookup.library))
    lookup.check(**run(cli, lookup.onnx))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
def test_every_way_to_store_floats(cli, dense, save, order, dtype):
    save("in.npz", x=dense.x.astype(dtype, order))
    dense.check(run(cli, dense.library)["y"])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_a_single_npy(cli, dense, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, dense.x, version)
    cli("run", dense.library, "--inputs", "x.npy", "--output", "y.npy")
    dense.check(np.load("y.npy"))


def test_zip64(cli, dense, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez("in.npz", x=dense.x)
    assert b"PK\x06\x06" in Path("in.npz").read_bytes()
    dense.check(run(cli, dense.library)["y"])


def test_an_empty_batch(cli, dense):
    np.savez("in.npz", x=dense.x[:0])
    assert run(cli, dense.library)["y"].shape == (0, 40)


def test_scalars_and_bools(cli):
    onnx.save(parse("(float x, bool[2] p) => (float y, bool[2] q) { y = Neg(x) q = Not(p) }"), "m.onnx")
    np.savez("in.npz", x=2.5, p=[True, False])
    outputs = run(cli, "m.onnx")
    np.testing.assert_array_equal(outputs["y"], np.float32(-2.5), strict=True)
    np.testing.assert_array_equal(outputs["q"], np.array([False, True]), strict=True)


@pytest.mark.parametrize("dtype", ["int64", "uint8", ">i2", "uint64"])
def test_integers_that_fit_are_converted(cli, lookup, dtype):
    np.savez("in.npz", ids=lookup.inputs["ids"].astype(dtype), scale=lookup.inputs["scale"])
    lookup.check(**run(cli, lookup.library))


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"idz": np.int32([[0]])}, ["no input 'idz'", "'ids', 'scale'"]),
        ({"ids": None}, ["no array for input 'ids'"]),
        ({"ids": np.zeros((2, 2), np.float32)}, ["'ids' must be int32, not float32"]),
        ({"scale": np.zeros((2, 2), np.int64)}, ["'scale' must be float32, not int64"]),
        ({"scale": np.zeros((2, 2), np.float16)}, ["'scale'", "float16"]),
        ({"scale": np.zeros((2, 2), np.complex64)}, ["'scale'", "<c8"]),
        ({"scale": np.array([None])}, ["'scale'", "|O"]),
        ({"scale": np.zeros(2, "f4,f4")}, ["'scale'", "structured"]),
        ({"ids": np.full((2, 2), 2**31)}, ["'ids' is int32, which cannot hold 2147483648"]),
        ({"ids": np.full((2, 2), 2**64 - 1, np.uint64)}, ["cannot hold 18446744073709551615"]),
        ({"scale": np.full((2, 2), 1e300)}, ["cannot hold 1e+300"]),
        ({"scale": np.zeros((2, 3), np.float32)}, ["'scale'", "[2, 3]", "length"]),
        ({"ids": np.zeros(2, np.int32)}, ["'ids'", "rank"]),
        ({"ids": np.full((2, 2), 4, np.int32)}, ["index", "out of range"]),
    ],
)
def test_a_wrong_input_is_named(cli, lookup, changes, saying):
    np.savez("in.npz", **{name: array for name, array in (lookup.inputs | changes).items() if array is not None})
    refuse(cli, lookup.library, *saying)


def test_npy_is_only_for_one_array(cli, lookup):
    np.save("x.npy", lookup.inputs["ids"])
    refuse(cli, lookup.library, "2 inputs", inputs="x.npy")
    np.savez("in.npz", **lookup.inputs)
    cli.fails("run", lookup.library, "--inputs", "in.npz", "--output", "y.npy", saying=["2 outputs"])


def test_every_truncation_of_an_npy_is_refused(cli, dense):
    file = io.BytesIO()
    np.save(file, dense.x)
    for length in [*range(0, 140, 7), file.tell() - 1]:
        Path("x.npy").write_bytes(file.getvalue()[:length])
        refuse(cli, dense.library, "x.npy", inputs="x.npy")


def test_a_damaged_npz_is_refused(cli, dense):
    np.savez("in.npz", x=dense.x)
    whole = bytearray(Path("in.npz").read_bytes())
    Path("in.npz").write_bytes(whole[:-30])
    refuse(cli, dense.library, "in.npz", "Not a zip")
    whole[300] ^= 1
    Path("in.npz").write_bytes(whole)
    refuse(cli, dense.library, "in.npz", "CRC")


def test_outputs_are_written_whole_and_never_over_the_inputs(cli, dense):
    np.savez("in.npz", x=dense.x)
    cli.fails("run", dense.library, "--inputs", "in.npz", "--output", "./in.npz", saying=["it is the input"])
    cli.fails("run", dense.library, "--inputs", "in.npz", "--output", "absent/out.npz", saying=["absent/out.npz"])
    Path("out.npz").write_text("an older file")
    assert list(run(cli, dense.library)) == ["y"]


def test_without_inputs_the_signature_is_shown(cli, dense):
    cli.fails("run", dense.library, saying=["--inputs", "(x: float32[batch, 24]) -> (y: float32[batch, 40])"])
