#include "link/link.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "link/describe.h"
#include "link/parts.h"
#include "link/weights.h"
#include "runtime/model.h"

enum { STANDARD_INPUT, STANDARD_OUTPUT, STANDARD_ERROR, FIRST_PART, FILE_COUNT = FIRST_PART + TN_PART_COUNT };
enum { MAX_QUOTED_BYTES = 4000 };

static const char *helper_path(tn_ctx *cx) {
    const char *chosen = getenv("TENON_LLVM_HELPER");
    return chosen && *chosen ? chosen : tn_format(cx, "%s/tenon-llvm", tn_own_folder(cx));
}

static void write_text(tn_ctx *cx, tn_file *file, const char *text) { tn_write(cx, file, text, strlen(text)); }

static void check_exit(tn_ctx *cx, tn_exit end, tn_bytes complaint) {
    if (end.signal == SIGKILL || end.signal == SIGTERM || end.signal == SIGINT || end.signal == SIGXFSZ)
        tn_fail(cx, "tenon-llvm, which generates the machine code, was stopped from outside (%s)",
                strsignal(end.signal));
    const int length = (int)tn_min64((int64_t)complaint.size, MAX_QUOTED_BYTES);
    if (end.signal) tn_bug(cx, "tenon-llvm crashed (%s)\n%.*s", strsignal(end.signal), length, complaint.data);
    if (end.status) tn_bug(cx, "tenon-llvm failed with status %d\n%.*s", end.status, length, complaint.data);
}

/* Gives the helper the program, and returns what it prints. Everything passes through memory files, so nothing is
 * left on a disk however either process ends. */
static tn_bytes run_helper(tn_ctx *cx, const tn_program *program, const char *const *argv) {
    tn_file *files[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++) files[i] = tn_memory_file(cx, "a file in memory for tenon-llvm");
    /* On one line with the start of the program, so that LLVM's line numbers match the program's. */
    write_text(cx, files[STANDARD_INPUT], tn_format(cx, "target triple = \"%s\" ", program->triple));
    write_text(cx, files[STANDARD_INPUT], program->llvm);
    write_text(cx, files[STANDARD_INPUT], tn_format(cx, "\n%s", tn_describe_model(cx, &program->info)));
    for (int i = 0; i < TN_PART_COUNT; i++)
        tn_write(cx, files[FIRST_PART + i], tn_artifact_part(i).data, tn_artifact_part(i).size);

    const tn_exit end = tn_spawn(cx, argv, files, FILE_COUNT);
    const tn_bytes output = tn_map_file(cx, tn_memory_file_path(cx, files[STANDARD_OUTPUT]));
    const tn_bytes complaint = tn_map_file(cx, tn_memory_file_path(cx, files[STANDARD_ERROR]));
    for (int i = 0; i < FILE_COUNT; i++) tn_close(files[i]);
    check_exit(cx, end, complaint);
    return output;
}

static tn_bytes link_without_weights(tn_ctx *cx, const tn_program *program) {
    static const char *const options[] = {
        "link",           "--shared",         "--output=-", "--no-undefined", "--gc-sections",
        "--eh-frame-hdr", "--hash-style=gnu", "-znow",      "-znoexecstack",  "--threads=1",
    };
    const char *argv[1 + TN_COUNT(options) + TN_PART_COUNT + 1] = {helper_path(cx)};
    int count = 1;
    for (int i = 0; i < TN_COUNT(options); i++) argv[count++] = options[i];
    for (int i = 0; i < TN_PART_COUNT; i++) argv[count++] = tn_format(cx, "/proc/self/fd/%d", FIRST_PART + i);
    return run_helper(cx, program, argv);
}

void tn_link_library(tn_ctx *cx, const tn_program *program, const char *path) {
    const tn_bytes library = link_without_weights(cx, program);
    tn_file *file = tn_create_file(cx, path);
    tn_write_with_weights(cx, file, library, program);
    tn_commit(cx, file);
}

tenon_model *tn_jit(tn_ctx *cx, const tn_program *program) {
    const tn_bytes library = link_without_weights(cx, program);
    tn_file *file = tn_memory_file(cx, "the compiled model in memory");
    tn_write_with_weights(cx, file, library, program);
    tenon_model *model = tenon_load(tn_memory_file_path(cx, file));
    tn_close(file);
    if (!model) tn_fail(cx, "%s", tenon_last_error());
    return model;
}

void tn_export_library(tn_ctx *cx, const tenon_model *model, const char *path) {
    TN_ASSERT(cx, model->file);
    tn_write_file(cx, path, model->file, model->file_size);
}

const char *tn_assemble(tn_ctx *cx, const tn_program *program) {
    const tn_bytes text = run_helper(cx, program, (const char *const[]){helper_path(cx), "assemble", NULL});
    return tn_copy_string(cx, text.data, text.size);
}
