/* Signatures: parsing them, and holding arguments to them. */
#include "ops/ops.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct tn_signatures {
    tn_map of_op;
};

struct tn_element_class {
    const char *prefix, *description;
    bool floats, integers, bools;
};

static const struct tn_element_class element_classes[] = {
    {"float ", "floats", true, false, false},     {"number ", "numbers", true, true, false},
    {"integer ", "integers", false, true, false}, {"bits ", "integers or bools", false, true, true},
    {"bool ", "bools", false, false, true},
};

static const struct {
    const char *name, *description;
} arg_types[] = {
    [TN_ARG_TENSOR] = {"tensor", "a tensor"}, [TN_ARG_TENSORS] = {"tensors", "a list of tensors"},
    [TN_ARG_INT] = {"int", "an int64"},       [TN_ARG_INTS] = {"ints", "a list of int64"},
    [TN_ARG_SHAPE] = {"shape", "a shape"},    [TN_ARG_FLOAT] = {"float", "a float"},
    [TN_ARG_BOOL] = {"bool", "a bool"},       [TN_ARG_STR] = {"str", "a string"},
};

static bool skip(const char **text, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0) return false;
    *text += length;
    return true;
}

static const char *take_until(tn_ctx *cx, const char **text, const char *stops) {
    const char *start = *text;
    *text += strcspn(start, stops);
    return tn_copy_string(cx, start, (size_t)(*text - start));
}

/* Not strtod, which follows the host program's locale. */
static double parse_decimal(const char *text) {
    double digits = 0, scale = 1;
    for (bool fraction = false; *text; text++) {
        if (fraction) scale *= 10;
        if (*text == '.')
            fraction = true;
        else
            digits = digits * 10 + (*text - '0');
    }
    return digits / scale;
}

static tn_node parse_default(tn_ctx *cx, tn_arg_type type, const char *text) {
    if (strcmp(text, "None") == 0) return NULL;
    switch (type) {
    case TN_ARG_INT: return tn_int(cx, strtoll(text, NULL, 10));
    case TN_ARG_INTS: return TN_INTS(cx, strtoll(text + 1, NULL, 10));
    case TN_ARG_FLOAT: return tn_float(cx, parse_decimal(text));
    case TN_ARG_BOOL: return tn_bool(cx, strcmp(text, "True") == 0);
    case TN_ARG_STR: return tn_string(cx, tn_copy_string(cx, text + 1, strlen(text) - 2));
    default: tn_bug(cx, "%s cannot be the default of %s", text, arg_types[type].description);
    }
}

static tn_param parse_param(tn_ctx *cx, const char **text) {
    tn_param param = {.name = take_until(cx, text, ":")};
    skip(text, ": ");
    for (int i = 0; i < TN_COUNT(element_classes); i++) {
        const char *rest = *text;
        if (!skip(&rest, element_classes[i].prefix) || *rest == '=') continue;
        param.elements = &element_classes[i];
        *text = rest;
    }
    const char *type = take_until(cx, text, " ,)");
    while (strcmp(arg_types[param.type].name, type) != 0) {
        param.type++;
        TN_ASSERT(cx, (int)param.type < TN_COUNT(arg_types));
    }
    param.optional = skip(text, " = ");
    if (param.optional) param.fallback = parse_default(cx, param.type, take_until(cx, text, ",)"));
    return param;
}

const tn_signature *tn_op_signature(tn_ctx *cx, const tn_op *op) {
    if (!cx->signatures) cx->signatures = TN_NEW(cx, struct tn_signatures, 1);
    tn_signature *signature = tn_map_get(&cx->signatures->of_op, op);
    if (signature) return signature;
    const char *text = op->signature;
    signature = TN_NEW(cx, tn_signature, 1);
    signature->name = take_until(cx, &text, "(");
    while (skip(&text, "(") || skip(&text, ", ")) TN_PUSH(cx, signature->params, parse_param(cx, &text));
    TN_ASSERT(cx, strcmp(text, ")") == 0 && signature->params.count <= TN_MAX_ARGS);
    tn_map_put(cx, &cx->signatures->of_op, op, signature);
    return signature;
}

const tn_op *tn_find_op(const char *name) {
#define AS_ADDRESS(op) &tn_op_##op,
    static const tn_op *const ops[] = {TN_OPS(AS_ADDRESS)};
    for (int i = 0; i < TN_COUNT(ops); i++) {
        const char *text = ops[i]->signature;
        if (skip(&text, name) && *text == '(') return ops[i];
    }
    return NULL;
}

static bool has_type(tn_node arg, tn_arg_type type) {
    switch (type) {
    case TN_ARG_TENSOR:
        return arg->kind == TN_CONSTANT || arg->kind == TN_SCALARS || (arg->kind == TN_VAR && arg->type);
    case TN_ARG_INT: return tn_has_flag(arg, TN_EXPR) && !tn_is_tensor(arg) && tn_dtype_equal(arg->dtype, TN_I64);
    case TN_ARG_FLOAT: return arg->kind == TN_FLOAT && tn_dtype_equal(arg->dtype, TN_F64);
    case TN_ARG_BOOL: return arg->kind == TN_INT && tn_is_bool(arg->dtype);
    case TN_ARG_STR: return arg->kind == TN_STRING;
    case TN_ARG_TENSORS:
    case TN_ARG_INTS:
    case TN_ARG_SHAPE: break;
    }
    if (arg->kind != TN_LIST) return false;
    TN_EACH (item, *arg)
        if (!*item || !has_type(*item, type == TN_ARG_TENSORS ? TN_ARG_TENSOR : TN_ARG_INT)) return false;
    return true;
}

static bool in_class(tn_dtype type, const struct tn_element_class *elements) {
    return tn_is_float(type) ? elements->floats : tn_is_bool(type) ? elements->bools : elements->integers;
}

static tn_node checked_arg(tn_ctx *cx, const char *op, const tn_param *param, tn_node arg) {
    if (!arg && !param->optional) tn_fail(cx, "%s needs the argument '%s'", op, param->name);
    if (!arg) return param->fallback;
    if (!has_type(arg, param->type))
        tn_fail(cx, "'%s' of %s must be %s", param->name, op, arg_types[param->type].description);
    if (param->elements && !in_class(arg->dtype, param->elements))
        tn_fail(cx, "'%s' of %s must hold %s, but holds %s", param->name, op, param->elements->description,
                tn_dtype_name(cx, arg->dtype));
    bool holds_integers = param->type == TN_ARG_INT || param->type == TN_ARG_INTS || param->type == TN_ARG_SHAPE;
    return holds_integers ? tn_simplify(cx, arg) : arg;
}

int tn_complete_args(tn_ctx *cx, const tn_op *op, const tn_node *args, int count, tn_node complete[TN_MAX_ARGS]) {
    const tn_signature *signature = tn_op_signature(cx, op);
    int wanted = signature->params.count;
    if (count > wanted) tn_fail(cx, "%s takes %d arguments, but got %d", signature->name, wanted, count);
    for (int i = 0; i < wanted; i++)
        complete[i] = checked_arg(cx, signature->name, &signature->params.at[i], i < count ? args[i] : NULL);
    return wanted;
}
