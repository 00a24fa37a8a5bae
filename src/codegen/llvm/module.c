/* Whole programs: the kernels, the entry point, and what the runtime is told about them. */
#include "codegen/llvm/emitter.h"

#include "arith/format.h"

static void write_kernel(tn_llvm_module *module, tn_node func) {
    tn_llvm_function f = tn_llvm_begin(module, tn_llvm_kernel_name(module->cx, func->name));
    f.has_views = tn_collect(module->cx, func, TN_VIEW).count > 0;
    const char *params = tn_llvm_params(&f, tn_func_params(func)->at, tn_func_params(func)->count);
    tn_llvm_stmt(&f, tn_func_body(func));
    tn_llvm_end(&f, "internal", params);
}

static const char *array_element(tn_llvm_function *f, const char *type, const char *array, int index) {
    return tn_llvm_value(f, "getelementptr %s, ptr %s, i64 %d", type, array, index);
}

static void write_entry(tn_llvm_module *module, tn_node host, tn_nodes sizes) {
    tn_llvm_function f = tn_llvm_begin(module, "tenon_entry");
    tn_node params = tn_func_params(host);
    for (int i = 0; i < params->count; i++)
        tn_llvm_define(&f, params->at[i],
                       tn_llvm_value(&f, "load ptr, ptr %s", array_element(&f, "ptr", "%inputs", i)));
    for (int i = 0; i < sizes.count; i++)
        tn_llvm_define(&f, sizes.at[i], tn_llvm_value(&f, "load i64, ptr %s", array_element(&f, "i64", "%sizes", i)));
    tn_llvm_stmt(&f, tn_func_body(host));
    tn_llvm_end(&f, "hidden", "ptr %call, ptr %inputs, ptr %sizes");
}

static const tn_tensor_info *describe_tensors(tn_ctx *cx, const tn_node *buffers, tn_node names, tn_nodes sizes) {
    tn_tensor_info *infos = TN_NEW(cx, tn_tensor_info, (size_t)names->count);
    for (int i = 0; i < names->count; i++) {
        tn_node type = buffers[i]->type;
        tn_extent_info *shape = TN_NEW(cx, tn_extent_info, (size_t)type->count);
        for (int axis = 0; axis < type->count; axis++) {
            tn_node extent = type->at[axis];
            shape[axis] = (tn_extent_info){extent->kind == TN_INT ? extent->imm.i : -1,
                                           tn_position(sizes.at, sizes.count, extent), tn_format_extent(cx, extent)};
        }
        infos[i] = (tn_tensor_info){names->at[i]->name, type->dtype.code, type->dtype.bits, type->count, shape};
    }
    return infos;
}

static tn_model_info describe(const tn_llvm_module *module, tn_node host, tn_nodes sizes) {
    tn_ctx *cx = module->cx;
    tn_node inputs = tn_find_attr(host, "input_names"), outputs = tn_find_attr(host, "output_names");
    const char **size_names = TN_NEW(cx, const char *, (size_t)sizes.count);
    for (int i = 0; i < sizes.count; i++) size_names[i] = sizes.at[i]->name;
    tn_node *results = TN_NEW(cx, tn_node, (size_t)outputs->count);
    tn_nodes declared = tn_collect(cx, host, TN_OUTPUT);
    TN_EACH (output, declared) results[(*output)->imm.i] = tn_var_of(*output);
    tn_node workspace = tn_int(cx, 0);
    tn_nodes allocations = tn_collect(cx, host, TN_ALLOC);
    TN_EACH (allocation, allocations)
        if ((*allocation)->imm.i == TN_GLOBAL)
            workspace = tn_add(cx, workspace, tn_byte_count(cx, tn_var_of(*allocation)->type));
    return (tn_model_info){
        .target = module->target->name,
        .features = module->target->features,
        .input_count = inputs->count,
        .output_count = outputs->count,
        .size_count = sizes.count,
        .step_count = module->steps.count,
        .inputs = describe_tensors(cx, tn_func_params(host)->at, inputs, sizes),
        .outputs = describe_tensors(cx, results, outputs, sizes),
        .size_names = size_names,
        .steps = module->steps.at,
        .weight_bytes = (int64_t)module->weight_bytes,
        .workspace_bytes = tn_format_extent(cx, tn_simplify(cx, workspace)),
    };
}

tn_program tn_generate_llvm(tn_ctx *cx, tn_node module, const tn_target *target) {
    tn_llvm_module m = {.cx = cx, .target = target, .module = module};
    tn_node host = tn_find_function(module, "main");
    tn_size_sources sources = tn_implicit_sizes(cx, host);
    tn_nodes sizes = {0};
    TN_EACH (source, sources) TN_PUSH(cx, sizes, source->size);
    TN_EACH (func, *module)
        if (*func != host) write_kernel(&m, *func);
    write_entry(&m, host, sizes);
    /* LLVM would split each such dot product in two for its latency, which a tile hides anyway. */
    const char *tuning = target->has_byte_dot ? ",+fast-dpwssd" : "";
    int vector_bits = 8 * target->vector_bytes;
    tn_append(cx, &m.functions,
              "@tenon_weights = external hidden constant i8\n%s\n"
              "attributes #0 = { nounwind noinline \"target-cpu\"=\"x86-64\" \"tune-cpu\"=\"%s\" "
              "\"target-features\"=\"%s%s\" \"prefer-vector-width\"=\"%d\" \"min-legal-vector-width\"=\"%d\" }\n"
              "!0 = !{!\"branch_weights\", i32 1000000, i32 1}\n",
              tn_text_chars(&m.globals), target->cpu, target->features, tuning, vector_bits, vector_bits);
    return (tn_program){m.functions.chars, target->triple, describe(&m, host, sizes), m.weights.at, m.weights.count};
}
