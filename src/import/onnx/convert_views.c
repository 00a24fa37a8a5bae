/* Operators that rearrange, cut, join or pad tensors. */
#include "import/onnx/converter.h"

/* An extent of 0 stands for the input's on the same axis. */
static tn_node resolve_zero(tn_onnx_call *c, tn_node x, int axis, tn_node extent) {
    tn_ctx *cx = c->cx;
    if (tn_is_int(extent, 0) && axis >= tn_rank(x))
        tn_fail(cx, "its shape has a 0 on axis %d, which an input of rank %d lacks", axis, tn_rank(x));
    if (axis >= tn_rank(x) || extent == tn_dim(x, axis)) return extent;
    if (tn_is_int(extent, 0)) return tn_dim(x, axis);
    tn_require(c->graph, tn_or(cx, tn_ne(cx, extent, tn_int(cx, 0)), tn_eq(cx, tn_dim(x, axis), extent)),
               "the extent computed for axis %d of the new shape may not be 0", axis);
    return extent;
}

static tn_node convert_reshape(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), shape = tn_onnx_list(c, "shape", 1, 0);
    if (c->opset >= 14 && tn_onnx_flag(c, "allowzero", false)) return EMIT(reshape, x, shape);
    tn_nodes extents = {0};
    for (int axis = 0; axis < shape->count; axis++) TN_PUSH(c->cx, extents, resolve_zero(c, x, axis, shape->at[axis]));
    return EMIT(reshape, x, tn_list(c->cx, extents.at, extents.count));
}

static tn_node convert_flatten(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    int rank = tn_rank(x);
    return tn_onnx_as_matrix(c, x, tn_onnx_int(c, "axis", 1) == rank ? rank : tn_onnx_axis(c, "axis", 1, rank));
}

static tn_node convert_squeeze(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), axes = tn_onnx_optional_list(c, "axes", 1, 13);
    return EMIT(squeeze, x, axes && axes->count ? axes : NULL);
}

static tn_node convert_unsqueeze(tn_onnx_call *c) {
    return EMIT(expand_dims, tn_onnx_input(c, 0), tn_onnx_list(c, "axes", 1, 13));
}

static tn_node convert_transpose(tn_onnx_call *c) {
    return EMIT(permute_dims, tn_onnx_input(c, 0), tn_onnx_ints(c, "perm"));
}

static tn_node convert_expand(tn_onnx_call *c) {
    return EMIT(broadcast_to, tn_onnx_input(c, 0), tn_onnx_list(c, "shape", 1, 0));
}

static tn_node convert_tile(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), repeats = tn_onnx_list(c, "repeats", 1, 0);
    tn_onnx_check_length(c, repeats, "repeats", tn_rank(x));
    return EMIT(tile, x, repeats);
}

static tn_node convert_slice(tn_onnx_call *c) {
    tn_node starts = tn_onnx_list(c, "starts", 1, 10), ends = tn_onnx_list(c, "ends", 2, 10);
    tn_node axes = tn_onnx_optional_list(c, "axes", 3, 10);
    tn_node steps = c->opset >= 10 ? tn_onnx_optional_list(c, "steps", 4, 0) : NULL;
    return EMIT(strided_slice, tn_onnx_input(c, 0), axes ? axes : tn_onnx_axis_range(c->cx, 0, starts->count), starts,
                ends, steps);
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
    tn_node begin = tn_int(cx, 0);
    for (int i = 0; i < parts->count; i++) {
        tn_require(c->graph, tn_le(cx, tn_int(cx, 0), parts->at[i]), "part %d may not have a negative length", i);
        tn_require(c->graph, tn_le(cx, parts->at[i], tn_dim(x, axis)), "part %d may not be longer than axis %d", i,
                   axis);
        tn_node end = tn_simplify(cx, tn_add(cx, begin, parts->at[i]));
        tn_onnx_yield(c, i, tn_onnx_slice(c, x, axis, begin, end));
        begin = end;
    }
    tn_require(c->graph, tn_eq(cx, begin, tn_dim(x, axis)), "the parts must add up to the extent of axis %d", axis);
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
    tn_axis_set(c->cx, axes, rank);
    tn_onnx_check_length(c, pads, "pads", 2 * axes->count);
    tn_node widths[2 * TN_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++) widths[i] = tn_int(c->cx, 0);
    for (int i = 0; i < pads->count; i++)
        widths[2 * tn_axis(c->cx, axes->at[i % axes->count], rank) + i / axes->count] = pads->at[i];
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
