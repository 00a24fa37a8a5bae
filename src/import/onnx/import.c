/* A model's graph as the function "main". */
#include "import/onnx/inputs.h"
#include "import/onnx/scope.h"

static void check_declaration(tn_ctx *cx, void *input) {
    const tn_onnx_value_info *info = input;
    cx->where = tn_format(cx, "input '%s'", info->name);
    tn_onnx_declared(cx, info->type);
}

/* The graph with only the inputs that the caller gives, less those that are complained of here. */
static tn_onnx_graph with_usable_inputs(tn_onnx_scope *scope, const tn_onnx_graph *graph) {
    tn_ctx *cx = scope->cx;
    const char *where = cx->where;
    tn_onnx_graph usable = {0};
    tn_map initialized = tn_onnx_initialized(cx, graph);
    TN_EACH (info, graph->input) {
        if (tn_map_get(&initialized, info->name)) continue;
        if (tn_try(cx, check_declaration, info)) {
            TN_PUSH(cx, usable.input, *info);
        } else {
            tn_onnx_complain(scope);
            tn_onnx_define(scope, info->name, NULL);
        }
        cx->where = where;
    }
    return usable;
}

typedef struct {
    const tn_onnx_source *source;
    const tn_onnx_model *model;
    tn_onnx_importer importer;
    tn_node function;
} import;

static void convert_model(tn_ctx *cx, void *state) {
    import *job = state;
    const tn_onnx_graph *graph = job->model->graph;
    tn_onnx_scope scope = {cx, &job->importer, .opset = tn_onnx_standard_opset(cx, job->model->opset_import, 0)};
    tn_onnx_call call = {.cx = cx, .graph = &job->importer.graph};
    tn_onnx_boundary params = {0}, results = {0};
    if (!graph->output.count) tn_fail(cx, "the model has no outputs");

    tn_onnx_graph usable = with_usable_inputs(&scope, graph);
    tn_nodes inputs = tn_onnx_inputs(cx, &usable, scope.failed ? &(tn_onnx_source){0} : job->source);
    TN_EACH (input, inputs) {
        tn_onnx_define(&scope, (*input)->name, (*input)->at[0]);
        tn_onnx_add_to_boundary(&call, &params, (*input)->name, (*input)->at[0]);
    }
    tn_nodes outputs = tn_onnx_convert_graph(&scope, graph);
    for (int i = 0; i < outputs.count; i++)
        tn_onnx_add_to_boundary(&call, &results, graph->output.at[i].name, outputs.at[i]);

    tn_node names = TN_LIST_OF(cx, tn_attr(cx, "input_names", tn_list(cx, params.names.at, params.names.count)),
                               tn_attr(cx, "output_names", tn_list(cx, results.names.at, results.names.count)));
    job->function = tn_graph_finish(call.graph, "main", tn_list(cx, params.tensors.at, params.tensors.count), names,
                                    tn_list(cx, results.tensors.at, results.tensors.count));
}

tn_node tn_import_onnx(tn_ctx *cx, const tn_onnx_source *source) {
import job = {source, tn_onnx_read(cx, source), .importer = {.graph = {.cx = cx }, .files = {.model_path = source->path } } };
    job.importer.census = tn_onnx_take_census(cx, job.model);
    const char *missing = tn_onnx_describe_missing(cx, &job.importer.census);
    const char *others = tn_try(cx, convert_model, &job) ? NULL : cx->error;
    if (missing) tn_fail(cx, "%s%s%s", missing, others && *others ? "\n" : "", others ? others : "");
    if (others) tn_rethrow(cx);
    return tn_module(cx, &job.function, 1);
}
