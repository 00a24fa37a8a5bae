#include "import/onnx/tensors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "base/text.h"
#include "ops/args.h"

enum { LOCATION_DEFAULT, LOCATION_EXTERNAL };

/* By TensorProto.DataType. Those that the IR has, it knows by the same names. */
static const char *const type_names[] = {
    "undefined",
    "float32",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "string",
    "bool",
    "float16",
    "float64",
    "uint32",
    "uint64",
    "complex64",
    "complex128",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "uint4",
    "int4",
    "float4_e2m1fn",
    "float8_e8m0fnu",
    "uint2",
    "int2",
    "float6_e2m3fn",
    "float6_e3m2fn",
};

tn_dtype tn_onnx_element_type(tn_ctx *cx, int64_t data_type) {
    if (data_type <= 0 || data_type >= TN_COUNT(type_names))
        tn_fail(cx, "%lld is not the number of an element type", (long long)data_type);
    tn_dtype type = tn_dtype_parse(type_names[data_type]);
    if (!type.bits) tn_fail(cx, "the element type %s is not supported", type_names[data_type]);
    return type;
}

tn_onnx_declaration tn_onnx_declared(tn_ctx *cx, const tn_onnx_type *type) {
    tn_onnx_declaration declared = {.is_optional = type && type->optional_type};
    if (declared.is_optional) type = type->optional_type->elem_type;
    declared.is_sequence = type && type->sequence_type;
    if (declared.is_sequence) type = type->sequence_type->elem_type;
    if (!type || !type->tensor_type)
        tn_fail(cx,
                "it is not declared as a tensor, a sequence of tensors or an optional, and only those are supported");
    declared.dtype = tn_onnx_element_type(cx, type->tensor_type->elem_type);
    declared.shape = type->tensor_type->shape;
    return declared;
}

static const char *folder_of(tn_ctx *cx, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? tn_copy_string(cx, path, (size_t)(slash - path) + 1) : "./";
}

static bool lies_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (folder[length - 1] == '/' || path[length] == '/');
}

static bool leaves_its_folder(tn_ctx *cx, const char *location) {
    return location[0] == '/' || strstr(tn_format(cx, "/%s/", location), "/../");
}

/* In a Hugging Face cache, the files under REPO/snapshots are links into REPO/blobs, or on into REPO/../blobs. */
static bool lies_in_hub_store(tn_ctx *cx, const char *path, const char *folder) {
    for (const char *at = strstr(folder, "/snapshots/"); at; at = strstr(at + 1, "/snapshots/")) {
        const char *repo = tn_copy_string(cx, folder, (size_t)(at - folder));
        if (lies_within(path, tn_format(cx, "%s/blobs", repo))) return true;
        if (lies_within(path, tn_format(cx, "%sblobs", folder_of(cx, repo)))) return true;
    }
    return false;
}

static const char *resolve_location(tn_ctx *cx, const char *model_path, const char *location) {
    if (!model_path) tn_fail(cx, "its data is in the file '%s', but the model was given without a path", location);
    if (leaves_its_folder(cx, location)) tn_fail(cx, "its data is in '%s', outside the model's folder", location);
    const char *folder = tn_real_path(cx, folder_of(cx, model_path));
    const char *path = tn_real_path(cx, tn_format(cx, "%s/%s", folder, location));
    if (!lies_within(path, folder) && !lies_in_hub_store(cx, path, folder))
        tn_fail(cx, "its data is in '%s', a link to '%s', outside the model's folder", location, path);
    return path;
}

static tn_bytes map_location(tn_ctx *cx, tn_onnx_files *files, const char *location) {
    tn_bytes *file = tn_map_get(&files->by_location, location);
    if (file) return *file;
    file = TN_NEW(cx, tn_bytes, 1);
    *file = tn_map_file(cx, resolve_location(cx, files->model_path, location));
    tn_map_put(cx, &files->by_location, location, file);
    return *file;
}

static const char *external_entry(const tn_onnx_tensor *tensor, const char *key) {
    TN_EACH (entry, tensor->external_data)
        if (entry->key && strcmp(entry->key, key) == 0) return entry->value;
    return NULL;
}

static size_t external_number(tn_ctx *cx, const tn_onnx_tensor *tensor, const char *key, size_t fallback) {
    const char *text = external_entry(tensor, key);
    if (!text) return fallback;
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || number < 0) tn_fail(cx, "the %s of its external data is '%s', not a byte count", key, text);
    return (size_t)number;
}

static tn_bytes external_bytes(tn_ctx *cx, tn_onnx_files *files, const tn_onnx_tensor *tensor, size_t needed) {
    const char *location = external_entry(tensor, "location");
    if (!location) tn_fail(cx, "its data is external, but has no location");
    size_t offset = external_number(cx, tensor, "offset", 0), length = external_number(cx, tensor, "length", needed);
    tn_bytes file = map_location(cx, files, location);
    if (offset > file.size || length > file.size - offset)
        tn_fail(cx, "'%s' is truncated: it has %zu bytes, and the data is %zu bytes at offset %zu", location, file.size,
                length, offset);
    return (tn_bytes){file.data + offset, length};
}

/* Elements of fewer than 8 bits are packed from each byte's low end, except 6-bit ones outside raw data. */
static bool is_packed(const tn_onnx_tensor *tensor, tn_dtype type) {
    return type.bits < 8 && (type.bits != 6 || tensor->raw_data.size || tensor->data_location == LOCATION_EXTERNAL);
}

static const uint8_t *unpack(tn_ctx *cx, const uint8_t *packed, size_t count, size_t bits) {
    uint8_t *elements = tn_alloc(cx, &cx->arena, count, 1);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *at = packed + i * bits / 8;
        size_t offset = i * bits % 8, window = offset + bits > 8 ? at[0] | at[1] << 8 : at[0];
        elements[i] = (uint8_t)(window >> offset & ((1U << bits) - 1));
    }
    return elements;
}

/* The data that is stored element by element, in the field that onnx.proto gives to its type. */
static tn_bytes typed_bytes(tn_ctx *cx, const tn_onnx_tensor *tensor, tn_dtype type) {
    size_t size = (size_t)tn_dtype_size(type);
    if (tn_is_float(type) && !tn_is_narrow(type)) {
        tn_pb_reals reals = type.bits == 32 ? tensor->float_data : tensor->double_data;
        return (tn_bytes){reals.at, (size_t)reals.count * size};
    }
    tn_pb_ints ints = tn_dtype_equal(type, TN_I64)                   ? tensor->int64_data
                      : type.code == TN_CODE_UINT && type.bits >= 32 ? tensor->uint64_data
                                                                     : tensor->int32_data;
    uint8_t *data = tn_alloc(cx, &cx->arena, (size_t)ints.count, size);
    for (int i = 0; i < ints.count; i++) tn_scalar_write(tn_bits_type(type), data, i, (tn_scalar){.i = ints.at[i]});
    return (tn_bytes){data, (size_t)ints.count * size};
}

static tn_bytes stored_bytes(tn_ctx *cx, tn_onnx_files *files, const tn_onnx_tensor *tensor, tn_dtype type,
                             size_t needed) {
    if (tensor->segment.data) tn_fail(cx, "a tensor stored in segments is not supported");
    if (tensor->data_location == LOCATION_EXTERNAL) return external_bytes(cx, files, tensor, needed);
    if (tensor->data_location != LOCATION_DEFAULT)
        tn_fail(cx, "%lld is not the number of a data location", (long long)tensor->data_location);
    return tensor->raw_data.size ? tensor->raw_data : typed_bytes(cx, tensor, type);
}

tn_node tn_onnx_constant(tn_ctx *cx, tn_onnx_files *files, const tn_onnx_tensor *tensor) {
    tn_node shape = tn_ints(cx, tensor->dims.at, tensor->dims.count);
    tn_node type = tn_tensor_type(cx, tn_onnx_element_type(cx, tensor->data_type), shape->at, shape->count);
    bool packed = is_packed(tensor, type->dtype);
    size_t count = (size_t)tn_static_count(type);
    size_t needed = packed ? (count * type->dtype.bits + 7) / 8 : count * (size_t)tn_dtype_size(type->dtype);
    tn_bytes bytes = stored_bytes(cx, files, tensor, type->dtype, needed);
    if (bytes.size != needed)
        tn_fail(cx, "its data has %zu bytes, but its shape holds %lld elements of %s, which take %zu", bytes.size,
                (long long)tn_static_count(type), tn_dtype_name(cx, type->dtype), needed);
    for (size_t i = 0; tn_is_bool(type->dtype) && i < needed; i++)
        if (bytes.data[i] > 1) tn_fail(cx, "its data holds %d, which is not a bool", bytes.data[i]);
    if (packed) bytes.data = unpack(cx, bytes.data, count, type->dtype.bits);
    return tn_constant(cx, type, needed ? bytes.data : (const void *)"");
}
