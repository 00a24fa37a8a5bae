/* The builtins that make scalar and vector expressions. */
#include "script/reader.h"

#include <math.h>

#include "ir/minifloat.h"
#include <string.h>

static double named_float(tn_reader *r, const tn_value *value) {
    if (strcmp(value->text, "nan") == 0) return NAN;
    if (strcmp(value->text + (value->text[0] == '-'), "inf") != 0)
        tn_refuse(r, value, "expected \"inf\", \"-inf\" or \"nan\"");
    return value->text[0] == '-' ? -INFINITY : INFINITY;
}

static tn_value read_float(tn_reader *r, const tn_builtin_call *call) {
    const tn_value *x = &call->at[0];
    if (x->kind == TN_VALUE_STRING) return (tn_value){.kind = TN_VALUE_FLOAT, .real = named_float(r, x)};
    if (x->kind == TN_VALUE_INT) return (tn_value){.kind = TN_VALUE_FLOAT, .real = (double)x->integer};
    return *tn_as_kind(r, x, TN_VALUE_FLOAT);
}

/* `n = T.int64()` is a size, which the signature may have named already, unless a T.Let binds it. */
static tn_value declare_variable(tn_reader *r, const tn_builtin_call *call, tn_dtype type) {
    const char *name = tn_intern(r->cx, tn_target_name(r, 0, "v"));
    if (tn_map_get(&r->function.let_names, name)) return tn_node_value(r, tn_var(r->cx, name, type));
    if (!tn_dtype_equal(type, TN_I64) && !tn_dtype_equal(type, TN_I32))
        tn_refuse(r, call, "%s() has no value, and only a size or the variable of a T.Let may have none", call->name);
    const tn_value *known = r->target && r->target->kind == TN_PY_NAME ? tn_look_up(r, name) : NULL;
    if (known && tn_holds(known, TN_VAR) && !tn_holds_tensor(known)) return *known;
    return tn_node_value(r, tn_size_var(r->cx, name));
}

static tn_value read_typed(tn_reader *r, const tn_builtin_call *call) {
    tn_dtype type = tn_dtype_parse(call->name + strlen("T."));
    if (!tn_is_given(&call->at[0])) return declare_variable(r, call, type);
    tn_value x = call->at[0];
    if (x.kind == TN_VALUE_STRING) x.kind = TN_VALUE_FLOAT, x.real = named_float(r, &call->at[0]);
    tn_node expr = x.kind == TN_VALUE_NODE ? tn_cast(r->cx, type, tn_as_expr(r, &x, type)) : tn_as_element(r, &x, type);
    return tn_node_value(r, tn_broadcast(r->cx, expr, type.lanes));
}

/* The variant is the position of the type. */
static tn_value read_cast(tn_reader *r, const tn_builtin_call *call) {
    tn_dtype type = tn_as_dtype(r, &call->at[call->variant]);
    const tn_value *x = &call->at[1 - call->variant];
    return tn_node_value(r, tn_cast(r->cx, type, tn_as_expr(r, x, x->kind == TN_VALUE_FLOAT ? TN_F64 : TN_VOID)));
}

static tn_value read_reinterpret(tn_reader *r, const tn_builtin_call *call) {
    tn_dtype type = tn_as_dtype(r, &call->at[0]);
    return tn_node_value(r, tn_reinterpret(r->cx, type, tn_as_expr(r, &call->at[1], TN_VOID)));
}

static tn_value read_next_key(tn_reader *r, const tn_builtin_call *call) {
    return tn_node_value(r, tn_next_key(r->cx, tn_as_expr(r, &call->at[0], TN_BOOL)));
}

static tn_value read_not(tn_reader *r, const tn_builtin_call *call) {
    return tn_node_value(r, tn_not(r->cx, tn_as_expr(r, &call->at[0], TN_VOID)));
}

static tn_value read_greater(tn_reader *r, const tn_builtin_call *call) {
    return tn_apply_operator(r, call->variant == TN_LT ? ">" : ">=", call->position, &call->at[0], &call->at[1]);
}

static tn_value read_ceil_div(tn_reader *r, const tn_builtin_call *call) {
    tn_node pair[2];
    tn_as_pair(r, &call->at[0], &call->at[1], pair);
    return tn_node_value(r, tn_ceil_div(r->cx, pair[0], pair[1]));
}

static tn_value read_abs(tn_reader *r, const tn_builtin_call *call) {
    tn_ctx *cx = r->cx;
    tn_node x = tn_as_expr(r, &call->at[0], TN_VOID);
    if (tn_is_float(x->dtype)) return tn_node_value(r, TN_MATH_OF(cx, FABS, x));
    return tn_node_value(r, tn_is_signed(x->dtype) ? tn_max(cx, x, tn_sub(cx, tn_number(cx, x->dtype, 0), x)) : x);
}

static tn_value read_rsqrt(tn_reader *r, const tn_builtin_call *call) {
    tn_node x = tn_as_expr(r, &call->at[0], TN_F32);
    return tn_node_value(r, tn_div(r->cx, tn_number(r->cx, x->dtype, 1), TN_MATH_OF(r->cx, SQRT, x)));
}

static tn_value read_sigmoid(tn_reader *r, const tn_builtin_call *call) {
    tn_ctx *cx = r->cx;
    tn_node x = tn_as_expr(r, &call->at[0], TN_F32), one = tn_number(cx, x->dtype, 1);
    tn_node decay = TN_MATH_OF(cx, EXP, tn_mul(cx, x, tn_number(cx, x->dtype, -1)));
    return tn_node_value(r, tn_div(cx, one, tn_add(cx, one, decay)));
}

/* The variant is the operation that the extreme finite value never wins. */
static tn_value read_limit(tn_reader *r, const tn_builtin_call *call) {
    tn_dtype type = tn_as_dtype(r, &call->at[0]);
    tn_scalar limit = tn_scalar_identity((tn_kind)call->variant, type);
    if (tn_is_float(type)) limit.f = copysign(tn_largest_float(type), limit.f);
    return tn_node_value(r, tn_literal(r->cx, type, limit));
}

static tn_value read_choice(tn_reader *r, const tn_builtin_call *call) {
    tn_node condition = tn_as_expr(r, &call->at[0], TN_BOOL), sides[2];
    tn_as_pair(r, &call->at[1], &call->at[2], sides);
    return tn_node_value(
        r, (call->variant == TN_SELECT ? tn_select : tn_if_then_else)(r->cx, condition, sides[0], sides[1]));
}

static tn_value read_check(tn_reader *r, const tn_builtin_call *call) {
    tn_node condition = tn_as_expr(r, &call->at[0], TN_BOOL), value = tn_as_expr(r, &call->at[1], TN_VOID);
    return tn_node_value(r, tn_check(r->cx, condition, value, tn_as_string(r, &call->at[2])));
}

static tn_value read_let(tn_reader *r, const tn_builtin_call *call) {
    const tn_value *where = tn_as_kind(r, &call->at[1], TN_VALUE_DICT);
    tn_value result = tn_node_value(r, tn_as_expr(r, &call->at[0], TN_VOID));
    for (int i = where->count - 2; i >= 0; i -= 2) {
        if (!tn_holds(&where->at[i], TN_VAR) || tn_holds_tensor(&where->at[i]))
            tn_refuse_value(r, &where->at[i], "a scalar variable");
        tn_node var = where->at[i].node;
        result = tn_node_value(r, tn_let(r->cx, var, tn_as_element(r, &where->at[i + 1], var->dtype), result.node));
    }
    return result;
}

static tn_value read_ramp(tn_reader *r, const tn_builtin_call *call) {
    tn_node pair[2];
    tn_as_pair(r, &call->at[0], &call->at[1], pair);
    return tn_node_value(r, tn_ramp(r->cx, pair[0], pair[1], tn_as_lanes(r, &call->at[2])));
}

static tn_value read_broadcast(tn_reader *r, const tn_builtin_call *call) {
    tn_node value = tn_as_expr(r, &call->at[0], TN_VOID);
    return tn_node_value(r, tn_broadcast(r->cx, value, tn_as_lanes(r, &call->at[1])));
}

static tn_value read_shuffle(tn_reader *r, const tn_builtin_call *call) {
    tn_value vectors = tn_items_of(&call->at[0]), indices = tn_items_of(&call->at[1]);
    if (vectors.count < 1 || vectors.count > 2) tn_refuse(r, &vectors, "T.Shuffle takes one or two vectors");
    tn_as_lanes(r, &(tn_value){.kind = TN_VALUE_INT, .position = indices.position, .integer = indices.count});
    tn_node pair[2];
    tn_nodes picks = {0};
    tn_as_pair(r, &vectors.at[0], &vectors.at[vectors.count - 1], pair);
    TN_EACH (index, indices) TN_PUSH(r->cx, picks, tn_as_element(r, index, TN_I64));
    return tn_node_value(r, tn_shuffle(r->cx, pair[0], pair[1], tn_list(r->cx, picks.at, picks.count)));
}

static tn_value read_meta_var(tn_reader *r, const tn_builtin_call *call) {
    (void)r;
    tn_value value = call->at[0];
    value.is_inline = true;
    return value;
}

const tn_builtin tn_scalar_builtins[] = {
    {"float", "x", read_float, 0},
    {"T.<type>", "value?", read_typed, 0},
    {"T.Cast", "dtype value", read_cast, 0},
    {"T.cast", "value dtype", read_cast, 1},
    {"T.reinterpret", "dtype value", read_reinterpret, 0},
    {"T.Not", "a", read_not, 0},
    {"T.bitwise_not", "a", read_not, 0},
    {"T.GT", "a b", read_greater, TN_LT},
    {"T.GE", "a b", read_greater, TN_LE},
    {"T.ceildiv", "a b", read_ceil_div, 0},
    {"T.abs", "x", read_abs, 0},
    {"T.rsqrt", "x", read_rsqrt, 0},
    {"T.sigmoid", "x", read_sigmoid, 0},
    {"T.min_value", "dtype", read_limit, TN_MAX},
    {"T.max_value", "dtype", read_limit, TN_MIN},
    {"T.Select", "condition true_value false_value", read_choice, TN_SELECT},
    {"T.if_then_else", "cond t f", read_choice, TN_IF_THEN_ELSE},
    {"T.check", "condition value message", read_check, 0},
    {"T.next_key", "fresh", read_next_key, 0},
    {"T.Let", "expr where", read_let, 0},
    {"T.Ramp", "base stride lanes", read_ramp, 0},
    {"T.Broadcast", "value lanes", read_broadcast, 0},
    {"T.Shuffle", "vectors indices", read_shuffle, 0},
    {"T.meta_var", "value", read_meta_var, 0},
    {0},
};
