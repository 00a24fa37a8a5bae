#include "cli/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <zip.h>

#include "cli/npy.h"
#include "driver/request.h"
#include "ir/scalar.h"

enum { PREVIEW_COUNT = 8 };

static const char *show_scalar(tn_ctx *cx, tn_dtype type, tn_scalar value) {
    if (tn_is_float(type)) return tn_format(cx, "%g", value.f);
    return tn_is_signed(type) ? tn_format(cx, "%" PRId64, value.i) : tn_format(cx, "%" PRIu64, (uint64_t)value.i);
}

const char *cli_preview(tn_ctx *cx, const tenon_tensor *tensor) {
    tn_text text = {0};
    tn_append_tensor_type(cx, &text, tensor);
    tn_dtype type = tn_dtype_of(tensor);
    int64_t count = tn_tensor_count(tensor);
    for (int64_t i = 0; i < tn_min64(count, PREVIEW_COUNT); i++)
        tn_append(cx, &text, " %s", show_scalar(cx, type, tn_scalar_read(type, tensor->data, i)));
    if (count > PREVIEW_COUNT) tn_append(cx, &text, " ...");
    return text.chars;
}

static bool survives(tn_dtype to, tn_scalar after, tn_dtype from, tn_scalar before) {
    if (tn_is_float(to)) return isfinite(after.f) || !isfinite(before.f);
    return after.i == before.i && (after.i >= 0 || tn_is_signed(to) == tn_is_signed(from));
}

/* NumPy makes float64 and int64 unless told otherwise, so those choices are forgiven. No other is. */
static tenon_tensor convert(tn_ctx *cx, tenon_tensor array, const tenon_tensor_info *input) {
    tn_dtype from = tn_dtype_of(&array), to = tn_declared_dtype(input);
    if (tn_dtype_equal(from, to)) return array;
    if (!(tn_dtype_equal(from, TN_F64) && tn_is_float(to)) && !(tn_is_integer(from) && tn_is_integer(to)))
        tn_fail(cx, "input '%s' must be %s, not %s", input->name, tn_dtype_name(cx, to), tn_dtype_name(cx, from));
    tenon_tensor converted = tn_new_tensor(cx, to, array.shape, array.ndim);
    for (int64_t i = 0, count = tn_tensor_count(&array); i < count; i++) {
        tn_scalar before = tn_scalar_read(from, array.data, i), after = tn_scalar_cast(to, from, before);
        if (!survives(to, after, from, before))
            tn_fail(cx, "input '%s' is %s, which cannot hold %s", input->name, tn_dtype_name(cx, to),
                    show_scalar(cx, from, before));
        tn_scalar_write(to, converted.data, i, after);
    }
    return converted;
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

static void read_npz(tn_ctx *cx, const tenon_model_info *info, const char *path, tenon_tensor *inputs) {
    zip_t *archive = *open_archive(cx, path, ZIP_RDONLY);
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        cx->where = path;
        zip_stat_t entry;
        if (zip_stat_index(archive, i, 0, &entry) != 0) tn_fail(cx, "%s", zip_strerror(archive));
        size_t length = strlen(entry.name) - (tn_has_extension(entry.name, ".npy") ? strlen(".npy") : 0);
        int input = tn_find_input(cx, info, tn_copy_string(cx, entry.name, length));
        cx->where = tn_format(cx, "%s: array '%s'", path, info->inputs[input].name);
        inputs[input] = cli_parse_npy(cx, read_member(cx, archive, &entry));
    }
}

tenon_tensor *cli_read_inputs(tn_ctx *cx, const tenon_model_info *info, const char *path) {
    tenon_tensor *inputs = TN_NEW(cx, tenon_tensor, info->input_count);
    if (tn_has_extension(path, ".npy")) {
        if (info->input_count != 1)
            tn_fail(cx, "'%s' holds one array, but the model has %d inputs; use .npz", path, info->input_count);
        tn_bytes file = tn_map_file(cx, path);
        cx->where = path;
        inputs[0] = cli_parse_npy(cx, file);
    } else {
        read_npz(cx, info, path, inputs);
    }
    cx->where = path;
    for (int i = 0; i < info->input_count; i++) {
        if (!inputs[i].data) tn_fail(cx, "there is no array for input '%s'", info->inputs[i].name);
        inputs[i] = convert(cx, inputs[i], &info->inputs[i]);
    }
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
