/* Quantisation, and products of quantised operands, whose sums are exact. */
#include "import/onnx/converter.h"
#include "ops/quantize.h"

static tn_node type_name(tn_onnx_call *c, tn_dtype type) { return tn_string(c->cx, tn_dtype_name(c->cx, type)); }

/* The type that an attribute names, unless it is absent or 0. */
static tn_dtype type_or(tn_onnx_call *c, const char *name, tn_dtype fallback) {
    int64_t number = tn_onnx_int(c, name, 0);
    return number ? tn_onnx_element_type(c->cx, number) : fallback;
}

static tn_node int_attribute(tn_onnx_call *c, const char *name, int fallback) {
    return tn_int(c->cx, tn_onnx_int(c, name, fallback));
}

static tn_node zero_point_of(tn_onnx_call *c, tn_dtype type, int position) {
    tn_node zero_point = tn_onnx_optional_input(c, position);
    if (zero_point && !tn_dtype_equal(zero_point->dtype, type))
        tn_fail(c->cx, "a zero point is %s, and must be %s like its values", tn_dtype_name(c->cx, zero_point->dtype),
                tn_dtype_name(c->cx, type));
    return zero_point;
}

/* A scale that is an integer or a power of two has no division of its own. */
static tn_dtype division_type(tn_dtype scale) {
    return !tn_is_float(scale) ? TN_F64 : scale.bits < 16 ? TN_F32 : scale;
}

static tn_node convert_quantize(tn_onnx_call *c) {
    tn_node scale = tn_onnx_input(c, 1), zero_point = tn_onnx_optional_input(c, 2);
    tn_dtype type = type_or(c, "output_dtype", zero_point ? zero_point->dtype : TN_U8);
    scale = tn_onnx_cast(c, scale, type_or(c, "precision", division_type(scale->dtype)));
    return EMIT(quantize, tn_onnx_input(c, 0), scale, zero_point_of(c, type, 2), int_attribute(c, "axis", 1),
                type_name(c, type), int_attribute(c, "block_size", 0),
                tn_bool(c->cx, tn_onnx_flag(c, "saturate", true)));
}

static tn_node convert_dequantize(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), scale = tn_onnx_input(c, 1);
    return EMIT(dequantize, x, scale, zero_point_of(c, x->dtype, 2), int_attribute(c, "axis", 1),
                type_name(c, type_or(c, "output_dtype", scale->dtype)), int_attribute(c, "block_size", 0));
}

typedef struct {
    tn_node values, scale, zero_point; /* either of the last two may be NULL */
} quantized;

/* By rows and then over them, so that threads can share the work. */
static tn_node extreme(tn_onnx_call *c, const tn_op *reduce, tn_node x) {
    if (tn_rank(x) > 1) x = tn_emit(c->graph, reduce, TN_NODES_OF(x, TN_INTS(c->cx, -1)));
    return tn_emit(c->graph, reduce, &x, 1);
}

static quantized quantize_by_range(tn_onnx_call *c, tn_node x) {
    tn_node zero = tn_number_like(c->cx, x, 0), bytes = type_name(c, TN_U8);
    tn_node low = EMIT(minimum, extreme(c, &tn_op_min, x), zero), high = EMIT(maximum, extreme(c, &tn_op_max, x), zero);
    tn_node step = EMIT(divide, EMIT(subtract, high, low), tn_number_like(c->cx, x, UINT8_MAX));
    tn_node scale = EMIT(where, EMIT(equal, low, high), tn_number_like(c->cx, x, 1), step);
    tn_node zero_point = EMIT(quantize, EMIT(negative, low), scale, NULL, NULL, bytes);
    return (quantized){EMIT(quantize, x, scale, zero_point, NULL, bytes), scale, zero_point};
}

static tn_node convert_dynamic_quantize(tn_onnx_call *c) {
    quantized y = quantize_by_range(c, tn_onnx_input(c, 0));
    tn_onnx_yield(c, 1, y.scale);
    tn_onnx_yield(c, 2, y.zero_point);
    return y.values;
}

enum { NO_SCALE = -1 };

static quantized operand(tn_onnx_call *c, int values, int scale, int zero_point) {
    tn_node x = tn_onnx_input(c, values);
    if (x->dtype.bits != 8 || tn_is_bool(x->dtype))
        tn_fail(c->cx, "input %d must hold 8-bit numbers, not %s", values, tn_dtype_name(c->cx, x->dtype));
    return (quantized){x, scale == NO_SCALE ? NULL : tn_onnx_cast(c, tn_onnx_input(c, scale), TN_F32),
                       zero_point_of(c, x->dtype, zero_point)};
}

/* A scale or zero point that broadcasts to `values` and is the same along the axis that is summed. A vector runs along
 * the axis `kept`. Both axes count from the end. */
static tn_node aligned(tn_onnx_call *c, tn_node parameter, tn_node values, int kept, int summed) {
    if (!parameter) return NULL;
    if (tn_static_count(parameter->type) == 1) return tn_as_number(c->graph, parameter);
    tn_onnx_check_rank(c, values, -kept, TN_MAX_RANK);
    if (tn_rank(parameter) == 1) parameter = tn_along_axis(c->graph, parameter, 0, -kept);
    tn_onnx_check_rank(c, parameter, 1, tn_rank(values));
    for (int back = -1; back >= -tn_rank(parameter); back--) {
        tn_node extent = tn_dim(parameter, tn_rank(parameter) + back), fits = tn_eq(c->cx, extent, tn_int(c->cx, 1));
        if (back != summed) fits = tn_or(c->cx, fits, tn_eq(c->cx, extent, tn_dim(values, tn_rank(values) + back)));
        tn_require(c->graph, fits, "a scale or zero point of shape %s does not fit values of shape %s",
                   tn_format_shape(c->cx, parameter->type), tn_format_shape(c->cx, values->type));
    }
    return parameter;
}

/* With the zero point taken off, and the scale aligned. */
static quantized centered(tn_onnx_call *c, quantized x, int kept, int summed) {
    return (quantized){tn_less_zero_point(c->graph, x.values, aligned(c, x.zero_point, x.values, kept, summed)),
                       aligned(c, x.scale, x.values, kept, summed), NULL};
}

static quantized matrix_product(tn_onnx_call *c, quantized a, quantized b) {
    a = centered(c, a, -2, -1);
    b = centered(c, b, -1, -2);
    if (a.scale && (tn_rank(a.values) < 2 || tn_rank(b.values) < 2) && (tn_rank(a.scale) > 1 || tn_rank(b.scale) > 1))
        tn_fail(c->cx, "a product with a vector cannot have scales by row or by batch");
    tn_node sums = tn_is_float(a.values->dtype) || tn_is_float(b.values->dtype)
                       ? EMIT(matmul, tn_onnx_cast(c, a.values, TN_F32), tn_onnx_cast(c, b.values, TN_F32))
                       : EMIT(matmul, a.values, b.values, type_name(c, TN_I32));
    return (quantized){sums, a.scale ? EMIT(multiply, a.scale, b.scale) : NULL, NULL};
}

static quantized convolution(tn_onnx_call *c, quantized x, quantized weight, tn_node bias) {
    tn_onnx_check_rank(c, weight.values, 3, TN_MAX_RANK);
    int rank = tn_rank(weight.values);
    tn_node per_tensor[] = {x.scale, x.zero_point}, per_channel[] = {weight.scale, weight.zero_point};
    for (int i = 0; i < 2; i++) {
        if (per_tensor[i] && tn_static_count(per_tensor[i]->type) != 1)
            tn_fail(c->cx, "the data's scale and zero point must each be one number");
        if (per_channel[i]) tn_onnx_check_rank(c, per_channel[i], 0, 1);
    }
    x = centered(c, x, -rank, 0);
    weight = centered(c, weight, -rank, 0);
    tn_node sums = tn_onnx_convert_as(c, "Conv", TN_NODES_OF(x.values, weight.values, bias));
    if (!x.scale) return (quantized){sums, NULL, NULL};
    if (tn_rank(weight.scale)) weight.scale = EMIT(squeeze, weight.scale, TN_INTS(c->cx, -1));
    return (quantized){sums, EMIT(multiply, x.scale, weight.scale), NULL};
}

static tn_node real_values(tn_onnx_call *c, quantized sums) {
    return EMIT(multiply, tn_onnx_cast(c, sums.values, TN_F32), sums.scale);
}

/* To the scale and zero point that are the inputs from `position`, with one multiplication. */
static tn_node requantized(tn_onnx_call *c, quantized sums, int position) {
    tn_node scale = tn_onnx_cast(c, tn_onnx_input(c, position), TN_F32), zero_point = tn_onnx_input(c, position + 1);
    if (tn_static_count(scale->type) != 1 || tn_static_count(zero_point->type) != 1)
        tn_fail(c->cx, "the output's scale and zero point must each be one number");
    sums.scale = EMIT(divide, sums.scale, tn_as_number(c->graph, scale));
    return EMIT(quantize, real_values(c, sums), tn_number_like(c->cx, scale, 1), zero_point, NULL,
                type_name(c, zero_point->dtype));
}

static tn_node convert_matmul_integer(tn_onnx_call *c) {
    return matrix_product(c, operand(c, 0, NO_SCALE, 2), operand(c, 1, NO_SCALE, 3)).values;
}

static tn_node convert_conv_integer(tn_onnx_call *c) {
    return convolution(c, operand(c, 0, NO_SCALE, 2), operand(c, 1, NO_SCALE, 3), NULL).values;
}

static tn_node convert_qlinear_matmul(tn_onnx_call *c) {
    return requantized(c, matrix_product(c, operand(c, 0, 1, 2), operand(c, 3, 4, 5)), 6);
}

static tn_node convert_qlinear_conv(tn_onnx_call *c) {
    return requantized(c, convolution(c, operand(c, 0, 1, 2), operand(c, 3, 4, 5), tn_onnx_optional_input(c, 8)), 6);
}

static tn_node plus_input(tn_onnx_call *c, tn_node x, int position) {
    tn_node bias = tn_onnx_optional_input(c, position);
    return bias ? EMIT(add, x, bias) : x;
}

static quantized transposed_if(tn_onnx_call *c, quantized x, const char *flag) {
    tn_onnx_check_rank(c, x.values, 2, 2);
    if (tn_onnx_flag(c, flag, false)) x.values = EMIT(permute_dims, x.values, TN_INTS(c->cx, 1, 0));
    return x;
}

static tn_node convert_qgemm(tn_onnx_call *c) {
    quantized a = transposed_if(c, operand(c, 0, 1, 2), "transA"), b = transposed_if(c, operand(c, 3, 4, 5), "transB");
    quantized sums = matrix_product(c, a, b);
    sums.values = plus_input(c, sums.values, 6);
    sums.scale = tn_onnx_scale(c, sums.scale, tn_onnx_float(c, "alpha", 1));
    return tn_onnx_optional_input(c, 7) ? requantized(c, sums, 7) : real_values(c, sums);
}

static tn_node convert_matmul_to_float(tn_onnx_call *c) {
    return plus_input(c, real_values(c, matrix_product(c, operand(c, 0, 2, 4), operand(c, 1, 3, 5))), 6);
}

static tn_node convert_dynamic_matmul(tn_onnx_call *c) {
    quantized a = quantize_by_range(c, tn_onnx_input(c, 0));
    return plus_input(c, real_values(c, matrix_product(c, a, operand(c, 1, 2, 3))), 4);
}

const tn_onnx_operator tn_onnx_quantized[] = {
    {"ConvInteger", 10, convert_conv_integer, NULL},
    {"DequantizeLinear", 10, convert_dequantize, NULL},
    {"DynamicQuantizeLinear", 11, convert_dynamic_quantize, NULL},
    {"MatMulInteger", 10, convert_matmul_integer, NULL},
    {"QLinearConv", 10, convert_qlinear_conv, NULL},
    {"QLinearMatMul", 10, convert_qlinear_matmul, NULL},
    {"QuantizeLinear", 10, convert_quantize, NULL},
    {"com.microsoft.DequantizeLinear", 1, convert_dequantize, NULL},
    {"com.microsoft.DynamicQuantizeMatMul", 1, convert_dynamic_matmul, NULL},
    {"com.microsoft.MatMulIntegerToFloat", 1, convert_matmul_to_float, NULL},
    {"com.microsoft.QGemm", 1, convert_qgemm, NULL},
    {"com.microsoft.QuantizeLinear", 1, convert_quantize, NULL},
    {0},
};
