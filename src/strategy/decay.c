/* The exponential of what is never positive, as in a softmax: 2^n times a polynomial, with none of the general
 * function's care for overflow and denormals. */
#include "strategy/generator.h"

#include <math.h>

tn_node tn_decay(tn_ctx *cx, tn_node x) {
    static const double series[] = {0.00132646776, 0.00967155184, 0.0555073421, 0.240222415, 0.693146977, 1};
    tn_node rounder = tn_number(cx, TN_F32, 0x1.8p23 + 127), log2e = tn_number(cx, TN_F32, M_LOG2E);
    x = tn_max(cx, x, tn_number(cx, TN_F32, TN_LEAST_EXPONENT));
    tn_node rounded = TN_MATH_OF(cx, FMA, x, log2e, rounder),
            rest = TN_MATH_OF(cx, FMA, x, log2e, tn_sub(cx, rounder, rounded));
    tn_node sum = tn_number(cx, TN_F32, series[0]);
    for (int i = 1; i < TN_COUNT(series); i++) sum = TN_MATH_OF(cx, FMA, sum, rest, tn_number(cx, TN_F32, series[i]));
    tn_node power = tn_binary(cx, TN_SHIFT_LEFT, tn_reinterpret(cx, TN_I32, rounded), tn_number(cx, TN_I32, 23));
    return tn_mul(cx, sum, tn_reinterpret(cx, TN_F32, power));
}
