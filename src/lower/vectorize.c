/* Turns each vectorized loop into statements on vectors. Conditions that differ between lanes become masks.
 *
 *   for l in T.vectorized(16):
 *       if i + l < n:             →   masked_store(B, masked_load(A, Ramp(i, 1, 16), mask), Ramp(i, 1, 16), mask)
 *           B[i + l] = A[i + l]
 *
 * A loop whose lanes cannot run in step stays a serial loop. */
#include "lower/lower.h"

enum { MAX_LANES = 64 };

typedef struct {
    tn_ctx *cx;
    tn_node lane;
    int lanes;
    tn_map *widened; /* variables whose value differs between lanes -> their vectors */
    bool *failed;
    tn_node mask; /* the lanes that run */
    tn_node any;  /* a scalar for whether any lane runs, or NULL if there is no simple one */
} vectorizer;

static tn_node widen_node(tn_rewriter *rewriter, tn_node node);

static tn_node widen(vectorizer *v, tn_node node) { return tn_rewrite(v->cx, node, widen_node, v); }
static bool is_vector(tn_node expr) { return expr->dtype.lanes > 1; }
static bool is_masked(const vectorizer *v) { return !tn_is_int(v->mask, 1); }

static tn_node at_lane(const vectorizer *v, tn_node expr, int lane) {
    return tn_simplify(v->cx, tn_replace(v->cx, expr, v->lane, tn_number(v->cx, v->lane->dtype, lane)));
}

/* Whether the loop's own variable is all that varies in a sum of int64 indices. Loads are left out because data may
 * overflow, and because they need the mask. */
static bool is_plain_index(vectorizer *v, tn_node expr) {
    if (!tn_dtype_equal(expr->dtype, TN_I64) || !tn_dtype_equal(v->lane->dtype, TN_I64)) return false;
    if (tn_collect(v->cx, expr, TN_LOAD).count) return false;
    tn_nodes vars = v->widened->count ? tn_collect(v->cx, expr, TN_VAR) : (tn_nodes){0};
    TN_EACH (var, vars)
        if (tn_map_get(v->widened, *var)) return false;
    return true;
}

static tn_node lane_stride(vectorizer *v, tn_node expr) {
    return is_plain_index(v, expr) ? tn_stride(v->cx, expr, v->lane) : NULL;
}

/* The amount by which a < b or a <= b holds, if it moves by a small constant from lane to lane. */
static tn_node affine_margin(vectorizer *v, tn_node test, int64_t *step) {
    tn_ctx *cx = v->cx;
    if ((test->kind != TN_LT && test->kind != TN_LE) || !tn_dtype_equal(test->at[0]->dtype, TN_I64)) return NULL;
    tn_node margin = tn_add(cx, tn_sub(cx, test->at[1], test->at[0]), tn_int(cx, test->kind == TN_LE));
    tn_node stride = lane_stride(v, margin);
    if (!stride || stride->kind != TN_INT || !stride->imm.i) return NULL;
    *step = stride->imm.i;
    return *step > INT16_MIN && *step < INT16_MAX ? margin : NULL;
}

/* One comparison of 32-bit lanes, where the plain form would take two of 64-bit lanes. */
static tn_node compare_affine(vectorizer *v, tn_node margin, int64_t step) {
    tn_ctx *cx = v->cx;
    int64_t reach = tn_max64(step, -step) * v->lanes;
    tn_node first = tn_max(cx, tn_min(cx, at_lane(v, margin, 0), tn_int(cx, reach)), tn_int(cx, -reach));
    tn_node used = tn_ramp(cx, tn_number(cx, TN_I32, 0), tn_number(cx, TN_I32, (double)-step), v->lanes);
    return tn_lt(cx, used, tn_cast(cx, TN_I32, tn_simplify(cx, first)));
}

static vectorizer narrowed(vectorizer *v, tn_node condition, tn_node mask) {
    tn_ctx *cx = v->cx;
    vectorizer inner = *v;
    int64_t step;
    tn_node margin = is_masked(v) ? NULL : affine_margin(v, condition, &step);
    inner.mask = tn_and(cx, v->mask, mask);
    inner.any = margin ? tn_lt(cx, tn_int(cx, 0), at_lane(v, margin, step > 0 ? v->lanes - 1 : 0)) : NULL;
    return inner;
}

static tn_node join_ramps(vectorizer *v, tn_node sum, tn_node a, tn_node b) {
    tn_ctx *cx = v->cx;
    tn_node zero = tn_int(cx, 0);
    if ((is_vector(a) && a->kind != TN_RAMP) || (is_vector(b) && b->kind != TN_RAMP))
        return tn_binary(cx, sum->kind, a, b);
    tn_node base = tn_binary(cx, sum->kind, is_vector(a) ? a->at[0] : a, is_vector(b) ? b->at[0] : b);
    tn_node stride = tn_binary(cx, sum->kind, is_vector(a) ? a->at[1] : zero, is_vector(b) ? b->at[1] : zero);
    return tn_is_int(stride, 0) ? base : tn_ramp(cx, base, stride, v->lanes);
}

/* A ramp or a scalar wherever the index allows, since those need no gather. */
static tn_node widen_index(tn_rewriter *rewriter, tn_node index) {
    vectorizer *v = rewriter->state;
    tn_node stride = lane_stride(v, index);
    if (stride) return tn_is_int(stride, 0) ? index : tn_ramp(v->cx, at_lane(v, index, 0), stride, v->lanes);
    if (index->kind != TN_ADD && index->kind != TN_SUB) return tn_rewrite_node(rewriter, index);
    tn_node left = widen_index(rewriter, index->at[0]);
    return join_ramps(v, index, left, widen_index(rewriter, index->at[1]));
}

/* Where the lanes read from within one aligned vector, such as each its own group's element: that, shuffled. */
static tn_node load_and_shuffle(vectorizer *v, tn_node load) {
    tn_ctx *cx = v->cx;
    tn_node index = load->at[1], lanes = tn_int(cx, v->lanes), zero = tn_int(cx, 0);
    if (!is_plain_index(v, index) || !tn_prove_equal(cx, tn_floor_mod(cx, tn_dim(tn_buffer_of(load), 0), lanes), zero))
        return NULL;
    tn_node first = at_lane(v, index, 0), start = tn_simplify(cx, tn_sub(cx, first, tn_floor_mod(cx, first, lanes)));
    tn_nodes picks = {0};
    for (int lane = 0; lane < v->lanes; lane++) {
        tn_node pick = tn_simplify(cx, tn_sub(cx, at_lane(v, index, lane), start));
        if (pick->kind != TN_INT || pick->imm.i < 0 || pick->imm.i >= v->lanes) return NULL;
        TN_PUSH(cx, picks, pick);
    }
    tn_node dense = tn_ramp(cx, start, tn_int(cx, 1), v->lanes), vector = tn_load(cx, tn_buffer_of(load), &dense);
    return tn_shuffle(cx, vector, vector, tn_list(cx, picks.at, picks.count));
}

static tn_node widen_load(tn_rewriter *rewriter, tn_node load) {
    vectorizer *v = rewriter->state;
    tn_ctx *cx = v->cx;
    tn_node buffer = tn_buffer_of(load), index = widen_index(rewriter, load->at[1]);
    tn_node shuffled = is_vector(index) && index->kind != TN_RAMP && !is_masked(v) ? load_and_shuffle(v, load) : NULL;
    if (shuffled) return shuffled;
    if (!is_masked(v)) return tn_load(cx, buffer, &index);
    /* A mask would keep a tile's sums out of registers. */
    if (index->kind == TN_RAMP && index->at[0]->kind == TN_INT && tn_is_int(index->at[1], 1) &&
        index->at[0]->imm.i >= 0 &&
        tn_prove(cx, tn_le(cx, tn_int(cx, index->at[0]->imm.i + v->lanes), tn_dim(buffer, 0))))
        return tn_load(cx, buffer, &index);
    if (is_vector(index)) return tn_masked_load(cx, buffer, index, v->mask);
    tn_node inside = tn_and(cx, tn_le(cx, tn_int(cx, 0), index), tn_lt(cx, index, tn_dim(buffer, 0)));
    return tn_if_then_else(cx, tn_simplify(cx, inside), tn_load(cx, buffer, &index), tn_number(cx, buffer->dtype, 0));
}

/* A lane that does not run must not fail, and its value must still be safe to use. */
static tn_node widen_check(tn_rewriter *rewriter, tn_node check) {
    vectorizer *v = rewriter->state;
    tn_ctx *cx = v->cx;
    tn_node holds = tn_rewrite_node(rewriter, tn_condition(check)),
            value = tn_rewrite_node(rewriter, tn_value_of(check));
    if (!is_masked(v)) return tn_check(cx, holds, value, check->name);
    tn_node idle = tn_not(cx, v->any && !is_vector(holds) ? v->any : v->mask);
    return tn_check(cx, tn_or(cx, holds, idle), tn_select(cx, holds, value, tn_number(cx, check->dtype, 0)),
                    check->name);
}

static tn_node widen_branches(tn_rewriter *rewriter, tn_node node) {
    vectorizer *v = rewriter->state;
    tn_ctx *cx = v->cx;
    tn_node condition = tn_condition(node), mask = tn_rewrite_node(rewriter, condition);
    if (!is_vector(mask)) return tn_rewrite_children(rewriter, node);
    vectorizer taken = narrowed(v, condition, mask);
    vectorizer skipped = narrowed(v, tn_simplify(cx, tn_not(cx, condition)), tn_not(cx, mask));
    tn_node then = widen(&taken, tn_then(node)), otherwise = widen(&skipped, tn_else(node));
    return node->kind == TN_IF ? TN_SEQ_OF(cx, then, otherwise) : tn_select(cx, mask, then, otherwise);
}

static bool fits_31_bits(tn_ctx *cx, tn_node value) {
    tn_interval range = tn_bounds(cx, value);
    return range.low >= 0 && range.high <= INT32_MAX;
}

/* Lanes of 32 bits can be divided together, and those of 64 only one by one. */
static tn_node widen_division(tn_rewriter *rewriter, tn_node division) {
    tn_ctx *cx = rewriter->cx;
    tn_node widened = tn_rewrite_children(rewriter, division);
    if (widened->kind != division->kind || !is_vector(widened) || widened->dtype.bits != 64) return widened;
    if (!fits_31_bits(cx, division->at[0]) || !fits_31_bits(cx, division->at[1])) return widened;
    tn_dtype narrow = {TN_CODE_UINT, 32, 1};
    return tn_cast(
        cx, division->dtype,
        tn_binary(cx, division->kind, tn_cast(cx, narrow, widened->at[0]), tn_cast(cx, narrow, widened->at[1])));
}

static tn_node widen_store(tn_rewriter *rewriter, tn_node store) {
    vectorizer *v = rewriter->state;
    tn_node index = widen_index(rewriter, store->at[2]), value = tn_rewrite_node(rewriter, tn_value_of(store));
    if (is_vector(index)) return tn_masked_store(v->cx, tn_buffer_of(store), value, index, v->mask);
    *v->failed = true;
    return store;
}

static tn_node widen_definition(tn_rewriter *rewriter, tn_node node) {
    vectorizer *v = rewriter->state;
    tn_node var = tn_var_of(node), value = tn_rewrite_node(rewriter, tn_value_of(node));
    if (is_vector(value)) tn_map_put(v->cx, v->widened, var, tn_var(v->cx, var->name, value->dtype));
    return tn_rewrite_children(rewriter, node);
}

static tn_node widen_node(tn_rewriter *rewriter, tn_node node) {
    vectorizer *v = rewriter->state;
    tn_ctx *cx = v->cx;
    if (node == v->lane) return tn_ramp(cx, tn_number(cx, node->dtype, 0), tn_number(cx, node->dtype, 1), v->lanes);
    int64_t step;
    tn_node margin = affine_margin(v, node, &step);
    if (margin) return compare_affine(v, margin, step);
    switch (node->kind) {
    case TN_VAR: return tn_map_get(v->widened, node) ? tn_map_get(v->widened, node) : node;
    case TN_LOAD: return widen_load(rewriter, node);
    case TN_FLOOR_DIV:
    case TN_FLOOR_MOD: return widen_division(rewriter, node);
    case TN_CHECK: return widen_check(rewriter, node);
    case TN_STORE: return widen_store(rewriter, node);
    case TN_IF:
    case TN_IF_THEN_ELSE: return widen_branches(rewriter, node);
    case TN_LET:
    case TN_BIND: return widen_definition(rewriter, node);
    case TN_FOR:
        *v->failed = *v->failed || is_vector(tn_rewrite_node(rewriter, tn_for_extent(node)));
        return *v->failed ? node : tn_rewrite_children(rewriter, node);
    default: return tn_rewrite_children(rewriter, node);
    }
}

static bool find_obstacle(tn_ctx *cx, tn_node node, void *found) {
    (void)cx;
    bool runs_in_step = node->kind == TN_SEQ || node->kind == TN_STORE || node->kind == TN_IF ||
                        node->kind == TN_BIND || (node->kind == TN_FOR && node->imm.i != TN_PARALLEL);
    if (tn_has_flag(node, TN_STMT) ? !runs_in_step : is_vector(node)) *(bool *)found = true;
    return true;
}

static tn_node vectorize(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    if (tn_has_flag(node, TN_EXPR)) return node;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_FOR || node->imm.i != TN_VECTORIZED) return node;
    tn_node var = tn_var_of(node), extent = tn_for_extent(node), body = tn_for_body(node);
    bool failed = extent->kind != TN_INT || extent->imm.i < 2 || extent->imm.i > MAX_LANES;
    tn_visit(cx, body, find_obstacle, &failed);
    tn_map widened = {0};
    vectorizer v = {cx, var, (int)extent->imm.i, &widened, &failed, .mask = tn_bool(cx, true)};
    tn_node vectors = failed ? NULL : widen(&v, body);
    return failed ? tn_for_extent_of(cx, TN_SERIAL, var, extent, body) : vectors;
}

tn_node tn_vectorize_loops(tn_ctx *cx, tn_node func) { return tn_rewrite(cx, func, vectorize, NULL); }
