/* Operators that read an image at coordinates from a tensor. */
#include "import/onnx/converter.h"

static tn_node convert_grid_sample(tn_onnx_call *c) {
    static const char *const methods[] = {"linear", "nearest", "cubic"}, *const older[] = {"bilinear", "nearest",
                                                                                           "bicubic"};
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), grid = tn_onnx_input(c, 1);
    tn_onnx_check_rank(c, grid, tn_rank(x), tn_rank(x));
    int method = tn_onnx_choice(c, "mode", c->opset < 20 ? older : methods, TN_COUNT(methods));
    return EMIT(grid_sample, x, grid, tn_string(cx, methods[method]),
                tn_string(cx, tn_onnx_string(c, "padding_mode", "zeros")),
                tn_string(cx, tn_onnx_flag(c, "align_corners", false) ? "corners" : "edges"));
}

/* The centres of `count` pixels, on a scale from -1 to 1. */
static tn_node pixel_centres(tn_onnx_call *c, tn_node count, tn_dtype type) {
    tn_ctx *cx = c->cx;
    bool corners = tn_onnx_flag(c, "align_corners", false);
    tn_node width = corners ? tn_max(cx, tn_sub(cx, count, tn_int(cx, 1)), tn_int(cx, 1)) : count;
    tn_node doubled = tn_onnx_scale(c, tn_onnx_iota(c, count), 2);
    tn_node centred = EMIT(subtract, doubled, tn_scalar_tensor(cx, tn_sub(cx, width, tn_int(cx, !corners))));
    return EMIT(divide, tn_onnx_cast(c, centred, type), tn_scalar_tensor(cx, tn_cast(cx, type, width)));
}

static tn_node convert_affine_grid(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node theta = tn_onnx_input(c, 0), size = tn_onnx_list(c, "size", 1, 0), grid = NULL;
    tn_onnx_check_rank(c, theta, 3, 3);
    if (size->count != 4) tn_onnx_check_length(c, size, "size", 5);
    int spatial = size->count - 2;
    tn_node fits = tn_and(cx, tn_eq(cx, tn_dim(theta, 1), tn_int(cx, spatial)),
                          tn_eq(cx, tn_dim(theta, 2), tn_int(cx, spatial + 1)));
    tn_require(c->graph, tn_and(cx, fits, tn_eq(cx, tn_dim(theta, 0), size->at[0])),
               "its 'theta' must have a matrix of %d by %d for each image", spatial, spatial + 1);
    for (int i = 0; i <= spatial; i++) {
        tn_node term = EMIT(take, theta, tn_scalar_tensor(cx, tn_int(cx, i)), tn_int(cx, 2));
        term = EMIT(expand_dims, term, tn_onnx_axis_range(cx, 1, 1 + spatial));
        if (i < spatial) {
            tn_node count = tn_plain_extent(c->graph, size->at[spatial + 1 - i], "its 'size'");
            term = EMIT(multiply, term,
                        tn_along_axis(c->graph, pixel_centres(c, count, theta->dtype), spatial - i, spatial + 2));
        }
        grid = grid ? EMIT(add, grid, term) : term;
    }
    return grid;
}

static tn_node channels_last(tn_onnx_call *c) {
    tn_onnx_check_rank(c, tn_onnx_input(c, 0), 4, 4);
    return EMIT(permute_dims, tn_onnx_input(c, 0), TN_INTS(c->cx, 0, 2, 3, 1));
}

static tn_node channels_second(tn_onnx_call *c, tn_node y) { return EMIT(permute_dims, y, TN_INTS(c->cx, 0, 3, 1, 2)); }
static tn_node spatial_scale(tn_onnx_call *c) { return tn_float(c->cx, tn_onnx_float(c, "spatial_scale", 1)); }

static tn_node convert_roi_align(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node size = TN_INTS(cx, tn_onnx_int(c, "output_height", 1), tn_onnx_int(c, "output_width", 1));
    bool aligned =
        c->opset >= 16 && !TN_ONNX_CHOICE(c, "coordinate_transformation_mode", "half_pixel", "output_half_pixel");
    tn_node mode = tn_string(cx, TN_ONNX_CHOICE(c, "mode", "avg", "max") ? "max" : "avg");
    return channels_second(c, EMIT(roi_align, channels_last(c), tn_onnx_input(c, 1), tn_onnx_input(c, 2), size,
                                   spatial_scale(c), tn_int(cx, tn_onnx_int(c, "sampling_ratio", 0)),
                                   tn_bool(cx, aligned), mode));
}

/* Each box starts with the index of its image. */
static tn_node convert_max_roi_pool(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node rois = tn_onnx_input(c, 1), one = tn_int(cx, 1);
    tn_onnx_need(c, "pooled_shape");
    tn_onnx_check_rank(c, rois, 2, 2);
    tn_node images = tn_onnx_cast(c, EMIT(take, rois, tn_scalar_tensor(cx, tn_int(cx, 0)), one), TN_I64);
    return channels_second(c, EMIT(roi_pool, channels_last(c), tn_onnx_slice(c, rois, 1, one, tn_dim(rois, 1)), images,
                                   tn_onnx_ints(c, "pooled_shape"), spatial_scale(c)));
}

const tn_onnx_operator tn_onnx_sampling[] = {
    {"AffineGrid", 20, convert_affine_grid, NULL},
    {"GridSample", 16, convert_grid_sample, NULL},
    {"MaxRoiPool", 1, convert_max_roi_pool, NULL},
    {"RoiAlign", 10, convert_roi_align, NULL},
    {0},
};
