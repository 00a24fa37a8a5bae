/* Arrays and hash maps that grow in an arena. A zeroed one is empty. */
#pragma once

#include "base/context.h"

#define TN_ARRAY(T)          \
    struct {                 \
        T *at;               \
        int count, capacity; \
    }

/* `array` is evaluated several times, and the value may not itself push to it. */
#define TN_PUSH(cx, array, ...)                                                                  \
    ((array).at = tn_grow(cx, (array).at, (array).count, &(array).capacity, sizeof *(array).at), \
     (array).at[(array).count] = (__VA_ARGS__), (void)(array).count++)

/* Points `item` at each element of anything with `at` and `count`. */
#define TN_EACH(item, array) \
    for (__typeof__((array).at[0]) *item = (array).at; item && item < (array).at + (array).count; item++)

void *tn_grow(tn_ctx *cx, const void *items, int count, int *capacity, size_t size);

/* From pointers (never NULL) to pointers. It cannot be walked, so addresses never decide an order. */
typedef struct {
    struct tn_map_slot *slots;
    uint32_t count, capacity;
    bool in_scratch; /* grow in cx->scratch, for a map that dies before the next rewind */
} tn_map;

void *tn_map_get(const tn_map *map, const void *key); /* NULL when absent */
void tn_map_put(tn_ctx *cx, tn_map *map, const void *key, const void *value);

static inline uint64_t tn_hash_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}
uint64_t tn_hash_bytes(const void *bytes, size_t count);
