/* The command line, parsed and checked. */
#pragma once

#include "base/context.h"
#include "tenon/compiler.h"

typedef struct cli_options cli_options;
typedef void cli_command(tn_ctx *cx, const cli_options *options);

struct cli_options {
    cli_command *command;
    tenon_request request;
    const char *inputs, *output, *emit, *calibrate; /* NULL when not given */
    int threads, runs;                              /* 0 when not given */
    bool profile, json;
};

/* Every failure here is one of usage. */
cli_options cli_parse_options(tn_ctx *cx, int argc, char **argv);
