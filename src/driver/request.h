/* From a user's request to a module, a program, a library or a loaded model. */
#pragma once

#include "driver/pipeline.h"
#include "import/onnx/onnx.h"
#include "tenon/compiler.h"

typedef enum { TN_FORMAT_ONNX, TN_FORMAT_SCRIPT, TN_FORMAT_LIBRARY } tn_model_format;

tn_model_format tn_format_of(const tenon_request *request);
/* In any letter case. `extension` has its dot. */
bool tn_has_extension(const char *path, const char *extension);

/* Each fails, naming what it would accept, unless the value is one that Tenon supports. */
tn_target tn_requested_target(tn_ctx *cx, const tenon_request *request); /* and precision */
void tn_check_stage(tn_ctx *cx, const char *stage);
void tn_check_library_path(tn_ctx *cx, const char *path);
/* Fails if writing `output` would replace `input`, which may be NULL. */
void tn_protect_input(tn_ctx *cx, const char *input, const char *output);

tn_onnx_source tn_onnx_source_of(tn_ctx *cx, const tenon_request *request);
/* Only ONNX models take their dims and shapes here. For the other formats those choose the sizes to run at. */
tn_node tn_import(tn_ctx *cx, const tenon_request *request);
tn_program tn_compile(tn_ctx *cx, const tenon_request *request);
void tn_compile_library(tn_ctx *cx, const tenon_request *request, const char *path);
const char *tn_emit_stage(tn_ctx *cx, const tenon_request *request, const char *stage);

/* These models live as long as the context. */
tenon_model *tn_load_module(tn_ctx *cx, tn_node module, const tn_target *target);
tenon_model *tn_load_model(tn_ctx *cx, const tenon_request *request); /* of any format */
/* Fails with the runtime's message unless `status` is TENON_OK. */
void tn_check_status(tn_ctx *cx, tenon_status status);
