/* Writes out the loops marked for unrolling, and drops those that run at most once. */
#include "lower/lower.h"

enum { MAX_UNROLLED = 1024 };

/* A body that is spliced into another sequence gets its own copy of what it defines. */
static tn_node instantiate(tn_ctx *cx, tn_node loop, int64_t iteration) {
    tn_node var = tn_var_of(loop), body = tn_for_body(loop);
    tn_nodes from = {0}, to = {0};
    TN_PUSH(cx, from, var);
    TN_PUSH(cx, to, tn_literal(cx, var->dtype, (tn_scalar){.i = iteration}));
    for (int i = 0; body->kind == TN_SEQ && i < body->count; i++) {
        if (!tn_is_definition(body->at[i])) continue;
        TN_PUSH(cx, from, tn_var_of(body->at[i]));
        TN_PUSH(cx, to, tn_make(cx, tn_var_of(body->at[i]), NULL, 0));
    }
    return tn_substitute(cx, body, from.at, to.at, from.count);
}

static bool allocates_scratch(tn_ctx *cx, tn_node loop) {
    tn_nodes allocations = tn_collect(cx, loop, TN_ALLOC);
    TN_EACH (allocation, allocations)
        if ((*allocation)->imm.i != TN_LOCAL) return true;
    return false;
}

static tn_node unroll(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    if (tn_has_flag(node, TN_EXPR)) return node;
    node = tn_rewrite_children(rewriter, node);
    tn_node extent = node->kind == TN_FOR ? tn_simplify(cx, tn_for_extent(node)) : NULL;
    if (!extent || extent->kind != TN_INT || extent->imm.i > (node->imm.i == TN_UNROLLED ? MAX_UNROLLED : 1))
        return node;
    if (node->imm.i == TN_PARALLEL && allocates_scratch(cx, node)) return node;
    tn_nodes copies = {0};
    for (int64_t i = 0; i < extent->imm.i; i++) TN_PUSH(cx, copies, instantiate(cx, node, i));
    return tn_seq(cx, copies.at, copies.count);
}

tn_node tn_unroll_loops(tn_ctx *cx, tn_node func) { return tn_rewrite(cx, func, unroll, NULL); }
