/* Printing expressions, tensors and types. */
#include "script/printer.h"

#include <inttypes.h>
#include <math.h>

static void put_operand(tn_printer *p, tn_node node, tn_precedence loosest);

/* Text can only say "nan", which stands for one bit pattern. */
static bool is_unusual_nan(tn_dtype type, tn_scalar value) {
    return tn_is_float(type) && isnan(value.f) && value.i != (tn_scalar){.f = NAN}.i;
}

static const char *non_finite_name(double value) { return isnan(value) ? "nan" : value < 0 ? "-inf" : "inf"; }

void tn_put_number(tn_printer *p, tn_dtype type, tn_scalar value) {
    if (tn_is_float(type) && isfinite(value.f))
        tn_append_decimal(p->cx, &p->out, type, value.f);
    else if (tn_is_float(type))
        tn_put(p, "float(\"%s\")", non_finite_name(value.f));
    else if (tn_is_bool(type))
        tn_put(p, "%s", value.i ? "True" : "False");
    else if (tn_is_signed(type))
        tn_put(p, "%" PRId64, value.i);
    else
        tn_put(p, "%" PRIu64, (uint64_t)value.i);
}

static void put_literal(tn_printer *p, tn_node literal) {
    tn_dtype type = literal->dtype;
    tn_scalar value = tn_scalar_of(literal);
    const char *type_name = tn_dtype_name(p->cx, type);
    if (tn_dtype_equal(type, p->bare_type)) {
        tn_put_number(p, type, value);
    } else if (is_unusual_nan(type, value)) {
        tn_scalar bits = tn_scalar_reinterpret((tn_dtype){TN_CODE_UINT, type.bits, 1}, type, value);
        tn_put(p, "T.reinterpret(\"%s\", T.uint%d(0x%" PRIx64 "))", type_name, type.bits, (uint64_t)bits.i);
    } else if (tn_is_float(type) && !isfinite(value.f)) {
        tn_put(p, "T.%s(\"%s\")", type_name, non_finite_name(value.f));
    } else {
        tn_put(p, "T.%s(", type_name);
        tn_put_number(p, type, value);
        tn_put(p, ")");
    }
}

/* An int32 beside an int64 is widened, so a small literal there needs no type. */
static void put_beside(tn_printer *p, tn_node node, tn_node other, tn_precedence loosest) {
    bool is_small = node->kind == TN_INT && node->imm.i >= INT32_MIN && node->imm.i <= INT32_MAX;
    if (is_small && tn_dtype_equal(node->dtype, TN_I64) && !tn_is_literal(other))
        tn_put_number(p, node->dtype, tn_scalar_of(node));
    else
        put_operand(p, node, loosest);
}

bool tn_is_plain_scalar(tn_node tensor, tn_scalar *value) {
    if (tensor->kind != TN_CONSTANT || tn_rank(tensor) != 0) return false;
    *value = tn_scalar_read(tensor->dtype, tensor->imm.p, 0);
    return !is_unusual_nan(tensor->dtype, *value);
}

static void put_constant(tn_printer *p, tn_node constant) {
    tn_scalar value;
    if (tn_is_plain_scalar(constant, &value)) {
        tn_put(p, "R.const(");
        tn_put_number(p, constant->dtype, value);
        tn_put(p, ", \"%s\")", tn_dtype_name(p->cx, constant->dtype));
        return;
    }
    const char *name = tn_map_get(&p->constant_names, constant);
    if (!name) {
        name = tn_format(p->cx, "metadata[\"" TN_CONSTANTS_KEY "\"][%d]", p->constants.count);
        tn_map_put(p->cx, &p->constant_names, constant, name);
        TN_PUSH(p->cx, p->constants, constant);
    }
    tn_put(p, "%s", name);
}

static void put_list(tn_printer *p, const tn_node *items, int count) {
    tn_put(p, "[");
    tn_put_values(p, items, count);
    tn_put(p, "]");
}

static void put_scalars(tn_printer *p, tn_node scalars) {
    bool is_shape = tn_rank(scalars) == 1 && tn_dtype_equal(scalars->dtype, TN_I64);
    tn_put(p, "%s", is_shape ? "R.shape_to_tensor(R.shape(" : "R.scalars(");
    put_list(p, scalars->at, scalars->count);
    tn_put(p, "%s", is_shape ? ")" : ", ");
    if (!is_shape) tn_put_tensor_type(p, scalars->type, false);
    tn_put(p, ")");
}

/* What stands between the parentheses of T.name(...). */
static void put_arguments(tn_printer *p, tn_node node) {
    switch (node->kind) {
    case TN_CAST:
    case TN_REINTERPRET:
        tn_put_dtype(p, node->dtype);
        tn_put(p, ", ");
        tn_put_value(p, node->at[0]);
        break;
    case TN_MIN:
    case TN_MAX:
    case TN_RAMP:
        put_beside(p, node->at[0], node->at[node->kind == TN_RAMP ? 0 : 1], TN_PREC_ANY);
        tn_put(p, ", ");
        if (node->kind == TN_RAMP && tn_is_int(node->at[1], 1))
            tn_put(p, "1");
        else
            put_beside(p, node->at[1], node->at[0], TN_PREC_ANY);
        break;
    case TN_LET:
        tn_put_value(p, node->at[2]);
        tn_put(p, ", where={%s: ", tn_name_of(p, tn_var_of(node)));
        tn_put_value(p, tn_value_of(node));
        tn_put(p, "}");
        break;
    case TN_SHUFFLE:
        put_list(p, node->at, 2);
        for (int i = 0; i < node->at[2]->count; i++)
            tn_put(p, "%s%" PRId64, i ? ", " : ", [", node->at[2]->at[i]->imm.i);
        tn_put(p, "]");
        break;
    case TN_REDUCE:
        tn_put(p, "\"%s\", ", tn_kinds[node->imm.i].name);
        tn_put_value(p, tn_reduce_value(node));
        tn_put(p, ", ");
        put_list(p, node->at + 1, node->count - 1);
        break;
    default: tn_put_values(p, node->at, node->count);
    }
    if (node->kind == TN_RAMP || node->kind == TN_BROADCAST) tn_put(p, ", %d", node->dtype.lanes);
    if (node->kind == TN_CHECK) {
        tn_put(p, ", ");
        tn_put_quoted(p, node->name);
    }
}

static void put_atom(tn_printer *p, tn_node node) {
    switch (node->kind) {
    case TN_INT:
    case TN_FLOAT: put_literal(p, node); break;
    case TN_VAR: tn_put(p, "%s", tn_name_of(p, node)); break;
    case TN_STRING: tn_put_quoted(p, node->name); break;
    case TN_LIST: put_list(p, node->at, node->count); break;
    case TN_TENSOR_TYPE: tn_put_tensor_type(p, node, false); break;
    case TN_CONSTANT: put_constant(p, node); break;
    case TN_SCALARS: put_scalars(p, node); break;
    case TN_LOAD: tn_put_access(p, tn_buffer_of(node), node->at + 1, node->count - 1); break;
    case TN_ATTR:
        tn_put_quoted(p, node->name);
        tn_put(p, ": ");
        tn_put_value(p, node->at[0]);
        break;
    default:
        tn_put(p, "T.%s(", node->kind == TN_MATH ? tn_math_functions[node->imm.i].name : tn_kinds[node->kind].name);
        put_arguments(p, node);
        tn_put(p, ")");
    }
}

static void put_operand(tn_printer *p, tn_node node, tn_precedence loosest) {
    const char *name = node ? tn_map_get(&p->shared, node) : "None";
    if (name) {
        tn_put(p, "%s", name);
        return;
    }
    const tn_operator *op = node->count == 2 && node->at[0] ? tn_operator_for(node->kind, node->at[0]->dtype) : NULL;
    tn_precedence precedence = op ? op->precedence : TN_PREC_ATOM;
    if (node->kind == TN_NOT) precedence = tn_is_bool(node->dtype) ? TN_PREC_NOT : TN_PREC_UNARY;
    if (precedence < loosest) tn_put(p, "(");
    if (op) { /* comparisons chain in Python, so they do not associate */
        put_beside(p, node->at[0], node->at[1], precedence + (precedence == TN_PREC_COMPARE));
        tn_put(p, " %s ", op->token);
        put_beside(p, node->at[1], node->at[0], precedence + 1);
    } else if (node->kind == TN_NOT) {
        tn_put(p, "%s", precedence == TN_PREC_NOT ? "not " : "~");
        put_operand(p, node->at[0], precedence);
    } else {
        put_atom(p, node);
    }
    if (precedence < loosest) tn_put(p, ")");
}

void tn_put_value(tn_printer *p, tn_node node) { put_operand(p, node, TN_PREC_ANY); }

void tn_put_values(tn_printer *p, const tn_node *nodes, int count) {
    for (int i = 0; i < count; i++) {
        if (i) tn_put(p, ", ");
        tn_put_value(p, nodes[i]);
    }
}

void tn_put_tuple(tn_printer *p, const tn_node *nodes, int count) {
    tn_put(p, "(");
    tn_put_values(p, nodes, count);
    tn_put(p, "%s", count == 1 ? ",)" : ")");
}

void tn_put_access(tn_printer *p, tn_node tensor, const tn_node *indices, int count) {
    tn_put_value(p, tensor);
    tn_put(p, "%s", count ? "[" : "[()");
    tn_put_values(p, indices, count);
    tn_put(p, "]");
}

void tn_put_shape(tn_printer *p, tn_node type, bool in_signature) {
    tn_put(p, "(");
    for (int i = 0; i < type->count; i++) {
        if (i) tn_put(p, ", ");
        size_t start = p->out.length;
        tn_put_value(p, type->at[i]);
        if (!in_signature || !type->at[i]->count) continue;
        const char *extent = tn_copy_string(p->cx, p->out.chars + start, p->out.length - start);
        p->out.length = start;
        tn_put_quoted(p, extent);
    }
    tn_put(p, "%s", type->count == 1 ? ",)" : ")");
}

void tn_put_tensor_type(tn_printer *p, tn_node type, bool in_signature) {
    tn_put(p, "R.Tensor(");
    tn_put_shape(p, type, in_signature);
    tn_put(p, ", dtype=\"%s\")", tn_dtype_name(p->cx, type->dtype));
}

/* A part is named if it is used twice and has more nodes than the first limit, which keeps the text of a DAG linear
 * in its size; or if it has more than the second, which keeps lines within the parser's nesting limit. */
enum { MAX_REPEATED_WEIGHT = 16, MAX_WEIGHT = 120 };

typedef struct {
    int uses, weight;
} usage;

static void count_uses(tn_printer *p, tn_map *usages, tn_node node) {
    if (!node || tn_has_flag(node, TN_STMT)) return;
    usage *known = tn_map_get(usages, node);
    if (!known) {
        tn_map_put(p->cx, usages, node, known = TN_SCRATCH(p->cx, usage, 1));
        TN_EACH (child, *node) count_uses(p, usages, *child);
    }
    known->uses++;
}

/* Python must know a variable before the expression that binds it. */
static void declare_bound_variables(tn_printer *p, tn_node node) {
    for (int i = 0; i < node->count; i++) {
        bool is_bound = (node->kind == TN_LET && i == 0) || (node->kind == TN_REDUCE && i > 0);
        if (!is_bound || tn_map_get(&p->names, node->at[i])) continue;
        tn_put_indent(p);
        tn_put(p, "%s = T.", tn_define_name(p, node->at[i]));
        tn_put(p, "%s(", node->kind == TN_LET ? tn_dtype_name(p->cx, node->at[i]->dtype) : "reduce_axis");
        if (node->kind == TN_REDUCE) tn_put_value(p, node->at[i]->extent);
        tn_put(p, ")\n");
    }
}

/* Returns the number of nodes that printing `node` will take. */
static int name_large_parts(tn_printer *p, const tn_map *usages, tn_node node, bool is_root) {
    usage *own = node ? tn_map_get(usages, node) : NULL;
    if (!own || own->weight) return own ? own->weight : 0;
    declare_bound_variables(p, node);
    int weight = 1;
    TN_EACH (child, *node) weight += name_large_parts(p, usages, *child, false);
    bool is_large = own->uses > 1 ? weight > MAX_REPEATED_WEIGHT : weight > MAX_WEIGHT && !is_root;
    if (!is_large || !tn_has_flag(node, TN_EXPR)) return own->weight = weight;
    const char *name = tn_fresh_name(p, "t");
    tn_put_indent(p);
    tn_put(p, "%s = T.meta_var(", name);
    tn_put_value(p, node);
    tn_put(p, ")\n");
    tn_map_put(p->cx, &p->shared, node, name);
    return own->weight = 1;
}

void tn_put_preamble(tn_printer *p, const tn_node *nodes, int count) {
    tn_mark mark = tn_arena_mark(&p->cx->scratch);
    tn_map usages = {.in_scratch = true};
    p->shared = (tn_map){0};
    for (int i = 0; i < count; i++) count_uses(p, &usages, nodes[i]);
    for (int i = 0; i < count; i++) name_large_parts(p, &usages, nodes[i], true);
    tn_arena_rewind(&p->cx->scratch, mark);
}
