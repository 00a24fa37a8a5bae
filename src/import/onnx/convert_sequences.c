/* Sequences and optionals. */
#include "import/onnx/control.h"

/* A split into more parts than this is a loop, and not a kernel for each. */
enum { MAX_LISTED_PARTS = 256 };

static tn_onnx_sequence sequence_input(tn_onnx_call *c, int position) {
    tn_node value = tn_onnx_value(c, position);
    if (!tn_onnx_is_container(value) || tn_onnx_is_optional(value))
        tn_fail(c->cx, "input %d is %s, and must be a sequence", position, tn_onnx_describe_kind(value));
    return tn_onnx_unwrap(value);
}

static tn_node listed(tn_ctx *cx, tn_dtype dtype, tn_nodes items) {
    return tn_onnx_wrap(cx, (tn_onnx_sequence){.dtype = dtype, .items = tn_list(cx, items.at, items.count)});
}

static tn_node optional_position(tn_onnx_call *c, int input) {
    tn_node tensor = tn_onnx_optional_input(c, input);
    return tensor ? tn_onnx_only_int(c, tensor, "position") : NULL;
}

static tn_node convert_empty(tn_onnx_call *c) {
    return listed(c->cx, tn_onnx_element_type(c->cx, tn_onnx_int(c, "dtype", 1)), (tn_nodes){0});
}

static tn_node convert_construct(tn_onnx_call *c) {
    tn_node items = tn_onnx_all_inputs(c);
    TN_EACH (item, *items)
        if (!tn_dtype_equal((*item)->dtype, items->at[0]->dtype))
            tn_fail(c->cx, "its inputs must have one element type");
    return tn_onnx_wrap(c->cx, (tn_onnx_sequence){.dtype = items->at[0]->dtype, .items = items});
}

static tn_node convert_length(tn_onnx_call *c) {
    return tn_scalar_tensor(c->cx, tn_onnx_length(c->cx, sequence_input(c, 0)));
}

static tn_node convert_at(tn_onnx_call *c) {
    tn_node position = tn_onnx_only_int(c, tn_onnx_input(c, 1), "position");
    return tn_onnx_element_at(c, sequence_input(c, 0), position);
}

static tn_node convert_insert(tn_onnx_call *c) {
    tn_node position = optional_position(c, 2), tensor = tn_onnx_input(c, 1);
    return tn_onnx_wrap(c->cx, tn_onnx_insert(c, sequence_input(c, 0), position, tensor));
}

static tn_node convert_erase(tn_onnx_call *c) {
    tn_node position = optional_position(c, 1);
    return tn_onnx_wrap(c->cx, tn_onnx_erase(c, sequence_input(c, 0), position ? position : tn_int(c->cx, -1)));
}

/* Sequences made element by element */

typedef struct {
    /* The element at `index` of each sequence. */
    tn_nodes (*elements)(tn_onnx_call *, void *state, tn_node index);
    void *state;
    tn_onnx_moment start;
    tn_nodes forms;
} generator;

/* A row holds its element's count where the start belongs, until all the counts are known. */
static void emit_elements(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    tn_ctx *cx = c->cx;
    generator *g = state;
    tn_nodes elements = g->elements(c, g->state, step->index);
    TN_EACH (element, elements) {
        TN_PUSH(cx, g->forms, tn_onnx_form(cx, *element, g->start));
        TN_PUSH(cx, step->gathered, *element);
        TN_PUSH(cx, step->gathered, tn_onnx_table_row(cx, tn_element_count(cx, (*element)->type), *element));
    }
}

static tn_nodes generate_packed(tn_onnx_call *c, generator *g, tn_node length) {
    tn_ctx *cx = c->cx;
    g->start = tn_onnx_now(cx);
    tn_nodes flat =
        tn_onnx_repeat(c, &(tn_onnx_loop){.limit = length, .body = emit_elements, .state = g, .ragged = true});
    tn_node zero = tn_int(cx, 0), one = tn_int(cx, 1), columns = tn_int(cx, TENON_TABLE_COLUMNS);
    tn_nodes sequences = {0};
    const tn_node *next = flat.at;
    TN_EACH (form, g->forms) {
        tn_onnx_sequence s = {.dtype = (*form)->dtype, .data = *next++, .element = *form};
        tn_node rows = EMIT(reshape, *next++, TN_LIST_OF(cx, length, columns));
        tn_node starts = EMIT(cumsum, tn_onnx_slice(c, rows, 1, zero, one), zero, tn_bool(cx, true));
        s.table = EMIT(concat, TN_LIST_OF(cx, starts, tn_onnx_slice(c, rows, 1, one, columns)), one);
        TN_PUSH(cx, sequences, tn_onnx_wrap(cx, s));
    }
    return sequences;
}

/* `count` sequences, listed if `may_list` and their length is small and known. */
static tn_nodes generate(tn_onnx_call *c, generator g, tn_node length, int count, bool may_list) {
    tn_ctx *cx = c->cx;
    length = tn_plain_extent(c->graph, tn_simplify(cx, length), "the length of a sequence");
    if (!may_list || length->kind != TN_INT || length->imm.i == 0 || length->imm.i > MAX_LISTED_PARTS)
        return generate_packed(c, &g, length);
    tn_nodes *items = TN_NEW(cx, tn_nodes, (size_t)count), sequences = {0};
    for (int64_t index = 0; index < length->imm.i; index++) {
        tn_nodes elements = g.elements(c, g.state, tn_int(cx, index));
        for (int i = 0; i < count; i++) TN_PUSH(cx, items[i], elements.at[i]);
    }
    for (int i = 0; i < count; i++) TN_PUSH(cx, sequences, listed(cx, items[i].at[0]->dtype, items[i]));
    return sequences;
}

/* SplitToSequence */

typedef struct {
    tn_node x;
    int axis;
    tn_node chunk;         /* the length of all the parts but the last, */
    tn_node sizes, starts; /* or else tensors with an element for each part; neither where the axis is dropped */
} splitting;

static tn_node size_at(tn_onnx_call *c, tn_node vector, tn_node index) {
    return tn_bind_size(c->graph, tn_read_int(c->graph, tn_onnx_scanned(c, vector, 0, index), 0),
                        "each of its 'split'");
}

static tn_nodes split_part(tn_onnx_call *c, void *state, tn_node index) {
    tn_ctx *cx = c->cx;
    const splitting *s = state;
    tn_nodes part = {0};
    if (!s->chunk && !s->sizes) {
        TN_PUSH(cx, part, tn_onnx_scanned(c, s->x, s->axis, index));
        return part;
    }
    tn_node start = s->chunk ? tn_mul(cx, index, s->chunk) : size_at(c, s->starts, index);
    tn_node size = s->chunk ? s->chunk : size_at(c, s->sizes, index);
    TN_PUSH(cx, part, tn_onnx_slice(c, s->x, s->axis, start, tn_add(cx, start, size)));
    return part;
}

static tn_node convert_split(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    splitting s = {.x = tn_onnx_input(c, 0)};
    s.axis = tn_onnx_axis(c, "axis", 0, tn_rank(s.x));
    tn_node split = tn_onnx_optional_input(c, 1), extent = tn_dim(s.x, s.axis), length = extent, one = tn_int(cx, 1);
    if (tn_onnx_flag(c, "keepdims", true) && !split) s.chunk = one;
    if (split && tn_rank(split) == 0) {
        s.chunk = tn_bind_size(c->graph, tn_onnx_only_int(c, split, "split"), "its 'split'");
        tn_require(c->graph, tn_le(cx, one, s.chunk), "its 'split' must be positive");
        length = tn_ceil_div(cx, extent, tn_max(cx, s.chunk, one));
    } else if (split) {
        tn_onnx_check_rank(c, split, 1, 1);
        s.sizes = tn_is_integer(split->dtype) ? tn_onnx_cast(c, split, TN_I64) : split;
        tn_require(c->graph, tn_eq(cx, tn_onnx_only_int(c, EMIT(sum, s.sizes), "split"), extent),
                   "its 'split' must add up to the extent %s", tn_format_extent(cx, extent));
        s.starts = EMIT(cumsum, s.sizes, tn_int(cx, 0), tn_bool(cx, true));
        length = tn_dim(split, 0);
    }
    return generate(c, (generator){.elements = split_part, .state = &s}, length, 1, true).at[0];
}

/* SequenceMap */

static tn_nodes map_element(tn_onnx_call *c, void *body, tn_node index) {
    tn_nodes args = {0};
    for (int i = 0; i < c->inputs.count; i++) {
        tn_node value = tn_onnx_value(c, i);
        TN_PUSH(c->cx, args, tn_is_tensor(value) ? value : tn_onnx_element_at(c, sequence_input(c, i), index));
    }
    tn_nodes results = tn_onnx_inline(c, body, args);
    TN_EACH (result, results)
        if (!tn_is_tensor(*result)) tn_fail(c->cx, "its 'body' must give tensors");
    return results;
}

static tn_node convert_map(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    const tn_onnx_graph *body = tn_onnx_subgraph(c, "body", c->outputs.count);
    tn_onnx_sequence first = sequence_input(c, 0);
    tn_node length = tn_onnx_length(cx, first);
    for (int i = 1; i < c->inputs.count; i++)
        if (!tn_is_tensor(tn_onnx_value(c, i)))
            tn_require(c->graph, tn_eq(cx, tn_onnx_length(cx, sequence_input(c, i)), length),
                       "its sequences must have one length");
    generator g = {.elements = map_element, .state = (void *)body};
    if (!tn_is_int(length, 0)) return tn_onnx_yield_all(c, generate(c, g, length, c->outputs.count, first.items));
    tn_nodes empty = {0};
    TN_EACH (output, body->output)
        TN_PUSH(cx, empty, listed(cx, tn_onnx_declared(cx, output->type).dtype, (tn_nodes){0}));
    return tn_onnx_yield_all(c, empty);
}

/* ConcatFromSequence. Packed elements are gathered with the axis first, where joining them is appending. */

typedef struct {
    tn_onnx_sequence sequence;
    tn_node axis;
    bool stacks;
    tn_node first;
} joining;

static tn_node part_to_join(tn_onnx_call *c, const joining *j, tn_node element) {
    return j->stacks ? EMIT(expand_dims, element, TN_LIST_OF(c->cx, j->axis)) : element;
}

static tn_node part_with_axis_first(tn_onnx_call *c, const joining *j, tn_node index) {
    tn_node part = part_to_join(c, j, tn_onnx_element_at(c, j->sequence, index));
    return tn_onnx_move_axis(c, part, tn_axis(c->cx, j->axis, tn_rank(part)), 0);
}

static void emit_join_step(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    tn_ctx *cx = c->cx;
    const joining *j = state;
    tn_node part = part_with_axis_first(c, j, step->index);
    for (int axis = 1; axis < tn_rank(part); axis++)
        tn_require(c->graph, tn_eq(cx, tn_dim(part, axis), tn_dim(j->first, axis)),
                   "the elements must have one shape, but for the axis that joins them");
    step->carried.at[0] = EMIT(add, step->carried.at[0], tn_scalar_tensor(cx, tn_dim(part, 0)));
    TN_PUSH(cx, step->gathered, part);
}

static tn_node convert_concat(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_onnx_need(c, "axis");
    joining j = {sequence_input(c, 0), tn_int(cx, tn_onnx_int(c, "axis", 0)), tn_onnx_flag(c, "new_axis", false), NULL};
    tn_node length = tn_onnx_length(cx, j.sequence), zero = tn_int(cx, 0);
    tn_require(c->graph, tn_lt(cx, zero, length), "the sequence is empty");
    if (j.sequence.items) {
        tn_nodes parts = {0};
        TN_EACH (item, *j.sequence.items) TN_PUSH(cx, parts, part_to_join(c, &j, *item));
        return EMIT(concat, tn_list(cx, parts.at, parts.count), j.axis);
    }
    j.first = part_with_axis_first(c, &j, zero);
    tn_onnx_loop loop = {.limit = length, .body = emit_join_step, .state = &j, .ragged = true};
    TN_PUSH(cx, loop.initial, tn_scalar_tensor(cx, zero));
    tn_nodes results = tn_onnx_repeat(c, &loop);
    tn_shape shape = tn_extents(cx, j.first);
    shape.at[0] =
        j.stacks ? length : tn_bind_size(c->graph, tn_read_int(c->graph, results.at[0], 0), "the joined extent");
    return tn_onnx_move_axis(c, tn_reshape(c->graph, results.at[1], &shape), 0, tn_axis(cx, j.axis, shape.count));
}

/* Optionals */

static tn_node convert_optional(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    const tn_onnx_attribute *type = tn_onnx_attribute_of(c, "type", TN_ONNX_TYPE);
    tn_node value = tn_onnx_optional_value(c, 0);
    if (value) return tn_onnx_as_optional(cx, value);
    tn_onnx_need(c, "type");
    tn_onnx_declaration declared = tn_onnx_declared(cx, type->tp);
    return tn_onnx_wrap(cx,
                        (tn_onnx_sequence){declared.is_sequence ? TN_ONNX_OPTIONAL_SEQUENCE : TN_ONNX_OPTIONAL_TENSOR,
                                           declared.dtype, tn_scalar_tensor(cx, tn_bool(cx, false)),
                                           .items = tn_list(cx, NULL, 0)});
}

static tn_node convert_has_element(tn_onnx_call *c) {
    tn_node value = tn_onnx_optional_value(c, 0);
    if (value && tn_onnx_is_optional(value)) return tn_onnx_unwrap(value).present;
    return tn_scalar_tensor(c->cx, tn_bool(c->cx, value));
}

static tn_node convert_get_element(tn_onnx_call *c) { return tn_onnx_content(c, tn_onnx_value(c, 0)); }

const tn_onnx_operator tn_onnx_sequences[] = {
    {"ConcatFromSequence", 11, convert_concat, NULL},
    {"Optional", 15, convert_optional, NULL},
    {"OptionalGetElement", 15, convert_get_element, NULL},
    {"OptionalHasElement", 15, convert_has_element, NULL},
    {"SequenceAt", 11, convert_at, NULL},
    {"SequenceConstruct", 11, convert_construct, NULL},
    {"SequenceEmpty", 11, convert_empty, NULL},
    {"SequenceErase", 11, convert_erase, NULL},
    {"SequenceInsert", 11, convert_insert, NULL},
    {"SequenceLength", 11, convert_length, NULL},
    {"SequenceMap", 17, convert_map, NULL},
    {"SplitToSequence", 11, convert_split, NULL},
    {0},
};
