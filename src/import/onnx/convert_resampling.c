/* Resize, and Upsample before it. */
#include <math.h>
#include <string.h>

#include "import/onnx/filter.h"
#include "ops/elementwise.h"

/* The result's extent and the scale, for every axis. */
typedef struct {
    int rank;
    tn_node extents[TN_MAX_RANK], scales[TN_MAX_RANK];
    bool by_scales; /* otherwise a scale is the ratio of the extents */
} target;

static target unchanged(tn_ctx *cx, tn_node x) {
    target t = {.rank = tn_rank(x)};
    for (int axis = 0; axis < t.rank; axis++) {
        t.extents[axis] = tn_dim(x, axis);
        t.scales[axis] = tn_number(cx, TN_F32, 1);
    }
    return t;
}

static tn_node truncated(tn_ctx *cx, tn_node real) { return tn_simplify(cx, tn_cast(cx, TN_I64, real)); }

static tn_node scaled_extent(tn_ctx *cx, tn_node extent, tn_node scale) {
    bool whole = scale->kind == TN_FLOAT && scale->imm.f == trunc(scale->imm.f) && scale->imm.f <= INT16_MAX;
    if (whole) return tn_simplify(cx, tn_mul(cx, extent, tn_cast(cx, TN_I64, scale)));
    return truncated(cx, tn_mul(cx, tn_cast(cx, TN_F32, extent), scale));
}

static target from_scales(tn_onnx_call *c, tn_node x, tn_node axes, tn_node scales) {
    tn_ctx *cx = c->cx;
    target t = unchanged(cx, x);
    t.by_scales = true;
    tn_onnx_check_length(c, scales, "scales", axes->count);
    for (int i = 0; i < axes->count; i++) {
        int axis = tn_axis(cx, axes->at[i], t.rank);
        t.scales[axis] = tn_cast(cx, TN_F32, scales->at[i]);
        tn_require(c->graph, tn_lt(cx, tn_number(cx, TN_F32, 0), t.scales[axis]), "its 'scales' must be positive");
        t.extents[axis] = scaled_extent(cx, t.extents[axis], t.scales[axis]);
    }
    return t;
}

static target from_sizes(tn_onnx_call *c, tn_node x, tn_node axes, tn_node sizes, int policy) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    tn_ctx *cx = c->cx;
    target t = unchanged(cx, x);
    t.by_scales = policy != STRETCH;
    tn_onnx_check_length(c, sizes, "sizes", axes->count);
    tn_node common = NULL;
    for (int i = 0; i < axes->count; i++) {
        int axis = tn_axis(cx, axes->at[i], t.rank);
        tn_node ratio = tn_div(cx, tn_cast(cx, TN_F32, sizes->at[i]), tn_cast(cx, TN_F32, tn_dim(x, axis)));
        common = common ? tn_binary(cx, policy == NOT_LARGER ? TN_MIN : TN_MAX, common, ratio) : ratio;
        t.extents[axis] = sizes->at[i];
    }
    for (int i = 0; t.by_scales && i < axes->count; i++) {
        int axis = tn_axis(cx, axes->at[i], t.rank);
        tn_node exact = tn_mul(cx, tn_cast(cx, TN_F32, tn_dim(x, axis)), common);
        t.extents[axis] = truncated(cx, tn_add(cx, exact, tn_number(cx, TN_F32, 0.5)));
        t.scales[axis] = common;
    }
    return t;
}

static tn_onnx_interpolation mode_of(tn_onnx_call *c) {
    return TN_ONNX_CHOICE(c, "mode", "nearest", "linear", "cubic");
}

/* Each axis that may change multiplies the elements that a cubic reads by 4, so data may change only the last two. */
static void settle_extents(tn_onnx_call *c, target *t) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), one = tn_number(cx, TN_F32, 1);
    for (int axis = 0; axis < t->rank; axis++) {
        if (mode_of(c) == TN_ONNX_CUBIC && t->rank > 3 && axis < t->rank - 2 &&
            tn_depends_on_data(cx, t->extents[axis])) {
            tn_require(c->graph,
                       t->by_scales ? tn_eq(cx, t->scales[axis], one) : tn_eq(cx, t->extents[axis], tn_dim(x, axis)),
                       "a cubic resize by run-time data may change only the last two axes");
            t->extents[axis] = tn_dim(x, axis), t->scales[axis] = one;
        }
        t->extents[axis] = tn_plain_extent(c->graph, t->extents[axis], "each extent of the result");
    }
}

static tn_onnx_filter read_filter(tn_onnx_call *c, const char *rounding) {
    return (tn_onnx_filter){mode_of(c), rounding, tn_onnx_float(c, "cubic_coeff_a", -0.75),
                            tn_onnx_flag(c, "exclude_outside", false), tn_number(c->cx, TN_F64, 1)};
}

/* Of `count` axes from `first` on, or NULL. */
static tn_node scales_of(tn_onnx_call *c, const target *t, int first, int count) {
    return t->by_scales ? tn_onnx_vector(c, TN_F32, tn_list(c->cx, t->scales + first, count)) : NULL;
}

static tn_node resize(tn_onnx_call *c, target *t, const char *coordinates, const char *rounding) {
    tn_ctx *cx = c->cx;
    static const char *const methods[] = {"nearest_neighbor", "linear", "cubic"};
    settle_extents(c, t);
    tn_onnx_filter filter = read_filter(c, rounding);
    return EMIT(resize, tn_onnx_input(c, 0), tn_list(cx, t->extents, t->rank), scales_of(c, t, 0, t->rank),
                tn_string(cx, methods[filter.mode]), tn_string(cx, coordinates), tn_string(cx, rounding),
                tn_float(cx, filter.alpha), tn_bool(cx, filter.excludes));
}

static bool antialiases(tn_onnx_call *c) {
    return tn_onnx_flag(c, "antialias", false) && mode_of(c) != TN_ONNX_NEAREST;
}

/* To antialias is to widen the filter by as much as the axis shrinks. */
static tn_node filter_axis(tn_onnx_call *c, const target *t, tn_onnx_filter filter, tn_node x, int axis,
                           tn_node places) {
    tn_ctx *cx = c->cx;
    tn_node size = tn_cast(cx, TN_F64, tn_max(cx, t->extents[axis], tn_int(cx, 1)));
    tn_node shrinkage = t->by_scales ? tn_inverse(cx, tn_cast(cx, TN_F64, t->scales[axis]))
                                     : tn_div(cx, tn_cast(cx, TN_F64, tn_dim(x, axis)), size);
    if (antialiases(c)) filter.stretch = tn_max(cx, filter.stretch, shrinkage);
    return tn_onnx_filter_axis(c, &filter, x, axis, places);
}

static bool keeps_axis(const target *t, tn_node x, int axis) {
    return t->extents[axis] == tn_dim(x, axis) && t->scales[axis]->kind == TN_FLOAT && t->scales[axis]->imm.f == 1;
}

static tn_node resize_antialiased(tn_onnx_call *c, target *t, const char *coordinates, tn_onnx_filter filter) {
    tn_node x = tn_onnx_input(c, 0);
    for (int axis = 0; axis < t->rank; axis++) {
        if (keeps_axis(t, x, axis)) continue;
        t->extents[axis] = tn_plain_extent(c->graph, t->extents[axis], "each extent of the result");
        tn_node places = EMIT(resize_coordinates, tn_dim(x, axis), t->extents[axis], scales_of(c, t, axis, 1),
                              tn_string(c->cx, coordinates));
        x = filter_axis(c, t, filter, x, axis, places);
    }
    return x;
}

/* `count` places, evenly from `start` to `end`; a lone one lies halfway. */
static tn_node spread(tn_onnx_call *c, tn_node start, tn_node end, tn_node count) {
    tn_ctx *cx = c->cx;
    tn_node lone = tn_cast(cx, TN_F64, tn_eq(cx, count, tn_int(cx, 1)));
    tn_node gaps = tn_add(cx, tn_cast(cx, TN_F64, tn_plus(cx, count, -1)), tn_times(cx, lone, 2));
    tn_node steps = EMIT(add, tn_onnx_cast(c, tn_onnx_iota(c, count), TN_F64), tn_scalar_tensor(cx, lone));
    tn_node covered = EMIT(multiply, steps, tn_scalar_tensor(cx, tn_sub(cx, end, start)));
    return EMIT(add, EMIT(divide, covered, tn_scalar_tensor(cx, gaps)), tn_scalar_tensor(cx, start));
}

static tn_node crop_and_resize(tn_onnx_call *c, target *t, tn_node axes, tn_onnx_filter filter) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), roi = tn_onnx_elements(c, tn_onnx_input(c, 1), "roi");
    tn_node inside = tn_scalar_tensor(cx, tn_bool(cx, true));
    tn_onnx_check_length(c, roi, "roi", 2 * axes->count);
    for (int i = 0; i < axes->count; i++) {
        int axis = tn_axis(cx, axes->at[i], t->rank);
        tn_node start = tn_cast(cx, TN_F64, roi->at[i]), end = tn_cast(cx, TN_F64, roi->at[axes->count + i]);
        tn_node whole = tn_and(cx, tn_eq(cx, start, tn_like(cx, start, 0)), tn_eq(cx, end, tn_like(cx, end, 1)));
        if (keeps_axis(t, x, axis) && tn_is_int(whole, true)) continue;
        t->extents[axis] = tn_plain_extent(c->graph, t->extents[axis], "each extent of the result");
        tn_node last = tn_cast(cx, TN_F64, tn_plus(cx, tn_dim(x, axis), -1));
        tn_node places = spread(c, tn_mul(cx, start, last), tn_mul(cx, end, last), t->extents[axis]);
        tn_node clamped = EMIT(clip, places, tn_number_like(cx, places, 0), tn_scalar_tensor(cx, last));
        inside = EMIT(logical_and, inside, tn_along_axis(c->graph, EMIT(equal, places, clamped), axis, t->rank));
        x = filter_axis(c, t, filter, x, axis, clamped);
    }
    return EMIT(where, inside, x, tn_number_like(cx, x, tn_onnx_float(c, "extrapolation_value", 0)));
}

static tn_node upsample_scales(tn_onnx_call *c) {
    if (c->opset >= 9) return tn_onnx_elements(c, tn_onnx_input(c, 1), "scales");
    tn_onnx_need(c, "scales");
    return tn_onnx_floats(c, "scales");
}

/* Before opset 11, the nearest element is the earlier one when growing, and the later one when shrinking. */
static tn_node convert_upsample(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), one = tn_number(cx, TN_F32, 1);
    target t = from_scales(c, x, tn_onnx_axis_range(cx, 0, tn_rank(x)), upsample_scales(c));
    bool nearest = mode_of(c) == TN_ONNX_NEAREST, shrinks = false; /* scales from data are taken to grow */
    for (int axis = 0; axis < t.rank; axis++) shrinks |= tn_is_int(tn_lt(cx, t.scales[axis], one), true);
    for (int axis = 0; nearest && axis < t.rank; axis++)
        tn_require(c->graph, shrinks ? tn_le(cx, t.scales[axis], one) : tn_le(cx, one, t.scales[axis]),
                   "before opset 11, scales both above and below 1 are not supported, nor any below 1 from data");
    return resize(c, &t, "asymmetric", shrinks ? "ceil" : "floor");
}

/* Opset 11 has no way to leave an input out but to make it empty. */
static bool is_given(tn_node tensor) { return tensor && tn_static_count(tensor->type) != 0; }

static tn_node convert_resize(tn_onnx_call *c) {
    if (c->opset < 11) return convert_upsample(c);
    tn_node x = tn_onnx_input(c, 0), scales = tn_onnx_optional_input(c, 2), sizes = tn_onnx_optional_input(c, 3);
    if (is_given(scales) == is_given(sizes)) tn_fail(c->cx, "it must have either 'scales' or 'sizes'");

    tn_node axes = tn_onnx_ints(c, "axes");
    if (!axes) axes = tn_onnx_axis_range(c->cx, 0, tn_rank(x));
    tn_axis_set(c->cx, axes, tn_rank(x));
    int policy = TN_ONNX_CHOICE(c, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    target t = is_given(scales) ? from_scales(c, x, axes, tn_onnx_elements(c, scales, "scales"))
                                : from_sizes(c, x, axes, tn_onnx_list(c, "sizes", 3, 0), policy);
    const char *coordinates = tn_onnx_string(c, "coordinate_transformation_mode", "half_pixel");
    const char *rounding = tn_onnx_string(c, "nearest_mode", "round_prefer_floor");
    bool smooths = antialiases(c);
    if (strcmp(coordinates, "tf_crop_and_resize") == 0) return crop_and_resize(c, &t, axes, read_filter(c, rounding));
    tn_onnx_optional_input(c, 1); /* both concern only a crop */
    tn_onnx_ignore(c, "extrapolation_value");
    if (smooths) return resize_antialiased(c, &t, coordinates, read_filter(c, rounding));
    /* TensorFlow's coordinate is half a pixel further on, so its floor is the other's nearest. */
    if (strcmp(coordinates, "tf_half_pixel_for_nn") == 0 && strcmp(rounding, "floor") == 0 &&
        mode_of(c) == TN_ONNX_NEAREST)
        return resize(c, &t, "half_pixel", "round_prefer_ceil");
    return resize(c, &t, coordinates, rounding);
}

const tn_onnx_operator tn_onnx_resampling[] = {
    {"Resize", 10, convert_resize, NULL},
    {"Upsample", 7, convert_upsample, NULL},
    {0},
};
