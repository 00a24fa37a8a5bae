"""The float operators of the domain com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

import tenon
from onnx_support import Graph, arrays, assert_same, check_runs, floats, integers, single, weights


def node(operator, *operands, **attributes):
    return single(operator, *operands, domain="com.microsoft", **attributes)


def ids(*shape, low=0, high):
    return integers(*shape, low=low, high=high, dtype=np.int32)


def label(value):
    return "-".join(value) if isinstance(value, dict) else value if isinstance(value, str) else ""


X, GAMMA, BETA, BIAS = floats("n", "h", 16), weights(16), weights(16, low=0), weights(16, high=0)
QKV = X, weights(16, 48) / 2, weights(48)
MEMORY = floats("n", "w", 16), floats("n", "w", 24)
BY_HEADS = floats("n", 2, "w", 8)
TABLES = weights(11, 16), weights(20, 16), weights(2, 16)
IMAGE, KERNEL = floats("n", 3, "h", "w"), weights(4, 3, 3, 3)


def caches(angles):
    turns = weights(32, angles) * 3
    return np.cos(turns), np.sin(turns)


CASES = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, BIAS], {}),
    ("FastGelu", [X], {}),
    ("FastGelu", [X, BIAS], {}),
    ("QuickGelu", [X], {}),
    ("QuickGelu", [X], {"alpha": 1.0}),
    ("FusedMatMul", [X, weights(5, 16)], {"transB": 1, "alpha": 0.25}),
    ("FusedMatMul", [X, floats("n", "h", 3)], {"transA": 1}),
    (
        "FusedMatMul",
        [floats("h", "n", 2, 4), floats("w", "n", 2, 4)],
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    ("FusedGemm", [floats("n", 16), weights(16, 16), BIAS], {"activation": "Relu", "beta": 0.5}),
    ("FusedGemm", [floats("n", 16), weights(5, 16)], {"activation": "LeakyRelu", "activation_alpha": 0.2, "transB": 1}),
    *[
        ("FusedGemm", [floats("n", 16), weights(16, 5)], {"activation": name, **parameters})
        for name, parameters in {
            "Elu": {"activation_alpha": 0.5},
            "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
            "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.1},
            "Sigmoid": {},
            "Softplus": {},
            "Softsign": {},
            "Tanh": {},
        }.items()
    ],
    ("FusedConv", [IMAGE, KERNEL], {"activation": "Clip", "activation_params": [-1.0, 2.0], "strides": [2, 1]}),
    ("FusedConv", [IMAGE, KERNEL], {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
    ("FusedConv", [IMAGE, KERNEL, weights(4), floats("n", 4, "h", "w")], {"activation": "Relu", "pads": [1] * 4}),
    ("SkipLayerNormalization", [X, floats("h", 16), GAMMA], {"epsilon": 0.1}),
    ("SkipLayerNormalization", [floats(2, 3, 16, low=0, high=1e-3), weights(2, 3, 16) / 1e3, GAMMA, BETA], {}),
    ("SkipSimplifiedLayerNormalization", [X, X, GAMMA], {"epsilon": 0.1}),
    (
        "EmbedLayerNormalization",
        [ids("n", "h", high=11), ids("n", "h", high=2), *TABLES, GAMMA, BETA, ids("n", "h", high=2)],
        {"outputs": 3, "mask_index_type": 1},
    ),
    (
        "EmbedLayerNormalization",
        [ids("n", "h", high=11), None, *TABLES[:2], None, GAMMA, BETA, None, ids(1, "h", high=20)],
        {"outputs": 2, "epsilon": 0.1},
    ),
    ("RotaryEmbedding", [X, integers("n", "h", low=0, high=32), *caches(4)], {}),
    ("RotaryEmbedding", [X, integers(1, low=1, high=9), *caches(4)], {"interleaved": 1, "num_heads": 2}),
    ("RotaryEmbedding", [X, integers(1, low=1, high=9), *caches(2)], {"rotary_embedding_dim": 4, "num_heads": 2}),
    ("RotaryEmbedding", [BY_HEADS, integers("n", "w", low=0, high=32), *caches(4)], {}),
    ("Attention", QKV, {"num_heads": 2, "scale": 0.2}),
    ("Attention", QKV, {"num_heads": 2, "qkv_hidden_sizes": [12, 12, 24], "unidirectional": 1}),
    ("Attention", [*QKV, ids("n", low=1, high=8)], {"num_heads": 4}),
    ("Attention", [floats(2, "h", 16), *QKV[1:], np.int32([5, 7, 2, 0])], {"num_heads": 4}),
    ("Attention", [*QKV, ids("n", "h", high=2)], {"num_heads": 2, "mask_filter_value": -3.0}),
    ("Attention", [*QKV, ids("n", "h", high=2)], {"num_heads": 2, "mask_filter_value": -3.0, "unidirectional": 1}),
    ("Attention", [*QKV, ids("n", "h", "h", high=4), None, floats(1, 2, "h", "h")], {"num_heads": 2}),
    ("Attention", [*QKV, None, floats(2, "n", 2, "w", 8)], {"num_heads": 2, "unidirectional": 1, "outputs": 2}),
    ("MultiHeadAttention", [X, *MEMORY, weights(56), ids("n", "w", high=4)], {"num_heads": 2}),
    ("MultiHeadAttention", [X, *MEMORY, None, ids("n", low=1, high=6), floats("n", 1, "h", "w")], {"num_heads": 2}),
    ("MultiHeadAttention", [X, BY_HEADS, BY_HEADS, weights(48)], {"num_heads": 2, "scale": 0.5}),
    (
        "MultiHeadAttention",
        [X, X, X, weights(48), None, None, BY_HEADS, BY_HEADS],
        {"num_heads": 2, "unidirectional": 1, "outputs": 3},
    ),
]


@pytest.mark.parametrize(("operator", "operands", "attributes"), CASES, ids=label)
def test_matches_onnx_runtime(operator, operands, attributes):
    node(operator, *operands, **attributes).check()


@pytest.mark.parametrize(
    ("operator", "parameters"),
    [("SkipLayerNormalization", [GAMMA, BETA, BIAS]), ("SkipSimplifiedLayerNormalization", [GAMMA, BIAS])],
)
def test_skip_normalization_gives_its_sum(operator, parameters):
    graph = node(operator, X, X, *parameters, outputs=4)
    normalized, *_, total = graph.nodes[0].output
    graph.check(normalized, total)


def test_simplified_layer_normalization():
    single("SimplifiedLayerNormalization", X, GAMMA, epsilon=0.1, axis=-1, stash_type=1, opset=14).check()


def grouped(*more, packed=False, past=True, **attributes):
    new = [floats("n", "s", 256), None, None] if packed else [floats("n", "s", width) for width in (128, 64, 64)]
    cache = floats("n", 2, "p", 32) if past else None
    operands = *new, cache, cache, ids("n", high=1), ids(high=1), *more
    return node("GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


def step(graph, new, past, lengths):
    """The inputs for `new` tokens, after which the members of the batch have these lengths."""
    random, sizes = np.random.default_rng(0), {"n": len(lengths), "s": new, "p": past, "t": max(lengths)}
    inputs = [x.draw(random, sizes) for x in graph.inputs.values()]
    position = [x.dtype for x in inputs].index(np.int32)
    inputs[position : position + 2] = np.int32(lengths) - 1, np.array(max(lengths), np.int32)
    return inputs


STEPS = {
    "first prompt": (5, 0, [5, 5]),
    "padded prompt": (5, 0, [5, 4]),
    "prompt into a buffer": (5, 12, [5]),
    "token": (1, 6, [7, 4, 7]),
    "token into a buffer": (1, 12, [3, 8]),
    "later prompt": (3, 4, [7]),
}


@pytest.mark.parametrize(
    ("more", "attributes"),
    [
        ([], {}),
        ([], {"packed": True, "scale": 0.3, "softcap": 2.0, "smooth_softmax": -1}),
        ([], {"local_window_size": 3}),
        ([], {"causal": 0}),
        (caches(16), {"do_rotary": 1, "packed": True}),
        (caches(8), {"do_rotary": 1, "rotary_interleaved": 1}),
        ([*caches(16), integers("n", "s", low=0, high=20)], {"do_rotary": 1}),
        ([None, None, None, floats("n", 1, "s", "t")], {}),
    ],
    ids=label,
)
def test_group_query_attention(more, attributes):
    graph = grouped(*more, **attributes)
    check_runs(graph.model(), *[step(graph, *sizes) for sizes in STEPS.values()])


def test_group_query_attention_without_a_past():
    graph = grouped(past=False)
    check_runs(graph.model(), step(graph, *STEPS["first prompt"]))


def test_group_query_attention_never_reads_the_spare_room():
    graph = grouped()
    compiled, inputs = tenon.compile(graph.model()), step(graph, 1, 12, [8])
    expected = arrays(compiled(*inputs))
    for cache in inputs[3:5]:
        cache[:, :, 7:] = np.nan
    assert_same(arrays(compiled(*inputs)), expected)


def test_lengths_out_of_range_fail_the_run():
    graph = grouped()
    compiled = tenon.compile(graph.model())
    for lengths in [6, 4], [0, 4]:
        with pytest.raises(ValueError, match="seqlens_k"):
            compiled(*step(graph, 1, 4, lengths))


def test_ids_out_of_range_fail_the_run():
    graph = node("EmbedLayerNormalization", ids(1, 2, high=1), None, *TABLES[:2], None, GAMMA, BETA)
    compiled = tenon.compile(graph.model())
    for word in -1, 11:
        with pytest.raises(ValueError, match="out of range"):
            compiled(np.int32([[0, word]]))


@pytest.mark.parametrize(
    "graph",
    [
        node("Attention", *QKV, num_heads=2, do_rotary=1),
        node("Attention", *QKV, num_heads=2, past_present_share_buffer=1),
        node("Attention", *QKV, ids("n", 1, 16, 16, high=2), num_heads=2),
        node("Attention", floats(2, 3, 16), *QKV[1:], ids(8, high=2), num_heads=2),
        node("MultiHeadAttention", floats("n", "h", 2, 3, 8), num_heads=2),
        node("MultiHeadAttention", floats(1, 2, 16), floats(1, 3, 16), floats(1, 3, 16), num_heads=2, unidirectional=1),
        node("RotaryEmbedding", X, integers(1), *caches(4), scale=2.0),
        node("SkipLayerNormalization", X, X, GAMMA, outputs=2),
        node("FusedGemm", floats(2, 16), weights(16, 5), activation="ScaledTanh"),
        grouped(smooth_softmax=1),
        grouped(k_quant_type="PER_TENSOR"),
        grouped(None, None, None, None, weights(4)),
    ],
    ids=lambda graph: graph.nodes[0].op_type,
)
def test_refusals(graph):
    with pytest.raises(tenon.CompileError, match="supported"):
        tenon.compile(graph.model())


def test_decoder_layers_take_their_lengths_from_a_mask():
    graph = Graph()
    x, mask = graph.value(floats("n", "s", 128)), graph.value(integers("n", "t"))
    last = graph.add("Cast", graph.add("Sub", graph.add("ReduceSum", mask, [1]), [1]), to=TensorProto.INT32)
    total = graph.add("Cast", graph.add("Gather", graph.add("Shape", mask), 1), to=TensorProto.INT32)
    attributes = {"domain": "com.microsoft", "outputs": 3, "num_heads": 4, "kv_num_heads": 1, "do_rotary": 1}
    presents = []
    for _ in range(2):
        packed, past = graph.add("MatMul", x, weights(128, 192) / 8), floats("n", 1, "p", 32)
        operands = packed, None, None, past, past, last, total, *caches(16)
        x, *present = graph.add("GroupQueryAttention", *operands, **attributes)
        presents += present
    runs = []
    for new, earlier in (5, 0), (1, 5), (3, 6):
        sizes = {"n": 1, "s": new, "p": earlier, "t": new + earlier}
        runs.append([operand.draw(np.random.default_rng(0), sizes) for operand in graph.inputs.values()])
        runs[-1][1][:] = 1
    check_runs(graph.model(x, *presents), *runs)
