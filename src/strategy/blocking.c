/* Fits a contraction to the registers, the caches and the cores.
 *
 * A slab of one panel stays in L2 while a block of rows passes over it, and the next slab is fetched meanwhile. Threads
 * take neighbouring tasks, so several blocks of rows mean that threads share out the rows and each reads all the
 * weights, and one block means that they share out the weights and each reads all the rows. */
#include "strategy/contraction.h"

enum {
    MAX_BLOCK_ROWS = 256,
    MAX_PACKING_BLOCK_ROWS = 1024, /* each block packs the right again */
    MIN_BLOCK_ROWS = 64,           /* enough work on a slab to hide fetching the next */
    TASKS_PER_CORE = 4,            /* so that stealing can even out the cores */
    TASK_PRODUCTS = 8000,          /* vector multiply-adds: about a microsecond */
    ROWS_TO_REREAD_WEIGHTS = 96,   /* for each core: enough to repay its fetching them all */
    ENOUGH_ROWS_TO_FIT = 32,
    MANY_TILES = 64,
    TYPICAL_ROWS = 120, /* which most heights divide */
};

static bool evenly_spaced(tn_ctx *cx, const tn_contraction *c) {
    tn_nodes rows = c->rows, loads = tn_collect(cx, c->left, TN_LOAD);
    tn_node left = c->left;
    tn_merge_axes(cx, &rows, &left, NULL);
    if (rows.count != 1 || loads.count != 1) return false;
    tn_node stride = tn_stride(cx, tn_collect(cx, left, TN_LOAD).at[0]->at[1], rows.at[0]);
    return stride && stride->kind == TN_INT;
}

/* Where only the batch is symbolic, what fits one image fits them all. */
static int64_t usual_rows(tn_ctx *cx, const tn_contraction *c) {
    tn_node rows = tn_point_count(cx, c->rows);
    int64_t least = tn_value_at_size(cx, rows, 1);
    return rows->kind == TN_INT || least >= ENOUGH_ROWS_TO_FIT ? least : TYPICAL_ROWS;
}

static bool choose_form(tn_generator *g, const tn_contraction *c, tn_scaled_form *form) {
    tn_ctx *cx = g->cx;
    tn_node steps = tn_point_count(cx, c->steps);
    if (!tn_dtype_equal(c->reduce->dtype, TN_F32) || steps->kind != TN_INT || !c->steps.count) return false;
    tn_scaled_problem problem = {steps,
                                 usual_rows(cx, c),
                                 tn_likely(cx, c->column->extent),
                                 tn_staging_cycles(g, c->steps, c->left),
                                 c->constant_right,
                                 .repeats = tn_likely(cx, tn_point_count(cx, c->batch))};
    if (tn_choose_scaled_form(g, problem, form)) return true;
    /* A left that takes arithmetic is worth computing only once, even if it is then multiplied plainly. */
    *form = tn_plain_form(g, problem);
    return c->constant_right && c->left->kind == TN_MUL && steps->imm.i > 0;
}

static tn_tile_shape choose_shape(tn_generator *g, const tn_contraction *c, const tn_blocking *b) {
    tn_ctx *cx = g->cx;
    tn_node load = tn_dominant_load(cx, c->left, c->nest.axes);
    tn_tile_problem problem = {
        .rows = usual_rows(cx, c),
        .columns = tn_likely(cx, c->column->extent),
        .steps = tn_likely(cx, tn_point_count(cx, c->steps)),
        .row_bytes = load && c->rows.count
                         ? (int64_t)tn_likely_stride(cx, load->at[1], tn_last(c->rows)) * tn_dtype_size(load->dtype)
                         : 0,
        .last_rows = tn_point_count(cx, c->rows)->kind == TN_INT ? TN_EXACT_TILE : TN_HALF_TILES,
        .evenly_spaced_rows = evenly_spaced(cx, c),
        .lanes = g->target->vector_bytes / (int)tn_max64(4, tn_dtype_size(c->reduce->dtype)),
        .inner = {c->product, 1, 1},
    };
    return tn_choose_tile(g->target, b->scaled ? tn_scaled_tile_problem(&b->form, problem) : problem);
}

/* A known remainder gets a tile of its own, unless it is too small a share to pay for the code. */
static int choose_short_rows(tn_ctx *cx, tn_node rows, int height, bool may_move_back) {
    tn_node rest = tn_simplify(cx, tn_floor_mod(cx, rows, tn_int(cx, height)));
    if (rest->kind != TN_INT) return (height + 1) / 2;
    return may_move_back && rows->kind == TN_INT && rows->imm.i > (int64_t)MANY_TILES * height ? 0 : (int)rest->imm.i;
}

/* A slab that is packed at run time shares L2 with its source. */
static int64_t choose_slab(tn_generator *g, const tn_contraction *c, int64_t step_bytes) {
    tn_ctx *cx = g->cx;
    tn_node outer = c->steps.at[0]->extent;
    tn_nodes inner = {c->steps.at + 1, c->steps.count - 1, 0};
    int64_t unit_bytes = tn_max64(1, step_bytes * tn_likely(cx, tn_point_count(cx, inner)));
    int64_t longest = tn_max64(1, g->target->l2_bytes / (c->constant_right ? 4 : 8) / unit_bytes);
    if (outer->kind != TN_INT) return longest;
    if (outer->imm.i <= longest) return 0;
    int64_t even = tn_ceil_div64(outer->imm.i, tn_ceil_div64(outer->imm.i, longest));
    return inner.count ? even : tn_round_up64(even, 16);
}

static bool lies_in_rows(tn_ctx *cx, const tn_contraction *c) {
    return c->steps.count == 1 && c->right->kind == TN_LOAD && !tn_collect(cx, c->right->at[1], TN_LOAD).count &&
           tn_stride(cx, c->right->at[1], c->column) == tn_int(cx, 1);
}

tn_blocking tn_choose_blocking(tn_generator *g, const tn_contraction *c) {
    tn_ctx *cx = g->cx;
    const tn_target *target = g->target;
    tn_blocking b = {0};
    b.scaled = choose_form(g, c, &b.form);
    b.shape = choose_shape(g, c, &b);
    int64_t element = tn_dtype_size(c->reduce->dtype), width = tn_tile_width(b.shape);
    tn_node rows = tn_point_count(cx, c->rows), batch = tn_point_count(cx, c->batch),
            steps = b.scaled ? tn_mul(cx, b.form.blocks, tn_int(cx, b.form.words)) : tn_point_count(cx, c->steps);
    b.row_tiles = tn_simplify(cx, tn_ceil_div(cx, rows, tn_int(cx, b.shape.rows)));
    b.panels = tn_simplify(cx, tn_ceil_div(cx, c->column->extent, tn_int(cx, width)));
    b.short_rows = choose_short_rows(cx, rows, b.shape.rows, !b.scaled);
    b.slab = b.scaled ? 0 : choose_slab(g, c, width * element);

    int64_t likely_steps = tn_max64(1, tn_likely(cx, steps)), likely_panels = tn_max64(1, tn_likely(cx, b.panels));
    int64_t right_bytes = likely_steps * likely_panels * width * element;
    tn_node load = tn_dominant_load(cx, c->left, c->nest.axes);
    int64_t left_bytes = load ? tn_likely(cx, tn_byte_count(cx, tn_buffer_of(load)->type)) : 0;
    int64_t row_bytes = likely_steps * element;
    if (!b.scaled) row_bytes = tn_max64(1, tn_min64(row_bytes, left_bytes / tn_max64(1, tn_likely(cx, rows))));
    b.prefetches = c->constant_right ? right_bytes > target->l1_bytes
                                     : !b.scaled && right_bytes > target->l2_bytes / 2 && lies_in_rows(cx, c);

    int64_t block_rows = c->constant_right ? MAX_BLOCK_ROWS : MAX_PACKING_BLOCK_ROWS;
    if (c->constant_right && right_bytes <= target->l2_bytes / 4)
        block_rows = tn_min64(block_rows, tn_max64(MIN_BLOCK_ROWS, target->l1_bytes / 2 / row_bytes));
    /* Scaled rows are read again for each panel, which has few steps to spend on each. */
    if (b.scaled) block_rows = tn_min64(block_rows, tn_max64(MAX_BLOCK_ROWS / 2, target->l2_bytes / 2 / row_bytes));
    b.max_block_tiles = tn_ceil_div64(block_rows, b.shape.rows);

    tn_node one = tn_int(cx, 1), cores = tn_int(cx, target->cores);
    tn_node tile_products = tn_mul(cx, steps, tn_int(cx, (int64_t)b.shape.rows * b.shape.vectors));
    int64_t panel_products = tn_likely(cx, tile_products) * tn_min64(b.max_block_tiles, tn_likely(cx, b.row_tiles));
    b.group_panels = tn_min64(likely_panels, tn_ceil_div64(TASK_PRODUCTS, tn_max64(1, panel_products)));

    int64_t least_rows = tn_value_at_size(cx, tn_mul(cx, rows, batch), 1);
    int64_t enough_rows = ROWS_TO_REREAD_WEIGHTS / (right_bytes <= 2 * (int64_t)target->l2_bytes ? 2 : 1);
    b.scales_in_task = b.scaled && b.panels->kind == TN_INT &&
                       (right_bytes <= target->l2_bytes / 4 || least_rows >= enough_rows * target->cores);
    if (b.scales_in_task) b.group_panels = likely_panels;

    /* Enough blocks to fit the cache; more while cores would idle and tasks stay worth having; a multiple of the
     * cores once there are several. */
    tn_node groups = tn_ceil_div(cx, b.panels, tn_int(cx, b.group_panels)),
            per_block = tn_max(cx, tn_mul(cx, batch, groups), one);
    tn_node worthwhile = tn_floor_div(
        cx, tn_mul(cx, tn_mul(cx, tile_products, b.row_tiles), tn_int(cx, b.group_panels)), tn_int(cx, TASK_PRODUCTS));
    bool rereads = !c->constant_right || (b.scales_in_task && right_bytes > target->l2_bytes / 4);
    tn_node wanted = tn_ceil_div(cx, tn_int(cx, (int64_t)(rereads ? 1 : TASKS_PER_CORE) * target->cores), per_block);
    if (c->constant_right && tn_value_at_size(cx, rows, 1) * row_bytes > right_bytes)
        wanted = tn_max(cx, wanted, cores);
    tn_node blocks =
        tn_max(cx, tn_ceil_div(cx, b.row_tiles, tn_int(cx, b.max_block_tiles)), tn_min(cx, wanted, worthwhile));
    tn_node even = tn_min(cx, tn_mul(cx, tn_ceil_div(cx, blocks, cores), cores), b.row_tiles);
    b.row_blocks = tn_simplify(cx, tn_select(cx, tn_le(cx, blocks, one), blocks, even));
    return b;
}
