/* Every operator, under the file that defines it with its signature. TN_EMIT(graph, add, a, b) names one.
 * Axes may be negative, and a `tensor` that stands for one number has one element. */
#pragma once

#include "ops/args.h"
#include "ops/graph.h"

/* clang-format off */
#define TN_OPS(X) \
    /* unary.c */ \
    X(abs) X(negative) X(sign) X(square) X(reciprocal) X(ceil) X(floor) X(round) X(trunc) X(exp) X(expm1) X(log) \
    X(log1p) X(sqrt) X(rsqrt) X(erf) X(sin) X(cos) X(tan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) \
    X(asin) X(acos) X(atan) X(isnan) X(isinf) X(isfinite) X(logical_not) X(bitwise_not) X(astype) X(reinterpret) \
    /* activation.c */ \
    X(relu) X(sigmoid) X(silu) X(mish) X(gelu) X(gelu_tanh) X(softplus) X(softsign) X(hardswish) X(leakyrelu) X(elu) \
    X(celu) X(selu) X(hardsigmoid) X(prelu) \
    /* binary.c */ \
    X(add) X(subtract) X(multiply) X(divide) X(floor_divide) X(mod) X(floor_mod) X(power) X(minimum) X(maximum) \
    X(equal) X(not_equal) X(less) X(less_equal) X(greater) X(greater_equal) X(logical_and) X(logical_or) \
    X(logical_xor) X(bitwise_and) X(bitwise_or) X(bitwise_xor) X(left_shift) X(right_shift) X(where) X(clip) \
    /* view.c */ \
    X(reshape) X(expand_dims) X(squeeze) X(permute_dims) X(broadcast_to) X(strided_slice) X(tile) \
    X(match_shape) \
    /* assemble.c */ \
    X(concat) X(pad) X(full) X(arange) X(tril) X(triu) \
    /* gather.c */ \
    X(take) X(gather_elements) X(gather_nd) X(reverse_sequence) \
    /* scatter.c */ \
    X(scatter_elements) X(scatter_nd) X(update_cache) \
    /* cumulative.c */ \
    X(cumsum) X(cumprod) X(logcumsumexp) \
    /* sort.c */ \
    X(argsort) X(argsort_rows) \
    /* compact.c */ \
    X(true_positions) \
    /* suppress.c */ \
    X(suppress_boxes) \
    /* resize.c */ \
    X(resize) X(resize_coordinates) X(cubic_filter) \
    /* reduce.c */ \
    X(sum) X(prod) X(max) X(min) X(mean) X(argmax) X(argmin) \
    /* quantize.c */ \
    X(quantize) X(dequantize) \
    /* dequantize_packed.c */ \
    X(dequantize_packed) \
    /* contract.c */ \
    X(matmul) X(einsum) X(grouped_matmul) \
    /* conv.c */ \
    X(conv1d) X(conv2d) X(conv3d) X(conv1d_transpose) X(conv2d_transpose) X(conv3d_transpose) \
    /* phases.c */ \
    X(split_phases) X(join_phases) \
    /* random.c */ \
    X(random_uniform) X(random_normal) \
    /* sample.c */ \
    X(grid_sample) \
    /* regions.c */ \
    X(roi_align) X(roi_pool) \
    /* fourier.c */ \
    X(fft) X(frames) \
    /* determinant.c */ \
    X(det) \
    /* col2im.c */ \
    X(col2im) \
    /* pool.c */ \
    X(max_pool1d) X(max_pool2d) X(max_pool3d) X(avg_pool1d) X(avg_pool2d) X(avg_pool3d) X(sum_pool1d) X(sum_pool2d) \
    X(sum_pool3d) X(argmax_pool1d) X(argmax_pool2d) X(argmax_pool3d) \
    /* normalize.c */ \
    X(softmax) X(log_softmax) X(layer_norm) X(rms_norm) X(group_norm) X(instance_norm) X(batch_norm)
/* clang-format on */

#define TN_DECLARE_OP(name) extern const tn_op tn_op_##name;
TN_OPS(TN_DECLARE_OP)

/* Whether `call` pads with a literal. If so, gives that and the amounts for each axis, which may be negative. */
bool tn_match_constant_pad(tn_ctx *cx, tn_node call, tn_node *before, tn_node *after, tn_node *fill);
/* Counts where `mask` holds, binds that as a size, and gives the row-major positions. */
tn_node tn_all_true_positions(tn_graph *graph, tn_node mask);
/* The tensors for which a batch_norm is data * scale + shift. */
void tn_batch_norm_terms(tn_graph *graph, tn_node call, tn_node *scale, tn_node *shift);
