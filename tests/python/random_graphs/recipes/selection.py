"""Operators that sort, and those whose results' sizes depend on data."""

import numpy as np

from random_graphs.graph import require
from random_graphs.recipes.reductions import without_nan
from random_graphs.values import RUNS, fixed, product

ANY_RANK = range(1, 5)


def non_zero(g):
    x = g.pick(ranks=ANY_RANK, exact=True)
    places = g.jump("NonZero", x)
    if g.chance(0.5):  # as exporters write x[mask]
        g.add("GatherND", x, g.add("Transpose", places))


def compress(g):
    x = g.pick(ranks=ANY_RANK)
    axis = g.axis(g.between(0, x.rank - 1), x.rank) if g.chance(0.8) else None
    dim = product(x.dims) if axis is None else x.dims[axis]
    g.add("Compress", x, g.fresh([dim] if g.chance(0.7) else fixed(min(dim) // 2), np.bool_), axis=axis)


def top(g):
    x = g.pick("fi", ANY_RANK, filled=True, exact=True, where=without_nan)
    axis = g.between(0, x.rank - 1)
    require(g.opset >= 11)  # which of equal elements comes first is defined only since then
    g.jump("TopK", x, axis=g.axis(axis, x.rank), largest=g.maybe(0, 1), outputs=2, K=[g.between(1, min(x.dims[axis]))])


def unique(g):
    x = g.pick("fi", ANY_RANK, filled=True, exact=True, where=lambda value: value.size < 3000 and without_nan(value))
    axis = g.maybe(g.axis(g.between(0, x.rank - 1), x.rank))
    g.jump("Unique", x, axis=axis, sorted=g.maybe(0, 1), outputs=g.between(1, 4))


def suppress_overlaps(g):
    """Whole coordinates and a threshold that no ratio of small areas equals keep it well-conditioned."""
    batch, classes, count = g.dim(2, filled=True), g.dim(3, filled=True), g.dim(65, filled=True)
    boxes = [g.random.integers(1, 9, (batch[run], count[run], 4)).astype(np.float32) for run in RUNS]
    shapes = [(batch[run], classes[run], count[run]) for run in RUNS]
    scores = [(g.random.permutation(np.prod(shape)).reshape(shape) / np.prod(shape)).astype("f") for shape in shapes]
    g.jump(
        "NonMaxSuppression",
        g.input(boxes),
        g.input(scores),
        max_output_boxes_per_class=[g.one_of([1, 3, 1000])],
        iou_threshold=np.float32([g.one_of([0.1037, 0.4519])]),
        score_threshold=g.maybe(np.float32([0.3017])),
        center_point_box=g.maybe(1),
    )


RECIPES = {non_zero: 1.5, compress: 1, top: 1.5, unique: 0.7, suppress_overlaps: 0.5}
