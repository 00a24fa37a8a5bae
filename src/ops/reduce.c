/* Reductions. The axes None are all of them, and [] are none. */
#include "ops/elementwise.h"
#include "ops/shapes.h"

static tn_node reduced_type(tn_ctx *cx, tn_node call, unsigned axes, tn_dtype element) {
    tn_node x = call->at[0];
    tn_shape shape = {0};
    for (int i = 0; i < tn_rank(x); i++) {
        if (!tn_has_axis(axes, i))
            tn_add_axis(cx, &shape, tn_dim(x, i));
        else if (tn_arg(cx, call, "keepdims")->imm.i)
            tn_add_axis(cx, &shape, tn_int(cx, 1));
    }
    return tn_result_type(cx, element, &shape);
}

static unsigned reduced_axes(tn_ctx *cx, tn_node call) { return tn_axis_set(cx, call->at[1], tn_rank(call->at[0])); }

static tn_node infer_reduction(tn_graph *graph, tn_node call) {
    return reduced_type(graph->cx, call, reduced_axes(graph->cx, call), call->at[0]->dtype);
}

static tn_node reduction_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node x = call->at[0], at[TN_MAX_RANK];
    unsigned reduced = reduced_axes(cx, call);
    bool keeps_axes = tn_rank(call) == tn_rank(x);
    tn_shape axes = {0};
    for (int i = 0; i < tn_rank(x); i++) {
        if (tn_has_axis(reduced, i))
            tn_add_axis(cx, &axes, at[i] = tn_index_var(cx, "k", tn_dim(x, i)));
        else
            at[i] = index[keeps_axes ? i : i - axes.count];
    }
    tn_kind combine = (tn_kind)tn_op_of(call)->variant;
    if (tn_is_bool(x->dtype)) combine = combine == TN_MAX ? TN_OR : TN_AND;
    return tn_reduce(cx, combine, tn_load(cx, x, at), axes.at, axes.count);
}

#define REDUCTION(name, elements, ...)                                                                          \
    const tn_op tn_op_##name = {.signature =                                                                    \
                                    #name "(x: " elements "tensor, axis: ints = None, keepdims: bool = False)", \
                                .infer = infer_reduction,                                                       \
                                __VA_ARGS__}

REDUCTION(sum, "number ", .element = reduction_at, .variant = TN_ADD);
REDUCTION(prod, "number ", .element = reduction_at, .variant = TN_MUL);
REDUCTION(max, "", .element = reduction_at, .variant = TN_MAX);
REDUCTION(min, "", .element = reduction_at, .variant = TN_MIN);

static tn_node convert(tn_graph *graph, tn_node x, tn_dtype type) {
    return TN_EMIT(graph, astype, x, tn_string(graph->cx, tn_dtype_name(graph->cx, type)));
}

static tn_node expand_mean(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], count = tn_int(cx, 1);
    for (int i = 0; i < tn_rank(x); i++)
        if (tn_has_axis(reduced_axes(cx, call), i)) count = tn_mul(cx, count, tn_dim(x, i));
    /* The sum of narrow integers may overflow though their mean cannot. */
    tn_dtype wide = tn_is_float(x->dtype) ? x->dtype : (tn_dtype){x->dtype.code, 64, 1};
    tn_node sum = TN_EMIT(graph, sum, convert(graph, x, wide), call->at[1], call->at[2]);
    return convert(graph, TN_EMIT(graph, divide, sum, tn_scalar_tensor(cx, tn_cast(cx, wide, count))), x->dtype);
}

REDUCTION(mean, "number ", .expand = expand_mean);

/* argmax and argmin. As in NumPy, a NaN beats every number. */

static tn_node infer_search(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0];
    int axis = tn_axis(cx, call->at[1], tn_rank(x));
    tn_require(graph, tn_lt(cx, tn_int(cx, 0), tn_dim(x, axis)), "%s cannot search axis %d of %s, which is empty",
               tn_op_name(cx, call), axis, tn_format_shape(cx, x->type));
    return reduced_type(cx, call, 1U << axis, TN_I64);
}

static tn_node expand_search(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], axes = TN_LIST_OF(cx, call->at[1]);
    int axis = tn_axis(cx, call->at[1], tn_rank(x));
    bool wants_last = tn_arg(cx, call, "select_last_index")->imm.i;
    const tn_op *extreme = tn_op_of(call) == &tn_op_argmax ? &tn_op_max : &tn_op_min;
    tn_node found = TN_EMIT(graph, equal, x, tn_emit(graph, extreme, TN_NODES_OF(x, axes, tn_bool(cx, true))));
    if (tn_is_float(x->dtype)) found = TN_EMIT(graph, logical_or, found, TN_EMIT(graph, isnan, x));
    tn_node positions = tn_along_axis(graph, TN_EMIT(graph, arange, tn_int(cx, 0), tn_dim(x, axis)), axis, tn_rank(x));
    tn_node never = tn_scalar_tensor(cx, tn_int(cx, wants_last ? 0 : TN_SIZE_LIMIT));
    tn_node candidates = TN_EMIT(graph, where, found, positions, never);
    return tn_emit(graph, wants_last ? &tn_op_max : &tn_op_min, TN_NODES_OF(candidates, axes, call->at[2]));
}

#define SEARCH(name)                                                                                                 \
    const tn_op tn_op_##name = {                                                                                     \
        .signature = #name "(x: number tensor, axis: int, keepdims: bool = False, select_last_index: bool = False)", \
        .infer = infer_search,                                                                                       \
        .expand = expand_search}

SEARCH(argmax);
SEARCH(argmin);
