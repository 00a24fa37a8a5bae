/* Tensors whose lives do not overlap take turns in a slot, which is as large as the largest of them. */
#include "graph/memory.h"

#include "arith/simplify.h"

enum { ALIGNMENT = 64 };

typedef struct {
    tn_node size, offset;
    int64_t likely_size;
} slot;
typedef TN_ARRAY(slot *) slots;

/* Takes the tightest fit, or else the largest, which grows. Of equals it takes the last freed, whose memory is warm. */
static slot *take_free_slot(slots *free, int64_t needed) {
    int best = -1;
    for (int i = 0; i < free->count; i++) {
        int64_t size = free->at[i]->likely_size, best_size = best < 0 ? -1 : free->at[best]->likely_size;
        if (best_size < needed ? size >= best_size : size >= needed && size <= best_size) best = i;
    }
    if (best < 0) return NULL;
    slot *taken = free->at[best];
    for (free->count--; best < free->count; best++) free->at[best] = free->at[best + 1];
    return taken;
}

static tn_map last_uses(tn_ctx *cx, tn_node body) {
    tn_map last = {0};
    TN_EACH (binding, *body)
        if ((*binding)->kind == TN_BINDING)
            TN_EACH (arg, *tn_value_of(*binding)) tn_map_put(cx, &last, *arg, *binding);
    return last;
}

/* The larger of two sizes, without naming either twice. */
static tn_node at_least(tn_ctx *cx, tn_node size, tn_node needed) {
    for (tn_node rest = size; rest->kind == TN_MAX; rest = rest->at[0])
        if (rest->at[1] == needed || rest->at[0] == needed) return size;
    return tn_simplify(cx, tn_max(cx, size, needed));
}

tn_memory_plan tn_plan_memory(tn_ctx *cx, tn_node func) {
    tn_map last = last_uses(cx, tn_func_body(func)), homes = {0}, results = {0};
    TN_EACH (result, *tn_func_results(func)) tn_map_put(cx, &results, *result, *result);
    slots all = {0}, free = {0};
    tn_nodes placed = {0};
    tn_node alignment = tn_int(cx, ALIGNMENT);
    TN_EACH (binding, *tn_func_body(func)) {
        if ((*binding)->kind != TN_BINDING) continue;
        tn_node var = tn_var_of(*binding);
        if (!tn_map_get(&results, var)) {
            tn_node bytes =
                tn_simplify(cx, tn_mul(cx, tn_ceil_div(cx, tn_byte_count(cx, var->type), alignment), alignment));
            slot *home = take_free_slot(&free, tn_likely(cx, bytes));
            if (!home) {
                home = TN_NEW(cx, slot, 1);
                TN_PUSH(cx, all, home);
            }
            home->size = home->size ? at_least(cx, home->size, bytes) : bytes;
            home->likely_size = tn_max64(home->likely_size, tn_likely(cx, bytes));
            tn_map_put(cx, &homes, var, home);
            TN_PUSH(cx, placed, var);
        }
        TN_EACH (arg, *tn_value_of(*binding)) {
            if (tn_map_get(&last, *arg) != *binding || !tn_map_get(&homes, *arg)) continue;
            tn_map_put(cx, &last, *arg, NULL);
            TN_PUSH(cx, free, tn_map_get(&homes, *arg));
        }
    }
    tn_memory_plan plan = {.size = tn_int(cx, 0)};
    TN_EACH (home, all) {
        (*home)->offset = plan.size;
        plan.size = tn_simplify(cx, tn_add(cx, plan.size, (*home)->size));
    }
    TN_EACH (var, placed) tn_map_put(cx, &plan.offsets, *var, ((slot *)tn_map_get(&homes, *var))->offset);
    return plan;
}
