/* Which operators a model uses, and which of them have converters. */
#pragma once

#include "import/onnx/converter.h"

/* From each node of the graph, subgraphs included, to its row. Fails with one list of all that have none. */
tn_map tn_onnx_find_converters(tn_ctx *cx, const tn_onnx_graph *graph);
