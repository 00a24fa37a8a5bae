/* The verifier names each rule that a module breaks, and equality follows the same scopes. */
#include "base/text.h"
#include "ir/verify.h"
#include "script/script.h"
#include "support/harness.h"

#define RAW(node_kind, node_dtype, ...) \
    tn_make(cx, TN_HEADER(.kind = (node_kind), .dtype = (node_dtype)), TN_NODES_OF(__VA_ARGS__))

static void verify(tn_ctx *cx, void *module) { tn_verify(cx, module); }

static tn_node vector(tn_ctx *cx, const char *name, tn_node extent) {
    return tn_tensor_var(cx, name, tn_tensor_type(cx, TN_I64, &extent, 1));
}

static tn_node function_of(tn_ctx *cx, tn_node buffer, tn_node body) {
    return tn_tensor_func(cx, "f", TN_LIST_OF(cx, buffer), tn_list(cx, NULL, 0), body);
}

static tn_node module_of(tn_ctx *cx, tn_node buffer, tn_node body) {
    return tn_module(cx, TN_NODES_OF(function_of(cx, buffer, body)));
}

TN_TEST(broken_statements_are_named) {
    tn_node n = tn_size_var(cx, "n"), a = vector(cx, "A", n), i = tn_index_var(cx, "i", n), x = tn_var(cx, "x", TN_I64);
    tn_node zero = tn_int(cx, 0), half = tn_number(cx, TN_F32, 0.5), lanes = tn_ramp(cx, zero, n, 4);
    tn_node use_i = tn_store(cx, a, tn_add(cx, i, n), &zero), loop = tn_for(cx, TN_SERIAL, i, use_i);
    tn_node use_x = tn_store(cx, a, x, &zero), bind_x = tn_bind(cx, x, n), yes = tn_lt(cx, zero, n);
    const struct {
        tn_node body;
        const char *message;
    } faults[] = {
        {use_i, "in function 'f': i is used where it is not defined"},
        {TN_SEQ_OF(cx, loop, use_i), "i is used where it is not defined"},
        {TN_SEQ_OF(cx, tn_if(cx, yes, bind_x, NULL), use_x), "x is used where it is not defined"},
        {TN_SEQ_OF(cx, tn_store(cx, a, tn_let(cx, x, n, x), &zero), use_x), "x is used where it is not defined"},
        {TN_SEQ_OF(cx, tn_bind(cx, x, x)), "x is used where it is not defined"},
        {TN_SEQ_OF(cx, tn_alloc_buffer(cx, vector(cx, "B", x), TN_GLOBAL)), "x is used where it is not defined"},
        {tn_for(cx, TN_SERIAL, i, loop), "i is defined again within its own scope"},
        {TN_SEQ_OF(cx, bind_x, bind_x), "x is defined again"},
        {RAW(TN_IF, TN_VOID, yes, loop), "needs 3 children, but has 2"},
        {RAW(TN_IF, TN_VOID, yes, NULL, NULL), "child 1 of a 'if' node must be present"},
        {RAW(TN_SEQ, TN_VOID, n), "must be a statement"},
        {RAW(TN_STORE, TN_VOID, a, a, zero), "must be an expression"},
        {RAW(TN_STORE, TN_VOID, a, n, zero, zero), "A has rank 1, but a 'store' node gives it 2 indices"},
        {RAW(TN_STORE, TN_VOID, a, n, lanes), "must be int64x4, but is int64"},
        {RAW(TN_STORE, TN_VOID, a, n, half), "integer indices"},
        {RAW(TN_MASKED_STORE, TN_VOID, a, lanes, lanes, yes), "must be boolx4, but is bool"},
        {tn_store(cx, a, RAW(TN_ADD, TN_I64, n, half), &zero),
         "an operand of a 'Add' node must be int64, but is float32"},
        {tn_store(cx, a, tn_reduce(cx, TN_ADD, i, &i, 1), &zero), "a reduction must be a block"},
        {tn_if(cx, n, loop, NULL), "must be bool, but is int64"},
        {TN_SEQ_OF(cx, tn_bind(cx, x, half)), "must be int64, but is float32"},
        {TN_SEQ_OF(cx, tn_alloc_buffer(cx, vector(cx, "B", n), TN_LOCAL)), "a constant size to be local"},
        {RAW(TN_INVOKE, TN_VOID, tn_string(cx, "g"), a), "the module has no tensor function 'g'"},
    };
    for (int k = 0; k < TN_COUNT(faults); k++)
        tn_expect_failure(cx, verify, (void *)module_of(cx, a, faults[k].body), faults[k].message);

    tn_node func = function_of(cx, a, TN_SEQ_OF(cx, loop, loop, tn_if(cx, yes, bind_x, bind_x), bind_x, use_x));
    tn_verify(cx, tn_module(cx, &func, 1));
    tn_expect_failure(cx, verify, (void *)tn_module(cx, TN_NODES_OF(func, func)), "two functions are named 'f'");
    tn_expect_failure(cx, verify, (void *)module_of(cx, vector(cx, "A", tn_add(cx, n, n)), TN_SEQ_OF(cx, NULL)),
                      "n is used where");
}

static void parse(tn_ctx *cx, void *text) { tn_parse(cx, "in.py", text); }

TN_TEST(broken_calls_are_named) {
    static const char *const faults[][3] = {
        {"(x,)", "(4,)", "'k' has 3 parameters, but is given 2"},
        {"(x, x)", "(4,)", "argument 1 of 'k' must be a scalar"},
        {"(R.const([1, 2, 3, 4]), 1)", "(4,)", "argument 0 of 'k' must be float32, but is int32"},
        {"(x, 1)", "(2, 2)", "argument 2 of 'k' must have rank 1, but has rank 2"},
        {"(x, 1)", "(5,)", "axis 0 of argument 2 of 'k' must have the extent 4, but has 5"},
    };
    for (int i = 0; i < TN_COUNT(faults); i++) {
        const char *text = tn_format(cx,
                                     "@I.ir_module\nclass Module:\n"
                                     "  @T.prim_func\n  def k(A: T.Buffer((4,)), s: T.int64, B: T.Buffer((4,))): pass\n"
                                     "  @R.function\n  def main(x: R.Tensor((4,), 'float32')):\n"
                                     "    return R.call_tir(Module.k, %s, out_ty=R.Tensor(%s, 'float32'))",
                                     faults[i][0], faults[i][1]);
        tn_expect_failure(cx, parse, (void *)text, faults[i][2]);
    }
}

static tn_node nest(tn_ctx *cx, tn_node outer, tn_node inner, tn_node body) {
    return tn_for(cx, TN_SERIAL, outer, tn_for(cx, TN_SERIAL, inner, body));
}

TN_TEST(equality_pairs_variables_at_each_definition) {
    tn_node four = tn_int(cx, 4), a = vector(cx, "A", four);
    tn_node i = tn_index_var(cx, "i", four), j = tn_index_var(cx, "j", four);
    tn_node forward = nest(cx, i, j, tn_store(cx, a, i, &j)), twice = TN_SEQ_OF(cx, forward, forward);
    assert_true(tn_equal(cx, twice, TN_SEQ_OF(cx, forward, nest(cx, j, i, tn_store(cx, a, j, &i)))));
    assert_false(tn_equal(cx, twice, TN_SEQ_OF(cx, forward, nest(cx, j, i, tn_store(cx, a, i, &j)))));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(broken_statements_are_named),
                                       cmocka_unit_test(broken_calls_are_named),
                                       cmocka_unit_test(equality_pairs_variables_at_each_definition)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
