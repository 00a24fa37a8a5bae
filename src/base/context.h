/* A context owns all the memory and resources of one compilation, and carries its error.
 * One thread uses a context at a time. Failure jumps to the nearest tn_try, so passes return values, not statuses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

#define TN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define TN_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct tn_ctx {
    tn_arena arena;   /* lives as long as the context */
    tn_arena scratch; /* temporaries: take a mark, and rewind to it before returning */
    struct tn_trap *trap;
    struct tn_cleanup *cleanups;
    struct tn_interner *interner;
    struct tn_signatures *signatures;
    const char *where; /* the user's node or source line being worked on, or NULL; errors start with it */
    const char *error; /* the last failure */
    bool internal;     /* whether that was Tenon's fault and not the input's */
} tn_ctx;

tn_ctx *tn_ctx_new(void); /* NULL when memory runs out */
void tn_ctx_free(tn_ctx *cx);

/* Runs `body`, and returns false with cx->error set if it failed. */
bool tn_try(tn_ctx *cx, void (*body)(tn_ctx *, void *), void *arg);
/* The input is at fault. */
_Noreturn void tn_fail(tn_ctx *cx, const char *format, ...) TN_PRINTF(2);
/* Tenon is at fault. */
_Noreturn void tn_bug(tn_ctx *cx, const char *format, ...) TN_PRINTF(2);
/* Passes on the failure that an inner tn_try caught. */
_Noreturn void tn_rethrow(tn_ctx *cx);
#define TN_ASSERT(cx, condition) ((condition) ? (void)0 : tn_bug(cx, "%s: expected %s", __func__, #condition))

/* Calls `release(resource)` when the context is freed, last registered first; at once if registering fails. */
void tn_defer(tn_ctx *cx, void (*release)(void *), void *resource);

/* Zeroed, never NULL. */
void *tn_alloc(tn_ctx *cx, tn_arena *arena, size_t count, size_t size);
#define TN_NEW(cx, T, count) ((T *)tn_alloc(cx, &(cx)->arena, count, sizeof(T)))
#define TN_SCRATCH(cx, T, count) ((T *)tn_alloc(cx, &(cx)->scratch, count, sizeof(T)))

static inline int64_t tn_min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tn_max64(int64_t a, int64_t b) { return a > b ? a : b; }
/* For a >= 0 and b > 0. */
static inline int64_t tn_ceil_div64(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t tn_round_up64(int64_t a, int64_t b) { return tn_ceil_div64(a, b) * b; }
