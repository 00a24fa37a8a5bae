#include "driver/script_model.h"

#include <string.h>

#include "base/os.h"
#include "base/text.h"
#include "ir/walk.h"
#include "script/script.h"

tn_node tn_replace_main(tn_ctx *cx, tn_node module, tn_node main) {
    int position = tn_position(module->at, module->count, tn_find_function(module, "main"));
    return tn_with_child(cx, module, position, main);
}

static void check_input(tn_ctx *cx, tn_node param) {
    if (!tn_is_tensor(param)) tn_fail(cx, "parameter '%s' of main must be a tensor", param->name);
    TN_EACH (extent, *param->type)
        if ((*extent)->kind != TN_INT && (*extent)->kind != TN_VAR)
            tn_fail(cx, "each extent of parameter '%s' of main must be a number or a size", param->name);
}

/* Adds the attribute `key` to `attrs`, or checks the one that main has against the length of `defaults`. */
static void supply_names(tn_ctx *cx, tn_node main, const char *key, tn_nodes defaults, tn_nodes *attrs) {
    tn_node given = tn_find_attr(main, key);
    if (!given) {
        TN_PUSH(cx, *attrs, tn_attr(cx, key, tn_list(cx, defaults.at, defaults.count)));
        return;
    }
    bool valid = given->kind == TN_LIST && given->count == defaults.count;
    for (int i = 0; valid && i < given->count; i++) valid = given->at[i]->kind == TN_STRING;
    if (!valid) tn_fail(cx, "attribute '%s' of main must be a list of strings, of length %d", key, defaults.count);
}

static tn_node with_names(tn_ctx *cx, tn_node main) {
    tn_nodes attrs = {0}, inputs = {0}, outputs = {0};
    TN_EACH (attr, *tn_func_attrs(main)) TN_PUSH(cx, attrs, *attr);
    TN_EACH (param, *tn_func_params(main)) TN_PUSH(cx, inputs, tn_string(cx, (*param)->name));
    for (int i = 0, count = tn_func_results(main)->count; i < count; i++)
        TN_PUSH(cx, outputs, tn_string(cx, count == 1 ? "output" : tn_format(cx, "output_%d", i)));
    supply_names(cx, main, "input_names", inputs, &attrs);
    supply_names(cx, main, "output_names", outputs, &attrs);
    return tn_graph_func(cx, "main", tn_func_params(main), tn_list(cx, attrs.at, attrs.count), tn_func_body(main),
                         tn_func_results(main));
}

tn_node tn_import_script(tn_ctx *cx, const char *path) {
    tn_bytes file = tn_map_file(cx, path);
    if (memchr(file.data, 0, file.size)) tn_fail(cx, "'%s' is not TVMScript: it holds a zero byte", path);
    tn_node module = tn_parse(cx, path, tn_copy_string(cx, file.data, file.size));
    tn_node main = tn_find_function(module, "main");
    cx->where = path;
    if (!main || main->kind != TN_GRAPH_FUNC) tn_fail(cx, "a model needs an @R.function called main");
    TN_EACH (param, *tn_func_params(main)) check_input(cx, *param);
    main = with_names(cx, main);
    cx->where = NULL;
    return tn_replace_main(cx, module, main);
}

tn_node tn_with_main_body(tn_ctx *cx, tn_node module, tn_node body, tn_nodes results) {
    tn_node main = tn_find_function(module, "main");
    tn_nodes attrs = {0}, names = {0};
    for (int i = 0; i < results.count; i++) TN_PUSH(cx, names, tn_string(cx, tn_format(cx, "value%d", i)));
    TN_PUSH(cx, attrs, tn_attr(cx, "output_names", tn_list(cx, names.at, names.count)));
    TN_EACH (attr, *tn_func_attrs(main))
        if ((*attr)->name != attrs.at[0]->name) TN_PUSH(cx, attrs, *attr);
    main = tn_graph_func(cx, "main", tn_func_params(main), tn_list(cx, attrs.at, attrs.count), body,
                         tn_list(cx, results.at, results.count));
    return tn_replace_main(cx, module, main);
}
