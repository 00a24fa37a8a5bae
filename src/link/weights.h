/* Puts the weights into a linked library, without the linker ever reading them. */
#pragma once

#include "base/os.h"
#include "codegen/program.h"

/* Writes `library`, which was linked with runtime/artifact/weights.ld, and then the program's weights. */
void tn_write_with_weights(tn_ctx *cx, tn_file *file, tn_bytes library, const tn_program *program);
