#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "arith/simplify.h"

static tn_node number(tn_ctx *cx, int64_t value) { return tn_int(cx, value); }

static void reshape_and_back(tn_ctx *cx, const tn_node *extents, int rank) {
    tn_node type = tn_tensor_type(cx, TN_F32, extents, rank), index[TN_MAX_RANK], again[TN_MAX_RANK];
    tn_node flat = tn_index_var(cx, "flat", tn_simplify(cx, tn_element_count(cx, type)));
    tn_unflatten_index(cx, type, flat, index);
    assert_ptr_equal(tn_simplify(cx, tn_flat_index(cx, type, index)), flat);
    for (int i = 0; i < rank; i++) index[i] = tn_index_var(cx, "i", extents[i]);
    tn_unflatten_index(cx, type, tn_flat_index(cx, type, index), again);
    for (int i = 0; i < rank; i++) assert_ptr_equal(tn_simplify(cx, again[i]), index[i]);
}

static void reshapes_cancel(void **state) {
    tn_ctx *cx = *state;
    tn_node b = tn_size_var(cx, "b"), s = tn_size_var(cx, "s");
    tn_node halved = tn_simplify(cx, tn_ceil_div(cx, s, number(cx, 2))), padded = tn_add(cx, s, number(cx, 2));
    reshape_and_back(cx, TN_NODES_OF(number(cx, 2), number(cx, 7), number(cx, 7), number(cx, 64)));
    reshape_and_back(cx, TN_NODES_OF(b, s, number(cx, 12), number(cx, 64)));
    reshape_and_back(cx, TN_NODES_OF(b, number(cx, 12), s, s));
    reshape_and_back(cx, TN_NODES_OF(b, halved, number(cx, 3)));
    reshape_and_back(cx, TN_NODES_OF(b, padded, number(cx, 3)));
}

static void lanes_stay_affine(void **state) {
    tn_ctx *cx = *state;
    tn_node block = tn_index_var(cx, "block", number(cx, 48)), lane = tn_index_var(cx, "lane", number(cx, 16));
    tn_node column = tn_add(cx, tn_mul(cx, block, number(cx, 16)), lane);
    tn_node head = tn_floor_div(cx, column, number(cx, 64)), within = tn_floor_mod(cx, column, number(cx, 64));
    assert_ptr_equal(tn_stride(cx, tn_add(cx, tn_mul(cx, head, number(cx, 8192)), within), lane), number(cx, 1));
    assert_null(tn_stride(cx, tn_floor_div(cx, column, number(cx, 24)), lane));
}

static void slice_ends_clamp(void **state) {
    tn_ctx *cx = *state;
    tn_node n = tn_size_var(cx, "n"), clamped = tn_min(cx, n, number(cx, 512));
    assert_ptr_equal(tn_simplify(cx, tn_min(cx, number(cx, INT64_MAX), n)), n);
    assert_ptr_equal(tn_simplify(cx, tn_max(cx, tn_add(cx, n, number(cx, -INT64_MAX)), number(cx, 0))), number(cx, 0));
    assert_true(tn_prove(cx, tn_le(cx, clamped, n)));
    assert_false(tn_prove(cx, tn_eq(cx, clamped, n)));
}

typedef struct {
    tn_ctx *cx;
    uint64_t seed;
    tn_node vars[6]; /* two sizes, three indices that they bound, and an unbounded integer */
} generator;

static int64_t pick(generator *g, int64_t count) {
    g->seed = tn_hash_mix(g->seed, 1);
    return (int64_t)((g->seed >> 8) % (uint64_t)count);
}

static tn_node random_divisor(generator *g) {
    static const int64_t constants[] = {2, 3, 4, 6, 8, 12, 16, -3};
    tn_node constant = number(g->cx, constants[pick(g, TN_COUNT(constants))]), size = g->vars[pick(g, 2)];
    switch (pick(g, 6)) {
    case 0: return size;
    case 1: return tn_mul(g->cx, size, constant);
    case 2: return tn_add(g->cx, size, number(g->cx, 2));
    default: return constant;
    }
}

static tn_node random_expression(generator *g, int depth) {
    tn_ctx *cx = g->cx;
    if (!depth) return pick(g, 4) ? g->vars[pick(g, TN_COUNT(g->vars))] : number(cx, pick(g, 21) - 6);
    tn_node a = random_expression(g, depth - 1), b = random_expression(g, (int)pick(g, depth)), d = random_divisor(g);
    switch (pick(g, 12)) {
    case 0: return tn_add(cx, a, b);
    case 1: return tn_sub(cx, a, b);
    case 2: return depth < 3 ? tn_mul(cx, a, b) : a;
    case 3:
    case 4: return tn_add(cx, tn_mul(cx, a, d), b);
    case 5:
    case 6: return tn_floor_div(cx, a, d);
    case 7: return tn_floor_mod(cx, a, d);
    case 8: return tn_add(cx, tn_mul(cx, tn_floor_div(cx, a, d), random_divisor(g)), tn_floor_mod(cx, a, d));
    case 9: return tn_binary(cx, pick(g, 2) ? TN_MIN : TN_MAX, a, b);
    case 10: return tn_binary(cx, pick(g, 2) ? TN_DIV : TN_MOD, a, d);
    default: return tn_select(cx, tn_binary(cx, (tn_kind)(TN_EQ + pick(g, 4)), a, b), b, pick(g, 2) ? a : d);
    }
}

static void random_expressions_keep_their_values(void **state) {
    tn_ctx *cx = *state;
    tn_node m = tn_size_var(cx, "m"), n = tn_size_var(cx, "n");
    generator g = {cx, 1, {m, n, tn_index_var(cx, "i", m), tn_index_var(cx, "j", tn_mul(cx, m, n))}};
    g.vars[4] = tn_index_var(cx, "k", number(cx, 4));
    g.vars[5] = tn_var(cx, "x", TN_I64);
    for (int trial = 0; trial < 20000; trial++) {
        tn_node before = random_expression(&g, 1 + trial % 4), after = tn_simplify(cx, before);
        tn_interval range = tn_bounds(cx, after);
        for (int sample = 0; sample < 6; sample++) {
            int64_t rows = 1 + pick(&g, 6), columns = 1 + pick(&g, 6);
            tn_node values[] = {number(cx, rows), number(cx, columns), NULL, NULL, NULL, NULL};
            const int64_t counts[] = {rows, rows * columns, 4, 41};
            for (int i = 0; i < 4; i++) values[2 + i] = number(cx, pick(&g, counts[i]) - (i == 3 ? 20 : 0));
            tn_node expected = tn_substitute(cx, before, g.vars, values, 6);
            if (tn_substitute(cx, after, g.vars, values, 6) != expected) fail_msg("trial %d changed its value", trial);
            assert_true(range.low <= expected->imm.i && expected->imm.i <= range.high);
        }
    }
}

static int open_context(void **state) { return (*state = tn_ctx_new()) ? 0 : -1; }

static int close_context(void **state) {
    tn_ctx_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes_cancel),
        cmocka_unit_test(lanes_stay_affine),
        cmocka_unit_test(slice_ends_clamp),
        cmocka_unit_test(random_expressions_keep_their_values),
    };
    return cmocka_run_group_tests(tests, open_context, close_context);
}
