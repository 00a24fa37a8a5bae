/* The builtins of tensor functions: buffers, loops and the headers of blocks. */
#include "script/reader.h"

#include <string.h>

void tn_add_statement(tn_reader *r, tn_node statement) { TN_PUSH(r->cx, *r->function.statements, statement); }

static tn_value add_statement(tn_reader *r, const tn_builtin_call *call, tn_node statement) {
    tn_require_context(r, call, TN_IN_TENSOR_FUNC);
    tn_add_statement(r, statement);
    return (tn_value){0};
}

/* Buffers */

static tn_value read_buffer_type(tn_reader *r, const tn_builtin_call *call) {
    return tn_node_value(r, tn_as_tensor_type(r, &call->at[0], &call->at[1]));
}

static tn_node new_buffer(tn_reader *r, const tn_value *shape, const tn_value *dtype) {
    return tn_tensor_var(r->cx, tn_target_name(r, 0, "buffer"), tn_as_tensor_type(r, shape, dtype));
}

static tn_value read_match_buffer(tn_reader *r, const tn_builtin_call *call) {
    tn_require_context(r, call, TN_IN_TENSOR_FUNC);
    tn_node *param = &r->function.params.at[tn_as_kind(r, &call->at[0], TN_VALUE_HANDLE)->variant];
    if (*param) tn_refuse(r, &call->at[0], "this handle has been matched already");
    *param = new_buffer(r, &call->at[1], &call->at[2]);
    return tn_node_value(r, *param);
}

static tn_scope as_scope(tn_reader *r, const tn_value *value) {
    if (!tn_is_given(value)) return TN_GLOBAL;
    for (int scope = 0; scope < TN_COUNT(tn_scope_spellings); scope++)
        if (strcmp(tn_as_string(r, value), tn_scope_spellings[scope]) == 0) return (tn_scope)scope;
    tn_refuse(r, value, "the scope '%s' is not supported", value->text);
}

static tn_value read_alloc(tn_reader *r, const tn_builtin_call *call) {
    tn_node buffer = new_buffer(r, &call->at[0], &call->at[1]);
    add_statement(r, call, tn_alloc_buffer(r->cx, buffer, as_scope(r, &call->at[2])));
    return tn_node_value(r, buffer);
}

static tn_value read_output(tn_reader *r, const tn_builtin_call *call) {
    tn_node buffer = new_buffer(r, &call->at[0], &call->at[1]);
    tn_wide position = tn_as_kind(r, &call->at[2], TN_VALUE_INT)->integer;
    if (position < 0 || position > INT16_MAX) tn_refuse(r, &call->at[2], "expected a position from 0 to %d", INT16_MAX);
    add_statement(r, call, tn_make(r->cx, TN_HEADER(.kind = TN_OUTPUT, .imm.i = (int64_t)position), &buffer, 1));
    return tn_node_value(r, buffer);
}

static tn_value read_append(tn_reader *r, const tn_builtin_call *call) {
    tn_node cell = tn_as_buffer(r, &call->at[0]), kept = tn_as_size(r, &call->at[1]),
            tail = tn_as_buffer(r, &call->at[2]);
    return add_statement(r, call, tn_make(r->cx, TN_HEADER(.kind = TN_APPEND), TN_NODES_OF(cell, kept, tail)));
}

static tn_value read_view(tn_reader *r, const tn_builtin_call *call) {
    tn_node alias = new_buffer(r, &call->at[0], &call->at[1]), base = tn_as_buffer(r, &call->at[2]);
    tn_node offset = tn_is_given(&call->at[3]) ? tn_as_size(r, &call->at[3]) : tn_int(r->cx, 0);
    add_statement(r, call, tn_view(r->cx, alias, base, offset));
    return tn_node_value(r, alias);
}

static tn_node as_flat_buffer(tn_reader *r, const tn_value *value) {
    if (tn_rank(tn_as_buffer(r, value)) != 1) tn_refuse(r, value, "a masked access needs a buffer of rank 1");
    return value->node;
}

static tn_value read_masked_load(tn_reader *r, const tn_builtin_call *call) {
    tn_node buffer = as_flat_buffer(r, &call->at[0]), index = tn_as_expr(r, &call->at[1], TN_VOID);
    return tn_node_value(r, tn_masked_load(r->cx, buffer, index, tn_as_expr(r, &call->at[2], TN_BOOL)));
}

static tn_value read_masked_store(tn_reader *r, const tn_builtin_call *call) {
    tn_node buffer = as_flat_buffer(r, &call->at[0]), value = tn_as_element(r, &call->at[1], buffer->dtype);
    tn_node index = tn_as_expr(r, &call->at[2], TN_VOID), mask = tn_as_expr(r, &call->at[3], TN_BOOL);
    return add_statement(r, call, tn_masked_store(r->cx, buffer, value, index, mask));
}

static tn_value read_prefetch(tn_reader *r, const tn_builtin_call *call) {
    tn_node buffer = tn_as_buffer(r, &call->at[0]);
    return add_statement(r, call, tn_prefetch(r->cx, buffer, tn_as_integer(r, &call->at[1])));
}

tn_value tn_read_invoke(tn_reader *r, const tn_builtin_call *call) {
    tn_nodes children = {0};
    TN_PUSH(r->cx, children, tn_string(r->cx, call->name));
    TN_EACH (argument, *call)
        TN_PUSH(r->cx, children, tn_holds_tensor(argument) ? argument->node : tn_as_expr(r, argument, TN_VOID));
    return add_statement(r, call,
                         tn_make(r->cx, TN_HEADER(.kind = TN_INVOKE, .name = call->name), children.at, children.count));
}

static tn_value read_evaluate(tn_reader *r, const tn_builtin_call *call) {
    if (!tn_is_literal(tn_as_expr(r, &call->at[0], TN_VOID))) tn_refuse(r, call, "T.evaluate takes only a constant");
    return (tn_value){0};
}

/* Loops */

static tn_value new_loop(tn_reader *r, tn_loop_kind kind, const tn_value *start, const tn_value *stop,
                         const tn_value *step) {
    tn_ctx *cx = r->cx;
    tn_node bounds[2];
    tn_as_integer(r, start);
    tn_as_integer(r, stop);
    tn_as_pair(r, start, stop, bounds);
    tn_node stride = tn_is_given(step) ? tn_as_element(r, step, bounds[0]->dtype) : tn_number(cx, bounds[0]->dtype, 1);
    if (stride->kind != TN_INT || stride->imm.i < 1) tn_refuse(r, step, "a loop's step must be a positive constant");
    tn_node extent = tn_ceil_div(cx, tn_sub(cx, bounds[1], bounds[0]), stride);
    const tn_value parts[] = {tn_node_value(r, bounds[0]), tn_node_value(r, extent), tn_node_value(r, stride)};
    tn_value loop = tn_list_value(r, TN_VALUE_LOOP, parts, TN_COUNT(parts));
    loop.variant = (int)kind;
    return loop;
}

static const tn_value zero = {.kind = TN_VALUE_INT}, none = {.kind = TN_VALUE_NONE};

static tn_value read_loop(tn_reader *r, const tn_builtin_call *call) {
    bool has_start = tn_is_given(&call->at[1]);
    return new_loop(r, (tn_loop_kind)call->variant, has_start ? &call->at[0] : &zero, &call->at[has_start],
                    &call->at[2]);
}

static tn_value read_grid(tn_reader *r, const tn_builtin_call *call) {
    tn_value *loops = TN_NEW(r->cx, tn_value, (size_t)call->count);
    for (int i = 0; i < call->count; i++) loops[i] = new_loop(r, TN_SERIAL, &zero, &call->at[i], &none);
    return (tn_value){.kind = TN_VALUE_LIST, .count = call->count, .at = loops};
}

/* Blocks */

static tn_value read_block(tn_reader *r, const tn_builtin_call *call) {
    const char *name = call->count && tn_is_given(&call->at[0]) ? tn_as_string(r, &call->at[0]) : "";
    return (tn_value){.kind = TN_VALUE_CONTEXT, .variant = call->variant, .text = name};
}

static tn_block_header *header_for(tn_reader *r, const tn_builtin_call *call) {
    if (!r->function.block) tn_refuse(r, call, "%s must stand directly in a T.sblock", call->name);
    return r->function.block;
}

static tn_value add_axis(tn_reader *r, const tn_builtin_call *call, int index, bool reduces, tn_node extent,
                         tn_node value) {
    tn_block_header *header = header_for(r, call);
    tn_node var = tn_index_var(r->cx, tn_target_name(r, index, "v"), extent);
    TN_PUSH(r->cx, header->axes,
            tn_make(r->cx, TN_HEADER(.kind = TN_BLOCK_AXIS, .imm.i = reduces), TN_NODES_OF(var, extent, value)));
    return tn_node_value(r, var);
}

static tn_value read_axis(tn_reader *r, const tn_builtin_call *call) {
    tn_node pair[2];
    tn_as_integer(r, &call->at[0]);
    tn_as_integer(r, &call->at[1]);
    tn_as_pair(r, &call->at[0], &call->at[1], pair);
    return add_axis(r, call, 0, call->variant, pair[0], pair[1]);
}

static tn_value read_remap(tn_reader *r, const tn_builtin_call *call) {
    const char *kinds = tn_as_string(r, &call->at[0]);
    tn_value loops = tn_items_of(&call->at[1]), *axes = TN_NEW(r->cx, tn_value, (size_t)loops.count);
    if (strlen(kinds) != (size_t)loops.count || strspn(kinds, "SR") != (size_t)loops.count)
        tn_refuse(r, &call->at[0], "expected an S or an R for each of the %d loops", loops.count);
    for (int i = 0; i < loops.count; i++) {
        const tn_value *loop = &loops.at[i];
        if (!tn_holds(loop, TN_VAR) || !loop->node->extent) tn_refuse_value(r, loop, "the variable of a loop from 0");
        axes[i] = add_axis(r, call, i, kinds[i] == 'R', loop->node->extent, loop->node);
    }
    return loops.count == 1 ? axes[0] : (tn_value){.kind = TN_VALUE_LIST, .count = loops.count, .at = axes};
}

static tn_value read_where(tn_reader *r, const tn_builtin_call *call) {
    tn_block_header *header = header_for(r, call);
    if (header->where) tn_refuse(r, call, "this block has a T.where already");
    header->where = tn_as_condition(r, &call->at[0]);
    return none;
}

static tn_node as_region(tn_reader *r, const tn_value *value) {
    if (tn_holds(value, TN_REGION)) return value->node;
    if (!tn_holds(value, TN_LOAD)) tn_refuse_value(r, value, "a region such as A[i, 0:4]");
    tn_ctx *cx = r->cx;
    tn_node load = value->node, ones[TN_MAX_RANK];
    int rank = load->count - 1;
    for (int axis = 0; axis < rank; axis++) ones[axis] = tn_number(cx, load->at[axis + 1]->dtype, 1);
    return tn_make(cx, TN_HEADER(.kind = TN_REGION),
                   TN_NODES_OF(tn_buffer_of(load), tn_list(cx, load->at + 1, rank), tn_list(cx, ones, rank)));
}

static tn_value read_regions(tn_reader *r, const tn_builtin_call *call) {
    tn_block_header *header = header_for(r, call);
    tn_nodes *regions = call->variant ? &header->writes : &header->reads;
    TN_EACH (argument, *call) {
        tn_value items = tn_items_of(argument);
        TN_EACH (item, items) TN_PUSH(r->cx, *regions, as_region(r, item));
    }
    return none;
}

/* Alignments are promises that Tenon has no use for. */
const tn_builtin tn_kernel_builtins[] = {
    {"T.Buffer", "shape dtype? align? offset_factor?", read_buffer_type, 0},
    {"T.match_buffer", "param shape dtype? align? offset_factor?", read_match_buffer, 0},
    {"T.alloc_buffer", "shape dtype? scope? align?", read_alloc, 0},
    {"T.sblock_alloc_buffer", "shape dtype? scope? align?", read_alloc, 0},
    {"T.decl_buffer", "shape dtype? data elem_offset? align?", read_view, 0},
    {"T.masked_load", "buffer index mask", read_masked_load, 0},
    {"T.masked_store", "buffer value index mask", read_masked_store, 0},
    {"T.output_buffer", "shape dtype position", read_output, 0},
    {"T.append", "cell kept tensor", read_append, 0},
    {"T.prefetch", "buffer index", read_prefetch, 0},
    {"T.evaluate", "value", read_evaluate, 0},
    {"range", "start stop? step?", read_loop, TN_SERIAL},
    {"T.serial", "start stop? step?", read_loop, TN_SERIAL},
    {"T.parallel", "start stop? step?", read_loop, TN_PARALLEL},
    {"T.vectorized", "start stop? step?", read_loop, TN_VECTORIZED},
    {"T.unroll", "start stop? step?", read_loop, TN_UNROLLED},
    {"T.grid", "*", read_grid, 0},
    {"T.sblock", "name?", read_block, TN_IN_BLOCK},
    {"T.block", "name?", read_block, TN_IN_BLOCK},
    {"T.init", "", read_block, TN_IN_INIT},
    {"T.axis.spatial", "dom binding", read_axis, false},
    {"T.axis.S", "dom binding", read_axis, false},
    {"T.axis.reduce", "dom binding", read_axis, true},
    {"T.axis.R", "dom binding", read_axis, true},
    {"T.axis.remap", "kinds bindings", read_remap, 0},
    {"T.where", "predicate", read_where, 0},
    {"T.reads", "*", read_regions, false},
    {"T.writes", "*", read_regions, true},
    {0},
};
