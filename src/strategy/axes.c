/* Reshaping the iteration space of a nest to suit the memory that it walks. */
#include "strategy/nest.h"

#include <math.h>

tn_nodes tn_reduce_axes(tn_ctx *cx, tn_node reduce) {
    tn_nodes axes = {0};
    for (int i = 1; i < reduce->count; i++) TN_PUSH(cx, axes, reduce->at[i]);
    return axes;
}

tn_nodes tn_axes_in(tn_ctx *cx, tn_nodes axes, tn_node expr, bool mentioned) {
    tn_nodes chosen = {0};
    TN_EACH (axis, axes)
        if (tn_contains(cx, expr, *axis) == mentioned) TN_PUSH(cx, chosen, *axis);
    return chosen;
}

tn_node tn_space_of(tn_ctx *cx, tn_nodes axes) {
    tn_nodes extents = {0};
    TN_EACH (axis, axes) TN_PUSH(cx, extents, (*axis)->extent);
    return tn_make(cx, TN_HEADER(.kind = TN_TENSOR_TYPE, .dtype = TN_BOOL), extents.at, extents.count);
}

tn_node tn_point_count(tn_ctx *cx, tn_nodes axes) {
    return tn_simplify(cx, tn_element_count(cx, tn_space_of(cx, axes)));
}

tn_node tn_dominant_load(tn_ctx *cx, tn_node expr, tn_nodes axes) {
    tn_nodes all = {0}, loads = tn_collect(cx, expr, TN_LOAD), reductions = tn_collect(cx, expr, TN_REDUCE);
    TN_EACH (axis, axes) TN_PUSH(cx, all, *axis);
    TN_EACH (reduce, reductions)
        for (int i = 1; i < (*reduce)->count; i++) TN_PUSH(cx, all, (*reduce)->at[i]);
    tn_node dominant = NULL;
    int64_t most = -1;
    TN_EACH (load, loads) {
        int64_t reach = tn_min64(tn_likely(cx, tn_point_count(cx, tn_axes_in(cx, all, *load, true))),
                                 tn_likely(cx, tn_dim(tn_buffer_of(*load), 0)));
        if (reach > most) dominant = *load, most = reach;
    }
    return dominant;
}

static bool collect_unconditional_load(tn_ctx *cx, tn_node node, void *loads) {
    if (node->kind == TN_LOAD && !tn_collect(cx, node->at[1], TN_LOAD).count) TN_PUSH(cx, *(tn_nodes *)loads, node);
    return node->kind != TN_IF_THEN_ELSE && node->kind != TN_LOAD;
}

tn_nodes tn_unconditional_loads(tn_ctx *cx, tn_node expr) {
    tn_nodes loads = {0};
    tn_visit(cx, expr, collect_unconditional_load, &loads);
    return loads;
}

double tn_likely_stride(tn_ctx *cx, tn_node index, tn_node axis) {
    int64_t last = tn_likely(cx, axis->extent) - 1;
    if (last < 1) return 0;
    double end = (double)tn_likely(cx, tn_replace(cx, index, axis, tn_int(cx, last)));
    return fabs(end - (double)tn_likely(cx, index)) / (double)last;
}

void tn_sort_axes(tn_ctx *cx, tn_nodes axes, tn_node guide) {
    double *strides = TN_NEW(cx, double, (size_t)axes.count);
    for (int i = 0; i < axes.count; i++) {
        strides[i] = tn_likely_stride(cx, guide, axes.at[i]);
        for (int at = i, before = i - 1; before >= 0 && strides[at] > 0; before--) {
            if (strides[before] == 0) continue;
            if (strides[before] >= strides[at]) break;
            tn_node axis = axes.at[at];
            double stride = strides[at];
            axes.at[at] = axes.at[before], strides[at] = strides[before];
            axes.at[before] = axis, strides[before] = stride;
            at = before;
        }
    }
}

static tn_nodes divisions_in(tn_ctx *cx, tn_node root) {
    tn_nodes divisions = tn_collect(cx, root, TN_FLOOR_DIV), remainders = tn_collect(cx, root, TN_FLOOR_MOD);
    TN_EACH (remainder, remainders) TN_PUSH(cx, divisions, *remainder);
    return divisions;
}

static bool only_whole(tn_ctx *cx, tn_node root, tn_node axis) {
    tn_nodes divisions = divisions_in(cx, root);
    return !tn_contains(cx, tn_list(cx, divisions.at, divisions.count), axis);
}

void tn_merge_axes(tn_ctx *cx, tn_nodes *axes, tn_node *judge, tn_node *follower) {
    tn_nodes merged = {0};
    TN_EACH (inner, *axes) {
        TN_PUSH(cx, merged, *inner);
        if (merged.count < 2) continue;
        const tn_node *pair = &merged.at[merged.count - 2];
        tn_node extent = (*inner)->extent;
        tn_node both = tn_index_var(cx, pair[0]->name, tn_simplify(cx, tn_mul(cx, pair[0]->extent, extent)));
        tn_node parts[] = {tn_floor_div(cx, both, extent), tn_floor_mod(cx, both, extent)};
        tn_node tried = tn_simplify(cx, tn_substitute(cx, *judge, pair, parts, 2));
        if (!only_whole(cx, tried, both)) continue;
        *judge = tried;
        if (follower) *follower = tn_simplify(cx, tn_substitute(cx, *follower, pair, parts, 2));
        merged.at[--merged.count - 1] = both;
    }
    *axes = merged;
}

static tn_node exact_quotient(tn_ctx *cx, tn_node a, tn_node b) {
    if (tn_likely(cx, b) < 1) return NULL;
    tn_node quotient = tn_simplify(cx, tn_floor_div(cx, a, b));
    return tn_prove_equal(cx, tn_mul(cx, quotient, b), a) ? quotient : NULL;
}

/* The inner extent of a split of `axis` that takes it out of some division in `root`, or NULL. */
static tn_node useful_split(tn_ctx *cx, tn_node root, tn_node axis) {
    tn_nodes divisions = divisions_in(cx, root);
    TN_EACH (division, divisions) {
        if (!tn_dtype_equal((*division)->dtype, TN_I64)) continue;
        tn_node stride = tn_stride(cx, (*division)->at[0], axis);
        tn_node inner = stride ? exact_quotient(cx, (*division)->at[1], stride) : NULL;
        tn_node outer = inner ? exact_quotient(cx, axis->extent, inner) : NULL;
        if (outer && tn_likely(cx, inner) > 1 && tn_likely(cx, outer) > 1) return inner;
    }
    return NULL;
}

/* Drops the axes that have one value, which simplifying has already removed from `*root`, and splits the others. */
static void split_axes(tn_ctx *cx, tn_node axis, tn_node *root, tn_nodes *result) {
    if (tn_is_int(axis->extent, 1)) return;
    tn_node factor = useful_split(cx, *root, axis);
    if (!factor) {
        TN_PUSH(cx, *result, axis);
        return;
    }
    tn_node outer = tn_index_var(cx, axis->name, tn_simplify(cx, tn_floor_div(cx, axis->extent, factor)));
    tn_node inner = tn_index_var(cx, axis->name, factor);
    *root = tn_simplify(cx, tn_replace(cx, *root, axis, tn_add(cx, tn_mul(cx, outer, factor), inner)));
    split_axes(cx, outer, root, result);
    split_axes(cx, inner, root, result);
}

static tn_node normalise_reduction(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_REDUCE) return node;
    tn_node value = tn_reduce_value(node);
    tn_nodes axes = {0};
    for (int i = 1; i < node->count; i++) split_axes(cx, node->at[i], &value, &axes);
    tn_node guide = tn_dominant_load(cx, value, *(tn_nodes *)rewriter->state);
    if (guide) tn_sort_axes(cx, axes, guide->at[1]);
    tn_merge_axes(cx, &axes, &value, NULL);
    return tn_reduce(cx, (tn_kind)node->imm.i, value, axes.at, axes.count);
}

tn_nest tn_normalise(tn_ctx *cx, tn_nest nest) {
    tn_node value = tn_rewrite(cx, tn_simplify(cx, nest.value), normalise_reduction, &nest.axes);
    tn_node both = tn_simplify(cx, TN_LIST_OF(cx, nest.index, value));
    tn_nodes axes = {0};
    TN_EACH (axis, nest.axes) split_axes(cx, *axis, &both, &axes);
    tn_sort_axes(cx, axes, both->at[0]);
    tn_merge_axes(cx, &axes, &both, NULL);
    return (tn_nest){axes, nest.buffer, both->at[0], both->at[1]};
}
