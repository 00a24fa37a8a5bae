/* The two ends of a transposed convolution. Between them, channels are ordered by group, then phase, then channel of
 * the group: with channels last, the phases of one group are then interleaved already. */
#include "ops/elementwise.h"

static tn_node count_phases(tn_ctx *cx, tn_node call) {
    tn_node strides = call->at[1], count = tn_int(cx, 1);
    tn_require_rank(cx, call, call->at[0], strides->count + 2, strides->count + 2);
    bool valid = tn_known_int(cx, tn_arg(cx, call, "groups"), "groups") > 0;
    TN_EACH (stride, *strides) {
        valid = valid && tn_known_int(cx, *stride, "a stride") > 0 && (*stride)->imm.i <= INT32_MAX / count->imm.i;
        count = tn_mul(cx, count, *stride);
    }
    if (!valid) tn_fail(cx, "%s needs groups, and 1 to 2^31 - 1 phases", tn_op_name(cx, call));
    return count;
}

static tn_node infer_split_phases(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node weight = call->at[0], strides = call->at[1], groups = call->at[2], phases = count_phases(cx, call);
    tn_shape shape = {
        {tn_mul(cx, tn_mul(cx, groups, phases), tn_dim(weight, 1)), tn_floor_div(cx, tn_dim(weight, 0), groups)}, 2};
    for (int i = 0; i < strides->count; i++) {
        tn_node taps = tn_dim(weight, 2 + i);
        tn_require(graph, tn_eq(cx, tn_floor_mod(cx, taps, strides->at[i]), tn_int(cx, 0)),
                   "a stride must divide its window");
        tn_add_axis(cx, &shape, tn_floor_div(cx, taps, strides->at[i]));
    }
    return tn_result_type(cx, weight->dtype, &shape);
}

static tn_node split_phases_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node weight = call->at[0], strides = call->at[1], at[TN_MAX_RANK];
    tn_node rest = tn_floor_div(cx, index[0], tn_dim(weight, 1));
    for (int i = strides->count - 1; i >= 0; i--) {
        tn_node reversed = tn_sub(cx, tn_plus(cx, tn_dim(call, 2 + i), -1), index[2 + i]);
        at[2 + i] = tn_add(cx, tn_mul(cx, reversed, strides->at[i]), tn_floor_mod(cx, rest, strides->at[i]));
        rest = tn_floor_div(cx, rest, strides->at[i]);
    }
    at[0] = tn_add(cx, tn_mul(cx, rest, tn_dim(call, 1)), index[1]);
    at[1] = tn_floor_mod(cx, index[0], tn_dim(weight, 1));
    return tn_load(cx, weight, at);
}

/* A transposed convolution's weight as the plain one's.  */
const tn_op tn_op_split_phases = {
    .signature = "nn.split_phases(weight: number tensor, strides: ints, groups: int)",
    .infer = infer_split_phases,
    .element = split_phases_at,
};

static tn_node infer_join_phases(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], shape = call->at[4], phases = count_phases(cx, call), zero = tn_int(cx, 0);
    tn_require_rank(cx, call, data, shape->count, shape->count);
    if (call->at[2]->count != call->at[1]->count) tn_fail(cx, "nn.join_phases needs lists of one length");
    tn_node fits = tn_and(cx, tn_eq(cx, tn_dim(data, 0), shape->at[0]),
                          tn_eq(cx, tn_dim(data, 1), tn_mul(cx, shape->at[1], phases)));
    fits = tn_and(cx, fits, tn_eq(cx, tn_floor_mod(cx, shape->at[1], call->at[3]), zero));
    for (int i = 2; i < shape->count; i++) {
        tn_node skip = call->at[2]->at[i - 2], end = tn_add(cx, skip, tn_require_extent(graph, call, shape->at[i]));
        tn_node covered = tn_le(cx, tn_ceil_div(cx, end, call->at[1]->at[i - 2]), tn_dim(data, i));
        fits = tn_and(cx, fits, tn_and(cx, tn_le(cx, zero, skip), covered));
    }
    tn_require(graph, fits, "nn.join_phases cannot make %s of %s", tn_format_shape(cx, shape),
               tn_format_shape(cx, data->type));
    return tn_tensor_type(cx, data->dtype, shape->at, shape->count);
}

static tn_node join_phases_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node strides = call->at[1], channels = tn_floor_div(cx, tn_dim(call, 1), call->at[3]);
    tn_node at[TN_MAX_RANK] = {index[0]}, copy = tn_floor_div(cx, index[1], channels);
    for (int i = 0; i < strides->count; i++) {
        tn_node position = tn_add(cx, index[2 + i], call->at[2]->at[i]);
        at[2 + i] = tn_floor_div(cx, position, strides->at[i]);
        copy = tn_add(cx, tn_mul(cx, copy, strides->at[i]), tn_floor_mod(cx, position, strides->at[i]));
    }
    at[1] = tn_add(cx, tn_mul(cx, copy, channels), tn_floor_mod(cx, index[1], channels));
    return tn_load(cx, call->at[0], at);
}

/* Interleaves the phases, and leaves out the first `skip` positions. */
const tn_op tn_op_join_phases = {
    .signature = "nn.join_phases(data: tensor, strides: ints, skip: ints, groups: int, shape: shape)",
    .infer = infer_join_phases,
    .element = join_phases_at,
};
