"""Quantised operators. Scales are powers of two, so that scaling is exact and nothing lands a hair beside a half."""

import numpy as np

from random_graphs.graph import require
from random_graphs.recipes.windows import grouping, image, window
from random_graphs.values import fixed, has_few_bits, is_static

BYTES = [np.int8, np.uint8]


def scales(g, dims=(), lowest=-6, highest=-2):
    return g.setting(2.0 ** g.random.integers(lowest, highest + 1, [dim[0] for dim in dims]), np.float32)


def zero_points(g, dtype, dims=()):
    middle = (np.iinfo(dtype).max + np.iinfo(dtype).min) // 2
    return g.setting(middle + g.random.integers(-9, 10, [dim[0] for dim in dims]), dtype)


def all_over(g, dims, dtype, constant_rate=0.75):
    """The whole range, where sums of pairs of products overflow 16 bits."""
    return g.fresh(dims, dtype, constant_rate, special=True)


def byte_operand(g, ranks):
    if g.chance(0.4):
        return g.pick("i", ranks, filled=True, where=lambda value: value.dtype in BYTES)
    return all_over(g, g.shape(g.one_of(ranks), filled=True), g.one_of(BYTES), 0)


def parameters(g, x, dtype):
    """For the whole tensor, for each slice along an axis, or for blocks of it."""
    axis = g.between(0, max(x.rank - 1, 0))
    if g.opset < 13 or not x.rank or not is_static(x.dims[axis]) or not x.filled or g.chance(0.5):
        return [scales(g), zero_points(g, dtype)], {}
    dims, attributes = [x.dims[axis]], {"axis": g.axis(axis, x.rank)}
    if g.opset >= 21 and is_static(*x.dims) and g.chance(0.5):
        attributes["block_size"] = size = g.one_of([2, 3, 16, 32])
        dims = [*x.dims[:axis], *fixed(-(-x.dims[axis][0] // size)), *x.dims[axis + 1 :]]
    return [scales(g, dims), zero_points(g, dtype, dims)], attributes


def quantise(g):
    x = g.pick("f", exact=True, where=lambda value: value.dtype == np.float32 and value.finite)
    operands, attributes = parameters(g, x, g.one_of([*BYTES, *BYTES, np.int16, np.uint16]))
    y = g.jump("QuantizeLinear", x, *operands, **attributes)
    if g.chance(0.6):
        g.add("DequantizeLinear", y, *operands, **attributes)


def dequantised(g, x):
    operands, attributes = parameters(g, x, x.dtype)
    return g.add("DequantizeLinear", x, *operands, **attributes)


def dequantised_product(g):
    a = byte_operand(g, range(2, 4))
    g.sum("MatMul", dequantised(g, a), dequantised(g, all_over(g, [a.dims[-1], g.fixed_dim()], g.one_of(BYTES))))


def quantise_dynamically(g):
    """The range is made 255 sixteenths wide, so the scale is exact."""
    x = g.pick("f", range(1, 5), exact=True, where=lambda value: value.dtype == np.float32 and value.finite)
    require(x.all(has_few_bits) and x.all(lambda array: np.abs(array) < 7))
    ends = g.constant([-8, 127 / 16], np.float32)
    g.jump("DynamicQuantizeLinear", g.add("Concat", g.add("Reshape", x, g.constant([-1])), ends, axis=0), outputs=3)


def requantising(g, a, b, columns, depth):
    """The operands of a QLinear operator. The last scale brings sums of this depth near the range of a byte."""
    shift = int(np.log2(depth) / 2)
    a_part = a, scales(g, (), -4, -4), zero_points(g, a.dtype)
    b_part = b, scales(g, columns, -5, -3), zero_points(g, b.dtype, columns)
    even = g.setting(2 * g.between(0, 50), a.dtype)  # the oracles add it on different sides of the rounding to even
    return *a_part, *b_part, scales(g, (), shift - 1, shift), even


def integer_product(g):
    a = byte_operand(g, range(2, 5))
    require(max(a.dims[-1]) <= 259)  # so that a sum is exact in float32 too
    b = all_over(g, [a.dims[-1], g.fixed_dim()], g.one_of(BYTES))
    if g.chance(0.6):
        columns = b.dims[1:] if g.chance(0.3) else []
        g.add("MatMulInteger", a, b, g.maybe(zero_points(g, a.dtype)), g.maybe(zero_points(g, b.dtype, columns)))
    else:
        g.jump("QLinearMatMul", *requantising(g, a, b, [], max(a.dims[-1])))


def integer_convolution(g):
    x = all_over(g, image(g, lambda value: value.filled and value.size < 20_000).dims, g.one_of(BYTES), 0)
    attributes, (groups, ins, outs) = window(g, x), grouping(g, x)
    depth = ins * np.prod(attributes["kernel_shape"])
    require(depth <= 600)
    w = all_over(g, fixed(groups * outs, ins, *attributes["kernel_shape"]), g.one_of(BYTES))
    if g.chance(0.5):
        points = [g.maybe(zero_points(g, operand.dtype)) for operand in (x, w)]
        g.add("ConvInteger", x, w, *points, group=groups, **attributes)
    else:
        bias = g.maybe(g.fresh(w.dims[:1], np.int32, 0.75, low=-200, high=200))
        operands = requantising(g, x, w, w.dims[:1] if g.chance(0.5) else [], depth)
        g.jump("QLinearConv", *operands, bias, group=groups, **attributes)


RECIPES = {
    quantise: 2,
    dequantised_product: 1.5,
    quantise_dynamically: 0.5,
    integer_product: 2,
    integer_convolution: 2,
}
