/* The graph builder: what it shares, drops, folds and requires, and the forms that the planner relies on. */
#include "support/graph_case.h"

#include <math.h>

/* For graphs that are not run. */
static tn_node input_of_shape(graph_case *t, tn_node shape) { return shaped_input(t, shape, F32("0")); }

static int assert_count(graph_case *t) {
    int count = 0;
    TN_EACH (statement, t->graph.body) count += (*statement)->kind == TN_ASSERT;
    return count;
}

static tn_node expanded(graph_case *t, tn_node result) {
    return tn_module(t->cx, TN_NODES_OF(tn_expand_composites(t->cx, module_of(t, LIST(result))->at[0])));
}

static void every_operator_is_well_formed(graph_case *t) {
#define AS_ADDRESS(name) &tn_op_##name,
    static const tn_op *const ops[] = {TN_OPS(AS_ADDRESS)};
    for (int i = 0; i < TN_COUNT(ops); i++) {
        assert_ptr_equal(tn_find_op(tn_op_signature(t->cx, ops[i])->name), ops[i]);
        assert_true(ops[i]->infer && (ops[i]->element || ops[i]->program || ops[i]->expand));
    }
    assert_null(tn_find_op("nn.conv"));
    assert_ptr_equal(tn_op_signature(t->cx, &tn_op_layer_norm)->params.at[4].fallback, REAL(1e-5));
    EXPECT_ERROR("add needs the argument 'x2'", add, F32("1"));
    EXPECT_ERROR("'axis' of sum must be a list of int64", sum, F32("1"), INT(0));
    EXPECT_ERROR("exp takes 1 arguments, but got 2", exp, F32("1"), F32("1"));
}

static void repeats_and_identities_vanish(graph_case *t) {
    tn_node n = tn_size_var(t->cx, "n"), x = input_of_shape(t, LIST(n, INT(6), INT(4)));
    assert_ptr_equal(EMIT(add, x, F32("2")), EMIT(add, x, F32("2")));
    assert_ptr_not_equal(EMIT(add, x, F32("0")), x); /* it changes -0 */
    assert_ptr_equal(EMIT(multiply, x, F32("1")), x);
    assert_ptr_equal(EMIT(astype, x, STR("float32")), x);
    assert_ptr_equal(EMIT(strided_slice, x, INTS(0, 1), INTS(0, -9), INTS(INT64_MAX, 6)), x);
    assert_ptr_equal(EMIT(pad, x, INTS(0, 0, 0, 0, 0, 0)), x);
    assert_ptr_equal(EMIT(broadcast_to, x, INTS(1, 4)), x);
    assert_ptr_equal(EMIT(concat, LIST(x)), x);
    assert_ptr_equal(EMIT(reshape, EMIT(reshape, x, INTS(-1, 8)), LIST(n, INT(-1), INT(4))), x);
    assert_ptr_equal(EMIT(permute_dims, EMIT(permute_dims, x, INTS(1, 2, 0)), INTS(2, 0, 1)), x);
    assert_int_equal(assert_count(t), 0);
    assert_string_equal(operators_of(t, module_of(t, LIST(EMIT(relu, x)))), "nn.relu");
}

static void shape_arithmetic_folds(graph_case *t) {
    tn_ctx *cx = t->cx;
    tn_node batch = tn_size_var(cx, "batch"), length = tn_size_var(cx, "length");
    tn_node shape = tn_tensor_of(cx, I64("[0, 0, 0]")->type, (tn_node[]){batch, length, INT(768)});
    tn_node rows = EMIT(expand_dims, EMIT(take, shape, I64("1")), INTS(0));
    tn_node heads = EMIT(divide, EMIT(strided_slice, shape, INTS(0), INTS(-1), INTS(INT64_MAX)), I64("64"));
    tn_node wanted = EMIT(concat, LIST(I64("[-1]"), rows, heads));
    tn_node ones = EMIT(full, INTS(3), I64("[1]"));
    tn_node target = EMIT(where, EMIT(equal, wanted, EMIT(multiply, ones, I64("-1"))), ones, wanted);
    assert_ptr_equal(target, tn_tensor_of(cx, shape->type, (tn_node[]){INT(1), length, INT(12)}));
    assert_ptr_equal(EMIT(prod, shape)->at[0], tn_simplify(cx, tn_mul(cx, tn_mul(cx, batch, length), INT(768))));
    assert_int_equal(t->graph.body.count, 0);
}

static void large_constants_are_left_alone(graph_case *t) {
    tn_node weight = random_tensor(t, INTS(40, 30)), reshaped = EMIT(reshape, weight, INTS(-1, 8));
    assert_true(reshaped->kind == TN_CONSTANT && reshaped->imm.p == weight->imm.p);
    assert_int_equal(EMIT(take, weight, I64("3"))->kind, TN_CONSTANT);
    tn_node normalised = EMIT(softmax, EMIT(permute_dims, weight));
    assert_non_null(tn_defined_by(&t->graph, normalised, &tn_op_softmax));
    assert_true(tn_is_constant(&t->graph, normalised));
    assert_false(tn_is_constant(&t->graph, EMIT(add, normalised, input_of_shape(t, INTS(1)))));
    assert_non_null(tn_definition(&t->graph, EMIT(sum, random_tensor(t, INTS(100, 100)))));
}

static void positions_take_the_input_length(graph_case *t) {
    tn_node length = tn_size_var(t->cx, "length"), x = shaped_input(t, LIST(length), I64("[1, 2, 3, 4]"));
    tn_node positions = EMIT(strided_slice, I64("[0, 1, 2]"), INTS(0), INTS(0), LIST(length));
    t->graph.origin = "/embeddings/Add";
    tn_node sum = EMIT(add, positions, x), index = tn_index_var(t->cx, "i", length);
    assert_ptr_equal(sum->type, x->type);
    assert_ptr_equal(tn_op_add.element(t->cx, tn_definition(&t->graph, sum), &index),
                     tn_add(t->cx, tn_load(t->cx, positions, &index), tn_load(t->cx, x, &index)));
    EXPECT_ERROR("/embeddings/Add: the shapes [min(length, 3)] and [length] cannot be broadcast", abs, sum);
}

static void broadcast_extents_do_not_nest(graph_case *t) {
    tn_node a = input_of_shape(t, LIST(tn_size_var(t->cx, "a"))), b = input_of_shape(t, LIST(tn_size_var(t->cx, "b")));
    tn_node sum = EMIT(add, a, b);
    assert_ptr_equal(EMIT(add, b, EMIT(add, sum, a))->type, sum->type);
}

static void windows_expand_to_pad_and_plain_sums(graph_case *t) {
    tn_ctx *cx = t->cx;
    tn_node side = tn_size_var(cx, "side"), x = input_of_shape(t, LIST(INT(1), INT(4), side, side));
    tn_node conv = EMIT(conv2d, x, random_tensor(t, INTS(4, 2, 3, 3)), NULL, INTS(1), NULL, INT(2));
    assert_ptr_equal(conv->type, x->type);
    tn_node pool = EMIT(max_pool2d, conv, INTS(3), INTS(2), INTS(1, 0, 1, 2)), module = expanded(t, pool);
    assert_string_equal(operators_of(t, module), "nn.pad nn.conv2d nn.pad nn.max_pool2d");
    assert_int_equal(assert_count(t), 0);

    tn_nodes calls = tn_collect(cx, module, TN_CALL);
    tn_node index[4], before[4], after[4], fill;
    for (int i = 0; i < 4; i++) index[i] = tn_index_var(cx, "i", tn_dim(conv, i));
    tn_node sum = tn_op_conv2d.element(cx, calls.at[1], index), product = tn_reduce_value(sum);
    assert_true(sum->kind == TN_REDUCE && sum->imm.i == TN_ADD && product->kind == TN_MUL);
    assert_true(product->at[0]->kind == TN_LOAD && product->at[1]->kind == TN_LOAD);
    assert_false(tn_match_constant_pad(cx, calls.at[1], before, after, &fill));
    assert_true(tn_match_constant_pad(cx, calls.at[2], before, after, &fill));
    assert_ptr_equal(tn_list(cx, before, 4), INTS(0, 0, 1, 0));
    assert_ptr_equal(tn_list(cx, after, 4), INTS(0, 0, 1, 2));
    assert_ptr_equal(fill, tn_number(cx, TN_F32, -INFINITY));
}

static void expansion_keeps_origins(graph_case *t) {
    tn_node x = input_of_shape(t, INTS(2, 8));
    t->graph.origin = "attention/softmax";
    tn_node module = expanded(t, EMIT(softmax, x));
    assert_string_equal(operators_of(t, module), "max subtract exp sum reciprocal multiply");
    TN_EACH (binding, *tn_func_body(module->at[0])) assert_string_equal((*binding)->name, "attention/softmax");
}

static void long_chains_need_no_deep_stack(graph_case *t) {
    enum { LENGTH = 50000 };
    tn_node x = input_of_shape(t, INTS(2));
    for (int i = 0; i < LENGTH; i++) x = EMIT(sin, x);
    assert_int_equal(tn_func_body(expanded(t, x)->at[0])->count, LENGTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_STATIC_MODE(every_operator_is_well_formed),
        IN_STATIC_MODE(repeats_and_identities_vanish),
        IN_STATIC_MODE(shape_arithmetic_folds),
        IN_STATIC_MODE(large_constants_are_left_alone),
        IN_STATIC_MODE(positions_take_the_input_length),
        IN_STATIC_MODE(broadcast_extents_do_not_nest),
        IN_STATIC_MODE(windows_expand_to_pad_and_plain_sums),
        IN_STATIC_MODE(expansion_keeps_origins),
        IN_STATIC_MODE(long_chains_need_no_deep_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
