/* Softmax and the normalisations. Each takes its statistics in two passes, which does not cancel, and divides only
 * on the reduced shape. */
#include "ops/shapes.h"

/* softmax and log_softmax */

static tn_node infer_softmax(tn_graph *graph, tn_node call) {
    tn_axis(graph->cx, call->at[1], tn_rank(call->at[0]));
    return call->at[0]->type;
}

/* The weights that are 1 are summed apart, or they would round away the others, which are all that a near-certain
 * class's logarithm consists of. */
static tn_node log_of_total(tn_graph *graph, tn_node shifted, tn_node weights, tn_node axes) {
    tn_node keep = tn_bool(graph->cx, true),
            is_greatest = TN_EMIT(graph, equal, shifted, tn_number_like(graph->cx, shifted, 0));
    tn_node ones = TN_EMIT(graph, astype, is_greatest, tn_string(graph->cx, tn_dtype_name(graph->cx, shifted->dtype)));
    tn_node rest = TN_EMIT(graph, sum, TN_EMIT(graph, subtract, weights, ones), axes, keep);
    tn_node ties = TN_EMIT(graph, subtract, TN_EMIT(graph, sum, ones, axes, keep), tn_number_like(graph->cx, ones, 1));
    return TN_EMIT(graph, log1p, TN_EMIT(graph, add, ties, rest));
}

static tn_node expand_softmax(tn_graph *graph, tn_node call) {
    tn_node x = call->at[0], axes = TN_LIST_OF(graph->cx, call->at[1]), keep = tn_bool(graph->cx, true);
    tn_node shifted = TN_EMIT(graph, subtract, x, TN_EMIT(graph, max, x, axes, keep));
    tn_node weights = TN_EMIT(graph, exp, shifted);
    if (tn_op_of(call) == &tn_op_log_softmax)
        return TN_EMIT(graph, subtract, shifted, log_of_total(graph, shifted, weights, axes));
    tn_node total = TN_EMIT(graph, sum, weights, axes, keep);
    return TN_EMIT(graph, multiply, weights, TN_EMIT(graph, reciprocal, total));
}

#define SOFTMAX(name)                                                                            \
    const tn_op tn_op_##name = {.signature = "nn." #name "(data: float tensor, axis: int = -1)", \
                                .infer = infer_softmax,                                          \
                                .expand = expand_softmax}

SOFTMAX(softmax);
SOFTMAX(log_softmax);

/* What the normalisations share. A gamma or beta of None is left out. */

static tn_node inverse_deviation(tn_graph *graph, tn_node call, tn_node variance) {
    tn_node epsilon = tn_number_like(graph->cx, variance, tn_arg(graph->cx, call, "epsilon")->imm.f);
    return TN_EMIT(graph, rsqrt, TN_EMIT(graph, add, variance, epsilon));
}

static tn_node centre(tn_graph *graph, tn_node x, tn_node axes) {
    return TN_EMIT(graph, subtract, x, TN_EMIT(graph, mean, x, axes, tn_bool(graph->cx, true)));
}

static tn_node divide_by_rms(tn_graph *graph, tn_node call, tn_node x, tn_node axes) {
    tn_node variance = TN_EMIT(graph, mean, TN_EMIT(graph, square, x), axes, tn_bool(graph->cx, true));
    return TN_EMIT(graph, multiply, x, inverse_deviation(graph, call, variance));
}

/* x * gamma + beta, from the call's arguments, which `align` makes broadcast to x. */
static tn_node scale_and_shift(tn_graph *graph, tn_node call, tn_node x,
                               tn_node (*align)(tn_graph *, tn_node, tn_node)) {
    tn_node gamma = call->at[1], beta = tn_op_of(call) == &tn_op_rms_norm ? NULL : call->at[2];
    if (gamma) x = TN_EMIT(graph, multiply, x, align(graph, call, gamma));
    return beta ? TN_EMIT(graph, add, x, align(graph, call, beta)) : x;
}

/* layer_norm and rms_norm. A parameter with an axis for each of `axes` lies along them; any other broadcasts. */

static unsigned parameter_axes(tn_ctx *cx, tn_node call, tn_node parameter) {
    tn_node axes = tn_arg(cx, call, "axes");
    int rank = tn_rank(call->at[0]);
    if (tn_rank(parameter) == axes->count) return tn_axis_set(cx, axes, rank);
    return (1U << rank) - (1U << (rank - tn_rank(parameter)));
}

static tn_node infer_layer_norm(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0];
    tn_require_one_dtype(cx, call);
    tn_axis_set(cx, tn_arg(cx, call, "axes"), tn_rank(data));
    for (int p = 1; p < call->count; p++) {
        tn_node parameter = call->at[p];
        if (!parameter || !tn_is_tensor(parameter)) continue;
        tn_require_rank(cx, call, data, tn_rank(parameter), TN_MAX_RANK);
        for (int axis = 0, own = 0; axis < tn_rank(data); axis++) {
            if (!tn_has_axis(parameter_axes(cx, call, parameter), axis)) continue;
            if (!tn_is_int(tn_dim(parameter, own), 1)) tn_require_same_extent(graph, call, data, axis, parameter, own);
            own++;
        }
    }
    return data->type;
}

static tn_node along_normalised_axes(tn_graph *graph, tn_node call, tn_node parameter) {
    tn_ctx *cx = graph->cx;
    unsigned axes = parameter_axes(cx, call, parameter);
    tn_shape shape = {0};
    for (int axis = 0, own = 0; axis < tn_rank(call); axis++) {
        if (tn_has_axis(axes, axis))
            tn_add_axis(cx, &shape, tn_is_int(tn_dim(parameter, own++), 1) ? tn_int(cx, 1) : tn_dim(call, axis));
        else if (own)
            tn_add_axis(cx, &shape, tn_int(cx, 1));
    }
    return tn_reshape(graph, parameter, &shape);
}

static tn_node expand_layer_norm(tn_graph *graph, tn_node call) {
    tn_node x = call->at[0], axes = tn_arg(graph->cx, call, "axes");
    if (tn_op_of(call) == &tn_op_layer_norm) x = centre(graph, x, axes);
    return scale_and_shift(graph, call, divide_by_rms(graph, call, x, axes), along_normalised_axes);
}

#define AFFINE "data: float tensor, gamma: tensor = None, beta: tensor = None"
#define EPSILON "epsilon: float = 0.00001"

const tn_op tn_op_layer_norm = {
    .signature = "nn.layer_norm(" AFFINE ", axes: ints = [-1], " EPSILON ")",
    .infer = infer_layer_norm,
    .expand = expand_layer_norm,
};

const tn_op tn_op_rms_norm = {
    .signature = "nn.rms_norm(data: float tensor, weight: tensor = None, axes: ints = [-1], " EPSILON ")",
    .infer = infer_layer_norm,
    .expand = expand_layer_norm,
};

/* The rest have parameters with one element for each channel. */

static tn_node infer_per_channel(tn_graph *graph, tn_node call, int axis) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0];
    tn_require_one_dtype(cx, call);
    tn_require_rank(cx, call, data, axis + 1, TN_MAX_RANK);
    for (int p = 1; p < call->count; p++) {
        if (!call->at[p] || !tn_is_tensor(call->at[p])) continue;
        tn_require_rank(cx, call, call->at[p], 1, 1);
        tn_require_same_extent(graph, call, data, axis, call->at[p], 0);
    }
    return data->type;
}

static tn_node axes_from_third(tn_ctx *cx, int rank) {
    tn_shape axes = {0};
    for (int i = 2; i < rank; i++) tn_add_axis(cx, &axes, tn_int(cx, i));
    return tn_list(cx, axes.at, axes.count);
}

static tn_node along_channels(tn_graph *graph, tn_node call, tn_node parameter) {
    return tn_along_axis(graph, parameter, 1, tn_rank(call));
}

static tn_node infer_instance_norm(tn_graph *graph, tn_node call) { return infer_per_channel(graph, call, 1); }

static tn_node expand_instance_norm(tn_graph *graph, tn_node call) {
    tn_node axes = axes_from_third(graph->cx, tn_rank(call));
    return scale_and_shift(graph, call, divide_by_rms(graph, call, centre(graph, call->at[0], axes), axes),
                           along_channels);
}

const tn_op tn_op_instance_norm = {
    .signature = "nn.instance_norm(" AFFINE ", " EPSILON ")",
    .infer = infer_instance_norm,
    .expand = expand_instance_norm,
};

static tn_node infer_group_norm(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node type = infer_per_channel(graph, call, 1), groups = tn_arg(cx, call, "num_groups"), zero = tn_int(cx, 0);
    tn_require(graph, tn_and(cx, tn_lt(cx, zero, groups), tn_eq(cx, tn_floor_mod(cx, type->at[1], groups), zero)),
               "nn.group_norm cannot split the channels of %s into %s groups", tn_format_shape(cx, type),
               tn_format_extent(cx, groups));
    return type;
}

/* For each channel, the mean over its group. Going by way of each channel's own mean suits any layout of x. */
static tn_node group_means(tn_graph *graph, tn_node call, tn_node x) {
    tn_ctx *cx = graph->cx;
    tn_node keep = tn_bool(cx, true), groups = tn_arg(cx, call, "num_groups");
    tn_node means = TN_EMIT(graph, mean, x, axes_from_third(cx, tn_rank(call)), keep);
    tn_node grouped = TN_LIST_OF(cx, tn_dim(call, 0), groups, tn_floor_div(cx, tn_dim(call, 1), groups));
    tn_node shared = TN_EMIT(graph, mean, TN_EMIT(graph, reshape, means, grouped), TN_INTS(cx, 2), keep);
    return TN_EMIT(graph, reshape, TN_EMIT(graph, broadcast_to, shared, grouped), tn_shape_of(cx, means));
}

/* The two passes centre x in different words, so that each does so for itself and nothing large is stored. */
static tn_node expand_group_norm(tn_graph *graph, tn_node call) {
    tn_node x = call->at[0], means = group_means(graph, call, x);
    tn_node variances = group_means(graph, call, TN_EMIT(graph, square, TN_EMIT(graph, subtract, means, x)));
    x = TN_EMIT(graph, multiply, TN_EMIT(graph, subtract, x, means), inverse_deviation(graph, call, variances));
    return scale_and_shift(graph, call, x, along_channels);
}

const tn_op tn_op_group_norm = {
    .signature = "nn.group_norm(" AFFINE ", num_groups: int = 1, " EPSILON ")",
    .infer = infer_group_norm,
    .expand = expand_group_norm,
};

static int channel_axis(tn_ctx *cx, tn_node call) {
    return tn_axis(cx, tn_arg(cx, call, "axis"), tn_rank(call->at[0]));
}

static tn_node infer_batch_norm(tn_graph *graph, tn_node call) {
    return infer_per_channel(graph, call, channel_axis(graph->cx, call));
}

void tn_batch_norm_terms(tn_graph *graph, tn_node call, tn_node *scale, tn_node *shift) {
    tn_ctx *cx = graph->cx;
    tn_node gamma = call->at[1], beta = call->at[2];
    tn_node factor = inverse_deviation(graph, call, tn_arg(cx, call, "moving_var"));
    if (gamma) factor = TN_EMIT(graph, multiply, factor, gamma);
    tn_node centre = TN_EMIT(graph, multiply, tn_arg(cx, call, "moving_mean"), factor);
    tn_node offset = beta ? TN_EMIT(graph, subtract, beta, centre) : TN_EMIT(graph, negative, centre);
    *scale = tn_along_axis(graph, factor, channel_axis(cx, call), tn_rank(call));
    *shift = tn_along_axis(graph, offset, channel_axis(cx, call), tn_rank(call));
}

static tn_node expand_batch_norm(tn_graph *graph, tn_node call) {
    tn_node scale, shift;
    tn_batch_norm_terms(graph, call, &scale, &shift);
    return TN_EMIT(graph, add, TN_EMIT(graph, multiply, call->at[0], scale), shift);
}

/* For inference only. */
const tn_op tn_op_batch_norm = {
    .signature = "nn.batch_norm(" AFFINE ", moving_mean: tensor, moving_var: tensor, axis: int = 1, " EPSILON ")",
    .infer = infer_batch_norm,
    .expand = expand_batch_norm,
};
