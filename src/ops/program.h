/* What the operators that are programs of loops share. */
#pragma once

#include "ops/elementwise.h"

enum {
    TN_PROGRAM_LANES = 16,
    TN_TASK_STEPS = 1 << 14 /* about the least work that repays a task */
};

/* A buffer of `count` elements, whose ALLOC goes to `statements`. */
tn_node tn_add_buffer(tn_ctx *cx, tn_nodes *statements, const char *name, tn_dtype type, tn_node count, tn_scope scope);
/* A variable that can be assigned, for tn_get and tn_set. */
tn_node tn_add_local(tn_ctx *cx, tn_nodes *statements, const char *name, tn_node initial);
/* A name for what `value` is at this point. */
tn_node tn_add_name(tn_ctx *cx, tn_nodes *statements, const char *name, tn_node value);
static inline tn_node tn_seq_from(tn_ctx *cx, tn_nodes statements) {
    return tn_seq(cx, statements.at, statements.count);
}

static inline tn_node tn_get_at(tn_ctx *cx, tn_node vector, tn_node index) { return tn_load(cx, vector, &index); }
static inline tn_node tn_set_at(tn_ctx *cx, tn_node vector, tn_node index, tn_node value) {
    return tn_store(cx, vector, value, &index);
}
static inline tn_node tn_get(tn_ctx *cx, tn_node local) { return tn_get_at(cx, local, tn_int(cx, 0)); }
static inline tn_node tn_set(tn_ctx *cx, tn_node local, tn_node value) {
    return tn_set_at(cx, local, tn_int(cx, 0), value);
}
static inline tn_node tn_advance(tn_ctx *cx, tn_node local, tn_node amount) {
    return tn_set(cx, local, tn_add(cx, tn_get(cx, local), tn_cast(cx, TN_I64, amount)));
}

/* A parallel loop over an index variable. Each task takes enough iterations, of about `steps` steps, to be worth it. */
tn_node tn_in_tasks(tn_ctx *cx, tn_node var, tn_node steps, tn_node body);
/* A loop over `count` values of `var` from `first`, a vector at a time. */
tn_node tn_in_lanes(tn_ctx *cx, tn_node var, tn_node first, tn_node count, tn_node body);

/* A range that tasks share out in blocks. */
typedef struct {
    tn_node block;        /* an index variable */
    tn_node first, count; /* of that block */
} tn_blocks;
tn_blocks tn_blocks_of(tn_ctx *cx, tn_node extent, int64_t length);

/* The number of elements on the axes [first, end) of `tensor`, and the indices of the `flat`th of them. */
tn_node tn_count_between(tn_ctx *cx, tn_node tensor, int first, int end);
void tn_index_between(tn_ctx *cx, tn_node tensor, int first, int end, tn_node flat, tn_node *index);
/* The whole index, from flat ones for the axes before and after `axis`. */
tn_shape tn_index_around(tn_ctx *cx, tn_node tensor, int axis, tn_node outer, tn_node along, tn_node inner);
/* Threaded and vectorised. The two have one type. */
tn_node tn_copy_tensor(tn_ctx *cx, tn_node to, tn_node from);
