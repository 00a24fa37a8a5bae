/* The host function: the graph's conditions on sizes, one workspace, and a view and a call for each binding. */
#include "graph/functions.h"
#include "graph/memory.h"
#include "graph/plan.h"
#include "lower/lower.h"

static tn_node invocation(tn_ctx *cx, tn_node binding, tn_node callee) {
    tn_nodes children = {0};
    TN_EACH (child, *tn_value_of(binding)) TN_PUSH(cx, children, *child);
    TN_PUSH(cx, children, tn_var_of(binding));
    tn_size_sources sizes = tn_implicit_sizes(cx, callee);
    TN_EACH (source, sizes) {
        tn_node extent = tn_dim(children.at[source->param + 1], source->axis);
        TN_PUSH(cx, children, tn_cast(cx, source->size->dtype, extent));
    }
    return tn_make(cx, TN_HEADER(.kind = TN_INVOKE, .name = binding->name), children.at, children.count);
}

tn_node tn_build_host(tn_ctx *cx, tn_node module) {
    tn_node main = tn_find_function(module, "main");
    tn_map uncalled = tn_functions_by_name(cx, module), kernels = tn_functions_by_name(cx, module);
    tn_memory_plan plan = tn_plan_memory(cx, main);
    tn_node workspace =
        tn_tensor_var(cx, "workspace", tn_make(cx, TN_HEADER(.kind = TN_TENSOR_TYPE, .dtype = TN_U8), &plan.size, 1));
    tn_nodes functions = {0}, body = {0}, params = {0};
    TN_EACH (statement, *tn_func_body(main))
        if ((*statement)->kind == TN_ASSERT) TN_PUSH(cx, body, *statement);
    if (plan.offsets.count) TN_PUSH(cx, body, tn_alloc_buffer(cx, workspace, TN_GLOBAL));
    TN_EACH (binding, *tn_func_body(main)) {
        if ((*binding)->kind != TN_BINDING) continue;
        tn_node var = tn_var_of(*binding), offset = tn_map_get(&plan.offsets, var);
        const char *name = tn_callee(tn_value_of(*binding))->name;
        if (offset) {
            offset = tn_simplify(cx, tn_floor_div(cx, offset, tn_int(cx, tn_dtype_size(var->dtype))));
            TN_PUSH(cx, body, tn_view(cx, var, workspace, offset));
        }
        TN_PUSH(cx, body, invocation(cx, *binding, tn_map_get(&kernels, name)));
        if (tn_map_get(&uncalled, name)) TN_PUSH(cx, functions, tn_flatten_buffers(cx, tn_map_get(&kernels, name)));
        tn_map_put(cx, &uncalled, name, NULL);
    }
    TN_EACH (param, *tn_func_params(main)) TN_PUSH(cx, params, *param);
    TN_EACH (result, *tn_func_results(main)) TN_PUSH(cx, params, *result);
    TN_PUSH(cx, functions,
            tn_tensor_func(cx, main->name, tn_list(cx, params.at, params.count), tn_func_attrs(main),
                           tn_seq(cx, body.at, body.count)));
    return tn_module(cx, functions.at, functions.count);
}
