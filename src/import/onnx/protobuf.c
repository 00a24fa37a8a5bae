#include "import/onnx/protobuf.h"

#include <pb_decode.h>
#include <string.h>

#include "base/text.h"
#include "ir/node.h"

enum { MAX_NESTING = 100 };

typedef struct {
    tn_ctx *cx;
    const char *complaint;
    const uint8_t *file_start, *file_end;
    int nesting;
    /* What is being read: */
    const tn_pb_message *message;
    const tn_pb_field *field;
    const uint8_t *end;
    pb_istream_t stream;
} reader;

typedef TN_ARRAY(char) any_array;

static const uint8_t *position(const reader *r) { return r->end - r->stream.bytes_left; }

static _Noreturn void reject(const reader *r, const char *cause) {
    tn_fail(r->cx, "%s: %s (at byte %td, in %s%s%s)", r->complaint, cause, position(r) - r->file_start,
            r->message->name, r->field ? "." : "", r->field ? r->field->name : "");
}

static void check(const reader *r, bool decoded) {
    if (decoded) return;
    reject(r, position(r) == r->file_end ? "it is truncated" : "it is damaged or in another format");
}

static uint64_t read_varint(reader *r) {
    uint64_t value;
    check(r, pb_decode_varint(&r->stream, &value));
    return value;
}

static tn_bytes take(reader *r, uint64_t size) {
    if (size > r->stream.bytes_left)
        reject(r, tn_format(r->cx, "it is %s: a field needs %llu bytes and has %zu",
                            r->nesting ? "damaged" : "truncated or in another format", (unsigned long long)size,
                            r->stream.bytes_left));
    tn_bytes bytes = {position(r), size};
    check(r, pb_read(&r->stream, NULL, size));
    return bytes;
}

static tn_bytes read_bytes(reader *r) { return take(r, read_varint(r)); }

static reader enter(const reader *outer, tn_bytes bytes) {
    reader inner = *outer;
    inner.stream = pb_istream_from_buffer(bytes.data, bytes.size);
    inner.end = bytes.data + bytes.size;
    if (++inner.nesting > MAX_NESTING)
        reject(&inner, tn_format(inner.cx, "its messages nest more than %d deep", MAX_NESTING));
    return inner;
}

static const char *read_string(reader *r) {
    tn_bytes bytes = read_bytes(r);
    if (!bytes.size) return NULL;
    if (memchr(bytes.data, 0, bytes.size)) reject(r, "a name holds a NUL character");
    return tn_intern(r->cx, tn_copy_string(r->cx, bytes.data, bytes.size));
}

/* The new last element, zeroed. */
static void *append(tn_ctx *cx, void *member, size_t size) {
    any_array array;
    memcpy(&array, member, sizeof array);
    array.at = tn_grow(cx, array.at, array.count, &array.capacity, size);
    void *element = array.at + (size_t)array.count++ * size;
    memcpy(member, &array, sizeof array);
    return element;
}

static void read_ints(reader *r, tn_pb_ints *ints, bool packed) {
    if (!packed) {
        TN_PUSH(r->cx, *ints, (int64_t)read_varint(r));
        return;
    }
    for (reader run = enter(r, read_bytes(r)); run.stream.bytes_left;) read_ints(&run, ints, false);
}

static void read_reals(reader *r, tn_pb_reals *reals, size_t size, bool packed) {
    tn_bytes run = packed ? read_bytes(r) : take(r, size);
    if (run.size % size) reject(r, "it is damaged: a list of numbers ends within one");
    if (!reals->count) { /* Usually the only run. Having no room to spare, it is copied before it grows. */
        *reals = (tn_pb_reals){run.data, (int)(run.size / size), (int)(run.size / size)};
        return;
    }
    for (size_t at = 0; at < run.size; at += size) memcpy(append(r->cx, reals, size), run.data + at, size);
}

static void read_fields(reader *r, char *into);

static void read_message(reader *r, void *into) {
    reader inner = enter(r, read_bytes(r));
    inner.message = r->field->message;
    read_fields(&inner, into);
}

/* A message that appears twice is merged. */
static void *optional_message(reader *r, void *member) {
    void *message;
    memcpy(&message, member, sizeof message);
    if (!message) message = tn_alloc(r->cx, &r->cx->arena, 1, r->field->message->size);
    memcpy(member, &message, sizeof message);
    return message;
}

static bool can_be_sent_as(tn_pb_kind kind, pb_wire_type_t wire) {
    switch (wire) {
    case PB_WT_VARINT: return kind == TN_PB_INT || kind == TN_PB_INTS;
    case PB_WT_32BIT: return kind == TN_PB_FLOAT || kind == TN_PB_FLOATS;
    case PB_WT_64BIT: return kind == TN_PB_DOUBLES;
    case PB_WT_STRING: return kind != TN_PB_INT && kind != TN_PB_FLOAT;
    default: return false;
    }
}

static void read_field(reader *r, pb_wire_type_t wire, void *member) {
    check(r, can_be_sent_as(r->field->kind, wire));
    bool packed = wire == PB_WT_STRING;
    switch (r->field->kind) {
    case TN_PB_INT: *(int64_t *)member = (int64_t)read_varint(r); break;
    case TN_PB_INTS: read_ints(r, member, packed); break;
    case TN_PB_FLOAT: check(r, pb_decode_fixed32(&r->stream, member)); break;
    case TN_PB_FLOATS: read_reals(r, member, sizeof(float), packed); break;
    case TN_PB_DOUBLES: read_reals(r, member, sizeof(double), packed); break;
    case TN_PB_BYTES: *(tn_bytes *)member = read_bytes(r); break;
    case TN_PB_STRING: *(const char **)member = read_string(r); break;
    case TN_PB_STRINGS: TN_PUSH(r->cx, *(tn_pb_strings *)member, read_string(r)); break;
    case TN_PB_MESSAGE: read_message(r, optional_message(r, member)); break;
    case TN_PB_MESSAGES: read_message(r, append(r->cx, member, r->field->message->size)); break;
    }
}

static const tn_pb_field *find_field(const tn_pb_message *message, uint32_t number) {
    for (const tn_pb_field *field = message->fields; field->name; field++)
        if (field->number == number) return field;
    return NULL;
}

static void read_fields(reader *r, char *into) {
    while (r->stream.bytes_left) {
        pb_wire_type_t wire;
        uint32_t number;
        bool at_end;
        r->field = NULL;
        check(r, pb_decode_tag(&r->stream, &wire, &number, &at_end) && number);
        r->field = find_field(r->message, number);
        if (r->field)
            read_field(r, wire, into + r->field->offset);
        else if (wire == PB_WT_STRING)
            read_bytes(r);
        else
            check(r, pb_skip_field(&r->stream, wire));
    }
}

void *tn_pb_decode(tn_ctx *cx, const tn_pb_message *message, tn_bytes bytes, const char *complaint) {
    if (bytes.size > INT32_MAX)
        tn_fail(cx, "%s: it has %zu bytes, and protobuf's limit is 2 GiB", complaint, bytes.size);
    reader r = {.cx = cx, .complaint = complaint, .message = message};
    r.file_start = bytes.data;
    r.file_end = r.end = bytes.data + bytes.size;
    r.stream = pb_istream_from_buffer(bytes.data, bytes.size);
    void *decoded = tn_alloc(cx, &cx->arena, 1, message->size);
    read_fields(&r, decoded);
    return decoded;
}
