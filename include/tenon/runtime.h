/* Loads and runs compiled models. Link with libtenon_runtime.a, or with one compiled model itself.
 * Any function may be called from any thread, and a model may run on many at once. See docs/runtime.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum { TENON_CPU = 1 };
/* DLPack's type codes. An element of fewer than 8 bits lies in the low bits of a byte of its own. */
enum {
    TENON_INT = 0,
    TENON_UINT = 1,
    TENON_FLOAT = 2,
    TENON_BFLOAT = 4,
    TENON_BOOL = 6,
    TENON_FLOAT8_E4M3FN = 10,
    TENON_FLOAT8_E4M3FNUZ = 11,
    TENON_FLOAT8_E5M2 = 12,
    TENON_FLOAT8_E5M2FNUZ = 13,
    TENON_FLOAT8_E8M0FNU = 14,
    TENON_FLOAT6_E2M3FN = 15,
    TENON_FLOAT6_E3M2FN = 16,
    TENON_FLOAT4_E2M1FN = 17
};

/* Tensors are DLPack's. After dlpack.h (1.0 or later) these names are its types; otherwise they have their layout. */
#ifdef DLPACK_MAJOR_VERSION
typedef DLDevice tenon_device;
typedef DLDataType tenon_dtype;
typedef DLTensor tenon_tensor;
typedef struct DLManagedTensorVersioned tenon_managed_tensor;
#else
typedef struct {
    int32_t device_type, device_id;
} tenon_device;

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} tenon_dtype;

typedef struct {
    void *data;
    tenon_device device;
    int32_t ndim;
    tenon_dtype dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL means dense and row-major */
    uint64_t byte_offset;
} tenon_tensor;

typedef struct tenon_managed_tensor {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct tenon_managed_tensor *self);
    uint64_t flags;
    tenon_tensor dl_tensor;
} tenon_managed_tensor;
#endif

typedef struct {
    int64_t value;    /* a fixed extent, or -1 */
    int32_t size;     /* the symbolic dimension that it equals, or -1 */
    const char *text; /* how to show it: "224", "batch", "length // 2" */
} tenon_extent_info;

typedef struct {
    const char *name;
    uint8_t code, bits; /* as in DLPack */
    int32_t rank;
    const tenon_extent_info *shape; /* an input's extents are each fixed or a symbolic dimension */
} tenon_tensor_info;

/* A sequence `x` among the inputs or outputs is two tensors in a row. "x#data" has rank 1 and holds the elements.
 * "x#table" is int64, with a row for each element: where it starts in the data, its rank, and its extents.
 * A bool of rank 0 follows for an optional, and says whether it is present. An optional tensor has one row or none. */
#define TENON_DATA_SUFFIX "#data"
#define TENON_TABLE_SUFFIX "#table"
#define TENON_HAS_TENSOR_SUFFIX "#has_tensor"
#define TENON_HAS_SEQUENCE_SUFFIX "#has_sequence"
enum { TENON_TABLE_START, TENON_TABLE_RANK, TENON_TABLE_EXTENTS, TENON_TABLE_COLUMNS = TENON_TABLE_EXTENTS + 16 };

typedef struct {
    const char *origin; /* the user's nodes that this kernel call computes */
    const char *kernel;
} tenon_step_info;

typedef struct {
    const char *target;
    const char *features; /* what the CPU needs, in LLVM's spelling: "+avx2,+fma" */
    int32_t input_count, output_count, size_count, step_count;
    const tenon_tensor_info *inputs, *outputs;
    const char *const *size_names;
    const tenon_step_info *steps;
    int64_t weight_bytes;
    const char *workspace_bytes; /* for people: a number, or an expression in the sizes */
} tenon_model_info;

/* What one step cost, summed over its calls. */
typedef struct {
    double seconds;
    int64_t calls, flops, bytes;
} tenon_step_profile;

typedef enum {
    TENON_OK,
    TENON_TYPE_ERROR,    /* the wrong number of tensors, or the wrong element type */
    TENON_VALUE_ERROR,   /* a wrong rank, extent, device or setting, or data that the model refuses */
    TENON_MEMORY_ERROR,  /* memory ran out */
    TENON_RUNTIME_ERROR, /* the model cannot run on this machine */
} tenon_status;

typedef struct tenon_model tenon_model;

/* Why the last failed call on this thread failed. Valid until the next failure there. */
const char *tenon_last_error(void);

/* NULL on failure. A compiled model is native code: load only what you trust. Only libtenon_runtime.a has this. */
tenon_model *tenon_load(const char *path);
/* The model that the program was linked with, or NULL on failure. Only a compiled model has this. */
tenon_model *tenon_open_linked(void);
/* No run may be in progress. Outputs stay valid. Accepts NULL. */
void tenon_free(tenon_model *model);

/* Valid until the model is freed. */
const tenon_model_info *tenon_info(const tenon_model *model);

/* Sets each of `outputs` to a new dense tensor, aligned to 64 bytes, which its deleter frees; to NULL on failure.
 * Inputs are only read, and are copied only if they are not dense or not aligned to their element size. */
tenon_status tenon_run(tenon_model *model, const tenon_tensor *inputs, int input_count, tenon_managed_tensor **outputs,
                       int output_count);
/* Writes to the caller's tensors, which are dense, have the results' shapes, and overlap no other argument. */
tenon_status tenon_run_into(tenon_model *model, const tenon_tensor *inputs, int input_count,
                            const tenon_tensor *outputs, int output_count);
/* Runs once, drops the outputs, and adds each step's cost to `steps`, which matches tenon_info(model)->steps. */
tenon_status tenon_profile(tenon_model *model, const tenon_tensor *inputs, int input_count, tenon_step_profile *steps);

enum { TENON_MAX_THREADS = 512 };
/* How many threads a run may use, with the caller. 0 restores the default: TENON_NUM_THREADS, or the usable cores. */
tenon_status tenon_set_threads(tenon_model *model, int threads);
int tenon_threads(const tenon_model *model);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
