/* Operators that give a tensor with some of its elements replaced. Updates of one element apply in their order. */
#include "ops/gather.h"
#include "ops/program.h"

enum { SLICE_PER_TASK = 1024 };

static int reduction_of(tn_ctx *cx, tn_node call) {
    static const char *const reductions[] = {"update", "add", "mul", "max", "min"};
    return tn_choice_arg(cx, call, "reduction", reductions, TN_COUNT(reductions));
}

static tn_node apply_update(tn_ctx *cx, tn_node call, tn_node result, const tn_node *index, tn_node update) {
    static const tn_kind for_numbers[] = {TN_ADD, TN_MUL, TN_MAX, TN_MIN}, for_bools[] = {TN_OR, TN_AND, TN_OR, TN_AND};
    int reduction = reduction_of(cx, call);
    const tn_kind *kinds = tn_is_bool(call->dtype) ? for_bools : for_numbers;
    if (reduction) update = tn_binary(cx, kinds[reduction - 1], tn_load(cx, result, index), update);
    return tn_store(cx, result, update, index);
}

static void require_same_type(tn_ctx *cx, tn_node data, tn_node updates) {
    if (!tn_dtype_equal(data->dtype, updates->dtype))
        tn_fail(cx, "the updates are %s, but the data is %s", tn_dtype_name(cx, updates->dtype),
                tn_dtype_name(cx, data->dtype));
}

/* scatter_elements */

static tn_node infer_scatter_elements(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], indices = call->at[1], updates = call->at[2];
    int rank = tn_rank(data);
    reduction_of(cx, call);
    require_same_type(cx, data, updates);
    tn_require_rank(cx, call, updates, rank, rank);
    tn_require_element_indices(graph, call, tn_axis(cx, call->at[3], rank));
    for (int i = 0; i < rank; i++) tn_require_same_extent(graph, call, indices, i, updates, i);
    return data->type;
}

/* Updates that differ on an axis before `axis` cannot meet, so they are threaded. */
static tn_node scatter_elements_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node indices = call->at[1];
    int rank = tn_rank(call), axis = tn_axis(cx, call->at[3], rank);
    tn_node row = tn_index_var(cx, "row", tn_count_between(cx, indices, 0, axis));
    tn_shape from = {.count = rank};
    tn_index_between(cx, indices, 0, axis, row, from.at);
    for (int i = axis; i < rank; i++) from.at[i] = tn_index_var(cx, "i", tn_dim(indices, i));
    tn_nodes body = {0};
    tn_shape to = from;
    to.at[axis] = tn_add_name(cx, &body, "position", tn_checked_index(cx, call, tn_load(cx, indices, from.at), axis));
    TN_PUSH(cx, body, apply_update(cx, call, result, to.at, tn_load(cx, call->at[2], from.at)));
    tn_node loops = tn_seq_from(cx, body);
    for (int i = rank - 1; i >= axis; i--) loops = tn_for(cx, TN_SERIAL, from.at[i], loops);
    return TN_SEQ_OF(cx, tn_copy_tensor(cx, result, call->at[0]),
                     tn_in_tasks(cx, row, tn_count_between(cx, indices, axis, rank), loops));
}

const tn_op tn_op_scatter_elements = {
    .signature = "scatter_elements(data: tensor, indices: integer tensor, updates: tensor, axis: int = 0, "
                 "reduction: str = \"update\")",
    .infer = infer_scatter_elements,
    .program = scatter_elements_program,
};

/* scatter_nd */

static tn_node infer_scatter_nd(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], indices = call->at[1], updates = call->at[2];
    reduction_of(cx, call);
    require_same_type(cx, data, updates);
    tn_require_rank(cx, call, indices, 1, TN_MAX_RANK);
    int outer = tn_rank(indices) - 1;
    int64_t depth = tn_known_int(cx, tn_dim(indices, outer), "the last extent of scatter_nd's indices");
    if (depth > tn_rank(data) || tn_rank(updates) != outer + tn_rank(data) - depth)
        tn_fail(cx, "scatter_nd cannot update %s at the indices %s with %s", tn_format_shape(cx, data->type),
                tn_format_shape(cx, indices->type), tn_format_shape(cx, updates->type));
    for (int i = 0; i < tn_rank(updates); i++)
        tn_require_same_extent(graph, call, updates, i, i < outer ? indices : data,
                               i < outer ? i : i - outer + (int)depth);
    for (int i = 0; i < depth; i++) tn_require_indexable(graph, call, i, updates->type);
    return data->type;
}

/* Any two slices may be the same one, so each task takes its own part of every slice. */
static tn_node scatter_nd_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node indices = call->at[1], updates = call->at[2], from[TN_MAX_RANK + 1], to[TN_MAX_RANK];
    int outer = tn_rank(indices) - 1, depth = (int)tn_dim(indices, outer)->imm.i, rank = tn_rank(call);
    tn_node tuple = tn_index_var(cx, "tuple", tn_count_between(cx, indices, 0, outer)), i = tn_var(cx, "i", TN_I64);
    tn_node length = tn_count_between(cx, call, depth, rank);
    tn_blocks parts = tn_blocks_of(cx, length, SLICE_PER_TASK);
    tn_nodes body = {0};
    tn_index_between(cx, indices, 0, outer, tuple, from);
    for (int axis = 0; axis < depth; axis++) {
        from[outer] = tn_int(cx, axis);
        to[axis] = tn_add_name(cx, &body, "position", tn_checked_index(cx, call, tn_load(cx, indices, from), axis));
    }
    tn_index_between(cx, updates, outer, tn_rank(updates), i, from);
    tn_index_between(cx, call, depth, rank, i, to);
    tn_node update = apply_update(cx, call, result, to, tn_load(cx, updates, from));
    TN_PUSH(cx, body,
            tn_is_int(length, 1) ? tn_replace(cx, update, i, tn_int(cx, 0))
                                 : tn_in_lanes(cx, i, parts.first, parts.count, update));
    tn_node tuples = tn_for(cx, TN_SERIAL, tuple, tn_seq_from(cx, body));
    return TN_SEQ_OF(cx, tn_copy_tensor(cx, result, call->at[0]), tn_for(cx, TN_PARALLEL, parts.block, tuples));
}

const tn_op tn_op_scatter_nd = {
    .signature = "scatter_nd(data: tensor, indices: integer tensor, updates: tensor, reduction: str = \"update\")",
    .infer = infer_scatter_nd,
    .program = scatter_nd_program,
};

/* update_cache */

static tn_node infer_update_cache(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node cache = call->at[0], update = call->at[1], starts = call->at[2];
    int rank = tn_rank(cache), axis = tn_axis(cx, call->at[3], rank);
    if (axis == 0) tn_fail(cx, "the axis of the sequence may not be 0, which is that of the batch");
    require_same_type(cx, cache, update);
    tn_require_rank(cx, call, update, rank, rank);
    tn_require_rank(cx, call, starts, 1, 1);
    tn_require_same_extent(graph, call, cache, 0, starts, 0);
    for (int i = 0; i < rank; i++)
        if (i != axis) tn_require_same_extent(graph, call, cache, i, update, i);
    tn_require(graph, tn_le(cx, tn_dim(update, axis), tn_dim(cache, axis)), "the update %s is longer than the cache %s",
               tn_format_shape(cx, update->type), tn_format_shape(cx, cache->type));
    return cache->type;
}

static tn_node update_cache_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node cache = call->at[0], update = call->at[1], zero = tn_int(cx, 0);
    int axis = tn_axis(cx, call->at[3], tn_rank(call));
    tn_node start = tn_cast(cx, TN_I64, tn_load(cx, call->at[2], index)), room = tn_dim(cache, axis),
            length = tn_dim(update, axis);
    tn_shape at = tn_shape_from(cx, index, tn_rank(call));
    if (tn_arg(cx, call, "circular")->imm.i) {
        at.at[axis] = tn_floor_mod(cx, tn_sub(cx, index[axis], tn_floor_mod(cx, start, room)), room);
    } else {
        tn_node fits = tn_and(cx, tn_le(cx, zero, start), tn_le(cx, start, tn_sub(cx, room, length)));
        at.at[axis] =
            tn_sub(cx, index[axis], tn_check(cx, fits, start, "the update does not fit in the cache at its index"));
    }
    tn_node is_new = tn_and(cx, tn_le(cx, zero, at.at[axis]), tn_lt(cx, at.at[axis], length));
    return tn_if_then_else(cx, is_new, tn_load(cx, update, at.at), tn_load(cx, cache, index));
}

/* Each member of the batch takes its update along `axis` from its own start. */
const tn_op tn_op_update_cache = {
    .signature =
        "update_cache(cache: tensor, update: tensor, starts: integer tensor, axis: int, circular: bool = False)",
    .infer = infer_update_cache,
    .element = update_cache_at,
};
