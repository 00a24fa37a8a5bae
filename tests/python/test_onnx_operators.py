"""Operators against ONNX Runtime, above all where opsets differ or extents are symbolic."""

import numpy as np
import pytest
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

import tenon
from onnx_support import Graph, bools, floats, integers, single, weights

END, START = np.iinfo(np.int64).max, np.iinfo(np.int64).min
NO_FLOATS, NO_INTS = np.zeros(0, np.float32), np.zeros(0, np.int64)
IMAGE = floats("n", 4, "h", "w")
UNARY = """Abs Asinh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu Mish Neg Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tanh ThresholdedRelu"""

ELEMENTWISE = [
    *(single(name, floats("n", 5)) for name in UNARY.split()),
    *(single(name, floats("n", 5, low=1, high=1.4)) for name in ["Acosh", "Log", "Reciprocal", "Sqrt", "Tan"]),
    *(
        single(name, floats("n", 1, 3), floats("h", 1))
        for name in ["Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
    ),
    *(single(name, bools("n", 6), bools(6)) for name in ("And", "Or", "Xor")),
    *(single(name, integers(9), integers(9)) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal")),
    *(single(name, np.float32([-np.inf, -1e30, 1e30, np.inf])) for name in ("Gelu", "HardSwish", "Mish", "Softsign")),
    single("Div", integers(20), [-4]),
    single("Mod", integers(20), [-4]),
    single("Mod", integers(20), [-4], fmod=1),
    single("Pow", floats(7), 3),
    single("Mean", floats(3), floats(2, 1), floats(3)),
    single("Selu", floats(7), alpha=0.5, gamma=2.0),
    single("HardSigmoid", floats(7), alpha=0.4, beta=0.1),
    single("Gelu", floats(7), approximate="tanh"),
    single("PRelu", floats(2, 3, 3), weights(3)),
    single("PRelu", floats(2, 3, 3), weights(3, 1)),
    single("PRelu", floats(2, 3, 3), weights(1)),
    single("Clip", floats(9), opset=9, min=-0.5),
    single("Clip", floats(9), None, 0.5),
    single("Clip", floats(9), floats(), floats()),
    single("Cast", floats(9), to=TensorProto.INT32),
    single("Cast", integers(9, low=-1, high=2), to=TensorProto.BOOL),
    single("CastLike", integers(4), floats(2, dtype=np.float64)),
    single("Dropout", floats("n", 3), opset=10, ratio=0.3),
    single("Dropout", floats("n", 3), 0.3, False, outputs=2),
    single("Where", bools("n", 1), floats(3), 1.5),
]

VIEWS = [
    single("Reshape", IMAGE, [0, 2, -1]),
    single("Reshape", floats(0, 3), [3, 0], allowzero=1),
    *(single("Flatten", IMAGE, axis=axis) for axis in (0, 2, 4, -1)),
    single("Squeeze", floats(1, 3, 1), opset=11, axes=[-1]),
    single("Squeeze", floats(1, "h", 1)),
    single("Unsqueeze", floats("n", 3), opset=9, axes=[3, 0]),
    single("Unsqueeze", floats("n", 3), [-1, 1]),
    single("Transpose", IMAGE),
    single("Transpose", IMAGE, perm=[0, 2, 3, 1]),
    single("Expand", floats("n", 1), [2, 1, 3]),
    single("Tile", floats("n", 3), [2, 3]),
    single("Concat", floats("n", 2), floats("n", "h"), floats("n", 0), axis=-1),
    single("Slice", IMAGE, opset=9, starts=[1, -3], ends=[END, -1], axes=[1, 3]),
    *(
        single("Slice", floats("h"), [start], [end], [0], [step])
        for start, end, step in [(2, END, 3), (-9, 9, 1), (-1, START, -1), (END, 1, -2), (9, 2, 1), (-9, START, -1)]
    ),
    single("Slice", IMAGE, np.int32([0, 1]), np.int32([1, 3])),
    single("Split", floats("n", 6), opset=11, outputs=3, axis=1),
    single("Split", floats("n", 6), opset=11, outputs=2, axis=1, split=[2, 4]),
    single("Split", floats("n", 6), [1, 0, 5], outputs=3, axis=-1),
    single("Split", floats("h"), outputs=3, num_outputs=3),
    single("Pad", floats("n", 3), opset=10, pads=[1, 0, 0, 2], value=1.5),
    single("Pad", floats("h", 3), [-1, 1, 2, -1], floats()),
    *(single("Pad", IMAGE, [1, 2, 3, 0], None, [-1, 2], mode=mode) for mode in ("reflect", "edge", "wrap")),
    *(single("DepthToSpace", floats("n", 8, "h", 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    single("SpaceToDepth", floats("n", 3, 4, 6), blocksize=2),
]

INDEXING = [
    single("Gather", weights(9, 4), integers("n", "h")),
    single("Gather", IMAGE, -1, axis=2),
    single("GatherElements", floats(3, 9), integers(2, 4, dtype=np.int32), axis=1),
    single("GatherND", floats("n", 9, 2), integers("n", 3, 1), batch_dims=1),
    single("Trilu", floats("h", "w"), -1),
    single("Trilu", floats(2, "h", "w"), upper=0),
    single("OneHot", integers("n", 4), 6, [0.5, 2.0], axis=1),
    single("EyeLike", floats("h", "w"), k=1),
    single("Range", 10, -3, -4),
    single("Range", 0.5, 3.0, 0.75),
    single("Shape", IMAGE, start=-3, end=9),
    single("Size", IMAGE),
    single("ConstantOfShape", [2, 3], value=numpy_helper.from_array(np.int32([7]))),
    single("Constant", value_floats=[1.5, 2.5]),
    single("Constant", value_int=2**60 + 1),
]

REDUCTIONS = [
    *(
        graph
        for name in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
        for graph in (
            single(f"Reduce{name}", floats("n", 3, "w", low=0.5), opset=11, axes=[-1, 0], keepdims=0),
            single(f"Reduce{name}", floats("n", 3, "w", low=0.5), [1]),
        )
    ),
    single("ReduceSum", floats(2, 3), NO_INTS, opset=13),
    single("ReduceSum", floats(2, 3), opset=13, noop_with_empty_axes=1),
    single("ReduceMean", floats(2, 3), opset=13, axes=[1]),
    single("ReduceLogSumExp", floats(2, 3, low=500, high=502)),
    single("ArgMax", integers("n", 20, high=-6, dtype=np.int32), axis=1, select_last_index=1),
    single("ArgMin", floats("h", 3), keepdims=0),
    single("CumSum", floats(2, "h"), np.int32(1), exclusive=1, reverse=1),
]

PRODUCTS = [
    single("MatMul", floats("n", 1, "h", 4), weights(3, 4, 5)),
    single("MatMul", floats(4), floats("n", 4, 5)),
    single("Gemm", floats("n", 4), weights(5, 4), weights(5), transB=1),
    single("Gemm", floats(4, "n"), floats(4, 5), floats("n", 1), transA=1, alpha=0.5, beta=2.0),
    single("Gemm", floats(3, 4), weights(4, 5)),
    single("Einsum", floats("n", "h", 4), floats("n", "w", 4), equation="bid, bjd -> bij"),
    single("Einsum", floats("n", "h", 4), floats(4, 5), floats("n", 5, "w"), equation="...id,de,...ej->...ji"),
    single("Einsum", floats("h", 4), floats(4, 3), floats(3, 4), floats(2), equation="id,de,ed,j"),
    single(
        "Attention",
        floats("n", "h", 8),
        floats("n", "w", 4),
        floats("n", "w", 6),
        opset=23,
        q_num_heads=4,
        kv_num_heads=2,
    ),
    single("Attention", *[floats("n", 2, "h", 4)] * 3, floats("h", "h"), opset=23, is_causal=1, scale=0.3),
    single(
        "RotaryEmbedding",
        floats("n", 2, "h", 6),
        weights(20, 2),
        weights(20, 2, low=0),
        integers("n", "h", low=0),
        opset=23,
        rotary_embedding_dim=4,
        interleaved=1,
    ),
]

NORMALIZATIONS = [
    *(
        single(name, floats("n", 3, "w"), opset=opset, axis=1)
        for name in ("Softmax", "LogSoftmax", "Hardmax")
        for opset in (11, 13)
    ),
    single("Softmax", floats(2, 3, 4), opset=9),
    single("Softmax", floats(2, 3, 4)),
    single(
        "BatchNormalization",
        IMAGE,
        weights(4),
        weights(4, low=0),
        weights(4, high=0),
        weights(4, low=0.5),
        opset=9,
        momentum=0.8,
    ),
    single("BatchNormalization", IMAGE, *[weights(4, low=0)] * 4, training_mode=1, outputs=3),
    single("InstanceNormalization", IMAGE, weights(4), weights(4, low=0), epsilon=0.1),
    single("GroupNormalization", IMAGE, weights(4), weights(4, low=0), num_groups=2),
    single("LayerNormalization", floats("n", 3, 4), weights(3, 4), weights(3, 4, low=0), axis=1, outputs=3),
    single("LayerNormalization", floats("n", 3, 4), weights(3, 1)),
    single("RMSNormalization", floats("n", 3, 4), weights(4), opset=23),
    single("LpNormalization", floats("n", 5), p=1),
    single("MeanVarianceNormalization", IMAGE),
    single("LRN", IMAGE, size=3, alpha=0.5),
]

WINDOWS = [
    single(
        "Conv", IMAGE, weights(6, 2, 3, 2), weights(6), group=2, pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]
    ),
    single("Conv", floats("n", 2, "h"), weights(3, 2, 3), kernel_shape=[3]),
    single("Conv", floats(1, 2, 4, 3, 5), weights(3, 2, 2, 2, 2), weights(3)),
    *(
        graph
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for graph in (
            single("Conv", IMAGE, weights(3, 4, 3, 4), strides=[2, 3], auto_pad=mode),
            single("ConvTranspose", IMAGE, weights(4, 2, 3, 4), strides=[2, 2], auto_pad=mode),
            single("MaxPool", IMAGE, kernel_shape=[3, 2], strides=[2, 1], auto_pad=mode),
            single("AveragePool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], auto_pad=mode),
        )
    ),
    single(
        "ConvTranspose",
        IMAGE,
        weights(4, 3, 3, 3),
        weights(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 1, 2],
        output_padding=[1, 2],
    ),
    single("ConvTranspose", floats(1, 2, 3, 3), weights(2, 2, 3, 3), strides=[3, 2], output_shape=[10, 6]),
    single("MaxPool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
    single("MaxPool", floats(1, 2, "h"), kernel_shape=[2], dilations=[2]),
    *(
        single(
            "AveragePool",
            IMAGE,
            kernel_shape=[3, 3],
            strides=[2, 2],
            pads=[1, 0, 1, 1],
            ceil_mode=ceil,
            count_include_pad=padding,
        )
        for ceil in (0, 1)
        for padding in (0, 1)
    ),
    single("LpPool", IMAGE, kernel_shape=[2, 2], p=3),
    single("GlobalAveragePool", IMAGE),
    single("GlobalMaxPool", floats(2, 3, "h")),
    single("GlobalLpPool", IMAGE),
]

RESAMPLING = [
    single("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 3.0]),
    single("Upsample", IMAGE, [1.0, 1.0, 2.0, 1.5], opset=9, mode="linear"),
    single("Resize", IMAGE, [1.0, 1.0, 0.6, 0.75], opset=10),
    single(
        "Resize",
        IMAGE,
        NO_FLOATS,
        [1.0, 1.0, 2.0, 2.0],
        opset=11,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    single("Resize", floats(1, 2, 5, 4), NO_FLOATS, NO_FLOATS, [1, 2, 3, 9], opset=11),
    *(
        single("Resize", IMAGE, None, [0.7, 1.5], axes=[2, 3], mode="linear", coordinate_transformation_mode=mode)
        for mode in ("half_pixel", "pytorch_half_pixel", "asymmetric")
    ),
    single(
        "Resize", IMAGE, None, None, [5, 9], axes=[2, 3], mode="linear", coordinate_transformation_mode="align_corners"
    ),
    single(
        "Resize",
        IMAGE,
        NO_FLOATS,
        [1.0, 1.0, 1.5, 3.0],
        opset=11,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
        nearest_mode="floor",
    ),
    single("Resize", IMAGE, None, None, [5, 9], axes=[2, 3], mode="cubic"),
    single("Resize", IMAGE, None, [1.0, 1.0, 2.0, 0.8], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    single("Resize", floats(1, 1, 4, 6), None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
]


@pytest.mark.parametrize(
    "graph",
    ELEMENTWISE + VIEWS + INDEXING + REDUCTIONS + PRODUCTS + NORMALIZATIONS + WINDOWS + RESAMPLING,
    ids=lambda graph: f"{graph.nodes[0].op_type}-{graph.opset}",
)
def test_operator(graph):
    graph.check()


def extent(g, x, axis):
    return g.add("Gather", g.add("Shape", x), axis)


def vector(g, *scalars):
    return g.add("Concat", *(g.add("Unsqueeze", scalar, [0]) for scalar in scalars), axis=0)


def test_heads_are_split_by_a_computed_shape():
    g = Graph()
    x = g.value(floats("n", "h", 12))
    width = g.add("Div", extent(g, x, -1), 3)
    g.add("Reshape", x, vector(g, extent(g, x, 0), extent(g, x, 1), -1, width))
    g.check()


def test_positions_are_sliced_to_a_symbolic_length():
    g = Graph()
    x = g.value(floats("n", "h"))
    positions = g.add("Slice", weights(1, 16), [0], vector(g, extent(g, x, 1)), [1])
    g.add("Add", x, positions)
    g.check()


def test_expand_as_pytorch_exports_it():
    g = Graph()
    x = g.value(floats("n", "h"))
    shape = vector(g, extent(g, x, 0), -1, extent(g, x, 1))
    ones = g.add("ConstantOfShape", g.add("Shape", shape), value=numpy_helper.from_array(np.int64([1])))
    shape = g.add("Where", g.add("Equal", shape, g.add("Mul", ones, -1)), ones, shape)
    g.add("Expand", weights(1, 3, 1), shape)
    g.check()


def test_sizes_pass_through_floats_and_int32():
    g = Graph()
    x = g.value(IMAGE)
    shape = g.add("Cast", g.add("Cast", g.add("Shape", x), to=TensorProto.INT32), to=TensorProto.FLOAT)
    sizes = g.add("Cast", g.add("Floor", g.add("Mul", shape, [1.0, 1.0, 1.5, 2.0])), to=TensorProto.INT64)
    g.add("Resize", x, None, None, sizes, mode="linear")
    g.check()


def test_causal_mask_from_a_range():
    g = Graph()
    x = g.value(floats("h", "h"))
    steps = g.add("Range", 0, extent(g, x, 0), 1)
    g.add("Where", g.add("LessOrEqual", steps, g.add("Unsqueeze", steps, [1])), x, -np.inf)
    g.check()


def test_padding_to_a_multiple():
    g = Graph()
    x = g.value(floats(2, "h"))
    missing = g.add("Mod", g.add("Neg", extent(g, x, 1)), 4)
    g.add("Reshape", g.add("Pad", x, vector(g, 0, 0, 0, missing)), [2, -1, 4])
    g.check()


def branch(operator, *inputs):
    return helper.make_graph(
        [helper.make_node(operator, inputs, [operator])], operator, [], [ValueInfoProto(name=operator)]
    )


def branching_on(extent_of_axis):
    g = Graph()
    x = g.value(floats("n", extent_of_axis))
    is_one, outer = g.add("Equal", extent(g, x, 1), 1), g.add("Neg", x)
    y = g.add("If", is_one, then_branch=branch("Unsqueeze", outer, g.value([1])), else_branch=branch("Relu", outer))
    g.nodes.reverse()  # what a branch uses must be converted first
    return g, y


@pytest.mark.parametrize("fixed", [1, 3])
def test_a_branch_on_a_fixed_extent(fixed):
    g, y = branching_on(fixed)
    g.check(y)


def test_an_output_whose_rank_depends_on_a_branch_is_refused():
    g, y = branching_on("h")
    with pytest.raises(tenon.CompileError, match="the rank of an output depends on the branch"):
        tenon.compile(g.model(y))


def test_a_default_attribute_is_a_float32_even_for_float64_data():
    y = tenon.compile(single("Selu", floats(1, dtype=np.float64)).model())(np.ones(1))
    assert y.numpy() == [1.05070102214813232421875]
