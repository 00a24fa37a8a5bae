/* Operators that select elements by their positions. */
#include "import/onnx/converter.h"

static tn_node convert_trilu(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), offset = tn_onnx_optional_list(c, "k", 1, 0);
    if (offset) tn_onnx_check_length(c, offset, "k", 1);
    tn_node k = offset ? offset->at[0] : NULL;
    return tn_onnx_flag(c, "upper", true) ? EMIT(triu, x, k) : EMIT(tril, x, k);
}

static tn_node convert_one_hot(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node indices = tn_onnx_cast(c, tn_onnx_input(c, 0), TN_I64), values = tn_onnx_input(c, 2);
    tn_node depth = tn_simplify(cx, tn_cast(cx, TN_I64, tn_onnx_scalar(c, tn_onnx_input(c, 1), "depth")));
    int rank = tn_rank(indices) + 1, axis = tn_onnx_axis(c, "axis", -1, rank);
    tn_require(c->graph, tn_lt(cx, tn_int(cx, 0), depth), "its 'depth' must be positive");
    depth = tn_plain_extent(c->graph, depth, "its 'depth'");
    if (c->opset >= 11) {
        tn_node from_end = EMIT(less, indices, tn_number_like(c->cx, indices, 0));
        indices = EMIT(where, from_end, EMIT(add, indices, tn_scalar_tensor(cx, depth)), indices);
    }
    tn_node classes = tn_along_axis(c->graph, tn_onnx_iota(c, depth), axis, rank);
    tn_node hot = EMIT(equal, EMIT(expand_dims, indices, TN_INTS(cx, axis)), classes);
    values = EMIT(reshape, values, TN_INTS(cx, 2));
    tn_node off = EMIT(take, values, tn_number_like(c->cx, indices, 0));
    return EMIT(where, hot, EMIT(take, values, tn_number_like(c->cx, indices, 1)), off);
}

const tn_onnx_operator tn_onnx_indexing[] = {
    {"Gather", 1, tn_onnx_same_signature, &tn_op_take},
    {"GatherElements", 11, tn_onnx_same_signature, &tn_op_gather_elements},
    {"GatherND", 11, tn_onnx_same_signature, &tn_op_gather_nd},
    {"OneHot", 9, convert_one_hot, NULL},
    {"Trilu", 14, convert_trilu, NULL},
    {0},
};
