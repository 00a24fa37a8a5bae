/* Resize, and Upsample before it. */
#include <math.h>
#include <string.h>

#include "import/onnx/converter.h"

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

typedef enum { NEAREST, LINEAR, CUBIC } mode;

static mode mode_of(tn_onnx_call *c) { return TN_ONNX_CHOICE(c, "mode", "nearest", "linear", "cubic"); }

/* Each axis that may change multiplies the elements that a cubic reads by 4, so data may change only the last two. */
static void settle_extents(tn_onnx_call *c, target *t) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), one = tn_number(cx, TN_F32, 1);
    for (int axis = 0; axis < t->rank; axis++) {
        if (mode_of(c) == CUBIC && t->rank > 3 && axis < t->rank - 2 && tn_depends_on_data(cx, t->extents[axis])) {
            tn_require(c->graph,
                       t->by_scales ? tn_eq(cx, t->scales[axis], one) : tn_eq(cx, t->extents[axis], tn_dim(x, axis)),
                       "a cubic resize by run-time data may change only the last two axes");
            t->extents[axis] = tn_dim(x, axis), t->scales[axis] = one;
        }
        t->extents[axis] = tn_plain_extent(c->graph, t->extents[axis], "each extent of the result");
    }
}

static tn_node resize(tn_onnx_call *c, target *t, const char *coordinates, const char *rounding) {
    tn_ctx *cx = c->cx;
    static const char *const methods[] = {"nearest_neighbor", "linear", "cubic"};
    settle_extents(c, t);
    tn_node alpha = tn_float(cx, tn_onnx_float(c, "cubic_coeff_a", -0.75));
    tn_node exclude = tn_bool(cx, tn_onnx_flag(c, "exclude_outside", false));
    tn_node scales = tn_tensor_of(cx, tn_tensor_type(cx, TN_F32, TN_NODES_OF(tn_int(cx, t->rank))), t->scales);
    return EMIT(resize, tn_onnx_input(c, 0), tn_list(cx, t->extents, t->rank), t->by_scales ? scales : NULL,
                tn_string(cx, methods[mode_of(c)]), tn_string(cx, coordinates), tn_string(cx, rounding), alpha,
                exclude);
}

static tn_node upsample_scales(tn_onnx_call *c) {
    if (c->opset >= 9) return tn_onnx_elements(c, tn_onnx_input(c, 1), "scales");
    tn_onnx_need(c, "scales");
    tn_pb_reals floats = tn_onnx_attribute_of(c, "scales", TN_ONNX_FLOATS)->floats;
    tn_nodes scales = {0};
    for (int i = 0; i < floats.count; i++)
        TN_PUSH(c->cx, scales, tn_literal(c->cx, TN_F32, tn_scalar_read(TN_F32, floats.at, i)));
    return tn_list(c->cx, scales.at, scales.count);
}

/* Before opset 11, the nearest element is the earlier one when growing, and the later one when shrinking. */
static tn_node convert_upsample(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), one = tn_number(cx, TN_F32, 1);
    target t = from_scales(c, x, tn_onnx_axis_range(cx, 0, tn_rank(x)), upsample_scales(c));
    bool nearest = mode_of(c) == NEAREST, shrinks = false; /* scales from data are taken to grow */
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
    if (tn_onnx_flag(c, "antialias", false)) tn_fail(c->cx, "antialiasing is not supported");
    tn_onnx_optional_input(c, 1); /* both concern only tf_crop_and_resize, which is refused */
    tn_onnx_ignore(c, "extrapolation_value");

    tn_node axes = tn_onnx_ints(c, "axes");
    if (!axes) axes = tn_onnx_axis_range(c->cx, 0, tn_rank(x));
    tn_axis_set(c->cx, axes, tn_rank(x));
    int policy = TN_ONNX_CHOICE(c, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    target t = is_given(scales) ? from_scales(c, x, axes, tn_onnx_elements(c, scales, "scales"))
                                : from_sizes(c, x, axes, tn_onnx_list(c, "sizes", 3, 0), policy);
    const char *coordinates = tn_onnx_string(c, "coordinate_transformation_mode", "half_pixel");
    const char *rounding = tn_onnx_string(c, "nearest_mode", "round_prefer_floor");
    /* TensorFlow's coordinate is half a pixel further on, so its floor is the other's nearest. */
    if (strcmp(coordinates, "tf_half_pixel_for_nn") == 0 && strcmp(rounding, "floor") == 0 && mode_of(c) == NEAREST)
        return resize(c, &t, "half_pixel", "round_prefer_ceil");
    return resize(c, &t, coordinates, rounding);
}

const tn_onnx_operator tn_onnx_resampling[] = {
    {"Resize", 10, convert_resize, NULL},
    {"Upsample", 7, convert_upsample, NULL},
    {0},
};
