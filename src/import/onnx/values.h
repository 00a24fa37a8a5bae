/* The IR has only tensors, so the importer spells ONNX's sequences and optionals with them. A value is a tensor, or a
 * LIST that stands for a tn_onnx_sequence.
 *
 * A value's form is the value with a TENSOR_TYPE for each of its tensors, where -1 marks an extent that varies.
 * Branches and loops join the forms of their values, and make each value conform. */
#pragma once

#include "import/onnx/converter.h"
#include "tenon/runtime.h"

/* A packed sequence is as at a model's boundary. */
_Static_assert(TENON_TABLE_COLUMNS == TENON_TABLE_EXTENTS + TN_MAX_RANK, "a row holds any shape");

/* An optional tensor is a sequence of at most one element. */
typedef enum { TN_ONNX_SEQUENCE, TN_ONNX_OPTIONAL_TENSOR, TN_ONNX_OPTIONAL_SEQUENCE } tn_onnx_container;

typedef struct {
    tn_onnx_container kind;
    tn_dtype dtype;
    tn_node present;     /* of an optional: a bool of rank 0 */
    tn_node items;       /* a LIST of the elements, or NULL for a sequence that is packed */
    tn_node data, table; /* of a packed one */
    tn_node element;     /* the form that all the packed elements have; NULL if even their rank may vary */
} tn_onnx_sequence;

static inline bool tn_onnx_is_container(tn_node value) { return value->kind == TN_LIST; }
static inline bool tn_onnx_is_optional(tn_node value) {
    return tn_onnx_is_container(value) && value->imm.i != TN_ONNX_SEQUENCE;
}
const char *tn_onnx_describe_kind(tn_node value); /* "a tensor", "a sequence"... */
tn_node tn_onnx_wrap(tn_ctx *cx, tn_onnx_sequence sequence);
tn_onnx_sequence tn_onnx_unwrap(tn_node value);
/* The optional that holds a tensor or a sequence. An optional is returned as it is. */
tn_node tn_onnx_as_optional(tn_ctx *cx, tn_node value);

/* Appends the tensors of a value, or the types of a form. */
void tn_onnx_add_parts(tn_ctx *cx, tn_nodes *parts, tn_node value);
/* `value` with its parts taken from `*parts`, which it advances. */
tn_node tn_onnx_with_parts(tn_ctx *cx, tn_node value, const tn_node **parts);

/* The variables made after a moment have greater ids. */
typedef uint64_t tn_onnx_moment;
static inline tn_onnx_moment tn_onnx_now(tn_ctx *cx) { return tn_var(cx, "now", TN_I64)->id; }
bool tn_onnx_is_known_at(tn_ctx *cx, tn_node expr, tn_onnx_moment moment);

static inline bool tn_onnx_varies(tn_node extent) { return tn_is_int(extent, -1); }
tn_node tn_onnx_tensor_form(tn_ctx *cx, tn_dtype dtype, const tn_node *extents, int rank);
/* Extents that were not known at `moment` vary. */
tn_node tn_onnx_form_of_type(tn_ctx *cx, tn_node type, tn_onnx_moment moment);
tn_node tn_onnx_form(tn_ctx *cx, tn_node value, tn_onnx_moment moment);
/* The narrowest form that covers both; NULL for tensors of different ranks. Fails for different types. */
tn_node tn_onnx_join(tn_ctx *cx, tn_node a, tn_node b);
/* Likewise of the forms of tensors; NULL if one is, or if there are none. */
tn_node tn_onnx_join_all(tn_ctx *cx, const tn_node *forms, int count);
/* `value`, with the parts that `form` has. */
tn_node tn_onnx_conform(tn_onnx_call *call, tn_node value, tn_node form);

/* sequences.c. A position is an int64 expression that counts from the end if negative, and is checked. */
tn_onnx_sequence tn_onnx_pack(tn_onnx_call *call, tn_onnx_sequence sequence);
/* An element's row of the table, of shape [1, TENON_TABLE_COLUMNS]. */
tn_node tn_onnx_table_row(tn_ctx *cx, tn_node start, tn_node tensor);
tn_node tn_onnx_length(tn_ctx *cx, tn_onnx_sequence sequence);
tn_node tn_onnx_element_at(tn_onnx_call *call, tn_onnx_sequence sequence, tn_node position);
/* At the end, if `position` is NULL. */
tn_onnx_sequence tn_onnx_insert(tn_onnx_call *call, tn_onnx_sequence sequence, tn_node position, tn_node tensor);
tn_onnx_sequence tn_onnx_erase(tn_onnx_call *call, tn_onnx_sequence sequence, tn_node position);
/* What an optional holds, which is checked to be there. Any other value is returned as it is. */
tn_node tn_onnx_content(tn_onnx_call *call, tn_node value);
