/* The compiler. Link with libtenon_compiler.a and libtenon_runtime.a, and keep `tenon-llvm` beside the binary.
 * Any function may be called from any thread. None prints or exits. */
#pragma once

#include "tenon/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_VERSION "0.1.0"

typedef struct {
    const char *name;
    int64_t value;
} tenon_dim;

typedef struct {
    const char *input;
    const int64_t *extents;
    int rank;
} tenon_shape;

typedef struct {
    const char *name; /* of an input; NULL for the only one */
    tenon_tensor tensor;
} tenon_array;

/* What to compile, and how. Zero is the default for every field, but one of `path` and `bytes` must be set. */
typedef struct {
    const char *path;  /* TVMScript if it ends in .py, otherwise ONNX; with `bytes`, where to find external data */
    const void *bytes; /* a serialised ONNX ModelProto */
    size_t size;
    const char *target;    /* "native" by default */
    const char *precision; /* "f32" by default, "fast", "f16", "bf16" or "int8" */
    const tenon_dim *dims; /* symbolic dimensions to fix; the others stay symbolic */
    int dim_count;
    const tenon_shape *shapes; /* inputs whose whole shape to fix */
    int shape_count;
    int strict; /* nonzero to keep sums as the model writes them: none is rearranged, and no scale is folded into
                   weights */
    /* For "int8": typical values of each input. The first axis counts samples, and may be the input's own. */
    const tenon_array *calibration;
    int calibration_count;
} tenon_request;

typedef enum {
    TENON_COMPILER_OK,
    TENON_COMPILER_BAD_INPUT, /* the model, the request or the environment is at fault */
    TENON_COMPILER_BUG,       /* Tenon is at fault */
    TENON_COMPILER_MISMATCH,  /* from tenon_verify: compiled code and the interpreter disagree */
} tenon_compiler_status;

/* Why the last failed function of this header failed on this thread. Valid until the next failure there. */
const char *tenon_compiler_error(void);

/* Sets `*model` to a loaded model, to be released with tenon_free; to NULL on failure. */
tenon_compiler_status tenon_compile(const tenon_request *request, tenon_model **model);
/* These write a shared library, whole or not at all. `path` ends in .so. */
tenon_compiler_status tenon_compile_library(const tenon_request *request, const char *path);
tenon_compiler_status tenon_export_library(const tenon_model *model, const char *path);

/* The functions below set `*text` to a string that the caller releases with free; to NULL on failure. */

/* The model at one stage: "graph", "fused", "tensor", "lowered", "llvm" or "asm". */
tenon_compiler_status tenon_emit(const tenon_request *request, const char *stage, char **text);
/* A report for people on a model or a compiled library. A model that cannot be compiled fails, with every
 * unsupported operator in the error. */
tenon_compiler_status tenon_inspect(const tenon_request *request, char **text);
/* "(x: float32[batch, 3]) -> (y: float32[batch, 10])" */
tenon_compiler_status tenon_signature(const tenon_model *model, char **text);
/* Runs compiled code and the reference interpreter on `inputs`, or on seeded ones if that is NULL, and reports each
 * output's error. Floats must agree to a relative L2 error of 1e-4, with NaNs and infinities in the same places, and
 * integers exactly. On a mismatch the error names the first node that differs.
 * At another precision than "f32", it reports instead how far the outputs are from those at "f32". */
tenon_compiler_status tenon_verify(const tenon_request *request, const tenon_tensor *inputs, int input_count,
                                   char **text);

#ifdef __cplusplus
}
#endif
