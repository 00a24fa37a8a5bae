/* Resampling, as ONNX's Resize defines it. Coordinates are exact fractions, so no tie depends on rounding and
 * doubling an axis reads at i / 2. */
#include "ops/elementwise.h"
#include "ops/sample.h"

#include <math.h>

enum { MAX_LINEAR_AXES = 5, MAX_CUBIC_AXES = 3 }; /* each multiplies the elements read, by 2 or by 4 */

typedef enum { NEAREST, LINEAR, CUBIC } method;
typedef enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC } transformation;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } rounding;

typedef struct {
    method method;
    transformation transformation;
    rounding rounding;
} options;

typedef struct {
    tn_node above, below;
} fraction;

typedef struct {
    tn_node in, out; /* the extents */
    fraction scale;
} resized_axis;

static transformation transformation_of(tn_ctx *cx, tn_node call) {
    static const char *const names[] = {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric"};
    return tn_choice_arg(cx, call, "coordinate_transformation_mode", names, TN_COUNT(names));
}

static options options_of(tn_ctx *cx, tn_node call) {
    static const char *const methods[] = {"nearest_neighbor", "linear", "cubic"};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
    return (options){
        tn_choice_arg(cx, call, "method", methods, TN_COUNT(methods)),
        transformation_of(cx, call),
        tn_choice_arg(cx, call, "rounding_method", roundings, TN_COUNT(roundings)),
    };
}

/* The first convergent of the continued fraction that is `value` in float32: 3 / 5 for 0.6. */
static fraction simplest_fraction(tn_ctx *cx, double value) {
    if (!(value >= 0x1p-20 && value <= 0x1p20)) tn_fail(cx, "a scale must lie in [2^-20, 2^20], but is %g", value);
    double above = 1, below = 0, earlier_above = 0, earlier_below = 1, rest = value;
    do {
        double whole = floor(rest), next_above = whole * above + earlier_above;
        double next_below = whole * below + earlier_below;
        earlier_above = above, earlier_below = below;
        above = next_above, below = next_below;
        rest = rest > whole ? 1 / (rest - whole) : 0;
    } while (rest && (float)(above / below) != (float)value);
    return (fraction){tn_int(cx, (int64_t)above), tn_int(cx, (int64_t)below)};
}

/* For a scale that is known only at run time: twelfths, hundredths and the like, or else its binary digits. */
static fraction computed_fraction(tn_ctx *cx, tn_node scale) {
    tn_node wide = tn_cast(cx, TN_F64, scale), usual = tn_like(cx, wide, 277200);
    tn_node nearest = tn_div(cx, TN_MATH_OF(cx, NEARBYINT, tn_mul(cx, wide, usual)), usual);
    tn_node below =
        tn_select(cx, tn_eq(cx, tn_cast(cx, scale->dtype, nearest), scale), usual, tn_like(cx, wide, 0x1p28));
    return (fraction){tn_cast(cx, TN_I64, TN_MATH_OF(cx, NEARBYINT, tn_mul(cx, wide, below))),
                      tn_cast(cx, TN_I64, below)};
}

/* `scale` may be NULL. */
static resized_axis axis_between(tn_ctx *cx, tn_node in, tn_node out, tn_node scale) {
    if (!scale) return (resized_axis){in, out, {out, in}};
    return (resized_axis){in, out,
                          scale->kind == TN_FLOAT ? simplest_fraction(cx, scale->imm.f) : computed_fraction(cx, scale)};
}

static resized_axis axis_of(tn_ctx *cx, tn_node call, int axis) {
    tn_node scales = tn_arg(cx, call, "scales");
    tn_node scale = scales ? tn_load(cx, scales, (tn_node[]){tn_int(cx, axis)}) : NULL;
    return axis_between(cx, tn_dim(call->at[0], axis), call->at[1]->at[axis], scale);
}

static bool is_resized(tn_ctx *cx, tn_node call, int axis) {
    resized_axis a = axis_of(cx, call, axis);
    return a.scale.above != a.scale.below || a.in != a.out;
}

static void require_scales(tn_graph *graph, tn_node scales, int count) {
    tn_ctx *cx = graph->cx;
    if (scales && (scales->kind == TN_VAR || tn_rank(scales) != 1 || tn_static_count(scales->type) != count))
        tn_fail(cx, "the scales of a resize must be a list of numbers, one for each of %d axes", count);
    if (scales && scales->kind == TN_SCALARS)
        TN_EACH (scale, *scales)
            tn_require(graph,
                       tn_and(cx, tn_le(cx, tn_like(cx, *scale, 0x1p-20), *scale),
                              tn_le(cx, *scale, tn_like(cx, *scale, 0x1p20))),
                       "a scale must lie in [2^-20, 2^20]");
}

static tn_node infer_resize(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], size = call->at[1], scales = tn_arg(cx, call, "scales"), zero = tn_int(cx, 0);
    tn_require_rank(cx, call, data, size->count, size->count);
    require_scales(graph, scales, size->count);
    int resized = 0;
    for (int i = 0; i < size->count; i++) {
        if (!is_resized(cx, call, i)) continue;
        resized++;
        tn_node extent = tn_require_extent(graph, call, size->at[i]);
        tn_require(graph, tn_or(cx, tn_lt(cx, zero, tn_dim(data, i)), tn_eq(cx, extent, zero)),
                   "cannot resize axis %d of %s, which is empty", i, tn_format_shape(cx, data->type));
    }
    method chosen = options_of(cx, call).method;
    if (chosen != NEAREST) {
        int limit = chosen == LINEAR ? MAX_LINEAR_AXES : MAX_CUBIC_AXES;
        const char *name = tn_arg(cx, call, "method")->name;
        if (!tn_is_float(data->dtype))
            tn_fail(cx, "a %s resize needs floats, and %s is not supported", name, tn_dtype_name(cx, data->dtype));
        if (resized > limit) tn_fail(cx, "a %s resize changes %d axes, and the limit is %d", name, resized, limit);
    }
    return tn_tensor_type(cx, data->dtype, size->at, size->count);
}

/* Where on the operand's axis the result's element `index` lies. */
static fraction coordinate_of(tn_ctx *cx, resized_axis axis, transformation kind, tn_node index) {
    fraction scale = axis.scale;
    tn_node last_in = tn_plus(cx, axis.in, -1), last_out = tn_plus(cx, axis.out, -1);
    tn_node twice = tn_times(cx, index, 2), above;
    if (kind == ASYMMETRIC) return (fraction){tn_mul(cx, index, scale.below), scale.above};
    if (kind == ALIGN_CORNERS) return (fraction){tn_mul(cx, index, last_in), tn_max(cx, last_out, tn_int(cx, 1))};
    if (kind == HALF_PIXEL_SYMMETRIC)
        above = tn_add(cx, tn_mul(cx, tn_sub(cx, twice, last_out), scale.below), tn_mul(cx, last_in, scale.above));
    else
        above = tn_sub(cx, tn_mul(cx, tn_plus(cx, twice, 1), scale.below), scale.above);
    if (kind == PYTORCH_HALF_PIXEL) above = tn_select(cx, tn_lt(cx, tn_int(cx, 0), last_out), above, tn_int(cx, 0));
    return (fraction){above, tn_times(cx, scale.above, 2)};
}

static tn_node round_fraction(tn_ctx *cx, fraction x, rounding kind) {
    if (kind == FLOOR) return tn_floor_div(cx, x.above, x.below);
    if (kind == CEIL) return tn_ceil_div(cx, x.above, x.below);
    tn_node plus_half = tn_add(cx, tn_times(cx, x.above, 2), x.below);
    return tn_floor_div(cx, tn_plus(cx, plus_half, kind == PREFER_FLOOR ? -1 : 0), tn_times(cx, x.below, 2));
}

static tn_node fractional_part(tn_ctx *cx, tn_dtype type, fraction x) {
    return tn_div(cx, tn_cast(cx, type, tn_floor_mod(cx, x.above, x.below)), tn_cast(cx, type, x.below));
}

static tn_node sample(tn_ctx *cx, tn_node call, options how, tn_shape at, int axis);

/* A tap past an edge reads the edge, or with cubic_exclude gives its weight to the others. */
static tn_node sample_cubic(tn_ctx *cx, tn_node call, options how, tn_shape at, int axis, fraction x) {
    tn_node last = tn_plus(cx, tn_dim(call->at[0], axis), -1), offset = fractional_part(cx, call->dtype, x);
    tn_node zero = tn_like(cx, offset, 0), sum = zero, total_weight = zero;
    bool excludes = tn_arg(cx, call, "cubic_exclude")->imm.i;
    for (int tap = -1; tap <= 2; tap++) {
        tn_node position = tn_plus(cx, round_fraction(cx, x, FLOOR), tap);
        tn_node weight = tn_cubic_weight(cx, tn_arg(cx, call, "cubic_alpha")->imm.f, offset, tap);
        at.at[axis] = tn_min(cx, tn_max(cx, position, tn_int(cx, 0)), last);
        if (excludes) weight = tn_select(cx, tn_eq(cx, position, at.at[axis]), weight, zero);
        sum = tn_add(cx, sum, tn_mul(cx, sample(cx, call, how, at, axis + 1), weight));
        total_weight = tn_add(cx, total_weight, weight);
    }
    return excludes ? tn_div(cx, sum, total_weight) : sum;
}

/* Samples the operand along `axis` and those after it; `at` already holds positions on the earlier ones. */
static tn_node sample(tn_ctx *cx, tn_node call, options how, tn_shape at, int axis) {
    while (axis < at.count && !is_resized(cx, call, axis)) axis++;
    if (axis == at.count) return tn_load(cx, call->at[0], at.at);
    tn_node zero = tn_int(cx, 0), last = tn_plus(cx, tn_dim(call->at[0], axis), -1);
    fraction x = coordinate_of(cx, axis_of(cx, call, axis), how.transformation, at.at[axis]);
    if (how.method == CUBIC) return sample_cubic(cx, call, how, at, axis, x);
    x.above = tn_max(cx, x.above, zero);
    tn_node position = round_fraction(cx, x, how.method == NEAREST ? how.rounding : FLOOR);
    at.at[axis] = tn_min(cx, position, last);
    tn_node low = sample(cx, call, how, at, axis + 1);
    if (how.method == NEAREST) return low;
    at.at[axis] = tn_min(cx, tn_plus(cx, position, 1), last);
    tn_node high = sample(cx, call, how, at, axis + 1);
    tn_node weight = fractional_part(cx, call->dtype, x);
    return tn_add(cx, tn_mul(cx, low, tn_sub(cx, tn_like(cx, weight, 1), weight)), tn_mul(cx, high, weight));
}

static tn_node resize_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    return sample(cx, call, options_of(cx, call), tn_shape_from(cx, index, tn_rank(call)), 0);
}

/* `size` and `scales` cover all axes. Without scales, each is the ratio of the extents. */
const tn_op tn_op_resize = {
    .signature = "image.resize(data: tensor, size: shape, scales: float tensor = None, method: str = \"linear\", "
                 "coordinate_transformation_mode: str = \"half_pixel\", rounding_method: str = \"round_prefer_floor\", "
                 "cubic_alpha: float = -0.75, cubic_exclude: bool = False)",
    .infer = infer_resize,
    .element = resize_at,
};

static tn_node infer_coordinates(tn_graph *graph, tn_node call) {
    require_scales(graph, call->at[2], 1);
    transformation_of(graph->cx, call);
    return tn_tensor_type(graph->cx, TN_F64, TN_NODES_OF(tn_require_extent(graph, call, call->at[1])));
}

static tn_node coordinate_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node scale = call->at[2] ? tn_only_element(cx, call->at[2]) : NULL;
    fraction x =
        coordinate_of(cx, axis_between(cx, call->at[0], call->at[1], scale), transformation_of(cx, call), *index);
    return tn_div(cx, tn_cast(cx, TN_F64, x.above), tn_cast(cx, TN_F64, x.below));
}

/* Where each element lies on an axis that is resized from `extent` to `size`. */
const tn_op tn_op_resize_coordinates = {
    .signature = "image.resize_coordinates(extent: int, size: int, scales: float tensor = None, "
                 "coordinate_transformation_mode: str = \"half_pixel\")",
    .infer = infer_coordinates,
    .element = coordinate_at,
};

static tn_node cubic_filter(tn_ctx *cx, tn_node distance, double alpha) {
    tn_node far = tn_select(cx, tn_lt(cx, distance, tn_like(cx, distance, 2)),
                            tn_cubic_weight(cx, alpha, tn_plus(cx, distance, -1), -1), tn_like(cx, distance, 0));
    return tn_select(cx, tn_lt(cx, distance, tn_like(cx, distance, 1)), tn_cubic_weight(cx, alpha, distance, 0), far);
}

TN_ELEMENTWISE(cubic_filter, "image.cubic_filter(distance: float tensor, alpha: float = -0.75)",
               cubic_filter(cx, x[0], x[1]->imm.f));
