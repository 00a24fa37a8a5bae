"""The inline f32 functions against the same functions in f64, on each target that this machine can run."""

import math

import numpy as np
import pytest

import tenon
from onnx_support import Graph, arrays, floats

SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e-45, -1e-45, 3.4e38, -3.4e38, np.inf, -np.inf, np.nan])
FUNCTIONS = {
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Erf": np.vectorize(math.erf),
    "Tanh": np.tanh,
    "Sin": np.sin,
    "Cos": np.cos,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
}
pytestmark = [
    pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "native"]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def sweep():
    """Floats of every size, a dense range, and those nearest to the zeros of the sine and cosine."""
    every_size = np.arange(0, 2**32, 16411, dtype=np.uint32).view(np.float32)
    zeros = np.append(np.arange(1, 50000) * (np.pi / 2), 16367173 * 2.0**72)
    return np.concatenate([SPECIAL, every_size, np.linspace(-12, 12, 100001), zeros], dtype=np.float32)


def run(graph, results, target, *inputs):
    if target == "x86-64-v3" and not np._core._multiarray_umath.__cpu_features__["AVX2"]:
        pytest.skip("this machine lacks AVX2")
    return arrays(tenon.compile(graph.model(*results), target=target)(*inputs))


def assert_accurate(name, actual, exact):
    rounded = exact.astype(np.float32)
    np.testing.assert_allclose(actual, rounded, rtol=1e-6, atol=3e-45, err_msg=name)
    np.testing.assert_array_equal(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]), name)


def test_functions_of_one_operand(target):
    graph, x = Graph(29), sweep()
    operand = graph.value(floats(x.size))
    results = run(graph, [graph.add(name, operand) for name in FUNCTIONS], target, x)
    for (name, function), actual in zip(FUNCTIONS.items(), results, strict=True):
        assert_accurate(name, actual, function(x.astype(np.float64)))


def test_power(target):
    random, x = np.random.default_rng(0), sweep()
    in_range = random.uniform(-104, 89, x.size) / np.log(np.abs(x.astype(np.float64)))
    y = np.where(x < 0, np.round(in_range), in_range)
    x = np.concatenate([x, np.repeat(SPECIAL, SPECIAL.size)])
    y = np.concatenate([y, np.tile(SPECIAL, SPECIAL.size)], dtype=np.float32)
    graph = Graph()
    (actual,) = run(graph, [graph.add("Pow", floats(x.size), floats(y.size))], target, x, y)
    assert_accurate("Pow", actual, np.power(x.astype(np.float64), y.astype(np.float64)))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_a_large_exponent_stays_odd(target, dtype):
    x, y = np.float32([-30, -1, -1, -0.5]), dtype([2**24 + 1, 2**30 + 1, 2**30, -(2**25) - 1])
    graph = Graph()
    (actual,) = run(graph, [graph.add("Pow", floats(4), floats(4, dtype=dtype))], target, x, y)
    np.testing.assert_array_equal(actual, [-np.inf, -1, 1, -np.inf])


def test_the_logistic_function(target):
    graph, x = Graph(), sweep()
    (actual,) = run(graph, [graph.add("Sigmoid", floats(x.size))], target, x)
    np.testing.assert_allclose(actual, 1 / (1 + np.exp(-x.astype(np.float64))), rtol=5e-6, atol=5e-39)


def test_the_tail_of_gelu(target):
    """GELU is where erfc is used, for its relative accuracy far below zero."""
    graph, x = Graph(), np.append(np.linspace(-12, 12, 100001, dtype=np.float32), np.float32([np.inf, np.nan]))
    (actual,) = run(graph, [graph.add("Gelu", floats(x.size))], target, x)
    wide = x.astype(np.float64)
    exact = wide / 2 * np.vectorize(math.erfc)(-wide / math.sqrt(2))
    np.testing.assert_allclose(actual, exact, rtol=5e-4, atol=0)
    np.testing.assert_allclose(actual, exact, rtol=1e-6, atol=1e-6)


def test_a_logistic_divisor_overflows_no_sooner_than_its_exponential(target):
    graph, x = Graph(), np.linspace(88, 88.72, 73, dtype=np.float32)
    power = graph.add("Exp", floats(x.size))
    (actual,) = run(graph, [graph.add("Div", power, graph.add("Add", power, np.float32(1)))], target, x)
    np.testing.assert_allclose(actual, 1, rtol=5e-6)
