/* Windows that slide over the spatial axes of [batch, channels, spatial...], for convolution and pooling.
 * Such an operator's variant is its number of spatial axes. */
#pragma once

#include "ops/shapes.h"

/* A list of one value stands for all axes. Padding may also list all the befores and then all the afters. */
#define TN_WINDOW_STEPS "strides: ints = [1], padding: ints = [0]"
#define TN_WINDOW_PARAMS TN_WINDOW_STEPS ", dilation: ints = [1]"

typedef struct {
    tn_node extent; /* of the data, without padding */
    tn_node size, stride, dilation, before, after;
} tn_window_axis;

typedef struct {
    tn_window_axis at[3];
    int count;
} tn_window;

/* The value that an `ints` argument gives to a spatial axis. */
tn_node tn_spatial_arg(tn_ctx *cx, tn_node call, const char *name, int axis);
/* The window of a call whose first argument is the data, with one of `sizes` for each spatial axis. */
tn_window tn_window_of(tn_ctx *cx, tn_node call, const tn_node *sizes);
/* The distance from a window's first element to its last, plus one. */
tn_node tn_window_span(tn_ctx *cx, const tn_window_axis *axis);
/* The number of places where the window fits. */
tn_node tn_window_places(tn_ctx *cx, const tn_window_axis *axis);
/* Appends the result's spatial extents to `shape`. */
void tn_add_window_places(tn_graph *graph, tn_node call, const tn_window *window, tn_shape *shape);
/* For an unpadded window at the spatial `index`: appends an index variable for each axis to `axes`, and the position
 * that it reads to `at`. */
void tn_add_window_taps(tn_ctx *cx, const tn_window *window, const tn_node *index, tn_shape *axes, tn_shape *at);
bool tn_window_is_padded(const tn_window *window);
/* `data` with the window's padding, filled with a tensor of one element, or zero if that is NULL. */
tn_node tn_pad_for_window(tn_graph *graph, tn_node data, const tn_window *window, tn_node fill);
