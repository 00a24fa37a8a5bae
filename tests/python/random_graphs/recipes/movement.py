"""Operators that rearrange elements, and those that make tensors from shapes."""

import numpy as np
from onnx import numpy_helper

from random_graphs.builder import DTYPES
from random_graphs.graph import require
from random_graphs.values import ONE, RUNS, fixed, is_static, product

FAR = np.iinfo(np.int64).max
ANY_RANK = range(1, 6)


def transpose(g):
    x = g.pick(ranks=range(2, 6))
    g.add("Transpose", x, perm=None if g.chance(0.1) else g.random.permutation(x.rank).tolist())


def regrouped(g, dims):
    """With some neighbours merged and some axes split."""
    result = []
    for dim in dims:
        factors = [factor for factor in range(2, 17) if all(extent % factor == 0 for extent in dim)]
        if result and g.chance(0.35):
            result[-1] = product([result[-1], dim])
        elif factors and g.chance(0.4):
            factor = g.one_of(factors)
            result += [tuple(extent // factor for extent in dim), (factor, factor)][:: g.one_of([1, -1])]
        else:
            result.append(dim)
    if g.chance(0.2):
        result.insert(g.between(0, len(result)), ONE)
    return result


def reshape(g):
    x = g.pick(ranks=range(6))
    dims = regrouped(g, x.dims)
    if g.chance(0.2):  # across the old axes' borders
        dims = regrouped(g, [product(x.dims)])
    require(len(dims) <= 6)
    if not x.filled:
        g.add("Reshape", x, g.extents(dims), allowzero=1)
        return
    target = [(0, 0) if dim == old and g.chance(0.3) else dim for dim, old in zip(dims, x.dims, strict=False)]
    target += dims[len(target) :]
    if target and g.chance(0.6):
        target[g.between(0, len(target) - 1)] = (-1, -1)
    g.add("Reshape", x, g.extents(target))


def flatten(g):
    x = g.pick(ranks=ANY_RANK)
    axis = g.between(0, x.rank)
    g.add("Flatten", x, axis=g.axis(axis, x.rank) if axis < x.rank else axis)


def squeeze(g):
    x = g.pick(ranks=ANY_RANK, where=lambda value: ONE in value.dims)
    ones = [axis for axis, dim in enumerate(x.dims) if dim == ONE]
    g.add("Squeeze", x, axes=[g.axis(ones[i], x.rank) for i in g.some_axes(len(ones))])


def unsqueeze(g):
    x = g.pick()
    rank = x.rank + g.between(1, 2)
    g.add("Unsqueeze", x, axes=[g.axis(axis, rank) for axis in g.random.permutation(rank)[: rank - x.rank]])


def concat(g):
    x = g.pick(ranks=ANY_RANK)
    axis = g.between(0, x.rank - 1)
    parts = [x]
    for _ in range(g.between(0, 3)):
        dims = [*x.dims[:axis], g.dim(20), *x.dims[axis + 1 :]]
        alike = [value for value in g.usable() if (value.dims, value.dtype) == (x.dims, x.dtype)]
        part = g.one_of(alike) if alike and g.chance(0.4) else g.fresh(dims, x.dtype)
        parts.insert(g.between(0, len(parts)), part)
    g.add("Concat", *parts, axis=g.axis(axis, x.rank))


def split(g):
    x = g.pick(ranks=ANY_RANK)
    axis, count = g.between(0, x.rank - 1), g.between(2, 3)
    dim = x.dims[axis]
    if g.chance(0.5):
        cuts = sorted(g.between(0, min(dim)) for _ in range(count - 1))
        sizes = [*fixed(*np.diff([0, *cuts])), tuple(extent - cuts[-1] for extent in dim)]
        how = {"split": [size for size, _ in sizes] if is_static(dim) else g.extents(sizes)}
    elif g.opset >= 18:
        require(all(-(-extent // count) * (count - 1) < extent for extent in dim))
        how = {"num_outputs": count}
    else:
        require(all(extent % count == 0 for extent in dim))
        how = {}
    g.add("Split", x, axis=g.axis(axis, x.rank), outputs=count, **how)


def slice_(g):
    x = g.pick(ranks=ANY_RANK)
    axes = g.some_axes(x.rank)[:2]
    starts, ends, steps = [], [], []
    for axis in axes:
        extent = g.one_of(x.dims[axis])
        step = g.one_of([1, 1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1
        bounds = sorted(g.between(0, extent + 1) for _ in range(2))[:: 1 if step > 0 else -1]
        start, end = (bound - extent if bound < extent and g.chance(0.3) else bound for bound in bounds)
        starts.append(start if g.chance(0.6) else 0 if step > 0 else -1)
        ends.append(end if g.chance(0.6) else FAR if step > 0 else -FAR)
        steps.append(step)
    axes = [g.axis(axis, x.rank) for axis in axes]
    g.add("Slice", x, starts=starts, ends=ends, axes=axes, steps=None if set(steps) == {1} else steps)


def pad(g):
    x = g.pick("fi", ANY_RANK)
    mode = g.one_of(["constant", "constant", "reflect", "edge", *(["wrap"] if g.opset >= 19 else [])])
    require(mode == "constant" or x.filled)
    axes = g.some_axes(x.rank) if g.opset >= 18 and g.chance(0.3) else None
    pads = []
    for axis in 2 * (axes or list(range(x.rank))):
        least = min(x.dims[axis])
        low = -min(2, least // 2) if mode == "constant" and g.chance(0.3) else 0
        pads.append(g.between(low, min(3, least - 1) if mode in ("reflect", "wrap") else 3) if g.chance(0.6) else 0)
    fill = {"value" if g.opset < 11 else "constant_value": g.maybe(x.dtype.type(3)) if mode == "constant" else None}
    g.add("Pad", x, pads=pads, mode=mode, axes=axes and [g.axis(axis, x.rank) for axis in axes], **fill)


def tile(g):
    x = g.pick(ranks=range(1, 5))
    g.add("Tile", x, repeats=[0 if g.chance(g.empty_rate) else g.one_of([1, 1, 2, 3]) for _ in x.dims])


def expand(g):
    x = g.pick()
    g.add("Expand", x, g.extents(g.broadcastable(x.dims, grow=True)))


def blocks(g):
    size = g.between(2, 3)
    batch, channels, height, width = g.shape(4)
    if g.chance(0.5):
        x = g.fresh([batch, product([channels, *fixed(size * size)]), height, width], np.float32)
        g.add("DepthToSpace", x, blocksize=size, mode=g.maybe("DCR", "CRD"))
    else:
        x = g.fresh([batch, channels, *(product([dim, *fixed(size)]) for dim in (height, width))], np.float32)
        g.add("SpaceToDepth", x, blocksize=size)


def measure(g):
    x = g.pick()
    if g.chance(0.3):
        g.add("Size", x)
    else:
        g.add("Shape", x, start=g.maybe(g.between(-5, 3)), end=g.maybe(g.between(-3, 5)))


def filled(g):
    value = numpy_helper.from_array(g.data([1], g.one_of(DTYPES[g.one_of("fib")])))
    g.add("ConstantOfShape", g.extents(g.pick().dims), value=g.maybe(value))


def range_(g):
    dim, dtype = g.one_of(g.pick(ranks=ANY_RANK).dims), g.one_of([np.int64, np.int32, np.float32])
    start, step = g.between(-3, 3), g.one_of([1, 1, 2, 3, -1, -2])
    if dtype is np.int64 and step > 0:
        limit = g.add("Squeeze", g.extents([dim]), axes=[0])
    else:
        limit = g.given([dtype(start + step * dim[run] - g.between(0, 1)) for run in RUNS])
    g.add("Range", g.setting(start, dtype), limit, g.setting(step, dtype))


RECIPES = {
    transpose: 6,
    reshape: 6,
    flatten: 1,
    squeeze: 1.5,
    unsqueeze: 1.5,
    concat: 4,
    split: 2.5,
    slice_: 4,
    pad: 3,
    tile: 1,
    expand: 2,
    blocks: 0.7,
    measure: 0.7,
    filled: 0.5,
    range_: 0.7,
}
