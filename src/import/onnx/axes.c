#include "import/onnx/axes.h"

bool tn_onnx_all_known(tn_node axes) {
    TN_EACH (axis, *axes)
        if ((*axis)->kind != TN_INT) return false;
    return true;
}

static tn_node checked_axis(tn_onnx_call *c, tn_node axis, int rank) {
    tn_ctx *cx = c->cx;
    if (axis->kind == TN_INT) return tn_int(cx, tn_axis(cx, axis, rank));
    tn_node count = tn_int(cx, rank);
    if (!rank) tn_fail(cx, "a tensor of rank 0 has no axis");
    tn_require(c->graph, tn_and(cx, tn_le(cx, tn_int(cx, -rank), axis), tn_lt(cx, axis, count)),
               "an axis is out of range for rank %d", rank);
    return tn_simplify(cx, tn_floor_mod(cx, axis, count));
}

tn_node tn_onnx_checked_axes(tn_onnx_call *c, tn_node axes, int rank) {
    tn_ctx *cx = c->cx;
    if (tn_onnx_all_known(axes)) tn_axis_set(cx, axes, rank);
    if (axes->count > rank) tn_fail(cx, "it names %d axes of a tensor of rank %d", axes->count, rank);
    tn_shape checked = {0};
    TN_EACH (each, *axes) {
        tn_node axis = checked_axis(c, *each, rank);
        TN_EACH (earlier, checked) tn_require(c->graph, tn_ne(cx, *earlier, axis), "an axis appears twice");
        tn_add_axis(cx, &checked, axis);
    }
    return tn_list(cx, checked.at, checked.count);
}

tn_node tn_onnx_value_for_axis(tn_ctx *cx, tn_node axes, const tn_node *values, int axis, tn_node fallback) {
    for (int i = 0; i < axes->count; i++)
        fallback = tn_select(cx, tn_eq(cx, axes->at[i], tn_int(cx, axis)), values[i], fallback);
    return tn_simplify(cx, fallback);
}

static tn_node count_before(tn_ctx *cx, tn_node axes, int axis) {
    tn_node count = tn_int(cx, 0);
    TN_EACH (each, *axes) count = tn_add(cx, count, tn_cast(cx, TN_I64, tn_lt(cx, *each, tn_int(cx, axis))));
    return count;
}

static tn_node is_among(tn_ctx *cx, tn_node axes, int axis) {
    tn_node found = tn_bool(cx, false);
    TN_EACH (each, *axes) found = tn_or(cx, found, tn_eq(cx, *each, tn_int(cx, axis)));
    return found;
}

/* Where `axis` comes once `axes` are gone; -1 if it is one of them. */
static tn_node place_among_others(tn_ctx *cx, tn_node axes, int axis) {
    return tn_select(cx, is_among(cx, axes, axis), tn_int(cx, -1),
                     tn_sub(cx, tn_int(cx, axis), count_before(cx, axes, axis)));
}

/* The shape of this rank in which each axis of `x` has gone to its place. Those that meet are merged. */
static tn_node moved_extents(tn_onnx_call *c, tn_node x, const tn_node *places, int rank) {
    tn_ctx *cx = c->cx;
    tn_shape shape = {0};
    for (int place = 0; place < rank; place++) {
        tn_node extent = tn_int(cx, 1);
        for (int i = 0; i < tn_rank(x); i++)
            extent = tn_select(cx, tn_eq(cx, places[i], tn_int(cx, place)), tn_mul(cx, extent, tn_dim(x, i)), extent);
        tn_add_axis(cx, &shape, tn_plain_extent(c->graph, extent, "an extent"));
    }
    return tn_list(cx, shape.at, shape.count);
}

tn_node tn_onnx_shape_without(tn_onnx_call *c, tn_node x, tn_node axes, bool kept) {
    tn_ctx *cx = c->cx;
    tn_node places[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(x); i++)
        places[i] = kept ? tn_select(cx, is_among(cx, axes, i), tn_int(cx, -1), tn_int(cx, i))
                         : place_among_others(cx, axes, i);
    return moved_extents(c, x, places, tn_rank(x) - (kept ? 0 : axes->count));
}

tn_node tn_onnx_shape_with(tn_onnx_call *c, tn_node x, tn_node axes) {
    tn_ctx *cx = c->cx;
    int rank = tn_rank(x) + axes->count;
    tn_node places[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(x); i++) {
        places[i] = tn_int(cx, i);
        for (int place = i + 1; place <= i + axes->count; place++)
            places[i] = tn_select(cx, tn_eq(cx, place_among_others(cx, axes, place), tn_int(cx, i)), tn_int(cx, place),
                                  places[i]);
    }
    return moved_extents(c, x, places, rank);
}

tn_node tn_onnx_isolate_axes(tn_onnx_call *c, tn_node x, tn_node axes) {
    tn_ctx *cx = c->cx;
    int most = (TN_MAX_RANK - 1) / 2;
    if (axes->count > most) tn_fail(cx, "%d axes are computed at run time, and the limit is %d", axes->count, most);
    tn_node places[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(x); i++)
        places[i] = tn_add(cx, count_before(cx, axes, i), count_before(cx, axes, i + 1));
    return EMIT(reshape, x, moved_extents(c, x, places, 2 * axes->count + 1));
}
