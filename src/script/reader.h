/* The reader evaluates a syntax tree much as Python would, and the names under T, R and I build the IR. */
#pragma once

#include "ops/graph.h"
#include "script/spelling.h"
#include "script/syntax.h"

typedef enum {
    TN_VALUE_NONE,
    TN_VALUE_INT,    /* Python's: it takes a type from where it is used */
    TN_VALUE_FLOAT,  /* likewise */
    TN_VALUE_STRING, /* text */
    TN_VALUE_NODE,   /* an expression, tensor, type, region, or a call not yet bound */
    TN_VALUE_LIST,   /* items; a tuple too */
    TN_VALUE_DICT,   /* key, value, key, value, ... */
    TN_VALUE_SLICE,  /* start, stop, step */
    TN_VALUE_APPEND, /* the variable and the tensor of an R.append */
    TN_VALUE_PATH,   /* text: a dotted name that is not the user's, such as "T.axis" */
    TN_VALUE_LOOP,   /* start, extent, step; variant: a tn_loop_kind */
    TN_VALUE_HANDLE, /* variant: the position of a parameter that T.match_buffer will describe */
    TN_VALUE_CONTEXT /* a decorator, or what follows `with`. variant: a tn_context; text: a name, or NULL */
} tn_value_kind;

typedef enum { TN_IN_MODULE, TN_IN_TENSOR_FUNC, TN_IN_GRAPH_FUNC, TN_IN_BLOCK, TN_IN_INIT, TN_IN_DATAFLOW } tn_context;

/* Wide enough for every int64 and uint64. */
typedef __int128 tn_wide;

typedef struct tn_value {
    tn_value_kind kind;
    int variant, count;
    bool is_inline; /* assigning it only names it */
    const char *position;
    union {
        tn_wide integer;
        double real;
        const char *text;
        tn_node node;
        const struct tn_value *at;
    };
} tn_value;

typedef struct tn_name_scope {
    tn_map values; /* name -> tn_value */
    struct tn_name_scope *outer;
} tn_name_scope;

typedef struct {
    tn_nodes axes, reads, writes;
    tn_node where, init;
} tn_block_header;

/* What a graph's next branch or loop will define. */
typedef struct {
    tn_nodes sizes, vars, initial;
} tn_declarations;

/* The function being read. */
typedef struct {
    tn_context kind;
    tn_name_scope *scope;
    tn_nodes params, attrs;
    tn_dtype bare_type; /* of an integer with nothing beside it */
    tn_map let_names;   /* the names that a T.Let binds */
    tn_graph graph;
    tn_declarations declared;
    tn_nodes *statements;   /* the innermost suite's */
    tn_block_header *block; /* if that suite is a block's */
    int loop_depth;
} tn_function_state;

typedef struct {
    tn_ctx *cx;
    tn_source source;
    tn_name_scope *scope;
    tn_function_state function;
    tn_syntax target;      /* of the assignment being read, for naming variables; or NULL */
    bool in_quoted_size;   /* where an unknown name declares a size */
    tn_map heights;        /* expression -> how deep it is */
    tn_map function_names; /* the name after `def` -> the function's name */
    tn_map builtins;       /* path -> tn_builtin, for those met so far */
} tn_reader;

#define tn_refuse(r, at, ...) tn_fail_at((r)->cx, &(r)->source, (at)->position, __VA_ARGS__)
/* Builders know no positions, so their failures are about the last thing that was pointed at. */
#define tn_point_at(r, at) ((void)((r)->source.position = (at)->position))

/* A call of a builtin, with one argument for each parameter; NONE for those left out. */
typedef struct {
    const char *name, *position;
    int variant, count;
    const tn_value *at;
} tn_builtin_call;

typedef struct {
    const char *name;
    const char *params; /* names and spaces; "name?" may be left out, and a lone "*" takes any number by position */
    tn_value (*read)(tn_reader *, const tn_builtin_call *);
    int variant;
} tn_builtin;

/* Each ends with a zeroed row. */
extern const tn_builtin tn_scalar_builtins[], tn_kernel_builtins[], tn_graph_builtins[], tn_control_builtins[],
    tn_module_builtins[];

/* read_value.c */
tn_value tn_node_value(tn_reader *r, tn_node node);
tn_value tn_list_value(tn_reader *r, tn_value_kind kind, const tn_value *items, int count);
/* A list's items, or any other value as a list of one. */
tn_value tn_items_of(const tn_value *value);
static inline bool tn_is_given(const tn_value *value) { return value->kind != TN_VALUE_NONE; }
static inline bool tn_holds(const tn_value *value, tn_kind kind) {
    return value->kind == TN_VALUE_NODE && value->node->kind == kind;
}
static inline bool tn_holds_tensor(const tn_value *value) {
    return value->kind == TN_VALUE_NODE && tn_is_tensor(value->node);
}
_Noreturn void tn_refuse_value(tn_reader *r, const tn_value *value, const char *wanted);
const tn_value *tn_as_kind(tn_reader *r, const tn_value *value, tn_value_kind kind);
static inline const char *tn_as_string(tn_reader *r, const tn_value *value) {
    return tn_as_kind(r, value, TN_VALUE_STRING)->text;
}
/* A number takes the element type of `hint` if it fits. */
tn_node tn_as_expr(tn_reader *r, const tn_value *value, tn_dtype hint);
/* Converts as an assignment does: anything but a float to an integer. */
tn_node tn_as_element(tn_reader *r, const tn_value *value, tn_dtype type);
/* Gives two operands one element type. */
void tn_as_pair(tn_reader *r, const tn_value *a, const tn_value *b, tn_node pair[2]);
tn_node tn_as_integer(tn_reader *r, const tn_value *value);
tn_node tn_as_condition(tn_reader *r, const tn_value *value);
int tn_as_lanes(tn_reader *r, const tn_value *value);
/* An int64 expression, which may be quoted. */
tn_node tn_as_size(tn_reader *r, const tn_value *value);
tn_dtype tn_as_dtype(tn_reader *r, const tn_value *value);
/* float32 unless `dtype` is given. */
tn_node tn_as_tensor_type(tn_reader *r, const tn_value *shape, const tn_value *dtype);
/* A variable or a constant. */
tn_node tn_as_buffer(tn_reader *r, const tn_value *value);

/* read_expr.c */
static inline void tn_open_scope(tn_reader *r, tn_name_scope *scope) {
    *scope = (tn_name_scope){.outer = r->scope};
    r->scope = scope;
}
static inline void tn_close_scope(tn_reader *r) { r->scope = r->scope->outer; }
void tn_name_value(tn_reader *r, tn_name_scope *scope, const char *name, tn_value value);
const tn_value *tn_look_up(const tn_reader *r, const char *name); /* or NULL */
tn_value tn_path_value(tn_reader *r, const char *path);
tn_value tn_read_value(tn_reader *r, tn_syntax syntax);
tn_value tn_apply_operator(tn_reader *r, const char *token, const char *position, const tn_value *a, const tn_value *b);
/* The name of the variable that will receive the assigned value's item `index`. */
const char *tn_target_name(const tn_reader *r, int index, const char *otherwise);
/* Gives a name, or a tuple of names, to `value` in the current scope. */
void tn_name_target(tn_reader *r, tn_syntax target, const tn_value *value);
/* The value of an assignment, read with its target known. */
tn_value tn_read_assigned(tn_reader *r, tn_syntax assignment);

/* read_call.c */
/* Puts the arguments of a CALL into one slot for each of `names`, by position or keyword. */
tn_value *tn_read_arguments(tn_reader *r, tn_syntax call, const char *callee, const char *const *names, int count);
tn_value tn_read_call(tn_reader *r, const tn_value *callee, tn_syntax call);
/* The name of the function that "Module.f" stands for, or NULL for any other value. */
const char *tn_function_named_by(tn_reader *r, const tn_value *value);
void tn_require_context(tn_reader *r, const tn_builtin_call *call, tn_context function_kind);
_Noreturn void tn_refuse_statement(tn_reader *r, tn_syntax statement);
/* An expression that stands as a statement. */
void tn_read_effect(tn_reader *r, tn_syntax expression);

/* read_kernel.c, read_stmt.c */
tn_value tn_read_invoke(tn_reader *r, const tn_builtin_call *call);
void tn_add_statement(tn_reader *r, tn_node statement);
void tn_refuse_mutation(tn_reader *r, tn_syntax target);
/* In the current scope. */
tn_node tn_read_statements(tn_reader *r, tn_syntax suite, tn_block_header *block);

/* read_control.c */
void tn_read_control(tn_reader *r, tn_syntax statement);
void tn_refuse_unused_declarations(tn_reader *r, tn_syntax next);

/* read_graph.c */
/* Binds a call that is not bound yet. */
tn_node tn_as_tensor(tn_reader *r, const tn_value *value);
tn_node tn_as_graph_type(tn_reader *r, const tn_value *value);
void tn_read_graph_statement(tn_reader *r, tn_syntax statement);
tn_value tn_read_operator_call(tn_reader *r, const tn_op *op, tn_syntax call);
/* `a + b` and the like, on tensors. */
tn_value tn_apply_to_tensors(tn_reader *r, const tn_operator *op, const tn_value *a, const tn_value *b);
/* Fills r->function.graph, and returns the list of results. */
tn_node tn_read_graph(tn_reader *r, tn_syntax def);
