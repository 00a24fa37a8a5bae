/* Recognises windows that suit Winograd's method, and chooses between its forms and the plain sum. */
#include "strategy/winograd.h"

#include <math.h>

enum {
    BLOCK_PATCHES = 30, /* enough that each weight fetched is used a few dozen times */
    MIN_CHANNELS = 16,
    TRANSFORM_CYCLES = 5,      /* for each vector of a transformed patch */
    DRAM_BYTES_PER_CYCLE = 11, /* for all the cores together */
    SMALL_IMAGE = 16,          /* what a symbolic height or width is taken for, as the weights cost most there */
};

/* The row axis along which the data moves just as it does along `tap`. */
static tn_node sliding_axis(tn_ctx *cx, const tn_contraction *c, tn_node tap) {
    tn_node stride = tn_is_int(tap->extent, TN_WINOGRAD_TAPS) ? tn_stride(cx, c->left->at[1], tap) : NULL;
    TN_EACH (row, c->rows)
        if (stride && tn_stride(cx, c->left->at[1], *row) == stride) return *row;
    return NULL;
}

static bool match_window(tn_generator *g, tn_nest nest, tn_winograd *w) {
    tn_ctx *cx = g->cx;
    const tn_contraction *c = &w->c;
    if (!tn_assign_roles(g, nest, &w->c) || !c->constant_right || c->left->kind != TN_LOAD) return false;
    if (!tn_dtype_equal(c->reduce->dtype, TN_F32) || c->steps.count != 3 ||
        tn_axes_in(cx, c->batch, c->reduce, true).count)
        return false;
    int windows = 0;
    TN_EACH (step, c->steps) {
        tn_node place = windows < 2 ? sliding_axis(cx, c, *step) : NULL;
        if (!place) {
            w->channel = *step;
            continue;
        }
        w->places[windows] = place;
        w->taps[windows++] = *step;
    }
    return windows == 2 && w->places[0] != w->places[1] && w->channel->extent->imm.i >= MIN_CHANNELS &&
           tn_stride(cx, c->left->at[1], w->channel) == tn_int(cx, 1);
}

/* In one image. */
static double likely_patches(tn_ctx *cx, const tn_winograd *w, int side) {
    double count = 1;
    TN_EACH (row, w->c.rows) {
        bool slides = *row == w->places[0] || *row == w->places[1];
        int64_t extent = tn_value_at_size(cx, (*row)->extent, slides ? SMALL_IMAGE : 1);
        count *= (double)tn_ceil_div64(tn_max64(extent, 1), slides ? side : 1);
    }
    return count;
}

/* Of one matrix product for each position in a patch, and of the transforms; or of the plain sum if there is no form.
 * Chooses whether to scale the operands. */
static double likely_cycles(tn_generator *g, tn_winograd *w) {
    tn_ctx *cx = g->cx;
    const tn_target *target = g->target;
    double lanes = target->vector_bytes / 4.0, patches = likely_patches(cx, w, w->form ? w->form->results : 1);
    tn_scaled_problem problem = {w->form ? w->channel->extent : tn_point_count(cx, w->c.steps), (int64_t)patches,
                                 w->c.column->extent->imm.i, .constant_right = true};
    double steps = (double)problem.steps->imm.i, columns = (double)problem.columns;
    double positions = w->form ? w->form->span * w->form->span : 1;
    problem.staging = w->form ? 0 : 1.5 * steps / lanes;
    problem.repeats = (int64_t)positions;
    problem.needs_halves = w->form;
    w->scaled = tn_choose_scaled_form(g, problem, &w->scaling);
    double each = tn_row_cycles(g, problem, w->scaled ? &w->scaling : NULL);
    if (w->form) each += TRANSFORM_CYCLES * (steps + columns) / lanes;
    double weight_bytes = positions * steps * columns * 4 / (w->scaled ? w->scaling.per_word : 1);
    return fmax(patches * positions * each / target->cores, weight_bytes / DRAM_BYTES_PER_CYCLE);
}

static bool choose_form(tn_generator *g, tn_winograd *best) {
    tn_winograd trial = *best;
    double fewest = 0.8 * likely_cycles(g, &trial);
    for (int i = 0; i < TN_COUNT(tn_winograd_forms); i++) {
        trial.form = &tn_winograd_forms[i];
        double cycles = likely_cycles(g, &trial);
        if (cycles < fewest) *best = trial, fewest = cycles;
    }
    return best->form;
}

/* One block, or a multiple of the cores, with at most `most` patches in each. */
static tn_node count_blocks(const tn_generator *g, tn_node patches, int64_t most) {
    tn_ctx *cx = g->cx;
    tn_node blocks = tn_ceil_div(cx, patches, tn_int(cx, most)), cores = tn_int(cx, g->target->cores);
    return tn_simplify(
        cx, tn_select(cx, tn_le(cx, blocks, tn_int(cx, 1)), blocks, tn_mul(cx, tn_ceil_div(cx, blocks, cores), cores)));
}

static void cut_into_tasks(const tn_generator *g, tn_winograd *w) {
    tn_ctx *cx = g->cx;
    TN_EACH (row, w->c.rows)
        if (*row != w->places[0] && *row != w->places[1]) TN_PUSH(cx, w->patches, *row);
    for (int i = 0; i < 2; i++) {
        tn_node count = tn_simplify(cx, tn_ceil_div(cx, w->places[i]->extent, tn_int(cx, w->form->results)));
        TN_PUSH(cx, w->patches, tn_index_var(cx, "patch", count));
    }
    int64_t channels = w->channel->extent->imm.i, likely = (int64_t)likely_patches(cx, w, w->form->results);
    int64_t rows = tn_ceil_div64(likely, count_blocks(g, tn_int(cx, likely), BLOCK_PATCHES)->imm.i);
    tn_tile_problem problem = {.rows = rows,
                               .columns = w->c.column->extent->imm.i,
                               .steps = channels,
                               .row_bytes = 4 * channels,
                               .evenly_spaced_rows = true,
                               .last_rows = TN_PADDED_TILE,
                               .inner = {TN_MUL, 1, 1},
                               .lanes = g->target->vector_bytes / 4};
    w->shape = tn_choose_tile(g->target, w->scaled ? tn_scaled_tile_problem(&w->scaling, problem) : problem);
    w->block_patches = tn_round_up64(BLOCK_PATCHES, w->shape.rows);
    w->blocks = count_blocks(g, tn_point_count(cx, w->patches), BLOCK_PATCHES);
    w->panels = tn_ceil_div(cx, w->c.column->extent, tn_int(cx, tn_tile_width(w->shape)));
    /* Each group transforms its block again, so there are only as many as keep the cores busy. */
    w->groups = tn_simplify(
        cx, tn_min(cx, w->panels, tn_ceil_div(cx, tn_int(cx, g->target->cores), tn_max(cx, w->blocks, tn_int(cx, 1)))));
}

bool tn_plan_winograd(tn_generator *g, tn_nest nest, tn_winograd *w) {
    *w = (tn_winograd){0};
    if (g->target->strict || !match_window(g, nest, w) || !choose_form(g, w)) return false;
    cut_into_tasks(g, w);
    return true;
}
