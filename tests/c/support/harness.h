/* cmocka, and tests that run in a context of their own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "ir/walk.h"

/* Defines a test whose body has `cx`. A tn_fail that it does not catch fails the test. */
#define TN_TEST(name)                  \
    static void name##_in(tn_ctx *cx); \
    static void name(void **state) {   \
        (void)state;                   \
        tn_run_in_context(name##_in);  \
    }                                  \
    static void name##_in(tn_ctx *cx)

void tn_run_in_context(void (*body)(tn_ctx *));

/* Fails unless `body` fails, through the input's fault, with a message that contains `part`. */
void tn_expect_failure(tn_ctx *cx, void (*body)(tn_ctx *, void *), void *arg, const char *part);
/* Fails unless the module's text parses back to an equal module. */
void tn_expect_round_trip(tn_ctx *cx, tn_node module);
/* The attributes that a main function needs to be compiled. */
tn_node tn_numbered_names(tn_ctx *cx, int inputs, int outputs);
/* The LIST of results of a module at the tensor stage. This machine runs it, whatever target it was scheduled for. */
tn_node tn_run_natively(tn_ctx *cx, tn_node module, tn_nodes inputs);
/* A repeatable number in [0, count). */
static inline int tn_pick(uint64_t *state, int count) {
    *state = tn_hash_mix(*state, 1);
    return (int)((*state >> 16) % (uint64_t)count);
}
