"""A graph that grows a step at a time, and knows the values that it should compute."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from random_graphs.oracles import ROUND_TO_FLOAT32, oracles
from random_graphs.values import (
    PRECISIONS,
    RUNS,
    Rounding,
    Value,
    coarsest,
    difference,
    has_few_bits,
    magnitudes,
    mirrored,
    shake,
)

LARGEST = 400_000  # elements
MARGIN = 4  # how far inside the tolerance a shaken value must stay


class Unfit(Exception):
    """The step would be invalid, undefined, too large or ill-conditioned, so it is left out."""


def require(condition):
    if not condition:
        raise Unfit


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declared(value, name=None):
    shape = [first if first == second else f"n{first}_{second}" for first, second in value.dims]
    return helper.make_tensor_value_info(name or value.name, element_type(value.dtype), shape)


def free_names(nodes):
    """What the nodes read and do not make themselves, also from within their subgraphs."""
    names = []
    for node in nodes:
        names += node.input
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            own = {value.name for value in (*body.input, *body.initializer)}
            names += [name for name in free_names(body.node) if name not in own]
    made = {"", *(name for node in nodes for name in node.output)}
    return [name for name in dict.fromkeys(names) if name not in made]


class Graph:
    def __init__(self, random, opset):
        self.random = random
        self.opset = opset
        self.nodes = []
        self.values = {}
        self.inputs, self.constants, self.results = [], [], []

    def name(self, prefix):
        name = f"{prefix}{len(self.values)}"
        self.values[name] = None
        return name

    def leaf(self, arrays, group, prefix):
        value = Value(self.name(prefix), [np.asarray(array) for array in arrays])
        require(value.size <= LARGEST)
        self.values[value.name] = value
        group.append(value)
        return value

    def input(self, arrays):
        return self.leaf(arrays, self.inputs, "x")

    def constant(self, array, dtype=None):
        return self.leaf([np.asarray(array, dtype) for _ in RUNS], self.constants, "c")

    def model(self, nodes, inputs, outputs, constants=()):
        initializers = [numpy_helper.from_array(value.arrays[0], value.name) for value in constants]
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(nodes, "random", [declared(value) for value in inputs], outputs, initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def step(self, nodes, rounding):
        """Adds nodes, and returns the outputs of the last."""
        names = list(nodes[-1].output)
        operands = [self.values[name] for name in free_names(nodes)]
        require(not any(value.disputed for value in operands))
        require(rounding is not Rounding.JUMPS or all(value.exact for value in operands))
        model = self.model(nodes, operands, names)
        types = self.checked_types(model)

        answers = {}
        for oracle in oracles(model, operands):
            runs = [oracle({value.name: value.arrays[run] for value in operands}) for run in RUNS]
            if None not in runs:
                outputs = [[np.asarray(array) for array in arrays] for arrays in zip(*runs, strict=True)]
                if [element_type(arrays[0].dtype) for arrays in outputs] == types:
                    answers[oracle] = outputs
        require(answers)
        (oracle, outputs), *others = answers.items()
        results = [Value(name, arrays) for name, arrays in zip(names, outputs, strict=True)]
        require(all(value.size <= LARGEST and value.arrays[0].ndim == value.arrays[1].ndim for value in results))

        self.assess(nodes[-1].op_type, results, operands, rounding, oracle)
        for _, outputs in others:
            for value, arrays in zip(results, outputs, strict=True):
                if any(difference(arrays[run], value.arrays[run], value.precision.tolerance / 2) for run in RUNS):
                    value.disputed = arrays
        self.nodes += nodes
        self.results += results
        self.values |= {value.name: value for value in results}
        return results

    def checked_types(self, model):
        """Of the outputs, once ONNX's own checks have found the nodes valid at this opset."""
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = model.ir_version, {"": self.opset}
        try:
            for node in model.graph.node:
                if not any(attribute.HasField("g") for attribute in node.attribute):
                    onnx.checker.check_node(node, context)
            inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise Unfit from error
        return [output.type.tensor_type.elem_type for output in inferred.graph.output]

    def assess(self, operator, results, operands, rounding, oracle):
        """Finds how exact the results are, and refuses them if rounding could move them far."""
        if rounding is Rounding.ARITHMETIC and all(x.exact and x.all(has_few_bits) for x in (*operands, *results)):
            rounding = Rounding.NONE
        rounds = rounding not in (Rounding.NONE, Rounding.JUMPS)
        dtypes = [x.dtype for x in (*operands, *results)] + [np.dtype(np.float32)] * (operator in ROUND_TO_FLOAT32)
        own = coarsest(PRECISIONS[dtype] for dtype in dtypes if rounds and dtype in PRECISIONS)
        for value in results:
            if value.dtype in PRECISIONS:
                value.precision = coarsest([own, *(x.precision for x in operands)])
            value.shaken = []

        for run in RUNS:
            feeds = {
                x.name: shake(self.random, x.shaken[run], own.rounding) if rounds else x.shaken[run] for x in operands
            }
            outputs = oracle(feeds)
            require(outputs is not None)
            floor = 0
            if rounding in (Rounding.ARITHMETIC, Rounding.ABSOLUTE):
                floats = [x.arrays[run] for x in (*operands, *results) if x.dtype in PRECISIONS]
                floor = max((magnitudes(array).mean() for array in floats if np.isfinite(array).any()), default=0)
            for value, array in zip(results, outputs, strict=True):
                value.shaken.append(shake(self.random, np.asarray(array), own.rounding, floor, value.arrays[run]))
                require(not difference(value.shaken[run], value.arrays[run], value.precision.tolerance / MARGIN))
            if not all(x.exact for x in operands):  # the edge of a domain, as for a root, shows from one side only
                outputs = oracle({x.name: mirrored(x.shaken[run], x.arrays[run]) for x in operands})
                require(outputs is not None)
                for value, array in zip(results, outputs, strict=True):
                    require(not difference(np.asarray(array), value.arrays[run], value.precision.tolerance / MARGIN))

    def finish(self):
        """The model, its inputs and its outputs: every result that nothing reads, and a few of the others."""
        read = {name for node in self.nodes for name in free_names([node])}
        outputs = [value for value in self.results if value.name not in read or self.random.random() < 0.1]
        inputs, constants = (
            [value for value in group if value.name in read] for group in (self.inputs, self.constants)
        )
        return self.model(self.nodes, inputs, [value.name for value in outputs], constants), inputs, outputs
