#include "runtime/os.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Before glibc 2.34 these live outside libc. An artifact uses them if the program has them. */
#pragma weak dlsym
#pragma weak pthread_create

/* What pthread_atfork calls. That function is in a static part of glibc, which artifacts are not linked with. */
int register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                    void *library) __asm__("__register_atfork");

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, LINE_SIZE = 128 };

/* Not strtol: newer headers rename that to a symbol which older C libraries lack. */
int64_t tn_parse_count(const char **text) {
    const size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > 18) return -1;
    int64_t value = 0;
    for (size_t i = 0; i < digits; i++) value = value * 10 + (*(*text)++ - '0');
    return value;
}

/* The first line of a file, or "" if there is none. */
__attribute__((format(printf, 2, 3))) static const char *read_line(char line[LINE_SIZE], const char *format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    FILE *file = fopen(path, "re");
    if (!file) return "";
    const bool found = fgets(line, LINE_SIZE, file);
    fclose(file);
    return found ? line : "";
}

static int physical_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return (int)sysconf(_SC_NPROCESSORS_ONLN);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        char line[LINE_SIZE];
        const char *siblings = read_line(line, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        const int64_t first = tn_parse_count(&siblings);
        CPU_SET(first < 0 ? cpu : first, &cores);
    }
    return CPU_COUNT(&cores);
}

/* How many whole cores one group may keep busy. Version 2 has "QUOTA PERIOD" in a file; version 1 has two files. */
static int64_t group_quota(const char *root, const char *controllers, const char *group) {
    char line[LINE_SIZE];
    const char *text = *controllers ? read_line(line, "%s/cpu%s/cpu.cfs_quota_us", root, group)
                                    : read_line(line, "%s%s/cpu.max", root, group);
    const int64_t quota = tn_parse_count(&text);
    if (quota < 0) return INT_MAX;
    text = *controllers ? read_line(line, "%s/cpu%s/cpu.cfs_period_us", root, group) : text + strspn(text, " ");
    const int64_t period = tn_parse_count(&text);
    return period > 0 ? quota / period : INT_MAX;
}

static bool lists_cpu(const char *controllers) {
    for (const char *name = controllers; *name; name += strspn(name, ",")) {
        const size_t length = strcspn(name, ",");
        if (length == 3 && !strncmp(name, "cpu", length)) return true;
        name += length;
    }
    return false;
}

int tn_limit_to_quota(int cores, const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file) return cores;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) { /* "ID:CONTROLLERS:GROUP" */
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        if (*controllers && !lists_cpu(controllers)) continue;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) { /* and each ancestor */
            *end = '\0';
            const int64_t quota = group_quota(root, controllers, group);
            if (quota < cores) cores = (int)quota;
        }
    }
    fclose(file);
    return cores;
}

int tn_usable_cores(void) {
    const int cores = tn_limit_to_quota(physical_cores(), "/proc/self/cgroup", "/sys/fs/cgroup");
    return cores > 1 ? cores : 1;
}

int64_t tn_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void tn_prefer_huge_pages(void *memory, size_t size) {
    const size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise((char *)memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void *tn_alloc_pages(size_t size) {
    if (size > PTRDIFF_MAX) return NULL;
    const size_t unit = size >= HUGE_PAGE / 2 ? HUGE_PAGE : CACHE_LINE;
    size = size ? (size + unit - 1) / unit * unit : unit;
    void *memory = aligned_alloc(unit, size);
    if (memory) tn_prefer_huge_pages(memory, size);
    return memory;
}

bool tn_start_thread(void *(*body)(void *), void *arg) {
    if (!pthread_create) return false;
    sigset_t blocked, before;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}; /* for crash reporters and profilers */
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    sigprocmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    const bool started = !pthread_create(&thread, NULL, body, arg);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* glibc gives freed memory back to the kernel, to be faulted in again, once there is twice as much as the largest block
 * freed so far, up to a limit. */
void tn_expect_reuse(size_t size) {
    static const size_t least = (size_t)128 << 10, most = (size_t)31 << 20;
    static atomic_size_t expected;
    if (size > most) size = most;
    if (size < least || size <= atomic_load_explicit(&expected, memory_order_relaxed)) return;
    atomic_store_explicit(&expected, size, memory_order_relaxed);
    void *volatile block = malloc(size);
    free(block);
}

int tn_current_cpu(void) { return sched_getcpu(); }

void tn_avoid_cpus(const atomic_int *cpus, int count) {
    cpu_set_t allowed, others;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    for (int i = 0; i < count; i++) CPU_CLR(atomic_load_explicit(&cpus[i], memory_order_relaxed), &others);
    if (CPU_COUNT(&others) && !sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

void tn_on_fork(void (*in_child)(void)) { register_atfork(NULL, NULL, in_child, NULL); }

void tn_sleep_while(atomic_uint *word, unsigned value) { syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL); }

void tn_wake(atomic_uint *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }

void *tn_find_symbol(const char *name) { return dlsym ? dlsym(RTLD_DEFAULT, name) : NULL; }
