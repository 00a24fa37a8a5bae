#include "ir/verify_types.h"

#include "base/text.h"

void tn_reject(const tn_verify_site *v, const char *format, ...) {
    tn_text rule = {0};
    va_list args;
    va_start(args, format);
    tn_append_list(v->cx, &rule, format, args);
    va_end(args);
    tn_fail(v->cx, "in function '%s': %s", v->func->name, rule.chars);
}

void tn_require_rule(const tn_verify_site *v, bool holds, tn_node node, const char *rule) {
    if (!holds) tn_reject(v, "a '%s' node needs %s", tn_kind_name(node), rule);
}

void tn_require_dtype_of(const tn_verify_site *v, tn_node node, const char *part, tn_dtype found, tn_dtype wanted) {
    if (!tn_dtype_equal(found, wanted))
        tn_reject(v, "%s of a '%s' node must be %s, but is %s", part, tn_kind_name(node), tn_dtype_name(v->cx, wanted),
                  tn_dtype_name(v->cx, found));
}

static void require_operands(const tn_verify_site *v, tn_node node, int first, tn_dtype wanted) {
    for (int i = first; i < node->count; i++) tn_require_dtype_of(v, node, "an operand", node->at[i]->dtype, wanted);
}

void tn_require_condition(const tn_verify_site *v, tn_node node, tn_node condition, int lanes) {
    tn_require_dtype_of(v, node, "the condition", condition->dtype, tn_with_lanes(TN_BOOL, lanes));
}

static bool is_scalar_integer(tn_node node) {
    return tn_is_scalar_or_vector(node) && tn_is_integer(node->dtype) && node->dtype.lanes == 1;
}

static void check_access(const tn_verify_site *v, tn_node node, tn_dtype value, const tn_node *indices, int count) {
    tn_node buffer = tn_buffer_of(node);
    if (count != tn_rank(buffer))
        tn_reject(v, "%s has rank %d, but a '%s' node gives it %d indices", buffer->name ? buffer->name : "a constant",
                  tn_rank(buffer), tn_kind_name(node), count);
    for (int i = 0; i < count; i++)
        tn_require_rule(v, i + 1 < count ? is_scalar_integer(indices[i]) : tn_is_integer(indices[i]->dtype), node,
                        "integer indices, of which only the last may be a vector");
    int lanes = count ? indices[count - 1]->dtype.lanes : 1;
    tn_require_dtype_of(v, node, "the value", value, tn_with_lanes(buffer->dtype, lanes));
    if (node->kind == TN_MASKED_LOAD || node->kind == TN_MASKED_STORE) tn_require_condition(v, node, indices[1], lanes);
    tn_require_rule(v, !tn_has_flag(node, TN_STMT) || buffer->kind == TN_VAR, node, "a buffer, not a constant");
}

static void check_shuffle(const tn_verify_site *v, tn_node node) {
    tn_node picks = node->at[2];
    tn_dtype source = node->at[0]->dtype;
    tn_require_dtype_of(v, node, "an operand", node->at[1]->dtype, source);
    tn_require_dtype_of(v, node, "the result", node->dtype, tn_with_lanes(source, picks->count));
    TN_EACH (pick, *picks)
        tn_require_rule(v, (*pick)->kind == TN_INT && (*pick)->imm.i >= 0 && (*pick)->imm.i < (int64_t)2 * source.lanes,
                        node, "constant lanes of its operands");
}

static void check_region(const tn_verify_site *v, tn_node region) {
    for (int part = 1; part <= 2; part++) {
        tn_require_rule(v, region->at[part]->count == tn_rank(tn_buffer_of(region)), region, "a range for each axis");
        TN_EACH (bound, *region->at[part])
            tn_require_rule(v, is_scalar_integer(*bound), region, "scalar integer bounds");
    }
}

static void check_argument(const tn_verify_site *v, tn_node call, int position, tn_node argument, tn_node param) {
    const char *callee = tn_callee(call)->name;
    if (tn_is_tensor(param) ? !tn_is_tensor(argument) : !tn_is_scalar_or_vector(argument))
        tn_reject(v, "argument %d of '%s' must be a %s", position, callee, tn_is_tensor(param) ? "tensor" : "scalar");
    if (!tn_dtype_equal(argument->dtype, param->dtype))
        tn_reject(v, "argument %d of '%s' must be %s, but is %s", position, callee, tn_dtype_name(v->cx, param->dtype),
                  tn_dtype_name(v->cx, argument->dtype));
    if (!tn_is_tensor(param)) return;
    if (call->kind == TN_INVOKE) {
        int64_t given = tn_static_count(argument->type), needed = tn_static_count(param->type);
        if (given >= 0 && given < needed)
            tn_reject(v, "argument %d of '%s' must have at least %lld elements, but has %lld", position, callee,
                      (long long)needed, (long long)given);
        return;
    }
    if (tn_rank(argument) != tn_rank(param))
        tn_reject(v, "argument %d of '%s' must have rank %d, but has rank %d", position, callee, tn_rank(param),
                  tn_rank(argument));
    for (int axis = 0; axis < tn_rank(param); axis++) {
        tn_node given = tn_dim(argument, axis), needed = tn_dim(param, axis);
        if (given->kind == TN_INT && needed->kind == TN_INT && given->imm.i != needed->imm.i)
            tn_reject(v, "axis %d of argument %d of '%s' must have the extent %lld, but has %lld", axis, position,
                      callee, (long long)needed->imm.i, (long long)given->imm.i);
    }
}

/* A CALL_TIR stands for its own result, which is the last argument. */
static void check_call(const tn_verify_site *v, tn_node call) {
    tn_require_rule(v, tn_callee(call)->kind == TN_STRING, call, "the name of a function");
    tn_node callee = tn_map_get(v->functions, tn_callee(call)->name);
    if (!callee || callee->kind != TN_TENSOR_FUNC)
        tn_reject(v, "the module has no tensor function '%s'", tn_callee(call)->name);
    tn_node params = tn_func_params(callee);
    int count = call->count - (call->kind == TN_INVOKE);
    if (count != params->count)
        tn_reject(v, "'%s' has %d parameters, but is given %d", callee->name, params->count, count);
    for (int i = 0; i < count; i++)
        check_argument(v, call, i, i + 1 < call->count ? call->at[i + 1] : call, params->at[i]);
}

static void check_binary(const tn_verify_site *v, tn_node node) {
    tn_dtype operands = node->at[0]->dtype;
    require_operands(v, node, 1, operands);
    tn_require_dtype_of(v, node, "the result", node->dtype,
                        tn_has_flag(node, TN_COMPARES) ? tn_with_lanes(TN_BOOL, operands.lanes) : operands);
    bool takes_floats = node->kind <= TN_MOD || (node->kind >= TN_MIN && node->kind <= TN_LE);
    tn_require_rule(v, takes_floats || !tn_is_float(operands), node, "integers");
}

void tn_check_types(const tn_verify_site *v, tn_node node) {
    const tn_node *at = node->at;
    tn_dtype type = node->dtype, element = tn_with_lanes(type, 1);
    switch (node->kind) {
    case TN_INT:
    case TN_FLOAT:
        tn_require_rule(v, type.lanes == 1 && tn_is_float(type) == (node->kind == TN_FLOAT), node,
                        "a type of its kind");
        break;
    case TN_TENSOR_TYPE:
        tn_require_rule(v, type.lanes == 1 && node->count <= TN_MAX_RANK, node,
                        "scalar elements and a rank within the limit");
        require_operands(v, node, 0, TN_I64);
        break;
    case TN_CAST:
    case TN_REINTERPRET:
        tn_require_rule(v, at[0]->dtype.lanes == type.lanes, node, "an operand with as many lanes");
        tn_require_rule(v, node->kind == TN_CAST || tn_dtype_size(at[0]->dtype) == tn_dtype_size(type), node,
                        "an operand of the same width");
        break;
    case TN_NOT:
        tn_require_rule(v, !tn_is_float(type), node, "bool or an integer");
        require_operands(v, node, 0, type);
        break;
    case TN_SELECT:
    case TN_IF_THEN_ELSE:
    case TN_CHECK:
        tn_require_condition(v, node, at[0], at[0]->dtype.lanes == 1 ? 1 : type.lanes);
        require_operands(v, node, 1, type);
        break;
    case TN_MATH:
        tn_require_rule(v, tn_is_float(type) && node->count == tn_math_functions[node->imm.i].arity, node,
                        "its function's number of float operands");
        require_operands(v, node, 0, type);
        break;
    case TN_LET: require_operands(v, node, 2, type); /* fall through */
    case TN_BIND:
        tn_require_rule(v, !tn_is_tensor(at[0]), node, "a variable that is not a tensor");
        tn_require_dtype_of(v, node, "the value", at[1]->dtype, at[0]->dtype);
        break;
    case TN_RAMP: tn_require_rule(v, tn_is_integer(type), node, "integers"); /* fall through */
    case TN_BROADCAST: require_operands(v, node, 0, element); break;
    case TN_SHUFFLE: check_shuffle(v, node); break;
    case TN_LOAD: check_access(v, node, type, at + 1, node->count - 1); break;
    case TN_MASKED_LOAD: check_access(v, node, type, at + 1, 1); break;
    case TN_STORE: check_access(v, node, at[1]->dtype, at + 2, node->count - 2); break;
    case TN_MASKED_STORE: check_access(v, node, at[1]->dtype, at + 2, 1); break;
    case TN_PREFETCH: tn_require_rule(v, is_scalar_integer(at[1]), node, "a scalar integer index"); break;
    case TN_OUTPUT: tn_require_rule(v, tn_is_tensor(at[0]) && node->imm.i >= 0, node, "a buffer and a position"); break;
    case TN_APPEND: tn_require_dtype_of(v, node, "the count of bytes", at[1]->dtype, TN_I64); break;
    case TN_ALLOC:
        tn_require_rule(v, tn_is_tensor(at[0]), node, "a buffer");
        tn_require_rule(v, node->imm.i != TN_LOCAL || tn_static_count(at[0]->type) >= 0, node,
                        "a constant size to be local");
        break;
    case TN_VIEW:
        tn_require_rule(v, tn_is_tensor(at[0]) && is_scalar_integer(at[2]), node,
                        "a buffer and a scalar integer offset");
        break;
    case TN_BLOCK_AXIS: tn_require_dtype_of(v, node, "the value", at[2]->dtype, at[0]->dtype); /* fall through */
    case TN_FOR:
        tn_require_rule(v, is_scalar_integer(at[0]), node, "a scalar integer variable");
        tn_require_dtype_of(v, node, "the extent", at[1]->dtype, at[0]->dtype);
        break;
    case TN_IF:
    case TN_WHILE:
    case TN_ASSERT: tn_require_condition(v, node, at[0], 1); break;
    case TN_BLOCK:
        if (tn_block_where(node)) tn_require_condition(v, node, tn_block_where(node), 1);
        break;
    case TN_REGION: check_region(v, node); break;
    case TN_SCALARS:
        tn_require_rule(v, node->count == tn_static_count(node->type), node, "an expression for each element");
        require_operands(v, node, 0, type);
        break;
    case TN_INVOKE:
    case TN_CALL_TIR: check_call(v, node); break;
    case TN_BINDING:
        tn_require_rule(v, tn_is_tensor(at[0]) && at[0]->type == at[1]->type, node,
                        "a variable of its value's tensor type");
        break;
    default:
        if (node->kind >= TN_ADD && node->kind <= TN_SHIFT_RIGHT) check_binary(v, node);
    }
}
