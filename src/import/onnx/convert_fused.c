/* ONNX Runtime's operators that join a normalisation, a product or an activation with its neighbours. */
#include "base/text.h"
#include "import/onnx/converter.h"

static tn_node plus_optional(tn_onnx_call *c, tn_node x, int position) {
    tn_node term = tn_onnx_optional_input(c, position);
    return term ? EMIT(add, x, term) : x;
}

static tn_node epsilon_of(tn_onnx_call *c) { return tn_float(c->cx, tn_onnx_float(c, "epsilon", 1e-12)); }

static tn_node residual_sum(tn_onnx_call *c, int bias_position) {
    tn_node sum = EMIT(add, plus_optional(c, tn_onnx_input(c, 0), bias_position), tn_onnx_input(c, 1));
    tn_onnx_yield(c, 3, sum);
    return sum;
}

static tn_node convert_skip_layer_normalization(tn_onnx_call *c) {
    return EMIT(layer_norm, residual_sum(c, 4), tn_onnx_input(c, 2), tn_onnx_optional_input(c, 3), NULL, epsilon_of(c));
}

static tn_node convert_skip_rms_normalization(tn_onnx_call *c) {
    return EMIT(rms_norm, residual_sum(c, 3), tn_onnx_input(c, 2), NULL, epsilon_of(c));
}

/* The number of words in each row of the mask, and zeros without one. */
static tn_node mask_index(tn_onnx_call *c, tn_node words) {
    tn_node mask = tn_onnx_optional_input(c, 7);
    tn_onnx_ignore(c, "mask_index_type");
    if (!mask) return tn_onnx_zeros(c, TN_I32, TN_LIST_OF(c->cx, tn_dim(words, 0)));
    tn_onnx_check_rank(c, mask, 2, 2);
    return EMIT(sum, tn_onnx_cast(c, EMIT(equal, mask, tn_number_like(c->cx, mask, 1)), TN_I32), TN_INTS(c->cx, 1));
}

static tn_node convert_embed_layer_normalization(tn_onnx_call *c) {
    tn_node words = tn_onnx_input(c, 0), segments = tn_onnx_optional_input(c, 1);
    tn_onnx_check_rank(c, words, 2, 2);
    tn_node positions = tn_onnx_optional_input(c, 8), sum = tn_onnx_look_up(c, tn_onnx_input(c, 2), words);
    if (!positions) positions = tn_onnx_iota(c, tn_dim(words, 1));
    sum = EMIT(add, sum, tn_onnx_look_up(c, tn_onnx_input(c, 3), positions));
    if (segments) sum = EMIT(add, sum, tn_onnx_look_up(c, tn_onnx_input(c, 4), segments));
    tn_onnx_yield(c, 1, mask_index(c, words));
    tn_onnx_yield(c, 2, sum);
    return EMIT(layer_norm, sum, tn_onnx_input(c, 5), tn_onnx_input(c, 6), NULL, epsilon_of(c));
}

static tn_node convert_biased_activation(tn_onnx_call *c) {
    return tn_emit(c->graph, c->op, TN_NODES_OF(plus_optional(c, tn_onnx_input(c, 0), 1)));
}

/* The node's activation, or NULL. */
static const tn_op *activation_of(tn_onnx_call *c) {
    static const tn_op *const ops[] = {NULL,        &tn_op_clip, &tn_op_elu,     &tn_op_hardsigmoid, &tn_op_leakyrelu,
                                       &tn_op_relu, &tn_op_selu, &tn_op_sigmoid, &tn_op_softplus,    &tn_op_softsign,
                                       &tn_op_tanh};
    return ops[TN_ONNX_CHOICE(c, "activation", "", "Clip", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid",
                              "Softplus", "Softsign", "Tanh")];
}

/* The activation's parameters are in the list `activation_params`, or else in attributes like `activation_alpha`. */
static tn_node activate(tn_onnx_call *c, tn_node x) {
    tn_ctx *cx = c->cx;
    const tn_op *op = activation_of(c);
    if (!op) return x;
    const tn_signature *signature = tn_op_signature(cx, op);
    const tn_onnx_attribute *listed = tn_onnx_attribute_of(c, "activation_params", TN_ONNX_FLOATS);
    int count = signature->params.count;
    if (listed && listed->floats.count != count - 1)
        tn_fail(cx, "its 'activation_params' has %d elements, and must have %d", listed->floats.count, count - 1);
    tn_node args[TN_MAX_ARGS] = {x};
    for (int i = 1; i < count; i++) {
        const tn_param *param = &signature->params.at[i];
        const char *name = tn_format(cx, "activation_%s", param->name);
        if (!listed) tn_onnx_need(c, name);
        double value = listed ? tn_scalar_read(TN_F32, listed->floats.at, i - 1).f : tn_onnx_float(c, name, 0);
        args[i] = param->type == TN_ARG_TENSOR ? tn_number_like(cx, x, value) : tn_float(cx, value);
    }
    return tn_emit(c->graph, op, args, count);
}

/* The standard operator `name`, on the first three inputs. */
static tn_node product(tn_onnx_call *c, const char *name) {
    return tn_onnx_convert_as(c, name,
                              TN_NODES_OF(tn_onnx_input(c, 0), tn_onnx_input(c, 1), tn_onnx_optional_input(c, 2)));
}

static tn_node convert_fused_conv(tn_onnx_call *c) { return activate(c, plus_optional(c, product(c, "Conv"), 3)); }
static tn_node convert_fused_gemm(tn_onnx_call *c) { return activate(c, product(c, "Gemm")); }

const tn_onnx_operator tn_onnx_fused[] = {
    {"com.microsoft.BiasGelu", 1, convert_biased_activation, &tn_op_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, convert_embed_layer_normalization, NULL},
    {"com.microsoft.FastGelu", 1, convert_biased_activation, &tn_op_gelu_tanh},
    {"com.microsoft.FusedConv", 1, convert_fused_conv, NULL},
    {"com.microsoft.FusedGemm", 1, convert_fused_gemm, NULL},
    {"com.microsoft.Gelu", 1, tn_onnx_same_signature, &tn_op_gelu},
    {"com.microsoft.SkipLayerNormalization", 1, convert_skip_layer_normalization, NULL},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, convert_skip_rms_normalization, NULL},
    {0},
};
