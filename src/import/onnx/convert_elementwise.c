/* Operators that work element by element. */
#include <float.h>
#include <math.h>

#include "import/onnx/converter.h"

static tn_node convert_variadic(tn_onnx_call *c) {
    tn_node inputs = tn_onnx_all_inputs(c), result = inputs->at[0];
    for (int i = 1; i < inputs->count; i++) result = tn_emit(c->graph, c->op, TN_NODES_OF(result, inputs->at[i]));
    return result;
}

static tn_node convert_mean(tn_onnx_call *c) {
    tn_node sum = convert_variadic(c);
    return EMIT(divide, sum, tn_number_like(c->cx, sum, c->inputs.count));
}

static tn_node convert_mod(tn_onnx_call *c) {
    c->op = tn_onnx_flag(c, "fmod", false) ? &tn_op_mod : &tn_op_floor_mod;
    return tn_onnx_same_signature(c);
}

/* A count that is negative or past the width shifts every bit out. */
static tn_node convert_bit_shift(tn_onnx_call *c) {
    tn_onnx_need(c, "direction");
    bool right = TN_ONNX_CHOICE(c, "direction", "LEFT", "RIGHT");
    tn_node x = tn_onnx_input(c, 0), count = tn_onnx_input(c, 1);
    tn_node zero = tn_number_like(c->cx, x, 0), widest = tn_number_like(c->cx, x, x->dtype.bits - 1);
    tn_node fits = EMIT(equal, count, EMIT(clip, count, zero, widest));
    if (right && tn_is_signed(x->dtype)) return EMIT(right_shift, x, EMIT(where, fits, count, widest));
    return EMIT(where, fits, right ? EMIT(right_shift, x, count) : EMIT(left_shift, x, count), zero);
}

static tn_node clip_attribute(tn_onnx_call *c, tn_node x, const char *name, double fallback) {
    return tn_number_like(c->cx, x, tn_onnx_float(c, name, fallback));
}

static tn_node convert_clip(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    if (c->opset >= 11) return EMIT(clip, x, tn_onnx_optional_input(c, 1), tn_onnx_optional_input(c, 2));
    return EMIT(clip, x, clip_attribute(c, x, "min", -FLT_MAX), clip_attribute(c, x, "max", FLT_MAX));
}

static tn_node convert_identity(tn_onnx_call *c) { return tn_onnx_value(c, 0); }

static tn_node convert_is_inf(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    bool negative = tn_onnx_flag(c, "detect_negative", true), positive = tn_onnx_flag(c, "detect_positive", true);
    if (negative && positive) return EMIT(isinf, x);
    return EMIT(equal, x, tn_number_like(c->cx, x, negative ? -INFINITY : positive ? INFINITY : NAN));
}

static tn_node convert_gelu(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    return TN_ONNX_CHOICE(c, "approximate", "none", "tanh") ? EMIT(gelu_tanh, x) : EMIT(gelu, x);
}

static tn_node swish(tn_onnx_call *c, double default_alpha) {
    tn_node x = tn_onnx_input(c, 0);
    double alpha = tn_onnx_float(c, "alpha", default_alpha);
    return alpha == 1 ? EMIT(silu, x) : EMIT(multiply, x, EMIT(sigmoid, tn_onnx_scale(c, x, alpha)));
}

static tn_node convert_swish(tn_onnx_call *c) { return swish(c, 1); }
static tn_node convert_quick_gelu(tn_onnx_call *c) { return swish(c, 1.702); }
static tn_node convert_geglu(tn_onnx_call *c) { return EMIT(multiply, convert_gelu(c), tn_onnx_input(c, 1)); }
static tn_node convert_swiglu(tn_onnx_call *c) { return EMIT(multiply, convert_swish(c), tn_onnx_input(c, 1)); }

static tn_node convert_prelu(tn_onnx_call *c) {
    return EMIT(prelu, tn_onnx_input(c, 0), tn_onnx_input(c, 1), tn_int(c->cx, -1));
}

static tn_node convert_thresholded_relu(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), threshold = tn_number_like(c->cx, x, tn_onnx_float(c, "alpha", 1));
    return EMIT(where, EMIT(greater, x, threshold), x, tn_number_like(c->cx, x, 0));
}

static tn_node convert_shrink(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), real = tn_is_float(x->dtype) ? x : tn_onnx_cast(c, x, TN_F64);
    double limit = tn_onnx_float(c, "lambd", 0.5);
    tn_node bias = tn_number_like(c->cx, real, tn_onnx_float(c, "bias", 0));
    tn_node above = EMIT(greater, real, tn_number_like(c->cx, real, limit));
    tn_node upper = EMIT(where, above, EMIT(subtract, real, bias), tn_number_like(c->cx, real, 0));
    tn_node below = EMIT(less, real, tn_number_like(c->cx, real, -limit));
    return tn_onnx_cast(c, EMIT(where, below, EMIT(add, real, bias), upper), x->dtype);
}

#define SAME(name, since, op) {name, since, tn_onnx_same_signature, &tn_op_##op}

const tn_onnx_operator tn_onnx_elementwise[] = {
    SAME("Abs", 1, abs),
    SAME("Acos", 7, acos),
    SAME("Acosh", 9, acosh),
    SAME("Add", 1, add),
    SAME("And", 1, logical_and),
    SAME("Asin", 7, asin),
    SAME("Asinh", 9, asinh),
    SAME("Atan", 7, atan),
    SAME("Atanh", 9, atanh),
    {"BitShift", 11, convert_bit_shift, NULL},
    SAME("BitwiseAnd", 18, bitwise_and),
    SAME("BitwiseNot", 18, bitwise_not),
    SAME("BitwiseOr", 18, bitwise_or),
    SAME("BitwiseXor", 18, bitwise_xor),
    SAME("Ceil", 1, ceil),
    SAME("Celu", 12, celu),
    {"Clip", 1, convert_clip, NULL},
    SAME("Cos", 7, cos),
    SAME("Cosh", 9, cosh),
    SAME("Div", 1, divide),
    SAME("Elu", 1, elu),
    SAME("Equal", 1, equal),
    SAME("Erf", 9, erf),
    SAME("Exp", 1, exp),
    SAME("Expm1", 29, expm1),
    SAME("Floor", 1, floor),
    {"GeGLU", 29, convert_geglu, NULL},
    {"Gelu", 20, convert_gelu, NULL},
    SAME("Greater", 1, greater),
    SAME("GreaterOrEqual", 12, greater_equal),
    SAME("HardSigmoid", 1, hardsigmoid),
    SAME("HardSwish", 14, hardswish),
    {"Identity", 1, convert_identity, NULL},
    {"IsInf", 10, convert_is_inf, NULL},
    SAME("IsNaN", 9, isnan),
    SAME("LeakyRelu", 1, leakyrelu),
    SAME("Less", 1, less),
    SAME("LessOrEqual", 12, less_equal),
    SAME("Log", 1, log),
    SAME("Log1p", 29, log1p),
    {"Max", 1, convert_variadic, &tn_op_maximum},
    {"Mean", 1, convert_mean, &tn_op_add},
    {"Min", 1, convert_variadic, &tn_op_minimum},
    SAME("Mish", 18, mish),
    {"Mod", 10, convert_mod, NULL},
    SAME("Mul", 1, multiply),
    SAME("Neg", 1, negative),
    SAME("Not", 1, logical_not),
    SAME("Or", 1, logical_or),
    SAME("Pow", 1, power),
    {"PRelu", 1, convert_prelu, NULL},
    SAME("Reciprocal", 1, reciprocal),
    SAME("Relu", 1, relu),
    SAME("Round", 11, round),
    SAME("Selu", 1, selu),
    {"Shrink", 9, convert_shrink, NULL},
    SAME("Sigmoid", 1, sigmoid),
    SAME("Sign", 9, sign),
    SAME("Sin", 7, sin),
    SAME("Sinh", 9, sinh),
    SAME("Softplus", 1, softplus),
    SAME("Softsign", 1, softsign),
    SAME("Sqrt", 1, sqrt),
    SAME("Sub", 1, subtract),
    {"Sum", 1, convert_variadic, &tn_op_add},
    {"SwiGLU", 28, convert_swiglu, NULL},
    {"Swish", 24, convert_swish, NULL},
    SAME("Tan", 7, tan),
    SAME("Tanh", 1, tanh),
    {"ThresholdedRelu", 10, convert_thresholded_relu, NULL},
    SAME("Where", 9, where),
    SAME("Xor", 1, logical_xor),
    {"com.microsoft.QuickGelu", 1, convert_quick_gelu, NULL},
    {0},
};
