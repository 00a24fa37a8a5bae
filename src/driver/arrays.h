/* The user's arrays, as a model's inputs. */
#pragma once

#include "driver/tensors.h"
#include "ir/scalar.h"

/* In the model's order and types, and dense. An array without a name is the only input. Shapes are not checked. */
tenon_tensor *tn_arrange_inputs(tn_ctx *cx, const tenon_model_info *info, const tenon_array *arrays, int count);
const char *tn_show_scalar(tn_ctx *cx, tn_dtype type, tn_scalar value);
