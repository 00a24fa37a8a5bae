/* ONNX's element types and stored tensors. */
#pragma once

#include "import/onnx/model.h"

/* The files of a model's external data. Start one as `{.model_path = path}`. */
typedef struct {
    const char *model_path; /* NULL for a model in memory */
    tn_map by_location;
} tn_onnx_files;

/* Fails for a TensorProto.DataType that Tenon lacks. */
tn_dtype tn_onnx_element_type(tn_ctx *cx, int64_t data_type);

typedef struct {
    bool is_optional, is_sequence;
    tn_dtype dtype;
    const tn_onnx_shape *shape; /* of the tensor or of each element; NULL if the rank is not given */
} tn_onnx_declaration;
/* Fails unless the type is a tensor, a sequence of tensors, or an optional of either. */
tn_onnx_declaration tn_onnx_declared(tn_ctx *cx, const tn_onnx_type *type);

/* A CONSTANT, which points into the mapped file where it can. */
tn_node tn_onnx_constant(tn_ctx *cx, tn_onnx_files *files, const tn_onnx_tensor *tensor);
