/* Writes f32 exp, log, erf, erfc and tanh as plain arithmetic, so that they vectorise and inline. The coefficients are
 * minimax fits of the relative error; each result keeps NaN and, but for erfc, is within 1e-6 of the true one,
 * relatively. */
#include "lower/lower.h"

#include <math.h>

typedef struct {
    tn_ctx *cx;
    bool has_fma;
    tn_dtype type;
    tn_nodes vars, values; /* what has been named so far, to be wrapped round the result */
} formula;

static tn_node real(formula *f, double value) { return tn_number(f->cx, f->type, value); }
static tn_node bits(formula *f, int32_t value) { return tn_number(f->cx, TN_I32, value); }

static tn_node named(formula *f, const char *name, tn_node value) {
    if (value->kind == TN_VAR) return value;
    TN_PUSH(f->cx, f->values, value);
    TN_PUSH(f->cx, f->vars, tn_var(f->cx, name, value->dtype));
    return f->vars.at[f->vars.count - 1];
}

static tn_node multiply_add(formula *f, tn_node a, tn_node b, tn_node c) {
    return f->has_fma ? TN_MATH_OF(f->cx, FMA, a, b, c) : tn_add(f->cx, tn_mul(f->cx, a, b), c);
}

/* Coefficients start with the highest power's. */
static tn_node horner(formula *f, tn_node x, const double *coefficients, int count) {
    tn_node sum = real(f, coefficients[0]);
    for (int i = 1; i < count; i++) sum = multiply_add(f, sum, x, real(f, coefficients[i]));
    return sum;
}
#define POLYNOMIAL(f, x, coefficients) horner(f, x, coefficients, TN_COUNT(coefficients))

static tn_node clamp(formula *f, tn_node x, double low, double high) {
    return tn_min(f->cx, tn_max(f->cx, x, real(f, low)), real(f, high));
}

/* x + n * ln 2. The first part of ln 2 is short, so that its product is exact. */
static tn_node add_ln2_times(formula *f, tn_node x, tn_node n, int sign) {
    const double head = 0.693359375;
    return multiply_add(f, n, real(f, sign * (M_LN2 - head)), multiply_add(f, n, real(f, sign * head), x));
}

static tn_node power_of_two(formula *f, tn_node biased_exponent) {
    return tn_reinterpret(f->cx, TN_F32, tn_binary(f->cx, TN_SHIFT_LEFT, biased_exponent, bits(f, 23)));
}

/* The e^r of e^x = 2^n * e^r. Adding `rounder`, which is 1.5 * 2^23 plus a bias, leaves n and that bias in the low bits
 * of `*biased`. */
static tn_node exp_fraction(formula *f, tn_node x, double rounder, tn_node *biased) {
    static const double series[] = {0.00829028369, 0.0418980991, 0.166676376, 0.499991483, 0.999999707, 1};
    tn_node rounded = named(f, "rounded", multiply_add(f, x, real(f, M_LOG2E), real(f, rounder)));
    tn_node n = named(f, "n", tn_sub(f->cx, rounded, real(f, rounder))), r = named(f, "r", add_ln2_times(f, x, n, -1));
    *biased = tn_reinterpret(f->cx, TN_I32, rounded);
    return POLYNOMIAL(f, r, series);
}

/* Scaling in two halves reaches denormals and infinity, and at the lower clamp a half is exactly 0, so masked attention
 * scores do not take the slow path that denormals cost on some CPUs. */
static tn_node expand_exp(formula *f, tn_node x) {
    tn_ctx *cx = f->cx;
    tn_node whole, fraction = exp_fraction(f, named(f, "x", clamp(f, x, -176, 89)), 0x1.8p23 + 2 * 127, &whole);
    tn_node half = tn_binary(cx, TN_SHIFT_RIGHT, whole, bits(f, 1));
    return tn_mul(cx, tn_mul(cx, fraction, power_of_two(f, half)), power_of_two(f, tn_sub(cx, whole, half)));
}

/* log x = n * ln 2 + log m, with m between the square roots of 1/2 and 2. */
static tn_node expand_log(formula *f, tn_node x) {
    static const double series[] = {0.0873484541, -0.143075333, 0.149179779, -0.16570507,
                                    0.199620717,  -0.250017553, 0.333339502, -0.499999916};
    const int32_t root_half = 0x3f3504f3;
    tn_ctx *cx = f->cx;
    x = named(f, "x", x);
    tn_node denormal = named(f, "denormal", tn_lt(cx, x, real(f, 0x1p-126)));
    tn_node whole = tn_reinterpret(cx, TN_I32, tn_select(cx, denormal, tn_mul(cx, x, real(f, 0x1p23)), x));
    tn_node above = named(f, "above", tn_sub(cx, whole, bits(f, root_half)));
    tn_node exponent = tn_cast(cx, TN_F32, tn_binary(cx, TN_SHIFT_RIGHT, above, bits(f, 23)));
    tn_node n = named(f, "n", tn_sub(cx, exponent, tn_select(cx, denormal, real(f, 23), real(f, 0))));
    tn_node m = tn_reinterpret(cx, TN_F32, tn_add(cx, tn_and(cx, above, bits(f, 0x7fffff)), bits(f, root_half)));
    tn_node r = named(f, "r", tn_sub(cx, m, real(f, 1)));
    tn_node finite = add_ln2_times(f, multiply_add(f, tn_mul(cx, r, r), POLYNOMIAL(f, r, series), r), n, 1);
    tn_node positive = tn_select(cx, tn_lt(cx, x, real(f, INFINITY)), finite, x);
    tn_node rest = tn_select(cx, tn_eq(cx, x, real(f, 0)), real(f, -INFINITY), real(f, NAN));
    return tn_select(cx, tn_lt(cx, real(f, 0), x), positive, rest);
}

/* x * P(x^2) / Q(x^2), for an odd function that levels off at 1. The fit has passed 1 by `limit`, so the ends are
 * exact. */
static tn_node odd_rational(formula *f, tn_node x, double limit, const double *p, const double *q, int count) {
    x = named(f, "x", clamp(f, x, -limit, limit));
    tn_node square = named(f, "square", tn_mul(f->cx, x, x)), above = tn_mul(f->cx, x, horner(f, square, p, count));
    return clamp(f, tn_div(f->cx, above, horner(f, square, q, count)), -1, 1);
}

static tn_node expand_erf(formula *f, tn_node x) {
    static const double p[] = {2.06646652e-06, 0.000285063435, 0.00373839458, 0.052668232, 0.189667936, 1.12837915};
    static const double q[] = {3.82700159e-05, 0.00115738822, 0.0149143737, 0.11381942, 0.501421613, 1};
    return odd_rational(f, x, 4.2, p, q, TN_COUNT(p));
}

/* The exponential of a polynomial: within 3e-7 of the true value, and 5e-4 relatively until it leaves the normal
 * floats. */
static tn_node expand_erfc(formula *f, tn_node x) {
    static const double logarithm[] = {-1.12219473e-09, 5.64719042e-08, -1.22749424e-06, 1.50653736e-05,
                                       -0.000114046815, 0.000536761137, -0.00137193722,  -0.000262347886,
                                       0.0194710817,    -0.102900809,   -0.636597781,    -1.12838039};
    const double rounder = 0x1.8p23 + 127, underflow = 9.24; /* where the biased exponent has just reached 0 */
    tn_ctx *cx = f->cx;
    x = named(f, "x", x);
    tn_node size = named(f, "size", tn_min(cx, TN_MATH_OF(cx, FABS, x), real(f, underflow)));
    tn_node power = named(f, "power", tn_mul(cx, POLYNOMIAL(f, size, logarithm), size)), biased;
    tn_node fraction = exp_fraction(f, power, rounder, &biased);
    tn_node tail = named(f, "tail", tn_mul(cx, fraction, power_of_two(f, biased)));
    return tn_select(cx, tn_lt(cx, x, real(f, 0)), tn_sub(cx, real(f, 2), tail), tail);
}

static tn_node expand_tanh(formula *f, tn_node x) {
    static const double p[] = {1.33546359e-08, 2.06090616e-05, 0.00349558675, 0.133810244, 1};
    static const double q[] = {7.77654717e-07, 0.000328563265, 0.0258769768, 0.4671434, 1};
    return odd_rational(f, x, 10, p, q, TN_COUNT(p));
}

static tn_node expand(tn_rewriter *rewriter, tn_node node) {
    static tn_node (*const expansions[TN_MATH_COUNT])(formula *, tn_node) = {[TN_MATH_EXP] = expand_exp,
                                                                             [TN_MATH_LOG] = expand_log,
                                                                             [TN_MATH_ERF] = expand_erf,
                                                                             [TN_MATH_ERFC] = expand_erfc,
                                                                             [TN_MATH_TANH] = expand_tanh};
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_MATH) return node;
    formula f = {.cx = rewriter->cx, .has_fma = *(const bool *)rewriter->state, .type = node->dtype};
    if (node->imm.i == TN_MATH_FMA) return multiply_add(&f, node->at[0], node->at[1], node->at[2]);
    if (node->dtype.bits != 32 || !expansions[node->imm.i]) return node;
    tn_node result = expansions[node->imm.i](&f, node->at[0]);
    for (int i = f.vars.count - 1; i >= 0; i--) result = tn_let(f.cx, f.vars.at[i], f.values.at[i], result);
    return result;
}

tn_node tn_expand_math(tn_ctx *cx, tn_node func, const tn_target *target) {
    return tn_rewrite(cx, func, expand, (void *)&target->has_fma);
}
