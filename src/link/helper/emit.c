/* Optimisation and code generation. */
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "helper.h"

/* Tenon has already vectorised and unrolled, so LLVM only tidies up. `elim-avail-extern` drops other parts' bodies. */
static const char pipeline[] =
    "always-inline,elim-avail-extern,globaldce,"
    "function(sroa,simplifycfg,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm))";

/* Below this, reading the module again for another thread costs about as much as it saves. */
enum { INSTRUCTIONS_PER_PART = 1000 };

LLVMMemoryBufferRef emit(LLVMModuleRef module, LLVMCodeGenFileType type) {
    char *message = NULL;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(LLVMGetTarget(module), &target, &message)) die("unknown target", message);
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(target, LLVMGetTarget(module), "", "",
                                                           LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMSetModuleDataLayout(module, LLVMCreateTargetDataLayout(machine));

    LLVMErrorRef error = LLVMRunPasses(module, pipeline, machine, LLVMCreatePassBuilderOptions());
    if (error) die("cannot optimise", LLVMGetErrorMessage(error));
    LLVMMemoryBufferRef code;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &code)) die("cannot emit code", message);
    return code;
}

static bool is_local(LLVMValueRef global) {
    return LLVMGetLinkage(global) == LLVMInternalLinkage || LLVMGetLinkage(global) == LLVMPrivateLinkage;
}

/* Every part keeps its own copy of a local constant, and of a local function that is always inlined. */
static bool needs_one_home(LLVMValueRef global) {
    if (LLVMIsDeclaration(global)) return false;
    if (!is_local(global)) return true;
    if (LLVMIsAGlobalVariable(global)) return !LLVMIsGlobalConstant(global);
    static const char name[] = "alwaysinline";
    const unsigned kind = LLVMGetEnumAttributeKindForName(name, sizeof name - 1);
    return !LLVMGetEnumAttributeAtIndex(global, LLVMAttributeFunctionIndex, kind);
}

/* Lets other parts refer to a local symbol, under a name that neither the runtime nor libc can have. */
static void expose(LLVMValueRef global) {
    if (!is_local(global) || !needs_one_home(global)) return;
    size_t length;
    char name[256];
    snprintf(name, sizeof name, "%.200s.local", LLVMGetValueName2(global, &length));
    LLVMSetValueName2(global, name, strlen(name));
    LLVMSetLinkage(global, LLVMExternalLinkage);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
}

static long instruction_count(LLVMValueRef function) {
    long count = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at)) count++;
    return count;
}

/* Each function goes to the part that has least so far, and the variables to the first. */
static void keep_part(LLVMModuleRef module, int index, int count) {
    long load[MAX_PARTS] = {0};
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        if (!needs_one_home(function)) continue;
        int home = 0;
        for (int i = 1; i < count; i++)
            if (load[i] < load[home]) home = i;
        load[home] += instruction_count(function);
        if (home != index) LLVMSetLinkage(function, LLVMAvailableExternallyLinkage);
    }
    for (LLVMValueRef variable = LLVMGetFirstGlobal(module); variable; variable = LLVMGetNextGlobal(variable))
        if (index != 0 && needs_one_home(variable)) LLVMSetLinkage(variable, LLVMAvailableExternallyLinkage);
}

typedef struct {
    LLVMMemoryBufferRef bitcode, object;
    int index, count;
    pthread_t thread;
} part;

/* An LLVM context serves one thread, so each part reads the module into its own. */
static void *compile_part(void *argument) {
    part *self = argument;
    LLVMModuleRef module;
    if (LLVMParseBitcodeInContext2(LLVMContextCreate(), self->bitcode, &module)) die("cannot split", "bad bitcode");
    keep_part(module, self->index, self->count);
    self->object = emit(module, LLVMObjectFile);
    return NULL;
}

int emit_objects(LLVMModuleRef module, LLVMMemoryBufferRef objects[MAX_PARTS]) {
    long instructions = 0;
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        instructions += instruction_count(function);
        expose(function);
    }
    for (LLVMValueRef variable = LLVMGetFirstGlobal(module); variable; variable = LLVMGetNextGlobal(variable))
        expose(variable);
    const long wanted = 1 + instructions / INSTRUCTIONS_PER_PART;
    const int count = wanted < MAX_PARTS ? (int)wanted : MAX_PARTS;

    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
    part parts[MAX_PARTS];
    for (int i = 0; i < count; i++) {
        parts[i] = (part){.bitcode = bitcode, .index = i, .count = count};
        const int error = pthread_create(&parts[i].thread, NULL, compile_part, &parts[i]);
        if (error) die("cannot start a thread", strerror(error));
    }
    for (int i = 0; i < count; i++) {
        pthread_join(parts[i].thread, NULL);
        objects[i] = parts[i].object;
    }
    return count;
}
