/* The integer simplifier. It works on scalar int64 expressions, taken not to overflow or divide by zero, and on
 * conditions over them; it knows the range of each variable that has an extent. */
#pragma once

#include "ir/walk.h"

/* Simplifies every such expression within `node`, which may be of any kind. Two polynomials that are equal become
 * the same node, so simplified extents can be compared by address. */
tn_node tn_simplify(tn_ctx *cx, tn_node node);
/* True only if the condition always holds. */
bool tn_prove(tn_ctx *cx, tn_node condition);
bool tn_prove_equal(tn_ctx *cx, tn_node a, tn_node b);

/* Inclusive; INT64_MIN and INT64_MAX stand for no bound. */
typedef struct {
    int64_t low, high;
} tn_interval;
tn_interval tn_bounds(tn_ctx *cx, tn_node expr);

/* The `stride`, free of `var`, for which expr = stride * var + rest; NULL if `expr` is not affine in `var`. */
tn_node tn_stride(tn_ctx *cx, tn_node expr, tn_node var);
/* Guesses, which guide choices and never decide a result: the value of an integer expression when every symbolic
 * dimension is `size`, or a typical size, loop variables are 0, and each element of a tensor holds its position. */
int64_t tn_value_at_size(tn_ctx *cx, tn_node expr, int64_t size);
int64_t tn_likely(tn_ctx *cx, tn_node expr);
/* The number of elements of a tensor type, at sizes large enough to outlast a network's strides. */
double tn_likely_count(tn_ctx *cx, tn_node type);
