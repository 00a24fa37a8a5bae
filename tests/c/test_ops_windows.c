/* Convolution and pooling with random windows, against loops written from the ONNX specification. */
#include "support/graph_case.h"

#include <math.h>

#include "base/text.h"

enum { ROUNDS = 60, BATCH = 2 };

/* Always three axes; those past `rank` have one element. */
typedef struct {
    int rank;
    int64_t in[3], out[3], size[3], stride[3], dilation[3], before[3], after[3];
} geometry;

static int64_t span(const geometry *g, int axis) { return (g->size[axis] - 1) * g->dilation[axis] + 1; }
static int64_t volume(const int64_t *extents) { return extents[0] * extents[1] * extents[2]; }

static geometry random_geometry(graph_case *t) {
    geometry g = {random_between(t, 1, 3), {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0}, {0}};
    for (int i = 0; i < g.rank; i++) {
        g.size[i] = random_between(t, 1, 3);
        g.stride[i] = random_between(t, 1, 3);
        g.dilation[i] = random_between(t, 1, 2);
        g.before[i] = random_between(t, 0, (int)g.size[i] - 1);
        g.after[i] = random_between(t, 0, (int)g.size[i] - 1);
        g.in[i] = span(&g, i) + random_between(t, 0, 5 - g.rank);
        g.out[i] = (g.in[i] + g.before[i] + g.after[i] - span(&g, i)) / g.stride[i] + 1;
    }
    return g;
}

/* Where tap `tap` of the window at `place` lies in the data, or -1 if it is outside. Tells whether it is at least
 * within the padding, which on a dilated axis has no end. */
static int64_t tap_position(const geometry *g, int64_t place, int64_t tap, bool *within_padding) {
    int64_t position = 0, step = 1;
    bool inside = *within_padding = true;
    for (int i = 2; i >= 0; place /= g->out[i], tap /= g->size[i], step *= g->in[i], i--) {
        int64_t at = place % g->out[i] * g->stride[i] + tap % g->size[i] * g->dilation[i] - g->before[i];
        inside = inside && at >= 0 && at < g->in[i];
        *within_padding = *within_padding && (g->dilation[i] > 1 || at < g->in[i] + g->after[i]);
        position += at * step;
    }
    return inside ? position : -1;
}

static tn_node shape_of(graph_case *t, int64_t first, int64_t second, const int64_t *spatial, int rank) {
    return tn_ints(t->cx, (int64_t[]){first, second, spatial[0], spatial[1], spatial[2]}, rank + 2);
}

static tn_node padding_of(graph_case *t, const geometry *g) {
    int64_t widths[6];
    for (int i = 0; i < g->rank; i++) widths[i] = g->before[i], widths[g->rank + i] = g->after[i];
    return tn_ints(t->cx, widths, 2 * g->rank);
}

static tn_node tensor_from(graph_case *t, tn_node shape, const double *values) {
    tn_node type = tn_tensor_type(t->cx, TN_F32, shape->at, shape->count);
    float *data = TN_NEW(t->cx, float, (size_t)tn_static_count(type));
    for (int64_t i = 0; i < tn_static_count(type); i++) data[i] = (float)values[i];
    return tn_constant(t->cx, type, data);
}

static const tn_op *op_of_rank(graph_case *t, const char *name, int rank, const char *suffix) {
    return tn_find_op(tn_format(t->cx, "nn.%s%dd%s", name, rank, suffix));
}

/* A transposed convolution adds the same products in the other direction, so one loop gives both. */
static void check_convolutions(graph_case *t) {
    tn_ctx *cx = t->cx;
    geometry g = random_geometry(t);
    int64_t groups = random_between(t, 1, 3), inputs = random_between(t, 1, 2), outputs = random_between(t, 1, 2);
    tn_node in_shape = shape_of(t, BATCH, groups * inputs, g.in, g.rank), x = random_tensor(t, in_shape);
    tn_node out_shape = shape_of(t, BATCH, groups * outputs, g.out, g.rank), y = random_tensor(t, out_shape);
    tn_node weight = random_tensor(t, shape_of(t, groups * outputs, inputs, g.size, g.rank));
    double *forward = TN_NEW(cx, double, (size_t)tn_static_count(y->type));
    double *backward = TN_NEW(cx, double, (size_t)tn_static_count(x->type));
    int64_t places = volume(g.out), taps = volume(g.size), left_over[3];
    for (int64_t to = 0; to < tn_static_count(y->type); to++) {
        int64_t group = to / places / outputs, filter = to / places % (groups * outputs); /* group counts images too */
        for (int64_t k = 0; k < inputs * taps; k++) {
            int64_t position = tap_position(&g, to % places, k % taps, &(bool){0});
            if (position < 0) continue;
            int64_t from = (group * inputs + k / taps) * volume(g.in) + position;
            forward[to] += element_of(x, from) * element_of(weight, filter * inputs * taps + k);
            backward[from] += element_of(y, to) * element_of(weight, filter * inputs * taps + k);
        }
    }
    for (int i = 0; i < g.rank; i++) left_over[i] = (g.in[i] + g.before[i] + g.after[i] - span(&g, i)) % g.stride[i];
    tn_node strides = tn_ints(cx, g.stride, g.rank), dilation = tn_ints(cx, g.dilation, g.rank);
    tn_node padding = padding_of(t, &g), extra = tn_ints(cx, left_over, g.rank), w = IN(weight);
    EXPECT(tn_emit(&t->graph, op_of_rank(t, "conv", g.rank, ""),
                   TN_NODES_OF(IN(x), w, strides, padding, dilation, INT(groups))),
           tensor_from(t, out_shape, forward));
    EXPECT(tn_emit(&t->graph, op_of_rank(t, "conv", g.rank, "_transpose"),
                   TN_NODES_OF(IN(y), w, strides, padding, extra, dilation, INT(groups))),
           tensor_from(t, in_shape, backward));
}

static void check_pools(graph_case *t) {
    tn_ctx *cx = t->cx;
    geometry g = random_geometry(t);
    bool ceil_mode = random_between(t, 0, 1), counts_padding = random_between(t, 0, 1);
    for (int i = 0; ceil_mode && i < g.rank; i++) {
        g.out[i] = tn_ceil_div64(g.in[i] + g.before[i] + g.after[i] - span(&g, i), g.stride[i]) + 1;
        if ((g.out[i] - 1) * g.stride[i] >= g.in[i] + g.before[i]) g.out[i]--;
    }
    tn_node x = random_tensor(t, shape_of(t, BATCH, 2, g.in, g.rank)), shape = shape_of(t, BATCH, 2, g.out, g.rank);
    int64_t places = volume(g.out), count = places * BATCH * 2;
    double *maxima = TN_NEW(cx, double, (size_t)count), *averages = TN_NEW(cx, double, (size_t)count);
    for (int64_t to = 0; to < count; to++) {
        int counted = 0;
        maxima[to] = -INFINITY;
        for (int64_t tap = 0; tap < volume(g.size); tap++) {
            bool within_padding;
            int64_t position = tap_position(&g, to % places, tap, &within_padding);
            counted += counts_padding ? within_padding : position >= 0;
            if (position < 0) continue;
            double value = element_of(x, to / places * volume(g.in) + position);
            maxima[to] = fmax(maxima[to], value);
            averages[to] += value;
        }
        averages[to] /= counted;
    }
    tn_node args[] = {IN(x),
                      tn_ints(cx, g.size, g.rank),
                      tn_ints(cx, g.stride, g.rank),
                      padding_of(t, &g),
                      tn_ints(cx, g.dilation, g.rank),
                      tn_bool(cx, ceil_mode),
                      tn_bool(cx, counts_padding)};
    EXPECT(tn_emit(&t->graph, op_of_rank(t, "max_pool", g.rank, ""), args, 6), tensor_from(t, shape, maxima));
    EXPECT(tn_emit(&t->graph, op_of_rank(t, "avg_pool", g.rank, ""), args, 7), tensor_from(t, shape, averages));
}

static void random_convolutions(graph_case *t) {
    for (int round = 0; round < ROUNDS; round++, restart_graph(t)) check_convolutions(t);
}

static void random_pools(graph_case *t) {
    for (int round = 0; round < ROUNDS; round++, restart_graph(t)) check_pools(t);
}

static void padding_never_wins_a_maximum(graph_case *t) {
    EXPECT(EMIT(max_pool1d, IN(F32("[[[-inf, -5, nan]]]")), INTS(2), NULL, INTS(1)), F32("[[[-inf, -5, nan, nan]]]"));
    EXPECT(EMIT(max_pool1d, IN(I64("[[[-9000000000000000001]]]")), INTS(2), NULL, INTS(1, 0)),
           I64("[[[-9000000000000000001]]]"));
}

static void bad_windows_are_errors(graph_case *t) {
    EXPECT_ERROR("needs 2 channels", conv1d, IN(F32("[[[1, 2]]]")), F32("[[[1], [1]]]"));
    EXPECT_ERROR("into 2 groups", conv1d, IN(F32("[[[1], [2]]]")), F32("[[[1]]]"), NULL, NULL, NULL, INT(2));
    EXPECT_ERROR("spans 4, too much for axis 2", max_pool1d, IN(F32("[[[1, 2]]]")), INTS(4));
    EXPECT_ERROR("'strides' of nn.max_pool1d must be constants", max_pool1d, IN(F32("[[[1]]]")), INTS(1), INTS(0));
    EXPECT_ERROR("needs an operand of rank 4", max_pool2d, IN(F32("[[[1]]]")), INTS(1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_EVERY_MODE(random_convolutions),
        IN_EVERY_MODE(random_pools),
        IN_EVERY_MODE(padding_never_wins_a_maximum),
        IN_EVERY_MODE(bad_windows_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
