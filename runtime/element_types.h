/* The element types that a model may have, under the names that NumPy and ml_dtypes give them. */
#pragma once

#include "tenon/runtime.h"

typedef struct {
    const char *name;
    uint8_t code, bits;
} tn_element_type;

/* Ends with a NULL name. */
static const tn_element_type tn_element_types[] = {
    {"bool", TENON_BOOL, 8},
    {"int2", TENON_INT, 2},
    {"int4", TENON_INT, 4},
    {"int8", TENON_INT, 8},
    {"int16", TENON_INT, 16},
    {"int32", TENON_INT, 32},
    {"int64", TENON_INT, 64},
    {"uint2", TENON_UINT, 2},
    {"uint4", TENON_UINT, 4},
    {"uint8", TENON_UINT, 8},
    {"uint16", TENON_UINT, 16},
    {"uint32", TENON_UINT, 32},
    {"uint64", TENON_UINT, 64},
    {"float16", TENON_FLOAT, 16},
    {"float32", TENON_FLOAT, 32},
    {"float64", TENON_FLOAT, 64},
    {"bfloat16", TENON_BFLOAT, 16},
    {"float8_e4m3fn", TENON_FLOAT8_E4M3FN, 8},
    {"float8_e4m3fnuz", TENON_FLOAT8_E4M3FNUZ, 8},
    {"float8_e5m2", TENON_FLOAT8_E5M2, 8},
    {"float8_e5m2fnuz", TENON_FLOAT8_E5M2FNUZ, 8},
    {"float8_e8m0fnu", TENON_FLOAT8_E8M0FNU, 8},
    {"float6_e2m3fn", TENON_FLOAT6_E2M3FN, 6},
    {"float6_e3m2fn", TENON_FLOAT6_E3M2FN, 6},
    {"float4_e2m1fn", TENON_FLOAT4_E2M1FN, 4},
    {0},
};

/* NULL for a type that is not among them. */
static inline const char *tn_element_name(uint8_t code, uint8_t bits) {
    const tn_element_type *type = tn_element_types;
    while (type->name && (type->code != code || type->bits != bits)) type++;
    return type->name;
}

/* An element of fewer than 8 bits has a byte to itself. */
static inline int tn_element_size(uint8_t bits) { return (bits + 7) / 8; }

/* The DLPack flag by which a managed tensor says so. */
enum { TN_DLPACK_PADDED = 1 << 2 };
static inline uint64_t tn_dlpack_flags(uint8_t bits) { return bits < 8 ? TN_DLPACK_PADDED : 0; }
