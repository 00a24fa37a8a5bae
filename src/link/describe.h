/* A model's signature and steps, as constants for its artifact. */
#pragma once

#include "base/context.h"
#include "runtime/abi.h"

/* LLVM IR text that defines @tenon_description. Its other names all start with "tenon.info.". */
const char *tn_describe_model(tn_ctx *cx, const tn_model_info *info);
