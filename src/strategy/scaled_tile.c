/* The register tile on one block of scaled operands. */
#include "strategy/scaled.h"

#include <float.h>

/* Rounding errors are about 1e-6 of a typical sum, so a row of sums may be this much smaller and still be accurate. */
static const double least_share = 1.0 / 24;

typedef struct {
    tn_ctx *cx;
    const tn_scaled_form *form;
    tn_tile tile; /* of words */
    const tn_scaled_rows *rows;
    tn_row_place place;
    tn_scaled_panel panel;
    tn_node block;
} emitter;

static tn_node left_word(const emitter *e, tn_node word) {
    return tn_row_word(e->cx, e->form, e->rows, e->block, e->place.line, word);
}
static tn_node left_entry(const emitter *e, tn_node buffer) {
    return tn_row_entry(e->cx, e->rows, buffer, e->block, e->place.slot);
}
static tn_node right_line(const emitter *e, tn_node line) {
    return tn_panel_word(e->cx, e->form, e->panel, e->block, line, e->tile.column);
}
static tn_node plus(const emitter *e, tn_node word, int64_t offset) {
    return tn_add(e->cx, word, tn_int(e->cx, offset));
}
static tn_node right_word(const emitter *e, tn_node word) { return right_line(e, plus(e, word, TN_FIRST_WORD_LINE)); }
static tn_node right_unit(const emitter *e) {
    return tn_reinterpret(e->cx, TN_F32, right_line(e, tn_int(e->cx, TN_UNITS_LINE)));
}

static tn_node plain_step(const emitter *e, tn_node word) {
    tn_node right = right_word(e, word);
    return tn_tile_step(e->cx, &e->tile, tn_binary(e->cx, e->form->inner.kind, left_word(e, word), right), &right, 1);
}

static tn_node shared_step(const emitter *e, tn_node word) {
    tn_ctx *cx = e->cx;
    tn_kind add = e->form->per_word == 1 ? TN_ADD : TN_ADD_PAIRS;
    tn_node other = plus(e, word, e->form->pairs), right[] = {right_word(e, word), right_word(e, other)};
    tn_node first = tn_binary(cx, add, left_word(e, word), right[1]),
            second = tn_binary(cx, add, left_word(e, other), right[0]);
    return tn_tile_step(cx, &e->tile, tn_binary(cx, e->form->inner.kind, first, second), right, 2);
}

static tn_node sum_words(const emitter *e, const tn_tile_turn *turn) {
    tn_ctx *cx = e->cx;
    const tn_scaled_form *form = e->form;
    int round = form->pairs ? form->inner.round : 1, unrolled = TN_STEPS_UNROLLED / round;
    tn_node word = tn_counter(cx, "word", form->words / round), rest = tn_counter(cx, "rest", form->words % round);
    tn_node step = form->pairs ? shared_step(e, word) : plain_step(e, word);
    if (round > 2) step = TN_SEQ_OF(cx, step, plain_step(e, plus(e, word, 2 * form->pairs)));
    tn_tile_prefetch prefetch = {0};
    if (turn) {
        tn_node next = tn_panel_word(cx, form, e->panel, plus(e, e->block, 1), tn_int(cx, 0), tn_int(cx, 0));
        int64_t each = tn_ceil_div64((TN_FIRST_WORD_LINE + form->words) * e->panel.width, word->extent->imm.i);
        prefetch = tn_prefetch_span(cx, next, word->extent, each, unrolled, turn);
    }
    return TN_SEQ_OF(cx, tn_tile_sweep(cx, (tn_nodes){&word, 1, 0}, step, unrolled, prefetch),
                     tn_for(cx, TN_SERIAL, rest, plain_step(e, plus(e, rest, round * form->pairs))));
}

/* Sharing a multiplication mixes the operands: its error goes with their norms and not with the products, and an
 * infinity becomes NaN. So the tile is computed again plainly unless every row is finite and large enough. */
static tn_node repair_if_inaccurate(const emitter *e) {
    tn_ctx *cx = e->cx;
    const tn_tile *tile = &e->tile;
    tn_node zero = tn_number(cx, TN_F32, 0), needed = zero, least = NULL;
    tn_node energy =
        tn_select(cx, tn_eq(cx, left_entry(e, e->rows->units), zero), tn_number(cx, TN_F32, FLT_MAX / 64), zero);
    for (int vector = 0; vector < tile->shape.vectors; vector++) {
        tn_node unit = tn_replace(cx, right_unit(e), tile->vector, tn_int(cx, vector));
        tn_node sum = tn_mul(cx, tn_replace(cx, tile->sum, tile->vector, tn_int(cx, vector)), unit);
        energy = TN_MATH_OF(cx, FMA, sum, sum, energy);
        needed = TN_MATH_OF(cx, FMA, unit, unit, needed);
    }
    for (int row = 0; row < tile->shape.rows; row++) {
        tn_node own = tn_replace(cx, energy, tile->row, tn_int(cx, row));
        least = least ? tn_min(cx, own, least) : own;
    }
    tn_node margins = tn_flat_buffer(cx, "margins", TN_F32, tile->lane->extent),
            word = tn_counter(cx, "word", e->form->words);
    tn_node factor = tn_number(cx, TN_F32, -least_share * least_share * (double)e->form->words);
    tn_nodes code = {0};
    TN_PUSH(cx, code, tn_alloc_buffer(cx, margins, TN_LOCAL));
    TN_PUSH(cx, code,
            tn_for(cx, TN_VECTORIZED, tile->lane,
                   tn_assign(cx, margins, tile->lane, TN_MATH_OF(cx, FMA, needed, factor, least))));
    tn_node margin = tn_fold_partials(cx, TN_ADD, margins, tile->shape.lanes, &code);
    tn_node again = TN_SEQ_OF(cx, tn_for_each_sum(cx, tile, tn_put(cx, tile->sum, zero)),
                              tn_for(cx, TN_SERIAL, word, plain_step(e, word)));
    TN_PUSH(cx, code, tn_if(cx, tn_not(cx, tn_le(cx, zero, margin)), again, NULL));
    return tn_seq(cx, code.at, code.count);
}

tn_node tn_scaled_product(tn_ctx *cx, const tn_scaled_form *form, const tn_tile *tile, const tn_scaled_rows *rows,
                          tn_row_place place, tn_scaled_panel panel, tn_node block, const tn_tile_turn *turn) {
    bool has_units = tn_has_units(form);
    emitter e = {cx,    form, has_units ? tn_retyped_tile(cx, tile, tn_word_type(form)) : *tile, rows, place,
                 panel, block};
    tn_node start = tn_number(cx, tn_word_type(form), 0);
    if (!has_units) return TN_SEQ_OF(cx, tn_start_tile(cx, tile, start), sum_words(&e, turn));
    if (form->pairs || form->inner.kind == TN_DOT_QUADS)
        start = tn_sub(cx, start, right_line(&e, tn_int(cx, TN_CORRECTIONS_LINE)));
    if (form->pairs) start = tn_sub(cx, start, left_entry(&e, rows->corrections));
    tn_node sum = tn_mul(cx, tn_mul(cx, tn_cast(cx, TN_F32, e.tile.sum), right_unit(&e)), left_entry(&e, rows->units));
    return TN_SEQ_OF(cx, tn_start_tile(cx, &e.tile, start), sum_words(&e, turn),
                     form->per_word == 1 ? repair_if_inaccurate(&e) : NULL, tn_alloc_buffer(cx, tile->sums, TN_LOCAL),
                     tn_for_each_sum(cx, tile, tn_put(cx, tile->sum, sum)));
}
