/* Which operators share a kernel. Operators are told apart only by the form of their elements. */
#pragma once

#include "ops/op.h"

typedef enum {
    TN_INDEXING,  /* a view, or a formula in the index: repeated in every kernel that uses it */
    TN_POINTWISE, /* anything else with no reduction */
    TN_REDUCTION,
    TN_PROGRAM,  /* its statements are a kernel of their own */
    TN_RESULT,   /* a dense copy: a result of the suite, or what a loop starts from */
    TN_STATEMENT /* anything in the body that is no binding */
} tn_value_class;

typedef struct tn_value tn_value;
typedef TN_ARRAY(tn_value *) tn_values;

struct tn_value {
    int position;
    tn_node var, call; /* the call is NULL for a result */
    const char *origin;
    tn_nodes index;  /* a variable for each axis */
    tn_node element; /* in terms of those; or the statement of a TN_PROGRAM or TN_STATEMENT */
    tn_value_class class;
    bool constant; /* known when compiling */
    tn_values operands, users;
    tn_value *root;    /* the value whose kernel computes this one; NULL for indexing that is not stored */
    tn_values members; /* of a root: what its kernel computes, in order, itself last */
};

/* A suite's values in order, with a result for each initial value before a loop, and last one for each of its own.
 * `constants` holds the variables outside that are known when compiling, and gains those inside. */
tn_values tn_group_operators(tn_ctx *cx, tn_node suite, tn_map *constants);
/* The last part of its operator's name: "conv2d". */
const char *tn_value_name(tn_ctx *cx, const tn_value *value);
