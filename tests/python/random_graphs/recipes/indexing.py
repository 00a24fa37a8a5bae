"""Operators that read or write at indices."""

import numpy as np

from random_graphs.graph import require
from random_graphs.values import RUNS, fixed, is_static

ANY_RANK = range(1, 5)


def indices(g, dims, bound, dtype=None):
    """Into an axis whose dimension is `bound`. They are valid in both runs if they may become a constant."""
    require(min(bound) > 0)
    dtype, negative = dtype or g.one_of([np.int64, np.int32]), g.opset >= 11 and g.chance(0.5)
    limits = [min(bound)] * 2 if is_static(*dims) else bound
    shapes = [[dim[run] for dim in dims] for run in RUNS]
    return g.given([g.random.integers(-limits[run] * negative, limits[run], shapes[run], dtype) for run in RUNS])


def gather(g):
    x = g.pick(ranks=ANY_RANK)
    axis = g.between(0, x.rank - 1)
    at = indices(g, [g.dim(17) for _ in range(g.between(0, 2))], x.dims[axis])
    g.add("Gather", x, at, axis=g.axis(axis, x.rank))


def gather_elements(g):
    x = g.pick(ranks=ANY_RANK)
    axis = g.between(0, x.rank - 1)
    dims = [dim if g.chance(0.8) else fixed(min(*dim, 2))[0] for dim in x.dims]
    dims[axis] = g.dim(17)
    g.add("GatherElements", x, indices(g, dims, x.dims[axis]), axis=g.axis(axis, x.rank))


def gather_nd(g):
    x = g.pick(ranks=ANY_RANK, filled=True)
    batch = g.between(0, x.rank - 1) if g.chance(0.4) else 0
    dims = [*x.dims[:batch], *(g.dim(9) for _ in range(g.between(0, 2)))]
    bounds = np.array([min(dim) for dim in x.dims[batch : g.between(batch + 1, x.rank)]])
    at = [g.random.integers(-bounds, bounds, [*(dim[run] for dim in dims), len(bounds)]) for run in RUNS]
    g.add("GatherND", x, g.given(at), batch_dims=batch or None)


def scatter(g, operator, x, at, updates, **attributes):
    reduction = g.maybe("add", "mul", *(["max", "min"] if g.opset >= 18 else [])) if x.dtype != np.bool_ else None
    require(reduction not in ("max", "min") or x.finite)
    add = g.sum if reduction in ("add", "mul") else g.add
    add(operator, x, at(distinct=reduction in (None, "mul")), updates, reduction=reduction, **attributes)


def scatter_elements(g):
    """Without a reduction, the indices along the axis have to be distinct."""
    x = g.pick(ranks=ANY_RANK, filled=True)
    axis = g.between(0, x.rank - 1)
    count = g.between(1, min(x.dims[axis]))
    dims = [*x.dims[:axis], *fixed(count), *x.dims[axis + 1 :]]

    def at(distinct):
        if not distinct:
            return indices(g, dims, x.dims[axis])
        orders = [g.random.random(array.shape).argsort(axis) for array in x.arrays]
        return g.input([np.take(order, range(count), axis) for order in orders])

    scatter(g, "ScatterElements" if g.opset >= 11 else "Scatter", x, at, g.fresh(dims, x.dtype), axis=axis)


def scatter_nd(g):
    x = g.pick(ranks=ANY_RANK, filled=True)
    depth = g.between(1, x.rank)
    bounds = [min(dim) for dim in x.dims[:depth]]
    count = g.extent(min(np.prod(bounds), 33))

    def at(distinct):
        places = [g.random.choice(np.prod(bounds), count, replace=not distinct) for _ in RUNS]
        return g.given([np.stack(np.unravel_index(flat, bounds), -1) for flat in places])

    scatter(g, "ScatterND", x, at, g.fresh([*fixed(count), *x.dims[depth:]], x.dtype))


def one_hot(g):
    depth, rank = g.extent(33), g.between(1, 3)
    at = indices(g, [g.dim(9) for _ in range(rank)], (depth + 1, depth + 1), np.int64)
    values = g.fresh(fixed(2), g.one_of([np.float32, np.int64]))
    g.add("OneHot", at, g.setting(depth), values, axis=g.maybe(g.axis(g.between(0, rank), rank + 1)))


def triangle(g):
    g.add("Trilu", g.pick(ranks=range(2, 5)), k=g.maybe(g.between(-4, 4)), upper=g.maybe(0, 1))


def eye(g):
    g.add("EyeLike", g.pick("fi", [2]), k=g.maybe(g.between(-3, 3)))


RECIPES = {
    gather: 4,
    gather_elements: 1.2,
    gather_nd: 1,
    scatter_elements: 1.2,
    scatter_nd: 1.2,
    one_hot: 0.5,
    triangle: 1,
    eye: 0.2,
}
