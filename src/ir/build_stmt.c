/* Builders of statements. */
#include "ir/build.h"

static tn_node make(tn_ctx *cx, tn_kind kind, int64_t imm, const tn_node *children, int count) {
    return tn_make(cx, TN_HEADER(.kind = kind, .imm.i = imm), children, count);
}

tn_node tn_seq(tn_ctx *cx, const tn_node *statements, int count) {
    tn_nodes flat = {0};
    for (int i = 0; i < count; i++) {
        if (!statements[i]) continue;
        if (statements[i]->kind != TN_SEQ)
            TN_PUSH(cx, flat, statements[i]);
        else
            TN_EACH (inner, *statements[i]) TN_PUSH(cx, flat, *inner);
    }
    return flat.count == 1 && !tn_is_definition(flat.at[0]) ? flat.at[0] : make(cx, TN_SEQ, 0, flat.at, flat.count);
}

static tn_node stored_value(tn_ctx *cx, tn_node buffer, tn_node value, int lanes) {
    if (!tn_dtype_equal(buffer->dtype, tn_with_lanes(value->dtype, 1)))
        tn_fail(cx, "cannot store %s in a buffer of %s", tn_dtype_name(cx, value->dtype),
                tn_dtype_name(cx, buffer->dtype));
    return tn_broadcast(cx, value, lanes);
}

tn_node tn_store(tn_ctx *cx, tn_node buffer, tn_node value, const tn_node *indices) {
    int rank = tn_rank(buffer), lanes = rank ? indices[rank - 1]->dtype.lanes : 1;
    tn_node children[TN_MAX_RANK + 2] = {buffer, stored_value(cx, buffer, value, lanes)};
    for (int i = 0; i < rank; i++) children[i + 2] = indices[i];
    return make(cx, TN_STORE, 0, children, rank + 2);
}

tn_node tn_masked_store(tn_ctx *cx, tn_node buffer, tn_node value, tn_node index, tn_node mask) {
    int lanes = index->dtype.lanes;
    mask = tn_broadcast(cx, mask, lanes);
    if (mask == tn_broadcast(cx, tn_bool(cx, true), lanes)) return tn_store(cx, buffer, value, &index);
    return make(cx, TN_MASKED_STORE, 0, TN_NODES_OF(buffer, stored_value(cx, buffer, value, lanes), index, mask));
}

tn_node tn_prefetch(tn_ctx *cx, tn_node buffer, tn_node index) {
    return make(cx, TN_PREFETCH, 0, TN_NODES_OF(buffer, index));
}

tn_node tn_bind(tn_ctx *cx, tn_node var, tn_node value) { return make(cx, TN_BIND, 0, TN_NODES_OF(var, value)); }

tn_node tn_alloc_buffer(tn_ctx *cx, tn_node buffer, tn_scope scope) { return make(cx, TN_ALLOC, scope, &buffer, 1); }

tn_node tn_view(tn_ctx *cx, tn_node alias, tn_node base, tn_node offset) {
    return make(cx, TN_VIEW, 0, TN_NODES_OF(alias, base, offset));
}

tn_node tn_for(tn_ctx *cx, tn_loop_kind kind, tn_node var, tn_node body) {
    return tn_for_extent_of(cx, kind, var, var->extent, body);
}

tn_node tn_for_extent_of(tn_ctx *cx, tn_loop_kind kind, tn_node var, tn_node extent, tn_node body) {
    return make(cx, TN_FOR, kind, TN_NODES_OF(var, extent, TN_SEQ_OF(cx, body)));
}

tn_node tn_while(tn_ctx *cx, tn_node condition, tn_node body) {
    return make(cx, TN_WHILE, 0, TN_NODES_OF(condition, TN_SEQ_OF(cx, body)));
}

tn_node tn_if(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise) {
    if (condition->kind == TN_INT) return TN_SEQ_OF(cx, condition->imm.i ? then : otherwise);
    return make(cx, TN_IF, 0, TN_NODES_OF(condition, TN_SEQ_OF(cx, then), otherwise ? TN_SEQ_OF(cx, otherwise) : NULL));
}

tn_node tn_assert(tn_ctx *cx, tn_node condition, const char *message) {
    return tn_make(cx, TN_HEADER(.kind = TN_ASSERT, .name = message), &condition, 1);
}
