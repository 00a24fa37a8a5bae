/* Errors that point into the source. */
#include "script/syntax.h"

#include <string.h>

#include "base/text.h"

void tn_fail_at(tn_ctx *cx, tn_source *source, const char *position, const char *format, ...) {
    tn_text message = {0};
    va_list args;
    va_start(args, format);
    tn_append_list(cx, &message, format, args);
    va_end(args);
    source->position = position;
    tn_fail(cx, "%s", message.chars);
}

enum { EXCERPT_REACH = 100 }; /* bytes shown on each side of the caret */

static bool continues_character(char c) { return (c & 0xc0) == 0x80; }

static void append_excerpt(tn_ctx *cx, tn_text *text, const char *line, const char *position) {
    const char *line_end = position + strcspn(position, "\r\n");
    const char *start = position - line > EXCERPT_REACH ? position - EXCERPT_REACH : line;
    const char *end = line_end - position > EXCERPT_REACH ? position + EXCERPT_REACH : line_end;
    while (start > line && continues_character(*start)) start--;
    while (end < line_end && continues_character(*end)) end++;

    tn_append(cx, text, "\n    %s", start > line ? "..." : "");
    for (const char *c = start; c < end; c++) {
        bool is_control = ((unsigned char)*c < ' ' && *c != '\t') || *c == 0x7f;
        tn_append(cx, text, "%c", is_control ? '?' : *c);
    }
    tn_append(cx, text, "%s\n    %s", end < line_end ? "..." : "", start > line ? "   " : "");
    for (const char *c = start; c < position; c++)
        if (!continues_character(*c)) tn_append(cx, text, "%c", *c == '\t' ? '\t' : ' ');
    tn_append(cx, text, "^");
}

void tn_rethrow_located(tn_ctx *cx, const tn_source *source) {
    if (cx->internal) tn_rethrow(cx);
    if (!source->position) tn_fail(cx, "%s: %s", source->path, cx->error);
    const char *line = source->text;
    long number = 1, column = 1;
    for (const char *c = source->text; c < source->position; c++) {
        column += !continues_character(*c);
        if (*c == '\n' || (*c == '\r' && c[1] != '\n')) number++, column = 1, line = c + 1;
    }
    tn_text excerpt = {0};
    append_excerpt(cx, &excerpt, line, source->position);
    tn_fail(cx, "%s:%ld:%ld: %s%s", source->path, number, column, cx->error, excerpt.chars);
}
