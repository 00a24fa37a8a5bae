/* The one sort: a stable merge sort of integer keys and the positions that they came from, in a task's scratch. */
#pragma once

#include "ops/program.h"

/* An integer that rises with `value`, or falls if `descending`. NaN is greater than every number, and -0 equals 0. */
tn_node tn_sort_key(tn_ctx *cx, tn_node value, bool descending);

typedef struct {
    tn_node keys, positions; /* each with room for the entries twice, as merging goes to and fro */
    tn_node capacity;
    tn_node count, start; /* locals: how many entries there are, and where they are now */
} tn_sorter;

/* Adds the statements that put in order of `key` the values of the index variable `position` that are `admitted`.
 * Only the first `wanted` are kept, which takes n log(wanted) steps. */
tn_sorter tn_add_sort(tn_ctx *cx, tn_nodes *statements, tn_node position, tn_node key, tn_node admitted,
                      tn_node wanted);
tn_node tn_sorted_position(tn_ctx *cx, const tn_sorter *sorter, tn_node rank);
