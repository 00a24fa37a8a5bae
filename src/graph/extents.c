#include "graph/extents.h"

typedef struct {
    tn_map offsets; /* a core -> the least constant that an extent adds to it */
    tn_renaming result;
} namer;

/* Notes an extent that is one opaque part, its core, plus a constant. */
static void note_extent(tn_ctx *cx, namer *n, tn_node extent) {
    bool shifted = (extent->kind == TN_ADD || extent->kind == TN_SUB) && extent->at[1]->kind == TN_INT;
    tn_node core = shifted ? extent->at[0] : extent;
    if (core->kind == TN_INT || core->kind == TN_ADD || core->kind == TN_SUB || core->kind == TN_MUL) return;
    tn_node offset = tn_simplify(cx, tn_sub(cx, extent, core)), least = tn_map_get(&n->offsets, core);
    if (offset->kind != TN_INT || (core->kind == TN_VAR && core->extent && offset->imm.i >= 0)) return;
    if (!least || offset->imm.i < least->imm.i) tn_map_put(cx, &n->offsets, core, offset);
}

static tn_node rename_node(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    namer *n = rewriter->state;
    tn_node offset = tn_map_get(&n->offsets, node);
    if (offset) {
        tn_node size = tn_size_var(cx, "n");
        tn_map_put(cx, &n->result.meanings, size, tn_simplify(cx, tn_add(cx, node, offset)));
        return tn_sub(cx, size, offset);
    }
    if (node->kind != TN_VAR) {
        tn_node renamed = tn_rewrite_children(rewriter, node);
        return renamed != node && tn_has_flag(node, TN_EXPR) && tn_dtype_equal(node->dtype, TN_I64)
                   ? tn_simplify(cx, renamed)
                   : renamed;
    }
    struct tn_node_data header = *node;
    header.type = tn_rewrite_node(rewriter, node->type);
    header.extent = tn_rewrite_node(rewriter, node->extent);
    return header.type == node->type && header.extent == node->extent ? node : tn_make(cx, &header, NULL, 0);
}

static bool holds_only_sizes(tn_ctx *cx, tn_nodes sizes, tn_node type) {
    tn_nodes vars = tn_collect(cx, type, TN_VAR);
    TN_EACH (var, vars)
        if (tn_position(sizes.at, sizes.count, *var) < 0) return false;
    return true;
}

tn_renaming tn_name_extents(tn_ctx *cx, tn_node func) {
    namer n = {.result.func = func};
    tn_nodes vars = tn_collect(cx, func, TN_VAR), sizes = tn_free_vars(cx, func);
    TN_EACH (var, vars)
        if (tn_is_tensor(*var) && holds_only_sizes(cx, sizes, (*var)->type))
            TN_EACH (extent, *(*var)->type) note_extent(cx, &n, *extent);
    if (n.offsets.count) n.result.func = tn_rewrite(cx, func, rename_node, &n);
    return n.result;
}
