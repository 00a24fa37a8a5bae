/* Operators on narrow types compute in 32 bits, and no converter needs to know. A result is rounded to its own type
 * for whatever moves, casts or returns it; the next operator that computes takes it as it was before. */
#pragma once

#include "import/onnx/converter.h"

/* Runs the row's converter, on widened inputs unless the operator only moves data or knows narrow types itself. */
void tn_onnx_convert_widened(tn_onnx_call *call, const tn_onnx_operator *row);
