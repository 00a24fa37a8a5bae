/* Running graphs, and the way in for functions of both levels. */
#include "interp/interp.h"

#include <stdlib.h>
#include <string.h>

#include "interp/machine.h"
#include "ops/graph.h"

static tn_node constant_of(tn_ctx *cx, const tn_array *array, const void *data) {
    tn_node extents[TN_MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++) extents[axis] = tn_int(cx, array->shape[axis]);
    return tn_constant(cx, tn_tensor_type(cx, array->dtype, extents, array->rank), data);
}

static void copy_data(void *destination, const tn_array *source) {
    if (source->count) memcpy(destination, source->data, tn_array_size(source));
}

/* Returns the value's position in machine->values. */
static int run_binding(tn_frame *frame, tn_node binding) {
    tn_ctx *cx = frame->cx;
    tn_machine *machine = frame->machine;
    tn_node value = tn_value_of(binding);
    tn_array result = tn_array_like(frame, value->type);
    TN_PUSH(cx, machine->values, NULL);
    result.data = machine->values.at[machine->values.count - 1] = malloc(tn_array_size(&result) + 1);
    if (!result.data) tn_fail(cx, "out of memory");
    if (value->kind == TN_CALL) {
        tn_tabulate(frame, value, &result);
    } else if (value->kind == TN_CALL_TIR) {
        tn_poison(result.data, tn_array_size(&result));
        tn_execute_call(frame, value, &result);
    } else {
        copy_data(result.data, tn_array_of(frame, value));
    }
    result.writable = false;
    tn_set_array(frame, tn_var_of(binding), result);
    return machine->values.count - 1;
}

typedef struct {
    int uses_left, position; /* in machine->values */
} lifetime;

/* Changes the count of each graph value that `operands` mention, and frees those that have no use left. */
static void count_uses(tn_machine *machine, const tn_map *lifetimes, tn_node operands, int change) {
    if (!operands) return;
    lifetime *life = tn_map_get(lifetimes, operands);
    if (life && (life->uses_left += change) == 0) {
        free(machine->values.at[life->position]);
        machine->values.at[life->position] = NULL;
    }
    if (!tn_has_flag(operands, TN_EXPR))
        TN_EACH (operand, *operands) count_uses(machine, lifetimes, *operand, change);
}

static tn_node run_graph(tn_frame *frame) {
    tn_ctx *cx = frame->cx;
    tn_node graph = tn_collect(cx, frame->func, TN_CALL).count ? tn_expand_composites(cx, frame->func) : frame->func;
    tn_map lifetimes = {0};
    TN_EACH (statement, *tn_func_body(graph))
        if ((*statement)->kind == TN_BINDING)
            tn_map_put(cx, &lifetimes, tn_var_of(*statement), TN_NEW(cx, lifetime, 1));
    count_uses(frame->machine, &lifetimes, tn_func_body(graph), 1);
    count_uses(frame->machine, &lifetimes, tn_func_results(graph), 1);

    const char *where = cx->where;
    TN_EACH (statement, *tn_func_body(graph)) {
        if ((*statement)->kind == TN_ASSERT) {
            tn_execute_assert(frame, *statement);
            continue;
        }
        if ((*statement)->name) cx->where = (*statement)->name;
        lifetime *life = tn_map_get(&lifetimes, tn_var_of(*statement));
        life->position = run_binding(frame, *statement);
        count_uses(frame->machine, &lifetimes, *statement, -1);
        cx->where = where;
    }

    tn_nodes results = {0};
    TN_EACH (result, *tn_func_results(graph)) {
        const tn_array *array = tn_array_of(frame, *result);
        char *data = TN_NEW(cx, char, tn_array_size(array));
        copy_data(data, array);
        TN_PUSH(cx, results, constant_of(cx, array, data));
    }
    return tn_list(cx, results.at, results.count);
}

static tn_node run_tensor_function(tn_frame *frame, int input_count) {
    tn_ctx *cx = frame->cx;
    tn_node params = tn_func_params(frame->func);
    tn_nodes results = {0};
    for (int i = input_count; i < params->count; i++) {
        if (!tn_is_tensor(params->at[i]))
            tn_fail(cx, "'%s' of %s needs a value", params->at[i]->name, frame->func->name);
        tn_array array = tn_array_like(frame, params->at[i]->type);
        array.data = TN_NEW(cx, char, tn_array_size(&array));
        tn_poison(array.data, tn_array_size(&array));
        tn_set_array(frame, params->at[i], array);
        TN_PUSH(cx, results, constant_of(cx, &array, array.data));
    }
    tn_execute(frame);
    return tn_list(cx, results.at, results.count);
}

typedef struct {
    tn_machine machine;
    const char *name;
    const tn_node *inputs;
    int count;
    tn_node results;
} run;

static void run_function(tn_ctx *cx, void *state) {
    run *r = state;
    tn_frame *frame = tn_frame_of(&r->machine, r->name);
    bool is_graph = frame->func->kind == TN_GRAPH_FUNC;
    int limit = tn_func_params(frame->func)->count;
    if (is_graph ? r->count != limit : r->count > limit)
        tn_fail(cx, "%s takes %s%d inputs, but was given %d", r->name, is_graph ? "" : "at most ", limit, r->count);
    tn_argument *arguments = TN_SCRATCH(cx, tn_argument, (size_t)r->count);
    for (int i = 0; i < r->count; i++) arguments[i] = tn_argument_of(frame, r->inputs[i]);
    tn_bind_arguments(frame, arguments, r->count, true);
    r->results = is_graph ? run_graph(frame) : run_tensor_function(frame, r->count);
}

tn_node tn_interpret(tn_ctx *cx, tn_node module, const char *name, const tn_node *inputs, int count) {
    run r = {.machine = {.cx = cx, .module = module}, .name = name, .inputs = inputs, .count = count};
    tn_mark mark = tn_arena_mark(&cx->scratch);
    bool succeeded = tn_try(cx, run_function, &r);
    tn_arena_rewind(&cx->scratch, mark);
    TN_EACH (value, r.machine.values) free(*value);
    tn_arena_free(&r.machine.arena);
    if (!succeeded) tn_rethrow(cx);
    return r.results;
}
