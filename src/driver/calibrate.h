/* Calibration for int8. Units are always found at run time, so nothing saturates on inputs unlike the samples. What
 * samples add is the usual size of each channel, whose differences would otherwise waste most of a byte. */
#pragma once

#include "ir/node.h"
#include "tenon/compiler.h"

/* The imported `module`, with the channels that its weights multiply made more even. */
tn_node tn_calibrate(tn_ctx *cx, tn_node module, const tenon_array *arrays, int count);
