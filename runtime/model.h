/* What an artifact and the code that opens it agree on. They may come from different builds of Tenon. */
#pragma once

#include <stdbool.h>

#include "runtime/error.h"
#include "runtime/shared.h"
#include "runtime/workspace.h"

/* Changes with any type that this file defines or includes. */
enum { TN_FORMAT_VERSION = 1 };

typedef struct {
    const tenon_tensor *inputs;
    int input_count, output_count;
    const tenon_tensor *given_outputs;  /* the caller's, or NULL for new ones */
    tenon_managed_tensor **new_outputs; /* where those go on success, or NULL to drop them */
    tenon_step_profile *profile;        /* or NULL */
} tn_request;

typedef struct {
    uint32_t format_version; /* first in every version */
    const tenon_model_info *info;
    tenon_status (*run)(tenon_model *model, const tn_request *request, tn_error *error);
} tn_artifact;

/* The exported pointer to a library's tn_artifact. */
#define TN_ARTIFACT_SYMBOL "tenon_artifact"

struct tenon_model {
    const tn_artifact *artifact;
    const tn_shared *shared;
    bool cpu_suffices;
    int default_threads;
    atomic_int threads;
    tn_workspace_list workspaces;
    /* Set by tenon_load. */
    void (*unload)(tenon_model *model);
    void *library;
    const void *file;
    size_t file_size;
};

/* NULL on failure, with the thread's error set. A CPU that falls short fails only runs, so that a model for another
 * machine can still be inspected and exported. */
tenon_model *tn_new_model(const tn_artifact *artifact, const tn_shared *shared);
/* Fails, naming each missing feature. */
tenon_status tn_check_cpu(const tenon_model_info *info, tn_error *error);
