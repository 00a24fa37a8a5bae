/* What integer products share with the operators that quantise. */
#pragma once

#include "ops/shapes.h"

static inline bool tn_is_byte_integer(tn_dtype type) { return tn_is_integer(type) && type.bits == 8; }
/* A tensor of one element, with rank 0. */
static inline tn_node tn_as_number(tn_graph *graph, tn_node x) {
    return TN_EMIT(graph, reshape, x, tn_list(graph->cx, NULL, 0));
}
/* data - zero_point, exactly: in int16 for 8-bit integers, and otherwise in float32. The zero point broadcasts, and may
 * be NULL. */
tn_node tn_less_zero_point(tn_graph *graph, tn_node data, tn_node zero_point);
