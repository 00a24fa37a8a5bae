/* Gives each call a scheduled kernel. Where that wants a constant packed, the packing becomes a call of its own,
 * which depends on constants alone and so can be run when compiling. */
#include "base/text.h"
#include "graph/functions.h"
#include "graph/plan.h"
#include "strategy/strategy.h"

static bool is_constant(const tn_map *constants, tn_node arg) {
    return arg->kind == TN_CONSTANT || tn_map_get(constants, arg);
}

tn_map tn_constant_bindings(tn_ctx *cx, tn_node func) {
    tn_map constants = {0}, results = {0};
    TN_EACH (result, *tn_func_results(func)) tn_map_put(cx, &results, *result, *result);
    tn_nodes statements = tn_all_statements(cx, tn_func_body(func));
    TN_EACH (binding, statements) {
        if ((*binding)->kind != TN_BINDING) continue;
        tn_node var = tn_var_of(*binding), call = tn_value_of(*binding);
        bool constant = tn_static_count(var->type) >= 0 && !tn_map_get(&results, var);
        for (int i = 1; i < call->count; i++) constant = constant && is_constant(&constants, call->at[i]);
        if (constant) tn_map_put(cx, &constants, var, *binding);
    }
    return constants;
}

typedef struct {
    tn_ctx *cx;
    const tn_target *target;
    tn_map unscheduled, constants;
    tn_map plans; /* a callee's name and which of its arguments are constant -> its tn_plan */

    tn_function_set functions;
} scheduler;

static const tn_plan *plan_for(scheduler *s, tn_node binding) {
    tn_ctx *cx = s->cx;
    tn_node call = tn_value_of(binding);
    bool runs_once = tn_map_get(&s->constants, tn_var_of(binding)), *constant = TN_NEW(cx, bool, (size_t)call->count);
    tn_nodes key = {0};
    TN_PUSH(cx, key, tn_callee(call));
    for (int i = 1; i < call->count; i++) {
        constant[i - 1] = !runs_once && is_constant(&s->constants, call->at[i]);
        TN_PUSH(cx, key, tn_bool(cx, constant[i - 1]));
    }
    tn_plan *plan = tn_map_get(&s->plans, tn_list(cx, key.at, key.count));
    if (plan) return plan;
    plan = TN_NEW(cx, tn_plan, 1);
    *plan = tn_schedule(cx, tn_map_get(&s->unscheduled, tn_callee(call)->name), constant, s->target);
    plan->func = tn_add_function(cx, &s->functions, plan->func, plan->func->name);
    TN_EACH (operand, plan->operands)
        if (operand->packer)
            operand->packer = tn_add_function(cx, &s->functions, operand->packer, operand->packer->name);
    tn_map_put(cx, &s->plans, tn_list(cx, key.at, key.count), plan);
    return plan;
}

/* `known` maps a packer and its arguments to the variable that holds the result. */
static tn_node argument_for(tn_ctx *cx, tn_nodes *body, tn_map *known, tn_node binding, const tn_operand *operand) {
    tn_nodes sources = {0};
    TN_EACH (position, operand->sources) TN_PUSH(cx, sources, tn_value_of(binding)->at[*position + 1]);
    if (!operand->packer) return sources.at[0];
    tn_node key = TN_LIST_OF(cx, operand->packer, tn_list(cx, sources.at, sources.count));
    tn_node packed = tn_map_get(known, key), params = tn_func_params(operand->packer);
    if (packed) return packed;
    packed = tn_tensor_var(cx, "packed", params->at[params->count - 1]->type);
    tn_bind_kernel_call(cx, body, packed, operand->packer, sources, binding->name);
    tn_map_put(cx, known, key, packed);
    return packed;
}

static tn_node schedule_suite(void *state, tn_node suite) {
    scheduler *s = state;
    tn_ctx *cx = s->cx;
    tn_nodes body = {0};
    tn_map packed = {0};
    TN_EACH (statement, *tn_suite_body(suite)) {
        if ((*statement)->kind != TN_BINDING) {
            TN_PUSH(cx, body,
                    tn_is_control(*statement) ? tn_map_suites(cx, *statement, schedule_suite, s) : *statement);
            continue;
        }
        const tn_plan *plan = plan_for(s, *statement);
        tn_nodes args = {0};
        TN_EACH (operand, plan->operands) TN_PUSH(cx, args, argument_for(cx, &body, &packed, *statement, operand));
        tn_bind_kernel_call(cx, &body, tn_var_of(*statement), plan->func, args, (*statement)->name);
    }
    return tn_suite(cx, tn_list(cx, body.at, body.count), tn_suite_results(suite));
}

tn_node tn_schedule_kernels(tn_ctx *cx, tn_node module, const tn_target *target) {
    tn_node main = tn_find_function(module, "main");
    scheduler s = {cx, target, tn_functions_by_name(cx, module), .constants = tn_constant_bindings(cx, main)};
    tn_node suite = schedule_suite(&s, tn_suite_of(cx, main));
    return tn_finish_module(cx, s.functions.all, main, suite);
}
