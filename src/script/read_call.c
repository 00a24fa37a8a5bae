/* Finding what a call names, and matching its arguments to that builtin's parameters. */
#include "script/reader.h"

#include <string.h>

enum { MAX_PARAMS = 12 };

tn_value *tn_read_arguments(tn_reader *r, tn_syntax call, const char *callee, const char *const *names, int count) {
    tn_value *slots = TN_NEW(r->cx, tn_value, (size_t)count);
    for (int i = 1; i < call->count; i++) {
        tn_syntax argument = call->at[i];
        int slot = i - 1;
        if (argument->kind == TN_PY_KEYWORD) {
            tn_value value = tn_read_value(r, argument->at[0]);
            for (slot = 0; slot < count && !(names && strcmp(names[slot], argument->text) == 0);) slot++;
            if (slot == count && !tn_is_given(&value)) continue; /* None asks for nothing */
            if (slot == count)
                tn_refuse(r, argument, "the argument '%s' of %s is not supported", argument->text, callee);
            if (slots[slot].position) tn_refuse(r, argument, "the argument '%s' is given twice", argument->text);
            slots[slot] = value;
            continue;
        }
        if (call->at[i - 1]->kind == TN_PY_KEYWORD) tn_refuse(r, argument, "an argument by position follows a keyword");
        if (slot >= count) tn_refuse(r, argument, "%s takes at most %d arguments", callee, count);
        slots[slot] = tn_read_value(r, argument);
    }
    for (int slot = 0; slot < count; slot++)
        if (!slots[slot].position) slots[slot].position = call->position;
    tn_point_at(r, call);
    return slots;
}

/* A builtin with its parameters split up. */
typedef struct {
    tn_builtin row;
    int count;
    const char *names[MAX_PARAMS];
    bool optional[MAX_PARAMS];
} builtin;

static tn_value call_builtin(tn_reader *r, const builtin *b, const char *name, tn_syntax syntax) {
    bool is_variadic = strcmp(b->row.params, "*") == 0;
    tn_builtin_call call = {name, syntax->position, b->row.variant, is_variadic ? syntax->count - 1 : b->count, NULL};
    call.at = tn_read_arguments(r, syntax, name, is_variadic ? NULL : b->names, call.count);
    for (int i = 0; !is_variadic && i < b->count; i++)
        if (!b->optional[i] && !tn_is_given(&call.at[i]))
            tn_refuse(r, syntax, "%s needs the argument '%s'", name, b->names[i]);
    return b->row.read(r, &call);
}

static tn_value read_binary(tn_reader *r, const tn_builtin_call *call) {
    tn_node pair[2];
    tn_as_pair(r, &call->at[0], &call->at[1], pair);
    return tn_node_value(r, tn_binary(r->cx, (tn_kind)call->variant, pair[0], pair[1]));
}

/* All operands take the type of the first that has one. */
static tn_value read_math(tn_reader *r, const tn_builtin_call *call) {
    tn_dtype type = TN_F32;
    tn_nodes operands = {0};
    for (int i = call->count - 1; i >= 0; i--)
        if (call->at[i].kind == TN_VALUE_NODE) type = tn_as_expr(r, &call->at[i], TN_VOID)->dtype;
    TN_EACH (operand, *call) TN_PUSH(r->cx, operands, tn_as_expr(r, operand, type));
    return tn_node_value(r, tn_math_call(r->cx, (tn_math)call->variant, operands.at, operands.count));
}

/* The expressions that the IR's own tables name, and other names for them. */
static tn_builtin find_in_ir(const char *name) {
    static const char *const aliases[][2] = {{"truncdiv", "Div"},      {"truncmod", "Mod"},      {"fmod", "Mod"},
                                             {"floordiv", "FloorDiv"}, {"floormod", "FloorMod"}, {"bitwise_and", "And"},
                                             {"bitwise_or", "Or"},     {"Min", "min"},           {"Max", "max"}};
    for (int i = 0; i < TN_COUNT(aliases); i++)
        if (strcmp(name, aliases[i][0]) == 0) name = aliases[i][1];
    for (int kind = TN_ADD; kind <= TN_SHIFT_RIGHT; kind++)
        if (kind != TN_NOT && strcmp(name, tn_kinds[kind].name) == 0)
            return (tn_builtin){name, "a b", read_binary, kind};
    for (int function = 0; function < TN_MATH_COUNT; function++)
        if (strcmp(name, tn_math_functions[function].name) == 0) return (tn_builtin){name, "*", read_math, function};
    return (tn_builtin){0};
}

/* Every type's name, such as T.float32, calls the row "T.<type>". */
static tn_builtin find_row(const char *path) {
    static const tn_builtin *const tables[] = {tn_scalar_builtins, tn_kernel_builtins, tn_graph_builtins,
                                               tn_control_builtins, tn_module_builtins};
    bool is_tensor_dialect = strncmp(path, "T.", 2) == 0;
    if (is_tensor_dialect && tn_dtype_parse(path + 2).bits) path = "T.<type>";
    for (int i = 0; i < TN_COUNT(tables); i++)
        for (const tn_builtin *row = tables[i]; row->name; row++)
            if (strcmp(row->name, path) == 0) return *row;
    return is_tensor_dialect ? find_in_ir(path + 2) : (tn_builtin){0};
}

static const builtin *find_builtin(tn_reader *r, const char *path) {
    builtin *b = tn_map_get(&r->builtins, path);
    if (b) return b;
    tn_builtin row = find_row(path);
    if (!row.name) return NULL;
    b = TN_NEW(r->cx, builtin, 1);
    b->row = row;
    for (const char *param = row.params; *param; param += strspn(param, "? ")) {
        size_t length = strcspn(param, "? ");
        TN_ASSERT(r->cx, b->count < MAX_PARAMS);
        b->names[b->count] = tn_copy_string(r->cx, param, length);
        param += length;
        b->optional[b->count++] = *param == '?';
    }
    tn_map_put(r->cx, &r->builtins, path, b);
    return b;
}

const char *tn_function_named_by(tn_reader *r, const tn_value *value) {
    static const char owner[] = "Module.";
    if (value->kind != TN_VALUE_PATH || strncmp(value->text, owner, strlen(owner)) != 0) return NULL;
    const char *name = tn_map_get(&r->function_names, tn_intern(r->cx, value->text + strlen(owner)));
    if (!name) tn_refuse(r, value, "the module has no function '%s'", value->text + strlen(owner));
    return name;
}

tn_value tn_read_call(tn_reader *r, const tn_value *callee, tn_syntax call) {
    if (callee->kind != TN_VALUE_PATH) tn_refuse_value(r, callee, "a function");
    const char *path = callee->text, *function = tn_function_named_by(r, callee);
    if (function) return call_builtin(r, &(builtin){.row = {path, "*", tn_read_invoke, 0}}, function, call);
    const builtin *b = find_builtin(r, path);
    if (b) return call_builtin(r, b, path, call);
    const tn_op *op = strncmp(path, "R.", 2) == 0 ? tn_find_op(path + 2) : NULL;
    if (!op) tn_refuse(r, call, "%s is not supported", path);
    tn_require_context(r, &(tn_builtin_call){.name = path, .position = call->position}, TN_IN_GRAPH_FUNC);
    return tn_read_operator_call(r, op, call);
}

void tn_require_context(tn_reader *r, const tn_builtin_call *call, tn_context function_kind) {
    bool is_graph = function_kind == TN_IN_GRAPH_FUNC;
    if (r->function.kind != function_kind || (!is_graph && !r->function.statements))
        tn_refuse(r, call, "%s can be called only in the body of %s", call->name,
                  is_graph ? "an R.function" : "a T.prim_func");
}

void tn_refuse_statement(tn_reader *r, tn_syntax statement) {
    static const char *const names[] = {[TN_PY_ASSIGN] = "an assignment",
                                        [TN_PY_UPDATE] = "an update in place",
                                        [TN_PY_FOR] = "'for'",
                                        [TN_PY_IF] = "'if'",
                                        [TN_PY_WHILE] = "'while'",
                                        [TN_PY_WITH] = "'with'",
                                        [TN_PY_ASSERT] = "'assert'",
                                        [TN_PY_RETURN] = "'return'",
                                        [TN_PY_IMPORT] = "'import'",
                                        [TN_PY_DEF] = "'def'",
                                        [TN_PY_CLASS] = "'class'"};
    tn_refuse(r, statement, "%s is not supported here", names[statement->kind] ? names[statement->kind] : "this");
}

void tn_read_effect(tn_reader *r, tn_syntax expression) {
    if (expression->kind == TN_PY_STRING) return; /* a docstring */
    tn_value value = tn_read_value(r, expression);
    if (tn_is_given(&value)) tn_refuse(r, expression, "this has a value that is not used");
}
