/* Numbers that a graph reads from its own tensors while it runs, and the sizes that they become. */
#include "ops/facts.h"
#include "ops/fold.h"
#include "ops/shapes.h"

enum { MAX_TRACED_OPERATORS = 64 };

typedef struct {
    tn_graph *graph;
    int depth;
} tracer;

static tn_node clamped(tn_ctx *cx, tn_node element) {
    tn_node wide = tn_simplify(cx, tn_cast(cx, TN_I64, element));
    return tn_min(cx, tn_max(cx, wide, tn_int(cx, -2 * TN_SIZE_LIMIT)), tn_int(cx, 2 * TN_SIZE_LIMIT));
}

static bool reads_data(tn_ctx *cx, tn_node expr) {
    return tn_collect(cx, expr, TN_LOAD).count || tn_collect(cx, expr, TN_CHECK).count;
}

static bool is_copy(tn_ctx *cx, tn_node element) {
    while (element->kind == TN_CAST) element = element->at[0];
    if (element->kind != TN_LOAD) return false;
    return !reads_data(cx, tn_list(cx, element->at + 1, element->count - 1));
}

/* The size that an earlier read of this element has been found to be, or NULL. */
static tn_node size_read_from(tn_graph *graph, tn_node load) {
    if (!tn_is_signed(load->dtype)) return NULL;
    tn_node read = tn_map_get(&graph->emitted, clamped(graph->cx, load));
    return read ? tn_map_get(&graph->emitted, read) : NULL;
}

/* Follows an element of a small tensor back through the operators that only move it, or compute it from sizes. */
static tn_node trace(tn_rewriter *rewriter, tn_node node) {
    tracer *t = rewriter->state;
    tn_ctx *cx = rewriter->cx;
    if (node->kind != TN_LOAD) return tn_rewrite_children(rewriter, node);
    tn_node call = tn_definition(t->graph, tn_buffer_of(node));
    int64_t count = call ? tn_static_count(call->type) : -1;
    if (count > 0 && count <= TN_MAX_FOLDED && t->depth < MAX_TRACED_OPERATORS && tn_op_of(call)->element &&
        !tn_op_of(call)->expand) {
        tn_node element = tn_simplify(cx, tn_op_of(call)->element(cx, call, node->at + 1));
        t->depth++;
        if (element->kind != TN_REDUCE) element = tn_simplify(cx, tn_rewrite_node(rewriter, element));
        t->depth--;
        if (element->kind != TN_REDUCE && (is_copy(cx, element) || !reads_data(cx, element))) return element;
    }
    tn_node size = size_read_from(t->graph, node);
    return size ? tn_cast(cx, node->dtype, size) : node;
}

static tn_node traced_element(tn_graph *graph, tn_node tensor, int64_t position) {
    tn_ctx *cx = graph->cx;
    tn_node index[TN_MAX_RANK];
    tn_require(graph, tn_lt(cx, tn_int(cx, position), tn_element_count(cx, tensor->type)),
               "a tensor has too few elements to read number %lld", (long long)position);
    tn_unflatten_index(cx, tensor->type, tn_int(cx, position), index);
    return tn_rewrite(cx, tn_simplify(cx, tn_load(cx, tensor, index)), trace, &(tracer){graph, 0});
}

static tn_node bind_once(tn_graph *graph, tn_node var, tn_node value) {
    tn_node known = tn_map_get(&graph->emitted, value);
    if (known) return known;
    tn_add_graph_statement(graph, tn_bind(graph->cx, var, value));
    tn_remember(graph, value, var);
    return var;
}

tn_node tn_read_int(tn_graph *graph, tn_node tensor, int64_t position) {
    tn_ctx *cx = graph->cx;
    tn_node element = traced_element(graph, tensor, position);
    if (!reads_data(cx, element)) return tn_simplify(cx, tn_cast(cx, TN_I64, element));
    tn_node read = bind_once(graph, tn_var(cx, "n", TN_I64), clamped(cx, element));
    return tn_map_get(&graph->emitted, read) ? tn_map_get(&graph->emitted, read) : read;
}

tn_node tn_read_float(tn_graph *graph, tn_node tensor, int64_t position) {
    tn_ctx *cx = graph->cx;
    tn_node element = traced_element(graph, tensor, position);
    if (!reads_data(cx, element)) return element;
    /* A graph binds only integers, so the number travels as its bits. */
    tn_node bits =
        bind_once(graph, tn_var(cx, "bits", TN_I64), tn_reinterpret(cx, TN_I64, tn_cast(cx, TN_F64, element)));
    return tn_cast(cx, tensor->dtype, tn_reinterpret(cx, TN_F64, bits));
}

bool tn_depends_on_data(tn_ctx *cx, tn_node expr) {
    tn_nodes vars = tn_collect(cx, expr, TN_VAR);
    TN_EACH (var, vars)
        if (!(*var)->extent) return true;
    return false;
}

tn_node tn_bind_size(tn_graph *graph, tn_node value, const char *what) {
    tn_ctx *cx = graph->cx;
    tn_node zero = tn_int(cx, 0);
    value = tn_simplify(cx, value);
    tn_require(graph, tn_and(cx, tn_le(cx, zero, value), tn_lt(cx, value, tn_int(cx, TN_SIZE_LIMIT))),
               "%s must be from 0 to 2^40 - 1", what);
    if (value->kind == TN_INT || (value->kind == TN_VAR && value->extent)) return value;
    /* The length of a range that ends at `value` is now the same size. */
    tn_node length = tn_map_get(&graph->emitted, tn_simplify(cx, tn_max(cx, value, zero)));
    if (length && !tn_map_get(&graph->emitted, value)) tn_remember(graph, value, length);
    return bind_once(graph, tn_size_var(cx, "size"), value);
}

tn_node tn_plain_extent(tn_graph *graph, tn_node extent, const char *what) {
    extent = tn_simplify(graph->cx, extent);
    return tn_depends_on_data(graph->cx, extent) ? tn_bind_size(graph, extent, what) : tn_refine(graph, extent);
}

tn_node tn_with_plain_extents(tn_graph *graph, tn_node tensor) {
    tn_ctx *cx = graph->cx;
    if (tensor->kind == TN_SCALARS) {
        tn_nodes elements = {0};
        TN_EACH (element, *tensor) TN_PUSH(cx, elements, tn_refine(graph, *element));
        return tn_tensor_of(cx, tensor->type, elements.at);
    }
    tn_shape shape = tn_extents(cx, tensor);
    TN_EACH (extent, shape) *extent = tn_plain_extent(graph, *extent, "an extent of the result");
    if (tn_result_type(cx, tensor->dtype, &shape) == tensor->type) return tensor;
    return TN_EMIT(graph, match_shape, tensor, tn_list(cx, shape.at, shape.count));
}
