#include "ops/sort.h"

enum { LEAST_BATCH = 32, STEPS_PER_ELEMENT = 8 };

tn_node tn_sort_key(tn_ctx *cx, tn_node value, bool descending) {
    if (tn_is_bool(value->dtype)) value = tn_cast(cx, TN_U8, value);
    if (tn_is_float(value->dtype)) {
        bool wide = value->dtype.bits == 64;
        tn_dtype type = wide ? TN_I64 : TN_I32;
        tn_node real = tn_cast(cx, wide ? TN_F64 : TN_F32, value), bits = tn_reinterpret(cx, type, real);
        tn_node greatest = tn_literal(cx, type, tn_scalar_identity(TN_MIN, type)),
                magnitude = tn_and(cx, bits, greatest);
        value = tn_select(cx, tn_is_negative(cx, bits), tn_sub(cx, tn_like(cx, bits, 0), magnitude), magnitude);
        value = tn_select(cx, tn_ne(cx, real, real), greatest, value);
    }
    return descending ? tn_not(cx, value) : value;
}

static tn_sorter add_sorter(tn_ctx *cx, tn_nodes *statements, tn_dtype key, tn_node capacity) {
    tn_sorter s = {.capacity = tn_simplify(cx, capacity)};
    s.keys = tn_add_buffer(cx, statements, "keys", key, tn_times(cx, capacity, 2), TN_TASK);
    s.positions = tn_add_buffer(cx, statements, "positions", TN_I64, tn_times(cx, capacity, 2), TN_TASK);
    s.count = tn_add_local(cx, statements, "count", tn_int(cx, 0));
    s.start = tn_add_local(cx, statements, "start", tn_int(cx, 0));
    return s;
}

static tn_node slot(tn_ctx *cx, const tn_sorter *s, tn_node rank) { return tn_add(cx, tn_get(cx, s->start), rank); }

tn_node tn_sorted_position(tn_ctx *cx, const tn_sorter *s, tn_node rank) {
    return tn_get_at(cx, s->positions, slot(cx, s, rank));
}

/* Merges the two runs of `width` from `first` into the other half. No branch depends on a key. */
static tn_node merge_runs(tn_ctx *cx, const tn_sorter *s, tn_node first, tn_node width) {
    tn_nodes run = {0}, step = {0};
    tn_node limit = slot(cx, s, tn_get(cx, s->count)), i = tn_var(cx, "i", TN_I64);
    tn_node begin = tn_add_name(cx, &run, "begin", slot(cx, s, first));
    tn_node middle = tn_add_name(cx, &run, "middle", tn_min(cx, tn_add(cx, begin, width), limit));
    tn_node end = tn_add_name(cx, &run, "end", tn_min(cx, tn_add(cx, middle, width), limit));
    tn_node left = tn_add_local(cx, &run, "left", begin), right = tn_add_local(cx, &run, "right", middle);

    tn_node l = tn_get(cx, left), r = tn_get(cx, right), last = tn_plus(cx, end, -1);
    tn_node in_order =
        tn_le(cx, tn_get_at(cx, s->keys, tn_min(cx, l, last)), tn_get_at(cx, s->keys, tn_min(cx, r, last)));
    tn_node takes_left =
        tn_add_name(cx, &step, "takes_left", tn_and(cx, tn_lt(cx, l, middle), tn_or(cx, tn_le(cx, end, r), in_order)));
    tn_node from = tn_add_name(cx, &step, "source", tn_select(cx, takes_left, l, r));
    tn_node to = tn_add(cx, tn_sub(cx, s->capacity, tn_get(cx, s->start)), tn_add(cx, first, i));
    TN_PUSH(cx, step, tn_set_at(cx, s->keys, to, tn_get_at(cx, s->keys, from)));
    TN_PUSH(cx, step, tn_set_at(cx, s->positions, to, tn_get_at(cx, s->positions, from)));
    TN_PUSH(cx, step, tn_advance(cx, left, takes_left));
    TN_PUSH(cx, step, tn_advance(cx, right, tn_not(cx, takes_left)));
    TN_PUSH(cx, run, tn_for_extent_of(cx, TN_SERIAL, i, tn_sub(cx, end, begin), tn_seq_from(cx, step)));
    return tn_seq_from(cx, run);
}

static tn_node merge_sort(tn_ctx *cx, const tn_sorter *s) {
    tn_nodes statements = {0}, pass = {0};
    tn_node count = tn_get(cx, s->count), width = tn_add_local(cx, &statements, "width", tn_int(cx, 1));
    tn_node first = tn_add_local(cx, &pass, "first", tn_int(cx, 0)), doubled = tn_times(cx, tn_get(cx, width), 2);
    tn_node merge = merge_runs(cx, s, tn_get(cx, first), tn_get(cx, width));
    TN_PUSH(cx, pass,
            tn_while(cx, tn_lt(cx, tn_get(cx, first), count), TN_SEQ_OF(cx, merge, tn_advance(cx, first, doubled))));
    TN_PUSH(cx, pass, tn_set(cx, s->start, tn_sub(cx, s->capacity, tn_get(cx, s->start))));
    TN_PUSH(cx, pass, tn_set(cx, width, doubled));
    TN_PUSH(cx, statements, tn_while(cx, tn_lt(cx, tn_get(cx, width), count), tn_seq_from(cx, pass)));
    return tn_seq_from(cx, statements);
}

/* Gathers a batch of entries that beat the worst one kept, sorts them in, drops the surplus, and goes on. */
tn_sorter tn_add_sort(tn_ctx *cx, tn_nodes *statements, tn_node position, tn_node key, tn_node admitted,
                      tn_node wanted) {
    tn_node total = position->extent, one = tn_int(cx, 1);
    tn_sorter s =
        add_sorter(cx, statements, key->dtype, tn_min(cx, total, tn_plus(cx, tn_times(cx, wanted, 2), LEAST_BATCH)));
    tn_node next = tn_add_local(cx, statements, "next", tn_int(cx, 0)), count = tn_get(cx, s.count);
    tn_node worst = tn_add_local(cx, statements, "worst", tn_like(cx, key, 0));
    tn_node has_room = tn_add_local(cx, statements, "has_room", tn_bool(cx, true));

    tn_node append = TN_SEQ_OF(cx, tn_set_at(cx, s.keys, slot(cx, &s, count), key),
                               tn_set_at(cx, s.positions, slot(cx, &s, count), position), tn_advance(cx, s.count, one));
    tn_node enters = tn_and(cx, admitted, tn_or(cx, tn_get(cx, has_room), tn_lt(cx, key, tn_get(cx, worst))));
    tn_node offer = tn_replace(cx, tn_if(cx, enters, append, NULL), position, tn_get(cx, next));
    tn_node remains = tn_lt(cx, tn_get(cx, next), total);
    tn_node gather = tn_while(cx, tn_and(cx, remains, tn_lt(cx, count, s.capacity)),
                              TN_SEQ_OF(cx, offer, tn_advance(cx, next, one)));
    tn_node drop = TN_SEQ_OF(cx, tn_set(cx, s.count, wanted), tn_set(cx, has_room, tn_bool(cx, false)),
                             tn_set(cx, worst, tn_get_at(cx, s.keys, slot(cx, &s, tn_plus(cx, count, -1)))));
    tn_node batch = TN_SEQ_OF(cx, gather, merge_sort(cx, &s), tn_if(cx, tn_le(cx, wanted, count), drop, NULL));
    TN_PUSH(cx, *statements, tn_while(cx, tn_and(cx, remains, tn_lt(cx, tn_int(cx, 0), wanted)), batch));
    return s;
}

/* argsort */

static tn_node infer_argsort(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], k = tn_arg(cx, call, "k");
    int axis = tn_axis(cx, call->at[1], tn_rank(x));
    tn_shape shape = tn_extents(cx, x);
    if (k) {
        tn_require(graph, tn_le(cx, k, shape.at[axis]), "k may not exceed axis %d of %s", axis,
                   tn_format_shape(cx, x->type));
        shape.at[axis] = tn_require_extent(graph, call, k);
    }
    return tn_result_type(cx, TN_I64, &shape);
}

static tn_node argsort_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node x = call->at[0];
    int axis = tn_axis(cx, call->at[1], tn_rank(x));
    tn_node columns = tn_count_between(cx, x, axis + 1, tn_rank(x));
    tn_node row = tn_index_var(cx, "row", tn_simplify(cx, tn_mul(cx, tn_count_between(cx, x, 0, axis), columns)));
    tn_node position = tn_index_var(cx, "i", tn_dim(x, axis)), rank = tn_index_var(cx, "rank", tn_dim(call, axis));
    tn_shape at =
        tn_index_around(cx, x, axis, tn_floor_div(cx, row, columns), position, tn_floor_mod(cx, row, columns));
    tn_node key = tn_sort_key(cx, tn_load(cx, x, at.at), tn_arg(cx, call, "descending")->imm.i);
    tn_nodes body = {0};
    tn_sorter sorter = tn_add_sort(cx, &body, position, key, tn_bool(cx, true), rank->extent);
    at.at[axis] = rank;
    TN_PUSH(cx, body, tn_for(cx, TN_SERIAL, rank, tn_store(cx, result, tn_sorted_position(cx, &sorter, rank), at.at)));
    return tn_in_tasks(cx, row, tn_times(cx, position->extent, STEPS_PER_ELEMENT), tn_seq_from(cx, body));
}

/* The first `k` positions in sorted order, or all. Of equal elements the earlier comes first; NaN is the greatest. */
const tn_op tn_op_argsort = {
    .signature = "argsort(data: tensor, axis: int = -1, descending: bool = False, k: int = None)",
    .infer = infer_argsort,
    .program = argsort_program,
};

/* argsort_rows */

static tn_node infer_argsort_rows(tn_graph *graph, tn_node call) {
    tn_require_rank(graph->cx, call, call->at[0], 2, 2);
    return tn_tensor_type(graph->cx, TN_I64, call->at[0]->type->at, 1);
}

/* Sorts by each column in turn, from the last. */
static tn_node argsort_rows_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node x = call->at[0], rows = tn_dim(x, 0), pass = tn_index_var(cx, "pass", tn_dim(x, 1));
    tn_node i = tn_index_var(cx, "i", rows), j = tn_index_var(cx, "i", rows), k = tn_index_var(cx, "i", rows);
    tn_nodes body = {0};
    tn_sorter s = add_sorter(cx, &body, tn_sort_key(cx, tn_like(cx, x, 0), false)->dtype, rows);
    tn_node at[] = {tn_sorted_position(cx, &s, j), tn_sub(cx, tn_plus(cx, pass->extent, -1), pass)};
    tn_node read = tn_set_at(cx, s.keys, slot(cx, &s, j), tn_sort_key(cx, tn_load(cx, x, at), false));
    TN_PUSH(cx, body, tn_set(cx, s.count, rows));
    TN_PUSH(cx, body, tn_for(cx, TN_SERIAL, i, tn_set_at(cx, s.positions, i, i)));
    TN_PUSH(cx, body, tn_for(cx, TN_SERIAL, pass, TN_SEQ_OF(cx, tn_for(cx, TN_SERIAL, j, read), merge_sort(cx, &s))));
    TN_PUSH(cx, body, tn_for(cx, TN_SERIAL, k, tn_set_at(cx, result, k, tn_sorted_position(cx, &s, k))));
    return tn_for(cx, TN_PARALLEL, tn_index_var(cx, "task", tn_int(cx, 1)), tn_seq_from(cx, body));
}

/* The positions of a matrix's rows in lexicographic order. */
const tn_op tn_op_argsort_rows = {
    .signature = "argsort_rows(data: tensor)",
    .infer = infer_argsort_rows,
    .program = argsort_rows_program,
};
