"""ONNX Runtime with its optimiser off, and ONNX's reference evaluator. Each runs one step of a graph at a time, so that
one's fault in one operator and the other's in the next do not add up to an answer that neither has right."""

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from onnx_support import runtime_session

# The reference evaluator loops over their elements in Python, so it is asked only about small tensors.
SLOW_IN_REFERENCE = {
    *("AveragePool", "ConvTranspose", "GridSample", "LpPool", "LRN", "MaxPool", "Resize", "RoiAlign", "Upsample"),
    *("Col2Im", "GatherND", "ScatterElements", "ScatterND"),
}
SMALL = 300
# Given float64, an oracle or the specification still rounds to float32 within these.
ROUND_TO_FLOAT32 = {
    "Erf",
    "Gelu",
    "GroupNormalization",
    "HardSwish",
    "LayerNormalization",
    "Resize",
    "RMSNormalization",
}


def wrong_in_reference(node, opset):
    """Where ONNX Runtime lacks a type, its answer would stand unopposed."""
    if node.op_type in ("Softmax", "LogSoftmax", "Hardmax"):
        return opset < 13  # it does not flatten the input to a matrix
    if node.op_type == "BatchNormalization":
        return opset < 14  # it trains
    if node.op_type in ("RNN", "GRU", "LSTM", "Loop"):
        return True  # it ignores sequence_lens and clip, and concatenates what a loop should stack
    groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
    return node.op_type == "ConvTranspose" and groups > 1  # it mixes up the groups' biases and channels


class LogSoftmax(OpRun):
    """As the specification's function has it. An infinity makes its whole row NaN there, and in neither oracle."""

    def _run(self, x, axis):
        shifted = x.astype(np.float64) - x.max(axis, keepdims=True, initial=-np.inf)
        return ((shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))).astype(x.dtype),)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def make_weights_unsigned(graph):
    """Without VNNI, ONNX Runtime's sums of unsigned by signed bytes saturate. Adding 128 to a weight and to its zero
    point leaves the meaning as it is."""
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    node, make, byte = graph.node[-1], onnx.helper.make_node, onnx.TensorProto.UINT8
    positions = {"MatMulInteger": (1, 3), "QLinearMatMul": (3, 5), "QLinearConv": (3, 5)}.get(node.op_type)
    if not positions or (types.get(node.input[0]), types.get(node.input[positions[0]])) != (
        byte,
        onnx.TensorProto.INT8,
    ):
        return
    node.input.extend([""] * (positions[1] + 1 - len(node.input)))
    graph.initializer.extend(
        onnx.numpy_helper.from_array(*pair) for pair in [(np.int32(128), "shift"), (np.int8(0), "zero")]
    )
    for at in positions:
        steps = [
            make("Cast", [node.input[at] or "zero"], [f"wide{at}"], to=onnx.TensorProto.INT32),
            make("Add", [f"wide{at}", "shift"], [f"shifted{at}"]),
            make("Cast", [f"shifted{at}"], [f"unsigned{at}"], to=byte),
        ]
        node.input[at] = f"unsigned{at}"
        for step in steps:
            graph.node.insert(len(graph.node) - 1, step)


def oldest_runtime_session(model):
    """ONNX Runtime refuses the newest opsets, but an operator means the same since its last change."""
    older = onnx.ModelProto.FromString(model.SerializeToString())
    make_weights_unsigned(older.graph)
    opset = older.opset_import[0]
    changes = [onnx.defs.get_schema(node.op_type, opset.version).since_version for node in all_nodes(model.graph)]
    opset.version = max(7, *changes)
    return runtime_session(older)


def oracles(model, operands):
    """For each oracle that accepts the model, a function from its inputs to its outputs or None."""
    onnxruntime.set_default_logger_severity(4)
    nodes, opset = list(all_nodes(model.graph)), model.opset_import[0].version
    operators = {node.op_type for node in nodes}
    crashes = "Einsum" in operators and not all(value.filled for value in operands)  # it divides by an extent
    slow = operators & SLOW_IN_REFERENCE and any(value.size > SMALL for value in operands)
    makers = [] if crashes else [oldest_runtime_session]
    if not slow and not any(wrong_in_reference(node, opset) for node in nodes):
        makers.append(lambda model: ReferenceEvaluator(model, new_ops=[LogSoftmax]))
    sessions = [attempt(make, model) for make in makers]
    return [lambda feeds, session=session: run(session, feeds) for session in sessions if session]


def run(session, feeds):
    if isinstance(session, ReferenceEvaluator):
        return attempt(session.run, None, {name: array.copy() for name, array in feeds.items()})
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    return attempt(session.run, None, feeds, quiet)


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception:  # each lacks some types, opsets and cases, and says so in its own way
        return None
