/* Code that must outlive any one artifact: the workers run it, and results point at it.
 *
 * Every artifact and libtenon_runtime.a has a copy, under a symbol that glibc makes unique in the process. The first
 * library whose symbol is looked up stays loaded for good and serves the rest. A model from tenon_load is handed its
 * loader's copy and never looks up its own, so it can be unloaded. */
#pragma once

#include "runtime/pool.h"

typedef struct {
    void (*run_tasks)(const tn_job *job, int64_t count, int threads);
    void *(*new_ffi_object)(int32_t type, size_t size);
} tn_shared;

/* The number changes with tn_shared and tn_job. */
#define TN_SHARED_SYMBOL "tenon_shared_v1"

extern const tn_shared tn_own_shared;
extern const tn_shared tn_process_shared __asm__(TN_SHARED_SYMBOL) __attribute__((visibility("default")));
