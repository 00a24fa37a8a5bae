/* Output. Names come from users' files, so their control characters are shown as escapes and never reach a terminal. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/context.h"

void cli_write_escaped(FILE *stream, const char *text);
/* These write to standard output. */
void cli_print(tn_ctx *cx, const char *format, ...) TN_PRINTF(2);
void cli_print_json(tn_ctx *cx, json_t *value); /* takes `value`, and fails if building it did */
/* Takes both, and gives the longer array, or NULL if either is. */
json_t *cli_json_append(json_t *array, json_t *item);
