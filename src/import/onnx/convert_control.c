/* If, Loop and Scan. */
#include "import/onnx/control.h"

static void check_condition(tn_onnx_call *c, tn_node condition) {
    if (!tn_is_tensor(condition) || !tn_is_bool(condition->dtype)) tn_fail(c->cx, "its 'cond' must be a bool");
}

/* If */

static tn_nodes emit_branch(tn_onnx_call *c, void *branches, bool taken) {
    tn_nodes values = tn_onnx_inline(c, ((const tn_onnx_graph **)branches)[taken], (tn_nodes){0}), wanted = {0};
    for (int i = 0; i < values.count; i++)
        if (tn_onnx_wants(c, i)) TN_PUSH(c->cx, wanted, values.at[i]);
    return wanted;
}

static tn_node convert_if(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node flag = tn_onnx_input(c, 0);
    check_condition(c, flag);
    tn_node number = tn_onnx_only_int(c, flag, "cond");
    tn_node condition = flag->kind == TN_VAR ? tn_ne(cx, number, tn_int(cx, 0)) : tn_only_element(cx, flag);
    const tn_onnx_graph *branches[2];
    branches[true] = tn_onnx_subgraph(c, "then_branch", c->outputs.count);
    branches[false] = tn_onnx_subgraph(c, "else_branch", c->outputs.count);
    tn_nodes values;
    if (!tn_onnx_branch(c, condition, emit_branch, (void *)branches, &values)) tn_onnx_fork(c, condition);
    return tn_onnx_yield_wanted(c, values);
}

/* Loop */

typedef struct {
    const tn_onnx_graph *graph;
    bool conditional; /* without a first condition, the body's is ignored */
    tn_nodes last;    /* what the body made of the carried values */
} loop_body;

static void take_results(tn_ctx *cx, tn_onnx_step *step, const tn_node *results, int count) {
    for (int i = 0; i < count; i++) {
        if (i < step->carried.count)
            step->carried.at[i] = results[i];
        else
            TN_PUSH(cx, step->gathered, results[i]);
    }
}

static void emit_loop_step(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    tn_ctx *cx = c->cx;
    loop_body *body = state;
    tn_nodes args = {0};
    TN_PUSH(cx, args, tn_scalar_tensor(cx, step->index));
    TN_PUSH(cx, args, tn_scalar_tensor(cx, tn_bool(cx, true)));
    TN_EACH (value, step->carried) TN_PUSH(cx, args, *value);
    tn_nodes results = tn_onnx_inline(c, body->graph, args);
    check_condition(c, results.at[0]);
    if (body->conditional) step->goes_on = results.at[0];
    take_results(cx, step, results.at + 1, results.count - 1);
    body->last = step->carried;
}

static void check_carried_count(tn_onnx_call *c, int count) {
    if (c->outputs.count < count)
        tn_fail(c->cx, "it carries %d values, and has only %d outputs", count, c->outputs.count);
}

static tn_node convert_loop(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node trips = tn_onnx_optional_input(c, 0), condition = tn_onnx_optional_input(c, 1);
    if (!trips && !condition) tn_fail(cx, "it has neither a trip count nor a condition, so it would never end");
    if (condition) check_condition(c, condition);
    loop_body body = {tn_onnx_subgraph(c, "body", c->outputs.count + 1), .conditional = condition};
    tn_onnx_loop loop = {.condition = condition, .body = emit_loop_step, .state = &body};
    if (trips) loop.limit = tn_simplify(cx, tn_min(cx, tn_onnx_only_int(c, trips, "M"), tn_int(cx, TN_SIZE_LIMIT)));
    for (int i = 2; i < c->inputs.count; i++) TN_PUSH(cx, loop.initial, tn_onnx_value(c, i));
    check_carried_count(c, loop.initial.count);
    tn_nodes results = tn_onnx_repeat(c, &loop);
    /* An output has the type that the body gives, even if the first step takes an optional. */
    for (int i = 0; i < body.last.count; i++)
        if (tn_onnx_wants(c, i) && !tn_onnx_is_optional(body.last.at[i]))
            results.at[i] = tn_onnx_content(c, results.at[i]);
    return tn_onnx_yield_all(c, results);
}

/* Scan */

typedef struct {
    const tn_onnx_graph *body;
    tn_nodes states, inputs;
    int output_count;
    const int64_t *input_axes, *input_directions, *output_axes, *output_directions;
    tn_node length;
} scan;

/* Zeros if the attribute is absent. */
static const int64_t *one_for_each(tn_onnx_call *c, const char *name, int count) {
    const tn_onnx_attribute *attribute = name ? tn_onnx_attribute_of(c, name, TN_ONNX_INTS) : NULL;
    if (!attribute) return TN_NEW(c->cx, int64_t, (size_t)count);
    tn_onnx_check_length(c, tn_onnx_ints(c, name), name, count);
    return attribute->ints.at;
}

static const int64_t *directions(tn_onnx_call *c, const char *name, int count) {
    const int64_t *values = one_for_each(c, name, count);
    for (int i = 0; i < count; i++)
        if (values[i] != 0 && values[i] != 1) tn_fail(c->cx, "each of its '%s' must be 0 or 1", name);
    return values;
}

static int scanned_axis(tn_ctx *cx, const scan *s, int input) {
    return tn_axis(cx, tn_int(cx, s->input_axes[input]), tn_rank(s->inputs.at[input]));
}

static tn_node common_extent(tn_onnx_call *c, tn_node known, tn_node extent, const char *what) {
    if (!known) return extent;
    tn_require(c->graph, tn_eq(c->cx, known, extent), "its inputs must agree on the %s, but have %s and %s", what,
               tn_format_extent(c->cx, known), tn_format_extent(c->cx, extent));
    return extent->kind == TN_INT ? extent : known;
}

static void emit_scan_step(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    tn_ctx *cx = c->cx;
    const scan *s = state;
    tn_node from_end = tn_sub(cx, tn_sub(cx, s->length, tn_int(cx, 1)), step->index);
    tn_nodes args = {0};
    TN_EACH (value, step->carried) TN_PUSH(cx, args, *value);
    for (int i = 0; i < s->inputs.count; i++)
        TN_PUSH(cx, args,
                tn_onnx_scanned(c, s->inputs.at[i], scanned_axis(cx, s, i),
                                s->input_directions[i] ? from_end : step->index));
    tn_nodes results = tn_onnx_inline(c, s->body, args);
    take_results(cx, step, results.at, results.count);
}

static tn_nodes run_scan(tn_onnx_call *c, scan *s) {
    tn_nodes results = tn_onnx_repeat(c, &(tn_onnx_loop){s->length, NULL, s->states, emit_scan_step, s, false});
    for (int i = 0; i < s->output_count; i++) {
        tn_node *output = &results.at[s->states.count + i];
        if (s->output_directions[i]) *output = tn_onnx_reversed(c, *output, 0);
        *output = tn_onnx_move_axis(c, *output, 0, tn_axis(c->cx, tn_int(c->cx, s->output_axes[i]), tn_rank(*output)));
    }
    return results;
}

/* In opset 8 every tensor has a batch axis first, and each sample is scanned alone, for a length of its own. */
typedef struct {
    const scan *whole;
    tn_node lengths;
} batch;

static tn_nodes samples(tn_onnx_call *c, tn_nodes tensors, tn_node index) {
    tn_nodes picked = {0};
    TN_EACH (tensor, tensors) TN_PUSH(c->cx, picked, tn_onnx_scanned(c, *tensor, 0, index));
    return picked;
}

static void emit_sample(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    tn_ctx *cx = c->cx;
    const batch *b = state;
    scan s = *b->whole;
    s.states = samples(c, s.states, step->index);
    s.inputs = samples(c, s.inputs, step->index);
    if (b->lengths) {
        tn_node length = tn_onnx_only_int(c, tn_onnx_scanned(c, b->lengths, 0, step->index), "sequence_lens");
        s.length = tn_bind_size(c->graph, length, "each of its 'sequence_lens'");
        tn_require(c->graph, tn_le(cx, s.length, b->whole->length),
                   "one of its 'sequence_lens' exceeds the inputs' length");
    }
    step->gathered = run_scan(c, &s);
    for (int i = s.states.count; b->lengths && i < step->gathered.count; i++) {
        tn_node output = step->gathered.at[i];
        tn_nodes widths = {0};
        for (int side = 0; side < 2 * tn_rank(output); side++)
            TN_PUSH(cx, widths, side == 1 ? tn_sub(cx, b->whole->length, s.length) : tn_int(cx, 0));
        step->gathered.at[i] = EMIT(pad, output, tn_list(cx, widths.at, widths.count));
    }
}

static tn_nodes run_batched_scan(tn_onnx_call *c, scan *s) {
    tn_node size = NULL;
    for (int i = 0; i < c->inputs.count; i++) {
        tn_node input = tn_onnx_optional_input(c, i);
        if (!input) continue;
        tn_onnx_check_rank(c, input, i > s->states.count ? 2 : 1, TN_MAX_RANK);
        size = common_extent(c, size, tn_dim(input, 0), "batch size");
        if (i > s->states.count) s->length = common_extent(c, s->length, tn_dim(input, 1), "length");
    }
    batch b = {s, tn_onnx_optional_input(c, 0)};
    return tn_onnx_repeat(c, &(tn_onnx_loop){.limit = size, .body = emit_sample, .state = &b});
}

static tn_node convert_scan(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    bool batched = c->opset < 9;
    int count = (int)tn_onnx_count(c, "num_scan_inputs"), first_scanned = c->inputs.count - count;
    if (first_scanned < batched) tn_fail(cx, "it has fewer inputs than its 'num_scan_inputs'");
    scan s = {.body = tn_onnx_subgraph(c, "body", c->outputs.count)};
    for (int i = batched; i < first_scanned; i++) TN_PUSH(cx, s.states, tn_onnx_input(c, i));
    for (int i = first_scanned; i < c->inputs.count; i++) TN_PUSH(cx, s.inputs, tn_onnx_input(c, i));
    check_carried_count(c, s.states.count);
    s.output_count = c->outputs.count - s.states.count;
    s.input_axes = one_for_each(c, batched ? NULL : "scan_input_axes", count);
    s.input_directions = directions(c, batched ? "directions" : "scan_input_directions", count);
    s.output_axes = one_for_each(c, batched ? NULL : "scan_output_axes", s.output_count);
    s.output_directions = directions(c, batched ? NULL : "scan_output_directions", s.output_count);
    if (batched) return tn_onnx_yield_all(c, run_batched_scan(c, &s));
    for (int i = 0; i < count; i++)
        s.length = common_extent(c, s.length, tn_dim(s.inputs.at[i], scanned_axis(cx, &s, i)), "length");
    return tn_onnx_yield_all(c, run_scan(c, &s));
}

const tn_onnx_operator tn_onnx_control[] = {
    {"If", 1, convert_if, NULL},
    {"Loop", 1, convert_loop, NULL},
    {"Scan", 8, convert_scan, NULL},
    {0},
};
