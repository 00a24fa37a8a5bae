/* From the sizes of a block to its unit, and from its elements to words. */
#include "strategy/scaled.h"

#include <float.h>
#include <math.h>

static tn_node real(tn_ctx *cx, double value) { return tn_number(cx, TN_F32, value); }
static tn_node masked_bits(tn_ctx *cx, tn_node value, int32_t mask) {
    return tn_and(cx, tn_reinterpret(cx, TN_I32, value), tn_number(cx, TN_I32, mask));
}

tn_node tn_clear_sizes(tn_ctx *cx, tn_block_sizes sizes) {
    return TN_SEQ_OF(cx, tn_put(cx, sizes.peak, tn_number(cx, TN_I32, 0)), tn_put(cx, sizes.squares, real(cx, 0)));
}

tn_node tn_magnitude_bits(tn_ctx *cx, tn_node value) { return masked_bits(cx, value, INT32_MAX); }

tn_node tn_grow_sizes(tn_ctx *cx, tn_block_sizes sizes, tn_node value) {
    return TN_SEQ_OF(cx, tn_put(cx, sizes.peak, tn_max(cx, sizes.peak, tn_magnitude_bits(cx, value))),
                     tn_put(cx, sizes.squares, TN_MATH_OF(cx, FMA, value, value, sizes.squares)));
}

/* A power of two, so that scaling floats loses nothing. It is zero only for zeros. An infinity is left as it is. */
static tn_node float_unit(tn_ctx *cx, tn_node peak, tn_node rms) {
    const int32_t exponent = 0x7f800000;
    tn_node usable =
        tn_min(cx, tn_max(cx, tn_mul(cx, rms, real(cx, M_SQRT2)), real(cx, FLT_MIN)), real(cx, 1 / FLT_MIN));
    tn_node power = tn_reinterpret(cx, TN_F32, masked_bits(cx, usable, exponent));
    tn_node unit = tn_select(cx, tn_eq(cx, peak, real(cx, 0)), peak, power);
    return tn_select(cx, tn_le(cx, peak, real(cx, FLT_MAX)), unit, real(cx, 1));
}

tn_node tn_block_unit(tn_ctx *cx, const tn_scaled_form *form, tn_block_sizes sizes) {
    double steps = (double)tn_block_steps(form);
    tn_node peak = tn_reinterpret(cx, TN_F32, sizes.peak);
    /* Where squares would leave the range of floats, the peak stands for every element. */
    tn_node has_squares = tn_and(cx, tn_lt(cx, real(cx, 0x1p-50), peak), tn_lt(cx, peak, real(cx, 0x1p50)));
    tn_node rms =
        tn_select(cx, has_squares, TN_MATH_OF(cx, SQRT, tn_mul(cx, sizes.squares, real(cx, 1 / steps))), peak);
    if (form->per_word == 1) return float_unit(cx, peak, rms);
    tn_node unit =
        tn_max(cx, tn_mul(cx, peak, real(cx, 1 / form->peak)), tn_mul(cx, rms, real(cx, sqrt(steps) / form->norm)));
    /* Integers cannot hold an infinity, so it makes the unit NaN. */
    return TN_MATH_OF(cx, FMA, peak, real(cx, 0), tn_max(cx, unit, real(cx, FLT_MIN)));
}

tn_node tn_inverse_unit(tn_ctx *cx, tn_node unit) {
    return tn_div(cx, real(cx, 1), tn_max(cx, unit, real(cx, FLT_MIN)));
}

tn_node tn_scaled_word(tn_ctx *cx, const tn_scaled_form *form, const tn_node *values, tn_node inverse_unit,
                       bool is_left) {
    if (form->per_word == 1) return tn_mul(cx, values[0], inverse_unit);
    int bits = 32 / form->per_word;
    /* Adding this rounds to an integer, and leaves that in the low bits. */
    tn_node rounder = real(cx, 0x1.8p23 + (is_left && bits == 8 ? 128 : 0)), word = NULL;
    for (int part = 0; part < form->per_word; part++) {
        tn_node rounded = masked_bits(cx, TN_MATH_OF(cx, FMA, values[part], inverse_unit, rounder), (1 << bits) - 1);
        rounded = tn_binary(cx, TN_SHIFT_LEFT, rounded, tn_number(cx, TN_I32, part * bits));
        word = word ? tn_or(cx, word, rounded) : rounded;
    }
    return word;
}
