/* The kernel generators. Each turns a normalised nest into statements: scalar code under loops that are marked
 * parallel, unrolled or vectorized. They build on each other, so any may be asked for code to run inside a task. */
#pragma once

#include "strategy/nest.h"
#include "target/target.h"

/* Code to run when compiling, which fills a new buffer from constants. */
typedef struct {
    tn_node buffer, code;
} tn_packing;

typedef struct {
    const tn_target *target;
    tn_ctx *cx;
    tn_nodes constants; /* the buffers whose values are known when compiling */
    TN_ARRAY(tn_packing) packs;
} tn_generator;

typedef enum { TN_IN_TASK, TN_THREADED } tn_threading;

/* strategy.c: by whichever generator takes the nest, in parallel loops. */
tn_node tn_generate(tn_generator *g, tn_nest nest);

/* packing.c */
/* Whether `expr` reads memory, and needs nothing but constants and `axes` of fixed extents. */
bool tn_is_packable(tn_generator *g, tn_node expr, tn_nodes axes);
/* A new constant buffer that holds `value` at each point of `axes`, in row-major order. */
tn_node tn_pack(tn_generator *g, tn_nodes axes, tn_node value);
/* Packs `value` in panels of `width` columns, with zeros past the last. `axes`, among them `panel`, come outside a
 * panel's columns. Returns the load of the one at `within`. */
tn_node tn_pack_panels(tn_generator *g, tn_nodes axes, tn_node panel, tn_node column, tn_node value, int64_t width,
                       tn_node within);
/* The nest's value, with each constant that lanes would gather from, such as a depthwise filter, laid out again. */
tn_node tn_pack_strided_constants(tn_generator *g, tn_nest nest, tn_node lane_axis);
/* Within a task, fills `lines` lines of `width` with panel `number` of `value`, a line for each of `steps`, and with
 * zeros past the last column and step. */
tn_node tn_copy_panel(tn_generator *g, tn_node buffer, tn_node lines, int64_t width, tn_node number, tn_nodes steps,
                      tn_node column, tn_node value);

/* map.c: each lane computes one element of the result. This covers any nest. */
tn_node tn_generate_map(tn_generator *g, tn_nest nest, tn_threading threading);
/* rows.c: the lanes share out a reduction along contiguous memory. NULL if the nest has none. */
tn_node tn_generate_rows(tn_generator *g, tn_nest nest);
/* contraction.c: register tiles for a sum of products. NULL if the nest is not one that reuses an operand. */
tn_node tn_generate_contraction(tn_generator *g, tn_nest nest);
/* narrow_groups.c: a sum of products whose columns come in groups narrower than a vector. NULL for any other. */
tn_node tn_generate_narrow_groups(tn_generator *g, tn_nest nest);
/* winograd.c: 3x3 windows with fewer products. It takes a nest that is not normalised; NULL unless it is faster. */
tn_node tn_generate_winograd(tn_generator *g, tn_nest nest);
/* attention.c: a softmax between two sums of products. It takes a nest with nothing stored in between, and gives NULL
 * for any other. The code is only for sizes at which `*applies` holds. */
tn_node tn_generate_attention(tn_generator *g, tn_nest nest, tn_node *applies);
/* chain.c: a contraction and the window that slides over its result, as the first `*nests` of a summary; or NULL. */
tn_node tn_generate_chain(tn_generator *g, const tn_summary *summary, int *nests);
/* An index whose strides order the axes as attention would like them in its result. NULL for other nests. */
tn_node tn_attention_guide(tn_generator *g, tn_nest nest);
/* The axis that a contraction would like in its lanes, were the layout of its result free. NULL for other nests. */
tn_node tn_contraction_column(tn_generator *g, tn_nest nest, bool returned);

/* sums.c: runs `step` over `axes`, and `after`, which may be NULL, at the end of each run of the last. Both combine
 * values into `partials`, a local buffer of whole vectors. */
tn_node tn_reduction_loops(tn_ctx *cx, tn_kind combine, tn_node partials, int lanes, tn_nodes axes, tn_node step,
                           tn_node after);

/* decay.c: e^x for a float32 x <= 0, to a relative 1e-6. It is zero from the least exponent down. */
tn_node tn_decay(tn_ctx *cx, tn_node x);
enum { TN_LEAST_EXPONENT = -88 };

/* split_sums.c: whether `nest` should finish a reduction from a new buffer, which `parts` fills. Changes it if so. */
bool tn_split_reduction(tn_generator *g, tn_nest *nest, tn_nest *parts);

/* tables.c: nests that fill new buffers, which `nest` is changed to read. */
tn_nests tn_tabulate_lane_terms(tn_ctx *cx, tn_nest *nest);

/* transpose.c: statements that fill the local buffer `square`, of `lanes` rows and columns, such that
 * square[r * lanes + c] = buffer[start + c * stride + r]. */
tn_node tn_transpose_square(tn_ctx *cx, tn_node square, tn_node buffer, tn_node start, tn_node stride, int lanes);

/* loops.c */
tn_node tn_counter(tn_ctx *cx, const char *name, int64_t count); /* an index variable of fixed extent */
tn_node tn_flat_buffer(tn_ctx *cx, const char *name, tn_dtype type, tn_node count);
tn_node tn_read(tn_ctx *cx, tn_node buffer, tn_node index);
tn_node tn_assign(tn_ctx *cx, tn_node buffer, tn_node index, tn_node value);
tn_node tn_put(tn_ctx *cx, tn_node load, tn_node value);   /* stores where `load` reads */
tn_node tn_join(tn_ctx *cx, tn_node outer, tn_node inner); /* outer * inner's extent + inner */
/* One step of a reduction, as a fused multiply-add where it is one. */
tn_node tn_accumulate(tn_ctx *cx, tn_kind combine, tn_node running, tn_node value);
/* All the elements of a local buffer of whole vectors, combined in registers by what is added to `statements`. */
tn_node tn_fold_partials(tn_ctx *cx, tn_kind combine, tn_node partials, int lanes, tn_nodes *statements);
/* Of a local buffer of as many vectors as lanes, leaves all the elements of vector i, combined, in element i. */
tn_node tn_fold_each(tn_ctx *cx, tn_kind combine, tn_node partials, int lanes);
tn_node tn_loops(tn_ctx *cx, tn_loop_kind kind, tn_nodes axes, tn_node body);
/* `root` with the axes of a row-major space replaced by the coordinates of its point `flat`. */
tn_node tn_at_point(tn_ctx *cx, tn_node root, tn_nodes axes, tn_node flat);
/* An IF whose condition has been simplified, so that a branch that cannot be taken is dropped. */
tn_node tn_branch(tn_ctx *cx, tn_node condition, tn_node then, tn_node otherwise);
typedef struct {
    tn_node first, count;
} tn_share;
/* What falls to `part`, an index variable, when `total` things are shared out as evenly as can be. */
tn_share tn_even_share(tn_ctx *cx, tn_node total, tn_node part);
/* Loops over `axes`, cut into tasks that are each worth handing to a thread. `work` counts the instructions of one
 * run of `body`, and `setup`, which may be NULL, starts each task. */
tn_node tn_spread(tn_ctx *cx, tn_nodes axes, tn_node work, tn_node setup, tn_node body);
/* `code`, after definitions of the costly integers in it that depend on the sizes alone. */
tn_node tn_hoist_size_arithmetic(tn_ctx *cx, tn_node code);
/* How many lanes suit the element types of a nest. */
int tn_lane_count(const tn_generator *g, tn_nest nest);
