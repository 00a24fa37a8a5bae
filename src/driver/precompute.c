#include "driver/precompute.h"

#include "codegen/llvm/llvm.h"
#include "driver/pipeline.h"
#include "graph/functions.h"
#include "graph/plan.h"
#include "link/link.h"

/* The constant part as a graph of its own. It takes the weights as inputs, so that they are read where they lie. */
typedef struct {
    tn_nodes weights, params, body, results;
    tn_map param_of;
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

/* The functions that `body` calls. */
static tn_nodes callees(tn_ctx *cx, tn_node module, tn_nodes body) {
    tn_map waiting = tn_functions_by_name(cx, module);
    tn_nodes called = {0};
    TN_EACH (binding, body) {
        const char *name = (*binding)->kind == TN_BINDING ? tn_callee(tn_value_of(*binding))->name : NULL;
        if (!name || !tn_map_get(&waiting, name)) continue;
        TN_PUSH(cx, called, tn_map_get(&waiting, name));
        tn_map_put(cx, &waiting, name, NULL);
    }
    return called;
}

static tn_program compile_part(tn_ctx *cx, tn_node module, const constant_part *part) {
    tn_node attrs = TN_LIST_OF(cx, tn_attr(cx, "input_names", names_of(cx, part->params)),
                               tn_attr(cx, "output_names", names_of(cx, part->results)));
    tn_node results = tn_list(cx, part->results.at, part->results.count);
    tn_node main = tn_graph_func(cx, "main", tn_list(cx, part->params.at, part->params.count), attrs,
                                 tn_list(cx, NULL, 0), results);
    tn_target host = tn_find_target(cx, "native");
    module = tn_finish_module(cx, callees(cx, module, part->body), main, part->body, results);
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

tn_node tn_precompute_constants(tn_ctx *cx, tn_node module) {
    tn_node main = tn_find_function(module, "main");
    tn_map constants = tn_constant_bindings(cx, main), wanted = {0};
    constant_part part = {0};
    tn_nodes rest = {0};
    TN_EACH (statement, *tn_func_body(main)) {
        bool binds = (*statement)->kind == TN_BINDING;
        if (binds && tn_map_get(&constants, tn_var_of(*statement))) {
            tn_node binding = tn_rewrite(cx, *statement, weight_as_param, &part);
            TN_PUSH(cx, part.body, binding);
            continue;
        }
        TN_PUSH(cx, rest, *statement);
        if (!binds) continue;
        TN_EACH (arg, *tn_value_of(*statement)) {
            if (!tn_map_get(&constants, *arg) || tn_map_get(&wanted, *arg)) continue;
            tn_map_put(cx, &wanted, *arg, *arg);
            TN_PUSH(cx, part.results, *arg);
        }
    }
    if (!part.results.count) return module;
    const tn_node *values = evaluate(cx, module, &part);
    tn_node body = tn_substitute(cx, tn_list(cx, rest.at, rest.count), part.results.at, values, part.results.count);
    for (int i = 0; i < rest.count; i++) rest.at[i] = body->at[i];
    return tn_finish_module(cx, callees(cx, module, rest), main, rest, tn_func_results(main));
}
