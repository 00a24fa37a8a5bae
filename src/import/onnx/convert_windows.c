/* Convolution and pooling. */
#include "import/onnx/converter.h"

enum { MAX_SPATIAL = 3 };
typedef enum { NOTSET, VALID, SAME_UPPER, SAME_LOWER } auto_pad;

typedef struct {
    tn_node x;
    int spatial;
    auto_pad auto_pad;
    tn_node kernel, strides, dilations; /* LISTs */
    tn_node pads[2 * MAX_SPATIAL];      /* befores, then afters */
} window;

/* A list attribute with `length` values of at least `least`, which is also their default. */
static tn_node window_list(tn_onnx_call *c, const char *name, int length, int least) {
    tn_node list = tn_onnx_ints(c, name);
    if (!list || !list->count) return tn_ints(c->cx, (const int64_t[2 * MAX_SPATIAL]){least, least, least}, length);
    tn_onnx_check_length(c, list, name, length);
    TN_EACH (value, *list)
        if ((*value)->imm.i < least || (*value)->imm.i > INT32_MAX)
            tn_fail(c->cx, "its '%s' holds %lld, and must hold values from %d to %d", name, (long long)(*value)->imm.i,
                    least, INT32_MAX);
    return list;
}

/* `weight` is NULL for a pool. */
static window read_window(tn_onnx_call *c, tn_node weight) {
    window w = {.x = tn_onnx_input(c, 0),
                .auto_pad = TN_ONNX_CHOICE(c, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")};
    tn_onnx_check_rank(c, w.x, 3, 2 + MAX_SPATIAL);
    w.spatial = tn_rank(w.x) - 2;
    w.strides = window_list(c, "strides", w.spatial, 1);
    w.dilations = window_list(c, "dilations", w.spatial, 1);
    w.kernel = window_list(c, "kernel_shape", w.spatial, 1);
    if (weight) {
        tn_onnx_check_rank(c, weight, tn_rank(w.x), tn_rank(w.x));
        for (int i = 0; tn_onnx_has(c, "kernel_shape") && i < w.spatial; i++)
            tn_require(c->graph, tn_eq(c->cx, w.kernel->at[i], tn_dim(weight, 2 + i)),
                       "its 'kernel_shape' must match the shape of its weights");
        w.kernel = tn_list(c->cx, weight->type->at + 2, w.spatial);
    } else {
        tn_onnx_need(c, "kernel_shape");
    }
    tn_node pads = window_list(c, "pads", 2 * w.spatial, 0);
    for (int i = 0; i < pads->count; i++) {
        if (w.auto_pad != NOTSET && !tn_is_int(pads->at[i], 0)) tn_fail(c->cx, "it has both 'auto_pad' and 'pads'");
        w.pads[i] = pads->at[i];
    }
    return w;
}

/* The extent that `count` windows cover. */
static tn_node span(tn_ctx *cx, const window *w, int axis, tn_node count) {
    tn_node one = tn_int(cx, 1);
    tn_node reach = tn_add(cx, tn_mul(cx, tn_sub(cx, w->kernel->at[axis], one), w->dilations->at[axis]), one);
    return tn_add(cx, tn_mul(cx, tn_sub(cx, count, one), w->strides->at[axis]), reach);
}

static void share_padding(tn_ctx *cx, window *w, int axis, tn_node total, bool odd_one_last) {
    tn_node half = tn_simplify(cx, tn_floor_div(cx, total, tn_int(cx, 2))),
            rest = tn_simplify(cx, tn_sub(cx, total, half));
    w->pads[axis] = odd_one_last ? half : rest;
    w->pads[w->spatial + axis] = odd_one_last ? rest : half;
}

static tn_node forward_padding(tn_ctx *cx, window *w) {
    for (int i = 0; w->auto_pad >= SAME_UPPER && i < w->spatial; i++) {
        tn_node extent = tn_dim(w->x, 2 + i), covered = span(cx, w, i, tn_ceil_div(cx, extent, w->strides->at[i]));
        share_padding(cx, w, i, tn_max(cx, tn_sub(cx, covered, extent), tn_int(cx, 0)), w->auto_pad == SAME_UPPER);
    }
    return tn_list(cx, w->pads, 2 * w->spatial);
}

static tn_node add_bias(tn_onnx_call *c, tn_node y, int position) {
    tn_node bias = tn_onnx_optional_input(c, position);
    if (!bias) return y;
    tn_node column = tn_along_axis(c->graph, bias, 1, tn_rank(y));
    tn_require(c->graph, tn_eq(c->cx, tn_dim(bias, 0), tn_dim(y, 1)),
               "its bias must have one value per output channel");
    return EMIT(add, y, column);
}

static const tn_op *const convolutions[] = {&tn_op_conv1d, &tn_op_conv2d, &tn_op_conv3d};

static tn_node convert_conv(tn_onnx_call *c) {
    tn_node weight = tn_onnx_input(c, 1), groups = tn_int(c->cx, tn_onnx_int(c, "group", 1));
    window w = read_window(c, weight);
    tn_node padding = forward_padding(c->cx, &w);
    tn_node sums = tn_dtype_equal(w.x->dtype, TN_I16) ? tn_string(c->cx, "int32") : NULL; /* of a quantised one */
    tn_node y = tn_emit(c->graph, convolutions[w.spatial - 1],
                        TN_NODES_OF(w.x, weight, w.strides, padding, w.dilations, groups, sums));
    for (int axis = 2; axis < tn_rank(y); axis++)
        tn_require(c->graph, tn_lt(c->cx, tn_int(c->cx, 0), tn_dim(y, axis)),
                   "the kernel does not fit in axis %d of %s", axis, tn_format_shape(c->cx, w.x->type));
    return add_bias(c, y, 2);
}

/* Where the taps of a plain convolution lie along one axis, as [taps, places]. */
static tn_node tap_positions(tn_onnx_call *c, const window *w, tn_node places, int axis) {
    tn_ctx *cx = c->cx;
    int rank = 2 * w->spatial;
    tn_node taps = tn_along_axis(c->graph, tn_onnx_iota(c, w->kernel->at[axis]), axis, rank);
    tn_node starts = tn_along_axis(c->graph, tn_onnx_iota(c, places->at[axis]), w->spatial + axis, rank);
    starts = EMIT(subtract, EMIT(multiply, starts, tn_scalar_tensor(cx, w->strides->at[axis])),
                  tn_scalar_tensor(cx, w->pads[axis]));
    tn_shape whole = tn_shape_from(cx, w->kernel->at, w->spatial);
    tn_extend(cx, &whole, places->at, w->spatial);
    tn_node positions = EMIT(add, starts, EMIT(multiply, taps, tn_scalar_tensor(cx, w->dilations->at[axis])));
    return tn_onnx_as_matrix(c, EMIT(broadcast_to, positions, tn_list(cx, whole.at, whole.count)), w->spatial);
}

/* Samples each tap of each window, which leaves a matrix product. */
static tn_node convert_deform_conv(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node weight = tn_onnx_input(c, 1), offset = tn_onnx_input(c, 2), mask = tn_onnx_optional_input(c, 4);
    window w = read_window(c, weight);
    tn_node groups = tn_int(cx, tn_onnx_int(c, "group", 1)), one = tn_int(cx, 1);
    tn_node plain = tn_typed_call(c->graph, convolutions[w.spatial - 1],
                                  TN_NODES_OF(w.x, weight, w.strides, forward_padding(cx, &w), w.dilations, groups));
    tn_node parts = tn_onnx_has(c, "offset_group") ? tn_int(cx, tn_onnx_count(c, "offset_group")) : one;
    tn_node places = tn_list(cx, plain->type->at + 2, w.spatial), axes[MAX_SPATIAL];
    for (int i = 0; i < w.spatial; i++) axes[i] = EMIT(expand_dims, tap_positions(c, &w, places, i), TN_INTS(cx, 2));
    tn_node regular = tn_onnx_cast(c, EMIT(concat, tn_list(cx, axes, w.spatial), tn_int(cx, 2)), offset->dtype);

    tn_node batch = tn_dim(w.x, 0), images = tn_mul(cx, batch, parts), taps = tn_dim(regular, 0),
            count = tn_dim(regular, 1);
    offset = EMIT(reshape, offset, TN_LIST_OF(cx, images, taps, tn_dim(regular, 2), count));
    tn_shape split = tn_extents(cx, w.x);
    split.at[0] = images, split.at[1] = tn_floor_div(cx, split.at[1], parts);
    tn_node samples = EMIT(grid_sample, tn_reshape(c->graph, w.x, &split),
                           EMIT(add, EMIT(permute_dims, offset, TN_INTS(cx, 0, 1, 3, 2)), regular), NULL, NULL,
                           tn_string(cx, "pixels"));
    if (mask) samples = EMIT(multiply, samples, EMIT(reshape, mask, TN_LIST_OF(cx, images, one, taps, count)));

    tn_node depth = tn_mul(cx, tn_dim(weight, 1), taps), outputs = tn_floor_div(cx, tn_dim(weight, 0), groups);
    tn_node y = EMIT(matmul, EMIT(reshape, weight, TN_LIST_OF(cx, groups, outputs, depth)),
                     EMIT(reshape, samples, TN_LIST_OF(cx, batch, groups, depth, count)));
    return add_bias(c, EMIT(reshape, y, tn_shape_of(cx, plain)), 3);
}

static tn_node convert_col2im(tn_onnx_call *c) {
    tn_node image = tn_onnx_sizes(c, tn_onnx_list(c, "image_shape", 1, 0), "image_shape");
    tn_node block = tn_onnx_sizes(c, tn_onnx_list(c, "block_shape", 2, 0), "block_shape");
    if (image->count > MAX_SPATIAL)
        tn_fail(c->cx, "its image has %d axes, and the limit is %d", image->count, MAX_SPATIAL);
    return EMIT(col2im, tn_onnx_input(c, 0), image, block, window_list(c, "strides", image->count, 1),
                window_list(c, "pads", 2 * image->count, 0), window_list(c, "dilations", image->count, 1));
}

static tn_node transposed_padding(tn_onnx_call *c, window *w, tn_node output_padding) {
    tn_ctx *cx = c->cx;
    tn_node shape = tn_onnx_has(c, "output_shape") ? window_list(c, "output_shape", w->spatial, 1) : NULL;
    for (int i = 0; (shape || w->auto_pad >= SAME_UPPER) && i < w->spatial; i++) {
        tn_node extent = tn_dim(w->x, 2 + i), unpadded = tn_add(cx, span(cx, w, i, extent), output_padding->at[i]);
        tn_node total = tn_sub(cx, unpadded, shape ? shape->at[i] : tn_mul(cx, extent, w->strides->at[i]));
        tn_node cut = tn_max(cx, total, tn_int(cx, 0));
        share_padding(cx, w, i, cut, w->auto_pad == SAME_UPPER);
        /* An output longer than the windows cover grows at its end. */
        w->pads[w->spatial + i] = tn_simplify(cx, tn_add(cx, w->pads[w->spatial + i], tn_sub(cx, total, cut)));
    }
    return tn_list(cx, w->pads, 2 * w->spatial);
}

static tn_node convert_conv_transpose(tn_onnx_call *c) {
    static const tn_op *const ops[] = {&tn_op_conv1d_transpose, &tn_op_conv2d_transpose, &tn_op_conv3d_transpose};
    tn_node weight = tn_onnx_input(c, 1), groups = tn_int(c->cx, tn_onnx_int(c, "group", 1));
    window w = read_window(c, weight);
    tn_node extra = window_list(c, "output_padding", w.spatial, 0), padding = transposed_padding(c, &w, extra);
    return add_bias(
        c,
        tn_emit(c->graph, ops[w.spatial - 1], TN_NODES_OF(w.x, weight, w.strides, padding, extra, w.dilations, groups)),
        2);
}

/* `last` is the argument that some pools have after those that all do, or NULL. */
static tn_node pool(tn_onnx_call *c, const tn_op *const *ops, tn_node x, tn_node last) {
    window w = read_window(c, NULL);
    /* With auto_pad, the specification's extents are the same in both modes. */
    tn_node ceil_mode = tn_bool(c->cx, tn_onnx_flag(c, "ceil_mode", false) && w.auto_pad == NOTSET);
    tn_node args[] = {x, w.kernel, w.strides, forward_padding(c->cx, &w), w.dilations, ceil_mode, last};
    return tn_emit(c->graph, ops[w.spatial - 1], args, TN_COUNT(args) - !last);
}

/* Row-major positions in `x`, as if each of its images were stored with its axes reversed. */
static tn_node in_column_order(tn_onnx_call *c, tn_node positions, tn_node x) {
    tn_node within = tn_number_like(c->cx, positions, 0), area = tn_int(c->cx, 1);
    for (int axis = tn_rank(x) - 1; axis >= 2; axis--) {
        tn_node extent = tn_scalar_tensor(c->cx, tn_dim(x, axis));
        within = EMIT(add, EMIT(multiply, within, extent), EMIT(floor_mod, positions, extent));
        positions = EMIT(floor_divide, positions, extent);
        area = tn_mul(c->cx, area, tn_dim(x, axis));
    }
    return EMIT(add, EMIT(multiply, positions, tn_scalar_tensor(c->cx, area)), within);
}

static tn_node convert_max_pool(tn_onnx_call *c) {
    static const tn_op *const ops[] = {&tn_op_max_pool1d, &tn_op_max_pool2d, &tn_op_max_pool3d};
    static const tn_op *const searches[] = {&tn_op_argmax_pool1d, &tn_op_argmax_pool2d, &tn_op_argmax_pool3d};
    tn_node x = tn_onnx_input(c, 0), maxima = pool(c, ops, x, NULL);
    bool by_columns = tn_onnx_flag(c, "storage_order", false);
    if (tn_onnx_wants(c, 1)) {
        tn_node positions = pool(c, searches, x, maxima);
        tn_onnx_yield(c, 1, by_columns ? in_column_order(c, positions, x) : positions);
    }
    return maxima;
}

static tn_node convert_average_pool(tn_onnx_call *c) {
    static const tn_op *const ops[] = {&tn_op_avg_pool1d, &tn_op_avg_pool2d, &tn_op_avg_pool3d};
    return pool(c, ops, tn_onnx_input(c, 0), tn_bool(c->cx, tn_onnx_flag(c, "count_include_pad", false)));
}

static double norm_order(tn_onnx_call *c) { return tn_onnx_has(c, "p") ? (double)tn_onnx_count(c, "p") : 2; }
static tn_node raise_to(tn_onnx_call *c, tn_node x, double exponent) {
    return EMIT(power, x, tn_number_like(c->cx, x, exponent));
}
static tn_node norm_terms(tn_onnx_call *c) { return raise_to(c, EMIT(abs, tn_onnx_input(c, 0)), norm_order(c)); }

static tn_node convert_lp_pool(tn_onnx_call *c) {
    static const tn_op *const ops[] = {&tn_op_sum_pool1d, &tn_op_sum_pool2d, &tn_op_sum_pool3d};
    return raise_to(c, pool(c, ops, norm_terms(c), NULL), 1 / norm_order(c));
}

static tn_node pool_globally(tn_onnx_call *c, tn_node x) {
    tn_onnx_check_rank(c, x, 2, TN_MAX_RANK);
    return tn_emit(c->graph, c->op, TN_NODES_OF(x, tn_onnx_axis_range(c->cx, 2, tn_rank(x)), tn_bool(c->cx, true)));
}

static tn_node convert_global_pool(tn_onnx_call *c) { return pool_globally(c, tn_onnx_input(c, 0)); }

static tn_node convert_global_lp_pool(tn_onnx_call *c) {
    return raise_to(c, pool_globally(c, norm_terms(c)), 1 / norm_order(c));
}

const tn_onnx_operator tn_onnx_windows[] = {
    {"AveragePool", 1, convert_average_pool, NULL},
    {"Col2Im", 18, convert_col2im, NULL},
    {"Conv", 1, convert_conv, NULL},
    {"ConvTranspose", 1, convert_conv_transpose, NULL},
    {"DeformConv", 19, convert_deform_conv, NULL},
    {"GlobalAveragePool", 1, convert_global_pool, &tn_op_mean},
    {"GlobalLpPool", 1, convert_global_lp_pool, &tn_op_sum},
    {"GlobalMaxPool", 1, convert_global_pool, &tn_op_max},
    {"LpPool", 1, convert_lp_pool, NULL},
    {"MaxPool", 1, convert_max_pool, NULL},
    {0},
};
