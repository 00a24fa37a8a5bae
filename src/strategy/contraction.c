/* The generator for sums of products: matmul, convolution and einsum alike.
 *
 *     parallel for batch, block of rows, group of panels:
 *         for panel, slab:
 *             pack the slab of the right, unless that was done when compiling
 *             for tile in the block:
 *                 sums = left[tile's rows, slab] * right[slab, panel]
 *                 add the earlier slabs' sums; keep them, or after the last slab run the epilogue
 *
 * Scaled operands (scaled.h) take the same course, with their blocks for slabs.
 * Tiles never reach past the rows: the last ones are shorter, or move back, or repeat their last row.
 * Columns past the end are zeros that are not stored. */
#include "strategy/contraction.h"

/* In a block whose size is not known, as far as prefetching provides for. */
enum { FEWEST_TILES = 8 };

typedef struct {
    tn_generator *g;
    tn_contraction c;
    tn_blocking b;
    tn_node column;                   /* within a panel */
    tn_node partial;                  /* the sums of earlier slabs */
    tn_node panel, slab, tile_number; /* loop variables; the last counts within a block */
    tn_nodes steps;                   /* those of one slab */
    tn_node slab_start;
    tn_nodes scratch;
    tn_node right; /* its packed element at the steps and the column; or, if the operands are scaled, these: */
    tn_scaled_panel scaled_right;
    tn_scaled_rows scaled_left;
    tn_node row_offset; /* from the number of a row to its place there */
} emitter;

/* `root`, which is in terms of the contraction's steps, in terms of those of the current slab. */
static tn_node in_slab(const emitter *e, tn_node root) {
    return tn_replace(e->g->cx, root, e->c.steps.at[0], tn_add(e->g->cx, e->slab_start, e->steps.at[0]));
}

static void cut_slabs(emitter *e) {
    tn_ctx *cx = e->g->cx;
    if (e->b.scaled) {
        e->slab = tn_index_var(cx, "slab", e->b.form.blocks);
        return;
    }
    tn_node outer = e->c.steps.at[0], length = e->b.slab ? tn_int(cx, e->b.slab) : outer->extent, one = tn_int(cx, 1);
    e->slab = tn_index_var(cx, "slab",
                           e->b.slab ? tn_simplify(cx, tn_max(cx, tn_ceil_div(cx, outer->extent, length), one)) : one);
    e->slab_start = tn_mul(cx, e->slab, length);
    tn_node left = tn_simplify(cx, tn_min(cx, length, tn_sub(cx, outer->extent, e->slab_start)));
    TN_PUSH(cx, e->steps, tn_index_var(cx, outer->name, left));
    for (int i = 1; i < e->c.steps.count; i++) TN_PUSH(cx, e->steps, e->c.steps.at[i]);
}

static tn_node longest_slab(const emitter *e) {
    tn_ctx *cx = e->g->cx;
    tn_node inner = tn_point_count(cx, (tn_nodes){e->steps.at + 1, e->steps.count - 1, 0});
    return tn_mul(cx, inner, e->b.slab ? tn_int(cx, e->b.slab) : e->c.steps.at[0]->extent);
}

static tn_node task_buffer(emitter *e, const char *name, tn_dtype type, tn_node count) {
    tn_ctx *cx = e->g->cx;
    tn_node buffer = tn_flat_buffer(cx, name, type, count);
    TN_PUSH(cx, e->scratch, tn_alloc_buffer(cx, buffer, TN_TASK));
    return buffer;
}

static tn_node panel_start(const emitter *e) {
    return tn_mul(e->g->cx, e->panel, tn_int(e->g->cx, tn_tile_width(e->b.shape)));
}

/* Packs all of the right when compiling, in the order it is read. */
static void pack_constant(emitter *e) {
    tn_ctx *cx = e->g->cx;
    const tn_contraction *c = &e->c;
    int64_t width = tn_tile_width(e->b.shape);
    tn_nodes axes = tn_axes_in(cx, c->batch, c->right, true);
    TN_PUSH(cx, axes, e->panel);
    if (e->b.scaled) {
        e->scaled_right = tn_pack_scaled_panels(e->g, &e->b.form, width, axes, e->panel, c->steps, c->column, c->right);
        return;
    }
    TN_EACH (step, c->steps) TN_PUSH(cx, axes, *step);
    e->right = in_slab(e, tn_pack_panels(e->g, axes, e->panel, c->column, c->right, width, e->column));
}

static tn_node pack_slab_in_task(emitter *e) {
    tn_ctx *cx = e->g->cx;
    tn_node width = e->column->extent,
            packed = task_buffer(e, "packed", e->c.reduce->dtype, tn_mul(cx, longest_slab(e), width));
    tn_node step = tn_flat_index(cx, tn_space_of(cx, e->steps), e->steps.at);
    e->right = tn_read(cx, packed, tn_add(cx, tn_mul(cx, step, width), e->column));
    return tn_copy_panel(e->g, packed, tn_point_count(cx, e->steps), width->imm.i, e->panel, e->steps, e->c.column,
                         in_slab(e, e->c.right));
}

static tn_node scale_panel_in_task(emitter *e) {
    tn_ctx *cx = e->g->cx;
    int64_t width = tn_tile_width(e->b.shape);
    tn_node packed = task_buffer(e, "packed", tn_word_type(&e->b.form), tn_scaled_panel_size(cx, &e->b.form, width));
    e->scaled_right = (tn_scaled_panel){packed, tn_int(cx, 0), width};
    return tn_scale_panel(e->g, &e->b.form, e->scaled_right, e->panel, e->c.steps, e->c.column, e->c.right);
}

/* Scales up to `most` rows of the left, from `first` on. */
static tn_node scale_rows(const emitter *e, tn_node first, tn_node most) {
    tn_ctx *cx = e->g->cx;
    tn_node left = tn_sub(cx, tn_point_count(cx, e->c.rows), first);
    tn_node row = tn_index_var(cx, "row", tn_simplify(cx, tn_min(cx, most, left))), number = tn_add(cx, first, row);
    tn_node place = tn_add(cx, number, e->row_offset);
    return tn_scale_rows(e->g, &e->b.form, &e->scaled_left, row, (tn_row_place){place, place}, e->c.steps,
                         tn_simplify(cx, tn_at_point(cx, e->c.left, e->c.rows, number)));
}

static tn_node scale_block_of_rows(emitter *e, tn_node block) {
    tn_ctx *cx = e->g->cx;
    tn_node height = tn_int(cx, e->b.shape.rows);
    tn_share tiles = tn_even_share(cx, e->b.row_tiles, block);
    e->scaled_left =
        tn_new_scaled_rows(cx, &e->b.form, tn_mul(cx, e->tile_number->extent, height), TN_TASK, &e->scratch);
    e->row_offset = tn_sub(cx, tn_int(cx, 0), tn_mul(cx, tiles.first, height));
    return scale_rows(e, tn_mul(cx, tiles.first, height), tn_mul(cx, tiles.count, height));
}

static tn_node scale_all_rows(emitter *e) {
    tn_ctx *cx = e->g->cx;
    tn_node lanes = tn_int(cx, e->b.form.lanes);
    tn_node group = tn_index_var(cx, "group", tn_simplify(cx, tn_ceil_div(cx, tn_point_count(cx, e->c.rows), lanes)));
    tn_nodes axes = tn_axes_in(cx, e->c.batch, e->c.left, true), code = {0};
    e->row_offset = tn_mul(cx, tn_flat_index(cx, tn_space_of(cx, axes), axes.at), tn_mul(cx, group->extent, lanes));
    TN_PUSH(cx, axes, group);
    e->scaled_left = tn_new_scaled_rows(cx, &e->b.form, tn_mul(cx, tn_point_count(cx, axes), lanes), TN_GLOBAL, &code);
    tn_node work = tn_mul(cx, tn_point_count(cx, e->c.steps), tn_int(cx, 8));
    TN_PUSH(cx, code, tn_spread(cx, axes, work, NULL, scale_rows(e, tn_mul(cx, group, lanes), lanes)));
    return tn_seq(cx, code.at, code.count);
}

/* The load of the right one slab further on, which after a panel's last is the next panel's first. */
static tn_node next_unpacked_slab(const emitter *e, const tn_tile *tile) {
    tn_ctx *cx = e->g->cx;
    tn_node next = tn_add(cx, e->slab, tn_int(cx, 1)), wraps = tn_eq(cx, next, e->slab->extent), zero = tn_int(cx, 0);
    tn_node start = tn_select(cx, wraps, zero, tn_replace(cx, e->slab_start, e->slab, next));
    tn_node column =
        tn_add(cx, tn_add(cx, panel_start(e), tn_select(cx, wraps, e->column->extent, zero)), tile->column);
    return tn_substitute(cx, e->c.right, (tn_node[]){e->c.steps.at[0], e->c.column},
                         TN_NODES_OF(tn_add(cx, start, e->steps.at[0]), column));
}

/* Starts the tile, and sums the current slab. `row` is the number of the tile's row. */
static tn_node sum_slab(const emitter *e, const tn_tile *tile, tn_node row, bool prefetches) {
    tn_ctx *cx = e->g->cx;
    tn_node tiles = tn_simplify(cx, tn_floor_div(cx, e->b.row_tiles, tn_max(cx, e->b.row_blocks, tn_int(cx, 1))));
    tn_tile_turn turn = {e->tile_number, tiles,
                         tn_max64(tn_value_at_size(cx, tiles, 1), tiles->kind == TN_INT ? 1 : FEWEST_TILES)};
    if (e->b.scaled) {
        tn_node place = tn_add(cx, row, e->row_offset);
        return tn_scaled_product(cx, &e->b.form, tile, &e->scaled_left, (tn_row_place){place, place}, e->scaled_right,
                                 e->slab, prefetches ? &turn : NULL);
    }
    tn_node right = tn_replace(cx, e->right, e->column, tile->column);
    tn_tile_prefetch prefetch = {0};
    if (prefetches)
        prefetch = e->c.constant_right
                       ? tn_prefetch_next_slab(cx, tile, right, e->steps, &turn)
                       : tn_prefetch_unpacked_slab(cx, tile, next_unpacked_slab(e, tile), e->steps.at[0], &turn);
    return tn_tile_product(cx, tile, e->steps, tn_binary(cx, e->c.product, in_slab(e, e->c.left), right), prefetch);
}

/* `place` is the tile's first row, counted from the start of its block. */
static tn_node finish_tile(const emitter *e, const tn_tile *tile, tn_node row, tn_node place) {
    tn_ctx *cx = e->g->cx;

    tn_node column = tn_add(cx, panel_start(e), tile->column),
            value = tn_replace(cx, e->c.nest.value, e->c.reduce, tile->sum);
    tn_node store = tn_replace(cx, tn_assign(cx, e->c.nest.buffer, e->c.nest.index, value), e->c.column, column);
    store = tn_at_point(cx, store, e->c.rows, row);
    int64_t instructions = tn_instruction_count(cx, value);
    tn_node guarded = tn_if(cx, tn_lt(cx, column, e->c.column->extent), store, NULL);
    tn_node epilogue = tn_tile_epilogue(cx, tile, guarded, instructions);
    if (!e->g->target->has_masks) {
        tn_node end = tn_add(cx, panel_start(e), tn_int(cx, tn_tile_width(e->b.shape)));
        /* Only the last panel can be ragged, and knowing that makes its masks constant. */
        if (e->b.panels->kind == TN_INT)
            epilogue = tn_replace(cx, epilogue, e->panel, tn_int(cx, e->b.panels->imm.i - 1));
        epilogue = tn_branch(cx, tn_le(cx, end, e->c.column->extent), tn_tile_epilogue(cx, tile, store, instructions),
                             epilogue);
    }
    if (!e->partial) return epilogue;

    tn_node partial = e->partial;
    tn_node slot = tile->sum->at[1], kept = tn_add(cx, tn_mul(cx, place, e->column->extent), slot);
    tn_node resume =
        tn_for_each_sum(cx, tile, tn_assign(cx, tile->sums, slot, tn_add(cx, tile->sum, tn_read(cx, partial, kept))));
    tn_node is_last = tn_eq(cx, tn_add(cx, e->slab, tn_int(cx, 1)), e->slab->extent);
    return TN_SEQ_OF(
        cx, tn_branch(cx, tn_lt(cx, tn_int(cx, 0), e->slab), resume, NULL),
        tn_branch(cx, is_last, epilogue, tn_for_each_sum(cx, tile, tn_assign(cx, partial, kept, tile->sum))));
}

/* A tile of `height` rows, `skipped` rows into the space of the current whole one, whose first row is `first`. */
static tn_node emit_tile(const emitter *e, int height, tn_node first, tn_node skipped) {
    tn_ctx *cx = e->g->cx;
    tn_tile tile = tn_new_tile(cx, (tn_tile_shape){height, e->b.shape.vectors, e->b.shape.lanes}, e->c.reduce->dtype);
    bool may_overhang = !tn_is_int(skipped, 0);
    tn_node place = tn_add(cx, tn_mul(cx, e->tile_number, tn_int(cx, e->b.shape.rows)), skipped);
    tn_node row = tn_add(cx, tn_add(cx, first, skipped), tile.row), one = tn_int(cx, 1);
    if (may_overhang) row = tn_min(cx, row, tn_sub(cx, tn_max(cx, tn_point_count(cx, e->c.rows), one), one));
    tn_node sums = sum_slab(e, &tile, row, e->b.prefetches && !may_overhang);
    return TN_SEQ_OF(cx, tn_at_point(cx, sums, e->c.rows, row), finish_tile(e, &tile, row, place));
}

/* An unknown remainder takes one or two half tiles. One row alone, as when a language model decodes, has its own. */
static tn_node emit_tiles(const emitter *e, tn_node number) {
    tn_ctx *cx = e->g->cx;
    tn_node rows = tn_point_count(cx, e->c.rows), height = tn_int(cx, e->b.shape.rows), zero = tn_int(cx, 0);
    tn_node first = tn_mul(cx, number, height), left = tn_sub(cx, rows, first), shorter = tn_int(cx, e->b.short_rows);
    if (!e->b.short_rows) return emit_tile(e, e->b.shape.rows, tn_min(cx, first, tn_sub(cx, rows, height)), zero);
    tn_node rest;
    if (tn_prove_equal(cx, tn_floor_mod(cx, rows, height), shorter)) {
        rest = emit_tile(e, e->b.short_rows, first, zero);
    } else {
        tn_node half = tn_counter(cx, "half", 2);
        rest = emit_tile(e, e->b.short_rows, first, tn_mul(cx, half, shorter));
        rest = tn_for_extent_of(cx, TN_SERIAL, half, tn_ceil_div(cx, left, shorter), rest);
        rest = tn_branch(cx, tn_le(cx, left, tn_int(cx, 1)), emit_tile(e, 1, first, zero), rest);
    }
    return tn_branch(cx, tn_le(cx, height, left), emit_tile(e, e->b.shape.rows, first, zero), rest);
}

/* One panel's work on one block of rows. */
static tn_node emit_panel(emitter *e, tn_node block) {
    tn_ctx *cx = e->g->cx;
    tn_node per_panel = NULL, per_slab = NULL;
    if (e->c.constant_right)
        pack_constant(e);
    else if (e->b.scaled)
        per_panel = scale_panel_in_task(e);
    else
        per_slab = pack_slab_in_task(e);
    tn_share tiles = tn_even_share(cx, e->b.row_tiles, block);
    tn_node tile_in_all = tn_index_var(cx, "tile", e->b.row_tiles);
    tn_node body = emit_tiles(e, tile_in_all);
    body = TN_SEQ_OF(cx, tn_bind(cx, tile_in_all, tn_add(cx, tiles.first, e->tile_number)), body);
    body = tn_for_extent_of(cx, TN_SERIAL, e->tile_number, tiles.count, body);
    return TN_SEQ_OF(cx, per_panel, tn_for(cx, TN_SERIAL, e->slab, TN_SEQ_OF(cx, per_slab, body)));
}

/* As a convolution's groups do. Threads that shared out such an axis would write to the same cache lines. */
static bool lies_within_rows(tn_ctx *cx, const tn_contraction *c, tn_node axis) {
    return c->rows.count &&
           tn_likely_stride(cx, c->nest.index, axis) < tn_likely_stride(cx, c->nest.index, tn_last(c->rows));
}

tn_node tn_generate_contraction(tn_generator *g, tn_nest nest) {
    tn_ctx *cx = g->cx;
    emitter e = {.g = g};
    if (!tn_match_contraction(g, nest, &e.c)) return NULL;
    e.b = tn_choose_blocking(g, &e.c);
    tn_node block = tn_index_var(cx, "block", e.b.row_blocks), member = tn_counter(cx, "member", e.b.group_panels);
    tn_node group = tn_index_var(cx, "group", tn_simplify(cx, tn_ceil_div(cx, e.b.panels, member->extent)));
    e.panel = tn_index_var(cx, "panel", e.b.panels);
    cut_slabs(&e);
    e.tile_number = tn_counter(cx, "tile_number", e.b.max_block_tiles);
    e.column = tn_counter(cx, "column", tn_tile_width(e.b.shape));
    if (!tn_is_int(e.slab->extent, 1))
        e.partial = task_buffer(&e, "partial", e.c.reduce->dtype,
                                tn_int(cx, (e.b.max_block_tiles * e.b.shape.rows + 1) * tn_tile_width(e.b.shape)));

    tn_node first = e.b.scaled && !e.b.scales_in_task ? scale_all_rows(&e) : NULL;
    tn_node per_task = e.b.scales_in_task ? scale_block_of_rows(&e, block) : NULL;
    tn_node members = tn_min(cx, member->extent, tn_sub(cx, e.b.panels, tn_mul(cx, group, member->extent)));
    tn_node body = TN_SEQ_OF(cx, tn_bind(cx, e.panel, tn_join(cx, group, member)), emit_panel(&e, block));
    body = TN_SEQ_OF(cx, per_task, tn_for_extent_of(cx, TN_SERIAL, member, tn_simplify(cx, members), body));
    tn_nodes tasks = {0};
    TN_EACH (axis, e.c.batch)
        if (!lies_within_rows(cx, &e.c, *axis)) TN_PUSH(cx, tasks, *axis);
    TN_PUSH(cx, tasks, block);
    TN_EACH (axis, e.c.batch)
        if (lies_within_rows(cx, &e.c, *axis)) TN_PUSH(cx, tasks, *axis);
    TN_PUSH(cx, tasks, group);
    tn_node tiles = tn_ceil_div(cx, e.b.row_tiles, tn_max(cx, e.b.row_blocks, tn_int(cx, 1)));
    tn_node work = tn_mul(cx, tn_mul(cx, tiles, tn_add(cx, tn_point_count(cx, e.c.steps), tn_int(cx, 4))),
                          tn_int(cx, e.b.group_panels * e.b.shape.rows * e.b.shape.vectors));
    return TN_SEQ_OF(cx, first,
                     tn_spread(cx, tasks, tn_simplify(cx, work), tn_seq(cx, e.scratch.at, e.scratch.count), body));
}
