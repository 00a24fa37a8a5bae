/* Random numbers. Each element is a hash of a key and its own position, so elements are independent of one another, of
 * the schedule and of the number of threads. The hash is SplitMix64. */
#include "ops/elementwise.h"

#include <math.h>

#define U64 ((tn_dtype){TN_CODE_UINT, 64, 1})

static tn_node word(tn_ctx *cx, uint64_t value) { return tn_literal(cx, U64, (tn_scalar){.i = (int64_t)value}); }
static tn_node shift_down(tn_ctx *cx, tn_node x, int count) {
    return tn_binary(cx, TN_SHIFT_RIGHT, x, word(cx, (uint64_t)count));
}
static tn_node fold_down(tn_ctx *cx, tn_node x, int count) {
    return tn_binary(cx, TN_XOR, x, shift_down(cx, x, count));
}

static tn_node scramble(tn_ctx *cx, tn_node x) {
    x = tn_mul(cx, fold_down(cx, x, 30), word(cx, 0xbf58476d1ce4e5b9U));
    x = tn_mul(cx, fold_down(cx, x, 27), word(cx, 0x94d049bb133111ebU));
    return fold_down(cx, x, 31);
}

/* Number `position` of the key's sequence, in [0, 1), with as many bits as the result's type holds exactly. */
static tn_node uniform(tn_ctx *cx, tn_node call, tn_node position) {
    tn_node start = scramble(cx, tn_cast(cx, U64, call->at[1]));
    tn_node steps = tn_cast(cx, U64, tn_plus(cx, position, 1));
    tn_node hash = scramble(cx, tn_add(cx, start, tn_mul(cx, steps, word(cx, 0x9e3779b97f4a7c15U))));
    bool wide = call->dtype.bits == 64;
    int digits = wide ? 53 : 24;
    tn_node whole = tn_cast(cx, wide ? TN_I64 : TN_I32, shift_down(cx, hash, 64 - digits));
    return tn_times(cx, tn_cast(cx, call->dtype, whole), ldexp(1, -digits));
}

static tn_node infer_random(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_dtype type = tn_named_dtype(cx, call->at[2]);
    if (!tn_is_float(type) || type.bits < 32)
        tn_fail(cx, "%s makes float32 or float64, not %s", tn_op_name(cx, call), tn_dtype_name(cx, type));
    tn_shape shape = {0};
    TN_EACH (extent, *call->at[0]) tn_add_axis(cx, &shape, tn_require_extent(graph, call, *extent));
    return tn_result_type(cx, type, &shape);
}

static tn_node random_uniform_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    return uniform(cx, call, tn_flat_index(cx, call->type, index));
}

/* Box and Muller's transform. */
static tn_node random_normal_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node first = tn_times(cx, tn_flat_index(cx, call->type, index), 2), u = uniform(cx, call, first);
    tn_node radius = TN_MATH_OF(cx, SQRT, tn_times(cx, TN_MATH_OF(cx, LOG, tn_sub(cx, tn_like(cx, u, 1), u)), -2));
    return tn_mul(cx, radius, TN_MATH_OF(cx, COS, tn_times(cx, uniform(cx, call, tn_plus(cx, first, 1)), 2 * M_PI)));
}

#define RANDOM(name)                                                                                     \
    const tn_op tn_op_##name = {.signature = #name "(shape: shape, key: int, dtype: str = \"float32\")", \
                                .infer = infer_random,                                                   \
                                .element = name##_at}

RANDOM(random_uniform);
RANDOM(random_normal);
