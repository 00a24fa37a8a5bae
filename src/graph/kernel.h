/* The unscheduled tensor function of one group of operators. */
#pragma once

#include "graph/groups.h"

/* How a value lies in the tensor that stores it: its axes permuted, and inside a halo that holds `fill`. */
typedef struct {
    tn_node tensor;
    int order[TN_MAX_RANK];                          /* for each stored axis, the value's */
    tn_node before[TN_MAX_RANK], after[TN_MAX_RANK]; /* for each of the value's axes, if there is a halo */
    tn_node fill;                                    /* or NULL for no halo */
} tn_storage;

typedef struct {
    tn_node func;  /* with no name yet */
    tn_nodes args; /* of a call to it */
} tn_kernel;

tn_storage tn_dense_storage(tn_node tensor);
/* `stored` maps the variable of each earlier root to its tn_storage; any other tensor is dense. */
tn_kernel tn_build_kernel(tn_ctx *cx, const tn_value *root, const tn_map *stored, const tn_storage *storage);
/* The same, but it first computes `earlier`, whose storage then lies within the function. */
tn_kernel tn_build_chained_kernel(tn_ctx *cx, const tn_value *earlier, const tn_value *root, const tn_map *stored,
                                  const tn_storage *storage);
/* The type of the tensor that stores a value of type `type` in that way. */
tn_node tn_stored_type(tn_ctx *cx, tn_node type, const tn_storage *storage);
/* `root` with its loads of graph values turned into loads of the tensors that store them. */
tn_node tn_read_stored(tn_ctx *cx, tn_node root, const tn_map *stored);
