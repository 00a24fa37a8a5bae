#include "base/context.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"

struct tn_trap {
    struct tn_trap *outer;
    jmp_buf landing;
};

struct tn_cleanup {
    struct tn_cleanup *earlier;
    void (*release)(void *);
    void *resource;
};

tn_ctx *tn_ctx_new(void) { return calloc(1, sizeof(tn_ctx)); }

void tn_ctx_free(tn_ctx *cx) {
    if (!cx) return;
    for (struct tn_cleanup *cleanup = cx->cleanups; cleanup; cleanup = cleanup->earlier)
        cleanup->release(cleanup->resource);
    tn_arena_free(&cx->scratch);
    tn_arena_free(&cx->arena);
    free(cx);
}

bool tn_try(tn_ctx *cx, void (*body)(tn_ctx *, void *), void *arg) {
    struct tn_trap trap = {.outer = cx->trap};
    const char *const where = cx->where;
    const tn_mark mark = tn_arena_mark(&cx->scratch);
    cx->trap = &trap;
    if (setjmp(trap.landing)) {
        tn_arena_rewind(&cx->scratch, mark);
        cx->where = where;
        cx->trap = trap.outer;
        return false;
    }
    body(cx, arg);
    cx->trap = trap.outer;
    return true;
}

void tn_rethrow(tn_ctx *cx) { longjmp(cx->trap->landing, 1); }

static void record(tn_ctx *cx, bool internal, const char *format, va_list args) {
    tn_text message = {0};
    if (internal) tn_append(cx, &message, "internal error (a fault in Tenon, not in the input): ");
    if (cx->where) tn_append(cx, &message, "%s: ", cx->where);
    tn_append_list(cx, &message, format, args);
    cx->error = tn_text_chars(&message);
    cx->internal = internal;
}

void tn_fail(tn_ctx *cx, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(cx, false, format, args);
    va_end(args);
    tn_rethrow(cx);
}

void tn_bug(tn_ctx *cx, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(cx, true, format, args);
    va_end(args);
    tn_rethrow(cx);
}

static _Noreturn void fail_out_of_memory(tn_ctx *cx) {
    cx->error = "out of memory";
    cx->internal = false;
    tn_rethrow(cx);
}

void tn_defer(tn_ctx *cx, void (*release)(void *), void *resource) {
    struct tn_cleanup *cleanup = tn_arena_alloc(&cx->arena, sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        fail_out_of_memory(cx);
    }
    *cleanup = (struct tn_cleanup){cx->cleanups, release, resource};
    cx->cleanups = cleanup;
}

void *tn_alloc(tn_ctx *cx, tn_arena *arena, size_t count, size_t size) {
    size_t total;
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : tn_arena_alloc(arena, total);
    if (!memory) fail_out_of_memory(cx);
    return memory;
}
