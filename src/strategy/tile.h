/* The register tile: a few rows by a few vectors of sums, each of which takes one product at every step. */
#pragma once

#include "strategy/generator.h"

typedef struct {
    int rows, vectors, lanes;
} tn_tile_shape;

static inline int64_t tn_tile_width(tn_tile_shape shape) { return (int64_t)shape.vectors * shape.lanes; }

typedef struct {
    int64_t rows, columns, steps;
    int64_t row_bytes;                                               /* from one row of the left to the next */
    bool evenly_spaced_rows;                                         /* so that one pointer reaches them all */
    enum { TN_EXACT_TILE, TN_HALF_TILES, TN_PADDED_TILE } last_rows; /* what takes those that are left over */
    int lanes;
} tn_tile_problem;

/* The shape that covers the problem in the fewest cycles. */
tn_tile_shape tn_choose_tile(const tn_target *target, tn_tile_problem problem);

typedef struct {
    tn_tile_shape shape;
    tn_node row, vector, lane; /* a sum's place in the tile */
    tn_node column;            /* vector * lanes + lane */
    tn_node sums;              /* the local buffer */
    tn_node sum;               /* its element at that place */
} tn_tile;

tn_tile tn_new_tile(tn_ctx *cx, tn_tile_shape shape, tn_dtype type);
/* Runs a statement for every sum, in registers. */
tn_node tn_for_each_sum(tn_ctx *cx, const tn_tile *tile, tn_node statement);

/* Memory to bring into the cache while a tile is computed. */
typedef struct {
    tn_node position;  /* a variable: how many of the tile's steps have been taken */
    tn_node statement; /* runs every TN_STEPS_UNROLLED steps; or NULL */
} tn_tile_prefetch;
enum { TN_STEPS_UNROLLED = 4 };

/* `right` loads a slab of packed weights, which the next one follows. Tile `number` of the `tiles` that pass over it
 * fetches its share of that. The code provides for as few as `fewest_tiles`. */
tn_tile_prefetch tn_prefetch_next_slab(tn_ctx *cx, const tn_tile *tile, tn_node right, tn_nodes steps, tn_node number,
                                       tn_node tiles, int64_t fewest_tiles);

/* The same for a slab that will be packed: `source` loads its element at `step`, which runs over the slab, and at the
 * tile's column. */
tn_tile_prefetch tn_prefetch_unpacked_slab(tn_ctx *cx, const tn_tile *tile, tn_node source, tn_node step,
                                           tn_node number, tn_node tiles);

/* Allocates the tile, and makes each sum that of `product` over `steps`. Its first operand may depend on the tile's
 * row, and its second on the column. */
tn_node tn_tile_product(tn_ctx *cx, const tn_tile *tile, tn_nodes steps, tn_node product, tn_tile_prefetch prefetch);
/* Runs `store`, which reads tile->sum, for every sum: in registers if it is short, and otherwise a row at a time. */
tn_node tn_tile_epilogue(tn_ctx *cx, const tn_tile *tile, tn_node store, int64_t instructions);
