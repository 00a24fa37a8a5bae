/* The discrete Fourier transform of [signals, samples, 1 or 2], as matrix products. A last axis of 2 holds a complex
 * number. A short transform is one product, a long one is split into short ones, and one whose length cannot be split
 * becomes a convolution of a length that can. */
#include "ops/elementwise.h"

#include <math.h>

enum { MAX_DIRECT = 512, MAX_RADIX = 64 };

static tn_node infer_fft(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], bins = call->at[1], zero = tn_int(cx, 0);
    tn_require_rank(cx, call, x, 3, 3);
    if (!tn_is_int(tn_dim(x, 2), 1) && !tn_is_int(tn_dim(x, 2), 2))
        tn_fail(cx, "a signal's last axis must be known to be 1 or 2 long, but is %s",
                tn_format_extent(cx, tn_dim(x, 2)));
    tn_require(graph, tn_and(cx, tn_lt(cx, zero, bins), tn_le(cx, bins, tn_dim(x, 1))),
               "a Fourier transform needs at least one sample, and has no more frequencies than samples");
    return tn_result_type(cx, x->dtype, &(tn_shape){{tn_dim(x, 0), bins, tn_int(cx, 2)}, 3});
}

static tn_node convert(tn_graph *graph, tn_node x, tn_dtype type) {
    return TN_EMIT(graph, astype, x, tn_string(graph->cx, tn_dtype_name(graph->cx, type)));
}

static tn_node pair(tn_ctx *cx, tn_dtype type, double first, double second) {
    return tn_tensor_of(cx, tn_tensor_type(cx, type, TN_NODES_OF(tn_int(cx, 2))),
                        (tn_node[]){tn_number(cx, type, first), tn_number(cx, type, second)});
}

static tn_node part(tn_graph *graph, tn_node x, int axis, int64_t begin, tn_node end) {
    return TN_EMIT(graph, strided_slice, x, TN_INTS(graph->cx, axis), TN_INTS(graph->cx, begin),
                   TN_LIST_OF(graph->cx, end));
}

static tn_node conjugate(tn_graph *graph, tn_node z) {
    return TN_EMIT(graph, multiply, z, pair(graph->cx, z->dtype, 1, -1));
}

static tn_node times_i(tn_graph *graph, tn_node z) {
    tn_ctx *cx = graph->cx;
    return TN_EMIT(graph, strided_slice, conjugate(graph, z), TN_INTS(cx, -1), TN_INTS(cx, 1), TN_INTS(cx, INT64_MIN),
                   TN_INTS(cx, -1));
}

/* `a` may be real. */
static tn_node product(tn_graph *graph, tn_node a, tn_node b) {
    tn_ctx *cx = graph->cx;
    tn_node result = TN_EMIT(graph, multiply, part(graph, a, -1, 0, tn_int(cx, 1)), b);
    if (tn_is_int(tn_dim(a, tn_rank(a) - 1), 1)) return result;
    return TN_EMIT(graph, add, result,
                   TN_EMIT(graph, multiply, part(graph, a, -1, 1, tn_int(cx, 2)), times_i(graph, b)));
}

/* e^(-2 pi i * powers / order). Whole turns are taken off in integers. */
static tn_node roots_of_unity(tn_graph *graph, tn_node powers, tn_node order, tn_dtype type) {
    tn_ctx *cx = graph->cx;
    tn_node steps =
        TN_EMIT(graph, expand_dims, TN_EMIT(graph, floor_mod, powers, tn_scalar_tensor(cx, order)), TN_INTS(cx, -1));
    tn_node step = tn_div(cx, tn_number(cx, TN_F64, 2 * M_PI), tn_cast(cx, TN_F64, order));
    tn_node angles = TN_EMIT(graph, multiply, convert(graph, steps, TN_F64), tn_scalar_tensor(cx, step));
    return convert(graph, TN_EMIT(graph, cos, TN_EMIT(graph, add, angles, pair(cx, TN_F64, 0, M_PI_2))), type);
}

static tn_node iota(tn_graph *graph, tn_node count) { return TN_EMIT(graph, arange, tn_int(graph->cx, 0), count); }

/* [rows, columns, 2] */
static tn_node twiddles(tn_graph *graph, tn_node rows, tn_node columns, tn_node order, tn_dtype type) {
    tn_node powers = TN_EMIT(graph, multiply, tn_along_axis(graph, iota(graph, rows), 0, 2), iota(graph, columns));
    return roots_of_unity(graph, powers, order, type);
}

static tn_node directly(tn_graph *graph, tn_node x, tn_node bins) {
    tn_ctx *cx = graph->cx;
    tn_node signals = tn_dim(x, 0), n = tn_dim(x, 1), depth = tn_mul(cx, n, tn_dim(x, 2)), two = tn_int(cx, 2);
    tn_node matrix = twiddles(graph, n, bins, n, x->dtype);
    if (tn_dim(x, 2) == two)
        matrix = TN_EMIT(graph, concat, TN_LIST_OF(cx, matrix, times_i(graph, matrix)), tn_int(cx, 1));
    tn_node y = TN_EMIT(graph, matmul, TN_EMIT(graph, reshape, x, TN_LIST_OF(cx, signals, depth)),
                        TN_EMIT(graph, reshape, matrix, TN_LIST_OF(cx, depth, tn_mul(cx, bins, two))));
    return TN_EMIT(graph, reshape, y, TN_LIST_OF(cx, signals, bins, two));
}

/* The signals, seen as matrices of these extents, transposed. */
static tn_node transposed(tn_graph *graph, tn_node x, tn_node signals, tn_node rows, tn_node columns) {
    tn_node matrices =
        TN_EMIT(graph, reshape, x, TN_LIST_OF(graph->cx, signals, rows, columns, tn_dim(x, tn_rank(x) - 1)));
    return TN_EMIT(graph, permute_dims, matrices, TN_INTS(graph->cx, 0, 2, 1, 3));
}

static tn_node rows_as_signals(tn_graph *graph, tn_node x) {
    return TN_EMIT(graph, reshape, x,
                   TN_LIST_OF(graph->cx, tn_mul(graph->cx, tn_dim(x, 0), tn_dim(x, 1)), tn_dim(x, 2), tn_dim(x, 3)));
}

/* Cooley and Tukey's splitting, for a length that is the product of `factors`. */
static tn_node by_factors(tn_graph *graph, tn_node x, const tn_node *factors, int count) {
    tn_ctx *cx = graph->cx;
    tn_node signals = tn_dim(x, 0), n = tn_dim(x, 1), radix = factors[0], rest = tn_int(cx, 1), two = tn_int(cx, 2);
    if (count == 1) return directly(graph, x, n);
    for (int i = 1; i < count; i++) rest = tn_simplify(cx, tn_mul(cx, rest, factors[i]));
    tn_node y = directly(graph, rows_as_signals(graph, transposed(graph, x, signals, radix, rest)), radix);
    y = product(graph, transposed(graph, y, signals, rest, radix), twiddles(graph, radix, rest, n, x->dtype));
    y = by_factors(graph, rows_as_signals(graph, y), factors + 1, count - 1);
    return TN_EMIT(graph, reshape, transposed(graph, y, signals, radix, rest), TN_LIST_OF(cx, signals, n, two));
}

/* None if a factor would be too long. */
static tn_nodes short_factors(tn_ctx *cx, int64_t n) {
    tn_nodes factors = {0};
    while (n > MAX_DIRECT) {
        int64_t radix = tn_min64(MAX_RADIX, (int64_t)sqrt((double)n));
        while (n % radix) radix--;
        for (int64_t larger = 2; radix == 1 && larger <= MAX_DIRECT; larger++)
            if (n % larger == 0) radix = larger;
        if (radix == 1) return (tn_nodes){0};
        TN_PUSH(cx, factors, tn_int(cx, radix));
        n /= radix;
    }
    TN_PUSH(cx, factors, tn_int(cx, n));
    return factors;
}

/* The factors of a length of at least 2 n: a power of two, or a cube if n is known only at run time. */
static tn_nodes roomy_factors(tn_graph *graph, tn_node n) {
    tn_ctx *cx = graph->cx;
    if (n->kind == TN_INT) return short_factors(cx, (int64_t)exp2(ceil(log2(2 * (double)n->imm.i))));
    tn_node root = TN_MATH_OF(cx, POW, tn_times(cx, tn_cast(cx, TN_F64, n), 2), tn_number(cx, TN_F64, 1.0 / 3));
    tn_node side = tn_bind_size(graph, tn_plus(cx, tn_cast(cx, TN_I64, root), 1), "the length of a Fourier transform");
    tn_nodes factors = {0};
    for (int i = 0; i < 3; i++) TN_PUSH(cx, factors, side);
    return factors;
}

/* Bluestein's identity, 2 j k = j^2 + k^2 - (k - j)^2. It takes three transforms, so f64 keeps their errors apart. */
static tn_node by_convolution(tn_graph *graph, tn_node x, tn_node bins) {
    tn_ctx *cx = graph->cx;
    tn_node n = tn_dim(x, 1), m = tn_int(cx, 1), zero = tn_int(cx, 0);
    tn_nodes factors = roomy_factors(graph, n);
    TN_EACH (factor, factors) m = tn_simplify(cx, tn_mul(cx, m, *factor));
    tn_node positions = TN_EMIT(graph, expand_dims, iota(graph, m), TN_INTS(cx, 0));
    tn_node distances =
        TN_EMIT(graph, minimum, positions, TN_EMIT(graph, subtract, tn_scalar_tensor(cx, m), positions));
    tn_node chirp = roots_of_unity(graph, TN_EMIT(graph, square, distances), tn_times(cx, n, 2), TN_F64);
    tn_node padded =
        TN_EMIT(graph, pad, convert(graph, x, TN_F64), TN_LIST_OF(cx, zero, zero, zero, tn_sub(cx, m, n), zero, zero));
    tn_node spectrum = product(graph, by_factors(graph, product(graph, padded, chirp), factors.at, factors.count),
                               by_factors(graph, conjugate(graph, chirp), factors.at, factors.count));
    tn_node convolved = conjugate(graph, by_factors(graph, conjugate(graph, spectrum), factors.at, factors.count));
    tn_node y = TN_EMIT(graph, divide, product(graph, convolved, chirp), tn_scalar_tensor(cx, tn_cast(cx, TN_F64, m)));
    y = TN_EMIT(graph, pad, y, TN_LIST_OF(cx, zero, zero, zero, tn_sub(cx, bins, m), zero, zero));
    return convert(graph, y, x->dtype);
}

static tn_node expand_fft(tn_graph *graph, tn_node call) {
    tn_node x = call->at[0], n = tn_dim(x, 1), bins = call->at[1];
    tn_nodes factors = n->kind == TN_INT && bins->kind == TN_INT ? short_factors(graph->cx, n->imm.i) : (tn_nodes){0};
    if (!factors.count) return by_convolution(graph, x, bins);
    if (factors.count == 1) return directly(graph, x, bins);
    return part(graph, by_factors(graph, x, factors.at, factors.count), 1, 0, bins);
}

/* The first `bins` frequencies. */
const tn_op tn_op_fft = {
    .signature = "fft(data: float tensor, bins: int)",
    .infer = infer_fft,
    .expand = expand_fft,
};

/* frames */

static tn_node infer_frames(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], length = tn_require_extent(graph, call, call->at[1]), step = call->at[2];
    tn_require_rank(cx, call, x, 3, 3);
    tn_require(graph, tn_lt(cx, tn_int(cx, 0), step), "the step between frames must be positive");
    tn_require(graph, tn_le(cx, length, tn_dim(x, 1)), "a frame may not be longer than the signal");
    tn_node count = tn_plus(cx, tn_floor_div(cx, tn_sub(cx, tn_dim(x, 1), length), step), 1);
    return tn_result_type(cx, x->dtype, &(tn_shape){{tn_dim(x, 0), count, length, tn_dim(x, 2)}, 4});
}

static tn_node frames_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    return tn_load(cx, call->at[0],
                   (tn_node[]){index[0], tn_add(cx, tn_mul(cx, index[1], call->at[2]), index[2]), index[3]});
}

/* [signals, frames, length, parts] */
const tn_op tn_op_frames = {
    .signature = "frames(data: tensor, length: int, step: int)",
    .infer = infer_frames,
    .element = frames_at,
};
