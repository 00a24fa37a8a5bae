/* Defining an elementwise operator by its meaning on scalars, from which its type follows too. */
#pragma once

#include "ops/shapes.h"

tn_node tn_infer_elementwise(tn_graph *graph, tn_node call);
tn_node tn_elementwise_at(tn_ctx *cx, tn_node call, const tn_node *index);

/* `meaning` is an expression in `cx` and the arguments x[0], x[1]... */
#define TN_ELEMENTWISE(name, text, meaning)                                        \
    static tn_node name##_scalar(tn_ctx *cx, const tn_node *x) { return meaning; } \
    const tn_op tn_op_##name = {                                                   \
        .signature = text, .infer = tn_infer_elementwise, .element = tn_elementwise_at, .scalar = name##_scalar}

/* The number `value` in the type of `x`. */
static inline tn_node tn_like(tn_ctx *cx, tn_node x, double value) { return tn_number(cx, x->dtype, value); }
static inline tn_node tn_plus(tn_ctx *cx, tn_node x, double value) { return tn_add(cx, x, tn_like(cx, x, value)); }
static inline tn_node tn_times(tn_ctx *cx, tn_node x, double value) { return tn_mul(cx, x, tn_like(cx, x, value)); }
static inline tn_node tn_inverse(tn_ctx *cx, tn_node x) { return tn_div(cx, tn_like(cx, x, 1), x); }
static inline tn_node tn_is_negative(tn_ctx *cx, tn_node x) { return tn_lt(cx, x, tn_like(cx, x, 0)); }
