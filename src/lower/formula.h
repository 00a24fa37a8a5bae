/* f32 functions as plain arithmetic, so that they vectorise and inline. Their coefficients are minimax fits of the
 * relative error. Each keeps NaN and, but for erfc, is within 1e-6 of the true value, relatively. */
#pragma once

#include "lower/lower.h"

typedef struct {
    tn_ctx *cx;
    bool has_fma;
    tn_dtype type;
    tn_nodes vars, values; /* what has been named so far, to be wrapped round the result */
} tn_formula;

/* In the type of `x`. */
static inline tn_node tn_real(tn_formula *f, tn_node x, double value) { return tn_number(f->cx, x->dtype, value); }
static inline tn_node tn_bits(tn_formula *f, int32_t value) { return tn_number(f->cx, TN_I32, value); }

/* A variable that stands for `value`, so that the formula stays small wherever it is walked as a tree. */
tn_node tn_named(tn_formula *f, const char *name, tn_node value);
/* `result` within the definitions of those. */
tn_node tn_close_formula(const tn_formula *f, tn_node result);
tn_node tn_multiply_add(tn_formula *f, tn_node a, tn_node b, tn_node c);
/* Coefficients start with the highest power's. */
tn_node tn_horner(tn_formula *f, tn_node x, const double *coefficients, int count);
#define TN_POLYNOMIAL(f, x, coefficients) tn_horner(f, x, coefficients, TN_COUNT(coefficients))
/* `x`, negated in the lanes where the int32 `bits` has its top bit set. */
tn_node tn_flip_sign(tn_formula *f, tn_node x, tn_node bits);

/* Each takes the operands of its function, already named. */
typedef tn_node tn_expansion(tn_formula *f, const tn_node *operands);
/* exponential.c */
tn_expansion tn_expand_exp, tn_expand_expm1, tn_expand_log, tn_expand_log1p, tn_expand_pow, tn_expand_erf,
    tn_expand_erfc, tn_expand_tanh;
tn_expansion tn_expand_logistic_divisor; /* 1 + exp(x), only to divide by */
/* trigonometric.c */
tn_expansion tn_expand_sin, tn_expand_cos, tn_expand_asin, tn_expand_acos, tn_expand_atan;
