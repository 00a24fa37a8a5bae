/* Walks an ONNX graph, converting each node after those that it depends on. */
#include "base/text.h"
#include "import/onnx/inputs.h"
#include "import/onnx/operators.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };

typedef struct {
    const tn_onnx_node *node;
    enum { UNSEEN, WAITING, CONVERTED } state;
    int inputs_ready;
} task;

/* What a name stands for. */
typedef struct {
    tn_node value; /* NULL until the initializer is needed, or the producer converted */
    const tn_onnx_tensor *initializer;
    task *producer;
    bool used;
} definition;

typedef struct {
    tn_ctx *cx;
    tn_graph graph;
    tn_onnx_files files;
    int opset;
    tn_map converters, definitions;
} importer;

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

static void enter_node(importer *im, const tn_onnx_node *node) {
    im->graph.origin = tn_onnx_node_name(node);
    im->cx->where = tn_format(im->cx, "node '%s' (%s)", im->graph.origin, node->op_type);
}

static void define(importer *im, const char *name, definition meaning) {
    if (tn_map_get(&im->definitions, name)) tn_fail(im->cx, "the name '%s' is defined twice", name);
    definition *stored = TN_NEW(im->cx, definition, 1);
    *stored = meaning;
    tn_map_put(im->cx, &im->definitions, name, stored);
}

static definition *definition_of(importer *im, const char *name) { return tn_map_get(&im->definitions, name); }

static task *define_names(importer *im, const tn_onnx_graph *graph, tn_nodes params) {
    TN_EACH (param, params) define(im, (*param)->name, (definition){.value = *param});
    TN_EACH (tensor, graph->initializer) define(im, tensor->name, (definition){.initializer = tensor});
    task *tasks = TN_NEW(im->cx, task, graph->node.count);
    for (int i = 0; i < graph->node.count; i++) {
        tasks[i].node = &graph->node.at[i];
        TN_EACH (output, tasks[i].node->output)
            if (*output) define(im, *output, (definition){.producer = &tasks[i]});
    }
    return tasks;
}

static void mark_used_names(importer *im, const tn_onnx_graph *graph) {
    TN_EACH (node, graph->node) {
        TN_EACH (input, node->input) {
            if (!*input) continue;
            if (!definition_of(im, *input)) {
                enter_node(im, node);
                tn_fail(im->cx, "its input '%s' is not defined", *input);
            }
            definition_of(im, *input)->used = true;
        }
    }
    TN_EACH (output, graph->output) {
        if (!definition_of(im, output->name)) tn_fail(im->cx, "the model's output '%s' is not defined", output->name);
        definition_of(im, output->name)->used = true;
    }
}

static tn_node value_of(importer *im, const char *name) {
    definition *meaning = definition_of(im, name);
    if (meaning->value) return meaning->value;
    const char *where = im->cx->where;
    im->cx->where = tn_format(im->cx, "initializer '%s'", name);
    meaning->value = tn_onnx_constant(im->cx, &im->files, meaning->initializer);
    im->cx->where = where;
    return meaning->value;
}

static void convert_node(importer *im, const tn_onnx_node *node) {
    tn_ctx *cx = im->cx;
    tn_onnx_call call = {.cx = cx, .graph = &im->graph, .files = &im->files, .opset = im->opset, .node = node};
    TN_EACH (input, node->input)
        TN_PUSH(cx, call.inputs, (tn_onnx_port){.value = *input ? value_of(im, *input) : NULL});
    TN_EACH (output, node->output)
        TN_PUSH(cx, call.outputs, (tn_onnx_port){.used = *output && definition_of(im, *output)->used});
    enter_node(im, node);
    tn_onnx_convert(&call, tn_map_get(&im->converters, node));
    for (int i = 0; i < call.outputs.count; i++)
        if (call.outputs.at[i].used) definition_of(im, node->output.at[i])->value = call.outputs.at[i].value;
}

/* The producer of the next input that has no value yet, or NULL. */
static task *next_dependency(importer *im, task *waiting) {
    for (tn_pb_strings inputs = waiting->node->input; waiting->inputs_ready < inputs.count; waiting->inputs_ready++) {
        const char *name = inputs.at[waiting->inputs_ready];
        task *producer = name ? definition_of(im, name)->producer : NULL;
        if (!producer || producer->state == CONVERTED) continue;
        if (producer->state == UNSEEN) return producer;
        enter_node(im, waiting->node);
        tn_fail(im->cx, "the graph has a cycle: its input '%s' depends on its output", name);
    }
    return NULL;
}

/* In the file's order where that is topological. The stack is explicit, as a chain may be as long as the model. */
static void convert_nodes(importer *im, task *tasks, int count) {
    TN_ARRAY(task *) stack = {0};
    for (int i = 0; i < count; i++) {
        if (tasks[i].state == UNSEEN) TN_PUSH(im->cx, stack, &tasks[i]);
        while (stack.count) {
            task *top = stack.at[stack.count - 1];
            top->state = WAITING;
            task *dependency = next_dependency(im, top);
            if (dependency) {
                TN_PUSH(im->cx, stack, dependency);
                continue;
            }
            convert_node(im, top->node);
            top->state = CONVERTED;
            stack.count--;
        }
    }
}

static tn_node finish_function(importer *im, const tn_onnx_graph *graph, tn_nodes params) {
    tn_ctx *cx = im->cx;
    tn_nodes input_names = {0}, output_names = {0}, results = {0};
    TN_EACH (param, params) TN_PUSH(cx, input_names, tn_string(cx, (*param)->name));
    TN_EACH (output, graph->output) {
        TN_PUSH(cx, output_names, tn_string(cx, output->name));
        TN_PUSH(cx, results, value_of(im, output->name));
    }
    tn_node attrs = TN_LIST_OF(cx, tn_attr(cx, "input_names", tn_list(cx, input_names.at, input_names.count)),
                               tn_attr(cx, "output_names", tn_list(cx, output_names.at, output_names.count)));
    return tn_graph_finish(&im->graph, "main", tn_list(cx, params.at, params.count), attrs,
                           tn_list(cx, results.at, results.count));
}

tn_node tn_import_onnx(tn_ctx *cx, const tn_onnx_source *source) {
    const tn_onnx_model *model = tn_onnx_read(cx, source);
    const tn_onnx_graph *graph = model->graph;
    importer im = {.cx = cx, .graph = {.cx = cx}, .files = {.model_path = source->path}};
    im.converters = tn_onnx_find_converters(cx, graph);
    im.opset = standard_opset(cx, model);
    if (graph->sparse_initializer.data) tn_fail(cx, "the model has sparse initializers, which are not supported");
    if (!graph->output.count) tn_fail(cx, "the model has no outputs");

    tn_nodes params = tn_onnx_params(cx, graph, source);
    task *tasks = define_names(&im, graph, params);
    mark_used_names(&im, graph);
    const char *where = cx->where;
    convert_nodes(&im, tasks, graph->node.count);
    cx->where = where;
    tn_node function = finish_function(&im, graph, params);
    return tn_module(cx, &function, 1);
}
