/* The generator for 3x3 windows by Winograd's method, which needs up to four times fewer products.
 *
 *     parallel for block of patches, group of panels:
 *         data[position, patch, channel] = the patches, transformed
 *         for panel:
 *             products[position, patch, column] = data[position] * weights[panel, position], in register tiles
 *             transform each patch's products back, and run the epilogue
 *
 * If the operands are scaled, `data` holds one patch at a time, on its way to the scaled rows.
 * The transforms mix a patch's elements, so an infinity would turn its neighbours into NaN. A patch with a result that
 * is not finite is therefore computed again as a plain sum. */
#include "strategy/winograd.h"

typedef struct {
    tn_generator *g;
    tn_ctx *cx;
    tn_winograd w;
    tn_node first, count; /* the block's patches */
    tn_node panel, lane, position;
    tn_node data, products; /* scratch */
    tn_scaled_rows scaled_data;
} emitter;

typedef void transform(tn_ctx *, const tn_winograd_form *, const tn_node *, tn_node *);

static tn_node channel_count(const emitter *e) { return e->w.channel->extent; }
static tn_node panel_width(const emitter *e) { return tn_int(e->cx, tn_tile_width(e->w.shape)); }

/* The positions' planes lie a vector further apart than they need, so that they fall in different cache sets. */
static tn_node in_planes(const emitter *e, tn_node position, tn_node patch, tn_node width, tn_node offset) {
    tn_ctx *cx = e->cx;
    tn_node plane = tn_add(cx, tn_mul(cx, width, tn_int(cx, e->w.block_patches)), e->lane->extent);
    return tn_add(cx, tn_mul(cx, position, plane), tn_add(cx, tn_mul(cx, patch, width), offset));
}

static tn_node planes_buffer(const emitter *e, const char *name, tn_node width) {
    tn_node zero = tn_int(e->cx, 0);
    return tn_flat_buffer(e->cx, name, TN_F32, in_planes(e, e->position->extent, zero, width, zero));
}

static tn_node vectors_buffer(const emitter *e, const char *name, int count) {
    return tn_flat_buffer(e->cx, name, TN_F32, tn_int(e->cx, (int64_t)count * e->w.shape.lanes));
}

static tn_node slot(const emitter *e, tn_node buffer, tn_node vector) {
    return tn_read(e->cx, buffer, tn_join(e->cx, vector, e->lane));
}

/* `source` and `target` are loads in terms of `along`. */
static tn_node transform_line(const emitter *e, transform *apply, int count, tn_node along, tn_node source,
                              tn_node target, tn_node active) {
    tn_ctx *cx = e->cx;
    tn_node given[TN_WINOGRAD_MAX_SPAN], made[TN_WINOGRAD_MAX_SPAN];
    for (int i = 0; i < e->w.form->span; i++) given[i] = tn_replace(cx, source, along, tn_int(cx, i));
    apply(cx, e->w.form, given, made);
    for (int i = 0; i < count; i++) made[i] = tn_replace(cx, tn_put(cx, target, made[i]), along, tn_int(cx, i));
    return tn_for(cx, TN_VECTORIZED, e->lane, tn_if(cx, active, tn_seq(cx, made, count), NULL));
}

/* Transforms a square of vectors down its columns and then along its rows, into one of `count` by `count`. `source` and
 * `target` are loads in terms of `at`, a row and a column, and are touched only in the `active` lanes. */
static tn_node transform_square(const emitter *e, transform *apply, int count, const tn_node *at, tn_node source,
                                tn_node target, tn_node active) {
    tn_ctx *cx = e->cx;
    tn_node halfway = vectors_buffer(e, "halfway", count * e->w.form->span),
            between = slot(e, halfway, tn_join(cx, at[0], at[1]));
    source = tn_if_then_else(cx, active, source, tn_number(cx, TN_F32, 0));
    tn_node down = transform_line(e, apply, count, at[0], source, between, tn_bool(cx, true));
    tn_node across = transform_line(e, apply, count, at[1], between, target, active);
    return TN_SEQ_OF(cx, tn_alloc_buffer(cx, halfway, TN_LOCAL), tn_for(cx, TN_UNROLLED, at[1], down),
                     tn_for_extent_of(cx, TN_UNROLLED, at[0], tn_int(cx, count), across));
}

static void new_square(const emitter *e, int side, tn_node *at) {
    at[0] = tn_counter(e->cx, "row", side);
    at[1] = tn_counter(e->cx, "column", side);
}

/* Where element `offset` of the current patch lies along one of the window's axes. */
static tn_node place_in_patch(const emitter *e, int axis, tn_node offset) {
    tn_node patch = e->w.patches.at[e->w.patches.count - 2 + axis];
    return tn_add(e->cx, tn_mul(e->cx, patch, tn_int(e->cx, e->w.form->results)), offset);
}

/* Runs `body` for the first `count` of the block's patches, of which the last repeats. */
static tn_node for_each_patch(const emitter *e, tn_node patch, tn_node count, tn_node body) {
    tn_ctx *cx = e->cx;
    tn_node one = tn_int(cx, 1),
            number = tn_add(cx, e->first, tn_min(cx, patch, tn_sub(cx, tn_max(cx, e->count, one), one)));
    tn_nodes statements = {0};
    TN_EACH (axis, e->w.patches)
        TN_PUSH(cx, statements, tn_bind(cx, *axis, tn_at_point(cx, *axis, e->w.patches, number)));
    TN_PUSH(cx, statements, body);
    return tn_for_extent_of(cx, TN_SERIAL, patch, count, tn_seq(cx, statements.at, statements.count));
}

static tn_node row_tiles(const emitter *e) { return tn_ceil_div(e->cx, e->count, tn_int(e->cx, e->w.shape.rows)); }

static tn_row_place scaled_place(const emitter *e, tn_node patch) {
    tn_ctx *cx = e->cx;
    return (tn_row_place){tn_add(cx, tn_mul(cx, e->position, tn_int(cx, e->w.block_patches)), patch),
                          tn_join(cx, patch, e->position)};
}

static tn_node data_at(const emitter *e, tn_node position, tn_node patch, tn_node channel) {
    tn_ctx *cx = e->cx;
    if (!e->w.scaled) return tn_read(cx, e->data, in_planes(e, position, patch, channel_count(e), channel));
    return tn_read(cx, e->data,
                   tn_add(cx, tn_mul(cx, position, tn_add(cx, channel_count(e), e->lane->extent)), channel));
}

/* A patch that overhangs the image repeats its edge, which only results that are not stored depend on. */
static tn_node transform_data(const emitter *e) {
    tn_ctx *cx = e->cx;
    const tn_winograd *w = &e->w;
    tn_node patch = tn_counter(cx, "member", w->block_patches), zero = tn_int(cx, 0), at[2], places[2];
    tn_node vector = tn_index_var(cx, "vector", tn_ceil_div(cx, channel_count(e), e->lane->extent)),
            channel = tn_join(cx, vector, e->lane);
    new_square(e, w->form->span, at);
    for (int i = 0; i < 2; i++)
        places[i] =
            tn_min(cx, place_in_patch(e, i, at[i]), tn_add(cx, w->places[i]->extent, tn_int(cx, TN_WINOGRAD_TAPS - 2)));
    tn_node source =
        tn_substitute(cx, w->c.left, (tn_node[]){w->places[0], w->places[1], w->taps[0], w->taps[1], w->channel},
                      TN_NODES_OF(places[0], places[1], zero, zero, channel));
    tn_node target = data_at(e, tn_join(cx, at[0], at[1]), patch, channel);
    tn_node active = tn_simplify(cx, tn_lt(cx, channel, channel_count(e)));
    tn_node body =
        tn_for(cx, TN_SERIAL, vector, transform_square(e, tn_winograd_data, w->form->span, at, source, target, active));
    if (w->scaled)
        body = TN_SEQ_OF(cx, body,
                         tn_scale_rows(e->g, &w->scaling, &e->scaled_data, e->position, scaled_place(e, patch),
                                       (tn_nodes){(tn_node *)&w->channel, 1, 0},
                                       data_at(e, e->position, patch, w->channel)));
    return for_each_patch(e, patch, tn_mul(cx, row_tiles(e), tn_int(cx, w->shape.rows)), body);
}

/* Packs `weight`, which is in terms of the column and `steps`, and returns its load for the panel's column `within`. */
static tn_node packed_weights(const emitter *e, tn_node weight, const tn_node *steps, int count, tn_node within) {
    tn_nodes axes = {0};
    TN_PUSH(e->cx, axes, e->panel);
    for (int i = 0; i < count; i++) TN_PUSH(e->cx, axes, steps[i]);
    return tn_pack_panels(e->g, axes, e->panel, e->w.c.column, weight, tn_tile_width(e->w.shape), within);
}

static tn_node transformed_weight(const emitter *e) {
    tn_ctx *cx = e->cx;
    tn_node shares = tn_winograd_tap_shares(cx, e->w.form), span = tn_int(cx, e->w.form->span), sum = NULL;
    tn_node at[] = {tn_floor_div(cx, e->position, span), tn_floor_mod(cx, e->position, span)};
    for (int tap = 0; tap < TN_WINOGRAD_TAPS * TN_WINOGRAD_TAPS; tap++) {
        tn_node taps[] = {tn_int(cx, tap / TN_WINOGRAD_TAPS), tn_int(cx, tap % TN_WINOGRAD_TAPS)}, share[2];
        for (int i = 0; i < 2; i++)
            share[i] = tn_read(cx, shares, tn_add(cx, tn_mul(cx, at[i], tn_int(cx, TN_WINOGRAD_TAPS)), taps[i]));
        tn_node term = tn_mul(cx, tn_mul(cx, share[0], share[1]),
                              tn_cast(cx, TN_F64, tn_substitute(cx, e->w.c.right, e->w.taps, taps, 2)));
        sum = sum ? tn_add(cx, sum, term) : term;
    }
    return tn_cast(cx, TN_F32, sum);
}

static tn_node multiply(const emitter *e) {
    tn_ctx *cx = e->cx;
    const tn_winograd *w = &e->w;
    tn_tile tile = tn_new_tile(cx, w->shape, TN_F32);
    tn_node number = tn_counter(cx, "tile", w->block_patches / w->shape.rows), patch = tn_join(cx, number, tile.row);
    tn_node block = tn_index_var(cx, "block", w->scaled ? w->scaling.blocks : tn_int(cx, 1)), sums;
    tn_nodes steps = {(tn_node *)&w->channel, 1, 0};
    int64_t usual_tiles = tn_value_at_size(cx, tn_point_count(cx, w->patches), 1) /
                          tn_max64(1, tn_value_at_size(cx, w->blocks, 1)) / w->shape.rows;
    tn_tile_turn turn = {number, row_tiles(e), tn_max64(usual_tiles, 2)};
    if (w->scaled) {
        tn_scaled_panel panel = tn_pack_scaled_panels(e->g, &w->scaling, tn_tile_width(w->shape),
                                                      (tn_nodes){(tn_node[]){e->panel, e->position}, 2, 0}, e->panel,
                                                      steps, w->c.column, transformed_weight(e));
        sums = tn_scaled_product(cx, &w->scaling, &tile, &e->scaled_data, scaled_place(e, patch), panel, block, &turn);
    } else {
        tn_node right = packed_weights(e, transformed_weight(e), TN_NODES_OF(e->position, w->channel), tile.column);
        sums = tn_tile_product(cx, &tile, steps, tn_mul(cx, data_at(e, e->position, patch, w->channel), right),
                               tn_prefetch_next_slab(cx, &tile, right, steps, &turn));
    }
    tn_node kept = tn_read(cx, e->products, in_planes(e, e->position, patch, panel_width(e), tile.column));
    tn_node keep =
        tn_branch(cx, tn_eq(cx, block, tn_int(cx, 0)), tn_for_each_sum(cx, &tile, tn_put(cx, kept, tile.sum)),
                  tn_for_each_sum(cx, &tile, tn_put(cx, kept, tn_add(cx, kept, tile.sum))));
    tn_node tiles = tn_for_extent_of(cx, TN_SERIAL, number, row_tiles(e), TN_SEQ_OF(cx, sums, keep));
    return tn_for(cx, TN_SERIAL, e->position, tn_for(cx, TN_SERIAL, block, tiles));
}

/* Runs `statement` in each lane, for the elements `at` of the patch that lie in the image. */
static tn_node for_each_result(const emitter *e, const tn_node *at, tn_node statement) {
    tn_ctx *cx = e->cx;
    tn_node places[] = {place_in_patch(e, 0, at[0]), place_in_patch(e, 1, at[1])};
    statement = tn_substitute(cx, tn_for(cx, TN_VECTORIZED, e->lane, statement), e->w.places, places, 2);
    for (int i = 1; i >= 0; i--) {
        tn_node left = tn_sub(cx, e->w.places[i]->extent, place_in_patch(e, i, tn_int(cx, 0)));
        statement = tn_for_extent_of(cx, TN_SERIAL, at[i], tn_min(cx, at[i]->extent, left), statement);
    }
    return statement;
}

/* Zero times anything but a finite number is NaN. */
static tn_node repair_if_not_finite(const emitter *e, const tn_node *at, tn_node result, tn_node within) {
    tn_ctx *cx = e->cx;
    const tn_winograd *w = &e->w;
    tn_node zero = tn_number(cx, TN_F32, 0), probes = vectors_buffer(e, "probes", 1),
            probe = slot(e, probes, tn_int(cx, 0)), sum = NULL;
    for (int i = 0; i < w->form->results * w->form->results; i++) {
        tn_node each = slot(e, tn_buffer_of(result), tn_int(cx, i));
        sum = sum ? tn_add(cx, each, sum) : each;
    }
    tn_node right = packed_weights(e, w->c.right, w->c.steps.at, w->c.steps.count, within);
    tn_node plain =
        tn_loops(cx, TN_SERIAL, w->c.steps, tn_put(cx, result, TN_MATH_OF(cx, FMA, w->c.left, right, result)));
    tn_nodes statements = {0};
    TN_PUSH(cx, statements, tn_alloc_buffer(cx, probes, TN_LOCAL));
    TN_PUSH(cx, statements, tn_for(cx, TN_VECTORIZED, e->lane, tn_put(cx, probe, tn_mul(cx, sum, zero))));
    tn_node all = tn_fold_partials(cx, TN_ADD, probes, w->shape.lanes, &statements);
    TN_PUSH(
        cx, statements,
        tn_if(cx, tn_ne(cx, all, all), for_each_result(e, at, TN_SEQ_OF(cx, tn_put(cx, result, zero), plain)), NULL));
    return tn_seq(cx, statements.at, statements.count);
}

static tn_node transform_products(const emitter *e) {
    tn_ctx *cx = e->cx;
    const tn_winograd *w = &e->w;
    int side = w->form->results;
    tn_node patch = tn_counter(cx, "member", w->block_patches), vector = tn_counter(cx, "vector", w->shape.vectors);
    tn_node within = tn_join(cx, vector, e->lane), results = vectors_buffer(e, "results", side * side), wide[2], at[2];
    new_square(e, w->form->span, wide);
    new_square(e, side, at);
    tn_node source =
        tn_read(cx, e->products, in_planes(e, tn_join(cx, wide[0], wide[1]), patch, panel_width(e), within));
    tn_node result = slot(e, results, tn_join(cx, at[0], at[1]));
    tn_node back = transform_square(e, tn_winograd_results, side, wide, source, tn_substitute(cx, result, at, wide, 2),
                                    tn_bool(cx, true));

    tn_node column = tn_add(cx, tn_mul(cx, e->panel, panel_width(e)), within);
    tn_node store =
        tn_assign(cx, w->c.nest.buffer, w->c.nest.index, tn_replace(cx, w->c.nest.value, w->c.reduce, result));
    store = tn_if(cx, tn_lt(cx, column, w->c.column->extent), tn_replace(cx, store, w->c.column, column), NULL);
    tn_node body = TN_SEQ_OF(cx, tn_alloc_buffer(cx, results, TN_LOCAL), back,
                             repair_if_not_finite(e, at, result, within), for_each_result(e, at, store));
    return for_each_patch(e, patch, e->count, tn_for(cx, TN_SERIAL, vector, body));
}

tn_node tn_generate_winograd(tn_generator *g, tn_nest nest) {
    tn_ctx *cx = g->cx;
    emitter e = {.g = g, .cx = cx};
    if (!tn_plan_winograd(g, nest, &e.w)) return NULL;
    tn_node block = tn_index_var(cx, "block", e.w.blocks), group = tn_index_var(cx, "group", e.w.groups);
    tn_node patches = tn_point_count(cx, e.w.patches), member = tn_index_var(cx, "member", e.w.panels);
    e.first = tn_index_var(cx, "first", tn_add(cx, patches, tn_int(cx, 1)));
    e.count = tn_counter(cx, "count", e.w.block_patches + 1);
    e.panel = tn_index_var(cx, "panel", e.w.panels);
    e.lane = tn_counter(cx, "lane", e.w.shape.lanes);
    e.position = tn_counter(cx, "position", (int64_t)e.w.form->span * e.w.form->span);
    tn_node one_patch = tn_mul(cx, e.position->extent, tn_add(cx, channel_count(&e), e.lane->extent));
    e.data = e.w.scaled ? tn_flat_buffer(cx, "data", TN_F32, one_patch) : planes_buffer(&e, "data", channel_count(&e));
    e.products = planes_buffer(&e, "products", panel_width(&e));
    tn_nodes scratch = {0};
    TN_PUSH(cx, scratch, tn_alloc_buffer(cx, e.data, TN_TASK));
    TN_PUSH(cx, scratch, tn_alloc_buffer(cx, e.products, TN_TASK));
    tn_node rows = tn_mul(cx, e.position->extent, tn_int(cx, e.w.block_patches));
    if (e.w.scaled) e.scaled_data = tn_new_scaled_rows(cx, &e.w.scaling, rows, TN_TASK, &scratch);

    tn_share own_patches = tn_even_share(cx, patches, block), own_panels = tn_even_share(cx, e.w.panels, group);
    tn_node products = multiply(&e);
    tn_node panel =
        TN_SEQ_OF(cx, tn_bind(cx, e.panel, tn_add(cx, own_panels.first, member)), products, transform_products(&e));
    tn_node body = TN_SEQ_OF(cx, tn_bind(cx, e.first, own_patches.first), tn_bind(cx, e.count, own_patches.count),
                             transform_data(&e), tn_for_extent_of(cx, TN_SERIAL, member, own_panels.count, panel));

    return tn_spread(cx, (tn_nodes){(tn_node[]){block, group}, 2, 0}, tn_int(cx, INT32_MAX),
                     tn_seq(cx, scratch.at, scratch.count), body);
}
