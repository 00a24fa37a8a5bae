/* Strings that grow in a context's arena. */
#pragma once

#include <stdarg.h>

#include "base/context.h"

typedef struct {
    char *chars;
    size_t length, capacity;
} tn_text;

void tn_append(tn_ctx *cx, tn_text *text, const char *format, ...) TN_PRINTF(3);
void tn_append_list(tn_ctx *cx, tn_text *text, const char *format, va_list args);
void tn_append_bytes(tn_ctx *cx, tn_text *text, const void *bytes, size_t count);
static inline const char *tn_text_chars(const tn_text *text) { return text->chars ? text->chars : ""; }

const char *tn_format(tn_ctx *cx, const char *format, ...) TN_PRINTF(2);
/* A terminated copy of `count` bytes. */
const char *tn_copy_string(tn_ctx *cx, const void *bytes, size_t count);
