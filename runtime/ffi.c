#include "runtime/ffi.h"

#include <stdlib.h>

/* The ABI reserves a pointer before each object, which may be NULL. */
enum { PREFIX = 16 };

static void delete_object(void *self, int flags) {
    if ((flags & TN_FFI_DESTROY) && ((tn_ffi_object *)self)->type == TN_FFI_TENSOR) {
        tenon_managed_tensor *owner = ((tn_ffi_tensor *)self)->owner;
        owner->deleter(owner);
    } else if (flags & TN_FFI_DESTROY) {
        const tn_ffi_array *array = self;
        for (int64_t i = 0; i < array->size; i++) /* the host may have put anything there */
            if (array->items[i].type >= TN_FFI_FIRST_OBJECT) tn_ffi_release(array->items[i].pointer);
    }
    if (flags & TN_FFI_FREE) free((char *)self - PREFIX);
}

void *tn_ffi_new(int32_t type, size_t size) {
    char *memory = calloc(1, PREFIX + size);
    if (!memory) return NULL;
    tn_ffi_object *object = (tn_ffi_object *)(memory + PREFIX);
    atomic_init(&object->references, TN_FFI_STRONG + TN_FFI_WEAK);
    object->type = type;
    object->deleter = delete_object;
    return object;
}

/* All the strong references together hold one weak reference. */
void tn_ffi_release(tn_ffi_object *object) {
    if (atomic_fetch_sub(&object->references, TN_FFI_STRONG) % TN_FFI_WEAK != 1) return;
    object->deleter(object, TN_FFI_DESTROY);
    if (atomic_fetch_sub(&object->references, TN_FFI_WEAK) == TN_FFI_WEAK) object->deleter(object, TN_FFI_FREE);
}
