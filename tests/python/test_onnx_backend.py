"""ONNX's backend interface, and through it the node tests of the `onnx` package. node_cases.py runs some of them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import node_cases
import tenon
from onnx_support import floats, single
from tenon.onnx import backend

X = np.array([-1, 2], np.float32)


@pytest.mark.long
def test_node_cases():
    outcomes = node_cases.run(node_cases.collect())
    verdicts = [outcome.verdict for outcome in outcomes]
    print(node_cases.summary(outcomes))
    assert not [f"{outcome.name}: {outcome.detail}" for outcome in outcomes if outcome.verdict == "wrong"]
    assert verdicts.count("excluded") == 44
    assert verdicts.count("passed") >= 0.97 * (len(verdicts) - 44)


def test_inputs_and_outputs_go_by_position_or_name():
    model = single("Relu", floats(2)).model()
    prepared = backend.prepare(model)
    results = [
        prepared.run([X])[0],
        prepared.run({"x0": X})["y0_0"],
        prepared.run(X)[0],
        *backend.run_model(model, [X]),
    ]
    assert [result.tolist() for result in results] == [[0, 2]] * 4


def test_a_node_runs_alone_at_its_opset():
    assert backend.run_node(helper.make_node("Clip", ["x", "", "max"], ["y"]), [X, np.float32(1)])[0].tolist() == [
        -1,
        1,
    ]
    assert backend.run_node(helper.make_node("Clip", ["x"], ["y"], min=0.0), [X], opset_version=7)[0].tolist() == [0, 2]
    assert backend.run_node(helper.make_node("SequenceLength", ["s"], ["n"]), [[X, X]])[0] == 2


def test_compatibility():
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
    assert backend.is_compatible(single("Relu", floats(2)).model())
    assert not backend.is_compatible(single("Twirl", floats(2)).model())
    with pytest.raises(ValueError, match="'CUDA' is not supported"):
        backend.prepare(single("Relu", floats(2)).model(), "CUDA")


def test_importing_tenon_leaves_onnx_alone():
    program = "import sys, tenon; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(tenon.__file__).parents[1]).returncode == 0
