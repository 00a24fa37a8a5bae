/* Mathematical functions of one operand. */
#include "ops/elementwise.h"

#include <math.h>

#define UNARY(name, elements, meaning) TN_ELEMENTWISE(name, #name "(x: " elements "tensor)", meaning)

static tn_node negate(tn_ctx *cx, tn_node x) {
    return tn_is_float(x->dtype) ? tn_times(cx, x, -1) : tn_sub(cx, tn_like(cx, x, 0), x); /* 0 - 0 is not -0 */
}

static tn_node magnitude(tn_ctx *cx, tn_node x) {
    if (tn_is_float(x->dtype)) return TN_MATH_OF(cx, FABS, x);
    return tn_is_signed(x->dtype) ? tn_max(cx, x, negate(cx, x)) : x;
}

/* Zero and NaN stand for themselves. */
static tn_node sign_of(tn_ctx *cx, tn_node x) {
    tn_node not_positive = tn_select(cx, tn_is_negative(cx, x), tn_like(cx, x, -1), x);
    return tn_select(cx, tn_lt(cx, tn_like(cx, x, 0), x), tn_like(cx, x, 1), not_positive);
}

static tn_node rounded(tn_ctx *cx, tn_math function, tn_node x) {
    return tn_is_float(x->dtype) ? tn_math_call(cx, function, &x, 1) : x;
}

UNARY(abs, "number ", magnitude(cx, x[0]));
UNARY(negative, "number ", negate(cx, x[0]));
UNARY(sign, "number ", sign_of(cx, x[0]));
UNARY(square, "number ", tn_mul(cx, x[0], x[0]));
UNARY(reciprocal, "float ", tn_inverse(cx, x[0]));
UNARY(ceil, "number ", rounded(cx, TN_MATH_CEIL, x[0]));
UNARY(floor, "number ", rounded(cx, TN_MATH_FLOOR, x[0]));
UNARY(round, "number ", rounded(cx, TN_MATH_NEARBYINT, x[0]));
UNARY(trunc, "number ", rounded(cx, TN_MATH_TRUNC, x[0]));
UNARY(exp, "float ", TN_MATH_OF(cx, EXP, x[0]));
UNARY(expm1, "float ", TN_MATH_OF(cx, EXPM1, x[0]));
UNARY(log, "float ", TN_MATH_OF(cx, LOG, x[0]));
UNARY(log1p, "float ", TN_MATH_OF(cx, LOG1P, x[0]));
UNARY(sqrt, "float ", TN_MATH_OF(cx, SQRT, x[0]));
UNARY(rsqrt, "float ", tn_inverse(cx, TN_MATH_OF(cx, SQRT, x[0])));
UNARY(erf, "float ", TN_MATH_OF(cx, ERF, x[0]));
UNARY(sin, "float ", TN_MATH_OF(cx, SIN, x[0]));
UNARY(cos, "float ", TN_MATH_OF(cx, COS, x[0]));
UNARY(tan, "float ", tn_div(cx, TN_MATH_OF(cx, SIN, x[0]), TN_MATH_OF(cx, COS, x[0])));
UNARY(asin, "float ", TN_MATH_OF(cx, ASIN, x[0]));
UNARY(acos, "float ", TN_MATH_OF(cx, ACOS, x[0]));
UNARY(atan, "float ", TN_MATH_OF(cx, ATAN, x[0]));

/* exp(|x|) / 2, in two factors because exp(|x|) overflows first. */
static tn_node half_exp(tn_ctx *cx, tn_node x) {
    tn_node root = TN_MATH_OF(cx, EXP, tn_times(cx, magnitude(cx, x), 0.5));
    return tn_mul(cx, tn_times(cx, root, 0.5), root);
}

static tn_node hyperbolic_sine(tn_ctx *cx, tn_node x) {
    tn_node share = negate(cx, TN_MATH_OF(cx, EXPM1, tn_times(cx, magnitude(cx, x), -2)));
    return tn_mul(cx, sign_of(cx, x), tn_mul(cx, half_exp(cx, x), share));
}

static tn_node hyperbolic_cosine(tn_ctx *cx, tn_node x) {
    return tn_add(cx, half_exp(cx, x), tn_times(cx, tn_inverse(cx, half_exp(cx, x)), 0.25));
}

/* log(1 + excess), where 1 + excess tends to 2x but overflows on the way. */
static tn_node log_near_twice(tn_ctx *cx, tn_node x, tn_node excess) {
    return tn_select(cx, tn_lt(cx, tn_like(cx, x, 1e9), x), tn_plus(cx, TN_MATH_OF(cx, LOG, x), M_LN2),
                     TN_MATH_OF(cx, LOG1P, excess));
}

static tn_node area_sine(tn_ctx *cx, tn_node x) {
    tn_node size = magnitude(cx, x), square = tn_mul(cx, x, x);
    tn_node root_less_one = tn_div(cx, square, tn_plus(cx, TN_MATH_OF(cx, SQRT, tn_plus(cx, square, 1)), 1));
    return tn_mul(cx, sign_of(cx, x), log_near_twice(cx, size, tn_add(cx, size, root_less_one)));
}

static tn_node area_cosine(tn_ctx *cx, tn_node x) {
    tn_node less = tn_plus(cx, x, -1);
    tn_node root = tn_mul(cx, TN_MATH_OF(cx, SQRT, less), TN_MATH_OF(cx, SQRT, tn_plus(cx, x, 1)));
    return log_near_twice(cx, x, tn_add(cx, less, root));
}

static tn_node area_tangent(tn_ctx *cx, tn_node x) {
    return tn_times(cx, tn_sub(cx, TN_MATH_OF(cx, LOG1P, x), TN_MATH_OF(cx, LOG1P, negate(cx, x))), 0.5);
}

UNARY(sinh, "float ", hyperbolic_sine(cx, x[0]));
UNARY(cosh, "float ", hyperbolic_cosine(cx, x[0]));
UNARY(tanh, "float ", TN_MATH_OF(cx, TANH, x[0]));
UNARY(asinh, "float ", area_sine(cx, x[0]));
UNARY(acosh, "float ", area_cosine(cx, x[0]));
UNARY(atanh, "float ", area_tangent(cx, x[0]));

UNARY(isnan, "float ", tn_ne(cx, x[0], x[0]));
UNARY(isinf, "float ", tn_eq(cx, magnitude(cx, x[0]), tn_like(cx, x[0], INFINITY)));
UNARY(isfinite, "float ", tn_lt(cx, magnitude(cx, x[0]), tn_like(cx, x[0], INFINITY)));
UNARY(logical_not, "bool ", tn_not(cx, x[0]));
UNARY(bitwise_not, "bits ", tn_not(cx, x[0]));

TN_ELEMENTWISE(astype, "astype(x: tensor, dtype: str)", tn_cast(cx, tn_named_dtype(cx, x[1]), x[0]));
TN_ELEMENTWISE(reinterpret, "reinterpret(x: tensor, dtype: str)", tn_reinterpret(cx, tn_named_dtype(cx, x[1]), x[0]));
