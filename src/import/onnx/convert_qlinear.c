/* ONNX Runtime's operators that are a standard one between dequantised inputs and a quantised output. */
#include "import/onnx/converter.h"

static tn_node one_number(tn_onnx_call *c, tn_node parameter) {
    if (parameter && tn_static_count(parameter->type) != 1)
        tn_fail(c->cx, "each scale and zero point must be one number");
    return parameter;
}

/* The input at `position`, whose scale and zero point follow it. */
static tn_node real_input(tn_onnx_call *c, int position) {
    return EMIT(dequantize, tn_onnx_input(c, position), one_number(c, tn_onnx_input(c, position + 1)),
                one_number(c, tn_onnx_optional_input(c, position + 2)));
}

/* `y` in the type of the input `like`, by the scale and zero point from `position`. */
static tn_node quantized_output(tn_onnx_call *c, tn_node y, int position, int like) {
    tn_node type = tn_string(c->cx, tn_dtype_name(c->cx, tn_onnx_input(c, like)->dtype));
    return EMIT(quantize, y, one_number(c, tn_onnx_input(c, position)),
                one_number(c, tn_onnx_optional_input(c, position + 1)), NULL, type);
}

static const char *standard_name(const tn_onnx_call *c) { return c->node->op_type + sizeof "QLinear" - 1; }

static tn_node convert_unary(tn_onnx_call *c) {
    tn_node x = real_input(c, 0);
    return quantized_output(c, tn_onnx_convert_as(c, standard_name(c), &x, 1), 3, 0);
}

static tn_node convert_binary(tn_onnx_call *c) {
    tn_node a = real_input(c, 0), b = real_input(c, 3);
    return quantized_output(c, tn_emit(c->graph, c->op, TN_NODES_OF(a, b)), 6, 0);
}

static tn_node convert_softmax(tn_onnx_call *c) {
    c->opset = (int)tn_onnx_count(c, "opset");
    if (tn_onnx_has(c, "axis")) return convert_unary(c);
    return quantized_output(c, EMIT(softmax, real_input(c, 0), tn_int(c->cx, -1)), 3, 0);
}

static tn_node convert_where(tn_onnx_call *c) {
    tn_node x = real_input(c, 1), y = real_input(c, 4);
    return quantized_output(c, EMIT(where, tn_onnx_input(c, 0), x, y), 7, 1);
}

static tn_node convert_concat(tn_onnx_call *c) {
    tn_nodes parts = {0};
    for (int position = 2; position < c->inputs.count; position += 3)
        TN_PUSH(c->cx, parts, quantized_output(c, real_input(c, position), 0, position));
    return tn_onnx_convert_as(c, "Concat", parts.at, parts.count);
}

/* Moves the last axis to the second place, or back. */
static tn_node move_channels(tn_onnx_call *c, tn_node x, bool forward) {
    int rank = tn_rank(x);
    int64_t order[TN_MAX_RANK] = {0};
    for (int i = 1; i < rank; i++) order[i] = 1 + (forward ? i + rank - 3 : i) % (rank - 1);
    return EMIT(permute_dims, x, tn_ints(c->cx, order, rank));
}

static tn_node convert_pool(tn_onnx_call *c) {
    if (!tn_onnx_flag(c, "channels_last", false)) return convert_unary(c);
    tn_node x = move_channels(c, real_input(c, 0), true);
    return quantized_output(c, move_channels(c, tn_onnx_convert_as(c, standard_name(c), &x, 1), false), 3, 0);
}

const tn_onnx_operator tn_onnx_qlinear[] = {
    {"com.microsoft.QLinearAdd", 1, convert_binary, &tn_op_add},
    {"com.microsoft.QLinearAveragePool", 1, convert_pool, NULL},
    {"com.microsoft.QLinearConcat", 1, convert_concat, NULL},
    {"com.microsoft.QLinearGlobalAveragePool", 1, convert_pool, NULL},
    {"com.microsoft.QLinearLeakyRelu", 1, convert_unary, NULL},
    {"com.microsoft.QLinearMul", 1, convert_binary, &tn_op_multiply},
    {"com.microsoft.QLinearSigmoid", 1, convert_unary, NULL},
    {"com.microsoft.QLinearSoftmax", 1, convert_softmax, NULL},
    {"com.microsoft.QLinearWhere", 1, convert_where, NULL},
    {0},
};
