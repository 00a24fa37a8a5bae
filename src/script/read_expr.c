/* Evaluating Python's expressions: names, operators, attributes and subscripts. */
#include "script/reader.h"

#include <string.h>

void tn_name_value(tn_reader *r, tn_name_scope *scope, const char *name, tn_value value) {
    tn_value *held = TN_NEW(r->cx, tn_value, 1);
    *held = value;
    tn_map_put(r->cx, &scope->values, name, held);
}

const tn_value *tn_look_up(const tn_reader *r, const char *name) {
    const tn_value *value = NULL;
    for (const tn_name_scope *scope = r->scope; scope && !value; scope = scope->outer)
        value = tn_map_get(&scope->values, name);
    return value;
}

/* However a script imports them, the three dialects are T, R and I from here on. */
tn_value tn_path_value(tn_reader *r, const char *path) {
    static const char *const aliases[][2] = {{"tenon", "tvm"},
                                             {"tvm.script.tirx", "T"},
                                             {"tvm.script.tir", "T"},
                                             {"tvm.script.relax", "R"},
                                             {"tvm.script.ir", "I"},
                                             {"typing.TypeVar", "TypeVar"},
                                             {"tvm.script.ir_module", "I.ir_module"}};
    for (int i = 0; i < TN_COUNT(aliases); i++) {
        size_t length = strlen(aliases[i][0]);
        if (strncmp(path, aliases[i][0], length) == 0 && (!path[length] || path[length] == '.'))
            path = tn_format(r->cx, "%s%s", aliases[i][1], path + length);
    }
    return (tn_value){.kind = TN_VALUE_PATH, .text = tn_intern(r->cx, path)};
}

static tn_value read_name(tn_reader *r, tn_syntax syntax) {
    const tn_value *known = tn_look_up(r, syntax->text);
    if (known) return *known;
    if (strcmp(syntax->text, "metadata") == 0)
        tn_refuse(r, syntax, "this text was printed without the data of its constants");
    if (!r->in_quoted_size || !r->function.scope) tn_refuse(r, syntax, "'%s' is not defined", syntax->text);
    tn_value size = tn_node_value(r, tn_size_var(r->cx, syntax->text));
    tn_name_value(r, r->function.scope, syntax->text, size);
    return size;
}

static tn_value read_items(tn_reader *r, tn_syntax syntax, tn_value_kind kind) {
    tn_value *items = TN_NEW(r->cx, tn_value, (size_t)syntax->count);
    for (int i = 0; i < syntax->count; i++)
        items[i] = syntax->at[i] ? tn_read_value(r, syntax->at[i]) : (tn_value){.position = syntax->position};
    return (tn_value){.kind = kind, .count = syntax->count, .at = items};
}

static tn_value read_attribute(tn_reader *r, tn_syntax syntax) {
    tn_value owner = tn_read_value(r, syntax->at[0]);
    if (owner.kind == TN_VALUE_PATH) return tn_path_value(r, tn_format(r->cx, "%s.%s", owner.text, syntax->text));
    if (tn_holds_tensor(&owner) && strcmp(syntax->text, "data") == 0) return owner;
    tn_refuse(r, syntax, "the attribute '%s' is not supported here", syntax->text);
}

/* Operators */

static bool is_number(const tn_value *value) { return value->kind == TN_VALUE_INT || value->kind == TN_VALUE_FLOAT; }
static double real_of(const tn_value *value) {
    return value->kind == TN_VALUE_INT ? (double)value->integer : value->real;
}

/* Arithmetic on bare numbers gives a bare number. Returns whether `kind` is such arithmetic. */
static bool fold_numbers(tn_reader *r, tn_kind kind, const tn_value *a, const tn_value *b, tn_value *result) {
    if (kind > TN_FLOOR_MOD) return false;
    if (kind >= TN_DIV && real_of(b) == 0) tn_fail(r->cx, "this divides by zero");
    if (kind == TN_DIV || a->kind == TN_VALUE_FLOAT || b->kind == TN_VALUE_FLOAT) {
        tn_scalar real = tn_scalar_binary(kind, TN_F64, (tn_scalar){.f = real_of(a)}, (tn_scalar){.f = real_of(b)});
        *result = (tn_value){.kind = TN_VALUE_FLOAT, .real = real.f};
        return kind <= TN_DIV;
    }
    tn_wide x = a->integer, y = b->integer, limit = (tn_wide)1 << 64;
    tn_wide rest = kind >= TN_FLOOR_DIV ? (x % y + y) % y : 0;
    *result = (tn_value){.kind = TN_VALUE_INT};
    if (kind == TN_MUL && __builtin_mul_overflow(x, y, &result->integer)) result->integer = limit;
    if (kind == TN_ADD || kind == TN_SUB) result->integer = kind == TN_ADD ? x + y : x - y;
    if (kind >= TN_FLOOR_DIV) result->integer = kind == TN_FLOOR_DIV ? (x - rest) / y : rest;
    if (result->integer >= limit || result->integer <= -limit) tn_fail(r->cx, "this integer does not fit in 64 bits");
    return true;
}

tn_value tn_apply_operator(tn_reader *r, const char *token, const char *position, const tn_value *a,
                           const tn_value *b) {
    const tn_operator *op = tn_operator_named(token);
    tn_value result;
    r->source.position = position;
    if (op->swapped) {
        const tn_value *first = b;
        b = a, a = first;
    }
    if (r->function.kind == TN_IN_GRAPH_FUNC && (tn_holds_tensor(a) || tn_holds_tensor(b)))
        return tn_apply_to_tensors(r, op, a, b);
    if (is_number(a) && is_number(b) && fold_numbers(r, op->kind, a, b, &result)) {
        result.position = position;
        return result;
    }
    tn_node pair[2];
    tn_as_pair(r, a, b, pair);
    if (!tn_operator_accepts(op, pair[0]->dtype))
        tn_fail(r->cx, "'%s' needs %s, but got %s", token,
                op->operands == TN_ON_BOOLS ? "bools" : "floats (use // or T.Div for integers)",
                tn_dtype_name(r->cx, pair[0]->dtype));
    return tn_node_value(r, tn_binary(r->cx, op->kind, pair[0], pair[1]));
}

/* a < b < c means a < b and b < c. */
static tn_value read_chain(tn_reader *r, tn_syntax chain) {
    bool compares = tn_operator_named(chain->at[1]->text)->precedence == TN_PREC_COMPARE;
    tn_value left = tn_read_value(r, chain->at[0]), result = left;
    for (int i = 1; i < chain->count; i++) {
        tn_syntax link = chain->at[i];
        tn_value right = tn_read_value(r, link->at[0]);
        tn_value next = tn_apply_operator(r, link->text, link->position, &left, &right);
        result = compares && i > 1 ? tn_apply_operator(r, "and", link->position, &result, &next) : next;
        left = compares ? right : result;
    }
    return result;
}

static tn_value read_unary(tn_reader *r, tn_syntax syntax) {
    tn_value operand = tn_read_value(r, syntax->at[0]), minus_one = {.kind = TN_VALUE_INT, .integer = -1};
    if (syntax->text[0] == '-' && is_number(&operand))
        return tn_apply_operator(r, "*", syntax->position, &operand, &minus_one);
    tn_node expr = tn_as_expr(r, &operand, TN_VOID);
    tn_point_at(r, syntax);
    switch (syntax->text[0]) {
    case '+': return operand;
    case '-': return tn_node_value(r, tn_mul(r->cx, expr, tn_cast(r->cx, expr->dtype, tn_int(r->cx, -1))));
    default:
        if (syntax->text[0] == 'n' && !tn_is_bool(expr->dtype)) tn_refuse_value(r, &operand, "a bool condition");
        return tn_node_value(r, tn_not(r->cx, expr));
    }
}

static tn_value read_conditional(tn_reader *r, tn_syntax syntax) {
    tn_value parts = read_items(r, syntax, TN_VALUE_LIST);
    tn_node condition = tn_as_condition(r, &parts.at[0]), sides[2];
    tn_as_pair(r, &parts.at[1], &parts.at[2], sides);
    tn_point_at(r, syntax);
    return tn_node_value(r, tn_if_then_else(r->cx, condition, sides[0], sides[1]));
}

/* Subscripts */

/* The start and the length of `slice` on an axis of this extent. */
static void read_range(tn_reader *r, const tn_value *slice, tn_node whole, tn_node range[2]) {
    tn_value start = slice->at[0], stop = tn_is_given(&slice->at[1]) ? slice->at[1] : tn_node_value(r, whole);
    if (!tn_is_given(&start)) start.kind = TN_VALUE_INT;
    if (tn_is_given(&slice->at[2])) tn_refuse(r, slice, "a slice with a step is not supported; use T.Ramp");
    tn_as_integer(r, &start);
    tn_as_integer(r, &stop);
    tn_as_pair(r, &start, &stop, range);
    if (range[1]->kind == TN_ADD && range[1]->at[0] == range[0])
        range[1] = range[1]->at[1];
    else if (!tn_is_int(range[0], 0))
        range[1] = tn_simplify(r->cx, tn_sub(r->cx, range[1], range[0]));
}

/* A load, or a region if there is a slice. */
static tn_value index_buffer(tn_reader *r, const tn_value *owner, const tn_value *index) {
    tn_ctx *cx = r->cx;
    tn_node buffer = tn_as_buffer(r, owner), starts[TN_MAX_RANK], extents[TN_MAX_RANK];
    tn_value items = tn_items_of(index);
    int rank = tn_rank(buffer);
    bool is_region = false;
    if (items.count != rank) tn_refuse(r, owner, "this buffer has rank %d, but is given %d indices", rank, items.count);
    for (int axis = 0; axis < rank; axis++) {
        const tn_value *item = &items.at[axis];
        tn_node range[2];
        if (item->kind == TN_VALUE_SLICE) {
            read_range(r, item, tn_dim(buffer, axis), range);
            is_region = true;
        } else {
            range[0] = axis + 1 < rank ? tn_as_integer(r, item) : tn_as_expr(r, item, TN_VOID);
            range[1] = tn_number(cx, range[0]->dtype, 1);
        }
        starts[axis] = range[0], extents[axis] = range[1];
    }
    tn_point_at(r, owner);
    if (!is_region) return tn_node_value(r, tn_load(cx, buffer, starts));
    return tn_node_value(r, tn_make(cx, TN_HEADER(.kind = TN_REGION),
                                    TN_NODES_OF(buffer, tn_list(cx, starts, rank), tn_list(cx, extents, rank))));
}

static tn_value index_list(tn_reader *r, const tn_value *list, const tn_value *index) {
    tn_wide position = tn_as_kind(r, index, TN_VALUE_INT)->integer;
    if (position < -list->count || position >= list->count)
        tn_refuse(r, index, "this index is out of range for %d items", list->count);
    return list->at[position < 0 ? position + list->count : position];
}

static tn_value index_dictionary(tn_reader *r, const tn_value *dictionary, const tn_value *index) {
    const char *key = tn_as_string(r, index);
    for (int i = 0; i < dictionary->count; i += 2)
        if (dictionary->at[i].kind == TN_VALUE_STRING && strcmp(dictionary->at[i].text, key) == 0)
            return dictionary->at[i + 1];
    tn_refuse(r, index, "the dictionary has no key '%s'", key);
}

static tn_value read_subscript(tn_reader *r, tn_syntax syntax) {
    tn_value owner = tn_read_value(r, syntax->at[0]), index = tn_read_value(r, syntax->at[1]);
    if (owner.kind == TN_VALUE_LIST) return index_list(r, &owner, &index);
    if (owner.kind == TN_VALUE_DICT) return index_dictionary(r, &owner, &index);
    if (owner.kind != TN_VALUE_PATH) return index_buffer(r, &owner, &index);
    if (strcmp(owner.text, "T.let") == 0) return index;
    if (strcmp(owner.text, "T.Buffer") == 0 && index.kind == TN_VALUE_LIST && index.count == 2)
        return tn_node_value(r, tn_as_tensor_type(r, &index.at[0], &index.at[1]));
    tn_refuse(r, syntax, "%s[...] is not supported", owner.text);
}

static tn_value read_any(tn_reader *r, tn_syntax syntax) {
    switch (syntax->kind) {
    case TN_PY_NAME: return read_name(r, syntax);
    case TN_PY_INT: return (tn_value){.kind = TN_VALUE_INT, .integer = syntax->number.integer};
    case TN_PY_FLOAT: return (tn_value){.kind = TN_VALUE_FLOAT, .real = syntax->number.real};
    case TN_PY_STRING: return (tn_value){.kind = TN_VALUE_STRING, .text = syntax->text};
    case TN_PY_TUPLE: return read_items(r, syntax, TN_VALUE_LIST);
    case TN_PY_DICT: return read_items(r, syntax, TN_VALUE_DICT);
    case TN_PY_SLICE: return read_items(r, syntax, TN_VALUE_SLICE);
    case TN_PY_ATTRIBUTE: return read_attribute(r, syntax);
    case TN_PY_SUBSCRIPT: return read_subscript(r, syntax);
    case TN_PY_UNARY: return read_unary(r, syntax);
    case TN_PY_CHAIN: return read_chain(r, syntax);
    case TN_PY_CONDITIONAL: return read_conditional(r, syntax);
    case TN_PY_CALL: {
        tn_value callee = tn_read_value(r, syntax->at[0]);
        return tn_read_call(r, &callee, syntax);
    }
    default: tn_refuse_statement(r, syntax);
    }
}

tn_value tn_read_value(tn_reader *r, tn_syntax syntax) {
    tn_point_at(r, syntax);
    tn_value value = read_any(r, syntax);
    r->source.position = value.position = syntax->position;
    return value;
}

/* Assignment */

const char *tn_target_name(const tn_reader *r, int index, const char *otherwise) {
    tn_syntax target = r->target;
    if (target && target->kind == TN_PY_TUPLE && index < target->count) target = target->at[index];
    return target && target->kind == TN_PY_NAME ? target->text : otherwise;
}

tn_value tn_read_assigned(tn_reader *r, tn_syntax assignment) {
    r->target = assignment->at[0];
    tn_value value = tn_read_value(r, assignment->at[2]);
    r->target = NULL;
    return value;
}

void tn_name_target(tn_reader *r, tn_syntax target, const tn_value *value) {
    if (target->kind == TN_PY_NAME && !tn_is_python_keyword(target->text)) {
        tn_name_value(r, r->scope, target->text, *value);
        return;
    }
    if (target->kind != TN_PY_TUPLE) tn_refuse(r, target, "this cannot be assigned to");
    tn_value items = tn_items_of(value);
    if (items.count != target->count)
        tn_refuse(r, target, "there are %d names for %d values", target->count, items.count);
    for (int i = 0; i < items.count; i++) tn_name_target(r, target->at[i], &items.at[i]);
}
