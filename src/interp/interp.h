/* The reference interpreter: it runs any stage plainly, and reports what compiled code would get away with,
 * such as an index out of range. */
#pragma once

#include "ir/node.h"

/* Runs the module's function `name` on CONSTANTs and returns a LIST of CONSTANTs.
 * A tensor function is given its leading parameters, and the buffers that follow them are its results, and
 * then those that it declares as outputs. */
tn_node tn_interpret(tn_ctx *cx, tn_node module, const char *name, const tn_node *inputs, int count);
