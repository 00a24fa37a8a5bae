/* Operators that draw random numbers. */
#include "import/onnx/converter.h"

/* Keys count up through a run, so no two draws repeat each other, even in a loop. A seed fixes where they start. */
static tn_node next_key(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    bool seeded = tn_onnx_has(c, "seed");
    double seed = c->op ? tn_onnx_float(c, "seed", 0) : (double)tn_onnx_int(c, "seed", 0);
    tn_node key = tn_var(cx, "key", TN_I64);
    tn_add_graph_statement(c->graph, tn_bind(cx, key, tn_next_key(cx, tn_bool(cx, !seeded))));
    return tn_binary(cx, TN_XOR, key, tn_int(cx, (int64_t)(tn_hash_bytes(&seed, sizeof seed) >> 2)));
}

static tn_node draw(tn_onnx_call *c, tn_node shape, tn_dtype like) {
    tn_node type = tn_string(c->cx, tn_dtype_name(c->cx, like.bits == 64 ? TN_F64 : TN_F32));
    return tn_emit(c->graph, c->op ? c->op : &tn_op_random_uniform, TN_NODES_OF(shape, next_key(c), type));
}

static tn_dtype result_type(tn_onnx_call *c, tn_dtype fallback) {
    return tn_onnx_has(c, "dtype") ? tn_onnx_element_type(c->cx, tn_onnx_int(c, "dtype", 0)) : fallback;
}

static tn_node distribution(tn_onnx_call *c, tn_node shape, tn_dtype type) {
    if (!tn_is_float(type)) tn_fail(c->cx, "it makes floats, not %s", tn_dtype_name(c->cx, type));
    bool normal = c->op == &tn_op_random_normal;
    double start = tn_onnx_float(c, normal ? "mean" : "low", 0);
    double width = normal ? tn_onnx_float(c, "scale", 1) : tn_onnx_float(c, "high", 1) - start;
    tn_node spread = tn_onnx_scale(c, draw(c, shape, type), width);
    return tn_onnx_cast(c, EMIT(add, spread, tn_number_like(c->cx, spread, start)), type);
}

static tn_node convert_random(tn_onnx_call *c) {
    tn_onnx_need(c, "shape");
    return distribution(c, tn_onnx_ints(c, "shape"), result_type(c, TN_F32));
}

static tn_node convert_random_like(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    return distribution(c, tn_shape_of(c->cx, x), result_type(c, x->dtype));
}

static tn_node convert_bernoulli(tn_onnx_call *c) {
    tn_node chance = tn_onnx_input(c, 0);
    return tn_onnx_cast(c, EMIT(less, draw(c, tn_shape_of(c->cx, chance), chance->dtype), chance),
                        result_type(c, chance->dtype));
}

/* A sample's class is the number of running totals that a uniform share of the last one reaches. */
static tn_node convert_multinomial(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node logits = tn_onnx_input(c, 0), one = tn_int(cx, 1), classes = TN_INTS(cx, 2);
    tn_onnx_check_rank(c, logits, 2, 2);
    tn_require(c->graph, tn_le(cx, one, tn_dim(logits, 1)), "it needs at least one class");
    tn_node samples = tn_onnx_has(c, "sample_size") ? tn_int(cx, tn_onnx_count(c, "sample_size")) : one;
    tn_node totals = EMIT(cumsum, tn_onnx_cast(c, EMIT(softmax, logits), TN_F64), one);
    totals = EMIT(expand_dims, totals, TN_INTS(cx, 1));
    tn_node share = EMIT(multiply, draw(c, TN_LIST_OF(cx, tn_dim(logits, 0), samples, one), TN_F64),
                         EMIT(max, totals, classes, tn_bool(cx, true)));
    return EMIT(sum, tn_onnx_cast(c, EMIT(less_equal, totals, share), result_type(c, TN_I32)), classes);
}

static bool is_zero(tn_onnx_call *c, tn_node tensor) {
    return tensor && tn_literal_of(c->cx, tensor) == tn_number(c->cx, tensor->dtype, 0);
}

static tn_node drop_at_random(tn_onnx_call *c, tn_node x, tn_node ratio, tn_node training) {
    tn_ctx *cx = c->cx;
    tn_node zero = tn_number_like(cx, x, 0), none = tn_list(cx, NULL, 0);
    ratio = ratio ? tn_onnx_cast(c, EMIT(reshape, ratio, none), x->dtype) : tn_number_like(cx, x, 0.5);
    ratio = EMIT(where, EMIT(reshape, training, none), ratio, zero);
    tn_node kept = EMIT(greater_equal, draw(c, tn_shape_of(cx, x), x->dtype), ratio);
    tn_onnx_yield(c, 1, kept);
    tn_node gain = EMIT(reciprocal, EMIT(subtract, tn_number_like(cx, x, 1), ratio));
    return EMIT(multiply, x, EMIT(where, kept, gain, zero));
}

static tn_node convert_dropout(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    tn_onnx_ignore(c, c->opset < 12 ? "ratio" : "seed");
    if (c->opset >= 12) {
        tn_node ratio = tn_onnx_optional_input(c, 1), training = tn_onnx_optional_input(c, 2);
        if (training && !is_zero(c, training) && !is_zero(c, ratio)) return drop_at_random(c, x, ratio, training);
    }
    if (tn_onnx_wants(c, 1)) {
        tn_node kept = tn_number(c->cx, c->opset < 10 ? x->dtype : TN_BOOL, 1);
        tn_onnx_yield(c, 1, EMIT(full, tn_shape_of(c->cx, x), tn_scalar_tensor(c->cx, kept)));
    }
    return x;
}

/* Dropout, which has no `op` here, is alone in having an integer for a seed. */
const tn_onnx_operator tn_onnx_random[] = {
    {"Bernoulli", 15, convert_bernoulli, &tn_op_random_uniform},
    {"Dropout", 1, convert_dropout, NULL},
    {"Multinomial", 7, convert_multinomial, &tn_op_random_uniform},
    {"RandomNormal", 1, convert_random, &tn_op_random_normal},
    {"RandomNormalLike", 1, convert_random_like, &tn_op_random_normal},
    {"RandomUniform", 1, convert_random, &tn_op_random_uniform},
    {"RandomUniformLike", 1, convert_random_like, &tn_op_random_uniform},
    {0},
};
