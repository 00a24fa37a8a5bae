/* Elementwise operators, against libm in double precision and values worked out by hand. */
#include "support/graph_case.h"

#include <math.h>

static double logistic(double x) { return 1 / (1 + exp(-x)); }
static double soft_plus(double x) { return x > 50 ? x : log1p(exp(x)); }
static double unit_clamp(double x) { return x < 0 ? 0 : x > 1 ? 1 : x; }

static double relu(double x) { return x < 0 ? 0 : x; }
static double silu(double x) { return x * logistic(x); }
static double mish(double x) { return x * tanh(soft_plus(x)); }
static double gelu(double x) { return x * erfc(-x / sqrt(2)) / 2; }
static double gelu_tanh(double x) { return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2; }
static double hardswish(double x) { return x * unit_clamp(x / 6 + 0.5); }
static double hardsigmoid(double x) { return unit_clamp(0.2 * x + 0.5); }
static double softsign(double x) { return x / (1 + fabs(x)); }
static double leaky(double x) { return x < 0 ? 0.01 * x : x; }
static double elu(double x) { return x < 0 ? expm1(x) : x; }
static double selu(double x) { return 1.0507009873554805 * (x < 0 ? 1.6732632423543772 * expm1(x) : x); }
static double sign(double x) { return isnan(x) ? x : (x > 0) - (x < 0); }
static double rsqrt_of(double x) { return 1 / sqrt(x); }

static const char *const samples =
    "[-inf, -1e30, -200, -89, -20, -3, -2.5, -1, -0.5, -1e-5, -0.0, 0, 1e-20, 1e-5, 0.5, "
    "0.999, 1, 1.001, 1.5, 2.5, 7, 20, 89, 200, 1e10, 1e30, inf, nan]";

static tn_node mapped(graph_case *t, tn_node x, double (*function)(double)) {
    tn_nodes results = {0};
    for (int i = 0; i < tn_static_count(x->type); i++)
        TN_PUSH(t->cx, results, tn_number(t->cx, x->dtype, function(element_of(x, i))));
    return tn_tensor_of(t->cx, x->type, results.at);
}

static void functions_match_libm(graph_case *t) {
    /* Below `floor` the error is absolute: a GELU's left tail cancels, and denormals have few digits. */
    static const struct {
        const char *name;
        double (*function)(double);
        double floor;
    } cases[] = {
        {"abs", fabs, 0},
        {"sign", sign, 0},
        {"ceil", ceil, 0},
        {"floor", floor, 0},
        {"round", nearbyint, 0},
        {"trunc", trunc, 0},
        {"exp", exp, 0},
        {"log", log, 0},
        {"sqrt", sqrt, 0},
        {"rsqrt", rsqrt_of, 0},
        {"erf", erf, 0},
        {"sin", sin, 0},
        {"cos", cos, 0},
        {"tan", tan, 0},
        {"sinh", sinh, 0},
        {"cosh", cosh, 0},
        {"tanh", tanh, 0},
        {"asinh", asinh, 0},
        {"acosh", acosh, 0},
        {"atanh", atanh, 0},
        {"sigmoid", logistic, 1e-30},
        {"nn.relu", relu, 0},
        {"nn.silu", silu, 1e-30},
        {"nn.mish", mish, 1e-30},
        {"nn.gelu", gelu, 0.1},
        {"nn.gelu_tanh", gelu_tanh, 1e-3},
        {"nn.softplus", soft_plus, 1e-30},
        {"nn.softsign", softsign, 0},
        {"nn.hardswish", hardswish, 0},
        {"nn.hardsigmoid", hardsigmoid, 0.1},
        {"nn.leakyrelu", leaky, 0},
        {"nn.elu", elu, 0},
        {"nn.celu", elu, 0},
        {"nn.selu", selu, 0},
    };
    tn_node data = F32(samples), x = IN(data);
    for (int i = 0; i < TN_COUNT(cases); i++) {
        t->cx->where = cases[i].name;
        tn_node found = run_module(t, module_of(t, LIST(tn_emit(&t->graph, tn_find_op(cases[i].name), &x, 1))))->at[0];
        assert_tensor_near(t, found, mapped(t, data, cases[i].function), 1e-6, cases[i].floor);
    }
}

static void classification(graph_case *t) {
    tn_node x = IN(F32("[-inf, 1, nan]"));
    EXPECT(EMIT(isnan, x), BOOLS("[0, 0, 1]"));
    EXPECT(EMIT(isinf, x), BOOLS("[1, 0, 0]"));
    EXPECT(EMIT(logical_not, EMIT(isfinite, x)), BOOLS("[1, 0, 1]"));
    EXPECT(EMIT(astype, IN(F32("[-1.9, 2.9]")), STR("int64")), I64("[-1, 2]"));
}

static void broadcasting(graph_case *t) {
    tn_node column = IN(F32("[[10], [20]]")), row = IN(F32("[1, 2, 3]"));
    EXPECT(EMIT(subtract, column, row), F32("[[9, 8, 7], [19, 18, 17]]"));
    EXPECT(EMIT(where, IN(BOOLS("[[[1]], [[0]]]")), column, row),
           F32("[[[10, 10, 10], [20, 20, 20]], [[1, 2, 3], [1, 2, 3]]]"));
    EXPECT(EMIT(add, IN(F32("[]")), IN(F32("[1]"))), F32("[]"));
    EXPECT_ERROR("cannot be broadcast together", add, row, IN(F32("[1, 2]")));
    EXPECT_ERROR("must have one type, but are float32 and int64", add, IN(F32("[1]")), IN(I64("[1]")));
    EXPECT_ERROR("'x' of exp must hold floats, but holds int64", exp, IN(I64("[1]")));
}

static void division_rounds_as_named(graph_case *t) {
    tn_node a = IN(I64("[7, -7, 7, -7]")), b = IN(I64("[2, 2, -2, -2]"));
    EXPECT(EMIT(divide, a, b), I64("[3, -3, -3, 3]"));
    EXPECT(EMIT(mod, a, b), I64("[1, -1, 1, -1]"));
    EXPECT(EMIT(floor_divide, a, b), I64("[3, -4, -4, 3]"));
    EXPECT(EMIT(floor_mod, a, b), I64("[1, 1, -1, -1]"));
    EXPECT(EMIT(floor_mod, IN(F32("[7.5, -7.5, 7.5, -4]")), IN(F32("[2, 2, -2, 2]"))), F32("[1.5, 0.5, -0.5, 0]"));
}

static void integers_are_exact(graph_case *t) {
    EXPECT(EMIT(add, IN(I64("[9007199254740993]")), IN(I64("[2]"))), I64("[9007199254740995]"));
    EXPECT(EMIT(power, IN(I64("[3, -2, 0, 0, -1, -1, 5, 1]")), IN(I64("[39, 3, 0, 64, 101, -2, -1, -7]"))),
           I64("[4052555153018976267, -8, 1, 0, -1, 1, 0, 1]"));
    EXPECT(EMIT(left_shift, IN(I64("[3, 3, 3]")), IN(I64("[2, 64, -1]"))), I64("[12, 0, 0]"));
    EXPECT(EMIT(right_shift, IN(I64("[-9, -9, 9]")), IN(I64("[1, 64, 64]"))), I64("[-5, -1, 0]"));
    EXPECT(EMIT(bitwise_xor, IN(I64("[12]")), EMIT(bitwise_not, IN(I64("[10]")))), I64("[-7]"));
    EXPECT(EMIT(abs, IN(I64("[-3, 4]"))), I64("[3, 4]"));
    EXPECT(EMIT(sign, IN(parse_tensor(t->cx, TN_U8, "[0, 200]"))), parse_tensor(t->cx, TN_U8, "[0, 1]"));
}

static void comparisons_and_nan(graph_case *t) {
    tn_node x = IN(F32("[1, 2, 3, nan]")), two = IN(F32("2"));
    EXPECT(EMIT(greater, x, two), BOOLS("[0, 0, 1, 0]"));
    EXPECT(EMIT(greater_equal, x, two), BOOLS("[0, 1, 1, 0]"));
    EXPECT(EMIT(less_equal, x, two), BOOLS("[1, 1, 0, 0]"));
    EXPECT(EMIT(not_equal, x, two), BOOLS("[1, 0, 1, 1]"));
    EXPECT(EMIT(minimum, two, x), F32("[1, 2, 2, nan]"));
    EXPECT(EMIT(clip, x, two), F32("[2, 2, 3, nan]"));
    EXPECT(EMIT(clip, x, two, F32("1.5")), F32("[1.5, 1.5, 1.5, nan]"));
}

static void slopes_lie_along_their_axis(graph_case *t) {
    tn_node x = IN(F32("[[-1, -2], [-3, 4]]")), slopes = IN(F32("[2, 3]"));
    EXPECT(EMIT(prelu, x, slopes, INT(0)), F32("[[-2, -4], [-9, 4]]"));
    EXPECT(EMIT(prelu, x, slopes, INT(-1)), F32("[[-2, -6], [-6, 4]]"));
    EXPECT(EMIT(prelu, x, F32("[[2], [3]]")), F32("[[-2, -4], [-9, 4]]"));
}

static void small_powers_avoid_pow(graph_case *t) {
    static const double exponents[] = {0, 2, 3, 4, -1, -2, 0.5, -0.5};
    tn_node data = F32(samples), x = IN(data);
    for (int i = 0; i < TN_COUNT(exponents); i++) {
        tn_node y = EMIT(power, x, tn_number_like(t->cx, x, exponents[i])), call = tn_definition(&t->graph, y);
        tn_node index = tn_index_var(t->cx, "i", tn_dim(x, 0));
        tn_nodes functions = tn_collect(t->cx, tn_op_power.element(t->cx, call, &index), TN_MATH), expected = {0};
        TN_EACH (function, functions) assert_int_not_equal((*function)->imm.i, TN_MATH_POW);
        for (int k = 0; k < tn_static_count(data->type); k++)
            TN_PUSH(t->cx, expected, tn_number(t->cx, TN_F32, pow(element_of(data, k), exponents[i])));
        EXPECT(y, tn_tensor_of(t->cx, data->type, expected.at));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_EVERY_MODE(functions_match_libm),
        IN_EVERY_MODE(classification),
        IN_EVERY_MODE(broadcasting),
        IN_EVERY_MODE(division_rounds_as_named),
        IN_EVERY_MODE(integers_are_exact),
        IN_EVERY_MODE(comparisons_and_nan),
        IN_EVERY_MODE(slopes_lie_along_their_axis),
        IN_STATIC_MODE(small_powers_avoid_pow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
