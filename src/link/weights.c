/* The weights go at the end of the file, and the headers of the placeholder's segment and section are pointed at them.
 * The loader then maps them like any constant, and `strip` keeps them. */
#include "link/weights.h"

#include <elf.h>
#include <string.h>

enum { PAGE = 4096 };

static void write_zeros(tn_ctx *cx, tn_file *file, size_t count) {
    static const char zeros[PAGE];
    for (; count > PAGE; count -= PAGE) tn_write(cx, file, zeros, PAGE);
    tn_write(cx, file, zeros, count);
}

static void move_placeholder(tn_ctx *cx, char *image, size_t offset, size_t size) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    Elf64_Phdr *segments = (Elf64_Phdr *)(image + header->e_phoff), *last = NULL;
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD) last = &segments[i];
    TN_ASSERT(cx, last && last->p_memsz == 1 && last->p_flags == PF_R && last->p_vaddr % PAGE == 0);
    last->p_offset = offset;
    last->p_filesz = last->p_memsz = size;

    Elf64_Shdr *sections = (Elf64_Shdr *)(image + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++) {
        if (sections[i].sh_addr != last->p_vaddr || sections[i].sh_size != 1) continue;
        sections[i].sh_offset = offset;
        sections[i].sh_size = size;
    }
}

void tn_write_with_weights(tn_ctx *cx, tn_file *file, tn_bytes library, const tn_program *program) {
    TN_ASSERT(cx, library.size >= sizeof(Elf64_Ehdr));
    size_t end = 0;
    for (int i = 0; i < program->weight_count; i++) {
        TN_ASSERT(cx, program->weights[i].offset >= end);
        end = program->weights[i].offset + program->weights[i].size;
    }
    const size_t start = (size_t)tn_round_up64((int64_t)library.size, PAGE);
    /* Never empty, and a whole vector can be loaded at any weight. */
    const size_t size = end + 64;

    const tn_mark mark = tn_arena_mark(&cx->scratch);
    char *image = TN_SCRATCH(cx, char, start);
    memcpy(image, library.data, library.size);
    move_placeholder(cx, image, start, size);
    tn_write(cx, file, image, start);
    tn_arena_rewind(&cx->scratch, mark);

    size_t written = 0;
    for (int i = 0; i < program->weight_count; i++) {
        const tn_weight *weight = &program->weights[i];
        write_zeros(cx, file, weight->offset - written);
        tn_write(cx, file, weight->data, weight->size);
        written = weight->offset + weight->size;
    }
    write_zeros(cx, file, size - written);
}
