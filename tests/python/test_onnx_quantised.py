"""Quantised operators against ONNX Runtime and exact sums, and models from ONNX Runtime's quantiser."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tenon
from onnx_support import Graph, arrays, assert_same, floats, integers, runtime_session, single, weights

F = np.float32
U8, I8 = np.uint8, np.int8


def codes(*shape, dtype=U8):
    info = np.iinfo(dtype)
    return integers(*shape, low=info.min, high=info.max + 1, dtype=dtype)


def stored(*shape, dtype=U8):
    return codes(*shape, dtype=dtype).draw(np.random.default_rng(shape), {})


def scales(*shape):
    return weights(*shape, low=0.01, high=0.03)


def draw(graph):
    random = np.random.default_rng(0)
    return {name: x.draw(random, {"n": 7}) for name, x in graph.inputs.items()}


def assert_within_a_step(found, expected):
    """Floats that differ in their last place may round to neighbouring codes, but rarely."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    steps = np.abs(found.astype(int) - expected)
    assert steps.max() <= 1
    assert steps.mean() <= 0.01


def check_contributed(operator, *operands, **attributes):
    graph = Graph()
    graph.add(operator, *operands, domain="com.microsoft", **attributes)
    model = graph.model()
    feeds = draw(graph)
    found, (expected,) = tenon.compile(model)(**feeds).numpy(), runtime_session(model).run(None, feeds)
    if expected.itemsize == 1:
        assert_within_a_step(found, expected)
    else:
        assert_same([found], [expected], atol=1e-4)


def check_with_reference(graph):
    feeds = draw(graph)
    found, expected = tenon.compile(graph.model())(**feeds), ReferenceEvaluator(graph.model()).run(None, feeds)
    for a, e in zip(arrays(found), expected, strict=True):
        assert a.dtype == e.dtype
        np.testing.assert_array_equal(a.astype(float), e.astype(float))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint4", "int2", "float8_e4m3fn", "float4_e2m1fn"])
@pytest.mark.parametrize(("shape", "block"), [((), 0), ((37,), 0), ((5, 3), 16)], ids=["tensor", "axis", "block"])
def test_there_and_back(dtype, shape, block):
    graph = Graph(25)
    parameters = scales(*shape), np.full(shape, "int" in dtype).astype(dtype)
    quantised = graph.add("QuantizeLinear", floats(5, 37, low=-5, high=5), *parameters, block_size=block)
    graph.add("DequantizeLinear", quantised, *parameters, block_size=block)
    check_with_reference(graph)


def test_ties_round_to_even_before_the_zero_point_is_added():
    model = tenon.compile(single("QuantizeLinear", floats("n"), F(2), I8(1)).model())
    x = np.array([-np.inf, -1e30, -3, -1, 1, 3, 5, 251, 253, 1e30, np.inf], F)
    assert model(x).numpy().tolist() == [-128, -128, -1, 1, 1, 3, 3, 127, 127, 127, 127]


@pytest.mark.parametrize(("low", "high"), [(-2, 5), (1, 2), (-3, -1), (0, 0)])
def test_dynamic_quantisation(low, high):
    check_with_reference(single("DynamicQuantizeLinear", floats("n", 50, low=low, high=high), outputs=3))


@pytest.mark.parametrize("target", ["native", "x86-64-v2"])
def test_integer_sums_are_exact(target):
    a, b = stored(13, 1001), stored(1001, 35, dtype=I8)
    a[0], b[:, 0] = 255, -128  # pairs of these overflow the 16 bits that byte instructions sum in
    rows, columns = stored(13), stored(35, dtype=I8)
    rows[0], columns[0] = 0, 127
    model = tenon.compile(single("MatMulInteger", codes(13, 1001), b, rows, columns).model(), target)
    np.testing.assert_array_equal(model(a).numpy(), (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns))


@pytest.mark.parametrize(("channels", "group"), [(6, 1), (3, 2), (1, 6)])
def test_integer_convolution_pads_with_the_zero_point(channels, group):
    operands = codes("n", 6, "h", "w"), stored(12, channels, 3, 3), U8(100), U8(131)
    single("ConvInteger", *operands, group=group, pads=[1, 2, 0, 1], strides=[1, 2]).check()


def test_quantised_convolution_by_channel():
    weight = stored(8, 5, 3, 3), scales(8), np.full(8, 120, U8)
    bias = np.arange(-4000, 4000, 1000, dtype=np.int32)
    graph = single("QLinearConv", codes(2, 5, 9, 9), F(0.02), U8(128), *weight, F(0.3), U8(99), bias, pads=[1] * 4)
    feeds = draw(graph)
    assert_within_a_step(
        tenon.compile(graph.model())(**feeds).numpy(), *runtime_session(graph.model()).run(None, feeds)
    )


X, Y, OUT = (F(0.031), U8(120)), (F(0.017), U8(90)), (F(0.043), U8(111))
CONTRIBUTED = [
    ("QuantizeLinear", [floats("n", 9), scales(9), stored(9)], {"axis": 1}),
    ("DequantizeLinear", [codes("n", 9), *X], {}),
    ("QLinearAdd", [codes("n", 40), *X, codes(40), *Y, *OUT], {}),
    ("QLinearMul", [codes("n", 40), *X, codes("n", 1), *Y, *OUT], {}),
    ("QLinearSigmoid", [codes("n", 40, dtype=I8), F(0.03), None, F(1 / 256), I8(-128)], {}),
    ("QLinearLeakyRelu", [codes("n", 40), *X, *OUT], {"alpha": 0.2}),
    ("QLinearSoftmax", [codes("n", 4, 10), *X, F(1 / 256), U8(0)], {"opset": 13, "axis": 1}),
    ("QLinearSoftmax", [codes("n", 4, 10), *X, F(1 / 256), U8(0)], {"opset": 11, "axis": 1}),
    ("QLinearConcat", [*OUT, codes("n", 9), *X, codes("n", 30), *Y], {"axis": -1}),
    ("QLinearWhere", [stored(40) > 99, codes("n", 40), *X, codes("n", 40), *Y, *OUT], {}),
    ("QLinearAveragePool", [codes("n", 3, 8, 9), *X, *OUT], {"kernel_shape": [3, 3], "pads": [1] * 4}),
    ("QLinearAveragePool", [codes("n", 8, 9, 3), *X, *OUT], {"kernel_shape": [3, 2], "channels_last": 1}),
    ("QLinearGlobalAveragePool", [codes("n", 5, 6, 30), *X, *OUT], {"channels_last": 1}),
    ("QGemm", [codes("n", 33), *X, stored(20, 33), scales(20), stored(20), np.int32([900] * 20)], {"transB": 1}),
    ("QGemm", [codes(33, "n"), *X, stored(33, 20), *Y, None, F(0.2), U8(99)], {"transA": 1, "alpha": 0.5}),
    (
        "MatMulIntegerToFloat",
        [codes(2, "n", 33), stored(33, 20), F(0.1), scales(20), U8(9), stored(20), weights(20)],
        {},
    ),
    ("DynamicQuantizeMatMul", [floats("n", 33), stored(33, 20), scales(20), stored(20), weights(20)], {}),
]


@pytest.mark.parametrize(("operator", "operands", "attributes"), CONTRIBUTED, ids=[case[0] for case in CONTRIBUTED])
def test_contributed_operators(operator, operands, attributes):
    check_contributed(operator, *operands, **attributes)


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, None), (4, stored(10, 2)), (4, weights(10, 3)), (8, None), (2, None)]
)
def test_matmul_with_packed_weights(bits, zero_points):
    operands = floats(2, "n", 40), stored(10, 3, 2 * bits), scales(10, 3), zero_points, None, weights(10)
    check_contributed("MatMulNBits", *operands, K=40, N=10, bits=bits, block_size=16)


@pytest.mark.parametrize(
    ("table", "zero_points", "bits"),
    [
        (stored(9, 24), None, 4),
        (stored(9, 24), stored(9, 2), 4),
        (stored(9, 48), stored(9, 3), 8),
        (stored(9, 40).astype("int4"), stored(9, 3).astype("int4"), 4),
    ],
)
def test_gather_from_packed_weights(table, zero_points, bits):
    operands = table, integers("n", 2), scales(9, 3), zero_points
    check_contributed("GatherBlockQuantized", *operands, bits=bits, block_size=16)


BLOCK_BYTES = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292, "iq4_xs": 136, "tq2_0": 66},
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random scales may be infinite or NaN
@pytest.mark.parametrize(
    ("elements", "name"), [(count, name) for count, sizes in BLOCK_BYTES.items() for name in sizes]
)
def test_gguf_blocks(elements, name):
    blocks = codes(1500 * BLOCK_BYTES[elements][name])
    check_with_reference(single("DequantizePacked", blocks, opset=29, format=f"gguf:{name}", shape=[500, 3 * elements]))


def test_scales_must_cover_the_blocks():
    with pytest.raises(tenon.CompileError, match="for each block of 16 along axis 1"):
        tenon.compile(single("DequantizeLinear", codes(5, 37), scales(5, 2), block_size=16).model())


def test_scales_along_the_sum_stay_floats():
    graph = Graph()
    a = graph.add("DequantizeLinear", codes("n", 20), scales(20), axis=1)
    graph.add("MatMul", a, graph.add("DequantizeLinear", stored(20, 9), *Y))
    graph.check()


def small_network():
    graph = Graph(17)
    x = graph.add("Relu", graph.add("Conv", floats(4, 3, 12, 12), weights(8, 3, 3, 3), weights(8), pads=[1] * 4))
    x = graph.add("Add", x, graph.add("Conv", x, weights(8, 1, 3, 3), group=8, pads=[1] * 4))
    x = graph.add("Flatten", graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    x = graph.add("Gemm", x, weights(32, 288), weights(32), transB=1)
    y = graph.add("MatMul", x, weights(32, 10))
    model = graph.model()
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [4, 10]))
    return model, draw(graph)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantised_networks(form, tmp_path, cli):
    quantization = pytest.importorskip("onnxruntime.quantization")
    model, feeds = small_network()
    path = tmp_path / "quantised.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        batches = iter([feeds])
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        quantization.quantize_static(model, path, reader, quantization.QuantFormat[form], per_channel=True)
    (expected,) = runtime_session(onnx.load(path)).run(None, feeds)
    assert np.linalg.norm(tenon.compile(path)(**feeds).numpy() - expected) <= 2e-3 * np.linalg.norm(expected)
    text = cli("compile", path, "--emit", "graph")
    products = [line for line in text.splitlines() if "R.matmul" in line or "R.nn.conv2d" in line]
    assert len(products) == 4
    assert all('out_dtype="int32"' in line for line in products)
