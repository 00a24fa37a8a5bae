/* LLVM IR, as text, from a lowered module. */
#pragma once

#include "codegen/program.h"
#include "ir/node.h"
#include "target/target.h"

/* The entry point is the module's host function "main". */
tn_program tn_generate_llvm(tn_ctx *cx, tn_node module, const tn_target *target);
