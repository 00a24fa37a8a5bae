/* Control flow. */
#include "import/onnx/converter.h"

/* Exporters guard on ranks and fixed extents, so the condition is often known when compiling. */
static tn_node convert_if(tn_onnx_call *c) {
    tn_node condition = tn_onnx_scalar(c, tn_onnx_input(c, 0), "cond");
    if (!tn_is_bool(condition->dtype)) tn_fail(c->cx, "its 'cond' must be a bool");
    bool holds = tn_prove(c->cx, condition);
    if (!holds && !tn_prove(c->cx, tn_not(c->cx, condition)))
        tn_fail(c->cx, "a branch on %s is not supported; fix that size when compiling",
                tn_format_extent(c->cx, condition));
    const char *taken = holds ? "then_branch" : "else_branch";
    tn_onnx_ignore(c, holds ? "else_branch" : "then_branch");
    tn_onnx_need(c, taken);
    const tn_onnx_graph *branch = tn_onnx_attribute_of(c, taken, TN_ONNX_GRAPH)->g;
    if (branch->input.count || branch->output.count != c->outputs.count)
        tn_fail(c->cx, "its '%s' must have no inputs and %d outputs", taken, c->outputs.count);
    tn_nodes results = tn_onnx_inline(c, branch);
    for (int i = 0; i < results.count; i++) tn_onnx_yield(c, i, results.at[i]);
    return results.at[0];
}

const tn_onnx_operator tn_onnx_control[] = {
    {"If", 1, convert_if, NULL},
    {0},
};
