/* Merges the linear layers that read the same data and are then only reshaped, as attention's three projections are.
 * The data is then scaled once, and the threads meet once.
 *
 *     q = add(matmul(x, wq), bq); k = matmul(x, wk)
 *  => both = add(matmul(x, concat(wq, wk)), concat(bq, 0)); q = both[..., :n]; k = both[..., n:]
 */
#include "graph/simplify.h"

#include "base/text.h"
#include "ops/shapes.h"

typedef struct {
    tn_node binding; /* of the layer's last call */
    tn_node weight, bias;
} layer;

typedef struct {
    TN_ARRAY(layer) layers;
    tn_node data, merged;
} siblings;

typedef struct {
    tn_ctx *cx;
    tn_map constants;           /* the variables that are */
    tn_map users;               /* a variable -> a tn_nodes of the statements that read it */
    tn_map by_data, by_binding; /* -> siblings */
} finder;

static bool is_constant(const finder *f, tn_node value) {
    return value->kind == TN_CONSTANT || tn_map_get(&f->constants, value);
}

static tn_node call_of(tn_node statement, const tn_op *op) {
    tn_node call = statement->kind == TN_BINDING ? tn_value_of(statement) : NULL;
    return call && call->kind == TN_CALL && tn_op_of(call) == op ? call : NULL;
}

static void note_uses(finder *f, tn_node statement) {
    bool binds = statement->kind == TN_BINDING, constant = binds;
    tn_nodes vars = tn_free_vars(f->cx, binds ? tn_value_of(statement) : statement);
    TN_EACH (var, vars) {
        if (!tn_map_get(&f->users, *var)) tn_map_put(f->cx, &f->users, *var, TN_NEW(f->cx, tn_nodes, 1));
        TN_PUSH(f->cx, *(tn_nodes *)tn_map_get(&f->users, *var), statement);
        constant = constant && is_constant(f, *var);
    }
    if (constant && tn_static_count(tn_var_of(statement)->type) >= 0)
        tn_map_put(f->cx, &f->constants, tn_var_of(statement), statement);
}

static tn_node sole_user(const finder *f, tn_node binding, const tn_op *op) {
    const tn_nodes *users = tn_map_get(&f->users, tn_var_of(binding));
    return users && users->count == 1 && call_of(users->at[0], op) ? users->at[0] : NULL;
}

static void note_layer(finder *f, tn_node binding) {
    tn_node product = call_of(binding, &tn_op_matmul);
    if (!product || is_constant(f, product->at[0]) || !is_constant(f, product->at[1]) || tn_rank(product->at[1]) != 2)
        return;
    if (product->at[2] || !tn_dtype_equal(product->dtype, TN_F32)) return;
    layer found = {binding, product->at[1], NULL};
    tn_node sum = sole_user(f, binding, &tn_op_add);
    if (sum) {
        found = (layer){sum, found.weight, tn_value_of(sum)->at[tn_value_of(sum)->at[0] == tn_var_of(binding)]};
        if (!is_constant(f, found.bias) || tn_rank(found.bias) != 1 || tn_dim(found.bias, 0) != tn_dim(found.weight, 1))
            return;
    }
    if (!sole_user(f, found.binding, &tn_op_reshape)) return;
    siblings *group = tn_map_get(&f->by_data, product->at[0]);
    if (!group) tn_map_put(f->cx, &f->by_data, product->at[0], group = TN_NEW(f->cx, siblings, 1));
    TN_PUSH(f->cx, group->layers, found);
    tn_map_put(f->cx, &f->by_binding, found.binding, group);
    group->data = product->at[0];
}

static tn_node emit_merged(tn_graph *graph, const siblings *group) {
    tn_ctx *cx = graph->cx;
    tn_nodes weights = {0}, biases = {0};
    tn_text origin = {0};
    TN_EACH (each, group->layers) {
        tn_node type = tn_tensor_type(cx, TN_F32, &each->weight->type->at[1], 1);
        TN_PUSH(cx, weights, each->weight);
        TN_PUSH(cx, biases,
                each->bias ? each->bias : tn_constant(cx, type, TN_NEW(cx, float, (size_t)tn_static_count(type))));
        if (each->binding->name) tn_append(cx, &origin, "%s%s", origin.length ? ", " : "", each->binding->name);
    }
    graph->origin = origin.chars;
    tn_node product = TN_EMIT(graph, matmul, group->data,
                              TN_EMIT(graph, concat, tn_list(cx, weights.at, weights.count), tn_int(cx, 1)));
    return TN_EMIT(graph, add, product, TN_EMIT(graph, concat, tn_list(cx, biases.at, biases.count)));
}

static tn_node as_slice(tn_graph *graph, tn_node binding, const siblings *group) {
    tn_ctx *cx = graph->cx;
    const layer *own = group->layers.at;
    int64_t start = 0;
    for (; own->binding != binding; own++) start += tn_dim(own->weight, 1)->imm.i;
    tn_node call = tn_typed_call(graph, &tn_op_strided_slice,
                                 TN_NODES_OF(group->merged, TN_INTS(cx, -1), TN_INTS(cx, start),
                                             TN_INTS(cx, start + tn_dim(own->weight, 1)->imm.i)));
    return tn_binding(cx, tn_var_of(binding), call, binding->name);
}

tn_node tn_merge_sibling_layers(tn_ctx *cx, tn_node func) {
    finder f = {.cx = cx};
    tn_node body = tn_func_body(func);
    TN_EACH (statement, *body) note_uses(&f, *statement);
    note_uses(&f, tn_func_results(func));
    TN_EACH (statement, *body) note_layer(&f, *statement);

    /* A later layer's weights are needed at the first, so all constants go to the front. */
    tn_graph graph = {.cx = cx};
    TN_EACH (statement, *body)
        if ((*statement)->kind == TN_BINDING && is_constant(&f, tn_var_of(*statement)))
            TN_PUSH(cx, graph.body, *statement);
    bool changed = false;
    TN_EACH (each, *body) {
        tn_node statement = *each;
        if (statement->kind == TN_BINDING && is_constant(&f, tn_var_of(statement))) continue;
        siblings *group = tn_map_get(&f.by_binding, statement);
        if (group && group->layers.count > 1) {
            if (!group->merged) group->merged = emit_merged(&graph, group);
            statement = as_slice(&graph, statement, group);
            changed = true;
        }
        TN_PUSH(cx, graph.body, statement);
    }
    return changed
               ? tn_graph_finish(&graph, func->name, tn_func_params(func), tn_func_attrs(func), tn_func_results(func))
               : func;
}
