#include "ir/minifloat.h"

#include <float.h>
#include <math.h>

#include "ir/scalar.h"

enum { DOUBLE_MANTISSA_BITS = DBL_MANT_DIG - 1 };

/* clang-format off */
static const tn_minifloat formats[] = {
    /*                         mantissa bias specials          sign    largest nan */
    [TENON_FLOAT]           = {10,      15,  TN_IEEE,          0x8000, 0x7bff, 0x7e00},
    [TENON_BFLOAT]          = {7,       127, TN_IEEE,          0x8000, 0x7f7f, 0x7fc0},
    [TENON_FLOAT8_E4M3FN]   = {3,       7,   TN_NAN_ON_TOP,    0x80,   0x7e,   0x7f},
    [TENON_FLOAT8_E4M3FNUZ] = {3,       8,   TN_NAN_AS_SIGN,   0x80,   0x7f,   0x80},
    [TENON_FLOAT8_E5M2]     = {2,       15,  TN_IEEE,          0x80,   0x7b,   0x7e},
    [TENON_FLOAT8_E5M2FNUZ] = {2,       16,  TN_NAN_AS_SIGN,   0x80,   0x7f,   0x80},
    [TENON_FLOAT8_E8M0FNU]  = {0,       127, TN_POWERS_OF_TWO, 0,      0xfe,   0xff},
    [TENON_FLOAT6_E2M3FN]   = {3,       1,   TN_ALL_FINITE,    0x20,   0x1f,   0x20},
    [TENON_FLOAT6_E3M2FN]   = {2,       3,   TN_ALL_FINITE,    0x20,   0x1f,   0x20},
    [TENON_FLOAT4_E2M1FN]   = {1,       1,   TN_ALL_FINITE,    0x8,    0x7,    0x8},
};
/* clang-format on */

tn_minifloat tn_minifloat_of(tn_dtype type) { return formats[type.code]; }

static double magnitude_of(tn_minifloat format, uint32_t bits) {
    int exponent = (int)(bits >> format.mantissa_bits);
    uint32_t one = 1U << format.mantissa_bits, fraction = bits & (one - 1);
    if (bits > format.largest) {
        if (format.specials != TN_IEEE) return NAN;
        tn_scalar special = {.f = INFINITY};
        special.i |= (int64_t)fraction << (DOUBLE_MANTISSA_BITS - format.mantissa_bits);
        return special.f;
    }
    return ldexp(exponent ? one + fraction : 2 * fraction, exponent - format.bias - format.mantissa_bits);
}

double tn_minifloat_decode(tn_dtype type, uint32_t bits) {
    tn_minifloat format = tn_minifloat_of(type);
    if (format.specials == TN_POWERS_OF_TWO) return bits == format.nan ? NAN : ldexp(1, (int)bits - format.bias);
    if (format.specials == TN_NAN_AS_SIGN && bits == format.nan) return NAN;
    return copysign(magnitude_of(format, bits & (format.sign - 1)), bits & format.sign ? -1 : 1);
}

static uint32_t encode_power_of_two(tn_minifloat format, double value) {
    if (!(value > 0) || isinf(value)) return format.nan;
    int exponent;
    bool rounds_down = frexp(value, &exponent) < 0.75;
    return (uint32_t)tn_min64(tn_max64(exponent - rounds_down + format.bias, 0), format.nan);
}

static uint32_t encode_nan(tn_minifloat format, double nan) {
    int64_t fraction = (tn_scalar){.f = nan}.i >> (DOUBLE_MANTISSA_BITS - format.mantissa_bits);
    uint32_t payload = (uint32_t)fraction & ((1U << format.mantissa_bits) - 1);
    return format.specials == TN_IEEE && payload ? format.largest + 1 + payload : format.nan;
}

/* Encodings count steps, whose length doubles with each exponent, so a carry out of the mantissa needs no care. */
static uint32_t encode_magnitude(tn_minifloat format, double magnitude) {
    uint32_t overflow = format.largest + (format.specials != TN_ALL_FINITE);
    if (isinf(magnitude)) return overflow;
    int lowest = 1 - format.bias, exponent = ilogb(fmax(magnitude, ldexp(1, lowest)));
    int64_t steps = (int64_t)nearbyint(ldexp(magnitude, format.mantissa_bits - exponent));
    return (uint32_t)tn_min64(((int64_t)(exponent - lowest) << format.mantissa_bits) + steps, overflow);
}

uint32_t tn_minifloat_encode(tn_dtype type, double value) {
    tn_minifloat format = tn_minifloat_of(type);
    if (format.specials == TN_POWERS_OF_TWO) return encode_power_of_two(format, value);
    uint32_t magnitude = isnan(value) ? encode_nan(format, value) : encode_magnitude(format, fabs(value));
    bool has_sign = signbit(value) && (magnitude || format.specials != TN_NAN_AS_SIGN);
    return magnitude | (has_sign ? format.sign : 0);
}

double tn_largest_float(tn_dtype type) {
    if (!tn_is_narrow(type)) return type.bits == 32 ? FLT_MAX : DBL_MAX;
    return tn_minifloat_decode(type, tn_minifloat_of(type).largest);
}
