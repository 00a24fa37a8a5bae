/* A model's inputs and outputs as NumPy files: .npz by name, or .npy where there is only one. */
#pragma once

#include "base/containers.h"
#include "tenon/compiler.h"

typedef TN_ARRAY(tenon_array) cli_arrays;
cli_arrays cli_read_arrays(tn_ctx *cx, const char *path);

/* In the model's order and types. The model checks their shapes when it runs. */
tenon_tensor *cli_read_inputs(tn_ctx *cx, const tenon_model_info *info, const char *path);
/* Whole or not at all. */
void cli_write_outputs(tn_ctx *cx, const tenon_model_info *info, const tenon_tensor *outputs, const char *path);
/* A dense tensor's type and first few elements. */
const char *cli_preview(tn_ctx *cx, const tenon_tensor *tensor);
