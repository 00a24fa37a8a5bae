#include "cli/print.h"

#include <ctype.h>

#include "base/text.h"

void cli_write_escaped(FILE *stream, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (iscntrl(*c) && *c != '\n' && *c != '\t')
            fprintf(stream, "\\x%02x", *c);
        else
            fputc(*c, stream);
    }
}

void cli_print(tn_ctx *cx, const char *format, ...) {
    tn_text text = {0};
    va_list args;
    va_start(args, format);
    tn_append_list(cx, &text, format, args);
    va_end(args);
    cli_write_escaped(stdout, tn_text_chars(&text));
}

void cli_print_json(tn_ctx *cx, json_t *value) {
    if (!value) tn_fail(cx, "cannot write JSON: a name in the model is not UTF-8");
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    json_decref(value);
    putchar('\n');
}

json_t *cli_json_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}
