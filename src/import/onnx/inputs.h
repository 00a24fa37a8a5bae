/* The model's boundary: its inputs, with the sizes that the user fixed, and the tensors that stand for its values. */
#pragma once

#include "import/onnx/values.h"

/* Each input of the graph, as an ATTR of its name and its value. */
tn_nodes tn_onnx_inputs(tn_ctx *cx, const tn_onnx_graph *graph, const tn_onnx_source *source);

typedef struct {
    tn_nodes tensors, names;
} tn_onnx_boundary;
/* Adds a tensor under its own name, or the parts of a sequence or an optional under the names of tenon/runtime.h. */
void tn_onnx_add_to_boundary(tn_onnx_call *call, tn_onnx_boundary *boundary, const char *name, tn_node value);
