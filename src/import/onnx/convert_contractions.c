/* Matrix products. */
#include <math.h>

#include "import/onnx/converter.h"

static tn_node gemm_operand(tn_onnx_call *c, tn_node x, const char *transposed) {
    int rank = tn_rank(x);
    if (!tn_onnx_flag(c, transposed, false) || rank < 2) return x;
    int64_t order[TN_MAX_RANK];
    for (int i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return EMIT(permute_dims, x, tn_ints(c->cx, order, rank));
}

static double gemm_factor(tn_onnx_call *c, const char *name) {
    double factor = tn_onnx_float(c, name, 1);
    if (!tn_is_float(tn_onnx_input(c, 0)->dtype) && (factor != trunc(factor) || factor < 0))
        tn_fail(c->cx, "with integer inputs, a fractional or negative '%s' is not supported", name);
    return factor;
}

static tn_node convert_gemm(tn_onnx_call *c) {
    tn_node a = tn_onnx_input(c, 0), b = tn_onnx_input(c, 1), bias = tn_onnx_optional_input(c, 2);
    tn_onnx_check_rank(c, a, c->opset >= 29 ? 1 : 2, c->opset >= 29 ? TN_MAX_RANK : 2);
    tn_onnx_check_rank(c, b, 2, 2);
    a = gemm_operand(c, a, "transA");
    b = gemm_operand(c, b, "transB");
    tn_node product = tn_onnx_scale(c, EMIT(matmul, a, b), gemm_factor(c, "alpha"));
    double beta = gemm_factor(c, "beta");
    return bias && beta != 0 ? EMIT(add, product, tn_onnx_scale(c, bias, beta)) : product;
}

/* With `batch_transposed`, the rows are the first axis, before those of the batch. */
static tn_node fused_operand(tn_onnx_call *c, int position, const char *batch_transposed, const char *transposed) {
    tn_node x = tn_onnx_input(c, position);
    if (!tn_onnx_flag(c, batch_transposed, false)) return gemm_operand(c, x, transposed);
    tn_onnx_check_rank(c, x, 3, TN_MAX_RANK);
    int rank = tn_rank(x);
    int64_t order[TN_MAX_RANK];
    for (int i = 0; i < rank; i++) order[i] = i < rank - 1 ? (i + 1) % (rank - 1) : i;
    return gemm_operand(c, EMIT(permute_dims, x, tn_ints(c->cx, order, rank)), transposed);
}

static tn_node convert_fused_matmul(tn_onnx_call *c) {
    tn_node a = fused_operand(c, 0, "transBatchA", "transA"), b = fused_operand(c, 1, "transBatchB", "transB");
    return tn_onnx_scale(c, EMIT(matmul, a, b), gemm_factor(c, "alpha"));
}

static tn_node convert_einsum(tn_onnx_call *c) {
    tn_onnx_need(c, "equation");
    return EMIT(einsum, tn_onnx_all_inputs(c), tn_string(c->cx, tn_onnx_string(c, "equation", "")));
}

static tn_node convert_grouped_matmul(tn_onnx_call *c) {
    tn_node groups = tn_onnx_input(c, 2), bias = tn_onnx_optional_input(c, 3);
    tn_node y = EMIT(grouped_matmul, tn_onnx_input(c, 0), gemm_operand(c, tn_onnx_input(c, 1), "transB"), groups);
    if (bias) tn_onnx_check_rank(c, bias, 2, 2);
    return bias ? EMIT(add, y, EMIT(take, bias, groups)) : y;
}

static tn_node convert_det(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0);
    tn_onnx_check_rank(c, x, 2, TN_MAX_RANK);
    int batch = tn_rank(x) - 2;
    tn_node count = tn_element_count(cx, tn_tensor_type(cx, x->dtype, x->type->at, batch));
    tn_node matrices = EMIT(reshape, x, TN_LIST_OF(cx, count, tn_dim(x, batch), tn_dim(x, batch + 1)));
    return EMIT(reshape, EMIT(det, matrices), tn_list(cx, x->type->at, batch));
}

const tn_onnx_operator tn_onnx_contractions[] = {
    {"Det", 11, convert_det, NULL},
    {"Einsum", 12, convert_einsum, NULL},
    {"Gemm", 1, convert_gemm, NULL},
    {"GroupedMatMul", 29, convert_grouped_matmul, NULL},
    {"MatMul", 1, tn_onnx_same_signature, &tn_op_matmul},
    {"com.microsoft.FusedMatMul", 1, convert_fused_matmul, NULL},
    {0},
};
