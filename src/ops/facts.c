#include "ops/facts.h"

enum { MAX_VALUES_TRIED = 1024 };

/* Facts are kept with what was emitted, so those learnt within a suite end with it. */
static tn_node fact_about(tn_graph *graph, const char *topic, tn_node size) {
    return tn_map_get(&graph->emitted, tn_attr(graph->cx, topic, size));
}

static void note(tn_graph *graph, const char *topic, tn_node size, tn_node value) {
    tn_remember(graph, tn_attr(graph->cx, topic, size), value);
}

static int64_t least_value(tn_graph *graph, tn_node size) {
    tn_node least = fact_about(graph, "least", size);
    return least ? least->imm.i : 0;
}

static tn_node at_value(tn_ctx *cx, tn_node expr, tn_node size, int64_t value) {
    return tn_simplify(cx, tn_replace(cx, expr, size, tn_int(cx, value)));
}

static void learn_least_value(tn_graph *graph, tn_node condition, tn_node size) {
    int64_t known = least_value(graph, size), least = known;
    while (least < known + MAX_VALUES_TRIED && tn_is_int(at_value(graph->cx, condition, size, least), 0)) least++;
    if (least > known) note(graph, "least", size, tn_int(graph->cx, least));
}

/* Sizes give way only to older ones, so replacing them ends. */
static bool can_replace(tn_ctx *cx, tn_node size, tn_node value) {
    if (size->kind != TN_VAR) return false;
    tn_nodes others = tn_collect(cx, value, TN_VAR);
    TN_EACH (other, others)
        if ((*other)->id >= size->id) return false;
    return true;
}

static tn_node replace_equals(tn_rewriter *rewriter, tn_node node) {
    tn_node equal = node->kind == TN_VAR ? fact_about(rewriter->state, "equal", node) : NULL;
    return equal ? tn_rewrite_node(rewriter, equal) : tn_rewrite_children(rewriter, node);
}

static tn_node with_equals_replaced(tn_graph *graph, tn_node expr) {
    return tn_simplify(graph->cx, tn_rewrite(graph->cx, expr, replace_equals, graph));
}

void tn_learn(tn_graph *graph, tn_node condition) {
    tn_ctx *cx = graph->cx;
    if (tn_depends_on_data(cx, condition)) return;
    condition = with_equals_replaced(graph, condition);
    for (int side = 0; side < 2 && condition->kind == TN_EQ; side++) {
        if (!can_replace(cx, condition->at[side], condition->at[!side])) continue;
        note(graph, "equal", condition->at[side], condition->at[!side]);
        return;
    }
    tn_nodes sizes = tn_collect(cx, condition, TN_VAR);
    TN_EACH (size, sizes) learn_least_value(graph, condition, *size);
}

static bool count_case(tn_ctx *cx, tn_node node, void *count) {
    (void)cx;
    tn_kind kind = node->kind;
    *(int *)count +=
        kind == TN_MIN || kind == TN_MAX || kind == TN_DIV || kind == TN_MOD || tn_has_flag(node, TN_COMPARES);
    return true;
}

/* The operations that go one way or another with the sizes. The simplifier cannot see through them. */
static int count_cases(tn_ctx *cx, tn_node expr) {
    int count = 0;
    tn_visit(cx, expr, count_case, &count);
    return count;
}

/* Simplifies `expr` as if each size were at least `margin` over its least value. */
static tn_node simplify_above(tn_graph *graph, tn_node expr, tn_nodes sizes, int margin) {
    tn_ctx *cx = graph->cx;
    tn_nodes raised = {0}, lowered = {0};
    TN_EACH (size, sizes) {
        tn_node least = tn_int(cx, least_value(graph, *size) + margin);
        TN_PUSH(cx, raised, tn_add(cx, *size, least));
        TN_PUSH(cx, lowered, tn_sub(cx, *size, least));
    }
    expr = tn_simplify(cx, tn_substitute(cx, expr, sizes.at, raised.at, sizes.count));
    return tn_simplify(cx, tn_substitute(cx, expr, sizes.at, lowered.at, sizes.count));
}

tn_node tn_refine(tn_graph *graph, tn_node expr) {
    tn_ctx *cx = graph->cx;
    if (tn_is_literal(expr) || tn_depends_on_data(cx, expr)) return expr;
    expr = with_equals_replaced(graph, expr);
    if (!count_cases(cx, expr)) return expr;
    tn_nodes sizes = tn_collect(cx, expr, TN_VAR);
    tn_node bounded = simplify_above(graph, expr, sizes, 0), usual = simplify_above(graph, expr, sizes, 1);
    if (count_cases(cx, bounded) < count_cases(cx, expr)) expr = bounded;
    if (count_cases(cx, usual) >= count_cases(cx, expr)) return expr;
    /* That form is right while no size has its least value, and often then too. */
    TN_EACH (size, sizes) {
        int64_t least = least_value(graph, *size);
        if (simplify_above(graph, at_value(cx, usual, *size, least), sizes, 0) !=
            simplify_above(graph, at_value(cx, expr, *size, least), sizes, 0))
            return expr;
    }
    return usual;
}
