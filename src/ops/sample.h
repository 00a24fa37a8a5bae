/* What the operators that read between elements share. */
#pragma once

#include "ops/op.h"

/* Keys's kernel, for the element `tap` places (-1 to 2) after the one that the coordinate lies `offset` past. */
tn_node tn_cubic_weight(tn_ctx *cx, double alpha, tn_node offset, int tap);
/* A whole float as an index into an axis of this extent, which is not empty. It is in range even for NaN. */
tn_node tn_clamped_index(tn_ctx *cx, tn_node position, tn_node extent);
