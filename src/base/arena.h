/* Bump allocation: everything in an arena is freed at once, or back to a mark. */
#pragma once

#include <stddef.h>

typedef struct tn_chunk tn_chunk;

typedef struct {
    tn_chunk *chunk;
    tn_chunk *spare; /* the last chunk rewound, kept so that work on a chunk's edge does not thrash malloc */
    size_t used;
} tn_arena;

typedef struct {
    tn_chunk *chunk;
    size_t used;
} tn_mark;

/* Zeroed and aligned for any type; NULL when memory runs out. */
void *tn_arena_alloc(tn_arena *arena, size_t size);
tn_mark tn_arena_mark(const tn_arena *arena);
void tn_arena_rewind(tn_arena *arena, tn_mark mark);
void tn_arena_free(tn_arena *arena);
