"""Random operators: their distributions, and when they repeat."""

import math

import numpy as np
import pytest
from onnx import TensorProto

import tenon
from onnx_support import Graph, Input, arrays, floats, single

COUNT = 100_000


def run(graph, *inputs, results=()):
    return arrays(tenon.compile(graph.model(*results))(*inputs))


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_distributions(dtype):
    graph = Graph()
    uniform = graph.add("RandomUniform", shape=[100, COUNT // 100], low=2.0, high=6.0, seed=1.0, dtype=dtype)
    normal = graph.add("RandomNormal", shape=[COUNT], mean=1.0, scale=3.0, seed=1.0, dtype=dtype)
    u, n = run(graph, results=(uniform, normal))
    shares = [(u.ravel() - 2) / 4, np.vectorize(math.erfc)((1 - n) / 3 / math.sqrt(2)) / 2]
    for share in shares:  # Kolmogorov's test, at a level of 0.1%
        assert np.abs(np.sort(share) - np.linspace(0, 1, COUNT)).max() < 1.95 / math.sqrt(COUNT)
    correlations = np.corrcoef([*shares, *(np.roll(share, 1) for share in shares)]) - np.eye(4)
    assert np.abs(correlations).max() < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("seed", [{}, {"seed": 5.0}])
@pytest.mark.parametrize("shape", [(8,), ("n",)])
def test_only_a_seed_repeats_a_run_and_no_node_repeats_another(seed, shape):
    graph = Graph()
    x = graph.value(floats(*shape))
    model = tenon.compile(graph.model(*(graph.add("RandomNormalLike", x, **seed) for _ in range(2))))
    first, second = (arrays(model(np.zeros(8, np.float32))) for _ in range(2))
    assert not np.array_equal(*first)
    assert np.array_equal(first, second) == bool(seed)


def test_bernoulli():
    chances = np.float32([0, 0.2, 0.9, 1])
    (y,) = run(single("Bernoulli", floats(COUNT, 4), dtype=TensorProto.BOOL, seed=0.0), np.tile(chances, (COUNT, 1)))
    assert y.dtype == np.bool_
    np.testing.assert_allclose(y.mean(axis=0), chances, rtol=0.03)


def test_multinomial():
    chances = np.float32([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]])
    logits = np.log(chances, where=chances > 0, out=np.full_like(chances, -np.inf)) + 100
    (y,) = run(single("Multinomial", floats("n", 4), sample_size=COUNT, seed=0.0), logits)
    assert y.dtype == np.int32
    np.testing.assert_allclose([np.bincount(row, minlength=4) / COUNT for row in y], chances, rtol=0.04)


@pytest.mark.parametrize(("training", "kept"), [(True, 0.75), (False, 1)])
def test_dropout(training, kept):
    x = np.arange(COUNT, dtype=np.float32)
    graph = single("Dropout", floats(COUNT), 0.25, Input((), np.bool_, 0, 2), outputs=2, seed=3)
    y, mask = run(graph, x, np.array(training))
    assert mask.mean() == pytest.approx(kept, abs=0.006)
    np.testing.assert_allclose(y, x * mask / kept, rtol=1e-6)
