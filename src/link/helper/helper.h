/* tenon-llvm turns LLVM IR into machine code. It is a process of its own because LLVM aborts on errors. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

/* Prints to standard error and ends the process. */
_Noreturn void die(const char *what, const char *why);

/* Optimises `module` in place and generates its code. */
LLVMMemoryBufferRef emit(LLVMModuleRef module, LLVMCodeGenFileType type);

enum { MAX_PARTS = 4 };
/* Compiles `module` as several objects at once, and returns how many. The machine does not affect the result. */
int emit_objects(LLVMModuleRef module, LLVMMemoryBufferRef objects[MAX_PARTS]);

/* Runs ld.lld's command line and returns its exit status. */
int run_lld(int argc, const char **argv);
