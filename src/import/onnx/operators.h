/* Which operators a model uses, and which of them have converters or are its own functions. */
#pragma once

#include "import/onnx/converter.h"

typedef struct {
    tn_operator_use use;
    const tn_onnx_operator *row;
    const tn_onnx_function *function; /* which takes precedence */
    const tn_onnx_node *example;
} tn_onnx_tally;

typedef struct {
    TN_ARRAY(tn_onnx_tally *) tallies; /* most used first */
    tn_map tally_named;
} tn_onnx_census;

/* Of the graph, its subgraphs, and the functions that they reach. */
tn_onnx_census tn_onnx_take_census(tn_ctx *cx, const tn_onnx_model *model);
const tn_onnx_tally *tn_onnx_tally_of(tn_ctx *cx, const tn_onnx_census *census, const tn_onnx_node *node);
/* One list of all the operators that are not supported, or NULL. */
const char *tn_onnx_describe_missing(tn_ctx *cx, const tn_onnx_census *census);
/* The version of the standard operators, which must be supported; `fallback` if none is named. */
int tn_onnx_standard_opset(tn_ctx *cx, tn_onnx_opsets opsets, int fallback);
/* Refuses a standard operator of an early opset unless it has not changed since. */
void tn_onnx_require_modern_form(tn_ctx *cx, const char *name, int opset);
