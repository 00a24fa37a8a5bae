#include "ir/walk.h"

#include <string.h>

tn_node tn_rebuild(tn_ctx *cx, tn_node node, const tn_node *at) {
    if (!node->count || memcmp(node->at, at, (size_t)node->count * sizeof(tn_node)) == 0) return node;
    switch (node->kind) {
    case TN_CAST: return tn_cast(cx, node->dtype, at[0]);
    case TN_REINTERPRET: return tn_reinterpret(cx, node->dtype, at[0]);
    case TN_NOT: return tn_not(cx, at[0]);
    case TN_SELECT: return tn_select(cx, at[0], at[1], at[2]);
    case TN_IF_THEN_ELSE: return tn_if_then_else(cx, at[0], at[1], at[2]);
    case TN_MATH: return tn_math_call(cx, (tn_math)node->imm.i, at, node->count);
    case TN_CHECK: return tn_check(cx, at[0], at[1], node->name);
    case TN_LET: return tn_let(cx, at[0], at[1], at[2]);
    case TN_RAMP: return tn_ramp(cx, at[0], at[1], node->dtype.lanes);
    case TN_BROADCAST: return tn_broadcast(cx, at[0], node->dtype.lanes);
    case TN_SHUFFLE: return tn_shuffle(cx, at[0], at[1], at[2]);
    case TN_LOAD: return tn_load(cx, at[0], at + 1);
    case TN_MASKED_LOAD: return tn_masked_load(cx, at[0], at[1], at[2]);
    case TN_SEQ: return tn_seq(cx, at, node->count);
    case TN_STORE: return tn_store(cx, at[0], at[1], at + 2);
    case TN_MASKED_STORE: return tn_masked_store(cx, at[0], at[1], at[2], at[3]);
    case TN_IF: return tn_if(cx, at[0], at[1], at[2]);
    case TN_SCALARS: return tn_tensor_of(cx, node->type, at);
    default:
        if (node->kind >= TN_ADD && node->kind <= TN_SHIFT_RIGHT) return tn_binary(cx, node->kind, at[0], at[1]);
        return tn_make(cx, node, at, node->count);
    }
}

tn_node tn_with_child(tn_ctx *cx, tn_node node, int position, tn_node child) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_node *children = TN_SCRATCH(cx, tn_node, (size_t)node->count);
    for (int i = 0; i < node->count; i++) children[i] = i == position ? child : node->at[i];
    tn_node result = tn_rebuild(cx, node, children);
    tn_arena_rewind(&cx->scratch, mark);
    return result;
}

tn_node tn_rewrite_node(tn_rewriter *rewriter, tn_node node) {
    if (!node) return NULL;
    tn_node result = tn_map_get(&rewriter->done, node);
    if (!result) {
        result = rewriter->rule(rewriter, node);
        tn_map_put(rewriter->cx, &rewriter->done, node, result);
    }
    return result;
}

tn_node tn_rewrite_children(tn_rewriter *rewriter, tn_node node) {
    if (!node->count) return node;
    tn_node *children = TN_SCRATCH(rewriter->cx, tn_node, (size_t)node->count);
    for (int i = 0; i < node->count; i++) children[i] = tn_rewrite_node(rewriter, node->at[i]);
    return tn_rebuild(rewriter->cx, node, children);
}

tn_node tn_rewrite(tn_ctx *cx, tn_node root, tn_node (*rule)(tn_rewriter *, tn_node), void *state) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_node result = tn_rewrite_node(&(tn_rewriter){cx, rule, state, {.in_scratch = true}}, root);
    tn_arena_rewind(&cx->scratch, mark);
    return result;
}

tn_node tn_substitute(tn_ctx *cx, tn_node root, const tn_node *from, const tn_node *to, int count) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_rewriter rewriter = {cx, tn_rewrite_children, NULL, {.in_scratch = true}};
    for (int i = 0; i < count; i++) tn_map_put(cx, &rewriter.done, from[i], to[i]);
    tn_node result = tn_rewrite_node(&rewriter, root);
    tn_arena_rewind(&cx->scratch, mark);
    return result;
}

typedef struct {
    bool (*enter)(tn_ctx *, tn_node, void *);
    void (*leave)(tn_ctx *, tn_node, void *);
    void *state;
    tn_map seen;
} walker;

static void walk_from(tn_ctx *cx, walker *w, tn_node node) {
    if (!node || tn_map_get(&w->seen, node)) return;
    tn_map_put(cx, &w->seen, node, node);
    if (w->enter && !w->enter(cx, node, w->state)) return;
    TN_EACH (child, *node) walk_from(cx, w, *child);
    if (w->leave) w->leave(cx, node, w->state);
}

static void walk(tn_ctx *cx, tn_node root, walker w) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    w.seen.in_scratch = true;
    walk_from(cx, &w, root);
    tn_arena_rewind(&cx->scratch, mark);
}

void tn_visit(tn_ctx *cx, tn_node root, bool (*visit)(tn_ctx *, tn_node, void *), void *state) {
    walk(cx, root, (walker){.enter = visit, .state = state});
}

typedef struct {
    tn_kind kind;
    tn_nodes found;
} collection;

static void collect_one(tn_ctx *cx, tn_node node, void *state) {
    collection *c = state;
    if (node->kind == c->kind) TN_PUSH(cx, c->found, node);
}

tn_nodes tn_collect(tn_ctx *cx, tn_node root, tn_kind kind) {
    collection c = {.kind = kind};
    walk(cx, root, (walker){.leave = collect_one, .state = &c});
    return c.found;
}

static bool look_for(tn_ctx *cx, tn_node node, void *state) {
    (void)cx;
    tn_node *wanted = state;
    if (node == *wanted) *wanted = NULL;
    return *wanted && node->id > (*wanted)->id; /* a node is younger than all that it holds */
}

bool tn_contains(tn_ctx *cx, tn_node root, tn_node part) {
    tn_visit(cx, root, look_for, (void *)&part);
    return !part;
}

typedef struct {
    tn_nodes used;
    tn_map bound, listed;
} variable_uses;

static bool note_variables(tn_ctx *cx, tn_node node, void *state) {
    variable_uses *uses = state;
    if (node->type) tn_visit(cx, node->type, note_variables, state);
    if (node->kind == TN_VAR && !tn_map_get(&uses->listed, node)) {
        tn_map_put(cx, &uses->listed, node, node);
        TN_PUSH(cx, uses->used, node);
    }
    if (tn_kinds[node->kind].children[0] == 'v') tn_map_put(cx, &uses->bound, tn_var_of(node), node);
    for (int list = 0; tn_is_control(node) && list < 2; list++)
        TN_EACH (var, *node->at[list]) tn_map_put(cx, &uses->bound, *var, node);
    for (int i = 1; node->kind == TN_REDUCE && i < node->count; i++) {
        tn_map_put(cx, &uses->bound, node->at[i], node);
        tn_visit(cx, node->at[i]->extent, note_variables, state);
    }
    return true;
}

tn_nodes tn_free_vars(tn_ctx *cx, tn_node root) {
    variable_uses uses = {0};
    tn_visit(cx, root, note_variables, &uses);
    tn_nodes unbound = {0};
    TN_EACH (var, uses.used)
        if (!tn_map_get(&uses.bound, *var)) TN_PUSH(cx, unbound, *var);
    return unbound;
}

static void add_statements(tn_ctx *cx, tn_node body, tn_nodes *all) {
    TN_EACH (statement, *body) {
        TN_PUSH(cx, *all, *statement);
        for (int i = TN_FIRST_SUITE; tn_is_control(*statement) && i < (*statement)->count; i++)
            add_statements(cx, tn_suite_body((*statement)->at[i]), all);
    }
}

tn_nodes tn_all_statements(tn_ctx *cx, tn_node body) {
    tn_nodes all = {0};
    add_statements(cx, body, &all);
    return all;
}

tn_node tn_map_suites(tn_ctx *cx, tn_node control, tn_node (*replace)(void *, tn_node), void *state) {
    for (int i = TN_FIRST_SUITE; i < control->count; i++)
        control = tn_with_child(cx, control, i, replace(state, control->at[i]));
    return control;
}

int tn_position(const tn_node *nodes, int count, tn_node node) {
    for (int i = 0; i < count; i++)
        if (nodes[i] == node) return i;
    return -1;
}
