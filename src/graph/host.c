/* The host function. Each region checks its conditions on sizes, allocates its workspace, and has a view and a call for
 * each binding. What a branch or loop defines lives in cells, with its sizes in a local buffer. */
#include "graph/functions.h"
#include "graph/memory.h"
#include "graph/plan.h"
#include "lower/lower.h"

typedef struct {
    tn_ctx *cx;
    tn_map kernels;
    tn_node results;
} host_builder;

static tn_node invocation(const host_builder *h, tn_node binding) {
    tn_ctx *cx = h->cx;
    tn_nodes children = {0};
    TN_EACH (child, *tn_value_of(binding)) TN_PUSH(cx, children, *child);
    TN_PUSH(cx, children, tn_var_of(binding));
    tn_size_sources sizes = tn_implicit_sizes(cx, tn_map_get(&h->kernels, children.at[0]->name));
    TN_EACH (source, sizes) {
        tn_node extent = tn_dim(children.at[source->param + 1], source->axis);
        TN_PUSH(cx, children, tn_cast(cx, source->size->dtype, extent));
    }
    return tn_make(cx, TN_HEADER(.kind = TN_INVOKE, .name = binding->name), children.at, children.count);
}

static tn_node define_tensor(const host_builder *h, const tn_memory_plan *plan, tn_node var) {
    tn_ctx *cx = h->cx;
    const tn_place *place = tn_map_get(&plan->places, var);
    if (!place)
        return tn_make(cx, TN_HEADER(.kind = TN_OUTPUT, .imm.i = tn_position(h->results->at, h->results->count, var)),
                       &var, 1);
    tn_node offset = tn_simplify(cx, tn_floor_div(cx, place->offset, tn_int(cx, tn_dtype_size(var->dtype))));
    return tn_view(cx, var, place->workspace, offset);
}

/* Where a branch or loop keeps its variables. The slot after the last size says whether a loop goes on. */
typedef struct {
    tn_node vars, slots;
    tn_nodes cells;
    tn_size_sources sizes;
    int carried; /* how many of the variables are assigned, where the rest gather */
} merge;

static tn_node assign(tn_ctx *cx, const merge *m, tn_node values) {
    tn_nodes statements = {0};
    tn_node *kept = TN_NEW(cx, tn_node, (size_t)m->vars->count), zero = tn_int(cx, 0);
    for (int i = 0; i < m->sizes.count; i++) {
        tn_size_source source = m->sizes.at[i];
        tn_node slot = tn_int(cx, i), value = source.param < values->count ? values->at[source.param] : NULL;
        tn_node size = value && source.param < m->carried ? tn_dim(value, source.axis) : zero;
        if (value && source.param >= m->carried) {
            kept[source.param] = tn_var(cx, "gathered", TN_I64);
            TN_PUSH(cx, statements, tn_bind(cx, kept[source.param], tn_load(cx, m->slots, &slot)));
            size = tn_add(cx, kept[source.param], tn_element_count(cx, value->type));
        }
        TN_PUSH(cx, statements, tn_store(cx, m->slots, size, &slot));
    }
    for (int i = 0; i < values->count; i++) {
        tn_node bytes = kept[i] ? tn_mul(cx, kept[i], tn_int(cx, tn_dtype_size(values->at[i]->dtype))) : zero;
        TN_PUSH(cx, statements,
                tn_make(cx, TN_HEADER(.kind = TN_APPEND), TN_NODES_OF(m->cells.at[i], bytes, values->at[i])));
    }
    return tn_seq(cx, statements.at, statements.count);
}

/* Defines the first `count` variables, and their sizes. */
static tn_node expose(tn_ctx *cx, const merge *m, int count) {
    tn_nodes statements = {0};
    for (int i = 0; i < m->sizes.count; i++)
        if (m->sizes.at[i].param < count)
            TN_PUSH(cx, statements,
                    tn_bind(cx, m->sizes.at[i].size, tn_load(cx, m->slots, (tn_node[]){tn_int(cx, i)})));
    for (int i = 0; i < count; i++) TN_PUSH(cx, statements, tn_view(cx, m->vars->at[i], m->cells.at[i], tn_int(cx, 0)));
    return tn_seq(cx, statements.at, statements.count);
}

static tn_node lower_suite(const host_builder *h, tn_node suite, bool returned);

static tn_node run_and_assign(const host_builder *h, const merge *m, tn_node suite) {
    tn_node body = lower_suite(h, suite, false);
    return TN_SEQ_OF(h->cx, body, assign(h->cx, m, tn_suite_results(suite)));
}

static tn_node lower_loop(const host_builder *h, const merge *m, tn_node loop) {
    tn_ctx *cx = h->cx;
    tn_node initial = tn_control_input(loop), suite = loop->at[TN_FIRST_SUITE], flag = tn_int(cx, m->sizes.count);
    tn_node starts = tn_store(cx, m->slots, tn_cast(cx, TN_I64, tn_load(cx, initial->at[0], NULL)), &flag);
    tn_node continues =
        tn_store(cx, m->slots, tn_cast(cx, TN_I64, tn_load(cx, tn_suite_results(suite)->at[0], NULL)), &flag);
    tn_node step = run_and_assign(h, m, suite), first = assign(cx, m, initial);
    tn_node body = TN_SEQ_OF(cx, expose(cx, m, m->carried), step, continues);
    return TN_SEQ_OF(cx, first, starts, tn_while(cx, tn_ne(cx, tn_load(cx, m->slots, &flag), tn_int(cx, 0)), body));
}

static tn_node lower_control(const host_builder *h, tn_node control) {
    tn_ctx *cx = h->cx;
    merge m = {.vars = tn_control_vars(control), .sizes = tn_control_size_sources(cx, control)};
    m.carried = control->kind == TN_REPEAT ? tn_control_input(control)->count : m.vars->count;
    m.slots = tn_tensor_var(cx, "sizes", tn_tensor_type(cx, TN_I64, TN_NODES_OF(tn_int(cx, m.sizes.count + 1))));
    tn_nodes statements = {0};
    TN_PUSH(cx, statements, tn_alloc_buffer(cx, m.slots, TN_LOCAL));
    for (int i = 0; i < m.vars->count; i++) {
        TN_PUSH(cx, m.cells, tn_tensor_var(cx, "cell", tn_tensor_type(cx, TN_U8, TN_NODES_OF(tn_int(cx, 0)))));
        TN_PUSH(cx, statements, tn_alloc_buffer(cx, m.cells.at[i], TN_CELL));
    }
    if (control->kind == TN_REPEAT) {
        TN_PUSH(cx, statements, lower_loop(h, &m, control));
    } else {
        tn_node then = run_and_assign(h, &m, control->at[TN_FIRST_SUITE]);
        TN_PUSH(cx, statements,
                tn_if(cx, tn_control_input(control), then, run_and_assign(h, &m, control->at[TN_FIRST_SUITE + 1])));
    }
    TN_PUSH(cx, statements, expose(cx, &m, m.vars->count));
    return tn_seq(cx, statements.at, statements.count);
}

static tn_node lower_suite(const host_builder *h, tn_node suite, bool returned) {
    tn_ctx *cx = h->cx;
    tn_node body = tn_suite_body(suite);
    tn_memory_plan plan = tn_plan_memory(cx, suite, returned);
    tn_nodes statements = {0};
    for (int region = 0, start = 0, end; region < plan.workspaces.count; region++, start = end + 1) {
        for (end = start; end < body->count && !tn_starts_region(body->at[end]); end++)
            if (body->at[end]->kind == TN_ASSERT) TN_PUSH(cx, statements, body->at[end]);
        if (plan.workspaces.at[region])
            TN_PUSH(cx, statements, tn_alloc_buffer(cx, plan.workspaces.at[region], TN_GLOBAL));
        for (int i = start; i < end; i++) {
            if (body->at[i]->kind != TN_BINDING) continue;
            TN_PUSH(cx, statements, define_tensor(h, &plan, tn_var_of(body->at[i])));
            TN_PUSH(cx, statements, invocation(h, body->at[i]));
        }
        if (end < body->count)
            TN_PUSH(cx, statements, tn_is_control(body->at[end]) ? lower_control(h, body->at[end]) : body->at[end]);
    }
    return tn_seq(cx, statements.at, statements.count);
}

tn_node tn_build_host(tn_ctx *cx, tn_node module) {
    tn_node main = tn_find_function(module, "main");
    host_builder h = {cx, tn_functions_by_name(cx, module), tn_func_results(main)};
    tn_nodes functions = {0};
    TN_EACH (func, *module)
        if (*func != main) TN_PUSH(cx, functions, tn_flatten_buffers(cx, *func));
    tn_node body = lower_suite(&h, tn_suite_of(cx, main), true);
    TN_PUSH(cx, functions, tn_tensor_func(cx, main->name, tn_func_params(main), tn_func_attrs(main), body));
    return tn_module(cx, functions.at, functions.count);
}
