#include "ops/args.h"

#include <string.h>

#include "arith/format.h"
#include "base/text.h"

tn_node tn_float(tn_ctx *cx, double value) { return tn_number(cx, TN_F64, value); }

tn_node tn_ints(tn_ctx *cx, const int64_t *values, int count) {
    tn_node *items = TN_NEW(cx, tn_node, (size_t)count);
    for (int i = 0; i < count; i++) items[i] = tn_int(cx, values[i]);
    return tn_list(cx, items, count);
}

tn_node tn_shape_of(tn_ctx *cx, tn_node tensor) { return tn_list(cx, tensor->type->at, tn_rank(tensor)); }

tn_node tn_scalar_tensor(tn_ctx *cx, tn_node value) {
    value = tn_simplify(cx, value);
    return tn_tensor_of(cx, tn_tensor_type(cx, value->dtype, NULL, 0), &value);
}

static void collect_operands(tn_ctx *cx, tn_node parent, tn_nodes *operands, tn_map *seen) {
    TN_EACH (arg, *parent) {
        if (!*arg) continue;
        if ((*arg)->kind == TN_LIST) collect_operands(cx, *arg, operands, seen);
        if (!tn_is_tensor(*arg) || tn_map_get(seen, *arg)) continue;
        tn_map_put(cx, seen, *arg, *arg);
        TN_PUSH(cx, *operands, *arg);
    }
}

tn_nodes tn_operands(tn_ctx *cx, tn_node call) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_nodes operands = {0};
    collect_operands(cx, call, &operands, &(tn_map){.in_scratch = true});
    tn_arena_rewind(&cx->scratch, mark);
    return operands;
}

const char *tn_op_name(tn_ctx *cx, tn_node call) { return tn_op_signature(cx, tn_op_of(call))->name; }

tn_node tn_arg(tn_ctx *cx, tn_node call, const char *name) {
    const tn_signature *signature = tn_op_signature(cx, tn_op_of(call));
    for (int i = 0; i < signature->params.count; i++)
        if (strcmp(signature->params.at[i].name, name) == 0) return call->at[i];
    tn_bug(cx, "%s has no argument '%s'", signature->name, name);
}

int64_t tn_known_int(tn_ctx *cx, tn_node value, const char *what) {
    if (value->kind != TN_INT)
        tn_fail(cx, "%s must be known when compiling, but is %s", what, tn_format_extent(cx, value));
    return value->imm.i;
}

int tn_axis(tn_ctx *cx, tn_node axis, int rank) {
    int64_t value = tn_known_int(cx, axis, "an axis");
    if (value < -rank || value >= rank) tn_fail(cx, "axis %lld is out of range for rank %d", (long long)value, rank);
    return (int)(value < 0 ? value + rank : value);
}

unsigned tn_axis_set(tn_ctx *cx, tn_node axes, int rank) {
    if (!axes) return (1U << rank) - 1;
    unsigned set = 0;
    TN_EACH (item, *axes) {
        int axis = tn_axis(cx, *item, rank);
        if (tn_has_axis(set, axis)) tn_fail(cx, "axis %d appears twice in %s", axis, tn_format_shape(cx, axes));
        set |= 1U << axis;
    }
    return set;
}

int tn_choice_arg(tn_ctx *cx, tn_node call, const char *name, const char *const *choices, int count) {
    const char *value = tn_arg(cx, call, name)->name;
    for (int i = 0; i < count; i++)
        if (strcmp(choices[i], value) == 0) return i;
    tn_text list = {0};
    for (int i = 0; i < count; i++) tn_append(cx, &list, "%s%s", i ? ", " : "", choices[i]);
    tn_fail(cx, "'%s' of %s must be one of %s, but is \"%s\"", name, tn_op_name(cx, call), tn_text_chars(&list), value);
}

tn_dtype tn_named_dtype(tn_ctx *cx, tn_node name) {
    tn_dtype type = tn_dtype_parse(name->name);
    if (type.lanes != 1) tn_fail(cx, "\"%s\" is not an element type", name->name);
    return type;
}

tn_node tn_only_element(tn_ctx *cx, tn_node tensor) {
    if (tn_static_count(tensor->type) != 1)
        tn_fail(cx, "expected a tensor of one element, but got one of shape %s", tn_format_shape(cx, tensor->type));
    tn_node zeros[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(tensor); i++) zeros[i] = tn_int(cx, 0);
    return tn_load(cx, tensor, zeros);
}

tn_node tn_literal_of(tn_ctx *cx, tn_node tensor) {
    return tensor->kind == TN_CONSTANT && tn_static_count(tensor->type) == 1 ? tn_only_element(cx, tensor) : NULL;
}
