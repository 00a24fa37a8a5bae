/* `tenon bench`: the time of whole runs, and with --profile of each kernel call. */
#include <string.h>

#include "base/containers.h"
#include "base/os.h"
#include "cli/arrays.h"
#include "cli/commands.h"
#include "cli/peak.h"
#include "cli/print.h"
#include "cli/spread.h"
#include "driver/request.h"
#include "driver/tensors.h"

enum { DEFAULT_EXTENT = 128, WARM_UP_RUNS = 2, MIN_RUNS = 5, MAX_RUNS = 100000, MAX_PROFILED_RUNS = 1000 };
static const double warm_up_seconds = 0.2, timed_seconds = 2;

typedef struct {
    const tenon_step_info *step;
    double seconds; /* the median */
    double flops, bytes;
} kernel_time;

typedef struct {
    tn_ctx *cx;
    tenon_model *model;
    const tenon_model_info *info;
    const tenon_tensor *inputs;
    tenon_managed_tensor **outputs;

    int runs;
    cli_spread time; /* seconds */
    TN_ARRAY(kernel_time) kernels;
    kernel_time total;
    double peak; /* GFLOP/s, or 0 */
} benchmark;

static double time_run(const benchmark *b) {
    int64_t start = tn_nanoseconds();
    tn_check_status(b->cx, tenon_run(b->model, b->inputs, b->info->input_count, b->outputs, b->info->output_count));
    for (int i = 0; i < b->info->output_count; i++) b->outputs[i]->deleter(b->outputs[i]);
    return (double)(tn_nanoseconds() - start) * 1e-9;
}

/* Returns how many runs fill the time allowed. */
static int warm_up(const benchmark *b) {
    double spent = 0, last = 0;
    for (int run = 0; run < WARM_UP_RUNS || spent < warm_up_seconds; run++) spent += last = time_run(b);
    return last * MAX_RUNS < timed_seconds ? MAX_RUNS : (int)tn_max64(MIN_RUNS, (int64_t)(timed_seconds / last));
}

static void time_runs(benchmark *b) {
    double *samples = TN_NEW(b->cx, double, b->runs);
    for (int run = 0; run < b->runs; run++) samples[run] = time_run(b);
    b->time = cli_spread_of(samples, b->runs);
}

static void profile_kernels(benchmark *b) {
    size_t steps = b->info->step_count;
    int runs = (int)tn_min64(b->runs, MAX_PROFILED_RUNS);
    tenon_step_profile *costs = TN_NEW(b->cx, tenon_step_profile, steps * runs);
    for (int run = 0; run < runs; run++)
        tn_check_status(b->cx, tenon_profile(b->model, b->inputs, b->info->input_count, costs + run * steps));
    double *samples = TN_NEW(b->cx, double, runs);
    for (size_t step = 0; step < steps; step++) {
        if (!costs[step].calls) continue;
        for (int run = 0; run < runs; run++) samples[run] = costs[run * steps + step].seconds;
        kernel_time kernel = {&b->info->steps[step], cli_spread_of(samples, runs).median, (double)costs[step].flops,
                              (double)costs[step].bytes};
        TN_PUSH(b->cx, b->kernels, kernel);
        b->total.seconds += kernel.seconds;
        b->total.flops += kernel.flops;
        b->total.bytes += kernel.bytes;
    }
    b->peak = cli_measure_peak(b->cx, b->info->features, tenon_threads(b->model));
}

static double ratio(double a, double b) { return b > 0 ? a / b : 0; }
static double gflops(const kernel_time *kernel) { return ratio(kernel->flops, kernel->seconds) * 1e-9; }
static double gbytes(const kernel_time *kernel) { return ratio(kernel->bytes, kernel->seconds) * 1e-9; }

static void print_kernel(const benchmark *b, const kernel_time *kernel, int width, const char *name,
                         const char *nodes) {
    const char *of_peak = b->peak ? tn_format(b->cx, "%.0f%%", 100 * gflops(kernel) / b->peak) : "-";
    cli_print(b->cx, "%9.4f %5.1f%% %8.1f %7s %7.1f  %-*s  %s\n", kernel->seconds * 1e3,
              100 * ratio(kernel->seconds, b->total.seconds), gflops(kernel), of_peak, gbytes(kernel), width, name,
              nodes);
}

static void print_profile(const benchmark *b) {
    int width = (int)strlen("kernel");
    TN_EACH (kernel, b->kernels) width = (int)tn_max64(width, (int64_t)strlen(kernel->step->kernel));
    cli_print(b->cx, "%9s %6s %8s %7s %7s  %-*s  %s\n", "ms", "share", "GFLOP/s", "of peak", "GB/s", width, "kernel",
              "nodes");
    TN_EACH (kernel, b->kernels) print_kernel(b, kernel, width, kernel->step->kernel, kernel->step->origin);
    print_kernel(b, &b->total, width, "total", tn_format(b->cx, "%d kernel calls", b->kernels.count));
    cli_print(b->cx, "\n");
    if (b->peak) cli_print(b->cx, "FMA peak %.0f GFLOP/s\n", b->peak);
}

static void print_text(const benchmark *b, bool profile) {
    if (profile) print_profile(b);
    int threads = tenon_threads(b->model);
    cli_print(b->cx, "target   %s, %d thread%s\n", b->info->target, threads, threads == 1 ? "" : "s");
    if (b->info->size_count) cli_print(b->cx, "sizes    %s\n", tn_describe_sizes(b->cx, b->info, b->inputs));
    cli_print(b->cx, "median   %.4g ms over %d runs (least %.4g; 10th to 90th percentile %.4g to %.4g)\n",
              b->time.median * 1e3, b->runs, b->time.least * 1e3, b->time.low * 1e3, b->time.high * 1e3);
}

/* clang-format off */
static json_t *kernels_as_json(const benchmark *b) {
    json_t *list = json_array();
    TN_EACH (kernel, b->kernels)
        list = cli_json_append(list, json_pack("{s:s, s:s, s:f, s:f, s:f, s:f, s:o*}",
            "nodes", kernel->step->origin,
            "kernel", kernel->step->kernel,
            "median_ms", kernel->seconds * 1e3,
            "share", ratio(kernel->seconds, b->total.seconds),
            "gflops", gflops(kernel),
            "gbytes_per_second", gbytes(kernel),
            "fraction_of_peak", b->peak ? json_real(gflops(kernel) / b->peak) : NULL));
    return list;
}

static json_t *as_json(const benchmark *b, bool profile) {
    json_t *sizes = json_object();
    int failed = 0;
    for (int i = 0; i < b->info->size_count; i++)
        failed |= json_object_set_new(sizes, b->info->size_names[i], json_integer(tn_size_in(b->info, b->inputs, i)));
    json_t *report = json_pack("{s:s, s:i, s:o, s:i, s:f, s:f, s:f, s:f, s:o*}",
        "target", b->info->target,
        "threads", tenon_threads(b->model),
        "sizes", sizes,
        "runs", b->runs,
        "median_ms", b->time.median * 1e3,
        "min_ms", b->time.least * 1e3,
        "p10_ms", b->time.low * 1e3,
        "p90_ms", b->time.high * 1e3,
        "peak_gflops", b->peak ? json_real(b->peak) : NULL);
    if (profile) failed |= json_object_set_new(report, "kernels", kernels_as_json(b));
    if (failed) json_decref(report);
    return failed ? NULL : report;
}
/* clang-format on */

void cli_bench(tn_ctx *cx, const cli_options *options) {
    benchmark b = {.cx = cx, .model = tn_load_model(cx, &options->request)};
    tn_check_status(cx, tenon_set_threads(b.model, options->threads));
    b.info = tenon_info(b.model);
    b.inputs = options->inputs ? cli_read_inputs(cx, b.info, options->inputs)
                               : tn_seeded_inputs(cx, b.info, &options->request, DEFAULT_EXTENT);
    b.outputs = TN_NEW(cx, tenon_managed_tensor *, b.info->output_count);
    int runs_that_fit = warm_up(&b);
    b.runs = options->runs ? options->runs : runs_that_fit;
    time_runs(&b);
    if (options->profile) profile_kernels(&b);
    if (options->json)
        cli_print_json(cx, as_json(&b, options->profile));
    else
        print_text(&b, options->profile);
}
