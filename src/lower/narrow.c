/* Leaves nothing to do on narrow types but load, store, select and reinterpret, for which their bits are enough.
 * Casts become integer arithmetic without branches, and any other operation is done in 32 bits and rounded back.
 *
 *   T.Cast("float32", b)   →   T.reinterpret("float32", T.Cast("int32", T.reinterpret("uint16", b)) << 16)
 */
#include "lower/lower.h"

#include <math.h>
#include <string.h>

#include "ir/minifloat.h"

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000 };

typedef struct {
    tn_ctx *cx;
    bool converts_halves; /* the CPU has instructions between float16 and float32 */
} lowering;

static tn_node word(tn_ctx *cx, int64_t value) { return tn_literal(cx, TN_I32, (tn_scalar){.i = value}); }
static tn_node single(tn_ctx *cx, double value) { return tn_number(cx, TN_F32, value); }
static tn_node masked(tn_ctx *cx, tn_node x, int64_t mask) { return tn_and(cx, x, word(cx, mask)); }
static tn_node up(tn_ctx *cx, tn_node x, int by) { return tn_binary(cx, TN_SHIFT_LEFT, x, word(cx, by)); }
static tn_node down(tn_ctx *cx, tn_node x, int by) { return tn_binary(cx, TN_SHIFT_RIGHT, x, word(cx, by)); }
static tn_node exceeds(tn_ctx *cx, tn_node x, int64_t limit) { return tn_lt(cx, word(cx, limit), x); }
static tn_node bits_of(tn_ctx *cx, tn_node x) { return tn_reinterpret(cx, TN_I32, x); }
static tn_node float_of(tn_ctx *cx, tn_node bits) { return tn_reinterpret(cx, TN_F32, bits); }

/* What to add to a format's bits, once their point lines up with float32's, to get float32's bias. */
static int64_t bias_gap(tn_minifloat format) { return (int64_t)(F32_BIAS - format.bias) << F32_MANTISSA_BITS; }

/* The float32 bits of an encoding without its sign. */
static tn_node decode_magnitude(tn_ctx *cx, tn_minifloat format, tn_node bits) {
    tn_node aligned = up(cx, bits, F32_MANTISSA_BITS - format.mantissa_bits);
    tn_node step = single(cx, ldexp(1, 1 - format.bias - format.mantissa_bits));
    tn_node subnormal = bits_of(cx, tn_mul(cx, tn_cast(cx, TN_F32, bits), step));
    tn_node finite = tn_select(cx, tn_lt(cx, bits, word(cx, 1 << format.mantissa_bits)), subnormal,
                               tn_add(cx, aligned, word(cx, bias_gap(format))));
    if (format.largest + 1 == format.sign) return finite;
    return tn_select(cx, exceeds(cx, bits, format.largest), tn_or(cx, aligned, word(cx, F32_INFINITY)), finite);
}

static tn_node decode(tn_ctx *cx, tn_dtype type, tn_node bits) {
    tn_minifloat format = tn_minifloat_of(type);
    tn_node decoded = up(cx, bits, F32_MANTISSA_BITS - format.mantissa_bits);
    if (format.specials == TN_POWERS_OF_TWO) {
        decoded = tn_max(cx, decoded, bits_of(cx, single(cx, ldexp(1, -format.bias))));
    } else if (bias_gap(format)) {
        tn_node sign = up(cx, masked(cx, bits, format.sign), 32 - type.bits);
        decoded = tn_or(cx, decode_magnitude(cx, format, masked(cx, bits, format.sign - 1)), sign);
    }
    if (format.specials == TN_POWERS_OF_TWO || format.specials == TN_NAN_AS_SIGN)
        decoded = tn_select(cx, tn_eq(cx, bits, word(cx, format.nan)), word(cx, F32_NAN), decoded);
    return float_of(cx, decoded);
}

/* From float32 bits without their sign. What it gives for a NaN does not matter. */
static tn_node encode_magnitude(tn_ctx *cx, tn_minifloat format, tn_node bits) {
    int dropped = F32_MANTISSA_BITS - format.mantissa_bits;
    tn_node is_odd = masked(cx, down(cx, bits, dropped), 1);
    tn_node nudge = tn_add(cx, is_odd, word(cx, (1 << (dropped - 1)) - 1 - bias_gap(format)));
    tn_node normal = down(cx, tn_add(cx, bits, nudge), dropped);
    if (!bias_gap(format)) return normal;
    /* Adding a float whose last place is one subnormal step lets the hardware do the rounding. */
    tn_node rounder = single(cx, ldexp(1, 1 - format.bias + dropped));
    tn_node subnormal = tn_sub(cx, bits_of(cx, tn_add(cx, float_of(cx, bits), rounder)), bits_of(cx, rounder));
    tn_node is_subnormal = tn_lt(cx, bits, bits_of(cx, single(cx, ldexp(1, 1 - format.bias))));
    tn_node overflow = word(cx, format.largest + (format.specials != TN_ALL_FINITE));
    return tn_min(cx, tn_select(cx, is_subnormal, subnormal, normal), overflow);
}

static tn_node encode_power_of_two(tn_ctx *cx, tn_minifloat format, tn_node x) {
    tn_node nearest = down(cx, tn_add(cx, bits_of(cx, x), word(cx, 1 << (F32_MANTISSA_BITS - 1))), F32_MANTISSA_BITS);
    nearest = tn_select(cx, tn_lt(cx, x, single(cx, ldexp(1.5, -format.bias))), word(cx, 0), nearest);
    return tn_select(cx, tn_lt(cx, single(cx, 0), x), nearest, word(cx, format.nan));
}

static tn_node encode(tn_ctx *cx, tn_dtype type, tn_node x) {
    tn_minifloat format = tn_minifloat_of(type);
    if (format.specials == TN_POWERS_OF_TWO) return encode_power_of_two(cx, format, x);
    tn_node size = masked(cx, bits_of(cx, x), INT32_MAX), zero = word(cx, 0);
    tn_node magnitude =
        tn_select(cx, exceeds(cx, size, F32_INFINITY), word(cx, format.nan), encode_magnitude(cx, format, size));
    tn_node sign = masked(cx, down(cx, bits_of(cx, x), 32 - type.bits), format.sign);
    if (format.specials == TN_NAN_AS_SIGN) sign = tn_select(cx, tn_eq(cx, magnitude, zero), zero, sign);
    return tn_or(cx, magnitude, sign);
}

/* A float64 that holds a 64-bit integer's leading bits, and in the last of them whether any other is set. */
static tn_node long_as_double(tn_ctx *cx, tn_node x) {
    tn_node low = tn_number(cx, x->dtype, TN_BITS_PAST_DOUBLE), exact = tn_cast(cx, TN_F64, x);
    tn_node sticky = tn_and(cx, tn_or(cx, x, tn_add(cx, tn_and(cx, x, low), low)), tn_not(cx, low));
    tn_node fits = tn_lt(cx, TN_MATH_OF(cx, FABS, exact), tn_number(cx, TN_F64, 0x1p53));
    return tn_select(cx, fits, exact, tn_cast(cx, TN_F64, sticky));
}

/* A float32 that rounds to any narrower float as `x` itself does: of two neighbours, the odd one. */
static tn_node round_to_odd(tn_ctx *cx, tn_node x) {
    if (x->dtype.bits < 32 || (tn_is_float(x->dtype) && x->dtype.bits == 32)) return tn_cast(cx, TN_F32, x);
    x = tn_is_integer(x->dtype) && x->dtype.bits == 64 ? long_as_double(cx, x) : tn_cast(cx, TN_F64, x);
    tn_node nearest = tn_cast(cx, TN_F32, x), back = tn_cast(cx, TN_F64, nearest);
    tn_node grew = tn_lt(cx, TN_MATH_OF(cx, FABS, x), TN_MATH_OF(cx, FABS, back));
    tn_node truncated = tn_sub(cx, bits_of(cx, nearest), tn_cast(cx, TN_I32, grew));
    return float_of(cx, tn_or(cx, truncated, tn_cast(cx, TN_I32, tn_ne(cx, back, x))));
}

/* The bits of a narrow integer, which saturates if it comes from a float and otherwise wraps. */
static tn_node encode_integer(tn_ctx *cx, tn_dtype type, tn_node x) {
    tn_node whole = tn_cast(cx, TN_I32, x);
    if (tn_is_float(x->dtype))
        whole = tn_min(cx, tn_max(cx, whole, word(cx, tn_scalar_identity(TN_MAX, type).i)),
                       word(cx, tn_scalar_identity(TN_MIN, type).i));
    return masked(cx, whole, (1 << type.bits) - 1);
}

static tn_node decode_integer(tn_ctx *cx, tn_dtype type, tn_node bits) {
    if (!tn_is_signed(type)) return masked(cx, bits, (1 << type.bits) - 1);
    return down(cx, up(cx, bits, 32 - type.bits), 32 - type.bits);
}

/* The formulas repeat their operand, so it is named first. */
static tn_node apply(tn_ctx *cx, tn_node (*formula)(tn_ctx *, tn_dtype, tn_node), tn_dtype type, tn_node x) {
    tn_node var = tn_var(cx, "x", x->dtype);
    return tn_let(cx, var, x, formula(cx, type, var));
}

static tn_node as_single(tn_ctx *cx, tn_dtype type, tn_node x) { return (void)type, round_to_odd(cx, x); }

static bool is_native(const lowering *l, tn_dtype type) { return l->converts_halves && type.code == TN_CODE_FLOAT; }

static tn_node widen(const lowering *l, tn_node x) {
    tn_ctx *cx = l->cx;
    tn_dtype type = x->dtype;
    if (!tn_is_narrow(type)) return x;
    if (tn_is_literal(x) || is_native(l, type)) return tn_cast(cx, tn_widened(type), x);
    tn_node bits = tn_cast(cx, TN_I32, tn_reinterpret(cx, tn_bits_type(type), x));
    return apply(cx, tn_is_float(type) ? decode : decode_integer, type, bits);
}

static tn_node convert(const lowering *l, tn_dtype type, tn_node x) {
    tn_ctx *cx = l->cx;
    if (!tn_is_narrow(type)) return tn_cast(cx, type, x);
    if (tn_is_float(type) && !tn_dtype_equal(tn_with_lanes(x->dtype, 1), TN_F32)) x = apply(cx, as_single, type, x);
    if (is_native(l, type)) return tn_cast(cx, type, x);
    tn_node bits = tn_is_float(type) ? apply(cx, encode, type, x) : encode_integer(cx, type, x);
    return tn_reinterpret(cx, type, tn_cast(cx, tn_bits_type(type), bits));
}

static bool computes(tn_node node) {
    return (node->kind >= TN_ADD && node->kind <= TN_SHIFT_RIGHT) || node->kind == TN_MATH;
}

static tn_node lower(tn_rewriter *rewriter, tn_node node) {
    const lowering *l = rewriter->state;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind == TN_CAST) return convert(l, node->dtype, widen(l, node->at[0]));
    if (!computes(node) || !tn_is_narrow(node->at[0]->dtype)) return node;
    tn_node operands[3] = {0};
    for (int i = 0; i < node->count; i++) operands[i] = widen(l, node->at[i]);
    if (node->kind == TN_SHIFT_LEFT || node->kind == TN_SHIFT_RIGHT)
        operands[1] = masked(l->cx, operands[1], node->dtype.bits - 1);
    return convert(l, node->dtype, tn_rebuild(l->cx, node, operands));
}

tn_node tn_lower_narrow_types(tn_ctx *cx, tn_node func, const tn_target *target) {
    return tn_rewrite(cx, func, lower, &(lowering){cx, strstr(target->features, "+f16c") != NULL});
}
