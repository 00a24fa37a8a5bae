/* Reductions, contractions and normalisations, against values worked out by hand. */
#include "support/graph_case.h"

static void reductions(graph_case *t) {
    tn_node x = IN(F32("[[1, 2, 3], [4, 5, 6]]")), empty = IN(F32("[[], []]"));
    EXPECT(EMIT(sum, x), F32("21"));
    EXPECT(EMIT(sum, x, tn_list(t->cx, NULL, 0)), F32("[[1, 2, 3], [4, 5, 6]]"));
    EXPECT(EMIT(prod, x, INTS(0)), F32("[4, 10, 18]"));
    EXPECT(EMIT(min, x, INTS(-1), YES), F32("[[1], [4]]"));
    EXPECT(EMIT(mean, x, INTS(1)), F32("[2, 5]"));
    EXPECT(EMIT(max, IN(F32("[1, nan, 3]"))), F32("nan"));
    EXPECT(EMIT(max, IN(BOOLS("[[0, 1], [0, 0]]")), INTS(1)), BOOLS("[1, 0]"));
    EXPECT(EMIT(max, empty, INTS(1)), F32("[-inf, -inf]"));
    EXPECT(EMIT(sum, empty, INTS(1)), F32("[0, 0]"));
    EXPECT(EMIT(mean, IN(parse_tensor(t->cx, TN_U8, "[200, 103]"))), parse_tensor(t->cx, TN_U8, "151"));
    EXPECT_ERROR("axis 1 appears twice", sum, x, INTS(1, -1));
}

static void searches_and_scans(graph_case *t) {
    tn_node x = IN(F32("[[2, 7, 7, 1], [3, nan, 9, nan]]")), counts = IN(I64("[1, 2, 3]"));
    EXPECT(EMIT(argmax, x, INT(1)), I64("[1, 1]"));
    EXPECT(EMIT(argmax, x, INT(1), YES, YES), I64("[[2], [3]]"));
    EXPECT(EMIT(argmin, x, INT(0)), I64("[0, 1, 0, 1]"));
    EXPECT(EMIT(cumsum, counts, INT(0)), I64("[1, 3, 6]"));
    EXPECT(EMIT(cumsum, counts, INT(0), YES), I64("[0, 1, 3]"));
    EXPECT(EMIT(cumsum, counts, INT(0), YES, YES), I64("[5, 3, 0]"));
    EXPECT(EMIT(cumsum, IN(F32("[1, nan]")), INT(-1)), F32("[1, nan]"));
    EXPECT_ERROR("which is empty", argmin, IN(F32("[]")), INT(0));
}

static void matrix_products(graph_case *t) {
    tn_node matrix = IN(F32("[[1, 2], [3, 4]]")), vector = IN(F32("[1, 10]"));
    EXPECT(EMIT(matmul, matrix, matrix), F32("[[7, 10], [15, 22]]"));
    EXPECT(EMIT(matmul, matrix, vector), F32("[21, 43]"));
    EXPECT(EMIT(matmul, vector, matrix), F32("[31, 42]"));
    EXPECT(EMIT(matmul, vector, vector), F32("101"));
    EXPECT(EMIT(matmul, IN(F32("[[[[1, 2]]], [[[3, 4]]]]")), IN(F32("[[[1], [0]], [[0], [1]], [[1], [1]]]"))),
           F32("[[[[1]], [[2]], [[3]]], [[[3]], [[4]], [[7]]]]"));
    EXPECT_ERROR("matmul needs axis 1 of", matmul, matrix, IN(F32("[1]")));
}

static void einstein_sums(graph_case *t) {
    tn_node a = IN(F32("[[1, 2], [3, 4]]")), v = IN(F32("[1, 10]")), batch = IN(F32("[[[1, 2]], [[3, 4]]]"));
    EXPECT(EMIT(einsum, LIST(a, a), STR("ij, kj -> ik")), F32("[[5, 11], [11, 25]]"));
    EXPECT(EMIT(einsum, LIST(a), STR("ji")), F32("[[1, 3], [2, 4]]"));
    EXPECT(EMIT(einsum, LIST(a), STR("ii->i")), F32("[1, 4]"));
    EXPECT(EMIT(einsum, LIST(a), STR("ii")), F32("5"));
    EXPECT(EMIT(einsum, LIST(v, v), STR("i,j")), F32("[[1, 10], [10, 100]]"));
    EXPECT(EMIT(einsum, LIST(batch, a), STR("...k,...k")), F32("[[5, 11], [11, 25]]"));
    EXPECT(EMIT(einsum, LIST(batch, v), STR("a...k,k->...a")), F32("[[21, 43]]"));
    EXPECT_ERROR("unknown or repeated", einsum, LIST(a), STR("ij->k"));
    EXPECT_ERROR("one term for each operand", einsum, LIST(IN(F32("[1]"))), STR("i,i"));
    EXPECT_ERROR("needs an operand of rank 2", einsum, LIST(IN(F32("[1]"))), STR("ij"));
}

static void softmaxes(graph_case *t) {
    tn_node x = IN(F32("[[10000, 10001, -inf], [0, 0, 0]]"));
    EXPECT(EMIT(softmax, x), F32("[[0.26894142, 0.73105858, 0], [0.33333333, 0.33333333, 0.33333333]]"));
    EXPECT(EMIT(softmax, x, INT(0)), F32("[[1, 1, 0], [0, 0, 1]]"));
    EXPECT(EMIT(log_softmax, IN(F32("[0, -200]"))), F32("[0, -200]"));
}

static void normalisations(graph_case *t) {
    tn_node x = IN(F32("[[10001, 10007], [2, 0]]")), gamma = IN(F32("[2, 3]")), beta = IN(F32("[10, 20]"));
    tn_node none = REAL(0), image = IN(F32("[[[1, 3], [10, 50]]]"));
    EXPECT(EMIT(layer_norm, x, gamma, beta, NULL, none), F32("[[8, 23], [12, 17]]"));
    EXPECT(EMIT(layer_norm, x, gamma, NULL, INTS(0), none), F32("[[2, 2], [-3, -3]]"));
    EXPECT(EMIT(layer_norm, IN(F32("[1, 7]")), NULL, NULL, NULL, REAL(16)), F32("[-0.6, 0.6]"));
    EXPECT(EMIT(rms_norm, IN(F32("[[1, 7]]")), gamma, NULL, none), F32("[[0.4, 4.2]]"));
    EXPECT(EMIT(instance_norm, image, gamma, beta, none), F32("[[[8, 12], [17, 23]]]"));
    EXPECT(EMIT(group_norm, image, gamma, beta, INT(2), none), F32("[[[8, 12], [17, 23]]]"));
    EXPECT(EMIT(group_norm, IN(F32("[[[1, 1], [5, 5]]]")), gamma, beta, INT(1), none), F32("[[[8, 8], [23, 23]]]"));
    EXPECT(EMIT(batch_norm, image, gamma, beta, IN(F32("[1, 10]")), IN(F32("[3, 99]")), NULL, REAL(1)),
           F32("[[[10, 12], [20, 32]]]"));
    EXPECT_ERROR("nn.layer_norm needs axis 1 of", layer_norm, x, IN(F32("[1, 2, 3]")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_EVERY_MODE(reductions),    IN_EVERY_MODE(searches_and_scans), IN_EVERY_MODE(matrix_products),
        IN_EVERY_MODE(einstein_sums), IN_EVERY_MODE(softmaxes),          IN_EVERY_MODE(normalisations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
