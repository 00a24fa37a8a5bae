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
     * An argument whose default is None may be NULL. */
    const char *signature;
    /* The result's TENSOR_TYPE, with simplified extents. Rejects bad arguments with tn_fail, or tn_require. */
    tn_node (*infer)(tn_graph *graph, tn_node call);
    /* The result's element at `index`, from tn_load of the operands. A REDUCE may stand only at the top. */
    tn_node (*element)(tn_ctx *cx, tn_node call, const tn_node *index);
    /* Emits simpler operators with the same result. Where it is absent or returns NULL, `element` applies. */
    tn_node (*expand)(tn_graph *graph, tn_node call);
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
    bool optional;
    tn_node fallback; /* the default, NULL for None */
} tn_param;

typedef struct {
    const char *name;
    TN_ARRAY(tn_param) params;
} tn_signature;

const tn_signature *tn_op_signature(tn_ctx *cx, const tn_op *op);
const tn_op *tn_find_op(const char *name); /* or NULL */
