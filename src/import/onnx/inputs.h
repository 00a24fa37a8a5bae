/* The parameters of an imported function: the model's inputs, with the sizes that the user fixed. */
#pragma once

#include "import/onnx/model.h"

/* One variable, under the input's own name, for each input that no initializer gives a value. */
tn_nodes tn_onnx_params(tn_ctx *cx, const tn_onnx_graph *graph, const tn_onnx_source *source);
