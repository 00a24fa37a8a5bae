/* Making and reading the arguments of operators. */
#pragma once

#include "ops/op.h"

/* An argument of type `float`. */
tn_node tn_float(tn_ctx *cx, double value);
/* An argument of type `ints` or `shape`. */
tn_node tn_ints(tn_ctx *cx, const int64_t *values, int count);
#define TN_INTS(cx, ...) tn_ints(cx, (const int64_t[]){__VA_ARGS__}, TN_COUNT(((const int64_t[]){__VA_ARGS__})))
/* The extents of a tensor, as a `shape`. */
tn_node tn_shape_of(tn_ctx *cx, tn_node tensor);
/* The tensor of rank 0 that holds a literal or an expression in sizes. */
tn_node tn_scalar_tensor(tn_ctx *cx, tn_node value);

const char *tn_op_name(tn_ctx *cx, tn_node call);
/* The distinct tensors among the arguments of a CALL or CALL_TIR, in order. */
tn_nodes tn_operands(tn_ctx *cx, tn_node call);
/* The argument that the signature calls `name`; NULL for None. */
tn_node tn_arg(tn_ctx *cx, tn_node call, const char *name);
/* The value of an `int`, which must be known when compiling. `what` names it in the error. */
int64_t tn_known_int(tn_ctx *cx, tn_node value, const char *what);
/* An `int` in [-rank, rank), counted from the front. */
int tn_axis(tn_ctx *cx, tn_node axis, int rank);
/* A bit for each of `axes`, which may not repeat; for all `rank` axes if it is NULL. */
unsigned tn_axis_set(tn_ctx *cx, tn_node axes, int rank);
static inline bool tn_has_axis(unsigned set, int axis) { return set >> axis & 1; }
/* The position of a `str` argument among `choices`, which it must be one of. */
int tn_choice_arg(tn_ctx *cx, tn_node call, const char *name, const char *const *choices, int count);
/* The element type that a `str` names. */
tn_dtype tn_named_dtype(tn_ctx *cx, tn_node name);

/* The one element of a tensor whose extents are all 1. */
tn_node tn_only_element(tn_ctx *cx, tn_node tensor);
/* That element if `tensor` is a CONSTANT with just one; otherwise NULL. */
tn_node tn_literal_of(tn_ctx *cx, tn_node tensor);
