/* The interpreter computes what is written, and reports what compiled code would get away with. */
#include <math.h>

#include "base/text.h"
#include "interp/interp.h"
#include "ops/ops.h"
#include "script/script.h"
#include "support/harness.h"

static tn_node floats(tn_ctx *cx, tn_node shape, const float *data) {
    return tn_constant(cx, tn_tensor_type(cx, TN_F32, shape->at, shape->count), data);
}

static double element(tn_node tensor, int64_t i) { return tn_scalar_read(tensor->dtype, tensor->imm.p, i).f; }

static void expect_floats(tn_node tensor, const float *expected, int count) {
    assert_int_equal(tn_static_count(tensor->type), count);
    for (int i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(element(tensor, i)) : element(tensor, i) != expected[i])
            fail_msg("element %d is %g, not %g", i, element(tensor, i), expected[i]);
}
#define EXPECT_FLOATS(tensor, ...) \
    expect_floats(tensor, (const float[]){__VA_ARGS__}, TN_COUNT(((const float[]){__VA_ARGS__})))

/* Runs statements, indented by 8, on A = [1, 2, 3, 4, 5], and returns B. */
static tn_node run_kernel(tn_ctx *cx, const char *body) {
    static const float data[] = {1, 2, 3, 4, 5};
    const char *text =
        tn_format(cx,
                  "@I.ir_module\nclass Module:\n"
                  "    @T.prim_func\n    def negate(X: T.Buffer(('m',)), Y: T.Buffer(('m',)), m: T.int64):\n"
                  "        for i in range(m): Y[i] = -X[i]\n"
                  "    @T.prim_func\n    def main(A: T.Buffer(('n',)), B: T.Buffer(('n',))):\n        %s\n",
                  body);
    return tn_interpret(cx, tn_parse(cx, "kernel.py", text), "main", TN_NODES_OF(floats(cx, TN_INTS(cx, 5), data)))
        ->at[0];
}

TN_TEST(unwritten_memory_is_nan) {
    EXPECT_FLOATS(run_kernel(cx, "for i in range(2):\n"
                                 "            bytes = T.alloc_buffer((8,), 'uint8')\n"
                                 "            X = T.decl_buffer((1,), data=bytes.data, elem_offset=1)\n"
                                 "            B[i] = X[0]; X[0] = A[i]; B[i + 2] = X[0]"),
                  NAN, NAN, 1, 2, NAN);
}

TN_TEST(a_block_starts_when_its_reducing_axes_are_zero) {
    EXPECT_FLOATS(run_kernel(cx, "for k, i in T.grid(n, 8):\n"
                                 "            with T.sblock('prefix'):\n"
                                 "                vk = T.axis.reduce(n, k); vi = T.axis.spatial(n, i)\n"
                                 "                T.where(i < n and k <= i)\n"
                                 "                with T.init(): B[vi] = 100\n"
                                 "                B[vi] += A[vk]"),
                  101, 103, 106, 110, 115);
}

TN_TEST(lanes_that_are_off_may_be_out_of_range) {
    EXPECT_FLOATS(run_kernel(cx, "i = T.Ramp(4, -1, 8); j = T.Ramp(0, 1, 8); T.prefetch(A, 99)\n"
                                 "        T.masked_store(B, T.masked_load(A, i, i > 0), j, j < n)"),
                  5, 4, 3, 2, 0);
    EXPECT_FLOATS(run_kernel(cx, "i = T.Ramp(-1, 2, 5); B[0:5] = T.if_then_else(0 <= i < n, A[i], -1.0)"), -1, 2, 4, -1,
                  -1);
    EXPECT_FLOATS(run_kernel(cx, "B[0:5] = T.Shuffle([A[0:3], A[2:5]], [5, 0, 3, 3, 1])"), 5, 1, 3, 3, 2);
}

TN_TEST(each_operation_rounds_to_its_type) {
    EXPECT_FLOATS(run_kernel(cx, "B[0] = A[0] + 16777216.0 - 16777216.0\n"
                                 "        x = A[0] + 0.000244140625; B[1] = T.fma(x, x, -(x * x)) * 16777216.0\n"
                                 "        B[2] = T.reinterpret('float32', T.reinterpret('int32', A[2]) + (1 << 23))\n"
                                 "        B[3] = T.Cast('int8', A[4]) * 30; B[4] = T.Cast('int32', -A[4]) // 2"),
                  0, 1, 6, -106, -3);
}

TN_TEST(sibling_lets_may_share_a_variable) {
    EXPECT_FLOATS(
        run_kernel(cx, "x = T.float32()\n"
                       "        for i in range(n): B[i] = T.Let(x * x, where={x: A[i]}) - T.Let(x * x, where={x: 2})"),
        -3, 0, 5, 12, 21);
}

TN_TEST(a_kernel_may_be_given_more_than_it_needs) {
    EXPECT_FLOATS(run_kernel(cx, "Module.negate(A, B, n - 1); Module.negate(R.const([7.0]), B, T.int64(1))"), -7, -2,
                  -3, -4, NAN);
}

static void try_kernel(tn_ctx *cx, void *body) { run_kernel(cx, body); }

TN_TEST(faults_in_kernels_are_reported) {
    static const char *const faults[][2] = {
        {"B[0] = A[n]", "in main: a load from A has the index 5 on axis 0, whose extent is 5"},
        {"B[n - 6] = 0", "a store to B has the index -1"},
        {"B[0:4] = A[2:6]", "has the index 5"},
        {"B[0] = T.Select(n < 5, A[n], 0.0)", "has the index 5"},
        {"B[0] = T.if_then_else(n < 5, A[n], 0.0) + A[n]", "has the index 5"},
        {"x = T.float32(); B[0] = T.Let(A[0], where={x: A[n]})", "has the index 5"},
        {"B[0] = A[T.check(n < 5, n, 'no such row')]", "no such row"},
        {"assert n == 4, 'four, please'", "four, please"},
        {"A[0] = 0", "a store to A would change an input or a constant"},
        {"V = T.decl_buffer((2,), 'float64', data=B.data, elem_offset=1)",
         "has 2 elements from 1, but its base holds 2"},
        {"X = T.alloc_buffer((n - 6,))", "has the extent -1, which is negative"},
        {"with T.sblock(): v = T.axis.spatial(n, n)", "v is 5, outside its range [0, 5)"},
        {"Module.negate(A, B, n + 1)", "'X' of negate must be at least as large as float32[6], but is float32[5]"},
        {"Module.main(A, B)", "calls itself"},
    };
    for (int i = 0; i < TN_COUNT(faults); i++) tn_expect_failure(cx, try_kernel, (void *)faults[i][0], faults[i][1]);
}

static const char *const two_operands =
    "@R.function\n"
    "def main(a: R.Tensor(('n', 2), 'float32'), b: R.Tensor(('m', 'n'), 'float32')):\n"
    "    R.assert_op(m < 4, format='too many rows')\n"
    "    product = R.matmul(b, a); unused = R.exp(product)\n"
    "    rows = R.take(product, R.const([0, 1], 'int64'))\n"
    "    return product + product, rows, a, R.scalars([m * n], R.Tensor((), 'float32'))";

static void try_graph(tn_ctx *cx, void *inputs) {
    tn_node list = inputs;
    tn_interpret(cx, tn_parse(cx, "graph.py", two_operands), "main", list->at, list->count);
}

TN_TEST(a_graph_binds_its_sizes_and_checks_its_inputs) {
    static const float data[] = {1, 2, 3, 4, 5, 6, 7, 8};
    tn_node a = floats(cx, TN_INTS(cx, 1, 2), data), b = floats(cx, TN_INTS(cx, 3, 1), data);
    tn_node results = tn_interpret(cx, tn_parse(cx, "graph.py", two_operands), "main", TN_NODES_OF(a, b));
    EXPECT_FLOATS(results->at[0], 2, 4, 4, 8, 6, 12);
    EXPECT_FLOATS(results->at[1], 1, 2, 2, 4);
    EXPECT_FLOATS(results->at[2], 1, 2);
    EXPECT_FLOATS(results->at[3], 3);

    const struct {
        tn_node inputs;
        const char *message;
    } faults[] = {
        {TN_LIST_OF(cx, a), "main takes 2 inputs, but was given 1"},
        {TN_LIST_OF(cx, a, a), "'b' of main must be float32[1, 1], but is float32[1, 2]"},
        {TN_LIST_OF(cx, a, floats(cx, TN_INTS(cx, 3), data)), "but is float32[3]"},
        {TN_LIST_OF(cx, tn_constant(cx, tn_tensor_type(cx, TN_I32, a->type->at, 2), data), b), "but is int32[1, 2]"},
        {TN_LIST_OF(cx, a, floats(cx, TN_INTS(cx, 4, 1), data)), "too many rows"},
        {TN_LIST_OF(cx, a, floats(cx, TN_INTS(cx, 1, 1), data)), "rows: "},
    };
    for (int i = 0; i < TN_COUNT(faults); i++)
        tn_expect_failure(cx, try_graph, (void *)faults[i].inputs, faults[i].message);
}

TN_TEST(a_result_may_bind_a_size) {
    const char *text =
        "@I.ir_module\nclass Module:\n"
        "    @T.prim_func\n    def count(Y: T.Buffer(('m',))):\n        for i in range(m - 1): Y[i] = m - i\n"
        "    @R.function\n    def main():\n"
        "        return R.call_tir(Module.count, (), out_ty=R.Tensor((3,), 'float32'))";
    EXPECT_FLOATS(tn_interpret(cx, tn_parse(cx, "graph.py", text), "main", NULL, 0)->at[0], 3, 2, NAN);
}

/* The operands are parameters, so that nothing folds. */
static tn_node run_operator(tn_ctx *cx, const tn_op *op, const tn_node *inputs, int count) {
    tn_graph graph = {.cx = cx};
    tn_node params[2];
    for (int i = 0; i < count; i++) params[i] = tn_tensor_var(cx, "x", inputs[i]->type);
    tn_node results = TN_LIST_OF(cx, tn_emit(&graph, op, params, count));
    tn_node main = tn_graph_finish(&graph, "main", tn_list(cx, params, count), tn_list(cx, NULL, 0), results);
    return tn_interpret(cx, tn_module(cx, &main, 1), "main", inputs, count)->at[0];
}

TN_TEST(sums_accumulate_in_f64) {
    static const float terms[] = {1e8F, 1, -1e8F}, ones[] = {1, 1, 1, 1, 1, 1};
    tn_node row = floats(cx, TN_INTS(cx, 1, 3), terms);
    EXPECT_FLOATS(run_operator(cx, &tn_op_sum, &row, 1), 1);
    EXPECT_FLOATS(run_operator(cx, &tn_op_matmul, TN_NODES_OF(row, floats(cx, TN_INTS(cx, 3, 2), ones))), 1, 1);
}

static const float *small_integers(tn_ctx *cx, uint64_t *state, int count) {
    float *data = TN_NEW(cx, float, (size_t)count);
    for (int i = 0; i < count; i++) data[i] = (float)(tn_pick(state, 9) - 4);
    return data;
}

/* Sizes on each side of a block of rows and of a strip. The sums are exact. */
TN_TEST(matrix_products_match_plain_loops) {
    static const int sizes[] = {0, 1, 2, 7, 8, 9, 19, 260};
    uint64_t state = 0;
    for (int trial = 0; trial < 60; trial++) {
        int batch = 1 + tn_pick(&state, 2), m = sizes[tn_pick(&state, 7)], n = sizes[tn_pick(&state, 8)];
        int depth = sizes[tn_pick(&state, 8)];
        const float *a = small_integers(cx, &state, batch * m * depth),
                    *b = small_integers(cx, &state, batch * depth * n);
        float *expected = TN_NEW(cx, float, (size_t)(batch * m * n));
        for (int i = 0; i < batch * m; i++)
            for (int j = 0; j < n; j++)
                for (int k = 0; k < depth; k++)
                    expected[i * n + j] += a[i * depth + k] * b[(i / m * depth + k) * n + j];
        tn_node operands[] = {floats(cx, TN_INTS(cx, batch, m, depth), a), floats(cx, TN_INTS(cx, batch, depth, n), b)};
        expect_floats(run_operator(cx, &tn_op_matmul, operands, 2), expected, batch * m * n);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unwritten_memory_is_nan),
        cmocka_unit_test(a_block_starts_when_its_reducing_axes_are_zero),
        cmocka_unit_test(lanes_that_are_off_may_be_out_of_range),
        cmocka_unit_test(each_operation_rounds_to_its_type),
        cmocka_unit_test(sibling_lets_may_share_a_variable),
        cmocka_unit_test(a_kernel_may_be_given_more_than_it_needs),
        cmocka_unit_test(faults_in_kernels_are_reported),
        cmocka_unit_test(a_graph_binds_its_sizes_and_checks_its_inputs),
        cmocka_unit_test(a_result_may_bind_a_size),
        cmocka_unit_test(sums_accumulate_in_f64),
        cmocka_unit_test(matrix_products_match_plain_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
