/* Sums of float32 products by way of scaled operands, which go faster than multiply-adds can.
 *
 * The sum is cut into blocks. Each block of a row of the left, and of a column of the right, is divided by a unit of
 * its own and packed into 32-bit words: as floats of like size, as pairs of int16, or as quads of int8. A tile sums
 * the products of one block's words, and multiplies by the two units.
 *
 * Where additions have pipes of their own, two products share one multiplication (Winograd, 1968):
 *
 *     a0 * b0 + a1 * b1  =  (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
 *
 * The last two terms, summed over a block, are the corrections of a row and of a column. */
#pragma once

#include "strategy/tile.h"

typedef struct {
    tn_inner_product inner;
    int per_word;  /* steps; part p of word w is step p * words + w of the block */
    int64_t words; /* in a block */
    int64_t pairs; /* word w shares a multiplication with word w + pairs, for each w below this */
    tn_node blocks;
    int lanes;
    double peak, norm; /* the most that a block's largest element and its L2 norm may be, in units */
} tn_scaled_form;

static inline int64_t tn_block_steps(const tn_scaled_form *form) { return form->words * form->per_word; }
/* Floats that share no multiplication are only laid out: their units are 1, and are not stored. */
static inline bool tn_has_units(const tn_scaled_form *form) { return form->per_word > 1 || form->pairs; }
static inline tn_dtype tn_word_type(const tn_scaled_form *form) { return form->per_word == 1 ? TN_F32 : TN_I32; }

typedef struct {
    tn_node steps;
    int64_t rows, columns; /* likely */
    double staging;        /* cycles to bring one row of the left together */
    bool constant_right;
    int64_t repeats;    /* how many such products a kernel makes */
    bool may_end_early; /* the last blocks may be skipped, so they should be short */
    bool needs_halves;  /* errors will be magnified, which bytes cannot afford */
} tn_scaled_problem;

/* scaled_form.c */
tn_scaled_form tn_plain_form(tn_generator *g, tn_scaled_problem problem); /* of floats with no units */
tn_scaled_form tn_best_scaled_form(tn_generator *g, tn_scaled_problem problem);
/* The same, but false if plain multiply-adds are as fast, or the precision allows nothing else. */
bool tn_choose_scaled_form(tn_generator *g, tn_scaled_problem problem, tn_scaled_form *form);
/* `problem` as the tile meets it in that form. */
tn_tile_problem tn_scaled_tile_problem(const tn_scaled_form *form, tn_tile_problem problem);
/* For one row, on one core. `form` is NULL for plain multiply-adds. */
double tn_row_cycles(tn_generator *g, tn_scaled_problem problem, const tn_scaled_form *form);

/* scaled_rows.c: the left. */
typedef struct {
    tn_node words, units, corrections; /* buffers, in which each block has a part of its own */
    tn_node capacity;                  /* rows */
} tn_scaled_rows;

/* Where a row's words lie among the others', and where its unit and correction do. */
typedef struct {
    tn_node line, slot;
} tn_row_place;

/* Adds the allocations to `statements`. */
tn_scaled_rows tn_new_scaled_rows(tn_ctx *cx, const tn_scaled_form *form, tn_node capacity, tn_scope scope,
                                  tn_nodes *statements);
/* Scales `value` over `steps` for each value of `row`. `place` is in terms of `row`, with slots side by side; those up
 * to the next multiple of the lanes are overwritten. */
tn_node tn_scale_rows(tn_generator *g, const tn_scaled_form *form, const tn_scaled_rows *rows, tn_node row,
                      tn_row_place place, tn_nodes steps, tn_node value);
double tn_staging_cycles(tn_generator *g, tn_nodes steps, tn_node value);
tn_node tn_row_word(tn_ctx *cx, const tn_scaled_form *form, const tn_scaled_rows *rows, tn_node block, tn_node line,
                    tn_node word);
/* The load of a row's entry in the units or the corrections. */
tn_node tn_row_entry(tn_ctx *cx, const tn_scaled_rows *rows, tn_node buffer, tn_node block, tn_node slot);

/* scaled_panels.c: the right. Each block of a panel is lines of `width` words: these two, and then its own. */
enum { TN_UNITS_LINE, TN_CORRECTIONS_LINE, TN_FIRST_WORD_LINE };
typedef struct {
    tn_node buffer, start;
    int64_t width;
} tn_scaled_panel;

tn_node tn_scaled_panel_size(tn_ctx *cx, const tn_scaled_form *form, int64_t width);
tn_node tn_panel_word(tn_ctx *cx, const tn_scaled_form *form, tn_scaled_panel panel, tn_node block, tn_node line,
                      tn_node column);
/* Fills a panel from `staged`, which holds a line of floats for every step of the whole blocks. */
tn_node tn_scale_staged_panel(tn_ctx *cx, const tn_scaled_form *form, tn_scaled_panel panel, tn_node staged);
/* Fills panel `number` of `value`, which is in terms of `steps` and `column`. */
tn_node tn_scale_panel(tn_generator *g, const tn_scaled_form *form, tn_scaled_panel panel, tn_node number,
                       tn_nodes steps, tn_node column, tn_node value);
/* Does that when compiling, for every value of `axes`, among them `number`. Returns the panel at those. */
tn_scaled_panel tn_pack_scaled_panels(tn_generator *g, const tn_scaled_form *form, int64_t width, tn_nodes axes,
                                      tn_node number, tn_nodes steps, tn_node column, tn_node value);

/* scaled_words.c: what the two sides share. Each lane has a block of its own. */
typedef struct {
    tn_node peak, squares; /* an int32 with the bits of the largest magnitude, and a sum of floats */
} tn_block_sizes;

/* An int32. Magnitudes are ordered as their bits are, with NaN above them all. */
tn_node tn_magnitude_bits(tn_ctx *cx, tn_node value);
/* Stores that start the two loads at zero, or take `value` into them. */
tn_node tn_clear_sizes(tn_ctx *cx, tn_block_sizes sizes);
tn_node tn_grow_sizes(tn_ctx *cx, tn_block_sizes sizes, tn_node value);
tn_node tn_block_unit(tn_ctx *cx, const tn_scaled_form *form, tn_block_sizes sizes);
tn_node tn_inverse_unit(tn_ctx *cx, tn_node unit);
/* Of `per_word` values. The bytes of the left are made unsigned by adding 128. */
tn_node tn_scaled_word(tn_ctx *cx, const tn_scaled_form *form, const tn_node *values, tn_node inverse_unit,
                       bool is_left);

/* scaled_tile.c. Allocates the tile, and makes each sum that of one block. `place` is in terms of the tile's row, and
 * `turn` is NULL if the next block is not to be fetched. */
tn_node tn_scaled_product(tn_ctx *cx, const tn_scaled_form *form, const tn_tile *tile, const tn_scaled_rows *rows,
                          tn_row_place place, tn_scaled_panel panel, tn_node block, const tn_tile_turn *turn);
