/* Each pass must leave the expected operators, and the same results. */
#include "support/graph_case.h"

#include "graph/simplify.h"

#define RECOVERS(operators, ...) check_pass(t, tn_recover_composites, operators, LIST(__VA_ARGS__))
#define FOLDS(operators, ...) check_pass(t, tn_fold_scales, operators, LIST(__VA_ARGS__))
#define HOISTS(operators, ...) check_pass(t, tn_hoist_elementwise, operators, LIST(__VA_ARGS__))
#define RANDOM(...) random_tensor(t, INTS(__VA_ARGS__))

static tn_node check_pass(graph_case *t, tn_node (*pass)(tn_ctx *, tn_node), const char *operators, tn_node results) {
    tn_node before = module_of(t, results), after = pass(t->cx, before);
    assert_string_equal(operators_of(t, after), operators);
    tn_node expected = run_module(t, before), found = run_module(t, after);
    for (int i = 0; i < results->count; i++) assert_tensor_near(t, found->at[i], expected->at[i], 1e-5, 1);
    return after;
}

/* [2, 3, 8], of which only the last extent is known. */
static tn_node tokens(graph_case *t) {
    return shaped_input(t, LIST(tn_size_var(t->cx, "batch"), tn_size_var(t->cx, "length"), INT(8)), RANDOM(2, 3, 8));
}

static const char *origin_of(tn_node module, const tn_op *op) {
    TN_EACH (binding, *tn_func_body(module->at[0]))
        if ((*binding)->kind == TN_BINDING && tn_op_of(tn_value_of(*binding)) == op) return (*binding)->name;
    return "";
}

static void activations(graph_case *t) {
    tn_node x = tokens(t), half = F32("0.5"), one = F32("1"), root = F32("0.7978845608"), cubic = F32("0.044715");
    tn_node gate = EMIT(add, EMIT(erf, EMIT(divide, x, F32("1.4142135"))), one);
    RECOVERS("nn.gelu", EMIT(multiply, EMIT(multiply, x, gate), half));
    gate = EMIT(add, one, EMIT(erf, EMIT(multiply, F32("0.70710678"), x)));
    RECOVERS("nn.gelu", EMIT(multiply, x, EMIT(multiply, half, gate)));

    tn_node half_x = EMIT(multiply, x, half);
    tn_node cubes[] = {EMIT(power, x, F32("3")), EMIT(multiply, x, EMIT(multiply, x, x))};
    for (int i = 0; i < TN_COUNT(cubes); i++) {
        tn_node inner = EMIT(multiply, EMIT(add, x, EMIT(multiply, cubes[i], cubic)), root);
        RECOVERS("nn.gelu_tanh", EMIT(multiply, half_x, EMIT(add, EMIT(tanh, inner), one)));
    }
    tn_node factored =
        EMIT(multiply, EMIT(multiply, x, root), EMIT(add, one, EMIT(multiply, EMIT(multiply, cubic, x), x)));
    RECOVERS("nn.gelu_tanh", EMIT(multiply, half_x, EMIT(add, one, EMIT(tanh, factored))));
    RECOVERS("nn.silu", EMIT(multiply, EMIT(sigmoid, x), x));
}

static void lookalikes_stay(graph_case *t) {
    tn_node x = tokens(t), gate = EMIT(sigmoid, x);
    RECOVERS("sigmoid multiply", EMIT(multiply, x, gate), gate);
    RECOVERS("sigmoid exp multiply", EMIT(multiply, gate, EMIT(exp, x)));
    gate = EMIT(add, EMIT(erf, EMIT(divide, x, F32("1.4142"))), F32("1"));
    RECOVERS("divide erf add multiply multiply", EMIT(multiply, EMIT(multiply, x, gate), F32("0.5")));
    tn_node wider = EMIT(multiply, EMIT(multiply, x, F32("[[[[1]]]]")), EMIT(sigmoid, x));
    RECOVERS("sigmoid multiply multiply", wider);
}

static void normalisations(graph_case *t) {
    tn_node x = tokens(t), last = INTS(-1), gamma = RANDOM(8), beta = RANDOM(8), epsilon = F32("0.01");
    tn_node centred = EMIT(subtract, x, EMIT(mean, x, last, YES));
    tn_node variance = EMIT(add, EMIT(mean, EMIT(power, centred, F32("2")), last, YES), epsilon);
    t->graph.origin = "norm";
    tn_node norm = EMIT(divide, centred, EMIT(sqrt, variance));
    t->graph.origin = NULL;
    tn_node module = RECOVERS("nn.layer_norm", EMIT(add, EMIT(multiply, norm, gamma), beta));
    assert_string_equal(origin_of(module, &tn_op_layer_norm), "norm");
    RECOVERS("nn.layer_norm multiply", EMIT(multiply, EMIT(add, norm, beta), gamma));
    RECOVERS("nn.layer_norm add", EMIT(add, norm, x));
    RECOVERS("mean subtract nn.rms_norm", norm, centred);

    tn_node root = EMIT(sqrt, EMIT(add, epsilon, EMIT(mean, EMIT(multiply, x, x), last, YES)));
    RECOVERS("nn.rms_norm", EMIT(multiply, gamma, EMIT(multiply, x, EMIT(divide, F32("1"), root))));
    RECOVERS("nn.rms_norm add", EMIT(add, EMIT(multiply, x, EMIT(reciprocal, root)), beta));
    tn_node across = EMIT(rsqrt, EMIT(add, EMIT(mean, EMIT(square, x), INTS(1), YES), epsilon));
    RECOVERS("nn.rms_norm multiply", EMIT(multiply, EMIT(multiply, x, across), gamma));
}

static tn_node batch_norm_of(graph_case *t, tn_node x, int channels) {
    return EMIT(batch_norm, x, RANDOM(channels), RANDOM(channels), RANDOM(channels), EMIT(exp, RANDOM(channels)));
}

static void scales_enter_convolutions(graph_case *t) {
    for (int channels = 4; channels <= 300; channels += 296) { /* folded at once, and left in the graph */
        restart_graph(t);
        tn_node x = IN(RANDOM(1, 4, 3, 4));
        t->graph.origin = "conv";
        tn_node conv = EMIT(conv2d, x, RANDOM(channels, 2, 3, 3), NULL, INTS(1), NULL, INT(2));
        t->graph.origin = "norm";
        tn_node biased = EMIT(add, conv, RANDOM(channels, 1, 1));
        tn_node module = FOLDS("nn.conv2d add nn.relu", EMIT(relu, batch_norm_of(t, biased, channels)));
        assert_string_equal(origin_of(module, &tn_op_conv2d), "conv");
        FOLDS("nn.conv2d add", batch_norm_of(t, conv, channels));
        FOLDS("nn.conv2d multiply add", batch_norm_of(t, conv, channels), conv);
        FOLDS("nn.conv2d multiply", EMIT(multiply, conv, RANDOM(4)));
        FOLDS("multiply add", batch_norm_of(t, x, 4));
    }
}

static void scales_enter_matmuls(graph_case *t) {
    tn_node x = tokens(t), y = EMIT(matmul, x, EMIT(permute_dims, RANDOM(40, 8)));
    FOLDS("matmul add", EMIT(subtract, EMIT(multiply, RANDOM(40), EMIT(add, RANDOM(40), y)), F32("3")));
    FOLDS("matmul", EMIT(divide, y, F32("8")));
    FOLDS("matmul divide", EMIT(divide, y, F32("0")));
    FOLDS("matmul subtract", EMIT(subtract, F32("3"), y));
    FOLDS("matmul multiply", EMIT(multiply, EMIT(matmul, x, IN(RANDOM(8, 8))), F32("2")));
}

static void elementwise_joins_its_producer(graph_case *t) {
    tn_node x = tokens(t), batch = tn_dim(x, 0), length = tn_dim(x, 1);
    t->graph.origin = "heads";
    tn_node split = EMIT(reshape, EMIT(matmul, x, RANDOM(8, 8)), LIST(batch, length, INT(2), INT(4)));
    tn_node heads = EMIT(permute_dims, split, INTS(0, 2, 1, 3));
    t->graph.origin = "scale";
    tn_node module = HOISTS("matmul multiply reshape permute_dims", EMIT(multiply, F32("[[[[0.5]]]]"), heads));
    assert_string_equal(origin_of(module, &tn_op_multiply), "scale");
    assert_string_equal(origin_of(module, &tn_op_permute_dims), "heads");
    HOISTS("matmul reshape permute_dims exp", EMIT(exp, heads), heads);
    HOISTS("matmul reshape permute_dims add", EMIT(add, heads, RANDOM(4)));
    HOISTS("matmul reshape add", EMIT(add, split, RANDOM(4)));
    tn_node channels_first = EMIT(permute_dims, EMIT(matmul, x, RANDOM(8, 5)), INTS(2, 0, 1));
    HOISTS("matmul multiply permute_dims", EMIT(multiply, channels_first, RANDOM(5, 1, 1)));
    HOISTS("matmul add permute_dims", EMIT(add, channels_first, RANDOM(2, 3)));
    HOISTS("matmul permute_dims add", EMIT(add, channels_first, IN(RANDOM(5, 1, 1))));

    tn_node rows = EMIT(matmul, EMIT(reshape, x, INTS(-1, 8)), RANDOM(8, 8));
    tn_node y = EMIT(reshape, rows, tn_shape_of(t->cx, x));
    HOISTS("reshape matmul add nn.gelu add reshape", EMIT(add, x, EMIT(gelu, EMIT(add, y, RANDOM(8)))));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_STATIC_MODE(activations),          IN_STATIC_MODE(lookalikes_stay),
        IN_STATIC_MODE(normalisations),       IN_STATIC_MODE(scales_enter_convolutions),
        IN_STATIC_MODE(scales_enter_matmuls), IN_STATIC_MODE(elementwise_joins_its_producer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
