#include "ops/shapes.h"

void tn_extend(tn_ctx *cx, tn_shape *shape, const tn_node *extents, int count) {
    if (shape->count + count > TN_MAX_RANK) tn_fail(cx, "a tensor has more than %d axes, the limit", TN_MAX_RANK);
    for (int i = 0; i < count; i++) shape->at[shape->count++] = extents[i];
}

tn_shape tn_shape_from(tn_ctx *cx, const tn_node *extents, int count) {
    tn_shape shape = {0};
    tn_extend(cx, &shape, extents, count);
    return shape;
}

tn_node tn_result_type(tn_ctx *cx, tn_dtype element, const tn_shape *shape) {
    tn_node extents[TN_MAX_RANK];
    for (int i = 0; i < shape->count; i++) extents[i] = tn_simplify(cx, shape->at[i]);
    return tn_tensor_type(cx, element, extents, shape->count);
}

tn_node tn_reshape(tn_graph *graph, tn_node x, const tn_shape *shape) {
    return TN_EMIT(graph, reshape, x, tn_list(graph->cx, shape->at, shape->count));
}

tn_node tn_along_axis(tn_graph *graph, tn_node vector, int axis, int rank) {
    tn_shape shape = {{tn_element_count(graph->cx, vector->type)}, 1};
    while (shape.count < rank - axis) tn_add_axis(graph->cx, &shape, tn_int(graph->cx, 1));
    return tn_reshape(graph, vector, &shape);
}

tn_node tn_number_like(tn_ctx *cx, tn_node x, double value) {
    return tn_scalar_tensor(cx, tn_number(cx, x->dtype, value));
}

tn_node tn_within_size_limit(tn_ctx *cx, tn_node value) {
    if (value->kind != TN_INT) return value;
    return tn_int(cx, tn_max64(-TN_SIZE_LIMIT, tn_min64(value->imm.i, TN_SIZE_LIMIT)));
}

void tn_require_rank(tn_ctx *cx, tn_node call, tn_node operand, int least, int most) {
    if (tn_rank(operand) >= least && tn_rank(operand) <= most) return;
    tn_fail(cx, "%s needs an operand of rank %d%s, but got one of shape %s", tn_op_name(cx, call), least,
            most > least ? " or more" : "", tn_format_shape(cx, operand->type));
}

void tn_require_one_dtype(tn_ctx *cx, tn_node call) {
    tn_nodes operands = tn_operands(cx, call);
    if (!operands.count) tn_fail(cx, "%s needs at least one operand", tn_op_name(cx, call));
    TN_EACH (operand, operands)
        if (!tn_dtype_equal(operands.at[0]->dtype, (*operand)->dtype))
            tn_fail(cx, "the operands of %s must have one type, but are %s and %s", tn_op_name(cx, call),
                    tn_dtype_name(cx, operands.at[0]->dtype), tn_dtype_name(cx, (*operand)->dtype));
}

tn_dtype tn_out_dtype(tn_ctx *cx, tn_node call) {
    tn_node name = tn_arg(cx, call, "out_dtype");
    return name ? tn_named_dtype(cx, name) : call->at[0]->dtype;
}

tn_node tn_require_extent(tn_graph *graph, tn_node call, tn_node extent) {
    tn_ctx *cx = graph->cx;
    extent = tn_simplify(cx, extent);
    if (tn_bounds(cx, extent).low < 0)
        tn_require(graph, tn_le(cx, tn_int(cx, 0), extent), "%s would give a tensor the negative extent %s",
                   tn_op_name(cx, call), tn_format_extent(cx, extent));
    return extent;
}

tn_node tn_require_same_extent(tn_graph *graph, tn_node call, tn_node a, int a_axis, tn_node b, int b_axis) {
    tn_ctx *cx = graph->cx;
    tn_node first = tn_dim(a, a_axis), second = tn_dim(b, b_axis);
    if (first == second) return first;
    tn_require(graph, tn_eq(cx, first, second), "%s needs axis %d of %s and axis %d of %s to be equal",
               tn_op_name(cx, call), a_axis, tn_format_shape(cx, a->type), b_axis, tn_format_shape(cx, b->type));
    return second->kind == TN_INT || (first->count && !second->count) ? second : first;
}

static tn_node is_one(tn_ctx *cx, tn_node extent) { return tn_simplify(cx, tn_eq(cx, extent, tn_int(cx, 1))); }

/* The c for which `extent` is min(wide, c), if c > 1; otherwise NULL. Such an extent is 1 only when `wide` is, so it
 * never stretches. A table of positions that is sliced to the length of the input has one. */
static tn_node cap_of(tn_ctx *cx, tn_node extent, tn_node wide) {
    int64_t most = tn_bounds(cx, extent).high;
    if (extent->kind == TN_INT || most < 2 || most >= TN_SIZE_LIMIT) return NULL;
    return tn_prove_equal(cx, extent, tn_min(cx, wide, tn_int(cx, most))) ? tn_int(cx, most) : NULL;
}

/* Whether `wide` is 1 only when `extent` is too, so that it is the result of broadcasting them. It notices the
 * results of earlier broadcasts, which would otherwise nest deeper with each operator. */
static bool absorbs(tn_ctx *cx, tn_node wide, tn_node extent) {
    if (wide == extent || tn_is_int(is_one(cx, wide), 0)) return true;
    if (wide->kind != TN_SELECT || tn_condition(wide) != is_one(cx, tn_else(wide))) return false;
    return absorbs(cx, tn_then(wide), extent) || absorbs(cx, tn_else(wide), extent);
}

/* Sets `condition` to what the sizes must meet, or leaves it if there is nothing. */
static tn_node broadcast_extent(tn_ctx *cx, tn_node a, tn_node b, tn_node *condition) {
    if (a == b || tn_is_int(b, 1)) return a;
    if (tn_is_int(a, 1)) return b;
    tn_node a_cap = cap_of(cx, a, b), b_cap = cap_of(cx, b, a);
    if (a_cap || b_cap) {
        *condition = a_cap ? tn_le(cx, b, a_cap) : tn_le(cx, a, b_cap);
        return a_cap ? b : a;
    }
    *condition = tn_or(cx, tn_eq(cx, a, b), tn_or(cx, is_one(cx, a), is_one(cx, b)));
    if (b->kind != TN_INT && absorbs(cx, a, b)) return a;
    return absorbs(cx, b, a) ? b : tn_simplify(cx, tn_select(cx, is_one(cx, a), b, a));
}

void tn_broadcast_shape(tn_graph *graph, tn_shape *shape, const tn_node *extents, int count) {
    tn_ctx *cx = graph->cx;
    tn_shape wide = tn_shape_from(cx, extents, (int)tn_max64(count - shape->count, 0));
    tn_extend(cx, &wide, shape->at, shape->count);
    for (int i = 0; i < count; i++) {
        tn_node *extent = &wide.at[wide.count - count + i], condition = NULL;
        *extent = broadcast_extent(cx, *extent, extents[i], &condition);
        if (condition)
            tn_require(graph, condition, "the shapes %s and %s cannot be broadcast together",
                       tn_format_shape(cx, tn_list(cx, shape->at, shape->count)),
                       tn_format_shape(cx, tn_list(cx, extents, count)));
    }
    *shape = wide;
}

tn_node tn_broadcast_index(tn_ctx *cx, tn_node index, tn_node extent, tn_node wide) {
    if (tn_is_int(extent, 1)) return tn_int(cx, 0);
    if (extent == wide || extent->kind == TN_INT || cap_of(cx, extent, wide)) return index;
    if (tn_prove(cx, tn_le(cx, extent, tn_int(cx, 1)))) return tn_int(cx, 0);
    return tn_mul(cx, index, tn_cast(cx, TN_I64, tn_simplify(cx, tn_ne(cx, extent, tn_int(cx, 1)))));
}

tn_node tn_broadcast_load(tn_ctx *cx, tn_node operand, tn_node call, const tn_node *index) {
    tn_node at[TN_MAX_RANK];
    int skipped = tn_rank(call) - tn_rank(operand);
    for (int i = 0; i < tn_rank(operand); i++)
        at[i] = tn_broadcast_index(cx, index[skipped + i], tn_dim(operand, i), tn_dim(call, skipped + i));
    return tn_load(cx, operand, at);
}
