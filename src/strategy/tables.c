/* Computes once what a nest would compute again on every row: costly terms in its innermost axis alone, such as the
 * source columns and weights of a resize. */
#include "strategy/generator.h"

enum { WORTH_A_TABLE = 6, MIN_ROWS = 8 };

typedef struct {
    tn_node axis;
    tn_nodes others;
    tn_nests tables;
} tabulator;

/* Plain index arithmetic is cheaper than a load, but vectors of int64 cannot be divided. */
static bool is_costly(tn_ctx *cx, tn_node term) {
    if (tn_collect(cx, term, TN_FLOOR_DIV).count || tn_collect(cx, term, TN_FLOOR_MOD).count) return true;
    return (tn_is_float(term->dtype) || tn_collect(cx, term, TN_CAST).count) &&
           tn_instruction_count(cx, term) >= WORTH_A_TABLE;
}

/* A guarded term stays where it is, since it may be safe only there. */
static tn_node tabulate(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    tabulator *t = rewriter->state;
    if (node->kind == TN_IF_THEN_ELSE || !tn_contains(cx, node, t->axis)) return node;
    if (tn_axes_in(cx, t->others, node, true).count || tn_collect(cx, node, TN_CHECK).count)
        return tn_rewrite_children(rewriter, node);
    if (!is_costly(cx, node)) return node;
    tn_nest table = {
        .buffer = tn_flat_buffer(cx, "table", node->dtype, t->axis->extent), .index = t->axis, .value = node};
    TN_PUSH(cx, table.axes, t->axis);
    TN_PUSH(cx, t->tables, table);
    return tn_read(cx, table.buffer, t->axis);
}

tn_nests tn_tabulate_lane_terms(tn_ctx *cx, tn_nest *nest) {
    if (!nest->axes.count || tn_collect(cx, nest->value, TN_REDUCE).count) return (tn_nests){0};
    tabulator t = {tn_last(nest->axes), {nest->axes.at, nest->axes.count - 1, 0}, {0}};
    if (tn_likely(cx, tn_point_count(cx, t.others)) >= MIN_ROWS)
        nest->value = tn_rewrite(cx, nest->value, tabulate, &t);
    return t.tables;
}
