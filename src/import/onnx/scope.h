/* The names of one graph, and the walk that gives them values. */
#pragma once

#include "base/text.h"
#include "import/onnx/operators.h"
#include "import/onnx/values.h"

typedef struct {
    tn_graph graph;
    tn_onnx_files files;
    tn_onnx_census census;
    tn_node fork; /* the condition that tn_onnx_fork was just called with, or NULL */
    int forks;
    int64_t inner_nodes; /* converted so far in subgraphs and functions */
} tn_onnx_importer;

struct tn_onnx_scope {
    tn_ctx *cx;
    tn_onnx_importer *importer;
    int opset;
    const tn_onnx_scope *parent, *outer; /* `outer` is the parent if its names are visible: not in a function */
    const tn_onnx_function *function;    /* that it lies in, or NULL */
    tn_onnx_moment start;                /* a condition known then can be the parent's fork */
    tn_map definitions;
    bool failed;
    tn_text report;
    tn_map complaints; /* the lines of the report */
};

/* `value` is NULL for an input that was complained of. */
void tn_onnx_define(tn_onnx_scope *scope, const char *name, tn_node value);
/* Adds the failure just caught to the report, which converting the graph will fail with. */
void tn_onnx_complain(tn_onnx_scope *scope);
/* The values of the outputs. The scope already holds the inputs. */
tn_nodes tn_onnx_convert_graph(tn_onnx_scope *scope, const tn_onnx_graph *graph);
