/* The sine and cosine, and the inverse functions. */
#include "lower/formula.h"

#include <math.h>

/* x * P(x^2) */
static tn_node odd_series(tn_formula *f, tn_node x, const double *coefficients, int count) {
    x = tn_named(f, "x", x);
    return tn_mul(f->cx, x, tn_horner(f, tn_named(f, "square", tn_mul(f->cx, x, x)), coefficients, count));
}

/* A way to write x as (n - lead) * pi + r, with n whole and r within about pi / 2 of 0. Gives r, and int32 bits whose
 * lowest is that of n. */
typedef tn_node reduction(tn_formula *f, tn_node x, double lead, tn_node *parity);

/* Adding this to a small number leaves the nearest integer in its low bits. */
static const double rounder = 0x1.8p23, small_angle = 0x1p16;

/* The first multiply-add is exact, if it is fused. */
static tn_node reduce_small_angle(tn_formula *f, tn_node x, double lead, tn_node *parity) {
    static const double pi_in_parts[] = {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49};
    tn_ctx *cx = f->cx;
    tn_node half_turns = tn_multiply_add(f, x, tn_real(f, x, M_1_PI), tn_real(f, x, lead));
    tn_node rounded = tn_named(f, "rounded", tn_add(cx, half_turns, tn_real(f, x, rounder)));
    tn_node n = tn_sub(cx, rounded, tn_real(f, x, rounder));
    n = tn_named(f, "n", lead ? tn_sub(cx, n, tn_real(f, x, lead)) : n);
    for (int i = 0; i < TN_COUNT(pi_in_parts); i++) x = tn_multiply_add(f, n, tn_real(f, x, -pi_in_parts[i]), x);
    *parity = tn_reinterpret(cx, TN_I32, rounded);
    return x;
}

static tn_node less_nearest_integer(tn_formula *f, tn_node x) {
    x = tn_named(f, "x", x);
    return tn_sub(f->cx, x, TN_MATH_OF(f->cx, NEARBYINT, x));
}

/* Each part of 1 / (2 pi) has 28 bits, so its product with an f32 is exact in f64, and whole turns drop out. */
static tn_node reduce_any_angle(tn_formula *f, tn_node x, double lead, tn_node *parity) {
    static const double parts[] = {0x28be60dp-28,  0xb939105p-56,  0x4a7f09dp-84, 0x5f47d4dp-112,
                                   0x377036dp-140, 0x8a5664fp-168, 0x10e4107p-196};
    tn_ctx *cx = f->cx;
    tn_node wide = tn_named(f, "wide", tn_cast(cx, TN_F64, x)), turns = tn_real(f, wide, lead / 2);
    for (int i = 0; i < TN_COUNT(parts); i++) {
        tn_node term = less_nearest_integer(f, tn_mul(cx, wide, tn_real(f, wide, parts[i])));
        turns = less_nearest_integer(f, tn_add(cx, turns, term));
    }
    tn_node half_turns = tn_named(f, "half_turns", tn_mul(cx, turns, tn_real(f, wide, 2)));
    tn_node n = tn_cast(cx, TN_F32, TN_MATH_OF(cx, NEARBYINT, half_turns));
    *parity = tn_reinterpret(cx, TN_I32, tn_add(cx, n, tn_real(f, n, rounder)));
    return tn_cast(cx, TN_F32, tn_mul(cx, less_nearest_integer(f, half_turns), tn_real(f, wide, M_PI)));
}

/* A formula of its own, so that a branch can skip all of it. */
static tn_node sine_by(const tn_formula *outer, reduction *reduce, tn_node x, double lead) {
    static const double series[] = {2.60402381e-06, -0.000198088475, 0.00833305655, -0.166666592, 1};
    tn_formula f = {.cx = outer->cx, .has_fma = outer->has_fma, .type = outer->type};
    tn_node parity, sine = odd_series(&f, reduce(&f, x, lead, &parity), series, TN_COUNT(series));
    sine = tn_min(f.cx, tn_max(f.cx, sine, tn_real(&f, x, -1)), tn_real(&f, x, 1));
    return tn_close_formula(&f, tn_flip_sign(&f, sine, tn_binary(f.cx, TN_SHIFT_LEFT, parity, tn_bits(&f, 31))));
}

static tn_node in_every_lane(tn_formula *f, tn_node holds) {
    tn_ctx *cx = f->cx;
    while (holds->dtype.lanes > 1) {
        int lanes = holds->dtype.lanes, half = (lanes + 1) / 2;
        tn_node picks[TN_MAX_LANES];
        for (int i = 0; i < lanes; i++) picks[i] = tn_int(cx, i);
        holds = tn_named(f, "holds", holds);
        holds = tn_and(cx, tn_shuffle(cx, holds, holds, tn_list(cx, picks, half)),
                       tn_shuffle(cx, holds, holds, tn_list(cx, picks + lanes - half, half)));
    }
    return holds;
}

/* sin(|x| + lead * pi). A lane's result does not depend on whether its neighbours are small. */
static tn_node sine_of_size(tn_formula *f, tn_node x, double lead) {
    tn_ctx *cx = f->cx;
    x = tn_named(f, "size", TN_MATH_OF(cx, FABS, x));
    tn_node careful = sine_by(f, reduce_any_angle, x, lead);
    if (!f->has_fma) return careful;
    tn_node quick = tn_named(f, "quick", sine_by(f, reduce_small_angle, x, lead));
    tn_node is_small = tn_named(f, "is_small", tn_le(cx, x, tn_real(f, x, small_angle)));
    return tn_if_then_else(cx, in_every_lane(f, is_small), quick, tn_select(cx, is_small, quick, careful));
}

/* An odd function of `x`, given its value at |x|. */
static tn_node with_sign_of(tn_formula *f, tn_node x, tn_node at_size) {
    return tn_flip_sign(f, at_size, tn_reinterpret(f->cx, TN_I32, x));
}

tn_node tn_expand_sin(tn_formula *f, const tn_node *operands) {
    return with_sign_of(f, operands[0], sine_of_size(f, operands[0], 0));
}
tn_node tn_expand_cos(tn_formula *f, const tn_node *operands) { return sine_of_size(f, operands[0], 0.5); }

/* asin |x| up to 1/2, and acos |x| from there on, where `is_far` holds. */
static tn_node angle_from_nearer_end(tn_formula *f, tn_node x, tn_node *is_far) {
    static const double series[] = {0.049953102, 0.0400349918, 0.0754053108, 0.1666558, 1};
    tn_ctx *cx = f->cx;
    tn_node size = tn_named(f, "size", TN_MATH_OF(cx, FABS, x)), half = tn_real(f, x, 0.5);
    *is_far = tn_named(f, "is_far", tn_lt(cx, half, size));
    tn_node sine_of_half = TN_MATH_OF(cx, SQRT, tn_sub(cx, half, tn_mul(cx, size, half)));
    tn_node angle =
        tn_named(f, "angle", odd_series(f, tn_select(cx, *is_far, sine_of_half, size), series, TN_COUNT(series)));
    return tn_named(f, "angle", tn_select(cx, *is_far, tn_add(cx, angle, angle), angle));
}

static tn_node complement(tn_formula *f, tn_node angle) { return tn_sub(f->cx, tn_real(f, angle, M_PI_2), angle); }

tn_node tn_expand_asin(tn_formula *f, const tn_node *operands) {
    tn_node is_far, angle = angle_from_nearer_end(f, operands[0], &is_far);
    return with_sign_of(f, operands[0], tn_select(f->cx, is_far, complement(f, angle), angle));
}

tn_node tn_expand_acos(tn_formula *f, const tn_node *operands) {
    tn_ctx *cx = f->cx;
    tn_node x = operands[0], is_far, angle = angle_from_nearer_end(f, x, &is_far);
    tn_node far = tn_select(cx, tn_lt(cx, x, tn_real(f, x, 0)), tn_sub(cx, tn_real(f, x, M_PI), angle), angle);
    return tn_select(cx, is_far, far, complement(f, with_sign_of(f, x, angle)));
}

tn_node tn_expand_atan(tn_formula *f, const tn_node *operands) {
    static const double series[] = {-0.00482253111, 0.0247340527, -0.060203116, 0.0996847219,
                                    -0.140413275,   0.199742141,  -0.333323916, 1};
    tn_ctx *cx = f->cx;
    tn_node x = operands[0], size = tn_named(f, "size", TN_MATH_OF(cx, FABS, x)), one = tn_real(f, x, 1);
    tn_node slope = tn_div(cx, tn_min(cx, size, one), tn_max(cx, size, one));
    tn_node angle = tn_named(f, "angle", odd_series(f, slope, series, TN_COUNT(series)));
    return with_sign_of(f, x, tn_select(cx, tn_lt(cx, one, size), complement(f, angle), angle));
}
