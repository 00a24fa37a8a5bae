/* Builders of expressions. */
#include "ir/build.h"

static tn_node make(tn_ctx *cx, tn_kind kind, tn_dtype type, const tn_node *children, int count) {
    return tn_make(cx, TN_HEADER(.kind = kind, .dtype = type), children, count);
}

/* The scalar that every lane of `value` holds, if it is plainly so; otherwise `value`. */
static tn_node uniform(tn_node value) { return value->kind == TN_BROADCAST ? value->at[0] : value; }

/* Gives all the operands the same number of lanes, and returns it. */
static int match_lanes(tn_ctx *cx, tn_node *operands, int count) {
    int lanes = 1;
    for (int i = 0; i < count; i++) lanes = (int)tn_max64(lanes, operands[i]->dtype.lanes);
    for (int i = 0; i < count; i++) operands[i] = tn_broadcast(cx, operands[i], lanes);
    return lanes;
}

static void require_same_type(tn_ctx *cx, const char *operation, tn_node a, tn_node b) {
    if (!tn_dtype_equal(a->dtype, b->dtype))
        tn_fail(cx, "the operands of %s must have one type, but are %s and %s", operation, tn_dtype_name(cx, a->dtype),
                tn_dtype_name(cx, b->dtype));
}

static void require_type(tn_ctx *cx, bool holds, const char *operation, const char *wanted, tn_node operand) {
    if (!holds) tn_fail(cx, "%s needs %s, but got %s", operation, wanted, tn_dtype_name(cx, operand->dtype));
}

/* x + 0, x * 1, true && x and the like, with the literal on the right; NULL if there is no such rule. */
static tn_node drop_identity(tn_kind kind, tn_node a, tn_node b) {
    tn_node literal = uniform(b);
    if (literal->kind == TN_FLOAT) return (kind == TN_MUL || kind == TN_DIV) && literal->imm.f == 1 ? a : NULL;
    if (tn_is_int(literal, 0)) {
        if (kind == TN_ADD || kind == TN_SUB || kind == TN_OR) return a;
        if (kind == TN_MUL || kind == TN_AND) return b;
    } else if (tn_is_int(literal, 1)) {
        if (kind == TN_MUL || kind == TN_DIV || kind == TN_FLOOR_DIV) return a;
        if (tn_is_bool(b->dtype) && (kind == TN_AND || kind == TN_OR)) return kind == TN_AND ? a : b;
    }
    return NULL;
}

static bool needs_integers(tn_kind kind) {
    return kind == TN_FLOOR_DIV || kind == TN_FLOOR_MOD || kind == TN_AND || kind == TN_OR || kind == TN_XOR ||
           kind == TN_SHIFT_LEFT || kind == TN_SHIFT_RIGHT;
}

tn_node tn_binary(tn_ctx *cx, tn_kind kind, tn_node a, tn_node b) {
    const tn_kind_info *info = &tn_kinds[kind];
    tn_node operands[] = {a, b};
    int lanes = match_lanes(cx, operands, 2);
    a = operands[0], b = operands[1];
    require_same_type(cx, info->name, a, b);
    require_type(cx, !needs_integers(kind) || !tn_is_float(a->dtype), info->name, "integers", a);
    require_type(cx, kind < TN_ADD_PAIRS || kind > TN_DOT_QUADS || tn_dtype_equal(tn_with_lanes(a->dtype, 1), TN_I32),
                 info->name, "int32", a);
    tn_dtype type = info->flags & TN_COMPARES ? tn_with_lanes(TN_BOOL, lanes) : a->dtype;
    if (tn_is_literal(a) && tn_is_literal(b))
        return tn_literal(cx, type, tn_scalar_binary(kind, a->dtype, tn_scalar_of(a), tn_scalar_of(b)));
    if (a->kind == TN_BROADCAST && b->kind == TN_BROADCAST)
        return tn_broadcast(cx, tn_binary(cx, kind, uniform(a), uniform(b)), lanes);
    tn_node simpler = drop_identity(kind, a, b);
    if (!simpler && info->flags & TN_COMMUTES) simpler = drop_identity(kind, b, a);
    return simpler ? simpler : make(cx, kind, type, operands, 2);
}

tn_node tn_ceil_div(tn_ctx *cx, tn_node a, tn_node b) {
    return tn_floor_div(cx, tn_add(cx, a, tn_sub(cx, b, tn_number(cx, b->dtype, 1))), b);
}

tn_node tn_not(tn_ctx *cx, tn_node value) {
    require_type(cx, !tn_is_float(value->dtype), "Not", "bool or an integer", value);
    if (value->kind == TN_NOT) return value->at[0];
    if (tn_is_literal(uniform(value)))
        return tn_literal(cx, value->dtype, tn_scalar_not(value->dtype, tn_scalar_of(uniform(value))));
    return make(cx, TN_NOT, value->dtype, &value, 1);
}

tn_node tn_cast(tn_ctx *cx, tn_dtype element, tn_node value) {
    tn_dtype type = tn_with_lanes(element, value->dtype.lanes);
    if (tn_dtype_equal(type, value->dtype)) return value;
    if (tn_is_literal(value)) return tn_literal(cx, type, tn_scalar_cast(type, value->dtype, tn_scalar_of(value)));
    return make(cx, TN_CAST, type, &value, 1);
}

tn_node tn_reinterpret(tn_ctx *cx, tn_dtype element, tn_node value) {
    tn_dtype type = tn_with_lanes(element, value->dtype.lanes);
    if (tn_dtype_equal(type, value->dtype)) return value;
    bool same_width =
        tn_dtype_size(type) == tn_dtype_size(value->dtype) && !tn_is_bool(type) && !tn_is_bool(value->dtype);
    require_type(cx, same_width, "reinterpret", "a number of the same width", value);
    if (tn_is_literal(value))
        return tn_literal(cx, type, tn_scalar_reinterpret(type, value->dtype, tn_scalar_of(value)));
    return make(cx, TN_REINTERPRET, type, &value, 1);
}

/* A scalar condition may choose between vectors. */
static tn_node choice(tn_ctx *cx, tn_kind kind, tn_node condition, tn_node then, tn_node otherwise) {
    require_type(cx, tn_is_bool(condition->dtype), tn_kinds[kind].name, "a bool condition", condition);
    tn_node operands[] = {condition, then, otherwise};
    match_lanes(cx, operands, 3);
    require_same_type(cx, tn_kinds[kind].name, operands[1], operands[2]);
    operands[0] = uniform(condition);
    if (operands[0]->kind == TN_INT) return operands[operands[0]->imm.i ? 1 : 2];
    return operands[1] == operands[2] ? operands[1] : make(cx, kind, operands[1]->dtype, operands, 3);
}

tn_node tn_select(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise) {
    return choice(cx, TN_SELECT, condition, then, otherwise);
}

tn_node tn_if_then_else(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise) {
    return choice(cx, TN_IF_THEN_ELSE, condition, then, otherwise);
}

tn_node tn_math_call(tn_ctx *cx, tn_math function, const tn_node *operands, int count) {
    const tn_math_info *info = &tn_math_functions[function];
    if (count != info->arity || count < 1) tn_fail(cx, "%s takes %d operands, not %d", info->name, info->arity, count);
    tn_node matched[3];
    tn_scalar values[3];
    bool constant = true;
    for (int i = 0; i < count; i++) matched[i] = operands[i];
    match_lanes(cx, matched, count);
    tn_dtype type = matched[0]->dtype;
    require_type(cx, tn_is_float(type), info->name, "floats", matched[0]);
    for (int i = 0; i < count; i++) {
        require_same_type(cx, info->name, matched[0], matched[i]);
        constant = constant && tn_is_literal(matched[i]);
        values[i] = tn_scalar_of(matched[i]);
    }
    if (constant) return tn_literal(cx, type, tn_scalar_math(function, type, values));
    return tn_make(cx, TN_HEADER(.kind = TN_MATH, .dtype = type, .imm.i = function), matched, count);
}

tn_node tn_check(tn_ctx *cx, tn_node condition, tn_node value, const char *message) {
    require_type(cx, tn_is_bool(condition->dtype), "check", "a bool condition", condition);
    tn_node operands[] = {condition, value};
    match_lanes(cx, operands, 2);
    if (tn_is_int(uniform(condition), 1)) return operands[1];
    return tn_make(cx, TN_HEADER(.kind = TN_CHECK, .dtype = operands[1]->dtype, .name = message), operands, 2);
}

tn_node tn_next_key(tn_ctx *cx, tn_node fresh) {
    require_type(cx, tn_dtype_equal(fresh->dtype, TN_BOOL), "next_key", "a bool", fresh);
    return tn_make(cx, TN_HEADER(.kind = TN_NEXT_KEY, .dtype = TN_I64), &fresh, 1);
}

tn_node tn_let(tn_ctx *cx, tn_node var, tn_node value, tn_node result) {
    require_same_type(cx, "Let", var, value);
    return make(cx, TN_LET, result->dtype, TN_NODES_OF(var, value, result));
}

tn_node tn_ramp(tn_ctx *cx, tn_node base, tn_node stride, int lanes) {
    require_same_type(cx, "Ramp", base, stride);
    require_type(cx, tn_is_integer(base->dtype) && base->dtype.lanes == 1, "Ramp", "scalar integers", base);
    if (lanes == 1 || tn_is_int(stride, 0)) return tn_broadcast(cx, base, lanes);
    return make(cx, TN_RAMP, tn_with_lanes(base->dtype, lanes), TN_NODES_OF(base, stride));
}

tn_node tn_broadcast(tn_ctx *cx, tn_node value, int lanes) {
    if (value->dtype.lanes == lanes) return value;
    if (value->dtype.lanes != 1) tn_fail(cx, "vectors of %d and %d lanes cannot be mixed", value->dtype.lanes, lanes);
    return make(cx, TN_BROADCAST, tn_with_lanes(value->dtype, lanes), &value, 1);
}

tn_node tn_shuffle(tn_ctx *cx, tn_node a, tn_node b, tn_node picks) {
    require_same_type(cx, "Shuffle", a, b);
    TN_EACH (pick, *picks)
        if ((*pick)->kind != TN_INT || (*pick)->imm.i < 0 || (*pick)->imm.i >= (int64_t)2 * a->dtype.lanes)
            tn_fail(cx, "Shuffle picks lanes by constants from 0 to %d", 2 * a->dtype.lanes - 1);
    return make(cx, TN_SHUFFLE, tn_with_lanes(a->dtype, picks->count), TN_NODES_OF(a, b, picks));
}

static bool has_check(tn_node expr) {
    if (expr->kind == TN_CHECK) return true;
    TN_EACH (child, *expr)
        if (has_check(*child)) return true;
    return false;
}

static tn_node pick_scalar(tn_ctx *cx, tn_node scalars, tn_node position) {
    /* Selects among equal elements fold away, and a check on the position must not go with them. */
    tn_node result = has_check(position) ? tn_number(cx, scalars->dtype, 0) : scalars->at[scalars->count - 1];
    for (int i = scalars->count - 1; i >= 0; i--)
        result = tn_select(cx, tn_eq(cx, position, tn_int(cx, i)), scalars->at[i], result);
    return result;
}

static tn_node fold_load(tn_ctx *cx, tn_node tensor, const tn_node *indices) {
    tn_node position = tn_flat_index(cx, tensor->type, indices);
    int64_t count = tn_static_count(tensor->type);
    if (count == 0) return tn_number(cx, tensor->dtype, 0); /* such a load is never reached */
    if (tensor->kind == TN_SCALARS) return pick_scalar(cx, tensor, position);
    if (count == 1 && !has_check(position)) position = tn_int(cx, 0);
    if (position->kind != TN_INT || position->imm.i < 0 || position->imm.i >= count) return NULL;
    return tn_literal(cx, tensor->dtype, tn_scalar_read(tensor->dtype, tensor->imm.p, position->imm.i));
}

tn_node tn_load(tn_ctx *cx, tn_node tensor, const tn_node *indices) {
    int rank = tn_rank(tensor), lanes = rank ? indices[rank - 1]->dtype.lanes : 1;
    tn_node children[TN_MAX_RANK + 1] = {tensor};
    for (int i = 0; i < rank; i++) {
        require_type(cx, tn_is_integer(indices[i]->dtype), "an index", "an integer", indices[i]);
        children[i + 1] = indices[i];
    }
    tn_node folded = tensor->kind == TN_VAR ? NULL : fold_load(cx, tensor, indices);
    if (folded) return tn_broadcast(cx, folded, lanes);
    return make(cx, TN_LOAD, tn_with_lanes(tensor->dtype, lanes), children, rank + 1);
}

tn_node tn_masked_load(tn_ctx *cx, tn_node buffer, tn_node index, tn_node mask) {
    if (tn_is_int(uniform(mask), 1)) return tn_load(cx, buffer, &index);
    tn_node children[] = {buffer, index, mask};
    return make(cx, TN_MASKED_LOAD, tn_with_lanes(buffer->dtype, match_lanes(cx, children + 1, 2)), children, 3);
}

tn_node tn_reduce(tn_ctx *cx, tn_kind combine, tn_node value, const tn_node *axes, int count) {
    if (!count) return value;
    tn_nodes children = {0};
    TN_PUSH(cx, children, value);
    for (int i = 0; i < count; i++) TN_PUSH(cx, children, axes[i]);
    return tn_make(cx, TN_HEADER(.kind = TN_REDUCE, .dtype = value->dtype, .imm.i = combine), children.at, count + 1);
}

tn_node tn_flat_index(tn_ctx *cx, tn_node type, const tn_node *indices) {
    tn_node flat = tn_int(cx, 0);
    for (int i = 0; i < type->count; i++)
        flat = tn_add(cx, tn_mul(cx, flat, tn_cast(cx, TN_I64, type->at[i])), tn_cast(cx, TN_I64, indices[i]));
    return flat;
}

void tn_unflatten_index(tn_ctx *cx, tn_node type, tn_node flat, tn_node *indices) {
    for (int i = type->count - 1; i >= 0; i--) {
        tn_node extent = tn_cast(cx, TN_I64, type->at[i]);
        indices[i] = i ? tn_floor_mod(cx, flat, extent) : flat;
        flat = tn_floor_div(cx, flat, extent);
    }
}
