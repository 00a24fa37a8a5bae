/* Every operator. TN_EMIT(graph, add, a, b) names one; its definition in this folder starts with its signature.
 * Operands have one element type unless noted. Axes may be negative. A `tensor` that stands for one number has one
 * element. */
#pragma once

#include "ops/args.h"
#include "ops/graph.h"

/* clang-format off */
#define TN_OPS(X) \
    /* unary.c: (x). round ties to even. */ \
    X(abs) X(negative) X(sign) X(square) X(reciprocal) X(ceil) X(floor) X(round) X(trunc) \
    X(exp) X(expm1) X(log) X(log1p) X(sqrt) X(rsqrt) X(erf) \
    X(sin) X(cos) X(tan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) \
    X(isnan) X(isinf) X(isfinite) X(logical_not) X(bitwise_not) \
    X(astype)           /* (x, dtype: str) */ \
    /* activation.c: (data) */ \
    X(relu) X(sigmoid) X(silu) X(mish) X(gelu) X(gelu_tanh) X(softplus) X(softsign) X(hardswish) \
    X(leakyrelu)        /* (data, alpha: float = 0.01) */ \
    X(elu) X(celu)      /* (data, alpha: float = 1.0) */ \
    X(selu)             /* (data, alpha: float = 1.6732632, gamma: float = 1.0507010) */ \
    X(hardsigmoid)      /* (data, alpha: float = 0.2, beta: float = 0.5) */ \
    X(prelu)            /* (data, alpha, axis: int = 1); a vector lies along axis, other ranks broadcast */ \
    /* binary.c: (x1, x2), broadcast. divide and mod truncate; an exponent may have any type. */ \
    X(add) X(subtract) X(multiply) X(divide) X(floor_divide) X(mod) X(floor_mod) X(power) X(minimum) X(maximum) \
    X(equal) X(not_equal) X(less) X(less_equal) X(greater) X(greater_equal) \
    X(logical_and) X(logical_or) X(logical_xor) X(bitwise_and) X(bitwise_or) X(bitwise_xor) \
    X(left_shift) X(right_shift) \
    X(where)            /* (condition, x1, x2) */ \
    X(clip)             /* (x, min: tensor = None, max: tensor = None) */ \
    /* view.c */ \
    X(reshape)          /* (x, shape: shape); one extent may be -1, and 0 means 0 */ \
    X(expand_dims)      /* (x, axis: ints) */ \
    X(squeeze)          /* (x, axis: ints = None) */ \
    X(permute_dims)     /* (x, axes: ints = None) */ \
    X(broadcast_to)     /* (x, shape: shape); both ways, as ONNX's Expand */ \
    X(strided_slice)    /* (x, axes: ints, begin: ints, end: ints, strides: ints = None); clamps as ONNX's Slice */ \
    X(tile)             /* (data, repeats: ints) */ \
    /* assemble.c */ \
    X(concat)           /* (tensors: tensors, axis: int = 0) */ \
    X(pad)              /* (data, pad_width: ints, pad_mode: str = "constant", pad_value: tensor = None); \
                           widths before0, after0, before1...; modes constant, reflect, replicate, circular */ \
    X(full)             /* (shape: shape, fill_value: tensor, dtype: str = None) */ \
    X(arange)           /* (start: int, end: int, step: int = 1, dtype: str = "int64") */ \
    X(tril) X(triu)     /* (x, k: int = 0) */ \
    /* gather.c */ \
    X(take)             /* (x, indices, axis: int = 0) */ \
    X(gather_elements)  /* (data, indices, axis: int = 0) */ \
    X(gather_nd)        /* (data, indices, batch_dims: int = 0) */ \
    /* resize.c */ \
    X(resize)           /* (data, size: shape, scales: tensor = None, method: str = "linear", \
                           coordinate_transformation_mode: str = "half_pixel", rounding_method: str = \
                           "round_prefer_floor", cubic_alpha: float = -0.75, cubic_exclude: bool = False); \
                           size and scales cover all axes; methods nearest_neighbor, linear, cubic */ \
    /* reduce.c: (x, axis: ints = None, keepdims: bool = False). None is all axes, and [] none. */ \
    X(sum) X(prod) X(max) X(min) X(mean) \
    X(argmax) X(argmin) /* (x, axis: int, keepdims: bool = False, select_last_index: bool = False) */ \
    X(cumsum)           /* (data, axis: int, exclusive: bool = False, reverse: bool = False) */ \
    /* contract.c */ \
    X(matmul)           /* (x1, x2) */ \
    X(einsum)           /* (operands: tensors, subscripts: str) */ \
    /* conv.c: (data, weight, strides: ints = [1], padding: ints = [0], dilation: ints = [1], groups: int = 1). \
     * Layouts are ONNX's, and padding is all befores, then all afters. */ \
    X(conv1d) X(conv2d) X(conv3d) \
    /* (data, weight, strides, padding, output_padding: ints = [0], dilation, groups) */ \
    X(conv1d_transpose) X(conv2d_transpose) X(conv3d_transpose) \
    /* pool.c: (data, pool_size: ints, strides, padding, dilation, ceil_mode: bool = False), and for an average \
     * count_include_pad: bool = False */ \
    X(max_pool1d) X(max_pool2d) X(max_pool3d) X(avg_pool1d) X(avg_pool2d) X(avg_pool3d) \
    X(sum_pool1d) X(sum_pool2d) X(sum_pool3d) \
    /* normalize.c. Any gamma, beta or weight may be None. */ \
    X(softmax) X(log_softmax) /* (data, axis: int = -1) */ \
    X(layer_norm)       /* (data, gamma, beta, axes: ints = [-1], epsilon: float = 1e-05) */ \
    X(rms_norm)         /* (data, weight, axes: ints = [-1], epsilon: float = 1e-05) */ \
    X(group_norm)       /* (data, gamma, beta, num_groups: int = 1, epsilon: float = 1e-05); gamma per channel */ \
    X(instance_norm)    /* (data, gamma, beta, epsilon: float = 1e-05) */ \
    X(batch_norm)       /* (data, gamma, beta, moving_mean, moving_var, axis: int = 1, epsilon: float = 1e-05) */
/* clang-format on */

#define TN_DECLARE_OP(name) extern const tn_op tn_op_##name;
TN_OPS(TN_DECLARE_OP)

/* Whether `call` pads with a literal. If so, gives that and the amounts for each axis, which may be negative. */
bool tn_match_constant_pad(tn_ctx *cx, tn_node call, tn_node *before, tn_node *after, tn_node *fill);
/* The tensors for which a batch_norm is data * scale + shift. */
void tn_batch_norm_terms(tn_graph *graph, tn_node call, tn_node *scale, tn_node *shift);
