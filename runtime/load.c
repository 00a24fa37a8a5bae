/* tenon_load. This file alone is left out of artifacts. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/model.h"

static const char not_a_model[] = "it is not a model compiled by Tenon";

/* What has been acquired so far. */
typedef struct {
    struct stat status;
    const char *file;
    void *library;
} loading;

/* Each step returns NULL, or why it failed. */

static const char *map_file(loading *load, const char *path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return strerror(errno);
    const char *problem = NULL;
    if (fstat(descriptor, &load->status)) {
        problem = strerror(errno);
    } else if (!S_ISREG(load->status.st_mode) || (size_t)load->status.st_size < sizeof(Elf64_Ehdr)) {
        problem = not_a_model;
    } else {
        const char *file = mmap(NULL, (size_t)load->status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (file == MAP_FAILED)
            problem = strerror(errno);
        else
            load->file = file;
    }
    close(descriptor);
    return problem;
}

static bool lies_in_file(const loading *load, uint64_t offset, uint64_t size) {
    return offset <= (uint64_t)load->status.st_size && size <= (uint64_t)load->status.st_size - offset;
}

/* dlopen maps a truncated file without complaint, and the process dies on reaching the missing pages. */
static const char *check_complete(const loading *load) {
    static const char truncated[] = "the file is truncated";
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)load->file;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64) return not_a_model;
    if (!lies_in_file(load, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr))) return truncated;
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, load->file + header->e_phoff + i * sizeof segment, sizeof segment);
        if (!lies_in_file(load, segment.p_offset, segment.p_filesz)) return truncated;
    }
    return NULL;
}

/* dlopen returns whatever it has already loaded under a name, even if the file has been replaced since. So the name
 * spells out the file's identity, with "./" for each one bit and "/" for each zero, which leads to the same place. */
static const char *open_library(loading *load, const char *path) {
    const uint64_t identity[] = {load->status.st_dev, load->status.st_ino};
    char name[PATH_MAX];
    char *end = stpcpy(name, *path == '/' ? "/" : "./");
    for (int bit = 0; bit < 128; bit++) end = stpcpy(end, identity[bit / 64] >> bit % 64 & 1 ? "./" : "/");
    const size_t room = (size_t)(name + sizeof name - end);
    if ((size_t)snprintf(end, room, "%s", path) >= room) return strerror(ENAMETOOLONG);

    load->library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (load->library) return NULL;
    const char *problem = dlerror();
    return strncmp(problem, name, strlen(name)) ? problem : problem + strlen(name) + strlen(": ");
}

static void release(void *library, const void *file, size_t file_size) {
    if (library) dlclose(library);
    if (file) munmap((void *)file, file_size);
}

static void unload(tenon_model *model) { release(model->library, model->file, model->file_size); }

static tenon_model *open_model(loading *load, const char *path) {
    const char *problem = map_file(load, path);
    if (load->file) problem = check_complete(load);
    if (!problem) problem = open_library(load, path);
    const tn_artifact *const *artifact = problem ? NULL : dlsym(load->library, TN_ARTIFACT_SYMBOL);
    if (artifact && (*artifact)->format_version == TN_FORMAT_VERSION)
        return tn_new_model(*artifact, &tn_process_shared);

    tn_error *error = tn_thread_error();
    tn_report(error, TENON_RUNTIME_ERROR, "cannot load '%s': ", path);
    if (artifact)
        tn_report_more(error, "it has format version %u, but this runtime reads version %d; compile it again",
                       (*artifact)->format_version, TN_FORMAT_VERSION);
    else
        tn_report_more(error, "%s", problem ? problem : not_a_model);
    return NULL;
}

tenon_model *tenon_load(const char *path) {
    loading load = {0};
    tenon_model *model = open_model(&load, path);
    if (!model) {
        release(load.library, load.file, (size_t)load.status.st_size);
        return NULL;
    }
    model->unload = unload;
    model->library = load.library;
    model->file = load.file;
    model->file_size = (size_t)load.status.st_size;
    return model;
}
