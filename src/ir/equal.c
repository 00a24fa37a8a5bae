/* Structural equality. Variables pair up where they are first met, within each function. */
#include "ir/walk.h"

#include <string.h>

typedef struct {
    tn_ctx *cx;
    tn_map forward, backward; /* nodes already found equal */
} pairing;

static bool name_matters(tn_kind kind) {
    return kind == TN_STRING || kind == TN_ATTR || kind == TN_CHECK || kind == TN_ASSERT;
}

static bool same_header(tn_node a, tn_node b) {
    if (a->kind != b->kind || a->hash != b->hash || a->count != b->count) return false;
    if (!tn_dtype_equal(a->dtype, b->dtype)) return false;
    if (name_matters(a->kind) && strcmp(a->name, b->name) != 0) return false;
    if (a->kind != TN_CONSTANT) return a->imm.i == b->imm.i;
    size_t size = tn_constant_size(a);
    return size == tn_constant_size(b) && (!size || a->imm.p == b->imm.p || memcmp(a->imm.p, b->imm.p, size) == 0);
}

static bool equal(pairing *p, tn_node a, tn_node b) {
    if (!a || !b) return a == b;
    if (tn_map_get(&p->forward, a) == b) return true;
    if (!same_header(a, b)) return false;
    if (a->kind == TN_VAR) {
        if (tn_map_get(&p->forward, a) || tn_map_get(&p->backward, b)) return false;
        tn_map_put(p->cx, &p->backward, b, a);
    }
    if (!equal(p, a->type, b->type)) return false;
    for (int i = 0; i < a->count; i++) {
        if (!(a->kind == TN_MODULE ? tn_equal(p->cx, a->at[i], b->at[i]) : equal(p, a->at[i], b->at[i]))) return false;
        if (a->kind == TN_REDUCE && i > 0 && !equal(p, a->at[i]->extent, b->at[i]->extent)) return false;
    }
    tn_map_put(p->cx, &p->forward, a, b);
    return true;
}

bool tn_equal(tn_ctx *cx, tn_node a, tn_node b) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    bool result = equal(&(pairing){cx, {.in_scratch = true}, {.in_scratch = true}}, a, b);
    tn_arena_rewind(&cx->scratch, mark);
    return result;
}
