#include "link/parts.h"

#define EMBED(name, file)                                                \
    __asm__(".pushsection .rodata\n" #name "_begin:\n"                   \
            ".incbin \"" TN_PARTS_FOLDER "/" file "\"\n" #name "_end:\n" \
            ".popsection");                                              \
    extern __attribute__((visibility("hidden"))) const uint8_t name##_begin[], name##_end[]

EMBED(runtime, "runtime.o");
EMBED(libc, "libc.so");
EMBED(libm, "libm.so");
EMBED(script, "weights.ld");

tn_bytes tn_artifact_part(int index) {
    const uint8_t *const parts[TN_PART_COUNT][2] = {
        {runtime_begin, runtime_end}, {libc_begin, libc_end}, {libm_begin, libm_end}, {script_begin, script_end}};
    return (tn_bytes){parts[index][0], (uintptr_t)parts[index][1] - (uintptr_t)parts[index][0]};
}
