"""Operators of one field: sampling images, signals, losses and linear algebra."""

import numpy as np

from random_graphs.graph import require
from random_graphs.recipes.windows import image, window
from random_graphs.values import RUNS, fixed, is_static, product


def is_small_and_finite(value):
    return value.finite and value.filled and value.size < 5000


def sample_grid(g):
    """Coordinates are multiples of an eighth, so that even the nearest pixel is exact."""
    x = image(g, lambda value: is_small_and_finite(value) and value.rank == 4 and max(product(value.dims[2:])) < 400)
    dims = [x.dims[0], g.dim(9, filled=True), g.dim(17, filled=True), *fixed(2)]
    grid = g.given([(g.random.integers(-11, 12, [dim[run] for dim in dims]) / 8).astype(x.dtype) for run in RUNS])
    modes = ["linear", "cubic", "nearest"] if g.opset >= 20 else ["bilinear", "bicubic", "nearest"]
    padding = g.maybe("border", "reflection")
    g.sum("GridSample", x, grid, mode=g.one_of(modes), padding_mode=padding, align_corners=g.maybe(1))


def affine_grid(g):
    sides = [tuple(extent + 1 for extent in g.dim(9, filled=True)) for _ in range(g.between(2, 3))]
    batch = g.dim(3, filled=True)
    theta = g.fresh([batch, *fixed(len(sides), len(sides) + 1)], np.float32)
    g.sum("AffineGrid", theta, g.extents([batch, *fixed(1), *sides]), align_corners=g.maybe(1))


def align_regions(g):
    require(g.opset >= 16)
    x = image(g, lambda value: is_small_and_finite(value) and value.rank == 4 and min(map(min, value.dims[2:])) > 2)
    count, side = g.dim(5, filled=True), min(*x.dims[2], *x.dims[3])
    corners = [np.sort(g.random.uniform(0, side, (count[run], 2, 2)), 1) for run in RUNS]
    regions = g.given([corner.reshape(-1, 4).astype(x.dtype) for corner in corners])
    batches = g.input([g.random.integers(x.dims[0][run], size=count[run]) for run in RUNS])
    sizes = {"output_height": g.between(1, 4), "output_width": g.between(1, 4), "sampling_ratio": g.between(1, 3)}
    g.sum("RoiAlign", x, regions, batches, spatial_scale=g.maybe(0.5), **sizes)


def pool_and_unpool(g):
    x = image(g, lambda value: is_small_and_finite(value) and value.exact)
    if g.chance(0.5):
        g.jump("MaxPool", x, outputs=2, **window(g, x, padded_by_less=True))
        return
    kernel = [g.between(1, min(*dim, 3)) for dim in x.dims[2:]]
    y, places = g.jump("MaxPool", x, kernel_shape=kernel, strides=kernel, outputs=2)
    require(all(extent % k == 0 for dim, k in zip(x.dims[2:], kernel, strict=True) for extent in dim))
    g.add("MaxUnpool", y, places, kernel_shape=kernel, strides=kernel)


def fold_columns(g):
    block, strides, counts = ([g.between(1, most) for _ in range(2)] for most in (3, 2, 6))
    pad = g.between(0, 1)
    sides = [(n - 1) * stride + k - 2 * pad for n, stride, k in zip(counts, strides, block, strict=True)]
    require(min(sides) > 0)
    x = g.fresh([g.dim(3, filled=True), *fixed(g.extent(5) * np.prod(block), np.prod(counts))], np.float32, 0.1)
    g.sum("Col2Im", x, g.setting(sides), g.constant(block), strides=strides, pads=[pad] * 4)


def crop_centre(g):
    x = g.pick("fi", range(1, 5), filled=True)
    axes = g.some_axes(x.rank)
    sizes = [g.between(1, max(x.dims[axis]) + 3) for axis in axes]
    g.add("CenterCropPad", x, g.setting(sizes), axes=[g.axis(axis, x.rank) for axis in axes])


def reverse_sequences(g):
    x = g.pick(ranks=range(2, 5), filled=True)
    time, batch = g.one_of([(0, 1), (1, 0)])
    lengths = g.input([g.random.integers(1, x.dims[time][run] + 1, x.dims[batch][run]) for run in RUNS])
    g.add("ReverseSequence", x, lengths, time_axis=time, batch_axis=batch)


def fourier(g):
    dims = [g.dim(3, filled=True), g.dim(65, filled=True), *fixed(g.between(1, 2))]
    x = g.fresh(dims, np.float32, 0.1, low=-0.25, high=0.25)
    inverse = g.maybe(1) if dims[2] == (2, 2) else None
    onesided = g.maybe(1) if dims[2] == (1, 1) else None
    if g.chance(0.6) or min(dims[1]) < 4:
        length = g.maybe(np.array(g.extent(33)))
        g.sum("DFT", x, dft_length=length, axis=1 if g.opset < 20 else np.array(1), inverse=inverse, onesided=onesided)
    else:
        frame = g.weight(fixed(g.between(2, min(dims[1]))), np.float32)
        g.sum("STFT", x, g.setting(g.between(1, 5)), frame, onesided=onesided or 0)


def determinant(g):
    side = g.between(1, 5)
    x = g.fresh([*g.shape(g.between(0, 2), filled=True), *fixed(side, side)], np.float32, 0.1, low=-1, high=1)
    g.sum("Det", x)


def loss(g):
    x = g.pick("f", range(2, 5), filled=True, where=lambda value: value.finite and is_static(value.dims[1]))
    dims, classes = [x.dims[0], *x.dims[2:]], x.dims[1]
    targets = g.input([g.random.integers(classes[run], size=[dim[run] for dim in dims]) for run in RUNS])
    operator = g.one_of(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
    reduction = g.maybe("none", "sum")
    ignored = g.maybe(0) if reduction else None  # the mean of no targets is undefined
    g.sum(operator, x, targets, g.maybe(g.positive([classes], x.dtype)), reduction=reduction, ignore_index=ignored)


RECIPES = {
    sample_grid: 0.7,
    affine_grid: 0.3,
    align_regions: 0.4,
    pool_and_unpool: 0.7,
    fold_columns: 0.3,
    crop_centre: 0.4,
    reverse_sequences: 0.4,
    fourier: 0.6,
    determinant: 0.3,
    loss: 0.5,
}
