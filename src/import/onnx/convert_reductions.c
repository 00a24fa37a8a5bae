/* Operators that combine elements along axes. */
#include "import/onnx/axes.h"

typedef struct {
    tn_node x, axes; /* NULL for all */
    tn_node keep;
    tn_node shape; /* of the result if the axes come from data, so that `x` was reshaped to put them in known places */
} reduction;

static reduction read_reduction(tn_onnx_call *c, tn_node x, int axes_moved) {
    tn_ctx *cx = c->cx;
    tn_node axes = tn_onnx_optional_list(c, "axes", 1, axes_moved);
    bool empty_means_none = c->opset >= axes_moved && tn_onnx_flag(c, "noop_with_empty_axes", false);
    bool keep = tn_onnx_flag(c, "keepdims", true);
    if (!axes || !axes->count) axes = empty_means_none ? tn_list(cx, NULL, 0) : NULL;
    if (!axes || tn_onnx_all_known(axes)) return (reduction){x, axes, tn_bool(cx, keep), NULL};
    axes = tn_onnx_checked_axes(c, axes, tn_rank(x));
    if (axes->count == tn_rank(x)) return (reduction){x, NULL, tn_bool(cx, keep), NULL};
    tn_node shape = tn_onnx_shape_without(c, x, axes, keep), isolated = tn_onnx_isolate_axes(c, x, axes);
    tn_shape odd = {0};
    for (int i = 0; i < axes->count; i++) tn_add_axis(cx, &odd, tn_int(cx, 2 * i + 1));
    return (reduction){isolated, tn_list(cx, odd.at, odd.count), tn_bool(cx, false), shape};
}

static tn_node in_final_shape(tn_onnx_call *c, reduction r, tn_node y) {
    return r.shape ? EMIT(reshape, y, r.shape) : y;
}

static tn_node reduce(tn_onnx_call *c, const tn_op *op, tn_node x, int axes_moved) {
    reduction r = read_reduction(c, x, axes_moved);
    return in_final_shape(c, r, tn_emit(c->graph, op, TN_NODES_OF(r.x, r.axes, r.keep)));
}

static tn_node convert_reduce(tn_onnx_call *c) { return reduce(c, c->op, tn_onnx_input(c, 0), 18); }
static tn_node convert_reduce_sum(tn_onnx_call *c) { return reduce(c, &tn_op_sum, tn_onnx_input(c, 0), 13); }

/* The sum of the row's operator applied to each element. */
static tn_node convert_reduce_sum_of(tn_onnx_call *c) {
    return reduce(c, &tn_op_sum, tn_emit(c->graph, c->op, TN_NODES_OF(tn_onnx_input(c, 0))), 18);
}

/* Roots and logarithms of integers are taken in float64, and truncated. */
static tn_node real_input(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    return tn_is_float(x->dtype) ? x : tn_onnx_cast(c, x, TN_F64);
}

static tn_node as_input_type(tn_onnx_call *c, tn_node y) { return tn_onnx_cast(c, y, tn_onnx_input(c, 0)->dtype); }

static tn_node convert_reduce_l2(tn_onnx_call *c) {
    return as_input_type(c, EMIT(sqrt, reduce(c, &tn_op_sum, EMIT(square, real_input(c)), 18)));
}

static tn_node convert_reduce_log_sum(tn_onnx_call *c) {
    return as_input_type(c, EMIT(log, reduce(c, &tn_op_sum, real_input(c), 18)));
}

static tn_node convert_reduce_log_sum_exp(tn_onnx_call *c) {
    reduction r = read_reduction(c, real_input(c), 18);
    tn_node x = r.x, peak = EMIT(max, x, r.axes, tn_bool(c->cx, true));
    tn_node shift = EMIT(where, EMIT(isfinite, peak), peak, tn_number_like(c->cx, x, 0));
    tn_node logarithm = EMIT(log, EMIT(sum, EMIT(exp, EMIT(subtract, x, shift)), r.axes, r.keep));
    return as_input_type(
        c, in_final_shape(c, r, EMIT(add, logarithm, EMIT(reshape, shift, tn_shape_of(c->cx, logarithm)))));
}

static tn_node convert_arg_reduce(tn_onnx_call *c) {
    tn_node axis = tn_int(c->cx, tn_onnx_int(c, "axis", 0)), keep = tn_bool(c->cx, tn_onnx_flag(c, "keepdims", true));
    tn_node last = tn_bool(c->cx, c->opset >= 12 && tn_onnx_flag(c, "select_last_index", false));
    return tn_emit(c->graph, c->op, TN_NODES_OF(tn_onnx_input(c, 0), axis, keep, last));
}

static tn_node convert_cumulative(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), axis = tn_onnx_list(c, "axis", 1, 0);
    tn_node exclusive = tn_bool(cx, tn_onnx_flag(c, "exclusive", false));
    tn_node reverse = tn_bool(cx, tn_onnx_flag(c, "reverse", false));
    tn_onnx_check_length(c, axis, "axis", 1);
    axis = tn_onnx_checked_axes(c, axis, tn_rank(x));
    if (tn_onnx_all_known(axis)) return tn_emit(c->graph, c->op, TN_NODES_OF(x, axis->at[0], exclusive, reverse));
    tn_node isolated = tn_onnx_isolate_axes(c, x, axis);
    tn_node totals = tn_emit(c->graph, c->op, TN_NODES_OF(isolated, tn_int(cx, 1), exclusive, reverse));
    return EMIT(reshape, totals, tn_shape_of(cx, x));
}

static tn_node convert_log_cum_sum_exp(tn_onnx_call *c) {
    return EMIT(logcumsumexp, tn_onnx_input(c, 0), tn_int(c->cx, tn_onnx_int(c, "axis", 0)));
}

const tn_onnx_operator tn_onnx_reductions[] = {
    {"ArgMax", 1, convert_arg_reduce, &tn_op_argmax},
    {"ArgMin", 1, convert_arg_reduce, &tn_op_argmin},
    {"CumProd", 26, convert_cumulative, &tn_op_cumprod},
    {"CumSum", 11, convert_cumulative, &tn_op_cumsum},
    {"LogCumSumExp", 29, convert_log_cum_sum_exp, NULL},
    {"ReduceL1", 1, convert_reduce_sum_of, &tn_op_abs},
    {"ReduceL2", 1, convert_reduce_l2, NULL},
    {"ReduceLogSum", 1, convert_reduce_log_sum, NULL},
    {"ReduceLogSumExp", 1, convert_reduce_log_sum_exp, NULL},
    {"ReduceMax", 1, convert_reduce, &tn_op_max},
    {"ReduceMean", 1, convert_reduce, &tn_op_mean},
    {"ReduceMin", 1, convert_reduce, &tn_op_min},
    {"ReduceProd", 1, convert_reduce, &tn_op_prod},
    {"ReduceSum", 1, convert_reduce_sum, NULL},
    {"ReduceSumSquare", 1, convert_reduce_sum_of, &tn_op_square},
    {0},
};
