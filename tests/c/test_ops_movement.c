/* Operators that move elements, against values worked out by hand from the ONNX specification. */
#include "support/graph_case.h"

static tn_node two_by_three(graph_case *t) { return IN(I64("[[1, 2, 3], [4, 5, 6]]")); }

static void reshapes(graph_case *t) {
    tn_node x = two_by_three(t);
    EXPECT(EMIT(reshape, x, INTS(-1, 2)), I64("[[1, 2], [3, 4], [5, 6]]"));
    EXPECT(EMIT(reshape, x, LIST(tn_dim(x, 1), INT(-1))), I64("[[1, 2], [3, 4], [5, 6]]"));
    EXPECT(EMIT(expand_dims, x, INTS(-1, 0)), I64("[[[[1], [2], [3]], [[4], [5], [6]]]]"));
    EXPECT(EMIT(squeeze, IN(I64("[[1], [2]]")), INTS(1)), I64("[1, 2]"));
    EXPECT(EMIT(reshape, IN(I64("[[], []]")), INTS(-1)), I64("[]"));
    EXPECT_ERROR("another number of elements", reshape, x, INTS(4, -1));
    EXPECT_ERROR("negative extent -1", reshape, two_by_three(t), INTS(-1, -1));
    EXPECT_ERROR("squeeze needs axis 0 of", squeeze, two_by_three(t), INTS(0));
}

static void permutations(graph_case *t) {
    EXPECT(EMIT(permute_dims, two_by_three(t)), I64("[[1, 4], [2, 5], [3, 6]]"));
    tn_node once = EMIT(permute_dims, IN(I64("[[[1, 2], [3, 4]], [[5, 6], [7, 8]]]")), INTS(1, 2, 0));
    EXPECT(once, I64("[[[1, 5], [2, 6]], [[3, 7], [4, 8]]]"));
    EXPECT(EMIT(permute_dims, once, INTS(1, 0, 2)), I64("[[[1, 5], [3, 7]], [[2, 6], [4, 8]]]"));
    EXPECT_ERROR("is not a permutation", permute_dims, two_by_three(t), INTS(1));
    EXPECT_ERROR("axis 2 is out of range for rank 2", permute_dims, two_by_three(t), INTS(0, 2));
}

static void repetition(graph_case *t) {
    tn_node column = IN(I64("[[1], [2]]"));
    EXPECT(EMIT(broadcast_to, column, INTS(1, 1, 2)), I64("[[[1, 1], [2, 2]]]"));
    EXPECT(EMIT(tile, column, INTS(2, 2)), I64("[[1, 1], [2, 2], [1, 1], [2, 2]]"));
    EXPECT(EMIT(full, tn_shape_of(t->cx, column), I64("[7]"), STR("float32")), F32("[[7], [7]]"));
}

static int64_t clamp_bound(int64_t bound, int64_t extent, int64_t low, int64_t high) {
    return tn_min64(tn_max64(bound < 0 ? bound + extent : bound, low), high);
}

static void slices_clamp(graph_case *t) {
    static const int64_t bounds[] = {INT64_MIN, -7, -5, -2, -1, 0, 1, 4, 5, 7, INT64_MAX}, steps[] = {-3, -1, 1, 2};
    for (int round = 0; round < 200; round++) {
        restart_graph(t);
        int64_t extent = round % 4 ? 5 : 0, step = steps[random_between(t, 0, 3)], high = extent - (step < 0);
        int64_t begin = bounds[random_between(t, 0, 10)], end = bounds[random_between(t, 0, 10)];
        int64_t stop = clamp_bound(end, extent, step < 0 ? -1 : 0, high);
        tn_nodes kept = {0};
        for (int64_t i = clamp_bound(begin, extent, 0, high); step < 0 ? i > stop : i < stop; i += step)
            TN_PUSH(t->cx, kept, INT(i));
        tn_node x = IN(I64(extent ? "[0, 1, 2, 3, 4]" : "[]"));
        EXPECT(EMIT(strided_slice, x, INTS(0), INTS(begin), INTS(end), INTS(step)),
               tn_tensor_of(t->cx, tn_tensor_type(t->cx, TN_I64, TN_NODES_OF(INT(kept.count))), kept.at));
    }
    tn_node x = two_by_three(t), minus_rows = tn_sub(t->cx, INT(0), tn_dim(x, 0));
    EXPECT(EMIT(strided_slice, x, INTS(-1, 0), LIST(minus_rows, INT(1)), INTS(9, 9)), I64("[[5, 6]]"));
}

static void concatenation(graph_case *t) {
    tn_node x = two_by_three(t);
    EXPECT(EMIT(concat, LIST(IN(I64("[[7], [8]]")), IN(I64("[[], []]")), x, x), INT(-1)),
           I64("[[7, 1, 2, 3, 1, 2, 3], [8, 4, 5, 6, 4, 5, 6]]"));
    EXPECT_ERROR("concat needs axis 1 of", concat, LIST(x, IN(I64("[[7], [8]]"))));
}

static void padding(graph_case *t) {
    tn_node x = IN(I64("[1, 2, 3]"));
    EXPECT(EMIT(pad, two_by_three(t), INTS(1, 0, -1, 1), NULL, IN(I64("9"))), I64("[[9, 9, 9], [2, 3, 9], [5, 6, 9]]"));
    EXPECT(EMIT(pad, x, INTS(5, 2), STR("reflect")), I64("[2, 1, 2, 3, 2, 1, 2, 3, 2, 1]"));
    EXPECT(EMIT(pad, x, INTS(2, 1), STR("replicate")), I64("[1, 1, 1, 2, 3, 3]"));
    EXPECT(EMIT(pad, x, INTS(4, 1), STR("circular")), I64("[3, 1, 2, 3, 1, 2, 3, 1]"));
    EXPECT(EMIT(pad, x, INTS(-1, 2), STR("circular")), I64("[2, 3, 2, 3]"));
    EXPECT(EMIT(pad, IN(I64("[4]")), INTS(1, 1), STR("reflect")), I64("[4, 4, 4]"));
    EXPECT(EMIT(pad, IN(I64("[]")), INTS(1, 1)), I64("[0, 0]"));
    EXPECT_ERROR("no element to pad with", pad, IN(I64("[]")), INTS(1, 1), STR("replicate"));
}

static void ranges_and_triangles(graph_case *t) {
    tn_node x = two_by_three(t);
    EXPECT(EMIT(arange, INT(10), tn_dim(x, 1), INT(-3)), I64("[10, 7, 4]"));
    EXPECT(EMIT(arange, INT(0), INT(5), tn_dim(x, 0), STR("float32")), F32("[0, 2, 4]"));
    EXPECT(EMIT(arange, tn_dim(x, 1), INT(1)), I64("[]"));
    EXPECT(EMIT(tril, x), I64("[[1, 0, 0], [4, 5, 0]]"));
    EXPECT(EMIT(triu, x, INT(1)), I64("[[0, 2, 3], [0, 0, 6]]"));
}

static void gathering(graph_case *t) {
    tn_node x = two_by_three(t);
    EXPECT(EMIT(take, x, IN(I64("[[-1, 0]]")), INT(1)), I64("[[[3, 1]], [[6, 4]]]"));
    EXPECT(EMIT(take, x, I64("-1")), I64("[4, 5, 6]"));
    EXPECT(EMIT(gather_elements, x, IN(I64("[[1, -2]]"))), I64("[[4, 2]]"));
    EXPECT(EMIT(gather_nd, x, shaped_input(t, INTS(2, 2), I64("[[1, -1], [0, 1]]"))), I64("[6, 2]"));
    EXPECT(EMIT(gather_nd, x, I64("[[2], [0]]"), INT(1)), I64("[3, 4]"));
    EXPECT(EMIT(gather_nd, x, I64("[[1]]")), I64("[[4, 5, 6]]"));
}

static void bad_indices_are_errors(graph_case *t) {
    EXPECT_ERROR("an index of take is out of range", take, two_by_three(t), IN(I64("[0, 2]")));
    EXPECT_ERROR("an index of take is out of range", take, IN(I64("[5]")), IN(I64("[0, -2]")));
    EXPECT_ERROR("the index -3 is out of range for axis 0", take, two_by_three(t), I64("-3"));
    EXPECT_ERROR("which is empty", take, IN(I64("[]")), IN(I64("[0, 0]")));
    EXPECT_ERROR("an index of gather_elements is out", gather_elements, two_by_three(t), IN(I64("[[3]]")), INT(1));
    EXPECT_ERROR("longer on axis 1", gather_elements, two_by_three(t), IN(I64("[[0, 0, 0, 0]]")));
    EXPECT_ERROR("an index of gather_nd is out of range", gather_nd, two_by_three(t), I64("[[0, 3]]"));
    tn_node size = tn_dim(IN(I64("[5]")), 0), sizes = EMIT(reshape, tn_scalar_tensor(t->cx, size), INTS(1));
    EXPECT_ERROR("an index of take is out of range", take, sizes, IN(I64("[0, 1]")));
}

static void resizing(graph_case *t) {
    tn_node x = IN(F32("[1, 2, 3, 4]")), nearest = STR("nearest_neighbor"), linear = STR("linear");
    EXPECT(EMIT(resize, x, INTS(8), NULL, nearest, STR("asymmetric"), STR("floor")), F32("[1, 1, 2, 2, 3, 3, 4, 4]"));
    EXPECT(EMIT(resize, x, INTS(8), NULL, nearest, STR("asymmetric"), STR("ceil")), F32("[1, 2, 2, 3, 3, 4, 4, 4]"));
    EXPECT(EMIT(resize, x, INTS(2), NULL, nearest), F32("[1, 3]"));
    EXPECT(EMIT(resize, x, INTS(2), NULL, nearest, NULL, STR("round_prefer_ceil")), F32("[2, 4]"));
    EXPECT(EMIT(resize, x, INTS(2), F32("[0.6]")), F32("[1.3333333, 3]"));
    EXPECT(EMIT(resize, x, INTS(2), F32("[0.6]"), linear, STR("half_pixel_symmetric")), F32("[1.6666667, 3.3333333]"));
    EXPECT(EMIT(resize, x, INTS(3), NULL, linear, STR("align_corners")), F32("[1, 2.5, 4]"));
    EXPECT(EMIT(resize, x, INTS(1), NULL, linear, STR("pytorch_half_pixel")), F32("[1]"));
    EXPECT(EMIT(resize, IN(F32("[[1, 2], [3, 4]]")), INTS(3, 4)),
           F32("[[1, 1.25, 1.75, 2], [2, 2.25, 2.75, 3], [3, 3.25, 3.75, 4]]"));
    EXPECT_ERROR("'method' of image.resize must be one of", resize, x, INTS(2), NULL, STR("area"));
}

static void extents_do_not_wrap_around(graph_case *t) {
    EXPECT_ERROR("the limit is 2^40", pad, IN(I64("[1]")), INTS(INT64_MIN, INT64_MIN));
    EXPECT_ERROR("the limit is 2^40", tile, shaped_input(t, INTS(1 << 24), I64("0")), INTS(INT64_MAX));
    EXPECT_ERROR("further apart than an int64", arange, INT(INT64_MIN), INT(INT64_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_EVERY_MODE(reshapes),
        IN_EVERY_MODE(permutations),
        IN_EVERY_MODE(repetition),
        IN_EVERY_MODE(slices_clamp),
        IN_EVERY_MODE(concatenation),
        IN_EVERY_MODE(padding),
        IN_EVERY_MODE(ranges_and_triangles),
        IN_EVERY_MODE(gathering),
        IN_EVERY_MODE(bad_indices_are_errors),
        IN_EVERY_MODE(resizing),
        IN_STATIC_MODE(extents_do_not_wrap_around),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
