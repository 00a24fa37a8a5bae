#include "runtime/workspace.h"

#include <stdlib.h>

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
    workspace->arguments.cursor = &workspace->arguments.first;
    workspace->values.cursor = &workspace->values.first;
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

void *tn_next_block(tn_blocks *blocks, size_t size) {
    if (!*blocks->cursor) *blocks->cursor = calloc(1, sizeof(tn_block));
    tn_block *block = *blocks->cursor;
    if (!block) return NULL;
    blocks->cursor = &block->next;
    return tn_reserve(block, size);
}

static void free_blocks(tn_blocks *blocks) {
    while (blocks->first) {
        tn_block *block = blocks->first;
        blocks->first = block->next;
        free(block->memory);
        free(block);
    }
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
