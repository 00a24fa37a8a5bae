/* Operators that put a tensor together from pieces and fills. */
#include "ops/shapes.h"

/* concat */

static tn_node infer_concat(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_require_one_dtype(cx, call);
    tn_node parts = call->at[0], first = parts->at[0];
    int axis = tn_axis(cx, call->at[1], tn_rank(first));
    tn_shape shape = tn_extents(cx, first);
    for (int p = 1; p < parts->count; p++) {
        tn_node part = parts->at[p];
        tn_require_rank(cx, call, part, shape.count, shape.count);
        for (int i = 0; i < shape.count; i++) {
            if (i == axis) {
                shape.at[i] = tn_simplify(cx, tn_add(cx, shape.at[i], tn_dim(part, i)));
            } else {
                tn_node common = tn_require_same_extent(graph, call, first, i, part, i);
                if (common != tn_dim(first, i)) shape.at[i] = common;
            }
        }
    }
    return tn_result_type(cx, first->dtype, &shape);
}

/* A binary search among `count` parts that begin at `*start`, which it moves past them. */
static tn_node search_parts(tn_ctx *cx, const tn_node *parts, int count, const tn_node *index, int axis,
                            tn_node *start) {
    if (count == 1) {
        tn_shape at = tn_shape_from(cx, index, tn_rank(*parts));
        at.at[axis] = tn_sub(cx, index[axis], *start);
        *start = tn_simplify(cx, tn_add(cx, *start, tn_dim(*parts, axis)));
        return tn_load(cx, *parts, at.at);
    }
    int half = count / 2;
    tn_node earlier = search_parts(cx, parts, half, index, axis, start), is_earlier = tn_lt(cx, index[axis], *start);
    return tn_if_then_else(cx, is_earlier, earlier, search_parts(cx, parts + half, count - half, index, axis, start));
}

static tn_node concat_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node parts = call->at[0], start = tn_int(cx, 0);
    return search_parts(cx, parts->at, parts->count, index, tn_axis(cx, call->at[1], tn_rank(call)), &start);
}

const tn_op tn_op_concat = {
    .signature = "concat(tensors: tensors, axis: int = 0)",
    .infer = infer_concat,
    .element = concat_at,
};

/* pad */

typedef enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR } pad_mode;

static pad_mode mode_of(tn_ctx *cx, tn_node call) {
    static const char *const modes[] = {"constant", "reflect", "replicate", "circular"};
    return (pad_mode)tn_choice_arg(cx, call, "pad_mode", modes, TN_COUNT(modes));
}

typedef struct {
    tn_node extent, before, after;
} padded_axis;

static padded_axis padded_axis_of(tn_node call, int axis) {
    const tn_node *widths = call->at[1]->at + (ptrdiff_t)2 * axis;
    return (padded_axis){tn_dim(call->at[0], axis), widths[0], widths[1]};
}

static tn_node fill_of(tn_ctx *cx, tn_node call) {
    tn_node value = tn_arg(cx, call, "pad_value");
    return value ? tn_only_element(cx, value) : tn_number(cx, call->at[0]->dtype, 0);
}

/* What negative widths leave of an axis. The modes that copy elements see only these. */
static tn_node kept_extent(tn_ctx *cx, padded_axis axis) {
    tn_node zero = tn_int(cx, 0);
    return tn_add(cx, axis.extent, tn_add(cx, tn_min(cx, axis.before, zero), tn_min(cx, axis.after, zero)));
}

static tn_node infer_pad(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], widths = call->at[1], zero = tn_int(cx, 0);
    tn_require_one_dtype(cx, call);
    fill_of(cx, call);
    if (widths->count != 2 * tn_rank(data))
        tn_fail(cx, "padding %s needs two widths for each axis, but got %s", tn_format_shape(cx, data->type),
                tn_format_shape(cx, widths));
    TN_EACH (width, *widths)
        if ((*width)->kind == TN_INT && ((*width)->imm.i < -TN_SIZE_LIMIT || (*width)->imm.i > TN_SIZE_LIMIT))
            tn_fail(cx, "a pad has the width %lld, and the limit is 2^40", (long long)(*width)->imm.i);
    bool copies = mode_of(cx, call) != CONSTANT;
    tn_shape shape = {0};
    for (int i = 0; i < tn_rank(data); i++) {
        padded_axis axis = padded_axis_of(call, i);
        tn_node extent = tn_require_extent(graph, call, tn_add(cx, axis.extent, tn_add(cx, axis.before, axis.after)));
        if (copies && (axis.before != zero || axis.after != zero))
            tn_require(graph, tn_or(cx, tn_lt(cx, zero, kept_extent(cx, axis)), tn_eq(cx, extent, zero)),
                       "axis %d of %s has no element to pad with", i, tn_format_shape(cx, data->type));
        tn_add_axis(cx, &shape, extent);
    }
    return tn_result_type(cx, data->dtype, &shape);
}

static tn_node copied_index(tn_ctx *cx, pad_mode mode, padded_axis axis, tn_node index) {
    tn_node zero = tn_int(cx, 0), one = tn_int(cx, 1), kept = kept_extent(cx, axis), last = tn_sub(cx, kept, one);
    tn_node position = tn_sub(cx, index, tn_max(cx, axis.before, zero));
    if (mode == REFLECT) {
        tn_node period = tn_add(cx, last, last), phase = tn_floor_mod(cx, position, tn_max(cx, period, one));
        position = tn_min(cx, phase, tn_sub(cx, period, phase));
    } else {
        position = mode == CIRCULAR ? tn_floor_mod(cx, position, kept) : tn_min(cx, tn_max(cx, position, zero), last);
    }
    return tn_sub(cx, position, tn_min(cx, axis.before, zero));
}

static tn_node pad_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    pad_mode mode = mode_of(cx, call);
    tn_node at[TN_MAX_RANK], zero = tn_int(cx, 0), inside = tn_bool(cx, true);
    for (int i = 0; i < tn_rank(call); i++) {
        padded_axis axis = padded_axis_of(call, i);
        bool adds_before = tn_bounds(cx, axis.before).high > 0, adds_after = tn_bounds(cx, axis.after).high > 0;
        at[i] = tn_sub(cx, index[i], axis.before);
        if (mode != CONSTANT && (adds_before || adds_after)) at[i] = copied_index(cx, mode, axis, index[i]);
        if (mode == CONSTANT && adds_before) inside = tn_and(cx, inside, tn_le(cx, zero, at[i]));
        if (mode == CONSTANT && adds_after) inside = tn_and(cx, inside, tn_lt(cx, at[i], axis.extent));
    }
    return tn_if_then_else(cx, inside, tn_load(cx, call->at[0], at), fill_of(cx, call));
}

/* The widths go before and after axis 0, then axis 1 and so on. A negative one removes elements. */
const tn_op tn_op_pad = {
    .signature = "nn.pad(data: tensor, pad_width: ints, pad_mode: str = \"constant\", pad_value: tensor = None)",
    .infer = infer_pad,
    .element = pad_at,
};

bool tn_match_constant_pad(tn_ctx *cx, tn_node call, tn_node *before, tn_node *after, tn_node *fill) {
    if (tn_op_of(call) != &tn_op_pad || mode_of(cx, call) != CONSTANT || !tn_is_literal(fill_of(cx, call)))
        return false;
    for (int i = 0; i < tn_rank(call); i++) {
        before[i] = padded_axis_of(call, i).before;
        after[i] = padded_axis_of(call, i).after;
    }
    *fill = fill_of(cx, call);
    return true;
}

/* full */

static tn_node full_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    (void)index;
    tn_node value = tn_only_element(cx, call->at[1]), dtype = call->at[2];
    return dtype ? tn_cast(cx, tn_named_dtype(cx, dtype), value) : value;
}

static tn_node infer_full(tn_graph *graph, tn_node call) {
    tn_shape shape = {0};
    TN_EACH (extent, *call->at[0]) tn_add_axis(graph->cx, &shape, tn_require_extent(graph, call, *extent));
    return tn_result_type(graph->cx, full_at(graph->cx, call, NULL)->dtype, &shape);
}

const tn_op tn_op_full = {
    .signature = "full(shape: shape, fill_value: tensor, dtype: str = None)",
    .infer = infer_full,
    .element = full_at,
};

/* arange */

static tn_node infer_arange(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node start = call->at[0], end = call->at[1], step = call->at[2], zero = tn_int(cx, 0);
    tn_require(graph, tn_ne(cx, step, zero), "the step of arange may not be 0");
    if (start->kind == TN_INT && end->kind == TN_INT && __builtin_sub_overflow(start->imm.i, end->imm.i, &(int64_t){0}))
        tn_fail(cx, "the start and end of arange are further apart than an int64 can say");
    /* ceil(a / b) is -floor(-a / b), whatever the signs. */
    tn_node count = tn_sub(cx, zero, tn_floor_div(cx, tn_sub(cx, start, end), step));
    return tn_result_type(cx, tn_named_dtype(cx, call->at[3]), &(tn_shape){{tn_max(cx, count, zero)}, 1});
}

static tn_node arange_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    return tn_cast(cx, call->dtype, tn_add(cx, call->at[0], tn_mul(cx, index[0], call->at[2])));
}

const tn_op tn_op_arange = {
    .signature = "arange(start: int, end: int, step: int = 1, dtype: str = \"int64\")",
    .infer = infer_arange,
    .element = arange_at,
};

/* tril and triu */

static tn_node infer_triangle(tn_graph *graph, tn_node call) {
    tn_require_rank(graph->cx, call, call->at[0], 2, TN_MAX_RANK);
    return call->at[0]->type;
}

static tn_node triangle_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node diagonal = tn_sub(cx, index[tn_rank(call) - 1], index[tn_rank(call) - 2]), k = call->at[1];
    tn_node kept = tn_op_of(call) == &tn_op_tril ? tn_le(cx, diagonal, k) : tn_le(cx, k, diagonal);
    return tn_select(cx, kept, tn_load(cx, call->at[0], index), tn_number(cx, call->dtype, 0));
}

const tn_op tn_op_tril = {.signature = "tril(x: tensor, k: int = 0)", .infer = infer_triangle, .element = triangle_at};
const tn_op tn_op_triu = {.signature = "triu(x: tensor, k: int = 0)", .infer = infer_triangle, .element = triangle_at};
