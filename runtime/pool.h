/* The thread pool. */
#pragma once

#include "runtime/abi.h"

typedef struct {
    tn_task *task;
    void *closure;
    char *scratch; /* for the caller; each further thread's lies `scratch_stride` bytes on */
    size_t scratch_stride;
} tn_job;

/* Runs tasks [0, count) on up to `threads` threads, of which the caller is one, and waits for them. */
void tn_pool_run(const tn_job *job, int64_t count, int threads);

static inline void tn_run_tasks(const tn_job *job, int64_t first, int64_t end, int thread) {
    void *scratch = job->scratch + (size_t)thread * job->scratch_stride;
    for (int64_t index = first; index < end; index++) job->task(job->closure, index, scratch);
}
