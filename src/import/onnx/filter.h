/* Resampling one axis at any coordinates, through a filter of any width. */
#pragma once

#include "import/onnx/converter.h"

typedef enum { TN_ONNX_NEAREST, TN_ONNX_LINEAR, TN_ONNX_CUBIC } tn_onnx_interpolation;

typedef struct {
    tn_onnx_interpolation mode;
    const char *rounding; /* of the nearest: Resize's nearest_mode */
    double alpha;         /* of the cubic */
    bool excludes;        /* whether taps past an edge give their weight to the others, or read the edge */
    tn_node stretch;      /* how many times wider than usual the filter is: a float64 expression, at least 1 */
} tn_onnx_filter;

/* `coordinates` is a float64 vector, with a place on the axis of `x` for each element of the result's. */
tn_node tn_onnx_filter_axis(tn_onnx_call *call, const tn_onnx_filter *filter, tn_node x, int axis, tn_node coordinates);
