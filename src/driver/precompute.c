#include "driver/precompute.h"

#include "codegen/llvm/llvm.h"
#include "driver/pipeline.h"
#include "graph/functions.h"
#include "graph/plan.h"
#include "link/link.h"

/* The constant part as a graph of its own. It takes the weights as inputs, so that they are read where they lie. */
typedef struct {
    tn_ctx *cx;
    tn_map constants, param_of;
    tn_nodes weights, params, body, results;
} constant_part;

static tn_node weight_as_param(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    constant_part *part = rewriter->state;
    if (node->kind != TN_CONSTANT) return tn_rewrite_children(rewriter, node);
    if (!tn_map_get(&part->param_of, node)) {
        TN_PUSH(cx, part->weights, node);
        TN_PUSH(cx, part->params, tn_tensor_var(cx, "weight", node->type));
        tn_map_put(cx, &part->param_of, node, part->params.at[part->params.count - 1]);
    }
    return tn_map_get(&part->param_of, node);
}

static tn_node names_of(tn_ctx *cx, tn_nodes vars) {
    tn_nodes names = {0};
    TN_EACH (var, vars) TN_PUSH(cx, names, tn_string(cx, (*var)->name));
    return tn_list(cx, names.at, names.count);
}

static tn_node with_main(tn_ctx *cx, tn_node module, tn_node main, tn_node suite) {
    return tn_finish_module(cx, (tn_nodes){(tn_node *)module->at, module->count, 0}, main, suite);
}

static tn_program compile_part(tn_ctx *cx, tn_node module, const constant_part *part) {
    tn_node attrs = TN_LIST_OF(cx, tn_attr(cx, "input_names", names_of(cx, part->params)),
                               tn_attr(cx, "output_names", names_of(cx, part->results)));
    tn_node results = tn_list(cx, part->results.at, part->results.count);
    tn_node main = tn_graph_func(cx, "main", tn_list(cx, part->params.at, part->params.count), attrs,
                                 tn_list(cx, NULL, 0), results);
    tn_target host = tn_find_target(cx, "native");
    module = with_main(cx, module, main, tn_suite(cx, tn_list(cx, part->body.at, part->body.count), results));
    return tn_generate_llvm(cx, tn_run_passes(cx, module, &host, TN_STAGE_TENSOR, TN_STAGE_LOWERED), &host);
}

/* A weight in a mapped file may be unaligned, which generated code does not mind. Describing each as a row of bytes
 * keeps the runtime from making an aligned copy. */
static const tenon_tensor *pass_as_bytes(tn_ctx *cx, tn_program *program, tn_nodes weights) {
    tenon_tensor_info *infos = TN_NEW(cx, tenon_tensor_info, (size_t)weights.count);
    tenon_tensor *tensors = TN_NEW(cx, tenon_tensor, (size_t)weights.count);
    for (int i = 0; i < weights.count; i++) {
        tenon_extent_info *extent = TN_NEW(cx, tenon_extent_info, 1);
        *extent = (tenon_extent_info){(int64_t)tn_constant_size(weights.at[i]), -1, "bytes"};
        infos[i] = (tenon_tensor_info){"weight", TENON_UINT, 8, 1, extent};
        tensors[i] = (tenon_tensor){
            (void *)weights.at[i]->imm.p, {TENON_CPU, 0}, 1, {TENON_UINT, 8, 1}, .shape = &extent->value};
    }
    program->info.inputs = infos;
    return tensors;
}

static void free_tensor(void *resource) {
    tenon_managed_tensor *tensor = resource;
    tensor->deleter(tensor);
}

static const tn_node *evaluate(tn_ctx *cx, tn_node module, const constant_part *part) {
    int count = part->results.count;
    tn_program program = compile_part(cx, module, part);
    const tenon_tensor *inputs = pass_as_bytes(cx, &program, part->weights);
    tenon_managed_tensor **outputs = TN_NEW(cx, tenon_managed_tensor *, (size_t)count);
    tenon_model *model = tn_jit(cx, &program);
    tenon_status status = tenon_run(model, inputs, part->weights.count, outputs, count);
    tenon_free(model);
    if (status != TENON_OK) tn_fail(cx, "cannot compute the model's constants: %s", tenon_last_error());
    for (int i = 0; i < count; i++) tn_defer(cx, free_tensor, outputs[i]);
    tn_node *values = TN_NEW(cx, tn_node, (size_t)count);
    for (int i = 0; i < count; i++) values[i] = tn_constant(cx, part->results.at[i]->type, outputs[i]->dl_tensor.data);
    return values;
}

/* Moves the constant bindings to the constant part, and returns the rest. */
static tn_node split_suite(void *state, tn_node suite) {
    constant_part *part = state;
    tn_ctx *cx = part->cx;
    tn_nodes rest = {0};
    TN_EACH (each, *tn_suite_body(suite)) {
        tn_node statement = tn_is_control(*each) ? tn_map_suites(cx, *each, split_suite, part) : *each;
        bool constant = statement->kind == TN_BINDING && tn_map_get(&part->constants, tn_var_of(statement));
        if (constant) statement = tn_rewrite(cx, statement, weight_as_param, part);
        TN_PUSH(cx, *(constant ? &part->body : &rest), statement);
    }
    return tn_suite(cx, tn_list(cx, rest.at, rest.count), tn_suite_results(suite));
}

tn_node tn_precompute_constants(tn_ctx *cx, tn_node module) {
    tn_node main = tn_find_function(module, "main");
    constant_part part = {.cx = cx, .constants = tn_constant_bindings(cx, main)};
    tn_node rest = split_suite(&part, tn_suite_of(cx, main));
    tn_nodes used = tn_collect(cx, rest, TN_VAR);
    TN_EACH (var, used)
        if (tn_map_get(&part.constants, *var)) TN_PUSH(cx, part.results, *var);
    if (part.results.count)
        rest = tn_substitute(cx, rest, part.results.at, evaluate(cx, module, &part), part.results.count);
    return with_main(cx, module, main, rest);
}
