/* How much a nest has to do. */
#include "strategy/nest.h"

enum { DIVISION_COST = 4, FUNCTION_COST = 18 };

typedef struct {
    int64_t instructions, flops;
} tally;

static int instructions_of(tn_node node) {
    if (node->kind == TN_DIV || (node->kind == TN_MATH && node->imm.i == TN_MATH_SQRT)) return DIVISION_COST;
    if (node->kind != TN_MATH) return node->count > 0;
    bool is_one = node->imm.i == TN_MATH_FMA || (node->imm.i >= TN_MATH_FABS && node->imm.i <= TN_MATH_NEARBYINT);
    return is_one ? 1 : FUNCTION_COST;
}

/* Stops at reductions, and at loads, whose addresses cost next to nothing. */
static bool count_node(tn_ctx *cx, tn_node node, void *state) {
    (void)cx;
    tally *sum = state;
    sum->instructions += instructions_of(node);
    sum->flops += tn_is_float(node->dtype) && (node->kind == TN_MATH || (node->kind >= TN_ADD && node->kind <= TN_MAX));
    return node->kind != TN_LOAD && node->kind != TN_REDUCE;
}

static tally outside_reductions(tn_ctx *cx, tn_node expr) {
    tally sum = {0};
    tn_visit(cx, expr, count_node, &sum);
    return sum;
}

int64_t tn_instruction_count(tn_ctx *cx, tn_node expr) { return outside_reductions(cx, expr).instructions; }

tn_node tn_work(tn_ctx *cx, tn_node expr) {
    tn_node work = tn_int(cx, 1 + tn_instruction_count(cx, expr));
    tn_nodes reductions = tn_collect(cx, expr, TN_REDUCE);
    TN_EACH (reduce, reductions) {
        tn_node each = tn_int(cx, tn_max64(1, tn_instruction_count(cx, tn_reduce_value(*reduce))));
        work = tn_add(cx, work, tn_mul(cx, tn_point_count(cx, tn_reduce_axes(cx, *reduce)), each));
    }
    return tn_simplify(cx, work);
}

static tn_node steps_of(tn_ctx *cx, tn_nest nest, tn_node reduce) {
    return tn_mul(cx, tn_point_count(cx, tn_axes_in(cx, nest.axes, reduce, true)),
                  tn_point_count(cx, tn_reduce_axes(cx, reduce)));
}

tn_node tn_nest_flops(tn_ctx *cx, tn_nest nest) {
    tn_node flops = tn_mul(cx, tn_point_count(cx, nest.axes), tn_int(cx, outside_reductions(cx, nest.value).flops));
    tn_nodes reductions = tn_collect(cx, nest.value, TN_REDUCE);
    TN_EACH (reduce, reductions) {
        /* What a product's factors take is done once for many steps. */
        tn_node term = tn_reduce_value(*reduce);
        int64_t each =
            tn_is_float(term->dtype) ? 1 + (term->kind == TN_MUL ? 1 : outside_reductions(cx, term).flops) : 0;
        flops = tn_add(cx, flops, tn_mul(cx, steps_of(cx, nest, *reduce), tn_int(cx, each)));
    }
    return tn_simplify(cx, flops);
}

/* Each buffer counts once: all of it, or as much as the nest has steps if that is less. */
tn_node tn_nest_bytes(tn_ctx *cx, tn_nest nest) {
    tn_node points = tn_point_count(cx, nest.axes);
    tn_node bytes = tn_mul(cx, points, tn_int(cx, tn_dtype_size(nest.buffer->dtype)));
    tn_nodes vars = tn_collect(cx, nest.value, TN_VAR), reductions = tn_collect(cx, nest.value, TN_REDUCE);
    tn_node steps = tn_int(cx, 0);
    TN_EACH (reduce, reductions) steps = tn_max(cx, steps, steps_of(cx, nest, *reduce));
    TN_EACH (var, vars) {
        if (!tn_is_tensor(*var)) continue;
        tn_node reach = tn_dim(*var, 0);
        reach = tn_min(cx, reach, tn_contains(cx, tn_list(cx, reductions.at, reductions.count), *var) ? steps : points);
        bytes = tn_add(cx, bytes, tn_mul(cx, reach, tn_int(cx, tn_dtype_size((*var)->dtype))));
    }
    return tn_simplify(cx, bytes);
}
