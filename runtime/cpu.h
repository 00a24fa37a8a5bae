/* What this CPU can run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether both the CPU and the operating system support the feature that LLVM calls `name`, such as "avx2". */
bool tn_cpu_has(const char *name, size_t length);
