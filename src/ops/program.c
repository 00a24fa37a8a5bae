#include "ops/program.h"

tn_node tn_add_buffer(tn_ctx *cx, tn_nodes *statements, const char *name, tn_dtype type, tn_node count,
                      tn_scope scope) {
    tn_node buffer = tn_tensor_var(cx, name, tn_tensor_type(cx, type, TN_NODES_OF(tn_simplify(cx, count))));
    TN_PUSH(cx, *statements, tn_alloc_buffer(cx, buffer, scope));
    return buffer;
}

tn_node tn_add_local(tn_ctx *cx, tn_nodes *statements, const char *name, tn_node initial) {
    tn_node local = tn_add_buffer(cx, statements, name, initial->dtype, tn_int(cx, 1), TN_LOCAL);
    TN_PUSH(cx, *statements, tn_set(cx, local, initial));
    return local;
}

tn_node tn_add_name(tn_ctx *cx, tn_nodes *statements, const char *name, tn_node value) {
    tn_node var = tn_var(cx, name, value->dtype);
    TN_PUSH(cx, *statements, tn_bind(cx, var, value));
    return var;
}

tn_blocks tn_blocks_of(tn_ctx *cx, tn_node extent, int64_t length) {
    tn_node block = tn_index_var(cx, "block", tn_simplify(cx, tn_ceil_div(cx, extent, tn_int(cx, length))));
    tn_node first = tn_mul(cx, block, tn_int(cx, length));
    return (tn_blocks){block, first, tn_min(cx, tn_sub(cx, extent, first), tn_int(cx, length))};
}

tn_node tn_in_tasks(tn_ctx *cx, tn_node var, tn_node steps, tn_node body) {
    int64_t each = TN_TASK_STEPS / tn_max64(tn_likely(cx, steps), 1);
    if (each <= 1) return tn_for(cx, TN_PARALLEL, var, body);
    tn_blocks tasks = tn_blocks_of(cx, var->extent, each);
    tn_node step = tn_var(cx, "step", TN_I64);
    body = tn_replace(cx, body, var, tn_add(cx, tasks.first, step));
    return tn_for(cx, TN_PARALLEL, tasks.block, tn_for_extent_of(cx, TN_SERIAL, step, tasks.count, body));
}

tn_node tn_in_lanes(tn_ctx *cx, tn_node var, tn_node first, tn_node count, tn_node body) {
    tn_node lanes = tn_int(cx, TN_PROGRAM_LANES), lane = tn_index_var(cx, "lane", lanes);
    tn_node vector = tn_var(cx, "vector", TN_I64), whole = tn_floor_div(cx, count, lanes);
    tn_node in_whole = tn_add(cx, first, tn_add(cx, tn_mul(cx, vector, lanes), lane));
    tn_node in_rest = tn_add(cx, first, tn_add(cx, tn_mul(cx, whole, lanes), lane));
    tn_node vectors = tn_for(cx, TN_VECTORIZED, lane, tn_replace(cx, body, var, in_whole));
    tn_node left = tn_floor_mod(cx, count, lanes), last_lane = tn_index_var(cx, "lane", lanes);
    tn_node rest =
        tn_replace(cx, tn_if(cx, tn_lt(cx, lane, left), tn_replace(cx, body, var, in_rest), NULL), lane, last_lane);
    return TN_SEQ_OF(cx, tn_for_extent_of(cx, TN_SERIAL, vector, whole, vectors),
                     tn_if(cx, tn_lt(cx, tn_int(cx, 0), left), tn_for(cx, TN_VECTORIZED, last_lane, rest), NULL));
}

static tn_node type_between(tn_ctx *cx, tn_node tensor, int first, int end) {
    return tn_tensor_type(cx, tensor->dtype, tensor->type->at + first, end - first);
}

tn_node tn_count_between(tn_ctx *cx, tn_node tensor, int first, int end) {
    return tn_simplify(cx, tn_element_count(cx, type_between(cx, tensor, first, end)));
}

void tn_index_between(tn_ctx *cx, tn_node tensor, int first, int end, tn_node flat, tn_node *index) {
    tn_unflatten_index(cx, type_between(cx, tensor, first, end), flat, index + first);
}

tn_shape tn_index_around(tn_ctx *cx, tn_node tensor, int axis, tn_node outer, tn_node along, tn_node inner) {
    tn_shape index = {.count = tn_rank(tensor)};
    tn_index_between(cx, tensor, 0, axis, outer, index.at);
    index.at[axis] = along;
    tn_index_between(cx, tensor, axis + 1, index.count, inner, index.at);
    return index;
}

tn_node tn_copy_tensor(tn_ctx *cx, tn_node to, tn_node from) {
    tn_node count = tn_count_between(cx, to, 0, tn_rank(to)), i = tn_var(cx, "i", TN_I64), index[TN_MAX_RANK];
    tn_blocks tasks = tn_blocks_of(cx, count, TN_TASK_STEPS);
    tn_unflatten_index(cx, to->type, i, index);
    tn_node copy = tn_store(cx, to, tn_load(cx, from, index), index);
    return tn_for(cx, TN_PARALLEL, tasks.block, tn_in_lanes(cx, i, tasks.first, tasks.count, copy));
}
