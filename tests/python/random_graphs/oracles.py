"""ONNX Runtime with its optimiser off, and ONNX's reference evaluator. Each runs one step of a graph at a time, so that
one's fault in one operator and the other's in the next do not add up to an answer that neither has right."""

import onnxruntime
from onnx.reference import ReferenceEvaluator

from onnx_support import runtime_session

# The reference evaluator loops over their elements in Python, so it is asked only about small tensors.
SLOW_IN_REFERENCE = {
    *("AveragePool", "ConvTranspose", "GridSample", "LpPool", "LRN", "MaxPool", "Resize", "RoiAlign", "Upsample"),
    *("Col2Im", "GatherND", "ScatterElements", "ScatterND"),
}
SMALL = 300
# Given float64, an oracle or the specification still rounds to float32 within these.
ROUND_TO_FLOAT32 = {"Erf", "Gelu", "GroupNormalization", "LayerNormalization", "Resize", "RMSNormalization"}


def oracles(model, size):
    """For each oracle that accepts the model, a function from its inputs to its outputs or None."""
    onnxruntime.set_default_logger_severity(4)
    makers = [runtime_session]
    if size <= SMALL or not any(node.op_type in SLOW_IN_REFERENCE for node in model.graph.node):
        makers.append(ReferenceEvaluator)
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
