/* Expressions. Each is computed once for as long as its value stays in scope and, if it reads memory, up to date. */
#include "codegen/llvm/emitter.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    const char *value;
    const tn_llvm_scope *scope;
    bool reads_memory;
    int stores;
} known_value;

static void remember(tn_llvm_function *f, tn_node node, const char *value, bool reads_memory) {
    known_value *known = TN_NEW(f->cx, known_value, 1);
    *known = (known_value){value, f->scope, reads_memory, f->stores};
    tn_map_put(f->cx, &f->known, node, known);
}

void tn_llvm_define(tn_llvm_function *f, tn_node var, const char *value) { remember(f, var, value, false); }

const char *tn_llvm_typed(tn_llvm_function *f, tn_node expr) {
    return tn_format(f->cx, "%s %s", tn_llvm_type_of(f->cx, expr), tn_llvm_expr(f, expr));
}

static const char *literal(tn_ctx *cx, tn_node e) {
    if (tn_is_narrow(e->dtype)) e = tn_reinterpret(cx, tn_bits_type(e->dtype), e);
    if (tn_is_bool(e->dtype)) return e->imm.i ? "true" : "false";
    if (e->kind == TN_FLOAT)
        return tn_format(cx, "0x%016" PRIX64, (uint64_t)e->imm.i); /* a double's bits, for any width */
    return tn_format(cx, "%" PRId64, tn_scalar_fit((tn_dtype){TN_CODE_INT, e->dtype.bits, 1}, tn_scalar_of(e)).i);
}

static const char *instruction(tn_llvm_function *f, const char *opcode, tn_node a, tn_node b) {
    const char *left = tn_llvm_typed(f, a);
    return tn_llvm_value(f, "%s %s, %s", opcode, left, tn_llvm_expr(f, b));
}

static const char *by_type(tn_dtype type, const char *real, const char *with_sign, const char *without) {
    return tn_is_float(type) ? real : tn_is_signed(type) ? with_sign : without;
}

/* Calls llvm.NAME.SUFFIX, whose operands and result all have the type of the first operand. */
static const char *intrinsic(tn_llvm_function *f, const char *name, const tn_node *operands, int count) {
    tn_ctx *cx = f->cx;
    const char *type = tn_llvm_type(cx, operands[0]->dtype);
    tn_text params = {0}, arguments = {0};
    for (int i = 0; i < count; i++) {
        tn_append(cx, &params, "%s%s", i ? ", " : "", type);
        tn_append(cx, &arguments, "%s%s", i ? ", " : "", tn_llvm_typed(f, operands[i]));
    }
    const char *function = tn_format(cx, "llvm.%s.%s", name, tn_llvm_suffix(cx, operands[0]->dtype));
    return tn_llvm_call(f, type, function, params.chars, arguments.chars);
}

static const char *library_call(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    const char *type = tn_llvm_type(cx, e->dtype), *element = tn_llvm_type(cx, tn_with_lanes(e->dtype, 1));
    const char *function = tn_format(cx, "%s%s", tn_math_functions[e->imm.i].name, e->dtype.bits == 32 ? "f" : "");
    const char *result = "poison";
    bool vector = e->dtype.lanes > 1;
    for (int lane = 0; lane < e->dtype.lanes; lane++) {
        tn_text params = {0}, arguments = {0};
        for (int i = 0; i < e->count; i++) {
            const char *operand = tn_llvm_expr(f, e->at[i]);
            if (vector) operand = tn_llvm_value(f, "extractelement %s %s, i32 %d", type, operand, lane);
            tn_append(cx, &params, "%s%s", i ? ", " : "", element);
            tn_append(cx, &arguments, "%s%s %s", i ? ", " : "", element, operand);
        }
        const char *value = tn_llvm_call(f, element, function, params.chars, arguments.chars);
        result =
            vector ? tn_llvm_value(f, "insertelement %s %s, %s %s, i32 %d", type, result, element, value, lane) : value;
    }
    return result;
}

static const char *math(tn_llvm_function *f, tn_node e) {
    static const bool is_instruction[TN_MATH_COUNT] = {
        [TN_MATH_SQRT] = true,  [TN_MATH_FABS] = true,      [TN_MATH_FLOOR] = true, [TN_MATH_CEIL] = true,
        [TN_MATH_TRUNC] = true, [TN_MATH_NEARBYINT] = true, [TN_MATH_FMA] = true};
    return is_instruction[e->imm.i] ? intrinsic(f, tn_math_functions[e->imm.i].name, e->at, e->count)
                                    : library_call(f, e);
}

/* Lowering leaves no narrow cast but those between float16, which is held as its bits, and float32. */
static const char *half_cast(tn_llvm_function *f, tn_node e) {
    const char *half = e->dtype.lanes > 1 ? tn_format(f->cx, "<%d x half>", e->dtype.lanes) : "half";
    bool narrows = tn_is_narrow(e->dtype);
    const char *value =
        tn_llvm_value(f, "%s %s to %s", narrows ? "fptrunc" : "bitcast", tn_llvm_typed(f, e->at[0]), half);
    return tn_llvm_value(f, "%s %s %s to %s", narrows ? "bitcast" : "fpext", half, value,
                         tn_llvm_type(f->cx, e->dtype));
}

static const char *cast(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    tn_node value = e->at[0];
    tn_dtype to = e->dtype, from = value->dtype;
    if (tn_is_narrow(to) || tn_is_narrow(from)) return half_cast(f, e);
    if (tn_is_bool(to)) return tn_llvm_expr(f, tn_ne(cx, value, tn_number(cx, from, 0)));
    const char *type = tn_llvm_type(cx, to), *opcode;
    if (tn_is_float(from) && !tn_is_float(to)) {
        const char *function = tn_format(cx, "llvm.fpto%ci.sat.%s.%s", tn_is_signed(to) ? 's' : 'u',
                                         tn_llvm_suffix(cx, to), tn_llvm_suffix(cx, from));
        return tn_llvm_call(f, type, function, tn_llvm_type(cx, from), tn_llvm_typed(f, value));
    }
    if (tn_is_float(to))
        opcode = by_type(from, to.bits > from.bits ? "fpext" : "fptrunc", "sitofp", "uitofp");
    else if (to.bits > from.bits || tn_is_bool(from))
        opcode = tn_is_signed(from) ? "sext" : "zext";
    else
        opcode = to.bits < from.bits ? "trunc" : "bitcast";
    return tn_llvm_value(f, "%s %s to %s", opcode, tn_llvm_typed(f, value), type);
}

static tn_node uniform(tn_node e) { return e->kind == TN_BROADCAST ? e->at[0] : e; }

/* The hardware traps on a zero divisor and on the lowest integer over -1, so both divide by 1 instead. */
static const char *divide(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    bool quotient = e->kind == TN_DIV || e->kind == TN_FLOOR_DIV;
    tn_node a = e->at[0], b = e->at[1], zero = tn_number(cx, e->dtype, 0), one = tn_number(cx, e->dtype, 1);
    if (tn_is_float(e->dtype)) return instruction(f, quotient ? "fdiv" : "frem", a, b);
    int64_t least_divisor = tn_bounds(cx, uniform(b)).low;
    if (!tn_is_signed(e->dtype) || (tn_bounds(cx, uniform(a)).low >= 0 && least_divisor >= 0))
        return instruction(f, quotient ? "udiv" : "urem", a, least_divisor > 0 ? b : tn_max(cx, b, one));
    if (least_divisor < 1) {
        tn_node negates = tn_eq(cx, b, tn_sub(cx, zero, one));
        a = tn_select(cx, negates, tn_sub(cx, zero, a), a);
        b = tn_select(cx, tn_or(cx, negates, tn_eq(cx, b, zero)), one, b);
    }
    if (e->kind == TN_DIV || e->kind == TN_MOD) return instruction(f, quotient ? "sdiv" : "srem", a, b);
    tn_node whole = tn_var(cx, "whole", e->dtype), rest = tn_var(cx, "rest", e->dtype);
    tn_llvm_define(f, whole, instruction(f, "sdiv", a, b));
    tn_llvm_define(f, rest, instruction(f, "srem", a, b));
    tn_node too_high = tn_and(cx, tn_ne(cx, rest, zero), tn_lt(cx, tn_binary(cx, TN_XOR, rest, b), zero));
    return tn_llvm_expr(f, quotient ? tn_select(cx, too_high, tn_sub(cx, whole, one), whole)
                                    : tn_select(cx, too_high, tn_add(cx, rest, b), rest));
}

/* A compare and select gives its second operand when either is NaN, as x86's min and max instructions do. */
static const char *extremum(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    bool least = e->kind == TN_MIN;
    if (!tn_is_float(e->dtype))
        return intrinsic(f, by_type(e->dtype, NULL, least ? "smin" : "smax", least ? "umin" : "umax"), e->at, 2);
    bool swap = uniform(e->at[1])->kind == TN_FLOAT;
    tn_node a = e->at[swap], b = e->at[!swap];
    tn_node chosen = tn_select(cx, least ? tn_lt(cx, a, b) : tn_lt(cx, b, a), a, b);
    bool is_number = uniform(a)->kind == TN_FLOAT && !isnan(uniform(a)->imm.f);
    if (is_number) return tn_llvm_expr(f, chosen);
    /* All ones is a NaN, and setting them is cheaper than choosing `a`. */
    tn_dtype bits = tn_bits_type(e->dtype);
    tn_node lost = tn_sub(cx, tn_number(cx, bits, 0), tn_cast(cx, bits, tn_ne(cx, a, a)));
    return tn_llvm_expr(f, tn_reinterpret(cx, e->dtype, tn_or(cx, tn_reinterpret(cx, bits, chosen), lost)));
}

static const char *shift(tn_llvm_function *f, tn_node e) {
    tn_node count = tn_and(f->cx, e->at[1], tn_number(f->cx, e->dtype, e->dtype.bits - 1));
    return instruction(f, e->kind == TN_SHIFT_LEFT ? "shl" : by_type(e->dtype, NULL, "ashr", "lshr"), e->at[0], count);
}

static const char *select_value(tn_llvm_function *f, tn_node e) {
    const char *condition = tn_llvm_typed(f, tn_condition(e)), *then = tn_llvm_typed(f, tn_then(e));
    return tn_llvm_value(f, "select %s, %s, %s", condition, then, tn_llvm_typed(f, tn_else(e)));
}

static const char *branch_value(tn_llvm_function *f, tn_node e) {
    if (tn_condition(e)->dtype.lanes > 1)
        tn_fail(f->cx, "if_then_else needs a scalar condition; use Select on vectors");
    const char *labels[] = {tn_llvm_label(f, "then"), tn_llvm_label(f, "else"), tn_llvm_label(f, "joined")}, *values[2];
    tn_llvm_line(f, "br %s, label %%%s, label %%%s", tn_llvm_typed(f, tn_condition(e)), labels[0], labels[1]);
    for (int side = 0; side < 2; side++) {
        tn_llvm_start_block(f, labels[side]);
        tn_llvm_open_scope(f);
        values[side] = tn_llvm_expr(f, e->at[1 + side]);
        tn_llvm_close_scope(f);
        labels[side] = f->block;
        tn_llvm_line(f, "br label %%%s", labels[2]);
    }
    tn_llvm_start_block(f, labels[2]);
    return tn_llvm_value(f, "phi %s [%s, %%%s], [%s, %%%s]", tn_llvm_type(f->cx, e->dtype), values[0], labels[0],
                         values[1], labels[1]);
}

static const char *check(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    const char *holds = tn_llvm_expr(f, tn_condition(e));
    int lanes = e->dtype.lanes;
    if (lanes > 1) {
        const char *bits = tn_llvm_value(f, "bitcast <%d x i1> %s to i%d", lanes, holds, lanes);
        holds = tn_llvm_value(f, "icmp eq i%d %s, -1", lanes, bits);
    }
    tn_llvm_require(f, holds, e->name, false);
    return tn_llvm_expr(f, tn_select(cx, tn_condition(e), tn_value_of(e), tn_number(cx, e->dtype, 0)));
}

static const char *let(tn_llvm_function *f, tn_node e) {
    const char *value = tn_llvm_expr(f, tn_value_of(e));
    tn_llvm_open_scope(f);
    tn_llvm_define(f, tn_var_of(e), value);
    value = tn_llvm_expr(f, e->at[2]);
    tn_llvm_close_scope(f);
    return value;
}

static const char *broadcast(tn_llvm_function *f, tn_node e) {
    const char *type = tn_llvm_type(f->cx, e->dtype), *scalar = tn_llvm_typed(f, e->at[0]);
    if (tn_is_literal(e->at[0])) return tn_format(f->cx, "splat (%s)", scalar);
    const char *first = tn_llvm_value(f, "insertelement %s poison, %s, i32 0", type, scalar);
    return tn_llvm_value(f, "shufflevector %s %s, %s poison, <%d x i32> zeroinitializer", type, first, type,
                         e->dtype.lanes);
}

static const char *ramp(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    tn_text lanes = {0};
    for (int i = 0; i < e->dtype.lanes; i++)
        tn_append(cx, &lanes, "%s%s %d", i ? ", " : "", tn_llvm_type(cx, e->at[0]->dtype), i);
    tn_node counting = tn_var(cx, "lanes", e->dtype);
    tn_llvm_define(f, counting, tn_format(cx, "<%s>", lanes.chars));
    return tn_llvm_expr(f, tn_add(cx, e->at[0], tn_mul(cx, counting, e->at[1])));
}

static const char *shuffle(tn_llvm_function *f, tn_node e) {
    tn_text picks = {0};
    TN_EACH (pick, *e->at[2]) tn_append(f->cx, &picks, "%si32 %d", picks.length ? ", " : "", (int)(*pick)->imm.i);
    const char *a = tn_llvm_typed(f, e->at[0]), *b = tn_llvm_typed(f, e->at[1]);
    const char *picked = tn_llvm_value(f, "shufflevector %s, %s, <%d x i32> <%s>", a, b, e->dtype.lanes, picks.chars);
    if (e->dtype.lanes > 1) return picked;
    return tn_llvm_value(f, "extractelement <1 x %s> %s, i32 0", tn_llvm_type(f->cx, e->dtype), picked);
}

static const char *compute(tn_llvm_function *f, tn_node e) {
    tn_ctx *cx = f->cx;
    tn_dtype type = e->count ? e->at[0]->dtype : e->dtype;
    switch (e->kind) {
    case TN_INT:
    case TN_FLOAT: return literal(cx, e);
    case TN_CONSTANT: return tn_llvm_constant_address(f, e);
    case TN_CAST: return cast(f, e);
    case TN_REINTERPRET:
        return tn_llvm_value(f, "bitcast %s to %s", tn_llvm_typed(f, e->at[0]), tn_llvm_type(cx, e->dtype));
    case TN_ADD:
        if (e->at[1]->kind == TN_DOT_PAIRS || e->at[1]->kind == TN_DOT_QUADS) return tn_llvm_dot(f, e->at[1], e->at[0]);
        return instruction(f, tn_is_float(type) ? "fadd" : tn_is_bool(type) ? "or" : "add", e->at[0], e->at[1]);
    case TN_SUB: return instruction(f, tn_is_float(type) ? "fsub" : "sub", e->at[0], e->at[1]);
    case TN_MUL: return instruction(f, tn_is_float(type) ? "fmul" : "mul", e->at[0], e->at[1]);
    case TN_DIV:
    case TN_MOD:
    case TN_FLOOR_DIV:
    case TN_FLOOR_MOD: return divide(f, e);
    case TN_MIN:
    case TN_MAX: return extremum(f, e);
    case TN_EQ: return instruction(f, tn_is_float(type) ? "fcmp oeq" : "icmp eq", e->at[0], e->at[1]);
    case TN_NE: return instruction(f, tn_is_float(type) ? "fcmp une" : "icmp ne", e->at[0], e->at[1]);
    case TN_LT: return instruction(f, by_type(type, "fcmp olt", "icmp slt", "icmp ult"), e->at[0], e->at[1]);
    case TN_LE: return instruction(f, by_type(type, "fcmp ole", "icmp sle", "icmp ule"), e->at[0], e->at[1]);
    case TN_AND: return instruction(f, "and", e->at[0], e->at[1]);
    case TN_OR: return instruction(f, "or", e->at[0], e->at[1]);
    case TN_XOR: return instruction(f, "xor", e->at[0], e->at[1]);
    case TN_NOT: return instruction(f, "xor", e->at[0], tn_not(cx, tn_number(cx, type, 0)));
    case TN_ADD_PAIRS: return tn_llvm_add_pairs(f, e);
    case TN_DOT_PAIRS:
    case TN_DOT_QUADS: return tn_llvm_dot(f, e, tn_number(cx, type, 0));
    case TN_SHIFT_LEFT:
    case TN_SHIFT_RIGHT: return shift(f, e);
    case TN_SELECT: return select_value(f, e);
    case TN_IF_THEN_ELSE: return branch_value(f, e);
    case TN_MATH: return math(f, e);
    case TN_CHECK: return check(f, e);
    case TN_NEXT_KEY:
        return tn_llvm_call(f, "i64", "tn_rt_next_key", "ptr, i32",
                            tn_format(cx, "ptr %%call, %s", tn_llvm_typed(f, tn_cast(cx, TN_I32, e->at[0]))));
    case TN_LET: return let(f, e);
    case TN_RAMP: return ramp(f, e);
    case TN_BROADCAST: return broadcast(f, e);
    case TN_SHUFFLE: return shuffle(f, e);
    case TN_LOAD:
    case TN_MASKED_LOAD: return tn_llvm_load(f, e);
    default: tn_bug(cx, "%s has no value for a %s", f->name, e->kind == TN_VAR ? e->name : tn_kinds[e->kind].name);
    }
}

const char *tn_llvm_expr(tn_llvm_function *f, tn_node expr) {
    const known_value *known = tn_map_get(&f->known, expr);
    if (known && !known->scope->closed && (!known->reads_memory || known->stores == f->stores)) return known->value;
    const char *value = compute(f, expr);
    bool reads_memory = expr->kind == TN_LOAD || expr->kind == TN_MASKED_LOAD;
    TN_EACH (child, *expr) {
        known = tn_map_get(&f->known, *child);
        reads_memory = reads_memory || !known || known->reads_memory;
    }
    remember(f, expr, value, reads_memory);
    return value;
}
