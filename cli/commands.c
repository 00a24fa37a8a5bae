#include "cli/commands.h"

#include "cli/arrays.h"
#include "cli/print.h"
#include "driver/inspect.h"
#include "driver/judge.h"
#include "driver/tensors.h"

void cli_compile(tn_ctx *cx, const cli_options *options) {
    if (options->emit)
        fputs(tn_emit_stage(cx, &options->request, options->emit), stdout);
    else
        tn_compile_library(cx, &options->request, options->output);
}

void cli_run(tn_ctx *cx, const cli_options *options) {
    if (options->output) {
        tn_protect_input(cx, options->request.path, options->output);
        tn_protect_input(cx, options->inputs, options->output);
    }
    tenon_model *model = tn_load_model(cx, &options->request);
    tn_check_status(cx, tenon_set_threads(model, options->threads));
    const tenon_model_info *info = tenon_info(model);
    if (!options->inputs && info->input_count)
        tn_fail(cx, "give the inputs with --inputs FILE.npz; the model is %s", tn_describe_signature(cx, info));
    const tenon_tensor *inputs = options->inputs ? cli_read_inputs(cx, info, options->inputs) : NULL;
    const tenon_tensor *outputs = tn_run_model(cx, model, inputs, info->input_count);
    if (options->output)
        cli_write_outputs(cx, info, outputs, options->output);
    else
        for (int i = 0; i < info->output_count; i++)
            cli_print(cx, "%s: %s\n", info->outputs[i].name, cli_preview(cx, &outputs[i]));
}

static json_t *tensors_as_json(tn_ctx *cx, const tenon_tensor_info *tensors, int count) {
    json_t *list = json_array();
    for (const tenon_tensor_info *tensor = tensors; tensor < tensors + count; tensor++) {
        json_t *shape = json_array();
        for (const tenon_extent_info *extent = tensor->shape; extent < tensor->shape + tensor->rank; extent++)
            shape =
                cli_json_append(shape, extent->value >= 0 ? json_integer(extent->value) : json_string(extent->text));
        list = cli_json_append(list, json_pack("{s:s, s:s, s:o}", "name", tensor->name, "dtype",
                                               tn_dtype_name(cx, tn_declared_dtype(tensor)), "shape", shape));
    }
    return list;
}

static json_t *inspection_as_json(tn_ctx *cx, const tn_inspection *inspection) {
    json_t *operators = json_array();
    TN_EACH (use, inspection->operators)
        operators = cli_json_append(operators, json_pack("{s:s, s:i, s:b}", "name", use->name, "count", use->count,
                                                         "supported", use->supported));
    const tenon_model_info *info = inspection->info;
    if (!info) return json_pack("{s:o}", "operators", operators);
    /* clang-format off */
    return json_pack("{s:o, s:o, s:s, s:s, s:I, s:s, s:i, s:o}",
                     "inputs", tensors_as_json(cx, info->inputs, info->input_count),
                     "outputs", tensors_as_json(cx, info->outputs, info->output_count),
                     "target", info->target,
                     "features", info->features,
                     "weight_bytes", (json_int_t)info->weight_bytes,
                     "workspace_bytes", info->workspace_bytes,
                     "kernel_calls", info->step_count,
                     "operators", operators);
    /* clang-format on */
}

void cli_inspect(tn_ctx *cx, const cli_options *options) {
    tn_inspection inspection = tn_inspect(cx, &options->request);
    if (options->json)
        cli_print_json(cx, inspection_as_json(cx, &inspection));
    else
        cli_print(cx, "%s", tn_describe_inspection(cx, &inspection));
    if (!inspection.info) tn_rethrow(cx);
}

void cli_verify(tn_ctx *cx, const cli_options *options) {
    const tenon_request *request = &options->request;
    tn_target target = tn_requested_target(cx, request);
    tn_node module = tn_import(cx, request);
    tenon_model *model = tn_load_module(cx, module, &target);
    tn_check_status(cx, tenon_set_threads(model, options->threads));
    const tenon_model_info *info = tenon_info(model);
    const tenon_tensor *inputs = options->inputs ? cli_read_inputs(cx, info, options->inputs)
                                                 : tn_seeded_inputs(cx, info, request, TN_JUDGE_EXTENT);
    tn_verdict verdict = tn_judge(cx, module, &target, model, inputs, info->input_count);
    cli_print(cx, "%s", verdict.report);
    if (!verdict.agree)
        tn_fail(cx, "compiled code and %s disagree",
                target.precision == TN_PRECISION_F32 ? "the interpreter" : "that in f32");
}
