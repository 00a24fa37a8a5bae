#include "ops/window.h"

#include "ops/elementwise.h"

tn_node tn_spatial_arg(tn_ctx *cx, tn_node call, const char *name, int axis) {
    tn_node values = tn_arg(cx, call, name);
    int rank = tn_op_of(call)->variant;
    if (values->count != 1 && values->count != rank)
        tn_fail(cx, "'%s' of %s must have a value for each of %d spatial axes, but is %s", name, tn_op_name(cx, call),
                rank, tn_format_shape(cx, values));
    return values->at[axis % values->count];
}

static tn_node positive_arg(tn_ctx *cx, tn_node call, const char *name, int axis) {
    tn_node value = tn_spatial_arg(cx, call, name, axis);
    if (value->kind != TN_INT || value->imm.i < 1 || value->imm.i > INT32_MAX)
        tn_fail(cx, "'%s' of %s must be constants from 1 to 2^31 - 1, but is %s", name, tn_op_name(cx, call),
                tn_format_shape(cx, tn_arg(cx, call, name)));
    return value;
}

tn_window tn_window_of(tn_ctx *cx, tn_node call, const tn_node *sizes) {
    tn_window window = {.count = tn_op_of(call)->variant};
    tn_node data = call->at[0], padding = tn_arg(cx, call, "padding");
    tn_require_rank(cx, call, data, window.count + 2, window.count + 2);
    bool two_sided = padding->count == 2 * window.count;
    for (int i = 0; i < window.count; i++) {
        if (sizes[i]->kind == TN_INT && (sizes[i]->imm.i < 1 || sizes[i]->imm.i > INT32_MAX))
            tn_fail(cx, "the window of %s must have sizes from 1 to 2^31 - 1, but has %lld", tn_op_name(cx, call),
                    (long long)sizes[i]->imm.i);
        tn_node before = two_sided ? padding->at[i] : tn_spatial_arg(cx, call, "padding", i);
        window.at[i] = (tn_window_axis){.extent = tn_dim(data, i + 2),
                                        .size = sizes[i],
                                        .stride = positive_arg(cx, call, "strides", i),
                                        .dilation = positive_arg(cx, call, "dilation", i),
                                        .before = before,
                                        .after = two_sided ? padding->at[window.count + i] : before};
    }
    return window;
}

tn_node tn_window_span(tn_ctx *cx, const tn_window_axis *axis) {
    return tn_plus(cx, tn_mul(cx, tn_plus(cx, axis->size, -1), axis->dilation), 1);
}

tn_node tn_window_places(tn_ctx *cx, const tn_window_axis *axis) {
    tn_node padded = tn_add(cx, axis->extent, tn_add(cx, axis->before, axis->after));
    tn_node steps = tn_floor_div(cx, tn_sub(cx, padded, tn_window_span(cx, axis)), axis->stride);
    return tn_simplify(cx, tn_plus(cx, steps, 1));
}

void tn_add_window_places(tn_graph *graph, tn_node call, const tn_window *window, tn_shape *shape) {
    tn_ctx *cx = graph->cx;
    TN_EACH (axis, *window) {
        tn_node places = tn_window_places(cx, axis);
        if (tn_bounds(cx, places).low < 0)
            tn_require(graph, tn_le(cx, tn_int(cx, 0), places), "the window of %s spans %s, too much for axis %d of %s",
                       tn_op_name(cx, call), tn_format_extent(cx, tn_window_span(cx, axis)), shape->count,
                       tn_format_shape(cx, call->at[0]->type));
        tn_add_axis(cx, shape, places);
    }
}

void tn_add_window_taps(tn_ctx *cx, const tn_window *window, const tn_node *index, tn_shape *axes, tn_shape *at) {
    for (int i = 0; i < window->count; i++) {
        const tn_window_axis *axis = &window->at[i];
        tn_node tap = tn_index_var(cx, "tap", axis->size);
        tn_add_axis(cx, axes, tap);
        tn_add_axis(cx, at, tn_add(cx, tn_mul(cx, index[i], axis->stride), tn_mul(cx, tap, axis->dilation)));
    }
}

bool tn_window_is_padded(const tn_window *window) {
    TN_EACH (axis, *window)
        if (!tn_is_int(axis->before, 0) || !tn_is_int(axis->after, 0)) return true;
    return false;
}

tn_node tn_pad_for_window(tn_graph *graph, tn_node data, const tn_window *window, tn_node fill) {
    tn_ctx *cx = graph->cx;
    tn_node zero = tn_int(cx, 0);
    tn_shape widths = {{zero, zero, zero, zero}, 4};
    TN_EACH (axis, *window) tn_extend(cx, &widths, TN_NODES_OF(axis->before, axis->after));
    return TN_EMIT(graph, pad, data, tn_list(cx, widths.at, widths.count), NULL, fill);
}
