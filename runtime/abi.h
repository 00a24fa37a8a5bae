/* The contract between generated code and the runtime that is linked into the same artifact. */
#pragma once

#include <stdint.h>

#include "tenon/runtime.h"

/* One run of a model. The runtime owns it. */
typedef struct tn_call tn_call;

/* Generated. `inputs` holds each input's first element, dense and row-major; `sizes` the value of each symbolic
 * dimension, in [0, 2^40). Returns 0, or nonzero after tn_rt_fail or a failed tn_rt_ call. */
typedef int32_t tn_entry(tn_call *call, const void *const *inputs, const int64_t *sizes);
/* Generated. One iteration of a parallel loop; `scratch` is 64-byte aligned and private while the task runs. */
typedef void tn_task(void *closure, int64_t index, void *scratch);

/* Workspace, 64-byte aligned, for one of the program's places that allocate, which are numbered from 0. It is valid
 * until that site asks again or the run ends, and starts with the first `kept` bytes of what the site had. NULL on
 * failure. */
void *tn_rt_alloc(tn_call *call, int32_t site, int64_t bytes, int64_t kept);
/* Where output `index` goes, now that its shape is known: the caller's tensor or a new one. NULL on failure. */
void *tn_rt_output(tn_call *call, int32_t index, const int64_t *shape);
/* Runs tasks [0, count) and waits for them. Neighbouring tasks run in order on one thread wherever that is possible.
 * Returns nonzero if the run has failed. */
int32_t tn_rt_launch(tn_call *call, tn_task *task, void *closure, int64_t count, int64_t scratch_bytes);
/* A key for random numbers, on the calling thread. They count up from 0, or if `fresh` from a start of this run's own.
 */
int64_t tn_rt_next_key(tn_call *call, int32_t fresh);
/* Marks the run as failed, from any thread; the first message wins. It must be a constant of the artifact. */
void tn_rt_fail(tn_call *call, const char *message);
/* Follows each kernel call, to time it when profiling. Returns nonzero if the run has failed. */
int32_t tn_rt_step(tn_call *call, int32_t step, int64_t flops, int64_t bytes);

typedef tenon_extent_info tn_extent_info;
typedef tenon_tensor_info tn_tensor_info;
typedef tenon_step_info tn_step_info;
typedef tenon_model_info tn_model_info;
