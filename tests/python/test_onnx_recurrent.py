"""RNN, GRU and LSTM."""

import numpy as np
import pytest

import tenon
from onnx_support import arrays, assert_same, check_runs, floats, single, weights

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN = 5


def layer(operator, lengths=None, states=True, **attributes):
    directions, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[operator] * HIDDEN
    x, state = floats("h", "n", 3), (directions, "n", HIDDEN)
    if attributes.get("layout"):
        x, state = floats("n", "h", 3), ("n", directions, HIDDEN)
    operands = [x, weights(directions, rows, 3), weights(directions, rows, HIDDEN)]
    if states:
        operands += [weights(directions, 2 * rows), lengths, floats(*state)]
    if states and operator == "LSTM":
        operands += [floats(*state), weights(directions, 3 * HIDDEN)]
    return single(operator, *operands, outputs=3 if operator == "LSTM" else 2, hidden_size=HIDDEN, **attributes)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Softsign"], "clip": 0.9}),
        ("RNN", {"states": False, "activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.1]}),
        ("GRU", {"direction": "reverse", "clip": 0.7}),
        ("GRU", {"direction": "bidirectional", "linear_before_reset": 1}),
        ("GRU", {"activations": ["Sigmoid", "ScaledTanh"], "activation_alpha": [0.7], "activation_beta": [1.5]}),
        ("LSTM", {"states": False}),
        ("LSTM", {"direction": "bidirectional", "clip": 0.6}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "Elu"],
                "activation_alpha": [0.3, 0.1, 0.8],
                "activation_beta": [0.4],
            },
        ),
    ],
    ids=str,
)
def test_against_onnx_runtime(operator, attributes):
    layer(operator, **attributes).check()


@pytest.mark.parametrize("operator", GATES)
def test_samples_of_different_lengths(operator):
    model = layer(operator, floats("n", dtype=np.int32), direction="bidirectional").model()
    x, states = weights(4, 3, 3), [weights(2, 3, HIDDEN)] * (2 if operator == "LSTM" else 1)
    compiled = check_runs(model, *((x, np.int32(lengths), *states) for lengths in ([4, 1, 3], [2, 0, 2])))
    for lengths in [5, 1, 1], [1, -1, 1]:
        with pytest.raises(ValueError, match="sequence_lens"):
            compiled(x, np.int32(lengths), *states)


def test_batch_first_is_the_same_transposed():
    """ONNX Runtime lacks that layout."""
    inputs = [weights(4, 3, 3), weights(2, 3, HIDDEN), -weights(2, 3, HIDDEN)]
    y, h, c = arrays(tenon.compile(layer("LSTM", direction="bidirectional").model())(*inputs))
    batch_first = tenon.compile(layer("LSTM", direction="bidirectional", layout=1).model())
    results = arrays(batch_first(*(x.swapaxes(0, 1) for x in inputs)))
    assert_same(results, [y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)])


def test_no_steps_leave_the_initial_state():
    y, h = arrays(tenon.compile(layer("GRU").model())(weights(0, 2, 3), weights(1, 2, HIDDEN)))
    assert y.shape == (0, 1, 2, HIDDEN)
    np.testing.assert_array_equal(h, weights(1, 2, HIDDEN))


def test_weights_of_the_wrong_shape_are_named():
    graph = single("GRU", floats(2, 1, 3), weights(1, 15, 4), weights(1, 15, 5), hidden_size=5)
    with pytest.raises(tenon.CompileError, match=r"its 'W' has the shape \[1, 15, 4\], and must have \[1, 15, 3\]"):
        tenon.compile(graph.model())
