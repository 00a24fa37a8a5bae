#include "import/onnx/control.h"

#include <string.h>

/* Every refusal says what is or is not "supported". One that says nothing is of an operator, which is listed apart. */
bool tn_onnx_was_refused(const tn_ctx *cx) { return !*cx->error || strstr(cx->error, "supported"); }

/* The variables and sizes that a CHOOSE or REPEAT defines. */
typedef struct {
    tn_nodes vars, sizes;
} definitions;

static tn_node new_variable(tn_ctx *cx, definitions *d, const char *name, tn_node form) {
    tn_shape shape = tn_shape_from(cx, form->at, form->count);
    TN_EACH (extent, shape)
        if (tn_onnx_varies(*extent)) TN_PUSH(cx, d->sizes, *extent = tn_size_var(cx, "extent"));
    TN_PUSH(cx, d->vars, tn_tensor_var(cx, name, tn_tensor_type(cx, form->dtype, shape.at, shape.count)));
    return d->vars.at[d->vars.count - 1];
}

static tn_nodes new_values(tn_ctx *cx, definitions *d, const char *name, tn_nodes forms) {
    tn_nodes values = {0};
    TN_EACH (form, forms) {
        tn_nodes parts = {0};
        tn_onnx_add_parts(cx, &parts, *form);
        TN_EACH (part, parts) *part = new_variable(cx, d, name, *part);
        TN_PUSH(cx, values, tn_onnx_with_parts(cx, *form, &(const tn_node *){parts.at}));
    }
    return values;
}

static void add_conforming_parts(tn_onnx_call *c, tn_nodes *parts, tn_nodes values, tn_nodes forms) {
    for (int i = 0; i < values.count; i++)
        tn_onnx_add_parts(c->cx, parts, tn_onnx_conform(c, values.at[i], forms.at[i]));
}

static tn_node list_of(tn_ctx *cx, tn_nodes nodes) { return tn_list(cx, nodes.at, nodes.count); }

/* Branches */

typedef struct {
    tn_onnx_call *call;
    tn_onnx_arm *arm;
    void *state;
    bool taken;
    tn_node condition; /* under which it runs */
    tn_node statements;
    tn_nodes values;
    const char *failure;
} side;

static tn_node assumption(tn_ctx *cx, tn_node condition) { return tn_attr(cx, "assumed", condition); }

static bool is_sure(const tn_onnx_call *c, const side *s) {
    const tn_map *known = &c->graph->emitted;
    return tn_map_get(known, assumption(c->cx, s->condition)) || tn_prove(c->cx, s->condition);
}

static void emit_arm(tn_ctx *cx, void *state) {
    side *s = state;
    tn_remember(s->call->graph, assumption(cx, s->condition), s->condition);
    s->values = s->arm(s->call, s->state, s->taken);
}

/* Keeps the statements aside, since what the side must return is known only after the other. */
static void draft_side(tn_onnx_call *c, side *s) {
    tn_ctx *cx = c->cx;
    tn_suite_start start = tn_open_suite(c->graph);
    if (!tn_try(cx, emit_arm, s)) s->failure = cx->error;
    tn_nodes parts = {0};
    TN_EACH (value, s->values) tn_onnx_add_parts(cx, &parts, *value);
    s->statements = tn_suite_body(tn_close_suite(c->graph, start, list_of(cx, parts)));
    if (s->failure && (cx->internal || tn_onnx_was_refused(cx))) tn_rethrow(cx);
}

static void emit_draft(tn_onnx_call *c, const side *s) {
    TN_EACH (statement, *s->statements) tn_add_graph_statement(c->graph, *statement);
}

static tn_node finish_side(tn_onnx_call *c, const side *s, tn_nodes forms) {
    tn_suite_start start = tn_open_suite(c->graph);
    emit_draft(c, s);
    tn_nodes parts = {0};
    add_conforming_parts(c, &parts, s->values, forms);
    return tn_close_suite(c->graph, start, list_of(c->cx, parts));
}

static tn_nodes take_the_only_side(tn_onnx_call *c, const side *good, const side *bad) {
    if (good->failure) tn_rethrow(c->cx);
    tn_require(c->graph, good->condition, "this branch cannot run with these shapes: %s", bad->failure);
    tn_remember(c->graph, assumption(c->cx, good->condition), good->condition);
    emit_draft(c, good);
    return good->values;
}

bool tn_onnx_branch(tn_onnx_call *c, tn_node condition, tn_onnx_arm *arm, void *state, tn_nodes *results) {
    tn_ctx *cx = c->cx;
    side then = {c, arm, state, true, .condition = tn_simplify(cx, condition)};
    side otherwise = {c, arm, state, false, .condition = tn_simplify(cx, tn_not(cx, then.condition))};
    if (is_sure(c, &then) || is_sure(c, &otherwise)) {
        *results = arm(c, state, is_sure(c, &then));
        return true;
    }
    const char *origin = c->graph->origin;
    tn_onnx_moment start = tn_onnx_now(cx);
    draft_side(c, &then);
    draft_side(c, &otherwise);
    c->graph->origin = origin;
    if (then.failure || otherwise.failure) {
        *results = then.failure ? take_the_only_side(c, &otherwise, &then) : take_the_only_side(c, &then, &otherwise);
        return true;
    }

    tn_nodes forms = {0};
    for (int i = 0; i < then.values.count; i++) {
        tn_node first = tn_onnx_form(cx, then.values.at[i], start);
        TN_PUSH(cx, forms, tn_onnx_join(cx, first, tn_onnx_form(cx, otherwise.values.at[i], start)));
        if (!forms.at[i]) return false;
    }
    definitions d = {0};
    *results = new_values(cx, &d, "chosen", forms);
    tn_node first = finish_side(c, &then, forms), second = finish_side(c, &otherwise, forms);
    tn_add_graph_statement(
        c->graph, tn_choose(cx, list_of(cx, d.vars), list_of(cx, d.sizes), then.condition, first, second, origin));
    return true;
}

/* Loops. The REPEAT's variables are the flag, the counter, the carried values, the extents of what is gathered where
 * those are not known outside, and what is gathered. */

typedef struct {
    const tn_onnx_loop *loop;
    tn_onnx_moment start;
    tn_nodes forms;
    definitions defined;
    tn_node counter;
    tn_nodes carried;
    tn_onnx_step step;
} repetition;

static void emit_body(tn_onnx_call *c, repetition *r) {
    tn_ctx *cx = c->cx;
    r->defined = (definitions){0};
    new_variable(cx, &r->defined, "running", tn_tensor_type(cx, TN_BOOL, NULL, 0));
    r->counter = new_variable(cx, &r->defined, "counter", tn_tensor_type(cx, TN_I64, NULL, 0));
    r->carried = new_values(cx, &r->defined, "carried", r->forms);
    r->step = (tn_onnx_step){.index = tn_bind_size(c->graph, tn_read_int(c->graph, r->counter, 0), "a loop's counter")};
    TN_EACH (value, r->carried) TN_PUSH(cx, r->step.carried, *value);
    r->loop->body(c, r->loop->state, &r->step);
}

/* Returns whether any form changed. */
static bool widen(tn_ctx *cx, repetition *r) {
    bool changed = false;
    for (int i = 0; i < r->forms.count; i++) {
        tn_node joined = tn_onnx_join(cx, r->forms.at[i], tn_onnx_form(cx, r->step.carried.at[i], r->start));
        if (!joined) tn_fail(cx, "carried value %d changes its rank between steps, which is not supported", i);
        changed = changed || joined != r->forms.at[i];
        r->forms.at[i] = joined;
    }
    return changed;
}

static tn_node runs_step(tn_onnx_call *c, tn_node limit, tn_node condition, tn_node index) {
    tn_ctx *cx = c->cx;
    tn_node in_range = tn_scalar_tensor(cx, limit ? tn_simplify(cx, tn_lt(cx, index, limit)) : tn_bool(cx, true));
    return condition ? EMIT(logical_and, in_range, EMIT(reshape, condition, tn_list(cx, NULL, 0))) : in_range;
}

static bool always_holds(tn_ctx *cx, tn_node condition) {
    tn_node literal = condition ? tn_literal_of(cx, condition) : tn_bool(cx, true);
    return literal && literal->imm.i;
}

/* The shape of a gathered tensor as the steps leave it: an extent from within is a tensor that they carry, and check.
 */
static tn_shape carry_shape(tn_onnx_call *c, repetition *r, tn_node tensor, tn_nodes *initial, tn_nodes *next) {
    tn_ctx *cx = c->cx;
    tn_shape shape = tn_extents(cx, tensor);
    TN_EACH (extent, shape) {
        if (tn_onnx_is_known_at(cx, *extent, r->start)) continue;
        tn_node last = new_variable(cx, &r->defined, "last_extent", r->counter->type);
        tn_node agrees = tn_eq(cx, tn_read_int(c->graph, last, 0), *extent);
        tn_require(c->graph, tn_or(cx, tn_eq(cx, r->step.index, tn_int(cx, 0)), agrees),
                   "a scan output must have the same shape in every step");
        TN_PUSH(cx, *initial, tn_scalar_tensor(cx, tn_int(cx, 0)));
        TN_PUSH(cx, *next, tn_scalar_tensor(cx, *extent));
        *extent = last;
    }
    return shape;
}

static tn_node size_in(tn_onnx_call *c, tn_node tensor) {
    return tn_bind_size(c->graph, tn_read_int(c->graph, tensor, 0), "an extent of a scan output");
}

static tn_node stacked(tn_onnx_call *c, const repetition *r, tn_node flat, const tn_shape *each) {
    tn_ctx *cx = c->cx;
    const tn_onnx_loop *loop = r->loop;
    bool counted = loop->limit && always_holds(cx, loop->condition) && always_holds(cx, r->step.goes_on);
    tn_shape shape = {0};
    tn_add_axis(cx, &shape, counted ? tn_max(cx, loop->limit, tn_int(cx, 0)) : size_in(c, r->counter));
    TN_EACH (extent, *each) tn_add_axis(cx, &shape, tn_is_tensor(*extent) ? size_in(c, *extent) : *extent);
    return tn_reshape(c->graph, flat, &shape);
}

/* Closes the suite, and adds the REPEAT. */
static tn_nodes finish_loop(tn_onnx_call *c, repetition *r, tn_suite_start start) {
    tn_ctx *cx = c->cx;
    const tn_onnx_loop *loop = r->loop;
    tn_nodes gathered = r->step.gathered, next = {0}, first_extents = {0}, initial = {0}, results = r->carried;
    tn_node following = tn_add(cx, r->step.index, tn_int(cx, 1));
    TN_PUSH(cx, next, runs_step(c, loop->limit, r->step.goes_on, following));
    TN_PUSH(cx, next, tn_scalar_tensor(cx, following));
    add_conforming_parts(c, &next, r->step.carried, r->forms);
    tn_shape *shapes = TN_NEW(cx, tn_shape, (size_t)gathered.count);
    for (int i = 0; i < gathered.count; i++) {
        if (tn_onnx_is_container(gathered.at[i])) tn_fail(cx, "a scan output must be a tensor");
        if (!loop->ragged) shapes[i] = carry_shape(c, r, gathered.at[i], &first_extents, &next);
    }
    TN_EACH (tensor, gathered) {
        TN_PUSH(cx, next, *tensor);
        tn_node form = tn_onnx_tensor_form(cx, (*tensor)->dtype, TN_NODES_OF(tn_int(cx, -1)));
        TN_PUSH(cx, results, new_variable(cx, &r->defined, "gathered", form));
    }
    tn_node suite = tn_close_suite(c->graph, start, list_of(cx, next));

    TN_PUSH(cx, initial, runs_step(c, loop->limit, loop->condition, tn_int(cx, 0)));
    TN_PUSH(cx, initial, tn_scalar_tensor(cx, tn_int(cx, 0)));
    add_conforming_parts(c, &initial, loop->initial, r->forms);
    TN_EACH (extent, first_extents) TN_PUSH(cx, initial, *extent);
    tn_add_graph_statement(c->graph, tn_repeat(cx, list_of(cx, r->defined.vars), list_of(cx, r->defined.sizes),
                                               list_of(cx, initial), suite, c->graph->origin));
    for (int i = 0, first = r->forms.count; !loop->ragged && i < gathered.count; i++)
        results.at[first + i] = stacked(c, r, results.at[first + i], &shapes[i]);
    return results;
}

tn_nodes tn_onnx_repeat(tn_onnx_call *c, const tn_onnx_loop *loop) {
    tn_ctx *cx = c->cx;
    repetition r = {.loop = loop, .start = tn_onnx_now(cx)};
    TN_EACH (value, loop->initial) TN_PUSH(cx, r.forms, tn_onnx_form(cx, *value, r.start));
    tn_suite_start start = tn_open_suite(c->graph);
    for (emit_body(c, &r); widen(cx, &r); emit_body(c, &r)) tn_close_suite(c->graph, start, tn_list(cx, NULL, 0));
    return finish_loop(c, &r, start);
}

tn_node tn_onnx_scanned(tn_onnx_call *c, tn_node tensor, int axis, tn_node index) {
    tn_ctx *cx = c->cx;
    if (!tn_is_int(tn_dim(tensor, axis), 0))
        return EMIT(take, tensor, tn_scalar_tensor(cx, tn_simplify(cx, index)), tn_int(cx, axis));
    tn_shape shape = tn_shape_from(cx, tensor->type->at, axis);
    tn_extend(cx, &shape, tensor->type->at + axis + 1, tn_rank(tensor) - axis - 1);
    return tn_onnx_zeros(c, tensor->dtype, tn_list(cx, shape.at, shape.count));
}

tn_node tn_onnx_reversed(tn_onnx_call *c, tn_node tensor, int axis) {
    tn_ctx *cx = c->cx;
    return EMIT(strided_slice, tensor, TN_INTS(cx, axis), TN_INTS(cx, -1), TN_INTS(cx, INT64_MIN), TN_INTS(cx, -1));
}

tn_node tn_onnx_move_axis(tn_onnx_call *c, tn_node tensor, int from, int to) {
    int64_t order[TN_MAX_RANK];
    for (int axis = 0, other = 0; axis < tn_rank(tensor); axis++) {
        other += axis != to && other == from;
        order[axis] = axis == to ? from : other++;
    }
    return EMIT(permute_dims, tensor, tn_ints(c->cx, order, tn_rank(tensor)));
}

const tn_onnx_graph *tn_onnx_subgraph(tn_onnx_call *c, const char *name, int outputs) {
    tn_onnx_need(c, name);
    const tn_onnx_graph *graph = tn_onnx_attribute_of(c, name, TN_ONNX_GRAPH)->g;
    if (graph->output.count != outputs)
        tn_fail(c->cx, "its '%s' has %d outputs, and must have %d", name, graph->output.count, outputs);
    return graph;
}

tn_node tn_onnx_only_int(tn_onnx_call *c, tn_node tensor, const char *name) {
    if (tn_is_float(tensor->dtype)) tn_fail(c->cx, "its '%s' must hold integers", name);
    tn_require(c->graph, tn_eq(c->cx, tn_element_count(c->cx, tensor->type), tn_int(c->cx, 1)),
               "its '%s' must have one element", name);
    return tn_read_int(c->graph, tensor, 0);
}
