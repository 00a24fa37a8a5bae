/* A TVMScript file as a model. */
#pragma once

#include "ir/node.h"

/* A MODULE whose graph function "main" takes only tensors and names its inputs and outputs, as an importer's does. */
tn_node tn_import_script(tn_ctx *cx, const char *path);
/* The module with another function in place of its "main". */
tn_node tn_replace_main(tn_ctx *cx, tn_node module, tn_node main);
/* The module whose main has the same inputs, but this body and these results. */
tn_node tn_with_main_body(tn_ctx *cx, tn_node module, tn_node body, tn_nodes results);
