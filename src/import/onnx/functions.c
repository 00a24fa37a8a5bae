#include "import/onnx/functions.h"

typedef struct {
    tn_ctx *cx;
    tn_map attributes; /* name -> the call's attribute, or else the default */
    tn_map omitted;    /* the names of the inputs that the call leaves out */
} instance;

static tn_onnx_graph *resolve_graph(const instance *in, const tn_onnx_graph *graph);

/* A reference to an attribute that has no value is dropped. */
static tn_onnx_node resolve_node(const instance *in, const tn_onnx_node *node) {
    tn_ctx *cx = in->cx;
    tn_onnx_node resolved = {node->name, node->op_type, node->domain, node->overload, .output = node->output};
    TN_EACH (input, node->input)
        TN_PUSH(cx, resolved.input, *input && tn_map_get(&in->omitted, *input) ? NULL : *input);
    TN_EACH (written, node->attribute) {
        const tn_onnx_attribute *meant =
            written->ref_attr_name ? tn_map_get(&in->attributes, written->ref_attr_name) : written;
        if (!meant) continue;
        tn_onnx_attribute attribute = *meant;
        attribute.name = written->name;
        if (attribute.g && meant != written) tn_fail(cx, "a graph as a function's attribute is not supported");
        if (attribute.g) attribute.g = resolve_graph(in, attribute.g);
        TN_PUSH(cx, resolved.attribute, attribute);
    }
    return resolved;
}

static tn_onnx_graph *resolve_graph(const instance *in, const tn_onnx_graph *graph) {
    tn_onnx_graph *resolved = TN_NEW(in->cx, tn_onnx_graph, 1);
    *resolved = *graph;
    resolved->node = (tn_onnx_nodes){0};
    TN_EACH (node, graph->node) TN_PUSH(in->cx, resolved->node, resolve_node(in, node));
    return resolved;
}

static void take_attribute(tn_onnx_call *c, instance *in, const char *name, const tn_onnx_attribute *fallback) {
    tn_onnx_ignore(c, name);
    tn_map_put(c->cx, &in->attributes, name, fallback);
    TN_EACH (given, c->node->attribute)
        if (given->name == name) tn_map_put(c->cx, &in->attributes, name, given);
}

const tn_onnx_graph *tn_onnx_instantiate(tn_onnx_call *c, const tn_onnx_function *function) {
    tn_ctx *cx = c->cx;
    if (c->inputs.count > function->input.count || c->outputs.count > function->output.count)
        tn_fail(cx, "the function has only %d inputs and %d outputs", function->input.count, function->output.count);
    instance in = {.cx = cx};
    TN_EACH (name, function->attribute) take_attribute(c, &in, *name, NULL);
    TN_EACH (fallback, function->attribute_proto) take_attribute(c, &in, fallback->name, fallback);
    tn_onnx_graph graph = {.node = function->node};
    for (int i = 0; i < function->input.count; i++) {
        if (tn_onnx_optional_value(c, i))
            TN_PUSH(cx, graph.input, (tn_onnx_value_info){.name = function->input.at[i]});
        else
            tn_map_put(cx, &in.omitted, function->input.at[i], function);
    }
    for (int i = 0; i < c->outputs.count; i++)
        if (tn_onnx_wants(c, i)) TN_PUSH(cx, graph.output, (tn_onnx_value_info){.name = function->output.at[i]});
    return resolve_graph(&in, &graph);
}
