"""Convolutions, pools and resampling."""

import numpy as np

from random_graphs.graph import require
from random_graphs.recipes.products import epilogue
from random_graphs.recipes.reductions import batch_norm, without_nan
from random_graphs.values import fixed, is_static

IMAGE_RANKS = [3, 4, 4, 4, 4, 4, 5]


def image(g, where=lambda value: True):
    """Mostly a result. Otherwise an input with more channels than a random shape would give it."""

    def fits(value):
        return is_static(value.dims[1]) and min(min(dim) for dim in value.dims[1:]) > 0 and where(value)

    if g.chance(0.8) and any(x.rank in IMAGE_RANKS and x.dtype.kind == "f" and fits(x) for x in g.results):
        return g.pick("f", IMAGE_RANKS, where=fits)
    rank, channels = g.one_of(IMAGE_RANKS), g.extent(min(65, g.budget // 20))
    side = max(4, 2 * (g.budget / channels) ** (1 / (rank - 2)))
    sides = [tuple(extent + 2 for extent in g.dim(min(side, 65), filled=True)) for _ in range(rank - 2)]
    x = g.fresh([g.dim(3), *fixed(channels), *sides], np.float32, 0.02, special=g.chance(g.special_rate))
    require(fits(x))
    return x


def window(g, x, dilated=True, padded_by_less=False):
    """Attributes under which every axis has an output."""
    count = x.rank - 2

    def each(choices):
        return [g.one_of(choices)] * count if g.chance(0.6) else [g.one_of(choices) for _ in range(count)]

    kernel, strides = each([1, 1, 2, 3, 3, 3, 3, 4, 5, 7]), each([1, 1, 1, 2, 2, 3])
    dilations = each([1, 2, 3]) if dilated and g.chance(0.2) else None
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    if g.chance(0.15):
        require(not dilations and all(k >= s for k, s in zip(kernel, strides, strict=True)))
        return attributes | {"auto_pad": g.one_of(["SAME_UPPER", "SAME_LOWER"])}
    pads = [k // 2 for k in 2 * kernel] if g.chance(0.5) else [g.between(0, k - padded_by_less) for k in 2 * kernel]
    if g.chance(0.25):
        pads = [0] * len(pads)
    for axis, dim in enumerate(x.dims[2:]):
        span = (kernel[axis] - 1) * (dilations[axis] if dilations else 1) + 1
        require(min(dim) + (0 if dilations and padded_by_less else pads[axis] + pads[axis + count]) >= span)
    return attributes | ({"pads": pads} if any(pads) else {"auto_pad": g.maybe("VALID")})


def grouping(g, x):
    """The number of groups, and the channels into and out of each."""
    channels = x.dims[1][0]
    groups = g.one_of([1, 1, 1, channels, g.one_of([n for n in range(1, 9) if channels % n == 0])])
    return groups, channels // groups, g.one_of([1, 1, 1, 2]) if groups == channels > 1 else g.extent(100 // groups)


def convolve(g):
    x = image(g)
    attributes, (groups, ins, outs) = window(g, x), grouping(g, x)
    fan_in = ins * np.prod(attributes["kernel_shape"])
    require(x.size // x.dims[1][0] * fan_in * groups * outs < 1e8 and x.size * fan_in / ins < 2e6)
    w = g.weight(fixed(groups * outs, ins, *attributes["kernel_shape"]), x.dtype, fan_in)
    bias = g.weight(fixed(groups * outs), x.dtype) if g.chance(0.6) else None
    y = g.sum("Conv", x, w, bias, group=groups, **attributes)
    epilogue(g, batch_norm(g, y) if g.chance(0.25) else y)


def convolve_transposed(g):
    x = image(g, lambda value: value.size < 5000 and value.finite)
    attributes, (groups, ins, outs) = window(g, x, padded_by_less=True), grouping(g, x)
    if "pads" in attributes:
        attributes["pads"] = [pad // 2 for pad in attributes["pads"]]
        attributes["output_padding"] = g.maybe([g.between(0, stride - 1) for stride in attributes["strides"]])
    w = g.weight(fixed(groups * ins, outs, *attributes["kernel_shape"]), x.dtype, 4 * ins)
    bias = g.weight(fixed(groups * outs), x.dtype) if g.chance(0.6) else None
    epilogue(g, g.sum("ConvTranspose", x, w, bias, group=groups, **attributes))


def pool(g):
    operator = g.one_of(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    x = image(g, lambda value: value.finite)  # both oracles skip a NaN, as if it were padding
    attributes = window(g, x, padded_by_less=True)
    if "pads" in attributes and g.chance(0.3):
        require(g.opset >= 22)  # before, a last window could start in the padding
        attributes["ceil_mode"] = 1
    if operator == "MaxPool":
        g.add(operator, x, **attributes)
    elif operator == "AveragePool":
        g.sum(operator, x, count_include_pad=g.maybe(1), **attributes)
    else:
        g.sum(operator, x, p=g.maybe(1, 3), **attributes)


def global_pool(g):
    if g.chance(0.7):
        g.sum("GlobalAveragePool", image(g))
    else:
        g.add("GlobalMaxPool", image(g, without_nan))


def resize(g):
    require(g.opset >= 11)
    x = image(g, lambda value: value.finite and value.filled and value.size < 20_000)
    mode = g.one_of(["nearest", "nearest", "linear", "linear", "cubic"])
    spaces = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    attributes = {"mode": mode, "coordinate_transformation_mode": g.maybe(*spaces)}
    if mode == "nearest":  # it jumps where a coordinate is whole or half, so the coordinates must be exact
        require(attributes["coordinate_transformation_mode"] != "align_corners")
        attributes["nearest_mode"] = g.maybe("floor", "ceil", "round_prefer_ceil")
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": g.maybe(-0.5), "exclude_outside": g.maybe(1)}
    if mode != "nearest":  # a float32 coordinate's rounding grows with the extent
        require(max(max(dim) for dim in x.dims[2:]) <= 20)
    nothing = g.constant([], np.float32) if g.opset < 13 else None
    if mode == "nearest" or g.chance(0.5):
        scales = [g.one_of([1, 2, 2, 4, 0.5]) for _ in x.dims[2:]]
        require(all(scale >= 1 or dim[0] % 2 == dim[1] % 2 == 0 for scale, dim in zip(scales, x.dims[2:], strict=True)))
        target = [g.setting([1, 1, *scales], np.float32)]
    else:
        target = [nothing, g.extents([*x.dims[:2], *fixed(*(g.between(2, 24) for _ in x.dims[2:]))])]
    (g.add if mode == "nearest" else g.sum)("Resize", x, nothing, *target, **attributes)


RECIPES = {convolve: 12, convolve_transposed: 2.5, pool: 5, global_pool: 1, resize: 3}
