/* Operators whose element is one element of their operand. */
#include "ops/shapes.h"

/* reshape */

/* Splits a product into its literal coefficient and its other factors. */
static void factorise(tn_ctx *cx, tn_node product, tn_node *coefficient, tn_nodes *factors) {
    if (product->kind == TN_INT)
        *coefficient = tn_mul(cx, *coefficient, product);
    else if (product->kind == TN_MUL)
        TN_EACH (factor, *product) factorise(cx, *factor, coefficient, factors);
    else
        TN_PUSH(cx, *factors, product);
}

/* The extent that -1 stands for. Common sizes cancel first, so it is right even when one of them is 0. */
static tn_node missing_extent(tn_ctx *cx, tn_node type, const tn_shape *others) {
    tn_node dividend = tn_int(cx, 1), divisor = dividend;
    tn_nodes above = {0}, below = {0};
    TN_EACH (extent, *type) factorise(cx, *extent, &dividend, &above);
    TN_EACH (extent, *others) factorise(cx, *extent, &divisor, &below);
    if (tn_is_int(divisor, 0)) tn_fail(cx, "reshape cannot work out the extent -1 beside an extent of 0");
    TN_EACH (factor, below) {
        int match = 0;
        while (match < above.count && above.at[match] != *factor) match++;
        if (match < above.count)
            above.at[match] = above.at[--above.count];
        else
            divisor = tn_mul(cx, divisor, *factor);
    }
    TN_EACH (factor, above) dividend = tn_mul(cx, dividend, *factor);
    return tn_floor_div(cx, dividend, tn_max(cx, divisor, tn_int(cx, 1)));
}

static tn_node infer_reshape(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], wanted = call->at[1];
    tn_shape shape = tn_shape_from(cx, wanted->at, wanted->count);
    int missing = tn_position(shape.at, shape.count, tn_int(cx, -1));
    if (missing >= 0) shape.at[missing] = tn_int(cx, 1);
    TN_EACH (extent, shape) tn_require_extent(graph, call, *extent);
    if (missing >= 0) shape.at[missing] = missing_extent(cx, x->type, &shape);
    tn_node type = tn_result_type(cx, x->dtype, &shape);
    tn_require(graph, tn_eq(cx, tn_element_count(cx, x->type), tn_element_count(cx, type)),
               "cannot reshape %s to %s, which has another number of elements", tn_format_shape(cx, x->type),
               tn_format_shape(cx, wanted));
    return type;
}

static tn_node reshape_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node x = call->at[0], at[TN_MAX_RANK];
    tn_unflatten_index(cx, x->type, tn_flat_index(cx, call->type, index), at);
    return tn_load(cx, x, at);
}

/* For any operator that keeps the elements in their order. */
static tn_node as_reshape(tn_graph *graph, tn_node call) {
    return TN_EMIT(graph, reshape, call->at[0], tn_shape_of(graph->cx, call));
}

static tn_node simplify_reshape(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], inner = tn_defined_by(graph, x, &tn_op_reshape);
    if (x->type == call->type) return x;
    if (x->kind == TN_CONSTANT && tn_static_count(call->type) >= 0) return tn_constant(cx, call->type, x->imm.p);
    if (inner) return TN_EMIT(graph, reshape, inner->at[0], tn_shape_of(cx, call));
    return call->at[1] == tn_shape_of(cx, call) ? NULL : as_reshape(graph, call);
}

/* One extent may be -1, for whatever keeps the number of elements. */
const tn_op tn_op_reshape = {
    .signature = "reshape(x: tensor, shape: shape)",
    .infer = infer_reshape,
    .element = reshape_at,
    .simplify = simplify_reshape,
};

/* match_shape */

static tn_node infer_match_shape(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], shape = call->at[1];
    tn_require_rank(cx, call, x, shape->count, shape->count);
    for (int i = 0; i < shape->count; i++)
        tn_require(graph, tn_eq(cx, tn_dim(x, i), shape->at[i]), "expected the shape %s, but got %s",
                   tn_format_shape(cx, shape), tn_format_shape(cx, x->type));
    return tn_tensor_type(cx, x->dtype, shape->at, shape->count);
}

static tn_node match_shape_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    return tn_load(cx, call->at[0], index);
}

/* The same tensor, with its extents written another way. */
const tn_op tn_op_match_shape = {
    .signature = "match_shape(x: tensor, shape: shape)",
    .infer = infer_match_shape,
    .element = match_shape_at,
};

/* expand_dims and squeeze */

static tn_node infer_expand_dims(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], axes = call->at[1];
    tn_shape shape = tn_extents(cx, x);
    tn_extend(cx, &shape, axes->at, axes->count);
    unsigned added = tn_axis_set(cx, axes, shape.count);
    for (int i = 0, next = 0; i < shape.count; i++)
        shape.at[i] = tn_has_axis(added, i) ? tn_int(cx, 1) : tn_dim(x, next++);
    return tn_result_type(cx, x->dtype, &shape);
}

const tn_op tn_op_expand_dims = {
    .signature = "expand_dims(x: tensor, axis: ints)",
    .infer = infer_expand_dims,
    .expand = as_reshape,
    .simplify = as_reshape,
};

static tn_node infer_squeeze(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], axes = call->at[1], one = tn_int(cx, 1);
    const char *found = tn_format_shape(cx, x->type);
    unsigned named = tn_axis_set(cx, axes, tn_rank(x));
    tn_shape shape = {0};
    for (int i = 0; i < tn_rank(x); i++) {
        tn_node extent = tn_dim(x, i);
        if (axes ? tn_has_axis(named, i) : extent == one) {
            tn_require(graph, tn_eq(cx, extent, one), "squeeze needs axis %d of %s to be 1", i, found);
            continue;
        }
        if (!axes) /* the rank is settled now, so a size may not turn out to be 1 */
            tn_require(graph, tn_ne(cx, extent, one), "squeeze without axes needs axis %d of %s not to be 1", i, found);
        tn_add_axis(cx, &shape, extent);
    }
    return tn_result_type(cx, x->dtype, &shape);
}

const tn_op tn_op_squeeze = {
    .signature = "squeeze(x: tensor, axis: ints = None)",
    .infer = infer_squeeze,
    .expand = as_reshape,
    .simplify = as_reshape,
};

/* permute_dims */

/* The operand's axis that becomes `axis` of the result. */
static int source_axis(tn_ctx *cx, tn_node call, int axis) {
    int rank = tn_rank(call->at[0]);
    return call->at[1] ? tn_axis(cx, call->at[1]->at[axis], rank) : rank - 1 - axis;
}

static tn_node infer_permute_dims(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], axes = call->at[1];
    if (tn_axis_set(cx, axes, tn_rank(x)) != tn_axis_set(cx, NULL, tn_rank(x)))
        tn_fail(cx, "%s is not a permutation of the axes of %s", tn_format_shape(cx, axes),
                tn_format_shape(cx, x->type));
    tn_shape shape = {0};
    for (int i = 0; i < tn_rank(x); i++) tn_add_axis(cx, &shape, tn_dim(x, source_axis(cx, call, i)));
    return tn_result_type(cx, x->dtype, &shape);
}

static tn_node permute_dims_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node at[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(call); i++) at[source_axis(cx, call, i)] = index[i];
    return tn_load(cx, call->at[0], at);
}

static bool moves_only_unit_axes(tn_ctx *cx, tn_node call) {
    for (int i = 0, last = -1; i < tn_rank(call); i++) {
        if (tn_is_int(tn_dim(call, i), 1)) continue;
        if (source_axis(cx, call, i) < last) return false;
        last = source_axis(cx, call, i);
    }
    return true;
}

static tn_node simplify_permute_dims(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node inner = tn_defined_by(graph, call->at[0], &tn_op_permute_dims);
    if (!inner) return moves_only_unit_axes(cx, call) ? as_reshape(graph, call) : NULL;
    int64_t axes[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(call); i++) axes[i] = source_axis(cx, inner, source_axis(cx, call, i));
    return TN_EMIT(graph, permute_dims, inner->at[0], tn_ints(cx, axes, tn_rank(call)));
}

const tn_op tn_op_permute_dims = {
    .signature = "permute_dims(x: tensor, axes: ints = None)",
    .infer = infer_permute_dims,
    .element = permute_dims_at,
    .simplify = simplify_permute_dims,
};

/* broadcast_to */

static tn_node infer_broadcast_to(tn_graph *graph, tn_node call) {
    tn_node x = call->at[0], wanted = call->at[1];
    tn_shape shape = tn_extents(graph->cx, x);
    TN_EACH (extent, *wanted) tn_require_extent(graph, call, *extent);
    tn_broadcast_shape(graph, &shape, wanted->at, wanted->count);
    return tn_result_type(graph->cx, x->dtype, &shape);
}

static tn_node broadcast_to_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    return tn_broadcast_load(cx, call->at[0], call, index);
}

/* An extent of 1 in `shape` keeps the operand's, as in ONNX's Expand. */
const tn_op tn_op_broadcast_to = {
    .signature = "broadcast_to(x: tensor, shape: shape)",
    .infer = infer_broadcast_to,
    .element = broadcast_to_at,
};

/* strided_slice */

typedef struct {
    int axis;
    tn_node first, step, count;
} slice;

/* `bound` counted from the front, and clamped to [low, high]. */
static tn_node slice_bound(tn_ctx *cx, tn_node bound, tn_node extent, int64_t low, tn_node high) {
    bound = tn_within_size_limit(cx, bound);
    if (tn_is_int(bound, TN_SIZE_LIMIT)) return high;
    tn_node from_front = tn_select(cx, tn_lt(cx, bound, tn_int(cx, 0)), tn_add(cx, bound, extent), bound);
    if (tn_is_int(bound, -TN_SIZE_LIMIT)) from_front = tn_int(cx, low);
    return tn_simplify(cx, tn_min(cx, tn_max(cx, from_front, tn_int(cx, low)), high));
}

static slice slice_of(tn_ctx *cx, tn_node call, int position) {
    tn_node x = call->at[0], strides = tn_arg(cx, call, "strides"), zero = tn_int(cx, 0), one = tn_int(cx, 1);
    int axis = tn_axis(cx, tn_arg(cx, call, "axes")->at[position], tn_rank(x));
    tn_node step = strides ? tn_within_size_limit(cx, strides->at[position]) : one;
    tn_node extent = tn_dim(x, axis), last = tn_sub(cx, extent, one), forwards = tn_simplify(cx, tn_le(cx, zero, step));
    tn_node begin = tn_arg(cx, call, "begin")->at[position], end = tn_arg(cx, call, "end")->at[position];
    tn_node first = slice_bound(cx, begin, extent, 0, tn_select(cx, forwards, extent, last));
    tn_node span = tn_select(cx, forwards, tn_sub(cx, slice_bound(cx, end, extent, 0, extent), first),
                             tn_sub(cx, first, slice_bound(cx, end, extent, -1, last)));
    tn_node length = tn_max(cx, tn_select(cx, forwards, step, tn_sub(cx, zero, step)), one);
    return (slice){axis, first, step, tn_ceil_div(cx, tn_max(cx, span, zero), length)};
}

static tn_node infer_strided_slice(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], axes = call->at[1];
    tn_axis_set(cx, axes, tn_rank(x));
    for (int i = 2; i < call->count; i++)
        if (call->at[i] && call->at[i]->count != axes->count)
            tn_fail(cx, "a slice of the axes %s needs a begin, an end and a step for each, but got %s",
                    tn_format_shape(cx, axes), tn_format_shape(cx, call->at[i]));
    tn_shape shape = tn_extents(cx, x);
    for (int i = 0; i < axes->count; i++) {
        slice part = slice_of(cx, call, i);
        tn_require(graph, tn_ne(cx, part.step, tn_int(cx, 0)), "a slice's step may not be 0");
        shape.at[part.axis] = part.count;
    }
    return tn_result_type(cx, x->dtype, &shape);
}

static tn_node strided_slice_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_shape at = tn_shape_from(cx, index, tn_rank(call));
    for (int i = 0; i < call->at[1]->count; i++) {
        slice part = slice_of(cx, call, i);
        at.at[part.axis] = tn_add(cx, part.first, tn_mul(cx, index[part.axis], part.step));
    }
    return tn_load(cx, call->at[0], at.at);
}

/* Negative bounds count from the end, and all are clamped as in ONNX's Slice. */
const tn_op tn_op_strided_slice = {
    .signature = "strided_slice(x: tensor, axes: ints, begin: ints, end: ints, strides: ints = None)",
    .infer = infer_strided_slice,
    .element = strided_slice_at,
};

/* tile */

static tn_node infer_tile(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], repeats = call->at[1];
    tn_require_rank(cx, call, data, repeats->count, repeats->count);
    tn_shape shape = tn_extents(cx, data);
    for (int i = 0; i < shape.count; i++) {
        tn_node times = tn_require_extent(graph, call, repeats->at[i]);
        tn_node tiles = tn_tensor_type(cx, data->dtype, TN_NODES_OF(times, shape.at[i])); /* refuses an overflow */
        shape.at[i] = tn_element_count(cx, tiles);
    }
    return tn_result_type(cx, data->dtype, &shape);
}

static tn_node tile_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node data = call->at[0], at[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(data); i++)
        at[i] = tn_is_int(call->at[1]->at[i], 1) ? index[i] : tn_floor_mod(cx, index[i], tn_dim(data, i));
    return tn_load(cx, data, at);
}

const tn_op tn_op_tile = {.signature = "tile(data: tensor, repeats: ints)", .infer = infer_tile, .element = tile_at};
