/* Pooling of [batch, channels, spatial...]. Padding is an operator of its own, so the reduction has no conditions. */
#include "ops/elementwise.h"
#include "ops/window.h"

static tn_window stated_window(tn_ctx *cx, tn_node call) {
    tn_node sizes[3];
    for (int i = 0; i < tn_op_of(call)->variant; i++) sizes[i] = tn_spatial_arg(cx, call, "pool_size", i);
    return tn_window_of(cx, call, sizes);
}

/* ceil_mode adds a last window that hangs over the end, but never one that starts past the data. */
static void pad_for_ceil_mode(tn_ctx *cx, tn_window_axis *axis) {
    tn_window_axis stretched = *axis;
    stretched.after = tn_plus(cx, tn_add(cx, axis->after, axis->stride), -1);
    tn_node data_end = tn_add(cx, axis->before, axis->extent);
    tn_node places =
        tn_simplify(cx, tn_min(cx, tn_window_places(cx, &stretched), tn_ceil_div(cx, data_end, axis->stride)));
    if (places == tn_window_places(cx, axis)) return;
    tn_node end = tn_add(cx, tn_mul(cx, tn_plus(cx, places, -1), axis->stride), tn_window_span(cx, axis));
    axis->after = tn_simplify(cx, tn_sub(cx, end, data_end));
}

static tn_window window_of(tn_ctx *cx, tn_node call) {
    tn_window window = stated_window(cx, call);
    if (tn_arg(cx, call, "ceil_mode")->imm.i)
        TN_EACH (axis, window) pad_for_ceil_mode(cx, axis);
    return window;
}

static tn_node infer_pool(tn_graph *graph, tn_node call) {
    tn_window window = window_of(graph->cx, call);
    tn_shape shape = tn_shape_from(graph->cx, call->at[0]->type->at, 2);
    tn_add_window_places(graph, call, &window, &shape);
    return tn_result_type(graph->cx, call->at[0]->dtype, &shape);
}

static tn_node pool_at(tn_ctx *cx, tn_node call, const tn_node *index, tn_kind combine) {
    tn_window window = stated_window(cx, call);
    tn_shape taps = {0}, at = tn_shape_from(cx, index, 2);
    tn_add_window_taps(cx, &window, index + 2, &taps, &at);
    return tn_reduce(cx, combine, tn_load(cx, call->at[0], at.at), taps.at, taps.count);
}

/* The operator `op` on data that is already padded, with the call's other window arguments. */
static tn_node pool_padded(tn_graph *graph, const tn_op *op, tn_node call, tn_node data) {
    tn_ctx *cx = graph->cx;
    return tn_emit(graph, op,
                   TN_NODES_OF(data, tn_arg(cx, call, "pool_size"), tn_arg(cx, call, "strides"), NULL,
                               tn_arg(cx, call, "dilation")));
}

static tn_node expand_pool(tn_graph *graph, tn_node call, tn_kind combine) {
    tn_ctx *cx = graph->cx;
    tn_window window = window_of(cx, call);
    if (!tn_window_is_padded(&window)) return NULL;
    tn_node identity = tn_scalar_tensor(cx, tn_literal(cx, call->dtype, tn_scalar_identity(combine, call->dtype)));
    return pool_padded(graph, tn_op_of(call), call, tn_pad_for_window(graph, call->at[0], &window, identity));
}

static tn_node max_pool_at(tn_ctx *cx, tn_node call, const tn_node *index) { return pool_at(cx, call, index, TN_MAX); }
static tn_node sum_pool_at(tn_ctx *cx, tn_node call, const tn_node *index) { return pool_at(cx, call, index, TN_ADD); }
static tn_node expand_max_pool(tn_graph *graph, tn_node call) { return expand_pool(graph, call, TN_MAX); }
static tn_node expand_sum_pool(tn_graph *graph, tn_node call) { return expand_pool(graph, call, TN_ADD); }

/* How many elements each window averages: the sum of a window over ones, or one number if that is always the same. */
static tn_node window_counts(tn_graph *graph, const tn_op *sum_pool, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_window stated = stated_window(cx, call), uncounted = window_of(cx, call);
    tn_node whole = tn_int(cx, 1);
    tn_shape counted = {{whole, whole}, 2};
    for (int i = 0; i < stated.count; i++) {
        tn_window_axis *axis = &uncounted.at[i];
        if (tn_arg(cx, call, "count_include_pad")->imm.i) {
            axis->extent = tn_add(cx, axis->extent, tn_add(cx, axis->before, stated.at[i].after));
            axis->before = tn_int(cx, 0);
            /* PyTorch leaves out what ceil_mode overhangs. It has no dilated pool, and there ONNX counts it. */
            tn_node overhang = tn_simplify(cx, tn_sub(cx, axis->after, stated.at[i].after));
            axis->after = tn_is_int(axis->dilation, 1) ? overhang : tn_int(cx, 0);
            axis->extent = tn_simplify(cx, tn_add(cx, axis->extent, tn_sub(cx, overhang, axis->after)));
        }
        tn_add_axis(cx, &counted, axis->extent);
        whole = tn_mul(cx, whole, axis->size);
    }
    if (!tn_window_is_padded(&uncounted)) return tn_scalar_tensor(cx, tn_cast(cx, call->dtype, whole));
    tn_node ones = TN_EMIT(graph, full, tn_list(cx, counted.at, counted.count), tn_number_like(cx, call, 1));
    return pool_padded(graph, sum_pool, call, tn_pad_for_window(graph, ones, &uncounted, NULL));
}

static tn_node expand_avg_pool(tn_graph *graph, tn_node call) {
    static const tn_op *const sum_pools[] = {&tn_op_sum_pool1d, &tn_op_sum_pool2d, &tn_op_sum_pool3d};
    const tn_op *sum_pool = sum_pools[tn_op_of(call)->variant - 1];
    tn_node scale = TN_EMIT(graph, reciprocal, window_counts(graph, sum_pool, call));
    return TN_EMIT(graph, multiply, tn_emit(graph, sum_pool, call->at, call->count - 1), scale);
}

static tn_node infer_argmax_pool(tn_graph *graph, tn_node call) {
    tn_node type = infer_pool(graph, call), maxima = tn_arg(graph->cx, call, "maxima");
    if (!maxima || maxima->type != type)
        tn_fail(graph->cx, "%s needs the maxima of its windows", tn_op_name(graph->cx, call));
    return tn_tensor_type(graph->cx, TN_I64, type->at, type->count);
}

/* The first row-major position in the data at which a window has its maximum, or a NaN. */
static tn_node argmax_pool_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_window window = stated_window(cx, call);
    tn_shape taps = {0}, at = tn_shape_from(cx, index, 2);
    tn_add_window_taps(cx, &window, index + 2, &taps, &at);
    tn_node data = call->at[0], inside = tn_bool(cx, true), nowhere = tn_int(cx, INT64_MAX);
    for (int i = 0; i < window.count; i++) {
        tn_node position = at.at[2 + i] = tn_sub(cx, at.at[2 + i], window.at[i].before);
        inside = tn_and(cx, inside,
                        tn_and(cx, tn_le(cx, tn_int(cx, 0), position), tn_lt(cx, position, window.at[i].extent)));
    }
    tn_node x = tn_load(cx, data, at.at), found = tn_eq(cx, x, tn_load(cx, tn_arg(cx, call, "maxima"), index));
    tn_node candidate = tn_select(cx, tn_or(cx, found, tn_ne(cx, x, x)), tn_flat_index(cx, data->type, at.at), nowhere);
    return tn_reduce(cx, TN_MIN, tn_if_then_else(cx, inside, candidate, nowhere), taps.at, taps.count);
}

#define POOL(name, rank, elements, more_params, ...)                                                \
    const tn_op tn_op_##name##rank##d = {.signature = "nn." #name #rank "d(data: " elements         \
                                                      " tensor, pool_size: ints, " TN_WINDOW_PARAMS \
                                                      ", ceil_mode: bool = False" more_params ")",  \
                                         .variant = rank,                                           \
                                         __VA_ARGS__}

#define POOLS(rank)                                                                                             \
    POOL(max_pool, rank, "number", "", .infer = infer_pool, .element = max_pool_at, .expand = expand_max_pool); \
    POOL(sum_pool, rank, "number", "", .infer = infer_pool, .element = sum_pool_at, .expand = expand_sum_pool); \
    POOL(argmax_pool, rank, "number", ", maxima: tensor = None", .infer = infer_argmax_pool,                    \
         .element = argmax_pool_at);                                                                            \
    POOL(avg_pool, rank, "float", ", count_include_pad: bool = False", .infer = infer_pool, .expand = expand_avg_pool)

POOLS(1);
POOLS(2);
POOLS(3);
