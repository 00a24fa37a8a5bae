"""The Python package."""

import array
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi

import tenon
from conftest import BUILD, parse


@pytest.fixture(scope="module")
def model(dense):
    return tenon.load(dense.library)


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class UnversionedDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def misaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def test_importing_needs_no_numpy():
    program = "import sys, tenon; assert not {'numpy', 'onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": BUILD / "python"}, check=True)


def test_every_form_of_model(dense):
    for source in (dense.onnx, str(dense.onnx), dense.proto, dense.onnx.read_bytes()):
        dense.check(tenon.compile(source)(dense.x).numpy())


def test_the_signature(model):
    assert model.signature == "(x: float32[batch, 24]) -> (y: float32[batch, 40])"
    assert model.inputs == (("x", "float32", ("batch", 24)),)
    assert (model.outputs[0].name, model.outputs[0].shape) == ("y", ("batch", 40))
    assert model.signature in repr(model)


@pytest.mark.parametrize("sizes", [{"dims": {"batch": np.int64(3)}}, {"shapes": {"x": (3, 24)}}])
def test_sizes_can_be_fixed(dense, sizes):
    fixed = tenon.compile(dense.onnx, target="x86-64-v3", **sizes)
    assert (fixed.outputs[0].shape, fixed.target) == ((3, 40), "x86-64-v3")
    dense.check(fixed(dense.x).numpy())
    with pytest.raises(ValueError, match=r"'x'.*\[3, 24\].*\[2, 24\]"):
        fixed(dense.x[:2])


@pytest.mark.parametrize(
    "form",
    [
        read_only,
        misaligned,
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        memoryview,
        OnlyDLPack,
        lambda x: OnlyDLPack(read_only(x)),
        UnversionedDLPack,
        tvm_ffi.from_dlpack,
    ],
)
def test_every_form_of_array(model, dense, form):
    dense.check(model(form(dense.x)).numpy())


@pytest.mark.long
def test_pytorch_tensors(model, dense):
    import torch

    x = torch.from_numpy(dense.x)
    for form in (x, x.T.contiguous().T, x.clone().requires_grad_()):
        y = model(form)
        assert torch.from_dlpack(y).data_ptr() == y.numpy().ctypes.data
        dense.check(y.numpy())
    with pytest.raises(TypeError, match=r"'x'.*bfloat16"):
        model(x.bfloat16())
    with pytest.raises(TypeError, match=r"^input 'x' cannot be used as a tensor: [^\n]*meta[^\n]*$"):
        model(x.to("meta"))
    with pytest.raises(ValueError, match="resolve_neg"):
        model(torch.complex(x, x).conj().imag)


def test_inputs_by_position_or_name(lookup):
    model = tenon.load(lookup.library)
    ids, scale = lookup.inputs.values()
    for outputs in (model(ids, scale), model(ids, scale=scale), model(scale=scale, ids=ids)):
        assert isinstance(outputs, tuple)
        lookup.check(*(output.numpy() for output in outputs))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", "float64"])
def test_element_types_pass_both_ways(dtype):
    name = "double" if dtype == "float64" else dtype
    model = tenon.compile(parse(f"({name}[2, 3] x) => ({name}[3, 2] y) {{ y = Transpose(x) }}"))
    x = np.arange(6).reshape(2, 3).astype(dtype)
    y = model(x)
    assert y.dtype == dtype
    np.testing.assert_array_equal(y.numpy(), x.T, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(y), x.T, strict=True)


def test_scalars_and_empty_tensors(model, dense):
    negate = tenon.compile(parse("(float x) => (float y) { y = Neg(x) }"))
    np.testing.assert_array_equal(negate(np.float32(2)).numpy(), np.float32(-2), strict=True)
    assert model(dense.x[:0]).numpy().shape == np.from_dlpack(model(dense.x[:0])).shape == (0, 40)


def test_outputs_are_shared_not_copied(model, dense):
    y = model(dense.x)
    assert (y.shape, y.dtype, repr(y)) == ((3, 40), "float32", "<tenon.Tensor float32 (3, 40)>")
    views = [y.numpy(), np.asarray(y), np.from_dlpack(y), np.from_dlpack(UnversionedDLPack(y))]
    assert len({view.ctypes.data for view in views}) == 1
    copy = np.from_dlpack(y, copy=True)
    assert not np.shares_memory(copy, views[0])
    dense.check(copy)
    assert bytes(y) == copy.tobytes()


def test_an_output_can_be_an_input():
    negate = tenon.compile(parse("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    assert negate(negate(array.array("f", [1, 2]))).numpy().tolist() == [1, 2]


def test_outputs_outlive_the_model(dense):
    model = tenon.compile(dense.onnx)
    views = [model(dense.x).numpy(), np.from_dlpack(model(dense.x))]
    del model
    gc.collect()
    for view in views:
        dense.check(view)


def test_calls_keep_no_reference_to_their_inputs(lookup):
    model = tenon.load(lookup.library)
    ids, scale = (array.copy() for array in lookup.inputs.values())
    before = sys.getrefcount(ids)
    for form in (np.asarray, OnlyDLPack, UnversionedDLPack):
        model(form(ids), scale)
        for wrong in (None, scale[0]):
            with pytest.raises((TypeError, ValueError)):
                model(form(ids), wrong)
    assert sys.getrefcount(ids) == before


def test_many_threads_share_a_model(model, dense):
    batches = [np.random.default_rng(size).standard_normal((size, 24), np.float32) for size in range(1, 200)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(batches, pool.map(model, batches), strict=True):
            dense.check(y.numpy(), x)


def test_threads_compile_at_once(dense):
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(tenon.compile, [dense.onnx] * 4):
            dense.check(model(dense.x).numpy())


def test_each_model_has_its_own_thread_count(dense):
    one, three = tenon.load(dense.library, threads=1), tenon.load(dense.library)
    default = three.threads
    three.threads = 3
    assert (one.threads, three.threads) == (1, 3)
    dense.check(three(dense.x).numpy())
    three.threads = 0
    assert three.threads == default
    with pytest.raises(ValueError, match="-1"):
        three.threads = -1


def test_export_and_load(dense, tmp_path):
    path = tmp_path / "mon modèle.so"
    tenon.compile(dense.onnx).export_library(path)
    assert path.read_bytes() == dense.library.read_bytes()
    loaded = tenon.load(path)
    loaded.export_library(str(path))
    dense.check(loaded(dense.x).numpy())
    dense.check(tenon.load(path)(dense.x).numpy())


def test_a_failed_export_leaves_nothing(model, tmp_path):
    with pytest.raises(tenon.ExportError, match=r"\.dll output is not supported"):
        model.export_library(tmp_path / "m.dll")
    with pytest.raises(tenon.ExportError, match="No such file"):
        model.export_library(tmp_path / "absent" / "m.so")
    assert not list(tmp_path.iterdir())


def test_bad_libraries(dense, tmp_path):
    with pytest.raises(FileNotFoundError):
        tenon.load(tmp_path / "absent.so")
    with pytest.raises(tenon.LoadError, match="not a model compiled by Tenon"):
        tenon.load(dense.onnx)
    (tmp_path / "cut.so").write_bytes(dense.library.read_bytes()[:5000])
    with pytest.raises(tenon.LoadError, match="truncated"):
        tenon.load(tmp_path / "cut.so")


def test_bad_models(dense, unsupported):
    with pytest.raises(tenon.CompileError, match="truncated"):
        tenon.compile(dense.onnx.read_bytes()[:1000])
    with pytest.raises(tenon.CompileError, match=r"(?s)acme\.Warp.*acme\.Fold"):
        tenon.compile(unsupported)
    with pytest.raises(FileNotFoundError):
        tenon.compile(Path("absent.onnx"))
    with pytest.raises(TypeError, match="not int"):
        tenon.compile(3)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"precision": "int4"}, tenon.CompileError, "precision 'int4'"),
        ({"target": "z80"}, tenon.CompileError, "z80"),
        ({"dims": {"bacth": 1}}, tenon.CompileError, "bacth"),
        ({"dims": {"batch": -1}}, tenon.CompileError, "batch"),
        ({"dims": {"batch": 1.5}}, TypeError, "integer"),
        ({"shapes": {"x": (1, 25)}}, tenon.CompileError, "25"),
    ],
)
def test_bad_options(dense, options, kind, words):
    with pytest.raises(kind, match=words):
        tenon.compile(dense.onnx, **options)


X = np.zeros((2, 24), np.float32)


@pytest.mark.parametrize(
    ("positional", "named", "kind", "words"),
    [
        ([], {}, TypeError, "input 'x' is missing"),
        ([X, X], {}, TypeError, "got 2 inputs"),
        ([], {"input": X}, TypeError, r"no input 'input'; it has \('x',\)"),
        ([X], {"x": X}, TypeError, "both by position and by name"),
        ([X.tolist()], {}, TypeError, "input 'x' must be a NumPy or DLPack array, not <class 'list'>"),
        ([X.astype(np.float64)], {}, TypeError, "'x'.*float32.*float64"),
        ([X.astype(">f4")], {}, TypeError, "'x'.*byte order"),
        ([np.zeros(2, "M8[s]")], {}, TypeError, "input 'x' cannot be used"),
        ([X[:, :23]], {}, ValueError, r"'x'.*\[batch, 24\].*\[2, 23\]"),
        ([X[0]], {}, ValueError, "'x'.*rank"),
        ([X.reshape((1,) * 20 + X.shape)], {}, ValueError, "'x' has 22 axes"),
        ([np.zeros((2, 24), "f4,u1")["f0"]], {}, ValueError, "'x' has strides"),
    ],
)
def test_a_wrong_input_is_named(model, positional, named, kind, words):
    with pytest.raises(kind, match=words):
        model(*positional, **named)
