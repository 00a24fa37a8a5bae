/* Tensors whose lives do not overlap take turns in a slot, which is as large as the largest of them. */
#include "graph/memory.h"

#include "arith/simplify.h"

enum { ALIGNMENT = 64 };

typedef struct {
    tn_place place;
    tn_node size;
    double likely_size;
    int region;
} slot;
typedef TN_ARRAY(slot *) slots;

typedef struct {
    tn_ctx *cx;
    slots in_region, free;
    tn_memory_plan plan;
} planner;

/* Takes the tightest fit, or else the largest, which grows unless its region has passed. Of equals it takes the last
 * freed, whose memory is warm. */
static slot *take_free_slot(planner *p, tn_node bytes, double needed) {
    int best = -1;
    for (int i = 0; i < p->free.count; i++) {
        const slot *candidate = p->free.at[i];
        double size = candidate->likely_size, best_size = best < 0 ? -1 : p->free.at[best]->likely_size;
        if (best_size < needed ? size < best_size : size < needed || size > best_size) continue;
        if (candidate->region == p->plan.workspaces.count || tn_prove(p->cx, tn_le(p->cx, bytes, candidate->size)))
            best = i;
    }
    if (best < 0) return NULL;
    slot *taken = p->free.at[best];
    for (p->free.count--; best < p->free.count; best++) p->free.at[best] = p->free.at[best + 1];
    return taken;
}

/* The larger of two sizes, without naming either twice. */
static tn_node at_least(tn_ctx *cx, tn_node size, tn_node needed) {
    for (tn_node rest = size; rest->kind == TN_MAX; rest = rest->at[rest->at[1]->kind == TN_MAX])
        if (rest->at[0] == needed || rest->at[1] == needed) return size;
    return tn_simplify(cx, tn_max(cx, size, needed));
}

static void place_tensor(planner *p, tn_node var) {
    tn_ctx *cx = p->cx;
    tn_node alignment = tn_int(cx, ALIGNMENT);
    tn_node bytes = tn_simplify(cx, tn_mul(cx, tn_ceil_div(cx, tn_byte_count(cx, var->type), alignment), alignment));
    double likely_size = tn_likely_count(cx, var->type) * tn_dtype_size(var->dtype);
    slot *home = take_free_slot(p, bytes, likely_size);
    if (!home) {
        home = TN_NEW(cx, slot, 1);
        *home = (slot){.size = bytes, .region = p->plan.workspaces.count};
        TN_PUSH(cx, p->in_region, home);
    }
    home->size = at_least(cx, home->size, bytes);
    if (likely_size > home->likely_size) home->likely_size = likely_size;
    tn_map_put(cx, &p->plan.places, var, home);
}

static void close_region(planner *p) {
    tn_ctx *cx = p->cx;
    tn_node size = tn_int(cx, 0), workspace = NULL;
    TN_EACH (home, p->in_region) {
        (*home)->place.offset = size;
        size = tn_simplify(cx, tn_add(cx, size, (*home)->size));
    }
    /* Bytes may outnumber the limit on elements, so the type is made unchecked. */
    if (p->in_region.count)
        workspace =
            tn_tensor_var(cx, "workspace", tn_make(cx, TN_HEADER(.kind = TN_TENSOR_TYPE, .dtype = TN_U8), &size, 1));
    TN_EACH (home, p->in_region) (*home)->place.workspace = workspace;
    TN_PUSH(cx, p->plan.workspaces, workspace);
    p->in_region.count = 0;
}

tn_memory_plan tn_plan_memory(tn_ctx *cx, tn_node suite, bool returned) {
    tn_node body = tn_suite_body(suite);
    tn_nodes *mentioned = TN_NEW(cx, tn_nodes, (size_t)body->count);
    tn_map last_user = {0};
    for (int i = 0; i < body->count; i++) {
        mentioned[i] = tn_collect(cx, body->at[i], TN_VAR);
        TN_EACH (var, mentioned[i]) tn_map_put(cx, &last_user, *var, &mentioned[i]);
    }
    TN_EACH (result, *tn_suite_results(suite)) tn_map_put(cx, &last_user, *result, suite);

    planner p = {.cx = cx};
    for (int i = 0; i < body->count; i++) {
        tn_node statement = body->at[i];
        if (statement->kind == TN_BINDING && !(returned && tn_map_get(&last_user, tn_var_of(statement)) == suite))
            place_tensor(&p, tn_var_of(statement));
        TN_EACH (var, mentioned[i]) {
            slot *home = tn_map_get(&p.plan.places, *var);
            if (home && tn_map_get(&last_user, *var) == &mentioned[i]) TN_PUSH(cx, p.free, home);
        }
        if (tn_starts_region(statement)) close_region(&p);
    }
    close_region(&p);
    return p.plan;
}
