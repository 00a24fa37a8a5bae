/* Pooling boxes of an image to a fixed grid of bins. Channels are last, in the data and in the result, so that a bin's
 * coordinates are found once and its channels are vectors. A box is (left, top, right, bottom). */
#include "ops/program.h"
#include "ops/sample.h"

#include <math.h>

enum { MAX_SAMPLES = 4096 };

/* One bin, and the channel that a vector's lane works on. */
typedef struct {
    tn_ctx *cx;
    tn_node call, result, box, image;
    tn_node cell[2]; /* row and column */
    tn_node channel;
    tn_nodes statements;
} bin;

static tn_node infer_regions(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0], boxes = call->at[1], images = call->at[2], size = call->at[3], zero = tn_int(cx, 0);
    tn_require_rank(cx, call, data, 4, 4);
    tn_require_rank(cx, call, boxes, 2, 2);
    tn_require_rank(cx, call, images, 1, 1);
    if (size->count != 2)
        tn_fail(cx, "%s pools to a height and a width, not to %s", tn_op_name(cx, call), tn_format_shape(cx, size));
    tn_node count = tn_require_same_extent(graph, call, boxes, 0, images, 0);
    tn_require(graph, tn_eq(cx, tn_dim(boxes, 1), tn_int(cx, 4)), "a box must have 4 coordinates");
    for (int axis = 0; axis < 3; axis++)
        tn_require(graph, tn_or(cx, tn_lt(cx, zero, tn_dim(data, axis)), tn_eq(cx, count, zero)),
                   "cannot pool boxes of an empty image");
    tn_shape shape = {{count, tn_require_extent(graph, call, size->at[0]), tn_require_extent(graph, call, size->at[1]),
                       tn_dim(data, 3)},
                      4};
    return tn_result_type(cx, data->dtype, &shape);
}

static tn_node named(bin *b, const char *name, tn_node value) {
    return tn_add_name(b->cx, &b->statements, name, value);
}

static bin open_bin(tn_ctx *cx, tn_node call, tn_node result) {
    bin b = {.cx = cx, .call = call, .result = result, .box = tn_index_var(cx, "box", tn_dim(call, 0))};
    for (int axis = 0; axis < 2; axis++) b.cell[axis] = tn_index_var(cx, "cell", tn_dim(call, 1 + axis));
    b.channel = tn_var(cx, "channel", TN_I64);
    tn_node image = tn_cast(cx, TN_I64, tn_load(cx, call->at[2], &b.box));
    tn_node exists = tn_and(cx, tn_le(cx, tn_int(cx, 0), image), tn_lt(cx, image, tn_dim(call->at[0], 0)));
    b.image = named(&b, "image", tn_check(cx, exists, image, "the batch index of a box is out of range"));
    return b;
}

static tn_node close_bin(bin *b, tn_node first, tn_node rest) {
    tn_ctx *cx = b->cx;
    tn_node body = TN_SEQ_OF(cx, tn_seq_from(cx, b->statements), first, rest);
    return tn_for(cx, TN_PARALLEL, b->box, tn_for(cx, TN_SERIAL, b->cell[0], tn_for(cx, TN_SERIAL, b->cell[1], body)));
}

static tn_node pooled(const bin *b) {
    return tn_load(b->cx, b->result, (tn_node[]){b->box, b->cell[0], b->cell[1], b->channel});
}
static tn_node pixel(const bin *b, tn_node row, tn_node column) {
    return tn_load(b->cx, b->call->at[0], (tn_node[]){b->image, row, column, b->channel});
}

/* Each use has a loop variable of its own. */
static tn_node set_channels(const bin *b, tn_node value) {
    tn_ctx *cx = b->cx;
    tn_node store = tn_store(cx, b->result, value, (tn_node[]){b->box, b->cell[0], b->cell[1], b->channel});
    tn_node own = tn_var(cx, "channel", TN_I64);
    return tn_in_lanes(cx, own, tn_int(cx, 0), tn_dim(b->call, 3), tn_replace(cx, store, b->channel, own));
}

static tn_node real(const bin *b, tn_node value) { return tn_cast(b->cx, b->call->dtype, value); }

static tn_node corner(const bin *b, int axis, bool far) {
    tn_node given = tn_load(b->cx, b->call->at[1], (tn_node[]){b->box, tn_int(b->cx, 2 * far + 1 - axis)});
    return tn_times(b->cx, real(b, given), tn_arg(b->cx, b->call, "spatial_scale")->imm.f);
}

/* roi_align */

/* Evenly spaced samples along one axis of a bin, and the two pixels that the current one lies between. */
typedef struct {
    tn_node index, count, inside, pixels[2], weights[2];
} samples;

static samples samples_along(bin *b, int axis) {
    tn_ctx *cx = b->cx;
    bool aligned = tn_arg(cx, b->call, "aligned")->imm.i;
    tn_node start = tn_plus(cx, corner(b, axis, false), -0.5 * aligned), one = tn_like(cx, start, 1);
    tn_node length = tn_sub(cx, tn_plus(cx, corner(b, axis, true), -0.5 * aligned), start);
    tn_node size =
        named(b, "size", tn_div(cx, aligned ? length : tn_max(cx, length, one), real(b, tn_dim(b->call, 1 + axis))));
    tn_node ratio = tn_arg(cx, b->call, "sample_ratio"), zero = tn_int(cx, 0),
            extent = tn_dim(b->call->at[0], 1 + axis);
    tn_node count =
        tn_select(cx, tn_lt(cx, zero, ratio), ratio, tn_max(cx, tn_cast(cx, TN_I64, TN_MATH_OF(cx, CEIL, size)), zero));
    count = tn_check(cx, tn_le(cx, count, tn_int(cx, MAX_SAMPLES)), count,
                     "a bin of roi_align is more than 4096 samples wide");
    samples s = {.index = tn_var(cx, "sample", TN_I64), .count = named(b, "count", count)};
    start = named(b, "start", tn_add(cx, start, tn_mul(cx, real(b, b->cell[axis]), size)));
    tn_node x = tn_add(cx, start, tn_div(cx, tn_mul(cx, tn_plus(cx, real(b, s.index), 0.5), size), real(b, s.count)));
    s.inside = tn_not(cx, tn_or(cx, tn_lt(cx, x, tn_like(cx, x, -1)), tn_lt(cx, real(b, extent), x)));
    x = tn_min(cx, tn_max(cx, x, tn_like(cx, x, 0)), tn_plus(cx, real(b, extent), -1));
    tn_node before = TN_MATH_OF(cx, FLOOR, x);
    for (int i = 0; i < 2; i++) s.pixels[i] = tn_clamped_index(cx, tn_plus(cx, before, i), extent);
    s.weights[1] = tn_sub(cx, x, before);
    s.weights[0] = tn_sub(cx, one, s.weights[1]);
    return s;
}

/* The mode "max" is ONNX's: it takes the greatest of a sample's four weighted pixels, and not their sum. */
static tn_node roi_align_program(tn_ctx *cx, tn_node call, tn_node result) {
    static const char *const modes[] = {"avg", "max"};
    tn_kind combine = tn_choice_arg(cx, call, "mode", modes, TN_COUNT(modes)) ? TN_MAX : TN_ADD;
    bin b = open_bin(cx, call, result);
    samples y = samples_along(&b, 0), x = samples_along(&b, 1);
    tn_node count = tn_mul(cx, y.count, x.count), zero = tn_number(cx, call->dtype, 0), value = NULL;
    for (int i = 0; i < 4; i++) {
        tn_node term =
            tn_mul(cx, tn_mul(cx, y.weights[i / 2], x.weights[i % 2]), pixel(&b, y.pixels[i / 2], x.pixels[i % 2]));
        value = value ? tn_binary(cx, combine, value, term) : term;
    }
    value = tn_select(cx, tn_and(cx, y.inside, x.inside), value, zero);
    if (combine == TN_ADD) value = tn_mul(cx, value, tn_inverse(cx, real(&b, count)));
    tn_node loops = set_channels(&b, tn_binary(cx, combine, pooled(&b), value));
    loops = tn_for_extent_of(cx, TN_SERIAL, y.index, y.count, tn_for_extent_of(cx, TN_SERIAL, x.index, x.count, loops));
    tn_node least = tn_select(cx, tn_lt(cx, tn_int(cx, 0), count), tn_like(cx, zero, -INFINITY), zero);
    return close_bin(&b, set_channels(&b, combine == TN_MAX ? least : zero), loops);
}

#define REGIONS                                                                                                       \
    "data: float tensor, rois: float tensor, batch_indices: integer tensor, pooled_size: ints, spatial_scale: float " \
    "= 1"

/* A `sample_ratio` of 0 takes about one sample for each pixel. */
const tn_op tn_op_roi_align = {
    .signature = "vision.roi_align(" REGIONS ", sample_ratio: int = 0, aligned: bool = False, mode: str = \"avg\")",
    .infer = infer_regions,
    .program = roi_align_program,
};

/* roi_pool */

static tn_node round_half_away(tn_ctx *cx, tn_node x) {
    tn_node whole = TN_MATH_OF(cx, TRUNC, x);
    return tn_add(cx, whole, TN_MATH_OF(cx, TRUNC, tn_times(cx, tn_sub(cx, x, whole), 2)));
}

/* The first pixel of the bin along an axis, or the one after its last. */
static tn_node bin_edge(bin *b, int axis, bool far) {
    tn_ctx *cx = b->cx;
    tn_node start = round_half_away(cx, corner(b, axis, false)), last = round_half_away(cx, corner(b, axis, true));
    tn_node length = tn_max(cx, tn_plus(cx, tn_sub(cx, last, start), 1), tn_like(cx, start, 1));
    tn_node offset =
        tn_mul(cx, real(b, tn_plus(cx, b->cell[axis], far)), tn_div(cx, length, real(b, tn_dim(b->call, 1 + axis))));
    tn_node edge = tn_add(cx, start, tn_math_call(cx, far ? TN_MATH_CEIL : TN_MATH_FLOOR, &offset, 1));
    return named(b, "edge", tn_clamped_index(cx, edge, tn_plus(cx, tn_dim(b->call->at[0], 1 + axis), 1)));
}

static tn_node roi_pool_program(tn_ctx *cx, tn_node call, tn_node result) {
    bin b = open_bin(cx, call, result);
    tn_node steps[2], counts[2], at[2], zero = tn_int(cx, 0);
    for (int axis = 0; axis < 2; axis++) {
        tn_node first = bin_edge(&b, axis, false);
        counts[axis] = tn_max(cx, tn_sub(cx, bin_edge(&b, axis, true), first), zero);
        steps[axis] = tn_var(cx, "step", TN_I64);
        at[axis] = tn_add(cx, first, steps[axis]);
    }
    tn_node loops = set_channels(&b, tn_max(cx, pooled(&b), pixel(&b, at[0], at[1])));
    for (int axis = 1; axis >= 0; axis--) loops = tn_for_extent_of(cx, TN_SERIAL, steps[axis], counts[axis], loops);
    tn_node has_pixels = tn_lt(cx, zero, tn_min(cx, counts[0], counts[1]));
    tn_node least = tn_select(cx, has_pixels, tn_number(cx, call->dtype, -INFINITY), tn_number(cx, call->dtype, 0));
    return close_bin(&b, set_channels(&b, least), loops);
}

/* The greatest pixel of each bin, or 0 if it has none. */
const tn_op tn_op_roi_pool = {
    .signature = "vision.roi_pool(" REGIONS ")",
    .infer = infer_regions,
    .program = roi_pool_program,
};
