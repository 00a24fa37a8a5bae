"""Floats of fewer than 32 bits and integers of fewer than 8, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenon
from onnx_support import Graph, arrays, floats, single

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SIGNED_FLOATS = ["float16", "bfloat16", *FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
NARROW = [*SIGNED_FLOATS, "float8_e8m0fnu", *INTEGERS]
TARGETS = ["native", "x86-64-v2"]  # with and without instructions for float16

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on overflow and NaN


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(name):
    info = ml_dtypes.iinfo(name) if name in INTEGERS else ml_dtypes.finfo(name)
    return np.arange(2**info.bits, dtype=f"u{np.dtype(name).itemsize}").view(name)


def hard_values(name):
    """Every value of the type, every tie between two of them or past the last, and the floats beside those."""
    values = every_value(name).astype(np.float64)
    finite = np.unique(np.abs(values[np.isfinite(values)]))
    finite = np.append(finite, 2 * finite[-1] - finite[-2])
    ties = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
    sizes = np.concatenate([finite, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-45, 3e38, np.inf]])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)


def assert_identical(actual, expected):
    """Tells zeros apart, but not NaNs."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def compiled(operator, x, target="native", **attributes):
    model = single(operator, floats("n", dtype=x.dtype), opset=28, **attributes).model()
    return tenon.compile(model, target)(x).numpy()


def folded(operator, x, **attributes):
    """The same from constants, in pieces small enough to be folded on import."""
    graph = Graph(28)
    results = [graph.add(operator, piece, **attributes) for piece in np.array_split(x, -(-len(x) // 32))]
    graph.add("Concat", *results, axis=0)
    return tenon.compile(graph.model())().numpy()


def check_cast(x, expected, targets=("native",), **attributes):
    attributes["to"] = code(expected.dtype)
    for target in targets:
        assert_identical(compiled("Cast", x, target, **attributes), expected)
    some = slice(None, None, len(x) // 2000 | 1)
    assert_identical(folded("Cast", x[some], **attributes), expected[some])


@pytest.mark.parametrize("name", NARROW)
def test_every_value_widens_exactly(name):
    x = every_value(name)
    check_cast(x, x.astype(np.float32), TARGETS)


@pytest.mark.parametrize("name", SIGNED_FLOATS)
def test_narrowing_rounds_to_even(name):
    x = hard_values(name)
    check_cast(x, x.astype(name), TARGETS, saturate=0)


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_saturates_by_default(name):
    x = hard_values(name)
    check_cast(x, numpy_helper.saturate_cast(x, np.dtype(name)))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    x = np.abs(hard_values("float8_e8m0fnu"))
    x = x[np.isfinite(x)]
    check_cast(x, numpy_helper.to_float8e8m0(x, True, mode), round_mode=mode)
    ends = np.float32([0, 1e-40, 2.0**-127, 2.0**127, 2e38, np.inf, np.nan])
    least, most = 2.0**-127, 2.0**127
    check_cast(ends, np.array([least] * 3 + [most] * 3 + [np.nan], "float8_e8m0fnu"), round_mode=mode)
    unsaturated = np.array([np.nan] * 2 + [least, most] + [np.nan] * 3, "float8_e8m0fnu")
    check_cast(ends, unsaturated, round_mode=mode, saturate=0)


def test_wide_values_are_rounded_once():
    nudges = np.array([-1, 0, 1])
    check_cast(1 + 2.0**-11 + nudges * 2.0**-40, np.float16([1, 1, 1 + 2**-10]), TARGETS)
    for dtype, power in (np.int32, 30), (np.int64, 62), (np.uint64, 63):
        x = np.array([2**power + 2 ** (power - 8) + int(nudge) for nudge in nudges], dtype)
        check_cast(x, (np.array([1, 1, 1 + 2**-7]) * 2.0**power).astype("bfloat16"))


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_floats_saturate(name):
    x = np.arange(-40, 40, dtype=np.int32)
    check_cast(x, x.astype(name))
    info = ml_dtypes.iinfo(name)
    check_cast(x.astype(np.float16), x.clip(info.min, info.max).astype(name))


@pytest.mark.parametrize(
    ("source", "to"), [("uint16", "float16"), ("bfloat16", "int16"), ("float8_e5m2", "uint8"), ("int4", "uint4")]
)
def test_bit_cast_keeps_every_bit(source, to):
    x = every_value(source if source in NARROW else to).view(source)
    assert compiled("BitCast", x, to=code(to)).tobytes() == x.tobytes()
    assert folded("BitCast", x[-256:], to=code(to)).tobytes() == x[-256:].tobytes()


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", NARROW)
def test_initializers(name, raw):
    table = every_value(name)[1:100]  # an odd count leaves the last byte part empty
    graph = single("Gather", table, floats("n", dtype=np.int64), opset=28)
    if not raw:
        graph.initializers[0] = helper.make_tensor("c0", code(name), table.shape, table)
    indices = np.arange(len(table))[::-1]
    expected = numpy_helper.to_array(graph.initializers[0])[indices]
    assert_identical(tenon.compile(graph.model())(indices).numpy(), expected)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_operators_compute_in_float32(name):
    random = np.random.default_rng(0)
    x, weight = (random.integers(-64, 64, shape).astype(name) for shape in [(5, 300), (300, 37)])
    graph = Graph()
    product = graph.add("MatMul", floats("n", 300, dtype=name), weight)
    third = graph.add("Div", product, np.array(3, name))
    _, mean = graph.add("LayerNormalization", third, np.ones(37, name), outputs=2)
    moved_third = graph.add("Div", graph.add("Transpose", product), np.array(3, name))
    found_third, found_moved, found_mean = arrays(tenon.compile(graph.model(third, moved_third, mean))(x))
    exact = x.astype(np.float32) @ weight.astype(np.float32)
    assert_identical(found_third, (exact / 3).astype(name))
    assert_identical(found_moved, exact.astype(name).T / np.array(3, name))
    assert found_mean.dtype == np.float32


def test_arrays_pass_both_ways():
    model = tenon.compile(single("Identity", floats("n", dtype="int4")).model())
    x = every_value("int4")[::-2]
    y = model(model(x))
    assert (model.inputs[0].dtype, y.dtype) == ("int4", "int4")
    assert_identical(np.asarray(y), x)
    with pytest.raises(TypeError, match="expected element type int4, found float8_e5m2"):
        model(every_value("float8_e5m2"))


def test_pytorch_tensors_pass_both_ways():
    torch = pytest.importorskip("torch")
    model = tenon.compile(single("Cast", floats("n", dtype="bfloat16"), to=onnx.TensorProto.FLOAT8E4M3FN).model())
    x = torch.linspace(-9, 9, 50).bfloat16()
    assert torch.equal(torch.from_dlpack(model(x)).float(), x.to(torch.float8_e4m3fn).float())


ARITHMETIC = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(({count},), "{name}")):
        return R.maximum(R.add(R.multiply(x, x), R.const(1, "{name}")), x)
"""


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "int4"])
def test_script_arithmetic_rounds_every_step(name, tmp_path, cli):
    x = every_value(name)
    path = tmp_path / "model.py"
    path.write_text(ARITHMETIC.format(count=len(x), name=name))
    assert_identical(
        tenon.compile(path)(x).numpy(), np.maximum((x * x + np.array(1, name)).astype(name), x).astype(name)
    )
    cli("verify", path)


def test_command_line_arrays(tmp_path, cli):
    x = every_value("float16")
    np.savez(tmp_path / "in.npz", x0=x)
    onnx.save(single("Neg", floats("n", dtype=np.float16)).model(), tmp_path / "half.onnx")
    cli("run", "half.onnx", "--inputs", "in.npz", "--output", "out.npz")
    assert_identical(np.load(tmp_path / "out.npz")["y0_0"], -x)
    onnx.save(single("Cast", floats("n", dtype=np.float16), to=code("bfloat16")).model(), tmp_path / "brain.onnx")
    cli.fails("run", "brain.onnx", "--inputs", "in.npz", "--output", "other.npz", saying=["no bfloat16 arrays"])
