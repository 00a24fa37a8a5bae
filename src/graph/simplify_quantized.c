/* Multiplies dequantised 8-bit operands as integers, exactly, and scales the sums.
 *
 *     y = matmul(dequantize(a, sa, za), dequantize(b, sb, zb))
 *  => y = astype(matmul(int16(a) - za, int16(b) - zb, out_dtype="int32"), "float32") * (sa * sb)
 */
#include "graph/simplify.h"

#include "ops/quantize.h"
#include "ops/rewrite.h"

enum { MAX_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

/* values * scale, where the scale has rank 0 or that of the values. */
typedef struct {
    tn_node values, scale;
} factored;

static tn_node broadcastable(tn_graph *graph, tn_node call, tn_node parameter) {
    if (!parameter) return NULL;
    if (tn_static_count(parameter->type) == 1) return tn_as_number(graph, parameter);
    int axis = tn_axis(graph->cx, tn_arg(graph->cx, call, "axis"), tn_rank(call));
    tn_shape shape = tn_extents(graph->cx, call);
    for (int i = 0; i < shape.count; i++)
        if (i != axis) shape.at[i] = tn_int(graph->cx, 1);
    return tn_reshape(graph, parameter, &shape);
}

static bool factor(tn_graph *graph, tn_node value, factored *found) {
    tn_node call = tn_defined_by(graph, value, &tn_op_permute_dims);
    if (call) {
        if (!factor(graph, call->at[0], found)) return false;
        found->values = tn_emit_with_arg(graph, value, 0, found->values);
        if (tn_rank(found->scale)) found->scale = tn_emit_with_arg(graph, value, 0, found->scale);
        return true;
    }
    call = tn_defined_by(graph, value, &tn_op_dequantize);
    if (!call || !tn_is_byte_integer(call->at[0]->dtype) || !tn_is_int(tn_arg(graph->cx, call, "block_size"), 0))
        return false;
    if (call->at[2] && !tn_dtype_equal(call->at[2]->dtype, call->at[0]->dtype)) return false;
    found->values = tn_less_zero_point(graph, call->at[0], broadcastable(graph, call, call->at[2]));
    found->scale = TN_EMIT(graph, astype, broadcastable(graph, call, call->at[1]), tn_string(graph->cx, "float32"));
    return true;
}

/* Whether the scale is the same all along the axes from `first` to `last`, whose sums fit an int32. */
static bool leaves_sum(tn_ctx *cx, factored operand, int first, int last) {
    tn_node terms = tn_int(cx, 1);
    for (int axis = first; axis <= last; axis++) {
        if (tn_rank(operand.scale) && !tn_is_int(tn_dim(operand.scale, axis), 1)) return false;
        terms = tn_mul(cx, terms, tn_dim(operand.values, axis));
    }
    return tn_prove(cx, tn_le(cx, terms, tn_int(cx, MAX_TERMS)));
}

static tn_node use_integers(tn_graph_rewriter *rewriter, tn_node call) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    const tn_op *op = tn_op_of(call);
    bool convolves = op == &tn_op_conv1d || op == &tn_op_conv2d || op == &tn_op_conv3d;
    factored a, b;
    if ((!convolves && op != &tn_op_matmul) || !tn_dtype_equal(call->dtype, TN_F32)) return NULL;
    if (!factor(graph, call->at[0], &a) || !factor(graph, call->at[1], &b)) return NULL;
    int a_last = tn_rank(a.values) - 1, b_last = tn_rank(b.values) - 1;
    if (convolves) {
        if (tn_rank(a.scale) || !leaves_sum(cx, b, 1, b_last)) return NULL;
        if (tn_rank(b.scale))
            b.scale =
                tn_along_axis(graph, tn_reshape(graph, b.scale, &(tn_shape){{tn_dim(b.scale, 0)}, 1}), 1, b_last + 1);
    } else if (!a_last || !b_last || !leaves_sum(cx, a, a_last, a_last) || !leaves_sum(cx, b, b_last - 1, b_last - 1)) {
        return NULL;
    }
    tn_node args[TN_MAX_ARGS] = {a.values, b.values};
    for (int i = 2; i < call->count; i++) args[i] = call->at[i];
    args[call->count - 1] = tn_string(cx, "int32"); /* out_dtype */
    tn_node sums = TN_EMIT(graph, astype, tn_emit(graph, op, args, call->count), tn_string(cx, "float32"));
    return TN_EMIT(graph, multiply, sums, TN_EMIT(graph, multiply, a.scale, b.scale));
}

tn_node tn_multiply_as_integers(tn_ctx *cx, tn_node module) { return tn_rewrite_graphs(cx, module, use_integers); }
