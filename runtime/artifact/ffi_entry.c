/* The ways into an artifact from a TVM FFI host: main(inputs...) and main_into(inputs..., outputs...). */
#include <stdlib.h>

#include "runtime/artifact/call.h"
#include "runtime/ffi.h"
#include "runtime/os.h"

#define FFI_EXPORT(function, name)                                                             \
    __attribute__((visibility("default"))) int function(void *, const tn_ffi_value *, int32_t, \
                                                        tn_ffi_value *) __asm__("__tvm_ffi_" name)

FFI_EXPORT(tn_ffi_main, "main");
FFI_EXPORT(tn_ffi_main_into, "main_into");

/* The host has no call to open a library's model, so the first run does. */
static _Atomic(tenon_model *) opened;

static tenon_model *the_model(void) {
    tenon_model *model = atomic_load(&opened);
    if (model) return model;
    tenon_model *fresh = tn_open_self();
    if (atomic_compare_exchange_strong(&opened, &model, fresh)) return fresh;
    free(fresh);
    return model;
}

/* This also runs at exit, when other threads may still be using the model. */
__attribute__((destructor)) static void release_memory(void) {
    tenon_model *model = atomic_load(&opened);
    if (model) tn_trim_workspaces(&model->workspaces);
}

static int finish(tenon_status status) {
    static const char *const kinds[] = {[TENON_TYPE_ERROR] = "TypeError",
                                        [TENON_VALUE_ERROR] = "ValueError",
                                        [TENON_MEMORY_ERROR] = "MemoryError",
                                        [TENON_RUNTIME_ERROR] = "RuntimeError"};
    if (!status) return 0;
    void (*raise_in_host)(const char *, const char *) = tn_find_symbol("TVMFFIErrorSetRaisedFromCStr");
    if (raise_in_host) raise_in_host(kinds[status], tn_thread_error()->text);
    return -1;
}

static tenon_status unwrap(const tn_ffi_value *args, int count, tenon_tensor *tensors) {
    const tenon_model_info *info = &tenon_description;
    for (int i = 0; i < count; i++) {
        const bool is_input = i < info->input_count;
        if (args[i].type == TN_FFI_TENSOR)
            tensors[i] = ((const tn_ffi_tensor *)args[i].pointer)->tensor;
        else if (args[i].type == TN_FFI_BORROWED_TENSOR)
            tensors[i] = *(const tenon_tensor *)args[i].pointer;
        else
            return tn_report(tn_thread_error(), TENON_TYPE_ERROR, "%s '%s': expected a tensor, found FFI type index %d",
                             is_input ? "input" : "output",
                             is_input ? info->inputs[i].name : info->outputs[i - info->input_count].name, args[i].type);
    }
    return TENON_OK;
}

/* Takes `owner`. False if memory runs out. */
static bool wrap_tensor(const tn_shared *shared, tenon_managed_tensor *owner, tn_ffi_value *result) {
    tn_ffi_tensor *object = shared->new_ffi_object(TN_FFI_TENSOR, sizeof *object);
    if (!object) {
        owner->deleter(owner);
        return false;
    }
    object->tensor = owner->dl_tensor;
    object->owner = owner;
    *result = (tn_ffi_value){TN_FFI_TENSOR, 0, object};
    return true;
}

/* Takes `outputs`. False if memory runs out. */
static bool wrap_array(const tn_shared *shared, tenon_managed_tensor **outputs, int count, tn_ffi_value *result) {
    tn_ffi_array *array = shared->new_ffi_object(TN_FFI_ARRAY, sizeof *array + (size_t)count * sizeof *array->storage);
    if (!array) {
        for (int i = 0; i < count; i++) outputs[i]->deleter(outputs[i]);
        return false;
    }
    array->items = array->storage;
    array->size = array->capacity = count;
    bool whole = true;
    for (int i = 0; i < count; i++) whole &= wrap_tensor(shared, outputs[i], &array->items[i]);
    if (whole)
        *result = (tn_ffi_value){TN_FFI_ARRAY, 0, array};
    else
        tn_ffi_release(&array->header);
    return whole;
}

/* A host packs such elements, and its tensors have no flag to say otherwise. */
static tenon_status refuse_sub_byte_types(const tenon_tensor_info *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i].bits < 8)
            return tn_report(tn_thread_error(), TENON_TYPE_ERROR,
                             "'%s' has elements of fewer than 8 bits, which cannot pass through TVM FFI",
                             tensors[i].name);
    return TENON_OK;
}

/* With no `result`, the outputs follow the inputs in `args`. */
static tenon_status run(const tn_ffi_value *args, int count, tn_ffi_value *result) {
    tenon_model *model = the_model();
    if (!model) return TENON_RUNTIME_ERROR;
    const int inputs = tenon_description.input_count, outputs = tenon_description.output_count;
    tenon_tensor tensors[inputs + outputs + 1];
    tenon_managed_tensor *made[outputs + 1];
    const int expected = result ? inputs : inputs + outputs;
    const tn_request request = result || count < inputs
                                   ? (tn_request){tensors, count, outputs, .new_outputs = made}
                                   : (tn_request){tensors, inputs, count - inputs, .given_outputs = tensors + inputs};

    tenon_status status =
        count == expected ? unwrap(args, count, tensors) : TENON_OK; /* the run refuses other counts */
    if (!status) status = refuse_sub_byte_types(tenon_description.inputs, inputs);
    if (!status) status = refuse_sub_byte_types(tenon_description.outputs, outputs);
    if (!status) status = tn_run(model, &request, tn_thread_error());
    if (status || !result) return status;
    if (outputs == 1 ? wrap_tensor(model->shared, made[0], result) : wrap_array(model->shared, made, outputs, result))
        return TENON_OK;
    return tn_report(tn_thread_error(), TENON_MEMORY_ERROR, "out of memory");
}

int tn_ffi_main(void *handle, const tn_ffi_value *args, int32_t count, tn_ffi_value *result) {
    (void)handle;
    return finish(run(args, count, result));
}

int tn_ffi_main_into(void *handle, const tn_ffi_value *args, int32_t count, tn_ffi_value *result) {
    (void)handle, (void)result;
    return finish(run(args, count, NULL));
}
