/* Memory for one run at a time, kept for the next so that a steady run allocates nothing and touches no new page. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

typedef struct {
    char *memory;
    size_t size;
} tn_block;

typedef struct {
    tn_block *at;
    int count;
} tn_blocks;

typedef struct tn_workspace {
    struct tn_workspace *next;
    atomic_bool in_use;
    tn_blocks arguments, values;
    tn_block scratch;
} tn_workspace;

/* It grows to the most runs ever at once. It has no lock, which a fork could leave held. */
typedef _Atomic(tn_workspace *) tn_workspace_list;

/* Those that return pointers give NULL when memory runs out. */
tn_workspace *tn_take_workspace(tn_workspace_list *list);
void tn_return_workspace(tn_workspace *workspace);
/* At least `size` bytes, 64-byte aligned. The old contents may be lost. */
void *tn_reserve(tn_block *block, size_t size);
/* The same for one of a row of blocks, but its first `kept` bytes stay. */
void *tn_block_at(tn_blocks *blocks, int position, size_t size, size_t kept);

/* Frees the memory of the workspaces that are not in use. */
void tn_trim_workspaces(tn_workspace_list *list);
void tn_free_workspaces(tn_workspace_list *list);
