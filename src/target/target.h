/* The machine table: all that the generators know of a CPU. */
#pragma once

#include "base/context.h"

/* The least accuracy that the products of float32 operands may have. Tensors stay float32. */
typedef enum { TN_PRECISION_F32, TN_PRECISION_FAST, TN_PRECISION_BF16, TN_PRECISION_INT8 } tn_precision;

typedef struct {
    const char *name;
    const char *triple;
    const char *cpu;      /* LLVM's model to schedule instructions for */
    const char *features; /* all that generated code may use beyond x86-64 itself */
    int vector_bytes;
    int vector_registers;
    int fma_pipes;   /* full-width multiply-adds started per cycle */
    int add_pipes;   /* full-width additions started per cycle beside those */
    int fma_latency; /* cycles */
    int load_pipes;  /* full-width loads per cycle */
    bool has_fma;
    bool has_masks;    /* masked loads and stores cost no more than plain ones */
    bool has_byte_dot; /* unsigned by signed bytes, four to a lane, without saturation */
    int l1_bytes, l2_bytes;
    int cores; /* how many threads to expect; any number works */

    /* Not the machine's but the user's. */
    tn_precision precision;
    bool strict; /* sums are not to be rearranged */
} tn_target;

/* "native" (or NULL), or a row's name. Fails, listing the names, for any other. */
tn_target tn_find_target(tn_ctx *cx, const char *name);
