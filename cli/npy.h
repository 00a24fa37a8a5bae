/* NumPy's .npy format, versions 1 to 3, as `numpy.lib.format` specifies it. */
#pragma once

#include "base/os.h"
#include "driver/tensors.h"

/* A dense copy in this machine's byte order. */
tenon_tensor cli_parse_npy(tn_ctx *cx, tn_bytes file);
/* All of the file that comes before a dense tensor's data. */
tn_text cli_npy_header(tn_ctx *cx, const tenon_tensor *tensor);
