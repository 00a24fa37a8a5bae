/* One walk checks each node's children against its row of TN_NODES, then its scopes, then its types. */
#include "ir/verify.h"

#include <string.h>

#include "ir/verify_types.h"

/* Definitions form a stack, so while one is in scope all those before it are too. */
typedef struct definition {
    struct definition *outer;
    bool in_scope;
} definition;

typedef struct {
    tn_verify_site site;
    definition *innermost;
    tn_map variables; /* variable -> its latest definition */
    tn_map checked;   /* expression -> the innermost definition when it was checked */
} verifier;

/* What a letter of the children column asks for, or NULL if `child` is that. */
static const char *unmet_role(char letter, tn_node child) {
    if (!child) return letter >= 'A' && letter <= 'Z' ? NULL : "present";
    switch (letter | ('a' - 'A')) {
    case 'e': return tn_is_scalar_or_vector(child) ? NULL : "an expression";
    case 't': return tn_is_operand(child) && child->kind != TN_SCALARS ? NULL : "a buffer or a constant";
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
        tn_reject(&v->site, "a '%s' node needs %s%d children, but has %d", tn_kind_name(node), star ? "at least " : "",
                  fixed, node->count);
    for (int i = 0; i < node->count; i++) {
        const char *role = unmet_role(letters[i < fixed ? i : fixed], node->at[i]);
        if (role) tn_reject(&v->site, "child %d of a '%s' node must be %s", i, tn_kind_name(node), role);
    }
}

static bool is_live(const tn_map *definitions, tn_node node) {
    const definition *found = tn_map_get(definitions, node);
    return found && found->in_scope;
}

static void check(verifier *v, tn_node node);

static void define(verifier *v, tn_node var) {
    if (is_live(&v->variables, var)) tn_reject(&v->site, "%s is defined again within its own scope", var->name);
    if (var->type) check(v, var->type);
    definition *made = TN_SCRATCH(v->site.cx, definition, 1);
    *made = (definition){v->innermost, true};
    tn_map_put(v->site.cx, &v->variables, var, v->innermost = made);
}

static void close_scope(verifier *v, const definition *outer) {
    for (; v->innermost != outer; v->innermost = v->innermost->outer) v->innermost->in_scope = false;
}

static void check_items(verifier *v, tn_node list, tn_kind kind, tn_node owner) {
    TN_EACH (item, *list) {
        if (!*item || (*item)->kind != kind)
            tn_reject(&v->site, "a list of a '%s' node may hold only '%s' nodes", tn_kind_name(owner),
                      tn_kinds[kind].name);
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
    if (value->kind != TN_STRING && !tn_has_flag(value, TN_EXPR) && !tn_is_operand(value))
        tn_reject(&v->site, "a '%s' node may not hold a '%s' node", tn_kind_name(owner), tn_kind_name(value));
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
        tn_require_rule(&v->site, *tensor && tn_is_operand(*tensor), owner, "tensors as results");
        check(v, *tensor);
    }
}

static void check_graph(verifier *v, tn_node body, tn_node results, tn_node owner) {
    const definition *outer = v->innermost;
    TN_EACH (statement, *body) {
        tn_kind kind = *statement ? (*statement)->kind : TN_LIST;
        tn_require_rule(&v->site,
                        kind == TN_BINDING || kind == TN_ASSERT || kind == TN_BIND || kind == TN_CHOOSE ||
                            kind == TN_REPEAT,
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
        tn_require_dtype_of(&v->site, control, "a value", value->dtype, var->dtype);
        tn_require_rule(&v->site, tn_rank(var) == (i < count ? tn_rank(value) : 1), control,
                        "values of its variables' ranks");
        for (int axis = 0; axis < tn_rank(var); axis++) {
            bool defined = tn_position(sizes->at, sizes->count, tn_dim(var, axis)) >= 0;
            tn_require_rule(&v->site, defined || (i < count && tn_dim(var, axis) == tn_dim(value, axis)), control,
                            "a size of its own for each extent that varies");
        }
    }
}

/* Defines the variables from `first` up to `end`, with their sizes. */
static void define_merged(verifier *v, tn_node control, int first, int end) {
    tn_size_sources sources = tn_control_size_sources(v->site.cx, control);
    TN_EACH (source, sources)
        if (source->param >= first && source->param < end) define(v, source->size);
    for (int i = first; i < end; i++) define(v, tn_control_vars(control)->at[i]);
}

static void check_control(verifier *v, tn_node control) {
    tn_node vars = tn_control_vars(control), input = tn_control_input(control);
    bool repeats = control->kind == TN_REPEAT;
    TN_EACH (var, *vars)
        tn_require_rule(&v->site, *var && (*var)->kind == TN_VAR && tn_is_tensor(*var), control, "tensor variables");
    if (repeats) {
        tn_require_rule(&v->site,
                        input->count && input->count <= vars->count && tn_is_bool(vars->at[0]->dtype) &&
                            !tn_rank(vars->at[0]),
                        control, "a variable for each initial value, the first a bool of rank 0");
        check_tensors(v, input, control);
        check_assignable(v, control, input, input->count);
        define_merged(v, control, 0, input->count);
    } else {
        check(v, input);
        tn_require_condition(&v->site, control, input, 1);
    }
    for (int i = TN_FIRST_SUITE; i < control->count; i++) {
        tn_node suite = control->at[i];
        tn_require_rule(&v->site, suite->kind == TN_SUITE && tn_suite_results(suite)->count == vars->count, control,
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
    case TN_REDUCE: tn_reject(&v->site, "a reduction must be a block with an init, not a 'reduce' node");
    default: TN_EACH (child, *node) check_scoped(v, *child);
    }
}

static void check(verifier *v, tn_node node) {
    if (!node) return;
    if (node->kind == TN_VAR) {
        if (!is_live(&v->variables, node)) tn_reject(&v->site, "%s is used where it is not defined", node->name);
        return;
    }
    bool is_shareable = tn_has_flag(node, TN_EXPR) && node->count;
    if (is_shareable && is_live(&v->checked, node)) return;
    check_children(v, node);
    check(v, node->type);
    check_scopes(v, node);
    tn_check_types(&v->site, node);
    if (is_shareable) tn_map_put(v->site.cx, &v->checked, node, v->innermost);
}

/* Functions */

static void define_params(verifier *v) {
    tn_node params = tn_func_params(v->site.func);
    TN_EACH (param, *params) {
        tn_require_rule(&v->site, *param && (*param)->kind == TN_VAR, v->site.func, "variables as parameters");
        if (!tn_is_tensor(*param)) define(v, *param);
    }
    tn_size_sources sizes = tn_implicit_sizes(v->site.cx, v->site.func);
    TN_EACH (source, sizes) define(v, source->size);
    TN_EACH (param, *params)
        if (tn_is_tensor(*param)) define(v, *param);
}

static void check_function(verifier *v) {
    tn_node func = v->site.func;
    tn_require_rule(&v->site, func->kind == TN_TENSOR_FUNC || func->kind == TN_GRAPH_FUNC, func, "to be a function");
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
        check_function(&(verifier){{cx, &functions, *func}, &outermost, {.in_scratch = true}, {.in_scratch = true}});
        tn_arena_rewind(&cx->scratch, mark);
    }
    tn_arena_rewind(&cx->scratch, start);
}
