/* Runs the entry point, and serves the calls that it makes. */
#include "runtime/artifact/call.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/element_types.h"
#include "runtime/os.h"

enum { ALIGNMENT = 64, SCRATCH_APART = 128 };

tenon_status tn_report_no_memory(tn_error *error, const char *what, int64_t bytes) {
    if (bytes < 0) return tn_report(error, TENON_MEMORY_ERROR, "out of memory: %s is too large at these sizes", what);
    return tn_report(error, TENON_MEMORY_ERROR, "out of memory: %s needs %" PRId64 " bytes", what, bytes);
}

static bool has_failed(const tn_call *call) {
    return call->status || atomic_load_explicit(&call->refusal, memory_order_relaxed);
}

void tn_rt_fail(tn_call *call, const char *message) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&call->refusal, &none, message);
}

/* The clock tells processes apart, and the counter tells apart the runs within one of its ticks. */
int64_t tn_rt_next_key(tn_call *call, int32_t fresh) {
    static _Atomic uint64_t fresh_keys;
    const uint64_t start = fresh ? ((uint64_t)tn_nanoseconds() << 2) + ++fresh_keys * 0x9e3779b97f4a7c15U : 0;
    return (int64_t)(start >> 2) + call->keys_taken++;
}

void *tn_rt_alloc(tn_call *call, int32_t site, int64_t bytes, int64_t kept) {
    void *memory = tn_block_at(&call->workspace->values, site, (size_t)bytes, (size_t)kept);
    if (!memory) call->status = tn_report_no_memory(call->error, "the workspace", bytes);
    return memory;
}

/* One allocation holds everything, so the deleter is libc's and outlives this library. */
static tenon_managed_tensor *new_tensor(const tenon_tensor_info *info, const int64_t *shape, size_t bytes) {
    const size_t header = sizeof(tenon_managed_tensor) + 2 * sizeof *shape * (size_t)info->rank;
    tenon_managed_tensor *result = malloc(header + ALIGNMENT + bytes);
    if (!result) return NULL;
    char *data = (char *)result + header;
    data += -(uintptr_t)data % ALIGNMENT;
    tn_prefer_huge_pages(data, bytes);

    int64_t *extents = (int64_t *)(result + 1), *strides = extents + info->rank, stride = 1;
    for (int axis = info->rank - 1; axis >= 0; axis--) {
        extents[axis] = shape[axis];
        strides[axis] = stride;
        stride *= shape[axis];
    }
    *result = (tenon_managed_tensor){
        .version = {1, 0},
        .deleter = (void (*)(tenon_managed_tensor *))free,
        .flags = tn_dlpack_flags(info->bits),
        .dl_tensor = {data, {TENON_CPU, 0}, info->rank, {info->code, info->bits, 1}, extents, strides, 0},
    };
    return result;
}

void *tn_rt_output(tn_call *call, int32_t index, const int64_t *shape) {
    if (has_failed(call)) return NULL;
    if (call->request->given_outputs) {
        call->status = tn_check_output_shape(call, index, shape);
        return call->status ? NULL : tn_first_element(&call->request->given_outputs[index]);
    }
    const tenon_tensor_info *info = &tenon_description.outputs[index];
    const int64_t bytes = tn_tensor_bytes(info, shape);
    call->output_bytes += bytes > 0 ? (size_t)bytes : 0;
    free(call->new_outputs[index]);
    call->new_outputs[index] = bytes < 0 ? NULL : new_tensor(info, shape, (size_t)bytes);
    if (call->new_outputs[index]) return call->new_outputs[index]->dl_tensor.data;
    call->status = tn_report_no_memory(call->error, "an output", bytes);
    return NULL;
}

int32_t tn_rt_launch(tn_call *call, tn_task *task, void *closure, int64_t count, int64_t scratch_bytes) {
    tn_block *scratch = &call->workspace->scratch;
    const size_t threads = (size_t)call->threads, units = ((size_t)scratch_bytes + SCRATCH_APART - 1) / SCRATCH_APART;
    size_t total;
    if (scratch_bytes < 0 || __builtin_mul_overflow(units, threads * SCRATCH_APART, &total) ||
        !tn_reserve(scratch, total))
        call->status = tn_report_no_memory(call->error, "each thread's scratch space", scratch_bytes);
    if (has_failed(call)) return 1;

    /* The whole block is divided, whatever this launch needs, so that each thread keeps its own cache lines. */
    const tn_job job = {task, closure, scratch->memory, scratch->size / SCRATCH_APART / threads * SCRATCH_APART};
    call->model->shared->run_tasks(&job, count, call->threads);
    return has_failed(call);
}

int32_t tn_rt_step(tn_call *call, int32_t step, int64_t flops, int64_t bytes) {
    if (call->request->profile) {
        tenon_step_profile *profile = &call->request->profile[step];
        const int64_t now = tn_nanoseconds();
        profile->seconds += 1e-9 * (double)(now - call->step_start);
        profile->calls++;
        profile->flops += flops;
        profile->bytes += bytes;
        call->step_start = now;
    }
    if (!has_failed(call)) return 0;
    call->refused_by = tenon_description.steps[step].origin;
    return 1;
}

static tenon_status enter(tn_call *call) {
    if (call->request->profile) call->step_start = tn_nanoseconds();
    bool complete = tenon_entry(call, call->inputs, call->sizes) == 0;
    tn_expect_reuse(call->output_bytes);
    if (call->refusal && call->refused_by)
        return tn_report(call->error, TENON_VALUE_ERROR, "%s: %s", call->refused_by, call->refusal);
    if (call->refusal) return tn_report(call->error, TENON_VALUE_ERROR, "%s", call->refusal);
    if (call->status) return call->status;
    for (int i = 0; !call->request->given_outputs && i < tenon_description.output_count; i++)
        complete &= call->new_outputs[i] != NULL;
    if (complete) return TENON_OK;
    return tn_report(call->error, TENON_RUNTIME_ERROR,
                     "internal error (a fault in Tenon, not in the input): the model stopped without a result");
}

static tenon_status run_in_workspace(tn_call *call) {
    const tenon_model_info *info = &tenon_description;
    const size_t table_bytes =
        sizeof(int64_t) * (size_t)info->size_count + sizeof(void *) * (size_t)(info->input_count + info->output_count);
    call->sizes = tn_block_at(&call->workspace->arguments, 0, table_bytes, 0);
    if (!call->sizes) return tn_report_no_memory(call->error, "the argument table", (int64_t)table_bytes);
    call->inputs = (const void **)(call->sizes + info->size_count);
    call->new_outputs = (tenon_managed_tensor **)(call->inputs + info->input_count);
    for (int i = 0; i < info->output_count; i++) call->new_outputs[i] = NULL;

    tenon_status status = tn_bind_arguments(call);
    if (!status) status = enter(call);
    for (int i = 0; i < info->output_count; i++) {
        if (!status && call->request->new_outputs)
            call->request->new_outputs[i] = call->new_outputs[i];
        else
            free(call->new_outputs[i]);
    }
    return status;
}

tenon_status tn_run(tenon_model *model, const tn_request *request, tn_error *error) {
    if (!model->cpu_suffices) return tn_check_cpu(&tenon_description, error);
    tn_call call = {
        .model = model,
        .request = request,
        .workspace = tn_take_workspace(&model->workspaces),
        .threads = atomic_load_explicit(&model->threads, memory_order_relaxed),
        .error = error,
    };
    if (!call.workspace) return tn_report_no_memory(error, "the workspace", sizeof(tn_workspace));
    const tenon_status status = run_in_workspace(&call);
    tn_return_workspace(call.workspace);
    return status;
}
