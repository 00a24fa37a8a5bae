/* Building small graphs in tests, and running them in the interpreter. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ops/shapes.h"

/* What graph_input makes of its data. Each takes another path through the operators. */
typedef enum { INPUTS_CONSTANT, INPUTS_STATIC, INPUTS_SYMBOLIC } input_mode;

typedef struct {
    tn_ctx *cx;
    tn_graph graph;
    input_mode mode;
    tn_nodes params, inputs;
    uint64_t random;
} graph_case;

typedef struct {
    void (*body)(graph_case *);
    input_mode first, last;
} graph_test;

void run_graph_test(void **state);
#define GRAPH_TEST_IN(body, first, last)                                                                 \
    {                                                                                                    \
        .name = #body, .test_func = run_graph_test, .initial_state = &(graph_test) { body, first, last } \
    }
#define IN_EVERY_MODE(body) GRAPH_TEST_IN(body, INPUTS_CONSTANT, INPUTS_SYMBOLIC)
#define IN_STATIC_MODE(body) GRAPH_TEST_IN(body, INPUTS_STATIC, INPUTS_STATIC)

/* The macros expect the case to be called `t`. */
#define EMIT(op, ...) TN_EMIT(&t->graph, op, __VA_ARGS__)
#define INT(value) tn_int(t->cx, value)
#define INTS(...) TN_INTS(t->cx, __VA_ARGS__)
#define LIST(...) TN_LIST_OF(t->cx, __VA_ARGS__)
#define STR(text) tn_string(t->cx, text)
#define REAL(value) tn_float(t->cx, value)
#define YES tn_bool(t->cx, true)
#define NO tn_bool(t->cx, false)
/* Constants written as "[[1, 2], [3, nan]]". */
#define F32(text) parse_tensor(t->cx, TN_F32, text)
#define I64(text) parse_tensor(t->cx, TN_I64, text)
#define BOOLS(text) parse_tensor(t->cx, TN_BOOL, text)
#define IN(constant) graph_input(t, constant)

tn_node parse_tensor(tn_ctx *cx, tn_dtype type, const char *text);
int random_between(graph_case *t, int low, int high); /* inclusive */
/* float32 in [-1, 1], of a shape of literals. */
tn_node random_tensor(graph_case *t, tn_node shape);
double element_of(tn_node constant, int64_t position);

tn_node graph_input(graph_case *t, tn_node constant);
/* A parameter of this shape, which will be given `constant`. */
tn_node shaped_input(graph_case *t, tn_node shape, tn_node constant);
/* Forgets the graph and its inputs. */
void restart_graph(graph_case *t);

tn_node module_of(graph_case *t, tn_node results);
/* The LIST of results of a module from module_of, after verifying it. */
tn_node run_module(graph_case *t, tn_node module);
/* The same type and elements; floats within `tolerance` * max(|expected|, `floor`). */
void assert_tensor_near(graph_case *t, tn_node found, tn_node expected, double tolerance, double floor);
/* Runs the graph for `value`. Floats must agree to a few roundings of the larger of the element and 1. */
#define EXPECT(value, expected) expect_at(t, __LINE__, value, expected)
void expect_at(graph_case *t, int line, tn_node value, tn_node expected);
/* Emitting the call, or else running it, fails with a message that contains `text`. Restarts the graph. */
#define EXPECT_ERROR(text, op, ...) expect_error(t, text, &tn_op_##op, TN_NODES_OF(__VA_ARGS__))
void expect_error(graph_case *t, const char *text, const tn_op *op, const tn_node *args, int count);
/* The operators of the module's "main" that depend on an input, as "matmul add nn.relu". */
const char *operators_of(graph_case *t, tn_node module);
