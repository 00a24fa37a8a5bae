/* Folding evaluates an operator's `element` at literal indices, and leaves the arithmetic to the builders. */
#include "ops/fold.h"

#include "ops/args.h"

enum {
    MAX_TERMS = 4096, /* of all the reductions in one result */
    MAX_NODES = 1024  /* of an element that depends on sizes, so that a long chain of operators stays a graph */
};

/* Steps `index` to the next in row-major order. */
static void advance(tn_ctx *cx, tn_node *index, const tn_node *extents, int rank) {
    for (int i = rank; i-- > 0;) {
        index[i] = tn_int(cx, (index[i]->imm.i + 1) % extents[i]->imm.i);
        if (index[i]->imm.i) break;
    }
}

/* NULL if it has more than `limit` terms. */
static tn_node unroll_reduction(tn_ctx *cx, tn_node reduction, int64_t limit) {
    const tn_node *axes = reduction->at + 1;
    int rank = reduction->count - 1;
    if (rank > TN_MAX_RANK) return NULL;
    tn_node index[TN_MAX_RANK], extents[TN_MAX_RANK];
    int64_t terms = 1;
    for (int i = 0; i < rank; i++) {
        index[i] = tn_int(cx, 0);
        extents[i] = axes[i]->extent;
        if (extents[i]->kind != TN_INT || extents[i]->imm.i > limit) return NULL;
        terms *= extents[i]->imm.i;
        if (terms > limit) return NULL;
    }
    tn_kind combine = (tn_kind)reduction->imm.i;
    tn_node total = tn_literal(cx, reduction->dtype, tn_scalar_identity(combine, reduction->dtype));
    for (int64_t i = 0; i < terms; i++) {
        total = tn_binary(cx, combine, total, tn_substitute(cx, tn_reduce_value(reduction), axes, index, rank));
        advance(cx, index, extents, rank);
    }
    return total;
}

static bool spend_on_node(tn_ctx *cx, tn_node node, void *state) {
    int *budget = state;
    if (node->kind == TN_CHECK && tn_is_int(tn_condition(node), 0)) tn_fail(cx, "%s", node->name);
    *budget = node->kind == TN_LOAD || node->kind == TN_CHECK ? -1 : *budget - 1;
    return *budget >= 0 || node->kind == TN_LOAD; /* a check that fails may be in an index */
}

static bool is_short_size_expression(tn_ctx *cx, tn_node element) {
    int budget = MAX_NODES;
    tn_visit(cx, element, spend_on_node, &budget);
    return budget >= 0;
}

static tn_node fold_elements(tn_ctx *cx, tn_node call, int count) {
    tn_node elements[TN_MAX_FOLDED], index[TN_MAX_RANK];
    int rank = tn_rank(call);
    for (int i = 0; i < rank; i++) index[i] = tn_int(cx, 0);
    for (int i = 0; i < count; i++) {
        tn_node element = tn_op_of(call)->element(cx, call, index);
        if (element->kind == TN_REDUCE) element = unroll_reduction(cx, element, MAX_TERMS / count);
        if (!element) return NULL;
        if (!tn_is_literal(element)) {
            if (!is_short_size_expression(cx, element)) return NULL;
            element = tn_simplify(cx, element);
        }
        if (!tn_is_literal(element) && count > TN_MAX_SCALARS) return NULL;
        elements[i] = element;
        advance(cx, index, call->type->at, rank);
    }
    return tn_tensor_of(cx, call->type, elements);
}

tn_node tn_fold(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    int64_t count = tn_static_count(call->type);
    if (count == 0) return tn_tensor_of(cx, call->type, NULL);
    if (count < 0 || count > TN_MAX_FOLDED) return NULL;
    tn_nodes operands = tn_operands(cx, call);
    TN_EACH (operand, operands)
        if ((*operand)->kind == TN_VAR) return NULL;
    /* A composite stays whole unless all of it folds, so its parts go to a graph that is thrown away. */
    tn_graph trial = {.cx = cx};
    tn_node value = tn_op_of(call)->expand ? tn_op_of(call)->expand(&trial, call) : NULL;
    if (value) return value->kind == TN_VAR ? NULL : value;
    return tn_op_of(call)->element ? fold_elements(cx, call, (int)count) : NULL;
}
