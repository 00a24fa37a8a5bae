/* From a graph of operators to kernels and the host function that calls them. Each pass takes and gives a module
 * whose entry is "main", in this order. */
#pragma once

#include "ir/node.h"
#include "target/target.h"

/* Groups primitive operators into unscheduled tensor functions, and chooses how each result lies in memory.
 * Afterwards every binding is a CALL_TIR, and each result of a suite is a binding of its own. */
tn_node tn_fuse_operators(tn_ctx *cx, tn_node module, const tn_target *target);
/* Schedules each function, and inserts the calls that pack its constant operands. */
tn_node tn_schedule_kernels(tn_ctx *cx, tn_node module, const tn_target *target);
/* Flattens the kernels, plans the workspace, and turns the graph into a tensor function that invokes them. */
tn_node tn_build_host(tn_ctx *cx, tn_node module);

/* The variables of a graph of CALL_TIRs that depend on constants alone, each mapped to its binding. Results are left
 * out, since every run has to write them. */
tn_map tn_constant_bindings(tn_ctx *cx, tn_node func);
