/* Recursive descent over Python's grammar, as far as TVMScript uses it. */
#include "script/syntax.h"

#include <string.h>

#include "script/lexer.h"
#include "script/spelling.h"

typedef struct {
    tn_lexer lexer;
    int depth;
} parser;

typedef TN_ARRAY(tn_syntax) children;

#define fail_here(p, ...) tn_fail_at((p)->lexer.cx, (p)->lexer.source, (p)->lexer.token.position, __VA_ARGS__)
#define CHILDREN(...) (const tn_syntax[]){__VA_ARGS__}, TN_COUNT(((const tn_syntax[]){__VA_ARGS__}))

/* A node with the position, text and number of `token`. */
static tn_syntax make(parser *p, tn_syntax_kind kind, tn_token token, const tn_syntax *at, int count) {
    tn_ctx *cx = p->lexer.cx;
    struct tn_syntax_data *node = tn_alloc(cx, &cx->arena, 1, sizeof *node + (size_t)count * sizeof(tn_syntax));
    *node = (struct tn_syntax_data){kind, token.position, token.text, token.number, count};
    for (int i = 0; i < count; i++) node->at[i] = at[i];
    return node;
}

static tn_token take(parser *p) {
    tn_token token = p->lexer.token;
    tn_advance(&p->lexer);
    return token;
}

static bool sees_kind(const parser *p, tn_token_kind kind) { return p->lexer.token.kind == kind; }

static bool sees(const parser *p, const char *symbol) {
    return sees_kind(p, TN_TOKEN_SYMBOL) && strcmp(p->lexer.token.text, symbol) == 0;
}

static bool accept(parser *p, const char *symbol) {
    bool found = sees(p, symbol);
    if (found) take(p);
    return found;
}

static _Noreturn void fail_expected(parser *p, const char *wanted) {
    static const char *const unsupported[] = {"break", "continue", "try",   "raise",    "lambda", "yield", "del",
                                              "is",    "global",   "async", "nonlocal", "**",     ":="};
    static const char *const found[] = {[TN_TOKEN_END] = "the end of the text",
                                        [TN_TOKEN_NEWLINE] = "the end of the line",
                                        [TN_TOKEN_INDENT] = "an indented line",
                                        [TN_TOKEN_DEDENT] = "the end of the block",
                                        [TN_TOKEN_INT] = "a number",
                                        [TN_TOKEN_FLOAT] = "a number",
                                        [TN_TOKEN_STRING] = "a string"};
    tn_token token = p->lexer.token;
    for (int i = 0; i < TN_COUNT(unsupported); i++)
        if (sees(p, unsupported[i])) fail_here(p, "'%s' is not supported", token.text);
    if (found[token.kind]) fail_here(p, "expected %s, but found %s", wanted, found[token.kind]);
    fail_here(p, "expected %s, but found '%s'", wanted, token.text);
}

static void expect(parser *p, const char *symbol) {
    if (!accept(p, symbol)) fail_expected(p, tn_format(p->lexer.cx, "'%s'", symbol));
}

static tn_token expect_kind(parser *p, tn_token_kind kind, const char *wanted) {
    if (!sees_kind(p, kind)) fail_expected(p, wanted);
    return take(p);
}

static tn_token expect_name(parser *p) { return expect_kind(p, TN_TOKEN_NAME, "a name"); }

static void descend(parser *p) {
    if (++p->depth > TN_MAX_NESTING) fail_here(p, "this is nested more than %d deep", TN_MAX_NESTING);
}

/* Expressions */

static tn_syntax expression(parser *p);

/* Reads items up to and including `closer`, and returns whether there was a comma. */
static bool comma_list(parser *p, const char *closer, children *items, tn_syntax (*item)(parser *)) {
    bool has_comma = false;
    while (!sees(p, closer)) {
        tn_syntax next = item(p);
        TN_PUSH(p->lexer.cx, *items, next);
        if (sees(p, "for")) fail_here(p, "comprehensions are not supported");
        if (!accept(p, ",")) break;
        has_comma = true;
    }
    expect(p, closer);
    return has_comma;
}

/* A lone item without a comma stands for itself. */
static tn_syntax bracketed(parser *p, const char *closer, tn_syntax (*item)(parser *), bool may_be_lone) {
    tn_token opener = take(p);
    children items = {0};
    if (!comma_list(p, closer, &items, item) && items.count == 1 && may_be_lone) return items.at[0];
    return make(p, TN_PY_TUPLE, opener, items.at, items.count);
}

static tn_syntax dictionary(parser *p) {
    tn_token opener = take(p);
    children items = {0};
    while (!sees(p, "}")) {
        tn_syntax key = expression(p);
        expect(p, ":");
        tn_syntax value = expression(p);
        TN_PUSH(p->lexer.cx, items, key);
        TN_PUSH(p->lexer.cx, items, value);
        if (!accept(p, ",")) break;
    }
    expect(p, "}");
    return make(p, TN_PY_DICT, opener, items.at, items.count);
}

static tn_syntax name(parser *p) { return make(p, TN_PY_NAME, expect_name(p), NULL, 0); }

static tn_syntax atom(parser *p) {
    if (sees_kind(p, TN_TOKEN_NAME) || sees(p, "True") || sees(p, "False") || sees(p, "None"))
        return make(p, TN_PY_NAME, take(p), NULL, 0);
    if (sees_kind(p, TN_TOKEN_INT)) return make(p, TN_PY_INT, take(p), NULL, 0);
    if (sees_kind(p, TN_TOKEN_FLOAT)) return make(p, TN_PY_FLOAT, take(p), NULL, 0);
    if (sees_kind(p, TN_TOKEN_STRING)) return make(p, TN_PY_STRING, take(p), NULL, 0);
    if (sees(p, "(")) return bracketed(p, ")", expression, true);
    if (sees(p, "[")) return bracketed(p, "]", expression, false);
    if (sees(p, "{")) return dictionary(p);
    fail_expected(p, "an expression");
}

static tn_syntax argument(parser *p) {
    if (sees(p, "*")) fail_here(p, "unpacking with '*' is not supported");
    tn_token first = p->lexer.token;
    tn_syntax value = expression(p);
    if (value->kind != TN_PY_NAME || first.kind != TN_TOKEN_NAME || !accept(p, "=")) return value;
    return make(p, TN_PY_KEYWORD, first, (const tn_syntax[]){expression(p)}, 1);
}

static tn_syntax index_or_slice(parser *p) {
    tn_token first = p->lexer.token;
    tn_syntax parts[3] = {sees(p, ":") ? NULL : expression(p)};
    if (!sees(p, ":")) return parts[0];
    for (int i = 1; i < 3 && accept(p, ":"); i++)
        if (!sees(p, ":") && !sees(p, ",") && !sees(p, "]")) parts[i] = expression(p);
    return make(p, TN_PY_SLICE, first, parts, 3);
}

/* Attributes, subscripts and calls all point at the start of what they apply to. */
static tn_syntax primary(parser *p) {
    int depth = p->depth;
    tn_token first = p->lexer.token;
    tn_syntax result = atom(p);
    for (;; descend(p)) {
        if (accept(p, ".")) {
            first.text = expect_name(p).text;
            result = make(p, TN_PY_ATTRIBUTE, first, &result, 1);
        } else if (sees(p, "[")) {
            tn_syntax index = bracketed(p, "]", index_or_slice, true);
            result = make(p, TN_PY_SUBSCRIPT, first, CHILDREN(result, index));
        } else if (accept(p, "(")) {
            children items = {0};
            TN_PUSH(p->lexer.cx, items, result);
            comma_list(p, ")", &items, argument);
            result = make(p, TN_PY_CALL, first, items.at, items.count);
        } else {
            p->depth = depth;
            return result;
        }
    }
}

static tn_precedence next_precedence(const parser *p) {
    const tn_operator *op = sees_kind(p, TN_TOKEN_SYMBOL) ? tn_operator_named(p->lexer.token.text) : NULL;
    return op ? op->precedence : TN_PREC_ANY;
}

static tn_syntax operation(parser *p, tn_precedence loosest);

/* The next token as an operator, with the operand after it. */
static tn_syntax prefixed(parser *p, tn_precedence loosest) {
    tn_token op = take(p);
    return make(p, TN_PY_UNARY, op, (const tn_syntax[]){operation(p, loosest)}, 1);
}

static tn_syntax operation(parser *p, tn_precedence loosest) {
    descend(p);
    tn_token first = p->lexer.token;
    tn_syntax result = sees(p, "not") && loosest <= TN_PREC_NOT       ? prefixed(p, TN_PREC_NOT)
                       : sees(p, "-") || sees(p, "+") || sees(p, "~") ? prefixed(p, TN_PREC_UNARY)
                                                                      : primary(p);
    for (tn_precedence precedence; (precedence = next_precedence(p)) >= loosest;) {
        children links = {0};
        TN_PUSH(p->lexer.cx, links, result);
        while (next_precedence(p) == precedence) {
            tn_syntax link = prefixed(p, precedence + 1);
            TN_PUSH(p->lexer.cx, links, link);
        }
        result = make(p, TN_PY_CHAIN, first, links.at, links.count);
    }
    p->depth--;
    return result;
}

static tn_syntax expression(parser *p) {
    tn_token first = p->lexer.token;
    tn_syntax result = operation(p, TN_PREC_OR);
    if (!accept(p, "if")) return result;
    descend(p);
    tn_syntax condition = operation(p, TN_PREC_OR);
    expect(p, "else");
    tn_syntax otherwise = expression(p);
    p->depth--;
    return make(p, TN_PY_CONDITIONAL, first, CHILDREN(condition, result, otherwise));
}

/* A tuple needs no parentheses here. */
static tn_syntax expressions(parser *p) {
    tn_token first = p->lexer.token;
    children items = {0};
    do {
        if (items.count && (sees(p, "=") || sees(p, "in") || sees_kind(p, TN_TOKEN_NEWLINE))) break;
        tn_syntax item = expression(p);
        if (!items.count && !sees(p, ",")) return item;
        TN_PUSH(p->lexer.cx, items, item);
    } while (accept(p, ","));
    return make(p, TN_PY_TUPLE, first, items.at, items.count);
}

/* Statements */

static tn_token dotted_name(parser *p) {
    tn_token path = expect_name(p);
    for (int parts = 1; accept(p, "."); parts++) {
        if (parts > TN_MAX_NESTING) fail_here(p, "this is nested more than %d deep", TN_MAX_NESTING);
        path.text = tn_format(p->lexer.cx, "%s.%s", path.text, expect_name(p).text);
    }
    return path;
}

static void imports(parser *p, children *statements) {
    tn_ctx *cx = p->lexer.cx;
    const char *package = accept(p, "from") ? dotted_name(p).text : NULL;
    expect(p, "import");
    bool is_bracketed = accept(p, "(");
    do {
        if (is_bracketed && sees(p, ")")) break;
        tn_token path = dotted_name(p), alias = path;
        if (accept(p, "as"))
            alias = expect_name(p);
        else /* `import a.b` names only `a` */
            alias.text = path.text = tn_intern(cx, tn_copy_string(cx, path.text, strcspn(path.text, ".")));
        if (package) path.text = tn_format(cx, "%s.%s", package, path.text);
        tn_syntax import = make(p, TN_PY_IMPORT, alias, (const tn_syntax[]){make(p, TN_PY_NAME, path, NULL, 0)}, 1);
        TN_PUSH(cx, *statements, import);
    } while (accept(p, ","));
    if (is_bracketed) expect(p, ")");
}

static tn_syntax assignment_or_expression(parser *p) {
    tn_token first = p->lexer.token;
    tn_syntax target = expressions(p), annotation = accept(p, ":") ? expression(p) : NULL;
    if (annotation && !sees(p, "=")) fail_here(p, "a declaration without a value (a mutable scalar) is not supported");
    if (accept(p, "=")) return make(p, TN_PY_ASSIGN, first, (const tn_syntax[]){target, annotation, expressions(p)}, 3);
    const char *symbol = sees_kind(p, TN_TOKEN_SYMBOL) ? p->lexer.token.text : "";
    size_t length = strlen(symbol);
    if (length < 2 || symbol[length - 1] != '=' || sees(p, ":=")) return target;
    tn_token op = take(p);
    op.text = tn_copy_string(p->lexer.cx, symbol, length - 1);
    return make(p, TN_PY_UPDATE, op, (const tn_syntax[]){target, expression(p)}, 2);
}

static tn_syntax simple_statement(parser *p) {
    tn_token first = p->lexer.token;
    if (accept(p, "return"))
        return make(p, TN_PY_RETURN, first, (const tn_syntax[]){sees_kind(p, TN_TOKEN_NEWLINE) ? NULL : expressions(p)},
                    1);
    if (!accept(p, "assert")) return assignment_or_expression(p);
    tn_syntax condition = expression(p), message = accept(p, ",") ? expression(p) : NULL;
    return make(p, TN_PY_ASSERT, first, CHILDREN(condition, message));
}

static void simple_statements(parser *p, children *statements) {
    do {
        if (sees(p, "import") || sees(p, "from")) {
            imports(p, statements);
        } else if (!accept(p, "pass") && !accept(p, "...")) {
            tn_syntax statement = simple_statement(p);
            TN_PUSH(p->lexer.cx, *statements, statement);
        }
    } while (accept(p, ";") && !sees_kind(p, TN_TOKEN_NEWLINE));
    expect_kind(p, TN_TOKEN_NEWLINE, "the end of the line");
}

static void statement(parser *p, children *statements);

static tn_syntax suite(parser *p) {
    tn_token first = p->lexer.token;
    children statements = {0};
    expect(p, ":");
    descend(p);
    if (sees_kind(p, TN_TOKEN_NEWLINE)) {
        take(p);
        expect_kind(p, TN_TOKEN_INDENT, "an indented block");
        while (!sees_kind(p, TN_TOKEN_DEDENT)) statement(p, &statements);
        take(p);
    } else {
        simple_statements(p, &statements);
    }
    p->depth--;
    return make(p, TN_PY_SUITE, first, statements.at, statements.count);
}

static tn_syntax if_statement(parser *p) {
    tn_token keyword = take(p);
    tn_syntax condition = expression(p), then = suite(p), otherwise = NULL;
    descend(p);
    if (sees(p, "elif"))
        otherwise = make(p, TN_PY_SUITE, keyword, (const tn_syntax[]){if_statement(p)}, 1);
    else if (accept(p, "else"))
        otherwise = suite(p);
    p->depth--;
    return make(p, TN_PY_IF, keyword, CHILDREN(condition, then, otherwise));
}

static tn_syntax for_statement(parser *p) {
    tn_token keyword = take(p);
    tn_syntax target = expressions(p);
    expect(p, "in");
    tn_syntax range = expression(p), body = suite(p);
    return make(p, TN_PY_FOR, keyword, CHILDREN(target, range, body));
}

static tn_syntax while_statement(parser *p) {
    tn_token keyword = take(p);
    tn_syntax condition = expression(p), body = suite(p);
    return make(p, TN_PY_WHILE, keyword, CHILDREN(condition, body));
}

static tn_syntax with_statement(parser *p) {
    tn_token keyword = take(p);
    tn_syntax context = expression(p);
    if (sees(p, "as")) fail_here(p, "'with ... as' is not supported");
    tn_syntax body = suite(p);
    return make(p, TN_PY_WITH, keyword, CHILDREN(context, body));
}

static tn_syntax parameter(parser *p) {
    tn_token param = expect_name(p);
    if (!accept(p, ":")) fail_expected(p, "':' and the parameter's type");
    return make(p, TN_PY_KEYWORD, param, (const tn_syntax[]){expression(p)}, 1);
}

static tn_syntax definition(parser *p) {
    tn_syntax decorator = accept(p, "@") ? expression(p) : NULL;
    if (decorator) expect_kind(p, TN_TOKEN_NEWLINE, "the end of the line");
    bool is_class = accept(p, "class");
    if (!is_class && !accept(p, "def")) fail_expected(p, "'def' or 'class'");
    tn_token title = expect_name(p);
    if (is_class) return make(p, TN_PY_CLASS, title, (const tn_syntax[]){decorator, suite(p)}, 2);
    tn_syntax sizes = sees(p, "[") ? bracketed(p, "]", name, false) : make(p, TN_PY_TUPLE, title, NULL, 0);
    if (!sees(p, "(")) fail_expected(p, "'('");
    tn_syntax params = bracketed(p, ")", parameter, false);
    tn_syntax result = accept(p, "->") ? expression(p) : NULL, body = suite(p);
    return make(p, TN_PY_DEF, title, CHILDREN(decorator, sizes, params, result, body));
}

static void statement(parser *p, children *statements) {
    tn_syntax compound = sees(p, "if")                                        ? if_statement(p)
                         : sees(p, "for")                                     ? for_statement(p)
                         : sees(p, "while")                                   ? while_statement(p)
                         : sees(p, "with")                                    ? with_statement(p)
                         : sees(p, "@") || sees(p, "def") || sees(p, "class") ? definition(p)
                                                                              : NULL;
    if (compound)
        TN_PUSH(p->lexer.cx, *statements, compound);
    else
        simple_statements(p, statements);
}

tn_syntax tn_parse_file_syntax(tn_ctx *cx, tn_source *source) {
    parser p = {.lexer = {.cx = cx, .source = source, .next = source->text}};
    children statements = {0};
    take(&p);
    tn_token first = p.lexer.token;
    while (!sees_kind(&p, TN_TOKEN_END)) statement(&p, &statements);
    return make(&p, TN_PY_SUITE, first, statements.at, statements.count);
}

tn_syntax tn_parse_quoted_syntax(tn_ctx *cx, tn_source *source, const char *text, const char *position) {
    parser p = {.lexer = {.cx = cx, .source = source, .next = text, .pinned = position}};
    take(&p);
    tn_syntax result = expression(&p);
    expect_kind(&p, TN_TOKEN_NEWLINE, "the end of the quoted expression");
    expect_kind(&p, TN_TOKEN_END, "the end of the quoted expression");
    return result;
}
