#include "driver/request.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/text.h"
#include "driver/calibrate.h"
#include "driver/script_model.h"
#include "link/link.h"
#include "script/script.h"

bool tn_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

tn_model_format tn_format_of(const tenon_request *request) {
    if (request->bytes || !request->path) return TN_FORMAT_ONNX;
    if (tn_has_extension(request->path, ".so")) return TN_FORMAT_LIBRARY;
    return tn_has_extension(request->path, ".py") ? TN_FORMAT_SCRIPT : TN_FORMAT_ONNX;
}

/* Sixteen-bit integers are as accurate as float16 and faster, so that name is another for "fast". */
static tn_precision precision_named(tn_ctx *cx, const char *name) {
    static const struct {
        const char *name;
        tn_precision precision;
    } precisions[] = {{"f32", TN_PRECISION_F32},
                      {"fast", TN_PRECISION_FAST},
                      {"f16", TN_PRECISION_FAST},
                      {"bf16", TN_PRECISION_BF16},
                      {"int8", TN_PRECISION_INT8}};
    for (int i = 0; i < TN_COUNT(precisions); i++)
        if (strcasecmp(name, precisions[i].name) == 0) return precisions[i].precision;
    tn_fail(cx, "there is no precision '%s'; the precisions are f32, fast, f16, bf16 and int8", name);
}

tn_target tn_requested_target(tn_ctx *cx, const tenon_request *request) {
    tn_target target = tn_find_target(cx, request->target);
    target.precision = request->precision ? precision_named(cx, request->precision) : TN_PRECISION_F32;
    target.strict = request->strict;
    if (target.strict && target.precision != TN_PRECISION_F32)
        tn_fail(cx, "strict sums are float32, so they cannot have the precision '%s'", request->precision);
    if (request->calibration && target.precision != TN_PRECISION_INT8)
        tn_fail(cx, "calibration is for the precision int8");
    return target;
}

void tn_check_library_path(tn_ctx *cx, const char *path) {
    if (tn_has_extension(path, ".so")) return;
    const char *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/')) tn_fail(cx, "cannot write '%s': it has no extension; use .so", path);
    tn_fail(cx, "cannot write '%s': %s output is not supported; use .so", path, dot);
}

void tn_protect_input(tn_ctx *cx, const char *input, const char *output) {
    struct stat in, out;
    if (input && stat(input, &in) == 0 && stat(output, &out) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        tn_fail(cx, "cannot write '%s': it is the input '%s'", output, input);
}

tn_onnx_source tn_onnx_source_of(tn_ctx *cx, const tenon_request *request) {
    if (!request->path && !request->bytes) tn_fail(cx, "the request names no model: set its path or its bytes");
    tn_fixed_dim *dims = TN_NEW(cx, tn_fixed_dim, request->dim_count);
    for (int i = 0; i < request->dim_count; i++)
        dims[i] = (tn_fixed_dim){request->dims[i].name, request->dims[i].value};
    tn_fixed_shape *shapes = TN_NEW(cx, tn_fixed_shape, request->shape_count);
    for (int i = 0; i < request->shape_count; i++)
        shapes[i] = (tn_fixed_shape){request->shapes[i].input, request->shapes[i].extents, request->shapes[i].rank};
    return (tn_onnx_source){
        request->path, request->bytes, request->size, dims, request->dim_count, shapes, request->shape_count,
    };
}

tn_node tn_import(tn_ctx *cx, const tenon_request *request) {
    tn_model_format format = tn_format_of(request);
    if (format == TN_FORMAT_LIBRARY) tn_fail(cx, "'%s' is already compiled; give the model itself", request->path);
    tn_onnx_source source = tn_onnx_source_of(cx, request);
    tn_node module = format == TN_FORMAT_SCRIPT ? tn_import_script(cx, request->path) : tn_import_onnx(cx, &source);
    return request->calibration ? tn_calibrate(cx, module, request->calibration, request->calibration_count) : module;
}

/* For when nothing will run, so that sizes could only be ignored. */
static tn_node import_with_sizes_fixed(tn_ctx *cx, const tenon_request *request) {
    if (tn_format_of(request) == TN_FORMAT_SCRIPT && request->dim_count + request->shape_count > 0)
        tn_fail(cx, "dimensions can be fixed only in ONNX models; write them into '%s'", request->path);
    return tn_import(cx, request);
}

tn_program tn_compile(tn_ctx *cx, const tenon_request *request) {
    tn_target target = tn_requested_target(cx, request);
    return tn_compile_module(cx, import_with_sizes_fixed(cx, request), &target);
}

void tn_compile_library(tn_ctx *cx, const tenon_request *request, const char *path) {
    tn_check_library_path(cx, path);
    tn_protect_input(cx, request->path, path);
    tn_program program = tn_compile(cx, request);
    tn_link_library(cx, &program, path);
}

static const char *llvm_text(tn_ctx *cx, const tn_program *program) {
    (void)cx;
    return program->llvm;
}

typedef struct {
    const char *name;
    tn_stage stage;
    const char *(*show_program)(tn_ctx *, const tn_program *); /* for what comes after the last stage */
} view;

static const view views[] = {
    {"graph", TN_STAGE_GRAPH, NULL},     {"fused", TN_STAGE_FUSED, NULL},       {"tensor", TN_STAGE_TENSOR, NULL},
    {"lowered", TN_STAGE_LOWERED, NULL}, {"llvm", TN_STAGE_LOWERED, llvm_text}, {"asm", TN_STAGE_LOWERED, tn_assemble},
};

static const view *find_view(tn_ctx *cx, const char *name) {
    tn_text names = {0};
    for (int i = 0; i < TN_COUNT(views); i++) {
        if (strcmp(views[i].name, name) == 0) return &views[i];
        tn_append(cx, &names, "%s%s", i ? ", " : "", views[i].name);
    }
    const char *reason = strcmp(name, "source") == 0 ? "no target generates source code" : "there is no such stage";
    tn_fail(cx, "cannot emit '%s': %s; choose from %s", name, reason, names.chars);
}

void tn_check_stage(tn_ctx *cx, const char *stage) { find_view(cx, stage); }

const char *tn_emit_stage(tn_ctx *cx, const tenon_request *request, const char *stage) {
    const view *chosen = find_view(cx, stage);
    if (chosen->show_program) {
        tn_program program = tn_compile(cx, request);
        return chosen->show_program(cx, &program);
    }
    tn_target target = tn_requested_target(cx, request);
    tn_node module = import_with_sizes_fixed(cx, request);
    return tn_print(cx, tn_run_passes(cx, module, &target, TN_STAGE_IMPORTED, chosen->stage), false);
}

static void free_model(void *model) { tenon_free(model); }

tenon_model *tn_load_module(tn_ctx *cx, tn_node module, const tn_target *target) {
    tn_program program = tn_compile_module(cx, module, target);
    tenon_model *model = tn_jit(cx, &program);
    tn_defer(cx, free_model, model);
    return model;
}

tenon_model *tn_load_model(tn_ctx *cx, const tenon_request *request) {
    if (tn_format_of(request) != TN_FORMAT_LIBRARY) {
        tn_target target = tn_requested_target(cx, request);
        return tn_load_module(cx, tn_import(cx, request), &target);
    }
    tenon_model *model = tenon_load(request->path);
    if (!model) tn_fail(cx, "%s", tenon_last_error());
    tn_defer(cx, free_model, model);
    return model;
}

void tn_check_status(tn_ctx *cx, tenon_status status) {
    if (status != TENON_OK) tn_fail(cx, "%s", tenon_last_error());
}
