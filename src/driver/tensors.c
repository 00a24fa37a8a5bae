#include "driver/tensors.h"

#include <inttypes.h>
#include <string.h>

#include "driver/request.h"
#include "ir/build.h"

enum { ALIGNMENT = 64, UNSET = -1 };

int64_t tn_tensor_count(const tenon_tensor *tensor) { return tn_dense_bytes(TN_U8, tensor->shape, tensor->ndim); }

int64_t tn_dense_bytes(tn_dtype type, const int64_t *shape, int rank) {
    int64_t bytes = tn_dtype_size(type);
    for (int axis = 0; axis < rank; axis++)
        if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) return -1;
    return bytes;
}

void tn_append_tensor_type(tn_ctx *cx, tn_text *text, const tenon_tensor *tensor) {
    tn_append(cx, text, "%s[", tn_dtype_name(cx, tn_dtype_of(tensor)));
    for (int axis = 0; axis < tensor->ndim; axis++)
        tn_append(cx, text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    tn_append(cx, text, "]");
}

tenon_tensor tn_new_tensor(tn_ctx *cx, tn_dtype type, const int64_t *shape, int rank) {
    tenon_tensor tensor = {.device = {TENON_CPU, 0}, .ndim = rank, .dtype = {type.code, type.bits, 1}};
    tensor.shape = TN_NEW(cx, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) tensor.shape[axis] = shape[axis];
    int64_t bytes = tn_dense_bytes(type, shape, rank);
    if (bytes < 0) tn_fail(cx, "a tensor of these sizes does not fit in memory");
    char *memory = TN_NEW(cx, char, (size_t)bytes + ALIGNMENT);
    tensor.data = memory + -(uintptr_t)memory % ALIGNMENT;
    return tensor;
}

/* In elements. */
static int64_t offset_of(const tenon_tensor *tensor, int64_t position) {
    if (!tensor->strides) return position;
    int64_t offset = 0;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        offset += position % tensor->shape[axis] * tensor->strides[axis];
        position /= tensor->shape[axis];
    }
    return offset;
}

tenon_tensor tn_dense_copy(tn_ctx *cx, const tenon_tensor *tensor) {
    tenon_tensor copy = tn_new_tensor(cx, tn_dtype_of(tensor), tensor->shape, tensor->ndim);
    int64_t width = tn_dtype_size(tn_dtype_of(tensor)), count = tn_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const char *element = (const char *)tensor->data + tensor->byte_offset + offset_of(tensor, i) * width;
        memcpy((char *)copy.data + i * width, element, width);
    }
    return copy;
}

int tn_find_input(tn_ctx *cx, const tenon_model_info *info, const char *name) {
    tn_text names = {0};
    for (int i = 0; i < info->input_count; i++) {
        if (strcmp(info->inputs[i].name, name) == 0) return i;
        tn_append(cx, &names, "%s'%s'", i ? ", " : "", info->inputs[i].name);
    }
    tn_fail(cx, "the model has no input '%s'; it has %s", name, names.chars ? names.chars : "none");
}

static int find_size(tn_ctx *cx, const tenon_model_info *info, const char *name) {
    tn_text names = {0};
    for (int i = 0; i < info->size_count; i++) {
        if (strcmp(info->size_names[i], name) == 0) return i;
        tn_append(cx, &names, "%s'%s'", i ? ", " : "", info->size_names[i]);
    }
    tn_fail(cx, "the model has no symbolic dimension '%s'; it has %s", name, names.chars ? names.chars : "none");
}

static void set_size(tn_ctx *cx, const tenon_model_info *info, int64_t *sizes, int size, int64_t value) {
    const char *name = info->size_names[size];
    if (value < 0 || value >= TN_SIZE_LIMIT) tn_fail(cx, "dimension '%s' cannot be %" PRId64, name, value);
    if (sizes[size] != UNSET && sizes[size] != value)
        tn_fail(cx, "dimension '%s' is set to both %" PRId64 " and %" PRId64, name, sizes[size], value);
    sizes[size] = value;
}

static void set_shape(tn_ctx *cx, const tenon_model_info *info, int64_t *sizes, const tenon_shape *shape) {
    const tenon_tensor_info *input = &info->inputs[tn_find_input(cx, info, shape->input)];
    if (shape->rank != input->rank)
        tn_fail(cx, "input '%s' has rank %d, not %d", input->name, input->rank, shape->rank);
    for (int axis = 0; axis < input->rank; axis++) {
        const tenon_extent_info *extent = &input->shape[axis];
        if (extent->size >= 0)
            set_size(cx, info, sizes, extent->size, shape->extents[axis]);
        else if (extent->value != shape->extents[axis])
            tn_fail(cx, "axis %d of input '%s' is fixed at %s, not %" PRId64, axis, input->name, extent->text,
                    shape->extents[axis]);
    }
}

static bool looks_like_batch(const tenon_model_info *info, int size) {
    bool leads = false;
    for (const tenon_tensor_info *input = info->inputs; input < info->inputs + info->input_count; input++)
        for (int axis = 0; axis < input->rank; axis++) {
            if (input->shape[axis].size != size) continue;
            if (axis > 0) return false;
            leads |= input->rank > 1;
        }
    return leads;
}

static int64_t *choose_sizes(tn_ctx *cx, const tenon_model_info *info, const tenon_request *request, int64_t extent) {
    int64_t *sizes = TN_NEW(cx, int64_t, info->size_count);
    for (int size = 0; size < info->size_count; size++) sizes[size] = UNSET;
    if (tn_format_of(request) != TN_FORMAT_ONNX) {
        for (int i = 0; i < request->dim_count; i++)
            set_size(cx, info, sizes, find_size(cx, info, request->dims[i].name), request->dims[i].value);
        for (int i = 0; i < request->shape_count; i++) set_shape(cx, info, sizes, &request->shapes[i]);
    }
    for (int size = 0; size < info->size_count; size++)
        if (sizes[size] == UNSET) sizes[size] = looks_like_batch(info, size) ? 1 : extent;
    return sizes;
}

/* The top 24 bits of Knuth's 64-bit linear congruential generator, in [0, 1). */
static double next_uniform(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 40) * 0x1p-24;
}

tenon_tensor *tn_seeded_inputs(tn_ctx *cx, const tenon_model_info *info, const tenon_request *request, int64_t extent) {
    const int64_t *sizes = choose_sizes(cx, info, request, extent);
    tenon_tensor *tensors = TN_NEW(cx, tenon_tensor, info->input_count);
    uint64_t state = 1;
    for (int i = 0; i < info->input_count; i++) {
        const tenon_tensor_info *input = &info->inputs[i];
        int64_t *shape = TN_NEW(cx, int64_t, input->rank);
        for (int axis = 0; axis < input->rank; axis++)
            shape[axis] = input->shape[axis].size >= 0 ? sizes[input->shape[axis].size] : input->shape[axis].value;
        tn_dtype type = tn_declared_dtype(input);
        tensors[i] = tn_new_tensor(cx, type, shape, input->rank);
        for (int64_t at = 0, count = tn_tensor_count(&tensors[i]); at < count; at++) {
            double uniform = next_uniform(&state);
            tn_scalar value = tn_is_float(type) ? (tn_scalar){.f = 2 * uniform - 1} : (tn_scalar){.i = uniform < 0.5};
            tn_scalar_write(type, tensors[i].data, at, value);
        }
    }
    return tensors;
}

int64_t tn_size_in(const tenon_model_info *info, const tenon_tensor *inputs, int size) {
    for (int i = 0; i < info->input_count; i++)
        for (int axis = 0; axis < info->inputs[i].rank; axis++)
            if (info->inputs[i].shape[axis].size == size) return inputs[i].shape[axis];
    return UNSET;
}

const char *tn_describe_sizes(tn_ctx *cx, const tenon_model_info *info, const tenon_tensor *inputs) {
    tn_text text = {0};
    for (int size = 0; size < info->size_count; size++)
        tn_append(cx, &text, "%s%s=%" PRId64, size ? ", " : "", info->size_names[size], tn_size_in(info, inputs, size));
    return tn_text_chars(&text);
}

typedef struct {
    int count;
    tenon_managed_tensor **at;
} owned_outputs;

static void release_outputs(void *resource) {
    TN_EACH (output, *(owned_outputs *)resource)
        if (*output) (*output)->deleter(*output);
}

tenon_tensor *tn_run_model(tn_ctx *cx, tenon_model *model, const tenon_tensor *inputs, int input_count) {
    owned_outputs *owned = TN_NEW(cx, owned_outputs, 1);
    owned->count = tenon_info(model)->output_count;
    owned->at = TN_NEW(cx, tenon_managed_tensor *, owned->count);
    tn_defer(cx, release_outputs, owned);
    tn_check_status(cx, tenon_run(model, inputs, input_count, owned->at, owned->count));
    tenon_tensor *outputs = TN_NEW(cx, tenon_tensor, owned->count);
    for (int i = 0; i < owned->count; i++) outputs[i] = owned->at[i]->dl_tensor;
    return outputs;
}
