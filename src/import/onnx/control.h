/* Branches and loops over values, for the converters of everything that has a subgraph or recurs. */
#pragma once

#include "import/onnx/values.h"

/* Whether the failure just caught is of something that Tenon lacks, and not of a fault in the model. */
bool tn_onnx_was_refused(const tn_ctx *cx);

/* Emits one side of a branch, and returns its values. */
typedef tn_nodes tn_onnx_arm(tn_onnx_call *call, void *state, bool taken);
/* The values of the side that a condition on sizes picks. A side that cannot be right for the known shapes is an error
 * only when it is taken. Returns false, having emitted nothing, if the sides give tensors of different ranks. */
bool tn_onnx_branch(tn_onnx_call *call, tn_node condition, tn_onnx_arm *arm, void *state, tn_nodes *results);

typedef struct {
    tn_node index;     /* a size that counts the steps from 0 */
    tn_nodes carried;  /* the body replaces each with its next value */
    tn_node goes_on;   /* the body may set it: a bool tensor of one element */
    tn_nodes gathered; /* the body appends tensors */
} tn_onnx_step;

typedef struct {
    tn_node limit;     /* of the number of steps: an int64 expression, or NULL */
    tn_node condition; /* for the first step: a bool tensor of one element, or NULL */
    tn_nodes initial;
    /* Called again whenever a carried value turns out to vary more than was assumed. */
    void (*body)(tn_onnx_call *call, void *state, tn_onnx_step *step);
    void *state;
    bool ragged; /* what is gathered may differ in shape between steps, and is returned flat */
} tn_onnx_loop;

/* The last carried values, and then what was gathered, with a new first axis for the steps. */
tn_nodes tn_onnx_repeat(tn_onnx_call *call, const tn_onnx_loop *loop);
/* The slice of `tensor` at `index` on an axis. Zeros if the axis is empty, so that a body that never runs has types. */
tn_node tn_onnx_scanned(tn_onnx_call *call, tn_node tensor, int axis, tn_node index);
tn_node tn_onnx_reversed(tn_onnx_call *call, tn_node tensor, int axis);
tn_node tn_onnx_move_axis(tn_onnx_call *call, tn_node tensor, int from, int to);
/* A graph attribute, which must be there and have so many outputs. */
const tn_onnx_graph *tn_onnx_subgraph(tn_onnx_call *call, const char *name, int outputs);
/* The one element of an integer or bool tensor, as by tn_read_int. */
tn_node tn_onnx_only_int(tn_onnx_call *call, tn_node tensor, const char *name);
