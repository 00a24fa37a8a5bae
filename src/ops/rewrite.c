#include "ops/rewrite.h"

#include "ops/args.h"

static int recorded_users(const tn_graph_rewriter *rewriter, tn_node value) {
    const int *count = tn_map_get(&rewriter->users, value);
    return count ? *count : 0;
}

static void add_users(tn_graph_rewriter *rewriter, tn_node value, int added) {
    tn_ctx *cx = rewriter->graph.cx;
    int *count = tn_map_get(&rewriter->users, value);
    if (!count) tn_map_put(cx, &rewriter->users, value, count = TN_NEW(cx, int, 1));
    *count += added;
}

static void count_uses_by(tn_graph_rewriter *rewriter, tn_node user) {
    if (user->kind == TN_VAR) add_users(rewriter, user, 1);
    tn_nodes operands = tn_operands(rewriter->graph.cx, user);
    TN_EACH (operand, operands) add_users(rewriter, *operand, 1);
}

int tn_user_count(const tn_graph_rewriter *rewriter, tn_node value) {
    return (int)tn_max64(recorded_users(rewriter, value), 1);
}

tn_node tn_sole_definition(const tn_graph_rewriter *rewriter, tn_node value) {
    return tn_user_count(rewriter, value) == 1 ? tn_definition(&rewriter->graph, value) : NULL;
}

tn_node tn_emit_with_arg(tn_graph *graph, tn_node value, int position, tn_node arg) {
    tn_node binding = tn_map_get(&graph->definitions, value), call = tn_value_of(binding), args[TN_MAX_ARGS];
    for (int i = 0; i < call->count; i++) args[i] = i == position ? arg : call->at[i];
    const char *origin = graph->origin;
    graph->origin = binding->name;
    tn_node result = tn_emit(graph, tn_op_of(call), args, call->count);
    graph->origin = origin;
    return result;
}

static tn_node new_value(tn_rewriter *walk, tn_node node) {
    tn_node value = tn_map_get(walk->state, node);
    return value ? value : tn_rewrite_children(walk, node);
}

static void rewrite_binding(tn_graph_rewriter *rewriter, tn_node binding) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    cx->where = graph->origin = binding->name;
    tn_node value = tn_rewrite(cx, tn_value_of(binding), new_value, &rewriter->values);
    if (value->kind == TN_CALL_TIR) value = tn_bind_call(graph, value);
    if (value->kind == TN_CALL) {
        tn_node replacement = rewriter->rule ? rewriter->rule(rewriter, value) : NULL;
        value = replacement ? replacement : tn_emit(graph, tn_op_of(value), value->at, value->count);
    }
    tn_map_put(cx, &rewriter->values, tn_var_of(binding), value);
    add_users(rewriter, value, recorded_users(rewriter, tn_var_of(binding)));
}

static tn_node with_new_values(tn_graph_rewriter *rewriter, tn_node node) {
    return tn_rewrite(rewriter->graph.cx, node, new_value, &rewriter->values);
}

static tn_node rewrite_suite(void *state, tn_node suite);

/* Returns the new results. What other statements use counts as having many users, so no rule moves it into them. */
static tn_node rewrite_body(tn_graph_rewriter *rewriter, tn_node body, tn_node results) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    const char *where = cx->where;
    TN_EACH (statement, *body) {
        if ((*statement)->kind == TN_BINDING) count_uses_by(rewriter, tn_value_of(*statement));
        tn_nodes captured = (*statement)->kind == TN_BINDING ? (tn_nodes){0} : tn_free_vars(cx, *statement);
        TN_EACH (var, captured) add_users(rewriter, *var, 2);
    }
    count_uses_by(rewriter, results);
    TN_EACH (each, *body) {
        tn_node statement = *each;
        if (statement->kind == TN_BINDING) {
            rewrite_binding(rewriter, statement);
        } else if (statement->kind == TN_ASSERT) {
            tn_add_assert(graph, statement);
        } else if (statement->kind == TN_BIND) {
            tn_add_graph_statement(graph, with_new_values(rewriter, statement));
        } else {
            statement = tn_with_child(cx, statement, 2, with_new_values(rewriter, tn_control_input(statement)));
            tn_add_graph_statement(graph, tn_map_suites(cx, statement, rewrite_suite, rewriter));
        }
    }
    cx->where = where;
    return with_new_values(rewriter, results);
}

static tn_node rewrite_suite(void *state, tn_node suite) {
    tn_graph_rewriter *rewriter = state;
    tn_suite_start start = tn_open_suite(&rewriter->graph);
    return tn_close_suite(&rewriter->graph, start,
                          rewrite_body(rewriter, tn_suite_body(suite), tn_suite_results(suite)));
}

static tn_node rewrite_function(tn_graph_rewriter *rewriter, tn_node func) {
    tn_node results = rewrite_body(rewriter, tn_func_body(func), tn_func_results(func));
    return tn_graph_finish(&rewriter->graph, func->name, tn_func_params(func), tn_func_attrs(func), results);
}

tn_node tn_rewrite_graph(tn_ctx *cx, tn_node func, tn_graph_rule *rule, void *state) {
    return rewrite_function(&(tn_graph_rewriter){.graph = {.cx = cx}, .rule = rule, .state = state}, func);
}

tn_node tn_rewrite_graphs(tn_ctx *cx, tn_node module, tn_graph_rule *rule) {
    tn_nodes functions = {0};
    TN_EACH (func, *module)
        TN_PUSH(cx, functions, (*func)->kind == TN_GRAPH_FUNC ? tn_rewrite_graph(cx, *func, rule, NULL) : *func);
    return tn_module(cx, functions.at, functions.count);
}

tn_node tn_expand_composites(tn_ctx *cx, tn_node func) {
    return rewrite_function(&(tn_graph_rewriter){.graph = {.cx = cx, .expands = true}}, func);
}
