/* Running sums, products and sums of exponentials along an axis. */
#include "ops/program.h"

#include <math.h>

enum { COLUMNS_PER_TASK = 1024 };

typedef enum { SUM, PRODUCT, LOG_OF_EXPONENTIALS } total_kind;

typedef struct {
    tn_ctx *cx;
    tn_node x, result;
    int axis;
    total_kind kind;
    bool exclusive, reverse;
    tn_node outer, inner; /* count over the axes before and after `axis` */
} scan;

static tn_node infer_cumulative(tn_graph *graph, tn_node call) {
    tn_axis(graph->cx, call->at[1], tn_rank(call->at[0]));
    return call->at[0]->type;
}

static tn_shape index_at_step(const scan *s, tn_node step) {
    tn_ctx *cx = s->cx;
    tn_node along = s->reverse ? tn_sub(cx, tn_plus(cx, tn_dim(s->x, s->axis), -1), step) : step;
    return tn_index_around(cx, s->x, s->axis, s->outer, along, s->inner);
}

static tn_node identity(const scan *s) {
    return tn_like(s->cx, s->x, s->kind == SUM ? 0 : s->kind == PRODUCT ? 1 : -INFINITY);
}

static tn_node combine(const scan *s, tn_node a, tn_node b) {
    tn_ctx *cx = s->cx;
    if (s->kind != LOG_OF_EXPONENTIALS) return s->kind == SUM ? tn_add(cx, a, b) : tn_mul(cx, a, b);
    tn_node larger = tn_max(cx, a, b); /* equal infinities have no difference */
    tn_node gap = tn_select(cx, tn_eq(cx, a, b), tn_like(cx, a, 0), tn_sub(cx, tn_min(cx, a, b), larger));
    return tn_add(cx, larger, TN_MATH_OF(cx, LOG1P, TN_MATH_OF(cx, EXP, gap)));
}

/* Along the innermost axis, the total stays in a register. */
static tn_node scan_row(const scan *s) {
    tn_ctx *cx = s->cx;
    tn_nodes row = {0};
    tn_node total = tn_add_local(cx, &row, "total", identity(s)), step = tn_index_var(cx, "i", tn_dim(s->x, s->axis));
    tn_shape here = index_at_step(s, step);
    tn_node update = tn_set(cx, total, combine(s, tn_get(cx, total), tn_load(cx, s->x, here.at)));
    tn_node write = tn_store(cx, s->result, tn_get(cx, total), here.at);
    tn_node body = s->exclusive ? TN_SEQ_OF(cx, write, update) : TN_SEQ_OF(cx, update, write);
    TN_PUSH(cx, row, tn_for(cx, TN_SERIAL, step, body));
    return tn_seq_from(cx, row);
}

/* Along any other, neighbouring columns advance together. */
static tn_node scan_columns(const scan *s, tn_node first, tn_node count) {
    tn_ctx *cx = s->cx;
    tn_node step = tn_index_var(cx, "i", tn_dim(s->x, s->axis));
    tn_shape here = index_at_step(s, step), before = index_at_step(s, tn_plus(cx, step, -1));
    tn_node term = tn_load(cx, s->x, s->exclusive ? before.at : here.at);
    tn_node total = combine(s, tn_load(cx, s->result, before.at), term);
    total = tn_if_then_else(cx, tn_lt(cx, tn_int(cx, 0), step), total, s->exclusive ? identity(s) : term);
    return tn_for(cx, TN_SERIAL, step,
                  tn_in_lanes(cx, s->inner, first, count, tn_store(cx, s->result, total, here.at)));
}

static tn_node cumulative_program(tn_ctx *cx, tn_node call, tn_node result) {
    scan s = {cx,
              call->at[0],
              result,
              tn_axis(cx, call->at[1], tn_rank(call)),
              (total_kind)tn_op_of(call)->variant,
              .exclusive = tn_arg(cx, call, "exclusive")->imm.i,
              .reverse = tn_arg(cx, call, "reverse")->imm.i};
    tn_node rows = tn_count_between(cx, call, 0, s.axis), length = tn_dim(call, s.axis);
    tn_node columns = tn_count_between(cx, call, s.axis + 1, tn_rank(call));
    if (tn_is_int(columns, 1)) {
        s.outer = tn_index_var(cx, "row", rows), s.inner = tn_int(cx, 0);
        return tn_in_tasks(cx, s.outer, length, scan_row(&s));
    }
    tn_blocks blocks = tn_blocks_of(cx, columns, COLUMNS_PER_TASK);
    tn_node per_row = blocks.block->extent,
            strip = tn_index_var(cx, "strip", tn_simplify(cx, tn_mul(cx, rows, per_row)));
    tn_nodes body = {0};
    s.outer = tn_add_name(cx, &body, "row", tn_floor_div(cx, strip, per_row)), s.inner = tn_var(cx, "column", TN_I64);
    TN_PUSH(cx, body, tn_bind(cx, blocks.block, tn_floor_mod(cx, strip, per_row)));
    TN_PUSH(cx, body, scan_columns(&s, blocks.first, blocks.count));
    return tn_in_tasks(cx, strip, tn_mul(cx, length, blocks.count), tn_seq_from(cx, body));
}

#define CUMULATIVE(name, elements, kind)                                                                             \
    const tn_op tn_op_##name = {                                                                                     \
        .signature = #name "(data: " elements " tensor, axis: int, exclusive: bool = False, reverse: bool = False)", \
        .infer = infer_cumulative,                                                                                   \
        .program = cumulative_program,                                                                               \
        .variant = (kind)}

CUMULATIVE(cumsum, "number", SUM);
CUMULATIVE(cumprod, "number", PRODUCT);
CUMULATIVE(logcumsumexp, "float", LOG_OF_EXPONENTIALS);
