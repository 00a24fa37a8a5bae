/* Linear quantisation: real = (quantised - zero_point) * scale.
 * A scale or zero point is one number; or a vector along `axis`; or, with a block_size, has the data's rank and one
 * element for each block along `axis`. */
#include "ops/quantize.h"

#include "ir/minifloat.h"
#include "ops/elementwise.h"

static int axis_of(tn_ctx *cx, tn_node call) { return tn_axis(cx, tn_arg(cx, call, "axis"), tn_rank(call->at[0])); }
static bool is_one_number(tn_node parameter) { return tn_static_count(parameter->type) == 1; }

static void require_parameter_shape(tn_graph *graph, tn_node call, tn_node parameter) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], block = tn_arg(cx, call, "block_size");
    if (!parameter || is_one_number(parameter)) return;
    int axis = axis_of(cx, call);
    if (tn_is_int(block, 0)) {
        tn_require_rank(cx, call, parameter, 1, 1);
        tn_require_same_extent(graph, call, parameter, 0, data, axis);
        return;
    }
    tn_require_rank(cx, call, parameter, tn_rank(data), tn_rank(data));
    for (int i = 0; i < tn_rank(data); i++)
        if (i != axis) tn_require_same_extent(graph, call, parameter, i, data, i);
    tn_require(graph, tn_eq(cx, tn_dim(parameter, axis), tn_ceil_div(cx, tn_dim(data, axis), block)),
               "%s needs a scale and zero point for each block of %s along axis %d of %s, but got %s",
               tn_op_name(cx, call), tn_format_extent(cx, block), axis, tn_format_shape(cx, data->type),
               tn_format_shape(cx, parameter->type));
}

static tn_node infer_quantization(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    long long block = tn_known_int(cx, tn_arg(cx, call, "block_size"), "the block size");
    if (block < 0 || block > INT32_MAX) tn_fail(cx, "the block size must be from 0 to 2^31 - 1, but is %lld", block);
    require_parameter_shape(graph, call, call->at[1]);
    require_parameter_shape(graph, call, call->at[2]);
    tn_shape shape = tn_extents(cx, call->at[0]);
    return tn_result_type(cx, tn_named_dtype(cx, tn_arg(cx, call, "out_dtype")), &shape);
}

static tn_node parameter_at(tn_ctx *cx, tn_node call, tn_node parameter, const tn_node *index) {
    if (is_one_number(parameter)) return tn_only_element(cx, parameter);
    tn_node block = tn_arg(cx, call, "block_size");
    int axis = axis_of(cx, call);
    if (tn_is_int(block, 0)) return tn_load(cx, parameter, index + axis);
    tn_shape at = tn_shape_from(cx, index, tn_rank(parameter));
    at.at[axis] = tn_floor_div(cx, index[axis], block);
    return tn_load(cx, parameter, at.at);
}

static tn_node zero_point_at(tn_ctx *cx, tn_node call, tn_dtype type, const tn_node *index) {
    return call->at[2] ? tn_cast(cx, type, parameter_at(cx, call, call->at[2], index)) : tn_number(cx, type, 0);
}

static tn_node clamp(tn_ctx *cx, tn_node x, tn_node low, tn_node high) { return tn_min(cx, tn_max(cx, x, low), high); }

/* Adding 1.5 * 2^23 rounds to even and leaves the integer in the low bits, in fewer instructions than a cast. */
static tn_node round_to_integer(tn_ctx *cx, tn_dtype type, tn_node quotient, tn_node zero_point) {
    if (quotient->dtype.bits == 64) quotient = TN_MATH_OF(cx, NEARBYINT, quotient);
    tn_node offset = tn_cast(cx, TN_F32, zero_point), rounder = tn_number(cx, TN_F32, 0x1.8p23);
    tn_node low = tn_sub(cx, tn_like(cx, offset, (double)tn_scalar_identity(TN_MAX, type).i), offset);
    tn_node high = tn_sub(cx, tn_like(cx, offset, (double)tn_scalar_identity(TN_MIN, type).i), offset);
    tn_node rounded = tn_add(cx, clamp(cx, tn_cast(cx, TN_F32, quotient), low, high), rounder);
    return tn_cast(cx, type, tn_add(cx, tn_reinterpret(cx, TN_I32, rounded), zero_point));
}

static tn_node quantize_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_dtype type = call->dtype;
    tn_node scale = parameter_at(cx, call, call->at[1], index);
    tn_node quotient = tn_div(cx, tn_cast(cx, scale->dtype, tn_load(cx, call->at[0], index)), scale);
    if (!tn_is_float(type)) return round_to_integer(cx, type, quotient, zero_point_at(cx, call, TN_I32, index));
    tn_node sum = tn_cast(cx, tn_widened(quotient->dtype), quotient);
    if (call->at[2]) sum = tn_add(cx, sum, zero_point_at(cx, call, sum->dtype, index));
    if (tn_arg(cx, call, "saturate")->imm.i)
        sum = clamp(cx, sum, tn_like(cx, sum, -tn_largest_float(type)), tn_like(cx, sum, tn_largest_float(type)));
    return tn_cast(cx, type, sum);
}

static tn_node infer_quantize(tn_graph *graph, tn_node call) {
    tn_node type = infer_quantization(graph, call);
    if (type->dtype.bits > 16 || tn_is_bool(type->dtype))
        tn_fail(graph->cx, "quantize gives numbers of up to 16 bits, not %s", tn_dtype_name(graph->cx, type->dtype));
    return type;
}

/* Divides in the type of the scale. Integers always saturate. */
const tn_op tn_op_quantize = {
    .signature = "quantize(data: number tensor, scale: float tensor, zero_point: number tensor = None, axis: int = -1, "
                 "out_dtype: str = \"int8\", block_size: int = 0, saturate: bool = True)",
    .infer = infer_quantize,
    .element = quantize_at,
};

static tn_node dequantize_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node data = call->at[0], zero_point = call->at[2];
    bool is_whole = tn_is_integer(data->dtype) && (!zero_point || tn_is_integer(zero_point->dtype));
    tn_dtype exact = is_whole ? TN_I32 : TN_F32;
    tn_node value = tn_cast(cx, exact, tn_load(cx, data, index));
    if (zero_point) value = tn_sub(cx, value, zero_point_at(cx, call, exact, index));
    tn_node scale = tn_cast(cx, TN_F32, parameter_at(cx, call, call->at[1], index));
    return tn_cast(cx, call->dtype, tn_mul(cx, tn_cast(cx, TN_F32, value), scale));
}

static tn_node infer_dequantize(tn_graph *graph, tn_node call) {
    if (call->at[0]->dtype.bits > 32)
        tn_fail(graph->cx, "dequantize takes numbers of up to 32 bits, not %s",
                tn_dtype_name(graph->cx, call->at[0]->dtype));
    return infer_quantization(graph, call);
}

/* Even a small weight is not folded, so that its product can still be done in integers. */
static tn_node keep_weight(tn_graph *graph, tn_node call) {
    return tn_is_byte_integer(call->at[0]->dtype) && tn_rank(call) > 1 ? tn_bind_call(graph, call) : NULL;
}

/* Multiplies in float32. */
const tn_op tn_op_dequantize = {
    .signature = "dequantize(data: number tensor, scale: float tensor, zero_point: number tensor = None, "
                 "axis: int = -1, out_dtype: str = \"float32\", block_size: int = 0)",
    .infer = infer_dequantize,
    .element = dequantize_at,
    .simplify = keep_weight,
};

tn_node tn_less_zero_point(tn_graph *graph, tn_node data, tn_node zero_point) {
    tn_node exact = tn_string(graph->cx, tn_is_byte_integer(data->dtype) ? "int16" : "float32");
    data = TN_EMIT(graph, astype, data, exact);
    return zero_point ? TN_EMIT(graph, subtract, data, TN_EMIT(graph, astype, zero_point, exact)) : data;
}
