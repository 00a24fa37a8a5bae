/* The generator for reductions along contiguous rows, and for what follows them on the same row: sums, softmax and
 * the norms. Each reduction is one pass over the row, in which the lanes keep partial results that are combined at
 * its end; a last pass writes the row. What is costly and needed again, like softmax's exponentials, is kept in
 * scratch between passes. */
#include "strategy/generator.h"

enum { PARTIAL_VECTORS = 4, WORTH_KEEPING = 6 };

typedef struct {
    tn_generator *g;
    int lanes;
    tn_nodes row;     /* the axes of the result that no reduction depends on */
    tn_node value;    /* the result, in terms of the passes still to come */
    tn_nodes scratch; /* allocations */
    tn_nodes passes;
} row_plan;

/* Whether the reduction runs over the row itself, and if so `*value` in terms of the row's axes. */
static bool along_row(const row_plan *plan, tn_node reduce, tn_node *value) {
    tn_ctx *cx = plan->g->cx;
    tn_nodes axes = tn_reduce_axes(cx, reduce);
    if (tn_space_of(cx, axes) != tn_space_of(cx, plan->row)) return false;
    *value = tn_simplify(cx, tn_substitute(cx, tn_reduce_value(reduce), axes.at, plan->row.at, axes.count));
    return true;
}

/* The same reductions over the row's own axes, so that what the passes share is the same node. */
static tn_node share_row_axes(tn_rewriter *rewriter, tn_node node) {
    const row_plan *plan = rewriter->state;
    tn_node value;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_REDUCE || !along_row(plan, node, &value)) return node;
    return tn_reduce(rewriter->cx, (tn_kind)node->imm.i, value, plan->row.at, plan->row.count);
}

static tn_node use_decay(tn_rewriter *rewriter, tn_node node) {
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_MATH || node->imm.i != TN_MATH_EXP || node->at[0]->kind != TN_SUB) return node;
    tn_node x = node->at[0]->at[0], greatest = node->at[0]->at[1];
    bool is_shifted = greatest->kind == TN_REDUCE && greatest->imm.i == TN_MAX && tn_reduce_value(greatest) == x;
    return is_shifted && tn_dtype_equal(x->dtype, TN_F32) ? tn_decay(rewriter->cx, node->at[0]) : node;
}

typedef struct {
    tn_node later, lane_axis, found;
} reuse_search;

static bool find_reused(tn_ctx *cx, tn_node node, void *state) {
    reuse_search *search = state;
    if (search->found || node->kind == TN_LOAD || tn_instruction_count(cx, node) < WORTH_KEEPING) return false;
    if (!tn_contains(cx, node, search->lane_axis)) return false;
    if (tn_contains(cx, search->later, node)) search->found = node;
    return node->kind != TN_IF_THEN_ELSE;
}

/* The statement that saves the costliest part of `*term` that later passes need, or NULL. */
static tn_node keep_for_later(row_plan *plan, tn_node *term) {
    tn_ctx *cx = plan->g->cx;
    if (!plan->row.count) return NULL;
    reuse_search search = {plan->value, tn_last(plan->row), NULL};
    tn_visit(cx, *term, find_reused, &search);
    if (!search.found) return NULL;
    tn_node kept = tn_flat_buffer(cx, "kept", search.found->dtype,
                                  tn_add(cx, tn_point_count(cx, plan->row), tn_int(cx, plan->lanes)));
    tn_node position = tn_simplify(cx, tn_flat_index(cx, tn_space_of(cx, plan->row), plan->row.at));
    TN_PUSH(cx, plan->scratch, tn_alloc_buffer(cx, kept, TN_TASK));
    plan->value = tn_replace(cx, plan->value, search.found, tn_read(cx, kept, position));
    *term = tn_replace(cx, *term, search.found, tn_read(cx, kept, position));
    return tn_assign(cx, kept, position, search.found);
}

typedef struct {
    tn_kind combine;
    tn_node axis, term, partials;
    tn_node save; /* or NULL */
} row_pass;

/* Takes `vectors` vectors from `start` on into the partial results. */
static tn_node take_in(row_plan *plan, const row_pass *pass, tn_node start, int vectors, bool masked) {
    tn_ctx *cx = plan->g->cx;
    tn_node vector = tn_counter(cx, "vector", vectors), lane = tn_counter(cx, "lane", plan->lanes);
    tn_node slot = tn_join(cx, vector, lane), position = tn_add(cx, start, slot),
            running = tn_read(cx, pass->partials, slot);
    tn_node active = masked ? tn_lt(cx, position, pass->axis->extent) : tn_bool(cx, true);
    tn_node next = tn_if_then_else(cx, active, tn_accumulate(cx, pass->combine, running, pass->term), running);
    /* Idle lanes are saved too, into spare room, as a load cannot take its data straight from a masked store. */
    tn_node save = pass->save;
    if (save)
        save = tn_with_child(
            cx, save, 1, tn_if_then_else(cx, active, tn_value_of(save), tn_number(cx, tn_value_of(save)->dtype, 0)));
    tn_node parts[] = {save, tn_assign(cx, pass->partials, slot, next)};
    for (int i = !save; i < 2; i++)
        parts[i] = tn_for(cx, TN_UNROLLED, vector,
                          tn_for(cx, TN_VECTORIZED, lane, tn_replace(cx, parts[i], pass->axis, position)));
    return tn_seq(cx, parts, 2);
}

static void reduce_row(row_plan *plan, tn_node reduce) {
    tn_ctx *cx = plan->g->cx;
    tn_nodes axes = tn_reduce_axes(cx, reduce);
    tn_node result = tn_var(cx, "total", reduce->dtype), extent = tn_last(axes)->extent,
            lanes = tn_int(cx, plan->lanes);
    plan->value = tn_replace(cx, plan->value, reduce, result);
    int vectors = PARTIAL_VECTORS;
    while (vectors > 1 && (int64_t)2 * vectors * plan->lanes > tn_likely(cx, extent)) vectors /= 2;
    tn_node slot = tn_counter(cx, "slot", (int64_t)vectors * plan->lanes);
    row_pass pass = {(tn_kind)reduce->imm.i, axes.at[--axes.count], tn_reduce_value(reduce),
                     tn_flat_buffer(cx, "partials", reduce->dtype, slot->extent), NULL};
    pass.save = keep_for_later(plan, &pass.term);

    tn_node group = tn_index_var(cx, "group", tn_simplify(cx, tn_floor_div(cx, extent, slot->extent)));
    tn_node done = tn_mul(cx, group->extent, slot->extent);
    tn_node rest = tn_index_var(cx, "rest", tn_simplify(cx, tn_ceil_div(cx, tn_sub(cx, extent, done), lanes)));
    tn_node whole = take_in(plan, &pass, tn_mul(cx, group, slot->extent), vectors, false);
    tn_node edge = take_in(plan, &pass, tn_add(cx, done, tn_mul(cx, rest, lanes)), 1, true);
    TN_PUSH(cx, axes, group);

    tn_node vector = tn_counter(cx, "vector", vectors), lane = tn_counter(cx, "lane", plan->lanes);
    tn_node identity = tn_literal(cx, reduce->dtype, tn_scalar_identity(pass.combine, reduce->dtype));
    tn_node clear = tn_for(cx, TN_VECTORIZED, lane, tn_assign(cx, pass.partials, tn_join(cx, vector, lane), identity));
    TN_PUSH(cx, plan->passes, tn_alloc_buffer(cx, pass.partials, TN_LOCAL));
    TN_PUSH(cx, plan->passes, tn_for(cx, TN_UNROLLED, vector, clear));
    TN_PUSH(cx, plan->passes,
            tn_reduction_loops(cx, pass.combine, pass.partials, plan->lanes, axes, whole,
                               tn_for(cx, TN_SERIAL, rest, edge)));
    tn_node total = tn_fold_partials(cx, pass.combine, pass.partials, plan->lanes, &plan->passes);
    TN_PUSH(cx, plan->passes, tn_bind(cx, result, total));
}

/* Whether lanes do better along the reduction than across the results. */
static bool suits_rows(tn_generator *g, tn_nest nest, tn_node reduce, tn_nodes outer, int lanes) {
    tn_ctx *cx = g->cx;
    tn_node load = tn_dominant_load(cx, reduce, nest.axes), along = reduce->at[reduce->count - 1],
            across = tn_last(outer);
    if (!load || tn_likely_stride(cx, load->at[1], along) != 1) return false;
    if (!across) return true;
    double across_stride = tn_likely_stride(cx, load->at[1], across);
    return across_stride > 2 && 2 * tn_likely(cx, along->extent) >= tn_min64(lanes, tn_likely(cx, across->extent));
}

tn_node tn_generate_rows(tn_generator *g, tn_nest nest) {
    tn_ctx *cx = g->cx;
    tn_nodes reductions = tn_collect(cx, nest.value, TN_REDUCE);
    tn_node all = tn_list(cx, reductions.at, reductions.count);
    tn_nodes outer = tn_axes_in(cx, nest.axes, all, true);
    row_plan plan = {.g = g, .lanes = tn_lane_count(g, nest), .row = tn_axes_in(cx, nest.axes, all, false)};
    if (!reductions.count || !suits_rows(g, nest, reductions.at[0], outer, plan.lanes)) return NULL;

    plan.value = tn_rewrite(cx, tn_rewrite(cx, nest.value, share_row_axes, &plan), use_decay, NULL);
    for (tn_nodes left; (left = tn_collect(cx, plan.value, TN_REDUCE)).count;) reduce_row(&plan, left.at[0]);
    TN_PUSH(cx, plan.passes, tn_generate_map(g, (tn_nest){plan.row, nest.buffer, nest.index, plan.value}, TN_IN_TASK));
    tn_node last_pass = tn_mul(cx, tn_point_count(cx, plan.row), tn_int(cx, 1 + tn_instruction_count(cx, plan.value)));
    tn_node work = tn_floor_div(cx, tn_add(cx, tn_work(cx, nest.value), last_pass), tn_int(cx, plan.lanes));
    work = tn_add(cx, work, tn_int(cx, (int64_t)plan.lanes * reductions.count));
    return tn_spread(cx, outer, work, tn_seq(cx, plan.scratch.at, plan.scratch.count),
                     tn_seq(cx, plan.passes.at, plan.passes.count));
}
