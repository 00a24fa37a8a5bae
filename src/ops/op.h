/* Graph operators. Each is defined once: its signature, its type rule and its meaning. */
#pragma once

#include "arith/simplify.h"

typedef struct tn_graph tn_graph;

typedef struct tn_op {
    /* Relax's name and argument names: "nn.leakyrelu(data: tensor, alpha: float = 0.01)". A CALL holds one child
     * for each, in order. The types, and the nodes that they take:
     *   tensor  a variable, CONSTANT or SCALARS     tensors  a LIST of those
     *   int     an int64 expression in sizes        ints     a LIST of those
     *   shape   as ints, written R.shape([...])     float    a float64 FLOAT
     *   bool    a bool INT                          str      a STRING, also for the name of a dtype
     * A tensor's elements may be limited: "float tensor", and likewise number, integer, bits (integer or bool), bool.
     * An argument whose default is None may be NULL. */
    const char *signature;
    /* The result's TENSOR_TYPE, with simplified extents. Rejects bad arguments with tn_fail, or tn_require. */
    tn_node (*infer)(tn_graph *graph, tn_node call);
    /* The result's element at `index`, from tn_load of the operands. A REDUCE may stand only at the top. */
    tn_node (*element)(tn_ctx *cx, tn_node call, const tn_node *index);
    /* In place of `element`, where elements cannot be found one by one, as in a sort: statements that fill the buffer
     * `result` from tn_load of the operands. They are compiled as they are, so they mark their own parallel loops. */
    tn_node (*program)(tn_ctx *cx, tn_node call, tn_node result);
    /* Emits simpler operators with the same result. Where it is absent or returns NULL, `element` applies. */
    tn_node (*expand)(tn_graph *graph, tn_node call);
    /* Optional: a better way to get the result, which tn_emit always takes unless it is NULL. */
    tn_node (*simplify)(tn_graph *graph, tn_node call);
    /* Only of an elementwise operator: the result for the arguments `x`, with an element in place of each tensor. */
    tn_node (*scalar)(tn_ctx *cx, const tn_node *x);
    int variant; /* tells apart the members of a family that share functions */
} tn_op;

static inline const tn_op *tn_op_of(tn_node call) { return call->imm.p; }

typedef enum {
    TN_ARG_TENSOR,
    TN_ARG_TENSORS,
    TN_ARG_INT,
    TN_ARG_INTS,
    TN_ARG_SHAPE,
    TN_ARG_FLOAT,
    TN_ARG_BOOL,
    TN_ARG_STR
} tn_arg_type;

typedef struct {
    const char *name;
    tn_arg_type type;
    const struct tn_element_class *elements; /* what a tensor's elements are limited to, or NULL */
    bool optional;
    tn_node fallback; /* the default, NULL for None */
} tn_param;

typedef struct {
    const char *name;
    TN_ARRAY(tn_param) params;
} tn_signature;

enum { TN_MAX_ARGS = 10 };

const tn_signature *tn_op_signature(tn_ctx *cx, const tn_op *op);
const tn_op *tn_find_op(const char *name); /* or NULL */
/* Copies an operator's arguments to `complete`, with defaults for those that are NULL or left off and integers
 * simplified. Fails unless they fit the signature. Returns their number. */
int tn_complete_args(tn_ctx *cx, const tn_op *op, const tn_node *args, int count, tn_node complete[TN_MAX_ARGS]);
