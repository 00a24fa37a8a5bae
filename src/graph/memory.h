/* Where the intermediate tensors of a suite of CALL_TIRs lie.
 *
 * A statement that defines sizes starts a new region. Each region has one workspace, which is allocated as it starts,
 * and offsets are expressions that hold at every value of the sizes. */
#pragma once

#include "ir/node.h"

typedef struct {
    tn_node workspace, offset; /* in bytes, a multiple of 64 */
} tn_place;

typedef struct {
    tn_nodes workspaces; /* for each region a buffer of bytes, or NULL */
    tn_map places;       /* variable -> its tn_place */
} tn_memory_plan;

static inline bool tn_starts_region(tn_node statement) {
    return statement->kind == TN_BIND || tn_is_control(statement);
}

/* The suite's results are given no place if they are `returned` to the model's caller. */
tn_memory_plan tn_plan_memory(tn_ctx *cx, tn_node suite, bool returned);
