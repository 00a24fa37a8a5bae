/* Gives every buffer one axis and every access one int64 index. A view that keeps the element type dissolves into
 * its base, and sizes that only shapes bound become parameters after the others.
 *
 *   def f(A: T.Buffer((n, 4))): A[i, j] = 0   →   def f(A: T.Buffer((n * 4,)), n: T.int64): A[i * 4 + j] = 0
 */
#include "lower/lower.h"

typedef struct {
    tn_node flat, offset;
} placement;

static placement *place(tn_ctx *cx, tn_map *placements, tn_node buffer) {
    placement *p = tn_map_get(placements, buffer);
    if (p) return p;
    tn_node count = tn_simplify(cx, tn_element_count(cx, buffer->type));
    tn_node type = tn_tensor_type(cx, buffer->dtype, &count, 1);
    p = TN_NEW(cx, placement, 1);
    p->flat = buffer->kind == TN_VAR ? tn_tensor_var(cx, buffer->name, type) : tn_constant(cx, type, buffer->imm.p);
    p->offset = tn_int(cx, 0);
    tn_map_put(cx, placements, buffer, p);
    return p;
}

/* The children from `first` on are the indices, of which there is one for each axis. */
static tn_node flatten_access(tn_rewriter *rewriter, tn_node access, int first) {
    tn_ctx *cx = rewriter->cx;
    tn_node buffer = tn_buffer_of(access), children[TN_MAX_RANK + 3] = {0};
    for (int i = 1; i < access->count; i++) children[i] = tn_rewrite_node(rewriter, access->at[i]);
    const placement *p = place(cx, rewriter->state, buffer);
    tn_node mask = children[first + tn_rank(buffer)];
    tn_node index = tn_add(cx, p->offset, tn_flat_index(cx, buffer->type, children + first));
    switch (access->kind) {
    case TN_LOAD: return tn_load(cx, p->flat, &index);
    case TN_MASKED_LOAD: return tn_masked_load(cx, p->flat, index, mask);
    case TN_STORE: return tn_store(cx, p->flat, children[1], &index);
    case TN_MASKED_STORE: return tn_masked_store(cx, p->flat, children[1], index, mask);
    default: return tn_prefetch(cx, p->flat, index);
    }
}

static tn_node flatten_view(tn_rewriter *rewriter, tn_node view) {
    tn_ctx *cx = rewriter->cx;
    const placement *base = place(cx, rewriter->state, tn_view_base(view));
    placement *alias = place(cx, rewriter->state, tn_var_of(view));
    tn_node offset = tn_cast(cx, TN_I64, tn_rewrite_node(rewriter, tn_view_offset(view)));
    if (tn_dtype_equal(alias->flat->dtype, base->flat->dtype)) {
        *alias = (placement){base->flat, tn_add(cx, base->offset, offset)};
        return tn_seq(cx, NULL, 0);
    }
    tn_node base_bytes = tn_mul(cx, base->offset, tn_int(cx, tn_dtype_size(base->flat->dtype)));
    offset = tn_add(cx, offset, tn_floor_div(cx, base_bytes, tn_int(cx, tn_dtype_size(alias->flat->dtype))));
    return tn_view(cx, alias->flat, base->flat, offset);
}

static tn_node flatten(tn_rewriter *rewriter, tn_node node) {
    if (tn_is_tensor(node)) return place(rewriter->cx, rewriter->state, node)->flat;
    switch (node->kind) {
    case TN_LOAD:
    case TN_MASKED_LOAD:
    case TN_PREFETCH: return flatten_access(rewriter, node, 1);
    case TN_STORE:
    case TN_MASKED_STORE: return flatten_access(rewriter, node, 2);
    case TN_VIEW: return flatten_view(rewriter, node);
    default: return tn_rewrite_children(rewriter, node);
    }
}

tn_node tn_flatten_buffers(tn_ctx *cx, tn_node func) {
    tn_size_sources sizes = tn_implicit_sizes(cx, func);
    tn_map placements = {0};
    func = tn_rewrite(cx, func, flatten, &placements);
    tn_nodes params = {0};
    TN_EACH (param, *tn_func_params(func)) TN_PUSH(cx, params, *param);
    TN_EACH (source, sizes) TN_PUSH(cx, params, source->size);
    return tn_with_child(cx, func, 0, tn_list(cx, params.at, params.count));
}
