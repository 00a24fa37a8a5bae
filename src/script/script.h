/* TVMScript, the one text form of the IR. Every stage prints, and parses back to an equal module. */
#pragma once

#include "ir/node.h"

/* A module, function, statement, type or expression. Constants other than scalars are named but their data is left
 * out, unless `with_data`. */
const char *tn_print(tn_ctx *cx, tn_node node, bool with_data);
/* Always a MODULE. `path` is for errors, which show the line with a caret. */
tn_node tn_parse(tn_ctx *cx, const char *path, const char *text);
