/* Extents and shapes as error messages show them. */
#pragma once

#include "ir/node.h"

/* "batch * 12", "min(length, 512)". */
const char *tn_format_extent(tn_ctx *cx, tn_node extent);
/* "[batch, 3, 224, 224]", from a TENSOR_TYPE or a LIST. */
const char *tn_format_shape(tn_ctx *cx, tn_node type);
