/* All that the runtime asks of the operating system, apart from loading libraries. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The physical cores in this thread's affinity mask, or its control group's quota if that is less. At least 1. */
int tn_usable_cores(void);
/* `cores`, or fewer if a group listed in the file `membership` has a lower quota in the hierarchy at `root`. */
int tn_limit_to_quota(int cores, const char *membership, const char *root);
/* A clock that never goes back. */
int64_t tn_nanoseconds(void);

/* 64-byte aligned, and on huge pages if large; released with free. NULL when memory runs out. */
void *tn_alloc_pages(size_t size);
/* Asks for huge pages wherever they fit in this memory, which saves faults when it is first written. */
void tn_prefer_huge_pages(void *memory, size_t size);

/* Says that about this much will be allocated and freed again and again, so malloc should keep it. */
void tn_expect_reuse(size_t size);

/* Starts a thread that never ends and takes no signal meant for the process. False if it cannot. */
bool tn_start_thread(void *(*body)(void *), void *arg);
int tn_current_cpu(void);
/* Moves this thread to a CPU that it may use and that is not listed, if there is one. It stays free to move again. */
void tn_avoid_cpus(const atomic_int *cpus, int count);
void tn_on_fork(void (*in_child)(void));
/* Sleeps if `*word` is `value`, until a tn_wake or for no reason. */
void tn_sleep_while(atomic_uint *word, unsigned value);
void tn_wake(atomic_uint *word);

/* A symbol of the process or of this library, or NULL. */
void *tn_find_symbol(const char *name);
/* The decimal number at `*text`, which moves past it; -1 if there is none, or it is too long to be a count. */
int64_t tn_parse_count(const char **text);
