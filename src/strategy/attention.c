/* The generator for attention, which never stores more than one panel's scores. Queries lie in the lanes throughout,
 * so the softmax needs no reduction across them.
 *
 *     parallel for head:  scale the keys, and the values' channels, as rows
 *     parallel for head, panel of queries:
 *         scores[key, query] = keys * queries, up to the last key that is not hidden
 *         scores = exp(scores - their maximum)
 *         results[channel, query] = values * scores
 *         divide by the scores' sum, transpose, and run the epilogue
 */
#include "strategy/attention.h"

#include <math.h>

enum { EXPONENTIALS_TOGETHER = 4 };

/* One of the two products. */
typedef struct {
    tn_scaled_form form;
    tn_tile tile;
    tn_node row;         /* the key or the channel */
    tn_node padded;      /* their number, in whole tiles */
    tn_scaled_rows left; /* of all heads */
    tn_node first_row;   /* the head's, there */
} product;

typedef struct {
    tn_generator *g;
    tn_ctx *cx;
    tn_attention a;
    product scoring, mixing;
    tn_nodes heads;    /* the axes of the batch that the keys or the values depend on */
    tn_node key_bound; /* the load of the head's, or NULL if no key can be hidden */
    tn_node panel, width;
    tn_node visible; /* keys */
    tn_nodes code;   /* of a task */
} emitter;

static void plan_product(emitter *e, product *p, tn_node row, tn_node steps, int vectors) {
    tn_ctx *cx = e->cx;
    int64_t queries = tn_likely(cx, e->a.query->extent);
    tn_scaled_problem problem = {steps, tn_likely(cx, row->extent), queries, .needs_halves = true,
                                 .may_end_early = row == e->a.channel && tn_may_hide_keys(cx, &e->a)};
    p->form = tn_best_scaled_form(e->g, problem);
    tn_tile_problem tiling = {.rows = problem.rows,
                              .columns = queries,
                              .last_rows = TN_PADDED_TILE,
                              .lanes = p->form.lanes,
                              .vectors = vectors};
    p->tile = tn_new_tile(cx, tn_choose_tile(e->g->target, tn_scaled_tile_problem(&p->form, tiling)), TN_F32);
    p->row = row;
    p->padded = tn_simplify(cx, tn_mul(cx, tn_ceil_div(cx, row->extent, p->tile.row->extent), p->tile.row->extent));
}

static tn_node last_at_most(tn_ctx *cx, tn_node position, tn_node count) {
    return tn_min(cx, position, tn_sub(cx, tn_max(cx, count, tn_int(cx, 1)), tn_int(cx, 1)));
}

/* The rows that fill the last tile repeat the last. */
static tn_node scale_left(emitter *e, product *p, tn_nodes steps, tn_node value, tn_nodes *allocations) {
    tn_ctx *cx = e->cx;
    tn_node lanes = p->tile.lane->extent, each = tn_mul(cx, tn_ceil_div(cx, p->padded, lanes), lanes);
    p->left = tn_new_scaled_rows(cx, &p->form, tn_mul(cx, tn_point_count(cx, e->heads), each), TN_GLOBAL, allocations);
    p->first_row = tn_mul(cx, tn_flat_index(cx, tn_space_of(cx, e->heads), e->heads.at), each);
    tn_node row = tn_index_var(cx, "row", p->padded), place = tn_add(cx, p->first_row, row);
    return tn_scale_rows(e->g, &p->form, &p->left, row, (tn_row_place){place, place}, steps,
                         tn_replace(cx, value, p->row, last_at_most(cx, row, p->row->extent)));
}

static tn_node prepare_heads(emitter *e) {
    tn_ctx *cx = e->cx;
    tn_attention *a = &e->a;
    tn_nodes code = {0}, body = {0};
    tn_node stride = tn_add(cx, a->key->extent, e->mixing.tile.lane->extent);
    tn_node turned = tn_flat_buffer(cx, "turned", TN_F32, tn_mul(cx, a->channel->extent, stride));
    tn_nest turning = {
        {(tn_node[]){a->channel, a->key}, 2, 0}, turned, tn_add(cx, tn_mul(cx, a->channel, stride), a->key), a->values};
    TN_PUSH(cx, body, tn_alloc_buffer(cx, turned, TN_TASK));
    TN_PUSH(cx, body, scale_left(e, &e->scoring, a->steps, a->keys, &code));
    TN_PUSH(cx, body, tn_generate_map(e->g, tn_normalise(cx, turning), TN_IN_TASK));
    TN_PUSH(cx, body, scale_left(e, &e->mixing, (tn_nodes){&a->key, 1, 0}, tn_read(cx, turned, turning.index), &code));
    if (tn_may_hide_keys(cx, a)) {
        tn_node bounds = tn_flat_buffer(cx, "key_bounds", TN_F32, tn_point_count(cx, e->heads));
        e->key_bound = tn_read(cx, bounds, tn_flat_index(cx, tn_space_of(cx, e->heads), e->heads.at));
        TN_PUSH(cx, code, tn_alloc_buffer(cx, bounds, TN_GLOBAL));
        TN_PUSH(cx, body, tn_bound_keys(e->g, a, e->key_bound));
    }
    TN_PUSH(
        cx, code,
        tn_spread(cx, e->heads, tn_mul(cx, a->key->extent, a->channel->extent), NULL, tn_seq(cx, body.at, body.count)));
    return tn_seq(cx, code.at, code.count);
}

static tn_node scratch(emitter *e, const char *name, tn_dtype type, tn_node count) {
    tn_node buffer = tn_flat_buffer(e->cx, name, type, count);
    TN_PUSH(e->cx, e->code, tn_alloc_buffer(e->cx, buffer, TN_TASK));
    return buffer;
}

static tn_node in_line(const emitter *e, tn_node buffer, tn_node line, tn_node column) {
    return tn_read(e->cx, buffer, tn_add(e->cx, tn_mul(e->cx, line, e->width), column));
}

static tn_node copy_panel(emitter *e, const char *name, tn_node lines, tn_nodes steps, tn_node value) {
    tn_node buffer = scratch(e, name, value->dtype, tn_mul(e->cx, lines, e->width));
    TN_PUSH(e->cx, e->code, tn_copy_panel(e->g, buffer, lines, e->width->imm.i, e->panel, steps, e->a.query, value));
    return buffer;
}

static tn_node padded_steps(tn_ctx *cx, const tn_scaled_form *form) {
    return tn_simplify(cx, tn_mul(cx, form->blocks, tn_int(cx, tn_block_steps(form))));
}

static tn_scaled_panel new_right(emitter *e, const tn_scaled_form *form) {
    tn_node buffer = scratch(e, "packed", tn_word_type(form), tn_scaled_panel_size(e->cx, form, e->width->imm.i));
    return (tn_scaled_panel){buffer, tn_int(e->cx, 0), e->width->imm.i};
}

/* What a score reads for each query, such as a mask, is first copied with the queries in the lanes. */
static tn_node read_from_panels(tn_rewriter *rewriter, tn_node node) {
    emitter *e = rewriter->state;
    tn_ctx *cx = e->cx;
    tn_attention *a = &e->a;
    tn_node column = e->scoring.tile.column;
    if (node == a->query) return tn_add(cx, tn_mul(cx, e->panel, e->width), column);
    if (node == a->product || !tn_contains(cx, node, a->query)) return node;
    if (tn_contains(cx, node, a->product) || !tn_collect(cx, node, TN_LOAD).count)
        return tn_rewrite_children(rewriter, node);
    tn_nodes steps = tn_axes_in(cx, (tn_nodes){&a->key, 1, 0}, node, true);
    return in_line(e, copy_panel(e, "mask", tn_point_count(cx, steps), steps, node),
                   steps.count ? a->key : tn_int(cx, 0), column);
}

static tn_node multiply_by_inverses(tn_rewriter *rewriter, tn_node node) {
    if (node == rewriter->state) return node;
    node = tn_rewrite_children(rewriter, node);
    if (node->kind != TN_DIV || node->at[1]->kind != TN_FLOAT || !isnormal((float)(1 / node->at[1]->imm.f)))
        return node;
    return tn_mul(rewriter->cx, node->at[0], tn_number(rewriter->cx, node->dtype, 1 / node->at[1]->imm.f));
}

/* Runs `finish` on each whole sum of the tiles that cover `rows`. `totals` has a line for each row, which is `row`. */
static tn_node multiply(const emitter *e, const product *p, tn_scaled_panel right, tn_node rows, tn_node blocks,
                        tn_node totals, tn_node row, tn_node finish) {
    tn_ctx *cx = e->cx;
    const tn_tile *tile = &p->tile;
    tn_node block = tn_index_var(cx, "block", blocks),
            number = tn_index_var(cx, "tile", tn_simplify(cx, tn_ceil_div(cx, rows, tile->row->extent)));
    tn_node place = tn_add(cx, p->first_row, row), total = in_line(e, totals, row, tile->column);
    tn_node resume = tn_for_each_sum(cx, tile, tn_put(cx, tile->sum, tn_add(cx, tile->sum, total)));
    tn_node keep = tn_for_each_sum(cx, tile, tn_put(cx, total, tile->sum));
    tn_node own = tn_join(cx, number, tile->row), own_place = tn_replace(cx, place, row, own);
    tn_node body =
        TN_SEQ_OF(cx, tn_branch(cx, tn_lt(cx, tn_int(cx, 0), block), resume, NULL),
                  finish ? tn_branch(cx, tn_eq(cx, tn_add(cx, block, tn_int(cx, 1)), blocks), finish, keep) : keep);
    body = TN_SEQ_OF(
        cx, tn_scaled_product(cx, &p->form, tile, &p->left, (tn_row_place){own_place, own_place}, right, block, NULL),
        tn_replace(cx, body, row, own));
    return tn_for(cx, TN_SERIAL, block, tn_for(cx, TN_SERIAL, number, body));
}

/* Fills `scores`, and returns the load of each query's greatest. A NaN among them is passed over, and shows later. */
static tn_node score_panel(emitter *e, tn_node scores) {
    tn_ctx *cx = e->cx;
    const tn_attention *a = &e->a;
    const product *p = &e->scoring;
    const tn_tile *tile = &p->tile;
    tn_node queries = copy_panel(e, "queries", padded_steps(cx, &p->form), a->steps, a->queries);
    tn_scaled_panel right = new_right(e, &p->form);
    TN_PUSH(cx, e->code, tn_scale_staged_panel(cx, &p->form, right, queries));
    tn_node score =
        tn_rewrite(cx, tn_rewrite(cx, a->score, read_from_panels, e), multiply_by_inverses, (void *)a->product);
    e->visible = e->key_bound
                     ? tn_count_visible_keys(cx, a, (tn_query_panel){tile, score, queries, e->key_bound}, &e->code)
                     : a->key->extent;

    tn_node row = tn_var(cx, "row", TN_I64),
            greatest = tn_new_line(cx, tile, "greatest", tn_number(cx, TN_F32, -INFINITY), &e->code);
    score = tn_substitute(cx, score, (tn_node[]){a->product, a->key},
                          TN_NODES_OF(tile->sum, last_at_most(cx, row, a->key->extent)));
    tn_node finish =
        TN_SEQ_OF(cx, tn_put(cx, tile->sum, score), tn_put(cx, in_line(e, scores, row, tile->column), tile->sum),
                  tn_put(cx, greatest, tn_select(cx, tn_lt(cx, greatest, tile->sum), tile->sum, greatest)));
    TN_PUSH(cx, e->code,
            multiply(e, p, right, e->visible, p->form.blocks, scores, row, tn_for_each_sum(cx, tile, finish)));
    return greatest;
}

/* Turns the scores into weights, with zeros up to `lines`. Returns the load of the factor that they still need. */
static tn_node weigh(emitter *e, tn_node scores, tn_node greatest, tn_node lines) {
    tn_ctx *cx = e->cx;
    const tn_tile *tile = &e->scoring.tile;
    tn_node key = tn_index_var(cx, "key", e->visible), zero = tn_number(cx, TN_F32, 0), one = tn_number(cx, TN_F32, 1);
    tn_node weight = in_line(e, scores, key, tile->column), total = tn_new_line(cx, tile, "totals", zero, &e->code);
    tn_node exponentiate = tn_across_row(cx, tile, tn_put(cx, weight, tn_decay(cx, tn_sub(cx, weight, greatest))));
    tn_node add = tn_across_row(cx, tile, tn_put(cx, total, tn_add(cx, total, weight)));
    tn_node within = tn_counter(cx, "within", tn_ceil_div64(EXPONENTIALS_TOGETHER, tile->shape.vectors));
    tn_node group = tn_index_var(cx, "group", tn_simplify(cx, tn_floor_div(cx, e->visible, within->extent)));
    tn_node done = tn_mul(cx, group->extent, within->extent),
            rest = tn_index_var(cx, "rest", tn_simplify(cx, tn_sub(cx, e->visible, done)));
    tn_node together =
        TN_SEQ_OF(cx, tn_for(cx, TN_UNROLLED, within, exponentiate), tn_for(cx, TN_UNROLLED, within, add));
    TN_PUSH(cx, e->code, tn_for(cx, TN_SERIAL, group, tn_replace(cx, together, key, tn_join(cx, group, within))));
    TN_PUSH(cx, e->code,
            tn_for(cx, TN_SERIAL, rest, tn_replace(cx, TN_SEQ_OF(cx, exponentiate, add), key, tn_add(cx, done, rest))));

    tn_node padding = tn_index_var(cx, "padding", tn_simplify(cx, tn_sub(cx, lines, e->visible)));
    tn_node clear = tn_put(cx, in_line(e, scores, tn_add(cx, e->visible, padding), tile->column), zero);
    TN_PUSH(cx, e->code, tn_for(cx, TN_SERIAL, padding, tn_across_row(cx, tile, clear)));
    tn_node factor = tn_div(cx, one, total);
    if (e->a.instead_of_nan) {
        /* One NaN makes a query's total, and so all its weights, NaN. */
        tn_node failed = tn_ne(cx, total, total),
                all = tn_fold_partials(cx, TN_ADD, tn_buffer_of(total), tile->shape.lanes, &e->code);
        tn_node replace =
            tn_across_row(cx, tile, tn_put(cx, weight, tn_select(cx, failed, e->a.instead_of_nan, weight)));
        TN_PUSH(cx, e->code, tn_if(cx, tn_ne(cx, all, all), tn_for(cx, TN_SERIAL, key, replace), NULL));
        factor = tn_select(cx, failed, one, factor);
    }
    return tn_new_line(cx, tile, "factors", factor, &e->code);
}

static void mix(emitter *e, tn_node weights, tn_node blocks, tn_node factors) {
    tn_ctx *cx = e->cx;
    const tn_attention *a = &e->a;
    const product *p = &e->mixing;
    tn_scaled_panel right = new_right(e, &p->form);
    tn_scaled_form visible = p->form;
    visible.blocks = blocks;
    TN_PUSH(cx, e->code, tn_scale_staged_panel(cx, &visible, right, weights));
    tn_node results = scratch(e, "results", TN_F32, tn_mul(cx, p->padded, e->width));
    TN_PUSH(cx, e->code, multiply(e, p, right, a->channel->extent, blocks, results, tn_var(cx, "row", TN_I64), NULL));

    tn_node first = tn_mul(cx, e->panel, e->width);
    tn_node column =
        tn_index_var(cx, "column", tn_simplify(cx, tn_min(cx, e->width, tn_sub(cx, a->query->extent, first))));
    tn_node sum = tn_mul(cx, in_line(e, results, a->channel, column), tn_read(cx, factors, column));
    tn_node both = TN_LIST_OF(cx, a->nest.index, tn_replace(cx, a->nest.value, a->reduce, sum));
    both = tn_replace(cx, both, a->query, tn_add(cx, first, column));
    tn_nest nest = {{(tn_node[]){column, a->channel}, 2, 0}, a->nest.buffer, both->at[0], both->at[1]};
    TN_PUSH(cx, e->code, tn_generate_map(e->g, tn_normalise(cx, nest), TN_IN_TASK));
}

tn_node tn_generate_attention(tn_generator *g, tn_nest nest, tn_node *applies) {
    tn_ctx *cx = g->cx;
    emitter e = {.g = g, .cx = cx};
    if (g->target->strict || !tn_match_attention(g, nest, &e.a)) return NULL;
    const tn_attention *a = &e.a;
    *applies = tn_has_enough_queries(g, a);
    plan_product(&e, &e.scoring, a->key, tn_point_count(cx, a->steps), 0);
    plan_product(&e, &e.mixing, a->channel, a->key->extent, e.scoring.tile.shape.vectors);
    e.heads = tn_axes_in(cx, a->batch, TN_LIST_OF(cx, a->keys, a->values), true);
    e.width = tn_int(cx, tn_tile_width(e.scoring.tile.shape));
    e.panel = tn_index_var(cx, "panel", tn_simplify(cx, tn_ceil_div(cx, a->query->extent, e.width)));
    tn_node heads = prepare_heads(&e);

    tn_node lines = tn_max(cx, e.scoring.padded, padded_steps(cx, &e.mixing.form));
    tn_node scores = scratch(&e, "scores", TN_F32, tn_mul(cx, lines, e.width)), greatest = score_panel(&e, scores);
    tn_node length = tn_int(cx, tn_block_steps(&e.mixing.form)),
            blocks = tn_simplify(cx, tn_ceil_div(cx, e.visible, length));
    mix(&e, scores, blocks, tn_buffer_of(weigh(&e, scores, greatest, tn_mul(cx, blocks, length))));

    tn_nodes tasks = a->batch;
    TN_PUSH(cx, tasks, e.panel);
    tn_node work = tn_mul(cx, a->key->extent, tn_int(cx, 2 * a->channel->extent->imm.i * e.scoring.tile.shape.vectors));
    return TN_SEQ_OF(cx, heads, tn_spread(cx, tasks, work, NULL, tn_seq(cx, e.code.at, e.code.count)));
}

/* The result lies as the queries do, which puts each query's heads side by side for the product that follows. */
tn_node tn_attention_guide(tn_generator *g, tn_nest nest) {
    tn_attention a;
    tn_node load = tn_match_attention(g, nest, &a) ? tn_dominant_load(g->cx, a.queries, nest.axes) : NULL;
    return load ? tn_add(g->cx, tn_mul(g->cx, load->at[1], tn_int(g->cx, 2)), a.channel) : NULL;
}
