/* The tensor functions of a module being built. Equal ones are kept once, so that they compile once. */
#pragma once

#include "ir/walk.h"

typedef struct {
    tn_nodes all;
    tn_map by_hash;   /* -> a tn_nodes */
    tn_map name_uses; /* an interned name -> how often it has been asked for */
} tn_function_set;

/* The callee to use for `func`: an earlier equal function, or `func` under a name that starts with `name`. */
tn_node tn_add_function(tn_ctx *cx, tn_function_set *set, tn_node func, const char *name);
/* Appends `var = call_tir(callee, args)` to a graph's body. */
void tn_bind_kernel_call(tn_ctx *cx, tn_nodes *body, tn_node var, tn_node callee, tn_nodes args, const char *origin);
/* The functions of a module by their interned names. */
tn_map tn_functions_by_name(tn_ctx *cx, tn_node module);
/* The module of `main` with the body and results of `suite`, and of those functions that it calls. */
tn_node tn_finish_module(tn_ctx *cx, tn_nodes functions, tn_node main, tn_node suite);
