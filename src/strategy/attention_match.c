/* Recognises attention, and gives its axes roles. */
#include "strategy/attention.h"

static bool reduces(tn_ctx *cx, tn_node expr) { return tn_collect(cx, expr, TN_REDUCE).count > 0; }

static bool is_sum_of_products(tn_node reduce) {
    return reduce->imm.i == TN_ADD && tn_reduce_value(reduce)->kind == TN_MUL && tn_dtype_equal(reduce->dtype, TN_F32);
}

/* The softmax's reductions over the outer sum's own axis, so that all three hold the same score. */
static tn_node share_key_axis(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    tn_node key = rewriter->state;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_REDUCE || node->count != 2 || node->at[1]->extent != key->extent) return node;
    if (!reduces(cx, tn_reduce_value(node))) return node;
    return tn_reduce(cx, (tn_kind)node->imm.i, tn_simplify(cx, tn_replace(cx, tn_reduce_value(node), node->at[1], key)),
                     &key, 1);
}

static bool match_softmax(tn_ctx *cx, tn_node weight, tn_attention *a) {
    weight = tn_rewrite(cx, weight, share_key_axis, (void *)a->key);
    if (weight->kind == TN_SELECT && tn_is_literal(tn_then(weight)) &&
        tn_condition(weight) == tn_ne(cx, tn_else(weight), tn_else(weight))) {
        a->instead_of_nan = tn_then(weight);
        weight = tn_else(weight);
    }
    tn_nodes reductions = tn_collect(cx, weight, TN_REDUCE);
    if (reductions.count != 3 || !is_sum_of_products(reductions.at[0])) return false;
    a->product = reductions.at[0];
    a->score = tn_reduce_value(reductions.at[1]);
    if (!tn_dtype_equal(a->score->dtype, TN_F32)) return false;
    tn_node power = TN_MATH_OF(cx, EXP, tn_sub(cx, a->score, tn_reduce(cx, TN_MAX, a->score, &a->key, 1)));
    tn_node total = tn_reduce(cx, TN_ADD, power, &a->key, 1);
    return weight == tn_div(cx, power, total) ||
           weight == tn_mul(cx, power, tn_div(cx, tn_number(cx, TN_F32, 1), total));
}

static bool assign_axes(tn_ctx *cx, tn_attention *a) {
    tn_node shared = TN_LIST_OF(cx, a->keys, a->values);
    tn_nodes own = tn_axes_in(cx, tn_axes_in(cx, a->nest.axes, a->queries, true), shared, false);
    tn_nodes channels = tn_axes_in(cx, tn_axes_in(cx, a->nest.axes, a->values, true), a->score, false);
    if (!own.count || channels.count != 1) return false;
    a->channel = channels.at[0];
    TN_EACH (axis, own)
        if (!a->query || (*axis)->extent->kind != TN_INT ||
            (a->query->extent->kind == TN_INT && (*axis)->extent->imm.i > a->query->extent->imm.i))
            a->query = *axis;
    TN_EACH (axis, a->nest.axes)
        if (*axis != a->query && *axis != a->channel) TN_PUSH(cx, a->batch, *axis);
    return true;
}

/* With fewer, most lanes are idle and scaling the keys and values is not repaid. */
tn_node tn_has_enough_queries(tn_generator *g, const tn_attention *a) {
    tn_ctx *cx = g->cx;
    tn_node enough = tn_le(cx, tn_int(cx, 32), a->query->extent);
    return tn_simplify(cx, tn_and(cx, enough, tn_le(cx, tn_int(cx, 16), a->key->extent)));
}

bool tn_match_attention(tn_generator *g, tn_nest nest, tn_attention *a) {
    tn_ctx *cx = g->cx;
    *a = (tn_attention){.nest = nest, .reduce = tn_last(tn_collect(cx, nest.value, TN_REDUCE))};
    if (!a->reduce || !is_sum_of_products(a->reduce) || a->reduce->count != 2) return false;
    tn_node outer = tn_reduce_value(a->reduce);
    int side = reduces(cx, outer->at[1]);
    a->key = a->reduce->at[1];
    a->values = outer->at[!side];
    tn_node epilogue = tn_replace(cx, nest.value, a->reduce, tn_var(cx, "sum", TN_F32));
    if (reduces(cx, TN_LIST_OF(cx, epilogue, a->values)) || !match_softmax(cx, outer->at[side], a)) return false;

    tn_node inner = tn_reduce_value(a->product);
    side = tn_contains(cx, inner->at[1], a->key);
    a->keys = inner->at[side];
    a->queries = inner->at[!side];
    a->steps = tn_reduce_axes(cx, a->product);
    tn_node depth = tn_point_count(cx, a->steps);
    if (tn_contains(cx, a->queries, a->key) || !a->steps.count || depth->kind != TN_INT || !depth->imm.i) return false;
    return assign_axes(cx, a) && a->channel->extent->kind == TN_INT && !tn_is_int(tn_has_enough_queries(g, a), 0);
}
