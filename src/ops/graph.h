/* Building and rewriting graph functions. */
#pragma once

#include "ops/op.h"

/* Start one as `{.cx = cx}`. */
struct tn_graph {
    tn_ctx *cx;
    const char *origin; /* the user's name for what is being emitted; goes on each binding */
    tn_nodes body;
    tn_map definitions;  /* variable -> its BINDING */
    tn_map emitted;      /* CALL -> its value, and condition -> its ASSERT */
    tn_map constants;    /* the variables that depend on no input and no size */
    tn_map shared;       /* a small CONSTANT, or a LIST of its contents -> the first that was equal to it */
    tn_nodes remembered; /* the keys of `emitted`, in order */
    tn_map from_data;    /* the integers that were read from tensors */
    tn_map unrounded;    /* a result that an importer rounded to a narrow type -> what it was before */
    bool expands;        /* whether tn_emit expands composite operators */
};

/* The typed CALL, with defaults for the arguments that are NULL or left off. Nothing is folded or bound. */
tn_node tn_typed_call(tn_graph *graph, const tn_op *op, const tn_node *args, int count);
/* The value of an operator: folded to a CONSTANT or SCALARS if it is small and its operands are such, an earlier
 * variable if the call was made before, and otherwise a new variable. */
tn_node tn_emit(tn_graph *graph, const tn_op *op, const tn_node *args, int count);
#define TN_EMIT(graph, op, ...) tn_emit(graph, &tn_op_##op, TN_NODES_OF(__VA_ARGS__))
/* A new variable for a CALL or CALL_TIR, taken as it is. */
tn_node tn_bind_call(tn_graph *graph, tn_node call);
/* Enters `key` in `emitted`, until the suite ends. */
void tn_remember(tn_graph *graph, tn_node key, tn_node value);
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

/* An element of an integer or bool tensor, by its row-major position, as an int64 that shapes and `int` arguments may
 * use. One that is not known when compiling is read at run time, and clamped to 2^41 either way, past any size. */
tn_node tn_read_int(tn_graph *graph, tn_node tensor, int64_t position);
/* Likewise an element of a float tensor, in its own type. */
tn_node tn_read_float(tn_graph *graph, tn_node tensor, int64_t position);
/* Whether `expr` uses a number from those two, other than through a size. */
bool tn_depends_on_data(tn_ctx *cx, tn_node expr);
/* An int64 expression as a size of its own, which keeps later shapes simple. Requires it to be in the range of sizes.
 */
tn_node tn_bind_size(tn_graph *graph, tn_node value, const char *what);
/* That size if `extent` depends on data, and otherwise `extent` in its simplest form: see facts.h. */
tn_node tn_plain_extent(tn_graph *graph, tn_node extent, const char *what);
tn_node tn_with_plain_extents(tn_graph *graph, tn_node tensor);
/* Adds a BIND, CHOOSE or REPEAT. */
void tn_add_graph_statement(tn_graph *graph, tn_node statement);

typedef struct {
    int statements, remembered;
} tn_suite_start;
/* What is emitted between these two goes to a SUITE, for tn_choose or tn_repeat, and is unknown outside it. */
tn_suite_start tn_open_suite(const tn_graph *graph);
tn_node tn_close_suite(tn_graph *graph, tn_suite_start start, tn_node results);

/* The GRAPH_FUNC, without the bindings that the results do not need. */
tn_node tn_graph_finish(tn_graph *graph, const char *name, tn_node params, tn_node attrs, tn_node results);

/* The function with only operators whose `element` applies. Origins are kept. */
tn_node tn_expand_composites(tn_ctx *cx, tn_node func);
