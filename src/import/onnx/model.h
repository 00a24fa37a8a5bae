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

typedef struct tn_onnx_type tn_onnx_type;

typedef struct {
    const tn_onnx_type *elem_type;
} tn_onnx_container_type;

struct tn_onnx_type {
    const tn_onnx_tensor_type *tensor_type;
    const tn_onnx_container_type *sequence_type, *optional_type;
};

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
    TN_ONNX_INTS = 7,
    TN_ONNX_STRINGS = 8,
    TN_ONNX_TYPE = 13
} tn_onnx_attribute_type;

typedef struct tn_onnx_graph tn_onnx_graph;

typedef struct {
    const char *name, *ref_attr_name;
    int64_t type, i;
    float f;
    tn_bytes s;
    const tn_onnx_tensor *t;
    const tn_onnx_graph *g;
    tn_pb_reals floats;
    tn_pb_ints ints;
    tn_pb_strings strings;
    const tn_onnx_type *tp;
} tn_onnx_attribute;

typedef struct {
    const char *name, *op_type, *domain, *overload;
    tn_pb_strings input, output;
    TN_ARRAY(tn_onnx_attribute) attribute;
} tn_onnx_node;
typedef TN_ARRAY(tn_onnx_node) tn_onnx_nodes;

struct tn_onnx_graph {
    tn_onnx_nodes node;
    TN_ARRAY(tn_onnx_tensor) initializer;
    tn_bytes sparse_initializer;
    TN_ARRAY(tn_onnx_value_info) input, output;
};

typedef struct {
    const char *domain;
    int64_t version;
} tn_onnx_opset;
typedef TN_ARRAY(tn_onnx_opset) tn_onnx_opsets;

typedef struct {
    const char *name, *domain, *overload;
    tn_pb_strings input, output, attribute;
    TN_ARRAY(tn_onnx_attribute) attribute_proto;
    tn_onnx_nodes node;
    tn_onnx_opsets opset_import;
} tn_onnx_function;

typedef struct {
    tn_onnx_opsets opset_import;
    TN_ARRAY(tn_onnx_function) functions;
    const tn_onnx_graph *graph;
} tn_onnx_model;

/* A model that has a graph and opsets, and all of whose parts are named. */
const tn_onnx_model *tn_onnx_read(tn_ctx *cx, const tn_onnx_source *source);
/* The names that have initializers. An input among them is a constant. */
tn_map tn_onnx_initialized(tn_ctx *cx, const tn_onnx_graph *graph);
bool tn_onnx_is_standard_domain(const char *domain);
/* What the user knows a node by: its name, or else its first output's. */
const char *tn_onnx_node_name(const tn_onnx_node *node);
