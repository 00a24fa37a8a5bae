/* Chooses the words, the inner product and the blocks. */
#include "strategy/scaled.h"

#include <math.h>

enum {
    BLOCK_STEPS = 256,
    BLOCK_WORDS = 192, /* enough to repay finishing a block, and few enough that a panel's stays in L1 */
    SHORT_BLOCK_STEPS = 64,
    FEWEST_STEPS = 16,
    FEWEST_SAVING_ROWS = 16, /* with fewer, fetching the weights takes longer than multiplying them */
    SETUP_CYCLES = 400,
};

/* Costs are in the time of a multiply-add. */
static tn_inner_product choose_inner_product(const tn_target *target, bool needs_halves) {
    bool has_adders = target->add_pipes > 0;
    /* With 16 registers a tile is too small for floats to gain: its loads take what the shared multiplications save. */
    if (target->precision == TN_PRECISION_F32)
        return has_adders && target->vector_registers >= 32 ? (tn_inner_product){TN_MUL, 3, 0.75}
                                                            : (tn_inner_product){TN_MUL, 1, 1};
    /* Without that instruction, bytes are no faster than halves. */
    if (target->has_byte_dot && target->precision == TN_PRECISION_INT8 && !needs_halves)
        return (tn_inner_product){TN_DOT_QUADS, 1, 1};
    if (target->has_byte_dot) return (tn_inner_product){TN_DOT_PAIRS, has_adders ? 3 : 1, has_adders ? 0.72 : 1};
    /* Each product then needs an addition too, and sharing every multiplication spreads the work best. */

    return (tn_inner_product){TN_DOT_PAIRS, has_adders ? 2 : 1, has_adders ? 1.15 : 1.4};
}

/* Equal blocks, and of whole vectors if a few more blocks allow it. */
static int64_t choose_words(int64_t steps, int per_word, int lanes, int64_t most) {
    int64_t total = tn_max64(1, tn_ceil_div64(steps, per_word)), fewest = tn_ceil_div64(total, most);
    for (int64_t blocks = fewest; blocks <= 2 * fewest; blocks++)
        if (steps % (blocks * per_word * lanes) == 0) return total / blocks;
    return tn_ceil_div64(total, fewest);
}

double tn_row_cycles(tn_generator *g, tn_scaled_problem problem, const tn_scaled_form *form) {
    double lanes = g->target->vector_bytes / 4.0, steps = (double)tn_likely(g->cx, problem.steps);
    double vectors = ceil((double)problem.columns / lanes), products = vectors / g->target->fma_pipes;
    if (!form) return steps * products;
    double blocks = (double)tn_likely(g->cx, form->blocks), finishing = form->per_word == 1 && form->pairs ? 5 : 2;
    double tiles = blocks * ((double)form->words * form->inner.cost + finishing) * products;
    double left = problem.staging + 2 * steps / lanes + 6 * blocks, right = 2.5 * steps * vectors;
    double once = SETUP_CYCLES / (double)tn_max64(problem.repeats, 1) + (problem.constant_right ? 0 : right);
    return tiles + left + once / (double)tn_max64(problem.rows, 1);
}

static tn_scaled_form form_with(tn_generator *g, tn_scaled_problem problem, tn_inner_product inner) {
    tn_ctx *cx = g->cx;
    bool saves = inner.round > 1, bytes = inner.kind == TN_DOT_QUADS;
    tn_scaled_form form = {inner, inner.kind == TN_MUL ? 1 : bytes ? 4 : 2, .lanes = g->target->vector_bytes / 4};
    /* Longer blocks of integers round more coarsely. */
    int64_t most =
        tn_min64(BLOCK_WORDS, (g->target->precision >= TN_PRECISION_BF16 ? 2 : 1) * BLOCK_STEPS / form.per_word);
    if (problem.may_end_early) most = 3 * SHORT_BLOCK_STEPS / 2 / form.per_word;
    form.words = problem.steps->kind == TN_INT ? choose_words(problem.steps->imm.i, form.per_word, form.lanes, most)
                                               : SHORT_BLOCK_STEPS / form.per_word;
    form.pairs = saves ? form.words / inner.round : 0;
    tn_node length = tn_int(cx, tn_block_steps(&form));
    form.blocks = tn_simplify(cx, tn_max(cx, tn_ceil_div(cx, problem.steps, length), tn_int(cx, 1)));
    /* Two halves that share a multiplication are added first. Two norms bound a block's sum, which must fit an int32.
     */
    form.peak = bytes ? INT8_MAX : saves ? INT16_MAX / 2 : INT16_MAX - 1;
    form.norm = 46000;
    return form;
}

tn_scaled_form tn_plain_form(tn_generator *g, tn_scaled_problem problem) {
    return form_with(g, problem, (tn_inner_product){TN_MUL, 1, 1});
}

tn_scaled_form tn_best_scaled_form(tn_generator *g, tn_scaled_problem problem) {
    tn_scaled_form best = form_with(g, problem, choose_inner_product(g->target, problem.needs_halves));
    if (best.per_word > 1) return best;
    tn_scaled_form plain = tn_plain_form(g, problem);
    return tn_row_cycles(g, problem, &best) < 0.95 * tn_row_cycles(g, problem, &plain) ? best : plain;
}

bool tn_choose_scaled_form(tn_generator *g, tn_scaled_problem problem, tn_scaled_form *form) {
    if (g->target->strict || tn_likely(g->cx, problem.steps) < FEWEST_STEPS) return false;
    *form = tn_best_scaled_form(g, problem);
    if (form->per_word == 1 && (!problem.constant_right || problem.rows < FEWEST_SAVING_ROWS)) return false;
    return tn_row_cycles(g, problem, form) < 0.95 * tn_row_cycles(g, problem, NULL);
}

tn_tile_problem tn_scaled_tile_problem(const tn_scaled_form *form, tn_tile_problem problem) {
    problem.steps = form->words;
    problem.row_bytes = 4 * tn_round_up64(form->words, form->lanes);
    problem.evenly_spaced_rows = problem.right_in_l1 = true;
    problem.inner = form->inner;
    return problem;
}
