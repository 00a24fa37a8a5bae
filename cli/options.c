#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "driver/request.h"

enum { MAX_RUNS = 10000000 };

static const char usage[] =
    "Tenon compiles machine-learning models to native code.\n"
    "\n"
    "usage: tenon compile MODEL -o LIBRARY.so     write a library that needs only libc\n"
    "       tenon compile MODEL --emit STAGE      print graph, fused, tensor, lowered, llvm or asm\n"
    "       tenon run     MODEL --inputs IN.npz [--output OUT.npz]\n"
    "       tenon bench   MODEL [--inputs IN.npz] [--profile] [--runs N] [--json]\n"
    "       tenon inspect MODEL [--json]          signature, operators, memory, and all that is unsupported\n"
    "       tenon verify  MODEL [--inputs IN.npz] compiled code against the interpreter; or what a precision costs\n"
    "\n"
    "MODEL is an ONNX file or TVMScript (.py). For run, bench and inspect it may be a compiled library (.so).\n"
    "\n"
    "  --target NAME        native (the default), x86-64-v3, x86-64-v4, znver5, ...\n"
    "  --dim NAME=N         fix a symbolic dimension; the others stay symbolic\n"
    "  --shape INPUT=AxBxC  fix an input's shape\n"
    "  --precision NAME     of products: f32 (the default), fast (as TF32), f16, bf16 or int8\n"
    "  --calibrate FILE     typical inputs (.npz or .npy), which make int8 more accurate\n"
    "  --strict             compute sums as the model writes them: none rearranged, no folded scales\n"
    "  --inputs FILE        arrays named after the inputs (.npz), or the only input (.npy)\n"
    "  -o, --output FILE    the library; or the outputs, by name (.npz) or the only one (.npy)\n"
    "  --threads N          for run, bench and verify; the default is TENON_NUM_THREADS, or all cores\n"
    "  --profile            time each kernel, and compare it with the machine's FMA peak\n"
    "  --runs N             timed runs; the default is about two seconds' worth\n"
    "  --json               report in JSON\n"
    "  -h, --help, --version\n"
    "\n"
    "Exit status: 0 success, 1 bad input or failed run, 2 bad usage.\n";

/* The letters only identify options; -o and -h are the only short ones. */
static const struct option long_options[] = {
    {"target", required_argument, NULL, 't'},
    {"dim", required_argument, NULL, 'd'},
    {"shape", required_argument, NULL, 's'},
    {"precision", required_argument, NULL, 'p'},
    {"calibrate", required_argument, NULL, 'c'},
    {"output", required_argument, NULL, 'o'},
    {"emit", required_argument, NULL, 'e'},
    {"inputs", required_argument, NULL, 'i'},
    {"threads", required_argument, NULL, 'T'},
    {"runs", required_argument, NULL, 'r'},
    {"profile", no_argument, NULL, 'P'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {"strict", no_argument, NULL, 'S'},
    {0},
};

typedef struct {
    const char *name;
    cli_command *function;
    const char *options;
} command;

static const command commands[] = {
    {"compile", cli_compile, "tdspcSoe"}, {"run", cli_run, "tdspcSoiT"},      {"bench", cli_bench, "tdspcSiTrPj"},
    {"inspect", cli_inspect, "tdspcSj"},  {"verify", cli_verify, "tdspcSiT"},
};

static void show_help(tn_ctx *cx, const cli_options *options) {
    (void)options;
    cli_print(cx, "%s", usage);
}

static void show_version(tn_ctx *cx, const cli_options *options) {
    (void)options;
    cli_print(cx, "tenon %s\n", TENON_VERSION);
}

static const command *find_command(tn_ctx *cx, const char *name) {
    tn_text names = {0};
    for (int i = 0; i < TN_COUNT(commands); i++) {
        if (name && strcmp(commands[i].name, name) == 0) return &commands[i];
        tn_append(cx, &names, "%s%s", i ? ", " : "", commands[i].name);
    }
    if (!name) tn_fail(cx, "give a command: %s", names.chars);
    tn_fail(cx, "'%s' is not a command; choose from %s", name, names.chars);
}

/* The decimal number at `*text`, which moves past it; -1 if there is none. */
static int64_t read_number(const char **text) {
    if (**text < '0' || **text > '9') return -1;
    char *end;
    errno = 0;
    int64_t value = strtoll(*text, &end, 10);
    *text = end;
    return errno ? -1 : value;
}

static int parse_count(tn_ctx *cx, const char *option, const char *text, int limit) {
    const char *rest = text;
    int64_t value = read_number(&rest);
    if (*rest || value < 1 || value > limit)
        tn_fail(cx, "%s takes a number from 1 to %d, not '%s'", option, limit, text);
    return (int)value;
}

/* Here and in shapes, the name ends at the last '=', since it may hold one itself. */
static tenon_dim parse_dim(tn_ctx *cx, const char *text) {
    const char *equals = strrchr(text, '='), *rest = equals ? equals + 1 : "";
    int64_t value = read_number(&rest);
    if (value < 0 || *rest || equals == text) tn_fail(cx, "--dim takes NAME=N, such as batch=1, not '%s'", text);
    return (tenon_dim){tn_copy_string(cx, text, equals - text), value};
}

static tenon_shape parse_shape(tn_ctx *cx, const char *text) {
    const char *equals = strrchr(text, '=');
    TN_ARRAY(int64_t) extents = {0};
    bool valid = equals && equals > text;
    for (const char *rest = valid ? equals + 1 : ""; valid && *rest;) {
        if (extents.count) valid = *rest++ == 'x';
        int64_t extent = read_number(&rest);
        valid &= extent >= 0;
        TN_PUSH(cx, extents, extent);
    }
    if (!valid) tn_fail(cx, "--shape takes INPUT=AxBxC, such as input=1x3x224x224, not '%s'", text);
    return (tenon_shape){tn_copy_string(cx, text, equals - text), extents.at, extents.count};
}

static void check_array_path(tn_ctx *cx, const char *path) {
    if (!tn_has_extension(path, ".npz") && !tn_has_extension(path, ".npy"))
        tn_fail(cx, "cannot write '%s': outputs are saved as .npz or .npy", path);
}

static void check_combination(tn_ctx *cx, const cli_options *options) {
    const tenon_request *request = &options->request;
    if (tn_requested_target(cx, request).precision != TN_PRECISION_INT8 && options->calibrate)
        tn_fail(cx, "--calibrate is for --precision int8");
    if (options->command == cli_compile) {
        if (!options->output == !options->emit) tn_fail(cx, "compile takes one of -o LIBRARY.so and --emit STAGE");
        if (options->output) tn_check_library_path(cx, options->output);
        if (options->emit) tn_check_stage(cx, options->emit);
        return;
    }
    if (options->output) check_array_path(cx, options->output);
    tn_model_format format = tn_format_of(request);
    if (format == TN_FORMAT_LIBRARY && (request->target || request->precision || request->strict))
        tn_fail(cx, "'%s' is already compiled, so --target, --precision and --strict cannot apply", request->path);
    bool generates_inputs = !options->inputs && (options->command == cli_bench || options->command == cli_verify);
    if (format != TN_FORMAT_ONNX && request->dim_count + request->shape_count > 0 && !generates_inputs)
        tn_fail(cx, "for '%s', --dim and --shape only choose the sizes of generated inputs", request->path);
}

static _Noreturn void fail_option(tn_ctx *cx, int letter, const char *argument) {
    if (letter == ':') tn_fail(cx, "%s needs a value", argument);
    if (strncmp(argument, "--", 2) == 0) tn_fail(cx, "'%s' is not an option", argument);
    tn_fail(cx, "'-%c' is not an option", optopt);
}

cli_options cli_parse_options(tn_ctx *cx, int argc, char **argv) {
    cli_options options = {0};
    tenon_request *request = &options.request;
    tenon_dim *dims = TN_NEW(cx, tenon_dim, argc);
    tenon_shape *shapes = TN_NEW(cx, tenon_shape, argc);
    request->dims = dims;
    request->shapes = shapes;

    TN_ARRAY(const char *) words = {0};
    tn_text given = {0};
    for (int letter; (letter = getopt_long(argc, argv, "-:ho:", long_options, NULL)) != -1;) {
        switch (letter) {
        case 1: TN_PUSH(cx, words, optarg); continue;
        case 'h': return (cli_options){.command = show_help};
        case 'v': return (cli_options){.command = show_version};
        case 't': request->target = optarg; break;
        case 'p': request->precision = optarg; break;
        case 'c': options.calibrate = optarg; break;
        case 'S': request->strict = true; break;
        case 'd': dims[request->dim_count++] = parse_dim(cx, optarg); break;
        case 's': shapes[request->shape_count++] = parse_shape(cx, optarg); break;
        case 'o': options.output = optarg; break;
        case 'e': options.emit = optarg; break;
        case 'i': options.inputs = optarg; break;
        case 'T': options.threads = parse_count(cx, "--threads", optarg, TENON_MAX_THREADS); break;
        case 'r': options.runs = parse_count(cx, "--runs", optarg, MAX_RUNS); break;
        case 'P': options.profile = true; break;
        case 'j': options.json = true; break;
        default: fail_option(cx, letter, argv[optind - 1]);
        }
        tn_append(cx, &given, "%c", letter);
    }
    while (optind < argc) TN_PUSH(cx, words, argv[optind++]); /* those after "--" */

    const command *chosen = find_command(cx, words.count ? words.at[0] : NULL);
    for (const struct option *option = long_options; option->name; option++)
        if (strchr(tn_text_chars(&given), option->val) && !strchr(chosen->options, option->val))
            tn_fail(cx, "%s does not take --%s", chosen->name, option->name);
    if (words.count < 2) tn_fail(cx, "%s needs a model", chosen->name);
    if (words.count > 2)
        tn_fail(cx, "%s takes one model, but '%s' follows '%s'", chosen->name, words.at[2], words.at[1]);
    options.command = chosen->function;
    request->path = words.at[1];
    check_combination(cx, &options);
    return options;
}
