"""Builds small ONNX models, and compares Tenon's results with ONNX Runtime's."""

import os
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tenon

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

# A model with symbolic dimensions is compiled once, and run at each of these.
SIZES = ({"n": 2, "h": 7, "w": 10}, {"n": 1, "h": 8, "w": 5}, {"n": 3, "h": 13, "w": 6})


@dataclass
class Input:
    """A run-time input, drawn from [low, high). An extent is a number, or a name in SIZES."""

    shape: tuple
    dtype: type
    low: float
    high: float

    def draw(self, random, sizes):
        shape = [sizes.get(extent, extent) for extent in self.shape]
        values = np.asarray(random.uniform(self.low, self.high, shape))
        return np.asarray(values if np.issubdtype(self.dtype, np.floating) else np.floor(values), self.dtype)


def floats(*shape, low=-2, high=2, dtype=np.float32):
    return Input(shape, dtype, low, high)


def integers(*shape, low=-9, high=9, dtype=np.int64):
    return Input(shape, dtype, low, high)


def bools(*shape):
    return Input(shape, np.bool_, 0, 2)


def weights(*shape, low=-1, high=1):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


class Graph:
    """An operand is an Input, the name of an earlier result, None to leave it out, or else a constant."""

    def __init__(self, opset=21):
        self.opset = opset
        self.inputs = {}
        self.nodes = []
        self.initializers = []

    def value(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Input):
            name = f"x{len(self.inputs)}"
            self.inputs[name] = operand
            return name
        array = np.asarray(operand)
        if not isinstance(operand, np.ndarray | np.generic) and array.dtype == np.float64:
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def add(self, operator, *operands, outputs=1, **attributes):
        names = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, [self.value(x) for x in operands], names, **attributes))
        return names[0] if outputs == 1 else names

    def model(self, *results):
        """The results default to those of the last node."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in results or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.initializers)
        versions = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, *results, oracle=None):
        model = self.model(*results)
        compiled, oracle = tenon.compile(model), (oracle or runtime_session)(model)
        symbolic = any(isinstance(extent, str) for x in self.inputs.values() for extent in x.shape)
        random = np.random.default_rng(0)
        for sizes in SIZES if symbolic else SIZES[:1]:
            feeds = {name: x.draw(random, sizes) for name, x in self.inputs.items()}
            assert_same(arrays(compiled(**feeds)), oracle.run(None, feeds))


def single(operator, *operands, opset=21, **attributes):
    graph = Graph(opset)
    graph.add(operator, *operands, **attributes)
    return graph


def runtime_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def arrays(results):
    return [result.numpy() for result in (results if isinstance(results, tuple) else [results])]


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in expected]
    for a, e in zip(actual, expected, strict=True):
        if np.issubdtype(e.dtype, np.floating):
            np.testing.assert_allclose(a, e, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(a, e)


def parse(text, opset=21):
    """A model from ONNX's text form, whose functions are in the domain `local`."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def assert_same_value(actual, expected):
    """Of a tensor, a sequence or an optional."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        assert_same([element.numpy() for element in actual], expected)
    else:
        assert_same([actual.numpy()], [expected])


def check_runs(model, *runs):
    """Compiles once, and compares with ONNX Runtime for each tuple of inputs."""
    compiled, oracle = tenon.compile(model), runtime_session(model)
    for inputs in runs:
        feeds = {info.name: value for info, value in zip(model.graph.input, inputs, strict=True)}
        results = compiled(*inputs)
        for pair in zip(results if isinstance(results, tuple) else [results], oracle.run(None, feeds), strict=True):
            assert_same_value(*pair)
    return compiled
