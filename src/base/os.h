/* All that the compiler asks of the operating system. Failures name the file and the cause. */
#pragma once

#include "base/context.h"
#include "runtime/os.h" /* tn_usable_cores, tn_nanoseconds */

typedef struct {
    const uint8_t *data; /* never NULL */
    size_t size;
} tn_bytes;

/* A regular file's contents, mapped read-only for the context's life. */
tn_bytes tn_map_file(tn_ctx *cx, const char *path);
/* The absolute path of something that exists, with no symbolic link in it. */
const char *tn_real_path(tn_ctx *cx, const char *path);

/* A file being written. Closing the context closes it. */
typedef struct tn_file tn_file;

/* A file that appears at `path` only on tn_commit, and otherwise leaves nothing. */
tn_file *tn_create_file(tn_ctx *cx, const char *path);
/* A file that lives in memory and has no name; `what` describes it in errors. */
tn_file *tn_memory_file(tn_ctx *cx, const char *what);
void tn_write(tn_ctx *cx, tn_file *file, const void *data, size_t size);
void tn_commit(tn_ctx *cx, tn_file *file);
/* A path by which this process can open a memory file until tn_close. */
const char *tn_memory_file_path(tn_ctx *cx, const tn_file *file);
/* Releases a file before the context ends. */
void tn_close(tn_file *file);

/* Creates, writes and commits. */
void tn_write_file(tn_ctx *cx, const char *path, const void *data, size_t size);

typedef struct {
    int status; /* the exit status */
    int signal; /* the signal that ended the process, or 0 */
} tn_exit;

/* Runs a program to its end. `argv` ends with NULL. Its descriptor i is files[i], positioned at the start. */
tn_exit tn_spawn(tn_ctx *cx, const char *const *argv, tn_file *const *files, int file_count);
/* The folder of the executable or shared library that holds this code. */
const char *tn_own_folder(tn_ctx *cx);
