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
    tn_require_one_dtype(cx, call);
    tn_window window = window_of(cx, call);
    tn_node channels = tn_mul(cx, tn_dim(weight, 1), require_groups(graph, call));
    tn_require(graph, tn_eq(cx, tn_dim(data, 1), channels), "%s with the weight %s needs %s channels, but got %s",
               tn_op_name(cx, call), tn_format_shape(cx, weight->type), tn_format_extent(cx, channels),
               tn_format_shape(cx, data->type));
    tn_shape shape = {{tn_dim(data, 0), tn_dim(weight, 0)}, 2};
    tn_add_window_places(graph, call, &window, &shape);
    return tn_result_type(cx, data->dtype, &shape);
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
    tn_node product = tn_mul(cx, tn_load(cx, data, in_data.at), tn_load(cx, weight, in_weight.at));
    return tn_reduce(cx, TN_ADD, product, in_weight.at + 1, in_weight.count - 1);
}

static tn_node expand_conv(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_window window = window_of(cx, call);
    if (!tn_window_is_padded(&window)) return NULL;
    return tn_emit(graph, tn_op_of(call),
                   TN_NODES_OF(tn_pad_for_window(graph, call->at[0], &window, NULL), call->at[1],
                               tn_arg(cx, call, "strides"), NULL, tn_arg(cx, call, "dilation"),
                               tn_arg(cx, call, "groups")));
}

#define CONV(rank)                                                                                                    \
    const tn_op tn_op_conv##rank##d = {.signature = "nn.conv" #rank                                                   \
                                                    "d(data: number tensor, weight: number tensor, " TN_WINDOW_PARAMS \
                                                    ", groups: int = 1)",                                             \
                                       .infer = infer_conv,                                                           \
                                       .element = conv_at,                                                            \
                                       .expand = expand_conv,                                                         \
                                       .variant = rank}

CONV(1);
CONV(2);
CONV(3);

/* Transposed, the weight is [input channels, output channels of one group, window...]. It is the plain convolution,
 * with the window reversed, of the data spread out with zeros. */

/* The window of that plain convolution, on data in which stride - 1 zeros follow each element. */
static tn_window plain_window(tn_ctx *cx, tn_node call) {
    tn_window window = window_of(cx, call);
    for (int i = 0; i < window.count; i++) {
        tn_window_axis *axis = &window.at[i];
        tn_node span = tn_window_span(cx, axis), extra = tn_spatial_arg(cx, call, "output_padding", i);
        axis->extent = tn_mul(cx, axis->extent, axis->stride);
        axis->before = tn_sub(cx, tn_plus(cx, span, -1), axis->before);
        axis->after = tn_sub(cx, tn_add(cx, span, extra), tn_add(cx, axis->after, axis->stride));
        axis->stride = tn_int(cx, 1);
    }
    return window;
}

static tn_node infer_conv_transpose(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], weight = call->at[1];
    tn_require_one_dtype(cx, call);
    tn_window window = plain_window(cx, call);
    tn_require_same_extent(graph, call, data, 1, weight, 0);
    tn_shape shape = {{tn_dim(data, 0), tn_mul(cx, tn_dim(weight, 1), require_groups(graph, call))}, 2};
    TN_EACH (axis, window) tn_add_axis(cx, &shape, tn_require_extent(graph, call, tn_window_places(cx, axis)));
    return tn_result_type(cx, data->dtype, &shape);
}

static tn_node spread_data(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], zero = tn_int(cx, 0);
    tn_window window = window_of(cx, call);
    tn_shape split = tn_shape_from(cx, data->type->at, 2), merged = split, widths = {{zero, zero, zero, zero}, 4};
    TN_EACH (axis, window) {
        tn_extend(cx, &split, TN_NODES_OF(axis->extent, tn_int(cx, 1)));
        tn_extend(cx, &widths, TN_NODES_OF(zero, zero, zero, tn_plus(cx, axis->stride, -1)));
        tn_add_axis(cx, &merged, tn_mul(cx, axis->extent, axis->stride));
    }
    tn_node spread = TN_EMIT(graph, pad, tn_reshape(graph, data, &split), tn_list(cx, widths.at, widths.count));
    return tn_reshape(graph, spread, &merged);
}

static tn_node plain_weight(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node weight = call->at[1], groups = tn_arg(cx, call, "groups"), taps = tn_int(cx, 1);
    tn_node inputs = tn_floor_div(cx, tn_dim(weight, 0), groups), outputs = tn_dim(weight, 1);
    tn_shape shape = tn_extents(cx, weight);
    for (int i = 2; i < shape.count; i++) taps = tn_mul(cx, taps, shape.at[i]);
    tn_node grouped = TN_EMIT(graph, reshape, weight, TN_LIST_OF(cx, groups, inputs, outputs, taps));
    tn_node reversed = TN_EMIT(graph, strided_slice, grouped, TN_INTS(cx, 3), TN_INTS(cx, INT64_MAX),
                               TN_INTS(cx, INT64_MIN), TN_INTS(cx, -1));
    shape.at[0] = tn_mul(cx, groups, outputs);
    shape.at[1] = inputs;
    return tn_reshape(graph, TN_EMIT(graph, permute_dims, reversed, TN_INTS(cx, 0, 2, 1, 3)), &shape);
}

static tn_node expand_conv_transpose(tn_graph *graph, tn_node call) {
    static const tn_op *const plain[] = {&tn_op_conv1d, &tn_op_conv2d, &tn_op_conv3d};
    tn_ctx *cx = graph->cx;
    tn_window window = plain_window(cx, call);
    tn_node data = tn_pad_for_window(graph, spread_data(graph, call), &window, NULL),
            weight = plain_weight(graph, call);
    return tn_emit(graph, plain[window.count - 1],
                   TN_NODES_OF(data, weight, NULL, NULL, tn_arg(cx, call, "dilation"), tn_arg(cx, call, "groups")));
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
