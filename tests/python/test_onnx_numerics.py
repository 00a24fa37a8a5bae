"""Determinants, losses, and products with chosen matrices."""

import numpy as np
import pytest

import tenon
from onnx_support import floats, integers, single, weights


def test_det():
    model = tenon.compile(single("Det", floats(3, "h", "h")).model())
    for n in (0, 1, 2, 9):
        x = weights(3, n, n)
        x[1, :, :1] = 0
        np.testing.assert_allclose(model(x).numpy(), np.linalg.det(x.astype(np.float64)), rtol=1e-6)
    x[:2, 5, 3] = np.nan
    np.testing.assert_array_equal(np.isnan(model(x).numpy()), [True, True, False])


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy(reduction):
    operands = floats("n", 5, "w"), integers("n", "w", low=-1, high=5), weights(5, low=0.5)
    single("SoftmaxCrossEntropyLoss", *operands, outputs=2, reduction=reduction, ignore_index=-1).check()


@pytest.mark.parametrize("target", [-1, 3])
def test_a_class_out_of_range_is_an_error(target):
    model = tenon.compile(single("NegativeLogLikelihoodLoss", floats(1, 3), integers(1)).model())
    with pytest.raises(ValueError, match="out of range"):
        model(weights(1, 3), np.int64([target]))


@pytest.mark.parametrize("axis", [0, 1])
def test_log_cum_sum_exp(axis):
    x = weights(9, 20) * 200
    x[:2, :2], x[4:6, 4:6] = -np.inf, np.inf
    y = tenon.compile(single("LogCumSumExp", floats("h", "w"), axis=axis, opset=29).model())(x).numpy()
    np.testing.assert_allclose(y, np.logaddexp.accumulate(x.astype(np.float64), axis), rtol=1e-6)


def test_grouped_matmul():
    x, matrices, groups = weights(9, 24), weights(4, 24, 40), np.arange(18).reshape(9, 2) % 4
    model = tenon.compile(single("GroupedMatMul", floats("n", 24), matrices, integers("n", 2), opset=29).model())
    np.testing.assert_allclose(model(x, groups).numpy(), np.einsum("mk,mskn->msn", x, matrices[groups]), atol=1e-5)
    with pytest.raises(ValueError, match="out of range"):
        model(x, groups - 1)
