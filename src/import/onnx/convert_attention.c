/* The standard Attention and RotaryEmbedding. */
#include "import/onnx/attention.h"

/* Keys or values, after those of the past. They are also the output at `position`. */
static tn_node read_memory(tn_onnx_call *c, int position, int past_position) {
    tn_node x = tn_onnx_input_by_heads(c, position, "kv_num_heads");
    x = tn_onnx_after_past(c, tn_onnx_optional_input(c, past_position), x);
    tn_onnx_yield(c, position, x);
    return x;
}

static tn_onnx_sight read_sight(tn_onnx_call *c, tn_node query) {
    tn_ctx *cx = c->cx;
    tn_node past = tn_onnx_past_keys(c, 4), lengths = c->opset >= 24 ? tn_onnx_optional_input(c, 6) : NULL;
    if (past && lengths) tn_fail(cx, "it has both 'past_key' and 'nonpad_kv_seqlen'");
    tn_onnx_sight sight = {
        .offset = tn_scalar_tensor(cx, past ? tn_dim(past, POSITION) : tn_int(cx, 0)),
        .left = c->opset >= 25 ? tn_onnx_int(c, "left_window_size", -1) : -1,
        .right = c->opset >= 25 ? tn_onnx_int(c, "right_window_size", -1) : -1,
    };
    if (tn_onnx_flag(c, "is_causal", false)) sight.right = 0;
    if (lengths) {
        sight.lengths = tn_along_axis(c->graph, lengths, BATCH, 4);
        sight.offset = EMIT(subtract, sight.lengths, tn_scalar_tensor(cx, tn_dim(query, POSITION)));
    }
    return sight;
}

static tn_node convert_attention(tn_onnx_call *c) {
    tn_onnx_attention_form form = {.query = tn_onnx_input_by_heads(c, 0, "q_num_heads"), .zeroes_blind_rows = true};
    form.sight = read_sight(c, form.query);
    form.key = read_memory(c, 1, 4);
    form.value = read_memory(c, 2, 5);
    form.softcap = tn_onnx_float(c, "softcap", 0);
    if (tn_onnx_has(c, "scale")) form.scale = tn_number_like(c->cx, form.query, tn_onnx_float(c, "scale", 1));
    tn_node mask = tn_onnx_optional_input(c, 3);
    if (mask) form.bias = tn_onnx_mask_bias(c, mask, form.query, form.key);
    tn_dtype precision = tn_onnx_element_type(c->cx, tn_onnx_int(c, "softmax_precision", 1));
    if (tn_onnx_has(c, "softmax_precision")) form.precision = &precision;
    tn_onnx_attention_stages stages = tn_onnx_attend(c, form);

    int64_t shown = tn_onnx_int(c, "qk_matmul_output_mode", 0);
    if (shown < 0 || shown > 3)
        tn_fail(c->cx, "its 'qk_matmul_output_mode' is %lld, and must be from 0 to 3", (long long)shown);
    tn_onnx_yield(c, 3, (tn_node[]){stages.scores, stages.capped, stages.biased, stages.weights}[shown]);
    return tn_onnx_like_first_input(c, stages.result);
}

static tn_node rotation_table(tn_onnx_call *c, int position) {
    tn_node table = tn_onnx_input(c, position), ids = tn_onnx_optional_input(c, 3);
    return ids ? EMIT(take, table, ids) : table;
}

static tn_node convert_rotary_embedding(tn_onnx_call *c) {
    tn_node x = tn_onnx_input_by_heads(c, 0, "num_heads"), cos = rotation_table(c, 1), sin = rotation_table(c, 2);
    int64_t partial = tn_onnx_int(c, "rotary_embedding_dim", 0);
    tn_node width = partial ? tn_int(c->cx, partial) : tn_dim(x, FEATURE);
    return tn_onnx_like_first_input(c, tn_onnx_rotate(c, x, cos, sin, width, tn_onnx_flag(c, "interleaved", false)));
}

const tn_onnx_operator tn_onnx_attention[] = {
    {"Attention", 23, convert_attention, NULL},
    {"RotaryEmbedding", 23, convert_rotary_embedding, NULL},
    {0},
};
