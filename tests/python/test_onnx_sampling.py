"""Transposed convolution, and the operators that read at coordinates, against ONNX Runtime."""

import numpy as np
import pytest

import tenon
from onnx_support import Graph, floats, integers, single, weights


@pytest.mark.parametrize(
    ("data", "weight", "attributes"),
    [
        (("n", 32, "w"), (32, 16, 16), {"strides": [8], "pads": [4, 4]}),
        ((1, 4, "w"), (4, 3, 2), {"strides": [5], "pads": [1, 0], "output_padding": [3]}),
        ((2, 4, 9), (4, 3, 3), {"strides": [2], "pads": [7, 5], "dilations": [3], "group": 2}),
        (("n", 3, "h", "w"), (3, 5, 3, 4), {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}),
        ((1, 6, 3, 4, 2), (6, 1, 2, 3, 2), {"strides": [2, 3, 1], "group": 6, "auto_pad": "SAME_LOWER"}),
    ],
)
def test_conv_transpose(data, weight, attributes):
    bias = weights(weight[1] * attributes.get("group", 1))
    single("ConvTranspose", floats(*data), weights(*weight), bias, **attributes).check()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(mode, corners):
    graph = Graph()
    x, grid = graph.value(floats("n", 3, "h", "w")), graph.value(floats("n", 5, 19, 2, low=-3, high=3))
    paddings = ("zeros", "border", "reflection")
    graph.check(*(graph.add("GridSample", x, grid, mode=mode, padding_mode=p, align_corners=corners) for p in paddings))


def test_grid_sample_survives_wild_coordinates():
    model = tenon.compile(single("GridSample", floats(1, 1, 2, 2), floats(1, 1, 4, 2)).model())
    grid = np.float32([np.inf, 0, 0, -1e30, np.nan, 0, 0, 0]).reshape(1, 1, 4, 2)
    np.testing.assert_array_equal(model(np.ones((1, 1, 2, 2), np.float32), grid).numpy().ravel(), [0, 0, np.nan, 1])


@pytest.mark.parametrize("size", [[2, 3, 4, 5], [2, 1, 3, 2, 4]])
@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(size, corners):
    single("AffineGrid", floats(2, len(size) - 2, len(size) - 1), size, align_corners=corners).check()


def boxes(graph):
    start = graph.value(floats("w", 2, low=-4, high=12))
    return graph.add("Concat", start, graph.add("Add", start, floats("w", 2, low=0, high=15)), axis=1)


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [
        (10, {"sampling_ratio": 2}),
        (16, {"spatial_scale": 0.5}),
        (16, {"mode": "max", "coordinate_transformation_mode": "output_half_pixel"}),
    ],
)
def test_roi_align(opset, attributes):
    graph = Graph(opset)
    x, images = floats(2, 19, "h", 9), integers("w", low=0, high=2)
    graph.add("RoiAlign", x, boxes(graph), images, output_height=2, output_width=3, **attributes)
    graph.check()


def test_max_roi_pool():
    graph = Graph()
    rois = graph.add("Concat", floats("w", 1, low=0, high=2), boxes(graph), axis=1)
    graph.add("MaxRoiPool", floats(2, 19, "h", 9), rois, pooled_shape=[3, 2], spatial_scale=0.75)
    graph.check()


@pytest.mark.parametrize(("box", "image", "message"), [(3, 1, "batch index"), (1e20, 0, "4096 samples")])
def test_roi_align_refuses(box, image, message):
    model = tenon.compile(single("RoiAlign", floats(1, 1, 4, 4), floats(1, 4), integers(1)).model())
    with pytest.raises(ValueError, match=message):
        model(np.zeros((1, 1, 4, 4), np.float32), np.float32([[0, 0, box, box]]), np.int64([image]))


def test_deform_conv():
    offset, mask = floats("n", 3 * 6 * 2, 4, 6), floats("n", 3 * 6, 4, 6)
    attributes = {"group": 2, "offset_group": 3, "strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    single("DeformConv", floats("n", 6, 7, 7), weights(4, 3, 3, 2), offset, weights(4), mask, **attributes).check()


def test_col2im():
    attributes = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    single("Col2Im", floats("n", 2 * 6, 4 * 19), [7, 20], [3, 2], **attributes).check()


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices(order):
    with_ties = integers("n", 3, "h", "w", low=0, high=4, dtype=np.uint8)
    attributes = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    single("MaxPool", with_ties, outputs=2, storage_order=order, **attributes).check()
