/* On a mismatch the graph is cut after a binding, returning every value that the rest would read. The whole graph
 * differs and the empty one does not, so bisection finds a binding whose operands agree and whose value does not. */
#include "driver/judge.h"

#include <inttypes.h>
#include <math.h>

#include "driver/script_model.h"
#include "driver/tensors.h"
#include "interp/interp.h"
#include "ir/walk.h"

static const double bound = 1e-4;

typedef struct {
    bool agree;
    const char *detail;
} comparison;

static bool same_special(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

static comparison compare_floats(tn_ctx *cx, tn_dtype type, const void *found, const void *expected, int64_t count,
                                 double tolerance) {
    long double difference = 0, norm = 0; /* squares of doubles overflow doubles */
    for (int64_t i = 0; i < count; i++) {
        long double a = tn_scalar_read(type, found, i).f, b = tn_scalar_read(type, expected, i).f;
        if (isfinite(a) && isfinite(b)) {
            difference += (a - b) * (a - b);
            norm += b * b;
        } else if (!same_special((double)a, (double)b)) {
            return (comparison){false, tn_format(cx, "element %" PRId64 " is %Lg, expected %Lg", i, a, b)};
        }
    }
    double error = difference == 0 ? 0 : (double)sqrtl(difference / norm);
    bool agree = error <= tolerance;
    return (comparison){
        agree, tn_format(cx, agree ? "relative L2 error %.1e" : "relative L2 error %.1e, over %.0e", error, tolerance)};
}

static comparison compare_integers(tn_ctx *cx, tn_dtype type, const void *found, const void *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t a = tn_scalar_read(type, found, i).i, b = tn_scalar_read(type, expected, i).i;
        if (a != b)
            return (comparison){false, tn_format(cx, "element %" PRId64 " is %" PRId64 ", expected %" PRId64, i, a, b)};
    }
    return (comparison){true, "exact"};
}

static comparison compare(tn_ctx *cx, const tenon_tensor *found, tn_node expected) {
    bool same_type = tn_dtype_equal(tn_dtype_of(found), expected->dtype) && found->ndim == tn_rank(expected);
    for (int axis = 0; same_type && axis < found->ndim; axis++)
        same_type = tn_is_int(tn_dim(expected, axis), found->shape[axis]);
    if (!same_type) return (comparison){false, "the interpreter gives another shape or type"};
    int64_t count = tn_tensor_count(found);
    return tn_is_float(expected->dtype)
               ? compare_floats(cx, expected->dtype, found->data, expected->imm.p, count, bound)
               : compare_integers(cx, expected->dtype, found->data, expected->imm.p, count);
}

static tn_node as_constant(tn_ctx *cx, const tenon_tensor *tensor) {
    tn_node *extents = TN_NEW(cx, tn_node, tensor->ndim);
    for (int axis = 0; axis < tensor->ndim; axis++) extents[axis] = tn_int(cx, tensor->shape[axis]);
    return tn_constant(cx, tn_tensor_type(cx, tn_dtype_of(tensor), extents, tensor->ndim),
                       tn_dense_copy(cx, tensor).data);
}

typedef struct {
    tn_ctx *cx;
    tn_node module, main;
    const tn_target *target;
    const tenon_tensor *inputs;
    tn_nodes constants; /* the inputs again, for the interpreter */
    tn_map expected;    /* each variable of the graph -> the interpreter's value */
} trial;

/* The module with only the first `length` statements of main, which returns `results`. */
static tn_node cut_module(const trial *t, int length, tn_nodes results) {
    return tn_with_main_body(t->cx, t->module, tn_list(t->cx, tn_func_body(t->main)->at, length), results);
}

/* The tensors that some statements of a graph define. A branch or a loop counts as one node. */
static tn_nodes defined_by(tn_ctx *cx, const tn_node *statements, int count) {
    tn_nodes vars = {0};
    for (int i = 0; i < count; i++) {
        if (statements[i]->kind == TN_BINDING) TN_PUSH(cx, vars, tn_var_of(statements[i]));
        if (tn_is_control(statements[i]))
            TN_EACH (var, *tn_control_vars(statements[i])) TN_PUSH(cx, vars, *var);
    }
    return vars;
}

static void interpret_every_binding(trial *t) {
    tn_node body = tn_func_body(t->main);
    tn_nodes vars = defined_by(t->cx, body->at, body->count);
    tn_node values = tn_interpret(t->cx, cut_module(t, body->count, vars), "main", t->constants.at, t->constants.count);
    for (int i = 0; i < vars.count; i++) tn_map_put(t->cx, &t->expected, vars.at[i], values->at[i]);
}

/* The variables that the first `length` statements define and that the rest of main reads. */
static tn_nodes live_across(const trial *t, int length) {
    tn_ctx *cx = t->cx;
    tn_node body = tn_func_body(t->main);
    tn_node rest = TN_LIST_OF(cx, tn_list(cx, body->at + length, body->count - length), tn_func_results(t->main));
    tn_nodes defined = defined_by(cx, body->at, length), read = tn_collect(cx, rest, TN_VAR), live = {0};
    TN_EACH (var, defined)
        if (tn_position(read.at, read.count, *var) >= 0) TN_PUSH(cx, live, *var);
    return live;
}

static comparison compare_cut(const trial *t, int length) {
    tn_nodes live = live_across(t, length);
    comparison result = {true, "nothing to compare"};
    if (!live.count) return result;
    tenon_model *model = tn_load_module(t->cx, cut_module(t, length, live), t->target);
    const tenon_tensor *outputs = tn_run_model(t->cx, model, t->inputs, t->constants.count);
    for (int i = 0; result.agree && i < live.count; i++)
        result = compare(t->cx, &outputs[i], tn_map_get(&t->expected, live.at[i]));
    return result;
}

static const char *name_first_difference(trial *t, comparison whole) {
    interpret_every_binding(t);
    tn_node body = tn_func_body(t->main);
    int good = 0, bad = body->count;
    comparison first = whole;
    while (bad - good > 1) {
        int middle = good + (bad - good) / 2;
        comparison result = compare_cut(t, middle);
        *(result.agree ? &good : &bad) = middle;
        if (!result.agree) first = result;
    }
    tn_node culprit = body->at[bad - 1];
    tn_nodes vars = defined_by(t->cx, &culprit, 1);
    const char *name = culprit->name ? culprit->name : vars.count ? vars.at[0]->name : "main";
    return tn_format(t->cx, "the first node that differs is '%s': %s\n", name, first.detail);
}

/* Rounding may change any integer, and any size that depends on data. Only a NaN or an infinity is a mismatch. */
static comparison cost_of(tn_ctx *cx, const tenon_tensor *found, const tenon_tensor *exact) {
    tn_dtype type = tn_dtype_of(found);
    int64_t count = tn_tensor_count(found), changed = 0;
    for (int axis = 0; axis < found->ndim; axis++)
        if (found->shape[axis] != exact->shape[axis]) return (comparison){true, "another shape"};
    if (tn_is_float(type)) return compare_floats(cx, type, found->data, exact->data, count, INFINITY);
    for (int64_t i = 0; i < count; i++)
        changed += tn_scalar_read(type, found->data, i).i != tn_scalar_read(type, exact->data, i).i;
    return (comparison){true, tn_format(cx, "%" PRId64 " of %" PRId64 " elements change", changed, count)};
}

static bool report_cost(const trial *t, const tenon_tensor *outputs, const tenon_model_info *info, tn_text *report) {
    tn_ctx *cx = t->cx;
    tn_target exact_target = *t->target;
    exact_target.precision = TN_PRECISION_F32;
    const tenon_tensor *exact =
        tn_run_model(cx, tn_load_module(cx, t->module, &exact_target), t->inputs, info->input_count);
    bool agree = true;
    for (int i = 0; i < info->output_count; i++) {
        comparison cost = cost_of(cx, &outputs[i], &exact[i]);
        tn_append(cx, report, "output '%s' against f32: %s\n", info->outputs[i].name, cost.detail);
        agree = agree && cost.agree;
    }
    return agree;
}

tn_verdict tn_judge(tn_ctx *cx, tn_node module, const tn_target *target, tenon_model *model, const tenon_tensor *inputs,
                    int input_count) {
    /* Compiled code goes first, because it checks the inputs. */
    const tenon_tensor *outputs = tn_run_model(cx, model, inputs, input_count);
    trial t = {
        .cx = cx, .module = module, .main = tn_find_function(module, "main"), .target = target, .inputs = inputs};
    const tenon_model_info *info = tenon_info(model);
    tn_text report = {0};
    if (info->size_count) tn_append(cx, &report, "at %s\n", tn_describe_sizes(cx, info, inputs));
    if (target->precision != TN_PRECISION_F32) {
        bool agree = report_cost(&t, outputs, info, &report);
        return (tn_verdict){agree, tn_text_chars(&report)};
    }
    for (int i = 0; i < input_count; i++) TN_PUSH(cx, t.constants, as_constant(cx, &inputs[i]));
    tn_node expected = tn_interpret(cx, module, "main", t.constants.at, input_count);
    TN_ASSERT(cx, expected->count == info->output_count);
    comparison whole = {.agree = true};
    for (int i = 0; i < info->output_count; i++) {
        comparison result = compare(cx, &outputs[i], expected->at[i]);
        tn_append(cx, &report, "output '%s' %s: %s\n", info->outputs[i].name, result.agree ? "agrees" : "differs",
                  result.detail);
        if (whole.agree) whole = result;
    }
    if (!whole.agree && tn_func_body(t.main)->count) tn_append(cx, &report, "%s", name_first_difference(&t, whole));
    return (tn_verdict){whole.agree, tn_text_chars(&report)};
}
