/* Computing small results while a graph is built. */
#pragma once

#include "ops/graph.h"

enum {
    TN_MAX_FOLDED = 256,             /* elements of a result */
    TN_MAX_SCALARS = 2 * TN_MAX_RANK /* elements of one that depends on sizes: enough for the widths of a pad */
};

/* The result of a typed CALL as a CONSTANT or SCALARS; NULL if it needs a variable's data or is too much work. */
tn_node tn_fold(tn_graph *graph, tn_node call);
