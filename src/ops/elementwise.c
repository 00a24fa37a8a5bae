#include "ops/elementwise.h"

tn_node tn_infer_elementwise(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_shape shape = {0};
    tn_node samples[TN_MAX_ARGS];
    for (int i = 0; i < call->count; i++) {
        tn_node arg = samples[i] = call->at[i];
        if (!arg || !tn_is_tensor(arg)) continue;
        tn_broadcast_shape(graph, &shape, arg->type->at, tn_rank(arg));
        samples[i] = tn_number(cx, arg->dtype, 2);
    }
    return tn_result_type(cx, tn_op_of(call)->scalar(cx, samples)->dtype, &shape);
}

tn_node tn_elementwise_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node x[TN_MAX_ARGS];
    for (int i = 0; i < call->count; i++) {
        tn_node arg = call->at[i];
        x[i] = arg && tn_is_tensor(arg) ? tn_broadcast_load(cx, arg, call, index) : arg;
    }
    return tn_op_of(call)->scalar(cx, x);
}
