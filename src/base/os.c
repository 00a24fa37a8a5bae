#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

struct tn_file {
    int descriptor;
    const char *name;        /* for errors */
    const char *draft;       /* where an uncommitted file lies, or NULL */
    const char *destination; /* where it goes */
};

static void unmap(void *mapping) {
    const tn_bytes *bytes = mapping;
    if (bytes->size) munmap((void *)bytes->data, bytes->size);
}

void tn_close(tn_file *file) {
    if (file->descriptor >= 0) close(file->descriptor);
    if (file->draft) unlink(file->draft);
    file->descriptor = -1;
    file->draft = NULL;
}

static void close_file(void *file) { tn_close(file); }

static tn_file *new_file(tn_ctx *cx, const char *name) {
    tn_file *file = TN_NEW(cx, tn_file, 1);
    *file = (tn_file){.descriptor = -1, .name = name};
    tn_defer(cx, close_file, file);
    return file;
}

static _Noreturn void fail_on(tn_ctx *cx, const char *action, tn_file *file, const char *cause) {
    tn_close(file);
    tn_fail(cx, "cannot %s %s: %s", action, file->name, cause);
}

tn_bytes tn_map_file(tn_ctx *cx, const char *path) {
    tn_file *file = new_file(cx, tn_format(cx, "'%s'", path));
    tn_bytes *bytes = TN_NEW(cx, tn_bytes, 1);
    bytes->data = (const uint8_t *)"";
    tn_defer(cx, unmap, bytes);

    struct stat status;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block before it is refused */
    if (file->descriptor < 0 || fstat(file->descriptor, &status)) fail_on(cx, "read", file, strerror(errno));
    if (!S_ISREG(status.st_mode))
        fail_on(cx, "read", file, S_ISDIR(status.st_mode) ? strerror(EISDIR) : "it is not a regular file");
    if (status.st_size) {
        const void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
        if (data == MAP_FAILED) fail_on(cx, "read", file, strerror(errno));
        *bytes = (tn_bytes){data, (size_t)status.st_size};
    }
    tn_close(file);
    return *bytes;
}

const char *tn_real_path(tn_ctx *cx, const char *path) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved)) tn_fail(cx, "cannot read '%s': %s", path, strerror(errno));
    return tn_format(cx, "%s", resolved);
}

/* The draft lies beside its destination, because only a rename within one file system is atomic. */
static void open_draft(tn_ctx *cx, tn_file *file) {
    const char *slash = strrchr(file->destination, '/');
    const int folder_length = slash ? (int)(slash + 1 - file->destination) : 0;
    for (int attempt = 0; file->descriptor < 0; attempt++) {
        const char *draft = tn_format(cx, "%.*s.tenon-%d-%d", folder_length, file->destination, getpid(), attempt);
        file->descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor >= 0) file->draft = draft;
        if (file->descriptor < 0 && errno != EEXIST) fail_on(cx, "write", file, strerror(errno));
    }
}

tn_file *tn_create_file(tn_ctx *cx, const char *path) {
    tn_file *file = new_file(cx, tn_format(cx, "'%s'", path));
    struct stat existing;
    if (stat(path, &existing)) {
        file->destination = tn_format(cx, "%s", path);
        open_draft(cx, file);
    } else if (S_ISREG(existing.st_mode)) { /* a link to it stays a link, and its permissions stay too */
        file->destination = realpath(path, TN_NEW(cx, char, PATH_MAX));
        if (!file->destination) fail_on(cx, "write", file, strerror(errno));
        open_draft(cx, file);
        (void)fchmod(file->descriptor, existing.st_mode & ACCESSPERMS);
    } else { /* a device or a pipe must not be replaced */
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        if (file->descriptor < 0) fail_on(cx, "write", file, strerror(errno));
    }
    return file;
}

tn_file *tn_memory_file(tn_ctx *cx, const char *what) {
    tn_file *file = new_file(cx, what);
    file->descriptor = memfd_create("tenon", MFD_CLOEXEC);
    if (file->descriptor < 0) fail_on(cx, "create", file, strerror(errno));
    return file;
}

void tn_write(tn_ctx *cx, tn_file *file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = write(file->descriptor, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR) fail_on(cx, "write", file, strerror(errno));
        if (count > 0) done += (size_t)count;
    }
}

void tn_commit(tn_ctx *cx, tn_file *file) {
    const int descriptor = file->descriptor;
    file->descriptor = -1;
    if (close(descriptor) || (file->draft && rename(file->draft, file->destination)))
        fail_on(cx, "write", file, strerror(errno));
    file->draft = NULL;
}

static const char *resolve(tn_ctx *cx, const char *path) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved)) tn_fail(cx, "cannot find '%s': %s", path, strerror(errno));
    return tn_format(cx, "%s", resolved);
}

/* Resolved, because a debugger that opens a library under /proc/self would read one of its own descriptors. */
const char *tn_memory_file_path(tn_ctx *cx, const tn_file *file) {
    return tn_format(cx, "%s/fd/%d", resolve(cx, "/proc/self"), file->descriptor);
}

void tn_write_file(tn_ctx *cx, const char *path, const void *data, size_t size) {
    tn_file *file = tn_create_file(cx, path);
    tn_write(cx, file, data, size);
    tn_commit(cx, file);
}

/* Moves the descriptor to `lowest` or above, where placing the child's descriptors cannot overwrite it. */
static void prepare_to_pass(tn_ctx *cx, tn_file *file, int lowest) {
    const int raised = fcntl(file->descriptor, F_DUPFD_CLOEXEC, lowest);
    if (raised < 0) fail_on(cx, "pass on", file, strerror(errno));
    close(file->descriptor);
    file->descriptor = raised;
    lseek(raised, 0, SEEK_SET);
}

tn_exit tn_spawn(tn_ctx *cx, const char *const *argv, tn_file *const *files, int file_count) {
    for (int i = 0; i < file_count; i++) prepare_to_pass(cx, files[i], file_count);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int i = 0; i < file_count && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, files[i]->descriptor, i);
    pid_t child = 0;
    if (!error) error = posix_spawn(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) tn_fail(cx, "cannot start '%s': %s", argv[0], strerror(error));

    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return WIFSIGNALED(status) ? (tn_exit){.signal = WTERMSIG(status)} : (tn_exit){.status = WEXITSTATUS(status)};
}

/* The kernel's list of mappings has the true path; the loader's may be relative to an earlier working directory. */
const char *tn_own_folder(tn_ctx *cx) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) tn_fail(cx, "cannot read '/proc/self/maps': %s", strerror(errno));
    const uintptr_t here = (uintptr_t)tn_own_folder;
    char line[2 * PATH_MAX];
    const char *path = NULL;
    while (!path && fgets(line, sizeof line, maps)) {
        char *dash;
        if (strtoull(line, &dash, 16) <= here && here < strtoull(dash + 1, NULL, 16)) path = strchr(line, '/');
    }
    fclose(maps);
    TN_ASSERT(cx, path);
    return tn_copy_string(cx, path, (size_t)(strrchr(path, '/') - path));
}
