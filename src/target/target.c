#include "target/target.h"

#include <string.h>

#include "base/os.h"
#include "base/text.h"

#define X86_V2 "+sse4.2,+popcnt"
#define X86_V3 X86_V2 ",+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
#define X86_V4 X86_V3 ",+avx512f,+avx512cd,+avx512bw,+avx512dq,+avx512vl"
#define X86_VNNI X86_V4 ",+avx512vnni"
#define LINUX_X86 "x86_64-unknown-linux-gnu"
#define ANY_USE .cores = 4
enum { KiB = 1024 };

/* clang-format off */
static const tn_target machines[] = {
    /* name       triple     cpu          features vector regs fmas adds latency loads fma    masks  bytes  L1        L2 */
    {"x86-64-v2", LINUX_X86, "x86-64-v2", X86_V2,  16,    16,  1,   0,   4,      2,    false, false, false, 32 * KiB, 256 * KiB,  ANY_USE},
    {"x86-64-v3", LINUX_X86, "x86-64-v3", X86_V3,  32,    16,  2,   0,   4,      2,    true,  false, false, 32 * KiB, 512 * KiB,  ANY_USE},
    {"x86-64-v4", LINUX_X86, "x86-64-v4", X86_V4,  64,    32,  2,   0,   4,      2,    true,  true,  false, 32 * KiB, 1024 * KiB, ANY_USE},
    {"icelake",   LINUX_X86, "x86-64-v4", X86_VNNI,64,    32,  2,   0,   4,      2,    true,  true,  true,  48 * KiB, 1280 * KiB, ANY_USE},
    {"znver3",    LINUX_X86, "znver3",    X86_V3,  32,    16,  2,   2,   4,      2,    true,  false, false, 32 * KiB, 512 * KiB,  ANY_USE},
    {"znver4",    LINUX_X86, "znver4",    X86_VNNI,64,    32,  1,   1,   4,      1,    true,  true,  true,  32 * KiB, 1024 * KiB, ANY_USE},
    {"znver5",    LINUX_X86, "znver5",    X86_VNNI,64,    32,  2,   2,   4,      2,    true,  true,  true,  48 * KiB, 1024 * KiB, ANY_USE},
};
/* clang-format on */

static const char *host_row(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "x86-64-v2";
    if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw"))
        return __builtin_cpu_is("amdfam19h") ? "znver3" : "x86-64-v3";
    if (!__builtin_cpu_supports("avx512vnni")) return "x86-64-v4";
    if (!__builtin_cpu_is("amd")) return __builtin_cpu_supports("avx512vbmi2") ? "icelake" : "x86-64-v4";
    return __builtin_cpu_supports("avx512vp2intersect") ? "znver5" : "znver4"; /* Zen 5 added that extension */
#else
#error "Tenon runs on x86-64 hosts only"
#endif
}

tn_target tn_find_target(tn_ctx *cx, const char *name) {
    if (!name || strcmp(name, "native") == 0) {
        tn_target host = tn_find_target(cx, host_row());
        host.cores = tn_usable_cores();
        return host;
    }
    tn_text names = {0};
    for (int i = 0; i < TN_COUNT(machines); i++) {
        if (strcmp(machines[i].name, name) == 0) return machines[i];
        tn_append(cx, &names, ", %s", machines[i].name);
    }
    tn_fail(cx, "there is no target '%s'; the targets are native%s", name, names.chars);
}
