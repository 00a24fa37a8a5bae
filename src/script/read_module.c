/* Reading modules, and the signatures and attributes of their functions. */
#include "script/script.h"

#include <string.h>

#include "ir/verify.h"
#include "script/reader.h"

/* Builtins */

static tn_value read_decorator(tn_reader *r, const tn_builtin_call *call) {
    const tn_value *name = &call->at[call->count - 1];
    bool is_named = call->variant != TN_IN_MODULE && tn_is_given(name);
    return (tn_value){
        .kind = TN_VALUE_CONTEXT, .variant = call->variant, .text = is_named ? tn_as_string(r, name) : NULL};
}

static tn_value read_size(tn_reader *r, const tn_builtin_call *call) {
    return tn_node_value(r, tn_size_var(r->cx, tn_as_string(r, &call->at[0])));
}

static tn_node as_attribute(tn_reader *r, const tn_value *value, int depth) {
    if (value->kind == TN_VALUE_STRING) return tn_string(r->cx, value->text);
    if (tn_holds(value, TN_CONSTANT)) return value->node;
    if (value->kind != TN_VALUE_LIST) return tn_as_expr(r, value, TN_VOID);
    if (depth > TN_MAX_RANK) tn_refuse(r, value, "an attribute's lists are nested more than %d deep", TN_MAX_RANK);
    tn_nodes items = {0};
    TN_EACH (item, *value) TN_PUSH(r->cx, items, as_attribute(r, item, depth + 1));
    return tn_list(r->cx, items.at, items.count);
}

static tn_value read_attributes(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, (tn_context)call->variant);
    const tn_value *attrs = tn_as_kind(r, &call->at[0], TN_VALUE_DICT);
    for (int i = 0; i < attrs->count; i += 2) {
        const char *key = tn_as_string(r, &attrs->at[i]);
        TN_PUSH(r->cx, r->function.attrs, tn_attr(r->cx, key, as_attribute(r, &attrs->at[i + 1], 1)));
    }
    return (tn_value){0};
}

/* The decorators' flags say nothing that the IR records. */
const tn_builtin tn_module_builtins[] = {
    {"I.ir_module", "check_well_formed?", read_decorator, TN_IN_MODULE},
    {"T.prim_func", "private? s_tir? check_well_formed? name?", read_decorator, TN_IN_TENSOR_FUNC},
    {"R.function", "private? pure? check_well_formed? name?", read_decorator, TN_IN_GRAPH_FUNC},
    {"T.func_attr", "attrs", read_attributes, TN_IN_TENSOR_FUNC},
    {"R.func_attr", "attrs", read_attributes, TN_IN_GRAPH_FUNC},
    {"TypeVar", "name", read_size, 0},
    {0},
};

/* Functions */

static tn_value decorator_of(tn_reader *r, tn_syntax definition) {
    bool is_class = definition->kind == TN_PY_CLASS;
    const char *wanted = is_class ? "@I.ir_module" : "@T.prim_func or @R.function";
    tn_syntax syntax = definition->at[0];
    if (!syntax) tn_refuse(r, definition, "'%s' needs the decorator %s", definition->text, wanted);
    tn_value decorator = tn_read_value(r, syntax);
    if (decorator.kind == TN_VALUE_PATH) { /* a bare decorator is a call with no arguments */
        struct tn_syntax_data call = {.kind = TN_PY_CALL, .position = syntax->position};
        decorator = tn_read_call(r, &decorator, &call);
    }
    if (decorator.kind != TN_VALUE_CONTEXT || decorator.variant > TN_IN_GRAPH_FUNC ||
        is_class != (decorator.variant == TN_IN_MODULE))
        tn_refuse(r, syntax, "expected %s", wanted);
    return decorator;
}

static void note_let_names(tn_reader *r, tn_syntax syntax) {
    for (int i = 0; syntax && i < syntax->count; i++) {
        if (syntax->kind == TN_PY_DICT && i % 2 == 0 && syntax->at[i]->kind == TN_PY_NAME)
            tn_map_put(r->cx, &r->function.let_names, syntax->at[i]->text, syntax);
        note_let_names(r, syntax->at[i]);
    }
}

/* A parameter that has a size's name gives that size its value. */
static tn_node scalar_parameter(tn_reader *r, tn_syntax param, tn_dtype type) {
    const tn_value *known = tn_look_up(r, param->text);
    if (!known || !tn_holds(known, TN_VAR) || !known->node->extent) return tn_var(r->cx, param->text, type);
    if (!tn_dtype_equal(type, TN_I64)) tn_refuse(r, param, "'%s' is a size, so its type must be T.int64", param->text);
    return known->node;
}

static void read_parameter(tn_reader *r, tn_syntax param) {
    tn_value type = tn_read_value(r, param->at[0]), value;
    bool is_kernel = r->function.kind == TN_IN_TENSOR_FUNC;
    if (is_kernel && type.kind == TN_VALUE_PATH && strcmp(type.text, "T.handle") == 0)
        value = (tn_value){.kind = TN_VALUE_HANDLE, .variant = r->function.params.count};
    else if (tn_holds(&type, TN_TENSOR_TYPE))
        value = tn_node_value(r, tn_tensor_var(r->cx, param->text, type.node));
    else if (type.kind == TN_VALUE_PATH && type.text[0] == 'T')
        value = tn_node_value(r, scalar_parameter(r, param, tn_as_dtype(r, &type)));
    else
        tn_refuse(r, &type, "a parameter must be a scalar, or a tensor with a shape and a dtype");
    TN_PUSH(r->cx, r->function.params, value.kind == TN_VALUE_NODE ? value.node : NULL);
    tn_name_value(r, r->scope, param->text, value);
}

static void read_signature(tn_reader *r, tn_syntax def) {
    tn_map seen = {0};
    TN_EACH (size, *def->at[1])
        tn_name_value(r, r->scope, (*size)->text, tn_node_value(r, tn_size_var(r->cx, (*size)->text)));
    TN_EACH (param, *def->at[2]) {
        if (tn_map_get(&seen, (*param)->text)) tn_refuse(r, *param, "two parameters are named '%s'", (*param)->text);
        tn_map_put(r->cx, &seen, (*param)->text, *param);
        read_parameter(r, *param);
    }
}

static tn_node read_function(tn_reader *r, tn_syntax def) {
    tn_ctx *cx = r->cx;
    tn_function_state outside = r->function, *f = &r->function;
    tn_context kind = (tn_context)decorator_of(r, def).variant;
    bool is_graph = kind == TN_IN_GRAPH_FUNC;
    tn_name_scope scope;
    tn_open_scope(r, &scope);
    *f = (tn_function_state){.kind = kind, .scope = &scope, .bare_type = is_graph ? TN_I64 : TN_I32, .graph.cx = cx};
    note_let_names(r, def->at[4]);
    read_signature(r, def);
    if (!is_graph && def->at[3] && tn_read_value(r, def->at[3]).kind != TN_VALUE_NONE)
        tn_refuse(r, def->at[3], "a tensor function cannot return a value");
    tn_node last = is_graph ? tn_read_graph(r, def) : tn_read_statements(r, def->at[4], NULL);
    for (int i = 0; i < f->params.count; i++)
        if (!f->params.at[i]) tn_refuse(r, def->at[2]->at[i], "no T.match_buffer gives this handle a shape");

    const char *name = tn_map_get(&r->function_names, def->text);
    tn_node params = tn_list(cx, f->params.at, f->params.count), attrs = tn_list(cx, f->attrs.at, f->attrs.count);
    tn_node body = tn_list(cx, f->graph.body.at, f->graph.body.count);
    tn_close_scope(r);
    *f = outside;
    return is_graph ? tn_graph_func(cx, name, params, attrs, body, last)
                    : tn_tensor_func(cx, name, params, attrs, last);
}

/* Modules */

typedef struct {
    tn_reader reader;
    tn_nodes functions;
    bool has_class;
    tn_node module;
} file;

static void declare_function(tn_reader *r, tn_syntax def) {
    const char *name = decorator_of(r, def).text;
    if (tn_map_get(&r->function_names, def->text)) tn_refuse(r, def, "two functions are named '%s'", def->text);
    tn_map_put(r->cx, &r->function_names, def->text, name ? name : def->text);
}

static void read_class(file *f, tn_syntax definition);

static void read_statement(file *f, tn_syntax statement, bool in_class) {
    tn_reader *r = &f->reader;
    if (statement->kind == TN_PY_DEF) {
        if (!in_class) declare_function(r, statement);
        tn_node func = read_function(r, statement);
        TN_PUSH(r->cx, f->functions, func);
    } else if (statement->kind == TN_PY_CLASS) {
        read_class(f, statement);
    } else if (statement->kind == TN_PY_IMPORT) {
        tn_name_value(r, r->scope, statement->text, tn_path_value(r, statement->at[0]->text));
    } else if (statement->kind == TN_PY_ASSIGN) {
        tn_value value = tn_read_assigned(r, statement);
        tn_name_target(r, statement->at[0], &value);
    } else {
        tn_read_effect(r, statement);
    }
}

/* Functions may call those after them. */
static void read_class(file *f, tn_syntax definition) {
    tn_reader *r = &f->reader;
    decorator_of(r, definition);
    if (f->has_class) tn_refuse(r, definition, "a text may define only one module");
    f->has_class = true;
    tn_name_value(r, r->scope, definition->text, tn_path_value(r, "Module"));
    TN_EACH (statement, *definition->at[1])
        if ((*statement)->kind == TN_PY_DEF) declare_function(r, *statement);
    TN_EACH (statement, *definition->at[1]) read_statement(f, *statement, true);
}

static void name_builtins(tn_reader *r) {
    static const char *const paths[] = {"I", "T", "R", "tvm", "tenon", "TypeVar", "range", "float"};
    tn_ctx *cx = r->cx;
    for (int i = 0; i < TN_COUNT(paths); i++)
        tn_name_value(r, r->scope, tn_intern(cx, paths[i]), tn_path_value(r, paths[i]));
    tn_name_value(r, r->scope, tn_intern(cx, "None"), (tn_value){0});
    tn_name_value(r, r->scope, tn_intern(cx, "True"), tn_node_value(r, tn_bool(cx, true)));
    tn_name_value(r, r->scope, tn_intern(cx, "False"), tn_node_value(r, tn_bool(cx, false)));
}

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static void read_file(tn_ctx *cx, void *state) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    file *f = state;
    tn_reader *r = &f->reader;
    cx->where = NULL;
    if (starts_with(r->source.text, "\xff\xfe") || starts_with(r->source.text, "\xfe\xff"))
        tn_fail(cx, "the text is in UTF-16; save it as UTF-8");
    if (starts_with(r->source.text, byte_order_mark)) r->source.text += strlen(byte_order_mark);
    r->scope = TN_NEW(cx, tn_name_scope, 1);
    name_builtins(r);
    tn_syntax statements = tn_parse_file_syntax(cx, &r->source);
    TN_EACH (statement, *statements) read_statement(f, *statement, false);

    r->source.position = NULL;
    if (!f->has_class && !f->functions.count) tn_fail(cx, "the text defines no module and no function");
    f->module = tn_module(cx, f->functions.at, f->functions.count);
    tn_verify(cx, f->module);
}

tn_node tn_parse(tn_ctx *cx, const char *path, const char *text) {
    file f = {.reader = {.cx = cx, .source = {.path = path, .text = text}, .function.bare_type = TN_I64}};
    if (!tn_try(cx, read_file, &f)) tn_rethrow_located(cx, &f.reader.source);
    return f.module;
}
