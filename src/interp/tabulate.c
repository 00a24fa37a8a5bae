/* Computing an operator's result from the expression for one of its elements, a strip of elements at a time.
 * Float reductions accumulate in f64. */
#include "interp/machine.h"

#include "ops/op.h"

enum { STRIP = 256, ROW_BLOCK = 8 };

typedef struct {
    tn_node var;
    int64_t extent, stride; /* in the result; 0 for an axis that is reduced */
} axis;

/* The points of a space are numbered in row-major order. */
typedef TN_ARRAY(axis) space;

static int64_t point_count(tn_ctx *cx, space s) {
    int64_t count = 1;
    TN_EACH (a, s)
        if (__builtin_mul_overflow(count, a->extent, &count)) tn_fail(cx, "a reduction has more than 2^63 terms");
    return count;
}

static space join(tn_ctx *cx, space outer, space inner) {
    space both = {0};
    TN_EACH (a, outer) TN_PUSH(cx, both, *a);
    TN_EACH (a, inner) TN_PUSH(cx, both, *a);
    return both;
}

static int64_t offset_in_result(space s, int64_t point) {
    int64_t offset = 0;
    for (int i = s.count - 1; i >= 0; point /= s.at[i--].extent) offset += point % s.at[i].extent * s.at[i].stride;
    return offset;
}

/* The values of an expression at the points of a space, in order. */
typedef struct {
    tn_frame *frame;
    space space;
    tn_step **coordinates;
    tn_tape tape;
    int64_t next_point, end;
    int lane, lanes;
} stream;

static stream open_stream(tn_frame *frame, tn_node expr, space s) {
    tn_ctx *cx = frame->cx;
    tn_step **coordinates = TN_SCRATCH(cx, tn_step *, (size_t)s.count);
    for (int i = 0; i < s.count; i++) /* work on an axis with one point is done once for the strip */
        coordinates[i] = tn_new_step(cx, &cx->scratch, s.at[i].var, s.at[i].extent > 1 ? STRIP : 1);
    tn_tape tape = tn_compile_tape(frame, &cx->scratch, expr, coordinates, s.count);
    return (stream){.frame = frame, .space = s, .coordinates = coordinates, .tape = tape, .end = point_count(cx, s)};
}

static void compute_strip(stream *s) {
    s->lane = 0;
    s->lanes = (int)tn_min64(STRIP, s->end - s->next_point);
    int64_t period = 1; /* how many points pass before this coordinate steps */
    for (int i = s->space.count - 1; i >= 0; period *= s->space.at[i--].extent) {
        int64_t extent = s->space.at[i].extent;
        int64_t coordinate = s->next_point / period % extent, phase = s->next_point % period;
        for (int lane = 0; extent > 1 && lane < s->lanes; lane++) {
            s->coordinates[i]->values[lane].i = coordinate;
            if (++phase < period) continue;
            phase = 0;
            if (++coordinate == extent) coordinate = 0;
        }
    }
    tn_run_tape(s->frame, &s->tape, s->lanes);
    s->next_point += s->lanes;
}

static inline tn_scalar next_value(stream *s) {
    if (s->lane == s->lanes) compute_strip(s);
    return tn_lane(s->tape.result, s->lane++);
}

static void map_elements(tn_frame *frame, tn_node element, space outputs, const tn_array *result) {
    stream values = open_stream(frame, element, outputs);
    for (int64_t i = 0; i < result->count; i++) tn_scalar_write(result->dtype, result->data, i, next_value(&values));
}

static void reduce_elements(tn_frame *frame, tn_node reduction, space outputs, space reduced, const tn_array *result) {
    tn_kind combine = (tn_kind)reduction->imm.i;
    tn_dtype type = tn_is_float(result->dtype) ? TN_F64 : result->dtype;
    int64_t depth = point_count(frame->cx, reduced);
    stream terms = open_stream(frame, tn_reduce_value(reduction), join(frame->cx, outputs, reduced));
    for (int64_t i = 0; i < result->count; i++) {
        tn_scalar total = tn_scalar_identity(combine, type);
        for (int64_t k = 0; k < depth; k++) total = tn_scalar_binary(combine, type, total, next_value(&terms));
        tn_scalar_write(result->dtype, result->data, i, total);
    }
}

/* A sum of products is a batch of matrix products, whatever its factors are: a row is a point of the axes that the
 * right factor ignores, and a column one of those that only the left factor ignores. Each factor is then evaluated
 * once for each of its own points, and not once for each product. */
typedef struct {
    tn_node left, right;
    space batch, rows, columns;
} contraction;

static contraction classify_axes(tn_ctx *cx, tn_node left, tn_node right, space outputs) {
    contraction c = {.left = left, .right = right};
    TN_EACH (a, outputs) {
        space *role = !tn_contains(cx, right, a->var) ? &c.rows : tn_contains(cx, left, a->var) ? &c.batch : &c.columns;
        TN_PUSH(cx, *role, *a);
    }
    return c;
}

static void dot_products(const double *rows, const double *column, int64_t depth, double *results) {
    double sums[ROW_BLOCK] = {0};
    for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 8
        for (int r = 0; r < ROW_BLOCK; r++) sums[r] += rows[k * ROW_BLOCK + r] * column[k];
    }
    for (int r = 0; r < ROW_BLOCK; r++) results[r] = sums[r];
}

/* Holds all of one matrix on the right, and a block of rows on the left. */
static void contract(tn_frame *frame, contraction c, space reduced, const tn_array *result) {
    tn_ctx *cx = frame->cx;
    int64_t batches = point_count(cx, c.batch), depth = point_count(cx, reduced);
    int64_t rows = point_count(cx, c.rows), columns = point_count(cx, c.columns);
    stream left = open_stream(frame, c.left, join(cx, join(cx, c.batch, c.rows), reduced));
    stream right = open_stream(frame, c.right, join(cx, join(cx, c.batch, c.columns), reduced));
    double *block = tn_alloc(cx, &cx->scratch, (size_t)depth, ROW_BLOCK * sizeof *block);
    double *matrix = TN_SCRATCH(cx, double, (size_t)(columns * depth));
    int64_t *column_offsets = TN_SCRATCH(cx, int64_t, (size_t)columns);
    for (int64_t column = 0; column < columns; column++) column_offsets[column] = offset_in_result(c.columns, column);

    for (int64_t batch = 0; batch < batches; batch++) {
        for (int64_t i = 0; i < columns * depth; i++) matrix[i] = next_value(&right).f;
        for (int64_t row = 0; row < rows; row += ROW_BLOCK) {
            int height = (int)tn_min64(ROW_BLOCK, rows - row);
            int64_t row_offsets[ROW_BLOCK];
            for (int r = 0; r < height; r++) {
                row_offsets[r] = offset_in_result(c.batch, batch) + offset_in_result(c.rows, row + r);
                for (int64_t k = 0; k < depth; k++) block[k * ROW_BLOCK + r] = next_value(&left).f;
            }
            for (int64_t column = 0; column < columns; column++) {
                double sums[ROW_BLOCK];
                dot_products(block, matrix + column * depth, depth, sums);
                for (int r = 0; r < height; r++)
                    tn_scalar_write(result->dtype, result->data, row_offsets[r] + column_offsets[column],
                                    (tn_scalar){.f = sums[r]});
            }
        }
    }
}

static void tabulate_reduction(tn_frame *frame, tn_node reduction, space outputs, const tn_array *result) {
    tn_ctx *cx = frame->cx;
    space reduced = {0};
    for (int i = 1; i < reduction->count; i++)
        TN_PUSH(cx, reduced,
                (axis){reduction->at[i], tn_max64(tn_evaluate_int(frame, reduction->at[i]->extent), 0), 0});
    tn_node term = tn_reduce_value(reduction);
    if (reduction->imm.i == TN_ADD && term->kind == TN_MUL && tn_is_float(term->dtype)) {
        contraction c = classify_axes(cx, term->at[0], term->at[1], outputs);
        if (point_count(cx, c.rows) < point_count(cx, c.columns)) c = classify_axes(cx, c.right, c.left, outputs);
        if (point_count(cx, c.rows) > 1) {
            contract(frame, c, reduced, result);
            return;
        }
    }
    reduce_elements(frame, reduction, outputs, reduced, result);
}

void tn_tabulate(tn_frame *frame, tn_node call, const tn_array *result) {
    tn_ctx *cx = frame->cx;
    if (!result->count) return;
    tn_node index[TN_MAX_RANK];
    space outputs = {0};
    int64_t stride = result->count;
    for (int i = 0; i < result->rank; i++) {
        index[i] = tn_index_var(cx, "i", tn_dim(call, i));
        stride /= result->shape[i];
        TN_PUSH(cx, outputs, (axis){index[i], result->shape[i], stride});
    }
    tn_node element = tn_op_of(call)->element(cx, call, index);
    TN_ASSERT(cx, tn_dtype_equal(element->dtype, result->dtype));
    tn_mark mark = tn_arena_mark(&cx->scratch);
    if (element->kind == TN_REDUCE)
        tabulate_reduction(frame, element, outputs, result);
    else
        map_elements(frame, element, outputs, result);
    tn_arena_rewind(&cx->scratch, mark);
}
