/* One run of the model that this code is linked with. */
#pragma once

#include "runtime/model.h"

/* Generated. */
extern tn_entry tenon_entry;
extern const tenon_model_info tenon_description;

struct tn_call {
    const tenon_model *model;
    const tn_request *request;
    tn_workspace *workspace;
    int threads;
    const void **inputs;
    int64_t *sizes;
    tenon_managed_tensor **new_outputs;
    int64_t step_start;
    int64_t keys_taken;
    /* A failure of the runtime's own, on the calling thread. */
    tenon_status status;
    tn_error *error;
    /* A failure that generated code reported, on any thread. */
    _Atomic(const char *) refusal;
    size_t output_bytes;
    const char *refused_by; /* the origin of the step that refused, if it was a kernel */
};

tenon_status tn_run(tenon_model *model, const tn_request *request, tn_error *error);
/* This artifact as a model. NULL on failure. */
tenon_model *tn_open_self(void);

/* Checks the request's tensors against the signature, and fills in the call's inputs and sizes. */
tenon_status tn_bind_arguments(tn_call *call);
tenon_status tn_check_output_shape(const tn_call *call, int index, const int64_t *shape);
/* -1 if an extent is negative or the size is beyond any memory. */
int64_t tn_tensor_bytes(const tenon_tensor_info *info, const int64_t *shape);
tenon_status tn_report_no_memory(tn_error *error, const char *what, int64_t bytes);

static inline char *tn_first_element(const tenon_tensor *tensor) {
    static _Alignas(
        64) char nothing[1]; /* an empty tensor need not point anywhere, but generated code may count on it */
    return tensor->data ? (char *)tensor->data + tensor->byte_offset : nothing;
}
