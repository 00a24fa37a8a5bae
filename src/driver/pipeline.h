/* The whole compiler, from an imported module to a program ready to link. */
#pragma once

#include "codegen/program.h"
#include "ir/node.h"
#include "target/target.h"

typedef enum {
    TN_STAGE_IMPORTED,
    TN_STAGE_GRAPH,   /* simplified, with composites whole */
    TN_STAGE_FUSED,   /* a graph of calls to unscheduled tensor functions, with layouts chosen */
    TN_STAGE_TENSOR,  /* the same with each function tiled, and weights packed */
    TN_STAGE_LOWERED, /* flat loops over vectors, and a host function "main" that takes the inputs */
} tn_stage;

/* Takes a module from one stage to a later one, verifying it after each pass. */
tn_node tn_run_passes(tn_ctx *cx, tn_node module, const tn_target *target, tn_stage from, tn_stage to);
/* Runs every pass on an imported module and generates code for its function "main". */
tn_program tn_compile_module(tn_ctx *cx, tn_node module, const tn_target *target);
