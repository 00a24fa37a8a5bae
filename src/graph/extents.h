/* Gives a kernel's compound extents names of their own. */
#pragma once

#include "arith/simplify.h"

typedef struct {
    tn_node func;
    tn_map meanings; /* a new size -> its value in the caller's terms */
} tn_renaming;

/* A buffer of (h - 1) // 32 + 1 rows becomes one of n rows, and its padded form one of n + 2. The kernel then knows
 * that they are not negative, its indices stay short, and it may serve other layers. */
tn_renaming tn_name_extents(tn_ctx *cx, tn_node func);
