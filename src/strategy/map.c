/* The generator in which each lane computes one element of the result: elementwise work, stencils, transposes, and
 * reductions across rows.
 *
 * A tile is one vector along the lane axis, repeated a few times along the jam axis. The repeats hide the latency of
 * reductions, and in a stencil they are neighbouring pixels, so they share loads. */
#include "strategy/generator.h"

enum { MAX_UNROLLED_TAPS = 9, STREAMED_STRIDE = 4, MAX_TILE_INSTRUCTIONS = 128, TRANSPOSED_RUN = 128 };

typedef struct {
    tn_generator *g;
    tn_nest nest;
    tn_nodes tiled;    /* the axes that tiles are laid over */
    tn_nodes repeated; /* those that no reduction depends on, which are looped over after the reductions */
    tn_node lane_axis, jam_axis;
    int lanes, repeats;
    tn_nodes transposed; /* loads that are contiguous along the jam axis and not along the lanes */
} map_plan;

/* One tile's own variables, and its place. */
typedef struct {
    const map_plan *plan;
    tn_node repeat, lane;
    tn_node from[2], to[2]; /* the lane and jam axes, and their values */
    tn_node active;         /* whether a lane is inside the lane axis */
} tile;

static tn_node for_each_lane(const tile *t, tn_node statement) {
    tn_ctx *cx = t->plan->g->cx;
    statement = tn_if(cx, t->active, tn_substitute(cx, statement, t->from, t->to, 2), NULL);
    return tn_for(cx, TN_UNROLLED, t->repeat, tn_for(cx, TN_VECTORIZED, t->lane, statement));
}

static tn_node tile_buffer(const tile *t, const char *name, tn_dtype type, tn_nodes *statements) {
    tn_ctx *cx = t->plan->g->cx;
    tn_node buffer = tn_flat_buffer(cx, name, type, tn_mul(cx, t->repeat->extent, t->lane->extent));
    TN_PUSH(cx, *statements, tn_alloc_buffer(cx, buffer, TN_LOCAL));
    return buffer;
}

/* Emits a reduction, and returns its result. Idle lanes are updated too, which keeps the sums in registers. */
static tn_node reduce_in_lanes(const tile *t, tn_node reduce, tn_nodes *statements) {
    tn_ctx *cx = t->plan->g->cx;
    tn_kind combine = (tn_kind)reduce->imm.i;
    tn_node sums = tile_buffer(t, "sums", reduce->dtype, statements), slot = tn_join(cx, t->repeat, t->lane);
    tn_node running = tn_read(cx, sums, slot),
            identity = tn_literal(cx, reduce->dtype, tn_scalar_identity(combine, reduce->dtype));
    tile whole = *t;
    whole.active = tn_bool(cx, true);
    TN_PUSH(cx, *statements, for_each_lane(&whole, tn_assign(cx, sums, slot, identity)));
    tn_node next =
        tn_if_then_else(cx, t->active, tn_accumulate(cx, combine, running, tn_reduce_value(reduce)), running);
    tn_node step = for_each_lane(&whole, tn_assign(cx, sums, slot, next));
    tn_nodes axes = tn_reduce_axes(cx, reduce);
    for (int64_t taps = 1; axes.count && tn_last(axes)->extent->kind == TN_INT; axes.count--) {
        taps *= tn_last(axes)->extent->imm.i;
        if (taps > MAX_UNROLLED_TAPS) break;
        step = tn_for(cx, TN_UNROLLED, tn_last(axes), step);
    }
    TN_PUSH(cx, *statements, tn_reduction_loops(cx, combine, sums, t->plan->lanes, axes, step, NULL));
    return running;
}

static tn_node read_transposed(const tile *t, tn_node load, tn_nodes *statements) {
    tn_ctx *cx = t->plan->g->cx;
    tn_node square = tile_buffer(t, "square", load->dtype, statements), zeros[] = {tn_int(cx, 0), tn_int(cx, 0)};
    tn_node start = tn_substitute(cx, load->at[1], t->from, t->to, 2);
    start = tn_substitute(cx, start, (tn_node[]){t->repeat, t->lane}, zeros, 2);
    tn_node stride = tn_stride(cx, load->at[1], t->plan->lane_axis);
    TN_PUSH(cx, *statements, tn_transpose_square(cx, square, tn_buffer_of(load), start, stride, t->plan->lanes));
    return tn_read(cx, square, tn_join(cx, t->repeat, t->lane));
}

static tn_node emit_tile(const map_plan *plan, tn_node lane_start, tn_node jam_start, int repeats, bool masked) {
    tn_ctx *cx = plan->g->cx;
    tile t = {plan, tn_counter(cx, "repeat", repeats), tn_counter(cx, "lane", plan->lanes),
              .from = {plan->jam_axis, plan->lane_axis}};
    bool along_lanes = plan->jam_axis == plan->lane_axis;
    t.to[1] = tn_add(cx, lane_start, along_lanes ? tn_join(cx, t.repeat, t.lane) : t.lane);
    t.to[0] = along_lanes ? t.to[1] : tn_add(cx, jam_start, t.repeat);
    t.active = masked ? tn_simplify(cx, tn_lt(cx, t.to[1], plan->lane_axis->extent)) : tn_bool(cx, true);

    tn_nodes statements = {0};
    tn_node value = plan->nest.value;
    for (int i = 0; !masked && repeats == plan->lanes && i < plan->transposed.count; i++)
        value = tn_replace(cx, value, plan->transposed.at[i], read_transposed(&t, plan->transposed.at[i], &statements));
    for (tn_nodes left; (left = tn_collect(cx, value, TN_REDUCE)).count;)
        value = tn_replace(cx, value, left.at[0], reduce_in_lanes(&t, left.at[0], &statements));
    tn_node store = for_each_lane(&t, tn_assign(cx, plan->nest.buffer, plan->nest.index, value));
    TN_PUSH(cx, statements, tn_loops(cx, TN_SERIAL, plan->repeated, store));
    return tn_seq(cx, statements.at, statements.count);
}

/* Where the last of the runs of `size` that cover `axis` starts at `start`, it may instead end with the axis and repeat
 * a little of the work. NULL if the axis may be shorter than one run. */
static tn_node moved_back(tn_ctx *cx, tn_node start, tn_node size, tn_node axis) {
    if (!tn_prove(cx, tn_le(cx, size, axis->extent))) return NULL;
    return tn_prove_equal(cx, tn_floor_mod(cx, axis->extent, size), tn_int(cx, 0))
               ? start
               : tn_min(cx, start, tn_sub(cx, axis->extent, size));
}

/* One vector at the end of the lane axis. Masks cost much on some processors, so it avoids them there if it can. */
static tn_node emit_last_vector(const map_plan *plan, tn_node lane_start, tn_node jam_start, int repeats) {
    tn_ctx *cx = plan->g->cx;
    tn_node lanes = tn_int(cx, plan->lanes), extent = plan->lane_axis->extent;
    tn_node masked = emit_tile(plan, lane_start, jam_start, repeats, true);
    if (plan->g->target->has_masks || (extent->kind != TN_INT && tn_likely(cx, extent) < plan->lanes)) return masked;
    tn_node back = moved_back(cx, lane_start, lanes, plan->lane_axis);
    if (!back) back = tn_max(cx, tn_min(cx, lane_start, tn_sub(cx, extent, lanes)), tn_int(cx, 0));
    return tn_branch(cx, tn_le(cx, lanes, extent), emit_tile(plan, back, jam_start, repeats, false), masked);
}

/* A whole tile where one fits, and otherwise what is left of it, one vector at a time. */
static tn_node emit_tile_or_edge(const map_plan *plan, tn_node lane_tile, tn_node jam_tile) {
    tn_ctx *cx = plan->g->cx;
    bool along_lanes = plan->jam_axis == plan->lane_axis;
    tn_node lanes = tn_int(cx, plan->lanes), repeats = tn_int(cx, plan->repeats);
    tn_node width = along_lanes ? tn_mul(cx, lanes, repeats) : lanes;
    tn_node lane_start = tn_mul(cx, lane_tile, width), jam_start = tn_mul(cx, jam_tile, repeats);
    if (plan->transposed.count) {
        tn_node across = moved_back(cx, lane_start, lanes, plan->lane_axis),
                down = moved_back(cx, jam_start, repeats, plan->jam_axis);
        if (across && down) return emit_tile(plan, across, down, plan->repeats, false);
    }
    tn_node lanes_left = tn_sub(cx, plan->lane_axis->extent, lane_start);
    tn_node repeats_left =
        along_lanes ? tn_ceil_div(cx, lanes_left, lanes) : tn_sub(cx, plan->jam_axis->extent, jam_start);

    tn_node rest = tn_counter(cx, "rest", plan->repeats);
    tn_node edge = emit_last_vector(plan, along_lanes ? tn_add(cx, lane_start, tn_mul(cx, rest, lanes)) : lane_start,
                                    tn_add(cx, jam_start, rest), 1);
    edge = tn_for_extent_of(cx, TN_SERIAL, rest, tn_simplify(cx, tn_min(cx, repeats_left, repeats)), edge);
    tn_node lanes_fit = tn_le(cx, width, lanes_left),
            whole = emit_tile(plan, lane_start, jam_start, plan->repeats, false);
    if (along_lanes) return tn_branch(cx, lanes_fit, whole, edge);
    tn_node repeats_fit = tn_le(cx, repeats, repeats_left);
    if (plan->transposed.count) return tn_branch(cx, tn_and(cx, lanes_fit, repeats_fit), whole, edge);
    tn_node narrow = emit_last_vector(plan, lane_start, jam_start, plan->repeats);
    return tn_branch(cx, repeats_fit, tn_branch(cx, lanes_fit, whole, narrow), edge);
}

/* The most repeats up to `limit` that divide `count`, unless that would leave too few. */
static int fitting_repeats(int64_t count, int limit) {
    for (int repeats = limit; 2 * repeats > limit; repeats--)
        if (count % repeats == 0) return repeats;
    return (int)tn_max64(1, tn_min64(count, limit));
}

/* The axis along which a reduction's window slides, so that neighbours read some of the same elements. */
static tn_node window_axis(const map_plan *plan, tn_node reduce) {
    tn_ctx *cx = plan->g->cx;
    tn_node load = tn_dominant_load(cx, reduce, plan->tiled), tap = reduce->at[reduce->count - 1];
    if (!load || plan->tiled.count < 2 || tn_last(plan->tiled) != plan->lane_axis) return NULL;
    tn_node axis = plan->tiled.at[plan->tiled.count - 2];
    double reach = tn_likely_stride(cx, load->at[1], tap) * (double)tn_likely(cx, tap->extent);
    return tn_likely_stride(cx, load->at[1], axis) < reach ? axis : NULL;
}

static bool jumps_between_lanes(tn_ctx *cx, tn_node load, tn_node lane_axis) {
    tn_node stride = tn_stride(cx, load->at[1], lane_axis);
    return stride && (stride->kind != TN_INT || stride->imm.i > STREAMED_STRIDE);
}

static void find_transposes(map_plan *plan) {
    tn_ctx *cx = plan->g->cx;
    tn_nodes loads = tn_unconditional_loads(cx, plan->nest.value);
    TN_EACH (load, loads) {
        if (!jumps_between_lanes(cx, *load, plan->lane_axis)) continue;
        TN_EACH (axis, plan->tiled) {
            bool contiguous = tn_stride(cx, (*load)->at[1], *axis) == tn_int(cx, 1);
            if (!contiguous || tn_likely(cx, (*axis)->extent) < plan->lanes) continue;
            if (plan->transposed.count && *axis != plan->jam_axis) continue;
            plan->jam_axis = *axis;
            plan->repeats = plan->lanes;
            TN_PUSH(cx, plan->transposed, *load);
        }
    }
}

static void choose_tile(map_plan *plan, tn_nodes reductions) {
    tn_ctx *cx = plan->g->cx;
    const tn_target *target = plan->g->target;
    tn_node extent = plan->lane_axis->extent;
    plan->lanes = tn_lane_count(plan->g, plan->nest);
    while (extent->kind == TN_INT && plan->lanes / 2 >= tn_max64(extent->imm.i, 1)) plan->lanes /= 2;
    int wanted =
        reductions.count
            ? target->fma_pipes * target->fma_latency
            : (int)tn_max64(1, tn_min64(4, MAX_TILE_INSTRUCTIONS / (1 + tn_instruction_count(cx, plan->nest.value))));
    tn_node window = reductions.count ? window_axis(plan, reductions.at[0]) : NULL;
    plan->jam_axis = window ? window : plan->lane_axis;
    plan->repeats =
        fitting_repeats(window ? tn_likely(cx, window->extent) : tn_likely(cx, extent) / plan->lanes, wanted);
    if (tn_likely(cx, extent) < plan->lanes && !window) plan->repeats = 1;
    if (!reductions.count && plan->lanes > 1) find_transposes(plan);
}

/* A transposition goes block by block, so that both sides use up each cache line, and several in a row. Within a
 * block it follows the side whose lines lie further apart. Replaces the two tile loops among `loops`. */
static tn_node in_blocks(const map_plan *plan, tn_nodes *loops, tn_node lane_tile, tn_node jam_tile, tn_node body,
                         tn_node *work) {
    tn_ctx *cx = plan->g->cx;
    bool follows_loads = tn_likely_stride(cx, plan->transposed.at[0]->at[1], plan->lane_axis) >
                         tn_likely_stride(cx, plan->nest.index, plan->jam_axis);
    tn_node tiles[] = {follows_loads ? jam_tile : lane_tile, follows_loads ? lane_tile : jam_tile};
    tn_nodes outer = {0};
    TN_EACH (loop, *loops)
        if (*loop != lane_tile && *loop != jam_tile) TN_PUSH(cx, outer, *loop);
    for (int i = 0; i < 2; i++) {
        tn_node within = tn_counter(cx, "within", TRANSPOSED_RUN / plan->lanes);
        tn_node block = tn_index_var(cx, "block", tn_simplify(cx, tn_ceil_div(cx, tiles[i]->extent, within->extent)));
        tn_node count = tn_min(cx, within->extent, tn_sub(cx, tiles[i]->extent, tn_mul(cx, block, within->extent)));
        body = tn_for_extent_of(cx, TN_SERIAL, within, tn_simplify(cx, count),
                                TN_SEQ_OF(cx, tn_bind(cx, tiles[i], tn_join(cx, block, within)), body));
        *work = tn_mul(cx, *work, tn_min(cx, within->extent, tiles[i]->extent));
        TN_PUSH(cx, outer, block);
    }
    *loops = outer;
    return body;
}

tn_node tn_generate_map(tn_generator *g, tn_nest nest, tn_threading threading) {
    tn_ctx *cx = g->cx;
    map_plan plan = {.g = g, .nest = nest, .tiled = nest.axes};
    tn_nodes reductions = tn_collect(cx, nest.value, TN_REDUCE);
    if (reductions.count) {
        tn_node all = tn_list(cx, reductions.at, reductions.count);
        plan.tiled = tn_axes_in(cx, nest.axes, all, true);
        plan.repeated = tn_axes_in(cx, nest.axes, all, false);
    }
    if (!plan.tiled.count) TN_PUSH(cx, plan.tiled, tn_counter(cx, "only", 1));
    plan.lane_axis = tn_last(plan.tiled);
    plan.nest.value = tn_pack_strided_constants(g, nest, plan.lane_axis);
    choose_tile(&plan, reductions);

    tn_nodes loops = {0};
    tn_node lane_tile = NULL, jam_tile = NULL;
    TN_EACH (axis, plan.tiled) {
        int64_t size =
            (int64_t)(*axis == plan.lane_axis ? plan.lanes : 1) * (*axis == plan.jam_axis ? plan.repeats : 1);
        tn_node loop = *axis;
        if (*axis == plan.lane_axis || *axis == plan.jam_axis)
            loop = tn_index_var(cx, loop->name, tn_simplify(cx, tn_ceil_div(cx, loop->extent, tn_int(cx, size))));
        if (*axis == plan.lane_axis) lane_tile = loop;
        if (*axis == plan.jam_axis) jam_tile = loop;
        TN_PUSH(cx, loops, loop);
    }
    tn_node body = emit_tile_or_edge(&plan, lane_tile, jam_tile);
    tn_node work =
        tn_mul(cx, tn_add(cx, tn_work(cx, nest.value), tn_point_count(cx, plan.repeated)), tn_int(cx, plan.repeats));
    if (plan.transposed.count) body = in_blocks(&plan, &loops, lane_tile, jam_tile, body, &work);
    return threading == TN_IN_TASK ? tn_loops(cx, TN_SERIAL, loops, body) : tn_spread(cx, loops, work, NULL, body);
}
