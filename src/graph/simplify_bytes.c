/* Where the CPU multiplies unsigned by signed bytes four at a time, leaves the operands of an integer product as bytes
 * and takes the zero point out of the sum. Sums wrap, so the result is the same to the bit.
 *
 *     matmul(int16(a) - z, int16(w))   =>   matmul(a, w) - z * matmul(ones, w)
 */
#include "graph/simplify.h"

#include "ops/quantize.h"
#include "ops/rewrite.h"

/* A value that is int16(bytes) - zero. */
typedef struct {
    tn_node bytes, zero; /* the zero point may be NULL */
} centred;

static bool all_within(tn_node constant, int64_t low, int64_t high) {
    if (constant->kind != TN_CONSTANT) return false;
    for (int64_t i = 0; i < tn_static_count(constant->type); i++) {
        int64_t value = tn_scalar_read(constant->dtype, constant->imm.p, i).i;
        if (value < low || value > high) return false;
    }
    return true;
}

/* The zero point must be a value that the bytes could have. */
static bool match_centred(const tn_graph *graph, tn_node value, centred *found) {
    tn_node difference = tn_defined_by(graph, value, &tn_op_subtract);
    tn_node widened = tn_defined_by(graph, difference ? difference->at[0] : value, &tn_op_astype);
    if (!widened || !tn_is_byte_integer(widened->at[0]->dtype) || widened->type != value->type) return false;
    if (!tn_is_signed(value->dtype) || value->dtype.bits != 16) return false;
    tn_dtype type = widened->at[0]->dtype;
    tn_node zero = difference ? difference->at[1] : NULL,
            source = zero ? tn_defined_by(graph, zero, &tn_op_astype) : NULL;
    *found = (centred){widened->at[0], source ? source->at[0] : zero};
    return !zero || tn_dtype_equal(found->zero->dtype, type) ||
           all_within(zero, tn_scalar_identity(TN_MAX, type).i, tn_scalar_identity(TN_MIN, type).i);
}

static tn_node as_type(tn_graph *graph, tn_node x, const char *type) {
    return TN_EMIT(graph, astype, x, tn_string(graph->cx, type));
}

static tn_node number_like(tn_ctx *cx, tn_node x, double value) {
    return tn_scalar_tensor(cx, tn_number(cx, x->dtype, value));
}

/* The same difference from unsigned bytes, with an int32 zero point of rank 0. */
static centred made_unsigned(tn_graph *graph, centred a) {
    tn_ctx *cx = graph->cx;
    a.zero =
        a.zero ? as_type(graph, tn_as_number(graph, a.zero), "int32") : tn_scalar_tensor(cx, tn_number(cx, TN_I32, 0));
    if (!tn_is_signed(a.bytes->dtype)) return a;
    tn_node wrapped = as_type(graph, a.bytes, "uint8");
    return (centred){TN_EMIT(graph, bitwise_xor, wrapped, number_like(cx, wrapped, 128)),
                     TN_EMIT(graph, add, a.zero, number_like(cx, a.zero, 128))};
}

/* What one unit of the zero point adds to each result. */
static tn_node weight_sums(tn_graph *graph, tn_node call, tn_node weight) {
    tn_ctx *cx = graph->cx;
    tn_node wide = as_type(graph, weight, "int32");
    if (tn_op_of(call) == &tn_op_matmul)
        return TN_EMIT(graph, sum, wide, TN_INTS(cx, -2), tn_bool(cx, tn_rank(call->at[0]) > 1));
    tn_node sums = TN_EMIT(graph, sum, TN_EMIT(graph, reshape, wide, TN_LIST_OF(cx, tn_dim(weight, 0), tn_int(cx, -1))),
                           TN_INTS(cx, 1));
    return tn_along_axis(graph, sums, 1, tn_rank(call));
}

static tn_node use_bytes(tn_graph_rewriter *rewriter, tn_node call) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    const tn_op *op = tn_op_of(call);
    if (op != &tn_op_matmul && op != &tn_op_conv1d && op != &tn_op_conv2d && op != &tn_op_conv3d) return NULL;
    tn_node pad = tn_defined_by(graph, call->at[0], &tn_op_pad), before[TN_MAX_RANK], after[TN_MAX_RANK], fill;
    if (pad && !(tn_match_constant_pad(cx, pad, before, after, &fill) && tn_is_int(fill, 0))) return NULL;
    centred a, w;
    if (!tn_dtype_equal(call->dtype, TN_I32) || !match_centred(graph, pad ? pad->at[0] : call->at[0], &a) ||
        !match_centred(graph, call->at[1], &w))
        return NULL;
    bool plain_weight =
        tn_is_signed(w.bytes->dtype) && (!w.zero || all_within(w.zero, 0, 0)) && tn_is_constant(graph, w.bytes);
    if (!plain_weight || tn_rank(w.bytes) < 2 || (a.zero && tn_static_count(a.zero->type) != 1)) return NULL;
    a = made_unsigned(graph, a);
    tn_node args[TN_MAX_ARGS] = {a.bytes, w.bytes};
    if (pad) args[0] = TN_EMIT(graph, pad, a.bytes, pad->at[1], NULL, as_type(graph, a.zero, "uint8"));
    for (int i = 2; i < call->count; i++) args[i] = call->at[i];
    tn_node excess = TN_EMIT(graph, multiply, a.zero, weight_sums(graph, call, w.bytes));
    return TN_EMIT(graph, subtract, tn_emit(graph, op, args, call->count), excess);
}

tn_node tn_multiply_as_bytes(tn_ctx *cx, tn_node module, const tn_target *target) {
    return target->has_byte_dot ? tn_rewrite_graphs(cx, module, use_bytes) : module;
}
