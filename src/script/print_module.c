/* Printing graphs, functions and modules, and what stands before them: sizes and constants. */
#include "script/script.h"

#include <string.h>

#include "ops/op.h"
#include "script/printer.h"

/* TVM takes an optional scalar operand, such as a bound of clip, as a number of the first operand's type. */
static void put_argument(tn_printer *p, const tn_param *param, tn_node argument, tn_node first) {
    tn_scalar value;
    if (param->optional && tn_is_plain_scalar(argument, &value) && tn_is_tensor(first) &&
        tn_dtype_equal(argument->dtype, first->dtype)) {
        tn_put_number(p, argument->dtype, value);
    } else if (param->type == TN_ARG_TENSORS) {
        tn_put_tuple(p, argument->at, argument->count);
    } else if (param->type == TN_ARG_FLOAT || param->type == TN_ARG_BOOL) {
        tn_put_number(p, argument->dtype, tn_scalar_of(argument));
    } else if (param->type == TN_ARG_SHAPE) {
        tn_put(p, "R.shape(");
        tn_put_value(p, argument);
        tn_put(p, ")");
    } else {
        tn_put_value(p, argument);
    }
}

/* Other defaults are written out, because TVM's are not always ours. */
static bool goes_without_saying(const tn_param *param, tn_node argument) {
    return !argument || (param->type == TN_ARG_BOOL && argument == param->fallback && !argument->imm.i);
}

/* Operands go by position and attributes by keyword. */
static void put_operator_call(tn_printer *p, tn_node call) {
    const tn_signature *signature = tn_op_signature(p->cx, tn_op_of(call));
    bool by_position = true;
    int written = 0;
    tn_put(p, "R.%s(", signature->name);
    for (int i = 0; i < call->count; i++) {
        const tn_param *param = &signature->params.at[i];
        if (goes_without_saying(param, call->at[i])) continue;
        bool is_operand = param->type == TN_ARG_TENSOR || param->type == TN_ARG_TENSORS || param->type == TN_ARG_SHAPE;
        by_position = by_position && is_operand && written == i;
        if (written++) tn_put(p, ", ");
        if (!by_position) tn_put(p, "%s=", param->name);
        put_argument(p, param, call->at[i], call->at[0]);
    }
    tn_put(p, ")");
}

static void put_graph_value(tn_printer *p, tn_node value) {
    if (value->kind == TN_CALL) {
        put_operator_call(p, value);
    } else if (value->kind == TN_CALL_TIR) {
        tn_put(p, "R.call_tir(");
        tn_put_callee(p, "cls", value);
        tn_put(p, ", ");
        tn_put_tuple(p, value->at + 1, value->count - 1);
        tn_put(p, ", out_ty=");
        tn_put_tensor_type(p, value->type, false);
        tn_put(p, ")");
    } else {
        tn_put_value(p, value);
    }
}

static void put_integer_binding(tn_printer *p, tn_node bind) {
    tn_node var = tn_var_of(bind);
    const char *name = tn_define_name(p, var);
    if (var->extent)
        tn_put(p, "%s = R.size(", name);
    else
        tn_put(p, "%s: T.let[T.%s] = ", name, tn_dtype_name(p->cx, var->dtype));
    tn_put_value(p, tn_value_of(bind));
    tn_put(p, "%s\n", var->extent ? ")" : "");
}

void tn_put_graph_statement(tn_printer *p, tn_node statement) {
    if (tn_is_control(statement)) {
        tn_put_control(p, statement);
        return;
    }
    tn_put_indent(p);
    if (statement->kind == TN_BIND) {
        put_integer_binding(p, statement);
        return;
    }
    if (statement->kind == TN_ASSERT) {
        tn_put(p, "R.assert_op(");
        tn_put_value(p, tn_condition(statement));
        tn_put(p, ", format=");
        tn_put_quoted(p, statement->name);
        tn_put(p, ")\n");
        return;
    }
    tn_node var = tn_var_of(statement);
    const char *name = tn_define_name(p, var);
    tn_put(p, "%s", name);
    if (tn_value_of(statement)->kind != TN_CALL_TIR && var->type) {
        tn_put(p, ": ");
        tn_put_tensor_type(p, var->type, false);
    }
    tn_put(p, " = ");
    put_graph_value(p, tn_value_of(statement));
    tn_put_origin(p, statement->name && strcmp(statement->name, name) != 0 ? statement->name : NULL);
}

/* To TVM an assertion is a side effect, and only bindings may stand in a dataflow block. */
static bool is_pure(tn_node graph) {
    TN_EACH (statement, *tn_func_body(graph))
        if ((*statement)->kind != TN_BINDING) return false;
    return true;
}

static void put_dataflow(tn_printer *p, tn_node graph) {
    tn_node body = tn_func_body(graph), results = tn_func_results(graph);
    tn_nodes outputs = {0};
    tn_put_indent(p);
    tn_put(p, "with R.dataflow():\n");
    p->indent++;
    TN_EACH (binding, *body) {
        tn_put_graph_statement(p, *binding);
        if (tn_position(results->at, results->count, tn_var_of(*binding)) >= 0)
            TN_PUSH(p->cx, outputs, tn_var_of(*binding));
    }
    tn_put_indent(p);
    tn_put(p, "R.output(");
    tn_put_values(p, outputs.at, outputs.count);
    tn_put(p, ")\n");
    p->indent--;
}

static void put_graph_body(tn_printer *p, tn_node graph) {
    tn_node body = tn_func_body(graph), results = tn_func_results(graph);
    tn_nodes statements = tn_all_statements(p->cx, body);
    TN_EACH (statement, statements) {
        if ((*statement)->kind != TN_BINDING || tn_value_of(*statement)->kind != TN_CALL_TIR) continue;
        tn_put_indent(p);
        tn_put(p, "cls = Module\n");
        break;
    }
    if (body->count && is_pure(graph))
        put_dataflow(p, graph);
    else
        TN_EACH (statement, *body) tn_put_graph_statement(p, *statement);
    tn_put_indent(p);
    tn_put(p, "return ");
    if (results->count == 1)
        tn_put_value(p, results->at[0]);
    else
        tn_put_tuple(p, results->at, results->count);
    tn_put(p, "\n");
}

static void put_param(tn_printer *p, tn_node param, bool in_graph) {
    bool is_declared_size = tn_map_get(&p->names, param);
    tn_put(p, "%s: ", is_declared_size ? tn_name_of(p, param) : tn_define_name(p, param));
    if (!tn_is_tensor(param)) {
        tn_put(p, "T.%s", tn_dtype_name(p->cx, param->dtype));
    } else if (in_graph) {
        tn_put_tensor_type(p, param->type, true);
    } else {
        tn_put(p, "T.Buffer(");
        tn_put_shape(p, param->type, true);
        tn_put(p, ", \"%s\")", tn_dtype_name(p->cx, param->dtype));
    }
}

static void put_decorator(tn_printer *p, tn_node func, const char *def_name) {
    const char *option = func->kind == TN_TENSOR_FUNC ? "s_tir=True" : is_pure(func) ? "" : "pure=False";
    bool is_renamed = strcmp(def_name, func->name) != 0;
    tn_put_indent(p);
    tn_put(p, "@%c.%s", func->kind == TN_TENSOR_FUNC ? 'T' : 'R', tn_kinds[func->kind].name);
    if (*option || is_renamed) {
        tn_put(p, "(%s", option);
        if (is_renamed) {
            tn_put(p, "%sname=", *option ? ", " : "");
            tn_put_quoted(p, func->name);
        }
        tn_put(p, ")");
    }
    tn_put(p, "\n");
}

static void put_function(tn_printer *p, tn_node func) {
    bool is_graph = func->kind == TN_GRAPH_FUNC;
    tn_node params = tn_func_params(func), attrs = tn_func_attrs(func);
    const char *name = tn_map_get(&p->functions, func->name);
    int scope = tn_open_names(p);
    p->bare_type = is_graph ? TN_I64 : TN_I32;
    p->shared = (tn_map){0};
    put_decorator(p, func, name);
    tn_put_indent(p);
    tn_put(p, "def %s(", name);
    for (int i = 0; i < params->count; i++) {
        if (i) tn_put(p, ", ");
        put_param(p, params->at[i], is_graph);
    }
    tn_put(p, "):\n");
    p->indent++;
    if (attrs->count) {
        tn_put_indent(p);
        tn_put(p, "%c.func_attr({", is_graph ? 'R' : 'T');
        tn_put_values(p, attrs->at, attrs->count);
        tn_put(p, "})\n");
    }
    if (is_graph)
        put_graph_body(p, func);
    else
        tn_put_function_body(p, tn_func_body(func));
    p->indent--;
    tn_close_names(p, scope);
}

/* The variables in the parameters' shapes, and the parameters that are sizes. */
static void declare_sizes(tn_printer *p, tn_node func) {
    TN_EACH (param, *tn_func_params(func)) {
        if (!tn_is_tensor(*param) && (*param)->extent != tn_int(p->cx, TN_SIZE_LIMIT)) continue;
        tn_nodes sizes = tn_collect(p->cx, tn_is_tensor(*param) ? (*param)->type : *param, TN_VAR);
        TN_EACH (size, sizes) {
            if (tn_map_get(&p->names, *size)) continue;
            const char *name = tn_define_name(p, *size);
            tn_put(p, "%s = TypeVar(\"%s\")\n", name, name);
        }
    }
}

static void put_functions(tn_printer *p, const tn_node *functions, int count, bool in_module) {
    for (int i = 0; i < count; i++) declare_sizes(p, functions[i]);
    int scope = tn_open_names(p); /* functions are reached through their class, so variables may share their names */
    for (int i = 0; i < count; i++)
        tn_map_put(p->cx, &p->functions, functions[i]->name, tn_fresh_name(p, functions[i]->name));
    tn_close_names(p, scope);

    if (in_module) tn_put(p, "@I.ir_module\nclass Module:\n%s", count ? "" : "    pass\n");
    p->indent = in_module;
    for (int i = 0; i < count; i++) {
        if (i) tn_put(p, "\n");
        put_function(p, functions[i]);
    }
}

static void put_hex(tn_printer *p, const unsigned char *bytes, size_t count) {
    char chunk[1024];
    for (size_t done = 0; done < count;) {
        size_t length = 0;
        for (; length < sizeof chunk && done < count; done++) {
            chunk[length++] = "0123456789abcdef"[bytes[done] >> 4];
            chunk[length++] = "0123456789abcdef"[bytes[done] & 15];
        }
        tn_append_bytes(p->cx, &p->out, chunk, length);
    }
}

/* The table is known only once all else is printed, but Python must see it first. */
static void prepend_constants(tn_printer *p) {
    tn_text rest = p->out;
    p->out = (tn_text){0};
    tn_put(p, "metadata = {\"" TN_CONSTANTS_KEY "\": [\n");
    TN_EACH (constant, p->constants) {
        tn_put(p, "    R.from_hex(");
        tn_put_tensor_type(p, (*constant)->type, false);
        tn_put(p, ", \"");
        put_hex(p, (*constant)->imm.p, tn_constant_size(*constant));
        tn_put(p, "\"),\n");
    }
    tn_put(p, "]}\n");
    tn_append_bytes(p->cx, &p->out, rest.chars, rest.length);
}

static void list_constants(tn_printer *p) {
    tn_put(p, "\n# The data of these constants is left out.\n");
    for (int i = 0; i < p->constants.count; i++) {
        tn_put(p, "# [%d]: ", i);
        tn_put_tensor_type(p, p->constants.at[i]->type, false);
        tn_put(p, "\n");
    }
}

const char *tn_print(tn_ctx *cx, tn_node node, bool with_data) {
    tn_printer printer = {.cx = cx, .bare_type = TN_I64}, *p = &printer;
    bool is_function = node->kind == TN_TENSOR_FUNC || node->kind == TN_GRAPH_FUNC;
    if (node->kind == TN_MODULE) {
        put_functions(p, node->at, node->count, true);
    } else if (is_function) {
        put_functions(p, &node, 1, false);
    } else if (node->kind == TN_BINDING || tn_is_control(node)) {
        tn_put_graph_statement(p, node);
    } else if (tn_has_flag(node, TN_STMT)) {
        p->bare_type = TN_I32;
        tn_put_statement(p, node);
    } else {
        tn_put_preamble(p, &node, 1);
        put_graph_value(p, node);
    }
    p->bare_type = TN_I64;
    if (p->constants.count && with_data)
        prepend_constants(p);
    else if (p->constants.count && (is_function || node->kind == TN_MODULE))
        list_constants(p);
    return tn_text_chars(&p->out);
}
