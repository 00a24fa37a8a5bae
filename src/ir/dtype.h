/* Element types, laid out and numbered as in DLPack. */
#pragma once

#include "base/context.h"

enum { TN_CODE_INT = 0, TN_CODE_UINT = 1, TN_CODE_FLOAT = 2, TN_CODE_BOOL = 6 };
enum { TN_MAX_LANES = 256 };

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} tn_dtype;

#define TN_VOID ((tn_dtype){0, 0, 0})
#define TN_BOOL ((tn_dtype){TN_CODE_BOOL, 8, 1})
#define TN_U8 ((tn_dtype){TN_CODE_UINT, 8, 1})
#define TN_I32 ((tn_dtype){TN_CODE_INT, 32, 1})
#define TN_I64 ((tn_dtype){TN_CODE_INT, 64, 1})
#define TN_F32 ((tn_dtype){TN_CODE_FLOAT, 32, 1})
#define TN_F64 ((tn_dtype){TN_CODE_FLOAT, 64, 1})

static inline bool tn_dtype_equal(tn_dtype a, tn_dtype b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
static inline bool tn_is_float(tn_dtype type) { return type.code == TN_CODE_FLOAT; }
static inline bool tn_is_bool(tn_dtype type) { return type.code == TN_CODE_BOOL; }
static inline bool tn_is_signed(tn_dtype type) { return type.code == TN_CODE_INT && type.bits; }
static inline bool tn_is_integer(tn_dtype type) { return tn_is_signed(type) || type.code == TN_CODE_UINT; }
static inline int tn_dtype_size(tn_dtype type) { return type.bits / 8 * type.lanes; }
static inline tn_dtype tn_with_lanes(tn_dtype type, int lanes) {
    return (tn_dtype){type.code, type.bits, (uint16_t)lanes};
}

/* "float32", "int64x8", "bool". */
const char *tn_dtype_name(tn_ctx *cx, tn_dtype type);
/* TN_VOID for a name that is not a type. */
tn_dtype tn_dtype_parse(const char *name);
