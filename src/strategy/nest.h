/* What the generators read: a function as a few statements of the form
 *
 *     for every value of the axes: buffer[index] = value
 *
 * in which all buffers are flat, temporaries have been substituted, and reductions are REDUCE nodes within `value`. */
#pragma once

#include "arith/simplify.h"

typedef struct {
    tn_nodes axes; /* index variables */
    tn_node buffer, index, value;
} tn_nest;
typedef TN_ARRAY(tn_nest) tn_nests;

typedef struct {
    tn_nodes flat; /* for each parameter its flat view, or the parameter itself if it is a scalar */
    tn_nests nests;
    tn_nodes stored; /* temporaries that a nest fills and later ones read */
} tn_summary;

/* summary.c. False if the function is anything but blocks that each fill a buffer in a perfect loop nest.
 * A temporary is stored if substituting it would repeat a reduction, or if a block fills it in another order or in
 * part. */
bool tn_summarise(tn_ctx *cx, tn_node func, tn_summary *summary);
/* The nests of a function that has that summary, but with nothing stored. */
tn_nests tn_substituted_nests(tn_ctx *cx, tn_node func, const tn_summary *summary);

/* pieces.c. Nests that together do the same, with fewer conditions. */
tn_nests tn_cut_at_conditions(tn_ctx *cx, tn_nest nest);

/* axes.c */
/* The same statement, with axes split until reshapes' divisions are gone, sorted so that memory is walked in order,
 * and merged where nothing tells them apart. */
tn_nest tn_normalise(tn_ctx *cx, tn_nest nest);
/* Sorts `axes` by their strides in `guide`, largest first. Those that it does not move along keep their places. */
void tn_sort_axes(tn_ctx *cx, tn_nodes axes, tn_node guide);
/* Merges the neighbours that `*judge` uses only as one, in it and in `*follower`, which may be NULL. */
void tn_merge_axes(tn_ctx *cx, tn_nodes *axes, tn_node *judge, tn_node *follower);
/* How far `index` moves, on average and at likely sizes, with each step of `axis`. */
double tn_likely_stride(tn_ctx *cx, tn_node index, tn_node axis);
tn_nodes tn_reduce_axes(tn_ctx *cx, tn_node reduce);
/* The axes that `expr` mentions, or those that it does not. */
tn_nodes tn_axes_in(tn_ctx *cx, tn_nodes axes, tn_node expr, bool mentioned);
/* The type whose extents are those of the axes, and the number of points in it. */
tn_node tn_space_of(tn_ctx *cx, tn_nodes axes);
tn_node tn_point_count(tn_ctx *cx, tn_nodes axes);
/* Of the loads in `expr`, the one that reaches the most elements as `axes` and any reductions run; or NULL. */
tn_node tn_dominant_load(tn_ctx *cx, tn_node expr, tn_nodes axes);
/* The loads that every evaluation of `expr` makes, at indices that depend on no data. */
tn_nodes tn_unconditional_loads(tn_ctx *cx, tn_node expr);
static inline tn_node tn_last(tn_nodes nodes) { return nodes.count ? nodes.at[nodes.count - 1] : NULL; }

/* work.c */
/* Roughly how many instructions one evaluation takes, with each reduction counted as one step of it. */
int64_t tn_instruction_count(tn_ctx *cx, tn_node expr);
/* The same for all the steps, as an expression in the sizes. */
tn_node tn_work(tn_ctx *cx, tn_node expr);
/* Float operations done and bytes moved, for profiles. */
tn_node tn_nest_flops(tn_ctx *cx, tn_nest nest);
tn_node tn_nest_bytes(tn_ctx *cx, tn_nest nest);
