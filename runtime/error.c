#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local tn_error last_error;

tn_error *tn_thread_error(void) { return &last_error; }

const char *tenon_last_error(void) { return last_error.text; }

static void append(tn_error *error, const char *format, va_list args) {
    const size_t length = strlen(error->text), room = sizeof error->text - length;
    if ((size_t)vsnprintf(error->text + length, room, format, args) < room) return;
    /* Cut short. Dots replace the last characters whole, so that UTF-8 stays valid. */
    size_t cut = sizeof error->text - sizeof "...";
    while (cut > 0 && (error->text[cut] & 0xc0) == 0x80) cut--;
    memset(error->text + cut, '.', sizeof error->text - 1 - cut);
}

tenon_status tn_report(tn_error *error, tenon_status status, const char *format, ...) {
    error->text[0] = '\0';
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
    return status;
}

void tn_report_more(tn_error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    append(error, format, args);
    va_end(args);
}
