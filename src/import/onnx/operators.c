#include "import/onnx/operators.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const tn_onnx_operator *const families[] = {
    tn_onnx_random,     tn_onnx_sampling,    tn_onnx_attention, tn_onnx_constants,      tn_onnx_contractions,
    tn_onnx_control,    tn_onnx_elementwise, tn_onnx_indexing,  tn_onnx_normalizations, tn_onnx_reductions,
    tn_onnx_resampling, tn_onnx_views,       tn_onnx_windows,   tn_onnx_scatters,       tn_onnx_selections,
    tn_onnx_casts,      tn_onnx_quantized,   tn_onnx_qlinear,   tn_onnx_block_weights,
};

typedef struct {
    tn_operator_use use;
    const tn_onnx_operator *row;
    const tn_onnx_node *example;
} tally;

typedef struct {
    TN_ARRAY(tally *) tallies;
    tn_map tally_named, row_of_node;
} census;

static const tn_onnx_operator *find_row(const char *name) {
    for (int i = 0; i < TN_COUNT(families); i++)
        for (const tn_onnx_operator *row = families[i]; row->name; row++)
            if (strcmp(row->name, name) == 0) return row;
    return NULL;
}

tn_node tn_onnx_convert_as(tn_onnx_call *c, const char *name, const tn_node *inputs, int count) {
    const tn_onnx_operator *row = find_row(name);
    TN_ASSERT(c->cx, row);
    tn_onnx_call inner = *c;
    inner.op = row->op;
    inner.inputs.at = TN_NEW(c->cx, tn_onnx_port, count);
    inner.inputs.count = count;
    for (int i = 0; i < count; i++) inner.inputs.at[i].value = inputs[i];
    return row->convert(&inner);
}

static const char *qualified_name(tn_ctx *cx, const tn_onnx_node *node) {
    if (tn_onnx_is_standard_domain(node->domain)) return node->op_type;
    return tn_intern(cx, tn_format(cx, "%s.%s", node->domain, node->op_type));
}

static void count_nodes(tn_ctx *cx, census *seen, const tn_onnx_graph *graph) {
    TN_EACH (node, graph->node) {
        const char *name = qualified_name(cx, node);
        tally *entry = tn_map_get(&seen->tally_named, name);
        if (!entry) {
            entry = TN_NEW(cx, tally, 1);
            const tn_onnx_operator *row = find_row(name);
            *entry = (tally){{.name = name, .supported = row}, row, node};
            tn_map_put(cx, &seen->tally_named, name, entry);
            TN_PUSH(cx, seen->tallies, entry);
        }
        entry->use.count++;
        tn_map_put(cx, &seen->row_of_node, node, entry->row);
        TN_EACH (attribute, node->attribute)
            if (attribute->g) count_nodes(cx, seen, attribute->g);
    }
}

static int most_used_first(const void *left, const void *right) {
    const tn_operator_use *a = &(*(tally *const *)left)->use, *b = &(*(tally *const *)right)->use;
    return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

static census take_census(tn_ctx *cx, const tn_onnx_graph *graph) {
    census seen = {0};
    count_nodes(cx, &seen, graph);
    if (seen.tallies.count) qsort(seen.tallies.at, (size_t)seen.tallies.count, sizeof(tally *), most_used_first);
    return seen;
}

tn_map tn_onnx_find_converters(tn_ctx *cx, const tn_onnx_graph *graph) {
    census seen = take_census(cx, graph);
    tn_text list = {0};
    int missing = 0;
    for (int i = 0; i < seen.tallies.count; i++) {
        const tally *entry = seen.tallies.at[i];
        if (entry->row) continue;
        missing++;
        tn_append(cx, &list, "\n  %s: node '%s'", entry->use.name, tn_onnx_node_name(entry->example));
        if (entry->use.count > 1) tn_append(cx, &list, " and %d more", entry->use.count - 1);
    }
    if (missing)
        tn_fail(cx, "the model uses %d unsupported operator%s:%s", missing, missing > 1 ? "s" : "", list.chars);
    return seen.row_of_node;
}

tn_operator_uses tn_onnx_operators(tn_ctx *cx, const tn_onnx_source *source) {
    census seen = take_census(cx, tn_onnx_read(cx, source)->graph);
    tn_operator_uses uses = {0};
    TN_EACH (entry, seen.tallies) TN_PUSH(cx, uses, (*entry)->use);
    return uses;
}
