/* What is done to sequences. A listed one stays listed while positions are known, and so costs nothing at run time.
 * A packed one's rows may lie in any order in its data, so inserting appends to the data and erasing leaves it alone.
 */
#include "import/onnx/values.h"

tn_node tn_onnx_table_row(tn_ctx *cx, tn_node start, tn_node tensor) {
    tn_node row[TENON_TABLE_COLUMNS] = {[TENON_TABLE_START] = start, [TENON_TABLE_RANK] = tn_int(cx, tn_rank(tensor))};
    for (int axis = 0; axis < TN_MAX_RANK; axis++)
        row[TENON_TABLE_EXTENTS + axis] = axis < tn_rank(tensor) ? tn_dim(tensor, axis) : tn_int(cx, 1);
    return tn_tensor_of(cx, tn_tensor_type(cx, TN_I64, TN_NODES_OF(tn_int(cx, 1), tn_int(cx, TENON_TABLE_COLUMNS))),
                        row);
}

static tn_node flattened(tn_onnx_call *c, tn_node tensor) {
    return EMIT(reshape, tensor, TN_LIST_OF(c->cx, tn_element_count(c->cx, tensor->type)));
}

tn_onnx_sequence tn_onnx_pack(tn_onnx_call *c, tn_onnx_sequence s) {
    if (!s.items) return s;
    tn_ctx *cx = c->cx;
    tn_nodes data = {0}, rows = {0}, forms = {0};
    tn_node start = tn_int(cx, 0);
    TN_EACH (item, *s.items) {
        TN_PUSH(cx, data, flattened(c, *item));
        TN_PUSH(cx, rows, tn_onnx_table_row(cx, start, *item));
        TN_PUSH(cx, forms, (*item)->type);
        start = tn_simplify(cx, tn_add(cx, start, tn_element_count(cx, (*item)->type)));
    }
    s.items = NULL;
    s.element = tn_onnx_join_all(cx, forms.at, forms.count);
    s.data = data.count ? EMIT(concat, tn_list(cx, data.at, data.count)) : tn_onnx_zeros(c, s.dtype, TN_INTS(cx, 0));
    s.table = rows.count ? EMIT(concat, tn_list(cx, rows.at, rows.count))
                         : tn_onnx_zeros(c, TN_I64, TN_INTS(cx, 0, TENON_TABLE_COLUMNS));
    return s;
}

tn_node tn_onnx_length(tn_ctx *cx, tn_onnx_sequence s) {
    return s.items ? tn_int(cx, s.items->count) : tn_dim(s.table, 0);
}

/* `past_end` is 1 where the position after the last element counts. */
static tn_node from_front(tn_onnx_call *c, tn_onnx_sequence s, tn_node position, int past_end) {
    tn_ctx *cx = c->cx;
    tn_node length = tn_onnx_length(cx, s), zero = tn_int(cx, 0);
    position = tn_simplify(cx, tn_select(cx, tn_lt(cx, position, zero), tn_add(cx, position, length), position));
    tn_require(c->graph,
               tn_and(cx, tn_le(cx, zero, position), tn_lt(cx, position, tn_add(cx, length, tn_int(cx, past_end)))),
               "the position is out of range for the sequence");
    return tn_bind_size(c->graph, position, "the position");
}

static tn_node stored_extent(tn_onnx_call *c, tn_node row, int axis, tn_node known) {
    tn_node extent = tn_read_int(c->graph, row, TENON_TABLE_EXTENTS + axis);
    if (tn_onnx_varies(known)) return tn_bind_size(c->graph, extent, "an extent of a sequence's element");
    tn_require(c->graph, tn_eq(c->cx, extent, known), "axis %d of an element must have the extent %s", axis,
               tn_format_extent(c->cx, known));
    return known;
}

/* A table may come from the caller, so nothing in it is trusted. */
tn_node tn_onnx_element_at(tn_onnx_call *c, tn_onnx_sequence s, tn_node position) {
    tn_ctx *cx = c->cx;
    position = from_front(c, s, position, 0);
    if (s.items && position->kind == TN_INT) return s.items->at[position->imm.i];
    s = tn_onnx_pack(c, s);
    if (!s.element) tn_fail(cx, "reading a sequence whose elements have no one known rank is not supported");
    tn_node row = EMIT(take, s.table, tn_scalar_tensor(cx, position)), count = tn_int(cx, 1);
    tn_require(c->graph, tn_eq(cx, tn_read_int(c->graph, row, TENON_TABLE_RANK), tn_int(cx, s.element->count)),
               "an element must have rank %d", s.element->count);
    tn_shape shape = {0};
    for (int axis = 0; axis < s.element->count; axis++) {
        tn_add_axis(cx, &shape, stored_extent(c, row, axis, s.element->at[axis]));
        count = tn_mul(cx, count, shape.at[axis]);
    }
    tn_node start = tn_bind_size(c->graph, tn_read_int(c->graph, row, TENON_TABLE_START), "the start of an element");
    tn_node end = tn_add(cx, start, count);
    tn_require(c->graph, tn_le(cx, end, tn_dim(s.data, 0)), "an element lies outside the sequence's data");
    return tn_reshape(c->graph, tn_onnx_slice(c, s.data, 0, start, end), &shape);
}

/* Puts `tensor`, unless it is NULL, in the place of `removed` elements. */
static tn_onnx_sequence splice(tn_onnx_call *c, tn_onnx_sequence s, tn_node position, int removed, tn_node tensor) {
    tn_ctx *cx = c->cx;
    tn_nodes kept = {0};
    if (s.items && (position->kind == TN_INT || s.items->count == removed)) {
        int64_t at = position->kind == TN_INT ? position->imm.i : 0;
        for (int i = 0; i < at; i++) TN_PUSH(cx, kept, s.items->at[i]);
        if (tensor) TN_PUSH(cx, kept, tensor);
        for (int64_t i = at + removed; i < s.items->count; i++) TN_PUSH(cx, kept, s.items->at[i]);
        s.items = tn_list(cx, kept.at, kept.count);
        return s;
    }
    s = tn_onnx_pack(c, s);
    tn_node length = tn_onnx_length(cx, s), rest = tn_simplify(cx, tn_add(cx, position, tn_int(cx, removed)));
    TN_PUSH(cx, kept, tn_onnx_slice(c, s.table, 0, tn_int(cx, 0), position));
    if (tensor) {
        TN_PUSH(cx, kept, tn_onnx_table_row(cx, tn_dim(s.data, 0), tensor));
        s.data = EMIT(concat, TN_LIST_OF(cx, s.data, flattened(c, tensor)));
        s.element = tn_onnx_join_all(cx, TN_NODES_OF(s.element, tensor->type));
    }
    if (rest != length) TN_PUSH(cx, kept, tn_onnx_slice(c, s.table, 0, rest, length));
    s.table = EMIT(concat, tn_list(cx, kept.at, kept.count));
    return s;
}

tn_onnx_sequence tn_onnx_insert(tn_onnx_call *c, tn_onnx_sequence s, tn_node position, tn_node tensor) {
    if (!tn_dtype_equal(s.dtype, tensor->dtype))
        tn_fail(c->cx, "a sequence of %s cannot hold a tensor of %s", tn_dtype_name(c->cx, s.dtype),
                tn_dtype_name(c->cx, tensor->dtype));
    return splice(c, s, position ? from_front(c, s, position, 1) : tn_onnx_length(c->cx, s), 0, tensor);
}

tn_onnx_sequence tn_onnx_erase(tn_onnx_call *c, tn_onnx_sequence s, tn_node position) {
    return splice(c, s, from_front(c, s, position, 0), 1, NULL);
}

tn_node tn_onnx_content(tn_onnx_call *c, tn_node value) {
    if (!tn_onnx_is_optional(value)) return value;
    tn_ctx *cx = c->cx;
    tn_onnx_sequence s = tn_onnx_unwrap(value);
    tn_require(c->graph, tn_ne(cx, tn_read_int(c->graph, s.present, 0), tn_int(cx, 0)), "the optional is empty");
    if (s.kind == TN_ONNX_OPTIONAL_TENSOR) return tn_onnx_element_at(c, s, tn_int(cx, 0));
    s.kind = TN_ONNX_SEQUENCE;
    s.present = NULL;
    return tn_onnx_wrap(cx, s);
}
