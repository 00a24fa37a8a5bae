/* Attention and rotary embeddings, as the products and softmax that they stand for. */
#include <math.h>

#include "import/onnx/converter.h"

/* Axes of a tensor whose heads are apart. */
enum { BATCH, HEAD, POSITION, FEATURE };

static tn_node swap_heads_and_positions(tn_onnx_call *c, tn_node x) {
    return EMIT(permute_dims, x, TN_INTS(c->cx, BATCH, POSITION, HEAD, FEATURE));
}

/* An input of rank 3 has its heads side by side on its last axis. */
static tn_node input_by_heads(tn_onnx_call *c, int position, const char *head_count) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, position);
    tn_onnx_check_rank(c, x, 3, 4);
    if (tn_rank(x) == 4) {
        tn_onnx_ignore(c, head_count);
        return x;
    }
    tn_node heads = tn_int(cx, tn_onnx_count(c, head_count));
    tn_node features = tn_simplify(cx, tn_floor_div(cx, tn_dim(x, 2), heads));
    return swap_heads_and_positions(c, EMIT(reshape, x, TN_LIST_OF(cx, tn_dim(x, 0), tn_dim(x, 1), heads, features)));
}

static tn_node like_first_input(tn_onnx_call *c, tn_node y) {
    if (tn_rank(tn_onnx_input(c, 0)) == 4) return y;
    tn_node hidden = tn_simplify(c->cx, tn_mul(c->cx, tn_dim(y, HEAD), tn_dim(y, FEATURE)));
    return EMIT(reshape, swap_heads_and_positions(c, y),
                TN_LIST_OF(c->cx, tn_dim(y, BATCH), tn_dim(y, POSITION), hidden));
}

/* Keys or values: the past joined with the new, then each head repeated for the queries that share it. */
static tn_node read_memory(tn_onnx_call *c, int position, int past_position, tn_node query_heads) {
    tn_ctx *cx = c->cx;
    tn_node x = input_by_heads(c, position, "kv_num_heads"), past = tn_onnx_optional_input(c, past_position);
    if (past) x = EMIT(concat, TN_LIST_OF(cx, past, x), tn_int(cx, POSITION));
    tn_onnx_yield(c, position, x);
    if (tn_dim(x, HEAD) == query_heads) return x;
    tn_require(c->graph, tn_lt(cx, tn_int(cx, 0), tn_dim(x, HEAD)), "keys and values must have at least one head");
    tn_node one = tn_int(cx, 1), sharing = tn_simplify(cx, tn_floor_div(cx, query_heads, tn_dim(x, HEAD)));
    tn_node repeated = EMIT(broadcast_to, EMIT(expand_dims, x, TN_INTS(cx, 2)), TN_LIST_OF(cx, sharing, one, one));
    return EMIT(reshape, repeated,
                TN_LIST_OF(cx, tn_dim(x, BATCH), query_heads, tn_dim(x, POSITION), tn_dim(x, FEATURE)));
}

static tn_node both(tn_onnx_call *c, tn_node earlier, tn_node condition) {
    return earlier ? EMIT(logical_and, earlier, condition) : condition;
}

/* Which keys each query may see by their positions alone; NULL for all. */
static tn_node visible_keys(tn_onnx_call *c, tn_node queries, tn_node keys) {
    tn_ctx *cx = c->cx;
    tn_node past = tn_onnx_optional_input(c, 4), lengths = c->opset >= 24 ? tn_onnx_optional_input(c, 6) : NULL;
    if (past && lengths) tn_fail(cx, "it has both 'past_key' and 'nonpad_kv_seqlen'");
    int64_t left = c->opset >= 25 ? tn_onnx_int(c, "left_window_size", -1) : -1;
    int64_t right = c->opset >= 25 ? tn_onnx_int(c, "right_window_size", -1) : -1;
    if (tn_onnx_flag(c, "is_causal", false)) right = 0;

    tn_node key = tn_onnx_iota(c, keys), visible = NULL;
    tn_node offset = tn_scalar_tensor(cx, past ? tn_dim(past, POSITION) : tn_int(cx, 0));
    if (lengths) {
        lengths = tn_along_axis(c->graph, lengths, BATCH, 4);
        visible = EMIT(less, key, lengths);
        offset = EMIT(subtract, lengths, tn_scalar_tensor(cx, queries));
    }
    tn_node ahead =
        EMIT(subtract, key, EMIT(add, tn_along_axis(c->graph, tn_onnx_iota(c, queries), POSITION, 4), offset));
    if (right >= 0) visible = both(c, visible, EMIT(less_equal, ahead, tn_scalar_tensor(cx, tn_int(cx, right))));
    if (left >= 0) visible = both(c, visible, EMIT(greater_equal, ahead, tn_scalar_tensor(cx, tn_int(cx, -left))));
    return visible;
}

static tn_node hide_unless(tn_onnx_call *c, tn_node visible, tn_node bias) {
    return EMIT(where, visible, bias, tn_number_like(c->cx, bias, -INFINITY));
}

/* A mask shorter than the keys hides the rest. */
static tn_node mask_bias(tn_onnx_call *c, tn_node mask, tn_node scores) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, mask, 1, 4);
    tn_node bias = tn_is_bool(mask->dtype) ? hide_unless(c, mask, tn_number_like(c->cx, scores, 0))
                                           : tn_onnx_cast(c, mask, scores->dtype);
    int rank = tn_rank(bias);
    tn_node missing = tn_simplify(cx, tn_sub(cx, tn_dim(scores, 3), tn_dim(bias, rank - 1))), widths[8];
    if (tn_is_int(missing, 0)) return bias;
    tn_require(c->graph, tn_le(cx, tn_int(cx, 0), missing), "its mask may not be longer than its keys");
    for (int i = 0; i < 2 * rank; i++) widths[i] = i == 2 * rank - 1 ? missing : tn_int(cx, 0);
    return EMIT(pad, bias, tn_list(cx, widths, 2 * rank), NULL, tn_number_like(c->cx, bias, -INFINITY));
}

/* What is added to the scores, or NULL. */
static tn_node attention_bias(tn_onnx_call *c, tn_node scores) {
    tn_node mask = tn_onnx_optional_input(c, 3), bias = mask ? mask_bias(c, mask, scores) : NULL;
    tn_node visible = visible_keys(c, tn_dim(scores, 2), tn_dim(scores, 3));
    return visible ? hide_unless(c, visible, bias ? bias : tn_number_like(c->cx, scores, 0)) : bias;
}

/* A query that sees no key gives zeros, where softmax alone would give NaN. */
static tn_node zero_blind_rows(tn_onnx_call *c, tn_node x, tn_node bias) {
    if (!bias) return x;
    tn_node best = EMIT(max, bias, TN_INTS(c->cx, -1), tn_bool(c->cx, true));
    return EMIT(where, EMIT(equal, best, tn_number_like(c->cx, bias, -INFINITY)), tn_number_like(c->cx, x, 0), x);
}

static tn_node scaled_scores(tn_onnx_call *c, tn_node query, tn_node key) {
    tn_ctx *cx = c->cx;
    tn_node scores = EMIT(matmul, query, EMIT(permute_dims, key, TN_INTS(cx, BATCH, HEAD, FEATURE, POSITION)));
    if (tn_onnx_has(c, "scale")) return tn_onnx_scale(c, scores, tn_onnx_float(c, "scale", 1));
    tn_node features = tn_onnx_cast(c, tn_scalar_tensor(cx, tn_dim(query, FEATURE)), query->dtype);
    return EMIT(multiply, scores, EMIT(rsqrt, features));
}

static tn_node soft_cap(tn_onnx_call *c, tn_node scores) {
    double cap = tn_onnx_float(c, "softcap", 0);
    return cap == 0 ? scores
                    : tn_onnx_scale(c, EMIT(tanh, EMIT(divide, scores, tn_number_like(c->cx, scores, cap))), cap);
}

static tn_node attention_weights(tn_onnx_call *c, tn_node scores) {
    tn_dtype precision = scores->dtype;
    if (tn_onnx_has(c, "softmax_precision"))
        precision = tn_onnx_element_type(c->cx, tn_onnx_int(c, "softmax_precision", 0));
    return tn_onnx_cast(c, EMIT(softmax, tn_onnx_cast(c, scores, precision)), scores->dtype);
}

static tn_node convert_attention(tn_onnx_call *c) {
    tn_node query = input_by_heads(c, 0, "q_num_heads");
    if (!tn_onnx_optional_input(c, 4) != !tn_onnx_optional_input(c, 5))
        tn_fail(c->cx, "it must have both 'past_key' and 'past_value', or neither");
    tn_node key = read_memory(c, 1, 4, tn_dim(query, HEAD)), value = read_memory(c, 2, 5, tn_dim(query, HEAD));
    tn_node scores = scaled_scores(c, query, key), capped = soft_cap(c, scores), bias = attention_bias(c, scores);
    tn_node biased = bias ? EMIT(add, capped, bias) : capped, weights = attention_weights(c, biased);

    int64_t shown = tn_onnx_int(c, "qk_matmul_output_mode", 0);
    if (shown < 0 || shown > 3)
        tn_fail(c->cx, "its 'qk_matmul_output_mode' is %lld, and must be from 0 to 3", (long long)shown);
    tn_node stages[] = {scores, capped, biased, zero_blind_rows(c, weights, bias)};
    tn_onnx_yield(c, 3, stages[shown]);
    tn_node mixed = EMIT(matmul, weights, tn_onnx_cast(c, value, weights->dtype));
    return like_first_input(c, zero_blind_rows(c, mixed, bias));
}

/* Cosines or sines, by batch, a single head, position and angle. */
static tn_node rotation_table(tn_onnx_call *c, int position) {
    tn_node table = tn_onnx_input(c, position), ids = tn_onnx_optional_input(c, 3);
    if (ids) table = EMIT(take, table, ids);
    tn_onnx_check_rank(c, table, 3, 3);
    return EMIT(expand_dims, table, TN_INTS(c->cx, HEAD));
}

static tn_node convert_rotary_embedding(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = input_by_heads(c, 0, "num_heads"), cos = rotation_table(c, 1), sin = rotation_table(c, 2);
    int64_t partial = tn_onnx_int(c, "rotary_embedding_dim", 0);
    tn_node width = partial ? tn_int(cx, partial) : tn_dim(x, FEATURE), half = tn_dim(cos, FEATURE);
    tn_require(c->graph, tn_eq(cx, tn_add(cx, half, half), width),
               "its caches must hold one angle per pair of rotated features");

    /* The two members of each pair are put on an axis of their own. */
    bool interleaved = tn_onnx_flag(c, "interleaved", false);
    tn_node rotated = tn_onnx_slice(c, x, FEATURE, tn_int(cx, 0), width), two = tn_int(cx, 2);
    tn_node pairs = EMIT(reshape, rotated,
                         TN_LIST_OF(cx, tn_dim(x, BATCH), tn_dim(x, HEAD), tn_dim(x, POSITION),
                                    interleaved ? half : two, interleaved ? two : half));
    int member = interleaved ? FEATURE + 1 : FEATURE;
    tn_node real = tn_onnx_slice(c, pairs, member, tn_int(cx, 0), tn_int(cx, 1));
    tn_node imaginary = tn_onnx_slice(c, pairs, member, tn_int(cx, 1), two);
    tn_node turned = EMIT(concat, TN_LIST_OF(cx, EMIT(negative, imaginary), real), tn_int(cx, member));
    tn_node straight = EMIT(multiply, pairs, EMIT(expand_dims, cos, TN_INTS(cx, member)));
    tn_node y = EMIT(add, straight, EMIT(multiply, turned, EMIT(expand_dims, sin, TN_INTS(cx, member))));
    y = EMIT(reshape, y, tn_shape_of(cx, rotated));
    if (width != tn_dim(x, FEATURE))
        y = EMIT(concat, TN_LIST_OF(cx, y, tn_onnx_slice(c, x, FEATURE, width, tn_dim(x, FEATURE))),
                 tn_int(cx, FEATURE));
    return like_first_input(c, y);
}

const tn_onnx_operator tn_onnx_attention[] = {
    {"Attention", 23, convert_attention, NULL},
    {"RotaryEmbedding", 23, convert_rotary_embedding, NULL},
    {0},
};
