/* The public interface, which is the same in libtenon_runtime.a and in every artifact. */
#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/os.h"

tenon_status tn_check_cpu(const tenon_model_info *info, tn_error *error) {
    tenon_status status = TENON_OK;
    for (const char *feature = info->features; *feature; feature += strspn(feature, ",")) {
        const size_t length = strcspn(feature, ",");
        if (*feature == '+' && !tn_cpu_has(feature + 1, length - 1)) {
            if (status)
                tn_report_more(error, ",");
            else
                status =
                    tn_report(error, TENON_RUNTIME_ERROR, "the model's target is %s, but this CPU lacks", info->target);
            tn_report_more(error, " %.*s", (int)length - 1, feature + 1);
        }
        feature += length;
    }
    if (status) tn_report_more(error, "; compile it again for a target that this CPU has");
    return status;
}

/* 0 on failure. */
static int default_threads(void) {
    const char *const setting = getenv("TENON_NUM_THREADS");
    const char *rest = setting;
    const int64_t threads = setting && *setting ? tn_parse_count(&rest) : 0;
    if (threads < 0 || threads > TENON_MAX_THREADS || (rest && *rest)) {
        tn_report(tn_thread_error(), TENON_VALUE_ERROR, "TENON_NUM_THREADS: expected a number from 0 to %d, found '%s'",
                  TENON_MAX_THREADS, setting);
        return 0;
    }
    if (threads) return (int)threads;
    const int cores = tn_usable_cores();
    return cores < TENON_MAX_THREADS ? cores : TENON_MAX_THREADS;
}

tenon_model *tn_new_model(const tn_artifact *artifact, const tn_shared *shared) {
    const int threads = default_threads();
    if (!threads) return NULL;
    tenon_model *model = calloc(1, sizeof *model);
    if (!model) {
        tn_report(tn_thread_error(), TENON_MEMORY_ERROR, "out of memory");
        return NULL;
    }
    tn_error unused;
    model->artifact = artifact;
    model->shared = shared;
    model->cpu_suffices = tn_check_cpu(artifact->info, &unused) == TENON_OK;
    model->default_threads = threads;
    atomic_init(&model->threads, threads);
    return model;
}

void tenon_free(tenon_model *model) {
    if (!model) return;
    tn_free_workspaces(&model->workspaces);
    if (model->unload) model->unload(model);
    free(model);
}

const tenon_model_info *tenon_info(const tenon_model *model) { return model->artifact->info; }

tenon_status tenon_run(tenon_model *model, const tenon_tensor *inputs, int input_count, tenon_managed_tensor **outputs,
                       int output_count) {
    for (int i = 0; i < output_count; i++) outputs[i] = NULL;
    const tn_request request = {inputs, input_count, output_count, .new_outputs = outputs};
    return model->artifact->run(model, &request, tn_thread_error());
}

tenon_status tenon_run_into(tenon_model *model, const tenon_tensor *inputs, int input_count,
                            const tenon_tensor *outputs, int output_count) {
    const tn_request request = {inputs, input_count, output_count, .given_outputs = outputs};
    return model->artifact->run(model, &request, tn_thread_error());
}

tenon_status tenon_profile(tenon_model *model, const tenon_tensor *inputs, int input_count, tenon_step_profile *steps) {
    const tn_request request = {inputs, input_count, model->artifact->info->output_count, .profile = steps};
    return model->artifact->run(model, &request, tn_thread_error());
}

tenon_status tenon_set_threads(tenon_model *model, int threads) {
    if (threads < 0 || threads > TENON_MAX_THREADS)
        return tn_report(tn_thread_error(), TENON_VALUE_ERROR, "expected a thread count from 0 to %d, found %d",
                         TENON_MAX_THREADS, threads);
    atomic_store(&model->threads, threads ? threads : model->default_threads);
    return TENON_OK;
}

int tenon_threads(const tenon_model *model) { return atomic_load(&model->threads); }
