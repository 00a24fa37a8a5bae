#include "base/containers.h"

#include <limits.h>
#include <string.h>

void *tn_grow(tn_ctx *cx, const void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return (void *)items;
    if (count > INT_MAX / 2) tn_fail(cx, "a list has more than %d entries", INT_MAX / 2);
    *capacity = count < 2 ? 4 : 2 * count;
    void *grown = tn_alloc(cx, &cx->arena, (size_t)*capacity, size);
    return count ? memcpy(grown, items, (size_t)count * size) : grown;
}

struct tn_map_slot {
    const void *key, *value;
};

static struct tn_map_slot *find_slot(const tn_map *map, const void *key) {
    uint32_t mask = map->capacity - 1, at = (uint32_t)tn_hash_mix(0, (uintptr_t)key) & mask;
    while (map->slots[at].key && map->slots[at].key != key) at = (at + 1) & mask;
    return &map->slots[at];
}

void *tn_map_get(const tn_map *map, const void *key) { return map->count ? (void *)find_slot(map, key)->value : NULL; }

void tn_map_put(tn_ctx *cx, tn_map *map, const void *key, const void *value) {
    if (map->count * 2 >= map->capacity) {
        tn_map old = *map;
        map->capacity = old.capacity ? 4 * old.capacity : 16;
        map->slots = tn_alloc(cx, map->in_scratch ? &cx->scratch : &cx->arena, map->capacity, sizeof *map->slots);
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i].key) *find_slot(map, old.slots[i].key) = old.slots[i];
    }
    struct tn_map_slot *slot = find_slot(map, key);
    if (!slot->key) map->count++;
    *slot = (struct tn_map_slot){key, value};
}

uint64_t tn_hash_bytes(const void *bytes, size_t count) {
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++) hash = tn_hash_mix(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}
