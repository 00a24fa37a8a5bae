/* Fast schedules for unscheduled tensor functions, chosen from what their blocks compute. */
#pragma once

#include "arith/simplify.h"
#include "target/target.h"

/* What a kernel reads: one of the original function's parameters, or the result of packing some of them. */
typedef struct {
    tn_node packer;        /* a scheduled function of the sources and then the packed buffer, or NULL */
    TN_ARRAY(int) sources; /* positions among the original parameters */
} tn_operand;

typedef struct {
    tn_node func; /* takes the operands, and then the original's last parameter, its result */
    TN_ARRAY(tn_operand) operands;
} tn_plan;

/* `constant` says of each parameter whether its value is known when compiling. A function that is not a plain
 * sequence of blocks is left as it is. */
tn_plan tn_schedule(tn_ctx *cx, tn_node func, const bool *constant, const tn_target *target);

/* Whether a function that passes an image from one reduction to the next would be scheduled without storing it. */
bool tn_runs_depth_first(tn_ctx *cx, tn_node func, const bool *constant, const tn_target *target);

/* The order, outermost first, in which the function would like the axes of its result to lie in memory.
 * A result that is `returned` would then need a transposing copy. */
void tn_preferred_layout(tn_ctx *cx, tn_node func, const bool *constant, bool returned, int *order);
