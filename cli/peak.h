/* The rate of float32 multiply-adds that this machine can sustain. */
#pragma once

#include "base/context.h"

/* In GFLOP/s, at the widest vectors among `features`, which this CPU has; 0 if they do not include FMA. */
double cli_measure_peak(tn_ctx *cx, const char *features, int threads);
