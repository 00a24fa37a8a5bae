/* Attention and rotary embeddings, as the products and softmax that they stand for.
 * Each operator's converter brings its inputs to these forms. */
#pragma once

#include "import/onnx/converter.h"

/* Axes of a tensor whose heads are apart. */
enum { BATCH, HEAD, POSITION, FEATURE };

/* From, and back to, a tensor of rank 3 that has its heads side by side on its last axis. */
tn_node tn_onnx_split_heads(tn_onnx_call *c, tn_node x, tn_node heads);
tn_node tn_onnx_join_heads(tn_onnx_call *c, tn_node x);
/* An input of either form. The attribute `head_count` is needed for rank 3. */
tn_node tn_onnx_input_by_heads(tn_onnx_call *c, int position, const char *head_count);
tn_node tn_onnx_like_first_input(tn_onnx_call *c, tn_node y);
/* The past keys at `position`, or NULL. Fails unless the past values follow them. */
tn_node tn_onnx_past_keys(tn_onnx_call *c, int position);
tn_node tn_onnx_after_past(tn_onnx_call *c, tn_node past, tn_node x); /* `past` may be NULL */

/* Which keys a query may see by their positions alone. Its tensors are int64, and broadcast to the scores. */
typedef struct {
    tn_node offset;      /* the position of the first query among the keys */
    tn_node lengths;     /* how many keys are not padding, or NULL for all */
    int64_t left, right; /* how far a query sees each way; negative for no limit */
} tn_onnx_sight;

typedef struct {
    tn_node query, key, value; /* with their heads apart; several queries' heads may share one of the others */
    tn_node scale;             /* a tensor of rank 0, or NULL for 1 / sqrt(features) */
    double softcap;            /* 0 for none */
    tn_node bias;              /* added to the scores, or NULL */
    tn_onnx_sight sight;
    const tn_dtype *precision; /* of the softmax, or NULL for that of the scores */
    bool zeroes_blind_rows;    /* whether a query that sees no key gives zeros, where softmax alone gives NaN */
} tn_onnx_attention_form;

typedef struct {
    tn_node scores, capped, biased, weights, result;
} tn_onnx_attention_stages;

tn_onnx_attention_stages tn_onnx_attend(tn_onnx_call *c, tn_onnx_attention_form form);
/* The bias for a bool or additive mask. One that is shorter than the keys hides the rest. */
tn_node tn_onnx_mask_bias(tn_onnx_call *c, tn_node mask, tn_node query, tn_node key);
/* Rotates pairs among the first `width` features of each head. The tables are by batch, position and angle. */
tn_node tn_onnx_rotate(tn_onnx_call *c, tn_node x, tn_node cos, tn_node sin, tn_node width, bool interleaved);
