#include "runtime/cpu.h"

#include <cpuid.h>
#include <stdint.h>
#include <string.h>

enum { EAX, EBX, ECX, EDX };
/* The bits of XCR0 that say that the operating system saves these registers. */
enum { YMM = 0x06, ZMM = 0xe6 };
#define EXTENDED 0x80000001U

static const struct {
    const char *name;
    unsigned leaf, subleaf, word, mask, state;
} features[] = {
    {"cmov", 1, 0, EDX, bit_CMOV, 0},
    {"sse", 1, 0, EDX, bit_SSE, 0},
    {"sse2", 1, 0, EDX, bit_SSE2, 0},
    {"sse3", 1, 0, ECX, bit_SSE3, 0},
    {"ssse3", 1, 0, ECX, bit_SSSE3, 0},
    {"sse4.1", 1, 0, ECX, bit_SSE4_1, 0},
    {"sse4.2", 1, 0, ECX, bit_SSE4_2, 0},
    {"cx16", 1, 0, ECX, bit_CMPXCHG16B, 0},
    {"popcnt", 1, 0, ECX, bit_POPCNT, 0},
    {"movbe", 1, 0, ECX, bit_MOVBE, 0},
    {"lzcnt", EXTENDED, 0, ECX, bit_LZCNT, 0},
    {"bmi", 7, 0, EBX, bit_BMI, 0},
    {"bmi2", 7, 0, EBX, bit_BMI2, 0},
    {"avx", 1, 0, ECX, bit_AVX, YMM},
    {"fma", 1, 0, ECX, bit_FMA, YMM},
    {"f16c", 1, 0, ECX, bit_F16C, YMM},
    {"avx2", 7, 0, EBX, bit_AVX2, YMM},
    {"avxvnni", 7, 1, EAX, bit_AVXVNNI, YMM},
    {"avx512f", 7, 0, EBX, bit_AVX512F, ZMM},
    {"avx512cd", 7, 0, EBX, bit_AVX512CD, ZMM},
    {"avx512bw", 7, 0, EBX, bit_AVX512BW, ZMM},
    {"avx512dq", 7, 0, EBX, bit_AVX512DQ, ZMM},
    {"avx512vl", 7, 0, EBX, bit_AVX512VL, ZMM},
    {"avx512vbmi", 7, 0, ECX, bit_AVX512VBMI, ZMM},
    {"avx512vnni", 7, 0, ECX, bit_AVX512VNNI, ZMM},
    {"avx512bf16", 7, 1, EAX, bit_AVX512BF16, ZMM},
};

static unsigned cpuid(unsigned leaf, unsigned subleaf, unsigned word) {
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[word];
}

static unsigned saved_state(void) {
    if (!(cpuid(1, 0, ECX) & bit_OSXSAVE)) return 0;
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

bool tn_cpu_has(const char *name, size_t length) {
    for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
        if (strlen(features[i].name) != length || strncmp(features[i].name, name, length) != 0) continue;
        return (cpuid(features[i].leaf, features[i].subleaf, features[i].word) & features[i].mask) &&
               (!features[i].state || (saved_state() & features[i].state) == features[i].state);
    }
    return false;
}
