/* What can be told about a model without running it. */
#pragma once

#include "driver/request.h"

typedef struct {
    tn_operator_uses operators;   /* of an ONNX model */
    const tenon_model_info *info; /* NULL if the model cannot be compiled, and then cx->error says why */
} tn_inspection;

/* Fails only if the model cannot be read at all. */
tn_inspection tn_inspect(tn_ctx *cx, const tenon_request *request);
const char *tn_describe_inspection(tn_ctx *cx, const tn_inspection *inspection);
const char *tn_describe_signature(tn_ctx *cx, const tenon_model_info *info);
