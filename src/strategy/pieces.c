/* Cuts a nest where a condition on one of its axes changes, so that pads and concatenations become plain copies.
 *
 *     for i in n + m: y[i] = a[i] if i < n else b[i - n]   →   for i in n: y[i] = a[i];  for i in m: y[i + n] = b[i]
 */
#include "strategy/nest.h"

/* Below this many points, masks cost less than further loops would. */
enum { WORTH_CUTTING = 2048, MAX_PIECES = 128 };

typedef struct {
    tn_node test, axis;
    tn_node at;       /* the first value of the axis on the far side */
    bool holds_first; /* whether the test holds before that */
} cut;

static bool find_cut(tn_ctx *cx, tn_nodes axes, tn_node test, cut *found) {
    if (test->kind == TN_AND || test->kind == TN_OR || test->kind == TN_NOT) {
        TN_EACH (part, *test)
            if (find_cut(cx, axes, *part, found)) return true;
        return false;
    }
    if ((test->kind != TN_LT && test->kind != TN_LE) || !tn_dtype_equal(test->at[0]->dtype, TN_I64)) return false;
    tn_nodes used = tn_axes_in(cx, axes, test, true);
    if (used.count != 1 || tn_collect(cx, test, TN_LOAD).count) return false;
    tn_node axis = used.at[0], zero = tn_int(cx, 0), one = tn_int(cx, 1);
    tn_node margin = tn_add(cx, tn_sub(cx, test->at[1], test->at[0]), test->kind == TN_LE ? one : zero);
    tn_node stride = tn_stride(cx, margin, axis), start = tn_replace(cx, margin, axis, zero);
    if (stride != one && stride != tn_int(cx, -1)) return false;
    tn_node at = tn_min(cx, tn_max(cx, stride == one ? tn_sub(cx, one, start) : start, zero), axis->extent);
    *found = (cut){test, axis, tn_simplify(cx, at), stride != one};
    return true;
}

static tn_nest piece_of(tn_ctx *cx, tn_nest nest, cut c, bool first) {
    tn_node axis = tn_index_var(cx, c.axis->name, first ? c.at : tn_simplify(cx, tn_sub(cx, c.axis->extent, c.at)));
    tn_node position = first ? axis : tn_add(cx, axis, c.at);
    tn_node value = tn_replace(cx, nest.value, c.test, tn_bool(cx, first == c.holds_first));
    tn_nest piece = {.buffer = nest.buffer, .index = tn_simplify(cx, tn_replace(cx, nest.index, c.axis, position))};
    piece.value = tn_simplify(cx, tn_replace(cx, value, c.axis, position));
    TN_EACH (each, nest.axes) TN_PUSH(cx, piece.axes, *each == c.axis ? axis : *each);
    return piece;
}

static bool choose_cut(tn_ctx *cx, tn_nest nest, cut *found) {
    tn_nodes choices = tn_collect(cx, nest.value, TN_IF_THEN_ELSE);
    for (int i = choices.count - 1; i >= 0; i--)
        if (find_cut(cx, nest.axes, tn_condition(choices.at[i]), found)) return true;
    return false;
}

tn_nests tn_cut_at_conditions(tn_ctx *cx, tn_nest nest) {
    tn_nests pieces = {0};
    TN_PUSH(cx, pieces, nest);
    if (tn_collect(cx, nest.value, TN_REDUCE).count || tn_likely(cx, tn_point_count(cx, nest.axes)) < WORTH_CUTTING)
        return pieces;
    cut c;
    for (int i = 0; i < pieces.count; i++) {
        while (pieces.count < MAX_PIECES && choose_cut(cx, pieces.at[i], &c)) {
            tn_nest whole = pieces.at[i];
            pieces.at[i] = piece_of(cx, whole, c, true);
            TN_PUSH(cx, pieces, piece_of(cx, whole, c, false));
        }
    }
    return pieces;
}
