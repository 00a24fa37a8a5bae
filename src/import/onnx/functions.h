/* A model's own functions. */
#pragma once

#include "import/onnx/converter.h"

/* The function's nodes as a graph, with the call's attributes in place of the references to them. It has the inputs
 * that the call gives, and the outputs that it wants. */
const tn_onnx_graph *tn_onnx_instantiate(tn_onnx_call *call, const tn_onnx_function *function);
