/* Reading a graph's branches and loops. The sizes and variables that one defines are declared just before it, and each
 * of its suites ends by assigning all those variables. */
#include "script/reader.h"

static tn_value read_size(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_GRAPH_FUNC);
    tn_node size = tn_size_var(r->cx, tn_target_name(r, 0, "size"));
    if (tn_is_given(&call->at[0]))
        TN_PUSH(r->cx, r->function.graph.body, tn_bind(r->cx, size, tn_as_size(r, &call->at[0])));
    else
        TN_PUSH(r->cx, r->function.declared.sizes, size);
    return tn_node_value(r, size);
}

static tn_value read_variable(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_GRAPH_FUNC);
    tn_declarations *declared = &r->function.declared;
    tn_node var = tn_tensor_var(r->cx, tn_target_name(r, 0, "v"), tn_as_graph_type(r, &call->at[0]));
    if (tn_is_given(&call->at[1])) {
        if (declared->initial.count < declared->vars.count)
            tn_refuse(r, call, "the variables with initial values must come first");
        tn_node initial = tn_as_tensor(r, &call->at[1]);
        TN_PUSH(r->cx, declared->initial, initial);
    }
    TN_PUSH(r->cx, declared->vars, var);
    return tn_node_value(r, var);
}

static tn_value read_append(tn_reader *r, const tn_builtin_call *call) {
    return tn_list_value(r, TN_VALUE_APPEND, call->at, call->count);
}

const tn_builtin tn_control_builtins[] = {
    {"R.size", "value?", read_size, 0},
    {"R.variable", "type initial?", read_variable, 0},
    {"R.append", "variable tensor", read_append, 0},
    {0},
};

void tn_refuse_unused_declarations(tn_reader *r, tn_syntax next) {
    if (r->function.declared.vars.count || r->function.declared.sizes.count)
        tn_refuse(r, next, "an 'if' or a 'while' must follow R.variable and R.size()");
}

static bool is_var(const tn_value *value, tn_node var) { return tn_holds(value, TN_VAR) && value->node == var; }

/* The first `assigned` variables take a tensor, and the others append one. */
static tn_nodes read_results(tn_reader *r, tn_syntax assignment, tn_nodes vars, int assigned) {
    static const char complaint[] = "a suite must end by assigning all its variables, in order";
    if (assignment->kind != TN_PY_ASSIGN) tn_refuse(r, assignment, complaint);
    tn_value left = tn_read_value(r, assignment->at[0]), right = tn_read_value(r, assignment->at[2]);
    tn_value targets = tn_items_of(&left), values = tn_items_of(&right);
    if (targets.count != vars.count || values.count != vars.count) tn_refuse(r, assignment, complaint);
    tn_nodes results = {0};
    for (int i = 0; i < vars.count; i++) {
        const tn_value *value = &values.at[i];
        if (!is_var(&targets.at[i], vars.at[i])) tn_refuse(r, &targets.at[i], complaint);
        if (i >= assigned && (value->kind != TN_VALUE_APPEND || !is_var(&value->at[0], vars.at[i])))
            tn_refuse(r, value, "expected R.append(%s, ...)", vars.at[i]->name);
        TN_PUSH(r->cx, results, tn_as_tensor(r, i < assigned ? value : &value->at[1]));
    }
    return results;
}

static tn_node read_suite(tn_reader *r, tn_syntax suite, tn_nodes vars, int assigned) {
    tn_graph *graph = &r->function.graph;
    tn_suite_start start = tn_open_suite(graph);
    tn_name_scope scope;
    tn_open_scope(r, &scope);
    int end = suite->count - (vars.count && suite->count);
    for (int i = 0; i < end; i++) tn_read_graph_statement(r, suite->at[i]);
    tn_syntax last = end < suite->count ? suite->at[end] : suite;
    tn_refuse_unused_declarations(r, last);
    tn_nodes results = vars.count ? read_results(r, last, vars, assigned) : (tn_nodes){0};
    tn_close_scope(r);
    /* Closing a suite drops what is unused, which a reader keeps. */
    tn_node body = tn_list(r->cx, graph->body.at + start.statements, graph->body.count - start.statements);
    return tn_suite(r->cx, body,
                    tn_suite_results(tn_close_suite(graph, start, tn_list(r->cx, results.at, results.count))));
}

void tn_read_control(tn_reader *r, tn_syntax statement) {
    tn_ctx *cx = r->cx;
    tn_declarations declared = r->function.declared;
    r->function.declared = (tn_declarations){0};
    tn_node vars = tn_list(cx, declared.vars.at, declared.vars.count);
    tn_node sizes = tn_list(cx, declared.sizes.at, declared.sizes.count), control;
    tn_value condition = tn_read_value(r, statement->at[0]);
    if (statement->kind == TN_PY_WHILE) {
        if (!declared.initial.count || !is_var(&condition, vars->at[0]))
            tn_refuse_value(r, &condition, "the loop's first R.variable, which has an initial value");
        tn_node suite = read_suite(r, statement->at[1], declared.vars, declared.initial.count);
        control = tn_repeat(cx, vars, sizes, tn_list(cx, declared.initial.at, declared.initial.count), suite, NULL);
    } else {
        if (declared.initial.count) tn_refuse(r, statement, "the variables of an 'if' take no initial value");
        if (!statement->at[2]) tn_refuse(r, statement, "an 'if' in a graph needs an 'else'");
        tn_node holds = tn_as_condition(r, &condition),
                then = read_suite(r, statement->at[1], declared.vars, vars->count);
        control =
            tn_choose(cx, vars, sizes, holds, then, read_suite(r, statement->at[2], declared.vars, vars->count), NULL);
    }
    tn_point_at(r, statement);
    tn_control_size_sources(cx, control); /* refuses a size that no variable has */
    TN_PUSH(cx, r->function.graph.body, control);
}
