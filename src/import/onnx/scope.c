/* Walks an ONNX graph, converting each node after those that it depends on.
 * A node that fails stops only those that depend on it, so that one error lists all that is unsupported. */
#include "import/onnx/scope.h"

#include <string.h>

#include "import/onnx/control.h"
#include "import/onnx/functions.h"

enum { MAX_CALL_DEPTH = 32, MAX_FORKS = 32, MAX_INNER_NODES = 1 << 20, MAX_COMPLAINTS = 50 };

typedef struct {
    const tn_onnx_node *node;
    tn_pb_strings needs; /* its inputs, and the outer names that its subgraphs use */
    int needs_met;
    enum { UNSEEN, WAITING, DONE } state;
} task;

/* What a name stands for. */
typedef struct {
    tn_node value; /* NULL until the initializer is needed, or the producer converted; and if that failed */
    const tn_onnx_tensor *initializer;
    task *producer;
    bool used;
} definition;

static void enter_node(tn_onnx_scope *scope, const tn_onnx_node *node) {
    const char *name = tn_onnx_node_name(node);
    scope->importer->graph.origin = name;
    scope->cx->where = tn_format(scope->cx, "node '%s' (%s)", name, node->op_type);
    if (scope->function)
        scope->cx->where = tn_format(scope->cx, "%s in function '%s'", scope->cx->where, scope->function->name);
}

static void define(tn_onnx_scope *scope, const char *name, definition meaning) {
    if (tn_map_get(&scope->definitions, name)) tn_fail(scope->cx, "the name '%s' is defined twice", name);
    definition *stored = TN_NEW(scope->cx, definition, 1);
    *stored = meaning;
    tn_map_put(scope->cx, &scope->definitions, name, stored);
}

static definition *definition_of(const tn_onnx_scope *scope, const char *name) {
    definition *found = tn_map_get(&scope->definitions, name);
    return found || !scope->outer ? found : definition_of(scope->outer, name);
}

static tn_pb_strings names_needed(tn_ctx *cx, const tn_onnx_node *node);

static void add_outer_names(tn_ctx *cx, const tn_onnx_graph *graph, tn_pb_strings *names) {
    tn_map local = {0};
    TN_EACH (input, graph->input) tn_map_put(cx, &local, input->name, graph);
    TN_EACH (tensor, graph->initializer) tn_map_put(cx, &local, tensor->name, graph);
    TN_EACH (node, graph->node)
        TN_EACH (output, node->output)
            if (*output) tn_map_put(cx, &local, *output, graph);
    TN_EACH (node, graph->node) {
        tn_pb_strings needed = names_needed(cx, node);
        TN_EACH (name, needed)
            if (!tn_map_get(&local, *name)) TN_PUSH(cx, *names, *name);
    }
    TN_EACH (output, graph->output)
        if (!tn_map_get(&local, output->name)) TN_PUSH(cx, *names, output->name);
}

static tn_pb_strings names_needed(tn_ctx *cx, const tn_onnx_node *node) {
    tn_pb_strings names = {0};
    TN_EACH (input, node->input)
        if (*input) TN_PUSH(cx, names, *input);
    TN_EACH (attribute, node->attribute)
        if (attribute->g) add_outer_names(cx, attribute->g, &names);
    return names;
}

static task *define_names(tn_onnx_scope *scope, const tn_onnx_graph *graph) {
    TN_EACH (tensor, graph->initializer) define(scope, tensor->name, (definition){.initializer = tensor});
    task *tasks = TN_NEW(scope->cx, task, graph->node.count);
    for (int i = 0; i < graph->node.count; i++) {
        tasks[i] = (task){.node = &graph->node.at[i], .needs = names_needed(scope->cx, &graph->node.at[i])};
        TN_EACH (output, tasks[i].node->output)
            if (*output) define(scope, *output, (definition){.producer = &tasks[i]});
    }
    return tasks;
}

static void mark_used_names(tn_onnx_scope *scope, const tn_onnx_graph *graph, const task *tasks) {
    for (int i = 0; i < graph->node.count; i++) {
        TN_EACH (name, tasks[i].needs) {
            if (!definition_of(scope, *name)) {
                enter_node(scope, tasks[i].node);
                tn_fail(scope->cx, "its input '%s' is not defined", *name);
            }
            definition_of(scope, *name)->used = true;
        }
    }
    TN_EACH (output, graph->output) {
        if (!definition_of(scope, output->name)) tn_fail(scope->cx, "the output '%s' is not defined", output->name);
        definition_of(scope, output->name)->used = true;
    }
}

static tn_node value_of(tn_onnx_scope *scope, const char *name) {
    tn_ctx *cx = scope->cx;
    definition *meaning = definition_of(scope, name);
    if (meaning->value || !meaning->initializer) return meaning->value;
    const char *where = cx->where;
    cx->where = tn_format(cx, "initializer '%s'", name);
    meaning->value = tn_onnx_constant(cx, &scope->importer->files, meaning->initializer);
    cx->where = where;
    return meaning->value;
}

void tn_onnx_define(tn_onnx_scope *scope, const char *name, tn_node value) {
    define(scope, name, (definition){.value = value});
}

/* Failures */

void tn_onnx_complain(tn_onnx_scope *scope) {
    tn_ctx *cx = scope->cx;
    if (cx->internal) tn_rethrow(cx);
    const char *message = tn_intern(cx, cx->error);
    bool is_new = *message && !tn_map_get(&scope->complaints, message);
    /* After a first fault, others may be only its echoes. */
    if (is_new && (!scope->failed || tn_onnx_was_refused(cx)) && scope->complaints.count <= MAX_COMPLAINTS) {
        tn_map_put(cx, &scope->complaints, message, scope);
        if (scope->complaints.count > MAX_COMPLAINTS) message = "and more";
        tn_append(cx, &scope->report, "%s%s", scope->report.length ? "\n" : "", message);
    }
    scope->failed = true;
}

static _Noreturn void fail_with(tn_ctx *cx, const char *report) {
    cx->where = NULL;
    tn_fail(cx, "%s", report);
}

void tn_onnx_fork(tn_onnx_call *c, tn_node condition) {
    c->scope->importer->fork = condition;
    tn_fail(c->cx, "branches of different ranks are not supported here");
}

/* Nodes */

static tn_nodes convert_inner(tn_onnx_call *c, tn_onnx_scope *inner, const tn_onnx_graph *graph, tn_nodes args) {
    tn_ctx *cx = c->cx;
    if (c->scope->importer->inner_nodes > MAX_INNER_NODES)
        tn_fail(cx, "subgraphs and functions that expand to more than %d nodes are not supported", MAX_INNER_NODES);
    c->scope->importer->inner_nodes += 1 + graph->node.count;
    tn_map initialized = tn_onnx_initialized(cx, graph);
    int count = 0;
    TN_EACH (input, graph->input)
        if (!tn_map_get(&initialized, input->name) && count++ < args.count)
            tn_onnx_define(inner, input->name, args.at[count - 1]);
    if (count != args.count) tn_fail(cx, "its subgraph has %d inputs, and must have %d", count, args.count);
    tn_nodes results = tn_onnx_convert_graph(inner, graph);
    enter_node(c->scope, c->node);
    return results;
}

static tn_onnx_scope scope_within(const tn_onnx_scope *scope) {
    return (tn_onnx_scope){scope->cx, scope->importer, scope->opset, .parent = scope, .function = scope->function};
}

/* A subgraph with inputs is a loop's body, whose sizes mean nothing outside it. */
tn_nodes tn_onnx_inline(tn_onnx_call *c, const tn_onnx_graph *subgraph, tn_nodes args) {
    tn_onnx_scope inner = scope_within(c->scope);
    inner.outer = c->scope;
    inner.start = args.count ? 0 : tn_onnx_now(c->cx);
    return convert_inner(c, &inner, subgraph, args);
}

static tn_node convert_call(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_onnx_scope inner = scope_within(c->scope);
    inner.function = tn_onnx_tally_of(cx, &c->scope->importer->census, c->node)->function;
    inner.opset = tn_onnx_standard_opset(cx, inner.function->opset_import, inner.opset);
    inner.start = tn_onnx_now(cx);
    int depth = 0;
    for (const tn_onnx_scope *caller = c->scope; caller; caller = caller->parent) {
        if (caller->function == inner.function) tn_fail(cx, "a function that calls itself is not supported");
        if (++depth > MAX_CALL_DEPTH)
            tn_fail(cx, "functions nested more than %d deep are not supported", MAX_CALL_DEPTH);
    }
    const tn_onnx_graph *graph = tn_onnx_instantiate(c, inner.function);
    tn_nodes args = {0};
    TN_EACH (input, c->inputs)
        if (input->value) TN_PUSH(cx, args, input->value);
    return tn_onnx_yield_wanted(c, convert_inner(c, &inner, graph, args));
}

typedef struct {
    tn_onnx_call call;
    const task *task;
} attempt;

/* What can be told of a node whose inputs are not known. */
static void check_element_types(tn_ctx *cx, const tn_onnx_node *node) {
    TN_EACH (attribute, node->attribute)
        if (attribute->type == TN_ONNX_INT && (!strcmp(attribute->name, "to") || !strcmp(attribute->name, "dtype")))
            tn_onnx_element_type(cx, attribute->i);
}

static void run_converter(tn_ctx *cx, void *state) {
    static const tn_onnx_operator function_call = {"", 1, convert_call, NULL};
    attempt *a = state;
    tn_onnx_call *c = &a->call;
    const tn_onnx_tally *tally = tn_onnx_tally_of(cx, &c->scope->importer->census, c->node);
    bool ready = true;
    TN_EACH (name, a->task->needs)
        ready = ready && (definition_of(c->scope, *name)->value || definition_of(c->scope, *name)->initializer);
    TN_EACH (input, c->node->input)
        TN_PUSH(cx, c->inputs, (tn_onnx_port){.value = *input ? value_of(c->scope, *input) : NULL});
    enter_node(c->scope, c->node);
    if (!ready && tally->row) check_element_types(cx, c->node);
    if (!ready || !tally->use.supported) fail_with(cx, ""); /* the cause is reported elsewhere */
    if (!tally->function && tn_onnx_is_standard_domain(c->node->domain))
        tn_onnx_require_modern_form(cx, tally->use.name, c->opset);
    tn_onnx_convert(c, tally->function ? &function_call : tally->row);
}

/* A node that is refused only for what its converter passed over still has outputs, so the search goes on past it. */
static void convert_node(tn_onnx_scope *scope, const task *t) {
    tn_onnx_importer *im = scope->importer;
    const tn_onnx_node *node = t->node;
    attempt a = {{.cx = scope->cx,
                  .graph = &im->graph,
                  .files = &im->files,
                  .scope = scope,
                  .opset = scope->opset,
                  .node = node},
                 t};
    TN_EACH (output, node->output)
        TN_PUSH(scope->cx, a.call.outputs, (tn_onnx_port){.used = *output && definition_of(scope, *output)->used});
    if (!tn_try(scope->cx, run_converter, &a) && !im->fork) tn_onnx_complain(scope);
    for (int i = 0; i < node->output.count; i++)
        if (a.call.outputs.at[i].used) definition_of(scope, node->output.at[i])->value = a.call.outputs.at[i].value;
}

/* The producer of the next name that has no value yet, or NULL. */
static task *next_dependency(tn_onnx_scope *scope, task *waiting) {
    for (; waiting->needs_met < waiting->needs.count; waiting->needs_met++) {
        const char *name = waiting->needs.at[waiting->needs_met];
        task *producer = definition_of(scope, name)->producer;
        if (!producer || producer->state == DONE) continue;
        if (producer->state == UNSEEN) return producer;
        enter_node(scope, waiting->node);
        tn_fail(scope->cx, "the graph has a cycle: its input '%s' depends on its output", name);
    }
    return NULL;
}

/* In the file's order where that is topological. The stack is explicit, as a chain may be as long as the model.
 * Stops at a node that asks for a fork. */
static void convert_nodes(tn_onnx_scope *scope, task *tasks, int count) {
    TN_ARRAY(task *) stack = {0};
    for (int i = 0; i < count; i++) {
        if (tasks[i].state == UNSEEN) TN_PUSH(scope->cx, stack, &tasks[i]);
        while (stack.count) {
            task *top = stack.at[stack.count - 1];
            top->state = WAITING;
            task *dependency = next_dependency(scope, top);
            if (dependency) {
                TN_PUSH(scope->cx, stack, dependency);
                continue;
            }
            convert_node(scope, top);
            if (scope->importer->fork) return;
            top->state = DONE;
            stack.count--;
        }
    }
}

/* Graphs */

/* A graph that is converted up to some point. */
typedef struct {
    tn_onnx_scope *scope;
    const tn_onnx_graph *graph;
    task *tasks;
    const task *saved;
} remainder_of_graph;

static tn_nodes convert_remainder(remainder_of_graph *rest);

static tn_nodes convert_copy(tn_onnx_call *c, void *state, bool taken) {
    (void)c, (void)taken; /* the branch knows which side it is on */
    remainder_of_graph *rest = state;
    tn_onnx_scope *scope = rest->scope;
    for (int i = 0; i < rest->graph->node.count; i++) {
        rest->tasks[i] = rest->saved[i];
        if (rest->tasks[i].state == WAITING) rest->tasks[i].state = UNSEEN;
    }
    scope->failed = false;
    scope->report = (tn_text){0};
    scope->complaints = (tn_map){0};
    return convert_remainder(rest);
}

/* If the results still differ in rank, the graph around this one may fork in its place. */
static tn_nodes convert_both_ways(remainder_of_graph rest, tn_node condition) {
    tn_onnx_scope *scope = rest.scope;
    tn_ctx *cx = scope->cx;
    if (++scope->importer->forks > MAX_FORKS)
        tn_fail(cx, "more than %d branches of different ranks are not supported; fix more sizes", MAX_FORKS);
    task *saved = TN_NEW(cx, task, (size_t)rest.graph->node.count);
    rest.saved = memcpy(saved, rest.tasks, (size_t)rest.graph->node.count * sizeof *saved);
    tn_onnx_call call = {.cx = cx, .graph = &scope->importer->graph, .scope = scope};
    const char *origin = call.graph->origin;
    tn_nodes results;
    if (tn_onnx_branch(&call, condition, convert_copy, &rest, &results)) return results;
    if (tn_onnx_is_known_at(cx, condition, scope->start)) tn_onnx_fork(&call, condition);
    tn_fail(cx, "the rank of an output depends on the branch '%s', which is not supported", origin);
}

static tn_nodes convert_remainder(remainder_of_graph *rest) {
    tn_onnx_scope *scope = rest->scope;
    tn_ctx *cx = scope->cx;
    const char *where = cx->where;
    convert_nodes(scope, rest->tasks, rest->graph->node.count);
    cx->where = where;
    tn_node condition = scope->importer->fork;
    scope->importer->fork = NULL;
    if (scope->failed) fail_with(cx, tn_text_chars(&scope->report));
    if (condition) return convert_both_ways(*rest, condition);
    tn_nodes results = {0};
    TN_EACH (output, rest->graph->output) TN_PUSH(cx, results, value_of(scope, output->name));
    return results;
}

tn_nodes tn_onnx_convert_graph(tn_onnx_scope *scope, const tn_onnx_graph *graph) {
    if (graph->sparse_initializer.data) tn_fail(scope->cx, "sparse initializers are not supported");
    task *tasks = define_names(scope, graph);
    mark_used_names(scope, graph, tasks);
    return convert_remainder(&(remainder_of_graph){scope, graph, tasks, NULL});
}
