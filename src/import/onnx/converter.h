/* What a converter sees of the node that it translates.
 * Every read is recorded: an attribute, input or used output that the converter passed over refuses the model. */
#pragma once

#include "import/onnx/tensors.h"
#include "ops/shapes.h"

typedef struct tn_onnx_call tn_onnx_call;
typedef struct tn_onnx_scope tn_onnx_scope;

typedef struct {
    const char *name; /* NULL ends a table */
    int since;        /* the first opset that has it */
    /* Returns the first output. */
    tn_node (*convert)(tn_onnx_call *);
    const tn_op *op; /* for a converter that serves several rows */
} tn_onnx_operator;

extern const tn_onnx_operator tn_onnx_signals[], tn_onnx_losses[];
extern const tn_onnx_operator tn_onnx_sampling[], tn_onnx_random[];
extern const tn_onnx_operator tn_onnx_constants[], tn_onnx_contractions[], tn_onnx_elementwise[], tn_onnx_indexing[],
    tn_onnx_normalizations[], tn_onnx_reductions[], tn_onnx_resampling[], tn_onnx_views[], tn_onnx_windows[],
    tn_onnx_attention[], tn_onnx_control[], tn_onnx_recurrent[], tn_onnx_sequences[];
extern const tn_onnx_operator tn_onnx_scatters[], tn_onnx_selections[], tn_onnx_stateful[], tn_onnx_packing[],
    tn_onnx_ngrams[], tn_onnx_fused[], tn_onnx_fused_attention[];
extern const tn_onnx_operator tn_onnx_casts[], tn_onnx_quantized[], tn_onnx_qlinear[], tn_onnx_block_weights[];

typedef struct {
    tn_node value; /* NULL for an input that is left out, or an output not yet made */
    bool used;     /* an input, by the converter; an output, by the model */
} tn_onnx_port;

struct tn_onnx_call {
    tn_ctx *cx;
    tn_graph *graph;
    tn_onnx_files *files;
    tn_onnx_scope *scope;
    int opset;
    const tn_onnx_node *node;
    const tn_op *op; /* of the row */
    TN_ARRAY(tn_onnx_port) inputs, outputs;
    bool *attribute_used;
};

/* Runs the converter and checks that it passed over nothing. Every used output then has a value. */
void tn_onnx_convert(tn_onnx_call *call, const tn_onnx_operator *row);
/* The converter for an operator that differs from the row's only in name: its inputs are the tensors of that
 * signature, in order, and its attributes are the numbers, with the same names and defaults. */
tn_node tn_onnx_same_signature(tn_onnx_call *call);
/* The first output of the standard operator `name`, with this node's attributes and other inputs. */
tn_node tn_onnx_convert_as(tn_onnx_call *call, const char *name, const tn_node *inputs, int count);
/* Emits a subgraph with these inputs, and returns its outputs. */
tn_nodes tn_onnx_inline(tn_onnx_call *call, const tn_onnx_graph *subgraph, tn_nodes args);
/* Gives up on this node, and has the rest of its graph converted twice: where `condition` holds, and where not. */
_Noreturn void tn_onnx_fork(tn_onnx_call *call, tn_node condition);

/* Inputs and outputs */
tn_node tn_onnx_input(tn_onnx_call *call, int position);
tn_node tn_onnx_optional_input(tn_onnx_call *call, int position); /* or NULL */
tn_node tn_onnx_all_inputs(tn_onnx_call *call);                   /* a LIST of one or more */
/* Those three take only tensors, and these take sequences and optionals too: see values.h. */
tn_node tn_onnx_value(tn_onnx_call *call, int position);
tn_node tn_onnx_optional_value(tn_onnx_call *call, int position);
bool tn_onnx_wants(const tn_onnx_call *call, int output);
void tn_onnx_yield(tn_onnx_call *call, int output, tn_node value);
/* One value for each output, or for each that is wanted. Both return the first output. */
tn_node tn_onnx_yield_all(tn_onnx_call *call, tn_nodes values);
tn_node tn_onnx_yield_wanted(tn_onnx_call *call, tn_nodes values);

/* Attributes */
const tn_onnx_attribute *tn_onnx_attribute_of(tn_onnx_call *call, const char *name, tn_onnx_attribute_type type);
bool tn_onnx_has(const tn_onnx_call *call, const char *name);
/* Fails if the attribute is absent. */
void tn_onnx_need(const tn_onnx_call *call, const char *name);
/* For an attribute that cannot change the result here. */
void tn_onnx_ignore(tn_onnx_call *call, const char *name);
int64_t tn_onnx_int(tn_onnx_call *call, const char *name, int64_t fallback);
/* One that must be present and from 1 to INT32_MAX. */
int64_t tn_onnx_count(tn_onnx_call *call, const char *name);
bool tn_onnx_flag(tn_onnx_call *call, const char *name, bool fallback);
/* In [-rank, rank), and counted from the front. */
int tn_onnx_axis(tn_onnx_call *call, const char *name, int64_t fallback, int rank);
double tn_onnx_float(tn_onnx_call *call, const char *name, double fallback);
const char *tn_onnx_string(tn_onnx_call *call, const char *name, const char *fallback);
/* The position of a string among the supported ones, of which the first is the default. */
int tn_onnx_choice(tn_onnx_call *call, const char *name, const char *const *choices, int count);
#define TN_ONNX_CHOICE(call, name, ...) \
    tn_onnx_choice(call, name, (const char *[]){__VA_ARGS__}, TN_COUNT(((const char *[]){__VA_ARGS__})))
tn_node tn_onnx_ints(tn_onnx_call *call, const char *name);   /* a LIST, or NULL */
tn_node tn_onnx_floats(tn_onnx_call *call, const char *name); /* likewise, of float32 */

/* Operands that give shapes, axes and the like: literals, expressions in sizes, or else read at run time as by
 * tn_read_int and tn_read_float. Their lengths must be known. `name` is the specification's. */
tn_node tn_onnx_elements(tn_onnx_call *call, tn_node tensor, const char *name); /* a LIST; NULL for NULL */
tn_node tn_onnx_scalar(tn_onnx_call *call, tn_node tensor, const char *name);
/* A LIST of int64, or NULL: an attribute before the opset `moved`, and from then on the input at `position`. */
tn_node tn_onnx_optional_list(tn_onnx_call *call, const char *name, int position, int moved);
tn_node tn_onnx_list(tn_onnx_call *call, const char *name, int position, int moved);
/* `list` with a size for each element that depends on data. */
tn_node tn_onnx_sizes(tn_onnx_call *call, tn_node list, const char *name);
/* For an integer whose value still matters past any size, where reading it would have clamped it. */
void tn_onnx_require_exact(tn_onnx_call *call, tn_node value, const char *name);
void tn_onnx_check_length(tn_onnx_call *call, tn_node list, const char *name, int length);
void tn_onnx_check_rank(tn_onnx_call *call, tn_node tensor, int least, int most);
/* An input, or NULL, reshaped to the extents that it is checked to have. */
tn_node tn_onnx_shaped_input(tn_onnx_call *call, int position, const char *name, const tn_node *extents, int rank);

/* Building. A converter names its argument `c`. */
#define EMIT(op, ...) TN_EMIT(c->graph, op, __VA_ARGS__)
tn_node tn_onnx_cast(tn_onnx_call *call, tn_node tensor, tn_dtype type);
/* The tensor of rank 1 that holds a LIST. */
tn_node tn_onnx_vector(tn_onnx_call *call, tn_dtype type, tn_node list);
tn_node tn_onnx_zeros(tn_onnx_call *call, tn_dtype type, tn_node shape);
/* `tensor` times `factor`, which is usually 1. */
tn_node tn_onnx_scale(tn_onnx_call *call, tn_node tensor, double factor);
/* The LIST of the axes in [first, end). */
tn_node tn_onnx_axis_range(tn_ctx *cx, int first, int end);
/* The matrix whose rows are the axes before `axis`. */
tn_node tn_onnx_as_matrix(tn_onnx_call *call, tn_node tensor, int axis);
tn_node tn_onnx_slice(tn_onnx_call *call, tn_node tensor, int axis, tn_node begin, tn_node end);
/* `tensor` with `fill` after its end along `axis`, up to `length`. */
tn_node tn_onnx_lengthen(tn_onnx_call *call, tn_node tensor, int axis, tn_node length, double fill);
/* The rows of a matrix at `ids`. Unlike in Gather, a negative one is out of range. */
tn_node tn_onnx_look_up(tn_onnx_call *call, tn_node table, tn_node ids);
/* The int64 vector of 0 to `count` - 1. */
tn_node tn_onnx_iota(tn_onnx_call *call, tn_node count);
