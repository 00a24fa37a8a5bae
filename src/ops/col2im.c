/* Adding overlapping blocks back into an image. Each pixel gathers from the blocks that cover it. */
#include "ops/elementwise.h"
#include "ops/window.h"

enum { PADDING = 4 }; /* the position of that argument */

static tn_window_axis axis_of(tn_ctx *cx, tn_node call, int axis) {
    tn_node image = tn_arg(cx, call, "image_shape"), padding = tn_arg(cx, call, "padding");
    return (tn_window_axis){.extent = image->at[axis],
                            .size = tn_arg(cx, call, "block_shape")->at[axis],
                            .stride = tn_arg(cx, call, "strides")->at[axis],
                            .dilation = tn_arg(cx, call, "dilation")->at[axis],
                            .before = padding->at[axis],
                            .after = padding->at[image->count + axis]};
}

static tn_node infer_col2im(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], zero = tn_int(cx, 0), taps = tn_int(cx, 1), blocks = taps;
    int spatial = call->at[1]->count;
    tn_require_rank(cx, call, x, 3, 3);
    for (int i = 2; i < call->count; i++)
        if (call->at[i]->count != (i == PADDING ? 2 : 1) * spatial)
            tn_fail(cx, "the lists of col2im must each cover the image's %d axes", spatial);
    tn_shape shape = {{tn_dim(x, 0)}, 2};
    for (int i = 0; i < spatial; i++) {
        tn_window_axis axis = axis_of(cx, call, i);
        tn_require(graph, tn_lt(cx, zero, tn_min(cx, axis.size, tn_min(cx, axis.stride, axis.dilation))),
                   "the block, strides and dilation of col2im must be positive");
        tn_require(graph, tn_lt(cx, zero, tn_window_places(cx, &axis)), "the block of col2im must fit in the image");
        tn_add_axis(cx, &shape, tn_require_extent(graph, call, axis.extent));
        taps = tn_mul(cx, taps, axis.size);
        blocks = tn_mul(cx, blocks, tn_window_places(cx, &axis));
    }
    tn_require(graph,
               tn_and(cx, tn_eq(cx, tn_floor_mod(cx, tn_dim(x, 1), taps), zero), tn_eq(cx, tn_dim(x, 2), blocks)),
               "the data %s of col2im does not hold the image's blocks", tn_format_shape(cx, x->type));
    shape.at[1] = tn_floor_div(cx, tn_dim(x, 1), taps);
    return tn_result_type(cx, x->dtype, &shape);
}

static tn_node col2im_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node zero = tn_int(cx, 0), row = index[1], block = zero, covers = tn_bool(cx, true);
    tn_shape taps = {0};
    for (int i = 0; i < tn_rank(call) - 2; i++) {
        tn_window_axis axis = axis_of(cx, call, i);
        /* Without dilation, only every stride-th tap can land on a pixel. */
        bool skips = tn_is_int(axis.dilation, 1);
        tn_node apart = skips ? axis.stride : tn_int(cx, 1), position = tn_add(cx, index[2 + i], axis.before);
        tn_add_axis(cx, &taps, tn_index_var(cx, "tap", tn_simplify(cx, tn_ceil_div(cx, axis.size, apart))));
        tn_node tap = tn_add(cx, tn_floor_mod(cx, position, apart), tn_mul(cx, taps.at[i], apart));
        tn_node start = tn_sub(cx, position, tn_mul(cx, tap, axis.dilation)), places = tn_window_places(cx, &axis);
        tn_node place =
            skips ? tn_sub(cx, tn_floor_div(cx, position, apart), taps.at[i]) : tn_floor_div(cx, start, axis.stride);
        tn_node lands = skips ? tn_lt(cx, tap, axis.size) : tn_eq(cx, tn_floor_mod(cx, start, axis.stride), zero);
        covers = tn_and(cx, covers, tn_and(cx, lands, tn_and(cx, tn_le(cx, zero, place), tn_lt(cx, place, places))));
        row = tn_add(cx, tn_mul(cx, row, axis.size), tap);
        block = tn_add(cx, tn_mul(cx, block, places), place);
    }
    tn_node share = tn_load(cx, call->at[0], (tn_node[]){index[0], row, block});
    return tn_reduce(cx, TN_ADD, tn_if_then_else(cx, covers, share, tn_like(cx, share, 0)), taps.at, taps.count);
}

/* The data is [batch, channels * elements of a block, blocks]. Padding lists the befores, and then the afters. */
const tn_op tn_op_col2im = {
    .signature = "nn.col2im(data: number tensor, image_shape: ints, block_shape: ints, strides: ints, padding: ints, "
                 "dilation: ints)",
    .infer = infer_col2im,
    .element = col2im_at,
};
