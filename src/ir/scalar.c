#include "ir/scalar.h"

#include <math.h>
#include <string.h>

#include "ir/minifloat.h"

static tn_scalar of_int(int64_t value) { return (tn_scalar){.i = value}; }
static tn_scalar of_float(double value) { return (tn_scalar){.f = value}; }
static bool is_minifloat(tn_dtype type) { return tn_is_float(type) && tn_is_narrow(type); }

tn_scalar tn_scalar_fit(tn_dtype type, tn_scalar value) {
    if (is_minifloat(type)) return of_float(tn_minifloat_decode(type, tn_minifloat_encode(type, value.f)));
    if (tn_is_float(type)) return type.bits == 32 ? of_float((float)value.f) : value;
    if (tn_is_bool(type)) return of_int(value.i != 0);
    int unused = 64 - type.bits;
    uint64_t high = (uint64_t)value.i << unused;
    return of_int(tn_is_signed(type) ? (int64_t)high >> unused : (int64_t)(high >> unused));
}

static bool compare(tn_kind kind, tn_dtype type, tn_scalar a, tn_scalar b) {
    bool equal = tn_is_float(type) ? a.f == b.f : a.i == b.i;
    if (kind == TN_EQ || kind == TN_NE) return equal == (kind == TN_EQ);
    bool less = tn_is_float(type) ? a.f < b.f : tn_is_signed(type) ? a.i < b.i : (uint64_t)a.i < (uint64_t)b.i;
    return less || (equal && kind == TN_LE);
}

static double float_binary(tn_kind kind, double a, double b) {
    switch (kind) {
    case TN_ADD: return a + b;
    case TN_SUB: return a - b;
    case TN_MUL: return a * b;
    case TN_DIV: return a / b;
    case TN_MOD: return fmod(a, b);
    case TN_MIN: return a < b || isnan(a) ? a : b;
    default: return a > b || isnan(a) ? a : b;
    }
}

static uint64_t divide(tn_kind kind, tn_dtype type, int64_t a, int64_t b) {
    bool quotient = kind == TN_DIV || kind == TN_FLOOR_DIV;
    if (b == 0) b = 1;
    if (!tn_is_signed(type)) return quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (b == -1) return quotient ? -(uint64_t)a : 0;
    bool round_down = (kind == TN_FLOOR_DIV || kind == TN_FLOOR_MOD) && a % b != 0 && (a < 0) != (b < 0);
    return (uint64_t)(quotient ? a / b - round_down : a % b + (round_down ? b : 0));
}

static uint64_t dot_quads(uint64_t a, uint64_t b) {
    int64_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8) sum += (int64_t)(uint8_t)(a >> shift) * (int8_t)(b >> shift);
    return (uint64_t)sum;
}

static uint64_t integer_binary(tn_kind kind, tn_dtype type, tn_scalar left, tn_scalar right) {
    uint64_t a = (uint64_t)left.i, b = (uint64_t)right.i;
    switch (kind) {
    case TN_ADD: return a + b;
    case TN_SUB: return a - b;
    case TN_MUL: return a * b;
    case TN_MIN: return compare(TN_LT, type, left, right) ? a : b;
    case TN_MAX: return compare(TN_LT, type, left, right) ? b : a;
    case TN_AND: return a & b;
    case TN_OR: return a | b;
    case TN_XOR: return a ^ b;
    case TN_ADD_PAIRS: return (uint16_t)(a + b) | ((a >> 16) + (b >> 16)) << 16;
    case TN_DOT_PAIRS:
        return (uint64_t)((int64_t)(int16_t)a * (int16_t)b + (int64_t)(int16_t)(a >> 16) * (int16_t)(b >> 16));
    case TN_DOT_QUADS: return dot_quads(a, b);
    case TN_SHIFT_LEFT: return a << (b % type.bits);
    case TN_SHIFT_RIGHT: return tn_is_signed(type) ? (uint64_t)(left.i >> (b % type.bits)) : a >> (b % type.bits);
    default: return divide(kind, type, left.i, right.i);
    }
}

tn_scalar tn_scalar_binary(tn_kind kind, tn_dtype type, tn_scalar a, tn_scalar b) {
    if (tn_kinds[kind].flags & TN_COMPARES) return of_int(compare(kind, type, a, b));
    if (tn_is_float(type)) return tn_scalar_fit(type, of_float(float_binary(kind, a.f, b.f)));
    return tn_scalar_fit(type, of_int((int64_t)integer_binary(kind, type, a, b)));
}

tn_scalar tn_scalar_not(tn_dtype type, tn_scalar value) {
    return tn_is_bool(type) ? of_int(!value.i) : tn_scalar_fit(type, of_int(~value.i));
}

#define OPERANDS_1 operands[0].f
#define OPERANDS_2 OPERANDS_1, operands[1].f
#define OPERANDS_3 OPERANDS_2, operands[2].f
#define AS_CASE(function, name, arity) \
    case TN_MATH_##function: return tn_scalar_fit(type, of_float(name(OPERANDS_##arity)));

tn_scalar tn_scalar_math(tn_math function, tn_dtype type, const tn_scalar *operands) {
    if (function == TN_MATH_FMA && type.bits == 32) /* rounding twice could differ from the instruction */
        return of_float(fmaf((float)operands[0].f, (float)operands[1].f, (float)operands[2].f));
    switch (function) {
        TN_MATH_FUNCTIONS(AS_CASE)
    default: return of_float(NAN);
    }
}

static tn_scalar saturate(tn_dtype to, double value) {
    if (isnan(value)) return of_int(0);
    double limit = ldexp(1, to.bits - tn_is_signed(to));
    if (value >= limit) return tn_scalar_identity(TN_MIN, to);
    if (value <= (tn_is_signed(to) ? -limit : 0)) return tn_scalar_identity(TN_MAX, to);
    return of_int(tn_is_signed(to) ? (int64_t)value : (int64_t)(uint64_t)value);
}

/* Keeps of the bits that a double would round away only whether any is set, so that the result is rounded once. */
static double integer_for_rounding(tn_dtype from, tn_scalar value) {
    const uint64_t low = TN_BITS_PAST_DOUBLE, bits = (uint64_t)value.i;
    double nearest = tn_scalar_cast(TN_F64, from, value).f;
    if (fabs(nearest) < 0x1p53) return nearest;
    return tn_scalar_cast(TN_F64, from, of_int((int64_t)((bits | ((bits & low) + low)) & ~low))).f;
}

tn_scalar tn_scalar_cast(tn_dtype to, tn_dtype from, tn_scalar value) {
    if (tn_is_float(from) == tn_is_float(to)) return tn_scalar_fit(to, value);
    if (tn_is_float(from)) return tn_is_bool(to) ? of_int(value.f != 0) : saturate(to, value.f);
    if (tn_is_narrow(to)) return tn_scalar_fit(to, of_float(integer_for_rounding(from, value)));
    if (to.bits == 32) return of_float(tn_is_signed(from) ? (float)value.i : (float)(uint64_t)value.i);
    return of_float(tn_is_signed(from) ? (double)value.i : (double)(uint64_t)value.i);
}

tn_scalar tn_scalar_reinterpret(tn_dtype to, tn_dtype from, tn_scalar value) {
    uint64_t bits = 0;
    tn_scalar_write(from, &bits, 0, value);
    return tn_scalar_read(to, &bits, 0);
}

tn_scalar tn_scalar_identity(tn_kind kind, tn_dtype type) {
    if (tn_is_float(type)) {
        double highest =
            is_minifloat(type) && tn_minifloat_of(type).specials != TN_IEEE ? tn_largest_float(type) : INFINITY;
        return of_float(kind == TN_MIN ? highest : kind == TN_MAX ? -highest : (double)(kind == TN_MUL));
    }
    int64_t lowest = tn_is_signed(type) ? INT64_MIN >> (64 - type.bits) : 0;
    switch (kind) {
    case TN_MUL: return of_int(1);
    case TN_AND: return tn_scalar_fit(type, of_int(-1));
    case TN_MIN: return tn_scalar_fit(type, of_int(~lowest));
    case TN_MAX: return of_int(lowest);
    default: return of_int(0);
    }
}

static size_t size_of(tn_dtype type) { return (size_t)tn_dtype_size(tn_with_lanes(type, 1)); }

/* Both assume a little-endian host. */
tn_scalar tn_scalar_read(tn_dtype type, const void *data, int64_t index) {
    const char *element = (const char *)data + (size_t)index * size_of(type);
    if (tn_is_float(type) && type.bits == 32) {
        float single;
        memcpy(&single, element, sizeof single);
        return of_float(single);
    }
    tn_scalar value = {0};
    memcpy(&value, element, size_of(type));
    return is_minifloat(type) ? of_float(tn_minifloat_decode(type, (uint32_t)value.i)) : tn_scalar_fit(type, value);
}

void tn_scalar_write(tn_dtype type, void *data, int64_t index, tn_scalar value) {
    char *element = (char *)data + (size_t)index * size_of(type);
    if (tn_is_float(type) && type.bits == 32) {
        float single = (float)value.f;
        memcpy(element, &single, sizeof single);
    } else {
        if (is_minifloat(type)) value.i = tn_minifloat_encode(type, value.f);
        if (type.bits < 8) value.i &= (1 << type.bits) - 1;
        memcpy(element, &value, size_of(type));
    }
}
