/* What each operation means on one element. Folding and the interpreter both compute through these. */
#pragma once

#include "ir/node.h"

/* A float is held in `f`, rounded to its type; an integer or bool in `i`, wrapped to its type. */
typedef union {
    int64_t i;
    double f;
} tn_scalar;

/* The low bits of a 64-bit integer that a double may have no room for. */
enum { TN_BITS_PAST_DOUBLE = 0x7ff };

/* Rounds or wraps a value to `type`. */
tn_scalar tn_scalar_fit(tn_dtype type, tn_scalar value);
/* `type` is that of the operands. */
tn_scalar tn_scalar_binary(tn_kind kind, tn_dtype type, tn_scalar a, tn_scalar b);
tn_scalar tn_scalar_not(tn_dtype type, tn_scalar value);
tn_scalar tn_scalar_math(tn_math function, tn_dtype type, const tn_scalar *operands);
tn_scalar tn_scalar_cast(tn_dtype to, tn_dtype from, tn_scalar value);
tn_scalar tn_scalar_reinterpret(tn_dtype to, tn_dtype from, tn_scalar value);
/* The value that `kind` (ADD, MUL, MIN, MAX, AND or OR) leaves others unchanged by. */
tn_scalar tn_scalar_identity(tn_kind kind, tn_dtype type);

/* Element `index` of an array, which need not be aligned. */
tn_scalar tn_scalar_read(tn_dtype type, const void *data, int64_t index);
void tn_scalar_write(tn_dtype type, void *data, int64_t index, tn_scalar value);

static inline tn_scalar tn_scalar_of(tn_node literal) { return (tn_scalar){.i = literal->imm.i}; }
