/* Running tensor functions, one statement at a time. Loops of every kind run in order. */
#include "interp/machine.h"

#include <inttypes.h>
#include <string.h>

static void store(tn_frame *frame, tn_node statement) {
    tn_node buffer = tn_buffer_of(statement);
    const tn_array *array = tn_array_of(frame, buffer);
    if (!array->writable)
        tn_fail(frame->cx, "in %s: a store to %s would change an input or a constant", frame->func->name, buffer->name);
    const tn_step *value = tn_evaluate(frame, tn_value_of(statement)), *indices[TN_MAX_RANK];
    const tn_step *mask = statement->kind == TN_MASKED_STORE ? tn_evaluate(frame, statement->at[3]) : NULL;
    for (int axis = 0; axis < array->rank; axis++) indices[axis] = tn_evaluate(frame, statement->at[axis + 2]);

    for (int lane = 0; lane < value->width; lane++) {
        if (mask && !tn_lane(mask, lane).i) continue;
        int64_t position = 0;
        for (int axis = 0; axis < array->rank; axis++) {
            int64_t index = tn_lane(indices[axis], lane).i;
            if (index < 0 || index >= array->shape[axis]) tn_fail_index(frame, "store to", buffer, array, axis, index);
            position = position * array->shape[axis] + index;
        }
        tn_scalar_write(array->dtype, array->data, position, value->values[lane]);
    }
}

static void require_range(tn_frame *frame, tn_node var, int64_t value, int64_t extent) {
    if (value < 0 || value >= extent)
        tn_fail(frame->cx, "in %s: %s is %" PRId64 ", outside its range [0, %" PRId64 ")", frame->func->name, var->name,
                value, extent);
}

/* The simplifier has relied on this. A symbolic extent is only a hint, and may name variables that are gone. */
static void require_stated_range(tn_frame *frame, tn_node var, int64_t value) {
    if (var->extent && var->extent->kind == TN_INT) require_range(frame, var, value, var->extent->imm.i);
}

static void bind(tn_frame *frame, tn_node var, tn_node value) {
    const tn_step *step = tn_evaluate(frame, value);
    memmove(tn_scalar_slot(frame, var), step->values, (size_t)step->width * sizeof *step->values);
}

static void allocate(tn_frame *frame, tn_node buffer) {
    tn_array array = tn_array_like(frame, buffer->type);
    array.data = TN_SCRATCH(frame->cx, char, tn_array_size(&array));
    tn_poison(array.data, tn_array_size(&array));
    tn_set_array(frame, buffer, array);
}

static void allocate_output(tn_frame *frame, tn_node statement) {
    tn_nodes *outputs = &frame->machine->outputs;
    tn_array array = tn_array_like(frame, tn_var_of(statement)->type);
    array.data = TN_NEW(frame->cx, char, tn_array_size(&array));
    tn_poison(array.data, tn_array_size(&array));
    tn_set_array(frame, tn_var_of(statement), array);
    while (outputs->count <= statement->imm.i) TN_PUSH(frame->cx, *outputs, NULL);
    outputs->at[statement->imm.i] = tn_constant_of(frame->cx, &array, array.data);
}

static void append(tn_frame *frame, tn_node statement) {
    tn_node cell = statement->at[0];
    const tn_array *tail = tn_array_of(frame, statement->at[2]);
    int64_t kept = tn_evaluate_int(frame, statement->at[1]), size = kept + (int64_t)tn_array_size(tail);
    require_range(frame, cell, kept, tn_array_of(frame, cell)->count + 1);
    tn_set_array(frame, cell,
                 (tn_array){tn_extend_cell(frame, cell, (size_t)kept, tail), TN_U8, 1, false, size, {size}});
}

static void view(tn_frame *frame, tn_node statement) {
    const tn_array *base = tn_array_of(frame, tn_view_base(statement));
    tn_array alias = tn_array_like(frame, tn_var_of(statement)->type);
    int64_t offset = alias.count ? tn_evaluate_int(frame, tn_view_offset(statement)) : 0;
    int64_t element_size = tn_dtype_size(alias.dtype), room = (int64_t)tn_array_size(base) / element_size;
    if (offset < 0 || offset > room - alias.count)
        tn_fail(frame->cx, "in %s: the view %s has %" PRId64 " elements from %" PRId64 ", but its base holds %" PRId64,
                frame->func->name, tn_var_of(statement)->name, alias.count, offset, room);
    alias.data = offset ? base->data + offset * element_size : base->data;
    alias.writable = base->writable;
    tn_set_array(frame, tn_var_of(statement), alias);
}

static void run_sequence(tn_frame *frame, tn_node sequence) {
    tn_mark mark = tn_arena_mark(&frame->cx->scratch);
    TN_EACH (statement, *sequence) tn_execute_statement(frame, *statement);
    tn_arena_rewind(&frame->cx->scratch, mark);
}

static void run_loop(tn_frame *frame, tn_node loop) {
    int64_t extent = tn_evaluate_int(frame, tn_for_extent(loop));
    if (extent > 0) require_stated_range(frame, tn_var_of(loop), extent - 1);
    tn_scalar *counter = tn_scalar_slot(frame, tn_var_of(loop));
    for (int64_t i = 0; i < extent; i++) {
        counter->i = i;
        tn_execute_statement(frame, tn_for_body(loop));
    }
}

static void run_block(tn_frame *frame, tn_node block) {
    TN_EACH (axis, *tn_block_axes(block)) bind(frame, tn_var_of(*axis), tn_axis_value(*axis));
    if (tn_block_where(block) && !tn_evaluate_int(frame, tn_block_where(block))) return;
    bool is_first = true;
    TN_EACH (axis, *tn_block_axes(block)) {
        int64_t value = tn_scalar_slot(frame, tn_var_of(*axis))->i;
        require_range(frame, tn_var_of(*axis), value, tn_evaluate_int(frame, tn_axis_extent(*axis)));
        if ((*axis)->imm.i && value != 0) is_first = false;
    }
    if (is_first && tn_block_init(block)) tn_execute_statement(frame, tn_block_init(block));
    tn_execute_statement(frame, tn_block_body(block));
}

void tn_execute_call(tn_frame *caller, tn_node call, const tn_array *result) {
    tn_ctx *cx = caller->cx;
    tn_frame *callee = tn_frame_of(caller->machine, tn_callee(call)->name);
    int given = call->count - 1, count = given + (result != NULL);
    if (callee->func->kind != TN_TENSOR_FUNC || count != tn_func_params(callee->func)->count)
        tn_fail(cx, "%s is not a tensor function of %d parameters", callee->func->name, count);

    const char *where = cx->where;
    if (call->name) cx->where = call->name;
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_argument *arguments = TN_SCRATCH(cx, tn_argument, (size_t)count);
    for (int i = 0; i < given; i++) arguments[i] = tn_argument_of(caller, call->at[i + 1]);
    if (result) arguments[given] = (tn_argument){.array = result, .dtype = result->dtype};
    tn_bind_arguments(callee, arguments, count, call->kind == TN_CALL_TIR);
    tn_execute(callee);
    tn_arena_rewind(&cx->scratch, mark);
    cx->where = where;
}

void tn_execute_statement(tn_frame *frame, tn_node statement) {
    switch (statement->kind) {
    case TN_SEQ: run_sequence(frame, statement); break;
    case TN_STORE:
    case TN_MASKED_STORE: store(frame, statement); break;
    case TN_PREFETCH: tn_evaluate(frame, statement->at[1]); break;
    case TN_BIND:
        bind(frame, tn_var_of(statement), tn_value_of(statement));
        require_stated_range(frame, tn_var_of(statement), tn_scalar_slot(frame, tn_var_of(statement))->i);
        break;
    case TN_ALLOC: allocate(frame, tn_var_of(statement)); break;
    case TN_VIEW: view(frame, statement); break;
    case TN_FOR: run_loop(frame, statement); break;
    case TN_IF:
        if (tn_evaluate_int(frame, tn_condition(statement)))
            tn_execute_statement(frame, tn_then(statement));
        else if (tn_else(statement))
            tn_execute_statement(frame, tn_else(statement));
        break;
    case TN_WHILE:
        while (tn_evaluate_int(frame, tn_condition(statement))) tn_execute_statement(frame, tn_while_body(statement));
        break;
    case TN_ASSERT:
        if (!tn_evaluate_int(frame, tn_condition(statement))) tn_fail(frame->cx, "%s", statement->name);
        break;
    case TN_OUTPUT: allocate_output(frame, statement); break;
    case TN_APPEND: append(frame, statement); break;
    case TN_INVOKE: tn_execute_call(frame, statement, NULL); break;
    case TN_BLOCK: run_block(frame, statement); break;
    default: tn_bug(frame->cx, "in %s: a %s is not a statement", frame->func->name, tn_kinds[statement->kind].name);
    }
}

void tn_execute(tn_frame *frame) {
    frame->running = true;
    tn_execute_statement(frame, tn_func_body(frame->func));
    frame->running = false;
}
