/* Computes the values of neighbouring stores in step. A long formula is a chain in which each instruction waits for
 * the last, and a processor looks too short a way ahead to overlap several such chains by itself. */
#include "codegen/llvm/emitter.h"

enum { LONG_CHAIN = 8, MAX_TOGETHER = 8 };

static bool has_chain(tn_node value, int length) {
    if (!length) return true;
    if (value->kind == TN_LOAD || value->kind == TN_MASKED_LOAD || value->kind == TN_BROADCAST) return false;
    TN_EACH (child, *value)
        if (tn_has_flag(*child, TN_EXPR) && has_chain(*child, length - 1)) return true;
    return false;
}

/* Whether `load` cannot overlap what `store` writes. */
static bool misses(tn_ctx *cx, tn_node load, tn_node store) {
    if (tn_buffer_of(load) != tn_buffer_of(store)) return true;
    tn_node read = load->at[1], written = store->at[2];
    if (read->kind != TN_RAMP || written->kind != TN_RAMP || !tn_is_int(read->at[1], 1) ||
        !tn_is_int(written->at[1], 1))
        return false;
    return tn_prove(cx, tn_le(cx, tn_add(cx, written->at[0], tn_int(cx, written->dtype.lanes)), read->at[0]));
}

static bool can_join(tn_ctx *cx, const tn_node *stores, int position) {
    tn_node store = stores[position];
    if (store->kind != TN_STORE || tn_value_of(store)->dtype.lanes == 1 || !has_chain(tn_value_of(store), LONG_CHAIN))
        return false;
    if (tn_collect(cx, store, TN_MASKED_LOAD).count) return !position;
    tn_nodes loads = tn_collect(cx, tn_value_of(store), TN_LOAD);
    TN_EACH (load, loads)
        for (int earlier = 0; earlier < position; earlier++)
            if (!misses(cx, *load, stores[earlier])) return false;
    return true;
}

static void compute_in_step(tn_llvm_function *f, const tn_node *nodes, int count, tn_map *visited) {
    tn_node first = nodes[0], children[MAX_TOGETHER] = {0};
    if (first->dtype.lanes < 2 || !first->count || first->kind == TN_RAMP || tn_map_get(visited, first)) return;
    tn_map_put(f->cx, visited, first, first);
    bool descends = first->kind != TN_IF_THEN_ELSE && first->kind != TN_LOAD && first->kind != TN_MASKED_LOAD;
    for (int i = 1; i < count; i++)
        descends = descends && nodes[i]->kind == first->kind && nodes[i]->count == first->count;
    for (int child = 0; descends && child < first->count; child++) {
        for (int i = 0; i < count; i++) children[i] = nodes[i]->at[child];
        compute_in_step(f, children, count, visited);
        if (first->kind != TN_LET || child != 1) continue;
        for (int i = 0; i < count; i++) tn_llvm_define(f, tn_var_of(nodes[i]), tn_llvm_expr(f, children[i]));
    }
    for (int i = 0; i < count; i++) tn_llvm_expr(f, nodes[i]);
}

int tn_llvm_interleave_stores(tn_llvm_function *f, const tn_node *statements, int available) {
    int most = f->module->target->vector_registers / 4, count = 0;
    while (!f->has_views && count < available && count < most && can_join(f->cx, statements, count)) count++;
    if (count < 2) return 0;
    tn_node values[MAX_TOGETHER];
    for (int i = 0; i < count; i++) values[i] = tn_value_of(statements[i]);
    compute_in_step(f, values, count, &(tn_map){0});
    for (int i = 0; i < count; i++) {
        tn_node computed = tn_var(f->cx, "computed", values[i]->dtype);
        tn_llvm_define(f, computed, tn_llvm_expr(f, values[i]));
        values[i] = computed;
    }
    for (int i = 0; i < count; i++) tn_llvm_store(f, tn_with_child(f->cx, statements[i], 1, values[i]));
    return count;
}
