/* Cuts a long reduction with few results, such as the mean of an image, into parts that threads can share. Each part
 * is a run of memory, which the same thread is likely to have written.
 *
 *     y[c] = sum(x[i, c] for i)   →   parts[p, c] = sum(x[p * n + i, c] for i in n);  y[c] = sum(parts[p, c] for p)
 */
#include "strategy/generator.h"

enum { WORTH_SPLITTING = 32768, MOST_PARTS_PER_CORE = 8, SHORTEST_PART = 7 };

bool tn_split_reduction(tn_generator *g, tn_nest *nest, tn_nest *parts) {
    tn_ctx *cx = g->cx;
    tn_nodes reductions = tn_collect(cx, nest->value, TN_REDUCE);
    tn_node reduce = tn_last(reductions), column = tn_last(nest->axes);
    if (g->target->strict || reductions.count != 1 || reduce->count != 2 || !column) return false;
    tn_node axis = reduce->at[1], load = tn_dominant_load(cx, reduce, nest->axes);
    if (!load || axis->extent->kind != TN_INT || tn_axes_in(cx, nest->axes, reduce, false).count) return false;
    if (tn_stride(cx, load->at[1], axis) != column->extent || tn_stride(cx, load->at[1], column) != tn_int(cx, 1))
        return false;
    int64_t cores = g->target->cores, length = axis->extent->imm.i, count = cores;
    tn_nodes outer = {nest->axes.at, nest->axes.count - 1, 0};
    if (cores == 1 || tn_value_at_size(cx, tn_point_count(cx, outer), 1) >= cores ||
        length * tn_likely(cx, column->extent) < WORTH_SPLITTING)
        return false;
    while (count <= MOST_PARTS_PER_CORE * cores && length % count) count++;
    if (length % count || length / count < SHORTEST_PART) return false;

    tn_kind combine = (tn_kind)reduce->imm.i;
    tn_node part = tn_counter(cx, "part", count), within = tn_counter(cx, axis->name, length / count);
    *parts = (tn_nest){.value = tn_reduce(cx, combine,
                                          tn_replace(cx, tn_reduce_value(reduce), axis, tn_join(cx, part, within)),
                                          &within, 1)};
    TN_EACH (each, outer) TN_PUSH(cx, parts->axes, *each);
    TN_PUSH(cx, parts->axes, part);
    TN_PUSH(cx, parts->axes, column);
    parts->buffer = tn_flat_buffer(cx, "parts", reduce->dtype, tn_point_count(cx, parts->axes));
    parts->index = tn_simplify(cx, tn_flat_index(cx, tn_space_of(cx, parts->axes), parts->axes.at));
    nest->value =
        tn_replace(cx, nest->value, reduce, tn_reduce(cx, combine, tn_read(cx, parts->buffer, parts->index), &part, 1));
    return true;
}
