#include "strategy/tile.h"

#include <math.h>

enum {
    SHORT_LOOP = 7,       /* steps; unrolling a window's taps would let rows share loads, and spill */
    MAX_ROW_POINTERS = 8, /* what x86's general registers hold beside the loop's own */
    MAX_ROWS = 12,
    MAX_VECTORS = 8,
    TILE_OVERHEAD = 30,      /* cycles to start a tile and drain its last sums */
    SHORT_EPILOGUE = 12,     /* instructions */
    EPILOGUE_VECTORS = 3,    /* taken together in a long one, to hide latencies */
    L2_BYTES_PER_CYCLE = 24, /* that a stream can count on */
    CACHE_LINE = 64,
    PAGE = 4096,
    SPARE_WAYS = 6, /* of an L1 set, beside those that the right streams through */
};

/* Rows that lie a multiple of a page apart compete for one set of the L1 cache. */
static int64_t rows_in_one_set(int rows, int64_t row_bytes) {
    return rows * tn_min64(row_bytes & -row_bytes, PAGE) / PAGE;
}

static double tile_cycles(const tn_target *target, tn_tile_shape shape, tn_tile_problem problem) {
    int sums = shape.rows * shape.vectors, loads = shape.rows + shape.vectors;
    double streaming = problem.right_in_l1 ? 0 : (double)shape.vectors * target->vector_bytes / L2_BYTES_PER_CYCLE;
    double arithmetic = sums * problem.inner.cost / target->fma_pipes, loading = (double)loads / target->load_pipes;
    double step = fmax(fmax(arithmetic, (target->fma_latency + 1.0) / (problem.inner.round > 1 ? 1.5 : 1)),
                       fmax(loading, streaming));
    /* A tile that is close to another limit stalls more often than one that is not. */
    step += (problem.inner.round > 1 ? 0.3 : 0.15) * loading + 0.03 * streaming;
    if (rows_in_one_set(shape.rows, problem.row_bytes) > SPARE_WAYS) step *= 1.2;
    return (double)problem.steps * step + sums + TILE_OVERHEAD;
}

static int registers_needed(const tn_target *target, tn_inner_product inner, int rows, int vectors) {
    /* Two broadcasts and two sums of operands. */
    if (inner.round > 1) return (rows + 2) * vectors + 4 + (target->vector_registers > 16);
    /* A broadcast, a product unless it is added at once, and one without which LLVM spills. */
    return (rows + 1) * vectors + 2 + !(inner.kind == TN_MUL ? target->has_fma : target->has_byte_dot);
}

tn_tile_shape tn_choose_tile(const tn_target *target, tn_tile_problem problem) {
    int64_t max_rows = tn_min64(tn_max64(problem.rows, 1), problem.evenly_spaced_rows ? MAX_ROWS : MAX_ROW_POINTERS);

    tn_tile_shape best = {1, 1, problem.lanes};
    double fewest = INFINITY;
    for (int vectors = 1; vectors <= MAX_VECTORS; vectors++) {
        if (problem.vectors && vectors != problem.vectors) continue;
        for (int rows = 1;
             rows <= max_rows && registers_needed(target, problem.inner, rows, vectors) <= target->vector_registers;
             rows++) {
            tn_tile_shape shape = {rows, vectors, problem.lanes};
            tn_tile_shape last = {(int)(problem.rows % rows), vectors, problem.lanes};
            int64_t whole_tiles = problem.rows / rows;
            double cycles = (double)whole_tiles * tile_cycles(target, shape, problem);
            int leftover = last.rows;
            if (problem.last_rows == TN_PADDED_TILE) last.rows = rows;
            if (problem.last_rows == TN_HALF_TILES && leftover > 1) last.rows = (rows + 1) / 2;
            int64_t last_tiles = leftover ? tn_ceil_div64(leftover, last.rows) : 0;
            cycles += (double)last_tiles * tile_cycles(target, last, problem);
            cycles *= (double)tn_ceil_div64(problem.columns, tn_tile_width(shape));
            if (cycles < fewest) best = shape, fewest = cycles;
        }
    }
    return best;
}

tn_tile tn_retyped_tile(tn_ctx *cx, const tn_tile *tile, tn_dtype type) {
    tn_tile other = *tile;
    other.sums = tn_flat_buffer(cx, "sums", type, tn_int(cx, tile->shape.rows * tn_tile_width(tile->shape)));
    other.held = tn_flat_buffer(cx, "right", type, tn_int(cx, 2 * tn_tile_width(tile->shape)));
    other.sum = tn_read(cx, other.sums, tn_simplify(cx, tn_join(cx, tn_join(cx, tile->row, tile->vector), tile->lane)));
    return other;
}

tn_tile tn_new_tile(tn_ctx *cx, tn_tile_shape shape, tn_dtype type) {
    tn_tile tile = {.shape = shape, .row = tn_counter(cx, "row", shape.rows)};
    tile.vector = tn_counter(cx, "vector", shape.vectors);
    tile.lane = tn_counter(cx, "lane", shape.lanes);
    tile.column = tn_join(cx, tile.vector, tile.lane);
    return tn_retyped_tile(cx, &tile, type);
}

tn_node tn_across_row(tn_ctx *cx, const tn_tile *tile, tn_node statement) {
    return tn_for(cx, TN_UNROLLED, tile->vector, tn_for(cx, TN_VECTORIZED, tile->lane, statement));
}

tn_node tn_new_line(tn_ctx *cx, const tn_tile *tile, const char *name, tn_node value, tn_nodes *code) {
    tn_node load =
        tn_read(cx, tn_flat_buffer(cx, name, value->dtype, tn_int(cx, tn_tile_width(tile->shape))), tile->column);
    TN_PUSH(cx, *code, tn_alloc_buffer(cx, tn_buffer_of(load), TN_LOCAL));
    TN_PUSH(cx, *code, tn_across_row(cx, tile, tn_put(cx, load, value)));
    return load;
}

tn_node tn_for_each_sum(tn_ctx *cx, const tn_tile *tile, tn_node statement) {
    return tn_for(cx, TN_UNROLLED, tile->row, tn_across_row(cx, tile, statement));
}

tn_tile_prefetch tn_prefetch_span(tn_ctx *cx, tn_node first, tn_node steps, int64_t each, int unrolled,
                                  const tn_tile_turn *turn) {
    tn_node per_step = tn_simplify(cx, tn_ceil_div(cx, tn_int(cx, each), tn_max(cx, turn->tiles, tn_int(cx, 1))));
    tn_node start = tn_add(cx, first->at[1], tn_mul(cx, steps, tn_mul(cx, turn->number, per_step)));
    int64_t most = unrolled * tn_ceil_div64(each, turn->fewest_tiles) * tn_dtype_size(first->dtype);
    tn_node line = tn_counter(cx, "line", tn_ceil_div64(most, CACHE_LINE)), position = tn_var(cx, "position", TN_I64);
    tn_node apart = tn_floor_div(cx, tn_mul(cx, per_step, tn_int(cx, unrolled)), line->extent);
    tn_node index = tn_add(cx, tn_add(cx, start, tn_mul(cx, position, per_step)), tn_mul(cx, line, apart));
    return (tn_tile_prefetch){position, tn_for(cx, TN_UNROLLED, line, tn_prefetch(cx, tn_buffer_of(first), index))};
}

tn_tile_prefetch tn_prefetch_next_slab(tn_ctx *cx, const tn_tile *tile, tn_node right, tn_nodes steps,
                                       const tn_tile_turn *turn) {
    int64_t width = tn_tile_width(tile->shape);
    tn_node zero = tn_int(cx, 0), count = tn_point_count(cx, steps);
    tn_node start = tn_substitute(cx, right->at[1], (tn_node[]){tile->vector, tile->lane}, TN_NODES_OF(zero, zero));
    TN_EACH (step, steps) start = tn_replace(cx, start, *step, zero);
    tn_node next = tn_read(cx, tn_buffer_of(right), tn_add(cx, start, tn_mul(cx, count, tn_int(cx, width))));
    return tn_prefetch_span(cx, next, count, width, TN_STEPS_UNROLLED, turn);
}

/* The tiles take the slab's rows in turn, each at a pace of one row every `tiles` steps. */
tn_tile_prefetch tn_prefetch_unpacked_slab(tn_ctx *cx, const tn_tile *tile, tn_node source, tn_node step,
                                           const tn_tile_turn *turn) {
    tn_node position = tn_var(cx, "position", TN_I64), scale = tn_int(cx, 1 << 16);
    tn_node pace = tn_ceil_div(cx, scale, tn_max(cx, turn->tiles, tn_int(cx, 1)));
    tn_node row =
        tn_floor_div(cx, tn_mul(cx, tn_add(cx, tn_mul(cx, turn->number, step->extent), position), pace), scale);
    tn_node index = tn_substitute(cx, source->at[1], (tn_node[]){step, tile->lane}, TN_NODES_OF(row, tn_int(cx, 0)));
    return (tn_tile_prefetch){position,
                              tn_for(cx, TN_UNROLLED, tile->vector, tn_prefetch(cx, tn_buffer_of(source), index))};
}

tn_node tn_start_tile(tn_ctx *cx, const tn_tile *tile, tn_node value) {
    return TN_SEQ_OF(cx, tn_alloc_buffer(cx, tile->sums, TN_LOCAL), tn_alloc_buffer(cx, tile->held, TN_LOCAL),
                     tn_for_each_sum(cx, tile, tn_put(cx, tile->sum, value)));
}

tn_node tn_tile_step(tn_ctx *cx, const tn_tile *tile, tn_node product, const tn_node *rights, int count) {
    tn_node held[2], loads = NULL;
    for (int i = 0; i < count; i++) {
        held[i] = tn_read(cx, tile->held, tn_add(cx, tn_int(cx, i * tn_tile_width(tile->shape)), tile->column));
        loads = TN_SEQ_OF(cx, loads, tn_across_row(cx, tile, tn_put(cx, held[i], rights[i])));
    }
    product = tn_substitute(cx, product, rights, held, count);
    return TN_SEQ_OF(cx, loads,
                     tn_for_each_sum(cx, tile, tn_put(cx, tile->sum, tn_accumulate(cx, TN_ADD, tile->sum, product))));
}

tn_node tn_tile_sweep(tn_ctx *cx, tn_nodes steps, tn_node step, int unrolled, tn_tile_prefetch prefetch) {
    tn_node position = tn_flat_index(cx, tn_space_of(cx, steps), steps.at), axis = steps.at[--steps.count];
    bool is_short = axis->extent->kind == TN_INT && axis->extent->imm.i <= SHORT_LOOP;
    tn_node within = tn_counter(cx, "step", is_short ? 1 : unrolled);
    tn_node group = tn_index_var(cx, axis->name, tn_simplify(cx, tn_floor_div(cx, axis->extent, within->extent)));
    tn_node grouped = tn_mul(cx, group->extent, within->extent);
    tn_node rest = tn_index_var(cx, "rest", tn_simplify(cx, tn_sub(cx, axis->extent, grouped)));
    position = tn_replace(cx, position, axis, tn_mul(cx, group, within->extent));
    tn_node fetch = prefetch.statement ? tn_replace(cx, prefetch.statement, prefetch.position, position) : NULL;
    tn_node whole = tn_for(cx, TN_UNROLLED, within, tn_replace(cx, step, axis, tn_join(cx, group, within)));
    tn_node sweep = TN_SEQ_OF(cx, tn_for(cx, TN_SERIAL, group, TN_SEQ_OF(cx, fetch, whole)),
                              tn_for(cx, TN_SERIAL, rest, tn_replace(cx, step, axis, tn_add(cx, grouped, rest))));
    return tn_loops(cx, TN_SERIAL, steps, sweep);
}

tn_node tn_tile_product(tn_ctx *cx, const tn_tile *tile, tn_nodes steps, tn_node product, tn_tile_prefetch prefetch) {
    tn_node step = tn_tile_step(cx, tile, product, &product->at[1], 1);
    return TN_SEQ_OF(cx, tn_start_tile(cx, tile, tn_number(cx, tile->sum->dtype, 0)),
                     tn_tile_sweep(cx, steps, step, TN_STEPS_UNROLLED, prefetch));
}

tn_node tn_tile_epilogue(tn_ctx *cx, const tn_tile *tile, tn_node store, int64_t instructions) {
    if (instructions <= SHORT_EPILOGUE) return tn_for_each_sum(cx, tile, store);
    /* A buffer that is indexed by a loop cannot live in registers, so the loop reads a copy. */
    tn_node copy = tn_tensor_var(cx, "finished", tile->sums->type), slot = tile->sum->at[1];
    int together = 1;
    while (together < tile->shape.rows &&
           (tile->shape.rows % together || together * tile->shape.vectors < EPILOGUE_VECTORS))
        together++;
    tn_node within = tn_counter(cx, "row", together), group = tn_counter(cx, "rows", tile->shape.rows / together);
    store = tn_substitute(cx, store, (tn_node[]){tile->sums, tile->row}, TN_NODES_OF(copy, tn_join(cx, group, within)));
    return TN_SEQ_OF(cx, tn_alloc_buffer(cx, copy, TN_LOCAL),
                     tn_for_each_sum(cx, tile, tn_assign(cx, copy, slot, tile->sum)),
                     tn_for(cx, TN_SERIAL, group, tn_for(cx, TN_UNROLLED, within, tn_across_row(cx, tile, store))));
}
