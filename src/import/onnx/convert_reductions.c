/* Operators that combine elements along axes. */
#include "import/onnx/converter.h"

typedef struct {
    tn_node axes; /* NULL for all */
    tn_node keep;
} reduction;

static reduction read_reduction(tn_onnx_call *c, int axes_moved) {
    tn_node axes = tn_onnx_optional_list(c, "axes", 1, axes_moved);
    bool empty_means_none = c->opset >= axes_moved && tn_onnx_flag(c, "noop_with_empty_axes", false);
    if (!axes || !axes->count) axes = empty_means_none ? tn_list(c->cx, NULL, 0) : NULL;
    return (reduction){axes, tn_bool(c->cx, tn_onnx_flag(c, "keepdims", true))};
}

static tn_node reduce(tn_onnx_call *c, const tn_op *op, tn_node x, int axes_moved) {
    reduction r = read_reduction(c, axes_moved);
    return tn_emit(c->graph, op, TN_NODES_OF(x, r.axes, r.keep));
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
    tn_node x = real_input(c);
    reduction r = read_reduction(c, 18);
    tn_node peak = EMIT(max, x, r.axes, tn_bool(c->cx, true));
    tn_node shift = EMIT(where, EMIT(isfinite, peak), peak, tn_number_like(c->cx, x, 0));
    tn_node logarithm = EMIT(log, EMIT(sum, EMIT(exp, EMIT(subtract, x, shift)), r.axes, r.keep));
    return as_input_type(c, EMIT(add, logarithm, EMIT(reshape, shift, tn_shape_of(c->cx, logarithm))));
}

static tn_node convert_arg_reduce(tn_onnx_call *c) {
    tn_node axis = tn_int(c->cx, tn_onnx_int(c, "axis", 0)), keep = tn_bool(c->cx, tn_onnx_flag(c, "keepdims", true));
    tn_node last = tn_bool(c->cx, c->opset >= 12 && tn_onnx_flag(c, "select_last_index", false));
    return tn_emit(c->graph, c->op, TN_NODES_OF(tn_onnx_input(c, 0), axis, keep, last));
}

static tn_node convert_cum_sum(tn_onnx_call *c) {
    tn_node axis = tn_onnx_list(c, "axis", 1, 0);
    tn_onnx_check_length(c, axis, "axis", 1);
    return EMIT(cumsum, tn_onnx_input(c, 0), axis->at[0], tn_bool(c->cx, tn_onnx_flag(c, "exclusive", false)),
                tn_bool(c->cx, tn_onnx_flag(c, "reverse", false)));
}

const tn_onnx_operator tn_onnx_reductions[] = {
    {"ArgMax", 1, convert_arg_reduce, &tn_op_argmax},
    {"ArgMin", 1, convert_arg_reduce, &tn_op_argmin},
    {"CumSum", 11, convert_cum_sum, NULL},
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
