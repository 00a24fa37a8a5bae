"""Matrix products, and the patterns built around them."""

import numpy as np

from random_graphs.builder import kind
from random_graphs.graph import require
from random_graphs.recipes.elementwise import activation, arithmetic
from random_graphs.values import ONE, product


def small_numbers(value):
    return kind(value.dtype) == "f" or value.all(lambda array: np.abs(array.astype(float)) < 1000)


def epilogue(g, y):
    """What a planner fuses into the operator before it."""
    for _ in range(g.between(0, 3)):
        y = g.one_of([arithmetic, arithmetic, activation])(g, y)


def matmul(g):
    x = g.pick("fi", range(1, 5), where=small_numbers)
    batch = g.broadcastable(x.dims[:-2], grow=True) if g.chance(0.4) else []
    on_left = g.chance(0.8)
    inner = x.dims[-1] if on_left or x.rank == 1 else x.dims[-2]
    matrix = [inner, g.dim()] if on_left else [g.dim(), inner]
    y = g.weight([inner] if g.chance(0.1) else [*batch, *matrix], x.dtype, max(inner))
    epilogue(g, g.sum("MatMul", *((x, y) if on_left else (y, x))))


def gram(g):
    """Both operands are computed, and one is read across its rows."""
    x = g.pick("f", range(2, 5))
    transposed = g.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    g.sum("MatMul", *g.one_of([(x, transposed), (transposed, x)]))


def gemm(g):
    a = g.pick("f", [2])
    flip_a, flip_b = g.maybe(0, 1), g.maybe(0, 1)
    (rows, inner), columns = a.dims[:: -1 if flip_a else 1], g.dim()
    b = g.weight([inner, columns][:: -1 if flip_b else 1], a.dtype, max(inner))
    c = g.weight(g.broadcastable([rows, columns]), a.dtype) if g.chance(0.8) else None
    scales = {"alpha": g.maybe(0.5, -2.0), "beta": g.maybe(0.5, 0.0)}
    epilogue(g, g.sum("Gemm", a, b, c, transA=flip_a, transB=flip_b, **scales))


def einsum(g):
    x = g.pick("f", range(1, 5), where=lambda value: value.finite)  # with infinities, the order of the sums matters
    dims = dict(zip("abcd", x.dims, strict=False))
    terms, operands = ["".join(dims)], [x]
    for letter in "yz"[: g.between(0, 2)]:
        dims[letter] = g.dim(33)
        terms.append("".join(g.random.permutation(list(dims))[: g.between(1, 3)]))
        operands.append(g.weight([dims[name] for name in terms[-1]], x.dtype, 16))
    letters = sorted(set("".join(terms)))
    require(max(product([dims[name] for name in letters])) < 3e6)
    output = "".join(g.random.permutation(letters)[: g.between(0, 4)])
    g.sum("Einsum", *operands, equation=",".join(terms) + ("" if g.chance(0.1) else f"->{output}"))


def attention_operands(g, groups=1):
    batch, queries, keys = g.dim(3, filled=True), g.dim(65, filled=True), g.dim(100, filled=True)
    heads, depth = g.fixed_dim(3), g.fixed_dim(64)
    q = g.fresh([batch, product([heads, (groups, groups)]), queries, depth], np.float32, 0, low=-1, high=1)
    k = g.fresh([batch, heads, keys, depth], np.float32, 0.1, low=-1, high=1)
    v = g.fresh([batch, heads, keys, depth if g.chance(0.7) else g.fixed_dim(48)], np.float32, 0.1)
    return q, k, v, [g.one_of([batch, ONE]), ONE, queries, keys]


def written_out_attention(g):
    q, k, v, mask_dims = attention_operands(g)
    scores = g.sum("MatMul", q, g.add("Transpose", k, perm=[0, 1, 3, 2]))
    scores = g.arithmetic(*g.one_of([("Mul", scores, 0.25), ("Div", scores, 3)]))
    if g.chance(0.4):
        scores = g.arithmetic("Add", scores, g.fresh(g.broadcastable(mask_dims), np.float32))
    elif g.chance(0.5):
        hidden = g.constant(g.one_of([-np.inf, -30]), np.float32)
        scores = g.add("Where", g.fresh(mask_dims, np.bool_), scores, hidden)
    y = g.sum("MatMul", g.sum("Softmax", scores, axis=3), v)
    if g.chance(0.5):
        g.add("Reshape", g.add("Transpose", y, perm=[0, 2, 1, 3]), g.constant([0, 0, -1]))


def attention(g):
    require(g.opset >= 23)
    q, k, v, mask_dims = attention_operands(g, groups=g.one_of([1, 1, 2]))
    mask = g.fresh(mask_dims[g.one_of([0, 2]) :], np.float32) if g.chance(0.5) else None
    g.sum("Attention", q, k, v, mask, is_causal=g.maybe(1), scale=g.maybe(0.25), softcap=g.maybe(None, 2.0))


RECIPES = {matmul: 9, gram: 1, gemm: 3, einsum: 2, written_out_attention: 1.5, attention: 1.5}
