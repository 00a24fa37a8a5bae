/* Operators that rearrange, cut, join or pad tensors. */
#include "import/onnx/axes.h"

/* An extent of 0 stands for the input's on the same axis. */
static tn_node resolve_zero(tn_onnx_call *c, tn_node x, int axis, tn_node extent) {
    tn_ctx *cx = c->cx;
    if (tn_is_int(extent, 0) && axis >= tn_rank(x))
        tn_fail(cx, "its shape has a 0 on axis %d, which an input of rank %d lacks", axis, tn_rank(x));
    if (axis >= tn_rank(x) && tn_depends_on_data(cx, extent))
        tn_require(c->graph, tn_ne(cx, extent, tn_int(cx, 0)), "its shape has a 0 on axis %d, which the input lacks",
                   axis);
    if (axis >= tn_rank(x) || extent == tn_dim(x, axis)) return extent;
    if (tn_is_int(extent, 0) || tn_depends_on_data(cx, extent))
        return tn_select(cx, tn_eq(cx, extent, tn_int(cx, 0)), tn_dim(x, axis), extent);
    tn_require(c->graph, tn_or(cx, tn_ne(cx, extent, tn_int(cx, 0)), tn_eq(cx, tn_dim(x, axis), extent)),
               "the extent computed for axis %d of the new shape may not be 0", axis);
    return extent;
}

/* Any one of the extents from data may turn out to be -1, unless a known one is. */
static void resolve_missing(tn_onnx_call *c, tn_node x, tn_shape *shape) {
    tn_ctx *cx = c->cx;
    tn_node unknown = tn_int(cx, -1), one = tn_int(cx, 1), others = one, missing = tn_int(cx, 0);
    if (tn_position(shape->at, shape->count, unknown) >= 0) return;
    TN_EACH (extent, *shape) {
        others = tn_mul(cx, others, tn_select(cx, tn_eq(cx, *extent, unknown), one, *extent));
        missing = tn_add(cx, missing, tn_cast(cx, TN_I64, tn_eq(cx, *extent, unknown)));
    }
    tn_require(c->graph, tn_le(cx, missing, one), "its shape may have only one -1");
    tn_require(c->graph, tn_or(cx, tn_lt(cx, missing, one), tn_ne(cx, others, tn_int(cx, 0))),
               "its shape may not have a -1 beside an extent of 0");
    tn_node rest = tn_floor_div(cx, tn_element_count(cx, x->type), tn_max(cx, others, one));
    TN_EACH (extent, *shape)
        if (tn_depends_on_data(cx, *extent)) *extent = tn_select(cx, tn_eq(cx, *extent, unknown), rest, *extent);
}

static tn_node convert_reshape(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), wanted = tn_onnx_list(c, "shape", 1, 0);
    tn_shape shape = tn_shape_from(cx, wanted->at, wanted->count);
    if (c->opset < 14 || !tn_onnx_flag(c, "allowzero", false))
        for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = resolve_zero(c, x, axis, shape.at[axis]);
    if (tn_depends_on_data(cx, wanted)) resolve_missing(c, x, &shape);
    return EMIT(reshape, x, tn_onnx_sizes(c, tn_list(cx, shape.at, shape.count), "shape"));
}

static tn_node convert_flatten(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    int rank = tn_rank(x);
    return tn_onnx_as_matrix(c, x, tn_onnx_int(c, "axis", 1) == rank ? rank : tn_onnx_axis(c, "axis", 1, rank));
}

static tn_node convert_squeeze(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), axes = tn_onnx_optional_list(c, "axes", 1, 13);
    if (!axes || tn_onnx_all_known(axes)) return EMIT(squeeze, x, axes && axes->count ? axes : NULL);
    axes = tn_onnx_checked_axes(c, axes, tn_rank(x));
    for (int i = 0; i < tn_rank(x); i++)
        TN_EACH (axis, *axes)
            tn_require(c->graph, tn_or(cx, tn_ne(cx, *axis, tn_int(cx, i)), tn_eq(cx, tn_dim(x, i), tn_int(cx, 1))),
                       "squeeze needs axis %d of %s to be 1", i, tn_format_shape(cx, x->type));
    return EMIT(reshape, x, tn_onnx_shape_without(c, x, axes, false));
}

static tn_node convert_unsqueeze(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), axes = tn_onnx_list(c, "axes", 1, 13);
    if (tn_onnx_all_known(axes)) return EMIT(expand_dims, x, axes);
    return EMIT(reshape, x, tn_onnx_shape_with(c, x, tn_onnx_checked_axes(c, axes, tn_rank(x) + axes->count)));
}

static tn_node convert_transpose(tn_onnx_call *c) {
    return EMIT(permute_dims, tn_onnx_input(c, 0), tn_onnx_ints(c, "perm"));
}

static tn_node convert_expand(tn_onnx_call *c) {
    return EMIT(broadcast_to, tn_onnx_input(c, 0), tn_onnx_sizes(c, tn_onnx_list(c, "shape", 1, 0), "shape"));
}

static tn_node convert_tile(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), repeats = tn_onnx_list(c, "repeats", 1, 0);
    tn_onnx_check_length(c, repeats, "repeats", tn_rank(x));
    return EMIT(tile, x, tn_onnx_sizes(c, repeats, "repeats"));
}

/* One for every axis, from the list `name` of one for each of `axes`. */
static tn_node for_all_axes(tn_onnx_call *c, tn_node axes, tn_node values, const char *name, int64_t fallback) {
    tn_ctx *cx = c->cx;
    if (!values) return NULL;
    tn_onnx_check_length(c, values, name, axes->count);
    tn_shape given = {0}, all = {0};
    TN_EACH (value, *values) tn_add_axis(cx, &given, tn_within_size_limit(cx, *value));
    for (int axis = 0; axis < tn_rank(tn_onnx_input(c, 0)); axis++)
        tn_add_axis(cx, &all, tn_onnx_value_for_axis(cx, axes, given.at, axis, tn_int(cx, fallback)));
    return tn_list(cx, all.at, all.count);
}

static tn_node convert_slice(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), starts = tn_onnx_list(c, "starts", 1, 10), ends = tn_onnx_list(c, "ends", 2, 10);
    tn_node axes = tn_onnx_optional_list(c, "axes", 3, 10);
    tn_node steps = c->opset >= 10 ? tn_onnx_optional_list(c, "steps", 4, 0) : NULL;
    if (!axes) axes = tn_onnx_axis_range(c->cx, 0, starts->count);
    if (tn_onnx_all_known(axes)) return EMIT(strided_slice, x, axes, starts, ends, steps);
    axes = tn_onnx_checked_axes(c, axes, tn_rank(x));
    starts = for_all_axes(c, axes, starts, "starts", 0);
    ends = for_all_axes(c, axes, ends, "ends", TN_SIZE_LIMIT);
    steps = for_all_axes(c, axes, steps, "steps", 1);
    return EMIT(strided_slice, x, tn_onnx_axis_range(c->cx, 0, tn_rank(x)), starts, ends, steps);
}

static tn_node equal_parts(tn_onnx_call *c, tn_node extent) {
    tn_ctx *cx = c->cx;
    int count = c->outputs.count;
    bool may_be_uneven = c->opset >= 18 && tn_onnx_has(c, "num_outputs");
    if (may_be_uneven && tn_onnx_count(c, "num_outputs") != count)
        tn_fail(cx, "its 'num_outputs' is %lld, but it has %d outputs", (long long)tn_onnx_count(c, "num_outputs"),
                count);
    tn_node part = (may_be_uneven ? tn_ceil_div : tn_floor_div)(cx, extent, tn_int(cx, count));
    tn_node *parts = TN_NEW(cx, tn_node, count);
    for (int i = 0; i < count; i++) parts[i] = part;
    if (may_be_uneven) parts[count - 1] = tn_sub(cx, extent, tn_mul(cx, part, tn_int(cx, count - 1)));
    return tn_list(cx, parts, count);
}

static tn_node convert_split(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), parts = tn_onnx_optional_list(c, "split", 1, 13);
    int axis = tn_onnx_axis(c, "axis", 0, tn_rank(x));
    if (!parts || !parts->count) parts = equal_parts(c, tn_dim(x, axis));
    tn_onnx_check_length(c, parts, "split", c->outputs.count);
    parts = tn_onnx_sizes(c, parts, "split");
    tn_node begin = tn_int(cx, 0);
    for (int i = 0; i < parts->count; i++) {
        tn_require(c->graph, tn_le(cx, tn_int(cx, 0), parts->at[i]), "part %d may not have a negative length", i);
        tn_require(c->graph, tn_le(cx, parts->at[i], tn_dim(x, axis)), "part %d may not be longer than axis %d", i,
                   axis);
        tn_node end = tn_simplify(cx, tn_add(cx, begin, parts->at[i]));
        tn_require(c->graph, (i + 1 < parts->count ? tn_le : tn_eq)(cx, end, tn_dim(x, axis)),
                   "the parts must add up to the extent of axis %d", axis);
        tn_shape shape = tn_extents(cx, x);
        shape.at[axis] = parts->at[i];
        tn_node part = tn_onnx_slice(c, x, axis, begin, end);
        tn_onnx_yield(c, i, EMIT(match_shape, part, tn_list(cx, shape.at, shape.count)));
        begin = end;
    }
    return c->outputs.at[0].value;
}

static tn_node convert_concat(tn_onnx_call *c) {
    tn_onnx_need(c, "axis");
    return EMIT(concat, tn_onnx_all_inputs(c), tn_int(c->cx, tn_onnx_int(c, "axis", 0)));
}

/* ONNX lists all the befores, then all the afters, and only for `axes`. */
static tn_node pad_widths(tn_onnx_call *c, int rank) {
    tn_node pads = tn_onnx_list(c, "pads", 1, 11),
            axes = c->opset >= 18 ? tn_onnx_optional_list(c, "axes", 3, 0) : NULL;
    if (!axes) axes = tn_onnx_axis_range(c->cx, 0, rank);
    axes = tn_onnx_checked_axes(c, axes, rank);
    tn_onnx_check_length(c, pads, "pads", 2 * axes->count);
    for (int i = 0; i < pads->count; i++) tn_onnx_require_exact(c, pads->at[i], "pads");
    tn_node widths[2 * TN_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++)
        widths[i] = tn_onnx_value_for_axis(c->cx, axes, pads->at + (i % 2 ? axes->count : 0), i / 2, tn_int(c->cx, 0));
    return tn_list(c->cx, widths, 2 * rank);
}

static tn_node convert_pad(tn_onnx_call *c) {
    static const char *const modes[] = {"constant", "reflect", "replicate", "circular"};
    int mode = TN_ONNX_CHOICE(c, "mode", "constant", "reflect", "edge", "wrap");
    tn_node x = tn_onnx_input(c, 0);
    tn_node fill =
        c->opset >= 11 ? tn_onnx_optional_input(c, 2) : tn_number_like(c->cx, x, tn_onnx_float(c, "value", 0));
    return EMIT(pad, x, pad_widths(c, tn_rank(x)), tn_string(c->cx, modes[mode]), mode ? NULL : fill);
}

static tn_node convert_center_crop_pad(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), axes = tn_onnx_ints(c, "axes"), widths[2 * TN_MAX_RANK];
    tn_node sizes = tn_onnx_sizes(c, tn_onnx_list(c, "shape", 1, 0), "shape");
    axes = tn_onnx_checked_axes(c, axes ? axes : tn_onnx_axis_range(cx, 0, tn_rank(x)), tn_rank(x));
    tn_onnx_check_length(c, sizes, "shape", axes->count);
    for (int i = 0, count = 0; i < tn_rank(x); i++) {
        tn_node size = tn_within_size_limit(cx, tn_onnx_value_for_axis(cx, axes, sizes->at, i, tn_dim(x, i)));
        tn_node growth = tn_sub(cx, size, tn_dim(x, i)), before = tn_div(cx, growth, tn_int(cx, 2));
        widths[count++] = before;
        widths[count++] = tn_sub(cx, growth, before);
    }
    return EMIT(pad, x, tn_list(cx, widths, 2 * tn_rank(x)));
}

static tn_node regroup(tn_onnx_call *c, tn_node x, tn_node split, tn_node order, tn_node merged) {
    return EMIT(reshape, EMIT(permute_dims, EMIT(reshape, x, split), order), merged);
}

static tn_node convert_depth_to_space(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), block = tn_int(cx, tn_onnx_count(c, "blocksize"));
    tn_onnx_check_rank(c, x, 4, 4);
    tn_node n = tn_dim(x, 0), depth = tn_floor_div(cx, tn_dim(x, 1), tn_mul(cx, block, block));
    tn_node h = tn_dim(x, 2), w = tn_dim(x, 3);
    tn_node merged = TN_LIST_OF(cx, n, depth, tn_mul(cx, h, block), tn_mul(cx, w, block));
    if (c->opset >= 11 && TN_ONNX_CHOICE(c, "mode", "DCR", "CRD"))
        return regroup(c, x, TN_LIST_OF(cx, n, depth, block, block, h, w), TN_INTS(cx, 0, 1, 4, 2, 5, 3), merged);
    return regroup(c, x, TN_LIST_OF(cx, n, block, block, depth, h, w), TN_INTS(cx, 0, 3, 4, 1, 5, 2), merged);
}

static tn_node convert_space_to_depth(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), block = tn_int(cx, tn_onnx_count(c, "blocksize"));
    tn_onnx_check_rank(c, x, 4, 4);
    tn_node n = tn_dim(x, 0), depth = tn_dim(x, 1);
    tn_node h = tn_floor_div(cx, tn_dim(x, 2), block), w = tn_floor_div(cx, tn_dim(x, 3), block);
    bool depth_first = c->opset >= 28 && TN_ONNX_CHOICE(c, "mode", "DCR", "CRD");
    return regroup(c, x, TN_LIST_OF(cx, n, depth, h, block, w, block),
                   depth_first ? TN_INTS(cx, 0, 1, 3, 5, 2, 4) : TN_INTS(cx, 0, 3, 5, 1, 2, 4),
                   TN_LIST_OF(cx, n, tn_mul(cx, depth, tn_mul(cx, block, block)), h, w));
}

const tn_onnx_operator tn_onnx_views[] = {
    {"CenterCropPad", 18, convert_center_crop_pad, NULL},
    {"Concat", 1, convert_concat, NULL},
    {"DepthToSpace", 1, convert_depth_to_space, NULL},
    {"Expand", 8, convert_expand, NULL},
    {"Flatten", 1, convert_flatten, NULL},
    {"Pad", 1, convert_pad, NULL},
    {"Reshape", 1, convert_reshape, NULL},
    {"Slice", 1, convert_slice, NULL},
    {"SpaceToDepth", 1, convert_space_to_depth, NULL},
    {"Split", 1, convert_split, NULL},
    {"Squeeze", 1, convert_squeeze, NULL},
    {"Tile", 1, convert_tile, NULL},
    {"Transpose", 1, convert_transpose, NULL},
    {"Unsqueeze", 1, convert_unsqueeze, NULL},
    {0},
};
