/* The files that every artifact is linked with: the runtime, stubs of libc and libm, and a linker script. */
#pragma once

#include "base/os.h"

enum { TN_PART_COUNT = 4 };
tn_bytes tn_artifact_part(int index);
