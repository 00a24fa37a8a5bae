"""Fused attention against float64, with the masks and layouts that exporters write."""

import numpy as np
import pytest

import tenon
from onnx_support import Graph, bools, floats, weights
from test_kernels import relative_error

BOUNDS = {"f32": 5e-6, "fast": 1e-3}
LOWEST = np.finfo(np.float32).min
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def attention(mask=None, *, size=24, clears_nan=False, shape=("batch", "queries", "keys")):
    batch, queries, keys = shape
    g = Graph()
    q = g.add("Transpose", floats(batch, queries, 3, size), perm=[0, 2, 1, 3])
    k = g.add("Transpose", floats(batch, keys, 3, size), perm=[0, 2, 3, 1])
    v = g.add("Transpose", floats(batch, keys, 3, size), perm=[0, 2, 1, 3])
    scores = g.add("Div", g.add("MatMul", q, k), np.float32(2))
    if mask is not None:
        scores = g.add("Where", mask, scores, LOWEST) if mask.dtype == np.bool_ else g.add("Add", scores, mask)
    shares = g.add("Softmax", scores, axis=-1)
    if clears_nan:
        shares = g.add("Where", g.add("IsNaN", shares), np.float32(0), shares)
    g.add("Transpose", g.add("MatMul", shares, v), perm=[0, 2, 1, 3])
    return g.model()


def attend(q, k, v, mask=0.0, clears_nan=False):
    scores = np.einsum("bihd,bjhd->bhij", q.astype(np.float64), k) / 2 + mask
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    shares /= shares.sum(-1, keepdims=True)
    return np.einsum("bhij,bjhd->bihd", np.nan_to_num(shares) if clears_nan else shares, v)


def operands(batch, queries, keys, size=24):
    random = np.random.default_rng([batch, queries, keys])
    return [random.standard_normal((batch, length, 3, size), np.float32) for length in (queries, keys, keys)]


def causal(queries, keys, hidden):
    return np.where(np.tri(queries, keys, keys - queries), 0, hidden).astype(np.float32)


@pytest.mark.parametrize("precision", BOUNDS)
def test_one_library_serves_any_lengths(precision):
    model = tenon.compile(attention(floats("queries", "keys")), precision=precision)
    for batch, queries, keys in [(1, 1, 1), (2, 1, 300), (1, 31, 31), (2, 32, 32), (1, 45, 211), (1, 257, 257)]:
        q, k, v = operands(batch, queries, keys)
        for hidden in (-1.0, -1e4, -np.inf):
            mask = causal(queries, keys, hidden)
            assert relative_error(model(q, k, v, mask), attend(q, k, v, mask)) < BOUNDS[precision]


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("size", [7, 64, 300])
def test_padding_masks(precision, size):
    q, k, v = operands(3, 50, 130, size)
    visible = (np.arange(130) < np.array([[130], [9], [70]]))[:, None, None]
    visible[2, ..., :5] = False
    model = tenon.compile(attention(bools(3, 1, 1, 130), size=size, shape=(3, 50, 130)), precision=precision)
    assert (
        relative_error(model(q, k, v, visible), attend(q, k, v, np.where(visible, 0, -np.inf))) < 2 * BOUNDS[precision]
    )


def test_no_scores_are_stored(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(attention(shape=(1, 500, 500)).SerializeToString())
    assert "(750000)" not in cli("compile", "model.onnx", "--emit", "lowered")
    assert "(750000)" in cli("compile", "model.onnx", "--emit", "lowered", "--strict")


def test_a_large_product_outweighs_a_finite_mask():
    q, k, v = operands(1, 64, 64)
    k[0, -1] = 1e4 * q[0, 0]
    mask = causal(64, 64, -1e4)
    found = tenon.compile(attention(floats(64, 64), shape=(1, 64, 64)))(q, k, v, mask).numpy()
    np.testing.assert_allclose(found[0, 0], v[0, -1], rtol=1e-5)


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("operand", [0, 1, 2])
def test_a_nan_is_not_lost_behind_a_mask(precision, operand):
    inputs, mask = operands(1, 100, 100), causal(100, 100, -np.inf)
    inputs[operand][0, 99, 1, 5] = np.nan
    found = tenon.compile(attention(floats(100, 100), shape=(1, 100, 100)), precision=precision)(*inputs, mask)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(attend(*inputs, mask)))


@pytest.mark.parametrize("clears_nan", [False, True])
def test_a_query_that_sees_nothing(clears_nan):
    inputs, mask = operands(1, 40, 40), causal(40, 40, -np.inf)
    mask[[3, 39]] = -np.inf
    found = tenon.compile(attention(floats(40, 40), clears_nan=clears_nan, shape=(1, 40, 40)))(*inputs, mask)
    np.testing.assert_allclose(found, attend(*inputs, mask, clears_nan), atol=1e-5)


def test_heads_that_share_keys():
    q, k, v, g = weights(1, 6, 48, 16), weights(1, 2, 48, 16), weights(1, 2, 48, 16, low=0), Graph(23)
    g.add("Attention", floats(*q.shape), floats(*k.shape), floats(*v.shape), is_causal=1, scale=0.5)
    heads_last = [x.swapaxes(1, 2) for x in (q, k.repeat(3, 1), v.repeat(3, 1))]
    exact = attend(*heads_last, causal(48, 48, -np.inf)).swapaxes(1, 2)
    assert relative_error(tenon.compile(g.model())(q, k, v), exact) < BOUNDS["f32"]


def test_projections_of_the_same_data_become_one_product(cli, tmp_path):
    x, g = weights(2, 40, 72), Graph()
    matrices, bias = np.split(weights(72, 216) / 4, 3, 1), weights(72)
    data = g.value(floats("batch", "length", 72))
    q, k, v = (g.add("MatMul", data, np.ascontiguousarray(matrix)) for matrix in matrices)
    q, k, v = (
        g.add("Reshape", each, np.array([0, 0, 3, 24])) for each in (g.add("Add", bias, q), k, g.add("Add", v, -bias))
    )
    q, k, v = (
        g.add("Transpose", each, perm=order)
        for each, order in ((q, [0, 2, 1, 3]), (k, [0, 2, 3, 1]), (v, [0, 2, 1, 3]))
    )
    shares = g.add("Softmax", g.add("Div", g.add("MatMul", q, k), np.float32(2)), axis=-1)
    g.add("Transpose", g.add("MatMul", shares, v), perm=[0, 2, 1, 3])
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    assert cli("compile", "model.onnx", "--emit", "graph").count("R.matmul") == 3
    projected = (
        x.astype(np.float64) @ matrix + shift for matrix, shift in zip(matrices, (bias, 0, -bias), strict=True)
    )
    exact = attend(*(each.reshape(2, 40, 3, 24) for each in projected))
    assert relative_error(tenon.compile(g.model())(x), exact) < BOUNDS["f32"]
