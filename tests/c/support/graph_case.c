#include "support/graph_case.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "interp/interp.h"
#include "ir/verify.h"
#include "support/harness.h"

static void run_body(tn_ctx *cx, void *state) {
    const graph_test *test = state;
    test->body(&(graph_case){.cx = cx, .graph = {.cx = cx}, .mode = test->first, .random = 1});
}

void run_graph_test(void **state) {
    for (graph_test test = *(graph_test *)*state; test.first <= test.last; test.first++) {
        tn_ctx *cx = tn_ctx_new();
        if (!tn_try(cx, run_body, &test)) fail_msg("in input mode %d: %s", test.first, cx->error);
        tn_ctx_free(cx);
    }
}

tn_node parse_tensor(tn_ctx *cx, tn_dtype type, const char *text) {
    int64_t extents[TN_MAX_RANK + 1] = {0}; /* those of the last list at each depth, from 1 */
    int rank = (int)strspn(text, "["), depth = 0;
    tn_nodes elements = {0};
    while (*text) {
        char *end = (char *)text + 1;
        if (!strchr("], ", *text)) extents[depth]++;
        if (*text == '[') extents[++depth] = 0;
        if (*text == ']') depth--;
        if (!strchr("[], ", *text)) {
            tn_scalar value =
                tn_is_float(type) ? (tn_scalar){.f = strtod(text, &end)} : (tn_scalar){.i = strtoll(text, &end, 10)};
            TN_PUSH(cx, elements, tn_literal(cx, type, value));
        }
        text = end;
    }
    tn_node tensor_type = tn_tensor_type(cx, type, tn_ints(cx, extents + 1, rank)->at, rank);
    assert_int_equal(tn_static_count(tensor_type), elements.count);
    return tn_tensor_of(cx, tensor_type, elements.at);
}

int random_between(graph_case *t, int low, int high) {
    t->random = tn_hash_mix(t->random, 0x5bd1e995);
    return low + (int)((t->random >> 16) % (uint64_t)(high - low + 1));
}

tn_node random_tensor(graph_case *t, tn_node shape) {
    tn_node type = tn_tensor_type(t->cx, TN_F32, shape->at, shape->count);
    float *data = TN_NEW(t->cx, float, (size_t)tn_static_count(type));
    for (int64_t i = 0; i < tn_static_count(type); i++) data[i] = (float)random_between(t, -1000, 1000) / 1000;
    return tn_constant(t->cx, type, data);
}

double element_of(tn_node constant, int64_t position) {
    return tn_scalar_cast(TN_F64, constant->dtype, tn_scalar_read(constant->dtype, constant->imm.p, position)).f;
}

tn_node shaped_input(graph_case *t, tn_node shape, tn_node constant) {
    tn_node param = tn_tensor_var(t->cx, "x", tn_tensor_type(t->cx, constant->dtype, shape->at, shape->count));
    TN_PUSH(t->cx, t->params, param);
    TN_PUSH(t->cx, t->inputs, constant);
    return param;
}

tn_node graph_input(graph_case *t, tn_node constant) {
    if (t->mode == INPUTS_CONSTANT) return constant;
    tn_shape shape = tn_extents(t->cx, constant);
    for (int i = 0; t->mode == INPUTS_SYMBOLIC && i < shape.count; i++) shape.at[i] = tn_size_var(t->cx, "n");
    return shaped_input(t, tn_list(t->cx, shape.at, shape.count), constant);
}

void restart_graph(graph_case *t) {
    t->graph = (tn_graph){.cx = t->cx};
    t->params = t->inputs = (tn_nodes){0};
}

tn_node module_of(graph_case *t, tn_node results) {
    tn_node params = tn_list(t->cx, t->params.at, t->params.count);
    tn_node func =
        tn_graph_finish(&t->graph, "main", params, tn_numbered_names(t->cx, params->count, results->count), results);
    return tn_module(t->cx, &func, 1);
}

tn_node run_module(graph_case *t, tn_node module) {
    tn_verify(t->cx, module);
    return tn_interpret(t->cx, module, "main", t->inputs.at, t->inputs.count);
}

void assert_tensor_near(graph_case *t, tn_node found, tn_node expected, double tolerance, double floor) {
    tn_ctx *cx = t->cx;
    if (found->type != expected->type)
        tn_fail(cx, "expected %s%s, found %s%s", tn_dtype_name(cx, expected->dtype),
                tn_format_shape(cx, expected->type), tn_dtype_name(cx, found->dtype), tn_format_shape(cx, found->type));
    for (int64_t i = 0; i < tn_static_count(found->type); i++) {
        double a = element_of(found, i), b = element_of(expected, i);
        bool agree =
            tn_scalar_read(found->dtype, found->imm.p, i).i == tn_scalar_read(found->dtype, expected->imm.p, i).i;
        if (tn_is_float(found->dtype))
            agree = isfinite(b) ? fabs(a - b) <= tolerance * fmax(fabs(b), floor) : a == b || (isnan(a) && isnan(b));
        if (!agree) tn_fail(cx, "element %lld is %.9g, but should be %.9g", (long long)i, a, b);
    }
}

void expect_at(graph_case *t, int line, tn_node value, tn_node expected) {
    t->cx->where = tn_format(t->cx, "line %d", line);
    assert_tensor_near(t, run_module(t, module_of(t, LIST(value)))->at[0], expected, 2e-6, 1);
    t->cx->where = tn_format(t->cx, "after line %d", line);
}

typedef struct {
    graph_case *t;
    const tn_op *op;
    const tn_node *args;
    int count;
} attempt;

static void emit_and_run(tn_ctx *cx, void *state) {
    attempt *a = state;
    run_module(a->t, module_of(a->t, TN_LIST_OF(cx, tn_emit(&a->t->graph, a->op, a->args, a->count))));
}

void expect_error(graph_case *t, const char *text, const tn_op *op, const tn_node *args, int count) {
    if (tn_try(t->cx, emit_and_run, &(attempt){t, op, args, count})) tn_fail(t->cx, "expected an error with: %s", text);
    if (t->cx->internal || !strstr(t->cx->error, text)) tn_fail(t->cx, "expected \"%s\" in \"%s\"", text, t->cx->error);
    restart_graph(t);
}

const char *operators_of(graph_case *t, tn_node module) {
    tn_map varying = {0};
    tn_text text = {0};
    TN_EACH (param, t->params) tn_map_put(t->cx, &varying, *param, *param);
    TN_EACH (binding, *tn_func_body(tn_find_function(module, "main"))) {
        if ((*binding)->kind != TN_BINDING) continue;
        tn_nodes operands = tn_operands(t->cx, tn_value_of(*binding));
        bool varies = false;
        TN_EACH (operand, operands) varies = varies || tn_map_get(&varying, *operand);
        if (!varies) continue;
        tn_map_put(t->cx, &varying, tn_var_of(*binding), *binding);
        tn_append(t->cx, &text, "%s%s", text.length ? " " : "", tn_op_name(t->cx, tn_value_of(*binding)));
    }
    return tn_text_chars(&text);
}
