/* The exponential, the logarithm, and the functions that are made of them. */
#include "lower/formula.h"

#include <math.h>

static tn_node real(tn_formula *f, double value) { return tn_number(f->cx, f->type, value); }

static tn_node clamp(tn_formula *f, tn_node x, double low, double high) {
    return tn_min(f->cx, tn_max(f->cx, x, tn_real(f, x, low)), tn_real(f, x, high));
}

/* x + n * ln 2. The first part of ln 2 is short, so that its product is exact. */
static tn_node add_ln2_times(tn_formula *f, tn_node x, tn_node n, int sign) {
    const double head = 0.693359375;
    return tn_multiply_add(f, n, real(f, sign * (M_LN2 - head)), tn_multiply_add(f, n, real(f, sign * head), x));
}

static tn_node power_of_two(tn_formula *f, tn_node biased_exponent) {
    return tn_reinterpret(f->cx, TN_F32, tn_binary(f->cx, TN_SHIFT_LEFT, biased_exponent, tn_bits(f, 23)));
}

static const double exp_series[] = {0.00829028369, 0.0418980991, 0.166676376, 0.499991483, 0.999999707, 1};

/* The e^r of e^x = 2^n * e^r. Adding `rounder`, which is 1.5 * 2^23 plus a bias, leaves n and that bias in the low bits
 * of `*biased`. */
static tn_node exp_fraction(tn_formula *f, tn_node x, double rounder, tn_node *biased) {
    tn_node rounded = tn_named(f, "rounded", tn_multiply_add(f, x, real(f, M_LOG2E), real(f, rounder)));
    tn_node n = tn_named(f, "n", tn_sub(f->cx, rounded, real(f, rounder))),
            r = tn_named(f, "r", add_ln2_times(f, x, n, -1));
    *biased = tn_reinterpret(f->cx, TN_I32, rounded);
    return TN_POLYNOMIAL(f, r, exp_series);
}

/* The 2^r of 2^(x * factor) = 2^n * 2^r, and in `*power` the 2^n, which is 0 at an n of -127 and infinite at 128.
 * n is the nearest integer less `headroom`. */
static tn_node binary_fraction(tn_formula *f, tn_node x, double factor, int headroom, tn_node *power) {
    double series[TN_COUNT(exp_series)];
    for (int i = 0; i < TN_COUNT(series); i++)
        series[i] = ldexp(exp_series[i] * pow(M_LN2, TN_COUNT(series) - 1 - i), headroom);
    tn_node rounder = real(f, 0x1.8p23 + 127 - headroom),
            rounded = tn_named(f, "rounded", tn_multiply_add(f, x, real(f, factor), rounder));
    tn_node r = tn_named(f, "r", tn_multiply_add(f, x, real(f, factor), tn_sub(f->cx, rounder, rounded)));
    *power = power_of_two(f, tn_reinterpret(f->cx, TN_I32, rounded));
    return TN_POLYNOMIAL(f, r, series);
}

/* Beside the 1, what would be denormal does not count. The headroom keeps the power finite while exp(x) is. */
tn_node tn_expand_logistic_divisor(tn_formula *f, const tn_node *operands) {
    tn_node x = tn_named(f, "x", clamp(f, operands[0], -80, 89)), power;
    tn_node fraction = binary_fraction(f, x, M_LOG2E, 1, &power);
    return tn_multiply_add(f, fraction, power, real(f, 1));
}

/* Scaling in two halves reaches denormals and infinity, and at the lower clamp a half is exactly 0, so masked attention
 * scores do not take the slow path that denormals cost on some CPUs. */
tn_node tn_expand_exp(tn_formula *f, const tn_node *operands) {
    tn_ctx *cx = f->cx;
    tn_node whole,
        fraction = exp_fraction(f, tn_named(f, "x", clamp(f, operands[0], -176, 89)), 0x1.8p23 + 2 * 127, &whole);
    tn_node half = tn_binary(cx, TN_SHIFT_RIGHT, whole, tn_bits(f, 1));
    return tn_mul(cx, tn_mul(cx, fraction, power_of_two(f, half)), power_of_two(f, tn_sub(cx, whole, half)));
}

tn_node tn_expand_expm1(tn_formula *f, const tn_node *operands) {
    static const double series[] = {0.00138757502, 0.0084023928, 0.0416689711, 0.166661353, 0.499999834, 1};
    tn_ctx *cx = f->cx;
    tn_node x = operands[0], near_zero = tn_mul(cx, x, TN_POLYNOMIAL(f, x, series));
    return tn_select(cx, tn_lt(cx, TN_MATH_OF(cx, FABS, x), real(f, 0.5)), near_zero,
                     tn_sub(cx, tn_expand_exp(f, &x), real(f, 1)));
}

/* The m of x = 2^n * m that lies between the square roots of 1/2 and 2, for a positive and finite x. */
static tn_node split_exponent(tn_formula *f, tn_node x, tn_node *n) {
    const int32_t root_half = 0x3f3504f3;
    tn_ctx *cx = f->cx;
    tn_node denormal = tn_named(f, "denormal", tn_lt(cx, x, real(f, 0x1p-126)));
    tn_node whole = tn_reinterpret(cx, TN_I32, tn_select(cx, denormal, tn_mul(cx, x, real(f, 0x1p23)), x));
    tn_node above = tn_named(f, "above", tn_sub(cx, whole, tn_bits(f, root_half)));
    tn_node exponent = tn_cast(cx, TN_F32, tn_binary(cx, TN_SHIFT_RIGHT, above, tn_bits(f, 23)));
    *n = tn_named(f, "n", tn_sub(cx, exponent, tn_select(cx, denormal, real(f, 23), real(f, 0))));
    return tn_reinterpret(cx, TN_F32, tn_add(cx, tn_and(cx, above, tn_bits(f, 0x7fffff)), tn_bits(f, root_half)));
}

/* The logarithm of `x`, given `finite`, which is that wherever it is finite. */
static tn_node with_log_limits(tn_formula *f, tn_node x, tn_node finite) {
    tn_ctx *cx = f->cx;
    tn_node positive = tn_select(cx, tn_lt(cx, x, real(f, INFINITY)), finite, x);
    tn_node rest = tn_select(cx, tn_eq(cx, x, real(f, 0)), real(f, -INFINITY), real(f, NAN));
    return tn_select(cx, tn_lt(cx, real(f, 0), x), positive, rest);
}

static tn_node finite_log(tn_formula *f, tn_node x) {
    static const double series[] = {0.0873484541, -0.143075333, 0.149179779, -0.16570507,
                                    0.199620717,  -0.250017553, 0.333339502, -0.499999916};
    tn_node n, r = tn_named(f, "r", tn_sub(f->cx, split_exponent(f, x, &n), real(f, 1)));
    return add_ln2_times(f, tn_multiply_add(f, tn_mul(f->cx, r, r), TN_POLYNOMIAL(f, r, series), r), n, 1);
}

tn_node tn_expand_log(tn_formula *f, const tn_node *operands) {
    return with_log_limits(f, operands[0], finite_log(f, operands[0]));
}

/* What rounding 1 + x loses is made up for to the first order. */
tn_node tn_expand_log1p(tn_formula *f, const tn_node *operands) {
    tn_ctx *cx = f->cx;
    tn_node x = operands[0], sum = tn_named(f, "sum", tn_add(cx, x, real(f, 1)));
    tn_node lost = tn_sub(cx, x, tn_sub(cx, sum, real(f, 1)));
    tn_node result = with_log_limits(f, sum, tn_add(cx, finite_log(f, sum), tn_div(cx, lost, sum)));
    return tn_select(cx, tn_eq(cx, sum, real(f, 1)), x, result);
}

/* e^(y log x), with the exponent in f64 because its absolute error is the result's relative one. */
static tn_node positive_power(tn_formula *f, tn_node x, tn_node y) {
    static const double atanh_series[] = {0.117909593384007, 0.142686624416378, 0.200001674286946, 0.333333328236709,
                                          1};
    tn_ctx *cx = f->cx;
    tn_node n, m = tn_named(f, "m", tn_cast(cx, TN_F64, split_exponent(f, x, &n))), one = tn_real(f, m, 1);
    tn_node s = tn_named(f, "s", tn_div(cx, tn_sub(cx, m, one), tn_add(cx, m, one)));
    tn_node log_m =
        tn_mul(cx, tn_add(cx, s, s), TN_POLYNOMIAL(f, tn_named(f, "square", tn_mul(cx, s, s)), atanh_series));
    tn_node log_x = tn_multiply_add(f, tn_cast(cx, TN_F64, with_log_limits(f, x, n)), tn_real(f, m, M_LN2), log_m);
    tn_node exponent = tn_named(f, "exponent", clamp(f, tn_mul(cx, tn_cast(cx, TN_F64, y), log_x), -200, 100));
    tn_node head = tn_named(f, "head", tn_cast(cx, TN_F32, exponent));
    tn_node tail = tn_cast(cx, TN_F32, tn_sub(cx, exponent, tn_cast(cx, TN_F64, head)));
    return tn_mul(cx, tn_expand_exp(f, &head), tn_add(cx, tail, real(f, 1)));
}

static tn_node is_whole(tn_ctx *cx, tn_node x) { return tn_eq(cx, TN_MATH_OF(cx, TRUNC, x), x); }

tn_node tn_expand_pow(tn_formula *f, const tn_node *operands) {
    tn_ctx *cx = f->cx;
    tn_node x = operands[0], y = operands[1], size = tn_named(f, "size", TN_MATH_OF(cx, FABS, x)), one = real(f, 1);
    tn_node is_one = tn_or(cx, tn_eq(cx, size, one), tn_eq(cx, y, real(f, 0)));
    tn_node power = tn_named(f, "power", tn_select(cx, is_one, one, positive_power(f, size, y)));
    tn_node is_odd = tn_and(cx, is_whole(cx, y), tn_not(cx, is_whole(cx, tn_mul(cx, y, real(f, 0.5)))));
    tn_node is_negative = tn_and(cx, tn_lt(cx, x, real(f, 0)), tn_lt(cx, real(f, -INFINITY), x));
    return tn_select(cx, tn_and(cx, is_negative, tn_not(cx, is_whole(cx, y))), real(f, NAN),
                     tn_select(cx, is_odd, tn_flip_sign(f, power, tn_reinterpret(cx, TN_I32, x)), power));
}

/* x * P(x^2) / Q(x^2), for an odd function that levels off at 1. The fit has passed 1 by `limit`, so the ends are
 * exact. */
static tn_node odd_rational(tn_formula *f, tn_node x, double limit, const double *p, const double *q, int count) {
    x = tn_named(f, "x", clamp(f, x, -limit, limit));
    tn_node square = tn_named(f, "square", tn_mul(f->cx, x, x)),
            above = tn_mul(f->cx, x, tn_horner(f, square, p, count));
    return clamp(f, tn_div(f->cx, above, tn_horner(f, square, q, count)), -1, 1);
}

tn_node tn_expand_erf(tn_formula *f, const tn_node *operands) {
    static const double p[] = {2.06646652e-06, 0.000285063435, 0.00373839458, 0.052668232, 0.189667936, 1.12837915};
    static const double q[] = {3.82700159e-05, 0.00115738822, 0.0149143737, 0.11381942, 0.501421613, 1};
    return odd_rational(f, operands[0], 4.2, p, q, TN_COUNT(p));
}

/* Two to the power of a polynomial: within 3e-7 of the true value, and 5e-4 relatively until it leaves the normal
 * floats. */
tn_node tn_expand_erfc(tn_formula *f, const tn_node *operands) {
    static const double logarithm[] = {-1.20600775e-09, 6.20687104e-08, -1.3840277e-06, 1.74729528e-05,
                                       -0.000136230603, 0.000658162868, -0.00168706197, -0.000813783443,
                                       0.0284577355,    -0.148617067,   -0.918383573,   -1.6279109};
    const double underflow = 9.24; /* where the biased exponent has just reached 0 */
    tn_ctx *cx = f->cx;
    tn_node x = operands[0];
    tn_node size = tn_named(f, "size", tn_min(cx, TN_MATH_OF(cx, FABS, x), real(f, underflow)));
    tn_node power = tn_named(f, "power", tn_mul(cx, TN_POLYNOMIAL(f, size, logarithm), size));
    tn_node scale, fraction = binary_fraction(f, power, 1, 0, &scale),
                   tail = tn_named(f, "tail", tn_mul(cx, fraction, scale));
    return tn_select(cx, tn_lt(cx, x, real(f, 0)), tn_sub(cx, real(f, 2), tail), tail);
}

tn_node tn_expand_tanh(tn_formula *f, const tn_node *operands) {
    static const double p[] = {1.33546359e-08, 2.06090616e-05, 0.00349558675, 0.133810244, 1};
    static const double q[] = {7.77654717e-07, 0.000328563265, 0.0258769768, 0.4671434, 1};
    return odd_rational(f, operands[0], 10, p, q, TN_COUNT(p));
}
