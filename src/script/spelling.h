/* How TVMScript spells operators, loops, scopes, numbers and strings. The printer and the parser share these. */
#pragma once

#include "base/text.h"
#include "ir/node.h"

/* Python's, loosest first. */
typedef enum {
    TN_PREC_ANY,
    TN_PREC_OR,
    TN_PREC_AND,
    TN_PREC_NOT,
    TN_PREC_COMPARE,
    TN_PREC_BIT_OR,
    TN_PREC_BIT_XOR,
    TN_PREC_BIT_AND,
    TN_PREC_SHIFT,
    TN_PREC_SUM,
    TN_PREC_PRODUCT,
    TN_PREC_UNARY,
    TN_PREC_ATOM
} tn_precedence;

typedef enum { TN_ON_ANY, TN_ON_BOOLS, TN_ON_FLOATS } tn_operand_class;

typedef struct {
    const char *token;
    tn_kind kind;
    tn_precedence precedence;
    tn_operand_class operands;
    bool swapped; /* a > b is b < a */
} tn_operator;

const tn_operator *tn_operator_named(const char *token); /* or NULL */
/* The infix operator for `kind` on operands of this type, or NULL if it is written as a call. */
const tn_operator *tn_operator_for(tn_kind kind, tn_dtype operands);
bool tn_operator_accepts(const tn_operator *op, tn_dtype operands);

extern const char *const tn_loop_spellings[TN_UNROLLED + 1];
extern const char *const tn_scope_spellings[TN_CELL + 1];
#define TN_CONSTANTS_KEY "ir.GenericConst"

bool tn_is_python_keyword(const char *name);
static inline bool tn_is_digit(char c) { return c >= '0' && c <= '9'; }
/* 16 for what is not a hexadecimal digit. */
static inline int tn_digit_value(char c) {
    int lower = c | ('a' - 'A');
    return tn_is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}
static inline bool tn_is_name_char(char c) {
    return tn_is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* The shortest decimal that gives this finite value back when read as a double and rounded to `type`. */
void tn_append_decimal(tn_ctx *cx, tn_text *text, tn_dtype type, double value);
/* digits * 10^exponent, correctly rounded. */
double tn_decimal_value(tn_ctx *cx, const char *digits, long exponent);

/* A Python string literal. A byte that is not UTF-8 becomes \udcXX, as in Python's "surrogateescape". */
void tn_append_quoted(tn_ctx *cx, tn_text *text, const char *bytes);
/* The reverse, for one character. */
void tn_append_code_point(tn_ctx *cx, tn_text *text, uint32_t code);
