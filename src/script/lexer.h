/* Python's tokens, read one at a time. */
#pragma once

#include "script/syntax.h"

typedef enum {
    TN_TOKEN_END,
    TN_TOKEN_NEWLINE,
    TN_TOKEN_INDENT,
    TN_TOKEN_DEDENT,
    TN_TOKEN_SYMBOL, /* punctuation or a keyword */
    TN_TOKEN_NAME,
    TN_TOKEN_INT,
    TN_TOKEN_FLOAT,
    TN_TOKEN_STRING
} tn_token_kind;

typedef struct {
    tn_token_kind kind;
    const char *position;
    const char *text; /* interned, except for a string's contents */
    tn_number_literal number;
} tn_token;

typedef struct {
    tn_ctx *cx;
    tn_source *source;
    const char *next;
    const char *pinned; /* the position of every token, if the text is not the source itself */
    tn_token token;
    TN_ARRAY(int) indents;
    TN_ARRAY(const char *) brackets; /* the positions of those that are open */
    int column;                      /* of the current line's first token */
    bool in_line;
} tn_lexer;

/* Replaces lexer->token with the next. */
void tn_advance(tn_lexer *lexer);
