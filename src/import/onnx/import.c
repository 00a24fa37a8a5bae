/* Walks an ONNX graph, converting each node after those that it depends on. */
#include "base/text.h"
#include "import/onnx/inputs.h"
#include "import/onnx/operators.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };

typedef struct {
    tn_graph graph;
    tn_onnx_files files;
    int opset;
    tn_map converters;
} importer;

typedef struct {
    const tn_onnx_node *node;
    tn_pb_strings needs; /* its inputs, and the outer names that its subgraphs use */
    int needs_met;
    enum { UNSEEN, WAITING, CONVERTED } state;
} task;

/* What a name stands for. */
typedef struct {
    tn_node value; /* NULL until the initializer is needed, or the producer converted */
    const tn_onnx_tensor *initializer;
    task *producer;
    bool used;
} definition;

/* The names of one graph. */
struct tn_onnx_scope {
    tn_ctx *cx;
    importer *importer;
    const tn_onnx_scope *outer;
    tn_map definitions;
};

static void enter_node(tn_onnx_scope *scope, const tn_onnx_node *node) {
    scope->importer->graph.origin = tn_onnx_node_name(node);
    scope->cx->where = tn_format(scope->cx, "node '%s' (%s)", tn_onnx_node_name(node), node->op_type);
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
    if (meaning->value) return meaning->value;
    const char *where = cx->where;
    cx->where = tn_format(cx, "initializer '%s'", name);
    meaning->value = tn_onnx_constant(cx, &scope->importer->files, meaning->initializer);
    cx->where = where;
    return meaning->value;
}

static void convert_node(tn_onnx_scope *scope, const tn_onnx_node *node) {
    tn_ctx *cx = scope->cx;
    importer *im = scope->importer;
    tn_onnx_call call = {
        .cx = cx, .graph = &im->graph, .files = &im->files, .scope = scope, .opset = im->opset, .node = node};
    TN_EACH (input, node->input)
        TN_PUSH(cx, call.inputs, (tn_onnx_port){.value = *input ? value_of(scope, *input) : NULL});
    TN_EACH (output, node->output)
        TN_PUSH(cx, call.outputs, (tn_onnx_port){.used = *output && definition_of(scope, *output)->used});
    enter_node(scope, node);
    tn_onnx_convert(&call, tn_map_get(&im->converters, node));
    for (int i = 0; i < call.outputs.count; i++)
        if (call.outputs.at[i].used) definition_of(scope, node->output.at[i])->value = call.outputs.at[i].value;
}

/* The producer of the next name that has no value yet, or NULL. */
static task *next_dependency(tn_onnx_scope *scope, task *waiting) {
    for (; waiting->needs_met < waiting->needs.count; waiting->needs_met++) {
        const char *name = waiting->needs.at[waiting->needs_met];
        task *producer = definition_of(scope, name)->producer;
        if (!producer || producer->state == CONVERTED) continue;
        if (producer->state == UNSEEN) return producer;
        enter_node(scope, waiting->node);
        tn_fail(scope->cx, "the graph has a cycle: its input '%s' depends on its output", name);
    }
    return NULL;
}

/* In the file's order where that is topological. The stack is explicit, as a chain may be as long as the model. */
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
            convert_node(scope, top->node);
            top->state = CONVERTED;
            stack.count--;
        }
    }
}

/* The values of the outputs. The scope already holds the inputs. */
static tn_nodes convert_graph(tn_onnx_scope *scope, const tn_onnx_graph *graph) {
    tn_ctx *cx = scope->cx;
    if (graph->sparse_initializer.data) tn_fail(cx, "sparse initializers are not supported");
    const char *where = cx->where;
    task *tasks = define_names(scope, graph);
    mark_used_names(scope, graph, tasks);
    convert_nodes(scope, tasks, graph->node.count);
    cx->where = where;
    tn_nodes results = {0};
    TN_EACH (output, graph->output) TN_PUSH(cx, results, value_of(scope, output->name));
    return results;
}

tn_nodes tn_onnx_inline(tn_onnx_call *call, const tn_onnx_graph *subgraph) {
    tn_onnx_scope inner = {.cx = call->cx, .importer = call->scope->importer, .outer = call->scope};
    tn_nodes results = convert_graph(&inner, subgraph);
    enter_node(call->scope, call->node);
    return results;
}

static int standard_opset(tn_ctx *cx, const tn_onnx_model *model) {
    int64_t version = 0;
    TN_EACH (opset, model->opset_import)
        if (tn_onnx_is_standard_domain(opset->domain)) version = tn_max64(version, opset->version);
    if (!version) tn_fail(cx, "the model names no opset for the standard operators");
    if (version < OLDEST_OPSET || version > NEWEST_OPSET)
        tn_fail(cx, "the model has opset %lld, and opsets %d to %d are supported; onnx.version_converter can change it",
                (long long)version, OLDEST_OPSET, NEWEST_OPSET);
    return (int)version;
}

static tn_node user_names(tn_ctx *cx, const tn_onnx_graph *graph, tn_nodes params) {
    tn_nodes inputs = {0}, outputs = {0};
    TN_EACH (param, params) TN_PUSH(cx, inputs, tn_string(cx, (*param)->name));
    TN_EACH (output, graph->output) TN_PUSH(cx, outputs, tn_string(cx, output->name));
    return TN_LIST_OF(cx, tn_attr(cx, "input_names", tn_list(cx, inputs.at, inputs.count)),
                      tn_attr(cx, "output_names", tn_list(cx, outputs.at, outputs.count)));
}

tn_node tn_import_onnx(tn_ctx *cx, const tn_onnx_source *source) {
    const tn_onnx_model *model = tn_onnx_read(cx, source);
    const tn_onnx_graph *graph = model->graph;
    importer im = {.graph = {.cx = cx}, .files = {.model_path = source->path}};
    im.converters = tn_onnx_find_converters(cx, graph);
    im.opset = standard_opset(cx, model);
    if (!graph->output.count) tn_fail(cx, "the model has no outputs");

    tn_onnx_scope scope = {.cx = cx, .importer = &im};
    tn_nodes params = tn_onnx_params(cx, graph, source);
    TN_EACH (param, params) define(&scope, (*param)->name, (definition){.value = *param});
    tn_nodes results = convert_graph(&scope, graph);
    tn_node function = tn_graph_finish(&im.graph, "main", tn_list(cx, params.at, params.count),
                                       user_names(cx, graph, params), tn_list(cx, results.at, results.count));
    return tn_module(cx, &function, 1);
}
