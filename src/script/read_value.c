/* Turning the reader's values into the nodes that their places need. */
#include "script/reader.h"

#include <string.h>

static int height_of(tn_reader *r, tn_node node) {
    if (!node->count || !tn_has_flag(node, TN_EXPR)) return 0;
    int *height = tn_map_get(&r->heights, node);
    if (height) return *height;
    height = TN_NEW(r->cx, int, 1);
    TN_EACH (child, *node) *height = (int)tn_max64(*height, 1 + height_of(r, *child));
    tn_map_put(r->cx, &r->heights, node, height);
    return *height;
}

/* Long sums and named parts make deep expressions from shallow syntax, and every pass recurses over them. */
tn_value tn_node_value(tn_reader *r, tn_node node) {
    if (height_of(r, node) > TN_MAX_NESTING) tn_fail(r->cx, "this is nested more than %d deep", TN_MAX_NESTING);
    return (tn_value){.kind = TN_VALUE_NODE, .position = r->source.position, .node = node};
}

tn_value tn_list_value(tn_reader *r, tn_value_kind kind, const tn_value *items, int count) {
    tn_value *copy = TN_NEW(r->cx, tn_value, (size_t)count);
    for (int i = 0; i < count; i++) copy[i] = items[i];
    return (tn_value){.kind = kind, .position = r->source.position, .count = count, .at = copy};
}

tn_value tn_items_of(const tn_value *value) {
    if (value->kind == TN_VALUE_LIST) return *value;
    return (tn_value){.kind = TN_VALUE_LIST, .position = value->position, .count = 1, .at = value};
}

static const char *const kind_descriptions[] = {[TN_VALUE_NONE] = "None",
                                                [TN_VALUE_INT] = "an integer",
                                                [TN_VALUE_FLOAT] = "a float",
                                                [TN_VALUE_STRING] = "a string",
                                                [TN_VALUE_LIST] = "a list",
                                                [TN_VALUE_DICT] = "a dictionary",
                                                [TN_VALUE_SLICE] = "a slice",
                                                [TN_VALUE_LOOP] = "a range",
                                                [TN_VALUE_APPEND] = "R.append",
                                                [TN_VALUE_HANDLE] = "a T.handle",
                                                [TN_VALUE_CONTEXT] = "a decorator or a block"};

static const char *describe(tn_reader *r, const tn_value *value) {
    if (value->kind == TN_VALUE_PATH) return value->text;
    if (value->kind != TN_VALUE_NODE) return kind_descriptions[value->kind];
    if (tn_is_tensor(value->node)) return "a tensor";
    if (!tn_has_flag(value->node, TN_EXPR)) return value->node->kind == TN_REGION ? "a region" : "a type";
    return tn_format(r->cx, "an expression of %s", tn_dtype_name(r->cx, value->node->dtype));
}

void tn_refuse_value(tn_reader *r, const tn_value *value, const char *wanted) {
    tn_refuse(r, value, "expected %s, but found %s", wanted, describe(r, value));
}

const tn_value *tn_as_kind(tn_reader *r, const tn_value *value, tn_value_kind kind) {
    if (value->kind != kind) tn_refuse_value(r, value, kind_descriptions[kind]);
    return value;
}

static bool fits(tn_wide value, tn_dtype type) {
    if (!type.bits) return false;
    int64_t held = tn_scalar_fit(type, (tn_scalar){.i = (int64_t)value}).i;
    return value == (tn_is_signed(type) ? (tn_wide)held : (tn_wide)(uint64_t)held);
}

static tn_node integer_literal(tn_reader *r, const tn_value *value, tn_dtype hint) {
    if (tn_is_float(hint)) return tn_number(r->cx, hint, (double)value->integer);
    const tn_dtype choices[] = {hint, r->function.bare_type, TN_I64, {TN_CODE_UINT, 64, 1}};
    for (int i = 0; i < TN_COUNT(choices); i++)
        if (fits(value->integer, choices[i]))
            return tn_literal(r->cx, choices[i], (tn_scalar){.i = (int64_t)value->integer});
    tn_refuse(r, value, "this integer does not fit in 64 bits");
}

/* A[i, 4:8] as a value is a vector. */
static tn_node load_region(tn_reader *r, const tn_value *value) {
    tn_node starts = value->node->at[1], extents = value->node->at[2], indices[TN_MAX_RANK];
    for (int axis = 0; axis < starts->count; axis++) {
        tn_node start = starts->at[axis], extent = extents->at[axis];
        if (extent->kind != TN_INT || (axis + 1 < starts->count && extent->imm.i != 1))
            tn_refuse(r, value, "only the last index may be a slice, and its length must be a constant");
        tn_value lanes = {.kind = TN_VALUE_INT, .position = value->position, .integer = extent->imm.i};
        indices[axis] = tn_ramp(r->cx, start, tn_number(r->cx, start->dtype, 1), tn_as_lanes(r, &lanes));
    }
    return tn_load(r->cx, tn_buffer_of(value->node), indices);
}

tn_node tn_as_expr(tn_reader *r, const tn_value *value, tn_dtype hint) {
    hint = tn_with_lanes(hint, 1);
    if (value->kind == TN_VALUE_INT) return integer_literal(r, value, hint);
    if (value->kind == TN_VALUE_FLOAT) return tn_number(r->cx, tn_is_float(hint) ? hint : TN_F32, value->real);
    if (tn_holds(value, TN_REGION)) return load_region(r, value);
    if (value->kind != TN_VALUE_NODE || !tn_has_flag(value->node, TN_EXPR) || tn_is_tensor(value->node))
        tn_refuse_value(r, value, "a scalar expression");
    return value->node;
}

tn_node tn_as_element(tn_reader *r, const tn_value *value, tn_dtype type) {
    tn_node expr = tn_as_expr(r, value, type);
    const char *name = tn_dtype_name(r->cx, tn_with_lanes(type, 1));
    if (tn_is_float(expr->dtype) && !tn_is_float(type))
        tn_refuse(r, value, "expected %s, but found %s; T.Cast converts it", name, describe(r, value));
    if (value->kind == TN_VALUE_INT && !tn_dtype_equal(expr->dtype, tn_with_lanes(type, 1)))
        tn_refuse(r, value, "this integer does not fit in %s", name);
    return tn_cast(r->cx, type, expr);
}

/* As in C: a float wins, then the wider type, then the unsigned one. */
static int promotion_rank(tn_dtype type) {
    return tn_is_bool(type) ? 0 : 256 * tn_is_float(type) + type.bits + !tn_is_signed(type);
}

void tn_as_pair(tn_reader *r, const tn_value *a, const tn_value *b, tn_node pair[2]) {
    const tn_value *values[] = {a, b};
    for (int i = 0; i < 2; i++) {
        const tn_value *other = values[1 - i];
        bool is_typed = other->kind == TN_VALUE_NODE;
        pair[i] = tn_as_expr(r, values[i], is_typed ? tn_as_expr(r, other, TN_VOID)->dtype : TN_VOID);
    }
    tn_dtype common = pair[promotion_rank(pair[1]->dtype) > promotion_rank(pair[0]->dtype)]->dtype;
    for (int i = 0; i < 2; i++) pair[i] = tn_cast(r->cx, common, pair[i]);
}

tn_node tn_as_integer(tn_reader *r, const tn_value *value) {
    tn_node expr = tn_as_expr(r, value, TN_VOID);
    if (!tn_is_integer(expr->dtype) || expr->dtype.lanes != 1) tn_refuse_value(r, value, "a scalar integer");
    return expr;
}

tn_node tn_as_condition(tn_reader *r, const tn_value *value) {
    tn_node expr = tn_as_expr(r, value, TN_BOOL);
    if (!tn_dtype_equal(expr->dtype, TN_BOOL)) tn_refuse_value(r, value, "a bool condition");
    return expr;
}

int tn_as_lanes(tn_reader *r, const tn_value *value) {
    tn_node lanes = tn_as_integer(r, value);
    if (lanes->kind != TN_INT || lanes->imm.i < 1 || lanes->imm.i > TN_MAX_LANES)
        tn_refuse(r, value, "a vector has a constant number of lanes, from 1 to %d", TN_MAX_LANES);
    return (int)lanes->imm.i;
}

tn_node tn_as_size(tn_reader *r, const tn_value *value) {
    tn_value size = *value;
    if (value->kind == TN_VALUE_STRING && !r->in_quoted_size) {
        r->in_quoted_size = true;
        size = tn_read_value(r, tn_parse_quoted_syntax(r->cx, &r->source, value->text, value->position));
        r->in_quoted_size = false;
    }
    return size.kind == TN_VALUE_INT ? tn_as_element(r, &size, TN_I64)
                                     : tn_cast(r->cx, TN_I64, tn_as_integer(r, &size));
}

tn_dtype tn_as_dtype(tn_reader *r, const tn_value *value) {
    bool is_path = value->kind == TN_VALUE_PATH && strncmp(value->text, "T.", 2) == 0;
    if (!is_path && value->kind != TN_VALUE_STRING) tn_refuse_value(r, value, "a type such as \"float32\"");
    tn_dtype type = tn_dtype_parse(is_path ? value->text + 2 : value->text);
    if (!type.bits) tn_refuse(r, value, "the type '%s' is not supported", value->text);
    return type;
}

tn_node tn_as_tensor_type(tn_reader *r, const tn_value *shape, const tn_value *dtype) {
    tn_dtype element = tn_is_given(dtype) ? tn_as_dtype(r, dtype) : TN_F32;
    if (element.lanes != 1) tn_refuse(r, dtype, "tensors of vectors are not supported");
    tn_value items = tn_items_of(shape);
    tn_nodes extents = {0};
    TN_EACH (item, items) TN_PUSH(r->cx, extents, tn_as_size(r, item));
    tn_point_at(r, shape);
    return tn_tensor_type(r->cx, element, extents.at, extents.count);
}

tn_node tn_as_buffer(tn_reader *r, const tn_value *value) {
    if (!tn_holds_tensor(value) || !(tn_holds(value, TN_VAR) || tn_holds(value, TN_CONSTANT)))
        tn_refuse_value(r, value, "a buffer");
    return value->node;
}
