/* The runtime returns statuses, and leaves the words in a buffer that its caller names. */
#pragma once

#include "tenon/runtime.h"

typedef struct {
    char text[2048];
} tn_error;

/* The buffer behind tenon_last_error. */
tn_error *tn_thread_error(void);
/* Replaces the text and returns `status`. */
tenon_status tn_report(tn_error *error, tenon_status status, const char *format, ...)
    __attribute__((cold, format(printf, 3, 4)));
void tn_report_more(tn_error *error, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));
