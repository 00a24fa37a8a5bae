/* Recognises contractions, and gives their axes roles. */
#include "strategy/contraction.h"

/* With fewer columns most lanes are idle, and with fewer rows packing at run time is not repaid. */
enum { MIN_COLUMNS = 3, MIN_ROWS_TO_PACK = 3 };

static tn_node sum_of_products(tn_ctx *cx, tn_nest nest) {
    tn_nodes reductions = tn_collect(cx, nest.value, TN_REDUCE);
    if (reductions.count != 1 || reductions.at[0]->imm.i != TN_ADD) return NULL;
    tn_node reduce = reductions.at[0];
    if (tn_reduce_value(reduce)->kind != TN_MUL || tn_is_bool(reduce->dtype)) return NULL;
    TN_EACH (axis, nest.axes)
        if (!tn_is_int((*axis)->extent, 1) && !tn_contains(cx, reduce, *axis)) return NULL;
    return reduce;
}

static tn_nodes own_axes(tn_ctx *cx, tn_nest nest, tn_node factor, tn_node other) {
    return tn_axes_in(cx, tn_axes_in(cx, nest.axes, factor, true), other, false);
}

/* Gives the roles for one choice of the factor that fills the lanes, and says whether that choice is worth making. */
static bool try_roles(tn_generator *g, tn_nest nest, tn_node reduce, int side, tn_contraction *c) {
    tn_ctx *cx = g->cx;
    *c = (tn_contraction){nest,
                          reduce,
                          tn_reduce_value(reduce)->at[!side],
                          tn_reduce_value(reduce)->at[side],
                          .steps = tn_reduce_axes(cx, reduce),
                          .product = TN_MUL};
    c->rows = own_axes(cx, nest, c->left, c->right);
    c->column = tn_last(own_axes(cx, nest, c->right, c->left));
    if (!c->column || tn_likely(cx, c->column->extent) < MIN_COLUMNS) return false;
    tn_nodes read_along = tn_reduce_axes(cx, reduce);
    TN_EACH (axis, nest.axes) {
        if (tn_position(c->rows.at, c->rows.count, *axis) >= 0) continue;
        if (*axis != c->column) TN_PUSH(cx, c->batch, *axis);
        TN_PUSH(cx, read_along, *axis);
    }
    c->constant_right = tn_is_packable(g, c->right, read_along);
    return c->constant_right || tn_likely(cx, tn_point_count(cx, c->rows)) >= MIN_ROWS_TO_PACK;
}

static bool widens(tn_node factor, int bits, bool is_signed) {
    if (factor->kind != TN_CAST || !tn_dtype_equal(factor->dtype, TN_I32)) return false;
    tn_dtype source = factor->at[0]->dtype;
    return tn_is_integer(source) &&
           (tn_is_signed(source) == is_signed ? source.bits <= bits : is_signed && source.bits < bits);
}

/* An int32 that holds the factor at `count` steps. Where those lie side by side, it comes to one load. */
static tn_node bundled(tn_ctx *cx, tn_node factor, tn_node step, tn_node bundle, int count) {
    tn_dtype part_type = {TN_CODE_UINT, (uint8_t)(32 / count), 1};
    tn_node zero = tn_number(cx, TN_I32, 0), whole = zero;
    for (int i = 0; i < count; i++) {
        tn_node position = tn_add(cx, tn_mul(cx, bundle, tn_int(cx, count)), tn_int(cx, i));
        tn_node part = tn_cast(cx, TN_I32, tn_cast(cx, part_type, tn_replace(cx, factor->at[0], step, position)));
        part = tn_binary(cx, TN_SHIFT_LEFT, part, tn_number(cx, TN_I32, i * part_type.bits));
        whole = tn_or(cx, whole, tn_if_then_else(cx, tn_lt(cx, position, step->extent), part, zero));
    }
    return tn_simplify(cx, whole);
}

/* Takes several steps at a time where the factors are narrow integers. */
static void use_dot_products(const tn_generator *g, tn_contraction *c) {
    tn_ctx *cx = g->cx;
    bool quads = g->target->has_byte_dot && widens(c->left, 8, false) && widens(c->right, 8, true);
    if (!quads && !(widens(c->left, 16, true) && widens(c->right, 16, true))) return;
    int count = quads ? 4 : 2;
    tn_node step = tn_last(c->steps);
    tn_node bundle = tn_index_var(cx, step->name, tn_simplify(cx, tn_ceil_div(cx, step->extent, tn_int(cx, count))));
    c->left = bundled(cx, c->left, step, bundle, count);
    c->right = bundled(cx, c->right, step, bundle, count);
    c->steps.at[c->steps.count - 1] = bundle;
    c->product = quads ? TN_DOT_QUADS : TN_DOT_PAIRS;
}

/* The result's layout has been chosen, so the lanes go along its innermost axis. */
bool tn_assign_roles(tn_generator *g, tn_nest nest, tn_contraction *c) {
    tn_node reduce = sum_of_products(g->cx, nest);
    for (int side = 1; reduce && side >= 0; side--)
        if (try_roles(g, nest, reduce, side, c) && tn_stride(g->cx, nest.index, c->column) == tn_int(g->cx, 1))
            return true;
    return false;
}

/* Weights are packed in any order, so axes that were split only for their sake can be one run of columns. */
static void widen_columns(tn_generator *g, tn_contraction *c) {
    tn_ctx *cx = g->cx;
    tn_nest nest = c->nest;
    tn_nodes own = own_axes(cx, nest, c->right, c->left), merged = own;
    tn_node sum = tn_var(cx, "sum", c->reduce->dtype), reduce = c->reduce;
    tn_node rest = TN_LIST_OF(cx, nest.index, tn_replace(cx, nest.value, reduce, sum));
    tn_merge_axes(cx, &merged, &rest, &reduce);
    if (merged.count == own.count) return;
    nest = (tn_nest){.buffer = nest.buffer, .index = rest->at[0], .value = tn_replace(cx, rest->at[1], sum, reduce)};
    TN_EACH (axis, c->nest.axes)
        if (tn_position(own.at, own.count, *axis) < 0) TN_PUSH(cx, nest.axes, *axis);
    TN_EACH (axis, merged) TN_PUSH(cx, nest.axes, *axis);
    tn_contraction wider;
    if (tn_assign_roles(g, nest, &wider)) *c = wider;
}

bool tn_match_contraction(tn_generator *g, tn_nest nest, tn_contraction *c) {
    tn_ctx *cx = g->cx;
    if (!tn_assign_roles(g, nest, c)) return false;
    if (c->constant_right) widen_columns(g, c);
    /* The right will be packed in any order, so the left decides it. */
    tn_node guide = tn_dominant_load(cx, c->left, c->nest.axes);
    if (guide) tn_sort_axes(cx, c->steps, guide->at[1]);
    tn_merge_axes(cx, &c->steps, &c->left, &c->right);
    use_dot_products(g, c);
    return true;
}

/* Of the ways round, the best spares a returned result its transposing copy, and the next has constant weights in the
 * lanes. Packing overlapping windows would copy the data several times. */
static int merit(tn_ctx *cx, const tn_contraction *c, bool returned) {
    tn_node load = tn_dominant_load(cx, c->right, c->nest.axes);
    bool overlaps = load && tn_likely(cx, tn_point_count(cx, c->steps)) *
                                    tn_likely(cx, tn_point_count(cx, tn_axes_in(cx, c->nest.axes, load, true))) >
                                tn_likely(cx, tn_dim(tn_buffer_of(load), 0));
    bool is_dense = c->column == tn_last(c->nest.axes),
         is_contiguous = load && tn_likely_stride(cx, load->at[1], c->column) == 1;
    return 8 * (returned && is_dense && is_contiguous && !overlaps) + 4 * c->constant_right + 2 * !overlaps + is_dense;
}

tn_node tn_contraction_column(tn_generator *g, tn_nest nest, bool returned) {
    tn_node reduce = sum_of_products(g->cx, nest), column = NULL;
    int best = -1;
    for (int side = 1; reduce && side >= 0; side--) {
        tn_contraction c;
        if (try_roles(g, nest, reduce, side, &c) && merit(g->cx, &c, returned) > best)
            column = c.column, best = merit(g->cx, &c, returned);
    }
    return column;
}
