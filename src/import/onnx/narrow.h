/* Operators on narrow types compute in 32 bits, and each result is rounded once. No converter needs to know. */
#pragma once

#include "import/onnx/converter.h"

/* Runs the row's converter, on widened inputs unless the operator only moves data or knows narrow types itself. */
void tn_onnx_convert_widened(tn_onnx_call *call, const tn_onnx_operator *row);
