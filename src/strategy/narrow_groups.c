/* The generator for convolutions whose groups are narrower than a vector. The lanes run across several groups, and
 * each takes the data of its own by a shuffle. */
#include "strategy/contraction.h"

tn_node tn_generate_narrow_groups(tn_generator *g, tn_nest nest) {
    tn_ctx *cx = g->cx;
    tn_contraction c;
    if (nest.axes.count < 2 || !tn_assign_roles(g, nest, &c) || !c.constant_right || c.left->kind != TN_LOAD)
        return NULL;
    tn_node group = nest.axes.at[nest.axes.count - 2], width = c.column->extent;
    int lanes = tn_lane_count(g, nest);
    if (!tn_dtype_equal(c.reduce->dtype, TN_F32) || width->imm.i >= lanes || lanes % width->imm.i) return NULL;
    if (c.column != tn_last(nest.axes) || group->extent->kind != TN_INT || group->extent->imm.i * width->imm.i % lanes)
        return NULL;
    if (tn_stride(cx, c.left->at[1], group) != width || tn_stride(cx, nest.index, group) != width) return NULL;

    tn_node both = tn_index_var(cx, "channel", tn_mul(cx, group->extent, width));
    tn_node merged = tn_substitute(cx, TN_LIST_OF(cx, nest.index, nest.value), (tn_node[]){group, c.column},
                                   TN_NODES_OF(tn_floor_div(cx, both, width), tn_floor_mod(cx, both, width)));
    merged = tn_simplify(cx, merged);
    tn_nest across = {.buffer = nest.buffer, .index = merged->at[0], .value = merged->at[1]};
    for (int i = 0; i < nest.axes.count - 2; i++) TN_PUSH(cx, across.axes, nest.axes.at[i]);
    TN_PUSH(cx, across.axes, both);
    return tn_generate_map(g, across, TN_THREADED);
}
