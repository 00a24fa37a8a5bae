/* A nest whose value is an epilogue round a softmax between two sums of products:
 *
 *     sum over key of softmax(score(sum over steps of queries * keys)) * values
 */
#pragma once

#include "strategy/scaled.h"

typedef struct {
    tn_nest nest;
    tn_node reduce;                /* the outer sum, within the nest's value */
    tn_node queries, keys, values; /* the factors */
    tn_node product, score;        /* the inner sum, and what the softmax is taken of */
    tn_node instead_of_nan;        /* a literal that replaces such weights, or NULL */
    tn_node query, key, channel;   /* axes; the last is the values' own */
    tn_nodes steps, batch;
} tn_attention;

/* attention_match.c. False also if there are known to be too few queries. */
bool tn_match_attention(tn_generator *g, tn_nest nest, tn_attention *a);
tn_node tn_has_enough_queries(tn_generator *g, const tn_attention *a);

/* attention_mask.c. A key is hidden from a query if its weight would be zero whatever their product. */
bool tn_may_hide_keys(tn_ctx *cx, const tn_attention *a);
/* Stores at `target` a bound on the keys' elements, or NaN if a key or a value is not finite. */
tn_node tn_bound_keys(tn_generator *g, const tn_attention *a, tn_node target);

typedef struct {
    const tn_tile *tile; /* whose columns are a panel of queries */
    tn_node score;       /* in terms of the product, the key and that column */
    tn_node queries;     /* a buffer with a line of the panel for each step */
    tn_node key_bound;
} tn_query_panel;

/* Adds statements to `code`, and returns how many keys there are up to the last that some query may see. */
tn_node tn_count_visible_keys(tn_ctx *cx, const tn_attention *a, tn_query_panel panel, tn_nodes *code);
