"""Antialiasing and cropping, against ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tenon
from onnx_support import arrays, assert_same, floats, integers, single, weights

IMAGE = floats("n", 2, "h", "w")
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}


@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "linear"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        {"mode": "cubic", "coordinate_transformation_mode": "asymmetric"},
    ],
)
@pytest.mark.parametrize("target", [([0.4, 1.5],), (None, [3, 4])])
def test_antialias(target, attributes):
    single("Resize", IMAGE, None, *target, axes=[2, 3], antialias=1, **attributes).check(oracle=ReferenceEvaluator)


def test_antialias_by_scales_from_data():
    single("Resize", IMAGE, None, floats(2, low=0.3), axes=[3, 2], antialias=1, mode="linear").check(
        oracle=ReferenceEvaluator
    )


@pytest.mark.parametrize(
    "attributes",
    [{}, {"nearest_mode": "ceil"}, {"mode": "linear"}, {"mode": "cubic"}, {"mode": "linear", "antialias": 1}],
)
def test_crop_from_data(attributes):
    roi, sizes = floats(4, low=-0.2, high=1.2), integers(2, low=1)
    single("Resize", IMAGE, roi, None, sizes, axes=[2, 3], **CROP, **attributes).check(oracle=ReferenceEvaluator)


def test_crop_by_scales():
    single("Resize", IMAGE, [0, 0, 0.1, 0.25, 1, 1, 0.8, 1.25], [1, 1, 2, 0.5], mode="linear", **CROP).check()


def test_an_axis_that_does_not_change_spreads_no_nan():
    x = weights(3, 4)
    x[1] = np.nan
    model = tenon.compile(single("Resize", floats(3, 4), floats(4), None, [3, 2], mode="cubic", **CROP).model())
    assert_same(arrays(model(x, np.float32([0, 0, 1, 1]))), [x[:, [0, 3]]])
