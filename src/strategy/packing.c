/* Lays operands out in the order that a kernel reads them, when compiling or within a task. */
#include "strategy/generator.h"

static bool holds(tn_nodes nodes, tn_node node) { return tn_position(nodes.at, nodes.count, node) >= 0; }

bool tn_is_packable(tn_generator *g, tn_node expr, tn_nodes axes) {
    tn_nodes vars = tn_collect(g->cx, expr, TN_VAR);
    bool reads = false;
    TN_EACH (var, vars) {
        if (tn_is_tensor(*var) ? !holds(g->constants, *var) : !holds(axes, *var) || (*var)->extent->kind != TN_INT)
            return false;
        reads = reads || tn_is_tensor(*var);
    }
    return reads && !tn_collect(g->cx, expr, TN_CHECK).count;
}

tn_node tn_pack(tn_generator *g, tn_nodes axes, tn_node value) {
    tn_ctx *cx = g->cx;
    tn_node packed = tn_flat_buffer(cx, "packed", value->dtype, tn_point_count(cx, axes));
    tn_nest nest = {axes, packed, tn_flat_index(cx, tn_space_of(cx, axes), axes.at), value};
    TN_PUSH(cx, g->packs, (tn_packing){packed, tn_generate(&(tn_generator){.target = g->target, .cx = cx}, nest)});
    return packed;
}

tn_node tn_pack_panels(tn_generator *g, tn_nodes axes, tn_node panel, tn_node column, tn_node value, int64_t width,
                       tn_node within) {
    tn_ctx *cx = g->cx;
    tn_node inner = tn_counter(cx, "column", width), position = tn_join(cx, panel, inner);
    TN_PUSH(cx, axes, inner);
    value = tn_if_then_else(cx, tn_lt(cx, position, column->extent), tn_replace(cx, value, column, position),
                            tn_number(cx, value->dtype, 0));
    return tn_read(cx, tn_pack(g, axes, value),
                   tn_replace(cx, tn_flat_index(cx, tn_space_of(cx, axes), axes.at), inner, within));
}

tn_node tn_pack_strided_constants(tn_generator *g, tn_nest nest, tn_node lane_axis) {
    tn_ctx *cx = g->cx;
    tn_nodes reductions = tn_collect(cx, nest.value, TN_REDUCE);
    TN_EACH (reduce, reductions) {
        tn_nodes axes = {0}, loads = tn_unconditional_loads(cx, *reduce);
        TN_EACH (axis, nest.axes)
            if (*axis != lane_axis) TN_PUSH(cx, axes, *axis);
        for (int i = 1; i < (*reduce)->count; i++) TN_PUSH(cx, axes, (*reduce)->at[i]);
        TN_PUSH(cx, axes, lane_axis);
        TN_EACH (load, loads) {
            tn_nodes used = tn_axes_in(cx, axes, *load, true);
            if (tn_likely_stride(cx, (*load)->at[1], lane_axis) <= 1 || !tn_is_packable(g, *load, used)) continue;
            if (tn_likely(cx, tn_point_count(cx, used)) > tn_likely(cx, tn_dim(tn_buffer_of(*load), 0))) continue;
            tn_node position = tn_simplify(cx, tn_flat_index(cx, tn_space_of(cx, used), used.at));
            nest.value = tn_replace(cx, nest.value, *load, tn_read(cx, tn_pack(g, used, *load), position));
        }
    }
    return nest.value;
}

static tn_node fill(tn_generator *g, tn_node buffer, tn_node start, tn_nodes axes, tn_node column, tn_node value) {
    tn_nest nest = {.buffer = buffer, .index = tn_add(g->cx, start, column), .value = value};
    TN_EACH (axis, axes) TN_PUSH(g->cx, nest.axes, *axis);
    TN_PUSH(g->cx, nest.axes, column);
    return tn_generate_map(g, tn_normalise(g->cx, nest), TN_IN_TASK);
}

tn_node tn_copy_panel(tn_generator *g, tn_node buffer, tn_node lines, int64_t width, tn_node number, tn_nodes steps,
                      tn_node column, tn_node value) {
    tn_ctx *cx = g->cx;
    tn_node line = tn_int(cx, width), first = tn_mul(cx, number, line);
    tn_node within = tn_index_var(cx, "column", tn_simplify(cx, tn_min(cx, line, tn_sub(cx, column->extent, first))));
    tn_node filled = tn_select(cx, tn_lt(cx, within->extent, line), tn_int(cx, 0), tn_point_count(cx, steps));
    tn_node rest = tn_index_var(cx, "rest", tn_simplify(cx, tn_sub(cx, lines, filled)));
    tn_node clear = fill(g, buffer, tn_mul(cx, tn_add(cx, filled, rest), line), (tn_nodes){&rest, 1, 0},
                         tn_counter(cx, "column", width), tn_number(cx, value->dtype, 0));
    tn_node start = tn_mul(cx, tn_flat_index(cx, tn_space_of(cx, steps), steps.at), line);
    return TN_SEQ_OF(cx, tn_is_int(rest->extent, 0) ? NULL : clear,
                     fill(g, buffer, start, steps, within, tn_replace(cx, value, column, tn_add(cx, first, within))));
}
