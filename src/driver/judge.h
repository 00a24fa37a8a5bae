/* Compiled code against the reference interpreter; or, at a lower precision, against compiled code in float32. */
#pragma once

#include "driver/request.h"

/* For the sizes that a request leaves open. It is small because the interpreter is slow. */
enum { TN_JUDGE_EXTENT = 16 };

typedef struct {
    bool agree;
    const char *report; /* a line for each output; on a mismatch, the last names the first node that differs */
} tn_verdict;

/* `model` was compiled from `module` for `target`. */
tn_verdict tn_judge(tn_ctx *cx, tn_node module, const tn_target *target, tenon_model *model, const tenon_tensor *inputs,
                    int input_count);
