/* Indices held in a tensor, into the first operand of a call. A negative one counts from the end. */
#pragma once

#include "ops/shapes.h"

/* The position on `axis`, counted from the front. The run fails if there is none. */
tn_node tn_checked_index(tn_ctx *cx, tn_node call, tn_node index, int axis);
/* A failed check gives 0, so that position must exist, unless `accesses`, a TENSOR_TYPE, is empty. */
void tn_require_indexable(tn_graph *graph, tn_node call, int axis, tn_node accesses);
/* For a second operand that holds a position on `axis` for each element, whose other indices are its own. */
void tn_require_element_indices(tn_graph *graph, tn_node call, int axis);
