/* Building and rewriting graph functions. */
#pragma once

#include "ops/op.h"

/* Start one as `{.cx = cx}`. */
struct tn_graph {
    tn_ctx *cx;
    const char *origin; /* the user's name for what is being emitted; goes on each binding */
    tn_nodes body;
    tn_map definitions; /* variable -> its BINDING */
    tn_map emitted;     /* CALL -> its value, and condition -> its ASSERT */
    tn_map constants;   /* the variables that depend on no input and no size */
    tn_map shared;      /* a small CONSTANT, or a LIST of its contents -> the first that was equal to it */
    bool expands;       /* whether tn_emit expands composite operators */
};

/* The typed CALL, with defaults for the arguments that are NULL or left off. Nothing is folded or bound. */
tn_node tn_typed_call(tn_graph *graph, const tn_op *op, const tn_node *args, int count);
/* The value of an operator: folded to a CONSTANT or SCALARS if it is small and its operands are such, an earlier
 * variable if the call was made before, and otherwise a new variable. */
tn_node tn_emit(tn_graph *graph, const tn_op *op, const tn_node *args, int count);
#define TN_EMIT(graph, op, ...) tn_emit(graph, &tn_op_##op, TN_NODES_OF(__VA_ARGS__))
/* A new variable for a CALL or CALL_TIR, taken as it is. */
tn_node tn_bind_call(tn_graph *graph, tn_node call);
/* Adds an ASSERT, unless one with its condition is there. */
void tn_add_assert(tn_graph *graph, tn_node assertion);
/* A condition on sizes: an error now if it never holds, a check at run time unless it always does. */
void tn_require(tn_graph *graph, tn_node condition, const char *format, ...) TN_PRINTF(3);
/* The CALL that defines `value`, or NULL. */
tn_node tn_definition(const tn_graph *graph, tn_node value);
/* That CALL if its operator is `op`, or NULL. */
tn_node tn_defined_by(const tn_graph *graph, tn_node value, const tn_op *op);
/* Whether `value` is a CONSTANT, or is computed from such alone. */
bool tn_is_constant(const tn_graph *graph, tn_node value);
/* The GRAPH_FUNC, without the bindings that the results do not need. */
tn_node tn_graph_finish(tn_graph *graph, const char *name, tn_node params, tn_node attrs, tn_node results);

/* The function with only operators whose `element` applies. Origins are kept. */
tn_node tn_expand_composites(tn_ctx *cx, tn_node func);
