/* The syntax tree of the part of Python that TVMScript uses. It knows nothing of what names mean. */
#pragma once

#include "base/containers.h"

enum { TN_MAX_NESTING = 1000 };

typedef struct {
    const char *path, *text;
    const char *position; /* in `text`: what a failure is about, even one from a builder; or NULL */
} tn_source;

_Noreturn void tn_fail_at(tn_ctx *cx, tn_source *source, const char *position, const char *format, ...) TN_PRINTF(4);
/* Fails again with the failure just caught, now with the path, line and column, and the line itself with a caret. */
_Noreturn void tn_rethrow_located(tn_ctx *cx, const tn_source *source);

/* A child in brackets may be NULL. */
typedef enum {
    TN_PY_NAME,        /* text */
    TN_PY_INT,         /* number */
    TN_PY_FLOAT,       /* number */
    TN_PY_STRING,      /* text */
    TN_PY_TUPLE,       /* items; a list too */
    TN_PY_DICT,        /* key, value, key, value, ... */
    TN_PY_ATTRIBUTE,   /* owner; text */
    TN_PY_SUBSCRIPT,   /* owner, index */
    TN_PY_SLICE,       /* [start], [stop], [step] */
    TN_PY_CALL,        /* callee, arguments */
    TN_PY_KEYWORD,     /* value; text */
    TN_PY_UNARY,       /* operand; text: the operator */
    TN_PY_CHAIN,       /* operand, then a UNARY for each further operator of one precedence and its operand */
    TN_PY_CONDITIONAL, /* condition, then, else */
    /* Statements. An expression may stand as one. */
    TN_PY_SUITE,  /* statements */
    TN_PY_ASSIGN, /* target, [annotation], value */
    TN_PY_UPDATE, /* target, value; text: the operator before the = */
    TN_PY_FOR,    /* target, range, body */
    TN_PY_IF,     /* condition, body, [else] */
    TN_PY_WHILE,  /* condition, body */
    TN_PY_WITH,   /* context, body */
    TN_PY_ASSERT, /* condition, [message] */
    TN_PY_RETURN, /* [value] */
    TN_PY_IMPORT, /* a NAME with the dotted path; text: the name that it gets */
    TN_PY_DEF,    /* [decorator], type parameters, parameters as KEYWORDs of annotations, [result], body; text */
    TN_PY_CLASS   /* [decorator], body; text */
} tn_syntax_kind;

typedef union {
    uint64_t integer;
    double real;
} tn_number_literal;

typedef const struct tn_syntax_data *tn_syntax;
struct tn_syntax_data {
    tn_syntax_kind kind;
    const char *position, *text;
    tn_number_literal number;
    int count;
    tn_syntax at[];
};

/* The SUITE of the whole source. */
tn_syntax tn_parse_file_syntax(tn_ctx *cx, tn_source *source);
/* The expression in a string that stands at `position`. */
tn_syntax tn_parse_quoted_syntax(tn_ctx *cx, tn_source *source, const char *text, const char *position);
