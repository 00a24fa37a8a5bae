#include "graph/simplify_pattern.h"

#include <float.h>
#include <math.h>

enum { MAX_PRODUCT_CALLS = 8 }; /* so that a long chain of multiplications is not walked again from each link */

typedef struct {
    tn_node base;
    double exponent;
} factor;

typedef struct {
    double coefficient;
    factor at[TN_MAX_PARTS];
    int count, calls;
} product;

/* Allows for a few roundings: an exporter may divide by a rounded root, or round a product of constants. */
static bool is_near(tn_dtype type, double found, double wanted) {
    return fabs(found - wanted) <= fabs(wanted) * 2 * (type.bits == 64 ? DBL_EPSILON : FLT_EPSILON);
}

static bool is_number(tn_ctx *cx, tn_node value, double *number) {
    tn_node literal = value->kind == TN_INT ? value : tn_literal_of(cx, value);
    if (literal) *number = tn_cast(cx, TN_F64, literal)->imm.f;
    return literal;
}

/* Whether `call` raises its first operand to a constant power. */
static bool is_power(tn_ctx *cx, tn_node call, double *exponent) {
    static const struct {
        const tn_op *op;
        double exponent;
    } powers[] = {{&tn_op_square, 2}, {&tn_op_reciprocal, -1}, {&tn_op_sqrt, 0.5}, {&tn_op_rsqrt, -0.5}};
    for (int i = 0; i < TN_COUNT(powers); i++) {
        *exponent = powers[i].exponent;
        if (tn_op_of(call) == powers[i].op) return true;
    }
    return tn_op_of(call) == &tn_op_power && is_number(cx, call->at[1], exponent);
}

static bool is_whole(double number) { return number == floor(number); }

/* Powers merge only where that holds for negative numbers and zero too. */
static bool add_factor(product *p, tn_node base, double exponent) {
    TN_EACH (known, *p) {
        if (known->base != base) continue;
        bool merges = is_whole(exponent) && is_whole(known->exponent) && exponent * known->exponent > 0;
        known->exponent += exponent;
        return merges;
    }
    if (p->count == TN_MAX_PARTS) return false;
    p->at[p->count++] = (factor){base, exponent};
    return true;
}

static bool multiply_by(const tn_graph_rewriter *rewriter, product *p, tn_node value, double exponent);

static bool is_product(tn_ctx *cx, tn_node call, double outer_exponent) {
    double exponent;
    if (!call || !is_whole(outer_exponent)) return false;
    if (tn_op_of(call) == &tn_op_multiply || tn_op_of(call) == &tn_op_divide) return true;
    return is_power(cx, call, &exponent) && (is_whole(exponent) || fabs(outer_exponent) == 1);
}

static bool multiply_by_operands(const tn_graph_rewriter *rewriter, product *p, tn_node call, double exponent) {
    double inner;
    if (++p->calls > MAX_PRODUCT_CALLS) return false;
    if (is_power(rewriter->graph.cx, call, &inner)) return multiply_by(rewriter, p, call->at[0], exponent * inner);
    return multiply_by(rewriter, p, call->at[0], exponent) &&
           multiply_by(rewriter, p, call->at[1], tn_op_of(call) == &tn_op_divide ? -exponent : exponent);
}

static bool multiply_by(const tn_graph_rewriter *rewriter, product *p, tn_node value, double exponent) {
    double number;
    if (is_number(rewriter->graph.cx, value, &number)) {
        p->coefficient *= pow(number, exponent);
        return true;
    }
    tn_node call = tn_sole_definition(rewriter, value);
    if (is_product(rewriter->graph.cx, call, exponent)) return multiply_by_operands(rewriter, p, call, exponent);
    return add_factor(p, value, exponent);
}

static bool match_value(const tn_graph_rewriter *rewriter, const tn_pattern *pattern, tn_node value,
                        tn_captures *captures) {
    double number;
    if (!value) return false;
    if (pattern->kind == TN_PATTERN_NUMBER)
        return is_number(rewriter->graph.cx, value, &number) && is_near(value->dtype, number, pattern->number);
    if (pattern->kind == TN_PATTERN_CAPTURE) {
        if (!captures->at[pattern->slot]) captures->at[pattern->slot] = value;
        return captures->at[pattern->slot] == value;
    }
    tn_node call = tn_sole_definition(rewriter, value);
    return call && tn_match(rewriter, pattern, call, captures);
}

/* Gives each of `parts` one of the factors that are not yet in the set `taken`, until none is left. */
static bool match_factors(const tn_graph_rewriter *rewriter, const tn_pattern *const *parts, int count,
                          const product *p, unsigned taken, tn_captures *captures) {
    if (!count || !*parts) return taken == (1U << p->count) - 1;
    bool is_raised = (*parts)->kind == TN_PATTERN_POWER;
    for (int i = 0; i < p->count; i++) {
        tn_captures trial = *captures;
        if (taken >> i & 1 || p->at[i].exponent != (is_raised ? (*parts)->number : 1)) continue;
        if (!match_value(rewriter, is_raised ? (*parts)->parts[0] : *parts, p->at[i].base, &trial)) continue;
        if (!match_factors(rewriter, parts + 1, count - 1, p, taken | 1U << i, &trial)) continue;
        *captures = trial;
        return true;
    }
    return false;
}

static bool match_arguments(const tn_graph_rewriter *rewriter, const tn_pattern *pattern, const tn_node *args,
                            tn_captures *captures) {
    tn_captures trial = *captures;
    for (int i = 0; i < TN_MAX_PARTS && pattern->parts[i]; i++)
        if (!match_value(rewriter, pattern->parts[i], args[i], &trial)) return false;
    *captures = trial;
    return true;
}

bool tn_match(const tn_graph_rewriter *rewriter, const tn_pattern *pattern, tn_node call, tn_captures *captures) {
    if (pattern->kind == TN_PATTERN_PRODUCT) {
        product p = {.coefficient = 1};
        return tn_is_float(call->dtype) && is_product(rewriter->graph.cx, call, 1) &&
               multiply_by_operands(rewriter, &p, call, 1) && is_near(call->dtype, p.coefficient, pattern->number) &&
               match_factors(rewriter, pattern->parts, TN_MAX_PARTS, &p, 0, captures);
    }
    if (tn_op_of(call) != pattern->op) return false;
    if (match_arguments(rewriter, pattern, call->at, captures)) return true;
    return pattern->op == &tn_op_add &&
           match_arguments(rewriter, pattern, (tn_node[]){call->at[1], call->at[0]}, captures);
}
