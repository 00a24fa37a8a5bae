/* Non-maximum suppression: for each image and class, boxes are kept from the best score down, unless they overlap one
 * that was kept before. */
#include "ops/sort.h"

enum { TOP, LEFT, BOTTOM, RIGHT, AREA, BOX_FIELDS, STEPS_PER_BOX = 16 };

typedef struct {
    tn_node at[BOX_FIELDS];
} box;

static tn_node infer_suppress_boxes(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node boxes = call->at[0], scores = call->at[1];
    tn_require_one_dtype(cx, call);
    tn_require_rank(cx, call, boxes, 3, 3);
    tn_require_rank(cx, call, scores, 3, 3);
    tn_require_same_extent(graph, call, boxes, 0, scores, 0);
    tn_require_same_extent(graph, call, boxes, 1, scores, 2);
    tn_require(graph, tn_eq(cx, tn_dim(boxes, 2), tn_int(cx, 4)), "the boxes %s must have 4 coordinates each",
               tn_format_shape(cx, boxes->type));
    tn_shape shape = tn_extents(cx, scores);
    shape.at[2] = tn_require_extent(graph, call, tn_arg(cx, call, "most"));
    return tn_result_type(cx, TN_I64, &shape);
}

static tn_node area_of(tn_ctx *cx, const box *b) {
    return tn_mul(cx, tn_sub(cx, b->at[BOTTOM], b->at[TOP]), tn_sub(cx, b->at[RIGHT], b->at[LEFT]));
}

static box read_box(tn_ctx *cx, tn_nodes *statements, tn_node call, tn_node image, tn_node position) {
    bool centred = tn_arg(cx, call, "centred")->imm.i;
    box b;
    for (int axis = 0; axis < 2; axis++) {
        tn_node p = tn_load(cx, call->at[0], (tn_node[]){image, position, tn_int(cx, axis)});
        tn_node q = tn_load(cx, call->at[0], (tn_node[]){image, position, tn_int(cx, axis + 2)});
        tn_node half = tn_times(cx, q, 0.5);
        b.at[TOP + axis] = tn_add_name(cx, statements, "low", centred ? tn_sub(cx, p, half) : tn_min(cx, p, q));
        b.at[BOTTOM + axis] = tn_add_name(cx, statements, "high", centred ? tn_add(cx, p, half) : tn_max(cx, p, q));
    }
    b.at[AREA] = tn_add_name(cx, statements, "area", area_of(cx, &b));
    return b;
}

static tn_node overlaps(tn_ctx *cx, const box *a, const box *b, tn_node threshold) {
    box both;
    tn_node meets = tn_bool(cx, true);
    for (int axis = 0; axis < 2; axis++) {
        both.at[TOP + axis] = tn_max(cx, a->at[TOP + axis], b->at[TOP + axis]);
        both.at[BOTTOM + axis] = tn_min(cx, a->at[BOTTOM + axis], b->at[BOTTOM + axis]);
        meets = tn_and(cx, meets, tn_lt(cx, both.at[TOP + axis], both.at[BOTTOM + axis]));
    }
    tn_node shared = area_of(cx, &both), covered = tn_sub(cx, tn_add(cx, a->at[AREA], b->at[AREA]), shared);
    return tn_and(cx, meets, tn_lt(cx, threshold, tn_div(cx, shared, covered)));
}

/* Sets `hit` if `candidate` overlaps one of the first `count` boxes of `kept`, which are tested a vector at a time.
 * Empty boxes, which meet nothing, fill up the last vector. */
static tn_node find_overlap(tn_ctx *cx, const box *candidate, const box *kept, tn_node count, tn_node threshold,
                            tn_node hit) {
    tn_nodes statements = {0};
    tn_node lanes = tn_int(cx, TN_PROGRAM_LANES), lane = tn_index_var(cx, "lane", lanes),
            each = tn_index_var(cx, "lane", lanes);
    tn_node first = tn_add_local(cx, &statements, "first", tn_int(cx, 0));
    tn_node hits = tn_add_buffer(cx, &statements, "hits", TN_I32, lanes, TN_LOCAL);
    tn_nodes step = {0};
    tn_node position = tn_add(cx, tn_add_name(cx, &step, "base", tn_get(cx, first)), lane);
    box other;
    for (int i = 0; i < BOX_FIELDS; i++) other.at[i] = tn_get_at(cx, kept->at[i], position);
    tn_node test = tn_set_at(cx, hits, lane, tn_cast(cx, TN_I32, overlaps(cx, candidate, &other, threshold)));
    TN_PUSH(cx, step, tn_for(cx, TN_VECTORIZED, lane, test));
    TN_PUSH(cx, step,
            tn_for(cx, TN_UNROLLED, each, tn_set(cx, hit, tn_or(cx, tn_get(cx, hit), tn_get_at(cx, hits, each)))));
    TN_PUSH(cx, step, tn_advance(cx, first, lanes));
    tn_node goes_on = tn_and(cx, tn_lt(cx, tn_get(cx, first), count), tn_eq(cx, tn_get(cx, hit), tn_like(cx, hit, 0)));
    TN_PUSH(cx, statements, tn_while(cx, goes_on, tn_seq_from(cx, step)));
    return tn_seq_from(cx, statements);
}

static box add_empty_boxes(tn_ctx *cx, tn_nodes *statements, tn_dtype type, tn_node count) {
    box kept;
    for (int field = 0; field < BOX_FIELDS; field++) {
        kept.at[field] = tn_add_buffer(cx, statements, "kept", type, tn_plus(cx, count, TN_PROGRAM_LANES), TN_TASK);
        tn_node i = tn_index_var(cx, "i", tn_dim(kept.at[field], 0));
        TN_PUSH(cx, *statements, tn_for(cx, TN_SERIAL, i, tn_set_at(cx, kept.at[field], i, tn_number(cx, type, 0))));
    }
    return kept;
}

/* Goes through the sorted candidates, and fills result[image, class, :]. */
static void add_selection(tn_ctx *cx, tn_nodes *statements, tn_node call, tn_node result, const tn_sorter *sorter,
                          tn_node image, tn_node class) {
    tn_node most = tn_dim(call, 2), one = tn_int(cx, 1), slot = tn_index_var(cx, "slot", most);
    TN_PUSH(cx, *statements,
            tn_for(cx, TN_SERIAL, slot, tn_store(cx, result, tn_int(cx, -1), (tn_node[]){image, class, slot})));
    box kept = add_empty_boxes(cx, statements, call->at[0]->dtype, most);
    tn_node next = tn_add_local(cx, statements, "next", tn_int(cx, 0));
    tn_node chosen = tn_add_local(cx, statements, "chosen", tn_int(cx, 0)), count = tn_get(cx, chosen);

    tn_nodes step = {0}, keep = {0};
    tn_node position = tn_add_name(cx, &step, "position", tn_sorted_position(cx, sorter, tn_get(cx, next)));
    box candidate = read_box(cx, &step, call, image, position);
    tn_node hit = tn_add_local(cx, &step, "hit", tn_number(cx, TN_I32, 0));
    TN_PUSH(cx, step,
            find_overlap(cx, &candidate, &kept, count, tn_only_element(cx, tn_arg(cx, call, "iou_threshold")), hit));
    for (int i = 0; i < BOX_FIELDS; i++) TN_PUSH(cx, keep, tn_set_at(cx, kept.at[i], count, candidate.at[i]));
    TN_PUSH(cx, keep, tn_store(cx, result, position, (tn_node[]){image, class, count}));
    TN_PUSH(cx, keep, tn_advance(cx, chosen, one));
    TN_PUSH(cx, step, tn_if(cx, tn_eq(cx, tn_get(cx, hit), tn_like(cx, hit, 0)), tn_seq_from(cx, keep), NULL));
    TN_PUSH(cx, step, tn_advance(cx, next, one));
    tn_node goes_on = tn_and(cx, tn_lt(cx, tn_get(cx, next), tn_get(cx, sorter->count)), tn_lt(cx, count, most));
    TN_PUSH(cx, *statements, tn_while(cx, goes_on, tn_seq_from(cx, step)));
}

static tn_node suppress_boxes_program(tn_ctx *cx, tn_node call, tn_node result) {
    tn_node scores = call->at[1], least = tn_arg(cx, call, "score_threshold"), at[3];
    tn_node row = tn_index_var(cx, "row", tn_count_between(cx, scores, 0, 2));
    tn_index_between(cx, scores, 0, 2, row, at);
    at[2] = tn_index_var(cx, "box", tn_dim(scores, 2));
    tn_node score = tn_load(cx, scores, at),
            admitted = least ? tn_lt(cx, tn_only_element(cx, least), score) : tn_bool(cx, true);
    tn_nodes body = {0};
    tn_sorter sorter = tn_add_sort(cx, &body, at[2], tn_sort_key(cx, score, true), admitted, at[2]->extent);
    add_selection(cx, &body, call, result, &sorter, at[0], at[1]);
    return tn_in_tasks(cx, row, tn_times(cx, at[2]->extent, STEPS_PER_BOX), tn_seq_from(cx, body));
}

/* From boxes [images, n, 4] and scores [images, classes, n] to [images, classes, most]: the positions of the boxes that
 * are kept, best first, and then -1. A box is two opposite corners, or if `centred` its centre and its size. */
const tn_op tn_op_suppress_boxes = {
    .signature = "vision.suppress_boxes(boxes: float tensor, scores: float tensor, most: int, iou_threshold: tensor, "
                 "score_threshold: tensor = None, centred: bool = False)",
    .infer = infer_suppress_boxes,
    .program = suppress_boxes_program,
};
