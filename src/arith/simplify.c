#include "arith/poly.h"

enum { TYPICAL_SIZE = 64, LARGE_SIZE = 4096 };

static bool is_index(tn_node node) { return !tn_is_tensor(node) && tn_dtype_equal(node->dtype, TN_I64); }

/* Whether a + gap <= b, for a gap of 0 or 1. */
static bool always_below(tn_ctx *cx, tn_node a, tn_node b, int gap) {
    int64_t high = tn_bounds(cx, a).high, low = tn_bounds(cx, b).low;
    if (high < low || (high == low && !gap)) return true;
    return tn_poly_nonnegative(cx, tn_poly_offset(cx, tn_poly_sub(cx, tn_poly_of(cx, b), tn_poly_of(cx, a)), -gap));
}

static tn_node in_order(tn_ctx *cx, tn_node e) {
    tn_node a = e->at[0], b = e->at[1];
    bool swap = b->kind != TN_INT && (a->kind == TN_INT || a->id > b->id);
    return swap ? tn_binary(cx, e->kind, b, a) : e;
}

/* Comparisons are decided or left alone: moving terms across one could overflow where it compares data. */
static tn_node simplify_comparison(tn_ctx *cx, tn_node e) {
    tn_node a = e->at[0], b = e->at[1];
    if (e->kind == TN_LT || e->kind == TN_LE) {
        bool strict = e->kind == TN_LT;
        if (always_below(cx, a, b, strict)) return tn_bool(cx, true);
        return always_below(cx, b, a, !strict) ? tn_bool(cx, false) : e;
    }
    if (a == b || always_below(cx, a, b, 1) || always_below(cx, b, a, 1))
        return tn_bool(cx, (a == b) == (e->kind == TN_EQ));
    return in_order(cx, e);
}

static tn_node simplify_extremum(tn_ctx *cx, tn_node e) {
    if (always_below(cx, e->at[0], e->at[1], 0)) return e->at[e->kind == TN_MAX];
    if (always_below(cx, e->at[1], e->at[0], 0)) return e->at[e->kind == TN_MIN];
    return in_order(cx, e);
}

static tn_node simplify_division(tn_ctx *cx, tn_node e) {
    tn_poly a = tn_poly_of(cx, e->at[0]), b = tn_poly_of(cx, e->at[1]);
    bool truncates = e->kind == TN_DIV || e->kind == TN_MOD;
    if (truncates && !(tn_poly_nonnegative(cx, a) && tn_poly_nonnegative(cx, b))) return e;
    tn_division both = tn_poly_floor_divide(cx, a, b);
    tn_poly result = e->kind == TN_DIV || e->kind == TN_FLOOR_DIV ? both.quotient : both.remainder;
    return result.spoiled ? e : tn_poly_node(cx, result);
}

/* select(a == b, a, b) is b whichever way it goes, and so on. */
static tn_node simplify_select(tn_node e) {
    tn_node test = tn_condition(e);
    if (test->kind != TN_EQ && test->kind != TN_NE) return e;
    bool compares_sides = (test->at[0] == tn_then(e) && test->at[1] == tn_else(e)) ||
                          (test->at[1] == tn_then(e) && test->at[0] == tn_else(e));
    return !compares_sides ? e : test->kind == TN_EQ ? tn_else(e) : tn_then(e);
}

static tn_node negate_comparison(tn_ctx *cx, tn_node test) {
    if (test->kind == TN_EQ || test->kind == TN_NE)
        return tn_binary(cx, test->kind == TN_EQ ? TN_NE : TN_EQ, test->at[0], test->at[1]);
    return tn_binary(cx, test->kind == TN_LT ? TN_LE : TN_LT, test->at[1], test->at[0]);
}

static bool compares_indices(tn_node e) { return tn_has_flag(e, TN_COMPARES) && is_index(e->at[0]); }

/* For a node whose children are simplified. */
static tn_node simplify_root(tn_ctx *cx, tn_node e) {
    if (compares_indices(e)) return simplify_comparison(cx, e);
    if (e->kind == TN_NOT && compares_indices(e->at[0])) return negate_comparison(cx, e->at[0]);
    if ((e->kind == TN_AND || e->kind == TN_OR) && e->at[0] == e->at[1]) return e->at[0];
    if (!tn_has_flag(e, TN_EXPR) || !is_index(e)) return e;
    switch (e->kind) {
    case TN_VAR: return e->extent && tn_is_int(e->extent, 1) ? tn_int(cx, 0) : e;
    case TN_ADD:
    case TN_SUB:
    case TN_MUL: return tn_poly_node(cx, tn_poly_recombine(cx, tn_poly_of(cx, e)));
    case TN_DIV:
    case TN_MOD:
    case TN_FLOOR_DIV:
    case TN_FLOOR_MOD: return simplify_division(cx, e);
    case TN_MIN:
    case TN_MAX: return simplify_extremum(cx, e);
    case TN_SELECT: return simplify_select(e);
    default: return e;
    }
}

static bool is_binder(tn_node node, int position) {
    if (node->kind == TN_REDUCE) return position > 0;
    return position == 0 && tn_kinds[node->kind].children[0] == 'v';
}

tn_node tn_simplify(tn_ctx *cx, tn_node node) {
    if (!node) return NULL;
    if (*tn_simplest_slot(node)) return *tn_simplest_slot(node);
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_node *children = TN_SCRATCH(cx, tn_node, (size_t)node->count);
    for (int i = 0; i < node->count; i++) children[i] = is_binder(node, i) ? node->at[i] : tn_simplify(cx, node->at[i]);
    tn_node result = simplify_root(cx, tn_rebuild(cx, node, children));
    tn_arena_rewind(&cx->scratch, mark);
    return *tn_simplest_slot(node) = *tn_simplest_slot(result) = result;
}

bool tn_prove(tn_ctx *cx, tn_node condition) { return tn_is_int(tn_simplify(cx, condition), 1); }

bool tn_prove_equal(tn_ctx *cx, tn_node a, tn_node b) { return a == b || tn_simplify(cx, a) == tn_simplify(cx, b); }

static bool mentions(tn_ctx *cx, tn_poly p, tn_node var) {
    TN_EACH (term, p)
        for (int i = 0; i < term->degree; i++)
            if (tn_contains(cx, term->atoms[i], var)) return true;
    return false;
}

tn_node tn_stride(tn_ctx *cx, tn_node expr, tn_node var) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_division line = tn_poly_divide(cx, tn_poly_of(cx, tn_simplify(cx, expr)), tn_poly_of(cx, var));
    bool affine = !mentions(cx, line.quotient, var) && !mentions(cx, line.remainder, var);
    tn_node stride = affine ? tn_poly_node(cx, line.quotient) : NULL;
    tn_arena_rewind(&cx->scratch, mark);
    return stride;
}

static tn_node assume_size(tn_rewriter *rewriter, tn_node node) {
    if (node->kind == TN_CHECK) return tn_rewrite_node(rewriter, tn_value_of(node));
    if (node->kind == TN_LOAD) {
        tn_node position = tn_flat_index(rewriter->cx, tn_buffer_of(node)->type, node->at + 1);
        return tn_cast(rewriter->cx, node->dtype, tn_rewrite_node(rewriter, position));
    }
    if (node->kind != TN_VAR) return tn_rewrite_children(rewriter, node);
    bool is_size = !node->extent || tn_is_int(node->extent, TN_SIZE_LIMIT);
    return tn_number(rewriter->cx, node->dtype, is_size ? (double)*(int64_t *)rewriter->state : 0);
}

int64_t tn_value_at_size(tn_ctx *cx, tn_node expr, int64_t size) {
    tn_node value = expr->kind == TN_INT ? expr : tn_rewrite(cx, expr, assume_size, &size);
    return value->kind == TN_INT ? value->imm.i : size;
}

int64_t tn_likely(tn_ctx *cx, tn_node expr) { return tn_value_at_size(cx, expr, TYPICAL_SIZE); }

double tn_likely_count(tn_ctx *cx, tn_node type) {
    double count = 1;
    TN_EACH (extent, *type)
        count *= (double)((*extent)->kind == TN_INT ? (*extent)->imm.i
                                                    : tn_max64(tn_value_at_size(cx, *extent, LARGE_SIZE), 2));
    return count;
}
