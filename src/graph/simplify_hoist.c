/* Moves elementwise operators above views.
 *
 *     p = matmul(x, w); r = reshape(p, shape); q = permute_dims(r, axes); y = multiply(q, 0.125)
 *  => p = matmul(x, w); s = multiply(p, 0.125); r = reshape(s, shape); y = permute_dims(r, axes) */
#include "graph/simplify.h"

#include "ops/ops.h"
#include "ops/rewrite.h"

enum { MAX_VIEWS = 8 }; /* passed by one operator, which keeps the pass linear */

static bool has_epilogue(const tn_graph *graph, tn_node value) {
    tn_node call = tn_definition(graph, value);
    return call && (tn_op_of(call)->scalar || tn_op_of(call) == &tn_op_matmul || tn_op_of(call) == &tn_op_einsum);
}

/* Whether `operand` broadcasts only along last axes that `before` and `after` have in common, as a bias does. */
static bool ignores_reshape(tn_node operand, tn_node before, tn_node after) {
    for (int i = 1; i <= tn_rank(operand); i++) {
        tn_node extent = tn_dim(operand, tn_rank(operand) - i);
        if (i > tn_rank(before) || extent != tn_dim(before, tn_rank(before) - i) ||
            extent != tn_dim(after, tn_rank(after) - i))
            return false;
    }
    return true;
}

static tn_node permuted_back(tn_graph *graph, tn_node permutation, tn_node operand) {
    tn_ctx *cx = graph->cx;
    tn_node axes = permutation->at[1];
    int rank = tn_rank(permutation);
    int64_t leading[TN_MAX_RANK], inverse[TN_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        leading[i] = i;
        inverse[axes ? tn_axis(cx, axes->at[i], rank) : rank - 1 - i] = i;
    }
    operand = TN_EMIT(graph, expand_dims, operand, tn_ints(cx, leading, rank - tn_rank(operand)));
    return TN_EMIT(graph, permute_dims, operand, tn_ints(cx, inverse, rank));
}

/* What stands for another operand above `view`, or NULL if that operand keeps the operator below it. */
static tn_node operand_above(tn_graph_rewriter *rewriter, tn_node view, tn_node operand) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    tn_node source = view->at[0];
    if (tn_rank(operand) > tn_rank(view)) return NULL;
    if (tn_static_count(operand->type) == 1) return TN_EMIT(graph, reshape, operand, tn_list(cx, NULL, 0));
    if (tn_user_count(rewriter, source) > 1 || !has_epilogue(graph, source)) return NULL;
    if (tn_op_of(view) == &tn_op_permute_dims)
        return tn_is_constant(graph, operand) ? permuted_back(graph, view, operand) : NULL;
    if (tn_shape_of(cx, operand) == tn_shape_of(cx, view))
        return TN_EMIT(graph, reshape, operand, tn_shape_of(cx, source));
    return ignores_reshape(operand, source, view) ? operand : NULL;
}

/* Changes `args` to the operator's arguments above the view that gives `viewed`, if it can go there. */
static bool pass_view(tn_graph_rewriter *rewriter, tn_node viewed, tn_node *args, int count) {
    tn_node view = viewed ? tn_sole_definition(rewriter, viewed) : NULL, above[TN_MAX_ARGS];
    if (!view || (tn_op_of(view) != &tn_op_reshape && tn_op_of(view) != &tn_op_permute_dims)) return false;
    for (int i = 0; i < count; i++) {
        above[i] = args[i] == viewed ? view->at[0] : args[i];
        if (args[i] == viewed || !args[i] || !tn_is_tensor(args[i])) continue;
        above[i] = operand_above(rewriter, view, args[i]);
        if (!above[i]) return false;
    }
    for (int i = 0; i < count; i++) args[i] = above[i];
    return true;
}

static tn_node hoist(tn_graph_rewriter *rewriter, tn_node call) {
    if (!tn_op_of(call)->scalar) return NULL;
    tn_node args[TN_MAX_ARGS], passed[MAX_VIEWS];
    for (int i = 0; i < call->count; i++) args[i] = call->at[i];
    for (int position = 0; position < call->count; position++) {
        int depth = 0;
        for (; depth < MAX_VIEWS; depth++) {
            passed[depth] = args[position];
            if (!pass_view(rewriter, passed[depth], args, call->count)) break;
        }
        if (!depth) continue;
        tn_node value = tn_emit(&rewriter->graph, tn_op_of(call), args, call->count);
        while (depth--) value = tn_emit_with_arg(&rewriter->graph, passed[depth], 0, value);
        return value;
    }
    return NULL;
}

tn_node tn_hoist_elementwise(tn_ctx *cx, tn_node module) { return tn_rewrite_graphs(cx, module, hoist); }
