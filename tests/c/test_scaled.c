/* Scaled operands and attention, as scheduled for each kind of CPU and each precision, against the interpreter's plain
 * sums. Any machine can run these schedules, if slowly. */
#include <math.h>

#include "base/text.h"
#include "driver/pipeline.h"
#include "interp/interp.h"
#include "support/graph_case.h"
#include "support/harness.h"

typedef struct {
    const char *target;
    tn_precision precision;
    tn_kind product; /* that the tiles should use */
    double bound;
} setting;

static const setting settings[] = {
    {"znver5", TN_PRECISION_F32, TN_MUL, 1e-5},        {"znver5", TN_PRECISION_FAST, TN_ADD_PAIRS, 6e-4},
    {"znver5", TN_PRECISION_INT8, TN_DOT_QUADS, 2e-2}, {"icelake", TN_PRECISION_BF16, TN_DOT_PAIRS, 1e-3},
    {"znver3", TN_PRECISION_FAST, TN_ADD_PAIRS, 6e-4}, {"x86-64-v2", TN_PRECISION_FAST, TN_DOT_PAIRS, 6e-4},
};

static tn_node schedule(graph_case *t, tn_node module, const setting *s) {
    tn_target target = tn_find_target(t->cx, s->target);
    target.precision = s->precision;
    t->cx->where = tn_format(t->cx, "%s at precision %d", s->target, s->precision);
    return tn_run_passes(t->cx, module, &target, TN_STAGE_IMPORTED, TN_STAGE_TENSOR);
}

static bool has_buffer(tn_ctx *cx, tn_node module, const char *name) {
    tn_nodes allocations = tn_collect(cx, module, TN_ALLOC);
    TN_EACH (allocation, allocations)
        if (tn_var_of(*allocation)->name == tn_intern(cx, name)) return true;
    return false;
}

/* Each run of `length` elements on its own, with what is not finite in the same places. */
static void expect_runs_within(tn_ctx *cx, tn_node found, tn_node expected, int64_t length, double bound) {
    assert_ptr_equal(found->type, expected->type);
    for (int64_t start = 0; start < tn_static_count(found->type); start += length) {
        double error = 0, size = 0;
        for (int64_t i = start; i < start + length; i++) {
            double a = element_of(found, i), b = element_of(expected, i);
            if (isfinite(b))
                error += (a - b) * (a - b), size += b * b;
            else if (isnan(b) ? !isnan(a) : a != b)
                tn_fail(cx, "element %d is %g, expected %g", (int)i, a, b);
        }
        if (!(error <= bound * bound * size))
            tn_fail(cx, "from element %d the error is %g", (int)start, sqrt(error / size));
    }
}

/* The interpreter's run of the schedule proves its indices in range. */
static void check(graph_case *t, tn_node value, const char *buffer, bool may_be_bytes) {
    tn_ctx *cx = t->cx;
    tn_node module = module_of(t, LIST(value)), expected = run_module(t, module)->at[0];
    for (const setting *s = settings; s < settings + TN_COUNT(settings); s++) {
        tn_node scheduled = schedule(t, module, s);
        if (s->product != TN_MUL) assert_true(has_buffer(cx, scheduled, buffer));
        if (s->product != TN_MUL && (may_be_bytes || s->product != TN_DOT_QUADS))
            assert_true(tn_collect(cx, scheduled, s->product).count);
        int64_t count = tn_static_count(expected->type);
        expect_runs_within(cx, tn_run_natively(cx, scheduled, t->inputs)->at[0], expected, count, s->bound);
        if (s != &settings[1]) continue;
        tn_expect_round_trip(cx, scheduled);
        expect_runs_within(cx, run_module(t, scheduled)->at[0], expected, count, s->bound);
    }
    restart_graph(t);
}

/* An input whose axis `open` is symbolic in that mode. */
static tn_node input(graph_case *t, tn_node constant, int open, tn_node size) {
    tn_node shape = tn_list(t->cx, constant->type->at, tn_rank(constant));
    return shaped_input(t, t->mode == INPUTS_SYMBOLIC ? tn_with_child(t->cx, shape, open, size) : shape, constant);
}

static tn_node rows_of(graph_case *t, tn_node constant) { return input(t, constant, 0, tn_size_var(t->cx, "rows")); }

static void products_of_ragged_sizes(graph_case *t) {
    tn_node product = EMIT(matmul, rows_of(t, random_tensor(t, INTS(19, 301))), random_tensor(t, INTS(301, 150)));
    check(t, EMIT(relu, EMIT(add, product, random_tensor(t, INTS(150)))), "words", true);
}

static void products_of_two_inputs(graph_case *t) {
    tn_node left = input(t, random_tensor(t, INTS(2, 70, 64)), 1, tn_size_var(t->cx, "rows"));
    check(t, EMIT(matmul, left, shaped_input(t, INTS(2, 64, 100), random_tensor(t, INTS(2, 64, 100)))), "words", true);
}

static tn_node channels_last_image(graph_case *t, int64_t side, int64_t channels) {
    tn_node image = input(t, random_tensor(t, INTS(1, side, side, channels)), 1, tn_size_var(t->cx, "height"));
    return EMIT(permute_dims, image, INTS(0, 3, 1, 2));
}

static void strided_windows(graph_case *t) {
    tn_node weight = random_tensor(t, INTS(130, 17, 3, 3));
    check(t, EMIT(conv2d, channels_last_image(t, 9, 17), weight, INTS(2, 2), INTS(1)), "staged", true);
}

static void scale_elements(tn_node constant, int64_t first, int64_t step, int64_t count, float factor) {
    for (int64_t i = 0; i < count; i++) ((float *)constant->imm.p)[first + i * step] *= factor;
}

static void check_rows(graph_case *t, tn_node left, tn_node right, const setting *s) {
    tn_node module = module_of(t, LIST(EMIT(matmul, rows_of(t, left), right))), scheduled = schedule(t, module, s);
    assert_true(has_buffer(t->cx, scheduled, "corrections"));
    tn_node found = tn_run_natively(t->cx, scheduled, t->inputs)->at[0];
    expect_runs_within(t->cx, found, run_module(t, module)->at[0], tn_dim(right, 1)->imm.i, s->bound);
    restart_graph(t);
}

static void each_row_has_its_own_scale(graph_case *t) {
    static const float factors[] = {1e-30F, 1e30F, 0, 1e-18F, 1e18F, 1e-36F};
    tn_node left = random_tensor(t, INTS(32, 192)), right = random_tensor(t, INTS(192, 288));
    for (int64_t row = 0; row < TN_COUNT(factors); row++) scale_elements(left, row * 192, 1, 192, factors[row]);
    check_rows(t, left, right, &settings[0]);
    scale_elements(left, 5 * 192L, 1, 192, 1e6F);
    check_rows(t, left, right, &settings[1]);
}

static void shared_multiplications_survive_outliers_and_infinities(graph_case *t) {
    tn_node left = random_tensor(t, INTS(32, 192)), right = random_tensor(t, INTS(192, 288));
    scale_elements(left, 7, 3 * 192L, 11, 1e7F);
    scale_elements(right, 7 * 288L, 1, 288, 0);
    scale_elements(left, 100, 192, 32, 0);
    scale_elements(right, 100 * 288L, 50, 6, 1e7F);
    scale_elements(left, 4 * 192L + 3, 1, 1, INFINITY);
    scale_elements(left, 20 * 192L + 50, 1, 1, NAN);
    check_rows(t, left, right, &settings[0]);
}

/* Equal elements make each block's sum as large as its norms allow. */
static void sums_of_halves_fit(graph_case *t) {
    tn_node left = random_tensor(t, INTS(16, 256)), right = random_tensor(t, INTS(256, 96));
    for (int64_t i = 0; i < tn_static_count(left->type); i++) ((float *)left->imm.p)[i] = i / 256 % 2 ? 3 : -3;
    for (int64_t i = 0; i < tn_static_count(right->type); i++) ((float *)right->imm.p)[i] = 0.7F;
    check_rows(t, left, right, &settings[1]);
}

static void causal_attention(graph_case *t) {
    enum { LENGTH = 70 };
    tn_node length = tn_size_var(t->cx, "length"), mask = random_tensor(t, INTS(LENGTH, LENGTH)), parts[3];
    for (int64_t row = 0; row < LENGTH; row++)
        for (int64_t key = row + 1; key < LENGTH; key++) ((float *)mask->imm.p)[row * LENGTH + key] = -INFINITY;
    for (int i = 0; i < 3; i++)
        parts[i] = EMIT(permute_dims, input(t, random_tensor(t, INTS(LENGTH, 2, i < 2 ? 20 : 13)), 0, length),
                        i == 1 ? INTS(1, 2, 0) : INTS(1, 0, 2));
    mask = shaped_input(t, t->mode == INPUTS_SYMBOLIC ? LIST(length, length) : INTS(LENGTH, LENGTH), mask);
    tn_node weights = EMIT(softmax, EMIT(add, EMIT(matmul, parts[0], parts[1]), mask));
    check(t, EMIT(matmul, weights, parts[2]), "key_bounds", false);
}

/* On a host with narrower vectors, the second half of each row's load has no active lane. */
static void a_split_load_keeps_its_mask(graph_case *t) {
    tn_node module = module_of(t, LIST(EMIT(pad, IN(random_tensor(t, INTS(12, 7))), INTS(1, 1, 1, 1))));
    tn_node found = tn_run_natively(t->cx, schedule(t, module, &settings[0]), t->inputs)->at[0];
    expect_runs_within(t->cx, found, run_module(t, module)->at[0], 9, 0);
}

#define AT_ANY_SIZE(body) GRAPH_TEST_IN(body, INPUTS_STATIC, INPUTS_SYMBOLIC)

int main(void) {
    const struct CMUnitTest tests[] = {
        AT_ANY_SIZE(products_of_ragged_sizes),
        AT_ANY_SIZE(products_of_two_inputs),
        AT_ANY_SIZE(strided_windows),
        AT_ANY_SIZE(causal_attention),
        IN_STATIC_MODE(each_row_has_its_own_scale),
        IN_STATIC_MODE(shared_multiplications_survive_outliers_and_infinities),
        IN_STATIC_MODE(sums_of_halves_fit),
        IN_STATIC_MODE(a_split_load_keeps_its_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
