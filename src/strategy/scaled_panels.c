/* Scales panels of the right. Each lane has a column to itself. */
#include "strategy/scaled.h"

static tn_node block_size(tn_ctx *cx, const tn_scaled_form *form, int64_t width) {
    return tn_int(cx, (TN_FIRST_WORD_LINE + form->words) * width);
}

tn_node tn_scaled_panel_size(tn_ctx *cx, const tn_scaled_form *form, int64_t width) {
    return tn_simplify(cx, tn_mul(cx, form->blocks, block_size(cx, form, width)));
}

tn_node tn_panel_word(tn_ctx *cx, const tn_scaled_form *form, tn_scaled_panel panel, tn_node block, tn_node line,
                      tn_node column) {
    tn_node start = tn_add(cx, panel.start, tn_mul(cx, block, block_size(cx, form, panel.width)));
    return tn_read(cx, panel.buffer, tn_add(cx, tn_add(cx, start, tn_mul(cx, line, tn_int(cx, panel.width))), column));
}

typedef struct {
    tn_ctx *cx;
    const tn_scaled_form *form;
    tn_scaled_panel panel;
    tn_node staged, block, vector, lane;
    tn_nodes code;
} scaler;

static tn_node column_of(const scaler *s) { return tn_join(s->cx, s->vector, s->lane); }

static tn_node across(const scaler *s, tn_node statement) {
    return tn_for(s->cx, TN_UNROLLED, s->vector, tn_for(s->cx, TN_VECTORIZED, s->lane, statement));
}

static tn_node new_line(scaler *s, const char *name, tn_dtype type) {
    tn_node buffer = tn_flat_buffer(s->cx, name, type, tn_int(s->cx, s->panel.width));
    TN_PUSH(s->cx, s->code, tn_alloc_buffer(s->cx, buffer, TN_LOCAL));
    return tn_read(s->cx, buffer, column_of(s));
}

static tn_node element(const scaler *s, tn_node word, int part) {
    tn_ctx *cx = s->cx;
    tn_node start = tn_mul(cx, s->block, tn_int(cx, tn_block_steps(s->form)));
    tn_node step = tn_add(cx, tn_add(cx, start, tn_int(cx, part * s->form->words)), word);
    return tn_read(cx, s->staged, tn_add(cx, tn_mul(cx, step, tn_int(cx, s->panel.width)), column_of(s)));
}

static tn_node line_at(const scaler *s, int64_t first, tn_node offset) {
    tn_node line = tn_int(s->cx, first);
    return tn_panel_word(s->cx, s->form, s->panel, s->block, offset ? tn_add(s->cx, line, offset) : line, column_of(s));
}

static void write_words(scaler *s) {
    tn_ctx *cx = s->cx;
    const tn_scaled_form *form = s->form;
    tn_node word = tn_counter(cx, "word", form->words), inverse = new_line(s, "inverses", TN_F32), values[4],
            grow = NULL;
    tn_block_sizes sizes = {new_line(s, "peaks", TN_I32), NULL};
    sizes.squares = new_line(s, "squares", TN_F32);
    for (int part = 0; part < form->per_word; part++) {
        values[part] = element(s, word, part);
        grow = TN_SEQ_OF(cx, grow, tn_grow_sizes(cx, sizes, values[part]));
    }
    tn_node unit = tn_block_unit(cx, form, sizes);
    tn_node keep = tn_put(cx, line_at(s, TN_UNITS_LINE, NULL), tn_reinterpret(cx, tn_word_type(form), unit));
    tn_node store = tn_put(cx, line_at(s, TN_FIRST_WORD_LINE, word), tn_scaled_word(cx, form, values, inverse, false));
    TN_PUSH(cx, s->code, across(s, tn_clear_sizes(cx, sizes)));
    TN_PUSH(cx, s->code, tn_for(cx, TN_SERIAL, word, across(s, grow)));
    TN_PUSH(cx, s->code, across(s, TN_SEQ_OF(cx, keep, tn_put(cx, inverse, tn_inverse_unit(cx, unit)))));
    TN_PUSH(cx, s->code, tn_for(cx, TN_SERIAL, word, across(s, store)));
}

/* Of words that share a multiplication, or for what makes the bytes of the left unsigned. */
static void sum_corrections(scaler *s) {
    tn_ctx *cx = s->cx;
    const tn_scaled_form *form = s->form;
    bool bytes = form->inner.kind == TN_DOT_QUADS;
    tn_node word = tn_counter(cx, "word", bytes ? form->words : form->pairs),
            sum = new_line(s, "products", tn_word_type(form));
    tn_node other =
        bytes ? tn_number(cx, TN_I32, (int32_t)0x80808080) : line_at(s, TN_FIRST_WORD_LINE + form->pairs, word);
    tn_node product = tn_binary(cx, form->inner.kind, other, line_at(s, TN_FIRST_WORD_LINE, word));
    TN_PUSH(cx, s->code, across(s, tn_put(cx, sum, tn_number(cx, sum->dtype, 0))));
    TN_PUSH(cx, s->code,
            tn_for(cx, TN_SERIAL, word, across(s, tn_put(cx, sum, tn_accumulate(cx, TN_ADD, sum, product)))));
    TN_PUSH(cx, s->code, across(s, tn_put(cx, line_at(s, TN_CORRECTIONS_LINE, NULL), sum)));
}

tn_node tn_scale_staged_panel(tn_ctx *cx, const tn_scaled_form *form, tn_scaled_panel panel, tn_node staged) {
    scaler s = {cx, form, panel, staged, .block = tn_index_var(cx, "block", form->blocks)};
    s.vector = tn_counter(cx, "vector", panel.width / form->lanes);
    s.lane = tn_counter(cx, "lane", form->lanes);
    if (tn_has_units(form)) {
        write_words(&s);
        sum_corrections(&s);
    } else {
        tn_node word = tn_counter(cx, "word", form->words);
        tn_node copy = tn_put(cx, line_at(&s, TN_FIRST_WORD_LINE, word), element(&s, word, 0));
        TN_PUSH(cx, s.code, tn_for(cx, TN_SERIAL, word, across(&s, copy)));
    }
    return tn_for(cx, TN_SERIAL, s.block, tn_seq(cx, s.code.at, s.code.count));
}

tn_node tn_scale_panel(tn_generator *g, const tn_scaled_form *form, tn_scaled_panel panel, tn_node number,
                       tn_nodes steps, tn_node column, tn_node value) {
    tn_ctx *cx = g->cx;
    tn_node lines = tn_mul(cx, form->blocks, tn_int(cx, tn_block_steps(form)));
    tn_node staged = tn_flat_buffer(cx, "staged", TN_F32, tn_mul(cx, lines, tn_int(cx, panel.width)));
    tn_node copy = tn_copy_panel(g, staged, lines, panel.width, number, steps, column, value);
    return TN_SEQ_OF(cx, tn_alloc_buffer(cx, staged, TN_TASK), copy, tn_scale_staged_panel(cx, form, panel, staged));
}

tn_scaled_panel tn_pack_scaled_panels(tn_generator *g, const tn_scaled_form *form, int64_t width, tn_nodes axes,
                                      tn_node number, tn_nodes steps, tn_node column, tn_node value) {
    tn_ctx *cx = g->cx;
    tn_node size = tn_scaled_panel_size(cx, form, width);
    tn_scaled_panel panel = {
        tn_flat_buffer(cx, "packed", tn_word_type(form), tn_mul(cx, tn_point_count(cx, axes), size)),
        tn_mul(cx, tn_flat_index(cx, tn_space_of(cx, axes), axes.at), size), width};
    tn_node one =
        tn_scale_panel(&(tn_generator){.target = g->target, .cx = cx}, form, panel, number, steps, column, value);
    TN_PUSH(cx, g->packs, (tn_packing){panel.buffer, tn_simplify(cx, tn_spread(cx, axes, size, NULL, one))});
    return panel;
}
