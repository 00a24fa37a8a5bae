#include "import/onnx/attention.h"

#include <math.h>

static tn_node swap_heads_and_positions(tn_onnx_call *c, tn_node x) {
    return EMIT(permute_dims, x, TN_INTS(c->cx, BATCH, POSITION, HEAD, FEATURE));
}

tn_node tn_onnx_split_heads(tn_onnx_call *c, tn_node x, tn_node heads) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, x, 3, 3);
    tn_node features = tn_simplify(cx, tn_floor_div(cx, tn_dim(x, 2), heads));
    return swap_heads_and_positions(c, EMIT(reshape, x, TN_LIST_OF(cx, tn_dim(x, 0), tn_dim(x, 1), heads, features)));
}

tn_node tn_onnx_join_heads(tn_onnx_call *c, tn_node x) {
    tn_node hidden = tn_simplify(c->cx, tn_mul(c->cx, tn_dim(x, HEAD), tn_dim(x, FEATURE)));
    return EMIT(reshape, swap_heads_and_positions(c, x),
                TN_LIST_OF(c->cx, tn_dim(x, BATCH), tn_dim(x, POSITION), hidden));
}

tn_node tn_onnx_input_by_heads(tn_onnx_call *c, int position, const char *head_count) {
    tn_node x = tn_onnx_input(c, position);
    tn_onnx_check_rank(c, x, 3, 4);
    if (tn_rank(x) == 3) return tn_onnx_split_heads(c, x, tn_int(c->cx, tn_onnx_count(c, head_count)));
    tn_onnx_ignore(c, head_count);
    return x;
}

tn_node tn_onnx_like_first_input(tn_onnx_call *c, tn_node y) {
    return tn_rank(tn_onnx_input(c, 0)) == 4 ? y : tn_onnx_join_heads(c, y);
}

tn_node tn_onnx_past_keys(tn_onnx_call *c, int position) {
    tn_node keys = tn_onnx_optional_input(c, position), values = tn_onnx_optional_input(c, position + 1);
    if (!keys != !values) tn_fail(c->cx, "it must have both 'past_key' and 'past_value', or neither");
    if (!keys) return NULL;
    tn_onnx_check_rank(c, keys, 4, 4);
    tn_onnx_check_rank(c, values, 4, 4);
    return keys;
}

tn_node tn_onnx_after_past(tn_onnx_call *c, tn_node past, tn_node x) {
    return past ? EMIT(concat, TN_LIST_OF(c->cx, past, x), tn_int(c->cx, POSITION)) : x;
}

/* Keys or values, with each head repeated for the queries that share it. */
static tn_node share_heads(tn_onnx_call *c, tn_node x, tn_node query_heads) {
    tn_ctx *cx = c->cx;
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

/* NULL if all are. */
static tn_node visible_keys(tn_onnx_call *c, tn_onnx_sight sight, tn_node queries, tn_node keys) {
    tn_ctx *cx = c->cx;
    tn_node key = tn_onnx_iota(c, keys), visible = sight.lengths ? EMIT(less, key, sight.lengths) : NULL;
    tn_node query = EMIT(add, tn_along_axis(c->graph, tn_onnx_iota(c, queries), POSITION, 4), sight.offset);
    tn_node ahead = EMIT(subtract, key, query);
    if (sight.right >= 0)
        visible = both(c, visible, EMIT(less_equal, ahead, tn_scalar_tensor(cx, tn_int(cx, sight.right))));
    if (sight.left >= 0)
        visible = both(c, visible, EMIT(greater_equal, ahead, tn_scalar_tensor(cx, tn_int(cx, -sight.left))));
    return visible;
}

static tn_node hide_unless(tn_onnx_call *c, tn_node visible, tn_node bias) {
    return EMIT(where, visible, bias, tn_number_like(c->cx, bias, -INFINITY));
}

tn_node tn_onnx_mask_bias(tn_onnx_call *c, tn_node mask, tn_node query, tn_node key) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, mask, 1, 4);
    tn_node bias = tn_is_bool(mask->dtype) ? hide_unless(c, mask, tn_number_like(cx, query, 0))
                                           : tn_onnx_cast(c, mask, query->dtype);
    int last = tn_rank(bias) - 1;
    tn_require(c->graph, tn_le(cx, tn_dim(bias, last), tn_dim(key, POSITION)),
               "its mask may not be longer than its keys");
    return tn_onnx_lengthen(c, bias, last, tn_dim(key, POSITION), -INFINITY);
}

static tn_node zero_blind_rows(tn_onnx_call *c, tn_node x, tn_node bias) {
    tn_node best = EMIT(max, bias, TN_INTS(c->cx, -1), tn_bool(c->cx, true));
    return EMIT(where, EMIT(equal, best, tn_number_like(c->cx, bias, -INFINITY)), tn_number_like(c->cx, x, 0), x);
}

static tn_node scaled_scores(tn_onnx_call *c, tn_node query, tn_node key, tn_node scale) {
    tn_ctx *cx = c->cx;
    tn_node scores = EMIT(matmul, query, EMIT(permute_dims, key, TN_INTS(cx, BATCH, HEAD, FEATURE, POSITION)));
    if (!scale) scale = EMIT(rsqrt, tn_onnx_cast(c, tn_scalar_tensor(cx, tn_dim(query, FEATURE)), query->dtype));
    return EMIT(multiply, scores, scale);
}

static tn_node soft_cap(tn_onnx_call *c, tn_node scores, double cap) {
    return cap == 0 ? scores
                    : tn_onnx_scale(c, EMIT(tanh, EMIT(divide, scores, tn_number_like(c->cx, scores, cap))), cap);
}

tn_onnx_attention_stages tn_onnx_attend(tn_onnx_call *c, tn_onnx_attention_form form) {
    tn_node heads = tn_dim(form.query, HEAD), key = share_heads(c, form.key, heads);
    tn_node value = share_heads(c, form.value, heads), bias = form.bias;
    tn_onnx_attention_stages stages = {.scores = scaled_scores(c, form.query, key, form.scale)};
    tn_dtype type = stages.scores->dtype;
    stages.capped = soft_cap(c, stages.scores, form.softcap);

    tn_node visible = visible_keys(c, form.sight, tn_dim(form.query, POSITION), tn_dim(key, POSITION));
    if (visible) bias = hide_unless(c, visible, bias ? bias : tn_number_like(c->cx, stages.scores, 0));
    stages.biased = bias ? EMIT(add, stages.capped, bias) : stages.capped;
    tn_node precise = tn_onnx_cast(c, stages.biased, form.precision ? *form.precision : type);
    stages.weights = tn_onnx_cast(c, EMIT(softmax, precise), type);
    stages.result = EMIT(matmul, stages.weights, tn_onnx_cast(c, value, type));
    if (bias && form.zeroes_blind_rows) {
        stages.weights = zero_blind_rows(c, stages.weights, bias);
        stages.result = zero_blind_rows(c, stages.result, bias);
    }
    return stages;
}

tn_node tn_onnx_rotate(tn_onnx_call *c, tn_node x, tn_node cos, tn_node sin, tn_node width, bool interleaved) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, cos, 3, 3);
    tn_onnx_check_rank(c, sin, 3, 3);
    tn_node half = tn_dim(cos, 2), two = tn_int(cx, 2);
    tn_require(c->graph, tn_eq(cx, tn_add(cx, half, half), width),
               "its caches must hold one angle per pair of rotated features");

    /* The two members of each pair are put on an axis of their own. */
    tn_node rotated = tn_onnx_slice(c, x, FEATURE, tn_int(cx, 0), width);
    tn_node pairs = EMIT(reshape, rotated,
                         TN_LIST_OF(cx, tn_dim(x, BATCH), tn_dim(x, HEAD), tn_dim(x, POSITION),
                                    interleaved ? half : two, interleaved ? two : half));
    int member = interleaved ? FEATURE + 1 : FEATURE;
    tn_node real = tn_onnx_slice(c, pairs, member, tn_int(cx, 0), tn_int(cx, 1));
    tn_node imaginary = tn_onnx_slice(c, pairs, member, tn_int(cx, 1), two);
    tn_node turned = EMIT(concat, TN_LIST_OF(cx, EMIT(negative, imaginary), real), tn_int(cx, member));
    tn_node straight = EMIT(multiply, pairs, EMIT(expand_dims, cos, TN_INTS(cx, HEAD, member)));
    tn_node y = EMIT(add, straight, EMIT(multiply, turned, EMIT(expand_dims, sin, TN_INTS(cx, HEAD, member))));
    y = EMIT(reshape, y, tn_shape_of(cx, rotated));
    if (width == tn_dim(x, FEATURE)) return y;
    return EMIT(concat, TN_LIST_OF(cx, y, tn_onnx_slice(c, x, FEATURE, width, tn_dim(x, FEATURE))),
                tn_int(cx, FEATURE));
}
