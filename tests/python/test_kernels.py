"""The generators, at sizes large enough for their blocking and for Winograd's method, against float64."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tenon
from onnx_support import Graph, floats, integers, runtime_session, weights

TARGETS = ["native", "x86-64-v3"]


def relative_error(found, exact):
    return np.linalg.norm(np.asarray(found) - exact) / np.linalg.norm(exact)


def innermost_loops(text):
    return [body for _, body in re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\bj\w+\s+\1\b", text, re.M | re.S)]


def convolution(shape, weight, pad):
    """The 1x1 identity in front leaves the data channels last, as it is inside a network."""
    g = Graph()
    identity = np.eye(shape[1], dtype=np.float32)[:, :, None, None]
    g.add("Conv", g.add("Conv", floats(*shape), identity), weight, pads=[pad] * 4)
    return g.model()


def convolve(x, weight, pad):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(padded, (3, 3), (2, 3)), weight)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("shape", "outputs", "pad"),
    [((1, 32, 28, 28), 64, 1), ((3, 40, 13, 30), 70, 1), ((2, 17, 9, 6), 33, 0), ((1, 384, 7, 7), 400, 1)],
)
def test_windows_of_three(target, shape, outputs, pad):
    x, weight = weights(*shape, low=0), weights(outputs, shape[1], 3, 3)
    model = tenon.compile(convolution(("n", shape[1], "h", shape[3]), weight, pad), target)
    assert relative_error(model(x), convolve(x, weight, pad)) < 1e-5


def test_an_infinity_reaches_only_its_own_windows():
    x, weight = weights(1, 32, 20, 20), weights(48, 32, 3, 3)
    g = Graph()
    g.add("Conv", g.add("Transpose", floats(1, 20, 20, 32), perm=[0, 3, 1, 2]), weight, pads=[1] * 4)
    x[0, 3, 5, 6], x[0, 9, 19, 0], x[0, 0, 12, 12] = np.inf, -np.inf, np.nan
    found, exact = np.asarray(tenon.compile(g.model())(x.transpose(0, 2, 3, 1))), convolve(x, weight, 1)
    assert np.isinf(exact).any()
    np.testing.assert_allclose(found, exact, atol=1e-4)


def test_a_transposed_window_spreads_a_nan_only_to_its_taps():
    x, g = weights(1, 4, 6), Graph()
    g.add("ConvTranspose", floats(1, 4, 6), weights(4, 1, 3), strides=[2])
    x[0, 1, 2] = np.nan
    assert np.flatnonzero(np.isnan(tenon.compile(g.model())(x))).tolist() == [4, 5, 6]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("width", [2, 4, 8])
def test_groups_narrower_than_a_vector(target, width):
    x, weight, g = weights(2, 48, 9, 11), weights(48, width, 3, 3), Graph()
    g.add("Conv", floats("n", 48, 9, 11), weight, group=48 // width, pads=[1] * 4)
    exact = [convolve(x[:, at : at + width], weight[at : at + width], 1) for at in range(0, 48, width)]
    assert relative_error(tenon.compile(g.model(), target)(x), np.concatenate(exact, 1)) < 1e-6


@pytest.mark.parametrize("precision", ["f32", "fast"])
@pytest.mark.parametrize(
    ("channels", "height", "width", "operator", "window"),
    [
        (96, 60, 45, "Conv", {"kernel_shape": [3, 3], "pads": [1] * 4}),
        (144, 57, 29, "Conv", {"kernel_shape": [5, 5], "pads": [2, 2, 1, 1], "strides": [2, 2]}),
        (80, 15, 200, "Conv", {"kernel_shape": [3, 3], "pads": [9, 0, 20, 2], "dilations": [3, 2]}),
        (1024, 13, 13, "Conv", {"kernel_shape": [7, 1]}),
        (64, 112, 50, "MaxPool", {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
        (64, 71, 64, "MaxPool", {"kernel_shape": [2, 2], "strides": [3, 3]}),
    ],
)
def test_a_window_runs_depth_first_with_the_convolution_before_it(
    cli, tmp_path, precision, channels, height, width, operator, window
):
    x, g = weights(3, 40, height, width), Graph()
    image = g.add("Transpose", floats("n", height, width, 40), perm=[0, 3, 1, 2])
    image = g.add("Elu", g.add("Conv", image, weights(channels, 40, 1, 1), weights(channels)))
    if operator == "Conv":
        image = g.add("Conv", image, weights(channels, 1, *window["kernel_shape"]), group=channels, **window)
    else:
        image = g.add(operator, image, **window)
    g.add("Conv", image, weights(8, channels, 3, 3), pads=[1] * 4)
    model, x = g.model(), np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "strip" in cli("compile", "model.onnx", "--emit", "tensor")
    (expected,) = runtime_session(model).run(None, {model.graph.input[0].name: x})
    assert relative_error(tenon.compile(model, precision=precision)(x), expected) < (
        1e-5 if precision == "f32" else 1e-3
    )


@pytest.mark.parametrize("precision", ["f32", "fast"])
def test_squeeze_and_excite(cli, tmp_path, precision):
    x, weight, g = weights(2, 28, 28, 72), weights(24, 72, 1, 1), Graph()
    identity = np.eye(72, dtype=np.float32)[:, :, None, None]
    image = g.add("Transpose", floats("n", 28, 28, 72), perm=[0, 3, 1, 2])
    g.add(
        "Conv",
        g.add("Mul", image, g.add("Sigmoid", g.add("Conv", g.add("GlobalAveragePool", image), identity))),
        weight,
    )
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    assert "multiply_conv2d" in cli("compile", "model.onnx", "--emit", "fused")
    gates = 1 / (1 + np.exp(-x.mean((1, 2), np.float64, keepdims=True)))
    exact = np.einsum("nhwc,oc->nohw", x * gates, weight[:, :, 0, 0])
    assert relative_error(tenon.compile(g.model(), precision=precision)(x), exact) < (
        1e-6 if precision == "f32" else 3e-4
    )


@pytest.mark.parametrize("target", ["x86-64-v2", *TARGETS])
def test_rows_narrower_than_a_vector_are_padded_with_zeros(target):
    g, widths = Graph(), range(1, 14)
    results = [g.add("Pad", floats(6, width), np.array([1, 1, 1, 1])) for width in widths]
    inputs = [weights(6, width, low=0.5) for width in widths]
    for found, x in zip(tenon.compile(g.model(*results), target)(*inputs), inputs, strict=True):
        np.testing.assert_array_equal(found, np.pad(x, 1))


def test_an_exported_group_norm_is_recovered(cli, tmp_path):
    x, g = weights(2, 12, 5, 7, low=3, high=5), Graph()
    ones, zeros = np.ones(3, np.float32), np.zeros(3, np.float32)
    grouped = g.add("Reshape", floats("n", 12, 5, 7), np.array([0, 3, -1]))
    g.add("Reshape", g.add("InstanceNormalization", grouped, ones, zeros), np.array([0, 12, 5, 7]))
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    assert "group_norm" in cli("compile", "model.onnx", "--emit", "graph")
    rows = x.reshape(2, 3, -1).astype(np.float64)
    exact = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    assert relative_error(tenon.compile(g.model())(x), exact.reshape(x.shape)) < 1e-5


def test_strict_sums_of_integers_are_exact():
    x, weight = np.round(8 * weights(1, 32, 16, 16)), np.round(8 * weights(32, 32, 3, 3))
    model, exact = convolution(x.shape, weight, 1), convolve(x, weight, 1)
    assert np.array_equal(tenon.compile(model, strict=True)(x), exact)
    assert not np.array_equal(tenon.compile(model)(x), exact), "Winograd's method was expected by default"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("constant", [True, False])
def test_one_product_serves_any_rows(target, constant):
    right, g = weights(2500, 210), Graph()
    g.add("MatMul", floats("n", 2500), right if constant else floats(2500, 210))
    model = tenon.compile(g.model(), target)
    for rows in (1, 2, 5, 7, 64, 301):
        left = weights(rows, 2500)
        found = model(left) if constant else model(left, right)
        assert relative_error(found, left.astype(np.float64) @ right) < 1e-5


@pytest.mark.parametrize(("shape", "axes"), [((20_000_000,), [0]), ((1_000_000, 16), [0]), ((500_000, 2, 20), [0, 2])])
@pytest.mark.parametrize("symbolic", [False, True])
def test_long_sums_do_not_drift(shape, axes, symbolic):
    g = Graph()
    g.add("ReduceMean", floats("n" if symbolic else shape[0], *shape[1:]), np.array(axes))
    np.testing.assert_allclose(tenon.compile(g.model())(np.full(shape, 0.1, np.float32)), 0.1, rtol=2e-5)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "znver5"])
def test_tiles_stay_in_registers(cli, tmp_path, target):
    g = Graph()
    x = g.add("Conv", floats(1, 3, 56, 56), weights(64, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
    x = g.add("Conv", g.add("Relu", x), weights(96, 64, 3, 3), pads=[1] * 4)
    g.add("Conv", g.add("Relu", x), weights(256, 96, 1, 1))
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    text = cli("compile", "model.onnx", "--emit", "asm", "--target", target)
    loops = innermost_loops(text)
    tiles = [body for body in loops if body.count("vfmadd") >= 8 and "vbroadcastss" in body and "vsub" not in body]
    assert len(tiles) >= 3
    assert not [body for body in tiles if re.search(r"[yz]mm\d+, -?\d*\(%rsp\)", body)]


@pytest.mark.parametrize(
    ("target", "precision", "product"),
    [
        ("znver5", "f32", "vaddps"),
        ("znver5", "fast", "vpaddw"),
        ("znver5", "int8", "vpdpbusd"),
        ("icelake", "fast", "vpdpwssd"),
        ("znver3", "fast", "vpaddw"),
    ],
)
def test_scaled_tiles_stay_in_registers(cli, tmp_path, target, precision, product):
    g = Graph()
    g.add("MatMul", floats(120, 768), weights(768, 768))
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    text = cli("compile", "model.onnx", "--emit", "asm", "--target", target, "--precision", precision)
    tiles = [body for body in innermost_loops(text) if "prefetch" in body]
    assert tiles
    for body in tiles:
        assert body.count(product) >= 16
        assert "(%rsp)" not in body
        assert "vpmaddwd" not in body or target == "znver3"


@pytest.mark.parametrize("target", TARGETS)
def test_a_lone_last_byte_leaves_the_next_thread_s_row_alone(target):
    one, zero, weight = np.float32(1), np.uint8(0), np.ones((64, 17), np.uint8)
    g = Graph()
    g.add("QLinearMatMul", integers(4096, 64, dtype=np.uint8), one, zero, weight, one, zero, one, zero)
    model = tenon.compile(g.model(), target, threads=2)
    for _ in range(200):
        assert (model(np.ones((4096, 64), np.uint8)).numpy() == 64).all()
