/* TfIdfVectorizer on integers. Every place in a row is compared with every n-gram of the pool. */
#include "import/onnx/converter.h"

static tn_node needed_ints(tn_onnx_call *c, const char *name) {
    tn_onnx_need(c, name);
    return tn_onnx_ints(c, name);
}

/* How often each of `grams` [count, n] occurs in each of `rows`, with its items 1 to `gaps` apart. */
static tn_node occurrences(tn_onnx_call *c, tn_node rows, tn_node grams, int64_t gaps) {
    tn_ctx *cx = c->cx;
    tn_node length = tn_dim(rows, 1), one = tn_int(cx, 1), end = tn_scalar_tensor(cx, length);
    tn_node steps = EMIT(arange, one, tn_add(cx, tn_min(cx, tn_int(cx, gaps), tn_max(cx, length, one)), one));
    tn_node offsets = EMIT(multiply, tn_along_axis(c->graph, steps, 0, 3), tn_onnx_iota(c, tn_dim(grams, 1)));
    /* [starts, gaps, 1, n], of which the third axis is for the n-grams */
    tn_node positions = EMIT(add, tn_along_axis(c->graph, tn_onnx_iota(c, length), 0, 4), offsets);
    tn_node exists = EMIT(less, positions, end);
    tn_node items = EMIT(take, rows, EMIT(where, exists, positions, tn_number_like(cx, positions, 0)), one);
    tn_node agrees = tn_onnx_cast(c, EMIT(logical_and, EMIT(equal, items, grams), exists), TN_F32);
    return EMIT(sum, EMIT(prod, agrees, TN_INTS(cx, -1)), TN_INTS(cx, 1, 2));
}

/* [rows, n-grams of the pool] */
static tn_node count_pool(tn_onnx_call *c, tn_node rows) {
    tn_ctx *cx = c->cx;
    tn_node pool = needed_ints(c, "pool_int64s"), starts = needed_ints(c, "ngram_counts");
    int64_t shortest = tn_onnx_count(c, "min_gram_length"), longest = tn_onnx_count(c, "max_gram_length");
    tn_onnx_need(c, "max_skip_count");
    int64_t skips = tn_onnx_int(c, "max_skip_count", 0);
    if (skips < 0 || skips > INT32_MAX) tn_fail(cx, "its 'max_skip_count' must be from 0 to %d", INT32_MAX);
    tn_nodes counts = {0};
    for (int n = 1; n <= starts->count; n++) {
        int64_t start = starts->at[n - 1]->imm.i, end = n < starts->count ? starts->at[n]->imm.i : pool->count;
        if (start < 0 || start > end || end > pool->count || (end - start) % n)
            tn_fail(cx, "its 'ngram_counts' must divide the pool into whole n-grams");
        if (start == end) continue;
        tn_node grams = tn_onnx_vector(c, TN_I64, tn_list(cx, pool->at + start, (int)(end - start)));
        grams = EMIT(reshape, grams, TN_INTS(cx, (end - start) / n, n));
        tn_node found = n >= shortest && n <= longest
                            ? occurrences(c, rows, grams, n == 1 ? 1 : skips + 1)
                            : tn_onnx_zeros(c, TN_F32, TN_LIST_OF(cx, tn_dim(rows, 0), tn_dim(grams, 0)));
        TN_PUSH(cx, counts, found);
    }
    if (!counts.count) tn_fail(cx, "its pool has no n-gram");
    return EMIT(concat, tn_list(cx, counts.at, counts.count), tn_int(cx, 1));
}

static tn_node weighted(tn_onnx_call *c, tn_node counts) {
    enum { TF, IDF, TFIDF };
    tn_onnx_need(c, "mode");
    int mode = TN_ONNX_CHOICE(c, "mode", "TF", "IDF", "TFIDF");
    tn_node weights = tn_onnx_floats(c, "weights");
    if (mode == IDF) counts = EMIT(minimum, counts, tn_number_like(c->cx, counts, 1));
    if (mode == TF || !weights) return counts;
    tn_onnx_check_length(c, weights, "weights", (int)tn_dim(counts, 1)->imm.i);
    return EMIT(multiply, counts, tn_onnx_vector(c, TN_F32, weights));
}

static tn_node convert_tf_idf(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), columns = needed_ints(c, "ngram_indexes");
    tn_onnx_check_rank(c, x, 1, 2);
    if (!tn_is_integer(x->dtype) || tn_onnx_has(c, "pool_strings")) tn_fail(cx, "only integers are supported");
    tn_node counts = weighted(c, count_pool(c, tn_onnx_as_matrix(c, tn_onnx_cast(c, x, TN_I64), tn_rank(x) - 1)));
    tn_onnx_check_length(c, columns, "ngram_indexes", (int)tn_dim(counts, 1)->imm.i);
    int64_t width = 0;
    TN_EACH (column, *columns) {
        if ((*column)->imm.i < 0 || (*column)->imm.i > INT32_MAX)
            tn_fail(cx, "its 'ngram_indexes' must be from 0 to %d", INT32_MAX);
        width = tn_max64(width, (*column)->imm.i + 1);
    }
    tn_node y = tn_onnx_zeros(c, TN_F32, TN_LIST_OF(cx, tn_dim(counts, 0), tn_int(cx, width)));
    tn_node targets = EMIT(broadcast_to, tn_onnx_vector(c, TN_I64, columns), tn_shape_of(cx, counts));
    y = EMIT(scatter_elements, y, targets, counts, tn_int(cx, 1), tn_string(cx, "add"));
    return tn_rank(x) == 1 ? EMIT(squeeze, y, TN_INTS(cx, 0)) : y;
}

const tn_onnx_operator tn_onnx_ngrams[] = {
    {"TfIdfVectorizer", 9, convert_tf_idf, NULL},
    {0},
};
