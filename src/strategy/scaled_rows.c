/* Scales the rows of the left. The lanes run along a row, and as many rows as there are lanes are taken together, so
 * that their partial results fold into one vector.
 *
 *     for group of rows:
 *         copy them to scratch, unless each lies in one piece of whole blocks
 *         for block:
 *             measure each row;  find the units;  write each row's words;  sum each row's correction
 */
#include "strategy/scaled.h"

enum { CHAINS = 2 }; /* of partial results, to hide their latency */

typedef struct {
    tn_ctx *cx;
    const tn_scaled_form *form;
    const tn_scaled_rows *rows;
    tn_node block, member, lane;
    tn_node members; /* in this group */
    tn_node line, first_slot;
    tn_node step, source; /* a step within the block, and the member's element there */
} scaler;

static int64_t line_words(const tn_scaled_form *form) { return tn_round_up64(form->words, form->lanes); }

tn_scaled_rows tn_new_scaled_rows(tn_ctx *cx, const tn_scaled_form *form, tn_node capacity, tn_scope scope,
                                  tn_nodes *statements) {
    capacity = tn_simplify(cx, tn_add(cx, capacity, tn_int(cx, form->lanes)));
    tn_node entries = tn_mul(cx, form->blocks, capacity);
    tn_scaled_rows rows = {
        tn_flat_buffer(cx, "words", tn_word_type(form), tn_mul(cx, entries, tn_int(cx, line_words(form)))),
        tn_flat_buffer(cx, "units", TN_F32, entries),
        form->pairs ? tn_flat_buffer(cx, "corrections", tn_word_type(form), entries) : NULL, capacity};
    TN_PUSH(cx, *statements, tn_alloc_buffer(cx, rows.words, scope));
    if (tn_has_units(form)) TN_PUSH(cx, *statements, tn_alloc_buffer(cx, rows.units, scope));
    if (rows.corrections) TN_PUSH(cx, *statements, tn_alloc_buffer(cx, rows.corrections, scope));
    return rows;
}

tn_node tn_row_entry(tn_ctx *cx, const tn_scaled_rows *rows, tn_node buffer, tn_node block, tn_node slot) {
    return tn_read(cx, buffer, tn_add(cx, tn_mul(cx, block, rows->capacity), slot));
}

tn_node tn_row_word(tn_ctx *cx, const tn_scaled_form *form, const tn_scaled_rows *rows, tn_node block, tn_node line,
                    tn_node word) {
    tn_node start = tn_mul(cx, tn_add(cx, tn_mul(cx, block, rows->capacity), line), tn_int(cx, line_words(form)));
    return tn_read(cx, rows->words, tn_add(cx, start, word));
}

static tn_node in_lanes(const scaler *s, tn_node statement) { return tn_for(s->cx, TN_VECTORIZED, s->lane, statement); }

static tn_node for_each_member(const scaler *s, tn_node body) {
    return tn_for_extent_of(s->cx, TN_SERIAL, s->member, s->members, body);
}

/* The load of vector `which` of a new local buffer of zeros. */
static tn_node new_vectors(const scaler *s, const char *name, tn_dtype type, tn_node which, tn_nodes *code) {
    tn_ctx *cx = s->cx;
    tn_node buffer = tn_flat_buffer(cx, name, type, tn_mul(cx, which->extent, s->lane->extent));
    tn_node load = tn_read(cx, buffer, tn_join(cx, which, s->lane));
    TN_PUSH(cx, *code, tn_alloc_buffer(cx, buffer, TN_LOCAL));
    TN_PUSH(cx, *code, tn_for(cx, TN_UNROLLED, which, in_lanes(s, tn_put(cx, load, tn_number(cx, type, 0)))));
    return load;
}

/* Runs `statement` for each vector of `position`, the chains taking turns. */
static tn_node along_chains(const scaler *s, tn_node position, tn_node chain, tn_node statement) {
    tn_ctx *cx = s->cx;
    tn_node vector = tn_counter(cx, "vector", tn_ceil_div64(position->extent->imm.i, s->form->lanes));
    statement = tn_substitute(cx, statement, (tn_node[]){position, chain},
                              TN_NODES_OF(tn_join(cx, vector, s->lane), tn_floor_mod(cx, vector, chain->extent)));
    return tn_for(cx, TN_UNROLLED, vector, in_lanes(s, statement));
}

static tn_node join_chains(const scaler *s, tn_kind combine, tn_node target, tn_node chain, tn_node partial) {
    tn_node all = tn_replace(s->cx, partial, chain, tn_int(s->cx, 0));
    for (int i = 1; i < CHAINS; i++)
        all = tn_binary(s->cx, combine, all, tn_replace(s->cx, partial, chain, tn_int(s->cx, i)));
    return in_lanes(s, tn_put(s->cx, target, all));
}

/* `partials` loads a vector for each member. Returns the load of each lane's member's total. */
static tn_node fold_members(const scaler *s, tn_kind combine, tn_node partials, tn_nodes *code) {
    TN_PUSH(s->cx, *code, tn_fold_each(s->cx, combine, tn_buffer_of(partials), s->form->lanes));
    return tn_read(s->cx, tn_buffer_of(partials), s->lane);
}

static tn_node zero_unless_below(tn_ctx *cx, tn_node position, int64_t end, tn_node value) {
    return tn_if_then_else(cx, tn_lt(cx, position, tn_int(cx, end)), value, tn_number(cx, value->dtype, 0));
}

/* Like a counter, but free to pass its end in a last vector. */
static tn_node padded_counter(const scaler *s, const char *name, int64_t count) {
    return tn_counter(s->cx, name, tn_round_up64(count, s->form->lanes));
}

static tn_block_sizes measure(const scaler *s, tn_nodes *code) {
    tn_ctx *cx = s->cx;
    tn_node chain = tn_counter(cx, "chain", CHAINS);
    tn_nodes body = {0};
    tn_block_sizes all = {new_vectors(s, "peaks", TN_I32, s->member, code), NULL}, own;
    all.squares = new_vectors(s, "squares", TN_F32, s->member, code);
    own.peak = new_vectors(s, "peak", TN_I32, chain, &body);
    own.squares = new_vectors(s, "square", TN_F32, chain, &body);
    TN_PUSH(cx, body, along_chains(s, s->step, chain, tn_grow_sizes(cx, own, s->source)));
    TN_PUSH(cx, body, join_chains(s, TN_MAX, all.peak, chain, own.peak));
    TN_PUSH(cx, body, join_chains(s, TN_ADD, all.squares, chain, own.squares));
    TN_PUSH(cx, *code, for_each_member(s, tn_seq(cx, body.at, body.count)));
    all.peak = fold_members(s, TN_MAX, all.peak, code);
    all.squares = fold_members(s, TN_ADD, all.squares, code);
    return all;
}

static tn_node own_word(const scaler *s, tn_node word) {
    return tn_row_word(s->cx, s->form, s->rows, s->block, s->line, word);
}

static tn_node own_entry(const scaler *s, tn_node buffer) {
    return tn_row_entry(s->cx, s->rows, buffer, s->block, tn_add(s->cx, s->first_slot, s->lane));
}

static void write_words(const scaler *s, tn_block_sizes sizes, tn_nodes *code) {
    tn_ctx *cx = s->cx;
    tn_node only = tn_counter(cx, "only", 1), word = padded_counter(s, "word", s->form->words), values[4];
    tn_node inverses = tn_buffer_of(new_vectors(s, "inverses", TN_F32, only, code)),
            unit = own_entry(s, s->rows->units);
    TN_PUSH(cx, *code, in_lanes(s, tn_put(cx, unit, tn_block_unit(cx, s->form, sizes))));
    TN_PUSH(cx, *code, in_lanes(s, tn_assign(cx, inverses, s->lane, tn_inverse_unit(cx, unit))));
    for (int part = 0; part < s->form->per_word; part++)
        values[part] = tn_replace(cx, s->source, s->step, tn_add(cx, word, tn_int(cx, part * s->form->words)));
    tn_node inverse = tn_var(cx, "inverse", TN_F32);
    tn_node store = tn_put(cx, own_word(s, word), tn_scaled_word(cx, s->form, values, inverse, true));
    TN_PUSH(cx, *code,
            for_each_member(s, TN_SEQ_OF(cx, tn_bind(cx, inverse, tn_read(cx, inverses, s->member)),
                                         along_chains(s, word, only, store))));
}

static void sum_corrections(const scaler *s, tn_nodes *code) {
    tn_ctx *cx = s->cx;
    const tn_scaled_form *form = s->form;
    tn_node chain = tn_counter(cx, "chain", CHAINS), word = padded_counter(s, "word", form->pairs);
    tn_nodes body = {0};
    tn_node all = new_vectors(s, "products", tn_word_type(form), s->member, code);
    tn_node own = new_vectors(s, "product", tn_word_type(form), chain, &body);
    tn_node product =
        tn_binary(cx, form->inner.kind, zero_unless_below(cx, word, form->pairs, own_word(s, word)),
                  zero_unless_below(cx, word, form->pairs, own_word(s, tn_add(cx, word, tn_int(cx, form->pairs)))));
    TN_PUSH(cx, body, along_chains(s, word, chain, tn_put(cx, own, tn_accumulate(cx, TN_ADD, own, product))));
    TN_PUSH(cx, body, join_chains(s, TN_ADD, all, chain, own));
    TN_PUSH(cx, *code, for_each_member(s, tn_seq(cx, body.at, body.count)));
    tn_node totals = fold_members(s, TN_ADD, all, code);
    TN_PUSH(cx, *code, in_lanes(s, tn_put(cx, own_entry(s, s->rows->corrections), totals)));
}

static bool lies_in_one_piece(tn_ctx *cx, tn_nodes steps, tn_node value) {
    return steps.count == 1 && value->kind == TN_LOAD && tn_stride(cx, value->at[1], steps.at[0]) == tn_int(cx, 1);
}

double tn_staging_cycles(tn_generator *g, tn_nodes steps, tn_node value) {
    tn_ctx *cx = g->cx;
    if (lies_in_one_piece(cx, steps, value)) return 0;
    tn_node load = tn_dominant_load(cx, value, steps);
    int64_t lanes = g->target->vector_bytes / 4, run = tn_max64(1, tn_likely(cx, tn_last(steps)->extent));
    double each = load && tn_likely_stride(cx, load->at[1], tn_last(steps)) > 1 ? 2.0 * (double)lanes : 1.5;
    int64_t vectors = tn_likely(cx, tn_point_count(cx, steps)) / run * tn_ceil_div64(run, lanes);
    return (double)vectors * (each + 0.5 * (double)(tn_instruction_count(cx, value) - 1));
}

/* Whole vectors are written, in order, so what spills past the end of a run is covered by the next. */
static tn_node stage_row(const scaler *s, tn_node staged, tn_node start, tn_node length, tn_nodes steps,
                         tn_node value) {
    tn_ctx *cx = s->cx;
    tn_node run = tn_last(steps), lanes = s->lane->extent, total = tn_point_count(cx, steps),
            zero = tn_number(cx, TN_F32, 0);
    tn_node whole = tn_index_var(cx, "vector", tn_simplify(cx, tn_floor_div(cx, run->extent, lanes)));
    tn_node last = tn_add(cx, tn_mul(cx, whole->extent, lanes), s->lane);
    tn_node copy = tn_assign(cx, staged, tn_add(cx, start, tn_flat_index(cx, tn_space_of(cx, steps), steps.at)), value);
    tn_node ragged =
        tn_with_child(cx, tn_replace(cx, copy, run, last), 1,
                      tn_if_then_else(cx, tn_lt(cx, last, run->extent), tn_replace(cx, value, run, last), zero));
    tn_loop_kind kind = whole->extent->kind == TN_INT && whole->extent->imm.i <= 8 ? TN_UNROLLED : TN_SERIAL;
    tn_node one_run =
        TN_SEQ_OF(cx, tn_for(cx, kind, whole, in_lanes(s, tn_replace(cx, copy, run, tn_join(cx, whole, s->lane)))),
                  tn_branch(cx, tn_lt(cx, tn_mul(cx, whole->extent, lanes), run->extent), in_lanes(s, ragged), NULL));
    tn_node padding = tn_index_var(cx, "padding", tn_simplify(cx, tn_ceil_div(cx, tn_sub(cx, length, total), lanes)));
    tn_node clear = tn_assign(cx, staged, tn_add(cx, tn_add(cx, start, total), tn_join(cx, padding, s->lane)), zero);
    steps.count--;
    if (steps.count && tn_likely(cx, tn_mul(cx, tn_last(steps)->extent, tn_ceil_div(cx, run->extent, lanes))) <= 16 &&
        tn_last(steps)->extent->kind == TN_INT)
        one_run = tn_for(cx, TN_UNROLLED, steps.at[--steps.count], one_run);
    return TN_SEQ_OF(cx, tn_loops(cx, TN_SERIAL, steps, one_run), tn_for(cx, TN_SERIAL, padding, in_lanes(s, clear)));
}

tn_node tn_scale_rows(tn_generator *g, const tn_scaled_form *form, const tn_scaled_rows *rows, tn_node row,
                      tn_row_place place, tn_nodes steps, tn_node value) {
    tn_ctx *cx = g->cx;
    scaler s = {cx, form, rows, .block = tn_index_var(cx, "block", form->blocks)};
    s.member = tn_counter(cx, "member", form->lanes);
    s.lane = tn_counter(cx, "lane", form->lanes);
    s.step = padded_counter(&s, "step", tn_block_steps(form));
    tn_node lanes = s.lane->extent,
            group = tn_index_var(cx, "group", tn_simplify(cx, tn_ceil_div(cx, row->extent, lanes)));
    tn_node first = tn_mul(cx, group, lanes), current = tn_add(cx, first, s.member);
    s.members = tn_simplify(cx, tn_min(cx, lanes, tn_sub(cx, row->extent, first)));
    s.line = tn_replace(cx, place.line, row, current);
    s.first_slot = tn_replace(cx, place.slot, row, first);
    value = tn_replace(cx, value, row, current);

    tn_node block_steps = tn_int(cx, tn_block_steps(form)),
            length = tn_simplify(cx, tn_mul(cx, form->blocks, block_steps));
    tn_node position = tn_add(cx, tn_mul(cx, s.block, block_steps), s.step), staging = NULL;
    if (lies_in_one_piece(cx, steps, value) && length == steps.at[0]->extent) {
        s.source = tn_replace(cx, value, steps.at[0], position);
    } else {
        tn_node stride = tn_mul(cx, tn_add(cx, tn_ceil_div(cx, length, lanes), tn_int(cx, 1)), lanes);
        tn_node staged = tn_flat_buffer(cx, "staged", TN_F32, tn_mul(cx, stride, lanes)),
                start = tn_mul(cx, s.member, stride);
        staging = TN_SEQ_OF(cx, tn_alloc_buffer(cx, staged, TN_TASK),
                            for_each_member(&s, stage_row(&s, staged, start, length, steps, value)));
        s.source = tn_read(cx, staged, tn_add(cx, start, position));
    }
    s.source = zero_unless_below(cx, s.step, tn_block_steps(form), s.source);

    tn_nodes code = {0};

    if (tn_has_units(form))
        write_words(&s, measure(&s, &code), &code);
    else
        TN_PUSH(cx, code,
                for_each_member(&s, along_chains(&s, s.step, tn_counter(cx, "only", 1),
                                                 tn_put(cx, own_word(&s, s.step), s.source))));
    if (form->pairs) sum_corrections(&s, &code);
    return tn_for(cx, TN_SERIAL, group,
                  TN_SEQ_OF(cx, staging, tn_for(cx, TN_SERIAL, s.block, tn_seq(cx, code.at, code.count))));
}
