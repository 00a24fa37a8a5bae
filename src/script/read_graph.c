/* Reading graph functions. Calls are bound as they are written: nothing is folded, merged or dropped. */
#include "script/reader.h"

#include <string.h>

#include "ops/ops.h"
#include "script/script.h"

static tn_node bind(tn_reader *r, const char *name, tn_node call) {
    tn_node var = tn_tensor_var(r->cx, name, call->type);
    TN_PUSH(r->cx, r->function.graph.body, tn_binding(r->cx, var, call, r->function.graph.origin));
    return var;
}

static bool holds_call(const tn_value *value) { return tn_holds(value, TN_CALL) || tn_holds(value, TN_CALL_TIR); }

tn_node tn_as_tensor(tn_reader *r, const tn_value *value) {
    if (!tn_holds_tensor(value)) tn_refuse_value(r, value, "a tensor");
    return holds_call(value) ? bind(r, "lv", value->node) : value->node;
}

static tn_node as_list(tn_reader *r, const tn_value *value, tn_node (*as_item)(tn_reader *, const tn_value *)) {
    tn_value items = tn_items_of(value);
    tn_nodes nodes = {0};
    TN_EACH (item, items) TN_PUSH(r->cx, nodes, as_item(r, item));
    return tn_list(r->cx, nodes.at, nodes.count);
}

static tn_node as_tensor_or_size(tn_reader *r, const tn_value *value) {
    return tn_holds_tensor(value) ? tn_as_tensor(r, value) : tn_as_size(r, value);
}

tn_node tn_as_graph_type(tn_reader *r, const tn_value *value) {
    if (!tn_holds(value, TN_TENSOR_TYPE)) tn_refuse_value(r, value, "one R.Tensor with a shape and a dtype");
    return value->node;
}

/* Operators */

/* A number that stands for a tensor takes the element type of `first`, the operator's first operand. */
static tn_node as_argument(tn_reader *r, tn_arg_type type, const tn_value *value, const tn_value *first) {
    if (!tn_is_given(value)) return NULL;
    switch (type) {
    case TN_ARG_TENSOR:
        if (tn_holds_tensor(value) || !tn_holds_tensor(first)) return tn_as_tensor(r, value);
        return tn_scalar_tensor(r->cx, tn_as_element(r, value, first->node->dtype));
    case TN_ARG_TENSORS: return as_list(r, value, tn_as_tensor);
    case TN_ARG_INT: return tn_as_size(r, value);
    case TN_ARG_INTS:
    case TN_ARG_SHAPE: return as_list(r, value, tn_as_size);
    case TN_ARG_FLOAT: return tn_as_element(r, value, TN_F64);
    case TN_ARG_BOOL: return tn_as_condition(r, value);
    case TN_ARG_STR: break;
    }
    return tn_string(r->cx, tn_as_string(r, value));
}

static tn_value call_operator(tn_reader *r, const tn_op *op, const tn_value *values, const tn_value *first) {
    const tn_signature *signature = tn_op_signature(r->cx, op);
    const char *position = r->source.position;
    int count = signature->params.count;
    tn_node args[TN_MAX_ARGS];
    for (int i = 0; i < count; i++) args[i] = as_argument(r, signature->params.at[i].type, &values[i], first);
    r->source.position = position;
    tn_node typed = tn_typed_call(&r->function.graph, op, args, count);
    for (int i = 0; i < count; i++)
        if (!args[i]) args[i] = typed->at[i];
    return tn_node_value(r, tn_make(r->cx, typed, args, count));
}

tn_value tn_read_operator_call(tn_reader *r, const tn_op *op, tn_syntax call) {
    const tn_signature *signature = tn_op_signature(r->cx, op);
    const char *names[TN_MAX_ARGS];
    for (int i = 0; i < signature->params.count; i++) names[i] = signature->params.at[i].name;
    const tn_value *values = tn_read_arguments(r, call, signature->name, names, signature->params.count);
    return call_operator(r, op, values, &values[0]);
}

tn_value tn_apply_to_tensors(tn_reader *r, const tn_operator *op, const tn_value *a, const tn_value *b) {
    static const tn_op *const meanings[TN_SHIFT_RIGHT + 1] = {
        [TN_ADD] = &tn_op_add,      [TN_SUB] = &tn_op_subtract,           [TN_MUL] = &tn_op_multiply,
        [TN_DIV] = &tn_op_divide,   [TN_FLOOR_DIV] = &tn_op_floor_divide, [TN_LT] = &tn_op_less,
        [TN_LE] = &tn_op_less_equal};
    if (!meanings[op->kind]) tn_fail(r->cx, "'%s' is not supported on tensors", op->token);
    return call_operator(r, meanings[op->kind], (const tn_value[]){*a, *b}, tn_holds_tensor(a) ? a : b);
}

/* Builtins */

/* A type with no shape says too little to use, and stands as None. */
static tn_value read_tensor_type(tn_reader *r, const tn_builtin_call *call) {
    if (!tn_is_given(&call->at[0]) || !tn_is_given(&call->at[1])) return (tn_value){0};
    return tn_node_value(r, tn_as_tensor_type(r, &call->at[0], &call->at[1]));
}

static tn_value read_tuple(tn_reader *r, const tn_builtin_call *call) {
    return tn_list_value(r, TN_VALUE_LIST, call->at, call->count);
}

static tn_value read_wrapped(tn_reader *r, const tn_builtin_call *call) {
    (void)r;
    return call->at[0];
}

static tn_value tensor_of(tn_reader *r, tn_node type, const tn_value *elements) {
    tn_nodes nodes = {0};
    if (elements->count != tn_static_count(type))
        tn_refuse(r, elements, "%s does not have %d elements", tn_print(r->cx, type, false), elements->count);
    TN_EACH (element, *elements) TN_PUSH(r->cx, nodes, tn_as_element(r, element, type->dtype));
    return tn_node_value(r, tn_tensor_of(r->cx, type, nodes.at));
}

static tn_value read_scalars(tn_reader *r, const tn_builtin_call *call) {
    return tensor_of(r, tn_as_graph_type(r, &call->at[1]), tn_as_kind(r, &call->at[0], TN_VALUE_LIST));
}

static tn_value read_shape_to_tensor(tn_reader *r, const tn_builtin_call *call) {
    const tn_value *shape = tn_as_kind(r, &call->at[0], TN_VALUE_LIST);
    return tensor_of(r, tn_tensor_type(r->cx, TN_I64, TN_NODES_OF(tn_int(r->cx, shape->count))), shape);
}

enum { MAX_LISTED_ELEMENTS = 1 << 22 };

/* Peels nested lists one level at a time. */
static tn_value read_const(tn_reader *r, const tn_builtin_call *call) {
    tn_value level = {.kind = TN_VALUE_LIST, .position = call->position, .count = 1, .at = &call->at[0]};
    tn_nodes extents = {0};
    while (level.count && level.at[0].kind == TN_VALUE_LIST) {
        int extent = level.at[0].count;
        TN_ARRAY(tn_value) inner = {0};
        if ((int64_t)level.count * extent > MAX_LISTED_ELEMENTS)
            tn_refuse(r, call, "R.const takes at most %d elements; use R.from_hex", MAX_LISTED_ELEMENTS);
        TN_EACH (row, level) {
            if (tn_as_kind(r, row, TN_VALUE_LIST)->count != extent) tn_refuse(r, row, "expected %d items", extent);
            TN_EACH (item, *row) TN_PUSH(r->cx, inner, *item);
        }
        TN_PUSH(r->cx, extents, tn_int(r->cx, extent));
        level.at = inner.at, level.count = inner.count;
    }
    tn_dtype dtype = tn_is_given(&call->at[1]) ? tn_with_lanes(tn_as_dtype(r, &call->at[1]), 1)
                     : level.count ? tn_as_expr(r, level.at, level.at->kind == TN_VALUE_INT ? TN_I32 : TN_VOID)->dtype
                                   : TN_F32;
    return tensor_of(r, tn_tensor_type(r->cx, dtype, extents.at, extents.count), &level);
}

static tn_value read_hex(tn_reader *r, const tn_builtin_call *call) {
    tn_node type = tn_as_graph_type(r, &call->at[0]);
    const char *digits = tn_as_string(r, &call->at[1]);
    if (tn_static_count(type) < 0) tn_refuse(r, &call->at[0], "a constant cannot have a symbolic shape");
    size_t size = (size_t)(tn_static_count(type) * tn_dtype_size(type->dtype));
    if (strlen(digits) != 2 * size || strspn(digits, "0123456789abcdefABCDEF") != 2 * size)
        tn_refuse(r, &call->at[1], "expected %zu hexadecimal digits", 2 * size);
    unsigned char *data = TN_NEW(r->cx, unsigned char, size);
    for (size_t i = 0; i < size; i++)
        data[i] = (unsigned char)(16 * tn_digit_value(digits[2 * i]) + tn_digit_value(digits[2 * i + 1]));
    return tn_node_value(r, tn_constant(r->cx, type, data));
}

static tn_value read_call_tir(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_GRAPH_FUNC);
    const char *callee = tn_function_named_by(r, &call->at[0]);
    if (!callee) tn_refuse_value(r, &call->at[0], "a function of this module");
    tn_node arguments = as_list(r, &call->at[1], as_tensor_or_size), type = tn_as_graph_type(r, &call->at[2]);
    tn_nodes children = {0};
    TN_PUSH(r->cx, children, tn_string(r->cx, callee));
    TN_EACH (argument, *arguments) TN_PUSH(r->cx, children, *argument);
    return tn_node_value(r, tn_make(r->cx, TN_HEADER(.kind = TN_CALL_TIR, .dtype = type->dtype, .type = type),
                                    children.at, children.count));
}

/* Marking the condition as emitted keeps the operators that need it from asserting it again. */
static tn_value read_assert(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_GRAPH_FUNC);
    tn_node condition = tn_as_condition(r, &call->at[0]);
    const char *message = tn_is_given(&call->at[1]) ? tn_as_string(r, &call->at[1]) : "an assertion failed";
    tn_node assertion = tn_assert(r->cx, condition, message);
    TN_PUSH(r->cx, r->function.graph.body, assertion);
    tn_map_put(r->cx, &r->function.graph.emitted, tn_simplify(r->cx, condition), assertion);
    TN_PUSH(r->cx, r->function.graph.remembered, tn_simplify(r->cx, condition));
    return (tn_value){0};
}

static tn_value read_dataflow(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_GRAPH_FUNC);
    return (tn_value){.kind = TN_VALUE_CONTEXT, .variant = TN_IN_DATAFLOW};
}

/* A graph is one flat list, so every name outlives its dataflow block. */
static tn_value read_output(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_GRAPH_FUNC);
    return (tn_value){0};
}

const tn_builtin tn_graph_builtins[] = {
    {"R.Tensor", "shape? dtype? ndim?", read_tensor_type, 0},
    {"R.Tuple", "*", read_tuple, 0},
    {"R.shape", "values", read_wrapped, 0},
    {"R.str", "value", read_wrapped, 0},
    {"R.dtype", "value", read_wrapped, 0},
    {"R.prim_value", "value", read_wrapped, 0},
    {"R.const", "value dtype?", read_const, 0},
    {"R.from_hex", "type data", read_hex, 0},
    {"R.scalars", "values type", read_scalars, 0},
    {"R.shape_to_tensor", "shape", read_shape_to_tensor, 0},
    {"R.call_tir", "gvar args out_ty", read_call_tir, 0},
    {"R.assert_op", "condition format?", read_assert, 0},
    {"R.dataflow", "", read_dataflow, 0},
    {"R.output", "*", read_output, 0},
    {0},
};

/* Statements */

static void check_annotation(tn_reader *r, const tn_value *annotation, tn_node tensor) {
    if (!tn_is_given(annotation)) return;
    tn_node type = tn_as_graph_type(r, annotation);
    bool agrees = tn_dtype_equal(type->dtype, tensor->dtype) && type->count == tn_rank(tensor);
    for (int axis = 0; agrees && axis < type->count; axis++)
        agrees = tn_prove_equal(r->cx, type->at[axis], tn_dim(tensor, axis));
    if (!agrees)
        tn_refuse(r, annotation, "this is not the value's type, which is %s", tn_print(r->cx, tensor->type, false));
}

static tn_value bind_integer(tn_reader *r, const char *name, tn_node value) {
    tn_node var = tn_var(r->cx, name, value->dtype);
    TN_PUSH(r->cx, r->function.graph.body, tn_bind(r->cx, var, value));
    return tn_node_value(r, var);
}

/* The annotation's spelling of each extent is the one that is kept. */
static void read_binding(tn_reader *r, tn_syntax assignment) {
    tn_syntax target = assignment->at[0];
    r->function.graph.origin = target->kind == TN_PY_NAME ? target->text : NULL;
    tn_value value = tn_read_assigned(r, assignment), annotation = {0};
    if (assignment->at[1]) annotation = tn_read_value(r, assignment->at[1]);
    if (tn_holds_tensor(&value))
        check_annotation(r, &annotation, value.node);
    else if (annotation.kind == TN_VALUE_PATH && target->kind == TN_PY_NAME)
        value = bind_integer(r, target->text, tn_as_element(r, &value, tn_as_dtype(r, &annotation)));
    if (holds_call(&value) && target->kind == TN_PY_NAME) {
        struct tn_node_data header = *value.node;
        if (tn_is_given(&annotation)) header.type = annotation.node;
        value.node = bind(r, target->text, tn_make(r->cx, &header, value.node->at, value.node->count));
    }
    r->function.graph.origin = NULL;
    tn_refuse_mutation(r, target);
    tn_name_target(r, target, &value);
}

void tn_read_graph_statement(tn_reader *r, tn_syntax statement) {
    if (statement->kind == TN_PY_ASSIGN) {
        read_binding(r, statement);
    } else if (statement->kind == TN_PY_IF || statement->kind == TN_PY_WHILE) {
        tn_read_control(r, statement);
    } else if (statement->kind == TN_PY_WITH) {
        tn_value context = tn_read_value(r, statement->at[0]);
        if (context.kind != TN_VALUE_CONTEXT || context.variant != TN_IN_DATAFLOW)
            tn_refuse_value(r, &context, "R.dataflow()");
        TN_EACH (inner, *statement->at[1]) tn_read_graph_statement(r, *inner);
    } else {
        tn_read_effect(r, statement);
    }
}

tn_node tn_read_graph(tn_reader *r, tn_syntax def) {
    tn_syntax body = def->at[4], last = body->count ? body->at[body->count - 1] : NULL;
    tn_value annotation = def->at[3] ? tn_read_value(r, def->at[3]) : (tn_value){0};
    if (!last || last->kind != TN_PY_RETURN || !last->at[0])
        tn_refuse(r, last ? last : def, "a graph function must end by returning its results");
    for (int i = 0; i + 1 < body->count; i++) tn_read_graph_statement(r, body->at[i]);
    tn_refuse_unused_declarations(r, last);
    tn_value returned = tn_read_value(r, last->at[0]), types = tn_items_of(&annotation);
    tn_node results = as_list(r, &returned, tn_as_tensor);
    if (tn_is_given(&annotation) && types.count != results->count)
        tn_refuse(r, &annotation, "this has %d types, but the function has %d results", types.count, results->count);
    for (int i = 0; tn_is_given(&annotation) && i < types.count; i++) check_annotation(r, &types.at[i], results->at[i]);
    return results;
}
