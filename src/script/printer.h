/* What the parts of the printer share. */
#pragma once

#include "ir/walk.h"
#include "script/spelling.h"

/* An entry of one of the printer's maps, to be put back when a scope closes. */
typedef struct {
    tn_map *map;
    const void *key, *value;
} tn_saved_entry;

typedef struct {
    tn_ctx *cx;
    tn_text out;
    int indent;
    tn_dtype bare_type; /* of an integer with nothing beside it: int32 in tensor functions, int64 in graphs */

    tn_map names;        /* variable -> its name */
    tn_map taken;        /* name in scope -> the next suffix to try on it */
    tn_map loop_extents; /* loop variable -> the extent of its loop */
    TN_ARRAY(tn_saved_entry) saved;
    tn_map shared;    /* expression -> its name, within the current statement */
    tn_map functions; /* function name -> the name of its `def` */

    tn_nodes constants;
    tn_map constant_names;
} tn_printer;

#define tn_put(p, ...) tn_append((p)->cx, &(p)->out, __VA_ARGS__)
static inline void tn_put_indent(tn_printer *p) { tn_put(p, "%*s", 4 * p->indent, ""); }
static inline void tn_put_quoted(tn_printer *p, const char *text) { tn_append_quoted(p->cx, &p->out, text); }
static inline void tn_put_dtype(tn_printer *p, tn_dtype type) { tn_put(p, "\"%s\"", tn_dtype_name(p->cx, type)); }

/* print_names.c */
static inline int tn_open_names(const tn_printer *p) { return p->saved.count; }
void tn_close_names(tn_printer *p, int scope);
/* Sets an entry until the current scope closes. */
void tn_set_scoped(tn_printer *p, tn_map *map, const void *key, const void *value);
/* A valid name, close to `wanted`, that hides no other. */
const char *tn_fresh_name(tn_printer *p, const char *wanted);
const char *tn_define_name(tn_printer *p, tn_node var);
const char *tn_name_of(tn_printer *p, tn_node var);

/* print_expr.c */
/* An expression, tensor, string, list or NULL. */
void tn_put_value(tn_printer *p, tn_node node);
void tn_put_values(tn_printer *p, const tn_node *nodes, int count);
void tn_put_tuple(tn_printer *p, const tn_node *nodes, int count);
/* As Python writes it, without a type. */
void tn_put_number(tn_printer *p, tn_dtype type, tn_scalar value);
/* Whether `tensor` is a constant of rank 0 that a plain number can spell, and its value if so. */
bool tn_is_plain_scalar(tn_node tensor, tn_scalar *value);
void tn_put_access(tn_printer *p, tn_node tensor, const tn_node *indices, int count);
/* In a signature, where Python cannot compute with sizes, compound extents are quoted. */
void tn_put_shape(tn_printer *p, tn_node type, bool in_signature);
void tn_put_tensor_type(tn_printer *p, tn_node type, bool in_signature);
/* Writes the lines that a statement's expressions need before it: declarations, and names for large or shared parts. */
void tn_put_preamble(tn_printer *p, const tn_node *nodes, int count);

/* print_stmt.c */
void tn_put_statement(tn_printer *p, tn_node statement);
/* The statements of a function, at the current indentation. */
void tn_put_function_body(tn_printer *p, tn_node body);
void tn_put_callee(tn_printer *p, const char *owner, tn_node call);
/* Ends the line, with the user's name for it in a comment. */
void tn_put_origin(tn_printer *p, const char *origin);

/* print_module.c, print_control.c */
void tn_put_graph_statement(tn_printer *p, tn_node statement);
void tn_put_control(tn_printer *p, tn_node control);
