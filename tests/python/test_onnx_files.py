"""Reading ONNX files: encodings, external data, input sizes, and the errors that bad files give."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tenon
from onnx_support import Graph, floats, integers, single, weights

BIAS = np.float32([1, 2, 3])


def refused(model, message, **options):
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(model, **options)


def adder():
    return single("Add", floats("n", 3), BIAS).model()


def assert_adds(model, **options):
    x = weights(2, 3)
    np.testing.assert_array_equal(tenon.compile(model, **options)(x).numpy(), x + BIAS)


def saved(folder, content):
    path = folder / "un modèle.onnx"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


# Encodings


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64"]
)
def test_typed_data_fields(dtype):
    values = np.int64([0, 1, -1, -(2**31), 2**63 - 1]).astype(dtype)
    model = single("Concat", integers(0, dtype=dtype), values, axis=0).model()
    stored = model.graph.initializer[0]
    stored.CopyFrom(helper.make_tensor(stored.name, stored.data_type, values.shape, values))
    assert not stored.raw_data
    np.testing.assert_array_equal(tenon.compile(model)(values[:0]).numpy(), values, strict=True)


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_packed_and_unpacked_runs_of_a_field_are_joined(tmp_path):
    model = adder()
    header = TensorProto(name=model.graph.initializer.pop().name, data_type=TensorProto.FLOAT).SerializeToString()
    unpacked_float = bytes([4 << 3 | 5]) + BIAS[2:].tobytes()
    tensor = header + field(1, bytes([3])) + field(4, BIAS[:2].tobytes()) + unpacked_float
    second_graph = field(7, field(5, tensor))  # protobuf merges it into the first
    assert_adds(saved(tmp_path, model.SerializeToString() + second_graph))


def test_an_initializer_listed_as_an_input_is_a_constant():
    model = adder()
    model.graph.input.insert(0, helper.make_tensor_value_info("c0", TensorProto.FLOAT, [3]))
    assert_adds(model)


def test_nodes_may_come_in_any_order():
    g = Graph()
    x = g.value(floats(4))
    g.add("Sub", g.add("Relu", g.add("Neg", x)), g.add("Abs", x))
    results = g.nodes[-1].output
    g.nodes.reverse()
    g.check(*results)


def test_outputs_may_be_inputs_constants_or_repeats():
    g = Graph()
    x = g.value(floats("n", 3))
    y = g.add("Relu", x)
    g.check(g.add("Identity", x), y, g.add("Identity", y), g.add("Identity", BIAS))


def test_declared_output_shapes_are_ignored():
    model = adder()
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y0_0", TensorProto.FLOAT, [1, 3]))
    assert_adds(model)


# Files that are not sound models


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b'{"architectures": []}', "another format"),
        (numpy_helper.from_array(BIAS).SerializeToString(), "another format"),
    ],
)
def test_other_files(tmp_path, content, message):
    refused(saved(tmp_path, content), f"un modèle.onnx' is not a valid ONNX model: .*{message}")


def test_every_truncation_is_named(tmp_path):
    content = adder().SerializeToString()
    for size in range(1, len(content)):
        refused(saved(tmp_path, content[:size]), "truncated")


def test_damage_is_never_an_internal_error(tmp_path):
    g = Graph()
    features = g.add("Conv", floats(1, 2, 4, 4), weights(1, 2, 1, 1), strides=[2, 2])
    g.add("Reshape", g.add("Slice", features, [1], [3], [2]), [0, -1])
    content, draw, refusals = g.model().SerializeToString(), random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(content)
        damaged[draw.randrange(len(damaged))] ^= 1 << draw.randrange(8)
        try:
            tenon.compile(saved(tmp_path, bytes(damaged)))
        except tenon.CompileError:
            refusals += 1
    assert refusals > 30


def test_nesting_is_limited(tmp_path):
    def long_field(number, payload):
        size = len(payload)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + payload

    graph = b""
    for _ in range(200):
        graph = long_field(1, long_field(5, long_field(6, graph)))
    refused(saved(tmp_path, long_field(7, graph)), "nest more than 100 deep")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.graph.initializer[0].dims.append(2), "initializer 'c0': its data has 12 bytes.* 6 elements"),
        (lambda m: m.graph.initializer[0].dims.append(-1), "initializer 'c0': .*negative extent"),
        (lambda m: m.graph.initializer[0].dims.extend([1] * 16), "rank 17, and the limit is 16"),
        (lambda m: m.graph.initializer[0].dims.extend([2**40] * 2), "the limit is 2\\^40"),
        (lambda m: m.graph.initializer.pop(), r"node 'y0_0' \(Add\): its input 'c0' is not defined"),
        (lambda m: m.graph.node.append(m.graph.node[0]), "'y0_0' is defined twice"),
        (lambda m: m.graph.node.pop(), "output 'y0_0' is not defined"),
        (lambda m: m.graph.node[0].input.pop(), "input 1 is missing"),
        (lambda m: m.graph.node[0].input.append("y0_0"), "cycle"),
        (lambda m: m.graph.node[0].input.append("x0"), r"input 2 \('x0'\) is not supported"),
        (lambda m: m.graph.output.pop(), "no outputs"),
        (lambda m: m.graph.sparse_initializer.add(), "sparse initializers"),
        (lambda m: setattr(m.opset_import[0], "version", 6), "its form at opset 6 is not supported"),
        (lambda m: setattr(m.opset_import[0], "version", 99), "opset 99, and the newest supported is"),
        (lambda m: m.graph.input[0].type.sequence_type.SetInParent(), "input 'x0': it is not declared as a tensor"),
    ],
)
def test_unsound_models(spoil, message):
    model = adder()
    spoil(model)
    refused(model, message)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("Relu", floats(3), name="first", leak=0.5), r"node 'first' \(Relu\): the attribute 'leak' is not supp"),
        (single("ReduceSum", floats(3), axes=[0]), "'axes' is not supported at opset 21"),
        (single("Softmax", floats(3), axis=0.5), "'axis' must be an integer"),
        (single("Gelu", floats(3), opset=19), "exists from opset 20"),
        (single("Gelu", floats(3), approximate="fast"), "'fast' is not supported; the choices are 'none', 'tanh'"),
        (single("Concat", floats(3)), "'axis' is missing"),
        (single("AveragePool", floats(1, 1, 4), kernel_shape=[2], outputs=2), r"output 1 \('y0_1'\) is not supported"),
        (single("MaxPool", floats(1, 1, 4), kernel_shape=[2], strides=[0]), "'strides' holds 0"),
        (single("Conv", floats(1, 1, 4), weights(1, 1, 2), kernel_shape=[3]), "'kernel_shape' must match"),
        (single("Split", floats(5), outputs=2, opset=13), "parts must add up"),
        (single("Reshape", floats(6), integers("n")), "its length must be known when compiling"),
        (single("Relu", floats(3, dtype=np.complex64)), "input 'x0': the element type complex64 is not supported"),
        (single("Cast", floats(3), to=TensorProto.STRING), "the element type string is not supported"),
    ],
    ids=lambda value: value.nodes[0].op_type if isinstance(value, Graph) else "",
)
def test_refused_nodes(graph, message):
    refused(graph.model(), message)


def test_unsupported_operators_are_listed_together():
    g = Graph()
    x = g.add("Relu", g.add("Twirl", floats(3), name="a"))
    g.add("Relu", g.add("Twirl", x, name="b"), name="c", domain="org.example")
    refused(g.model(), "2 unsupported operators:\n  Twirl: node 'a' and 1 more\n  org.example.Relu: node 'c'")


# External data


def with_external_bias(folder, **entries):
    model = adder()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    return saved(folder, model)


def test_external_data_as_onnx_writes_it(tmp_path, monkeypatch):
    onnx.save(adder(), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    monkeypatch.chdir(tmp_path)
    assert_adds("model.onnx")


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path):
    (tmp_path / "données").mkdir()
    (tmp_path / "données/a..b").write_bytes(b"123" + BIAS.tobytes() + b"4")
    assert_adds(with_external_bias(tmp_path, location="données/a..b", offset=3))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "has no location"),
        ({"location": "absent"}, "initializer 'c0': .*absent.*No such file"),
        ({"location": "data", "offset": 4}, "'data' is truncated"),
        ({"location": "data", "offset": 2**63 - 1}, "'data' is truncated"),
        ({"location": "data", "offset": -4}, "not a byte count"),
        ({"location": "data", "length": 8}, "its data has 8 bytes"),
        ({"location": "../model-2/data"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "linked folder/data"}, "outside the model's folder"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    folder, neighbour = tmp_path / "model", tmp_path / "model-2"
    path = with_external_bias(folder, **entries)
    neighbour.mkdir()
    for place in folder, neighbour:
        (place / "data").write_bytes(BIAS.tobytes())
    (folder / "link").symlink_to(neighbour / "data")
    (folder / "linked folder").symlink_to(neighbour)
    refused(path, message)


def test_external_data_may_not_have_an_absolute_location(tmp_path):
    refused(with_external_bias(tmp_path / "model", location=tmp_path / "data"), "outside the model's folder")


def test_external_data_needs_a_path(tmp_path):
    model = onnx.load(with_external_bias(tmp_path, location="data"), load_external_data=False)
    refused(model, "given without a path")


@pytest.mark.parametrize("store", ["models--a--b/blobs", "blobs/5f"])
def test_links_of_a_hugging_face_cache(tmp_path, store):
    stored_model = with_external_bias(tmp_path / "models--a--b/blobs", location="model.onnx_data")
    (tmp_path / store).mkdir(parents=True, exist_ok=True)
    (tmp_path / store / "5f00").write_bytes(BIAS.tobytes())
    snapshot = tmp_path / "models--a--b/snapshots/0123/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(stored_model)
    (snapshot / "model.onnx_data").symlink_to(f"../../../../{store}/5f00")
    assert_adds(snapshot / "model.onnx")


# Input sizes


def two_inputs(first=("n", 3), second=("n", "w")):
    return single("Concat", floats(*first), floats(*second), axis=1).model()


@pytest.mark.parametrize("options", [{"dims": {"n": 2}}, {"shapes": {"x0": (2, 3)}}])
def test_a_fixed_dimension_holds_for_every_input(options):
    g = Graph()
    g.value(floats("n", 3))
    g.add("Squeeze", g.add("Slice", floats("n", 1), [1], [9]))  # a rank that is known only once n is
    compiled = tenon.compile(g.model(), **options)
    assert compiled(weights(2, 3), weights(2, 1)).numpy().shape == ()
    with pytest.raises(ValueError, match="x1"):
        compiled(weights(2, 3), weights(3, 1))


@pytest.mark.parametrize("unknown", [None, -1, "?"])
def test_unnamed_dimensions_are_independent(unknown):
    compiled = tenon.compile(two_inputs((2, unknown), (2, unknown)))
    assert compiled(weights(2, 3), weights(2, 4)).numpy().shape == (2, 7)


def test_an_input_without_a_rank_needs_a_shape():
    model = adder()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    refused(model, "input 'x0': the model does not give its rank")
    assert_adds(model, shapes={"x0": (2, 3)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"batch": 1}}, "no dimension 'batch'; it has 'n', 'w'"),
        ({"dims": {"n": -1}}, "-1"),
        ({"shapes": {"x": (1, 3)}}, "no input 'x'; it has 'x0', 'x1'"),
        ({"shapes": {"x0": (1, 4)}}, "axis 1 of input 'x0' has the fixed extent 3, but .* has 4"),
        ({"shapes": {"x0": (3,)}}, "has rank 2, but .* has rank 1"),
        ({"shapes": {"x0": (1, 3), "x1": (2, 3)}}, "'n' is fixed to both 1 and 2"),
        ({"dims": {"w": 5}, "shapes": {"x1": (2, 3)}}, "'w' is fixed to both 5 and 3"),
    ],
)
def test_bad_sizes(options, message):
    refused(two_inputs(), message, **options)
