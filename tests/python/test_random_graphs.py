"""Random graphs against ONNX Runtime and the reference evaluator. `python -m random_graphs SEED` repeats a failure."""

import subprocess
import sys

import numpy as np
import pytest

from random_graphs.check import mismatches
from random_graphs.recipes import RECIPES, generate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaNs and overflow


def check(first, count):
    """In a fresh process, since forking this one, with all that other tests have loaded, would be slow."""
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path}; import random_graphs.__main__"]
    result = subprocess.run([*command, str(first), str(count)], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, f"0 of {count} graphs failed\n"), result.stdout + result.stderr


def test_a_few_graphs():
    check(0, 100)


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 5000, 500))
def test_many_graphs(first):
    check(first, 500)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.__name__)
def test_no_recipe_is_always_left_out(recipe):
    assert any(generate(seed, {recipe: 1}, steps=1).recipes for seed in range(30))


def test_a_seed_gives_one_graph():
    assert generate(7).finish()[0] == generate(7).finish()[0]


def test_an_error_of_a_thousandth_in_one_element_is_noticed():
    (matmul,) = (recipe for recipe in RECIPES if recipe.__name__ == "matmul")
    graphs = (generate(seed, {matmul: 1}, steps=1).finish() for seed in range(30))
    model, inputs, outputs = next(graph for graph in graphs if is_plain_float32(graph[2][-1]))
    assert not list(mismatches(model, inputs, outputs, "native"))
    expected = outputs[-1].arrays[1]
    expected.flat[np.abs(expected).argmax()] *= 1.001
    assert len(list(mismatches(model, inputs, outputs, "native"))) == 1


def is_plain_float32(value):
    return value.dtype == np.float32 and value.filled and value.finite and not value.disputed
