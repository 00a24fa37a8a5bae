/* Folds constant scales and shifts into the linear layer before them.
 *
 *     c = conv2d(x, w); d = add(c, bias); y = multiply(d, scale)
 *  => c = conv2d(x, multiply(w, scale)); y = add(c, multiply(bias, scale))
 *
 * The arithmetic on weights is left in the graph, where it depends on constants alone. */
#include "graph/simplify.h"

#include <math.h>

#include "ops/rewrite.h"
#include "ops/shapes.h"

/* product + bias, where the product is a convolution or a matmul with a constant weight. */
typedef struct {
    tn_node product, weight, bias; /* the bias may be NULL */
    int channel_axis, weight_axis;
} layer;

static bool is_convolution(const tn_op *op) {
    return op == &tn_op_conv1d || op == &tn_op_conv2d || op == &tn_op_conv3d;
}

static bool find_product(const tn_graph_rewriter *rewriter, tn_node value, layer *found) {
    tn_node call = tn_sole_definition(rewriter, value);
    if (!call || !tn_is_float(call->dtype)) return false;
    if (is_convolution(tn_op_of(call)))
        *found = (layer){value, call->at[1], NULL, 1, 0};
    else if (tn_op_of(call) == &tn_op_matmul && tn_rank(call->at[1]) > 1)
        *found = (layer){value, call->at[1], NULL, tn_rank(call) - 1, tn_rank(call->at[1]) - 1};
    else
        return false;
    return tn_dtype_equal(found->weight->dtype, call->dtype) && tn_is_constant(&rewriter->graph, found->weight);
}

static bool is_per_channel(const tn_graph *graph, const layer *linear, tn_node value) {
    int skipped = tn_rank(linear->product) - tn_rank(value);
    if (skipped < 0 || !tn_is_constant(graph, value)) return false;
    for (int i = 0; i < tn_rank(value); i++) {
        bool spans_channels =
            skipped + i == linear->channel_axis && tn_dim(value, i) == tn_dim(linear->product, skipped + i);
        if (!spans_channels && !tn_is_int(tn_dim(value, i), 1)) return false;
    }
    return true;
}

static bool find_layer(const tn_graph_rewriter *rewriter, tn_node value, layer *found) {
    tn_node sum = tn_sole_definition(rewriter, value);
    if (!sum || tn_op_of(sum) != &tn_op_add) return find_product(rewriter, value, found);
    for (int side = 0; side < 2; side++) {
        if (!find_product(rewriter, sum->at[side], found)) continue;
        found->bias = sum->at[1 - side];
        if (found->bias != found->product && is_per_channel(&rewriter->graph, found, found->bias)) return true;
    }
    return false;
}

/* An infinite scale does not distribute over a sum. One that is still to be computed is taken to be finite. */
static bool distributes(tn_node scale) {
    for (int64_t i = 0; scale->kind == TN_CONSTANT && i < tn_static_count(scale->type); i++)
        if (!isfinite(tn_scalar_read(scale->dtype, scale->imm.p, i).f)) return false;
    return true;
}

static tn_node scale_layer(tn_graph *graph, const layer *linear, tn_node scale) {
    if (!distributes(scale)) return NULL;
    tn_node along_weight = tn_along_axis(graph, scale, linear->weight_axis, tn_rank(linear->weight));
    tn_node product =
        tn_emit_with_arg(graph, linear->product, 1, TN_EMIT(graph, multiply, linear->weight, along_weight));
    return linear->bias ? TN_EMIT(graph, add, product, TN_EMIT(graph, multiply, linear->bias, scale)) : product;
}

static tn_node shift_layer(tn_graph *graph, const layer *linear, tn_node shift) {
    return TN_EMIT(graph, add, linear->product, linear->bias ? TN_EMIT(graph, add, linear->bias, shift) : shift);
}

/* `op(value, constant)` folded into the layer that gives `value`, or NULL. */
static tn_node fold_into_layer(tn_graph_rewriter *rewriter, const tn_op *op, tn_node value, tn_node constant) {
    tn_graph *graph = &rewriter->graph;
    layer linear;
    if (value == constant || !find_layer(rewriter, value, &linear) || !is_per_channel(graph, &linear, constant))
        return NULL;
    if (op == &tn_op_multiply) return scale_layer(graph, &linear, constant);
    if (op == &tn_op_divide) return scale_layer(graph, &linear, TN_EMIT(graph, reciprocal, constant));
    return shift_layer(graph, &linear, op == &tn_op_add ? constant : TN_EMIT(graph, negative, constant));
}

static tn_node fold_or_emit(tn_graph_rewriter *rewriter, const tn_op *op, tn_node value, tn_node constant) {
    tn_node folded = fold_into_layer(rewriter, op, value, constant);
    return folded ? folded : tn_emit(&rewriter->graph, op, TN_NODES_OF(value, constant));
}

static tn_node fold_scale(tn_graph_rewriter *rewriter, tn_node call) {
    const tn_op *op = tn_op_of(call);
    if (op == &tn_op_batch_norm) {
        tn_node scale, shift;
        tn_batch_norm_terms(&rewriter->graph, call, &scale, &shift);
        return fold_or_emit(rewriter, &tn_op_add, fold_or_emit(rewriter, &tn_op_multiply, call->at[0], scale), shift);
    }
    bool commutes = op == &tn_op_add || op == &tn_op_multiply;
    if (!commutes && op != &tn_op_subtract && op != &tn_op_divide) return NULL;
    tn_node folded = fold_into_layer(rewriter, op, call->at[0], call->at[1]);
    return folded || !commutes ? folded : fold_into_layer(rewriter, op, call->at[1], call->at[0]);
}

tn_node tn_fold_scales(tn_ctx *cx, tn_node module) { return tn_rewrite_graphs(cx, module, fold_scale); }
