/* The values of a function's variables, and how arguments become them. */
#include "interp/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "script/script.h"

tn_frame *tn_frame_of(tn_machine *machine, const char *function) {
    tn_ctx *cx = machine->cx;
    tn_node func = tn_find_function(machine->module, function);
    if (!func) tn_fail(cx, "the module has no function '%s'", function);
    tn_frame *frame = tn_map_get(&machine->frames, func);
    if (!frame) {
        frame = tn_alloc(cx, &machine->arena, 1, sizeof *frame);
        *frame = (tn_frame){.machine = machine, .cx = cx, .func = func, .sizes = tn_implicit_sizes(cx, func)};
        tn_map_put(cx, &machine->frames, func, frame);
    }
    if (frame->running) tn_fail(cx, "the function '%s' calls itself", function);
    return frame;
}

tn_scalar *tn_scalar_slot(tn_frame *frame, tn_node var) {
    tn_step *step = tn_map_get(&frame->scalars, var);
    if (!step) {
        step = tn_new_step(frame->cx, &frame->machine->arena, var, var->dtype.lanes);
        tn_map_put(frame->cx, &frame->scalars, var, step);
    }
    return step->values;
}

/* Tapes point at the array, so it keeps its place. */
void tn_set_array(tn_frame *frame, tn_node var, tn_array array) {
    tn_array *slot = tn_map_get(&frame->arrays, var);
    if (!slot) {
        slot = tn_alloc(frame->cx, &frame->machine->arena, 1, sizeof *slot);
        tn_map_put(frame->cx, &frame->arrays, var, slot);
    }
    *slot = array;
}

tn_array tn_array_like(tn_frame *frame, tn_node type) {
    tn_array array = {.dtype = type->dtype, .rank = type->count, .writable = true, .count = 1};
    double span = 1;
    for (int axis = 0; axis < array.rank; axis++) {
        int64_t extent = array.shape[axis] = tn_evaluate_int(frame, type->at[axis]);
        span *= (double)tn_max64(extent, 1);
        if (extent < 0 || span > (double)TN_SIZE_LIMIT)
            tn_fail(frame->cx, "in %s: axis %d of %s has the extent %" PRId64 ", which is %s", frame->func->name, axis,
                    tn_print(frame->cx, type, false), extent, extent < 0 ? "negative" : "too large");
        array.count *= extent;
    }
    return array;
}

const tn_array *tn_array_of(tn_frame *frame, tn_node tensor) {
    const tn_array *known = tn_map_get(&frame->arrays, tensor);
    if (known) return known;
    if (tensor->kind == TN_VAR) tn_fail(frame->cx, "in %s: nothing gives %s a value", frame->func->name, tensor->name);
    tn_array array = tn_array_like(frame, tensor->type);
    array.writable = false;
    if (tensor->kind == TN_CONSTANT) {
        array.data = (char *)tensor->imm.p;
        tn_set_array(frame, tensor, array);
        return tn_map_get(&frame->arrays, tensor);
    }
    array.data = TN_SCRATCH(frame->cx, char, tn_array_size(&array));
    for (int i = 0; i < tensor->count; i++)
        tn_scalar_write(array.dtype, array.data, i, tn_evaluate(frame, tensor->at[i])->values[0]);
    return memcpy(TN_SCRATCH(frame->cx, tn_array, 1), &array, sizeof array);
}

void tn_poison(void *data, size_t size) {
    static const unsigned char word[] = {0xa5, 0xa5, 0xfd, 0x7f};
    for (size_t i = 0; i < size; i++) ((unsigned char *)data)[i] = word[i % sizeof word];
}

char *tn_extend_cell(tn_frame *frame, tn_node cell, size_t kept, const tn_array *tail) {
    tn_ctx *cx = frame->cx;
    tn_machine *machine = frame->machine;
    int *position = tn_map_get(&frame->cells, cell);
    if (!position) {
        tn_map_put(cx, &frame->cells, cell, position = TN_NEW(cx, int, 1));
        *position = machine->values.count;
        TN_PUSH(cx, machine->values, NULL);
    }
    char *data = realloc(machine->values.at[*position], kept + tn_array_size(tail) + 1);
    if (!data) tn_fail(cx, "out of memory");
    if (tail->count) memcpy(data + kept, tail->data, tn_array_size(tail));
    return machine->values.at[*position] = data;
}

tn_node tn_constant_of(tn_ctx *cx, const tn_array *array, const void *data) {
    tn_node extents[TN_MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++) extents[axis] = tn_int(cx, array->shape[axis]);
    return tn_constant(cx, tn_tensor_type(cx, array->dtype, extents, array->rank), data);
}

tn_argument tn_argument_of(tn_frame *frame, tn_node operand) {
    if (tn_is_tensor(operand)) return (tn_argument){.array = tn_array_of(frame, operand), .dtype = operand->dtype};
    return (tn_argument){.dtype = operand->dtype, .scalar = tn_evaluate(frame, operand)->values[0]};
}

static const char *describe(tn_ctx *cx, tn_dtype dtype, const tn_array *array) {
    if (!array) return tn_format(cx, "a scalar %s", tn_dtype_name(cx, dtype));
    tn_text text = {0};
    tn_append(cx, &text, "%s[", tn_dtype_name(cx, dtype));
    for (int axis = 0; axis < array->rank; axis++)
        tn_append(cx, &text, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    tn_append(cx, &text, "]");
    return text.chars;
}

static _Noreturn void fail_argument(tn_frame *frame, tn_node param, const char *wanted, const tn_argument *argument) {
    tn_fail(frame->cx, "'%s' of %s must be %s, but is %s", param->name, frame->func->name, wanted,
            describe(frame->cx, argument->dtype, argument->array));
}

static void check_form(tn_frame *frame, tn_node param, const tn_argument *argument, bool exact) {
    tn_ctx *cx = frame->cx;
    const tn_array *array = argument->array;
    bool fits = tn_is_tensor(param) ? array && (!exact || array->rank == tn_rank(param)) : !array || !array->rank;
    if (fits && tn_dtype_equal(param->dtype, argument->dtype)) return;
    fail_argument(frame, param, param->type ? tn_print(cx, param->type, false) : describe(cx, param->dtype, NULL),
                  argument);
}

static void bind_buffer(tn_frame *frame, tn_node param, const tn_argument *argument, bool exact) {
    const tn_array *given = argument->array;
    tn_array seen = tn_array_like(frame, param->type);
    if (exact ? memcmp(seen.shape, given->shape, sizeof seen.shape) != 0 : given->count < seen.count) {
        const char *wanted = describe(frame->cx, seen.dtype, &seen);
        fail_argument(frame, param, exact ? wanted : tn_format(frame->cx, "at least as large as %s", wanted), argument);
    }
    seen.data = given->data;
    seen.writable = given->writable;
    tn_set_array(frame, param, seen);
}

void tn_bind_arguments(tn_frame *frame, const tn_argument *arguments, int count, bool exact) {
    const tn_node *params = tn_func_params(frame->func)->at;
    for (int i = 0; i < count; i++) {
        const tn_array *array = arguments[i].array;
        check_form(frame, params[i], &arguments[i], exact);
        if (tn_is_tensor(params[i])) continue;
        *tn_scalar_slot(frame, params[i]) = array ? tn_scalar_read(array->dtype, array->data, 0) : arguments[i].scalar;
    }
    TN_EACH (source, frame->sizes) {
        if (source->param >= count) continue;
        check_form(frame, params[source->param], &arguments[source->param], true);
        tn_scalar_slot(frame, source->size)->i = arguments[source->param].array->shape[source->axis];
    }
    for (int i = 0; i < count; i++)
        if (tn_is_tensor(params[i])) bind_buffer(frame, params[i], &arguments[i], exact);
}
