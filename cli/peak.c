#include "cli/peak.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/os.h"

/* A trial lasts about 15 ms, which dwarfs starting its threads. */
enum { ACCUMULATORS = 12, ITERATIONS = 1 << 23, TRIALS = 12 };

/* Twelve chains cover two pipes of up to six cycles' latency. In assembly, so that no build option can slow it. */
#define FMA_LOOP(name, vector)                                                                                   \
    static void *name(void *unused) {                                                                            \
        static const float seed = 0.7F;                                                                          \
        int64_t left = ITERATIONS;                                                                               \
        __asm__ volatile(".irp r, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12\n"                                    \
                         "vbroadcastss %1, %%" vector "\\r\n"                                                    \
                         ".endr\n"                                                                               \
                         ".p2align 6\n"                                                                          \
                         "1:\n"                                                                                  \
                         ".irp r, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"                                        \
                         "vfmadd231ps %%" vector "12, %%" vector "12, %%" vector "\\r\n"                         \
                         ".endr\n"                                                                               \
                         "dec %0\n"                                                                              \
                         "jnz 1b\n"                                                                              \
                         "vzeroupper"                                                                            \
                         : "+r"(left)                                                                            \
                         : "m"(seed)                                                                             \
                         : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                           "xmm10", "xmm11", "xmm12");                                                           \
        return unused;                                                                                           \
    }
FMA_LOOP(spin_8_lanes, "ymm")
FMA_LOOP(spin_16_lanes, "zmm")

static int64_t time_trial(tn_ctx *cx, void *(*spin)(void *), int threads) {
    pthread_t *helpers = TN_NEW(cx, pthread_t, threads);
    int64_t start = tn_nanoseconds();
    int started = 0;
    while (started < threads - 1 && pthread_create(&helpers[started], NULL, spin, NULL) == 0) started++;
    spin(NULL);
    for (int i = 0; i < started; i++) pthread_join(helpers[i], NULL);
    if (started < threads - 1) tn_fail(cx, "cannot start %d threads to measure the FMA peak", threads);
    return tn_nanoseconds() - start;
}

double cli_measure_peak(tn_ctx *cx, const char *features, int threads) {
    if (!strstr(features, "+fma")) return 0;
    int lanes = strstr(features, "+avx512f") ? 16 : 8;
    double flops = 2.0 * lanes * ACCUMULATORS * ITERATIONS * threads, best = 0;
    for (int trial = 0; trial < TRIALS; trial++)
        best = fmax(best, flops / (double)time_trial(cx, lanes == 16 ? spin_16_lanes : spin_8_lanes, threads));
    return best;
}
