#include "import/onnx/model.h"

#include <string.h>

#include "base/text.h"

/* A member of the struct HOLDER, with its number in onnx.proto. */
#define FIELD(member, number, kind) {#member, number, TN_PB_##kind, offsetof(HOLDER, member), NULL}
#define CHILD(member, number, kind, message) {#member, number, TN_PB_##kind, offsetof(HOLDER, member), &(message)}
#define MESSAGE(name, ...)                                               \
    {                                                                    \
        name, sizeof(HOLDER), (const tn_pb_field[]) { __VA_ARGS__, {0} } \
    }

static const tn_pb_message graph_proto, type_proto;

#define HOLDER tn_onnx_entry
static const tn_pb_message entry_proto =
    MESSAGE("StringStringEntryProto", FIELD(key, 1, STRING), FIELD(value, 2, STRING));
#undef HOLDER

#define HOLDER tn_onnx_tensor
static const tn_pb_message tensor_proto = MESSAGE(
    "TensorProto", FIELD(dims, 1, INTS), FIELD(data_type, 2, INT), FIELD(segment, 3, BYTES),
    FIELD(float_data, 4, FLOATS), FIELD(int32_data, 5, INTS), FIELD(int64_data, 7, INTS), FIELD(name, 8, STRING),
    FIELD(raw_data, 9, BYTES), FIELD(double_data, 10, DOUBLES), FIELD(uint64_data, 11, INTS),
    CHILD(external_data, 13, MESSAGES, entry_proto), FIELD(data_location, 14, INT));
#undef HOLDER

#define HOLDER tn_onnx_dimension
static const tn_pb_message dimension_proto =
    MESSAGE("TensorShapeProto.Dimension", FIELD(dim_value, 1, INTS), FIELD(dim_param, 2, STRING));
#undef HOLDER

#define HOLDER tn_onnx_shape
static const tn_pb_message shape_proto = MESSAGE("TensorShapeProto", CHILD(dim, 1, MESSAGES, dimension_proto));
#undef HOLDER

#define HOLDER tn_onnx_tensor_type
static const tn_pb_message tensor_type_proto =
    MESSAGE("TypeProto.Tensor", FIELD(elem_type, 1, INT), CHILD(shape, 2, MESSAGE, shape_proto));
#undef HOLDER

#define HOLDER tn_onnx_container_type
static const tn_pb_message container_proto =
    MESSAGE("TypeProto.Sequence or Optional", CHILD(elem_type, 1, MESSAGE, type_proto));
#undef HOLDER

#define HOLDER tn_onnx_type
static const tn_pb_message type_proto =
    MESSAGE("TypeProto", CHILD(tensor_type, 1, MESSAGE, tensor_type_proto),
            CHILD(sequence_type, 4, MESSAGE, container_proto), CHILD(optional_type, 9, MESSAGE, container_proto));
#undef HOLDER

#define HOLDER tn_onnx_value_info
static const tn_pb_message value_info_proto =
    MESSAGE("ValueInfoProto", FIELD(name, 1, STRING), CHILD(type, 2, MESSAGE, type_proto));
#undef HOLDER

#define HOLDER tn_onnx_attribute
static const tn_pb_message attribute_proto =
    MESSAGE("AttributeProto", FIELD(name, 1, STRING), FIELD(f, 2, FLOAT), FIELD(i, 3, INT), FIELD(s, 4, BYTES),
            CHILD(t, 5, MESSAGE, tensor_proto), CHILD(g, 6, MESSAGE, graph_proto), FIELD(floats, 7, FLOATS),
            FIELD(ints, 8, INTS), FIELD(strings, 9, STRINGS), CHILD(tp, 14, MESSAGE, type_proto), FIELD(type, 20, INT),
            FIELD(ref_attr_name, 21, STRING));
#undef HOLDER

#define HOLDER tn_onnx_node
static const tn_pb_message node_proto = MESSAGE(
    "NodeProto", FIELD(input, 1, STRINGS), FIELD(output, 2, STRINGS), FIELD(name, 3, STRING), FIELD(op_type, 4, STRING),
    CHILD(attribute, 5, MESSAGES, attribute_proto), FIELD(domain, 7, STRING), FIELD(overload, 8, STRING));
#undef HOLDER

#define HOLDER tn_onnx_graph
static const tn_pb_message graph_proto =
    MESSAGE("GraphProto", CHILD(node, 1, MESSAGES, node_proto), CHILD(initializer, 5, MESSAGES, tensor_proto),
            CHILD(input, 11, MESSAGES, value_info_proto), CHILD(output, 12, MESSAGES, value_info_proto),
            FIELD(sparse_initializer, 15, BYTES));
#undef HOLDER

#define HOLDER tn_onnx_opset
static const tn_pb_message opset_proto =
    MESSAGE("OperatorSetIdProto", FIELD(domain, 1, STRING), FIELD(version, 2, INT));
#undef HOLDER

#define HOLDER tn_onnx_function
static const tn_pb_message function_proto = MESSAGE(
    "FunctionProto", FIELD(name, 1, STRING), FIELD(input, 4, STRINGS), FIELD(output, 5, STRINGS),
    FIELD(attribute, 6, STRINGS), CHILD(node, 7, MESSAGES, node_proto), CHILD(opset_import, 9, MESSAGES, opset_proto),
    FIELD(domain, 10, STRING), CHILD(attribute_proto, 11, MESSAGES, attribute_proto), FIELD(overload, 13, STRING));
#undef HOLDER

#define HOLDER tn_onnx_model
static const tn_pb_message model_proto =
    MESSAGE("ModelProto", CHILD(graph, 7, MESSAGE, graph_proto), CHILD(opset_import, 8, MESSAGES, opset_proto),
            CHILD(functions, 25, MESSAGES, function_proto));
#undef HOLDER

/* Files that are often mistaken for a model. */
static const struct {
    const char *opening, *explanation;
} impostors[] = {
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"},
    {"PK\3\4", "it is a zip archive, as PyTorch's own files are"},
    {"\177ELF", "it is a compiled program or library"},
    {"<!DOCTYPE", "it is a web page"},
    {"<!doctype", "it is a web page"},
};

static const char *explain_impostor(tn_bytes bytes) {
    if (!bytes.size) return "it is empty";
    for (int i = 0; i < TN_COUNT(impostors); i++) {
        size_t length = strlen(impostors[i].opening);
        if (bytes.size >= length && memcmp(bytes.data, impostors[i].opening, length) == 0)
            return impostors[i].explanation;
    }
    return NULL;
}

static const char *find_nameless(const tn_onnx_graph *graph) {
    TN_EACH (input, graph->input)
        if (!input->name) return "an input has no name";
    TN_EACH (output, graph->output)
        if (!output->name) return "an output has no name";
    TN_EACH (tensor, graph->initializer)
        if (!tensor->name) return "an initializer has no name";
    TN_EACH (node, graph->node) {
        if (!node->op_type) return "a node has no operator";
        TN_EACH (attribute, node->attribute) {
            if (!attribute->name) return "an attribute has no name";
            const char *fault = attribute->g ? find_nameless(attribute->g) : NULL;
            if (fault) return fault;
        }
    }
    return NULL;
}

static bool all_named(tn_pb_strings names) {
    TN_EACH (name, names)
        if (!*name) return false;
    return true;
}

static const char *find_nameless_in_function(const tn_onnx_function *function) {
    bool named =
        function->name && all_named(function->input) && all_named(function->output) && all_named(function->attribute);
    TN_EACH (attribute, function->attribute_proto) named = named && attribute->name;
    if (!named) return "a function, or a parameter of one, has no name";
    return find_nameless(&(tn_onnx_graph){.node = function->node});
}

static const char *find_omission(const tn_onnx_model *model) {
    if (!model->graph) return "it has no graph, so it is truncated or in another format";
    if (!model->opset_import.count) return "it names no opset, so it may be truncated";
    const char *fault = find_nameless(model->graph);
    TN_EACH (function, model->functions)
        if (!fault) fault = find_nameless_in_function(function);
    return fault;
}

const tn_onnx_model *tn_onnx_read(tn_ctx *cx, const tn_onnx_source *source) {
    tn_bytes bytes = source->bytes ? (tn_bytes){source->bytes, source->size} : tn_map_file(cx, source->path);
    const char *complaint = source->bytes ? "the data is not a valid ONNX model"
                                          : tn_format(cx, "'%s' is not a valid ONNX model", source->path);

    const char *fault = explain_impostor(bytes);
    if (fault) tn_fail(cx, "%s: %s", complaint, fault);
    const tn_onnx_model *model = tn_pb_decode(cx, &model_proto, bytes, complaint);
    fault = find_omission(model);
    if (fault) tn_fail(cx, "%s: %s", complaint, fault);
    return model;
}

tn_map tn_onnx_initialized(tn_ctx *cx, const tn_onnx_graph *graph) {
    tn_map names = {0};
    TN_EACH (tensor, graph->initializer) tn_map_put(cx, &names, tensor->name, tensor);
    return names;
}

bool tn_onnx_is_standard_domain(const char *domain) { return !domain || strcmp(domain, "ai.onnx") == 0; }

const char *tn_onnx_node_name(const tn_onnx_node *node) {
    if (node->name) return node->name;
    TN_EACH (output, node->output)
        if (*output) return *output;
    return node->op_type;
}
