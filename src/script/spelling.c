#include "script/spelling.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The printer takes the first row that fits. */
static const tn_operator operators[] = {
    {"or", TN_OR, TN_PREC_OR, TN_ON_BOOLS, false},
    {"and", TN_AND, TN_PREC_AND, TN_ON_BOOLS, false},
    {"==", TN_EQ, TN_PREC_COMPARE, TN_ON_ANY, false},
    {"!=", TN_NE, TN_PREC_COMPARE, TN_ON_ANY, false},
    {"<", TN_LT, TN_PREC_COMPARE, TN_ON_ANY, false},
    {"<=", TN_LE, TN_PREC_COMPARE, TN_ON_ANY, false},
    {">", TN_LT, TN_PREC_COMPARE, TN_ON_ANY, true},
    {">=", TN_LE, TN_PREC_COMPARE, TN_ON_ANY, true},
    {"|", TN_OR, TN_PREC_BIT_OR, TN_ON_ANY, false},
    {"^", TN_XOR, TN_PREC_BIT_XOR, TN_ON_ANY, false},
    {"&", TN_AND, TN_PREC_BIT_AND, TN_ON_ANY, false},
    {"<<", TN_SHIFT_LEFT, TN_PREC_SHIFT, TN_ON_ANY, false},
    {">>", TN_SHIFT_RIGHT, TN_PREC_SHIFT, TN_ON_ANY, false},
    {"+", TN_ADD, TN_PREC_SUM, TN_ON_ANY, false},
    {"-", TN_SUB, TN_PREC_SUM, TN_ON_ANY, false},
    {"*", TN_MUL, TN_PREC_PRODUCT, TN_ON_ANY, false},
    {"/", TN_DIV, TN_PREC_PRODUCT, TN_ON_FLOATS, false},
    {"//", TN_FLOOR_DIV, TN_PREC_PRODUCT, TN_ON_ANY, false},
    {"%", TN_FLOOR_MOD, TN_PREC_PRODUCT, TN_ON_ANY, false},
};

const char *const tn_loop_spellings[] = {
    [TN_SERIAL] = "range", [TN_PARALLEL] = "T.parallel", [TN_VECTORIZED] = "T.vectorized", [TN_UNROLLED] = "T.unroll"};
const char *const tn_scope_spellings[] = {
    [TN_GLOBAL] = "global", [TN_LOCAL] = "local", [TN_TASK] = "task", [TN_CELL] = "cell"};

const tn_operator *tn_operator_named(const char *token) {
    for (int i = 0; i < TN_COUNT(operators); i++)
        if (operators[i].token[0] == token[0] && strcmp(operators[i].token, token) == 0) return &operators[i];
    return NULL;
}

bool tn_operator_accepts(const tn_operator *op, tn_dtype operands) {
    return op->operands == TN_ON_ANY || (op->operands == TN_ON_BOOLS ? tn_is_bool(operands) : tn_is_float(operands));
}

const tn_operator *tn_operator_for(tn_kind kind, tn_dtype operands) {
    for (int i = 0; i < TN_COUNT(operators); i++)
        if (operators[i].kind == kind && tn_operator_accepts(&operators[i], operands)) return &operators[i];
    return NULL;
}

bool tn_is_python_keyword(const char *name) {
    static const char *const keywords[] = {"False",  "None",   "True",    "and",      "as",       "assert", "async",
                                           "await",  "break",  "class",   "continue", "def",      "del",    "elif",
                                           "else",   "except", "finally", "for",      "from",     "global", "if",
                                           "import", "in",     "is",      "lambda",   "nonlocal", "not",    "or",
                                           "pass",   "raise",  "return",  "try",      "while",    "with",   "yield"};
    for (int i = 0; i < TN_COUNT(keywords); i++)
        if (keywords[i][0] == name[0] && strcmp(keywords[i], name) == 0) return true;
    return false;
}

/* The C library's decimal point follows the locale, so no text that it reads here has one, and the one that it writes
 * is skipped. */
double tn_decimal_value(tn_ctx *cx, const char *digits, long exponent) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    size_t size = strlen(digits) + 32;
    char *text = TN_SCRATCH(cx, char, size);
    snprintf(text, size, "%se%ld", digits, exponent);
    double value = strtod(text, NULL);
    tn_arena_rewind(&cx->scratch, mark);
    return value;
}

enum { MAX_DIGITS = 17 };

/* Writes the first `count` digits of a magnitude, and returns the power of ten of the first. */
static int leading_digits(double magnitude, int count, char *digits) {
    char text[64];
    snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
    const char *exponent = strrchr(text, 'e');
    for (const char *c = text; c < exponent; c++)
        if (tn_is_digit(*c)) *digits++ = *c;
    *digits = '\0';
    return (int)strtol(exponent + 1, NULL, 10);
}

/* TVM refuses a float32 written beyond the largest, even where rounding would bring it back. */
static bool reads_as(double decimal, tn_dtype type, double magnitude) {
    return type.bits == 32 ? decimal <= FLT_MAX && (float)decimal == magnitude : decimal == magnitude;
}

void tn_append_decimal(tn_ctx *cx, tn_text *text, tn_dtype type, double value) {
    static const char zeros[] = "0000000000000000";
    char digits[MAX_DIGITS + 1];
    int count = 0, power;
    double reread;
    do {
        power = leading_digits(fabs(value), ++count, digits);
        reread = tn_decimal_value(cx, digits, power + 1 - count);
    } while (count < MAX_DIGITS && !reads_as(reread, type, fabs(value)));

    if (signbit(value)) tn_append(cx, text, "-");
    if (power < -4 || power >= 16)
        tn_append(cx, text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, power);
    else if (power < 0)
        tn_append(cx, text, "0.%.*s%s", -power - 1, zeros, digits);
    else if (count <= power + 1)
        tn_append(cx, text, "%s%.*s.0", digits, power + 1 - count, zeros);
    else
        tn_append(cx, text, "%.*s.%s", power + 1, digits, digits + power + 1);
}

enum { ESCAPED_BYTES = 0xdc00 };

/* Reads one character, and returns its length in bytes. */
static int decode(const unsigned char *bytes, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    if (bytes[0] < 0x80) return 1;
    int length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2, read = 1;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (; read < length && (bytes[read] & 0xc0) == 0x80; read++) value = value << 6 | (bytes[read] & 0x3fU);
    bool valid = bytes[0] >= 0xc0 && bytes[0] < 0xf8 && read == length && value >= lowest[length] &&
                 value <= 0x10ffff && (value < 0xd800 || value > 0xdfff);
    *code = valid ? value : (uint32_t)ESCAPED_BYTES + bytes[0];
    return valid ? length : 1;
}

/* Controls, line separators, marks that reorder text, and stray bytes. */
static bool is_unprintable(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || (code >= 0xd800 && code <= 0xdfff) || code == 0xfeff;
}

void tn_append_quoted(tn_ctx *cx, tn_text *text, const char *bytes) {
    tn_append(cx, text, "\"");
    while (*bytes) {
        uint32_t code;
        int length = decode((const unsigned char *)bytes, &code);
        if (code == '"' || code == '\\' || code == '\n')
            tn_append(cx, text, "\\%c", code == '\n' ? 'n' : (char)code);
        else if (is_unprintable(code))
            tn_append(cx, text, "\\u%04x", code);
        else
            tn_append_bytes(cx, text, bytes, (size_t)length);
        bytes += length;
    }
    tn_append(cx, text, "\"");
}

void tn_append_code_point(tn_ctx *cx, tn_text *text, uint32_t code) {
    bool is_byte = code < 0x80 || (code >= ESCAPED_BYTES + 0x80 && code <= ESCAPED_BYTES + 0xff);
    int length = is_byte ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    unsigned char bytes[4];
    for (int i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (unsigned char)(0x80 | (code & 0x3f));
    bytes[0] = (unsigned char)(is_byte ? code : 0xff00U >> length | code);
    tn_append_bytes(cx, text, bytes, (size_t)length);
}
