/* A nest whose value is an epilogue round one sum of products, seen as a batch of matrix products. */
#pragma once

#include "strategy/scaled.h"

typedef struct {
    tn_nest nest;
    tn_node reduce;      /* the sum, within the nest's value */
    tn_node left, right; /* its factors: elements of the left are broadcast, and those of the right fill lanes */
    tn_nodes rows;       /* the axes of the left alone, which are walked as one */
    tn_node column;      /* the innermost axis of the right alone */
    tn_nodes batch;      /* all other axes of the result */
    tn_nodes steps;      /* the axes that are summed over */
    tn_kind product;     /* MUL, or a dot product once each step takes several */
    bool constant_right;
} tn_contraction;

/* classify.c. The first leaves the steps as they are, and the second orders, merges and bundles them. */
bool tn_assign_roles(tn_generator *g, tn_nest nest, tn_contraction *c);
bool tn_match_contraction(tn_generator *g, tn_nest nest, tn_contraction *c);

/* How a contraction is cut up. A task takes one block of rows through a group of panels, each a tile wide. */
typedef struct {
    tn_tile_shape shape;
    int short_rows; /* of the tiles that take the rows left over, or 0 if the last whole tile moves back instead */
    tn_node row_tiles, row_blocks;
    int64_t max_block_tiles;
    tn_node panels;
    int64_t group_panels;
    int64_t slab; /* how much of the outermost summed axis is taken at a time, or 0 for all */
    bool prefetches;
    bool scaled; /* whether the operands take `form`, whose blocks are then the slabs */
    tn_scaled_form form;
    bool scales_in_task; /* each task its own rows, where otherwise a loop of its own scales them all */
} tn_blocking;

/* blocking.c */
tn_blocking tn_choose_blocking(tn_generator *g, const tn_contraction *c);
