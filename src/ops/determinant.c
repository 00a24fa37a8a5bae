/* Determinants, by Gaussian elimination with partial pivoting in f64. */
#include "ops/elementwise.h"

static tn_node infer_det(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0];
    tn_require_rank(cx, call, x, 3, 3);
    tn_require_same_extent(graph, call, x, 1, x, 2);
    return tn_tensor_type(cx, x->dtype, x->type->at, 1);
}

typedef struct {
    tn_ctx *cx;
    tn_node n, matrix, pivot, product; /* the last three are buffers */
    tn_node k;                         /* the column being cleared */
} elimination;

static tn_node get(const elimination *e, tn_node row, tn_node column) {
    return tn_load(e->cx, e->matrix, (tn_node[]){row, column});
}
static tn_node put(const elimination *e, tn_node row, tn_node column, tn_node value) {
    return tn_store(e->cx, e->matrix, value, (tn_node[]){row, column});
}

/* A loop in which k + step goes to the end of the matrix, starting `skip` past k. */
static tn_node to_the_end(const elimination *e, tn_node step, int skip, tn_node body) {
    return tn_for_extent_of(e->cx, TN_SERIAL, step, tn_plus(e->cx, tn_sub(e->cx, e->n, e->k), -skip), body);
}

/* A NaN is chosen wherever there is one, so that it reaches the result. */
static tn_node find_pivot(const elimination *e) {
    tn_ctx *cx = e->cx;
    tn_node step = tn_index_var(cx, "row", e->n), row = tn_add(cx, e->k, step),
            size = TN_MATH_OF(cx, FABS, get(e, row, e->k));
    tn_node best = TN_MATH_OF(cx, FABS, get(e, tn_load(cx, e->pivot, NULL), e->k));
    tn_node better = tn_or(cx, tn_lt(cx, best, size), tn_ne(cx, size, size));
    return TN_SEQ_OF(cx, tn_store(cx, e->pivot, e->k, NULL),
                     to_the_end(e, step, 0, tn_if(cx, better, tn_store(cx, e->pivot, row, NULL), NULL)));
}

static tn_node swap_in_pivot(const elimination *e) {
    tn_ctx *cx = e->cx;
    tn_node step = tn_index_var(cx, "column", e->n), column = tn_add(cx, e->k, step), row = tn_load(cx, e->pivot, NULL);
    tn_node kept = tn_var(cx, "kept", TN_F64), pivot = get(e, e->k, e->k);
    tn_node swap = TN_SEQ_OF(cx, tn_bind(cx, kept, get(e, row, column)), put(e, row, column, get(e, e->k, column)),
                             put(e, e->k, column, kept));
    tn_node factor = tn_select(cx, tn_eq(cx, row, e->k), pivot, tn_times(cx, pivot, -1));
    return TN_SEQ_OF(cx, to_the_end(e, step, 0, swap),
                     tn_store(cx, e->product, tn_mul(cx, tn_load(cx, e->product, NULL), factor), NULL));
}

static tn_node clear_column(const elimination *e) {
    tn_ctx *cx = e->cx;
    tn_node down = tn_index_var(cx, "row", e->n), across = tn_index_var(cx, "column", e->n),
            next = tn_plus(cx, e->k, 1);
    tn_node row = tn_add(cx, next, down), column = tn_add(cx, next, across), share = tn_var(cx, "share", TN_F64);
    tn_node pivot = get(e, e->k, e->k), zero = tn_like(cx, pivot, 0);
    tn_node update = put(e, row, column, tn_sub(cx, get(e, row, column), tn_mul(cx, share, get(e, e->k, column))));
    tn_node ratio = tn_select(cx, tn_eq(cx, pivot, zero), zero, tn_div(cx, get(e, row, e->k), pivot));
    return to_the_end(e, down, 1, TN_SEQ_OF(cx, tn_bind(cx, share, ratio), to_the_end(e, across, 1, update)));
}

static tn_node det_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node x = call->at[0], n = tn_dim(x, 1), item = tn_index_var(cx, "item", tn_dim(x, 0));
    elimination e = {.cx = cx,
                     .n = n,
                     .matrix = tn_tensor_var(cx, "matrix", tn_tensor_type(cx, TN_F64, TN_NODES_OF(n, n))),
                     .pivot = tn_tensor_var(cx, "pivot", tn_tensor_type(cx, TN_I64, NULL, 0)),
                     .product = tn_tensor_var(cx, "product", tn_tensor_type(cx, TN_F64, NULL, 0)),
                     .k = tn_index_var(cx, "k", n)};
    tn_node row = tn_index_var(cx, "row", n), column = tn_index_var(cx, "column", n);
    tn_node copy = put(&e, row, column, tn_cast(cx, TN_F64, tn_load(cx, x, (tn_node[]){item, row, column})));
    tn_node body = TN_SEQ_OF(
        cx, tn_alloc_buffer(cx, e.matrix, TN_TASK), tn_alloc_buffer(cx, e.pivot, TN_LOCAL),
        tn_alloc_buffer(cx, e.product, TN_LOCAL), tn_for(cx, TN_SERIAL, row, tn_for(cx, TN_SERIAL, column, copy)),
        tn_store(cx, e.product, tn_number(cx, TN_F64, 1), NULL),
        tn_for(cx, TN_SERIAL, e.k, TN_SEQ_OF(cx, find_pivot(&e), swap_in_pivot(&e), clear_column(&e))),
        tn_store(cx, result, tn_cast(cx, x->dtype, tn_load(cx, e.product, NULL)), &item));
    return tn_for(cx, TN_PARALLEL, item, body);
}

/* Of [matrices, n, n]. */
const tn_op tn_op_det = {
    .signature = "det(x: float tensor)",
    .infer = infer_det,
    .program = det_program,
};
