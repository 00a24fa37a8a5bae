/* Element types, laid out and numbered as in DLPack. */
#pragma once

#include "base/context.h"
#include "tenon/runtime.h"

enum { TN_CODE_INT = TENON_INT, TN_CODE_UINT = TENON_UINT, TN_CODE_FLOAT = TENON_FLOAT, TN_CODE_BOOL = TENON_BOOL };
enum { TN_MAX_LANES = 256 };

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} tn_dtype;

#define TN_VOID ((tn_dtype){0, 0, 0})
#define TN_BOOL ((tn_dtype){TN_CODE_BOOL, 8, 1})
#define TN_U8 ((tn_dtype){TN_CODE_UINT, 8, 1})
#define TN_I16 ((tn_dtype){TN_CODE_INT, 16, 1})
#define TN_I32 ((tn_dtype){TN_CODE_INT, 32, 1})
#define TN_I64 ((tn_dtype){TN_CODE_INT, 64, 1})
#define TN_F32 ((tn_dtype){TN_CODE_FLOAT, 32, 1})
#define TN_F64 ((tn_dtype){TN_CODE_FLOAT, 64, 1})

static inline bool tn_dtype_equal(tn_dtype a, tn_dtype b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
static inline bool tn_is_float(tn_dtype type) { return type.code >= TN_CODE_FLOAT && type.code != TN_CODE_BOOL; }
static inline bool tn_is_bool(tn_dtype type) { return type.code == TN_CODE_BOOL; }
static inline bool tn_is_signed(tn_dtype type) { return type.code == TN_CODE_INT && type.bits > 1; }
static inline bool tn_is_integer(tn_dtype type) { return tn_is_signed(type) || type.code == TN_CODE_UINT; }
static inline int tn_dtype_size(tn_dtype type) { return (type.bits + 7) / 8 * type.lanes; }
static inline tn_dtype tn_with_lanes(tn_dtype type, int lanes) {
    return (tn_dtype){type.code, type.bits, (uint16_t)lanes};
}
/* Narrow types are for storage: an operation on them is done in the widened type, and its result rounded or wrapped. */
static inline bool tn_is_narrow(tn_dtype type) { return type.lanes && type.bits < (tn_is_float(type) ? 32 : 8); }
static inline tn_dtype tn_widened(tn_dtype type) {
    return tn_is_narrow(type) ? tn_with_lanes(tn_is_float(type) ? TN_F32 : TN_I32, type.lanes) : type;
}
/* The unsigned integers that take as many bytes. */
static inline tn_dtype tn_bits_type(tn_dtype type) {
    return (tn_dtype){TN_CODE_UINT, (uint8_t)((type.bits + 7) / 8 * 8), type.lanes};
}

/* "float32", "int64x8", "bool". */
const char *tn_dtype_name(tn_ctx *cx, tn_dtype type);
/* TN_VOID for a name that is not a type. */
tn_dtype tn_dtype_parse(const char *name);
