#include "cli/peak.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "base/os.h"
#include "cli/spread.h"

/* A slice lasts about 0.4 ms. */
enum { ACCUMULATORS = 12, ITERATIONS = 1 << 18, SLICES = 500 };

/* Twelve chains cover two pipes of up to six cycles' latency. In assembly, so that no build option can slow it. */
#define FMA_LOOP(name, vector)                                                                                   \
    static void name(void) {                                                                                     \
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
    }
FMA_LOOP(spin_8_lanes, "ymm")
FMA_LOOP(spin_16_lanes, "zmm")

typedef struct {
    void (*spin)(void);
    int lanes;
    pthread_t thread;
    atomic_int *cpus; /* of the workers, so that no two share one */
    int position;
    double gflops;
} worker;

/* Slices are short, so most escape interruption. The very fastest may have run before the other cores were busy and
 * the clock came down, so a low percentile stands for them all. */
static void *measure(void *arg) {
    worker *self = arg;
    tn_avoid_cpus(self->cpus, self->position);
    int cpu = tn_current_cpu();
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
    self->cpus[self->position] = cpu;
    double nanoseconds[SLICES];
    for (int slice = 0; slice < SLICES; slice++) {
        int64_t start = tn_nanoseconds();
        self->spin();
        nanoseconds[slice] = (double)(tn_nanoseconds() - start);
    }
    self->gflops = 2.0 * self->lanes * ACCUMULATORS * ITERATIONS / cli_spread_of(nanoseconds, SLICES).low;
    return NULL;
}

double cli_measure_peak(tn_ctx *cx, const char *features, int threads) {
    if (!strstr(features, "+fma")) return 0;
    const worker kind = strstr(features, "+avx512f") ? (worker){.spin = spin_16_lanes, .lanes = 16}
                                                     : (worker){.spin = spin_8_lanes, .lanes = 8};
    int count = (int)tn_min64(threads, tn_usable_cores()), started = 0; /* further threads only take turns */
    worker *workers = TN_NEW(cx, worker, count);
    atomic_int *cpus = TN_NEW(cx, atomic_int, count);
    for (; started < count; started++) {
        workers[started] = kind;
        workers[started].cpus = cpus, workers[started].position = started;
        cpus[started] = -1;
        if (pthread_create(&workers[started].thread, NULL, measure, &workers[started]) != 0) break;
        while (cpus[started] < 0) sched_yield();
    }
    double total = 0;
    for (int i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        total += workers[i].gflops;
    }
    if (started < count) tn_fail(cx, "cannot start %d threads to measure the FMA peak", count);
    return total;
}
