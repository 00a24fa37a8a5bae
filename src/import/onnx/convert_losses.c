/* Classification losses. */
#include "import/onnx/converter.h"

static tn_node negative_likelihood(tn_onnx_call *c, tn_node logs) {
    enum { MEAN, SUM, NONE };
    tn_ctx *cx = c->cx;
    tn_node target = tn_onnx_cast(c, tn_onnx_input(c, 1), TN_I64), weight = tn_onnx_optional_input(c, 2);
    tn_onnx_check_rank(c, logs, 2, TN_MAX_RANK);
    tn_onnx_check_rank(c, target, tn_rank(logs) - 1, tn_rank(logs) - 1);
    for (int i = 0; i < tn_rank(target); i++)
        tn_require(c->graph, tn_eq(cx, tn_dim(target, i), tn_dim(logs, i + (i > 0))),
                   "it needs one target for each sample");
    tn_node zero = tn_number_like(cx, logs, 0), first = tn_number_like(cx, target, 0),
            ignored = tn_scalar_tensor(cx, tn_bool(cx, false));
    if (tn_onnx_has(c, "ignore_index"))
        ignored = EMIT(equal, target, tn_scalar_tensor(cx, tn_int(cx, tn_onnx_int(c, "ignore_index", 0))));
    /* A negative class is out of range too, where a gather would count it from the end. */
    target = EMIT(where, EMIT(less, target, first), tn_scalar_tensor(cx, tn_dim(logs, 1)), target);
    target = EMIT(where, ignored, first, target);
    weight = weight ? EMIT(take, weight, target) : EMIT(full, tn_shape_of(cx, target), tn_number_like(cx, logs, 1));
    tn_node chosen = EMIT(gather_elements, logs, EMIT(expand_dims, target, TN_INTS(cx, 1)), tn_int(cx, 1));
    tn_node losses =
        EMIT(where, ignored, zero, EMIT(multiply, EMIT(negative, EMIT(squeeze, chosen, TN_INTS(cx, 1))), weight));
    int reduction = TN_ONNX_CHOICE(c, "reduction", "mean", "sum", "none");
    if (reduction != MEAN) return reduction == SUM ? EMIT(sum, losses) : losses;
    return EMIT(divide, EMIT(sum, losses), EMIT(sum, EMIT(where, ignored, zero, weight)));
}

static tn_node convert_negative_log_likelihood(tn_onnx_call *c) { return negative_likelihood(c, tn_onnx_input(c, 0)); }

static tn_node convert_softmax_cross_entropy(tn_onnx_call *c) {
    tn_node logs = EMIT(log_softmax, tn_onnx_input(c, 0), tn_int(c->cx, 1));
    tn_onnx_yield(c, 1, logs);
    return negative_likelihood(c, logs);
}

const tn_onnx_operator tn_onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", 12, convert_negative_log_likelihood, NULL},
    {"SoftmaxCrossEntropyLoss", 12, convert_softmax_cross_entropy, NULL},
    {0},
};
