/* The public entry points: each runs one job in a context of its own, and turns a failure into a status. */
#include "tenon/compiler.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "driver/inspect.h"
#include "driver/judge.h"
#include "driver/tensors.h"
#include "link/link.h"

static pthread_key_t error_key;
static pthread_once_t error_key_once = PTHREAD_ONCE_INIT;
static _Thread_local const char *last_error = "";

static void create_error_key(void) { pthread_key_create(&error_key, free); }

static void set_error(const char *message) {
    pthread_once(&error_key_once, create_error_key);
    free(pthread_getspecific(error_key));
    char *copy = strdup(message);
    pthread_setspecific(error_key, copy);
    last_error = copy ? copy : "out of memory";
}

const char *tenon_compiler_error(void) { return last_error; }

typedef struct {
    const tenon_request *request;
    const tenon_model *model;
    const char *argument; /* a path or a stage */
    const tenon_tensor *inputs;
    int input_count;

    tenon_model **compiled;
    char **text;
    bool mismatch;
} job;

static tenon_compiler_status run(void (*body)(tn_ctx *, void *), job *j) {
    if (j->compiled) *j->compiled = NULL;
    if (j->text) *j->text = NULL;
    tn_ctx *cx = tn_ctx_new();
    if (!cx) {
        set_error("out of memory");
        return TENON_COMPILER_BAD_INPUT;
    }
    tenon_compiler_status status = TENON_COMPILER_OK;
    if (!tn_try(cx, body, j)) {
        set_error(cx->error);
        status = j->mismatch ? TENON_COMPILER_MISMATCH : cx->internal ? TENON_COMPILER_BUG : TENON_COMPILER_BAD_INPUT;
    }
    tn_ctx_free(cx);
    return status;
}

static void give_text(tn_ctx *cx, job *j, const char *text) {
    *j->text = strdup(text);
    if (!*j->text) tn_fail(cx, "out of memory");
}

static void compile(tn_ctx *cx, void *arg) {
    job *j = arg;
    tn_program program = tn_compile(cx, j->request);
    *j->compiled = tn_jit(cx, &program);
}

tenon_compiler_status tenon_compile(const tenon_request *request, tenon_model **model) {
    return run(compile, &(job){.request = request, .compiled = model});
}

static void compile_library(tn_ctx *cx, void *arg) {
    job *j = arg;
    tn_compile_library(cx, j->request, j->argument);
}

tenon_compiler_status tenon_compile_library(const tenon_request *request, const char *path) {
    return run(compile_library, &(job){.request = request, .argument = path});
}

static void export_library(tn_ctx *cx, void *arg) {
    job *j = arg;
    tn_check_library_path(cx, j->argument);
    tn_export_library(cx, j->model, j->argument);
}

tenon_compiler_status tenon_export_library(const tenon_model *model, const char *path) {
    return run(export_library, &(job){.model = model, .argument = path});
}

static void emit(tn_ctx *cx, void *arg) {
    job *j = arg;
    give_text(cx, j, tn_emit_stage(cx, j->request, j->argument));
}

tenon_compiler_status tenon_emit(const tenon_request *request, const char *stage, char **text) {
    return run(emit, &(job){.request = request, .argument = stage, .text = text});
}

static void inspect(tn_ctx *cx, void *arg) {
    job *j = arg;
    tn_inspection inspection = tn_inspect(cx, j->request);
    if (!inspection.info) tn_rethrow(cx);
    give_text(cx, j, tn_describe_inspection(cx, &inspection));
}

tenon_compiler_status tenon_inspect(const tenon_request *request, char **text) {
    return run(inspect, &(job){.request = request, .text = text});
}

static void signature(tn_ctx *cx, void *arg) {
    job *j = arg;
    give_text(cx, j, tn_describe_signature(cx, tenon_info(j->model)));
}

tenon_compiler_status tenon_signature(const tenon_model *model, char **text) {
    return run(signature, &(job){.model = model, .text = text});
}

static void verify(tn_ctx *cx, void *arg) {
    job *j = arg;
    tn_target target = tn_requested_target(cx, j->request);
    tn_node module = tn_import(cx, j->request);
    tenon_model *model = tn_load_module(cx, module, &target);
    if (!j->inputs) {
        j->inputs = tn_seeded_inputs(cx, tenon_info(model), j->request, TN_JUDGE_EXTENT);
        j->input_count = tenon_info(model)->input_count;
    }
    tn_verdict verdict = tn_judge(cx, module, &target, model, j->inputs, j->input_count);
    j->mismatch = !verdict.agree;
    if (j->mismatch) tn_fail(cx, "%s", verdict.report);
    give_text(cx, j, verdict.report);
}

tenon_compiler_status tenon_verify(const tenon_request *request, const tenon_tensor *inputs, int input_count,
                                   char **text) {
    return run(verify, &(job){.request = request, .inputs = inputs, .input_count = input_count, .text = text});
}
