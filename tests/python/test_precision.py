"""The lower precisions, calibration, and the report of what they cost."""

import re

import numpy as np
import pytest

import tenon
from onnx_support import Graph, floats, weights
from test_kernels import convolution, convolve, relative_error

BOUNDS = {"fast": 3e-4, "f16": 3e-4, "bf16": 5e-4, "int8": 2e-2}
WEIGHT = weights(600, 200)


def product(rows="n", weight=WEIGHT):
    g = Graph()
    g.add("MatMul", floats(rows, len(weight)), weight)
    return g.model()


def uneven(rows):
    """Data with a few channels far larger than the rest, and weights that make up for it."""
    sizes = np.where(np.arange(600) % 100, 1, 3000).astype(np.float32)
    return weights(rows, 600) * sizes, WEIGHT / sizes[:, None]


@pytest.mark.parametrize("target", ["native", "x86-64-v3"])
@pytest.mark.parametrize("precision", BOUNDS)
def test_products_serve_any_rows(precision, target):
    model = tenon.compile(product(), target, precision=precision)
    assert model(weights(0, 600)).shape == (0, 200)
    for rows in (1, 2, 7, 64, 301):
        x = weights(rows, 600)
        assert 1e-5 < relative_error(model(x), x.astype(np.float64) @ WEIGHT) < BOUNDS[precision]


@pytest.mark.parametrize(("shape", "outputs"), [((1, 64, 28, 28), 64), ((3, 70, 13, 30), 100), ((1, 400, 7, 7), 400)])
def test_windows_of_three(shape, outputs):
    x, weight = weights(*shape, low=0), weights(outputs, shape[1], 3, 3)
    model = tenon.compile(convolution(shape, weight, 1), precision="fast")
    assert 1e-5 < relative_error(model(x), convolve(x, weight, 1)) < 1e-3


@pytest.mark.parametrize("precision", ["fast", "int8"])
def test_what_is_not_finite_makes_only_its_own_row_nan(precision):
    x = weights(20, 600)
    x[3, 599], x[11, 0] = np.nan, -np.inf
    found = tenon.compile(product(20), precision=precision)(x).numpy()
    assert np.isnan(found[[3, 11]]).all()
    assert np.isfinite(np.delete(found, [3, 11], 0)).all()


def test_a_row_does_not_depend_on_the_others():
    x, model = weights(50, 600), tenon.compile(product(), precision="fast")
    x[1::2] *= 1e6
    np.testing.assert_array_equal(model(x).numpy()[4:5], model(x[4:5]))


def test_other_types_stay_exact():
    x, weight, g = weights(40, 600).astype(np.float64), WEIGHT.astype(np.float64), Graph()
    g.add("MatMul", floats(40, 600, dtype=np.float64), weight)
    assert relative_error(tenon.compile(g.model(), precision="int8")(x), x @ weight) < 1e-14


@pytest.mark.parametrize(("rows", "samples"), [("n", (64,)), (8, (64,)), (8, (5, 8))])
def test_calibration_evens_out_channels(rows, samples):
    (x, weight), (data, _) = uneven(8), uneven(np.prod(samples))
    model, exact = product(rows, weight), x.astype(np.float64) @ weight
    calibrate = {model.graph.input[0].name: data.reshape(*samples, 600)}
    plain, calibrated = (tenon.compile(model, precision="int8", calibrate=each) for each in (None, calibrate))
    assert relative_error(calibrated(x), exact) < relative_error(plain(x), exact) / 4
    assert relative_error(calibrated(1000 * x), 1000 * exact) < relative_error(plain(x), exact) / 4


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("other", weights(8, 600), "calibration: .*'other'"),
        (None, weights(8, 599), "calibration: .*599"),
        (None, weights(12, 600), "calibration: .*12"),
        (None, weights(0, 8, 600), "no samples"),
        (None, np.full((8, 600), np.nan), "not finite"),
    ],
)
def test_bad_samples(name, data, message):
    model = product(8)
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(model, precision="int8", calibrate={name or model.graph.input[0].name: data})


def test_verify_reports_the_cost(cli, tmp_path):
    x, weight = uneven(32)
    model = product(32, weight)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.savez(tmp_path / "data.npz", **{model.graph.input[0].name: x.astype(np.float64)})

    def reported(*options):
        report = cli("verify", "model.onnx", "--inputs", "data.npz", "--precision", "int8", *options)
        return float(re.fullmatch(r"output '\w+' against f32: relative L2 error (\S+)\n", report)[1])

    found = relative_error(tenon.compile(model, precision="int8")(x), x.astype(np.float64) @ weight)
    assert reported() == pytest.approx(found, rel=0.06)
    assert reported("--calibrate", "data.npz") < found / 4
