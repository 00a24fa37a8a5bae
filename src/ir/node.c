#include "ir/node.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define AS_INFO(kind, ...) [TN_##kind] = {__VA_ARGS__},
const tn_kind_info tn_kinds[] = {TN_NODES(AS_INFO)};

#define AS_MATH_INFO(function, name, arity) [TN_MATH_##function] = {#name, arity},
const tn_math_info tn_math_functions[] = {TN_MATH_FUNCTIONS(AS_MATH_INFO)};

typedef struct {
    struct entry {
        uint64_t key;
        const void *item;
    } *entries;
    size_t count, capacity;
} table;

struct tn_interner {
    table nodes, strings;
};

static void free_interner(void *resource) {
    struct tn_interner *interner = resource;
    free(interner->nodes.entries);
    free(interner->strings.entries);
}

static struct tn_interner *interner_of(tn_ctx *cx) {
    if (!cx->interner) {
        cx->interner = TN_NEW(cx, struct tn_interner, 1);
        tn_defer(cx, free_interner, cx->interner);
    }
    return cx->interner;
}

static struct entry *next_entry(const table *t, const struct entry *entry) {
    return &t->entries[(size_t)(entry - t->entries + 1) & (t->capacity - 1)];
}

/* Makes room for one more item, and returns where the search for `key` starts. */
static struct entry *first_entry(tn_ctx *cx, table *t, uint64_t key) {
    if (t->count * 2 >= t->capacity) {
        table grown = {.count = t->count, .capacity = t->capacity ? 2 * t->capacity : 1024};
        grown.entries = calloc(grown.capacity, sizeof *grown.entries);
        if (!grown.entries) tn_fail(cx, "out of memory");
        for (size_t i = 0; i < t->capacity; i++) {
            if (!t->entries[i].item) continue;
            struct entry *slot = &grown.entries[t->entries[i].key & (grown.capacity - 1)];
            while (slot->item) slot = next_entry(&grown, slot);
            *slot = t->entries[i];
        }
        free(t->entries);
        *t = grown;
    }
    return &t->entries[key & (t->capacity - 1)];
}

const char *tn_intern(tn_ctx *cx, const char *text) {
    table *strings = &interner_of(cx)->strings;
    size_t length = strlen(text);
    uint64_t key = tn_hash_bytes(text, length);
    struct entry *entry = first_entry(cx, strings, key);
    for (; entry->item; entry = next_entry(strings, entry))
        if (entry->key == key && strcmp(entry->item, text) == 0) return entry->item;
    *entry = (struct entry){key, tn_copy_string(cx, text, length)};
    strings->count++;
    return entry->item;
}

static uint64_t header_hash(tn_node header) {
    bool holds_address = header->kind == TN_CONSTANT || header->kind == TN_CALL;
    uint64_t hash = tn_hash_mix(header->kind, tn_hash_bytes(&header->dtype, sizeof header->dtype));
    hash = tn_hash_mix(hash, holds_address ? 0 : (uint64_t)header->imm.i);
    return tn_hash_mix(hash, header->type ? header->type->hash : 0);
}

/* The slot before each node holds its simplest form. */
tn_node *tn_simplest_slot(tn_node node) { return (tn_node *)node - 1; }

static tn_node new_node(tn_ctx *cx, tn_node header, const char *name, const tn_node *children, int count) {
    static _Atomic uint64_t next_id = 1;
    size_t size = sizeof *header + ((size_t)count + 1) * sizeof(tn_node);
    struct tn_node_data *node = (struct tn_node_data *)((tn_node *)tn_alloc(cx, &cx->arena, 1, size) + 1);
    *node = *header;
    node->name = name;
    node->id = atomic_fetch_add_explicit(&next_id, 1, memory_order_relaxed);
    node->count = count;
    node->hash = header_hash(header);
    for (int i = 0; i < count; i++) {
        node->at[i] = children[i];
        node->hash = tn_hash_mix(node->hash, children[i] ? children[i]->hash : 0);
    }
    return node;
}

static bool is_same(tn_node node, tn_node header, const char *name, const tn_node *children, int count) {
    return node->kind == header->kind && node->count == count && node->imm.i == header->imm.i && node->name == name &&
           node->type == header->type && tn_dtype_equal(node->dtype, header->dtype) &&
           (!count || memcmp(node->at, children, (size_t)count * sizeof(tn_node)) == 0);
}

tn_node tn_make(tn_ctx *cx, tn_node header, const tn_node *children, int count) {
    const char *name = header->name ? tn_intern(cx, header->name) : NULL;
    if (tn_has_flag(header, TN_UNIQUE)) return new_node(cx, header, name, children, count);
    uint64_t key = tn_hash_mix(tn_hash_mix(header_hash(header), (uintptr_t)name), (uintptr_t)header->type);
    for (int i = 0; i < count; i++) key = tn_hash_mix(key, (uintptr_t)children[i]);
    table *nodes = &interner_of(cx)->nodes;
    struct entry *entry = first_entry(cx, nodes, key);
    for (; entry->item; entry = next_entry(nodes, entry))
        if (entry->key == key && is_same(entry->item, header, name, children, count)) return entry->item;
    *entry = (struct entry){key, new_node(cx, header, name, children, count)};
    nodes->count++;
    return entry->item;
}
