/* The generator for sums of products: matmul, convolution and einsum alike.
 *
 *     parallel for batch, block of rows, group of panels:
 *         for panel, slab:
 *             pack the slab of the right, unless that was done when compiling
 *             for tile in the block:
 *                 sums = left[tile's rows, slab] * right[slab, panel]
 *                 add the earlier slabs' sums; keep them, or after the last slab run the epilogue
 *
 * Tiles never reach past the rows: the last one is shorter, or moves back, or repeats its last row.
 * Columns past the end are zeros that are not stored. */
#include "strategy/contraction.h"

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
} emitter;

/* `root`, which is in terms of the contraction's steps, in terms of those of the current slab. */
static tn_node in_slab(const emitter *e, tn_node root) {
    return tn_replace(e->g->cx, root, e->c.steps.at[0], tn_add(e->g->cx, e->slab_start, e->steps.at[0]));
}

static void cut_slabs(emitter *e) {
    tn_ctx *cx = e->g->cx;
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

static tn_node task_buffer(emitter *e, const char *name, tn_node count) {
    tn_ctx *cx = e->g->cx;
    tn_node buffer = tn_flat_buffer(cx, name, e->c.reduce->dtype, count);
    TN_PUSH(cx, e->scratch, tn_alloc_buffer(cx, buffer, TN_TASK));
    return buffer;
}

static tn_node panel_start(const emitter *e) {
    return tn_mul(e->g->cx, e->panel, tn_int(e->g->cx, tn_tile_width(e->b.shape)));
}

/* Packs all of the right when compiling, in the order it is read, and returns the tile's load of it. */
static tn_node pack_constant(emitter *e) {
    tn_ctx *cx = e->g->cx;
    tn_node within = e->column, column = tn_add(cx, panel_start(e), within);
    tn_nodes axes = tn_axes_in(cx, e->c.batch, e->c.right, true);
    TN_PUSH(cx, axes, e->panel);
    TN_EACH (step, e->c.steps) TN_PUSH(cx, axes, *step);
    TN_PUSH(cx, axes, within);
    tn_node value =
        tn_if_then_else(cx, tn_lt(cx, column, e->c.column->extent), tn_replace(cx, e->c.right, e->c.column, column),
                        tn_number(cx, e->c.right->dtype, 0));
    tn_node load = tn_read(cx, tn_pack(e->g, axes, value), tn_flat_index(cx, tn_space_of(cx, axes), axes.at));
    return in_slab(e, load);
}

static tn_node fill_slab(emitter *e, tn_node packed, tn_node position, tn_node column, tn_node value) {
    tn_ctx *cx = e->g->cx;
    tn_nest nest = {.buffer = packed, .index = tn_add(cx, position, column), .value = value};
    TN_EACH (step, e->steps) TN_PUSH(cx, nest.axes, *step);
    TN_PUSH(cx, nest.axes, column);
    return tn_generate_map(e->g, tn_normalise(cx, nest), TN_IN_TASK);
}

/* Gives the statement that packs the current slab into scratch, and returns the tile's load of it. */
static tn_node pack_in_task(emitter *e, tn_node *packing) {
    tn_ctx *cx = e->g->cx;
    tn_node width = tn_int(cx, tn_tile_width(e->b.shape)),
            packed = task_buffer(e, "packed", tn_mul(cx, longest_slab(e), width));
    tn_node position = tn_mul(cx, tn_flat_index(cx, tn_space_of(cx, e->steps), e->steps.at), width);
    tn_node left = tn_simplify(cx, tn_min(cx, width, tn_sub(cx, e->c.column->extent, panel_start(e))));
    tn_node column = tn_index_var(cx, "column", left);
    tn_node value = in_slab(e, tn_replace(cx, e->c.right, e->c.column, tn_add(cx, panel_start(e), column)));
    tn_node clear = fill_slab(e, packed, position, tn_index_var(cx, "column", width), tn_number(cx, value->dtype, 0));
    *packing = TN_SEQ_OF(cx, tn_branch(cx, tn_lt(cx, left, width), clear, NULL),
                         fill_slab(e, packed, position, column, value));
    return tn_read(cx, packed, tn_add(cx, position, e->column));
}

/* Each tile of a block fetches its share of the next slab, which follows this one in memory. */
static tn_tile_prefetch plan_prefetch(const emitter *e, tn_node right) {
    tn_ctx *cx = e->g->cx;
    if (!e->b.prefetches || right->kind != TN_LOAD) return (tn_tile_prefetch){0};
    int64_t width = tn_tile_width(e->b.shape);
    int64_t tiles = tn_likely(cx, e->b.row_tiles) / tn_max64(1, tn_likely(cx, e->b.row_blocks));
    int64_t per_step = tn_ceil_div64(width, tn_max64(1, tiles));
    tn_nodes origin = {0}, zeros = {0};
    TN_EACH (step, e->steps) TN_PUSH(cx, origin, *step);
    TN_PUSH(cx, origin, e->column);
    while (zeros.count < origin.count) TN_PUSH(cx, zeros, tn_int(cx, 0));
    tn_node start = tn_substitute(cx, right->at[1], origin.at, zeros.at, origin.count);
    tn_node ahead = tn_add(cx, tn_int(cx, width), tn_mul(cx, e->tile_number, tn_int(cx, per_step)));
    return (tn_tile_prefetch){tn_buffer_of(right), tn_add(cx, start, tn_mul(cx, tn_point_count(cx, e->steps), ahead)),
                              per_step};
}

static tn_node row_of(const emitter *e, const tn_tile *tile, tn_node first) {
    tn_ctx *cx = e->g->cx;
    tn_node rows = tn_point_count(cx, e->c.rows), row = tn_add(cx, first, tile->row);
    tn_node rest = tn_simplify(cx, tn_floor_mod(cx, rows, tn_int(cx, e->b.shape.rows)));
    if (tn_is_int(rest, e->b.short_rows[0]) || tile->shape.rows == 1) return row;
    if (rows->kind == TN_INT) return tn_add(cx, tn_min(cx, first, tn_sub(cx, rows, tile->row->extent)), tile->row);
    return tn_min(cx, row, tn_max(cx, tn_sub(cx, rows, tn_int(cx, 1)), tn_int(cx, 0)));
}

static tn_node finish_tile(const emitter *e, const tn_tile *tile) {
    tn_ctx *cx = e->g->cx;

    tn_node column = tn_add(cx, panel_start(e), tile->column),
            value = tn_replace(cx, e->c.nest.value, e->c.reduce, tile->sum);
    tn_node store = tn_replace(cx, tn_assign(cx, e->c.nest.buffer, e->c.nest.index, value), e->c.column, column);
    int64_t instructions = tn_instruction_count(cx, value);
    tn_node guarded = tn_if(cx, tn_lt(cx, column, e->c.column->extent), store, NULL);
    tn_node epilogue = tn_tile_epilogue(cx, tile, guarded, instructions);
    if (!e->g->target->has_masks) {
        tn_node end = tn_add(cx, panel_start(e), tn_int(cx, tn_tile_width(e->b.shape)));
        epilogue = tn_branch(cx, tn_le(cx, end, e->c.column->extent), tn_tile_epilogue(cx, tile, store, instructions),
                             epilogue);
    }
    if (!e->b.slab) return epilogue;

    tn_node size = tn_int(cx, e->b.shape.rows * tn_tile_width(e->b.shape)), partial = e->partial;
    tn_node slot = tile->sum->at[1], kept = tn_add(cx, tn_mul(cx, e->tile_number, size), slot);
    tn_node resume =
        tn_for_each_sum(cx, tile, tn_assign(cx, tile->sums, slot, tn_add(cx, tile->sum, tn_read(cx, partial, kept))));
    tn_node is_last = tn_eq(cx, tn_add(cx, e->slab, tn_int(cx, 1)), e->slab->extent);
    return TN_SEQ_OF(
        cx, tn_branch(cx, tn_lt(cx, tn_int(cx, 0), e->slab), resume, NULL),
        tn_branch(cx, is_last, epilogue, tn_for_each_sum(cx, tile, tn_assign(cx, partial, kept, tile->sum))));
}

static tn_node emit_tile(const emitter *e, int height, tn_node first_row, tn_node right) {
    tn_ctx *cx = e->g->cx;
    tn_tile tile = tn_new_tile(cx, (tn_tile_shape){height, e->b.shape.vectors, e->b.shape.lanes}, e->c.reduce->dtype);
    tn_node product = tn_binary(cx, e->c.product, in_slab(e, e->c.left), tn_replace(cx, right, e->column, tile.column));
    tn_node sums = tn_tile_product(cx, &tile, e->steps, product, plan_prefetch(e, right));
    return tn_at_point(cx, TN_SEQ_OF(cx, sums, finish_tile(e, &tile)), e->c.rows, row_of(e, &tile, first_row));
}

/* One panel's work on one block of rows. */
static tn_node emit_panel(emitter *e, tn_node block) {
    tn_ctx *cx = e->g->cx;
    tn_node packing = NULL, right = e->c.constant_right ? pack_constant(e) : pack_in_task(e, &packing);
    tn_node bounds[2], tile_in_all = tn_index_var(cx, "tile", e->b.row_tiles);
    tn_node first_row = tn_mul(cx, tile_in_all, tn_int(cx, e->b.shape.rows)),
            body = emit_tile(e, e->b.shape.rows, first_row, right);
    for (int i = 0; i < 2 && e->b.short_rows[i]; i++) {
        tn_node is_enough =
            tn_le(cx, tn_point_count(cx, e->c.rows), tn_add(cx, first_row, tn_int(cx, e->b.short_rows[i])));
        body = tn_branch(cx, is_enough, emit_tile(e, e->b.short_rows[i], first_row, right), body);
    }
    for (int end = 0; end < 2; end++)
        bounds[end] = tn_floor_div(cx, tn_mul(cx, tn_add(cx, block, tn_int(cx, end)), e->b.row_tiles), e->b.row_blocks);
    body = TN_SEQ_OF(cx, tn_bind(cx, tile_in_all, tn_add(cx, bounds[0], e->tile_number)), body);
    body = tn_for_extent_of(cx, TN_SERIAL, e->tile_number, tn_simplify(cx, tn_sub(cx, bounds[1], bounds[0])), body);
    return tn_for(cx, TN_SERIAL, e->slab, TN_SEQ_OF(cx, packing, body));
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
    if (e.b.slab)
        e.partial =
            task_buffer(&e, "partial", tn_int(cx, e.b.max_block_tiles * e.b.shape.rows * tn_tile_width(e.b.shape)));

    tn_node members = tn_min(cx, member->extent, tn_sub(cx, e.b.panels, tn_mul(cx, group, member->extent)));
    tn_node body = TN_SEQ_OF(cx, tn_bind(cx, e.panel, tn_join(cx, group, member)), emit_panel(&e, block));
    body = tn_for_extent_of(cx, TN_SERIAL, member, tn_simplify(cx, members), body);
    tn_nodes tasks = {0};
    TN_EACH (axis, e.c.batch) TN_PUSH(cx, tasks, *axis);
    TN_PUSH(cx, tasks, block);
    TN_PUSH(cx, tasks, group);
    tn_node tiles = tn_ceil_div(cx, e.b.row_tiles, tn_max(cx, e.b.row_blocks, tn_int(cx, 1)));
    tn_node work = tn_mul(cx, tn_mul(cx, tiles, tn_add(cx, tn_point_count(cx, e.c.steps), tn_int(cx, 4))),
                          tn_int(cx, e.b.group_panels * e.b.shape.rows * e.b.shape.vectors));
    return tn_spread(cx, tasks, tn_simplify(cx, work), tn_seq(cx, e.scratch.at, e.scratch.count), body);
}
