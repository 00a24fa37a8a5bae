/* The generator that runs a chain depth first, so that the image between its ends never leaves the cache.
 *
 *     parallel for image, band of rows, group of panels:
 *         for panel of channels:
 *             strip[row, place, channel] = the contraction, for the rows that the band's windows reach
 *             slide the windows over the strip
 *
 * Neighbouring bands both compute the rows that their windows share. */
#include "strategy/chain.h"

enum { FEWEST_BAND_ROWS = 7 };

typedef struct {
    tn_generator *g;
    tn_ctx *cx;
    tn_chain chain;
    bool scaled;
    tn_scaled_form form;
    tn_tile tile;
    tn_node panel, strip;
    tn_node strip_top;    /* the image's row, counting the halo, that the strip starts at */
    tn_node first, count; /* the producer's rows */
    tn_nodes setup;       /* of a task */
} emitter;

static tn_node panel_width(const emitter *e) { return tn_int(e->cx, tn_tile_width(e->tile.shape)); }
static tn_node strip_line(const emitter *e) { return tn_mul(e->cx, tn_int(e->cx, e->chain.width), panel_width(e)); }

static void choose_tile(emitter *e) {
    tn_ctx *cx = e->cx;
    const tn_contraction *c = &e->chain.producer;
    tn_node steps = tn_point_count(cx, c->steps), place = e->chain.made.place;
    int64_t channels = c->column->extent->imm.i;
    tn_scaled_problem whole = {steps, FEWEST_BAND_ROWS * place->extent->imm.i, channels,
                               tn_staging_cycles(e->g, c->steps, c->left), .constant_right = true};
    e->scaled = tn_choose_scaled_form(e->g, whole, &e->form) && tn_is_int(e->form.blocks, 1);
    tn_tile_problem problem = {place->extent->imm.i,
                               channels,
                               steps->imm.i,
                               .last_rows = TN_PADDED_TILE,
                               .evenly_spaced_rows = true,
                               .lanes = e->g->target->vector_bytes / 4,
                               .inner = {TN_MUL, 1, 1}};
    if (e->scaled) problem = tn_scaled_tile_problem(&e->form, problem);
    tn_tile_shape shape = tn_choose_tile(e->g->target, problem);
    while (channels % tn_tile_width(shape))
        problem.vectors = shape.vectors - 1, shape = tn_choose_tile(e->g->target, problem);
    e->tile = tn_new_tile(cx, shape, TN_F32);
}

/* Enough that a strip fits the cache, and a multiple of the cores while bands stay tall. */
static int64_t count_bands(const emitter *e) {
    const tn_target *target = e->g->target;
    int64_t rows = e->chain.used.row->extent->imm.i, most = tn_max64(1, rows * e->chain.stride / FEWEST_BAND_ROWS);
    int64_t needed = tn_ceil_div64(4 * e->chain.height * strip_line(e)->imm.i, target->l2_bytes / 4);
    return tn_min64(tn_min64(most, rows), tn_round_up64(needed, target->cores));
}

static tn_node named(emitter *e, const char *name, tn_node value, int64_t most) {
    value = tn_simplify(e->cx, value);
    tn_node var = value->kind == TN_INT ? value : tn_counter(e->cx, name, most + 1);
    if (var != value) TN_PUSH(e->cx, e->setup, tn_bind(e->cx, var, value));
    return var;
}

/* The places from `start` up to `end`, counted through the strip's rows. */
static tn_node fill_places(const emitter *e, tn_node start, tn_node end) {
    tn_ctx *cx = e->cx;
    tn_node place = tn_index_var(cx, "place", tn_simplify(cx, tn_sub(cx, end, start)));
    tn_node index = tn_add(cx, tn_mul(cx, tn_add(cx, start, place), panel_width(e)), e->tile.column);
    return tn_for(cx, TN_SERIAL, place, tn_across_row(cx, &e->tile, tn_assign(cx, e->strip, index, e->chain.fill)));
}

/* Where the producer's row `line`, counted from its first in this band, starts among the strip's places. */
static tn_node start_of(const emitter *e, tn_node line) {
    tn_ctx *cx = e->cx;
    tn_node row = tn_sub(cx, tn_add(cx, tn_add(cx, e->first, line), tn_int(cx, e->chain.top)), e->strip_top);
    return tn_add(cx, tn_mul(cx, row, tn_int(cx, e->chain.width)), tn_int(cx, e->chain.left));
}

/* Every panel leaves the same places alone, so once is enough. */
static tn_node fill_halo(const emitter *e, tn_node strip_rows) {
    tn_ctx *cx = e->cx;
    tn_node line = tn_index_var(cx, "line", e->count), zero = tn_int(cx, 0), next = tn_add(cx, line, tn_int(cx, 1));
    tn_node end = tn_mul(cx, strip_rows, tn_int(cx, e->chain.width));
    tn_node gap = fill_places(e, tn_add(cx, start_of(e, line), e->chain.made.place->extent),
                              tn_select(cx, tn_lt(cx, next, e->count), start_of(e, next), end));
    return TN_SEQ_OF(cx, fill_places(e, zero, tn_select(cx, tn_lt(cx, zero, e->count), start_of(e, zero), end)),
                     tn_for(cx, TN_SERIAL, line, gap));
}

static tn_scaled_rows scale_band(emitter *e, int64_t most_rows) {
    tn_ctx *cx = e->cx;
    const tn_contraction *c = &e->chain.producer;
    tn_node places = e->chain.made.place->extent,
            row = tn_index_var(cx, "row", tn_simplify(cx, tn_mul(cx, e->count, places)));
    tn_scaled_rows rows =
        tn_new_scaled_rows(cx, &e->form, tn_mul(cx, tn_int(cx, most_rows), places), TN_TASK, &e->setup);
    tn_node value =
        tn_substitute(cx, c->left, (tn_node[]){e->chain.made.row, e->chain.made.place},
                      TN_NODES_OF(tn_add(cx, e->first, tn_floor_div(cx, row, places)), tn_floor_mod(cx, row, places)));
    TN_PUSH(cx, e->setup,
            tn_scale_rows(e->g, &e->form, &rows, row, (tn_row_place){row, row}, c->steps, tn_simplify(cx, value)));
    return rows;
}

/* Tiles lie within one row of the image, and the last moves back. */
static tn_node produce(emitter *e, int64_t most_rows) {
    tn_ctx *cx = e->cx;
    const tn_contraction *c = &e->chain.producer;
    const tn_tile *tile = &e->tile;
    tn_node places = e->chain.made.place->extent, height = tile->row->extent, line = tn_index_var(cx, "line", e->count),
            sums;
    tn_node number = tn_index_var(cx, "tile", tn_ceil_div(cx, places, height));
    tn_node place = tn_add(cx, tn_min(cx, tn_mul(cx, number, height), tn_sub(cx, places, height)), tile->row);
    tn_node from[] = {e->chain.made.row, e->chain.made.place, c->column};
    tn_node to[] = {tn_add(cx, e->first, line), place, tn_add(cx, tn_mul(cx, e->panel, panel_width(e)), tile->column)};
    tn_tile_turn turn = {tn_join(cx, line, number), tn_mul(cx, e->count, number->extent),
                         FEWEST_BAND_ROWS * number->extent->imm.i};
    bool prefetches = 4 * tn_point_count(cx, c->steps)->imm.i * c->column->extent->imm.i > e->g->target->l1_bytes;
    tn_nodes axes = {0};
    TN_PUSH(cx, axes, e->panel);
    if (e->scaled) {
        tn_scaled_rows rows = scale_band(e, most_rows);
        tn_scaled_panel panel =
            tn_pack_scaled_panels(e->g, &e->form, panel_width(e)->imm.i, axes, e->panel, c->steps, c->column, c->right);
        tn_node own = tn_add(cx, tn_mul(cx, line, places), place);
        sums = tn_scaled_product(cx, &e->form, tile, &rows, (tn_row_place){own, own}, panel, tn_int(cx, 0),
                                 prefetches ? &turn : NULL);
    } else {
        TN_EACH (step, c->steps) TN_PUSH(cx, axes, *step);
        tn_node right = tn_pack_panels(e->g, axes, e->panel, c->column, c->right, panel_width(e)->imm.i, tile->column);
        sums = tn_tile_product(cx, tile, c->steps, tn_mul(cx, tn_substitute(cx, c->left, from, to, 2), right),
                               prefetches ? tn_prefetch_next_slab(cx, tile, right, c->steps, &turn)
                                          : (tn_tile_prefetch){0});
    }
    tn_node value = tn_substitute(cx, tn_replace(cx, c->nest.value, c->reduce, tile->sum), from, to, 3);
    tn_node index = tn_add(cx, tn_mul(cx, tn_add(cx, start_of(e, line), place), panel_width(e)), tile->column);
    tn_node finish = tn_tile_epilogue(cx, tile, tn_assign(cx, e->strip, index, value), tn_instruction_count(cx, value));
    return tn_for(cx, TN_SERIAL, line, tn_for(cx, TN_SERIAL, number, TN_SEQ_OF(cx, sums, finish)));
}

static tn_node consume(const emitter *e, tn_node first, tn_node count) {
    tn_ctx *cx = e->cx;
    const tn_chain *chain = &e->chain;
    tn_image_axes used = chain->used;
    tn_node row = tn_index_var(cx, "row", count), channel = tn_index_var(cx, "channel", panel_width(e)),
            zero = tn_int(cx, 0);
    tn_node index = tn_substitute(cx, chain->window->at[1], (tn_node[]){used.image, used.row, used.channel},
                                  TN_NODES_OF(zero, row, zero));
    index = tn_add(cx, tn_mul(cx, tn_floor_div(cx, index, used.channel->extent), panel_width(e)), channel);
    tn_node value = tn_pack_strided_constants(e->g, chain->consumer, used.channel);
    tn_node both =
        TN_LIST_OF(cx, chain->consumer.index, tn_replace(cx, value, chain->window, tn_read(cx, e->strip, index)));
    both = tn_substitute(cx, both, (tn_node[]){used.image, used.row, used.channel},
                         TN_NODES_OF(chain->made.image, tn_add(cx, first, row),
                                     tn_add(cx, tn_mul(cx, e->panel, panel_width(e)), channel)));
    tn_nest nest = {{(tn_node[]){row, used.place, channel}, 3, 0}, chain->consumer.buffer, both->at[0], both->at[1]};
    return tn_generate_map(e->g, tn_normalise(cx, nest), TN_IN_TASK);
}

tn_node tn_generate_chain(tn_generator *g, const tn_summary *summary, int *nests) {
    tn_ctx *cx = g->cx;
    emitter e = {.g = g, .cx = cx};
    if (!tn_match_chain(g, summary, &e.chain)) return NULL;
    const tn_chain *chain = &e.chain;
    *nests = chain->nests;
    choose_tile(&e);
    int64_t bands = count_bands(&e), rows = chain->used.row->extent->imm.i, tallest = tn_ceil_div64(rows, bands);
    int64_t most_rows = (tallest - 1) * chain->stride + chain->reach;
    e.panel = tn_index_var(cx, "panel", tn_floor_div(cx, chain->made.channel->extent, panel_width(&e)));
    e.strip = tn_flat_buffer(cx, "strip", TN_F32, tn_mul(cx, tn_int(cx, most_rows), strip_line(&e)));
    TN_PUSH(cx, e.setup, tn_alloc_buffer(cx, e.strip, TN_TASK));

    tn_node band = tn_counter(cx, "band", bands), zero = tn_int(cx, 0), top = tn_int(cx, chain->top),
            stride = tn_int(cx, chain->stride);
    tn_share own = tn_even_share(cx, chain->used.row->extent, band);
    own = (tn_share){named(&e, "first_row", own.first, rows), named(&e, "rows", own.count, tallest)};
    tn_node strip_rows = tn_add(cx, tn_mul(cx, own.count, stride), tn_int(cx, chain->reach - chain->stride));
    e.strip_top = tn_mul(cx, own.first, stride);
    e.first = named(&e, "first_line", tn_max(cx, tn_sub(cx, e.strip_top, top), zero), chain->height);
    tn_node end = tn_min(cx, tn_sub(cx, tn_add(cx, e.strip_top, strip_rows), top), chain->made.row->extent);
    e.count = named(&e, "lines", tn_max(cx, tn_sub(cx, end, e.first), zero), most_rows);
    if (chain->fill) TN_PUSH(cx, e.setup, fill_halo(&e, strip_rows));

    tn_node group = tn_counter(cx, "group", tn_min64(e.panel->extent->imm.i, tn_ceil_div64(g->target->cores, bands)));
    tn_share panels = tn_even_share(cx, e.panel->extent, group);
    tn_node member = tn_index_var(cx, "member", panels.count), made = produce(&e, most_rows);
    tn_node body =
        TN_SEQ_OF(cx, tn_bind(cx, e.panel, tn_add(cx, panels.first, member)), made, consume(&e, own.first, own.count));
    body = TN_SEQ_OF(cx, tn_seq(cx, e.setup.at, e.setup.count), tn_for(cx, TN_SERIAL, member, body));
    return tn_spread(cx, (tn_nodes){(tn_node[]){chain->made.image, band, group}, 3, 0}, tn_int(cx, INT32_MAX), NULL,
                     body);
}
