"""Branches, loops, sequences and recurrent layers."""

import numpy as np
from onnx import helper

from random_graphs.builder import kind
from random_graphs.graph import element_type, require
from random_graphs.recipes.elementwise import activation
from random_graphs.values import RUNS, Rounding, fixed

ANY_RANK = range(1, 5)


def keeping_shape(g, x):
    """A short chain from x. It is continuous, since a loop feeds it inexact values."""
    for _ in range(g.between(1, 2)):
        if kind(x.dtype) == "f" and g.chance(0.3):
            x = activation(g, x)
        elif x.rank and kind(x.dtype) == "f" and g.chance(0.3):
            x = g.sum("MatMul", x, g.weight([x.dims[-1]] * 2, x.dtype, max(x.dims[-1])))
        else:
            x = g.arithmetic(g.one_of(["Add", "Sub", "Mul"]), x, g.partner(x, grow=False))
    require(not x.disputed)
    return x


def subgraph(g, build):
    """`build` adds its nodes to the graph as usual, and returns the inputs and outputs. The nodes are then moved."""
    nodes, results = len(g.nodes), len(g.results)
    try:
        parameters, outputs = build()
        infos = [helper.make_tensor_value_info(x.name, element_type(x.dtype), None) for x in outputs]
        return helper.make_graph(g.nodes[nodes:], "body", list(map(unsized, parameters)), infos)
    finally:
        del g.nodes[nodes:], g.results[results:]


def unsized(value):
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), [None] * value.rank)


def rounding_of(x):
    return Rounding.ABSOLUTE if kind(x.dtype) == "f" else Rounding.NONE


def branch(g):
    x = g.pick("fi")

    def build():
        y = keeping_shape(g, x)
        return [], [g.add("Concat", y, x, axis=0) if x.rank and g.opset >= 11 and g.chance(0.3) else y]

    condition = g.given([np.array(g.chance(0.5)) for _ in RUNS], 0.15)
    bodies = {name: subgraph(g, build) for name in ("then_branch", "else_branch")}
    g.add("If", condition, rounding=rounding_of(x), **bodies)


def loop(g):
    require(g.opset >= 11)
    x = g.pick("fi", where=lambda value: value.size < 5000)
    grows, stops = x.rank > 0 and g.chance(0.3), g.chance(0.4)

    def build():
        turn, going, state = g.input([np.int64(0)] * 2), g.input([np.True_] * 2), g.input(x.arrays)
        del g.inputs[-3:]  # so that no other step reads them
        going_on = g.jump("Less", turn, g.constant(2)) if stops else g.add("Identity", going)
        stacked = keeping_shape(g, x if grows else state)
        carried = g.add("Concat", state, stacked, axis=0) if grows else keeping_shape(g, stacked)
        return [turn, going, state], [going_on, carried, stacked]

    trips = g.given([np.int64(g.between(1, 4)) for _ in RUNS])
    g.add("Loop", trips, g.constant(True), x, body=subgraph(g, build), outputs=2, rounding=rounding_of(x))


def scan(g):
    require(g.opset >= 11)
    x = g.pick("fi", ANY_RANK, filled=True, where=lambda value: value.size < 5000)
    axis = g.between(0, x.rank - 1)
    require(max(x.dims[axis]) <= 9)
    initial = g.fresh(x.dims[:axis] + x.dims[axis + 1 :], x.dtype)

    def build():
        state, element = g.input(initial.arrays), g.input([np.take(array, 0, axis) for array in x.arrays])
        del g.inputs[-2:]
        carried = g.arithmetic("Add", keeping_shape(g, state), element)
        return [state, element], [carried, keeping_shape(g, carried)]

    order = {
        "scan_input_axes": [g.axis(axis, x.rank)],
        "scan_input_directions": g.maybe([1]),
        "scan_output_axes": g.maybe([g.axis(g.between(0, x.rank - 1), x.rank)]),
        "scan_output_directions": g.maybe([1]),
    }
    g.add("Scan", initial, x, body=subgraph(g, build), num_scan_inputs=1, outputs=2, rounding=rounding_of(x), **order)


def sequence(g):
    x = g.pick(ranks=ANY_RANK, filled=True)
    axis = g.between(0, x.rank - 1)
    if g.chance(0.5):
        nodes, least = [g.node("SequenceConstruct", x, g.fresh(x.dims, x.dtype))], 2
    else:
        chunk = g.between(1, 8)
        nodes = [g.node("SplitToSequence", x, g.constant(chunk), axis=g.axis(axis, x.rank))]
        least = -(-min(x.dims[axis]) // chunk)

    def then(operator, *operands, **named):
        nodes.append(g.node(operator, nodes[-1].output[0], *operands, **named))

    def position():
        return g.setting(g.between(-least, least - 1))

    if g.chance(0.5):
        then("SequenceInsert", x, g.maybe(position()))
        least += 1
    if least > 1 and g.chance(0.3):
        then("SequenceErase", g.maybe(position()))
        least -= 1
    g.one_of(
        [
            lambda: then("SequenceAt", position()),
            lambda: then("ConcatFromSequence", axis=g.axis(axis, x.rank)),
            lambda: then("SequenceLength"),
        ]
    )()
    g.step(nodes, Rounding.NONE)


def recurrent(g):
    operator, gates = g.one_of([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    x = g.pick("f", [3], filled=True, where=lambda value: value.finite and value.dtype == np.float32)
    (steps, batch, width), hidden = x.dims, g.extent(48)
    require(max(steps) <= 17)
    direction = g.one_of(["forward", "forward", "reverse", "bidirectional"])
    directions, rows, size = fixed(2 if direction == "bidirectional" else 1, gates * hidden, hidden)

    def perhaps(dims):
        return g.weight(dims, x.dtype) if g.chance(0.6) else None

    named = {
        "B": perhaps([directions, *fixed(2 * gates * hidden)]),
        "initial_h": perhaps([directions, batch, size]),
        "clip": g.maybe(None, 0.75),
    }
    if g.chance(0.3):
        named["sequence_lens"] = g.input([g.random.integers(1, steps[run] + 1, batch[run], np.int32) for run in RUNS])
    if operator == "GRU":
        named["linear_before_reset"] = g.maybe(1)
    if operator == "LSTM":
        named |= {"initial_c": perhaps([directions, batch, size]), "P": perhaps([directions, *fixed(3 * hidden)])}
    w, r = g.weight([directions, rows, width], x.dtype, max(width)), g.weight([directions, rows, size], x.dtype, hidden)
    outputs = g.between(1, 3 if operator == "LSTM" else 2)
    g.sum(operator, x, w, r, hidden_size=hidden, direction=direction, outputs=outputs, **named)


RECIPES = {branch: 2, loop: 2, scan: 1, sequence: 1.5, recurrent: 2}
