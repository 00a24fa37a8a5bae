/* The floats of fewer than 32 bits: their layouts, and conversion between their bits and their values. */
#pragma once

#include "ir/dtype.h"

/* What the encodings past the largest number mean. */
typedef enum {
    TN_IEEE,          /* infinity, then NaNs */
    TN_NAN_ON_TOP,    /* one NaN of each sign; no infinity */
    TN_NAN_AS_SIGN,   /* there are none, and NaN takes the place of -0 */
    TN_ALL_FINITE,    /* there are none: overflow saturates, and NaN becomes -0 */
    TN_POWERS_OF_TWO, /* one NaN, which also stands for zero and negative numbers; no sign bit, no subnormals */
} tn_specials;

typedef struct {
    int mantissa_bits, bias;
    tn_specials specials;
    uint32_t sign;    /* the bit */
    uint32_t largest; /* the encoding of the largest number */
    uint32_t nan;     /* what a NaN becomes, before it gets a sign */
} tn_minifloat;

tn_minifloat tn_minifloat_of(tn_dtype type);
double tn_minifloat_decode(tn_dtype type, uint32_t bits);
/* Rounds to nearest, with ties to even (up, among powers of two). Keeps what it can of a NaN's payload. */
uint32_t tn_minifloat_encode(tn_dtype type, double value);
/* The largest finite value of any float type. */
double tn_largest_float(tn_dtype type);
