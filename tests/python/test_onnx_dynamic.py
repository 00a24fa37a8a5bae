"""Shapes and axes from run-time data, and sizes that depend on values."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import tenon
from onnx_support import Graph, arrays, assert_same, bools, floats, integers, runtime_session, single, weights

END = np.iinfo(np.int64).max
X = weights(2, 3, 4)
IMAGE = weights(1, 2, 5, 6)


def as_arrays(values):
    return [
        x
        if x is None or isinstance(x, np.ndarray)
        else np.asarray(x, np.float32 if np.array(x).dtype == float else None)
        for x in values
    ]


def feeds_of(values):
    return {f"x{i}": x for i, x in enumerate(x for x in as_arrays(values) if x is not None)}


def taking(operator, values, **attributes):
    """The model of one operator, all of whose operands are inputs like `values`."""
    inputs = [None if x is None else floats(*x.shape, dtype=x.dtype) for x in as_arrays(values)]
    return single(operator, *inputs, **attributes).model()


def case(operator, *runs, **attributes):
    return pytest.param(operator, runs, attributes, id=operator)


@pytest.mark.parametrize(
    ("operator", "runs", "attributes"),
    [
        case("Reshape", (X, [4, 3, 2]), (X, [0, -1, 2]), (X, [-1, 0, 0]), (X, [1, 24, -1])),
        case("Reshape", (X[:0], [3, 0]), (X[:0], [-1, 5]), allowzero=1),
        case("Expand", (X[:, :1], [2, 1, 5, 1]), (X[:, :1], [0, 2, 1, 4])),
        case("ConstantOfShape", ([2, 3],), ([0, 7],)),
        case("Range", (0, 5, 1), (7, -3, -4), (3, 1, 2)),
        case("Range", (0.5, 3.0, 0.75), (1.0, -1.0, -0.5), (1.0, 0.0, 1.0)),
        case("Tile", (X, [1, 2, 3]), (X, [0, 1, 1])),
        case(
            "Slice",
            (X, [1, 0], [END, -1], [2, 1], [2, 1]),
            (X, [-1, 9], [-END, 0], [0, -1], [-1, -2]),
            (X, [2, 0], [1, END], [1, 0], [1, END]),
        ),
        case("Pad", (X, [1, 0, 2, -1], 7.0, [2, 0]), (X, [-1, 3, 0, 0], 0.0, [-2, -1])),
        case("Pad", (X, [0, 1, 2, 1, 0, 3]), (X, [0, 0, 0, 0, 2, 0]), mode="reflect"),
        case("Split", (X, [1, 3]), (X, [4, 0]), axis=2, outputs=2),
        case("Squeeze", (X[:1, :, None, :1], [0, 2]), (X[:1, :, None, :1], [-1, 2])),
        case("Unsqueeze", (X, [0, 1]), (X, [4, 1]), (X, [-1, -2])),
        case("ReduceMean", (X, [0, 2]), (X, [-1, 1]), (X, [1, 0])),
        case("ReduceLogSumExp", (X, [0]), (X, [-1]), (X, [1]), keepdims=0),
        case("CumSum", (X, 0), (X, 1), (X, -1), exclusive=1, reverse=1),
        case("Trilu", (X, 1), (X, -2), (X, 99)),
        case("OneHot", ([0, 2, -1], 3, [0.5, 2.0]), ([0, 2, -1], 7, [0.0, 1.0])),
        case("Resize", (IMAGE, None, [1, 1, 2, 1.5]), (IMAGE, None, [1, 1, 0.6, 0.7123]), mode="linear"),
        case("Resize", (IMAGE, None, None, [1, 2, 7, 4]), (IMAGE, None, None, [1, 2, 3, 9]), mode="cubic"),
        case("Dropout", (X, 0.5, False), (X, 0.0, True)),
        case("TopK", (X, [1]), (X, [3]), axis=1, outputs=2),
    ],
)
def test_one_artifact_takes_any_operands(operator, runs, attributes):
    model = taking(operator, runs[0], **attributes)
    compiled, oracle = tenon.compile(model), runtime_session(model)
    for feeds in map(feeds_of, runs):
        assert_same(arrays(compiled(**feeds)), oracle.run(None, feeds))


@pytest.mark.parametrize(
    ("operator", "runs", "attributes"),
    [
        case(
            "Reshape",
            ((X, [5, 5]), "another number of elements"),
            ((X, [-1, -1]), "only one -1"),
            ((X, [-2, 12]), "from 0 to"),
            ((X, [2**32, 2**32]), "elements"),
        ),
        case("Expand", ((X, [3]), "broadcast"), ((X, [-4]), "from 0 to")),
        case("ConstantOfShape", (([-1, 2],), "from 0 to"), (([2**32, 2**32],), "more than 2")),
        case("Range", ((0, 5, 0), "may not be zero"), ((2**50, 2**50 + 2, 1), "must be from")),
        case(
            "Slice",
            ((X, [0, 0], [1, 1], [0, 3], [1, 1]), "out of range"),
            ((X, [0, 0], [1, 1], [2, -1], [1, 1]), "twice"),
            ((X, [0, 0], [1, 1], [0, 1], [1, 0]), "may not be 0"),
        ),
        case("Pad", ((X, [0, 0, -5, 0, 0, 0]), "negative")),
        case("Split", ((X, [1, 2]), "add up"), ((X, [-1, 3]), "from 0 to"), outputs=2),
        case("Squeeze", ((X[:1], [1]), "to be 1")),
        case("ReduceSum", ((X, [-4]), "out of range")),
        case("Resize", ((IMAGE, None, [1, 1, -1.0, 1]), "positive")),
        case("TopK", ((X, [5]), "may not exceed"), outputs=2),
        case("Compress", ((X, [False, False, True]), "out of range"), axis=0),
        case("ScatterElements", ((X[0, 0], [4], [1.0]), "out of range")),
        case("ScatterND", ((X, [[0, -4]], X[0, :1]), "out of range")),
        case("ReverseSequence", ((X, [1, 3, 0]), "out of range")),
        case("TensorScatter", ((X, X[:, :2], [0, 2]), "does not fit"), opset=24),
        case("MaxUnpool", ((X[:1, :1, :1], [[[-1]]]), "out of range"), kernel_shape=[2]),
    ],
)
def test_bad_operands_name_the_node(operator, runs, attributes):
    model = taking(operator, runs[0][0], **attributes)
    model.graph.node[0].name = "culprit"
    compiled = tenon.compile(model)
    for values, message in runs:
        with pytest.raises((tenon.Error, RuntimeError, ValueError), match=f"culprit.*{message}"):
            compiled(**feeds_of(values))


@pytest.mark.parametrize(
    "graph",
    [
        single("NonZero", integers("n", "h", "w", low=0, high=2)),
        single("NonZero", integers("w", low=0, high=1)),
        single("Compress", floats("n", "h", "w"), bools("h"), axis=1),
        single("Unique", integers("h", "w"), outputs=4),
        single("Unique", integers(2, "w", 2, low=0, high=2), axis=1, sorted=0, outputs=4),
        single("TopK", integers("n", 1000, low=0, high=50), [17], outputs=2),
        single("TopK", floats(300, "h"), [300], axis=0, largest=0, outputs=2),
        single("TopK", floats("n", 99, 2, dtype=np.float64), [1], axis=1, outputs=2),
        single("NonMaxSuppression", floats("n", 300, 4), floats("n", 3, 300), [END], [0.3], [-1.0]),
        single("NonMaxSuppression", floats(1, 200, 4, low=0.1), floats(1, 2, 200), [20], [0.5], center_point_box=1),
        single(
            "ScatterElements",
            floats("n", 5, "w"),
            integers("n", 9, 3, low=-5, high=5),
            floats("n", 9, 3),
            axis=1,
            reduction="add",
        ),
        single("ScatterND", floats(4, 3, 1100), integers("w", 2, low=-3, high=3), floats("w", 1100), reduction="max"),
        single("ScatterND", floats(4, "h", "w"), np.array([[2], [0]]), floats(2, "h", "w")),
        single("ReverseSequence", floats("h", "n", 3), integers("n", low=1, high=8)),
        single("CumSum", floats("n", "h", 1100), 1),
        single("CenterCropPad", floats("n", "h", "w"), [8, 7], axes=[1, 2]),
    ],
    ids=lambda graph: graph.nodes[0].op_type,
)
def test_at_several_sizes(graph):
    graph.check()


@pytest.mark.parametrize(
    ("operator", "runs", "attributes"),
    [
        case("TopK", ([1, np.nan, -0.0, np.inf, 0, -np.nan, -np.inf], [7]), outputs=2),
        case("TopK", ([1, np.nan, 0, np.inf, -0.0, -np.nan, -np.inf], [6]), largest=0, outputs=2),
        case("Unique", ([np.nan, 2, np.nan, -1, 2],), outputs=4),
        case("Unique", (X[0, 0, :0],), outputs=4),
        case("ScatterElements", ([1, -4, 5], [1, 1, 0], [-2, 1, 2]), reduction="mean", opset=29),
    ],
)
def test_against_the_reference(operator, runs, attributes):
    model, feeds = taking(operator, runs[0], **attributes), feeds_of(runs[0])
    assert_same(arrays(tenon.compile(model)(**feeds)), ReferenceEvaluator(model).run(None, feeds))


def result_shape(graph, tmp_path):
    """As the graph stage prints it."""
    onnx.save(graph.model(), tmp_path / "model.onnx")
    command = [sys.executable, "-m", "tenon", "compile", tmp_path / "model.onnx", "--emit", "graph"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"R.Tensor\(\((.*)\), dtype=\S+ = R", text)[-1]


def test_known_extents_stay_known_beside_one_from_data(tmp_path):
    graph = Graph()
    count = graph.value(integers(low=1, high=6))
    shape = graph.add("Concat", graph.add("Shape", floats("n", 3)), graph.add("Unsqueeze", count, [0]), axis=0)
    positions = graph.add("Cast", graph.add("Range", 0, count, 1), to=onnx.TensorProto.FLOAT)
    graph.add("Add", graph.add("ConstantOfShape", shape), positions)
    graph.check()
    assert result_shape(graph, tmp_path) == "n, 3, size"


def test_a_slice_broadcasts_to_the_axis_that_it_came_from(tmp_path):
    graph = Graph()
    x = graph.value(floats("n", "w"))
    graph.add("Sub", x, graph.add("Slice", x, [-1], [END], [1]))
    graph.check()
    assert result_shape(graph, tmp_path) == "n, w"


def test_a_convolution_shows_that_its_input_is_long_enough(tmp_path):
    graph = Graph()
    x = graph.value(floats(1, 1, "w"))
    graph.add("Add", graph.add("Conv", x, weights(1, 1, 4)), graph.add("Slice", x, [3], [END], [2]))
    graph.check()
    assert result_shape(graph, tmp_path) == "1, 1, w - 3"


def test_extents_that_must_be_equal_become_one(tmp_path):
    graph = Graph()
    a, b = graph.value(floats(2, "w")), graph.value(floats(2, "also_w"))
    graph.add("Concat", graph.add("Concat", a, b, axis=0), graph.add("Add", b, a), axis=0)
    assert result_shape(graph, tmp_path) == "6, w"


def test_counting_up_to_a_size_in_floats_gives_that_size(tmp_path):
    graph = Graph()
    size = graph.add("Cast", graph.add("Size", floats("w")), to=onnx.TensorProto.FLOAT)
    graph.add("Range", 0.0, size, 1.0)
    graph.check()
    assert result_shape(graph, tmp_path) == "w,"
