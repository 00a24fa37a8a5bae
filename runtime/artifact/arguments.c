/* Checks a caller's tensors against the model's signature. */
#include <inttypes.h>
#include <string.h>

#include "runtime/artifact/call.h"
#include "runtime/element_types.h"

#define MAX_EXTENT ((INT64_C(1) << 40) - 1)

static const tenon_model_info *const signature = &tenon_description;

/* A tensor together with its place in the signature. */
typedef struct {
    const char *role;
    const tenon_tensor_info *info;
    const tenon_tensor *tensor;
} argument;

static argument input_at(const tn_call *call, int index) {
    return (argument){"input", &signature->inputs[index], &call->request->inputs[index]};
}

static argument output_at(const tn_call *call, int index) {
    return (argument){"output", &signature->outputs[index], &call->request->given_outputs[index]};
}

static tenon_status refuse(tn_error *error, tenon_status status, argument culprit, const char *why) {
    return tn_report(error, status, "%s '%s': %s", culprit.role, culprit.info->name, why);
}

static void report_dtype(tn_error *error, tenon_dtype type) {
    static const char *const codes[] = {"int", "uint", "float", "handle", "bfloat", "complex"};
    const char *name = tn_element_name(type.code, type.bits);
    if (name)
        tn_report_more(error, "%s", name);
    else if (type.code < sizeof codes / sizeof *codes)
        tn_report_more(error, "%s%d", codes[type.code], type.bits);
    else
        tn_report_more(error, "DLPack type code %d with %d bits", type.code, type.bits);
    if (type.lanes != 1) tn_report_more(error, "x%d", type.lanes);
}

static void report_shape(tn_error *error, const int64_t *shape, int rank) {
    tn_report_more(error, "[");
    for (int axis = 0; axis < rank; axis++) tn_report_more(error, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    tn_report_more(error, "]");
}

/* The caller adds the particular mismatch. */
static void report_shapes(tn_error *error, argument culprit) {
    refuse(error, TENON_VALUE_ERROR, culprit, "expected shape [");
    for (int axis = 0; axis < culprit.info->rank; axis++)
        tn_report_more(error, "%s%s", axis ? ", " : "", culprit.info->shape[axis].text);
    tn_report_more(error, "], found ");
    report_shape(error, culprit.tensor->shape, culprit.tensor->ndim);
}

static tenon_status check_count(tn_error *error, const char *role, const tenon_tensor_info *infos, int expected,
                                int found) {
    if (found == expected) return TENON_OK;
    tn_report(error, TENON_TYPE_ERROR, "expected %d %s%s", expected, role, expected == 1 ? "" : "s");
    for (int i = 0; i < expected; i++)
        tn_report_more(error, "%s'%s'%s", i ? ", " : " (", infos[i].name, i + 1 == expected ? ")" : "");
    tn_report_more(error, ", found %d", found);
    return TENON_TYPE_ERROR;
}

int64_t tn_tensor_bytes(const tenon_tensor_info *info, const int64_t *shape) {
    int64_t bytes = tn_element_size(info->bits); /* of the axes that are not empty, so that strides cannot overflow */
    bool empty = false;
    for (int axis = 0; axis < info->rank; axis++) {
        empty |= shape[axis] == 0;
        if (shape[axis] < 0 || (shape[axis] && __builtin_mul_overflow(bytes, shape[axis], &bytes))) return -1;
    }
    return empty ? 0 : bytes;
}

static int64_t bytes_of(argument given) { return tn_tensor_bytes(given.info, given.tensor->shape); }

/* Everything but which extents it has. */
static tenon_status check_tensor(tn_error *error, argument given) {
    const tenon_tensor *tensor = given.tensor;
    if ((int)tensor->device.device_type != TENON_CPU) {
        refuse(error, TENON_VALUE_ERROR, given, "expected a tensor on the CPU");
        tn_report_more(error, ", found one on DLPack device type %d", (int)tensor->device.device_type);
        return TENON_VALUE_ERROR;
    }
    if (tensor->dtype.code != given.info->code || tensor->dtype.bits != given.info->bits || tensor->dtype.lanes != 1) {
        refuse(error, TENON_TYPE_ERROR, given, "expected element type ");
        report_dtype(error, (tenon_dtype){given.info->code, given.info->bits, 1});
        tn_report_more(error, ", found ");
        report_dtype(error, tensor->dtype);
        return TENON_TYPE_ERROR;
    }
    if (tensor->ndim > 0 && !tensor->shape) return refuse(error, TENON_VALUE_ERROR, given, "its shape is NULL");
    if (tensor->ndim != given.info->rank) {
        report_shapes(error, given);
        tn_report_more(error, ": the rank is %d, not %d", tensor->ndim, given.info->rank);
        return TENON_VALUE_ERROR;
    }
    const int64_t bytes = bytes_of(given);
    if (bytes < 0) {
        report_shapes(error, given);
        tn_report_more(error, ": no tensor can have that shape");
        return TENON_VALUE_ERROR;
    }
    return bytes && !tensor->data ? refuse(error, TENON_VALUE_ERROR, given, "its data is NULL") : TENON_OK;
}

static const char *first_input_with(int size) {
    const tenon_tensor_info *input = signature->inputs;
    for (;; input++)
        for (int axis = 0; axis < input->rank; axis++)
            if (input->shape[axis].size == size) return input->name;
}

static tenon_status bind_extents(tn_call *call, argument given) {
    for (int axis = 0; axis < given.info->rank; axis++) {
        const tenon_extent_info *extent = &given.info->shape[axis];
        const int64_t found = given.tensor->shape[axis];
        if (extent->size >= 0 && call->sizes[extent->size] < 0 && found <= MAX_EXTENT)
            call->sizes[extent->size] = found;
        const int64_t expected = extent->size >= 0 ? call->sizes[extent->size] : extent->value;
        if (found == expected) continue;

        report_shapes(call->error, given);
        if (extent->size < 0)
            tn_report_more(call->error, ": axis %d is %" PRId64 ", not %" PRId64, axis, found, expected);
        else if (expected < 0)
            tn_report_more(call->error, ": %s can be at most %" PRId64, extent->text, MAX_EXTENT);
        else
            tn_report_more(call->error, ": %s is %" PRId64 " here, but %" PRId64 " in input '%s'", extent->text, found,
                           expected, first_input_with(extent->size));
        return TENON_VALUE_ERROR;
    }
    return TENON_OK;
}

/* Whether generated code can use it where it lies. */
static bool is_dense_and_aligned(argument given) {
    const tenon_tensor *tensor = given.tensor;
    if (bytes_of(given) == 0) return true;
    if ((uintptr_t)tn_first_element(tensor) & (uintptr_t)(tn_element_size(tensor->dtype.bits) - 1)) return false;
    int64_t stride = 1;
    for (int axis = tensor->ndim - 1; tensor->strides && axis >= 0; axis--) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride) return false;
        stride *= tensor->shape[axis];
    }
    return true;
}

static char *copy_row(char *to, const char *from, int64_t count, int64_t stride, size_t size) {
    for (int64_t i = 0; i < count; i++, to += size) {
        const char *element = from + i * stride * (int64_t)size;
        if (size == sizeof(float))
            memcpy(to, element, sizeof(float)); /* a known size needs no call */
        else
            memcpy(to, element, size);
    }
    return to;
}

/* Copies the elements from `axis` inwards, and returns where they end. */
static char *gather(char *to, const char *from, const tenon_tensor *tensor, int axis) {
    const size_t size = (size_t)tn_element_size(tensor->dtype.bits);
    const int64_t count = tensor->shape[axis], stride = tensor->strides[axis];
    if (axis + 1 == tensor->ndim)
        return stride == 1 ? copy_row(to, from, 1, 0, (size_t)count * size) : copy_row(to, from, count, stride, size);
    for (int64_t i = 0; i < count; i++) to = gather(to, from + i * stride * (int64_t)size, tensor, axis + 1);
    return to;
}

static tenon_status bind_data(tn_call *call, int index) {
    const argument given = input_at(call, index);
    const char *data = tn_first_element(given.tensor);
    call->inputs[index] = data;
    if (is_dense_and_aligned(given)) return TENON_OK;

    char *copy = tn_block_at(&call->workspace->arguments, 1 + index, (size_t)bytes_of(given), 0);
    if (!copy) return tn_report_no_memory(call->error, "a dense copy of an input", bytes_of(given));
    if (given.tensor->strides && given.tensor->ndim)
        gather(copy, data, given.tensor, 0);
    else
        memcpy(copy, data, (size_t)bytes_of(given));
    call->inputs[index] = copy;
    return TENON_OK;
}

/* `other` lies dense at `other_data`. */
static tenon_status check_apart(tn_error *error, argument output, argument other, const void *other_data) {
    const uintptr_t a = (uintptr_t)tn_first_element(output.tensor), b = (uintptr_t)other_data;
    const uintptr_t a_bytes = (uintptr_t)bytes_of(output), b_bytes = (uintptr_t)bytes_of(other);
    if (!a_bytes || !b_bytes || a + a_bytes <= b || b + b_bytes <= a) return TENON_OK;
    refuse(error, TENON_VALUE_ERROR, output, "expected memory of its own");
    tn_report_more(error, ", but it overlaps %s '%s'", other.role, other.info->name);
    return TENON_VALUE_ERROR;
}

static tenon_status check_output(const tn_call *call, int index) {
    const argument output = output_at(call, index);
    tenon_status status = check_tensor(call->error, output);
    if (!status && !is_dense_and_aligned(output))
        status = refuse(call->error, TENON_VALUE_ERROR, output,
                        "expected a dense row-major tensor, aligned to its element size");
    for (int i = 0; i < signature->input_count && !status; i++)
        status = check_apart(call->error, output, input_at(call, i), call->inputs[i]);
    for (int i = 0; i < index && !status; i++)
        status = check_apart(call->error, output, output_at(call, i), tn_first_element(output_at(call, i).tensor));
    return status;
}

tenon_status tn_check_output_shape(const tn_call *call, int index, const int64_t *shape) {
    const argument output = output_at(call, index);
    for (int axis = 0; axis < output.info->rank; axis++) {
        if (output.tensor->shape[axis] == shape[axis]) continue;
        refuse(call->error, TENON_VALUE_ERROR, output, "expected shape ");
        report_shape(call->error, shape, output.info->rank);
        tn_report_more(call->error, ", found ");
        report_shape(call->error, output.tensor->shape, output.info->rank);
        return TENON_VALUE_ERROR;
    }
    return TENON_OK;
}

tenon_status tn_bind_arguments(tn_call *call) {
    const tn_request *request = call->request;
    tenon_status status =
        check_count(call->error, "input", signature->inputs, signature->input_count, request->input_count);
    if (!status)
        status = check_count(call->error, "output", signature->outputs, signature->output_count, request->output_count);

    for (int i = 0; i < signature->size_count; i++) call->sizes[i] = -1;
    for (int i = 0; i < signature->input_count && !status; i++) {
        status = check_tensor(call->error, input_at(call, i));
        if (!status) status = bind_extents(call, input_at(call, i));
        if (!status) status = bind_data(call, i);
    }
    for (int i = 0; request->given_outputs && i < signature->output_count && !status; i++)
        status = check_output(call, i);
    return status;
}
