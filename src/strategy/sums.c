/* The loops of a reduction into local partial results. A float32 sum stops growing accurately after some thousands of
 * terms, so a longer one moves its partial results into float64 totals as it goes. */
#include "strategy/generator.h"

enum { ACCURATE_TERMS = 1024 };

static tn_node for_each_partial(tn_ctx *cx, tn_node vector, tn_node lane, tn_node statement) {
    return tn_for(cx, TN_UNROLLED, vector, tn_for(cx, TN_VECTORIZED, lane, statement));
}

static tn_node long_sum(tn_ctx *cx, tn_node partials, int lanes, tn_nodes axes, tn_node step, tn_node after) {
    tn_node vector = tn_counter(cx, "vector", tn_static_count(partials->type) / lanes),
            lane = tn_counter(cx, "lane", lanes);
    tn_node totals = tn_flat_buffer(cx, "totals", TN_F64, tn_dim(partials, 0)), slot = tn_join(cx, vector, lane);
    tn_node total = tn_add(cx, tn_read(cx, totals, slot), tn_cast(cx, TN_F64, tn_read(cx, partials, slot)));
    tn_node move =
        TN_SEQ_OF(cx, tn_assign(cx, totals, slot, total), tn_assign(cx, partials, slot, tn_number(cx, TN_F32, 0)));

    tn_node inner = axes.at[--axes.count], term = tn_counter(cx, "term", ACCURATE_TERMS);
    tn_node run = tn_index_var(
        cx, "run", tn_simplify(cx, tn_max(cx, tn_ceil_div(cx, inner->extent, term->extent), tn_int(cx, 1))));
    tn_node terms = tn_min(cx, term->extent, tn_sub(cx, inner->extent, tn_mul(cx, run, term->extent)));
    tn_node one_run = tn_for_extent_of(cx, TN_SERIAL, term, terms, tn_replace(cx, step, inner, tn_join(cx, run, term)));
    tn_node runs = tn_for(cx, TN_SERIAL, run, TN_SEQ_OF(cx, for_each_partial(cx, vector, lane, move), one_run));
    return TN_SEQ_OF(cx, tn_alloc_buffer(cx, totals, TN_LOCAL),
                     for_each_partial(cx, vector, lane, tn_assign(cx, totals, slot, tn_number(cx, TN_F64, 0))),
                     tn_loops(cx, TN_SERIAL, axes, TN_SEQ_OF(cx, runs, after)),
                     for_each_partial(cx, vector, lane, tn_assign(cx, partials, slot, tn_cast(cx, TN_F32, total))));
}

tn_node tn_reduction_loops(tn_ctx *cx, tn_kind combine, tn_node partials, int lanes, tn_nodes axes, tn_node step,
                           tn_node after) {
    if (!axes.count) return TN_SEQ_OF(cx, step, after);
    tn_nodes outer = {axes.at, axes.count - 1, 0};
    tn_node plain = tn_loops(cx, TN_SERIAL, outer, TN_SEQ_OF(cx, tn_for(cx, TN_SERIAL, tn_last(axes), step), after));
    if (combine != TN_ADD || !tn_dtype_equal(partials->dtype, TN_F32)) return plain;
    tn_node terms = tn_mul(cx, tn_point_count(cx, outer), tn_max(cx, tn_last(axes)->extent, tn_int(cx, 1)));
    tn_node is_short = tn_le(cx, terms, tn_int(cx, ACCURATE_TERMS));
    return tn_branch(cx, is_short, plain, long_sum(cx, partials, lanes, axes, step, after));
}
