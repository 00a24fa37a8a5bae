#include "arith/format.h"

#include "base/text.h"

enum { MAX_LENGTH = 200 }; /* an extent is a DAG, whose text can be exponentially long */

typedef struct {
    const char *symbol;
    int precedence;
} infix;

static infix infix_of(tn_kind kind) {
    switch (kind) {
    case TN_OR: return (infix){"or", 1};
    case TN_AND: return (infix){"and", 2};
    case TN_EQ: return (infix){"==", 3};
    case TN_NE: return (infix){"!=", 3};
    case TN_LT: return (infix){"<", 3};
    case TN_LE: return (infix){"<=", 3};
    case TN_ADD: return (infix){"+", 4};
    case TN_SUB: return (infix){"-", 4};
    case TN_MUL: return (infix){"*", 5};
    case TN_FLOOR_DIV: return (infix){"//", 5};
    case TN_FLOOR_MOD: return (infix){"%", 5};
    default: return (infix){0};
    }
}

static void append_extent(tn_ctx *cx, tn_text *text, tn_node node, int outer_precedence);

static void append_children(tn_ctx *cx, tn_text *text, tn_node node) {
    for (int i = 0; i < node->count; i++) {
        if (i) tn_append(cx, text, ", ");
        append_extent(cx, text, node->at[i], 0);
    }
}

static void append_extent(tn_ctx *cx, tn_text *text, tn_node node, int outer_precedence) {
    infix op = infix_of(node->kind);
    if (text->length > MAX_LENGTH) {
        tn_append(cx, text, "...");
    } else if (node->kind == TN_INT) {
        tn_append(cx, text, "%lld", (long long)node->imm.i);
    } else if (node->kind == TN_FLOAT) {
        tn_append(cx, text, "%g", node->imm.f);
    } else if (node->kind == TN_VAR) {
        tn_append(cx, text, "%s", node->name);
    } else if (op.symbol) {
        bool enclosed = op.precedence < outer_precedence;
        if (enclosed) tn_append(cx, text, "(");
        append_extent(cx, text, node->at[0], op.precedence);
        tn_append(cx, text, " %s ", op.symbol);
        append_extent(cx, text, node->at[1], op.precedence + 1);
        if (enclosed) tn_append(cx, text, ")");
    } else {
        const char *name = node->kind == TN_MATH ? tn_math_functions[node->imm.i].name : tn_kinds[node->kind].name;
        tn_append(cx, text, "%s(", node->kind == TN_CAST ? tn_dtype_name(cx, node->dtype) : name);
        append_children(cx, text, node);
        tn_append(cx, text, ")");
    }
}

const char *tn_format_extent(tn_ctx *cx, tn_node extent) {
    tn_text text = {0};
    append_extent(cx, &text, extent, 0);
    return tn_text_chars(&text);
}

const char *tn_format_shape(tn_ctx *cx, tn_node type) {
    tn_text text = {0};
    append_children(cx, &text, type);
    return tn_format(cx, "[%s]", tn_text_chars(&text));
}
