/* What the type rules of operators share. Conditions that depend on sizes become checks at run time. */
#pragma once

#include "arith/format.h"
#include "ops/ops.h"

typedef struct {
    tn_node at[TN_MAX_RANK];
    int count;
} tn_shape;

/* Appends `count` extents or indices. */
void tn_extend(tn_ctx *cx, tn_shape *shape, const tn_node *extents, int count);
static inline void tn_add_axis(tn_ctx *cx, tn_shape *shape, tn_node extent) { tn_extend(cx, shape, &extent, 1); }
tn_shape tn_shape_from(tn_ctx *cx, const tn_node *extents, int count);
static inline tn_shape tn_extents(tn_ctx *cx, tn_node tensor) {
    return tn_shape_from(cx, tensor->type->at, tn_rank(tensor));
}
/* The TENSOR_TYPE, with its extents simplified. */
tn_node tn_result_type(tn_ctx *cx, tn_dtype element, const tn_shape *shape);
tn_node tn_reshape(tn_graph *graph, tn_node x, const tn_shape *shape);
/* A vector reshaped so that it broadcasts along `axis` of a tensor of this rank. */
tn_node tn_along_axis(tn_graph *graph, tn_node vector, int axis, int rank);
/* The tensor of rank 0 that holds `value` in the element type of `x`. */
tn_node tn_number_like(tn_ctx *cx, tn_node x, double value);

/* Clamps a literal. Exporters write "to the end" as INT64_MAX, which would overflow in sums. */
tn_node tn_within_size_limit(tn_ctx *cx, tn_node value);

void tn_require_rank(tn_ctx *cx, tn_node call, tn_node operand, int least, int most);
void tn_require_one_dtype(tn_ctx *cx, tn_node call);
/* The type that the argument `out_dtype` names, or else that of the first operand. */
tn_dtype tn_out_dtype(tn_ctx *cx, tn_node call);
/* `extent`, simplified, which may not be negative. */
tn_node tn_require_extent(tn_graph *graph, tn_node call, tn_node extent);
/* The plainer of the extents of two operands' axes, which must be equal. */
tn_node tn_require_same_extent(tn_graph *graph, tn_node call, tn_node a, int a_axis, tn_node b, int b_axis);

/* Widens `shape` by NumPy's rule, so that the `count` extents broadcast to it. */
void tn_broadcast_shape(tn_graph *graph, tn_shape *shape, const tn_node *extents, int count);
/* The index into an axis of this extent that was broadcast to the extent `wide`. */
tn_node tn_broadcast_index(tn_ctx *cx, tn_node index, tn_node extent, tn_node wide);
/* The element of `operand` that broadcasts to the element `index` of the call's result. */
tn_node tn_broadcast_load(tn_ctx *cx, tn_node operand, tn_node call, const tn_node *index);
