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
/* A CONSTANT, which points into the mapped file where it can. */
tn_node tn_onnx_constant(tn_ctx *cx, tn_onnx_files *files, const tn_onnx_tensor *tensor);
