/* Operators on weights that are quantised in blocks, and packed into bytes. */
#include "import/onnx/converter.h"

static int width_attribute(tn_onnx_call *c) {
    long long bits = tn_onnx_int(c, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) tn_fail(c->cx, "its 'bits' is %lld, and must be 2, 4 or 8", bits);
    return (int)bits;
}

static tn_node byte(tn_onnx_call *c, int value) { return tn_scalar_tensor(c->cx, tn_number(c->cx, TN_U8, value)); }

/* The fields of each byte, lowest first, along the last axis. */
static tn_node unpacked(tn_onnx_call *c, tn_node bytes, int bits) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, bytes, 1, TN_MAX_RANK - 1);
    if (!tn_dtype_equal(bytes->dtype, TN_U8))
        tn_fail(cx, "packed values must be uint8, not %s", tn_dtype_name(cx, bytes->dtype));
    if (bits == 8) return bytes;
    tn_node shifts = EMIT(arange, tn_int(cx, 0), tn_int(cx, 8), tn_int(cx, bits), tn_string(cx, "uint8"));
    tn_node fields = EMIT(right_shift, EMIT(expand_dims, bytes, TN_INTS(cx, -1)), shifts);
    tn_shape shape = tn_extents(cx, bytes);
    shape.at[shape.count - 1] = tn_mul(cx, shape.at[shape.count - 1], tn_int(cx, 8 / bits));
    return tn_reshape(c->graph, EMIT(bitwise_and, fields, byte(c, (1 << bits) - 1)), &shape);
}

static tn_node cut_to(tn_onnx_call *c, tn_node x, tn_node length) {
    return tn_onnx_slice(c, x, tn_rank(x) - 1, tn_int(c->cx, 0), length);
}

/* One for each scale; without any, the middle of the range. */
static tn_node unpacked_zero_points(tn_onnx_call *c, tn_node bytes, int bits, tn_node scales) {
    return bytes ? cut_to(c, unpacked(c, bytes, bits), tn_dim(scales, tn_rank(scales) - 1)) : byte(c, 1 << (bits - 1));
}

static tn_node as_rows(tn_onnx_call *c, tn_node x, int64_t rows, int64_t columns) {
    return EMIT(reshape, x, TN_INTS(c->cx, rows, columns));
}

static tn_node convert_matmul_nbits(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_onnx_ignore(c, "accuracy_level"); /* it is the least accuracy allowed */
    if (tn_onnx_int(c, "weight_prepacked", 0)) tn_fail(cx, "weights that are prepacked for CUDA are not supported");
    int bits = width_attribute(c);
    int64_t depth = tn_onnx_count(c, "K"), rows = tn_onnx_count(c, "N"), block = tn_onnx_count(c, "block_size");
    int64_t blocks = (depth + block - 1) / block;
    if (block % 8) tn_fail(cx, "its 'block_size' is %lld, and must be a multiple of 8", (long long)block);
    tn_node values = unpacked(c, as_rows(c, tn_onnx_input(c, 1), rows, blocks * block * bits / 8), bits);
    tn_node scales = as_rows(c, tn_onnx_input(c, 2), rows, blocks), zero_points = tn_onnx_optional_input(c, 3);
    if (zero_points && tn_is_float(zero_points->dtype))
        zero_points = as_rows(c, zero_points, rows, blocks);
    else
        zero_points = unpacked_zero_points(
            c, zero_points ? as_rows(c, zero_points, rows, (blocks * bits + 7) / 8) : NULL, bits, scales);
    tn_node weight =
        EMIT(dequantize, cut_to(c, values, tn_int(cx, depth)), scales, zero_points, NULL, NULL, tn_int(cx, block));
    tn_node product = EMIT(matmul, tn_onnx_input(c, 0), EMIT(permute_dims, weight, TN_INTS(cx, 1, 0)));
    tn_node bias = tn_onnx_optional_input(c, 5);
    return bias ? EMIT(add, product, bias) : product;
}

/* Gathers first, so that the table stays packed. */
static tn_node convert_gather(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node data = tn_onnx_input(c, 0), indices = tn_onnx_input(c, 1), scales = tn_onnx_input(c, 2);
    tn_node zero_points = tn_onnx_optional_input(c, 3);
    int rank = tn_rank(data), bits = width_attribute(c);
    int gathered = tn_onnx_axis(c, "gather_axis", 0, rank), blocked = tn_onnx_axis(c, "quantize_axis", 1, rank);
    bool in_bytes = tn_dtype_equal(data->dtype, TN_U8);
    if (gathered == blocked) tn_fail(cx, "gathering along the quantised axis is not supported");
    if (in_bytes && bits < 8 && gathered == rank - 1) tn_fail(cx, "gathering along the packed axis is not supported");
    tn_onnx_check_rank(c, scales, rank, rank);
    tn_node block = tn_int(cx, tn_onnx_int(c, "block_size", 128)), axis = tn_int(cx, gathered);
    if (tn_is_int(block, 0)) block = tn_dim(data, blocked);
    if (tn_is_float(data->dtype)) {
        tn_shape shape = tn_extents(cx, data);
        shape.at[blocked] = tn_dim(scales, blocked);
        scales = EMIT(broadcast_to, scales, tn_list(cx, shape.at, rank));
    }
    data = EMIT(take, data, indices, axis);
    scales = EMIT(take, scales, indices, axis);
    if (zero_points) zero_points = EMIT(take, zero_points, indices, axis);
    if (in_bytes) {
        data = unpacked(c, data, bits);
        zero_points = unpacked_zero_points(c, zero_points, bits, scales);
    }
    return EMIT(dequantize, data, scales, zero_points, tn_int(cx, blocked > gathered ? blocked - rank : blocked),
                tn_string(cx, tn_dtype_name(cx, scales->dtype)), block);
}

static tn_node convert_packed(tn_onnx_call *c) {
    tn_onnx_need(c, "shape");
    tn_onnx_need(c, "format");
    tn_node format = tn_string(c->cx, tn_onnx_string(c, "format", ""));
    return tn_onnx_cast(c, EMIT(dequantize_packed, tn_onnx_input(c, 0), tn_onnx_ints(c, "shape"), format),
                        tn_onnx_element_type(c->cx, tn_onnx_int(c, "output_dtype", 1)));
}

const tn_onnx_operator tn_onnx_block_weights[] = {
    {"DequantizePacked", 29, convert_packed, NULL},
    {"com.microsoft.GatherBlockQuantized", 1, convert_gather, NULL},
    {"com.microsoft.MatMulNBits", 1, convert_matmul_nbits, NULL},
    {0},
};
