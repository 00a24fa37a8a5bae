/* From a generated program to machine code: a shared library on disk, a model in this process, or assembly text. */
#pragma once

#include "base/context.h"
#include "codegen/program.h"
#include "tenon/runtime.h"

/* Writes the library whole or not at all. The same program always gives the same bytes. */
void tn_link_library(tn_ctx *cx, const tn_program *program, const char *path);
/* The same library, loaded and on no disk. It does not depend on the context; the caller calls tenon_free. */
tenon_model *tn_jit(tn_ctx *cx, const tn_program *program);
/* Writes out the library behind a model from tn_jit or tenon_load. */
void tn_export_library(tn_ctx *cx, const tenon_model *model, const char *path);
const char *tn_assemble(tn_ctx *cx, const tn_program *program);
