/* Patterns over a graph that is being rewritten, written as nested macros:
 *     TN_OP(add, TN_CAPTURE(0), TN_PRODUCT(0.5, TN_POWER(TN_CAPTURE(0), 2)))    is x + x * x / 2
 * Every call inside a match, other than its root and what is captured, has no user outside it. */
#pragma once

#include "ops/ops.h"
#include "ops/rewrite.h"

enum { TN_MAX_CAPTURES = 4, TN_MAX_PARTS = 3 };

typedef struct tn_pattern {
    enum { TN_PATTERN_CAPTURE, TN_PATTERN_NUMBER, TN_PATTERN_OP, TN_PATTERN_PRODUCT, TN_PATTERN_POWER } kind;
    int slot;
    double number;
    const tn_op *op;
    const struct tn_pattern *parts[TN_MAX_PARTS];
} tn_pattern;

#define TN_PATTERN(which, ...) (&(const tn_pattern){.kind = TN_PATTERN_##which, __VA_ARGS__})
/* Any argument but None, and the same one wherever the slot appears. */
#define TN_CAPTURE(position) TN_PATTERN(CAPTURE, .slot = (position))
/* A constant of one element that is `value` but for rounding; or, as 1, the argument True. */
#define TN_NUMBER(value) TN_PATTERN(NUMBER, .number = (value))
/* A call with these leading arguments; those of an add may come in either order. */
#define TN_OP(name, ...) TN_PATTERN(OP, .op = &tn_op_##name, .parts = {__VA_ARGS__})
/* A product, however it is ordered, nested and spelled: with multiply, divide, power, square, roots, reciprocal. */
#define TN_PRODUCT(coefficient, ...) TN_PATTERN(PRODUCT, .number = (coefficient), .parts = {__VA_ARGS__})
/* Only as a factor of a product. */
#define TN_POWER(base, exponent) TN_PATTERN(POWER, .number = (exponent), .parts = {base})

typedef struct {
    tn_node at[TN_MAX_CAPTURES];
} tn_captures;

/* Whether `call` has the form of `pattern`. Only then is `captures` changed. */
bool tn_match(const tn_graph_rewriter *rewriter, const tn_pattern *pattern, tn_node call, tn_captures *captures);
