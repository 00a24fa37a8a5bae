/* Building a graph function anew, one call at a time. Since every call goes through tn_emit again, whatever a change
 * makes constant, repeated or unused is gone afterwards. */
#pragma once

#include "ops/graph.h"

typedef struct tn_graph_rewriter {
    tn_graph graph; /* the new one; its origin is that of the call at hand */
    tn_map values;  /* old variable -> new value */
    tn_map users;   /* old or new variable -> its count of users */
    tn_node (*rule)(struct tn_graph_rewriter *, tn_node call);
    void *state; /* the rule's */
} tn_graph_rewriter;

/* Gets each CALL in order, with operands from the new graph. Returns the value to use for it, or NULL to keep it. */
typedef tn_node tn_graph_rule(tn_graph_rewriter *rewriter, tn_node call);

tn_node tn_rewrite_graph(tn_ctx *cx, tn_node func, tn_graph_rule *rule, void *state);
/* The same for each graph function of a module. */
tn_node tn_rewrite_graphs(tn_ctx *cx, tn_node module, tn_graph_rule *rule);

/* How many calls use a value of the new graph, counting those still to come and the function's results as one.
 * A value that a rule made along the way is taken to have one user. */
int tn_user_count(const tn_graph_rewriter *rewriter, tn_node value);
/* The CALL that defines `value` if it has only one user; otherwise NULL. */
tn_node tn_sole_definition(const tn_graph_rewriter *rewriter, tn_node value);
/* Emits the CALL that defines `value` again, under its origin, with the argument at `position` replaced. */
tn_node tn_emit_with_arg(tn_graph *graph, tn_node value, int position, tn_node arg);
