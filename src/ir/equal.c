/* Structural equality. Variables pair up where they are defined, or else first met, within each function. */
#include "ir/walk.h"

#include <string.h>

typedef struct {
    tn_ctx *cx;
    tn_map forward, backward; /* variables */
    tn_map known;             /* other nodes found equal under those pairs */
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

static bool equal(pairing *p, tn_node a, tn_node b);

static bool is_paired(const pairing *p, tn_node a, tn_node b) {
    return tn_map_get(&p->forward, a) == b && tn_map_get(&p->backward, b) == a;
}

static bool is_unpaired(const pairing *p, tn_node a, tn_node b) {
    return !tn_map_get(&p->forward, a) && !tn_map_get(&p->backward, b);
}

/* Sibling scopes may bind one variable on one side and two on the other, so a definition may change a pair. */
static bool define_pair(pairing *p, tn_node a, tn_node b) {
    if (!same_header(a, b) || !equal(p, a->type, b->type)) return false;
    if (!is_paired(p, a, b) && !is_unpaired(p, a, b)) p->known = (tn_map){.in_scratch = true};
    tn_map_put(p->cx, &p->forward, a, b);
    tn_map_put(p->cx, &p->backward, b, a);
    return true;
}

static bool equal_range(pairing *p, tn_node a, tn_node b, int first, int end) {
    for (int i = first; i < end; i++)
        if (!(a->kind == TN_MODULE ? tn_equal(p->cx, a->at[i], b->at[i]) : equal(p, a->at[i], b->at[i]))) return false;
    return true;
}

static bool equal_children(pairing *p, tn_node a, tn_node b) {
    if (a->kind == TN_REDUCE) {
        for (int i = 1; i < a->count; i++)
            if (!equal(p, a->at[i]->extent, b->at[i]->extent) || !define_pair(p, a->at[i], b->at[i])) return false;
        return equal_range(p, a, b, 0, 1);
    }
    if (tn_kinds[a->kind].children[0] != 'v') return equal_range(p, a, b, 0, a->count);
    int scope = a->count - (a->kind == TN_LET || a->kind == TN_FOR); /* the first child that sees the variable */
    return equal_range(p, a, b, 1, scope) && define_pair(p, tn_var_of(a), tn_var_of(b)) &&
           equal_range(p, a, b, scope, a->count);
}

static bool equal(pairing *p, tn_node a, tn_node b) {
    if (!a || !b) return a == b;
    if (a->kind == TN_VAR) return is_paired(p, a, b) || (is_unpaired(p, a, b) && define_pair(p, a, b));
    if (tn_map_get(&p->known, a) == b) return true;
    if (!same_header(a, b) || !equal(p, a->type, b->type) || !equal_children(p, a, b)) return false;
    tn_map_put(p->cx, &p->known, a, b);
    return true;
}

bool tn_equal(tn_ctx *cx, tn_node a, tn_node b) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    bool result = equal(&(pairing){cx, {.in_scratch = true}, {.in_scratch = true}, {.in_scratch = true}}, a, b);
    tn_arena_rewind(&cx->scratch, mark);
    return result;
}
