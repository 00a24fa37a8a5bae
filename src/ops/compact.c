/* The one compaction: from a mask to the positions where it holds. */
#include "ops/program.h"

static tn_node infer_true_positions(tn_graph *graph, tn_node call) {
    return tn_result_type(graph->cx, TN_I64, &(tn_shape){{tn_require_extent(graph, call, call->at[1])}, 1});
}

/* Every position is written, and stays only if the mask holds there, so no branch depends on the mask. */
static tn_node true_positions_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node mask = call->at[0], one = tn_int(cx, 1), index[TN_MAX_RANK];
    tn_nodes statements = {0};
    tn_node next = tn_add_local(cx, &statements, "next", tn_int(cx, 0)),
            found = tn_add_local(cx, &statements, "found", tn_int(cx, 0));
    tn_node has_room = tn_lt(cx, tn_get(cx, found), tn_dim(call, 0));
    tn_node remains = tn_lt(cx, tn_get(cx, next), tn_element_count(cx, mask->type));
    tn_node write = tn_set_at(cx, result, tn_get(cx, found), tn_get(cx, next));
    tn_unflatten_index(cx, mask->type, tn_get(cx, next), index);
    tn_node step = TN_SEQ_OF(cx, write, tn_advance(cx, found, tn_load(cx, mask, index)), tn_advance(cx, next, one));
    TN_PUSH(cx, statements, tn_while(cx, tn_and(cx, has_room, remains), step));
    TN_PUSH(cx, statements, tn_while(cx, has_room, TN_SEQ_OF(cx, write, tn_advance(cx, found, one))));
    return tn_seq_from(cx, statements);
}

/* The first `count` of them, row-major. If there are too few, the mask's number of elements stands for the rest. */
const tn_op tn_op_true_positions = {
    .signature = "true_positions(mask: bool tensor, count: int)",
    .infer = infer_true_positions,
    .program = true_positions_program,
};

tn_node tn_all_true_positions(tn_graph *graph, tn_node mask) {
    tn_node count = TN_EMIT(graph, sum, TN_EMIT(graph, astype, mask, tn_string(graph->cx, "int64")));
    return TN_EMIT(graph, true_positions, mask, tn_bind_size(graph, tn_read_int(graph, count, 0), "a count"));
}
