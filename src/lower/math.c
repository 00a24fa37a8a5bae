/* Replaces each f32 function that has a formula (see formula.h) with it, and FMA where the target lacks it. */
#include "lower/formula.h"

tn_node tn_named(tn_formula *f, const char *name, tn_node value) {
    if (value->kind == TN_VAR || tn_is_literal(value->kind == TN_BROADCAST ? value->at[0] : value)) return value;
    TN_PUSH(f->cx, f->values, value);
    TN_PUSH(f->cx, f->vars, tn_var(f->cx, name, value->dtype));
    return f->vars.at[f->vars.count - 1];
}

tn_node tn_close_formula(const tn_formula *f, tn_node result) {
    for (int i = f->vars.count - 1; i >= 0; i--) result = tn_let(f->cx, f->vars.at[i], f->values.at[i], result);
    return result;
}

tn_node tn_multiply_add(tn_formula *f, tn_node a, tn_node b, tn_node c) {
    return f->has_fma ? TN_MATH_OF(f->cx, FMA, a, b, c) : tn_add(f->cx, tn_mul(f->cx, a, b), c);
}

tn_node tn_horner(tn_formula *f, tn_node x, const double *coefficients, int count) {
    tn_node sum = tn_real(f, x, coefficients[0]);
    for (int i = 1; i < count; i++) sum = tn_multiply_add(f, sum, x, tn_real(f, x, coefficients[i]));
    return sum;
}

tn_node tn_flip_sign(tn_formula *f, tn_node x, tn_node bits) {
    tn_ctx *cx = f->cx;
    tn_node sign = tn_and(cx, bits, tn_bits(f, INT32_MIN));
    return tn_reinterpret(cx, TN_F32, tn_binary(cx, TN_XOR, tn_reinterpret(cx, TN_I32, x), sign));
}

static tn_expansion *const expansions[TN_MATH_COUNT] = {
    [TN_MATH_EXP] = tn_expand_exp,     [TN_MATH_EXPM1] = tn_expand_expm1, [TN_MATH_LOG] = tn_expand_log,
    [TN_MATH_LOG1P] = tn_expand_log1p, [TN_MATH_POW] = tn_expand_pow,     [TN_MATH_ERF] = tn_expand_erf,
    [TN_MATH_ERFC] = tn_expand_erfc,   [TN_MATH_TANH] = tn_expand_tanh,   [TN_MATH_SIN] = tn_expand_sin,
    [TN_MATH_COS] = tn_expand_cos,     [TN_MATH_ASIN] = tn_expand_asin,   [TN_MATH_ACOS] = tn_expand_acos,
    [TN_MATH_ATAN] = tn_expand_atan,
};

static bool is_logistic_divisor(tn_ctx *cx, tn_node node) {
    if (node->kind != TN_ADD || node->dtype.bits != 32 || node->at[1] != tn_number(cx, node->dtype, 1)) return false;
    return node->at[0]->kind == TN_MATH && node->at[0]->imm.i == TN_MATH_EXP;
}

static tn_node expand(tn_rewriter *rewriter, tn_node node) {
    tn_formula f = {.cx = rewriter->cx, .has_fma = *(const bool *)rewriter->state, .type = node->dtype};
    if (node->kind == TN_DIV && is_logistic_divisor(f.cx, node->at[1])) {
        tn_node x = tn_named(&f, "x", tn_rewrite_node(rewriter, node->at[1]->at[0]->at[0]));
        tn_node divisor = tn_close_formula(&f, tn_expand_logistic_divisor(&f, &x));
        return tn_div(f.cx, tn_rewrite_node(rewriter, node->at[0]), divisor);
    }
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_MATH) return node;
    if (node->imm.i == TN_MATH_FMA) return tn_multiply_add(&f, node->at[0], node->at[1], node->at[2]);
    if (node->dtype.bits != 32 || !expansions[node->imm.i]) return node;
    tn_node operands[2];
    for (int i = 0; i < node->count; i++) operands[i] = tn_named(&f, "x", node->at[i]);
    return tn_close_formula(&f, expansions[node->imm.i](&f, operands));
}

tn_node tn_expand_math(tn_ctx *cx, tn_node func, const tn_target *target) {
    return tn_rewrite(cx, func, expand, (void *)&target->has_fma);
}
