/* The graph builder. */
#include "ops/graph.h"

#include "base/text.h"
#include "ops/args.h"
#include "ops/facts.h"
#include "ops/fold.h"

/* Constants have an identity, so calls on equal small ones would otherwise look different. */
static tn_node share_constant(tn_graph *graph, tn_node arg) {
    tn_ctx *cx = graph->cx;
    if (!arg || arg->kind != TN_CONSTANT || tn_static_count(arg->type) > TN_MAX_SCALARS) return arg;
    tn_node first = tn_map_get(&graph->shared, arg);
    if (first) return first;
    int count = (int)tn_static_count(arg->type);
    tn_node parts[TN_MAX_SCALARS + 1] = {arg->type};
    for (int i = 0; i < count; i++)
        parts[i + 1] = tn_literal(cx, arg->dtype, tn_scalar_read(arg->dtype, arg->imm.p, i));
    tn_node contents = tn_list(cx, parts, count + 1);
    first = tn_map_get(&graph->shared, contents);
    if (!first) tn_map_put(cx, &graph->shared, contents, first = arg);
    tn_map_put(cx, &graph->shared, arg, first);
    return first;
}

tn_node tn_typed_call(tn_graph *graph, const tn_op *op, const tn_node *args, int count) {
    tn_ctx *cx = graph->cx;
    tn_node complete[TN_MAX_ARGS];
    count = tn_complete_args(cx, op, args, count, complete);
    tn_node type = op->infer(graph, tn_make(cx, TN_HEADER(.kind = TN_CALL, .imm.p = op), complete, count));
    return tn_make(cx, TN_HEADER(.kind = TN_CALL, .dtype = type->dtype, .type = type, .imm.p = op), complete, count);
}

/* The operand that `call` merely copies, or NULL: a cast to the same type, a slice of everything, x * 1... */
static tn_node copied_operand(tn_ctx *cx, tn_node call) {
    const tn_op *op = tn_op_of(call);
    if (op->expand || op->program) return NULL;
    tn_node index[TN_MAX_RANK], element = NULL;
    tn_nodes operands = tn_operands(cx, call);
    TN_EACH (operand, operands) {
        if ((*operand)->type != call->type) continue;
        if (!element) {
            for (int i = 0; i < tn_rank(call); i++)
                index[i] = tn_is_int(tn_dim(call, i), 1) ? tn_int(cx, 0) : tn_index_var(cx, "i", tn_dim(call, i));
            element = op->element(cx, call, index);
            if (!op->scalar) element = tn_simplify(cx, element);
        }
        if (element == tn_load(cx, *operand, index)) return *operand;
    }
    return NULL;
}

static bool arguments_are_constant(const tn_graph *graph, tn_node parent) {
    TN_EACH (item, *parent) {
        tn_node arg = *item;
        if (!arg || tn_is_literal(arg) || arg->kind == TN_STRING) continue;
        if (arg->kind == TN_LIST ? !arguments_are_constant(graph, arg) : !tn_is_constant(graph, arg)) return false;
    }
    return true;
}

void tn_remember(tn_graph *graph, tn_node key, tn_node value) {
    tn_map_put(graph->cx, &graph->emitted, key, value);
    TN_PUSH(graph->cx, graph->remembered, key);
}

/* Sizes from data could make a count of elements wrap round, which floats do not. */
static void require_countable(tn_graph *graph, tn_node type) {
    tn_ctx *cx = graph->cx;
    bool suspect = false;
    tn_nodes sizes = graph->from_data.count ? tn_collect(cx, type, TN_VAR) : (tn_nodes){0};
    TN_EACH (size, sizes) suspect = suspect || tn_map_get(&graph->from_data, *size);
    if (!suspect) return;
    tn_node count = tn_number(cx, TN_F64, 1);
    TN_EACH (extent, *type) count = tn_mul(cx, count, tn_cast(cx, TN_F64, tn_max(cx, *extent, tn_int(cx, 1))));
    tn_require(graph, tn_le(cx, count, tn_number(cx, TN_F64, (double)TN_SIZE_LIMIT)),
               "a tensor would have more than 2^40 elements");
}

tn_node tn_bind_call(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    require_countable(graph, call->type);
    tn_node var = tn_tensor_var(cx, "lv", call->type), binding = tn_binding(cx, var, call, graph->origin);
    TN_PUSH(cx, graph->body, binding);
    tn_map_put(cx, &graph->definitions, var, binding);
    if (tn_static_count(call->type) >= 0 && arguments_are_constant(graph, call))
        tn_map_put(cx, &graph->constants, var, var);
    return var;
}

tn_node tn_emit(tn_graph *graph, const tn_op *op, const tn_node *args, int count) {
    tn_ctx *cx = graph->cx;
    tn_node shared[TN_MAX_ARGS];
    for (int i = 0; i < count && i < TN_MAX_ARGS; i++) shared[i] = share_constant(graph, args[i]);
    tn_node call = tn_typed_call(graph, op, shared, count), value = tn_map_get(&graph->emitted, call);
    if (value) return value;
    if (op->simplify) value = op->simplify(graph, call);
    if (!value) value = copied_operand(cx, call);
    if (!value) value = tn_fold(graph, call);
    if (!value && graph->expands && op->expand) value = op->expand(graph, call);
    if (!value) value = tn_bind_call(graph, call);
    tn_remember(graph, call, value);
    return value;
}

void tn_add_assert(tn_graph *graph, tn_node assertion) {
    if (tn_map_get(&graph->emitted, tn_condition(assertion))) return;
    tn_remember(graph, tn_condition(assertion), assertion);
    TN_PUSH(graph->cx, graph->body, assertion);
    tn_learn(graph, tn_condition(assertion));
}

void tn_require(tn_graph *graph, tn_node condition, const char *format, ...) {
    tn_ctx *cx = graph->cx;
    condition = tn_simplify(cx, condition);
    if (tn_map_get(&graph->emitted, condition) || tn_prove(cx, condition)) return;
    tn_text text = {0};
    va_list args;
    va_start(args, format);
    tn_append_list(cx, &text, format, args);
    va_end(args);
    const char *message = tn_text_chars(&text);
    if (tn_prove(cx, tn_not(cx, condition))) tn_fail(cx, "%s", message);
    if (graph->origin) message = tn_format(cx, "%s: %s", graph->origin, message);
    tn_add_assert(graph, tn_assert(cx, condition, message));
}

tn_node tn_definition(const tn_graph *graph, tn_node value) {
    tn_node binding = tn_map_get(&graph->definitions, value);
    return binding && tn_value_of(binding)->kind == TN_CALL ? tn_value_of(binding) : NULL;
}

tn_node tn_defined_by(const tn_graph *graph, tn_node value, const tn_op *op) {
    tn_node call = tn_definition(graph, value);
    return call && tn_op_of(call) == op ? call : NULL;
}

bool tn_is_constant(const tn_graph *graph, tn_node value) {
    return value->kind == TN_CONSTANT || tn_map_get(&graph->constants, value);
}

void tn_add_graph_statement(tn_graph *graph, tn_node statement) {
    if (statement->kind == TN_BIND) tn_map_put(graph->cx, &graph->from_data, tn_var_of(statement), statement);
    TN_PUSH(graph->cx, graph->body, statement);
}

static bool mark_needed(tn_ctx *cx, tn_node node, void *needed) {
    if (node->kind == TN_VAR) tn_map_put(cx, needed, node, node);
    return true;
}

/* The statements from `first` on, less the bindings that neither the others nor `results` need. */
static tn_node live_statements(tn_graph *graph, int first, tn_node results) {
    tn_ctx *cx = graph->cx;
    tn_map needed = {0};
    int count = graph->body.count - first, kept = count;
    tn_node *live = TN_NEW(cx, tn_node, (size_t)count);
    tn_visit(cx, results, mark_needed, &needed);
    for (int i = graph->body.count - 1; i >= first; i--) {
        tn_node statement = graph->body.at[i];
        if (statement->kind == TN_BINDING && !tn_map_get(&needed, tn_var_of(statement))) continue;
        tn_visit(cx, statement, mark_needed, &needed);
        live[--kept] = statement;
    }
    return tn_list(cx, live + kept, count - kept);
}

tn_suite_start tn_open_suite(const tn_graph *graph) {
    return (tn_suite_start){graph->body.count, graph->remembered.count};
}

tn_node tn_close_suite(tn_graph *graph, tn_suite_start start, tn_node results) {
    tn_node suite = tn_suite(graph->cx, live_statements(graph, start.statements, results), results);
    graph->body.count = start.statements;
    while (graph->remembered.count > start.remembered)
        tn_map_put(graph->cx, &graph->emitted, graph->remembered.at[--graph->remembered.count], NULL);
    return suite;
}

tn_node tn_graph_finish(tn_graph *graph, const char *name, tn_node params, tn_node attrs, tn_node results) {
    return tn_graph_func(graph->cx, name, params, attrs, live_statements(graph, 0, results), results);
}
