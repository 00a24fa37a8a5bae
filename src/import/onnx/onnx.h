/* ONNX import. */
#pragma once

#include "ir/node.h"

typedef struct {
    const char *name;
    int64_t value;
} tn_fixed_dim;

typedef struct {
    const char *input;
    const int64_t *extents;
    int rank;
} tn_fixed_shape;

typedef struct {
    const char *path;  /* the file; with `bytes`, NULL or where external data is looked for */
    const void *bytes; /* a serialised ModelProto that outlives the context, or NULL to map `path` */
    size_t size;
    const tn_fixed_dim *dims;
    int dim_count;
    const tn_fixed_shape *shapes;
    int shape_count;
} tn_onnx_source;

/* A MODULE with the graph function "main". Fails with one list of all that is unsupported, as far as it can be found.
 */
tn_node tn_import_onnx(tn_ctx *cx, const tn_onnx_source *source);

typedef struct {
    const char *name; /* "Conv", "com.microsoft.Attention" */
    int count;
    bool supported;
} tn_operator_use;
typedef TN_ARRAY(tn_operator_use) tn_operator_uses;

/* The model's operators, most used first, whether or not it can be imported. */
tn_operator_uses tn_onnx_operators(tn_ctx *cx, const tn_onnx_source *source);
