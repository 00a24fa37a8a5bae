"""The node tests of the `onnx` package: each passes or is cleanly refused, and none gives a wrong answer."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import tenon
from onnx_support import arrays, assert_same, runtime_session

pytestmark = pytest.mark.long

# Raise these as operators are added.
LEAST_PASSING = {"as given": 1126, "with constant operands": 239}


def other_judge(case):
    """For the few cases whose stored outputs Tenon should not match."""
    if re.match("test_logsoftmax_small_log_probability_.*_expanded", case.name):
        return ReferenceEvaluator(case.model)  # the outputs are more exact than the expanded graph can be
    if case.name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
        return runtime_session(case.model)  # it counts ceil_mode's overhang; PyTorch and ONNX Runtime do not
    return None


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def as_given(case):
    return tenon.compile(case.model), case.data_sets


def with_constant_operands(case):
    """Binds the inputs after the first, which give shapes and axes, and all inputs of an operator without data."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = case.data_sets[0]
    kept = 0 if model.graph.node[0].op_type in ("ConstantOfShape", "Range") else 1
    for info, value in list(zip(model.graph.input, inputs, strict=True))[kept:]:
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(as_array(value), info.name))
    return tenon.compile(model), [(inputs[:kept], outputs)]


def attempt(case, variant):
    """Says how the case went, and raises for a wrong answer or an internal error."""
    try:
        compiled, data_sets = variant(case)
    except tenon.CompileError as error:
        if variant is as_given and "is computed at run time" in str(error):
            return "needs constants"
        return "refused"
    judge = other_judge(case)
    for inputs, outputs in data_sets:
        if judge:
            feeds = {info.name: value for info, value in zip(case.model.graph.input, inputs, strict=True)}
            outputs = judge.run(None, feeds)
        results = arrays(compiled(*map(as_array, inputs)))
        assert_same(results, [as_array(output) for output in outputs], rtol=case.rtol, atol=case.atol)
    return "disputed" if judge else "passed"


def test_node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
        cases = collect_testcases()
    passing, faults = dict.fromkeys(LEAST_PASSING, 0), []
    for case in cases:
        try:
            outcome = attempt(case, as_given)
            passing["as given"] += outcome == "passed"
            if outcome == "needs constants":
                passing["with constant operands"] += attempt(case, with_constant_operands) == "passed"
        except (AssertionError, RuntimeError, ValueError, tenon.Error) as fault:
            faults.append(f"{case.name}: {fault}")
    print(f"of {len(cases)} cases, passing: {passing}")
    assert not faults, "\n".join(faults)
    assert all(passing[variant] >= least for variant, least in LEAST_PASSING.items()), passing
