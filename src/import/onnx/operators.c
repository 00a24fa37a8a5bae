#include "import/onnx/operators.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };

static const tn_onnx_operator *const families[] = {
    tn_onnx_losses,      tn_onnx_signals,      tn_onnx_random,          tn_onnx_sampling,   tn_onnx_attention,
    tn_onnx_constants,   tn_onnx_contractions, tn_onnx_control,         tn_onnx_recurrent,  tn_onnx_sequences,
    tn_onnx_elementwise, tn_onnx_indexing,     tn_onnx_normalizations,  tn_onnx_reductions, tn_onnx_resampling,
    tn_onnx_views,       tn_onnx_windows,      tn_onnx_scatters,        tn_onnx_selections, tn_onnx_casts,
    tn_onnx_quantized,   tn_onnx_qlinear,      tn_onnx_block_weights,   tn_onnx_stateful,   tn_onnx_packing,
    tn_onnx_ngrams,      tn_onnx_fused,        tn_onnx_fused_attention,
};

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

static const char *qualified_name(tn_ctx *cx, const char *domain, const char *name, const char *overload) {
    if (!tn_onnx_is_standard_domain(domain)) name = tn_format(cx, "%s.%s", domain, name);
    return tn_intern(cx, overload ? tn_format(cx, "%s:%s", name, overload) : name);
}

static const char *operator_name(tn_ctx *cx, const tn_onnx_node *node) {
    return qualified_name(cx, node->domain, node->op_type, node->overload);
}

static void count_nodes(tn_ctx *cx, tn_onnx_census *seen, const tn_map *functions, tn_onnx_nodes nodes) {
    TN_EACH (node, nodes) {
        const char *name = operator_name(cx, node);
        tn_onnx_tally *entry = tn_map_get(&seen->tally_named, name);
        if (!entry) {
            entry = TN_NEW(cx, tn_onnx_tally, 1);
            *entry = (tn_onnx_tally){{.name = name}, find_row(name), tn_map_get(functions, name), node};
            entry->use.supported = entry->row || entry->function;
            tn_map_put(cx, &seen->tally_named, name, entry);
            TN_PUSH(cx, seen->tallies, entry);
        }
        entry->use.count++;
        TN_EACH (attribute, node->attribute)
            if (attribute->g) count_nodes(cx, seen, functions, attribute->g->node);
    }
}

static int most_used_first(const void *left, const void *right) {
    const tn_operator_use *a = &(*(tn_onnx_tally *const *)left)->use, *b = &(*(tn_onnx_tally *const *)right)->use;
    return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

tn_onnx_census tn_onnx_take_census(tn_ctx *cx, const tn_onnx_model *model) {
    tn_map functions = {0};
    TN_EACH (function, model->functions) {
        const char *name = qualified_name(cx, function->domain, function->name, function->overload);
        if (tn_map_get(&functions, name)) tn_fail(cx, "the function '%s' is defined twice", name);
        tn_map_put(cx, &functions, name, function);
    }
    tn_onnx_census seen = {0};
    count_nodes(cx, &seen, &functions, model->graph->node);
    for (int i = 0; i < seen.tallies.count; i++) /* which grows meanwhile */
        if (seen.tallies.at[i]->function) count_nodes(cx, &seen, &functions, seen.tallies.at[i]->function->node);
    if (seen.tallies.count)
        qsort((void *)seen.tallies.at, (size_t)seen.tallies.count, sizeof(tn_onnx_tally *), most_used_first);
    return seen;
}

const tn_onnx_tally *tn_onnx_tally_of(tn_ctx *cx, const tn_onnx_census *census, const tn_onnx_node *node) {
    return tn_map_get(&census->tally_named, operator_name(cx, node));
}

const char *tn_onnx_describe_missing(tn_ctx *cx, const tn_onnx_census *census) {
    tn_text list = {0};
    int missing = 0;
    for (int i = 0; i < census->tallies.count; i++) {
        const tn_onnx_tally *entry = census->tallies.at[i];
        if (entry->use.supported) continue;
        missing++;
        tn_append(cx, &list, "\n  %s: node '%s'", entry->use.name, tn_onnx_node_name(entry->example));
        if (entry->use.count > 1) tn_append(cx, &list, " and %d more", entry->use.count - 1);
    }
    if (!missing) return NULL;
    return tn_format(cx, "the model uses %d unsupported operator%s:%s", missing, missing > 1 ? "s" : "", list.chars);
}

tn_operator_uses tn_onnx_operators(tn_ctx *cx, const tn_onnx_source *source) {
    tn_onnx_census seen = tn_onnx_take_census(cx, tn_onnx_read(cx, source));
    tn_operator_uses uses = {0};
    TN_EACH (entry, seen.tallies) TN_PUSH(cx, uses, (*entry)->use);
    return uses;
}

int tn_onnx_standard_opset(tn_ctx *cx, tn_onnx_opsets opsets, int fallback) {
    int64_t version = 0;
    TN_EACH (opset, opsets)
        if (tn_onnx_is_standard_domain(opset->domain)) version = tn_max64(version, opset->version);
    if (!version) version = fallback;
    if (!version) tn_fail(cx, "the model names no opset for the standard operators");
    if (version < 1 || version > NEWEST_OPSET)
        tn_fail(cx, "the model has opset %lld, and the newest supported is %d; onnx.version_converter can change it",
                (long long)version, NEWEST_OPSET);
    return (int)version;
}

void tn_onnx_require_modern_form(tn_ctx *cx, const char *name, int opset) {
    /* The operators that took the form that they have at OLDEST_OPSET in each earlier one. */
    static const char *const settled[OLDEST_OPSET] = {
        [1] = " ArgMax ArgMin Constant Conv ConvTranspose DepthToSpace Flatten Gather GlobalAveragePool GlobalMaxPool"
              " Hardmax Identity If LRN LogSoftmax Loop LpNormalization MatMul MaxPool MaxRoiPool Not RandomNormal"
              " RandomNormalLike RandomUniform RandomUniformLike ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp"
              " ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Shape Size Slice Softmax Softplus"
              " Softsign SpaceToDepth Squeeze TopK Transpose Unsqueeze ",
        [2] = " GlobalLpPool LpPool Pad Split ",
        [4] = " Concat ",
        [5] = " Reshape ",
        [6] = " Abs Cast Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Max Mean Min Neg"
              " Reciprocal Relu Selu Sigmoid Sqrt Sum Tanh Tile ",
    };
    if (opset >= OLDEST_OPSET) return;
    for (int version = 1; version <= opset; version++)
        if (settled[version] && strstr(settled[version], tn_format(cx, " %s ", name))) return;
    tn_fail(cx,
            "its form at opset %d is not supported, only those from opset %d on; onnx.version_converter can change it",
            opset, OLDEST_OPSET);
}
