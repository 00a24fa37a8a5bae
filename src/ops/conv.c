/* Convolution of [batch, channels, spatial...]. Padding is an operator of its own, so the sum has no conditions. */
#include "ops/elementwise.h"
#include "ops/window.h"

static tn_window window_of(tn_ctx *cx, tn_node call) {
    int rank = tn_op_of(call)->variant + 2;
    tn_require_rank(cx, call, call->at[1], rank, rank);
    return tn_window_of(cx, call, call->at[1]->type->at + 2);
}

/* The number of groups, which must divide the weight's first extent. */
static tn_node require_groups(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node weight = call->at[1], groups = tn_arg(cx, call, "groups");
    long long count = tn_known_int(cx, groups, "the number of groups");
    if (count < 1 || count > INT32_MAX)
        tn_fail(cx, "the number of groups must be from 1 to 2^31 - 1, but is %lld", count);
    tn_require(graph, tn_eq(cx, tn_floor_mod(cx, tn_dim(weight, 0), groups), tn_int(cx, 0)),
               "%s cannot split the weight %s into %lld groups", tn_op_name(cx, call),
               tn_format_shape(cx, weight->type), count);
    return groups;
}

/* The weight is [output channels, input channels of one group, window...]. */

static tn_node infer_conv(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], weight = call->at[1];
    if (!tn_arg(cx, call, "out_dtype")) tn_require_one_dtype(cx, call);
    tn_window window = window_of(cx, call);
    tn_node channels = tn_mul(cx, tn_dim(weight, 1), require_groups(graph, call));
    tn_require(graph, tn_eq(cx, tn_dim(data, 1), channels), "%s with the weight %s needs %s channels, but got %s",
               tn_op_name(cx, call), tn_format_shape(cx, weight->type), tn_format_extent(cx, channels),
               tn_format_shape(cx, data->type));
    tn_shape shape = {{tn_dim(data, 0), tn_dim(weight, 0)}, 2};
    tn_add_window_places(graph, call, &window, &shape);
    return tn_result_type(cx, tn_out_dtype(cx, call), &shape);
}

static tn_node conv_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node data = call->at[0], weight = call->at[1], groups = tn_arg(cx, call, "groups");
    tn_node within_group = tn_index_var(cx, "channel", tn_dim(weight, 1)), channel = within_group;
    if (!tn_is_int(groups, 1)) {
        tn_node group = tn_floor_div(cx, index[1], tn_floor_div(cx, tn_dim(weight, 0), groups));
        channel = tn_add(cx, tn_mul(cx, group, tn_dim(weight, 1)), within_group);
    }
    tn_window window = window_of(cx, call);
    tn_shape in_data = {{index[0], channel}, 2}, in_weight = {{index[1], within_group}, 2};
    tn_add_window_taps(cx, &window, index + 2, &in_weight, &in_data);
    tn_node element = tn_cast(cx, call->dtype, tn_load(cx, data, in_data.at));
    tn_node product = tn_mul(cx, element, tn_cast(cx, call->dtype, tn_load(cx, weight, in_weight.at)));
    return tn_reduce(cx, TN_ADD, product, in_weight.at + 1, in_weight.count - 1);
}

static tn_node expand_conv(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_window window = window_of(cx, call);
    if (!tn_window_is_padded(&window)) return NULL;
    return tn_emit(graph, tn_op_of(call),
                   TN_NODES_OF(tn_pad_for_window(graph, call->at[0], &window, NULL), call->at[1],
                               tn_arg(cx, call, "strides"), NULL, tn_arg(cx, call, "dilation"),
                               tn_arg(cx, call, "groups"), tn_arg(cx, call, "out_dtype")));
}

#define CONV(rank)                                                                                                    \
    const tn_op tn_op_conv##rank##d = {.signature = "nn.conv" #rank                                                   \
                                                    "d(data: number tensor, weight: number tensor, " TN_WINDOW_PARAMS \
                                                    ", groups: int = 1, out_dtype: str = None)",                      \
                                       .infer = infer_conv,                                                           \
                                       .element = conv_at,                                                            \
                                       .expand = expand_conv,                                                         \
                                       .variant = rank}

CONV(1);
CONV(2);
CONV(3);

/* Transposed, the weight is [input channels, output channels of one group, window...]. Neither way of expanding it
 * multiplies by an inserted zero, which would waste time and spread a NaN. */

static tn_node transposed_extent(tn_ctx *cx, tn_node call, const tn_window *window, int i) {
    const tn_window_axis *axis = &window->at[i];
    tn_node covered = tn_add(cx, tn_mul(cx, tn_plus(cx, axis->extent, -1), axis->stride), tn_window_span(cx, axis));
    tn_node extra = tn_spatial_arg(cx, call, "output_padding", i);
    return tn_sub(cx, tn_add(cx, covered, extra), tn_add(cx, axis->before, axis->after));
}

static tn_node infer_conv_transpose(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], weight = call->at[1];
    tn_require_one_dtype(cx, call);
    tn_window window = window_of(cx, call);
    tn_require_same_extent(graph, call, data, 1, weight, 0);
    tn_shape shape = {{tn_dim(data, 0), tn_mul(cx, tn_dim(weight, 1), require_groups(graph, call))}, 2};
    for (int i = 0; i < window.count; i++)
        tn_add_axis(cx, &shape, tn_require_extent(graph, call, transposed_extent(cx, call, &window, i)));
    return tn_result_type(cx, data->dtype, &shape);
}

/* Every product of a place and a tap, and then the sums of those that land together. */
static tn_node by_overlapping(tn_graph *graph, tn_node call, tn_window window) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], weight = call->at[1], groups = tn_arg(cx, call, "groups"), batch = tn_dim(data, 0);
    tn_node places = tn_int(cx, 1), taps = places, sizes[3], strides[3], dilations[3], padding[6];
    for (int i = 0; i < window.count; i++) {
        const tn_window_axis *axis = &window.at[i];
        places = tn_mul(cx, places, axis->extent);
        taps = tn_mul(cx, taps, axis->size);
        sizes[i] = axis->size, strides[i] = axis->stride, dilations[i] = axis->dilation, padding[i] = axis->before;
        padding[window.count + i] = tn_sub(cx, axis->after, tn_spatial_arg(cx, call, "output_padding", i));
    }
    tn_node channels = tn_floor_div(cx, tn_dim(weight, 0), groups);
    data = TN_EMIT(graph, reshape, data, TN_LIST_OF(cx, batch, groups, channels, places));
    weight = TN_EMIT(graph, reshape, weight, TN_LIST_OF(cx, groups, channels, tn_dim(weight, 1), taps));
    /* Output channels come after the taps, so that both kernels can have them in their lanes. */
    tn_node outputs = tn_dim(weight, 2);
    weight = TN_EMIT(graph, permute_dims, weight, TN_INTS(cx, 0, 1, 3, 2));
    weight = TN_EMIT(graph, reshape, weight, TN_LIST_OF(cx, groups, channels, tn_mul(cx, taps, outputs)));
    tn_node products = TN_EMIT(graph, einsum, TN_LIST_OF(cx, data, weight), tn_string(cx, "ngcp,gco->ngpo"));
    products = TN_EMIT(graph, reshape, products, TN_LIST_OF(cx, batch, groups, places, taps, outputs));
    products = TN_EMIT(graph, permute_dims, products, TN_INTS(cx, 0, 1, 4, 3, 2));
    products = TN_EMIT(graph, reshape, products, TN_LIST_OF(cx, batch, tn_mul(cx, tn_dim(call, 1), taps), places));
    return TN_EMIT(graph, col2im, products, tn_list(cx, call->type->at + 2, window.count),
                   tn_list(cx, sizes, window.count), tn_list(cx, strides, window.count),
                   tn_list(cx, padding, 2 * window.count), tn_list(cx, dilations, window.count));
}

/* The results whose positions have the same remainder by the stride, their phase, use the same taps. So it is one plain
 * convolution, with a copy of each output channel for each phase, and then a view that interleaves them. */
static tn_node by_phases(tn_graph *graph, tn_node call, tn_window window) {
    static const tn_op *const plain[] = {&tn_op_conv1d, &tn_op_conv2d, &tn_op_conv3d};
    tn_ctx *cx = graph->cx;
    tn_node steps[3], dilations[3], skipped[3], groups = tn_arg(cx, call, "groups");
    for (int i = 0; i < window.count; i++) steps[i] = window.at[i].stride, dilations[i] = window.at[i].dilation;
    tn_node strides = tn_list(cx, steps, window.count);
    tn_node weight = TN_EMIT(graph, split_phases, call->at[1], strides, groups);
    for (int i = 0; i < window.count; i++) {
        tn_window_axis *axis = &window.at[i];
        tn_node first = tn_floor_div(cx, axis->before, axis->stride);
        tn_node end = tn_ceil_div(cx, tn_add(cx, axis->before, tn_dim(call, 2 + i)), axis->stride);
        skipped[i] = tn_floor_mod(cx, axis->before, axis->stride);
        axis->before = tn_sub(cx, tn_mul(cx, tn_plus(cx, tn_dim(weight, 2 + i), -1), dilations[i]), first);
        axis->after = tn_sub(cx, end, axis->extent);
    }
    tn_node phases = tn_emit(graph, plain[window.count - 1],
                             TN_NODES_OF(tn_pad_for_window(graph, call->at[0], &window, NULL), weight, NULL, NULL,
                                         tn_list(cx, dilations, window.count), groups));
    return TN_EMIT(graph, join_phases, phases, strides, tn_list(cx, skipped, window.count), groups,
                   tn_shape_of(cx, call));
}

static tn_node expand_conv_transpose(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_window window = window_of(cx, call);
    TN_EACH (axis, window) {
        bool phases_match = tn_prove(cx, tn_eq(cx, tn_floor_mod(cx, axis->size, axis->stride), tn_int(cx, 0)));
        if (!phases_match || (!tn_is_int(axis->stride, 1) && !tn_is_int(axis->dilation, 1)))
            return by_overlapping(graph, call, window);
    }
    return by_phases(graph, call, window);
}

#define CONV_TRANSPOSE(rank)                                                                                    \
    const tn_op tn_op_conv##rank##d_transpose = {                                                               \
        .signature = "nn.conv" #rank "d_transpose(data: number tensor, weight: number tensor, " TN_WINDOW_STEPS \
                     ", output_padding: ints = [0], dilation: ints = [1], groups: int = 1)",                    \
        .infer = infer_conv_transpose,                                                                          \
        .expand = expand_conv_transpose,                                                                        \
        .variant = rank}

CONV_TRANSPOSE(1);
CONV_TRANSPOSE(2);
CONV_TRANSPOSE(3);
