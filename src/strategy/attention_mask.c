/* Finds the last keys that a mask hides from a whole panel of queries, whatever form the mask has and even if it comes
 * at run time. The operands' largest elements bound each product, the score is evaluated at both bounds, and a key is
 * hidden if even so it falls far enough below the first key's. Nothing is hidden beside a NaN or an infinity. */
#include "strategy/attention.h"

static bool is_monotonic(tn_ctx *cx, tn_node score, tn_node product) {
    if (score == product || !tn_contains(cx, score, product)) return true;
    if (score->kind == TN_SELECT)
        return !tn_contains(cx, tn_condition(score), product) && is_monotonic(cx, tn_then(score), product) &&
               is_monotonic(cx, tn_else(score), product);
    if (score->kind == TN_MATH) return score->imm.i == TN_MATH_TANH && is_monotonic(cx, score->at[0], product);
    bool scales = score->kind == TN_ADD || score->kind == TN_SUB || score->kind == TN_MUL || score->kind == TN_MAX;
    if (!scales && score->kind != TN_DIV) return false;
    int side = tn_contains(cx, score->at[1], product);
    return (scales || !side) && !tn_contains(cx, score->at[!side], product) &&
           is_monotonic(cx, score->at[side], product);
}

bool tn_may_hide_keys(tn_ctx *cx, const tn_attention *a) {
    tn_node mask = tn_replace(cx, a->score, a->product, tn_var(cx, "product", TN_F32));
    return tn_contains(cx, mask, a->key) && is_monotonic(cx, a->score, a->product);
}

/* Adds statements to `code`, and returns the load of the largest magnitude of `value` over the keys and `axes`. */
static tn_node largest(tn_generator *g, tn_node key, tn_nodes axes, tn_node value, tn_nodes *code) {
    tn_ctx *cx = g->cx;
    tn_node each = tn_index_var(cx, "each", tn_point_count(cx, axes)), zero = tn_int(cx, 0);
    tn_node peaks = tn_flat_buffer(cx, "peaks", TN_I32, each->extent),
            peak = tn_flat_buffer(cx, "peak", TN_I32, tn_int(cx, 1));
    tn_nest across = {axes, peaks, tn_flat_index(cx, tn_space_of(cx, axes), axes.at),
                      tn_reduce(cx, TN_MAX, tn_magnitude_bits(cx, value), &key, 1)};
    tn_node so_far = tn_read(cx, peak, zero);
    TN_PUSH(cx, *code, tn_alloc_buffer(cx, peaks, TN_TASK));
    TN_PUSH(cx, *code, tn_alloc_buffer(cx, peak, TN_LOCAL));
    TN_PUSH(cx, *code, tn_generate_map(g, tn_normalise(cx, across), TN_IN_TASK));
    TN_PUSH(cx, *code, tn_put(cx, so_far, tn_number(cx, TN_I32, 0)));
    TN_PUSH(cx, *code, tn_for(cx, TN_SERIAL, each, tn_put(cx, so_far, tn_max(cx, so_far, tn_read(cx, peaks, each)))));
    return tn_reinterpret(cx, TN_F32, so_far);
}

tn_node tn_bound_keys(tn_generator *g, const tn_attention *a, tn_node target) {
    tn_ctx *cx = g->cx;
    tn_nodes code = {0};
    tn_node keys = largest(g, a->key, a->steps, a->keys, &code);
    tn_node values = largest(g, a->key, (tn_nodes){(tn_node *)&a->channel, 1, 0}, a->values, &code);
    TN_PUSH(cx, code,
            tn_put(cx, target, TN_MATH_OF(cx, FMA, tn_add(cx, keys, values), tn_number(cx, TN_F32, 0), keys)));
    return tn_seq(cx, code.at, code.count);
}

static tn_node score_at(tn_ctx *cx, const tn_attention *a, tn_query_panel panel, tn_node key, tn_node product) {
    return tn_substitute(cx, panel.score, (tn_node[]){a->product, a->key}, TN_NODES_OF(product, key));
}

tn_node tn_count_visible_keys(tn_ctx *cx, const tn_attention *a, tn_query_panel panel, tn_nodes *code) {
    const tn_tile *tile = panel.tile;
    tn_node zero = tn_int(cx, 0), one = tn_int(cx, 1), step = tn_index_var(cx, "step", tn_point_count(cx, a->steps));
    tn_node high = tn_new_line(cx, tile, "bounds", tn_number(cx, TN_F32, 0), code),
            low = tn_sub(cx, tn_number(cx, TN_F32, 0), high);
    tn_node query =
        tn_read(cx, panel.queries, tn_add(cx, tn_mul(cx, step, tn_int(cx, tn_tile_width(tile->shape))), tile->column));
    tn_node term = tn_mul(cx, TN_MATH_OF(cx, FABS, query), panel.key_bound);
    /* Twice the bound, for what rounding may add. */
    TN_PUSH(
        cx, *code,
        tn_for(cx, TN_SERIAL, step,
               tn_across_row(cx, tile, tn_put(cx, high, TN_MATH_OF(cx, FMA, term, tn_number(cx, TN_F32, 2), high)))));
    tn_node first = tn_min(cx, score_at(cx, a, panel, zero, low), score_at(cx, a, panel, zero, high));
    tn_node margin = TN_MATH_OF(cx, FMA, high, tn_number(cx, TN_F32, 0), tn_number(cx, TN_F32, TN_LEAST_EXPONENT));
    tn_node floor = tn_new_line(cx, tile, "floors", tn_add(cx, first, margin), code);

    tn_node state = tn_flat_buffer(cx, "state", TN_I64, tn_int(cx, 2)), count = tn_read(cx, state, zero),
            searching = tn_read(cx, state, one);
    tn_node last = tn_index_var(cx, "last", a->key->extent);
    tn_node hidden = tn_and(cx, tn_lt(cx, score_at(cx, a, panel, last, low), floor),
                            tn_lt(cx, score_at(cx, a, panel, last, high), floor));
    tn_nodes body = {0};
    TN_PUSH(cx, body, tn_bind(cx, last, tn_sub(cx, count, one)));
    tn_node verdicts = tn_new_line(cx, tile, "hidden", tn_cast(cx, TN_I32, hidden), &body);
    tn_node from_all =
        tn_cast(cx, TN_I64, tn_fold_partials(cx, TN_AND, tn_buffer_of(verdicts), tile->shape.lanes, &body));
    TN_PUSH(cx, body, tn_put(cx, searching, tn_min(cx, from_all, last)));
    TN_PUSH(cx, body, tn_put(cx, count, tn_sub(cx, count, searching)));

    tn_node visible = tn_index_var(cx, "visible", tn_add(cx, a->key->extent, one));
    TN_PUSH(cx, *code, tn_alloc_buffer(cx, state, TN_LOCAL));
    TN_PUSH(cx, *code, TN_SEQ_OF(cx, tn_put(cx, count, a->key->extent), tn_put(cx, searching, one)));
    TN_PUSH(cx, *code, tn_while(cx, tn_ne(cx, searching, zero), tn_seq(cx, body.at, body.count)));
    TN_PUSH(cx, *code, tn_bind(cx, visible, count));
    return visible;
}
