/* Walking, rewriting and comparing nodes. None of these looks into a variable's type or extent unless it says so. */
#pragma once

#include "ir/build.h"

/* `node` with the children `at`, through its builder, so that types follow and constants fold. */
tn_node tn_rebuild(tn_ctx *cx, tn_node node, const tn_node *at);
/* `node` with one child replaced. */
tn_node tn_with_child(tn_ctx *cx, tn_node node, int position, tn_node child);

typedef struct tn_rewriter tn_rewriter;
struct tn_rewriter {
    tn_ctx *cx;
    /* Returns the replacement of `node`; tn_rewrite_children gives the default. Called once for each distinct node. */
    tn_node (*rule)(tn_rewriter *, tn_node node);
    void *state;
    tn_map done;
};
/* Applies `rule` from the root down. The rule may use cx->scratch only between a mark and a rewind of its own that
 * enclose no call back into the same rewriter. */
tn_node tn_rewrite(tn_ctx *cx, tn_node root, tn_node (*rule)(tn_rewriter *, tn_node), void *state);
tn_node tn_rewrite_node(tn_rewriter *rewriter, tn_node node);
tn_node tn_rewrite_children(tn_rewriter *rewriter, tn_node node);

/* Replaces whole nodes, usually variables, all at once. */
tn_node tn_substitute(tn_ctx *cx, tn_node root, const tn_node *from, const tn_node *to, int count);
static inline tn_node tn_replace(tn_ctx *cx, tn_node root, tn_node from, tn_node to) {
    return tn_substitute(cx, root, &from, &to, 1);
}

/* Calls `visit` on each distinct node, parents first, and goes into its children if that returns true. */
void tn_visit(tn_ctx *cx, tn_node root, bool (*visit)(tn_ctx *, tn_node, void *), void *state);
/* The distinct nodes of one kind, children before their parents. */
tn_nodes tn_collect(tn_ctx *cx, tn_node root, tn_kind kind);
bool tn_contains(tn_ctx *cx, tn_node root, tn_node part);
/* The variables used but not bound in `root`, in order of appearance; those in the shapes of tensors too. */
tn_nodes tn_free_vars(tn_ctx *cx, tn_node root);
/* The statements of a graph's body and of the suites within it, in order. */
tn_nodes tn_all_statements(tn_ctx *cx, tn_node body);
/* `control` with each of its suites replaced. */
tn_node tn_map_suites(tn_ctx *cx, tn_node control, tn_node (*replace)(void *state, tn_node suite), void *state);
/* The position of `node` among `nodes`, or -1. */
int tn_position(const tn_node *nodes, int count, tn_node node);

/* Whether two nodes are the same up to a renaming of variables. Names of functions and origins are ignored. */
bool tn_equal(tn_ctx *cx, tn_node a, tn_node b);
