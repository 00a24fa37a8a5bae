/* Reading [batch, channels, spatial...] at coordinates that a tensor holds. */
#include "ops/sample.h"

#include "ops/elementwise.h"

enum { MAX_SPATIAL = 3 }; /* each multiplies the elements read, by up to 4 */

typedef enum { LINEAR, NEAREST, CUBIC } method;
typedef enum { ZEROS, BORDER, REFLECTION } padding;
typedef enum { EDGES, CORNERS, PIXELS } units;

typedef struct {
    tn_node data;
    method method;
    padding padding;
    units units;
    tn_node coordinates[TN_MAX_RANK]; /* in pixels, by the data's axis */
} sampler;

tn_node tn_cubic_weight(tn_ctx *cx, double alpha, tn_node offset, int tap) {
    tn_node distance = tap <= 0 ? tn_plus(cx, offset, -tap) : tn_sub(cx, tn_like(cx, offset, tap), offset);
    tn_node beyond_one = tn_plus(cx, distance, -1), beyond_two = tn_plus(cx, distance, -2);
    if (tap == -1 || tap == 2) return tn_times(cx, tn_mul(cx, beyond_one, tn_mul(cx, beyond_two, beyond_two)), alpha);
    tn_node slope = tn_plus(cx, tn_times(cx, distance, alpha + 2), -1);
    return tn_mul(cx, beyond_one, tn_plus(cx, tn_mul(cx, slope, distance), -1));
}

tn_node tn_clamped_index(tn_ctx *cx, tn_node position, tn_node extent) {
    return tn_min(cx, tn_max(cx, tn_cast(cx, TN_I64, position), tn_int(cx, 0)), tn_plus(cx, extent, -1));
}

static sampler sampler_of(tn_ctx *cx, tn_node call) {
    static const char *const methods[] = {"linear", "nearest", "cubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    static const char *const scales[] = {"edges", "corners", "pixels"};
    return (sampler){.data = call->at[0],
                     .method = tn_choice_arg(cx, call, "method", methods, TN_COUNT(methods)),
                     .padding = tn_choice_arg(cx, call, "padding_mode", paddings, TN_COUNT(paddings)),
                     .units = tn_choice_arg(cx, call, "units", scales, TN_COUNT(scales))};
}

static tn_node infer_grid_sample(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = sampler_of(cx, call).data, grid = call->at[1];
    tn_require_rank(cx, call, data, 3, 2 + MAX_SPATIAL);
    tn_require_rank(cx, call, grid, 2, TN_MAX_RANK);
    tn_require(graph, tn_eq(cx, tn_dim(grid, tn_rank(grid) - 1), tn_int(cx, tn_rank(data) - 2)),
               "the grid %s must end in a coordinate for each spatial axis of %s", tn_format_shape(cx, grid->type),
               tn_format_shape(cx, data->type));
    for (int axis = 2; axis < tn_rank(data); axis++)
        tn_require(graph, tn_lt(cx, tn_int(cx, 0), tn_dim(data, axis)), "cannot sample %s, which is empty",
                   tn_format_shape(cx, data->type));
    tn_shape shape = {{tn_require_same_extent(graph, call, data, 0, grid, 0), tn_dim(data, 1)}, 2};
    tn_extend(cx, &shape, grid->type->at + 1, tn_rank(grid) - 2);
    return tn_result_type(cx, data->dtype, &shape);
}

static tn_node in_pixels(tn_ctx *cx, units given, tn_node x, tn_node extent) {
    if (given == PIXELS) return x;
    if (given == CORNERS) return tn_mul(cx, tn_times(cx, tn_plus(cx, x, 1), 0.5), tn_plus(cx, extent, -1));
    return tn_times(cx, tn_plus(cx, tn_mul(cx, tn_plus(cx, x, 1), extent), -1), 0.5);
}

/* Mirrors a position back and forth between the outer edges of the end pixels, or between their centres. */
static tn_node reflect(tn_ctx *cx, units given, tn_node x, tn_node extent) {
    double margin = given == EDGES ? 0.5 : 0;
    tn_node period = tn_max(cx, tn_times(cx, tn_plus(cx, extent, 2 * margin - 1), 2), tn_like(cx, x, 1));
    tn_node from_start = tn_plus(cx, x, margin);
    tn_node whole_periods = tn_mul(cx, TN_MATH_OF(cx, NEARBYINT, tn_div(cx, from_start, period)), period);
    return tn_plus(cx, TN_MATH_OF(cx, FABS, tn_sub(cx, from_start, whole_periods)), -margin);
}

static tn_node sample(tn_ctx *cx, const sampler *s, tn_shape at, tn_node inside);

static tn_node sample_pixel(tn_ctx *cx, const sampler *s, tn_shape at, tn_node inside, tn_node position) {
    tn_node extent = tn_dim(s->data, at.count), limit = tn_cast(cx, position->dtype, extent);
    if (s->padding == REFLECTION) position = reflect(cx, s->units, position, limit);
    if (s->padding == ZEROS)
        inside =
            tn_and(cx, inside, tn_and(cx, tn_le(cx, tn_like(cx, position, 0), position), tn_lt(cx, position, limit)));
    tn_add_axis(cx, &at, tn_clamped_index(cx, position, extent));
    return sample(cx, s, at, inside);
}

/* Interpolates along the axes that `at` has no index for yet. */
static tn_node sample(tn_ctx *cx, const sampler *s, tn_shape at, tn_node inside) {
    tn_dtype type = s->data->dtype;
    if (at.count == tn_rank(s->data)) return tn_select(cx, inside, tn_load(cx, s->data, at.at), tn_number(cx, type, 0));
    tn_node x = s->coordinates[at.count], sum = NULL;
    if (s->method == NEAREST) return sample_pixel(cx, s, at, inside, TN_MATH_OF(cx, NEARBYINT, x));
    tn_node before = TN_MATH_OF(cx, FLOOR, x), offset = tn_cast(cx, type, tn_sub(cx, x, before));
    int more = s->method == CUBIC;
    for (int tap = -more; tap <= 1 + more; tap++) {
        tn_node weight = more  ? tn_cubic_weight(cx, -0.75, offset, tap)
                         : tap ? offset
                               : tn_sub(cx, tn_like(cx, offset, 1), offset);
        tn_node term = tn_mul(cx, weight, sample_pixel(cx, s, at, inside, tn_plus(cx, before, tap)));
        sum = sum ? tn_add(cx, sum, term) : term;
    }
    return sum;
}

static tn_node grid_sample_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    sampler s = sampler_of(cx, call);
    tn_node grid = call->at[1];
    tn_shape in_grid = {{index[0]}, 1};
    tn_extend(cx, &in_grid, index + 2, tn_rank(call) - 2);
    for (int axis = 2; axis < tn_rank(s.data); axis++) {
        in_grid.at[in_grid.count] = tn_int(cx, s.units == PIXELS ? axis - 2 : tn_rank(s.data) - 1 - axis);
        tn_node extent = tn_cast(cx, grid->dtype, tn_dim(s.data, axis));
        tn_node x = in_pixels(cx, s.units, tn_load(cx, grid, in_grid.at), extent);
        /* Every tap past this reads the same, so an infinite coordinate need not make a weight of NaN. */
        if (s.padding != REFLECTION) x = tn_min(cx, tn_max(cx, x, tn_like(cx, x, -3)), tn_plus(cx, extent, 2));
        s.coordinates[axis] = x;
    }
    return sample(cx, &s, tn_shape_from(cx, index, 2), tn_bool(cx, true));
}

/* The grid is [batch, places..., coordinates]. In "pixels", coordinates follow the order of the axes. Otherwise they
 * start with the last, and -1 and 1 are the outer "edges" of the end pixels or the centres of those "corners". */
const tn_op tn_op_grid_sample = {
    .signature = "image.grid_sample(data: float tensor, grid: float tensor, method: str = \"linear\", "
                 "padding_mode: str = \"zeros\", units: str = \"edges\")",
    .infer = infer_grid_sample,
    .element = grid_sample_at,
};
