/* Decodes protobuf messages into structs, guided by tables of their fields. Bulk data is not copied. */
#pragma once

#include "base/containers.h"
#include "base/os.h"

typedef TN_ARRAY(int64_t) tn_pb_ints;
typedef TN_ARRAY(const char *) tn_pb_strings;
/* Floats or doubles, which may be unaligned. */
typedef TN_ARRAY(const void) tn_pb_reals;

/* How a field is encoded, and the C type of the member that takes it. */
typedef enum {
    TN_PB_INT,     /* int64_t */
    TN_PB_INTS,    /* tn_pb_ints */
    TN_PB_FLOAT,   /* float */
    TN_PB_FLOATS,  /* tn_pb_reals */
    TN_PB_DOUBLES, /* tn_pb_reals */
    TN_PB_BYTES,   /* tn_bytes, whose data is NULL if absent */
    TN_PB_STRING,  /* const char *, interned; NULL if absent or empty */
    TN_PB_STRINGS, /* tn_pb_strings */
    TN_PB_MESSAGE, /* a pointer to the struct; NULL if absent */
    TN_PB_MESSAGES /* a TN_ARRAY of the structs */
} tn_pb_kind;

typedef struct tn_pb_message tn_pb_message;

typedef struct {
    const char *name; /* NULL ends the table */
    uint32_t number;
    tn_pb_kind kind;
    size_t offset;
    const tn_pb_message *message;
} tn_pb_field;

struct tn_pb_message {
    const char *name;
    size_t size;
    const tn_pb_field *fields;
};

/* The decoded struct, which points into `bytes`. Fields that the table lacks are skipped.
 * `complaint` opens the message of any failure. */
void *tn_pb_decode(tn_ctx *cx, const tn_pb_message *message, tn_bytes bytes, const char *complaint);
