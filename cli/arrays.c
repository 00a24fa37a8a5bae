#include "cli/arrays.h"

#include <string.h>
#include <zip.h>

#include "cli/npy.h"
#include "driver/arrays.h"
#include "driver/request.h"

enum { PREVIEW_COUNT = 8 };

const char *cli_preview(tn_ctx *cx, const tenon_tensor *tensor) {
    tn_text text = {0};
    tn_append_tensor_type(cx, &text, tensor);
    tn_dtype type = tn_dtype_of(tensor);
    int64_t count = tn_tensor_count(tensor);
    for (int64_t i = 0; i < tn_min64(count, PREVIEW_COUNT); i++)
        tn_append(cx, &text, " %s", tn_show_scalar(cx, type, tn_scalar_read(type, tensor->data, i)));
    if (count > PREVIEW_COUNT) tn_append(cx, &text, " ...");
    return text.chars;
}

static void discard_archive(void *resource) {
    zip_t **archive = resource;
    if (*archive) zip_discard(*archive);
}

/* The context discards the archive that it finds here when it ends. */
static zip_t **open_archive(tn_ctx *cx, const char *path, int flags) {
    zip_t **archive = TN_NEW(cx, zip_t *, 1);
    tn_defer(cx, discard_archive, archive);
    int code;
    *archive = zip_open(path, flags, &code);
    if (*archive) return archive;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const char *reason = tn_format(cx, "%s", zip_error_strerror(&error));
    zip_error_fini(&error);
    tn_fail(cx, "cannot open '%s' as an .npz file: %s", path, reason);
}

static void close_member(void *member) { zip_fclose(member); }

static tn_bytes read_member(tn_ctx *cx, zip_t *archive, const zip_stat_t *entry) {
    zip_file_t *member = zip_fopen_index(archive, entry->index, 0);
    if (!member) tn_fail(cx, "%s", zip_strerror(archive));
    tn_defer(cx, close_member, member);
    uint8_t *data = TN_NEW(cx, uint8_t, entry->size), beyond;
    /* libzip checks the CRC only when a read meets the end. */
    zip_int64_t size = zip_fread(member, data, entry->size);
    zip_int64_t extra = size < 0 ? -1 : zip_fread(member, &beyond, 1);
    if (extra < 0) tn_fail(cx, "%s", zip_file_strerror(member));
    if (extra || (zip_uint64_t)size != entry->size) tn_fail(cx, "its size is not the one that the archive states");
    return (tn_bytes){data, entry->size};
}

static cli_arrays read_npz(tn_ctx *cx, const char *path) {
    zip_t *archive = *open_archive(cx, path, ZIP_RDONLY);
    cli_arrays arrays = {0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        cx->where = path;
        zip_stat_t entry;
        if (zip_stat_index(archive, i, 0, &entry) != 0) tn_fail(cx, "%s", zip_strerror(archive));
        size_t length = strlen(entry.name) - (tn_has_extension(entry.name, ".npy") ? strlen(".npy") : 0);
        const char *name = tn_copy_string(cx, entry.name, length);
        cx->where = tn_format(cx, "%s: array '%s'", path, name);
        TN_PUSH(cx, arrays, (tenon_array){name, cli_parse_npy(cx, read_member(cx, archive, &entry))});
    }
    return arrays;
}

cli_arrays cli_read_arrays(tn_ctx *cx, const char *path) {
    cli_arrays arrays = {0};
    if (tn_has_extension(path, ".npy")) {
        tn_bytes file = tn_map_file(cx, path);
        cx->where = path;
        TN_PUSH(cx, arrays, (tenon_array){NULL, cli_parse_npy(cx, file)});
    } else {
        arrays = read_npz(cx, path);
    }
    cx->where = NULL;
    return arrays;
}

tenon_tensor *cli_read_inputs(tn_ctx *cx, const tenon_model_info *info, const char *path) {
    cli_arrays arrays = cli_read_arrays(cx, path);
    cx->where = path;
    tenon_tensor *inputs = tn_arrange_inputs(cx, info, arrays.at, arrays.count);
    cx->where = NULL;
    return inputs;
}

static size_t data_size(const tenon_tensor *tensor) {
    return tn_dense_bytes(tn_dtype_of(tensor), tensor->shape, tensor->ndim);
}

static void write_npy(tn_ctx *cx, const tenon_tensor *tensor, const char *path) {
    tn_text header = cli_npy_header(cx, tensor);
    tn_file *file = tn_create_file(cx, path);
    tn_write(cx, file, header.chars, header.length);
    tn_write(cx, file, tensor->data, data_size(tensor));
    tn_commit(cx, file);
}

static bool add_member(tn_ctx *cx, zip_t *archive, const char *name, const tenon_tensor *tensor) {
    const char *file_name = tn_format(cx, "%s.npy", name);
    tn_text header = cli_npy_header(cx, tensor);
    zip_buffer_fragment_t parts[] = {{(uint8_t *)header.chars, header.length}, {tensor->data, data_size(tensor)}};
    zip_source_t *source = zip_source_buffer_fragment(archive, parts, TN_COUNT(parts), 0);
    /* A model may list one output twice. */
    zip_int64_t index = source ? zip_file_add(archive, file_name, source, ZIP_FL_OVERWRITE) : -1;
    if (index < 0) zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

void cli_write_outputs(tn_ctx *cx, const tenon_model_info *info, const tenon_tensor *outputs, const char *path) {
    if (tn_has_extension(path, ".npy")) {
        if (info->output_count != 1)
            tn_fail(cx, "'%s' can hold one array, but the model has %d outputs; use .npz", path, info->output_count);
        write_npy(cx, outputs, path);
        return;
    }
    /* libzip writes to a temporary file, which zip_close renames. */
    zip_t **archive = open_archive(cx, path, ZIP_CREATE | ZIP_TRUNCATE);
    bool added = true;
    for (int i = 0; added && i < info->output_count; i++)
        added = add_member(cx, *archive, info->outputs[i].name, &outputs[i]);
    if (!added || zip_close(*archive) != 0) tn_fail(cx, "cannot write '%s': %s", path, zip_strerror(*archive));
    *archive = NULL;
}
