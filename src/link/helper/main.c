/* tenon-llvm assemble < module.ll > module.s
 * tenon-llvm link LLD_ARGUMENT... < module.ll */
#include <errno.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Support.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "helper.h"

void die(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    _exit(1);
}

static LLVMModuleRef read_module(void) {
    char *message = NULL;
    LLVMMemoryBufferRef text;
    if (LLVMCreateMemoryBufferWithSTDIN(&text, &message)) die("cannot read the IR", message);
    LLVMModuleRef module;
    if (LLVMParseIRInContext(LLVMContextCreate(), text, &module, &message)) die("cannot parse the IR", message);
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) die("the IR is not valid", message);
    return module;
}

static void write_buffer(int descriptor, LLVMMemoryBufferRef buffer) {
    for (size_t done = 0, size = LLVMGetBufferSize(buffer); done < size;) {
        const ssize_t count = write(descriptor, LLVMGetBufferStart(buffer) + done, size - done);
        if (count < 0) die("cannot write the code", strerror(errno));
        done += (size_t)count;
    }
}

static int link_module(LLVMModuleRef module, int argc, char **argv) {
    LLVMMemoryBufferRef objects[MAX_PARTS];
    const int count = emit_objects(module, objects);

    const char *arguments[1 + MAX_PARTS + argc];
    char paths[MAX_PARTS][32];
    int length = 0;
    arguments[length++] = "ld.lld";
    for (int i = 0; i < count; i++) { /* lld reads only files */
        const int descriptor = memfd_create("object", 0);
        if (descriptor < 0) die("cannot create an object file", strerror(errno));
        write_buffer(descriptor, objects[i]);
        snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", descriptor);
        arguments[length++] = paths[i];
    }
    for (int i = 0; i < argc; i++) arguments[length++] = argv[i];
    return run_lld(length, arguments);
}

int main(int argc, char **argv) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    /* A tile is written in the order that fits its registers, and any other order spills them. */
    const char *options[] = {argv[0], "-instcombine-code-sinking=false", "-enable-misched=false",
                             "-enable-post-misched=false"};
    LLVMParseCommandLineOptions(sizeof options / sizeof *options, options, NULL);

    if (argc == 2 && !strcmp(argv[1], "assemble")) {
        write_buffer(STDOUT_FILENO, emit(read_module(), LLVMAssemblyFile));
        return 0;
    }
    if (argc > 2 && !strcmp(argv[1], "link")) return link_module(read_module(), argc - 2, argv + 2);
    die("usage", "tenon-llvm (assemble | link LLD_ARGUMENT...) < module.ll");
}
