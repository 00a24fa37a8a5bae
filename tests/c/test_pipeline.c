/* Random graphs of awkward sizes, through every stage and for every target. The interpreter runs each stage, which
 * also proves its indices in range, and native code runs it too. `test_pipeline FIRST COUNT` picks the seeds. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "driver/pipeline.h"
#include "interp/interp.h"
#include "ops/ops.h"
#include "script/script.h"
#include "support/harness.h"

enum { MAX_ELEMENTS = 6000, MAX_PRODUCTS = 150000 };

typedef struct {
    tn_ctx *cx;
    uint64_t state;
    tn_graph graph;
    tn_nodes params, inputs, values;
    tn_nodes sizes, size_values;
    tn_node module;
} example;

static int pick(example *e, int count) {
    e->state = tn_hash_mix(e->state, 1);
    return (int)((e->state >> 16) % (uint64_t)count);
}

static int64_t actual(example *e, tn_node extent) {
    return tn_substitute(e->cx, extent, e->sizes.at, e->size_values.at, e->sizes.count)->imm.i;
}

static int64_t count_of(example *e, tn_node tensor) { return actual(e, tn_element_count(e->cx, tensor->type)); }

static tn_node awkward_extent(example *e, int64_t limit) {
    static const int extents[] = {1,  2,  3,  4,  5,  7,  8,  9,  12,  15,  16,  17,
                                  24, 31, 32, 33, 48, 49, 64, 70, 100, 130, 1100};
    int count = 1;
    while (count < TN_COUNT(extents) && extents[count] <= limit) count++;
    return tn_int(e->cx, extents[pick(e, count)]);
}

static tn_node random_constant(example *e, const tn_node *extents, int rank) {
    tn_node fixed[TN_MAX_RANK];
    for (int i = 0; i < rank; i++) fixed[i] = tn_int(e->cx, actual(e, extents[i]));
    tn_node type = tn_tensor_type(e->cx, TN_F32, fixed, rank);
    float *data = TN_NEW(e->cx, float, (size_t)tn_static_count(type));
    for (int64_t i = 0; i < tn_static_count(type); i++) data[i] = (float)(pick(e, 2001) - 1000) / 1000;
    return tn_constant(e->cx, type, data);
}

static tn_node new_input(example *e, const tn_node *extents, int rank) {
    tn_node input = tn_tensor_var(e->cx, "x", tn_tensor_type(e->cx, TN_F32, extents, rank));
    TN_PUSH(e->cx, e->params, input);
    TN_PUSH(e->cx, e->inputs, random_constant(e, extents, rank));
    return input;
}

/* A weight or another input; NULL if the extents could be neither. */
static tn_node new_operand(example *e, const tn_node *extents, int rank) {
    bool fixed = true;
    for (int i = 0; i < rank; i++) {
        if (extents[i]->kind != TN_INT &&
            tn_position(e->params.at[0]->type->at, tn_rank(e->params.at[0]), extents[i]) < 0)
            return NULL;
        fixed = fixed && extents[i]->kind == TN_INT;
    }
    return fixed && pick(e, 4) ? random_constant(e, extents, rank) : new_input(e, extents, rank);
}

static tn_node small_ints(example *e, int count, int low, int high) {
    int64_t values[TN_MAX_RANK * 2];
    for (int i = 0; i < count; i++) values[i] = low + pick(e, high - low + 1);
    return tn_ints(e->cx, values, count);
}

static tn_node some_axes(example *e, tn_node x) {
    tn_nodes axes = {0};
    int sure = pick(e, 2) ? tn_rank(x) - 1 : pick(e, tn_rank(x));
    for (int axis = 0; axis < tn_rank(x); axis++)
        if (axis == sure || !pick(e, 4)) TN_PUSH(e->cx, axes, tn_int(e->cx, axis));
    return tn_list(e->cx, axes.at, axes.count);
}

/* Each step gives a new value from `x`, or NULL where it does not apply. */

static tn_node unary(example *e, tn_node x) {
    static const tn_op *const ops[] = {&tn_op_relu,    &tn_op_erf,      &tn_op_tanh,
                                       &tn_op_sigmoid, &tn_op_negative, &tn_op_silu};
    return tn_emit(&e->graph, ops[pick(e, TN_COUNT(ops))], &x, 1);
}

static tn_node binary(example *e, tn_node x) {
    static const tn_op *const ops[] = {&tn_op_add, &tn_op_add, &tn_op_multiply, &tn_op_maximum};
    tn_node other = e->values.at[pick(e, e->values.count)], extents[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(x); i++) extents[i] = pick(e, 2) ? tn_dim(x, i) : tn_int(e->cx, 1);
    if (other->type != x->type) other = new_operand(e, extents, tn_rank(x));
    return other ? tn_emit(&e->graph, ops[pick(e, TN_COUNT(ops))], TN_NODES_OF(x, other)) : NULL;
}

static tn_node matmul(example *e, tn_node x) {
    int rank = tn_rank(x);
    int64_t count = count_of(e, x), depth = actual(e, tn_dim(x, rank - 1));
    tn_node extents[TN_MAX_RANK];
    if (rank < 2) return NULL;
    for (int i = 0; i < rank - 2; i++) extents[i] = tn_dim(x, i);
    extents[rank - 2] = tn_dim(x, rank - 1);
    extents[rank - 1] = awkward_extent(e, tn_min64(MAX_PRODUCTS, MAX_ELEMENTS * depth) / tn_max64(count, 1));
    if (!pick(e, 4) && count * actual(e, tn_dim(x, rank - 2)) < MAX_PRODUCTS) {
        int64_t order[TN_MAX_RANK];
        for (int i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
        return TN_EMIT(&e->graph, matmul, x, TN_EMIT(&e->graph, permute_dims, x, tn_ints(e->cx, order, rank)));
    }
    tn_node right = pick(e, 3) ? new_operand(e, extents + rank - 2, 2) : new_operand(e, extents, rank);
    return right ? TN_EMIT(&e->graph, matmul, x, right) : NULL;
}

static bool has_image(example *e, tn_node x) {
    return tn_rank(x) == 4 && tn_dim(x, 1)->kind == TN_INT && tn_dim(x, 1)->imm.i && actual(e, tn_dim(x, 2)) > 2 &&
           actual(e, tn_dim(x, 3)) > 2;
}

static tn_node convolution(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    if (!has_image(e, x)) return NULL;
    int64_t channels = tn_dim(x, 1)->imm.i, groups = pick(e, 3) ? 1 : channels % 2 || pick(e, 2) ? channels : 2;
    int64_t limit = tn_min64(MAX_PRODUCTS / 9, MAX_ELEMENTS * channels / groups) / tn_max64(count_of(e, x), 1);
    tn_node outputs =
        tn_mul(cx, groups == channels && pick(e, 3) ? tn_int(cx, 1) : awkward_extent(e, limit), tn_int(cx, groups));
    tn_node taps = pick(e, 2) ? TN_INTS(cx, 3, 3) : small_ints(e, 2, 1, 3),
            strides = small_ints(e, 2, 1, 1 + pick(e, 2));
    tn_node weight = new_operand(e, TN_NODES_OF(outputs, tn_int(cx, channels / groups), taps->at[0], taps->at[1]));
    return TN_EMIT(&e->graph, conv2d, x, weight, strides, small_ints(e, pick(e, 2) ? 1 : 4, 0, 2), NULL,
                   tn_int(cx, groups));
}

static tn_node pooling(example *e, tn_node x) {
    if (!has_image(e, x)) return NULL;
    tn_node size = small_ints(e, 2, 2, 3), strides = small_ints(e, 2, 1, 2), padding = small_ints(e, 4, 0, 1);
    return tn_emit(&e->graph, pick(e, 2) ? &tn_op_max_pool2d : &tn_op_avg_pool2d,
                   TN_NODES_OF(x, size, strides, padding));
}

static tn_node reduction(example *e, tn_node x) {
    tn_node axes = some_axes(e, x), keep = tn_bool(e->cx, axes->count == tn_rank(x) || pick(e, 2));
    if (!count_of(e, x)) return TN_EMIT(&e->graph, sum, x, axes, keep);
    switch (pick(e, 5)) {
    case 0: return TN_EMIT(&e->graph, max, x, axes, keep);
    case 1: return TN_EMIT(&e->graph, mean, x, axes, keep);
    case 2: return TN_EMIT(&e->graph, layer_norm, x, NULL, NULL, axes, tn_float(e->cx, 0.1));
    case 3: return TN_EMIT(&e->graph, log_softmax, x, axes->at[0]);
    default: return TN_EMIT(&e->graph, softmax, x, axes->at[axes->count - 1]);
    }
}

static tn_node transpose(example *e, tn_node x) {
    int64_t order[TN_MAX_RANK] = {0};
    for (int i = 0; i < tn_rank(x); i++) {
        int j = pick(e, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    return TN_EMIT(&e->graph, permute_dims, x, tn_ints(e->cx, order, tn_rank(x)));
}

/* Merges two axes, or splits one. */
static tn_node reshape(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    tn_nodes shape = {0};
    int at = pick(e, tn_rank(x)), factor = 2 + pick(e, 3);
    for (int i = 0; i < tn_rank(x); i++) {
        tn_node extent = tn_dim(x, i);
        if (i == at && tn_rank(x) < 5 && extent->kind == TN_INT && extent->imm.i % factor == 0) {
            TN_PUSH(cx, shape, tn_int(cx, factor));
            extent = tn_int(cx, extent->imm.i / factor);
        } else if (i == at && i + 1 < tn_rank(x)) {
            extent = tn_mul(cx, extent, tn_dim(x, ++i));
        }
        TN_PUSH(cx, shape, extent);
    }
    return TN_EMIT(&e->graph, reshape, x, tn_list(cx, shape.at, shape.count));
}

static tn_node slice(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    tn_node axis = TN_INTS(cx, pick(e, tn_rank(x)));
    if (!pick(e, 4))
        return TN_EMIT(&e->graph, strided_slice, x, axis, TN_INTS(cx, -1), TN_INTS(cx, INT64_MIN), TN_INTS(cx, -1));
    tn_node begin = small_ints(e, 1, 0, 1), step = small_ints(e, 1, 1, 3);
    return TN_EMIT(&e->graph, strided_slice, x, axis, begin, TN_INTS(cx, INT64_MAX), step);
}

static tn_node assemble(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    if (count_of(e, x) > MAX_ELEMENTS / 3) return NULL;
    if (pick(e, 2)) return TN_EMIT(&e->graph, pad, x, small_ints(e, 2 * tn_rank(x), 0, 1));
    tn_node other = unary(e, x);
    return TN_EMIT(&e->graph, concat, TN_LIST_OF(cx, x, other, x), tn_int(cx, pick(e, tn_rank(x))));
}

static tn_node gather(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    int axis = pick(e, tn_rank(x)), extent = (int)actual(e, tn_dim(x, axis));
    tn_node count = awkward_extent(e, extent);
    if (!extent) return NULL;
    int64_t *picks = TN_NEW(cx, int64_t, (size_t)count->imm.i);
    for (int i = 0; i < count->imm.i; i++) picks[i] = pick(e, 2 * extent) - extent;
    return TN_EMIT(&e->graph, take, x, tn_constant(cx, tn_tensor_type(cx, TN_I64, &count, 1), picks), tn_int(cx, axis));
}

static tn_node running_sum(example *e, tn_node x) {
    tn_node axis = tn_int(e->cx, pick(e, tn_rank(x))), exclusive = tn_bool(e->cx, pick(e, 2));
    return TN_EMIT(&e->graph, cumsum, x, axis, exclusive, tn_bool(e->cx, pick(e, 2)));
}

/* An int64 of rank 0 that is known only at run time. */
static tn_node hidden_int(example *e, int64_t value) {
    tn_node constant = tn_scalar_tensor(e->cx, tn_int(e->cx, value)), input = tn_tensor_var(e->cx, "n", constant->type);
    TN_PUSH(e->cx, e->params, input);
    TN_PUSH(e->cx, e->inputs, constant);
    return input;
}

static tn_node known_size(example *e, tn_node size, int64_t value) {
    TN_PUSH(e->cx, e->sizes, size);
    TN_PUSH(e->cx, e->size_values, tn_int(e->cx, value));
    return size;
}

static tn_node slice_from_data(example *e, tn_node x) {
    int64_t end = pick(e, 9) - 2;
    tn_node bound = known_size(e, tn_read_int(&e->graph, hidden_int(e, end), 0), end),
            axis = TN_INTS(e->cx, pick(e, tn_rank(x)));
    return TN_EMIT(&e->graph, strided_slice, x, axis, TN_INTS(e->cx, 0), TN_LIST_OF(e->cx, bound));
}

/* A variable like `x`, but with a size of its own for the first extent. */
static tn_node with_open_extent(example *e, tn_node x, int64_t value) {
    tn_node type = tn_with_child(e->cx, x->type, 0, known_size(e, tn_size_var(e->cx, "rows"), value));
    return tn_tensor_var(e->cx, "merged", type);
}

static tn_node branch(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    int doubles = pick(e, 2);
    tn_node condition = tn_eq(cx, tn_read_int(&e->graph, hidden_int(e, doubles), 0), tn_int(cx, 1));
    tn_suite_start start = tn_open_suite(&e->graph);
    tn_node then =
        tn_close_suite(&e->graph, start, TN_LIST_OF(cx, TN_EMIT(&e->graph, concat, TN_LIST_OF(cx, x, unary(e, x)))));
    tn_node otherwise = tn_close_suite(&e->graph, start, TN_LIST_OF(cx, pick(e, 2) ? x : unary(e, x)));
    tn_node merged = with_open_extent(e, x, actual(e, tn_dim(x, 0)) * (1 + doubles));
    tn_add_graph_statement(&e->graph, tn_choose(cx, TN_LIST_OF(cx, merged), TN_LIST_OF(cx, tn_dim(merged, 0)),
                                                condition, then, otherwise, NULL));
    return merged;
}

/* Each step lengthens what it carries by x, and gathers what it started from. */
static tn_node loop(example *e, tn_node x) {
    tn_ctx *cx = e->cx;
    tn_graph *graph = &e->graph;
    int64_t steps = pick(e, 3);
    tn_node limit = hidden_int(e, steps), zero = tn_scalar_tensor(cx, tn_int(cx, 0)),
            starts = TN_EMIT(graph, less, zero, limit);
    tn_node running = tn_tensor_var(cx, "running", starts->type), step = tn_tensor_var(cx, "step", zero->type);
    tn_node carried = with_open_extent(e, x, actual(e, tn_dim(x, 0)) * (1 + steps));
    tn_node gathered =
        with_open_extent(e, random_constant(e, TN_NODES_OF(tn_int(cx, 1))), count_of(e, x) * steps * (steps + 1) / 2);
    tn_suite_start start = tn_open_suite(graph);
    tn_node next = TN_EMIT(graph, add, step, tn_scalar_tensor(cx, tn_int(cx, 1))),
            goes_on = TN_EMIT(graph, less, next, limit);
    tn_node longer = TN_EMIT(graph, concat, TN_LIST_OF(cx, unary(e, carried), x));
    tn_node suite = tn_close_suite(graph, start, TN_LIST_OF(cx, goes_on, next, longer, carried));
    tn_node sizes = TN_LIST_OF(cx, tn_dim(carried, 0), tn_dim(gathered, 0));
    tn_add_graph_statement(graph, tn_repeat(cx, TN_LIST_OF(cx, running, step, carried, gathered), sizes,
                                            TN_LIST_OF(cx, starts, zero, x), suite, NULL));
    return pick(e, 2) ? carried : gathered;
}

static tn_node first_input(example *e) {
    tn_node extents[4];
    int rank = pick(e, 2) ? 4 : 1 + pick(e, 3);
    int64_t room = MAX_ELEMENTS;
    for (int i = 0; i < rank; i++) {
        extents[i] = awkward_extent(e, rank == 4 ? (i == 0 ? 2 : i == 1 ? 70 : (int64_t)sqrt((double)room) + 3) : room);
        room = tn_max64(1, room / extents[i]->imm.i);
        if (pick(e, 5)) continue;
        TN_PUSH(e->cx, e->size_values, pick(e, 30) ? extents[i] : tn_int(e->cx, 0));
        extents[i] = tn_size_var(e->cx, tn_format(e->cx, "n%d", i));
        TN_PUSH(e->cx, e->sizes, extents[i]);
    }
    return new_input(e, extents, rank);
}

/* With enough channels for Winograd's method. */
static tn_node sliding_window(example *e) {
    tn_ctx *cx = e->cx;
    tn_node shape = small_ints(e, 4, 3, 9), channels = tn_int(cx, 16 + pick(e, 3)), height = shape->at[2];
    if (!pick(e, 3)) height = known_size(e, tn_size_var(cx, "height"), height->imm.i);
    tn_node x = new_input(e, TN_NODES_OF(tn_int(cx, 1 + pick(e, 2)), channels, height, shape->at[3]));
    tn_node mixed = TN_EMIT(&e->graph, conv2d, x,
                            random_constant(e, TN_NODES_OF(channels, channels, tn_int(cx, 1), tn_int(cx, 1))));
    tn_node weight =
        random_constant(e, TN_NODES_OF(tn_int(cx, 14 + pick(e, 6)), channels, tn_int(cx, 3), tn_int(cx, 3)));
    return TN_EMIT(&e->graph, conv2d, mixed, weight, NULL, small_ints(e, 4, 0, 1));
}

static void make_graph(example *e) {
    static tn_node (*const steps[])(example *, tn_node) = {
        unary,     binary,    binary,  matmul, matmul,   convolution, convolution, convolution,     pooling, reduction,
        reduction, transpose, reshape, slice,  assemble, gather,      running_sum, slice_from_data, branch,  loop};
    tn_ctx *cx = e->cx;
    tn_node x = pick(e, 8) ? first_input(e) : sliding_window(e);
    TN_PUSH(cx, e->values, x);
    for (int wanted = 2 + pick(e, 6); e->values.count < wanted;) {
        tn_node next = steps[pick(e, TN_COUNT(steps))](e, x);
        if (!next || count_of(e, next) > (int64_t)4 * MAX_ELEMENTS) continue;
        TN_PUSH(cx, e->values, x = next);
    }
    tn_node results = pick(e, 3) ? TN_LIST_OF(cx, x) : TN_LIST_OF(cx, x, e->values.at[pick(e, e->values.count)]);
    tn_node attrs = tn_numbered_names(cx, e->params.count, results->count);
    tn_node main = tn_graph_finish(&e->graph, "main", tn_list(cx, e->params.at, e->params.count), attrs, results);
    e->module = tn_module(cx, &main, 1);
}

static void expect_close(tn_ctx *cx, tn_node expected, const float *found, int64_t count) {
    if (count != tn_static_count(expected->type)) tn_fail(cx, "the result has %lld elements", (long long)count);
    double error = 0, size = 1e-4 * (double)count;
    for (int64_t i = 0; i < count; i++) {
        double wanted = tn_scalar_read(TN_F32, expected->imm.p, i).f;
        error += (found[i] - wanted) * (found[i] - wanted);
        size += wanted * wanted;
    }
    if (!(error <= 1e-8 * size)) tn_fail(cx, "the relative error is %g", sqrt(error / size));
}

static void expect_all_close(tn_ctx *cx, tn_node expected, tn_node found) {
    for (int i = 0; i < expected->count; i++)
        expect_close(cx, expected->at[i], found->at[i]->imm.p, tn_static_count(found->at[i]->type));
}

static void check_example(tn_ctx *cx, void *state) {
    static const char *const targets[] = {"native", "znver5", "x86-64-v4", "x86-64-v3", "x86-64-v2"};
    static const char *const stages[] = {"imported", "graph", "fused", "tensor", "lowered"};
    example *e = state;
    make_graph(e);
    tn_target target = tn_find_target(cx, targets[pick(e, TN_COUNT(targets))]);
    if (pick(e, 3) == 0) target.l2_bytes /= 64; /* so that small products are cut into slabs too */
    tn_node expected = tn_interpret(cx, e->module, "main", e->inputs.at, e->inputs.count), module = e->module;
    for (tn_stage stage = TN_STAGE_GRAPH; stage <= TN_STAGE_LOWERED; stage++) {
        cx->where = tn_format(cx, "%s, %s stage", target.name, stages[stage]);
        module = tn_run_passes(cx, module, &target, stage - 1, stage);
        if (stage == TN_STAGE_TENSOR && tn_collect(cx, module, TN_BLOCK).count)
            tn_fail(cx, "a kernel was left unscheduled");
        tn_expect_round_trip(cx, module);
        expect_all_close(cx, expected, tn_interpret(cx, module, "main", e->inputs.at, e->inputs.count));
        if (stage != TN_STAGE_TENSOR) continue;
        cx->where = tn_format(cx, "%s, native code", target.name);
        expect_all_close(cx, expected, tn_run_natively(cx, module, e->inputs));
    }
}

static void show_example(tn_ctx *cx, void *state) {
    const example *e = state;
    printf("%s%s\n", e->module ? tn_print(cx, e->module, false) : "",
           tn_print(cx, tn_list(cx, e->size_values.at, e->sizes.count), false));
}

static long first_seed = 0, seed_count = 60;

static void random_graphs_keep_their_meaning(void **state) {
    (void)state;
    int failures = 0;
    for (long seed = first_seed; seed < first_seed + seed_count; seed++) {
        tn_ctx *cx = tn_ctx_new();
        example e = {.cx = cx, .state = (uint64_t)seed, .graph = {.cx = cx}};
        if (!tn_try(cx, check_example, &e)) {
            printf("seed %ld: %s\n", seed, cx->error);
            tn_try(cx, show_example, &e);
            failures++;
        }
        tn_ctx_free(cx);
    }
    assert_int_equal(failures, 0);
}

int main(int argc, char **argv) {
    if (argc == 3) first_seed = strtol(argv[1], NULL, 10), seed_count = strtol(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_keep_their_meaning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
