"""LinearAttention and CausalConvWithState at symbolic sizes, against ONNX's reference evaluator."""

import pytest
from onnx.reference import ReferenceEvaluator

import tenon
from onnx_support import floats, single, weights


def tokens(width, **limits):
    return floats("n", "h", width, **({"low": -0.5, "high": 0.5} | limits))


@pytest.mark.parametrize(("queries", "values", "decays", "rates"), [(4, 0, 6, 2), (2, 6, 6, 1)])
def test_linear_attention(queries, values, decays, rates):
    heads = values or 2
    inputs = tokens(queries * 3), tokens(6), tokens(heads * 5), floats("n", heads, 3, 5)
    counts = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values}
    graph = single("LinearAttention", *inputs, tokens(decays, high=0), tokens(rates), opset=29, outputs=3, **counts)
    graph.check(oracle=ReferenceEvaluator)


def test_a_rule_refuses_a_gate_that_it_does_not_use():
    x, counts = tokens(2), {"q_num_heads": 2, "kv_num_heads": 2}
    graph = single("LinearAttention", x, x, x, None, x, opset=29, outputs=2, update_rule="linear", **counts)
    with pytest.raises(tenon.CompileError, match="input 4"):
        tenon.compile(graph.model())


@pytest.mark.parametrize("past", [None, floats("n", 5, 9)])
def test_causal_convolution(past):
    inputs = floats("n", 5, "h"), weights(5, 1, 4), weights(5), past
    single("CausalConvWithState", *inputs, opset=29, outputs=2, dilation=3, activation="silu").check(
        oracle=ReferenceEvaluator
    )
