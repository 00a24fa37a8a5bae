#include "import/onnx/filter.h"

#include <string.h>

#include "ops/elementwise.h"

static tn_node rounded(tn_onnx_call *c, tn_node places, const char *rounding) {
    tn_node half = tn_number_like(c->cx, places, 0.5);
    if (strcmp(rounding, "floor") == 0) return EMIT(floor, places);
    if (strcmp(rounding, "ceil") == 0) return EMIT(ceil, places);
    if (strcmp(rounding, "round_prefer_floor") == 0) return EMIT(ceil, EMIT(subtract, places, half));
    if (strcmp(rounding, "round_prefer_ceil") == 0) return EMIT(floor, EMIT(add, places, half));
    tn_fail(c->cx, "the nearest_mode '%s' is not supported", rounding);
}

static tn_node clamped(tn_onnx_call *c, tn_node positions, tn_node extent) {
    tn_ctx *cx = c->cx;
    return EMIT(clip, positions, tn_number_like(cx, positions, 0), tn_scalar_tensor(cx, tn_plus(cx, extent, -1)));
}

/* The positions that the filter reaches, as [places, taps]. */
static tn_node tap_positions(tn_onnx_call *c, const tn_onnx_filter *filter, tn_node places) {
    tn_ctx *cx = c->cx;
    tn_node reach = TN_MATH_OF(cx, CEIL, tn_times(cx, filter->stretch, filter->mode == TN_ONNX_CUBIC ? 2 : 1));
    reach = tn_plain_extent(c->graph, tn_simplify(cx, tn_cast(cx, TN_I64, reach)), "the reach of the filter");
    tn_node taps =
        EMIT(subtract, tn_onnx_iota(c, tn_times(cx, reach, 2)), tn_scalar_tensor(cx, tn_plus(cx, reach, -1)));
    return EMIT(add, tn_onnx_cast(c, EMIT(floor, places), TN_I64), taps);
}

static tn_node weights_at(tn_onnx_call *c, const tn_onnx_filter *filter, tn_node offsets) {
    tn_node distances = EMIT(abs, EMIT(divide, offsets, tn_scalar_tensor(c->cx, filter->stretch)));
    if (filter->mode == TN_ONNX_CUBIC) return EMIT(cubic_filter, distances, tn_float(c->cx, filter->alpha));
    return EMIT(relu, EMIT(subtract, tn_number_like(c->cx, distances, 1), distances));
}

tn_node tn_onnx_filter_axis(tn_onnx_call *c, const tn_onnx_filter *filter, tn_node x, int axis, tn_node coordinates) {
    tn_ctx *cx = c->cx;
    if (filter->mode == TN_ONNX_NEAREST) {
        tn_node nearest = tn_onnx_cast(c, rounded(c, coordinates, filter->rounding), TN_I64);
        return EMIT(take, x, clamped(c, nearest, tn_dim(x, axis)), tn_int(cx, axis));
    }
    if (!tn_is_float(x->dtype)) tn_fail(cx, "interpolating %s is not supported", tn_dtype_name(cx, x->dtype));
    tn_node places = tn_along_axis(c->graph, coordinates, 0, 2), positions = tap_positions(c, filter, places);
    tn_node inside = clamped(c, positions, tn_dim(x, axis));
    tn_node weights = weights_at(c, filter, EMIT(subtract, tn_onnx_cast(c, positions, TN_F64), places));
    if (filter->excludes)
        weights = EMIT(where, EMIT(equal, positions, inside), weights, tn_number_like(cx, weights, 0));
    weights = tn_onnx_cast(c, EMIT(divide, weights, EMIT(sum, weights, TN_INTS(cx, 1), tn_bool(cx, true))), x->dtype);
    weights = EMIT(expand_dims, weights, tn_onnx_axis_range(cx, 2, tn_rank(x) - axis + 1));
    tn_node terms = EMIT(multiply, EMIT(take, x, inside, tn_int(cx, axis)), weights), zero = tn_number_like(cx, x, 0);
    /* A tap without weight passes on no NaN, so an axis that turns out not to change is left as it is. */
    return EMIT(sum, EMIT(where, EMIT(equal, weights, zero), zero, terms), TN_INTS(cx, axis + 1));
}
