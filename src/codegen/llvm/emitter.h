/* What the parts of the LLVM generator share. A value is the text of an LLVM operand, without its type. */
#pragma once

#include "arith/simplify.h"
#include "base/text.h"
#include "codegen/llvm/llvm.h"

typedef struct {
    tn_ctx *cx;
    const tn_target *target;
    tn_node module;
    tn_text globals, functions;
    tn_map declared; /* interned name of a function or message -> its operand */
    tn_map placed;   /* a constant's data -> its tn_weight */
    TN_ARRAY(tn_weight) weights;
    size_t weight_bytes;
    TN_ARRAY(tn_step_info) steps;
    int sites;  /* places that allocate workspace */
    int serial; /* numbers globals */
} tn_llvm_module;

/* A stretch of code whose values are usable only until it closes. */
typedef struct tn_llvm_scope {
    struct tn_llvm_scope *outer;
    bool closed;
} tn_llvm_scope;

/* One function being written. Each has the parameter %call and returns a status. */
typedef struct {
    tn_ctx *cx;
    tn_llvm_module *module;
    const char *name;
    tn_text allocas, body;
    const char *block; /* the label of the block being written */
    int serial;        /* numbers values and labels */
    tn_map known;      /* node -> what it was last computed as */
    tn_llvm_scope *scope;
    int stores;             /* rises wherever memory may have changed */
    tn_map scratch_offsets; /* in a task: buffer -> its place in %scratch */
    tn_map sites;           /* a buffer in the workspace -> the number of its site, as an operand */
    tn_map cells;           /* those of them that are cells */
    tn_map locals;          /* the buffers on the stack */
    bool in_task;
    bool has_views; /* so two buffers may overlap */
} tn_llvm_function;

/* emitter.c */
tn_llvm_function tn_llvm_begin(tn_llvm_module *module, const char *name);
void tn_llvm_end(tn_llvm_function *f, const char *linkage, const char *params);
const char *tn_llvm_type(tn_ctx *cx, tn_dtype type);
const char *tn_llvm_suffix(tn_ctx *cx, tn_dtype type); /* as intrinsics spell it: "v16f32" */
/* The type of a variable or argument: "ptr" for a tensor. */
const char *tn_llvm_type_of(tn_ctx *cx, tn_node node);
void tn_llvm_line(tn_llvm_function *f, const char *format, ...) TN_PRINTF(2);
const char *tn_llvm_value(tn_llvm_function *f, const char *format, ...) TN_PRINTF(2);
const char *tn_llvm_label(tn_llvm_function *f, const char *purpose);
void tn_llvm_start_block(tn_llvm_function *f, const char *label);
/* Declares `function` once, and calls it. `arguments` have their types, and `params` lists those alone. */
const char *tn_llvm_call(tn_llvm_function *f, const char *result, const char *function, const char *params,
                         const char *arguments);
/* Reports `message` where the i1 `holds` is false, and then either returns or goes on. */
void tn_llvm_require(tn_llvm_function *f, const char *holds, const char *message, bool returns);
/* Returns a failure, which has been reported, where the i1 `failed` is true. */
void tn_llvm_return_if(tn_llvm_function *f, const char *failed);
void tn_llvm_open_scope(tn_llvm_function *f);
void tn_llvm_close_scope(tn_llvm_function *f);

/* expr.c. A tensor's value is its address. */
void tn_llvm_define(tn_llvm_function *f, tn_node var, const char *value);
const char *tn_llvm_expr(tn_llvm_function *f, tn_node expr);
const char *tn_llvm_typed(tn_llvm_function *f, tn_node expr); /* "i64 %v3" */

/* dot.c. `sum` plus a DOT_PAIRS or DOT_QUADS. */
const char *tn_llvm_dot(tn_llvm_function *f, tn_node dot, tn_node sum);
const char *tn_llvm_add_pairs(tn_llvm_function *f, tn_node e);

/* memory.c */
const char *tn_llvm_constant_address(tn_llvm_function *f, tn_node constant);
const char *tn_llvm_address(tn_llvm_function *f, tn_node buffer, tn_dtype element, tn_node index);
const char *tn_llvm_load(tn_llvm_function *f, tn_node load);
void tn_llvm_store(tn_llvm_function *f, tn_node store);

/* interleave.c. Emits as many of the first statements as gain by being computed together, and returns how many. */
int tn_llvm_interleave_stores(tn_llvm_function *f, const tn_node *statements, int available);

/* stmt.c */
void tn_llvm_stmt(tn_llvm_function *f, tn_node statement);
/* Names `vars` as the function's parameters after %call, and returns the whole list. */
const char *tn_llvm_params(tn_llvm_function *f, const tn_node *vars, int count);
const char *tn_llvm_kernel_name(tn_ctx *cx, const char *function);

/* parallel.c */
void tn_llvm_parallel_loop(tn_llvm_function *f, tn_node loop);
