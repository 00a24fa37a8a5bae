#include "cli/npy.h"

#include <inttypes.h>
#include <string.h>

#include "ir/node.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "'<' is taken to be this machine's order");

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};
enum { VERSION_END = 8, DATA_ALIGNMENT = 64 };

static const struct {
    char letter;
    uint8_t code;
    const char *name;
} kinds[] = {
    {'b', TN_CODE_BOOL, "bool"}, {'i', TN_CODE_INT, "int"}, {'u', TN_CODE_UINT, "uint"}, {'f', TN_CODE_FLOAT, "float"}};

static _Noreturn void fail_header(tn_ctx *cx) { tn_fail(cx, "the .npy header is damaged"); }

static const char *skip_spaces(const char *text) { return text + strspn(text, " "); }

/* The header is a Python dictionary with exactly three keys. */
static const char *find_value(tn_ctx *cx, const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at || !(at = strchr(at, ':'))) fail_header(cx);
    return skip_spaces(at + 1);
}

static tn_dtype parse_type(tn_ctx *cx, const char *descr, bool *big_endian) {
    if (*descr == '[') tn_fail(cx, "structured arrays are not supported");
    const char *close = *descr ? strchr(descr + 1, *descr) : NULL;
    if (!close || close - descr < 3) fail_header(cx);
    *big_endian = descr[1] == '>';
    const char *rest = descr + 3;
    int64_t width = tn_parse_count(&rest);
    for (int i = 0; i < TN_COUNT(kinds); i++) {
        if (kinds[i].letter != descr[2] || rest != close || width < 1 || width > 16) continue;
        const char *name =
            kinds[i].code == TN_CODE_BOOL ? "bool" : tn_format(cx, "%s%d", kinds[i].name, (int)width * 8);
        tn_dtype type = tn_dtype_parse(name);
        if (tn_dtype_size(type) != width) tn_fail(cx, "%s arrays are not supported", name);
        return type;
    }
    tn_fail(cx, "arrays of NumPy type '%.*s' are not supported", (int)(close - descr - 1), descr + 1);
}

static int parse_shape(tn_ctx *cx, const char *text, int64_t *shape) {
    if (*text++ != '(') fail_header(cx);
    int rank = 0;
    while (*(text = skip_spaces(text)) != ')') {
        if (rank == TN_MAX_RANK) tn_fail(cx, "the array has more than %d axes", TN_MAX_RANK);
        shape[rank] = tn_parse_count(&text);
        if (shape[rank++] < 0) fail_header(cx);
        text += strspn(text, "L, "); /* Python 2 wrote long integers with an L */
    }
    return rank;
}

static void swap_bytes(uint8_t *data, int64_t size, int width) {
    for (uint8_t *element = data; element < data + size; element += width)
        for (uint8_t *low = element, *high = element + width - 1; low < high; low++, high--) {
            uint8_t byte = *low;
            *low = *high;
            *high = byte;
        }
}

/* Returns the header's text, and leaves only the data in `file`. */
static const char *take_header(tn_ctx *cx, tn_bytes *file) {
    if (file->size < VERSION_END + sizeof(uint32_t) || memcmp(file->data, magic, sizeof magic) != 0)
        tn_fail(cx, "it is not in NumPy's .npy format");
    int version = file->data[sizeof magic];
    if (version < 1 || version > 3) tn_fail(cx, "version %d of the .npy format is not supported", version);
    size_t length = 0, start = VERSION_END + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    memcpy(&length, file->data + VERSION_END, start - VERSION_END);
    if (length > file->size - start) tn_fail(cx, "it is truncated inside the .npy header");
    const char *header = tn_copy_string(cx, file->data + start, length);
    *file = (tn_bytes){file->data + start + length, file->size - start - length};
    return header;
}

tenon_tensor cli_parse_npy(tn_ctx *cx, tn_bytes file) {
    const char *header = take_header(cx, &file);
    bool big_endian;
    tn_dtype type = parse_type(cx, find_value(cx, header, "descr"), &big_endian);
    int64_t shape[TN_MAX_RANK], strides[TN_MAX_RANK];
    int rank = parse_shape(cx, find_value(cx, header, "shape"), shape);
    int64_t size = tn_dense_bytes(type, shape, rank);
    if (size < 0) fail_header(cx);
    if ((uint64_t)size > file.size)
        tn_fail(cx, "it is truncated: it has %zu bytes of data, and its shape needs %" PRId64, file.size, size);

    tenon_tensor stored = {.data = (void *)file.data, .ndim = rank, .dtype = {type.code, type.bits, 1}, .shape = shape};
    if (strncmp(find_value(cx, header, "fortran_order"), "True", 4) == 0) {
        for (int axis = 0; axis < rank; axis++) strides[axis] = axis ? strides[axis - 1] * shape[axis - 1] : 1;
        stored.strides = strides;
    }
    tenon_tensor tensor = tn_dense_copy(cx, &stored);
    if (big_endian) swap_bytes(tensor.data, size, tn_dtype_size(type));
    return tensor;
}

tn_text cli_npy_header(tn_ctx *cx, const tenon_tensor *tensor) {
    int kind = 0, width = tn_dtype_size(tn_dtype_of(tensor));
    while (kind < TN_COUNT(kinds) && kinds[kind].code != tensor->dtype.code) kind++;
    if (kind == TN_COUNT(kinds) || tensor->dtype.bits < 8)
        tn_fail(cx, "the .npy format has no %s arrays; use Python or C", tn_dtype_name(cx, tn_dtype_of(tensor)));
    tn_text fields = {0};
    tn_append(cx, &fields, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (", width == 1 ? '|' : '<',
              kinds[kind].letter, width);
    for (int axis = 0; axis < tensor->ndim; axis++) tn_append(cx, &fields, "%" PRId64 ",", tensor->shape[axis]);
    tn_append(cx, &fields, ")}");

    const int start = VERSION_END + sizeof(uint16_t);
    uint16_t length = (uint16_t)(tn_round_up64(start + (int64_t)fields.length + 1, DATA_ALIGNMENT) - start);
    tn_text header = {0};
    tn_append_bytes(cx, &header, magic, sizeof magic);
    tn_append_bytes(cx, &header, (uint8_t[]){1, 0}, 2);
    tn_append_bytes(cx, &header, &length, sizeof length);
    tn_append(cx, &header, "%-*s\n", length - 1, fields.chars);
    return header;
}
