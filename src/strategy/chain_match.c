/* Recognises a chain, and finds its geometry from the strides of the image between its two ends. */
#include "strategy/chain.h"

#include "strategy/winograd.h"

enum { MIN_WIDTH = 12, MAX_STEPS = 256 };

/* -1 unless it is a constant. */
static int64_t stride_along(tn_ctx *cx, tn_node index, tn_node axis) {
    tn_node stride = tn_stride(cx, index, axis);
    return stride && stride->kind == TN_INT ? stride->imm.i : -1;
}

static bool find_axes(tn_ctx *cx, tn_nest nest, tn_node index, tn_image_axes *found) {
    if (nest.axes.count != 4) return false;
    tn_node axes[] = {nest.axes.at[1], nest.axes.at[2], nest.axes.at[3]};
    for (int i = 0; i < 3; i++)
        if (axes[i]->extent->kind != TN_INT || axes[i]->extent->imm.i < 2) return false;
    tn_sort_axes(cx, (tn_nodes){axes, 3, 0}, index);
    *found = (tn_image_axes){nest.axes.at[0], axes[0], axes[1], axes[2]};
    return stride_along(cx, index, found->channel) == 1;
}

static tn_node in_first_image(tn_ctx *cx, tn_node index, tn_image_axes axes) {
    return tn_simplify(cx, tn_replace(cx, index, axes.image, tn_int(cx, 0)));
}

static bool match_producer(tn_generator *g, tn_nest nest, tn_chain *chain) {
    tn_ctx *cx = g->cx;
    tn_contraction *c = &chain->producer;
    tn_winograd faster;
    if (!find_axes(cx, nest, nest.index, &chain->made) || tn_plan_winograd(g, nest, &faster)) return false;
    if (!tn_match_contraction(g, nest, c) || !c->constant_right || c->left->kind != TN_LOAD ||
        c->column != chain->made.channel)
        return false;
    if (!tn_dtype_equal(c->reduce->dtype, TN_F32) || !tn_dtype_equal(nest.buffer->dtype, TN_F32)) return false;
    if (tn_axes_in(cx, c->batch, c->reduce, true).count || tn_point_count(cx, c->steps)->imm.i > MAX_STEPS)
        return false;
    int64_t channels = c->column->extent->imm.i, line = stride_along(cx, nest.index, chain->made.row);
    tn_node size =
        tn_simplify(cx, tn_floor_div(cx, tn_dim(nest.buffer, 0), tn_max(cx, chain->made.image->extent, tn_int(cx, 1))));
    if (!tn_is_int(chain->made.image->extent, 1)) size = tn_stride(cx, nest.index, chain->made.image);
    if (!size || size->kind != TN_INT || stride_along(cx, nest.index, chain->made.place) != channels) return false;
    if (line <= 0 || line % channels || size->imm.i % line || channels % (g->target->vector_bytes / 4)) return false;
    int64_t first = tn_bounds(cx, in_first_image(cx, nest.index, chain->made)).low;
    chain->width = line / channels, chain->height = size->imm.i / line;
    chain->top = first / line, chain->left = first % line / channels;
    return first % channels == 0 && chain->made.place->extent->imm.i >= MIN_WIDTH &&
           4 * size->imm.i > g->target->l2_bytes / 2;
}

static bool match_consumer(tn_ctx *cx, tn_nest nest, tn_node image, tn_chain *chain) {
    tn_nodes loads = tn_collect(cx, nest.value, TN_LOAD), reductions = tn_collect(cx, nest.value, TN_REDUCE);
    TN_EACH (load, loads) {
        if (tn_buffer_of(*load) != image) continue;
        if (chain->window) return false;
        chain->window = *load;
    }
    if (!chain->window || reductions.count != 1 || !find_axes(cx, nest, chain->window->at[1], &chain->used))
        return false;
    if (!tn_axes_in(cx, tn_reduce_axes(cx, reductions.at[0]), chain->window, true).count) return false;
    tn_node index = chain->window->at[1], channels = chain->made.channel->extent, zero = tn_int(cx, 0);
    int64_t line = chain->width * channels->imm.i, apart = stride_along(cx, index, chain->used.row);
    tn_node images = tn_sub(cx, index, in_first_image(cx, index, chain->used));
    if (chain->used.channel->extent != channels || chain->used.image->extent != chain->made.image->extent) return false;
    if (!tn_prove_equal(cx, images, tn_mul(cx, chain->used.image, tn_int(cx, chain->height * line)))) return false;
    if (!tn_prove_equal(cx, tn_floor_mod(cx, index, channels), chain->used.channel) || apart <= 0 || apart % line)
        return false;
    tn_interval first_row =
        tn_bounds(cx, in_first_image(cx, tn_replace(cx, index, chain->used.row, zero), chain->used));
    chain->stride = apart / line, chain->reach = first_row.high / line + 1;
    chain->consumer = nest;
    return first_row.low >= 0 && (chain->used.row->extent->imm.i - 1) * chain->stride + chain->reach <= chain->height;
}

bool tn_match_chain(tn_generator *g, const tn_summary *summary, tn_chain *chain) {
    const tn_nest *nests = summary->nests.at;
    *chain = (tn_chain){.nests = 1};
    if (summary->stored.count != 1 || nests[0].buffer != summary->stored.at[0]) return false;
    for (; chain->nests < summary->nests.count && nests[chain->nests].buffer == nests[0].buffer; chain->nests++) {
        if (!tn_is_literal(nests[chain->nests].value) || (chain->fill && chain->fill != nests[chain->nests].value))
            return false;
        chain->fill = nests[chain->nests].value;
    }
    for (int i = ++chain->nests; i < summary->nests.count; i++)
        if (tn_contains(g->cx, nests[i].value, nests[0].buffer)) return false;
    return chain->nests <= summary->nests.count && match_producer(g, nests[0], chain) &&
           match_consumer(g->cx, nests[chain->nests - 1], nests[0].buffer, chain);
}
