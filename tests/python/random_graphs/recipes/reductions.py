"""Reductions, scans and normalisations."""

import numpy as np

from random_graphs.builder import kind
from random_graphs.graph import require
from random_graphs.values import fixed, is_static, product

ANY_RANK = range(1, 6)
SUMS = ["Sum", "Sum", "Mean", "Mean", "L1", "L2", "SumSquare", "LogSumExp", "LogSum", "Prod"]


def reduce(g):
    x = g.pick("fib", ANY_RANK)
    operator = g.one_of(["Max", "Min", "Max", *SUMS])
    axes = None if g.chance(0.15) else g.some_axes(x.rank)[: g.between(1, 3)]
    if not min(product([x.dims[axis] for axis in axes or range(x.rank)])):
        require(operator != "Mean" and g.opset >= 20)  # defined only since then
    if kind(x.dtype) == "i" and operator not in ("Max", "Min"):  # overflow, and the rounding of the rest, is left open
        require(operator in ("Sum", "L1", "SumSquare") and x.all(lambda array: np.abs(array.astype(float)) < 50))
    if operator == "Prod":  # where it overflows on the way depends on the order
        require(max(product([x.dims[axis] for axis in axes or range(x.rank)])) <= 8)
    if operator == "LogSum":
        require(x.all(lambda array: array > 0))
    add = g.add if operator in ("Max", "Min") else g.sum
    add(f"Reduce{operator}", x, axes=axes and [g.axis(axis, x.rank) for axis in axes], keepdims=g.maybe(0, 0, 1))


def without_nan(value):
    return value.all(lambda array: ~np.isnan(array))


def find_extreme(g):
    x = g.pick("fi", ANY_RANK, filled=True, exact=True, where=without_nan)
    axis = g.axis(g.between(0, x.rank - 1), x.rank)
    if g.chance(0.8):
        g.jump(g.one_of(["ArgMax", "ArgMin"]), x, axis=axis, keepdims=g.maybe(0), select_last_index=g.maybe(1))
    else:
        g.jump("Hardmax", x, axis=axis)


def cumulate(g):
    x = g.pick("fi", ANY_RANK)
    axis = np.array(g.axis(g.between(0, x.rank - 1), x.rank))
    g.sum("CumSum", x, axis=axis, exclusive=g.maybe(1), reverse=g.maybe(1))


def softmax(g):
    x = g.pick("f", ANY_RANK)
    axis = x.rank - 1 if g.chance(0.5) else g.between(0, x.rank - 1)
    g.sum(g.one_of(["Softmax", "Softmax", "LogSoftmax"]), x, axis=g.axis(axis, x.rank))


def epsilon(g, dims):
    """The default magnifies rounding 300 times where the variance is 0, as it is of a single element."""
    return g.maybe(0.125) if min(product(dims)) > 1 else 0.125


def layer_norm(g):
    x = g.pick("f", ANY_RANK, filled=True)
    axis = x.rank - 1 if g.chance(0.7) else g.between(0, x.rank - 1)
    dims = x.dims[axis:]
    settings = {"axis": g.axis(axis, x.rank), "epsilon": epsilon(g, dims)}
    if g.chance(0.3):
        g.sum("RMSNormalization", x, g.weight(dims, x.dtype), **settings)
    else:
        bias = g.weight(dims, x.dtype) if g.chance(0.7) else None
        g.sum("LayerNormalization", x, g.weight(dims, x.dtype), bias, outputs=g.one_of([1, 1, 3]), **settings)


def written_out_layer_norm(g):
    x = g.pick("f", ANY_RANK, filled=True)
    axes = [x.rank - 1 if g.chance(0.8) else g.between(0, x.rank - 1)]
    centred = g.arithmetic("Sub", x, g.sum("ReduceMean", x, axes=axes)) if g.chance(0.7) else x
    variance = g.sum("ReduceMean", g.smooth("Pow", centred, g.constant(2, x.dtype)), axes=axes)
    y = g.arithmetic("Div", centred, g.smooth("Sqrt", g.arithmetic("Add", variance, 0.125)))
    g.arithmetic("Add", g.arithmetic("Mul", y, g.vector(x.dims[-1], x.dtype)), g.vector(x.dims[-1], x.dtype))


def batch_norm(g, x=None):
    x = x or g.pick("f", range(2, 6))
    scale, bias, mean = (g.vector(x.dims[1], x.dtype) for _ in range(3))
    return g.sum("BatchNormalization", x, scale, bias, mean, g.positive([x.dims[1]], x.dtype), epsilon=g.maybe(0.125))


def channel_norm(g):
    x = g.pick("f", range(3, 6), filled=True)
    channels = x.dims[1]
    operands = x, g.vector(channels, x.dtype), g.vector(channels, x.dtype)
    if g.chance(0.5):
        g.sum("InstanceNormalization", *operands, epsilon=epsilon(g, x.dims[2:]))
    else:
        groups = g.one_of([n for n in range(1, 9) if all(extent % n == 0 for extent in channels)])
        size = [*fixed(min(channels) // groups), *x.dims[2:]]
        g.sum("GroupNormalization", *operands, num_groups=groups, epsilon=epsilon(g, size))


def other_norm(g):
    if g.chance(0.5):
        x = g.pick("f", ANY_RANK, filled=True, where=lambda value: value.all(lambda array: array != 0))
        g.sum("LpNormalization", x, axis=g.axis(g.between(0, x.rank - 1), x.rank), p=g.maybe(1, 2))
    else:
        x = g.pick("f", [4], filled=True, where=lambda value: value.finite and is_static(value.dims[1]))
        g.sum("LRN", x, size=g.one_of([1, 3, 5]), alpha=g.maybe(0.5), beta=g.maybe(0.5), bias=g.maybe(2.0))


RECIPES = {
    reduce: 8,
    find_extreme: 1.5,
    cumulate: 1,
    softmax: 3,
    layer_norm: 3,
    written_out_layer_norm: 1,
    batch_norm: 1,
    channel_norm: 1.5,
    other_norm: 0.7,
}
