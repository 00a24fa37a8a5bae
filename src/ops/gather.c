/* Operators that read at indices held in a tensor. A negative index counts from the end. */
#include "ops/gather.h"

#include "base/text.h"

static tn_node in_range(tn_ctx *cx, tn_node index, tn_node extent) {
    return tn_and(cx, tn_le(cx, tn_int(cx, 0), index), tn_lt(cx, index, extent));
}

static tn_node from_front(tn_ctx *cx, tn_node index, tn_node extent) {
    tn_node wide = tn_cast(cx, TN_I64, index);
    if (!tn_is_signed(index->dtype)) return wide;
    return tn_select(cx, tn_lt(cx, wide, tn_int(cx, 0)), tn_add(cx, wide, extent), wide);
}

tn_node tn_checked_index(tn_ctx *cx, tn_node call, tn_node index, int axis) {
    tn_node extent = tn_dim(call->at[0], axis), position = from_front(cx, index, extent);
    return tn_check(cx, in_range(cx, position, extent), position,
                    tn_format(cx, "an index of %s is out of range", tn_op_name(cx, call)));
}

void tn_require_indexable(tn_graph *graph, tn_node call, int axis, tn_node accesses) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], zero = tn_int(cx, 0);
    if (tn_bounds(cx, tn_dim(data, axis)).low > 0) return;
    tn_require(graph, tn_or(cx, tn_lt(cx, zero, tn_dim(data, axis)), tn_eq(cx, tn_element_count(cx, accesses), zero)),
               "%s cannot index axis %d of %s, which is empty", tn_op_name(cx, call), axis,
               tn_format_shape(cx, data->type));
}

/* take */

/* The index of a take that has just one, and none from data: that is checked with the sizes, and leaves a view. */
static tn_node fixed_index(tn_ctx *cx, tn_node call) {
    tn_node indices = call->at[1];
    return indices->kind != TN_VAR && tn_static_count(indices->type) == 1 ? tn_only_element(cx, indices) : NULL;
}

static tn_node infer_take(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], indices = call->at[1], fixed = fixed_index(cx, call);
    int axis = tn_axis(cx, call->at[2], tn_rank(x));
    tn_shape shape = tn_shape_from(cx, x->type->at, axis);
    tn_extend(cx, &shape, indices->type->at, tn_rank(indices));
    tn_extend(cx, &shape, x->type->at + axis + 1, tn_rank(x) - axis - 1);
    tn_node type = tn_result_type(cx, x->dtype, &shape), extent = tn_dim(x, axis);
    if (fixed)
        tn_require(graph, in_range(cx, from_front(cx, fixed, extent), extent),
                   "the index %s is out of range for axis %d of %s", tn_format_extent(cx, fixed), axis,
                   tn_format_shape(cx, x->type));
    else
        tn_require_indexable(graph, call, axis, type);
    return type;
}

static tn_node take_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node x = call->at[0], indices = call->at[1], fixed = fixed_index(cx, call);
    int axis = tn_axis(cx, call->at[2], tn_rank(x));
    tn_shape at = tn_shape_from(cx, index, axis);
    tn_add_axis(cx, &at,
                fixed ? from_front(cx, fixed, tn_dim(x, axis))
                      : tn_checked_index(cx, call, tn_load(cx, indices, index + axis), axis));
    tn_extend(cx, &at, index + axis + tn_rank(indices), tn_rank(x) - axis - 1);
    return tn_load(cx, x, at.at);
}

const tn_op tn_op_take = {
    .signature = "take(x: tensor, indices: integer tensor, axis: int = 0)",
    .infer = infer_take,
    .element = take_at,
};

/* gather_elements */

void tn_require_element_indices(tn_graph *graph, tn_node call, int axis) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], indices = call->at[1];
    tn_require_rank(cx, call, indices, tn_rank(data), tn_rank(data));
    for (int i = 0; i < tn_rank(data); i++)
        if (i != axis)
            tn_require(graph, tn_le(cx, tn_dim(indices, i), tn_dim(data, i)),
                       "the indices %s of %s are longer on axis %d than its data %s",
                       tn_format_shape(cx, indices->type), tn_op_name(cx, call), i, tn_format_shape(cx, data->type));
    tn_require_indexable(graph, call, axis, indices->type);
}

static tn_node infer_gather_elements(tn_graph *graph, tn_node call) {
    tn_node data = call->at[0];
    tn_require_element_indices(graph, call, tn_axis(graph->cx, call->at[2], tn_rank(data)));
    return tn_tensor_type(graph->cx, data->dtype, call->at[1]->type->at, tn_rank(data));
}

static tn_node gather_elements_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    int axis = tn_axis(cx, call->at[2], tn_rank(call));
    tn_shape at = tn_shape_from(cx, index, tn_rank(call));
    at.at[axis] = tn_checked_index(cx, call, tn_load(cx, call->at[1], index), axis);
    return tn_load(cx, call->at[0], at.at);
}

const tn_op tn_op_gather_elements = {
    .signature = "gather_elements(data: tensor, indices: integer tensor, axis: int = 0)",
    .infer = infer_gather_elements,
    .element = gather_elements_at,
};

/* gather_nd */

static tn_node infer_gather_nd(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], indices = call->at[1];
    tn_require_rank(cx, call, indices, 1, TN_MAX_RANK);
    int outer = tn_rank(indices) - 1;
    int64_t batch = tn_known_int(cx, call->at[2], "batch_dims");
    int64_t depth = tn_known_int(cx, tn_dim(indices, outer), "the last extent of gather_nd's indices");
    if (batch < 0 || batch > outer || batch + depth > tn_rank(data))
        tn_fail(cx, "gather_nd with %lld batch axes cannot index %s with %s", (long long)batch,
                tn_format_shape(cx, data->type), tn_format_shape(cx, indices->type));
    for (int i = 0; i < batch; i++)
        if (!tn_is_int(tn_dim(data, i), 1)) tn_require_same_extent(graph, call, data, i, indices, i);
    int indexed = (int)(batch + depth);
    tn_shape shape = tn_shape_from(cx, indices->type->at, outer);
    tn_extend(cx, &shape, data->type->at + indexed, tn_rank(data) - indexed);
    tn_node type = tn_result_type(cx, data->dtype, &shape);
    for (int i = (int)batch; i < indexed; i++) tn_require_indexable(graph, call, i, type);
    return type;
}

static tn_node gather_nd_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node data = call->at[0], indices = call->at[1];
    int outer = tn_rank(indices) - 1, batch = (int)call->at[2]->imm.i;
    tn_shape at = {0}, coordinate = tn_shape_from(cx, index, outer);
    for (int i = 0; i < batch; i++) tn_add_axis(cx, &at, tn_is_int(tn_dim(data, i), 1) ? tn_int(cx, 0) : index[i]);
    for (int i = 0; i < tn_dim(indices, outer)->imm.i; i++) {
        coordinate.at[outer] = tn_int(cx, i);
        tn_add_axis(cx, &at, tn_checked_index(cx, call, tn_load(cx, indices, coordinate.at), batch + i));
    }
    tn_extend(cx, &at, index + outer, tn_rank(call) - outer);
    return tn_load(cx, data, at.at);
}

const tn_op tn_op_gather_nd = {
    .signature = "gather_nd(data: tensor, indices: integer tensor, batch_dims: int = 0)",
    .infer = infer_gather_nd,
    .element = gather_nd_at,
};

/* reverse_sequence */

static tn_node infer_reverse_sequence(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], lengths = call->at[1];
    tn_axis_set(cx, TN_LIST_OF(cx, call->at[2], call->at[3]), tn_rank(data));
    tn_require_rank(cx, call, lengths, 1, 1);
    tn_require_same_extent(graph, call, data, tn_axis(cx, call->at[3], tn_rank(data)), lengths, 0);
    return data->type;
}

static tn_node reverse_sequence_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    int time = tn_axis(cx, call->at[2], tn_rank(call)), batch = tn_axis(cx, call->at[3], tn_rank(call));
    tn_node length = tn_cast(cx, TN_I64, tn_load(cx, call->at[1], index + batch)), one = tn_int(cx, 1);
    length = tn_check(cx, in_range(cx, length, tn_add(cx, tn_dim(call, time), one)), length,
                      "the length of a sequence is out of range");
    tn_shape at = tn_shape_from(cx, index, tn_rank(call));
    at.at[time] =
        tn_select(cx, tn_lt(cx, index[time], length), tn_sub(cx, tn_sub(cx, length, one), index[time]), index[time]);
    return tn_load(cx, call->at[0], at.at);
}

/* Reverses the first `seq_lengths[b]` elements of each member b of the batch. */
const tn_op tn_op_reverse_sequence = {
    .signature = "reverse_sequence(data: tensor, seq_lengths: integer tensor, seq_axis: int = 1, batch_axis: int = 0)",
    .infer = infer_reverse_sequence,
    .element = reverse_sequence_at,
};
