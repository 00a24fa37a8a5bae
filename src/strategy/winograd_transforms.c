#include "strategy/winograd_transforms.h"

#include <math.h>

/* Points whose product is 1 round several times less than the usual 1 and 2. */
const tn_winograd_form tn_winograd_forms[] = {{2, 4, 1, {1}}, {4, 6, 2, {M_SQRT1_2, M_SQRT2}}};

/* The product of y - p^2 over the pairs other than `skipped`, from its constant term up. */
typedef struct {
    double at[3];
    int count;
} polynomial;

static polynomial vanishing_at_pairs(const tn_winograd_form *form, int skipped) {
    polynomial q = {{1}, 1};
    for (int pair = 0; pair < form->pair_count; pair++) {
        if (pair == skipped) continue;
        double root = form->points[pair] * form->points[pair];
        for (int j = q.count++; j >= 0; j--) q.at[j] = (j ? q.at[j - 1] : 0) - root * q.at[j];
    }
    return q;
}

static tn_node add_scaled(tn_ctx *cx, tn_node sum, double factor, tn_node value) {
    tn_node scale = tn_number(cx, value->dtype, factor);
    if (!sum) return tn_mul(cx, value, scale);
    if (fabs(scale->imm.f) == 1) return tn_binary(cx, factor > 0 ? TN_ADD : TN_SUB, sum, value);
    return TN_MATH_OF(cx, FMA, value, scale, sum);
}

/* Every second element, weighted by the coefficients. */
static tn_node weigh(tn_ctx *cx, polynomial q, const tn_node *elements) {
    tn_node sum = NULL;
    for (ptrdiff_t j = q.count - 1; j >= 0; j--) sum = add_scaled(cx, sum, q.at[j], elements[2 * j]);
    return sum;
}

void tn_winograd_data(tn_ctx *cx, const tn_winograd_form *form, const tn_node *data, tn_node *transformed) {
    *transformed++ = weigh(cx, vanishing_at_pairs(form, -1), data);
    for (int pair = 0; pair < form->pair_count; pair++) {
        polynomial others = vanishing_at_pairs(form, pair);
        tn_node even = weigh(cx, others, data + 2), odd = weigh(cx, others, data + 1);
        *transformed++ = add_scaled(cx, even, form->points[pair], odd);
        *transformed++ = add_scaled(cx, even, -form->points[pair], odd);
    }
    *transformed = weigh(cx, vanishing_at_pairs(form, -1), data + 1);
}

void tn_winograd_results(tn_ctx *cx, const tn_winograd_form *form, const tn_node *products, tn_node *results) {
    for (int k = 0; k < form->results; k++) {
        results[k] = k == 0 ? products[0] : k == form->results - 1 ? products[form->span - 1] : NULL;
        for (ptrdiff_t pair = 0; pair < form->pair_count; pair++) {
            tn_node both = tn_binary(cx, k % 2 ? TN_SUB : TN_ADD, products[2 * pair + 1], products[2 * pair + 2]);
            results[k] = add_scaled(cx, results[k], pow(form->points[pair], k), both);
        }
    }
}

tn_node tn_winograd_tap_shares(tn_ctx *cx, const tn_winograd_form *form) {
    double (*shares)[TN_WINOGRAD_TAPS] = tn_alloc(cx, &cx->arena, (size_t)form->span, sizeof *shares);
    shares[0][0] = 1 / vanishing_at_pairs(form, -1).at[0];
    shares[form->span - 1][TN_WINOGRAD_TAPS - 1] = 1;
    for (int row = 1; row < form->span - 1; row++) {
        int pair = (row - 1) / 2;
        polynomial others = vanishing_at_pairs(form, pair);
        double point = row % 2 ? form->points[pair] : -form->points[pair], slope = 0;
        for (int j = 0; j < others.count; j++) slope += 2 * others.at[j] * pow(point, 2 * j + 2);
        for (int tap = 0; tap < TN_WINOGRAD_TAPS; tap++) shares[row][tap] = pow(point, tap) / slope;
    }
    tn_node count = tn_int(cx, (int64_t)form->span * TN_WINOGRAD_TAPS);
    return tn_constant(cx, tn_tensor_type(cx, TN_F64, &count, 1), shares);
}
