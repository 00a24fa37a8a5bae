#include "import/onnx/values.h"

tn_node tn_onnx_wrap(tn_ctx *cx, tn_onnx_sequence s) {
    return tn_make(cx, TN_HEADER(.kind = TN_LIST, .dtype = s.dtype, .imm.i = s.kind),
                   TN_NODES_OF(s.present, s.items, s.data, s.table, s.element));
}

tn_onnx_sequence tn_onnx_unwrap(tn_node value) {
    const tn_node *at = value->at;
    return (tn_onnx_sequence){(tn_onnx_container)value->imm.i, value->dtype, at[0], at[1], at[2], at[3], at[4]};
}

tn_node tn_onnx_as_optional(tn_ctx *cx, tn_node value) {
    tn_onnx_sequence s = {TN_ONNX_OPTIONAL_TENSOR, value->dtype, .items = TN_LIST_OF(cx, value)};
    if (tn_onnx_is_container(value)) {
        s = tn_onnx_unwrap(value);
        if (s.present) return value;
        s.kind = TN_ONNX_OPTIONAL_SEQUENCE;
    }
    s.present = tn_scalar_tensor(cx, tn_bool(cx, true));
    return tn_onnx_wrap(cx, s);
}

void tn_onnx_add_parts(tn_ctx *cx, tn_nodes *parts, tn_node value) {
    if (!tn_onnx_is_container(value)) {
        TN_PUSH(cx, *parts, value);
        return;
    }
    tn_onnx_sequence s = tn_onnx_unwrap(value);
    tn_node contents = s.items ? s.items : TN_LIST_OF(cx, s.data, s.table);
    TN_EACH (part, *contents) TN_PUSH(cx, *parts, *part);
    if (s.present) TN_PUSH(cx, *parts, s.present);
}

tn_node tn_onnx_with_parts(tn_ctx *cx, tn_node value, const tn_node **parts) {
    if (!tn_onnx_is_container(value)) return *(*parts)++;
    tn_onnx_sequence s = tn_onnx_unwrap(value);
    if (s.items) {
        s.items = tn_list(cx, *parts, s.items->count);
        if (s.items->count) *parts += s.items->count;
    } else {
        s.data = *(*parts)++;
        s.table = *(*parts)++;
    }
    if (s.present) s.present = *(*parts)++;
    return tn_onnx_wrap(cx, s);
}

/* Forms */

tn_node tn_onnx_tensor_form(tn_ctx *cx, tn_dtype dtype, const tn_node *extents, int rank) {
    return tn_make(cx, TN_HEADER(.kind = TN_TENSOR_TYPE, .dtype = dtype), extents, rank);
}

bool tn_onnx_is_known_at(tn_ctx *cx, tn_node expr, tn_onnx_moment moment) {
    tn_nodes vars = tn_collect(cx, expr, TN_VAR);
    TN_EACH (var, vars)
        if ((*var)->id > moment) return false;
    return true;
}

tn_node tn_onnx_form_of_type(tn_ctx *cx, tn_node type, tn_onnx_moment moment) {
    tn_node extents[TN_MAX_RANK];
    for (int axis = 0; axis < type->count; axis++)
        extents[axis] = tn_onnx_is_known_at(cx, type->at[axis], moment) ? type->at[axis] : tn_int(cx, -1);
    return tn_onnx_tensor_form(cx, type->dtype, extents, type->count);
}

tn_node tn_onnx_form(tn_ctx *cx, tn_node value, tn_onnx_moment moment) {
    tn_nodes parts = {0};
    tn_onnx_add_parts(cx, &parts, value);
    TN_EACH (part, parts) *part = tn_onnx_form_of_type(cx, (*part)->type, moment);
    tn_node form = tn_onnx_with_parts(cx, value, &(const tn_node *){parts.at});
    if (!tn_onnx_is_container(form)) return form;
    tn_onnx_sequence s = tn_onnx_unwrap(form);
    if (s.element) s.element = tn_onnx_form_of_type(cx, s.element, moment);
    return tn_onnx_wrap(cx, s);
}

static tn_node join_tensors(tn_ctx *cx, tn_node a, tn_node b) {
    if (!a || !b || a->count != b->count) return NULL;
    tn_node extents[TN_MAX_RANK];
    for (int axis = 0; axis < a->count; axis++)
        extents[axis] = a->at[axis] == b->at[axis] ? a->at[axis] : tn_int(cx, -1);
    return tn_onnx_tensor_form(cx, a->dtype, extents, a->count);
}

tn_node tn_onnx_join_all(tn_ctx *cx, const tn_node *forms, int count) {
    tn_node joined = count ? forms[0] : NULL;
    for (int i = 1; i < count; i++) joined = join_tensors(cx, joined, forms[i]);
    return joined;
}

/* NULL unless both have their elements listed, alike in number and in ranks. */
static tn_node join_items(tn_ctx *cx, tn_node a, tn_node b) {
    if (!a || !b || a->count != b->count) return NULL;
    tn_nodes items = {0};
    for (int i = 0; i < a->count; i++) {
        TN_PUSH(cx, items, join_tensors(cx, a->at[i], b->at[i]));
        if (!items.at[i]) return NULL;
    }
    return tn_list(cx, items.at, items.count);
}

static void add_element_forms(tn_ctx *cx, tn_nodes *forms, tn_onnx_sequence s) {
    if (s.items)
        TN_EACH (item, *s.items) TN_PUSH(cx, *forms, *item);
    else
        TN_PUSH(cx, *forms, s.element);
}

static tn_node join_sequences(tn_ctx *cx, tn_onnx_sequence a, tn_onnx_sequence b) {
    tn_onnx_sequence s = {a.kind, a.dtype, .items = join_items(cx, a.items, b.items)};
    if (a.present) s.present = tn_tensor_type(cx, TN_BOOL, NULL, 0);
    if (s.items) return tn_onnx_wrap(cx, s);
    tn_nodes elements = {0};
    add_element_forms(cx, &elements, a);
    add_element_forms(cx, &elements, b);
    s.element = tn_onnx_join_all(cx, elements.at, elements.count);
    s.data = tn_onnx_tensor_form(cx, s.dtype, TN_NODES_OF(tn_int(cx, -1)));
    s.table = tn_onnx_tensor_form(cx, TN_I64, TN_NODES_OF(tn_int(cx, -1), tn_int(cx, TENON_TABLE_COLUMNS)));
    return tn_onnx_wrap(cx, s);
}

const char *tn_onnx_describe_kind(tn_node value) {
    static const char *const kinds[] = {"a sequence", "an optional tensor", "an optional sequence"};
    return tn_onnx_is_container(value) ? kinds[value->imm.i] : "a tensor";
}

tn_node tn_onnx_join(tn_ctx *cx, tn_node a, tn_node b) {
    if (tn_onnx_is_optional(a) || tn_onnx_is_optional(b))
        a = tn_onnx_as_optional(cx, a), b = tn_onnx_as_optional(cx, b);
    if (a->kind != b->kind || a->imm.i != b->imm.i || !tn_dtype_equal(a->dtype, b->dtype))
        tn_fail(cx, "a value is %s of %s on one path, and %s of %s on another", tn_onnx_describe_kind(a),
                tn_dtype_name(cx, a->dtype), tn_onnx_describe_kind(b), tn_dtype_name(cx, b->dtype));
    return tn_onnx_is_container(a) ? join_sequences(cx, tn_onnx_unwrap(a), tn_onnx_unwrap(b)) : join_tensors(cx, a, b);
}

tn_node tn_onnx_conform(tn_onnx_call *c, tn_node value, tn_node form) {
    if (tn_onnx_is_optional(form)) value = tn_onnx_as_optional(c->cx, value);
    if (!tn_onnx_is_container(form) || tn_onnx_unwrap(form).items) return value;
    return tn_onnx_wrap(c->cx, tn_onnx_pack(c, tn_onnx_unwrap(value)));
}
