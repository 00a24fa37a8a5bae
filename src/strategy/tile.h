/* The register tile: a few rows by a few vectors of sums, each of which takes one product at every step. */
#pragma once

#include "strategy/generator.h"

typedef struct {
    int rows, vectors, lanes;
} tn_tile_shape;

static inline int64_t tn_tile_width(tn_tile_shape shape) { return (int64_t)shape.vectors * shape.lanes; }

/* How a sum takes in its products. */
typedef struct {
    tn_kind kind; /* MUL, DOT_PAIRS or DOT_QUADS */
    int round;    /* steps taken at a time; of more than one, the first two share a multiplication */
    double cost;  /* of a step, in multiply-adds */
} tn_inner_product;

typedef struct {
    int64_t rows, columns, steps;
    int64_t row_bytes;                                               /* from one row of the left to the next */
    bool evenly_spaced_rows;                                         /* so that one pointer reaches them all */
    enum { TN_EXACT_TILE, TN_HALF_TILES, TN_PADDED_TILE } last_rows; /* what takes those that are left over */
    int lanes;
    tn_inner_product inner;
    bool right_in_l1;
    int vectors; /* that the tile must have, or 0 for any */
} tn_tile_problem;

/* The shape that covers the problem in the fewest cycles. */
tn_tile_shape tn_choose_tile(const tn_target *target, tn_tile_problem problem);

typedef struct {
    tn_tile_shape shape;
    tn_node row, vector, lane; /* a sum's place in the tile */
    tn_node column;            /* vector * lanes + lane */
    tn_node sums;              /* the local buffer */
    tn_node sum;               /* its element at that place */
    tn_node held;              /* the local buffer for a step's vectors of the right */
} tn_tile;

tn_tile tn_new_tile(tn_ctx *cx, tn_tile_shape shape, tn_dtype type);
/* Other buffers, for the same places. */
tn_tile tn_retyped_tile(tn_ctx *cx, const tn_tile *tile, tn_dtype type);
/* Allocates the tile, and sets each sum. */
tn_node tn_start_tile(tn_ctx *cx, const tn_tile *tile, tn_node value);
/* Adds `product` to each sum. Its one or two `rights` depend on the column alone, and are held in registers. */
tn_node tn_tile_step(tn_ctx *cx, const tn_tile *tile, tn_node product, const tn_node *rights, int count);
/* Runs a statement for every column. */
tn_node tn_across_row(tn_ctx *cx, const tn_tile *tile, tn_node statement);
/* Adds to `code` a local buffer that holds `value` for each column, and returns its load. */
tn_node tn_new_line(tn_ctx *cx, const tn_tile *tile, const char *name, tn_node value, tn_nodes *code);
/* Runs a statement for every sum, in registers. */
tn_node tn_for_each_sum(tn_ctx *cx, const tn_tile *tile, tn_node statement);

/* Memory to bring into the cache while a tile is computed. */
typedef struct {
    tn_node position;  /* a variable: how many of the tile's steps have been taken */
    tn_node statement; /* runs once for the steps that are unrolled together; or NULL */
} tn_tile_prefetch;
enum { TN_STEPS_UNROLLED = 4 };

/* Of the tiles that pass over a slab of the right, each fetches its share of the next. */
typedef struct {
    tn_node number, tiles;
    int64_t fewest_tiles; /* that the code provides for */
} tn_tile_turn;

/* Fetches `each` elements for each of `steps`, from the load `first` on. */
tn_tile_prefetch tn_prefetch_span(tn_ctx *cx, tn_node first, tn_node steps, int64_t each, int unrolled,
                                  const tn_tile_turn *turn);
/* `right` loads a slab of packed weights, which the next one follows. */
tn_tile_prefetch tn_prefetch_next_slab(tn_ctx *cx, const tn_tile *tile, tn_node right, tn_nodes steps,
                                       const tn_tile_turn *turn);

/* The same for a slab that will be packed: `source` loads its element at `step`, which runs over the slab, and at the
 * tile's column. */
tn_tile_prefetch tn_prefetch_unpacked_slab(tn_ctx *cx, const tn_tile *tile, tn_node source, tn_node step,
                                           const tn_tile_turn *turn);

/* Runs `step` over `steps`. */
tn_node tn_tile_sweep(tn_ctx *cx, tn_nodes steps, tn_node step, int unrolled, tn_tile_prefetch prefetch);

/* Allocates the tile, and makes each sum that of `product` over `steps`. Its first operand may depend on the tile's
 * row, and its second on the column. */
tn_node tn_tile_product(tn_ctx *cx, const tn_tile *tile, tn_nodes steps, tn_node product, tn_tile_prefetch prefetch);
/* Runs `store`, which reads tile->sum, for every sum: in registers if it is short, and otherwise a few rows at a time.
 */
tn_node tn_tile_epilogue(tn_ctx *cx, const tn_tile *tile, tn_node store, int64_t instructions);
