#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { CHUNK_SIZE = 256 * 1024, ALIGNMENT = alignof(max_align_t) };

struct tn_chunk {
    tn_chunk *previous;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static tn_chunk *take_chunk(tn_arena *arena, size_t size) {
    tn_chunk *chunk = arena->spare;
    if (chunk && chunk->size >= size) {
        arena->spare = NULL;
        return chunk;
    }
    if (size < CHUNK_SIZE) size = CHUNK_SIZE;
    chunk = malloc(sizeof *chunk + size);
    if (!chunk) return NULL;
    chunk->size = size;
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
    return chunk;
}

void *tn_arena_alloc(tn_arena *arena, size_t size) {
    if (size > SIZE_MAX / 2) return NULL;
    size_t padded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->chunk || padded > arena->chunk->size - arena->used) {
        tn_chunk *chunk = take_chunk(arena, padded);
        if (!chunk) return NULL;
        chunk->previous = arena->chunk;
        arena->chunk = chunk;
        arena->used = 0;
    }
    void *start = arena->chunk->bytes + arena->used;
    arena->used += padded;
    ASAN_UNPOISON_MEMORY_REGION(start, size);
    return memset(start, 0, size);
}

tn_mark tn_arena_mark(const tn_arena *arena) { return (tn_mark){arena->chunk, arena->used}; }

void tn_arena_rewind(tn_arena *arena, tn_mark mark) {
    while (arena->chunk != mark.chunk) {
        free(arena->spare);
        arena->spare = arena->chunk;
        arena->chunk = arena->chunk->previous;
        arena->used = arena->chunk ? arena->chunk->size : 0;
        ASAN_POISON_MEMORY_REGION(arena->spare->bytes, arena->spare->size);
    }
    if (arena->chunk) ASAN_POISON_MEMORY_REGION(arena->chunk->bytes + mark.used, arena->used - mark.used);
    arena->used = mark.used;
}

void tn_arena_free(tn_arena *arena) {
    tn_arena_rewind(arena, (tn_mark){0});
    free(arena->spare);
    arena->spare = NULL;
}
