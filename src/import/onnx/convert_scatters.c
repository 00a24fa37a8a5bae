/* Operators that put elements at positions that another tensor gives. */
#include "import/onnx/converter.h"

typedef struct {
    tn_node indices, axis; /* the axis is NULL for ScatterND */
} targets;

static tn_node scatter(tn_onnx_call *c, tn_node data, targets to, tn_node updates, const char *reduction) {
    tn_node how = tn_string(c->cx, reduction);
    return to.axis ? EMIT(scatter_elements, data, to.indices, updates, to.axis, how)
                   : EMIT(scatter_nd, data, to.indices, updates, how);
}

static tn_node filled_like(tn_onnx_call *c, tn_node x, double value) {
    return EMIT(full, tn_shape_of(c->cx, x), tn_number_like(c->cx, x, value));
}

static tn_node scatter_mean(tn_onnx_call *c, tn_node data, targets to, tn_node updates) {
    tn_dtype type = data->dtype, wide = tn_is_float(type) ? type : (tn_dtype){type.code, 64, 1};
    if (tn_is_bool(type)) tn_fail(c->cx, "bools have no mean");
    if (!tn_dtype_equal(type, updates->dtype)) tn_fail(c->cx, "its 'data' and 'updates' must have one type");
    data = tn_onnx_cast(c, data, wide), updates = tn_onnx_cast(c, updates, wide);
    tn_node sums = scatter(c, data, to, updates, "add");
    tn_node counts = scatter(c, filled_like(c, data, 1), to, filled_like(c, updates, 1), "add");
    return tn_onnx_cast(c, tn_is_float(type) ? EMIT(divide, sums, counts) : EMIT(floor_divide, sums, counts), type);
}

static tn_node convert_scatter(tn_onnx_call *c) {
    static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean"};
    enum { NONE, MUL = 2, MIN = 4, MEAN };
    tn_node data = tn_onnx_input(c, 0), updates = tn_onnx_input(c, 2);
    targets to = {tn_onnx_input(c, 1), c->op == &tn_op_scatter_nd ? NULL : tn_int(c->cx, tn_onnx_int(c, "axis", 0))};
    int newest = c->opset >= 29 ? MEAN : c->opset >= 18 ? MIN : MUL;
    int reduction = c->opset >= 16 ? tn_onnx_choice(c, "reduction", reductions, newest + 1) : NONE;
    if (reduction == MEAN) return scatter_mean(c, data, to, updates);
    return scatter(c, data, to, updates, reduction == NONE ? "update" : reductions[reduction]);
}

static tn_node convert_tensor_scatter(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node cache = tn_onnx_input(c, 0), starts = tn_onnx_optional_input(c, 2);
    tn_node axis = tn_int(cx, tn_onnx_axis(c, "axis", -2, tn_rank(cache)));
    if (!starts) starts = EMIT(full, TN_LIST_OF(cx, tn_dim(cache, 0)), tn_scalar_tensor(cx, tn_int(cx, 0)));
    return EMIT(update_cache, cache, tn_onnx_input(c, 1), starts, axis,
                tn_bool(cx, TN_ONNX_CHOICE(c, "mode", "linear", "circular")));
}

static tn_node window_number(tn_onnx_call *c, const char *name, int length, int position, int64_t fallback) {
    tn_node list = tn_onnx_ints(c, name);
    if (!list) return tn_int(c->cx, fallback);
    tn_onnx_check_length(c, list, name, length);
    if (list->at[position]->imm.i < fallback || list->at[position]->imm.i > INT16_MAX)
        tn_fail(c->cx, "each of its '%s' must be from %d to %d", name, (int)fallback, INT16_MAX);
    return list->at[position];
}

/* The least shape that pools to that of `x`. */
static tn_node unpooled_shape(tn_onnx_call *c, tn_node x) {
    tn_ctx *cx = c->cx;
    tn_shape shape = tn_extents(cx, x);
    int spatial = shape.count - 2;
    tn_onnx_need(c, "kernel_shape");
    for (int i = 0; i < spatial; i++) {
        tn_node steps = tn_sub(cx, shape.at[i + 2], tn_int(cx, 1)), stride = window_number(c, "strides", spatial, i, 1);
        tn_node before = window_number(c, "pads", 2 * spatial, i, 0),
                after = window_number(c, "pads", 2 * spatial, spatial + i, 0);
        tn_node padded = tn_add(cx, tn_mul(cx, steps, stride), window_number(c, "kernel_shape", spatial, i, 1));
        shape.at[i + 2] = tn_sub(cx, padded, tn_add(cx, before, after));
    }
    return tn_list(cx, shape.at, shape.count);
}

static tn_node convert_max_unpool(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), flat = TN_INTS(cx, -1), given = tn_onnx_optional_list(c, "output_shape", 2, 0);
    tn_onnx_check_rank(c, x, 3, TN_MAX_RANK);
    tn_node shape = unpooled_shape(c, x), indices = EMIT(match_shape, tn_onnx_input(c, 1), tn_shape_of(cx, x));
    if (given) {
        tn_onnx_check_length(c, given, "output_shape", tn_rank(x));
        shape = tn_onnx_sizes(c, given, "output_shape");
    }
    /* Here a negative index does not count from the end. */
    tn_node negative = EMIT(less, indices, tn_number_like(cx, indices, 0));
    indices = EMIT(where, negative, tn_number_like(cx, indices, (double)TN_SIZE_LIMIT), indices);
    tn_node zeros = EMIT(full, shape, tn_number_like(cx, x, 0));
    tn_node placed =
        EMIT(scatter_elements, EMIT(reshape, zeros, flat), EMIT(reshape, indices, flat), EMIT(reshape, x, flat));
    return EMIT(reshape, placed, tn_shape_of(cx, zeros));
}

static tn_node convert_reverse_sequence(tn_onnx_call *c) {
    int64_t batch = tn_onnx_int(c, "batch_axis", 1), time = tn_onnx_int(c, "time_axis", 0);
    if ((batch != 0 && batch != 1) || time != 1 - batch)
        tn_fail(c->cx, "one of its 'batch_axis' and 'time_axis' must be 0, and the other 1");
    return EMIT(reverse_sequence, tn_onnx_input(c, 0), tn_onnx_input(c, 1), tn_int(c->cx, time), tn_int(c->cx, batch));
}

const tn_onnx_operator tn_onnx_scatters[] = {
    {"MaxUnpool", 9, convert_max_unpool, NULL},
    {"ReverseSequence", 10, convert_reverse_sequence, NULL},
    {"Scatter", 9, convert_scatter, &tn_op_scatter_elements},
    {"ScatterElements", 11, convert_scatter, &tn_op_scatter_elements},
    {"ScatterND", 11, convert_scatter, &tn_op_scatter_nd},
    {"TensorScatter", 24, convert_tensor_scatter, NULL},
    {0},
};
