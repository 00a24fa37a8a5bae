/* Operators that choose elements by their values, so that most cannot know their result's size before they run. */
#include "import/onnx/converter.h"

static tn_node flattened(tn_onnx_call *c, tn_node x) { return EMIT(reshape, x, TN_INTS(c->cx, -1)); }
static tn_node number(tn_onnx_call *c, int64_t value) { return tn_scalar_tensor(c->cx, tn_int(c->cx, value)); }

/* The indices on `axis` of the elements of `x` at these row-major positions. */
static tn_node coordinates(tn_onnx_call *c, tn_node x, tn_node positions, int axis) {
    tn_ctx *cx = c->cx;
    tn_node inner = tn_tensor_type(cx, x->dtype, x->type->at + axis + 1, tn_rank(x) - axis - 1);
    tn_node rows = EMIT(floor_divide, positions, tn_scalar_tensor(cx, tn_element_count(cx, inner)));
    return axis ? EMIT(floor_mod, rows, tn_scalar_tensor(cx, tn_dim(x, axis))) : rows;
}

static tn_node stacked(tn_onnx_call *c, tn_shape vectors, int axis) {
    TN_EACH (vector, vectors) *vector = EMIT(expand_dims, *vector, TN_INTS(c->cx, axis));
    return EMIT(concat, tn_list(c->cx, vectors.at, vectors.count), tn_int(c->cx, axis));
}

static tn_node convert_non_zero(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), positions = tn_all_true_positions(c->graph, tn_onnx_cast(c, x, TN_BOOL));
    if (!tn_rank(x)) return EMIT(full, TN_LIST_OF(cx, tn_int(cx, 0), tn_dim(positions, 0)), number(c, 0));
    tn_shape rows = {0};
    for (int axis = 0; axis < tn_rank(x); axis++) tn_add_axis(cx, &rows, coordinates(c, x, positions, axis));
    return stacked(c, rows, 0);
}

/* Without the attribute, the input is flattened. */
static int optional_axis(tn_onnx_call *c, tn_node *x) {
    if (!tn_onnx_has(c, "axis")) *x = flattened(c, *x);
    return tn_onnx_axis(c, "axis", 0, tn_rank(*x));
}

static tn_node convert_compress(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0), condition = tn_onnx_input(c, 1), axis = tn_int(c->cx, optional_axis(c, &x));
    tn_onnx_check_rank(c, condition, 1, 1);
    return EMIT(take, x, tn_all_true_positions(c->graph, condition), axis);
}

/* The matrix with a row for each slice along `axis`. */
static tn_node slices_as_rows(tn_onnx_call *c, tn_node x, int axis) {
    int64_t order[TN_MAX_RANK] = {axis};
    for (int i = 1; i < tn_rank(x); i++) order[i] = i <= axis ? i - 1 : i;
    return tn_onnx_as_matrix(c, EMIT(permute_dims, x, tn_ints(c->cx, order, tn_rank(x))), 1);
}

/* Whether each row, taken in this order, differs from the one before it. Lone NaNs count as one value, as in NumPy. */
static tn_node starts_of_runs(tn_onnx_call *c, tn_node rows, tn_node order) {
    tn_node ranks = tn_onnx_iota(c, tn_dim(rows, 0)), here = EMIT(take, rows, order);
    tn_node before = EMIT(take, here, EMIT(maximum, EMIT(subtract, ranks, number(c, 1)), number(c, 0)));
    tn_node differs = EMIT(not_equal, here, before);
    if (tn_is_float(rows->dtype) && (!tn_onnx_has(c, "axis") || tn_rank(tn_onnx_input(c, 0)) == 1))
        differs = EMIT(logical_and, differs, EMIT(logical_not, EMIT(isnan, before)));
    return EMIT(logical_or, EMIT(equal, ranks, number(c, 0)), EMIT(max, differs, TN_INTS(c->cx, 1)));
}

static tn_node zeros_like(tn_onnx_call *c, tn_node x) { return EMIT(full, tn_shape_of(c->cx, x), number(c, 0)); }

static tn_node convert_unique(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0);
    int axis = optional_axis(c, &x);
    tn_node rows = slices_as_rows(c, x, axis), order = EMIT(argsort_rows, rows),
            starts = starts_of_runs(c, rows, order);
    tn_node firsts = EMIT(take, order, tn_all_true_positions(c->graph, starts));
    tn_node runs = EMIT(subtract, EMIT(cumsum, tn_onnx_cast(c, starts, TN_I64), tn_int(cx, 0)), number(c, 1));
    if (!tn_onnx_flag(c, "sorted", true)) {
        tn_node by_appearance = EMIT(argsort, firsts), places = tn_onnx_iota(c, tn_dim(firsts, 0));
        runs = EMIT(take, EMIT(scatter_elements, places, by_appearance, places), runs);
        firsts = EMIT(take, firsts, by_appearance);
    }
    tn_node ones = EMIT(full, tn_shape_of(cx, runs), number(c, 1));
    tn_onnx_yield(c, 1, firsts);
    tn_onnx_yield(c, 2, EMIT(scatter_elements, runs, order, runs));
    tn_onnx_yield(c, 3, EMIT(scatter_elements, zeros_like(c, firsts), runs, ones, NULL, tn_string(cx, "add")));
    return EMIT(take, x, firsts, tn_int(cx, axis));
}

static tn_node convert_top_k(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), axis = tn_int(cx, tn_onnx_axis(c, "axis", -1, tn_rank(x)));
    tn_node k = c->opset < 10 ? TN_INTS(cx, tn_onnx_count(c, "k")) : tn_onnx_sizes(c, tn_onnx_list(c, "K", 1, 0), "K");
    tn_onnx_check_length(c, k, "K", 1);
    if (c->opset >= 11) tn_onnx_ignore(c, "sorted"); /* without it, any order is right */
    tn_node indices = EMIT(argsort, x, axis, tn_bool(cx, c->opset < 11 || tn_onnx_flag(c, "largest", true)), k->at[0]);
    tn_onnx_yield(c, 1, indices);
    return EMIT(gather_elements, x, indices, axis);
}

static tn_node convert_non_max_suppression(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node boxes = tn_onnx_input(c, 0), limit = tn_onnx_optional_input(c, 2), iou = tn_onnx_optional_input(c, 3);
    tn_onnx_check_rank(c, boxes, 3, 3);
    tn_node zero = tn_int(cx, 0), most = limit ? tn_onnx_scalar(c, limit, "max_output_boxes_per_class") : zero;
    most = tn_min(cx, tn_max(cx, tn_within_size_limit(cx, tn_cast(cx, TN_I64, most)), zero), tn_dim(boxes, 1));
    if (!iou) iou = tn_number_like(cx, boxes, 0);
    tn_node overlap = tn_onnx_scalar(c, iou, "iou_threshold");
    tn_require(c->graph,
               tn_and(cx, tn_le(cx, tn_number(cx, overlap->dtype, 0), overlap),
                      tn_le(cx, overlap, tn_number(cx, overlap->dtype, 1))),
               "its 'iou_threshold' must be from 0 to 1");
    tn_node kept = EMIT(suppress_boxes, boxes, tn_onnx_input(c, 1), tn_plain_extent(c->graph, most, "a count"), iou,
                        tn_onnx_optional_input(c, 4), tn_bool(cx, tn_onnx_flag(c, "center_point_box", false)));
    tn_node positions = tn_all_true_positions(c->graph, EMIT(greater_equal, kept, number(c, 0)));
    tn_node images = coordinates(c, kept, positions, 0), classes = coordinates(c, kept, positions, 1);
    return stacked(c, (tn_shape){{images, classes, EMIT(take, flattened(c, kept), positions)}, 3}, 1);
}

const tn_onnx_operator tn_onnx_selections[] = {
    {"Compress", 9, convert_compress, NULL}, {"NonMaxSuppression", 10, convert_non_max_suppression, NULL},
    {"NonZero", 9, convert_non_zero, NULL},  {"TopK", 1, convert_top_k, NULL},
    {"Unique", 11, convert_unique, NULL},    {0},
};
