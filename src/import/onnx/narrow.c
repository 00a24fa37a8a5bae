#include "import/onnx/narrow.h"

#include <string.h>

#include "base/text.h"

/* clang-format off */
static const char as_stored[] =
    " BitCast Cast CastLike DequantizeLinear QuantizeLinear QLinearMatMul GatherBlockQuantized"
    " CenterCropPad Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad Reshape"
    " ReverseSequence Shape Size Slice SpaceToDepth Split Squeeze TensorScatter Tile Transpose Trilu Unsqueeze"
    " If Loop Scan Optional OptionalGetElement OptionalHasElement SequenceConstruct SequenceInsert SequenceMap"
    " SplitToSequence ";
/* clang-format on */

enum { NO_INPUT = -1 };

/* A float result has the type of the first float input, but for these where they have the input. */
static const struct {
    const char *name;
    int output, input;
} typed_like[] = {
    {"Attention", 2, 2},
    {"BatchNormalization", 1, 3},
    {"BatchNormalization", 2, 3},
    {"LayerNormalization", 1, NO_INPUT},
    {"LayerNormalization", 2, NO_INPUT},
    {"LinearAttention", 1, 3},
    {"LinearAttention", 2, 3},
    {"OneHot", 0, 2},
    {"RMSNormalization", 0, 1},
    {"SimplifiedLayerNormalization", 0, 1},
    {"SimplifiedLayerNormalization", 1, NO_INPUT},
    {"SkipLayerNormalization", 1, NO_INPUT},
    {"SkipLayerNormalization", 2, NO_INPUT},
    {"SkipSimplifiedLayerNormalization", 1, NO_INPUT},
    {"SkipSimplifiedLayerNormalization", 2, NO_INPUT},
};

static bool is_narrow(tn_node value) { return value && tn_is_tensor(value) && tn_is_narrow(value->dtype); }

/* Any other node calls a function, whose body is converted node by node. */
static bool is_operator(const tn_onnx_node *node) {
    return tn_onnx_is_standard_domain(node->domain) || strcmp(node->domain, "com.microsoft") == 0;
}

static bool widens(const tn_onnx_call *c) {
    bool has_narrow = false;
    TN_EACH (input, c->inputs) has_narrow = has_narrow || is_narrow(input->value);
    if (!has_narrow || !is_operator(c->node)) return false;
    return !strstr(as_stored, tn_format(c->cx, " %s ", c->node->op_type));
}

/* The input, as it was given, whose type a result takes; or NULL. */
static tn_node model_for(const tn_onnx_call *c, tn_nodes given, int output) {
    if (tn_onnx_has(c, "dtype")) return NULL;
    for (int i = 0; i < TN_COUNT(typed_like); i++) {
        if (typed_like[i].output != output || strcmp(typed_like[i].name, c->node->op_type) != 0) continue;
        int input = typed_like[i].input;
        if (input == NO_INPUT) return NULL;
        if (input < given.count && given.at[input]) return given.at[input];
    }
    tn_dtype result = c->outputs.at[output].value->dtype;
    TN_EACH (input, given)
        if (*input && !tn_is_bool((*input)->dtype) && tn_is_float((*input)->dtype) == tn_is_float(result))
            return *input;
    return NULL;
}

static tn_node widened(tn_onnx_call *c, tn_node x) {
    tn_node unrounded = tn_map_get(&c->graph->unrounded, x);
    return unrounded ? unrounded : tn_onnx_cast(c, x, tn_widened(x->dtype));
}

static void round_output(tn_onnx_call *c, int output, tn_dtype type) {
    tn_node exact = c->outputs.at[output].value, rounded = tn_onnx_cast(c, exact, type);
    if (tn_is_float(type) && rounded->kind == TN_VAR) tn_map_put(c->cx, &c->graph->unrounded, rounded, exact);
    tn_onnx_yield(c, output, rounded);
}

void tn_onnx_convert_widened(tn_onnx_call *c, const tn_onnx_operator *row) {
    if (!widens(c)) {
        tn_onnx_yield(c, 0, row->convert(c));
        return;
    }
    tn_nodes given = {0};
    TN_EACH (input, c->inputs) {
        TN_PUSH(c->cx, given, input->value);
        if (is_narrow(input->value)) input->value = widened(c, input->value);
    }
    tn_onnx_yield(c, 0, row->convert(c));
    for (int i = 0; i < c->outputs.count; i++) {
        tn_node result = c->outputs.at[i].value, model = result ? model_for(c, given, i) : NULL;
        if (is_narrow(model) && tn_dtype_equal(result->dtype, tn_widened(model->dtype)))
            round_output(c, i, model->dtype);
    }
}
