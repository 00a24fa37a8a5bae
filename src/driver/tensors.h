/* Tensors for a model that the compiler runs itself. All of them live as long as the context. */
#pragma once

#include "base/text.h"
#include "ir/dtype.h"
#include "tenon/compiler.h"

static inline tn_dtype tn_dtype_of(const tenon_tensor *tensor) {
    return (tn_dtype){tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes};
}
static inline tn_dtype tn_declared_dtype(const tenon_tensor_info *info) {
    return (tn_dtype){info->code, info->bits, 1};
}
int64_t tn_tensor_count(const tenon_tensor *tensor);
/* -1 if that is too many to count. */
int64_t tn_dense_bytes(tn_dtype type, const int64_t *shape, int rank);
/* Appends "float32[1, 3, 224, 224]". */
void tn_append_tensor_type(tn_ctx *cx, tn_text *text, const tenon_tensor *tensor);

/* Dense and zeroed, and aligned as the runtime's own tensors are. */
tenon_tensor tn_new_tensor(tn_ctx *cx, tn_dtype type, const int64_t *shape, int rank);
tenon_tensor tn_dense_copy(tn_ctx *cx, const tenon_tensor *tensor);

/* An input for each of the model's, the same each time: floats in [-1, 1), and other types 0 or 1, which are valid as
 * indices and masks. A size that the request leaves open is 1 if it looks like a batch, and otherwise `extent`. */
tenon_tensor *tn_seeded_inputs(tn_ctx *cx, const tenon_model_info *info, const tenon_request *request, int64_t extent);
/* The value that `inputs`, which the model has accepted, give its symbolic dimension `size`. */
int64_t tn_size_in(const tenon_model_info *info, const tenon_tensor *inputs, int size);
/* "batch=1, length=128" */
const char *tn_describe_sizes(tn_ctx *cx, const tenon_model_info *info, const tenon_tensor *inputs);
/* The position of the input with this name. Fails, listing the inputs, if there is none. */
int tn_find_input(tn_ctx *cx, const tenon_model_info *info, const char *name);

/* The model's outputs, dense. */
tenon_tensor *tn_run_model(tn_ctx *cx, tenon_model *model, const tenon_tensor *inputs, int input_count);
