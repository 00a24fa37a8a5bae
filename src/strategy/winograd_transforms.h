/* Winograd's F(m, 3) along one axis: m results of a 3-tap window from m + 2 products. Its polynomials are evaluated at
 * 0, at some pairs of points p and -p, and at infinity, and the transformed values come in that order. */
#pragma once

#include "ir/build.h"

enum { TN_WINOGRAD_TAPS = 3, TN_WINOGRAD_MAX_SPAN = 6 };

typedef struct {
    int results, span; /* m and m + 2 */
    int pair_count;
    double points[2];
} tn_winograd_form;

/* F(2, 3) and F(4, 3). */
extern const tn_winograd_form tn_winograd_forms[2];

/* From `span` elements of the data to as many transformed ones. */
void tn_winograd_data(tn_ctx *cx, const tn_winograd_form *form, const tn_node *data, tn_node *transformed);
/* From `span` products to the `results`. */
void tn_winograd_results(tn_ctx *cx, const tn_winograd_form *form, const tn_node *products, tn_node *results);
/* A flat float64 CONSTANT of `span` rows: each tap's share in that transformed weight. */
tn_node tn_winograd_tap_shares(tn_ctx *cx, const tn_winograd_form *form);
