/* Axes that may be known only at run time. Ranks are static, so whatever depends on such an axis is a selection among
 * all that it could be. Where the axes are literals, each selection folds away. */
#pragma once

#include "import/onnx/converter.h"

/* The LIST of `axes` counted from the front. Requires each to be in range, and none to repeat. */
tn_node tn_onnx_checked_axes(tn_onnx_call *call, tn_node axes, int rank);
bool tn_onnx_all_known(tn_node axes);

/* The rest take checked axes. */

/* The one of `values` that stands where `axis` does among `axes`; `fallback` if it is not among them. */
tn_node tn_onnx_value_for_axis(tn_ctx *cx, tn_node axes, const tn_node *values, int axis, tn_node fallback);
/* The shape of `x` without `axes`, or with 1 for each if they are kept. */
tn_node tn_onnx_shape_without(tn_onnx_call *call, tn_node x, tn_node axes, bool kept);
/* The shape of `x` with a 1 added at each of `axes`, which are those of the result. */
tn_node tn_onnx_shape_with(tn_onnx_call *call, tn_node x, tn_node axes);
/* `x` reshaped so that `axes`, in rising order, are the axes 1, 3, 5..., with the others merged between them. */
tn_node tn_onnx_isolate_axes(tn_onnx_call *call, tn_node x, tn_node axes);
