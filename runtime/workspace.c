#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/os.h"

static bool try_take(tn_workspace *workspace) {
    return !atomic_load_explicit(&workspace->in_use, memory_order_relaxed) &&
           !atomic_exchange_explicit(&workspace->in_use, true, memory_order_acquire);
}

tn_workspace *tn_take_workspace(tn_workspace_list *list) {
    tn_workspace *workspace = atomic_load(list);
    while (workspace && !try_take(workspace)) workspace = workspace->next;
    if (!workspace) {
        workspace = calloc(1, sizeof *workspace);
        if (!workspace) return NULL;
        atomic_init(&workspace->in_use, true);
        while (!atomic_compare_exchange_weak(list, &workspace->next, workspace)) continue;
    }

    return workspace;
}

void tn_return_workspace(tn_workspace *workspace) {
    atomic_store_explicit(&workspace->in_use, false, memory_order_release);
}

void *tn_reserve(tn_block *block, size_t size) {
    if (!block->memory || size > block->size) {
        free(block->memory);
        block->memory = tn_alloc_pages(size);
        block->size = size;
    }
    return block->memory;
}

void *tn_block_at(tn_blocks *blocks, int position, size_t size, size_t kept) {
    if (position >= blocks->count) {
        const int count = 2 * position + 1;
        tn_block *longer = realloc(blocks->at, (size_t)count * sizeof *longer);
        if (!longer) return NULL;
        memset(longer + blocks->count, 0, (size_t)(count - blocks->count) * sizeof *longer);
        *blocks = (tn_blocks){longer, count};
    }
    tn_block *block = &blocks->at[position], roomier = {0};
    if (!kept || size <= block->size) return tn_reserve(block, size);
    if (!tn_reserve(&roomier, size + kept)) return NULL; /* so that appending takes linear time */
    memcpy(roomier.memory, block->memory, kept);
    free(block->memory);
    *block = roomier;
    return block->memory;
}

static void free_blocks(tn_blocks *blocks) {
    for (int i = 0; i < blocks->count; i++) free(blocks->at[i].memory);
    free(blocks->at);
    *blocks = (tn_blocks){0};
}

static void empty(tn_workspace *workspace) {
    free_blocks(&workspace->arguments);
    free_blocks(&workspace->values);
    free(workspace->scratch.memory);
    workspace->scratch = (tn_block){0};
}

void tn_trim_workspaces(tn_workspace_list *list) {
    for (tn_workspace *workspace = atomic_load(list); workspace; workspace = workspace->next) {
        if (!try_take(workspace)) continue;
        empty(workspace);
        tn_return_workspace(workspace);
    }
}

/* One still in use belongs to a thread that a fork left behind, and may be half changed. */
void tn_free_workspaces(tn_workspace_list *list) {
    tn_trim_workspaces(list);
    for (tn_workspace *workspace = atomic_exchange(list, NULL), *next; workspace; workspace = next) {
        next = workspace->next;
        free(workspace);
    }
}
