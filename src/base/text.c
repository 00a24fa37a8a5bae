#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void reserve(tn_ctx *cx, tn_text *text, size_t extra) {
    size_t needed = text->length + extra + 1;
    if (text->chars && needed <= text->capacity) return;
    size_t capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
    text->chars = memcpy(TN_NEW(cx, char, capacity), tn_text_chars(text), text->length);
    text->capacity = capacity;
}

void tn_append_list(tn_ctx *cx, tn_text *text, const char *format, va_list args) {
    va_list measured;
    va_copy(measured, args);
    size_t length = (size_t)vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    reserve(cx, text, length);
    text->length += (size_t)vsnprintf(text->chars + text->length, length + 1, format, args);
}

void tn_append(tn_ctx *cx, tn_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    tn_append_list(cx, text, format, args);
    va_end(args);
}

void tn_append_bytes(tn_ctx *cx, tn_text *text, const void *bytes, size_t count) {
    reserve(cx, text, count);
    if (count) memcpy(text->chars + text->length, bytes, count);
    text->length += count;
    text->chars[text->length] = '\0';
}

const char *tn_format(tn_ctx *cx, const char *format, ...) {
    tn_text text = {0};
    va_list args;
    va_start(args, format);
    tn_append_list(cx, &text, format, args);
    va_end(args);
    return text.chars;
}

const char *tn_copy_string(tn_ctx *cx, const void *bytes, size_t count) {
    tn_text text = {0};
    tn_append_bytes(cx, &text, bytes, count);
    return text.chars;
}
