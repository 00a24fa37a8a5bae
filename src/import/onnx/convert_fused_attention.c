/* ONNX Runtime's attention operators and its RotaryEmbedding. */
#include "import/onnx/attention.h"

enum { QUERY, KEY, VALUE, PARTS };

/* For an attribute that turns on what is not implemented, and that exporters also write when it is off. */
static void require_off(tn_onnx_call *c, const char *name) {
    int64_t value = tn_onnx_int(c, name, 0);
    if (value > 0) tn_fail(c->cx, "%s=%lld is not supported", name, (long long)value);
}

static tn_node head_count(tn_onnx_call *c, const char *name) { return tn_int(c->cx, tn_onnx_count(c, name)); }

/* A scale of 0 stands for the default. */
static tn_node read_scale(tn_onnx_call *c, tn_node query) {
    double scale = tn_onnx_float(c, "scale", 0);
    return scale == 0 ? NULL : tn_number_like(c->cx, query, scale);
}

static tn_node integer_input(tn_onnx_call *c, int position) {
    tn_node x = tn_onnx_input(c, position);
    if (!tn_is_integer(x->dtype))
        tn_fail(c->cx, "input %d must hold integers, not %s", position, tn_dtype_name(c->cx, x->dtype));
    return tn_onnx_cast(c, x, TN_I64);
}

/* Cuts the last axis into the queries', keys' and values' shares. */
static void unpack(tn_onnx_call *c, tn_node packed, tn_node widths, tn_node parts[PARTS]) {
    tn_ctx *cx = c->cx;
    int last = tn_rank(packed) - 1;
    tn_node begin = tn_int(cx, 0);
    for (int i = 0; i < PARTS; i++) {
        tn_node end = tn_simplify(cx, tn_add(cx, begin, widths->at[i]));
        parts[i] = tn_onnx_slice(c, packed, last, begin, end);
        begin = end;
    }
    tn_require(c->graph, tn_eq(cx, begin, tn_dim(packed, last)),
               "the hidden sizes of its queries, keys and values must add up to the packed size");
}

/* Attention and MultiHeadAttention */

/* A vector holds where each member of the batch ends, and then perhaps where each starts. */
static tn_node within_bounds(tn_onnx_call *c, tn_node bounds, tn_node key) {
    tn_ctx *cx = c->cx;
    tn_node batch = tn_dim(key, BATCH), count = tn_dim(bounds, 0), twice = tn_simplify(cx, tn_add(cx, batch, batch));
    tn_require(c->graph, tn_or(cx, tn_eq(cx, count, batch), tn_eq(cx, count, twice)),
               "a mask of rank 1 is supported with one or two numbers for each member of the batch");
    bounds = tn_onnx_lengthen(c, bounds, 0, twice, 0);
    tn_node ends = tn_along_axis(c->graph, tn_onnx_slice(c, bounds, 0, tn_int(cx, 0), batch), BATCH, 4);
    tn_node starts = tn_along_axis(c->graph, tn_onnx_slice(c, bounds, 0, batch, twice), BATCH, 4);
    tn_node position = tn_onnx_iota(c, tn_dim(key, POSITION)), started = EMIT(less_equal, starts, position);
    return EMIT(logical_and, started, EMIT(less, position, ends));
}

/* Masked keys are only made unlikely, so a query that has no others still attends to them. */
static tn_node padding_bias(tn_onnx_call *c, int position, tn_node key) {
    tn_ctx *cx = c->cx;
    tn_node penalty = tn_number_like(cx, key, tn_onnx_float(c, "mask_filter_value", -10000));
    if (!tn_onnx_optional_input(c, position)) return NULL;
    tn_node mask = integer_input(c, position);
    tn_onnx_check_rank(c, mask, 1, 3);
    if (tn_rank(mask) == 1) return EMIT(where, within_bounds(c, mask, key), tn_number_like(cx, key, 0), penalty);
    mask = EMIT(expand_dims, mask, tn_rank(mask) == 2 ? TN_INTS(cx, HEAD, POSITION) : TN_INTS(cx, HEAD));
    return EMIT(where, EMIT(greater, mask, tn_number_like(cx, mask, 0)), tn_number_like(cx, key, 0), penalty);
}

/* `parts` have their heads apart, and the keys and values include the past. Both operators' bias is input 5. */
static tn_node attend_with_mask(tn_onnx_call *c, const tn_node parts[PARTS], int mask_position) {
    tn_ctx *cx = c->cx;
    tn_onnx_attention_form form = {.query = parts[QUERY], .key = parts[KEY], .value = parts[VALUE]};
    form.scale = read_scale(c, form.query);
    form.bias = padding_bias(c, mask_position, form.key);
    tn_node bias = tn_onnx_optional_input(c, 5);
    if (bias) {
        tn_onnx_check_rank(c, bias, 4, 4);
        form.bias = form.bias ? EMIT(add, bias, form.bias) : bias;
    }
    tn_node earlier = tn_simplify(cx, tn_sub(cx, tn_dim(form.key, POSITION), tn_dim(form.query, POSITION)));
    form.sight = (tn_onnx_sight){.offset = tn_scalar_tensor(cx, earlier),
                                 .left = -1,
                                 .right = tn_onnx_flag(c, "unidirectional", false) ? 0 : -1};
    return tn_onnx_join_heads(c, tn_onnx_attend(c, form).result);
}

static tn_node packed_widths(tn_onnx_call *c, tn_node weights) {
    tn_ctx *cx = c->cx;
    tn_node widths = tn_onnx_ints(c, "qkv_hidden_sizes");
    tn_node third = tn_simplify(cx, tn_floor_div(cx, tn_dim(weights, 1), tn_int(cx, PARTS)));
    if (!widths) return TN_LIST_OF(cx, third, third, third);
    tn_onnx_check_length(c, widths, "qkv_hidden_sizes", PARTS);
    TN_EACH (width, *widths)
        if ((*width)->imm.i < 1 || (*width)->imm.i > INT32_MAX)
            tn_fail(cx, "each of its 'qkv_hidden_sizes' must be from 1 to %d", INT32_MAX);
    return widths;
}

/* Its past and present stack the keys on the values. */
static tn_node convert_attention(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    require_off(c, "do_rotary");
    require_off(c, "past_present_share_buffer");
    tn_onnx_ignore(c, "rotary_embedding_dim");
    tn_node x = tn_onnx_input(c, 0), weights = tn_onnx_input(c, 1), bias = tn_onnx_optional_input(c, 2);
    tn_onnx_check_rank(c, weights, 2, 2);
    tn_node widths = packed_widths(c, weights), packed = EMIT(matmul, x, weights), parts[PARTS];
    unpack(c, bias ? EMIT(add, packed, bias) : packed, widths, parts);
    for (int i = 0; i < PARTS; i++) parts[i] = tn_onnx_split_heads(c, parts[i], head_count(c, "num_heads"));

    tn_node past = tn_onnx_optional_input(c, 4), stacked[PARTS];
    if (past) {
        tn_onnx_check_rank(c, past, 5, 5);
        tn_require(c->graph, tn_eq(cx, tn_dim(past, 0), tn_int(cx, 2)), "the first extent of its 'past' must be 2");
    }
    for (int i = KEY; i <= VALUE; i++) {
        if (past)
            parts[i] = tn_onnx_after_past(c, EMIT(take, past, tn_scalar_tensor(cx, tn_int(cx, i - KEY))), parts[i]);
        stacked[i] = EMIT(expand_dims, parts[i], TN_INTS(cx, 0));
    }
    if (tn_onnx_wants(c, 1)) tn_onnx_yield(c, 1, EMIT(concat, TN_LIST_OF(cx, stacked[KEY], stacked[VALUE])));
    return attend_with_mask(c, parts, 3);
}

/* Keys and values of rank 4 were kept from an earlier run, and have had their bias. */
static void add_projection_bias(tn_onnx_call *c, tn_node bias, tn_node parts[PARTS]) {
    tn_ctx *cx = c->cx;
    tn_onnx_check_rank(c, bias, 1, 1);
    tn_node widths[PARTS], biases[PARTS];
    for (int i = 0; i < PARTS; i++)
        widths[i] = tn_rank(parts[i]) == 3 ? tn_dim(parts[i], 2)
                                           : tn_mul(cx, tn_dim(parts[i], HEAD), tn_dim(parts[i], FEATURE));
    unpack(c, bias, tn_list(cx, widths, PARTS), biases);
    for (int i = 0; i < PARTS; i++)
        if (tn_rank(parts[i]) == 3) parts[i] = EMIT(add, parts[i], biases[i]);
}

static tn_node convert_multi_head_attention(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    if (!tn_onnx_optional_input(c, VALUE)) tn_fail(cx, "packed keys and values are not supported");
    tn_node parts[PARTS], bias = tn_onnx_optional_input(c, 3);
    for (int i = 0; i < PARTS; i++) {
        parts[i] = tn_onnx_input(c, i);
        tn_onnx_check_rank(c, parts[i], 3, i == QUERY ? 3 : 4);
    }
    if (bias) add_projection_bias(c, bias, parts);
    for (int i = 0; i < PARTS; i++)
        if (tn_rank(parts[i]) == 3) parts[i] = tn_onnx_split_heads(c, parts[i], head_count(c, "num_heads"));
    if (tn_onnx_flag(c, "unidirectional", false))
        tn_require(c->graph, tn_eq(cx, tn_dim(parts[QUERY], POSITION), tn_dim(parts[KEY], POSITION)),
                   "unidirectional=1 is supported only with as many new keys as queries");
    tn_node past[PARTS] = {[KEY] = tn_onnx_past_keys(c, 6), [VALUE] = tn_onnx_optional_input(c, 7)};
    for (int i = KEY; i <= VALUE; i++) {
        parts[i] = tn_onnx_after_past(c, past[i], parts[i]);
        tn_onnx_yield(c, i, parts[i]);
    }
    return attend_with_mask(c, parts, 4);
}

/* Rotary embeddings */

static tn_node rotated_width(tn_onnx_call *c, int caches) {
    tn_node cos = tn_onnx_input(c, caches);
    tn_onnx_check_rank(c, cos, 2, 2);
    return tn_simplify(c->cx, tn_add(c->cx, tn_dim(cos, 1), tn_dim(cos, 1)));
}

/* The cosines are the input at `caches`, and the sines follow them. */
static tn_node rotate_at(tn_onnx_call *c, tn_node x, tn_node positions, int caches, tn_node width, bool interleaved) {
    tn_node cos = tn_onnx_look_up(c, tn_onnx_input(c, caches), positions);
    tn_node sin = tn_onnx_look_up(c, tn_onnx_input(c, caches + 1), positions);
    return tn_onnx_rotate(c, x, cos, sin, width, interleaved);
}

/* For each element of `first`, a row of the positions that `x` has from there on. */
static tn_node positions_from(tn_onnx_call *c, tn_node first, tn_node x) {
    tn_node column = tn_onnx_as_matrix(c, first, tn_rank(first));
    return EMIT(add, column, tn_onnx_iota(c, tn_dim(x, POSITION)));
}

static tn_node convert_rotary_embedding(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    require_off(c, "is_packed_batching");
    if (tn_onnx_float(c, "scale", 1) != 1) tn_fail(cx, "a scale other than 1 is not supported");
    tn_node x = tn_onnx_input(c, 0), positions = integer_input(c, 1), cached = rotated_width(c, 2);
    int64_t partial = tn_onnx_int(c, "rotary_embedding_dim", 0);
    if (tn_onnx_int(c, "num_heads", 0) || partial || tn_rank(x) != 3) {
        x = tn_onnx_input_by_heads(c, 0, "num_heads");
    } else {
        tn_require(c->graph, tn_lt(cx, tn_int(cx, 0), cached), "its caches must hold at least one angle");
        x = tn_onnx_split_heads(c, x, tn_simplify(cx, tn_floor_div(cx, tn_dim(x, 2), cached)));
    }
    if (tn_rank(positions) < 2) positions = positions_from(c, EMIT(reshape, positions, TN_INTS(cx, 1)), x);
    tn_node width = partial ? tn_int(cx, partial) : tn_dim(x, FEATURE);
    return tn_onnx_like_first_input(c, rotate_at(c, x, positions, 2, width, tn_onnx_flag(c, "interleaved", false)));
}

/* GroupQueryAttention */

enum { PAST_KEY = 3, PAST_VALUE, SEQLENS_K, TOTAL_LENGTH, COS_CACHE, SIN_CACHE, POSITION_IDS, ATTENTION_BIAS };

static void read_grouped_parts(tn_onnx_call *c, tn_node parts[PARTS]) {
    tn_ctx *cx = c->cx;
    tn_node heads = head_count(c, "num_heads"), shared = head_count(c, "kv_num_heads"), x = tn_onnx_input(c, QUERY);
    tn_onnx_check_rank(c, x, 3, 3);
    if (tn_onnx_optional_input(c, KEY)) {
        for (int i = 0; i < PARTS; i++) parts[i] = tn_onnx_input(c, i);
    } else {
        tn_node features = tn_floor_div(cx, tn_dim(x, 2), tn_add(cx, heads, tn_add(cx, shared, shared)));
        tn_node memory = tn_mul(cx, shared, features);
        unpack(c, x, TN_LIST_OF(cx, tn_mul(cx, heads, features), memory, memory), parts);
    }
    for (int i = 0; i < PARTS; i++) parts[i] = tn_onnx_split_heads(c, parts[i], i == QUERY ? heads : shared);
    tn_require(c->graph, tn_eq(cx, tn_dim(parts[QUERY], POSITION), tn_dim(parts[KEY], POSITION)),
               "only as many new keys as queries are supported");
}

/* The number of keys that each member of the batch has after this step. */
static tn_node read_lengths(tn_onnx_call *c, tn_node query, tn_node past_length, tn_node total) {
    tn_ctx *cx = c->cx;
    tn_node last = EMIT(reshape, integer_input(c, SEQLENS_K), TN_LIST_OF(cx, tn_dim(query, BATCH)));
    tn_node least = tn_read_int(c->graph, EMIT(min, last), 0), most = tn_read_int(c->graph, EMIT(max, last), 0);
    tn_node available = tn_min(cx, total, tn_add(cx, past_length, tn_dim(query, POSITION)));
    tn_require(c->graph, tn_and(cx, tn_le(cx, tn_int(cx, 0), least), tn_lt(cx, most, available)),
               "each of its 'seqlens_k' must index a past or new key, below 'total_sequence_length'");
    return EMIT(add, last, tn_number_like(cx, last, 1));
}

/* Of the given positions of a first prompt, only the very first counts. */
static tn_node grouped_positions(tn_onnx_call *c, tn_node query, tn_node starts, tn_node total) {
    tn_ctx *cx = c->cx;
    if (!tn_onnx_optional_input(c, POSITION_IDS)) return positions_from(c, starts, query);
    tn_node given = integer_input(c, POSITION_IDS);
    tn_onnx_check_rank(c, given, 2, 2);
    tn_node first = EMIT(strided_slice, given, TN_INTS(cx, 0, 1), TN_INTS(cx, 0, 0), TN_INTS(cx, 1, 1));
    tn_node is_prompt = EMIT(equal, tn_scalar_tensor(cx, total), tn_scalar_tensor(cx, tn_dim(query, POSITION)));
    return EMIT(where, is_prompt, positions_from(c, first, query), given);
}

/* A cache of `room` positions: the past, `x` from each member's start on, and then zeros. */
static tn_node updated_cache(tn_onnx_call *c, tn_node past, tn_node x, tn_node starts, tn_node room) {
    tn_ctx *cx = c->cx;
    tn_node cache = tn_onnx_lengthen(c, past ? past : x, POSITION, room, 0);
    tn_node position = tn_along_axis(c->graph, tn_onnx_iota(c, room), POSITION, 4);
    tn_node is_past = EMIT(less, position, tn_along_axis(c->graph, starts, BATCH, 4));
    return EMIT(update_cache, EMIT(where, is_past, cache, tn_number_like(cx, x, 0)), x, starts, tn_int(cx, POSITION));
}

static tn_onnx_sight grouped_sight(tn_onnx_call *c, tn_node starts, tn_node lengths) {
    bool causal = tn_onnx_flag(c, "causal", true);
    int64_t window = tn_onnx_int(c, "local_window_size", -1); /* which counts the query's own position */
    if (window != -1 && (window < 1 || !causal))
        tn_fail(c->cx, "a 'local_window_size' is supported only if it is positive, and with causal=1");
    tn_onnx_sight sight = {.left = window - 1, .right = causal ? 0 : -1};
    sight.offset = tn_along_axis(c->graph, starts, BATCH, 4);
    sight.lengths = tn_along_axis(c->graph, lengths, BATCH, 4);
    return sight;
}

/* The past may have room to spare, and the members of a batch may fill different amounts of it. */
static tn_node convert_group_query_attention(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    require_off(c, "smooth_softmax");
    require_off(c, "qk_output");
    require_off(c, "sliding_window_cache");
    TN_ONNX_CHOICE(c, "k_quant_type", "NONE");
    TN_ONNX_CHOICE(c, "v_quant_type", "NONE");
    tn_node parts[PARTS];
    read_grouped_parts(c, parts);
    tn_node past[PARTS] = {[KEY] = tn_onnx_past_keys(c, PAST_KEY), [VALUE] = tn_onnx_optional_input(c, PAST_VALUE)};
    tn_node past_length = past[KEY] ? tn_dim(past[KEY], POSITION) : tn_int(cx, 0);
    tn_node total = tn_onnx_scalar(c, integer_input(c, TOTAL_LENGTH), "total_sequence_length");
    tn_node lengths = read_lengths(c, parts[QUERY], past_length, total);
    /* A first prompt may be padded, and then has fewer keys than queries. */
    tn_node earlier = EMIT(subtract, lengths, tn_scalar_tensor(cx, tn_dim(parts[QUERY], POSITION)));
    tn_node starts = EMIT(maximum, earlier, tn_number_like(cx, earlier, 0));

    bool interleaved = tn_onnx_flag(c, "rotary_interleaved", false);
    if (tn_onnx_flag(c, "do_rotary", false)) {
        tn_node positions = grouped_positions(c, parts[QUERY], starts, total), width = rotated_width(c, COS_CACHE);
        for (int i = QUERY; i <= KEY; i++) parts[i] = rotate_at(c, parts[i], positions, COS_CACHE, width, interleaved);
    }
    tn_node room = tn_plain_extent(c->graph, tn_max(cx, total, past_length), "its 'total_sequence_length'");
    for (int i = KEY; i <= VALUE; i++) {
        parts[i] = updated_cache(c, past[i], parts[i], starts, room);
        tn_onnx_yield(c, i, parts[i]);
    }

    tn_onnx_attention_form form = {
        .query = parts[QUERY], .key = parts[KEY], .value = parts[VALUE], .zeroes_blind_rows = true};
    form.scale = read_scale(c, form.query);
    form.softcap = tn_onnx_float(c, "softcap", 0);
    form.sight = grouped_sight(c, starts, lengths);
    tn_node bias = tn_onnx_optional_input(c, ATTENTION_BIAS);
    if (bias) {
        tn_onnx_check_rank(c, bias, 4, 4);
        tn_require(c->graph, tn_le(cx, total, tn_dim(bias, 3)), "its 'attention_bias' must cover all its keys");
        form.bias = tn_onnx_mask_bias(c, bias, form.query, form.key);
    }
    return tn_onnx_join_heads(c, tn_onnx_attend(c, form).result);
}

const tn_onnx_operator tn_onnx_fused_attention[] = {
    {"com.microsoft.Attention", 1, convert_attention, NULL},
    {"com.microsoft.GroupQueryAttention", 1, convert_group_query_attention, NULL},
    {"com.microsoft.MultiHeadAttention", 1, convert_multi_head_attention, NULL},
    {"com.microsoft.RotaryEmbedding", 1, convert_rotary_embedding, NULL},
    {0},
};
