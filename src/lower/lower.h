/* From tensor functions to flat loops over vectors. Each pass takes and gives one TENSOR_FUNC, in this order. */
#pragma once

#include "arith/simplify.h"
#include "target/target.h"

tn_node tn_remove_blocks(tn_ctx *cx, tn_node func);
tn_node tn_flatten_buffers(tn_ctx *cx, tn_node func);
tn_node tn_unroll_loops(tn_ctx *cx, tn_node func);
tn_node tn_vectorize_loops(tn_ctx *cx, tn_node func);
tn_node tn_lower_narrow_types(tn_ctx *cx, tn_node func, const tn_target *target);
tn_node tn_expand_math(tn_ctx *cx, tn_node func, const tn_target *target);
