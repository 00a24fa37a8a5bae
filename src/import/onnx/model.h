/* The parts of onnx.proto that Tenon reads, under the same names. Strings are interned, and NULL when empty. */
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/protobuf.h"

typedef struct {
    const char *key, *value;
} tn_onnx_entry;

typedef struct {
    const char *name;
    tn_pb_ints dims;
    int64_t data_type, data_location;
    tn_bytes segment, raw_data;
    tn_pb_reals float_data, double_data;
    tn_pb_ints int32_data, int64_data, uint64_data;
    TN_ARRAY(tn_onnx_entry) external_data;
} tn_onnx_tensor;

typedef struct {
    tn_pb_ints dim_value; /* a list, so that zero differs from absent; the last counts */
    const char *dim_param;
} tn_onnx_dimension;

typedef struct {
    TN_ARRAY(tn_onnx_dimension) dim;
} tn_onnx_shape;

typedef struct {
    int64_t elem_type;
    const tn_onnx_shape *shape;
} tn_onnx_tensor_type;

typedef struct {
    const tn_onnx_tensor_type *tensor_type;
} tn_onnx_type;

typedef struct {
    const char *name;
    const tn_onnx_type *type;
} tn_onnx_value_info;

typedef enum {
    TN_ONNX_FLOAT = 1,
    TN_ONNX_INT = 2,
    TN_ONNX_STRING = 3,
    TN_ONNX_TENSOR = 4,
    TN_ONNX_GRAPH = 5,
    TN_ONNX_FLOATS = 6,
    TN_ONNX_INTS = 7
} tn_onnx_attribute_type;

typedef struct tn_onnx_graph tn_onnx_graph;

typedef struct {
    const char *name;
    int64_t type, i;
    float f;
    tn_bytes s;
    const tn_onnx_tensor *t;
    const tn_onnx_graph *g;
    tn_pb_reals floats;
    tn_pb_ints ints;
} tn_onnx_attribute;

typedef struct {
    const char *name, *op_type, *domain;
    tn_pb_strings input, output;
    TN_ARRAY(tn_onnx_attribute) attribute;
} tn_onnx_node;

struct tn_onnx_graph {
    TN_ARRAY(tn_onnx_node) node;
    TN_ARRAY(tn_onnx_tensor) initializer;
    tn_bytes sparse_initializer;
    TN_ARRAY(tn_onnx_value_info) input, output;
};

typedef struct {
    const char *domain;
    int64_t version;
} tn_onnx_opset;

typedef struct {
    TN_ARRAY(tn_onnx_opset) opset_import;
    const tn_onnx_graph *graph;
} tn_onnx_model;

/* A model that has a graph and opsets, and whose nodes, attributes, inputs, outputs and initializers are named. */
const tn_onnx_model *tn_onnx_read(tn_ctx *cx, const tn_onnx_source *source);
bool tn_onnx_is_standard_domain(const char *domain);
/* What the user knows a node by: its name, or else its first output's. */
const char *tn_onnx_node_name(const tn_onnx_node *node);
