/* Where a graph's intermediate tensors lie in its one workspace. */
#pragma once

#include "ir/node.h"

typedef struct {
    tn_map offsets; /* variable -> bytes from the start, a multiple of 64; absent for the graph's results */
    tn_node size;
} tn_memory_plan;

/* For a graph of CALL_TIRs. Offsets are expressions that hold at every value of the symbolic dimensions. */
tn_memory_plan tn_plan_memory(tn_ctx *cx, tn_node func);
