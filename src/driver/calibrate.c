/* Runs the model on the samples for the largest magnitude in each channel of what is multiplied, and then moves its
 * square root from the data to the weights, so that the two share the unevenness:
 *
 *     matmul(x, w)   =>   matmul(x / root, w * root)
 */
#include "driver/calibrate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "driver/arrays.h"
#include "driver/request.h"
#include "driver/script_model.h"
#include "ops/rewrite.h"
#include "ops/shapes.h"

/* A channel that the samples leave this much below the mean may not stay so. */
enum { FAINTEST = 16 };

typedef struct {
    tn_node data;
    int axis;
    float *peaks;
} probe;
typedef TN_ARRAY(probe) probes;

/* Of a call's first operand, or -1 if that has no channels to even out. */
static int channel_axis(tn_ctx *cx, tn_node call) {
    const tn_op *op = call->kind == TN_CALL ? tn_op_of(call) : NULL;
    bool convolves = op == &tn_op_conv1d || op == &tn_op_conv2d || op == &tn_op_conv3d;
    if (convolves ? !tn_is_int(tn_arg(cx, call, "groups"), 1) : op != &tn_op_matmul || tn_rank(call->at[1]) != 2)
        return -1;
    int axis = convolves ? 1 : tn_rank(call->at[0]) - 1;
    return tn_dtype_equal(call->at[0]->dtype, TN_F32) && tn_dim(call->at[0], axis)->kind == TN_INT ? axis : -1;
}

static int64_t channel_count(const probe *p) { return tn_dim(p->data, p->axis)->imm.i; }

static probes place_probes(tn_ctx *cx, tn_node main) {
    probes all = {0};
    TN_EACH (statement, *tn_func_body(main)) {
        int axis = (*statement)->kind == TN_BINDING ? channel_axis(cx, tn_value_of(*statement)) : -1;
        if (axis < 0) continue;
        probe p = {tn_value_of(*statement)->at[0], axis, NULL};
        p.peaks = TN_NEW(cx, float, (size_t)channel_count(&p));
        TN_PUSH(cx, all, p);
    }
    return all;
}

/* The module, returning each probe's peaks instead. */
static tn_node measuring_module(tn_ctx *cx, tn_node module, tn_node main, probes all) {
    tn_graph graph = {.cx = cx};
    tn_nodes results = {0};
    TN_EACH (statement, *tn_func_body(main)) TN_PUSH(cx, graph.body, *statement);
    TN_EACH (p, all) {
        tn_nodes others = {0};
        for (int axis = 0; axis < tn_rank(p->data); axis++)
            if (axis != p->axis) TN_PUSH(cx, others, tn_int(cx, axis));
        tn_node sizes = TN_EMIT(&graph, abs, p->data);
        TN_PUSH(cx, results, others.count ? TN_EMIT(&graph, max, sizes, tn_list(cx, others.at, others.count)) : sizes);
    }
    return tn_with_main_body(cx, module, tn_list(cx, graph.body.at, graph.body.count), results);
}

/* Makes `array` the part that one run takes, and returns how many such parts it has. */
static int64_t take_one_run(tn_ctx *cx, tenon_tensor *array, const tenon_tensor_info *input) {
    if (array->ndim == input->rank + 1) {
        array->ndim--;
        return *array->shape++;
    }
    if (!array->ndim || array->ndim != input->rank) return 1;
    int64_t total = array->shape[0], batch = input->shape[0].value;
    if (batch < 1 || total % batch) return total > 0;
    array->shape = memcpy(TN_NEW(cx, int64_t, array->ndim), array->shape, sizeof(int64_t) * (size_t)array->ndim);
    array->shape[0] = batch;
    return total / batch;
}

static void measure(tn_ctx *cx, tenon_model *model, probes all, const tenon_array *arrays, int count) {
    const tenon_model_info *info = tenon_info(model);
    tenon_tensor *inputs = tn_arrange_inputs(cx, info, arrays, count);
    int64_t runs = 1;
    for (int i = 0; i < info->input_count; i++) {
        int64_t own = take_one_run(cx, &inputs[i], &info->inputs[i]);
        if (!own) tn_fail(cx, "'%s' has no samples", info->inputs[i].name);
        if (i && own != runs)
            tn_fail(cx, "'%s' has samples for %" PRId64 " runs, but '%s' for %" PRId64, info->inputs[i].name, own,
                    info->inputs[0].name, runs);
        runs = own;
    }
    for (int64_t run = 0; run < runs; run++) {
        const tenon_tensor *outputs = tn_run_model(cx, model, inputs, info->input_count);
        for (int i = 0; i < all.count; i++)
            for (int64_t c = 0; c < channel_count(&all.at[i]); c++) {
                float peak = ((const float *)outputs[i].data)[c];
                if (!(peak < INFINITY)) tn_fail(cx, "run %" PRId64 " gives values that are not finite", run + 1);
                all.at[i].peaks[c] = fmaxf(all.at[i].peaks[c], peak);
            }
        for (tenon_tensor *input = inputs; input < inputs + info->input_count; input++)
            input->data = (char *)input->data + tn_dense_bytes(tn_dtype_of(input), input->shape, input->ndim);
    }
}

/* A constant of each channel's peak over the mean, to this power. */
static tn_node relative_peaks(tn_ctx *cx, const probe *p, double power) {
    int64_t count = channel_count(p);
    float *values = TN_NEW(cx, float, (size_t)count);
    double mean = 0;
    for (int64_t c = 0; c < count; c++) mean += p->peaks[c] / (double)count;
    for (int64_t c = 0; c < count; c++)
        values[c] = mean > 0 ? (float)pow(fmax(p->peaks[c] / mean, 1.0 / FAINTEST), power) : 1;
    return tn_constant(cx, tn_tensor_type(cx, TN_F32, TN_NODES_OF(tn_int(cx, count))), values);
}

typedef struct {
    probes all;
    tn_map inverses; /* a probe -> its constant, so that products of the same data share the multiplication */
} balancer;

static tn_node balance(tn_graph_rewriter *rewriter, tn_node call) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    balancer *b = rewriter->state;
    int axis = channel_axis(cx, call);
    if (axis < 0 || !tn_is_constant(graph, call->at[1])) return NULL;
    TN_EACH (p, b->all) {
        tn_node data = call->at[0], weight = call->at[1];
        if (p->axis != axis || (p->data != data && tn_map_get(&rewriter->values, p->data) != data)) continue;
        if (!tn_map_get(&b->inverses, p)) tn_map_put(cx, &b->inverses, p, relative_peaks(cx, p, -0.5));
        tn_node inverses = tn_along_axis(graph, tn_map_get(&b->inverses, p), axis, tn_rank(data));
        tn_node roots =
            tn_along_axis(graph, relative_peaks(cx, p, 0.5), tn_op_of(call) != &tn_op_matmul, tn_rank(weight));
        tn_node args[TN_MAX_ARGS] = {TN_EMIT(graph, multiply, data, inverses)};
        args[1] = TN_EMIT(graph, multiply, weight, roots);
        for (int i = 2; i < call->count; i++) args[i] = call->at[i];
        return tn_emit(graph, tn_op_of(call), args, call->count);
    }
    return NULL;
}

tn_node tn_calibrate(tn_ctx *cx, tn_node module, const tenon_array *arrays, int count) {
    tn_node main = tn_find_function(module, "main");
    balancer b = {.all = place_probes(cx, main)};
    tn_target host = tn_find_target(cx, "native");
    tenon_model *model = tn_load_module(cx, b.all.count ? measuring_module(cx, module, main, b.all) : module, &host);
    cx->where = "calibration";
    measure(cx, model, b.all, arrays, count);
    cx->where = NULL;
    return tn_replace_main(cx, module, tn_rewrite_graph(cx, main, balance, &b));
}
