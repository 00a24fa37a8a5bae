/* One walk checks each node's children against its row of TN_NODES, then its scopes, then its types. */
#include "ir/verify.h"

#include <string.h>

#include "base/text.h"
#include "ir/walk.h"

/* Definitions form a stack, so while one is in scope all those before it are too. */
typedef struct definition {
    struct definition *outer;
    bool in_scope;
} definition;

typedef struct {
    tn_ctx *cx;
    const tn_map *functions; /* name -> function */
    tn_node func;
    definition *innermost;
    tn_map variables; /* variable -> its latest definition */
    tn_map checked;   /* expression -> the innermost definition when it was checked */
} verifier;

static TN_PRINTF(2) _Noreturn void reject(const verifier *v, const char *format, ...) {
    tn_text rule = {0};
    va_list args;
    va_start(args, format);
    tn_append_list(v->cx, &rule, format, args);
    va_end(args);
    tn_fail(v->cx, "in function '%s': %s", v->func->name, rule.chars);
}

static const char *kind_name(tn_node node) { return tn_kinds[node->kind].name; }

static void require(const verifier *v, bool holds, tn_node node, const char *rule) {
    if (!holds) reject(v, "a '%s' node needs %s", kind_name(node), rule);
}

static bool is_scalar_or_vector(tn_node node) { return tn_has_flag(node, TN_EXPR) && !tn_is_tensor(node); }

static bool is_operand(tn_node node) {
    return tn_is_tensor(node) && (node->kind == TN_VAR || node->kind == TN_CONSTANT || node->kind == TN_SCALARS);
}

/* What a letter of the children column asks for, or NULL if `child` is that. */
static const char *unmet_role(char letter, tn_node child) {
    if (!child) return letter >= 'A' && letter <= 'Z' ? NULL : "present";
    switch (letter | ('a' - 'A')) {
    case 'e': return is_scalar_or_vector(child) ? NULL : "an expression";
    case 't': return is_operand(child) && child->kind != TN_SCALARS ? NULL : "a buffer or a constant";
    case 'v': return child->kind == TN_VAR ? NULL : "a variable";
    case 's': return tn_has_flag(child, TN_STMT) ? NULL : "a statement";
    case 'l': return child->kind == TN_LIST ? NULL : "a list";
    default: return NULL;
    }
}

static void check_children(const verifier *v, tn_node node) {
    const char *letters = tn_kinds[node->kind].children, *star = strchr(letters, '*');
    int fixed = star ? (int)(star - letters) - 1 : (int)strlen(letters);
    if (star ? node->count < fixed : node->count != fixed)
        reject(v, "a '%s' node needs %s%d children, but has %d", kind_name(node), star ? "at least " : "", fixed,
               node->count);
    for (int i = 0; i < node->count; i++) {
        const char *role = unmet_role(letters[i < fixed ? i : fixed], node->at[i]);
        if (role) reject(v, "child %d of a '%s' node must be %s", i, kind_name(node), role);
    }
}

/* Types */

static void require_dtype(const verifier *v, tn_node node, const char *part, tn_dtype found, tn_dtype wanted) {
    if (!tn_dtype_equal(found, wanted))
        reject(v, "%s of a '%s' node must be %s, but is %s", part, kind_name(node), tn_dtype_name(v->cx, wanted),
               tn_dtype_name(v->cx, found));
}

static void require_operands(const verifier *v, tn_node node, int first, tn_dtype wanted) {
    for (int i = first; i < node->count; i++) require_dtype(v, node, "an operand", node->at[i]->dtype, wanted);
}

static void require_condition(const verifier *v, tn_node node, tn_node condition, int lanes) {
    require_dtype(v, node, "the condition", condition->dtype, tn_with_lanes(TN_BOOL, lanes));
}

static bool is_scalar_integer(tn_node node) {
    return is_scalar_or_vector(node) && tn_is_integer(node->dtype) && node->dtype.lanes == 1;
}

static void check_access(const verifier *v, tn_node node, tn_dtype value, const tn_node *indices, int count) {
    tn_node buffer = tn_buffer_of(node);
    if (count != tn_rank(buffer))
        reject(v, "%s has rank %d, but a '%s' node gives it %d indices", buffer->name ? buffer->name : "a constant",
               tn_rank(buffer), kind_name(node), count);
    for (int i = 0; i < count; i++)
        require(v, i + 1 < count ? is_scalar_integer(indices[i]) : tn_is_integer(indices[i]->dtype), node,
                "integer indices, of which only the last may be a vector");
    int lanes = count ? indices[count - 1]->dtype.lanes : 1;
    require_dtype(v, node, "the value", value, tn_with_lanes(buffer->dtype, lanes));
    if (node->kind == TN_MASKED_LOAD || node->kind == TN_MASKED_STORE) require_condition(v, node, indices[1], lanes);
    require(v, !tn_has_flag(node, TN_STMT) || buffer->kind == TN_VAR, node, "a buffer, not a constant");
}

static void check_shuffle(const verifier *v, tn_node node) {
    tn_node picks = node->at[2];
    tn_dtype source = node->at[0]->dtype;
    require_dtype(v, node, "an operand", node->at[1]->dtype, source);
    require_dtype(v, node, "the result", node->dtype, tn_with_lanes(source, picks->count));
    TN_EACH (pick, *picks)
        require(v, (*pick)->kind == TN_INT && (*pick)->imm.i >= 0 && (*pick)->imm.i < (int64_t)2 * source.lanes, node,
                "constant lanes of its operands");
}

static void check_region(const verifier *v, tn_node region) {
    for (int part = 1; part <= 2; part++) {
        require(v, region->at[part]->count == tn_rank(tn_buffer_of(region)), region, "a range for each axis");
        TN_EACH (bound, *region->at[part]) require(v, is_scalar_integer(*bound), region, "scalar integer bounds");
    }
}

static void check_argument(const verifier *v, tn_node call, int position, tn_node argument, tn_node param) {
    const char *callee = tn_callee(call)->name;
    if (tn_is_tensor(param) ? !tn_is_tensor(argument) : !is_scalar_or_vector(argument))
        reject(v, "argument %d of '%s' must be a %s", position, callee, tn_is_tensor(param) ? "tensor" : "scalar");
    if (!tn_dtype_equal(argument->dtype, param->dtype))
        reject(v, "argument %d of '%s' must be %s, but is %s", position, callee, tn_dtype_name(v->cx, param->dtype),
               tn_dtype_name(v->cx, argument->dtype));
    if (!tn_is_tensor(param)) return;
    if (call->kind == TN_INVOKE) {
        int64_t given = tn_static_count(argument->type), needed = tn_static_count(param->type);
        if (given >= 0 && given < needed)
            reject(v, "argument %d of '%s' must have at least %lld elements, but has %lld", position, callee,
                   (long long)needed, (long long)given);
        return;
    }
    if (tn_rank(argument) != tn_rank(param))
        reject(v, "argument %d of '%s' must have rank %d, but has rank %d", position, callee, tn_rank(param),
               tn_rank(argument));
    for (int axis = 0; axis < tn_rank(param); axis++) {
        tn_node given = tn_dim(argument, axis), needed = tn_dim(param, axis);
        if (given->kind == TN_INT && needed->kind == TN_INT && given->imm.i != needed->imm.i)
            reject(v, "axis %d of argument %d of '%s' must have the extent %lld, but has %lld", axis, position, callee,
                   (long long)needed->imm.i, (long long)given->imm.i);
    }
}

/* A CALL_TIR stands for its own result, which is the last argument. */
static void check_call(const verifier *v, tn_node call) {
    require(v, tn_callee(call)->kind == TN_STRING, call, "the name of a function");
    tn_node callee = tn_map_get(v->functions, tn_callee(call)->name);
    if (!callee || callee->kind != TN_TENSOR_FUNC)
        reject(v, "the module has no tensor function '%s'", tn_callee(call)->name);
    tn_node params = tn_func_params(callee);
    int count = call->count - (call->kind == TN_INVOKE);
    if (count != params->count)
        reject(v, "'%s' has %d parameters, but is given %d", callee->name, params->count, count);
    for (int i = 0; i < count; i++)
        check_argument(v, call, i, i + 1 < call->count ? call->at[i + 1] : call, params->at[i]);
}

static void check_binary(const verifier *v, tn_node node) {
    tn_dtype operands = node->at[0]->dtype;
    require_operands(v, node, 1, operands);
    require_dtype(v, node, "the result", node->dtype,
                  tn_has_flag(node, TN_COMPARES) ? tn_with_lanes(TN_BOOL, operands.lanes) : operands);
    bool takes_floats = node->kind <= TN_MOD || (node->kind >= TN_MIN && node->kind <= TN_LE);
    require(v, takes_floats || !tn_is_float(operands), node, "integers");
}

static void check_types(const verifier *v, tn_node node) {
    const tn_node *at = node->at;
    tn_dtype type = node->dtype, element = tn_with_lanes(type, 1);
    switch (node->kind) {
    case TN_INT:
    case TN_FLOAT:
        require(v, type.lanes == 1 && tn_is_float(type) == (node->kind == TN_FLOAT), node, "a type of its kind");
        break;
    case TN_TENSOR_TYPE:
        require(v, type.lanes == 1 && node->count <= TN_MAX_RANK, node, "scalar elements and a rank within the limit");
        require_operands(v, node, 0, TN_I64);
        break;
    case TN_CAST:
    case TN_REINTERPRET:
        require(v, at[0]->dtype.lanes == type.lanes, node, "an operand with as many lanes");
        require(v, node->kind == TN_CAST || tn_dtype_size(at[0]->dtype) == tn_dtype_size(type), node,
                "an operand of the same width");
        break;
    case TN_NOT:
        require(v, !tn_is_float(type), node, "bool or an integer");
        require_operands(v, node, 0, type);
        break;
    case TN_SELECT:
    case TN_IF_THEN_ELSE:
    case TN_CHECK:
        require_condition(v, node, at[0], at[0]->dtype.lanes == 1 ? 1 : type.lanes);
        require_operands(v, node, 1, type);
        break;
    case TN_MATH:
        require(v, tn_is_float(type) && node->count == tn_math_functions[node->imm.i].arity, node,
                "its function's number of float operands");
        require_operands(v, node, 0, type);
        break;
    case TN_LET: require_operands(v, node, 2, type); /* fall through */
    case TN_BIND:
        require(v, !tn_is_tensor(at[0]), node, "a variable that is not a tensor");
        require_dtype(v, node, "the value", at[1]->dtype, at[0]->dtype);
        break;
    case TN_RAMP: require(v, tn_is_integer(type), node, "integers"); /* fall through */
    case TN_BROADCAST: require_operands(v, node, 0, element); break;
    case TN_SHUFFLE: check_shuffle(v, node); break;
    case TN_LOAD: check_access(v, node, type, at + 1, node->count - 1); break;
    case TN_MASKED_LOAD: check_access(v, node, type, at + 1, 1); break;
    case TN_STORE: check_access(v, node, at[1]->dtype, at + 2, node->count - 2); break;
    case TN_MASKED_STORE: check_access(v, node, at[1]->dtype, at + 2, 1); break;
    case TN_PREFETCH: require(v, is_scalar_integer(at[1]), node, "a scalar integer index"); break;
    case TN_OUTPUT: require(v, tn_is_tensor(at[0]) && node->imm.i >= 0, node, "a buffer and a position"); break;
    case TN_APPEND: require_dtype(v, node, "the count of bytes", at[1]->dtype, TN_I64); break;
    case TN_ALLOC:
        require(v, tn_is_tensor(at[0]), node, "a buffer");
        require(v, node->imm.i != TN_LOCAL || tn_static_count(at[0]->type) >= 0, node, "a constant size to be local");
        break;
    case TN_VIEW:
        require(v, tn_is_tensor(at[0]) && is_scalar_integer(at[2]), node, "a buffer and a scalar integer offset");
        break;
    case TN_BLOCK_AXIS: require_dtype(v, node, "the value", at[2]->dtype, at[0]->dtype); /* fall through */
    case TN_FOR:
        require(v, is_scalar_integer(at[0]), node, "a scalar integer variable");
        require_dtype(v, node, "the extent", at[1]->dtype, at[0]->dtype);
        break;
    case TN_IF:
    case TN_WHILE:
    case TN_ASSERT: require_condition(v, node, at[0], 1); break;
    case TN_BLOCK:
        if (tn_block_where(node)) require_condition(v, node, tn_block_where(node), 1);
        break;
    case TN_REGION: check_region(v, node); break;
    case TN_SCALARS:
        require(v, node->count == tn_static_count(node->type), node, "an expression for each element");
        require_operands(v, node, 0, type);
        break;
    case TN_INVOKE:
    case TN_CALL_TIR: check_call(v, node); break;
    case TN_BINDING:
        require(v, tn_is_tensor(at[0]) && at[0]->type == at[1]->type, node, "a variable of its value's tensor type");
        break;
    default:
        if (node->kind >= TN_ADD && node->kind <= TN_SHIFT_RIGHT) check_binary(v, node);
    }
}

/* Scopes */

static bool is_live(const tn_map *definitions, tn_node node) {
    const definition *found = tn_map_get(definitions, node);
    return found && found->in_scope;
}

static void check(verifier *v, tn_node node);

static void define(verifier *v, tn_node var) {
    if (is_live(&v->variables, var)) reject(v, "%s is defined again within its own scope", var->name);
    if (var->type) check(v, var->type);
    definition *made = TN_SCRATCH(v->cx, definition, 1);
    *made = (definition){v->innermost, true};
    tn_map_put(v->cx, &v->variables, var, v->innermost = made);
}

static void close_scope(verifier *v, const definition *outer) {
    for (; v->innermost != outer; v->innermost = v->innermost->outer) v->innermost->in_scope = false;
}

static void check_items(verifier *v, tn_node list, tn_kind kind, tn_node owner) {
    TN_EACH (item, *list) {
        if (!*item || (*item)->kind != kind)
            reject(v, "a list of a '%s' node may hold only '%s' nodes", kind_name(owner), tn_kinds[kind].name);
        check(v, *item);
    }
}

/* Operands and attributes: values that define nothing and compute no tensor. */
static void check_value(verifier *v, tn_node value, tn_node owner) {
    if (value->kind == TN_LIST) {
        check_children(v, value);
        TN_EACH (item, *value) check_value(v, *item, owner);
        return;
    }
    if (value->kind != TN_STRING && !tn_has_flag(value, TN_EXPR) && !is_operand(value))
        reject(v, "a '%s' node may not hold a '%s' node", kind_name(owner), kind_name(value));
    check(v, value);
}

static void check_scoped(verifier *v, tn_node node) {
    const definition *outer = v->innermost;
    check(v, node);
    close_scope(v, outer);
}

static void check_block(verifier *v, tn_node block) {
    const definition *outer = v->innermost;
    check_items(v, tn_block_axes(block), TN_BLOCK_AXIS, block);
    check_items(v, tn_block_reads(block), TN_REGION, block);
    check_items(v, tn_block_writes(block), TN_REGION, block);
    for (int i = 3; i < block->count; i++) check_scoped(v, block->at[i]);
    close_scope(v, outer);
}

static void check_tensors(verifier *v, tn_node list, tn_node owner) {
    TN_EACH (tensor, *list) {
        require(v, *tensor && is_operand(*tensor), owner, "tensors as results");
        check(v, *tensor);
    }
}

static void check_graph(verifier *v, tn_node body, tn_node results, tn_node owner) {
    const definition *outer = v->innermost;
    TN_EACH (statement, *body) {
        tn_kind kind = *statement ? (*statement)->kind : TN_LIST;
        require(v, kind == TN_BINDING || kind == TN_ASSERT || kind == TN_BIND || kind == TN_CHOOSE || kind == TN_REPEAT,
                owner, "a body of bindings, assertions, branches and loops");
        check(v, *statement);
    }
    check_tensors(v, results, owner);
    close_scope(v, outer);
}

/* The first `count` of `values` must suit the variables, but for the extents that the statement defines. */
static void check_assignable(verifier *v, tn_node control, tn_node values, int count) {
    tn_node sizes = tn_control_sizes(control);
    for (int i = 0; i < values->count; i++) {
        tn_node var = tn_control_vars(control)->at[i], value = values->at[i];
        require_dtype(v, control, "a value", value->dtype, var->dtype);
        require(v, tn_rank(var) == (i < count ? tn_rank(value) : 1), control, "values of its variables' ranks");
        for (int axis = 0; axis < tn_rank(var); axis++) {
            bool defined = tn_position(sizes->at, sizes->count, tn_dim(var, axis)) >= 0;
            require(v, defined || (i < count && tn_dim(var, axis) == tn_dim(value, axis)), control,
                    "a size of its own for each extent that varies");
        }
    }
}

/* Defines the variables from `first` up to `end`, with their sizes. */
static void define_merged(verifier *v, tn_node control, int first, int end) {
    tn_size_sources sources = tn_control_size_sources(v->cx, control);
    TN_EACH (source, sources)
        if (source->param >= first && source->param < end) define(v, source->size);
    for (int i = first; i < end; i++) define(v, tn_control_vars(control)->at[i]);
}

static void check_control(verifier *v, tn_node control) {
    tn_node vars = tn_control_vars(control), input = tn_control_input(control);
    bool repeats = control->kind == TN_REPEAT;
    TN_EACH (var, *vars) require(v, *var && (*var)->kind == TN_VAR && tn_is_tensor(*var), control, "tensor variables");
    if (repeats) {
        require(v,
                input->count && input->count <= vars->count && tn_is_bool(vars->at[0]->dtype) && !tn_rank(vars->at[0]),
                control, "a variable for each initial value, the first a bool of rank 0");
        check_tensors(v, input, control);
        check_assignable(v, control, input, input->count);
        define_merged(v, control, 0, input->count);
    } else {
        check(v, input);
        require_condition(v, control, input, 1);
    }
    for (int i = TN_FIRST_SUITE; i < control->count; i++) {
        tn_node suite = control->at[i];
        require(v, suite->kind == TN_SUITE && tn_suite_results(suite)->count == vars->count, control,
                "suites with a result for each variable");
        check_graph(v, tn_suite_body(suite), tn_suite_results(suite), suite);
        check_assignable(v, control, tn_suite_results(suite), repeats ? input->count : vars->count);
    }
    define_merged(v, control, repeats ? input->count : 0, vars->count);
}

static void check_scopes(verifier *v, tn_node node) {
    const definition *outer = v->innermost;
    switch (node->kind) {
    case TN_LET:
    case TN_FOR:
        check(v, node->at[1]);
        define(v, tn_var_of(node));
        check(v, node->at[2]);
        close_scope(v, outer);
        break;
    case TN_BINDING:
        if (tn_value_of(node)->kind == TN_CALL || tn_value_of(node)->kind == TN_CALL_TIR)
            check(v, tn_value_of(node));
        else
            check_value(v, tn_value_of(node), node);
        define(v, tn_var_of(node));
        break;
    case TN_BIND:
    case TN_OUTPUT:
    case TN_ALLOC:
    case TN_VIEW:
    case TN_BLOCK_AXIS:
        for (int i = 1; i < node->count; i++) check(v, node->at[i]);
        define(v, tn_var_of(node));
        break;
    case TN_SEQ:
        TN_EACH (statement, *node) check(v, *statement);
        close_scope(v, outer);
        break;
    case TN_ATTR:
    case TN_INVOKE:
    case TN_CALL:
    case TN_CALL_TIR:
        TN_EACH (operand, *node)
            if (*operand) check_value(v, *operand, node);
        break;
    case TN_CHOOSE:
    case TN_REPEAT: check_control(v, node); break;
    case TN_BLOCK: check_block(v, node); break;
    case TN_REDUCE: reject(v, "a reduction must be a block with an init, not a 'reduce' node");
    default: TN_EACH (child, *node) check_scoped(v, *child);
    }
}

static void check(verifier *v, tn_node node) {
    if (!node) return;
    if (node->kind == TN_VAR) {
        if (!is_live(&v->variables, node)) reject(v, "%s is used where it is not defined", node->name);
        return;
    }
    bool is_shareable = tn_has_flag(node, TN_EXPR) && node->count;
    if (is_shareable && is_live(&v->checked, node)) return;
    check_children(v, node);
    check(v, node->type);
    check_scopes(v, node);
    check_types(v, node);
    if (is_shareable) tn_map_put(v->cx, &v->checked, node, v->innermost);
}

/* Functions */

static void define_params(verifier *v) {
    tn_node params = tn_func_params(v->func);
    TN_EACH (param, *params) {
        require(v, *param && (*param)->kind == TN_VAR, v->func, "variables as parameters");
        if (!tn_is_tensor(*param)) define(v, *param);
    }
    tn_size_sources sizes = tn_implicit_sizes(v->cx, v->func);
    TN_EACH (source, sizes) define(v, source->size);
    TN_EACH (param, *params)
        if (tn_is_tensor(*param)) define(v, *param);
}

static void check_function(verifier *v) {
    tn_node func = v->func;
    require(v, func->kind == TN_TENSOR_FUNC || func->kind == TN_GRAPH_FUNC, func, "to be a function");
    check_children(v, func);
    define_params(v);
    check_items(v, tn_func_attrs(func), TN_ATTR, func);
    if (func->kind == TN_TENSOR_FUNC) {
        check(v, tn_func_body(func));
        return;
    }
    check_graph(v, tn_func_body(func), tn_func_results(func), func);
}

void tn_verify(tn_ctx *cx, tn_node module) {
    TN_ASSERT(cx, module->kind == TN_MODULE);
    tn_mark start = tn_arena_mark(&cx->scratch);
    tn_map functions = {.in_scratch = true};
    TN_EACH (func, *module) {
        if (!*func || !(*func)->name) tn_fail(cx, "a module may hold only named functions");
        if (tn_map_get(&functions, (*func)->name)) tn_fail(cx, "two functions are named '%s'", (*func)->name);
        tn_map_put(cx, &functions, (*func)->name, *func);
    }
    TN_EACH (func, *module) {
        tn_mark mark = tn_arena_mark(&cx->scratch);
        definition outermost = {.in_scope = true};
        check_function(&(verifier){cx, &functions, *func, &outermost, {.in_scratch = true}, {.in_scratch = true}});
        tn_arena_rewind(&cx->scratch, mark);
    }
    tn_arena_rewind(&cx->scratch, start);
}
