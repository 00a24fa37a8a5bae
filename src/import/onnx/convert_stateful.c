/* The layers that stand in for attention, and carry a state of fixed size from one chunk of tokens to the next. */
#include "import/onnx/control.h"

static tn_node state_or_zeros(tn_onnx_call *c, int position, const tn_node *extents, int rank) {
    tn_node given = tn_onnx_shaped_input(c, position, "past_state", extents, rank);
    return given ? given : tn_onnx_zeros(c, tn_onnx_input(c, 0)->dtype, tn_list(c->cx, extents, rank));
}

static tn_node convert_causal_conv(tn_onnx_call *c) {
    enum { INPUT, WEIGHT, BIAS, PAST_STATE };
    tn_ctx *cx = c->cx;
    for (int position = INPUT; position <= WEIGHT; position++) tn_onnx_check_rank(c, tn_onnx_input(c, position), 3, 3);
    tn_node x = tn_onnx_input(c, INPUT), channels = tn_dim(x, 1), length = tn_dim(x, 2), one = tn_int(cx, 1);
    tn_node taps = tn_dim(tn_onnx_input(c, WEIGHT), 2);
    tn_node weight = tn_onnx_shaped_input(c, WEIGHT, "weight", TN_NODES_OF(channels, one, taps));
    tn_node bias = tn_onnx_shaped_input(c, BIAS, "bias", &channels, 1);
    tn_node dilation = c->opset >= 29 && tn_onnx_has(c, "dilation") ? tn_int(cx, tn_onnx_count(c, "dilation")) : one;
    tn_require(c->graph, tn_le(cx, one, taps), "its 'weight' must have at least one tap");
    tn_node history = tn_simplify(cx, tn_mul(cx, tn_sub(cx, taps, one), dilation));
    tn_node past = state_or_zeros(c, PAST_STATE, TN_NODES_OF(tn_dim(x, 0), channels, history));
    tn_node samples = EMIT(concat, TN_LIST_OF(cx, past, x), tn_int(cx, 2));
    tn_onnx_yield(c, 1, tn_onnx_slice(c, samples, 2, length, tn_dim(samples, 2)));

    tn_node y =
        EMIT(conv1d, samples, weight, NULL, NULL, TN_LIST_OF(cx, dilation), tn_dim(tn_onnx_input(c, WEIGHT), 0));
    if (bias) y = EMIT(add, y, tn_along_axis(c->graph, bias, 1, 3));
    return TN_ONNX_CHOICE(c, "activation", "none", "silu", "swish") ? EMIT(silu, y) : y;
}

/* LinearAttention */

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };
enum { TOKEN_AXIS = 1, HEAD_AXIS = 2 };

/* Each is [batch, tokens, heads of the state, rows, columns], or broadcasts to that. */
typedef struct {
    tn_node queries;      /* a row for each query head that reads this head of the state */
    tn_node keys, values; /* one row */
    tn_node decay, beta;  /* one column, or NULL */
} tokens;

static void attend_to_token(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    const tokens *all = state;
    tn_node memory = step->carried.at[0];
    tn_node key = tn_onnx_scanned(c, all->keys, TOKEN_AXIS, step->index);
    tn_node update = tn_onnx_scanned(c, all->values, TOKEN_AXIS, step->index);
    if (all->decay) memory = EMIT(multiply, memory, EMIT(exp, tn_onnx_scanned(c, all->decay, TOKEN_AXIS, step->index)));
    if (all->beta) {
        tn_node error = EMIT(subtract, update, EMIT(matmul, key, memory));
        update = EMIT(multiply, error, tn_onnx_scanned(c, all->beta, TOKEN_AXIS, step->index));
    }
    memory = EMIT(add, memory, EMIT(multiply, tn_onnx_move_axis(c, key, 3, 2), update));
    step->carried.at[0] = memory;
    tn_node output = EMIT(matmul, tn_onnx_scanned(c, all->queries, TOKEN_AXIS, step->index), memory);
    TN_PUSH(c->cx, step->gathered, output);
    if (tn_onnx_wants(c, 2)) TN_PUSH(c->cx, step->gathered, memory);
}

static tn_node width_of(tn_onnx_call *c, int position, tn_node heads) {
    tn_node x = tn_onnx_input(c, position);
    tn_onnx_check_rank(c, x, 3, 3);
    return tn_simplify(c->cx, tn_floor_div(c->cx, tn_dim(x, 2), heads));
}

/* An input whose last axis packs a matrix for each head. */
static tn_node by_heads(tn_onnx_call *c, int position, tn_node heads, tn_node rows, tn_node columns) {
    static const char *const names[] = {"query", "key", "value", "past_state", "decay", "beta"};
    tn_ctx *cx = c->cx;
    tn_node query = tn_onnx_input(c, QUERY), batch = tn_dim(query, 0), length = tn_dim(query, TOKEN_AXIS);
    tn_node packed = tn_mul(cx, heads, tn_mul(cx, rows, columns));
    return EMIT(reshape, tn_onnx_shaped_input(c, position, names[position], TN_NODES_OF(batch, length, packed)),
                TN_LIST_OF(cx, batch, length, heads, rows, columns));
}

static tn_node repeat_heads(tn_onnx_call *c, tn_node x, int64_t times) {
    if (times == 1) return x;
    tn_node count = tn_int(c->cx, times), heads = tn_onnx_iota(c, tn_mul(c->cx, tn_dim(x, HEAD_AXIS), count));
    return EMIT(take, x, EMIT(floor_divide, heads, tn_scalar_tensor(c->cx, count)), tn_int(c->cx, HEAD_AXIS));
}

static void read_gates(tn_onnx_call *c, tokens *all, tn_node heads, tn_node key_width) {
    enum { GATED_DELTA, LINEAR, GATED, DELTA };
    tn_ctx *cx = c->cx;
    tn_node one = tn_int(cx, 1);
    int rule = TN_ONNX_CHOICE(c, "update_rule", "gated_delta", "linear", "gated", "delta");
    if (rule == GATED_DELTA || rule == GATED) {
        tn_node rows = width_of(c, DECAY, heads);
        tn_require(c->graph, tn_or(cx, tn_eq(cx, rows, one), tn_eq(cx, rows, key_width)),
                   "its 'decay' must have a value for each head, or for each element of a head's key");
        all->decay = by_heads(c, DECAY, heads, rows, one);
    }
    if (rule == GATED_DELTA || rule == DELTA) {
        tn_node rates = width_of(c, BETA, one);
        tn_require(c->graph, tn_or(cx, tn_eq(cx, rates, one), tn_eq(cx, rates, heads)),
                   "its 'beta' must have one value, or one for each head");
        all->beta = by_heads(c, BETA, rates, one, one);
    }
}

static tokens read_tokens(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    int64_t query_heads = tn_onnx_count(c, "q_num_heads"), key_heads = tn_onnx_count(c, "kv_num_heads");
    int64_t heads = c->opset >= 29 && tn_onnx_int(c, "v_num_heads", 0) ? tn_onnx_count(c, "v_num_heads") : key_heads;
    if (query_heads % key_heads || heads % key_heads || (query_heads > key_heads && heads > key_heads))
        tn_fail(cx, "its 'q_num_heads' and 'v_num_heads' must be multiples of 'kv_num_heads', and one must equal it");
    tn_node one = tn_int(cx, 1), compact = tn_int(cx, key_heads), width = width_of(c, KEY, compact);
    tn_node queries = by_heads(c, QUERY, compact, tn_int(cx, query_heads / key_heads), width);
    tokens all = {.queries = repeat_heads(c, queries, heads / key_heads)};
    all.keys = repeat_heads(c, by_heads(c, KEY, compact, one, width), heads / key_heads);
    all.values = by_heads(c, VALUE, tn_int(cx, heads), one, width_of(c, VALUE, tn_int(cx, heads)));
    read_gates(c, &all, tn_int(cx, heads), width);
    return all;
}

static tn_node convert_linear_attention(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, tn_onnx_input(c, QUERY), 3, 3);
    tn_onnx_ignore(c, "chunk_size");
    tokens all = read_tokens(c);
    tn_node batch = tn_dim(all.keys, 0), length = tn_dim(all.keys, TOKEN_AXIS), heads = tn_dim(all.keys, HEAD_AXIS);
    tn_node key_width = tn_dim(all.keys, 4), value_width = tn_dim(all.values, 4);
    tn_onnx_loop loop = {.limit = length, .body = attend_to_token, .state = &all};
    TN_PUSH(cx, loop.initial, state_or_zeros(c, PAST_STATE, TN_NODES_OF(batch, heads, key_width, value_width)));
    tn_nodes results = tn_onnx_repeat(c, &loop);
    tn_onnx_yield(c, 1, results.at[0]);
    if (tn_onnx_wants(c, 2)) tn_onnx_yield(c, 2, tn_onnx_move_axis(c, results.at[2], 0, TOKEN_AXIS));

    tn_node packed = tn_mul(cx, tn_mul(cx, heads, tn_dim(all.queries, 3)), value_width);
    tn_node y =
        EMIT(reshape, tn_onnx_move_axis(c, results.at[1], 0, TOKEN_AXIS), TN_LIST_OF(cx, batch, length, packed));
    double scale = tn_onnx_float(c, "scale", 0);
    if (scale) return tn_onnx_scale(c, y, scale);
    return EMIT(divide, y, EMIT(sqrt, tn_scalar_tensor(cx, tn_cast(cx, y->dtype, key_width))));
}

const tn_onnx_operator tn_onnx_stateful[] = {
    {"CausalConvWithState", 27, convert_causal_conv, NULL},
    {"LinearAttention", 27, convert_linear_attention, NULL},
    {0},
};
