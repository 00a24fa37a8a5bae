/* The simplifier's normal form: a sum of terms, each a coefficient times a product of atoms. An atom is any
 * simplified int64 expression that is not a sum or a product. Polynomials live in cx->scratch. */
#pragma once

#include "arith/simplify.h"

enum { TN_MAX_DEGREE = 8 };

typedef struct {
    int64_t coefficient;
    int degree;
    tn_node atoms[TN_MAX_DEGREE]; /* youngest first */
} tn_term;

typedef struct {
    const tn_term *at; /* in rising order of their atoms, so the constant is first */
    int count;
    bool spoiled; /* a coefficient or the degree overflowed, and the terms mean nothing */
} tn_poly;

tn_poly tn_poly_of(tn_ctx *cx, tn_node node); /* which is simplified */
tn_poly tn_poly_constant(tn_ctx *cx, int64_t value);
tn_poly tn_poly_term(tn_ctx *cx, tn_term term);
tn_node tn_poly_node(tn_ctx *cx, tn_poly p);

tn_poly tn_poly_add(tn_ctx *cx, tn_poly a, tn_poly b);
tn_poly tn_poly_sub(tn_ctx *cx, tn_poly a, tn_poly b);
tn_poly tn_poly_mul(tn_ctx *cx, tn_poly a, tn_poly b);
tn_poly tn_poly_offset(tn_ctx *cx, tn_poly p, int64_t amount);

typedef struct {
    tn_poly quotient, remainder;
} tn_division;

/* p = quotient * divisor + remainder, with as many terms in the quotient as divide exactly. */
tn_division tn_poly_divide(tn_ctx *cx, tn_poly p, tn_poly divisor);

static inline bool tn_poly_is_constant(tn_poly p) { return !p.spoiled && (!p.count || !p.at[p.count - 1].degree); }
static inline int64_t tn_poly_constant_term(tn_poly p) { return p.count && !p.at[0].degree ? p.at[0].coefficient : 0; }

/* From bounds.c. */
tn_interval tn_poly_bounds(tn_ctx *cx, tn_poly p);
bool tn_poly_nonnegative(tn_ctx *cx, tn_poly p);
/* From division.c: floor division and its remainder, and the sum in which x // d * d + x % d has become x. */
tn_division tn_poly_floor_divide(tn_ctx *cx, tn_poly p, tn_poly divisor);
tn_poly tn_poly_recombine(tn_ctx *cx, tn_poly p);
