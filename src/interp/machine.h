/* What the parts of the interpreter share. */
#pragma once

#include "ir/walk.h"

/* A tensor at run time. */
typedef struct {
    char *data;
    tn_dtype dtype;
    int rank;
    bool writable;
    int64_t count, shape[TN_MAX_RANK];
} tn_array;

static inline size_t tn_array_size(const tn_array *array) {
    return (size_t)(array->count * tn_dtype_size(array->dtype));
}

/* Why a lane has no value: a failed CHECK, or a load whose `index` on `axis` is out of range. */
typedef struct {
    const struct tn_step *origin;
    int axis;
    int64_t index;
} tn_fault;

/* One node of an expression and its latest values: those of a vector's lanes, or of a strip of elements. */
typedef struct tn_step {
    tn_node node;
    int width;
    tn_scalar *values;
    tn_fault *faults; /* for each lane, if `faulty` */
    bool faulty;
    const tn_array *array; /* that a load reads */
    struct tn_step *next;
    int count;
    struct tn_step *at[];
} tn_step;

/* A step of width 1 holds for every lane. */
static inline tn_scalar tn_lane(const tn_step *step, int lane) { return step->values[step->width > 1 ? lane : 0]; }

/* An expression's steps, each after its operands. */
typedef struct {
    tn_step *first, *result;
} tn_tape;

typedef struct {
    tn_ctx *cx;
    tn_node module;
    tn_arena arena;          /* frames and their tapes */
    tn_map frames;           /* function -> its frame */
    TN_ARRAY(void *) values; /* the data of graph values, from malloc; NULL once freed */
    tn_nodes outputs;        /* CONSTANTs, from OUTPUT statements */
    int64_t keys_taken;
} tn_machine;

/* The variables of one function. Functions do not recurse, so each has one frame that all its calls reuse. */
typedef struct {
    tn_machine *machine;
    tn_ctx *cx;
    tn_node func;
    tn_size_sources sizes;
    tn_map scalars;  /* variable -> tn_step */
    tn_map arrays;   /* variable or CONSTANT -> tn_array */
    tn_map tapes;    /* expression -> tn_tape */
    tn_map cells;    /* a buffer that holds memory from malloc -> its position in machine->values */
    tn_map programs; /* binding -> its operator's statements */
    bool running;
} tn_frame;

/* evaluate.c */
tn_step *tn_new_step(tn_ctx *cx, tn_arena *arena, tn_node node, int width);
/* `axes` are the steps of variables that vary along a strip. */
tn_tape tn_compile_tape(tn_frame *frame, tn_arena *arena, tn_node expr, tn_step *const *axes, int count);
/* Computes at most `lanes` lanes, and fails if one has no value. */
const tn_step *tn_run_tape(tn_frame *frame, const tn_tape *tape, int lanes);
/* The values last until `expr` is evaluated again. */
const tn_step *tn_evaluate(tn_frame *frame, tn_node expr);
static inline int64_t tn_evaluate_int(tn_frame *frame, tn_node expr) { return tn_evaluate(frame, expr)->values[0].i; }
_Noreturn void tn_fail_index(tn_frame *frame, const char *access, tn_node tensor, const tn_array *array, int axis,
                             int64_t index);

/* frame.c */
tn_frame *tn_frame_of(tn_machine *machine, const char *function);
/* Where a scalar variable's lanes are kept. */
tn_scalar *tn_scalar_slot(tn_frame *frame, tn_node var);
void tn_set_array(tn_frame *frame, tn_node var, tn_array array);
/* The value of a variable, CONSTANT or SCALARS. That of SCALARS is in cx->scratch. */
const tn_array *tn_array_of(tn_frame *frame, tn_node tensor);
/* A writable array of this type, with no data yet. */
tn_array tn_array_like(tn_frame *frame, tn_node type);
/* Fills memory with words that are NaN as floats and far out of range as indices. */
void tn_poison(void *data, size_t size);

/* Makes `cell` hold its first `kept` bytes and then a copy of `tail`. Returns all its bytes, which may have moved. */
char *tn_extend_cell(tn_frame *frame, tn_node cell, size_t kept, const tn_array *tail);
tn_node tn_constant_of(tn_ctx *cx, const tn_array *array, const void *data);

typedef struct {
    const tn_array *array; /* NULL for a scalar */
    tn_dtype dtype;
    tn_scalar scalar;
} tn_argument;

tn_argument tn_argument_of(tn_frame *frame, tn_node operand);
/* Sets the first `count` parameters and the sizes that they imply. A buffer must have its parameter's shape if
 * `exact`, and otherwise at least its size. */
void tn_bind_arguments(tn_frame *frame, const tn_argument *arguments, int count, bool exact);

/* execute.c */
/* Runs a tensor function whose parameters are set. */
void tn_execute(tn_frame *frame);
void tn_execute_statement(tn_frame *frame, tn_node statement);
/* Runs an INVOKE, or a CALL_TIR into `result`. */
void tn_execute_call(tn_frame *caller, tn_node call, const tn_array *result);

/* tabulate.c */
/* Fills `result` with the elements of an operator's CALL. */
void tn_tabulate(tn_frame *frame, tn_node call, const tn_array *result);
