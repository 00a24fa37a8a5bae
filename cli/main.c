/* The `tenon` command. */
#include <errno.h>
#include <string.h>

#include "cli/arrays.h"
#include "cli/options.h"
#include "cli/print.h"
#include "driver/request.h"

enum { SUCCESS, FAILURE, BAD_USAGE };

typedef struct {
    int argc;
    char **argv;
    cli_options options;
} invocation;

static void parse(tn_ctx *cx, void *arg) {
    invocation *self = arg;
    self->options = cli_parse_options(cx, self->argc, self->argv);
}

static void execute(tn_ctx *cx, void *arg) {
    cli_options *options = &((invocation *)arg)->options;
    if (options->calibrate) {
        tn_protect_input(cx, options->calibrate, options->output ? options->output : "");
        cli_arrays samples = cli_read_arrays(cx, options->calibrate);
        if (!samples.count) tn_fail(cx, "'%s' holds no arrays", options->calibrate);
        options->request.calibration = samples.at;
        options->request.calibration_count = samples.count;
    }
    options->command(cx, options);
    if (fflush(stdout) != 0 || ferror(stdout)) tn_fail(cx, "cannot write to standard output: %s", strerror(errno));
}

static void report(const char *message) {
    fflush(stdout);
    fputs("tenon: error: ", stderr);
    cli_write_escaped(stderr, message);
    fputc('\n', stderr);
}

int main(int argc, char **argv) {
    tn_ctx *cx = tn_ctx_new();
    if (!cx) {
        report("out of memory");
        return FAILURE;
    }
    invocation self = {.argc = argc, .argv = argv};
    int status = !tn_try(cx, parse, &self) ? BAD_USAGE : !tn_try(cx, execute, &self) ? FAILURE : SUCCESS;
    if (status != SUCCESS) report(cx->error);
    if (status == BAD_USAGE) fputs("Try 'tenon --help'.\n", stderr);
    tn_ctx_free(cx);
    return status;
}
