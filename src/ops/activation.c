/* Activation functions. Each keeps a NaN, and at an infinity gives what its formula does in IEEE arithmetic. */
#include "ops/elementwise.h"

#include <math.h>

#define ACTIVATION(name, parameters, meaning) \
    TN_ELEMENTWISE(name, "nn." #name "(data: float tensor" parameters ")", meaning)

static tn_node parameter(tn_ctx *cx, const tn_node *x, int position) { return tn_cast(cx, x[0]->dtype, x[position]); }

static tn_node at_least(tn_ctx *cx, tn_node x, double low) { return tn_max(cx, x, tn_like(cx, x, low)); }

static tn_node between(tn_ctx *cx, tn_node x, double low, double high) {
    return tn_min(cx, at_least(cx, x, low), tn_like(cx, x, high));
}

static tn_node where_negative(tn_ctx *cx, tn_node x, tn_node value) {
    return tn_select(cx, tn_is_negative(cx, x), value, x);
}

static tn_node one_plus_exp(tn_ctx *cx, tn_node x) { return tn_plus(cx, TN_MATH_OF(cx, EXP, x), 1); }

static tn_node soft_plus(tn_ctx *cx, tn_node x) {
    tn_node decay = TN_MATH_OF(cx, EXP, tn_times(cx, TN_MATH_OF(cx, FABS, x), -1));
    return tn_add(cx, at_least(cx, x, 0), TN_MATH_OF(cx, LOG1P, decay));
}

static tn_node soft_sign(tn_ctx *cx, tn_node x) { return tn_div(cx, x, tn_plus(cx, TN_MATH_OF(cx, FABS, x), 1)); }

static tn_node exponential_unit(tn_ctx *cx, tn_node x, tn_node alpha, tn_node exponent) {
    return where_negative(cx, x, tn_mul(cx, alpha, TN_MATH_OF(cx, EXPM1, exponent)));
}

TN_ELEMENTWISE(relu, "nn.relu(data: number tensor)", at_least(cx, x[0], 0));
TN_ELEMENTWISE(sigmoid, "sigmoid(x: float tensor)", tn_inverse(cx, one_plus_exp(cx, tn_times(cx, x[0], -1))));
ACTIVATION(softplus, "", soft_plus(cx, x[0]));
ACTIVATION(softsign, "", soft_sign(cx, x[0]));
ACTIVATION(leakyrelu, ", alpha: float = 0.01", where_negative(cx, x[0], tn_mul(cx, x[0], parameter(cx, x, 1))));
ACTIVATION(elu, ", alpha: float = 1.0", exponential_unit(cx, x[0], parameter(cx, x, 1), x[0]));
ACTIVATION(celu, ", alpha: float = 1.0",
           exponential_unit(cx, x[0], parameter(cx, x, 1), tn_div(cx, x[0], parameter(cx, x, 1))));
ACTIVATION(selu, ", alpha: float = 1.67326324235438, gamma: float = 1.05070098735548",
           tn_mul(cx, exponential_unit(cx, x[0], parameter(cx, x, 1), x[0]), parameter(cx, x, 2)));
ACTIVATION(hardsigmoid, ", alpha: float = 0.2, beta: float = 0.5",
           between(cx, tn_add(cx, tn_mul(cx, x[0], parameter(cx, x, 1)), parameter(cx, x, 2)), 0, 1));

static tn_node sigmoid_gated(tn_ctx *cx, tn_node x) { return tn_div(cx, x, one_plus_exp(cx, tn_times(cx, x, -1))); }

static tn_node softplus_gated(tn_ctx *cx, tn_node x) { return tn_mul(cx, x, TN_MATH_OF(cx, TANH, soft_plus(cx, x))); }

static tn_node ramp_gated(tn_ctx *cx, tn_node x) {
    return tn_mul(cx, x, between(cx, tn_times(cx, tn_plus(cx, x, 3), 1.0 / 6), 0, 1));
}

/* 1 + erf(u) is erfc(-u), which does not cancel. */
static tn_node erf_gated(tn_ctx *cx, tn_node x) {
    return tn_mul(cx, tn_times(cx, x, 0.5), TN_MATH_OF(cx, ERFC, tn_times(cx, x, -M_SQRT1_2)));
}

/* (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is cheaper and does not cancel. */
static tn_node tanh_gated(tn_ctx *cx, tn_node x) {
    const double linear = -2 * M_2_SQRTPI * M_SQRT1_2, cubic = 0.044715 * linear;
    return tn_div(cx, x, one_plus_exp(cx, tn_mul(cx, x, tn_plus(cx, tn_times(cx, tn_mul(cx, x, x), cubic), linear))));
}

ACTIVATION(silu, "", sigmoid_gated(cx, x[0]));
ACTIVATION(mish, "", softplus_gated(cx, x[0]));
ACTIVATION(hardswish, "", ramp_gated(cx, x[0]));
ACTIVATION(gelu, "", erf_gated(cx, x[0]));
ACTIVATION(gelu_tanh, "", tanh_gated(cx, x[0]));

/* The number of the data's axes that the slopes are aligned to the end of. */
static int prelu_span(tn_ctx *cx, tn_node call) {
    int rank = tn_rank(call->at[0]);
    return tn_rank(call->at[1]) == 1 ? tn_axis(cx, tn_arg(cx, call, "axis"), rank) + 1 : rank;
}

static tn_node infer_prelu(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], alpha = call->at[1];
    tn_require_one_dtype(cx, call);
    tn_require_rank(cx, call, data, tn_rank(alpha), TN_MAX_RANK);
    int first = prelu_span(cx, call) - tn_rank(alpha);
    for (int i = 0; i < tn_rank(alpha); i++)
        if (!tn_is_int(tn_dim(alpha, i), 1)) tn_require_same_extent(graph, call, data, first + i, alpha, i);
    return data->type;
}

static tn_node prelu_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node x = tn_load(cx, call->at[0], index), alpha = call->at[1], at[TN_MAX_RANK];
    int first = prelu_span(cx, call) - tn_rank(alpha);
    for (int i = 0; i < tn_rank(alpha); i++) at[i] = tn_is_int(tn_dim(alpha, i), 1) ? tn_int(cx, 0) : index[first + i];
    return where_negative(cx, x, tn_mul(cx, x, tn_load(cx, alpha, at)));
}

/* A vector of slopes lies along `axis`; slopes of any other rank broadcast to the data. */
const tn_op tn_op_prelu = {
    .signature = "nn.prelu(data: number tensor, alpha: number tensor, axis: int = 1)",
    .infer = infer_prelu,
    .element = prelu_at,
};
