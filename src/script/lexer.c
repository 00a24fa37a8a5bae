#include "script/lexer.h"

#include <stdlib.h>
#include <string.h>

#include "script/spelling.h"

enum { TAB_STOP = 8 };

static const char *position_of(const tn_lexer *lexer, const char *c) { return lexer->pinned ? lexer->pinned : c; }
#define fail_at(lexer, c, ...) tn_fail_at((lexer)->cx, (lexer)->source, position_of(lexer, c), __VA_ARGS__)

/* The length of the line break at `c`, or 0. */
static int line_break(const char *c) { return c[0] == '\r' && c[1] == '\n' ? 2 : c[0] == '\r' || c[0] == '\n'; }

static const char *interned(tn_ctx *cx, const char *start, size_t length) {
    tn_mark mark = tn_arena_mark(&cx->scratch);
    const char *text = tn_intern(cx, memcpy(TN_SCRATCH(cx, char, length + 1), start, length));
    tn_arena_rewind(&cx->scratch, mark);
    return text;
}

/* Skips to the next token or, outside brackets, to the end of the line. */
static void skip_space(tn_lexer *lexer) {
    for (const char *before = NULL; before != lexer->next;) {
        const char *c = before = lexer->next;
        c += strspn(c, " \t\f");
        if (*c == '#') c += strcspn(c, "\r\n");
        if (*c == '\\' && line_break(c + 1)) c += 1 + line_break(c + 1);
        if (lexer->brackets.count) c += line_break(c);
        lexer->next = c;
    }
}

/* Skips to the first token of the next line that has one, and measures its column. */
static void start_line(tn_lexer *lexer) {
    do {
        lexer->next += line_break(lexer->next);
        lexer->column = 0;
        for (const char *c = lexer->next; *c == ' ' || *c == '\t'; c++)
            lexer->column += *c == ' ' ? 1 : TAB_STOP - lexer->column % TAB_STOP;
        skip_space(lexer);
    } while (line_break(lexer->next));
    if (!lexer->indents.count) TN_PUSH(lexer->cx, lexer->indents, lexer->column); /* the whole text may be indented */
    if (!*lexer->next) lexer->column = lexer->indents.at[0];
    lexer->in_line = *lexer->next;
}

static bool read_indentation(tn_lexer *lexer) {
    int count = lexer->indents.count, current = lexer->indents.at[count - 1];
    if (lexer->column == current) return false;
    if (lexer->column > current) {
        TN_PUSH(lexer->cx, lexer->indents, lexer->column);
        lexer->token.kind = TN_TOKEN_INDENT;
        return true;
    }
    if (count == 1 || lexer->column > lexer->indents.at[count - 2])
        fail_at(lexer, lexer->next, "this line's indentation matches no enclosing block");
    lexer->indents.count--;
    lexer->token.kind = TN_TOKEN_DEDENT;
    return true;
}

/* Appends the digits at lexer->next, and returns how many there were. */
static long read_digits(tn_lexer *lexer, int base, tn_text *digits) {
    size_t before = digits->length;
    for (; tn_digit_value(lexer->next[*lexer->next == '_']) < base; lexer->next++)
        if (*lexer->next != '_') tn_append_bytes(lexer->cx, digits, lexer->next, 1);
    return (long)(digits->length - before);
}

static void read_float(tn_lexer *lexer, tn_text *digits) {
    long exponent = 0;
    if (*lexer->next == '.') {
        lexer->next++;
        exponent = -read_digits(lexer, 10, digits);
    }
    if (*lexer->next == 'e' || *lexer->next == 'E') {
        bool is_negative = *++lexer->next == '-';
        if (is_negative || *lexer->next == '+') lexer->next++;
        tn_text power = {0};
        if (!read_digits(lexer, 10, &power)) fail_at(lexer, lexer->next, "this exponent has no digits");
        exponent += (is_negative ? -1 : 1) * tn_min64(strtol(power.chars, NULL, 10), INT32_MAX);
    }
    lexer->token.kind = TN_TOKEN_FLOAT;
    lexer->token.number.real = tn_decimal_value(lexer->cx, digits->chars, exponent);
}

static void read_number(tn_lexer *lexer) {
    const char *start = lexer->next;
    int marker = start[0] == '0' ? start[1] | ('a' - 'A') : 0;
    int base = marker == 'x' ? 16 : marker == 'o' ? 8 : marker == 'b' ? 2 : 10;
    tn_text digits = {0};
    if (base != 10) lexer->next += 2;
    read_digits(lexer, base, &digits);
    if (base == 10 && (*lexer->next == '.' || *lexer->next == 'e' || *lexer->next == 'E')) {
        read_float(lexer, &digits);
    } else {
        uint64_t *value = &lexer->token.number.integer;
        lexer->token.kind = TN_TOKEN_INT;
        for (size_t i = 0; i < digits.length; i++)
            if (__builtin_mul_overflow(*value, base, value) ||
                __builtin_add_overflow(*value, tn_digit_value(digits.chars[i]), value))
                fail_at(lexer, start, "this integer does not fit in 64 bits");
    }
    if (!digits.length || tn_is_name_char(*lexer->next)) fail_at(lexer, start, "this is not a valid number");
}

/* Reads what follows a backslash. */
static void read_escape(tn_lexer *lexer, tn_text *text) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *start = lexer->next, *letter = strchr(letters, *start);
    int length = *start == 'x' ? 2 : *start == 'u' ? 4 : *start == 'U' ? 8 : 0;
    uint32_t code = 0;
    if (!*start || line_break(start)) {
        lexer->next += line_break(start);
        return;
    }
    if (letter) {
        code = (uint32_t)meanings[letter - letters];
        lexer->next++;
    } else if (length) {
        for (lexer->next++; length--; code = code * 16 + (uint32_t)tn_digit_value(*lexer->next++))
            if (tn_digit_value(*lexer->next) >= 16) fail_at(lexer, start - 1, "this escape has too few digits");
    } else if (tn_digit_value(*start) < 8) {
        while (lexer->next < start + 3 && tn_digit_value(*lexer->next) < 8)
            code = code * 8 + (uint32_t)tn_digit_value(*lexer->next++);
    } else {
        code = '\\';
    }
    if (code == 0 || code > 0x10ffff) fail_at(lexer, start - 1, "a string cannot hold this character");
    tn_append_code_point(lexer->cx, text, code);
}

static void read_string(tn_lexer *lexer, bool is_raw) {
    const char *start = lexer->next;
    size_t quotes = start[1] == start[0] && start[2] == start[0] ? 3 : 1;
    tn_text text = {0};
    for (lexer->next += quotes; strncmp(lexer->next, start, quotes) != 0;) {
        const char *c = lexer->next;
        if (!*c || (quotes == 1 && line_break(c))) fail_at(lexer, start, "this string is never closed");
        if (*c == '\\' && !is_raw) {
            lexer->next++;
            read_escape(lexer, &text);
        } else if (line_break(c)) {
            lexer->next += line_break(c);
            tn_append(lexer->cx, &text, "\n");
        } else {
            size_t length = *c == '\\' && c[1] ? 2 : 1 + strcspn(c + 1, "\\'\"\r\n");
            tn_append_bytes(lexer->cx, &text, c, length);
            lexer->next += length;
        }
    }
    lexer->next += quotes;
    lexer->token.kind = TN_TOKEN_STRING;
    lexer->token.text = tn_text_chars(&text);
}

static bool is_word_char(char c) { return tn_is_name_char(c) || (unsigned char)c >= 0x80; }
static bool is_quote(char c) { return c == '"' || c == '\''; }

static void read_word(tn_lexer *lexer) {
    const char *start = lexer->next;
    while (is_word_char(*lexer->next)) lexer->next++;
    const char *word = lexer->token.text = interned(lexer->cx, start, (size_t)(lexer->next - start));
    lexer->token.kind = tn_is_python_keyword(word) ? TN_TOKEN_SYMBOL : TN_TOKEN_NAME;
    if (lexer->token.kind == TN_TOKEN_SYMBOL || !is_quote(*lexer->next)) return;
    if (strcmp(word, "r") != 0) fail_at(lexer, start, "strings with the prefix '%s' are not supported", word);
    read_string(lexer, true);
}

static void read_punctuation(tn_lexer *lexer) {
    static const char *const long_symbols[] = {"//=", "<<=", ">>=", "...", "//", "<<", ">>", "**", "->", "==", "!=",
                                               "<=",  ">=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", ":="};
    const char *start = lexer->next;
    size_t length = strchr("()[]{},:;.@=+-*/%&|^~<>", *start) != NULL;
    for (int i = 0; i < TN_COUNT(long_symbols) && length < 2; i++)
        if (*long_symbols[i] == *start && strncmp(start, long_symbols[i], strlen(long_symbols[i])) == 0)
            length = strlen(long_symbols[i]);
    if (!length) fail_at(lexer, start, "this character has no meaning here");
    if (strchr("([{", *start)) TN_PUSH(lexer->cx, lexer->brackets, start);
    if (strchr(")]}", *start) && lexer->brackets.count) lexer->brackets.count--;
    lexer->next += length;
    lexer->token.kind = TN_TOKEN_SYMBOL;
    lexer->token.text = interned(lexer->cx, start, length);
}

void tn_advance(tn_lexer *lexer) {
    if (lexer->in_line)
        skip_space(lexer);
    else
        start_line(lexer);
    const char *c = lexer->next;
    lexer->token = (tn_token){.kind = TN_TOKEN_END, .position = position_of(lexer, c)};
    if (read_indentation(lexer) || !lexer->in_line) return;
    if (!*c && lexer->brackets.count)
        fail_at(lexer, lexer->brackets.at[lexer->brackets.count - 1], "this bracket is never closed");
    if (!*c || line_break(c)) {
        lexer->token.kind = TN_TOKEN_NEWLINE;
        lexer->in_line = false;
    } else if (tn_is_digit(c[*c == '.'])) {
        read_number(lexer);
    } else if (is_quote(*c)) {
        read_string(lexer, false);
    } else if (is_word_char(*c)) {
        read_word(lexer);
    } else {
        read_punctuation(lexer);
    }
}
