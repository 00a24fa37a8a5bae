/* The part of the TVM FFI C ABI that artifacts use. */
#pragma once

#include <stdatomic.h>

#include "tenon/runtime.h"

enum { TN_FFI_BORROWED_TENSOR = 7, TN_FFI_FIRST_OBJECT = 64, TN_FFI_TENSOR = 70, TN_FFI_ARRAY = 71 };
/* What a deleter is asked to do. */
enum { TN_FFI_DESTROY = 1, TN_FFI_FREE = 2 };
#define TN_FFI_STRONG UINT64_C(1)
#define TN_FFI_WEAK (UINT64_C(1) << 32)

typedef struct {
    int32_t type;
    uint32_t zero;
    void *pointer;
} tn_ffi_value;

typedef struct {
    _Atomic uint64_t references;
    int32_t type;
    uint32_t zero;
    void (*deleter)(void *self, int flags);
} tn_ffi_object;

typedef struct {
    tn_ffi_object header;
    tenon_tensor tensor;
    tenon_managed_tensor *owner; /* only in ours */
} tn_ffi_tensor;

typedef struct {
    tn_ffi_object header;
    tn_ffi_value *items;
    int64_t size, capacity;
    void (*free_items)(void *);
    tn_ffi_value storage[];
} tn_ffi_array;

/* A zeroed tensor or array of `size` bytes with one reference, or NULL. */
void *tn_ffi_new(int32_t type, size_t size);
void tn_ffi_release(tn_ffi_object *object);
