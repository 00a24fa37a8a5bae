/* Builders. Those for expressions check their operands' types and fold what is plainly constant, exactly:
 * no rule here changes a float result. A scalar operand beside a vector is broadcast. */
#pragma once

#include "ir/scalar.h"

/* Plain data */
tn_node tn_list(tn_ctx *cx, const tn_node *items, int count);
#define TN_LIST_OF(cx, ...) tn_list(cx, TN_NODES_OF(__VA_ARGS__))
tn_node tn_string(tn_ctx *cx, const char *text);
tn_node tn_attr(tn_ctx *cx, const char *key, tn_node value);

/* Literals; a vector type gives a broadcast one. */
tn_node tn_literal(tn_ctx *cx, tn_dtype type, tn_scalar value);
tn_node tn_number(tn_ctx *cx, tn_dtype type, double value);
tn_node tn_int(tn_ctx *cx, int64_t value); /* int64, the type of every extent and index that Tenon makes */
tn_node tn_bool(tn_ctx *cx, bool value);

/* Variables */
tn_node tn_var(tn_ctx *cx, const char *name, tn_dtype type);
/* One that lies in [0, extent), which the simplifier relies on. It has the type of `extent`. */
tn_node tn_index_var(tn_ctx *cx, const char *name, tn_node extent);
/* A symbolic dimension: an int64 in [0, TN_SIZE_LIMIT). */
tn_node tn_size_var(tn_ctx *cx, const char *name);
#define TN_SIZE_LIMIT ((int64_t)1 << 40)
tn_node tn_tensor_var(tn_ctx *cx, const char *name, tn_node type);

/* Tensors */
tn_node tn_tensor_type(tn_ctx *cx, tn_dtype element, const tn_node *extents, int rank);
tn_node tn_element_count(tn_ctx *cx, tn_node type);
tn_node tn_byte_count(tn_ctx *cx, tn_node type);
int64_t tn_static_count(tn_node type); /* -1 if an extent is symbolic */
/* `data` is borrowed: it must live as long as the context. */
tn_node tn_constant(tn_ctx *cx, tn_node type, const void *data);
size_t tn_constant_size(tn_node constant);
/* A tensor of these elements in row-major order: a CONSTANT if all are literals, otherwise SCALARS. */
tn_node tn_tensor_of(tn_ctx *cx, tn_node type, const tn_node *elements);

/* Expressions */
tn_node tn_binary(tn_ctx *cx, tn_kind kind, tn_node a, tn_node b);
#define TN_BINARY(name, kind) \
    static inline tn_node tn_##name(tn_ctx *cx, tn_node a, tn_node b) { return tn_binary(cx, kind, a, b); }
/* clang-format off */
TN_BINARY(add, TN_ADD) TN_BINARY(sub, TN_SUB) TN_BINARY(mul, TN_MUL) TN_BINARY(div, TN_DIV)
TN_BINARY(floor_div, TN_FLOOR_DIV) TN_BINARY(floor_mod, TN_FLOOR_MOD) TN_BINARY(min, TN_MIN) TN_BINARY(max, TN_MAX)
TN_BINARY(eq, TN_EQ) TN_BINARY(ne, TN_NE) TN_BINARY(lt, TN_LT) TN_BINARY(le, TN_LE)
TN_BINARY(and, TN_AND) TN_BINARY(or, TN_OR)
tn_node tn_ceil_div(tn_ctx *cx, tn_node a, tn_node b); /* for b > 0 */
/* clang-format on */
tn_node tn_not(tn_ctx *cx, tn_node value);
tn_node tn_cast(tn_ctx *cx, tn_dtype element, tn_node value); /* keeps the lanes of `value` */
tn_node tn_reinterpret(tn_ctx *cx, tn_dtype element, tn_node value);
tn_node tn_select(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise);
tn_node tn_if_then_else(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise);
tn_node tn_math_call(tn_ctx *cx, tn_math function, const tn_node *operands, int count);
#define TN_MATH_OF(cx, function, ...) tn_math_call(cx, TN_MATH_##function, TN_NODES_OF(__VA_ARGS__))
/* `value` where `condition` holds. Elsewhere zero, and the run fails with `message` once its kernel has ended. */
tn_node tn_check(tn_ctx *cx, tn_node condition, tn_node value, const char *message);
/* An int64 that counts up through a run, from 0 or, where the bool `fresh` holds, from a start that each run has to
 * itself. It stands only as the value of a BIND in a graph. */
tn_node tn_next_key(tn_ctx *cx, tn_node fresh);
tn_node tn_let(tn_ctx *cx, tn_node var, tn_node value, tn_node result);
tn_node tn_ramp(tn_ctx *cx, tn_node base, tn_node stride, int lanes);
tn_node tn_broadcast(tn_ctx *cx, tn_node value, int lanes); /* a value that has these lanes is returned as it is */
tn_node tn_shuffle(tn_ctx *cx, tn_node a, tn_node b, tn_node picks);
/* One index per axis. Folds a CONSTANT at literal indices or of one element, and SCALARS at any. */
tn_node tn_load(tn_ctx *cx, tn_node tensor, const tn_node *indices);
tn_node tn_masked_load(tn_ctx *cx, tn_node buffer, tn_node index, tn_node mask);
/* Combines `value` over every value of `axes`, which are index variables, starting from the identity of `combine`.
 * It states what operators and kernels mean; a tensor function holds a block with an init in its place. */
tn_node tn_reduce(tn_ctx *cx, tn_kind combine, tn_node value, const tn_node *axes, int count);
/* The position of an element in a row-major tensor of this type, and the reverse. Both int64, not simplified. */
tn_node tn_flat_index(tn_ctx *cx, tn_node type, const tn_node *indices);
void tn_unflatten_index(tn_ctx *cx, tn_node type, tn_node flat, tn_node *indices);

/* Statements */
/* Drops NULLs and splices in nested sequences. A lone statement stands for itself, unless it is a definition. */
tn_node tn_seq(tn_ctx *cx, const tn_node *statements, int count);
#define TN_SEQ_OF(cx, ...) tn_seq(cx, TN_NODES_OF(__VA_ARGS__))
tn_node tn_store(tn_ctx *cx, tn_node buffer, tn_node value, const tn_node *indices);
tn_node tn_masked_store(tn_ctx *cx, tn_node buffer, tn_node value, tn_node index, tn_node mask);
tn_node tn_prefetch(tn_ctx *cx, tn_node buffer, tn_node index);
tn_node tn_bind(tn_ctx *cx, tn_node var, tn_node value);
tn_node tn_alloc_buffer(tn_ctx *cx, tn_node buffer, tn_scope scope);
tn_node tn_view(tn_ctx *cx, tn_node alias, tn_node base, tn_node offset);
/* Over the whole range of an index variable. */
tn_node tn_for(tn_ctx *cx, tn_loop_kind kind, tn_node var, tn_node body);
/* Over [0, extent), which lies within the variable's range if it has one. */
tn_node tn_for_extent_of(tn_ctx *cx, tn_loop_kind kind, tn_node var, tn_node extent, tn_node body);
tn_node tn_while(tn_ctx *cx, tn_node condition, tn_node body);
tn_node tn_if(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise);
/* Also stands in a graph's body, as a condition on sizes. */
tn_node tn_assert(tn_ctx *cx, tn_node condition, const char *message);

/* Functions.
 * A tensor function's parameters are buffers and scalars; a CALL_TIR passes its arguments and then its result.
 * A size that is no parameter is bound by the first parameter that has it as a whole extent.
 * A graph's body lists BINDINGs, ASSERTs, CHOOSEs, REPEATs, and BINDs of integers, which may be loaded from its
 * tensors and then serve as sizes. Its attributes "input_names" and "output_names" list the user's names. */
tn_node tn_tensor_func(tn_ctx *cx, const char *name, tn_node params, tn_node attrs, tn_node body);
tn_node tn_graph_func(tn_ctx *cx, const char *name, tn_node params, tn_node attrs, tn_node body, tn_node results);
tn_node tn_binding(tn_ctx *cx, tn_node var, tn_node value, const char *origin);
tn_node tn_suite(tn_ctx *cx, tn_node body, tn_node results);
/* Runs one of two SUITEs, and gives its results to `vars`. A suite may use all that is defined before it.
 * `sizes` lists the sizes that this defines too: each stands as a whole extent of one of `vars`. */
tn_node tn_choose(tn_ctx *cx, tn_node vars, tn_node sizes, tn_node condition, tn_node then, tn_node otherwise,
                  const char *origin);
/* The first of `vars` are carried: they take the `initial` values and then, while the very first (a bool of rank 0)
 * holds, the results of `suite`, which may use them and their sizes. The other variables have rank 1 and a size of
 * their own, and gather the elements of the remaining results from every run. `sizes` is as for tn_choose. */
tn_node tn_repeat(tn_ctx *cx, tn_node vars, tn_node sizes, tn_node initial, tn_node suite, const char *origin);
tn_node tn_module(tn_ctx *cx, const tn_node *functions, int count);
tn_node tn_find_attr(tn_node func, const char *key);        /* the value, or NULL */
tn_node tn_find_function(tn_node module, const char *name); /* or NULL */

typedef struct {
    tn_node size;
    int param, axis;
} tn_size_source;
typedef TN_ARRAY(tn_size_source) tn_size_sources;
/* The sizes that the shapes of a function's parameters bind, in order. */
tn_size_sources tn_implicit_sizes(tn_ctx *cx, tn_node func);
/* For each of the sizes that a CHOOSE or REPEAT defines, the variable (as `param`) and the axis that it comes from. */
tn_size_sources tn_control_size_sources(tn_ctx *cx, tn_node control);
static inline tn_node tn_suite_of(tn_ctx *cx, tn_node graph) {
    return tn_suite(cx, tn_func_body(graph), tn_func_results(graph));
}
