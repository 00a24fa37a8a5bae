/* Replaces each block by its statements, in terms of the loops around it.
 *
 *   with T.sblock("sum"):                       if k == 0:
 *       vi, vk = T.axis.remap("SR", [i, k])  →      B[i] = 0
 *       with T.init(): B[vi] = 0                B[i] = B[i] + A[i, k]
 *       B[vi] = B[vi] + A[vi, vk]
 */
#include "lower/lower.h"

static tn_node open_block(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    if (tn_has_flag(node, TN_EXPR)) return node;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_BLOCK) return node;
    tn_nodes vars = {0}, values = {0};
    tn_node starts = tn_bool(cx, true);
    TN_EACH (axis, *tn_block_axes(node)) {
        tn_node var = tn_var_of(*axis);
        TN_PUSH(cx, vars, var);
        TN_PUSH(cx, values, tn_cast(cx, var->dtype, tn_axis_value(*axis)));
        if ((*axis)->imm.i) starts = tn_and(cx, starts, tn_eq(cx, var, tn_number(cx, var->dtype, 0)));
    }
    tn_node init = tn_block_init(node) ? tn_if(cx, starts, tn_block_init(node), NULL) : NULL;
    tn_node body = tn_substitute(cx, TN_SEQ_OF(cx, init, tn_block_body(node)), vars.at, values.at, vars.count);
    return tn_block_where(node) ? tn_if(cx, tn_block_where(node), body, NULL) : body;
}

tn_node tn_remove_blocks(tn_ctx *cx, tn_node func) { return tn_rewrite(cx, func, open_block, NULL); }
