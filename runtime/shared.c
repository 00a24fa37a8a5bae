#include "runtime/shared.h"

#include "runtime/ffi.h"

__attribute__((visibility("hidden"))) const tn_shared tn_own_shared = {tn_pool_run, tn_ffi_new};

/* C cannot ask for a unique symbol. */
__asm__(".type " TN_SHARED_SYMBOL ", @gnu_unique_object\n"
        ".set " TN_SHARED_SYMBOL ", tn_own_shared");
