/* What a graph's requirements have shown about its sizes, and the simpler extents that follow. Exporters compute one
 * size in several ways, which agree only for inputs that the model accepts: max(n // 320 - 1, 0) is n // 320 - 1 once
 * a convolution has refused short ones. */
#pragma once

#include "ops/graph.h"

/* Notes the least value that `condition` leaves to each size, and whether it equates one with older ones. */
void tn_learn(tn_graph *graph, tn_node condition);
/* An expression in sizes that equals `expr` wherever the requirements so far hold. */
tn_node tn_refine(tn_graph *graph, tn_node expr);
