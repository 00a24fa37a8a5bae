/* Elementwise operators of several operands, which broadcast. */
#include "ops/elementwise.h"

#include <math.h>

#define BINARY(name, elements, meaning) \
    TN_ELEMENTWISE(name, #name "(x1: " elements "tensor, x2: " elements "tensor)", meaning)

static tn_node floored_quotient(tn_ctx *cx, tn_node a, tn_node b) {
    return tn_is_float(a->dtype) ? TN_MATH_OF(cx, FLOOR, tn_div(cx, a, b)) : tn_floor_div(cx, a, b);
}

static tn_node floored_remainder(tn_ctx *cx, tn_node a, tn_node b) {
    if (!tn_is_float(a->dtype)) return tn_floor_mod(cx, a, b);
    tn_node rest = tn_binary(cx, TN_MOD, a, b);
    tn_node signs_differ = tn_ne(cx, tn_is_negative(cx, rest), tn_is_negative(cx, b));
    return tn_select(cx, tn_and(cx, tn_ne(cx, rest, tn_like(cx, a, 0)), signs_differ), tn_add(cx, rest, b), rest);
}

/* Integer divide and mod round towards zero. */
BINARY(add, "number ", tn_add(cx, x[0], x[1]));
BINARY(subtract, "number ", tn_sub(cx, x[0], x[1]));
BINARY(multiply, "number ", tn_mul(cx, x[0], x[1]));
BINARY(divide, "number ", tn_div(cx, x[0], x[1]));
BINARY(mod, "number ", tn_binary(cx, TN_MOD, x[0], x[1]));
BINARY(floor_divide, "number ", floored_quotient(cx, x[0], x[1]));
BINARY(floor_mod, "number ", floored_remainder(cx, x[0], x[1]));
BINARY(minimum, "number ", tn_min(cx, x[0], x[1]));
BINARY(maximum, "number ", tn_max(cx, x[0], x[1]));

BINARY(equal, "", tn_eq(cx, x[0], x[1]));
BINARY(not_equal, "", tn_ne(cx, x[0], x[1]));
BINARY(less, "number ", tn_lt(cx, x[0], x[1]));
BINARY(less_equal, "number ", tn_le(cx, x[0], x[1]));
BINARY(greater, "number ", tn_lt(cx, x[1], x[0]));
BINARY(greater_equal, "number ", tn_le(cx, x[1], x[0]));

BINARY(logical_and, "bool ", tn_and(cx, x[0], x[1]));
BINARY(logical_or, "bool ", tn_or(cx, x[0], x[1]));
BINARY(logical_xor, "bool ", tn_binary(cx, TN_XOR, x[0], x[1]));
BINARY(bitwise_and, "bits ", tn_and(cx, x[0], x[1]));
BINARY(bitwise_or, "bits ", tn_or(cx, x[0], x[1]));
BINARY(bitwise_xor, "bits ", tn_binary(cx, TN_XOR, x[0], x[1]));

static tn_node is_outside(tn_ctx *cx, tn_node x, int last) {
    return tn_or(cx, tn_is_negative(cx, x), tn_lt(cx, tn_like(cx, x, last), x));
}

/* As in NumPy, a count that is negative or past the width shifts every bit out. */
static tn_node shifted(tn_ctx *cx, tn_kind kind, tn_node x, tn_node count) {
    int last = x->dtype.bits - 1;
    bool keeps_sign = kind == TN_SHIFT_RIGHT && tn_is_signed(x->dtype);
    tn_node emptied = keeps_sign ? tn_binary(cx, kind, x, tn_like(cx, x, last)) : tn_like(cx, x, 0);
    return tn_select(cx, is_outside(cx, count, last), emptied, tn_binary(cx, kind, x, count));
}

BINARY(left_shift, "integer ", shifted(cx, TN_SHIFT_LEFT, x[0], x[1]));
BINARY(right_shift, "integer ", shifted(cx, TN_SHIFT_RIGHT, x[0], x[1]));

/* By squaring, for an integer exponent below 64. The builders drop the steps that a literal one does not need. */
static tn_node small_power(tn_ctx *cx, tn_node base, tn_node exponent) {
    tn_node result = tn_like(cx, base, 1);
    for (int bit = 1; bit < 64; bit *= 2) {
        tn_node is_set = tn_ne(cx, tn_and(cx, exponent, tn_like(cx, exponent, bit)), tn_like(cx, exponent, 0));
        result = tn_mul(cx, result, tn_select(cx, is_set, base, tn_like(cx, base, 1)));
        base = tn_mul(cx, base, base);
    }
    return result;
}

/* Exact unless it overflows. Outside [0, 63] only the exponent's parity matters, since only 0, 1 and -1 survive. */
static tn_node integer_power(tn_ctx *cx, tn_node base, tn_node exponent) {
    tn_node same_parity = tn_plus(cx, tn_and(cx, exponent, tn_like(cx, exponent, 1)), 62);
    tn_node result = small_power(cx, base, tn_select(cx, is_outside(cx, exponent, 63), same_parity, exponent));
    tn_node not_unit = tn_or(cx, tn_lt(cx, base, tn_like(cx, base, -1)), tn_lt(cx, tn_like(cx, base, 1), base));
    return tn_select(cx, tn_and(cx, tn_is_negative(cx, exponent), not_unit), tn_like(cx, base, 0), result);
}

/* pow(x, 0.5), which differs from sqrt at -0 and at minus infinity. */
static tn_node half_power(tn_ctx *cx, tn_node x) {
    return tn_select(cx, tn_eq(cx, x, tn_like(cx, x, -INFINITY)), tn_like(cx, x, INFINITY),
                     TN_MATH_OF(cx, FABS, TN_MATH_OF(cx, SQRT, x)));
}

static tn_node float_power(tn_ctx *cx, tn_node base, tn_node exponent) {
    if (exponent->kind == TN_FLOAT) {
        double size = fabs(exponent->imm.f);
        bool inverts = exponent->imm.f < 0;
        if (size == 0.5) return inverts ? tn_inverse(cx, half_power(cx, base)) : half_power(cx, base);
        if (size <= 4 && size == floor(size)) /* each multiplication adds a rounding error */
            return small_power(cx, inverts ? tn_inverse(cx, base) : base, tn_int(cx, (int64_t)size));
    }
    return TN_MATH_OF(cx, POW, base, exponent);
}

/* An exponent that f32 rounds could change from odd to even, and the result's sign with it. */
static bool is_exact_in_f32(tn_node x) {
    if (x->kind == TN_INT) return fabs((double)x->imm.i) <= 0x1p24;
    if (x->kind == TN_FLOAT) return (float)x->imm.f == x->imm.f;
    return x->dtype.bits <= (tn_is_float(x->dtype) ? 32 : 16);
}

static tn_node raised(tn_ctx *cx, tn_node base, tn_node exponent) {
    if (!tn_is_float(base->dtype) && !tn_is_float(exponent->dtype)) return integer_power(cx, base, exponent);
    tn_dtype type = tn_is_float(base->dtype) && is_exact_in_f32(exponent) ? base->dtype : TN_F64;
    return tn_cast(cx, base->dtype, float_power(cx, tn_cast(cx, type, base), tn_cast(cx, type, exponent)));
}

/* The exponent may have any type; the result has that of the base. */
BINARY(power, "number ", raised(cx, x[0], x[1]));

static tn_node clipped(tn_ctx *cx, tn_node x, tn_node low, tn_node high) {
    if (low) x = tn_max(cx, x, low);
    return high ? tn_min(cx, x, high) : x;
}

TN_ELEMENTWISE(clip, "clip(x: number tensor, min: number tensor = None, max: number tensor = None)",
               clipped(cx, x[0], x[1], x[2]));
TN_ELEMENTWISE(where, "where(condition: bool tensor, x1: tensor, x2: tensor)", tn_select(cx, x[0], x[1], x[2]));
