/* Operators whose results follow from attributes and shapes alone. */
#include "import/onnx/converter.h"

static tn_node vector_type(tn_ctx *cx, tn_dtype element, int length) {
    return tn_tensor_type(cx, element, TN_NODES_OF(tn_int(cx, length)));
}

static tn_node tensor_attribute(tn_onnx_call *c, const char *name) {
    const tn_onnx_attribute *attribute = tn_onnx_attribute_of(c, name, TN_ONNX_TENSOR);
    return attribute ? tn_onnx_constant(c->cx, c->files, attribute->t) : NULL;
}

static tn_node convert_constant(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    if (c->node->attribute.count != 1) tn_fail(cx, "it has %d attributes, and must have one", c->node->attribute.count);
    if (tn_onnx_has(c, "value_int")) return tn_scalar_tensor(cx, tn_int(cx, tn_onnx_int(c, "value_int", 0)));
    if (tn_onnx_has(c, "value_float"))
        return tn_scalar_tensor(cx, tn_number(cx, TN_F32, tn_onnx_float(c, "value_float", 0)));
    tn_node ints = tn_onnx_ints(c, "value_ints");
    if (ints) return tn_tensor_of(cx, vector_type(cx, TN_I64, ints->count), ints->at);
    const tn_onnx_attribute *list = tn_onnx_attribute_of(c, "value_floats", TN_ONNX_FLOATS);
    if (list)
        return tn_constant(cx, vector_type(cx, TN_F32, list->floats.count), list->floats.count ? list->floats.at : "");
    return tensor_attribute(c, "value"); /* any other attribute is refused as unread */
}

static tn_node convert_constant_of_shape(tn_onnx_call *c) {
    tn_node value = tensor_attribute(c, "value");
    tn_node fill = value ? tn_onnx_scalar(c, value, "value") : tn_number(c->cx, TN_F32, 0);
    return EMIT(full, tn_onnx_sizes(c, tn_onnx_list(c, "input", 0, 0), "input"), tn_scalar_tensor(c->cx, fill));
}

static int clamped_axis(tn_onnx_call *c, const char *name, int fallback, int rank) {
    int64_t axis = c->opset >= 15 ? tn_onnx_int(c, name, fallback) : fallback;
    return (int)(axis < 0 ? tn_max64(axis + rank, 0) : tn_min64(axis, rank));
}

static tn_node convert_shape(tn_onnx_call *c) {
    tn_node type = tn_onnx_input(c, 0)->type;
    int start = clamped_axis(c, "start", 0, type->count), end = clamped_axis(c, "end", type->count, type->count);
    return tn_tensor_of(c->cx, vector_type(c->cx, TN_I64, end > start ? end - start : 0), type->at + start);
}

static tn_node convert_size(tn_onnx_call *c) {
    return tn_scalar_tensor(c->cx, tn_simplify(c->cx, tn_element_count(c->cx, tn_onnx_input(c, 0)->type)));
}

static tn_node range_operand(tn_onnx_call *c, int position, const char *name, tn_dtype type) {
    tn_node value = tn_simplify(c->cx, tn_cast(c->cx, type, tn_onnx_scalar(c, tn_onnx_input(c, position), name)));
    tn_onnx_require_exact(c, value, name);
    return value;
}

/* The integer that a float was made from, or NULL. */
static tn_node integer_behind(tn_ctx *cx, tn_node real) {
    while (real->kind == TN_CAST && tn_is_float(real->dtype)) real = real->at[0];
    return tn_is_float(real->dtype) || tn_depends_on_data(cx, real) ? NULL : tn_cast(cx, TN_I64, real);
}

static tn_node float_range_length(tn_onnx_call *c, tn_node start, tn_node limit, tn_node delta) {
    tn_ctx *cx = c->cx;
    tn_node steps = TN_MATH_OF(cx, CEIL, tn_div(cx, tn_sub(cx, limit, start), delta)), size = integer_behind(cx, limit);
    tn_node length = tn_max(cx, tn_cast(cx, TN_I64, steps), tn_int(cx, 0));
    if (!size || start != tn_number(cx, TN_F64, 0) || delta != tn_number(cx, TN_F64, 1))
        return tn_bind_size(c->graph, length, "its length");
    /* Exporters count up to a size in floats, and the length should still be that size. */
    tn_require(c->graph, tn_eq(cx, limit, tn_cast(cx, TN_F64, size)),
               "its 'limit' is a size that its type cannot hold");
    return tn_max(cx, size, tn_int(cx, 0));
}

static tn_node convert_range(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_onnx_ignore(c, "stash_type"); /* 16-bit floats are always computed in float32 */
    tn_dtype type = tn_onnx_input(c, 0)->dtype, wide = tn_is_float(type) ? TN_F64 : TN_I64;
    tn_node start = range_operand(c, 0, "start", wide), limit = range_operand(c, 1, "limit", wide);
    tn_node delta = range_operand(c, 2, "delta", wide);
    tn_require(c->graph, tn_ne(cx, delta, tn_number(cx, wide, 0)), "its 'delta' may not be zero");
    if (!tn_is_float(type) && !tn_depends_on_data(cx, TN_LIST_OF(cx, start, limit, delta)))
        return EMIT(arange, start, limit, delta, tn_string(cx, tn_dtype_name(cx, type)));

    tn_node zero = tn_int(cx, 0);
    tn_node count = tn_is_float(type)
                        ? float_range_length(c, start, limit, delta)
                        : tn_max(cx, tn_sub(cx, zero, tn_floor_div(cx, tn_sub(cx, start, limit), delta)), zero);
    count = tn_plain_extent(c->graph, count, "its length");
    tn_node steps = tn_onnx_cast(c, tn_onnx_iota(c, count), type);
    steps = EMIT(multiply, steps, tn_scalar_tensor(cx, tn_cast(cx, type, delta)));
    return EMIT(add, steps, tn_scalar_tensor(cx, tn_cast(cx, type, start)));
}

static tn_node convert_eye_like(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    tn_onnx_check_rank(c, x, 2, 2);
    tn_dtype type = tn_onnx_has(c, "dtype") ? tn_onnx_element_type(c->cx, tn_onnx_int(c, "dtype", 0)) : x->dtype;
    tn_node rows = tn_along_axis(c->graph, tn_onnx_iota(c, tn_dim(x, 0)), 0, 2);
    tn_node diagonals = EMIT(subtract, tn_onnx_iota(c, tn_dim(x, 1)), rows);
    return tn_onnx_cast(c, EMIT(equal, diagonals, tn_scalar_tensor(c->cx, tn_int(c->cx, tn_onnx_int(c, "k", 0)))),
                        type);
}

const tn_onnx_operator tn_onnx_constants[] = {
    {"Constant", 1, convert_constant, NULL},
    {"ConstantOfShape", 9, convert_constant_of_shape, NULL},
    {"EyeLike", 9, convert_eye_like, NULL},
    {"Range", 11, convert_range, NULL},
    {"Shape", 1, convert_shape, NULL},
    {"Size", 1, convert_size, NULL},
    {0},
};
