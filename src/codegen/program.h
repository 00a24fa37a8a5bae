/* What code generation hands to the linker. */
#pragma once

#include <stddef.h>

#include "runtime/abi.h"

typedef struct {
    const void *data;
    size_t size;
    size_t offset; /* from @tenon_weights; a multiple of 64, and rising */
} tn_weight;

typedef struct {
    /* LLVM IR text with no triple or data layout; each function carries its own target attributes. It defines
     * the hidden tn_entry @tenon_entry, declares the tn_rt_ functions that it calls, and refers to
     * `@tenon_weights = external hidden constant i8`, which the linker places on a page boundary. */
    const char *llvm;
    const char *triple;
    tn_model_info info;
    const tn_weight *weights;
    int weight_count;
} tn_program;
