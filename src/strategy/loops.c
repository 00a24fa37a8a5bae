/* Pieces of loop nests that all the generators use. */
#include "strategy/generator.h"

/* About a microsecond, beside which handing out a task costs little. */
enum { TASK_INSTRUCTIONS = 6000 };

tn_node tn_counter(tn_ctx *cx, const char *name, int64_t count) { return tn_index_var(cx, name, tn_int(cx, count)); }

tn_node tn_flat_buffer(tn_ctx *cx, const char *name, tn_dtype type, tn_node count) {
    count = tn_simplify(cx, count);
    return tn_tensor_var(cx, name, tn_tensor_type(cx, type, &count, 1));
}

tn_node tn_read(tn_ctx *cx, tn_node buffer, tn_node index) { return tn_load(cx, buffer, &index); }
tn_node tn_assign(tn_ctx *cx, tn_node buffer, tn_node index, tn_node value) {
    return tn_store(cx, buffer, value, &index);
}
tn_node tn_put(tn_ctx *cx, tn_node load, tn_node value) {
    return tn_assign(cx, tn_buffer_of(load), load->at[1], value);
}
tn_node tn_join(tn_ctx *cx, tn_node outer, tn_node inner) {
    return tn_add(cx, tn_mul(cx, outer, inner->extent), inner);
}

tn_node tn_accumulate(tn_ctx *cx, tn_kind combine, tn_node running, tn_node value) {
    if (combine == TN_ADD && value->kind == TN_MUL && tn_is_float(value->dtype))
        return TN_MATH_OF(cx, FMA, value->at[0], value->at[1], running);
    return tn_binary(cx, combine, running, value);
}

static tn_node fold_vectors(tn_ctx *cx, tn_kind combine, tn_node partials, int64_t start, int64_t count, int lanes) {
    if (count == lanes) return tn_read(cx, partials, tn_ramp(cx, tn_int(cx, start), tn_int(cx, 1), lanes));
    int64_t half = count / lanes / 2 * lanes;
    tn_node first = fold_vectors(cx, combine, partials, start, half, lanes);
    return tn_binary(cx, combine, first, fold_vectors(cx, combine, partials, start + half, count - half, lanes));
}

static tn_node half_of(tn_ctx *cx, tn_node vector, int which) {
    tn_nodes picks = {0};
    for (int64_t half = vector->dtype.lanes / 2, i = 0; i < half; i++) TN_PUSH(cx, picks, tn_int(cx, which * half + i));
    return tn_shuffle(cx, vector, vector, tn_list(cx, picks.at, picks.count));
}

tn_node tn_fold_partials(tn_ctx *cx, tn_kind combine, tn_node partials, int lanes, tn_nodes *statements) {
    tn_node value = fold_vectors(cx, combine, partials, 0, tn_static_count(partials->type), lanes);
    while (value->dtype.lanes > 1) {
        tn_node held = tn_var(cx, "folded", value->dtype), low = half_of(cx, held, 0);
        TN_PUSH(cx, *statements, tn_bind(cx, held, value));
        value = tn_binary(cx, combine, low, half_of(cx, held, 1));
    }
    return value;
}

/* Each round halves the vectors: of two, the lanes with bit `apart` clear go on with the first, the rest with the
 * other. */
tn_node tn_fold_each(tn_ctx *cx, tn_kind combine, tn_node partials, int lanes) {
    tn_nodes statements = {0};
    for (int64_t apart = lanes / 2; apart; apart /= 2) {
        tn_nodes own = {0}, partner = {0};
        for (int64_t i = 0; i < lanes; i++) {
            TN_PUSH(cx, own, tn_int(cx, i + (i & apart ? lanes : 0)));
            TN_PUSH(cx, partner, tn_int(cx, (i ^ apart) + (i & apart ? lanes : 0)));
        }
        for (int64_t i = 0; i < apart; i++) {
            tn_node a = fold_vectors(cx, combine, partials, i * lanes, lanes, lanes);
            tn_node b = fold_vectors(cx, combine, partials, (i + apart) * lanes, lanes, lanes);
            tn_node kept = tn_shuffle(cx, a, b, tn_list(cx, own.at, lanes));
            TN_PUSH(cx, statements,
                    tn_put(cx, a, tn_binary(cx, combine, kept, tn_shuffle(cx, a, b, tn_list(cx, partner.at, lanes)))));
        }
    }
    return tn_seq(cx, statements.at, statements.count);
}

tn_share tn_even_share(tn_ctx *cx, tn_node total, tn_node part) {
    tn_node first = tn_floor_div(cx, tn_mul(cx, part, total), part->extent);
    tn_node end = tn_floor_div(cx, tn_mul(cx, tn_add(cx, part, tn_int(cx, 1)), total), part->extent);
    return (tn_share){first, tn_simplify(cx, tn_sub(cx, end, first))};
}

tn_node tn_loops(tn_ctx *cx, tn_loop_kind kind, tn_nodes axes, tn_node body) {
    for (int i = axes.count - 1; i >= 0; i--) body = tn_for(cx, kind, axes.at[i], body);
    return body;
}

tn_node tn_at_point(tn_ctx *cx, tn_node root, tn_nodes axes, tn_node flat) {
    tn_node *coordinates = TN_NEW(cx, tn_node, (size_t)axes.count);
    tn_unflatten_index(cx, tn_space_of(cx, axes), flat, coordinates);
    return tn_substitute(cx, root, axes.at, coordinates, axes.count);
}

tn_node tn_branch(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise) {
    return tn_if(cx, tn_simplify(cx, condition), then, otherwise);
}

/* The inner axes stay whole loops until they hold a task's work. The next is cut into equal runs, and tasks are
 * numbered by those and by the axes outside it. */
tn_node tn_spread(tn_ctx *cx, tn_nodes axes, tn_node work, tn_node setup, tn_node body) {
    tn_node one = tn_int(cx, 1), enough = tn_int(cx, TASK_INSTRUCTIONS);
    tn_node cut = axes.count ? axes.at[--axes.count] : tn_counter(cx, "once", 1);
    while (axes.count && tn_likely(cx, work) * tn_likely(cx, cut->extent) <= TASK_INSTRUCTIONS) {
        body = tn_for(cx, TN_SERIAL, cut, body);
        work = tn_mul(cx, work, cut->extent);
        cut = axes.at[--axes.count];
    }
    tn_node longest = tn_max(cx, tn_floor_div(cx, enough, tn_max(cx, work, one)), one);
    tn_node run = tn_index_var(cx, "run", tn_simplify(cx, tn_max(cx, tn_floor_div(cx, cut->extent, longest), one)));
    tn_node length = tn_simplify(cx, tn_ceil_div(cx, cut->extent, run->extent)), first = tn_mul(cx, run, length);
    tn_node step = tn_index_var(cx, "step", length);
    tn_node steps = tn_simplify(cx, tn_max(cx, tn_min(cx, length, tn_sub(cx, cut->extent, first)), tn_int(cx, 0)));
    body = tn_for_extent_of(cx, TN_SERIAL, step, steps, TN_SEQ_OF(cx, tn_bind(cx, cut, tn_add(cx, first, step)), body));

    tn_nodes numbered = {0}, statements = {0};
    TN_EACH (axis, axes) TN_PUSH(cx, numbered, *axis);
    TN_PUSH(cx, numbered, run);
    tn_node task = tn_index_var(cx, "task", tn_point_count(cx, numbered));
    TN_PUSH(cx, statements, setup);
    TN_EACH (axis, numbered) TN_PUSH(cx, statements, tn_bind(cx, *axis, tn_at_point(cx, *axis, numbered, task)));
    TN_PUSH(cx, statements, body);
    return tn_for(cx, TN_PARALLEL, task, tn_seq(cx, statements.at, statements.count));
}

typedef struct {
    tn_map sizes_only; /* the sizes, and what is computed from them alone */
    tn_nodes definitions;
} hoisting;

static tn_node hoist(tn_rewriter *rewriter, tn_node node) {
    tn_ctx *cx = rewriter->cx;
    hoisting *h = rewriter->state;
    node = tn_rewrite_children(rewriter, node);
    if (!node->count || !tn_has_flag(node, TN_EXPR)) return node;
    TN_EACH (child, *node)
        if (!tn_is_literal(*child) && !tn_map_get(&h->sizes_only, *child)) return node;
    bool costly = node->kind == TN_SELECT ||
                  ((node->kind == TN_FLOOR_DIV || node->kind == TN_FLOOR_MOD) && node->at[1]->kind != TN_INT);
    if (costly && tn_dtype_equal(node->dtype, TN_I64) && tn_bounds(cx, node).low >= 0) {
        tn_node value = node;
        node = tn_index_var(cx, "count", tn_int(cx, INT64_MAX));
        TN_PUSH(cx, h->definitions, tn_bind(cx, node, value));
    }
    tn_map_put(cx, &h->sizes_only, node, node);
    return node;
}

tn_node tn_hoist_size_arithmetic(tn_ctx *cx, tn_node code) {
    hoisting h = {0};
    tn_nodes vars = tn_free_vars(cx, code);
    TN_EACH (var, vars)
        if (!tn_is_tensor(*var)) tn_map_put(cx, &h.sizes_only, *var, *var);
    code = tn_rewrite(cx, code, hoist, &h);
    return TN_SEQ_OF(cx, tn_seq(cx, h.definitions.at, h.definitions.count), code);
}

int tn_lane_count(const tn_generator *g, tn_nest nest) {
    int64_t widest = tn_max64(4, tn_dtype_size(nest.buffer->dtype));
    tn_nodes loads = tn_collect(g->cx, nest.value, TN_LOAD);
    TN_EACH (load, loads)
        if (tn_is_float((*load)->dtype)) widest = tn_max64(widest, tn_dtype_size((*load)->dtype));
    return g->target->vector_bytes / (int)widest;
}
