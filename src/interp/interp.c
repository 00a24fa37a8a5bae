/* Running graphs, and the way in for functions of both levels. */
#include "interp/interp.h"

#include <stdlib.h>
#include <string.h>

#include "interp/machine.h"
#include "ops/graph.h"

static void copy_data(void *destination, const tn_array *source) {
    if (source->count) memcpy(destination, source->data, tn_array_size(source));
}

static tn_node program_of(tn_frame *frame, tn_node binding) {
    tn_node call = tn_value_of(binding), program = tn_map_get(&frame->programs, binding);
    if (!program) program = TN_SEQ_OF(frame->cx, tn_op_of(call)->program(frame->cx, call, tn_var_of(binding)));
    tn_map_put(frame->cx, &frame->programs, binding, program);
    return program;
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
    if (value->kind == TN_CALL && tn_op_of(value)->program) {
        tn_poison(result.data, tn_array_size(&result));
        tn_set_array(frame, tn_var_of(binding), result);
        tn_execute_statement(frame, program_of(frame, binding));
    } else if (value->kind == TN_CALL) {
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

/* Changes the count of each graph value that `user` mentions, and frees those that have no use left. */
static void count_uses(tn_machine *machine, const tn_map *lifetimes, tn_node user, int change) {
    tn_nodes vars = tn_collect(machine->cx, user, TN_VAR);
    TN_EACH (var, vars) {
        lifetime *life = tn_map_get(lifetimes, *var);
        if (!life || (life->uses_left += change) != 0) continue;
        free(machine->values.at[life->position]);
        machine->values.at[life->position] = NULL;
    }
}

static void run_control(tn_frame *frame, tn_node control);

/* Returns the lifetimes of the body's values, of which those that `results` mention are left. */
static tn_map run_body(tn_frame *frame, tn_node body, tn_node results) {
    tn_ctx *cx = frame->cx;
    tn_map lifetimes = {0};
    TN_EACH (statement, *body) {
        if ((*statement)->kind == TN_BINDING)
            tn_map_put(cx, &lifetimes, tn_var_of(*statement), TN_NEW(cx, lifetime, 1));
        count_uses(frame->machine, &lifetimes, *statement, 1);
    }
    count_uses(frame->machine, &lifetimes, results, 1);
    const char *where = cx->where;
    TN_EACH (statement, *body) {
        if ((*statement)->kind == TN_BINDING) {
            if ((*statement)->name) cx->where = (*statement)->name;
            lifetime *life = tn_map_get(&lifetimes, tn_var_of(*statement));
            life->position = run_binding(frame, *statement);
        } else if (tn_is_control(*statement)) {
            run_control(frame, *statement);
        } else {
            tn_execute_statement(frame, *statement);
        }
        count_uses(frame->machine, &lifetimes, *statement, -1);
        cx->where = where;
    }
    return lifetimes;
}

static tn_array copy_of(tn_frame *frame, tn_node tensor, tn_arena *arena) {
    tn_array array = *tn_array_of(frame, tensor);
    char *data = tn_alloc(frame->cx, arena, tn_array_size(&array), 1);
    copy_data(data, &array);
    array.data = data;
    return array;
}

/* The variables from `carried` on gather their values, and start empty where `values` has none for them. */
static void assign(tn_frame *frame, tn_node control, tn_node values, int carried) {
    tn_ctx *cx = frame->cx;
    tn_node vars = tn_control_vars(control);
    tn_mark mark = tn_arena_mark(&cx->scratch);
    tn_array *arrays =
        TN_SCRATCH(cx, tn_array, (size_t)vars->count); /* copies, as a value may be one of the variables */
    for (int i = 0; i < vars->count; i++)
        arrays[i] =
            i < values->count ? copy_of(frame, values->at[i], &cx->scratch) : (tn_array){.dtype = vars->at[i]->dtype};
    for (int i = 0; i < vars->count; i++) {
        tn_array array = arrays[i];
        int64_t kept = i >= carried && i < values->count ? tn_array_of(frame, vars->at[i])->count : 0;
        array.data = tn_extend_cell(frame, vars->at[i], (size_t)(kept * tn_dtype_size(array.dtype)), &array);
        if (i >= carried)
            array = (tn_array){array.data, array.dtype, 1, false, kept + array.count, {kept + array.count}};
        tn_set_array(frame, vars->at[i], array);
    }
    tn_arena_rewind(&cx->scratch, mark);
    tn_size_sources sources = tn_control_size_sources(cx, control);
    TN_EACH (source, sources)
        tn_scalar_slot(frame, source->size)->i = tn_array_of(frame, vars->at[source->param])->shape[source->axis];
}

static void run_suite(tn_frame *frame, tn_node control, tn_node suite, int carried) {
    tn_map lifetimes = run_body(frame, tn_suite_body(suite), tn_suite_results(suite));
    assign(frame, control, tn_suite_results(suite), carried);
    count_uses(frame->machine, &lifetimes, tn_suite_results(suite), -1);
}

static void run_control(tn_frame *frame, tn_node control) {
    tn_node vars = tn_control_vars(control), input = tn_control_input(control);
    if (control->kind == TN_CHOOSE) {
        run_suite(frame, control, control->at[TN_FIRST_SUITE + !tn_evaluate_int(frame, input)], vars->count);
        return;
    }
    assign(frame, control, input, input->count);
    while (*tn_array_of(frame, vars->at[0])->data) run_suite(frame, control, control->at[TN_FIRST_SUITE], input->count);
}

static tn_node run_graph(tn_frame *frame) {
    tn_ctx *cx = frame->cx;
    tn_node graph = tn_collect(cx, frame->func, TN_CALL).count ? tn_expand_composites(cx, frame->func) : frame->func;
    run_body(frame, tn_func_body(graph), tn_func_results(graph));
    tn_nodes results = {0};
    TN_EACH (result, *tn_func_results(graph)) {
        tn_array array = copy_of(frame, *result, &cx->arena);
        TN_PUSH(cx, results, tn_constant_of(cx, &array, array.data));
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
        TN_PUSH(cx, results, tn_constant_of(cx, &array, array.data));
    }
    tn_execute(frame);
    TN_EACH (output, frame->machine->outputs) TN_PUSH(cx, results, *output);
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
