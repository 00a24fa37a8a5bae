#include "graph/functions.h"

#include "base/text.h"

static tn_nodes *bucket_of(tn_ctx *cx, tn_function_set *set, tn_node func) {
    tn_node key = tn_int(cx, (int64_t)func->hash);
    tn_nodes *bucket = tn_map_get(&set->by_hash, key);
    if (!bucket) tn_map_put(cx, &set->by_hash, key, bucket = TN_NEW(cx, tn_nodes, 1));
    return bucket;
}

static const char *unused_name(tn_ctx *cx, tn_function_set *set, const char *wanted) {
    wanted = tn_intern(cx, wanted);
    int *uses = tn_map_get(&set->name_uses, wanted);
    if (uses) return unused_name(cx, set, tn_format(cx, "%s_%d", wanted, ++*uses));
    tn_map_put(cx, &set->name_uses, wanted, TN_NEW(cx, int, 1));
    return wanted;
}

tn_node tn_add_function(tn_ctx *cx, tn_function_set *set, tn_node func, const char *name) {
    tn_nodes *bucket = bucket_of(cx, set, func);
    TN_EACH (earlier, *bucket)
        if (tn_equal(cx, *earlier, func)) return *earlier;
    func =
        tn_tensor_func(cx, unused_name(cx, set, name), tn_func_params(func), tn_func_attrs(func), tn_func_body(func));
    TN_PUSH(cx, *bucket, func);
    TN_PUSH(cx, set->all, func);
    return func;
}

void tn_bind_kernel_call(tn_ctx *cx, tn_nodes *body, tn_node var, tn_node callee, tn_nodes args, const char *origin) {
    tn_nodes children = {0};
    TN_PUSH(cx, children, tn_string(cx, callee->name));
    TN_EACH (arg, args) TN_PUSH(cx, children, *arg);
    tn_node header = TN_HEADER(.kind = TN_CALL_TIR, .dtype = var->dtype, .type = var->type);
    TN_PUSH(cx, *body, tn_binding(cx, var, tn_make(cx, header, children.at, children.count), origin));
}

tn_map tn_functions_by_name(tn_ctx *cx, tn_node module) {
    tn_map functions = {0};
    TN_EACH (func, *module) tn_map_put(cx, &functions, (*func)->name, *func);
    return functions;
}

tn_node tn_finish_module(tn_ctx *cx, tn_nodes functions, tn_node main, tn_node suite) {
    tn_nodes statements = tn_all_statements(cx, tn_suite_body(suite)), kept = {0};
    tn_map called = {0};
    TN_EACH (statement, statements)
        if ((*statement)->kind == TN_BINDING)
            tn_map_put(cx, &called, tn_callee(tn_value_of(*statement))->name, *statement);
    TN_EACH (func, functions)
        if (tn_map_get(&called, (*func)->name)) TN_PUSH(cx, kept, *func);
    TN_PUSH(cx, kept,
            tn_graph_func(cx, main->name, tn_func_params(main), tn_func_attrs(main), tn_suite_body(suite),
                          tn_suite_results(suite)));
    return tn_module(cx, kept.at, kept.count);
}
