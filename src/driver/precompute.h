/* Runs, as native code, the part of a scheduled graph that depends on constants alone: folded scales, packed weights.
 */
#pragma once

#include "ir/node.h"

tn_node tn_precompute_constants(tn_ctx *cx, tn_node module);
