/* Softmax and the normalisations. */
#include "import/onnx/converter.h"

static tn_node epsilon_of(tn_onnx_call *c) { return tn_float(c->cx, tn_onnx_float(c, "epsilon", 1e-5)); }

static tn_node hardmax(tn_onnx_call *c, tn_node x, int axis) {
    tn_node winner = EMIT(argmax, x, tn_int(c->cx, axis), tn_bool(c->cx, true));
    tn_node positions = tn_along_axis(c->graph, tn_onnx_iota(c, tn_dim(x, axis)), axis, tn_rank(x));
    return tn_onnx_cast(c, EMIT(equal, positions, winner), x->dtype);
}

static tn_node softmax_along(tn_onnx_call *c, tn_node x, int axis) {
    return c->op ? tn_emit(c->graph, c->op, TN_NODES_OF(x, tn_int(c->cx, axis))) : hardmax(c, x, axis);
}

/* Before opset 13, all the axes from `axis` on are taken together. */
static tn_node convert_softmax(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    int axis = tn_onnx_axis(c, "axis", c->opset >= 13 ? -1 : 1, tn_rank(x));
    if (c->opset >= 13 || axis == tn_rank(x) - 1) return softmax_along(c, x, axis);
    return EMIT(reshape, softmax_along(c, tn_onnx_as_matrix(c, x, axis), 1), tn_shape_of(c->cx, x));
}

static tn_node input_like(tn_onnx_call *c, int position, tn_node like) {
    return tn_onnx_cast(c, tn_onnx_input(c, position), like->dtype);
}

static tn_node mean_over(tn_onnx_call *c, tn_node x, tn_node axes) { return EMIT(mean, x, axes, tn_bool(c->cx, true)); }

static tn_node variance_over(tn_onnx_call *c, tn_node x, tn_node axes) {
    return mean_over(c, EMIT(square, EMIT(subtract, x, mean_over(c, x, axes))), axes);
}

/* The batch's own mean or variance. Yields the running one, as the next batch would be given it. */
static tn_node batch_statistic(tn_onnx_call *c, tn_node x, int output,
                               tn_node (*over)(tn_onnx_call *, tn_node, tn_node)) {
    int64_t axes[TN_MAX_RANK];
    for (int i = 0; i + 1 < tn_rank(x); i++) axes[i] = i ? i + 1 : 0;
    tn_node current = EMIT(reshape, over(c, x, tn_ints(c->cx, axes, tn_rank(x) - 1)), TN_LIST_OF(c->cx, tn_dim(x, 1)));
    tn_node running = tn_onnx_input(c, 2 + output);
    double momentum = tn_onnx_float(c, "momentum", 0.9);
    tn_node change = tn_onnx_scale(c, tn_onnx_cast(c, current, running->dtype), 1 - momentum);
    tn_onnx_yield(c, output, EMIT(add, tn_onnx_scale(c, running, momentum), change));
    return current;
}

/* Training mode is also how exporters standardise weights. */
static tn_node convert_batch_normalization(tn_onnx_call *c) {
    tn_onnx_ignore(c, "momentum");
    if (c->opset < 9 && !tn_onnx_flag(c, "spatial", true)) tn_fail(c->cx, "spatial=0 is not supported");
    bool training = c->opset >= 14 && tn_onnx_flag(c, "training_mode", false);
    for (int i = 1; c->opset < 14 && i < c->outputs.count; i++) training |= c->node->output.at[i] != NULL;

    tn_node given = tn_onnx_input(c, 0);
    tn_onnx_check_rank(c, given, 1, TN_MAX_RANK);
    tn_node x = tn_rank(given) == 1 ? EMIT(expand_dims, given, TN_INTS(c->cx, 1)) : given; /* one channel */
    tn_node scale = input_like(c, 1, x), bias = input_like(c, 2, x);
    tn_node mean = training ? batch_statistic(c, x, 1, mean_over) : input_like(c, 3, x);
    tn_node variance = training ? batch_statistic(c, x, 2, variance_over) : input_like(c, 4, x);
    tn_node y = EMIT(batch_norm, x, scale, bias, mean, variance, tn_int(c->cx, 1), epsilon_of(c));
    return EMIT(reshape, y, tn_shape_of(c->cx, given));
}

/* The type that statistics are reported in. They are computed in the input's, which may be wider but not narrower. */
static tn_dtype stash_type(tn_onnx_call *c, tn_node x) {
    tn_dtype type = tn_onnx_element_type(c->cx, tn_onnx_int(c, "stash_type", 1));
    if (!tn_is_float(type) || type.bits > x->dtype.bits)
        tn_fail(c->cx, "the stash_type %s is not supported for %s", tn_dtype_name(c->cx, type),
                tn_dtype_name(c->cx, x->dtype));
    return type;
}

static tn_node normalized_axes(tn_onnx_call *c, tn_node x) {
    return tn_onnx_axis_range(c->cx, tn_onnx_axis(c, "axis", -1, tn_rank(x)), tn_rank(x));
}

/* Whether a scale or bias is absent or has just the normalised axes. ONNX also lets it broadcast. */
static bool is_plain(tn_node parameter, tn_node x, tn_node axes) {
    if (!parameter) return true;
    bool plain = tn_rank(parameter) == axes->count;
    for (int i = 0; plain && i < axes->count; i++) plain = tn_dim(parameter, i) == tn_dim(x, (int)axes->at[i]->imm.i);
    return plain;
}

static tn_node convert_layer_normalization(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), scale = tn_onnx_input(c, 1), bias = tn_onnx_optional_input(c, 2);
    tn_node axes = normalized_axes(c, x), epsilon = epsilon_of(c);
    tn_dtype stash = stash_type(c, x);
    if (tn_onnx_wants(c, 1)) tn_onnx_yield(c, 1, tn_onnx_cast(c, mean_over(c, x, axes), stash));
    if (tn_onnx_wants(c, 2)) {
        tn_node variance = EMIT(add, variance_over(c, x, axes), tn_number_like(c->cx, x, epsilon->imm.f));
        tn_onnx_yield(c, 2, tn_onnx_cast(c, EMIT(rsqrt, variance), stash));
    }
    if (is_plain(scale, x, axes) && is_plain(bias, x, axes)) return EMIT(layer_norm, x, scale, bias, axes, epsilon);
    tn_node scaled = EMIT(multiply, EMIT(layer_norm, x, NULL, NULL, axes, epsilon), scale);
    return bias ? EMIT(add, scaled, bias) : scaled;
}

static tn_node convert_rms_normalization(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), scale = tn_onnx_input(c, 1), axes = normalized_axes(c, x);
    stash_type(c, x);
    if (is_plain(scale, x, axes) && tn_dtype_equal(x->dtype, scale->dtype))
        return EMIT(rms_norm, x, scale, axes, epsilon_of(c));
    return EMIT(multiply, tn_onnx_cast(c, EMIT(rms_norm, x, NULL, axes, epsilon_of(c)), scale->dtype), scale);
}

/* Before opset 21, scales and biases are given per group. */
static tn_node per_channel(tn_onnx_call *c, int position, tn_node channels, tn_node groups) {
    tn_ctx *cx = c->cx;
    tn_node parameter = tn_onnx_input(c, position);
    if (c->opset >= 21) return parameter;
    tn_node spread = TN_LIST_OF(cx, groups, tn_simplify(cx, tn_floor_div(cx, channels, groups)));
    return EMIT(reshape, EMIT(broadcast_to, tn_along_axis(c->graph, parameter, 0, 2), spread),
                TN_LIST_OF(cx, channels));
}

static tn_node convert_group_normalization(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), groups = tn_int(c->cx, tn_onnx_count(c, "num_groups"));
    tn_onnx_check_rank(c, x, 2, TN_MAX_RANK);
    if (c->opset >= 21) stash_type(c, x);
    tn_node scale = per_channel(c, 1, tn_dim(x, 1), groups), bias = per_channel(c, 2, tn_dim(x, 1), groups);
    return EMIT(group_norm, x, scale, bias, groups, epsilon_of(c));
}

static tn_node convert_mean_variance_normalization(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), axes = tn_onnx_ints(c, "axes");
    axes = !axes ? TN_INTS(c->cx, 0, 2, 3) : axes->count ? axes : NULL;
    tn_node epsilon = tn_number_like(c->cx, x, c->opset >= 29 ? tn_onnx_float(c, "epsilon", 1e-9) : 1e-9);
    tn_node deviation = EMIT(add, EMIT(sqrt, variance_over(c, x, axes)), epsilon);
    return EMIT(divide, EMIT(subtract, x, mean_over(c, x, axes)), deviation);
}

static tn_node convert_lp_normalization(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), axes = TN_INTS(c->cx, tn_onnx_int(c, "axis", -1)), keep = tn_bool(c->cx, true);
    int64_t p = tn_onnx_int(c, "p", 2);
    if (p != 1 && p != 2) tn_fail(c->cx, "its 'p' is %lld, and must be 1 or 2", (long long)p);
    tn_node norm = p == 1 ? EMIT(sum, EMIT(abs, x), axes, keep) : EMIT(sqrt, EMIT(sum, EMIT(square, x), axes, keep));
    tn_node zero = tn_number_like(c->cx, x, 0), vanishes = EMIT(equal, norm, zero);
    return EMIT(where, vanishes, zero, EMIT(divide, x, norm));
}

/* The sum over neighbouring channels is a pooling window, once the channels are a spatial axis. */
static tn_node convert_lrn(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), positions = tn_int(cx, 1);
    tn_onnx_check_rank(c, x, 2, TN_MAX_RANK);
    int64_t size = tn_onnx_count(c, "size");
    for (int axis = 2; axis < tn_rank(x); axis++) positions = tn_mul(cx, positions, tn_dim(x, axis));
    tn_node planes = tn_simplify(cx, TN_LIST_OF(cx, tn_dim(x, 0), tn_int(cx, 1), tn_dim(x, 1), positions));
    tn_node sums = EMIT(sum_pool2d, EMIT(reshape, EMIT(square, x), planes), TN_INTS(cx, size, 1), TN_INTS(cx, 1, 1),
                        TN_INTS(cx, (size - 1) / 2, 0, size / 2, 0));
    sums = tn_onnx_scale(c, EMIT(reshape, sums, tn_shape_of(cx, x)), tn_onnx_float(c, "alpha", 1e-4) / (double)size);
    tn_node base = EMIT(add, sums, tn_number_like(c->cx, x, tn_onnx_float(c, "bias", 1)));
    return EMIT(divide, x, EMIT(power, base, tn_number_like(c->cx, x, tn_onnx_float(c, "beta", 0.75))));
}

const tn_onnx_operator tn_onnx_normalizations[] = {
    {"BatchNormalization", 1, convert_batch_normalization, NULL},
    {"GroupNormalization", 18, convert_group_normalization, NULL},
    {"Hardmax", 1, convert_softmax, NULL},
    {"InstanceNormalization", 1, tn_onnx_same_signature, &tn_op_instance_norm},
    /* The standard has it from 17, but transformer optimisers write it into older models. */
    {"LayerNormalization", 1, convert_layer_normalization, NULL},
    {"LogSoftmax", 1, convert_softmax, &tn_op_log_softmax},
    {"LpNormalization", 1, convert_lp_normalization, NULL},
    {"LRN", 1, convert_lrn, NULL},
    {"MeanVarianceNormalization", 9, convert_mean_variance_normalization, NULL},
    {"RMSNormalization", 23, convert_rms_normalization, NULL},
    /* ONNX Runtime's name for RMSNormalization, which it puts in the standard domain. */
    {"SimplifiedLayerNormalization", 1, convert_rms_normalization, NULL},
    {"Softmax", 1, convert_softmax, &tn_op_softmax},
    {0},
};
