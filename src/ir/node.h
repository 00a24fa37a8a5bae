/* The one node type of both IR levels.
 *
 * Nodes never change. Within a context, those without TN_UNIQUE are interned, so equal expressions are one pointer
 * and a walk must remember what it has seen: expressions are DAGs. A variable stands for a scalar, or, when it has a
 * tensor type, for a graph value or a buffer. Buffers are dense and row-major. */
#pragma once

#include "base/containers.h"
#include "ir/dtype.h"

enum { TN_MAX_RANK = 16 };

enum {
    TN_EXPR = 1,     /* a scalar or vector expression, of type `dtype` */
    TN_STMT = 2,     /* a statement of a tensor function */
    TN_UNIQUE = 4,   /* has an identity, so is never interned */
    TN_COMMUTES = 8, /* operands may swap */
    TN_COMPARES = 16 /* yields bool */
};

/* Children: e expression, t tensor (a variable or a constant), v variable bound here, s statement, l list, n any node.
 * A capital may be NULL, and * repeats the letter before it zero or more times. */
/* clang-format off */
#define TN_NODES(X) \
    X(LIST,         "list",         "n*",     0) \
    X(STRING,       "string",       "",       0)                      /* name: the text */ \
    X(ATTR,         "attr",         "n",      0)                      /* name: the key */ \
    X(TENSOR_TYPE,  "tensor_type",  "e*",     0)                      /* dtype; int64 extents */ \
    /* Expressions. Integers wrap, and dividing one by zero gives an unspecified value, never a trap. */ \
    X(INT,          "int",          "",       TN_EXPR)                /* imm.i; bool too */ \
    X(FLOAT,        "float",        "",       TN_EXPR)                /* imm.f */ \
    X(VAR,          "var",          "",       TN_EXPR | TN_UNIQUE)    /* name; type or extent */ \
    X(CAST,         "Cast",         "e",      TN_EXPR)                /* float to integer truncates and saturates */ \
    X(REINTERPRET,  "reinterpret",  "e",      TN_EXPR) \
    X(ADD,          "Add",          "ee",     TN_EXPR | TN_COMMUTES) \
    X(SUB,          "Sub",          "ee",     TN_EXPR) \
    X(MUL,          "Mul",          "ee",     TN_EXPR | TN_COMMUTES) \
    X(DIV,          "Div",          "ee",     TN_EXPR)                /* integers round towards zero */ \
    X(MOD,          "Mod",          "ee",     TN_EXPR)                /* has the sign of the dividend */ \
    X(FLOOR_DIV,    "FloorDiv",     "ee",     TN_EXPR)                /* integers only */ \
    X(FLOOR_MOD,    "FloorMod",     "ee",     TN_EXPR)                /* integers only */ \
    X(MIN,          "min",          "ee",     TN_EXPR | TN_COMMUTES)  /* NaN if either is */ \
    X(MAX,          "max",          "ee",     TN_EXPR | TN_COMMUTES) \
    X(EQ,           "EQ",           "ee",     TN_EXPR | TN_COMPARES | TN_COMMUTES) \
    X(NE,           "NE",           "ee",     TN_EXPR | TN_COMPARES | TN_COMMUTES) \
    X(LT,           "LT",           "ee",     TN_EXPR | TN_COMPARES) \
    X(LE,           "LE",           "ee",     TN_EXPR | TN_COMPARES) \
    X(AND,          "And",          "ee",     TN_EXPR | TN_COMMUTES)  /* logical on bool, bitwise on integers */ \
    X(OR,           "Or",           "ee",     TN_EXPR | TN_COMMUTES) \
    X(XOR,          "bitwise_xor",  "ee",     TN_EXPR | TN_COMMUTES) \
    X(NOT,          "Not",          "e",      TN_EXPR) \
    X(ADD_PAIRS,    "add_pairs",    "ee",     TN_EXPR)                /* int32: each half is summed on its own */ \
    X(DOT_PAIRS,    "dot_pairs",    "ee",     TN_EXPR)                /* int32: the products of signed halves, summed */ \
    X(DOT_QUADS,    "dot_quads",    "ee",     TN_EXPR)                /* likewise of unsigned by signed bytes */ \
    X(SHIFT_LEFT,   "shift_left",   "ee",     TN_EXPR)                /* the count is taken modulo the width */ \
    X(SHIFT_RIGHT,  "shift_right",  "ee",     TN_EXPR) \
    X(SELECT,       "Select",       "eee",    TN_EXPR)                /* evaluates both sides */ \
    X(IF_THEN_ELSE, "if_then_else", "eee",    TN_EXPR)                /* evaluates one side */ \
    X(MATH,         "math",         "e*",     TN_EXPR)                /* imm.i: a tn_math */ \
    X(CHECK,        "check",        "ee",     TN_EXPR)                /* condition, value; see tn_check */ \
    X(NEXT_KEY,     "next_key",     "e",      TN_EXPR | TN_UNIQUE)    /* see tn_next_key */ \
    X(LET,          "Let",          "vee",    TN_EXPR)                /* variable, value, result */ \
    X(RAMP,         "Ramp",         "ee",     TN_EXPR)                /* base, stride */ \
    X(BROADCAST,    "Broadcast",    "e",      TN_EXPR) \
    X(SHUFFLE,      "Shuffle",      "eel",    TN_EXPR)                /* lanes picked from two joined vectors */ \
    X(LOAD,         "load",         "te*",    TN_EXPR)                /* the last index may be a vector */ \
    X(MASKED_LOAD,  "masked_load",  "tee",    TN_EXPR)                /* buffer, index, mask; other lanes are zero */ \
    X(REDUCE,       "reduce",       "ev*",    TN_EXPR)                /* imm.i: the combining kind; see tn_reduce */ \
    /* Statements. What BIND, ALLOC, OUTPUT and VIEW define lasts to the end of the enclosing SEQ. */ \
    X(SEQ,          "seq",          "s*",     TN_STMT) \
    X(STORE,        "store",        "tee*",   TN_STMT)                /* buffer, value, indices */ \
    X(MASKED_STORE, "masked_store", "teee",   TN_STMT)                /* buffer, value, index, mask */ \
    X(PREFETCH,     "prefetch",     "te",     TN_STMT)                /* into L2; the index may be out of range */ \
    X(BIND,         "bind",         "ve",     TN_STMT) \
    X(ALLOC,        "alloc",        "v",      TN_STMT)                /* imm.i: a tn_scope; not initialised */ \
    X(OUTPUT,       "output",       "v",      TN_STMT)                /* allocates the host function's result imm.i */ \
    X(APPEND,       "append",       "tet",    TN_STMT)                /* cell, bytes to keep, tensor to copy after them */ \
    X(VIEW,         "view",         "vte",    TN_STMT)                /* alias, base, offset in the alias's elements */ \
    X(FOR,          "for",          "ves",    TN_STMT)                /* from 0 to the extent; imm.i: a tn_loop_kind */ \
    X(WHILE,        "while",        "es",     TN_STMT) \
    X(IF,           "if",           "esS",    TN_STMT) \
    X(ASSERT,       "assert",       "e",      TN_STMT)                /* name: the message */ \
    X(INVOKE,       "invoke",       "nn*",    TN_STMT)                /* callee STRING, arguments; name: the origin */ \
    X(BLOCK,        "block",        "lllESs", TN_STMT)                /* axes, reads, writes, where, init, body; name */ \
    X(BLOCK_AXIS,   "axis",         "vee",    0)                      /* variable, extent, value; imm.i: reduces */ \
    X(REGION,       "region",       "tll",    0)                      /* buffer, starts, extents */ \
    X(TENSOR_FUNC,  "prim_func",    "lls",    TN_UNIQUE)              /* parameters, attributes, body; name */ \
    /* Graphs. Operands are variables, CONSTANT or SCALARS, so a graph is a flat list. */ \
    X(CONSTANT,     "const",        "",       TN_UNIQUE)              /* type; imm.p: the data, maybe unaligned */ \
    X(SCALARS,      "scalars",      "e*",     0)                      /* type; a small tensor of expressions in sizes */ \
    X(CALL,         "call",         "N*",     0)                      /* type; imm.p: the tn_op; all its arguments */ \
    X(CALL_TIR,     "call_tir",     "nn*",    0)                      /* type; callee STRING, arguments */ \
    X(BINDING,      "binding",      "vn",     0)                      /* name: the origin, the user's name for it */ \
    X(SUITE,        "suite",        "ll",     0)                      /* body, results: a graph within a graph */ \
    X(CHOOSE,       "choose",       "llenn",  0)                      /* see tn_choose; name: the origin */ \
    X(REPEAT,       "repeat",       "llln",   0)                      /* see tn_repeat; name: the origin */ \
    X(GRAPH_FUNC,   "function",     "llll",   TN_UNIQUE)              /* parameters, attributes, body, results; name */ \
    X(MODULE,       "module",       "n*",     TN_UNIQUE)              /* functions */
/* clang-format on */

#define TN_AS_KIND(kind, ...) TN_##kind,
typedef enum { TN_NODES(TN_AS_KIND) } tn_kind;

typedef struct {
    const char *name, *children;
    int flags;
} tn_kind_info;
extern const tn_kind_info tn_kinds[];

/* Each with the C function that defines it, and its operand count.
 * All take and give floats; nearbyint rounds ties to even. */
/* clang-format off */
#define TN_MATH_FUNCTIONS(X) \
    X(EXP, exp, 1) X(LOG, log, 1) X(ERF, erf, 1) X(ERFC, erfc, 1) X(TANH, tanh, 1) X(SQRT, sqrt, 1) X(FABS, fabs, 1) \
    X(FLOOR, floor, 1) X(CEIL, ceil, 1) X(TRUNC, trunc, 1) X(NEARBYINT, nearbyint, 1) \
    X(SIN, sin, 1) X(COS, cos, 1) X(ASIN, asin, 1) X(ACOS, acos, 1) X(ATAN, atan, 1) \
    X(LOG1P, log1p, 1) X(EXPM1, expm1, 1) X(POW, pow, 2) X(FMA, fma, 3)
/* clang-format on */

#define TN_AS_MATH(function, ...) TN_MATH_##function,
typedef enum { TN_MATH_FUNCTIONS(TN_AS_MATH) TN_MATH_COUNT } tn_math;

typedef struct {
    const char *name;
    int arity;
} tn_math_info;
extern const tn_math_info tn_math_functions[TN_MATH_COUNT];

typedef enum { TN_SERIAL, TN_PARALLEL, TN_VECTORIZED, TN_UNROLLED } tn_loop_kind;

typedef enum {
    TN_GLOBAL, /* in the call's workspace */
    TN_LOCAL,  /* of constant size, in registers or on the stack */
    TN_TASK,   /* scratch of one iteration of a parallel loop, whose size is known before that loop */
    TN_CELL    /* bytes that APPEND replaces and extends, which ends the views of them */
} tn_scope;

typedef const struct tn_node_data *tn_node;
typedef TN_ARRAY(tn_node) tn_nodes;

struct tn_node_data {
    tn_kind kind;
    tn_dtype dtype; /* of an expression, or of the elements of a tensor or a tensor type */
    union {
        int64_t i;
        double f;
        const void *p;
    } imm;
    const char *name; /* interned, or NULL */
    tn_node type;     /* the TENSOR_TYPE of a tensor value; NULL for anything else */
    tn_node extent;   /* of a scalar variable known to lie in [0, extent); a hint that equality ignores */
    uint64_t id;      /* unique in the process and rising, so it orders nodes repeatably */
    uint64_t hash;    /* of the structure, whatever the variables are */
    int count;
    tn_node at[];
};

/* The node with the kind, dtype, imm, name, type and extent of `header`. No check and no folding: see build.h. */
tn_node tn_make(tn_ctx *cx, const struct tn_node_data *header, const tn_node *children, int count);
#define TN_HEADER(...) (&(struct tn_node_data){__VA_ARGS__})
/* Expands to the two arguments `array, count`. */
#define TN_NODES_OF(...) (const tn_node[]){__VA_ARGS__}, TN_COUNT(((const tn_node[]){__VA_ARGS__}))

/* The context's one copy of a string, so that names can be compared and mapped by address. */
const char *tn_intern(tn_ctx *cx, const char *text);
/* Where the simplifier remembers a node's simplest form: the only part of a node that changes. */
tn_node *tn_simplest_slot(tn_node node);

static inline bool tn_has_flag(tn_node node, int flag) { return tn_kinds[node->kind].flags & flag; }
static inline bool tn_is_tensor(tn_node node) { return node->type != NULL; }
static inline bool tn_is_int(tn_node node, int64_t value) { return node->kind == TN_INT && node->imm.i == value; }
static inline bool tn_is_literal(tn_node node) { return node->kind == TN_INT || node->kind == TN_FLOAT; }
static inline bool tn_is_definition(tn_node statement) {
    return statement->kind == TN_BIND || statement->kind == TN_ALLOC || statement->kind == TN_OUTPUT ||
           statement->kind == TN_VIEW;
}
static inline bool tn_is_control(tn_node node) { return node->kind == TN_CHOOSE || node->kind == TN_REPEAT; }
static inline int tn_rank(tn_node tensor) { return tensor->type->count; }
static inline tn_node tn_dim(tn_node tensor, int axis) { return tensor->type->at[axis]; }

#define TN_FIELD(name, position) \
    static inline tn_node tn_##name(tn_node node) { return node->at[position]; }
/* clang-format off */
TN_FIELD(buffer_of, 0) /* of any load, store, prefetch or region */
TN_FIELD(var_of, 0)    /* of a LET, BIND, ALLOC, VIEW, FOR, BLOCK_AXIS or BINDING */
TN_FIELD(value_of, 1)  /* of a store, CHECK, LET, BIND or BINDING */
TN_FIELD(callee, 0)
TN_FIELD(reduce_value, 0)
TN_FIELD(view_base, 1) TN_FIELD(view_offset, 2)
TN_FIELD(for_extent, 1) TN_FIELD(for_body, 2)
TN_FIELD(condition, 0) TN_FIELD(then, 1) TN_FIELD(else, 2) /* of an IF, SELECT or IF_THEN_ELSE; ASSERT, CHECK */
TN_FIELD(block_axes, 0) TN_FIELD(block_reads, 1) TN_FIELD(block_writes, 2)
TN_FIELD(block_where, 3) TN_FIELD(block_init, 4) TN_FIELD(block_body, 5)
TN_FIELD(axis_extent, 1) TN_FIELD(axis_value, 2)
TN_FIELD(while_body, 1) TN_FIELD(suite_body, 0) TN_FIELD(suite_results, 1)
TN_FIELD(control_vars, 0) TN_FIELD(control_sizes, 1) TN_FIELD(control_input, 2) /* of a CHOOSE or REPEAT */
enum { TN_FIRST_SUITE = 3 };
TN_FIELD(func_params, 0) TN_FIELD(func_attrs, 1) TN_FIELD(func_body, 2) TN_FIELD(func_results, 3)
    /* clang-format on */
