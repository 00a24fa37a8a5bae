/* One block for each operator, with a temporary between them, and then blocks that fill the result's halo. */
#include "graph/kernel.h"

#include "graph/extents.h"

tn_storage tn_dense_storage(tn_node tensor) {
    tn_storage storage = {.tensor = tensor};
    for (int axis = 0; axis < tn_rank(tensor); axis++) storage.order[axis] = axis;
    return storage;
}

tn_node tn_stored_type(tn_ctx *cx, tn_node type, const tn_storage *storage) {
    tn_node extents[TN_MAX_RANK];
    for (int i = 0; i < type->count; i++) {
        int axis = storage->order[i];
        tn_node halo = storage->fill ? tn_add(cx, storage->before[axis], storage->after[axis]) : tn_int(cx, 0);
        extents[i] = tn_simplify(cx, tn_add(cx, type->at[axis], halo));
    }
    return tn_tensor_type(cx, type->dtype, extents, type->count);
}

static void stored_index(tn_ctx *cx, const tn_storage *storage, const tn_node *index, int rank, tn_node *stored) {
    for (int i = 0; i < rank; i++) {
        int axis = storage->order[i];
        stored[i] = tn_cast(cx, TN_I64, index[axis]);
        if (storage->fill) stored[i] = tn_simplify(cx, tn_add(cx, stored[i], storage->before[axis]));
    }
}

typedef struct {
    tn_map buffers; /* a member's variable or an argument -> its buffer in the function */
    tn_nodes params, args;
} builder;

static tn_node parameter_for(tn_ctx *cx, builder *b, tn_node tensor) {
    tn_node param = tn_map_get(&b->buffers, tensor);
    if (param) return param;
    param = tn_tensor_var(cx, tensor->kind == TN_CONSTANT ? "weight" : "input", tensor->type);
    tn_map_put(cx, &b->buffers, tensor, param);
    TN_PUSH(cx, b->params, param);
    TN_PUSH(cx, b->args, tensor);
    return param;
}

static tn_node read_from_storage(tn_rewriter *rewriter, tn_node node) {
    node = tn_rewrite_children(rewriter, node);
    const tn_storage *storage = node->kind == TN_LOAD ? tn_map_get(rewriter->state, tn_buffer_of(node)) : NULL;
    if (!storage) return node;
    tn_node index[TN_MAX_RANK];
    stored_index(rewriter->cx, storage, node->at + 1, node->count - 1, index);
    return tn_load(rewriter->cx, storage->tensor, index);
}

tn_node tn_read_stored(tn_ctx *cx, tn_node root, const tn_map *stored) {
    return tn_rewrite(cx, root, read_from_storage, (void *)stored);
}

static tn_node use_buffers(tn_rewriter *rewriter, tn_node node) {
    builder *b = rewriter->state;
    if (node->kind == TN_ALLOC) tn_map_put(rewriter->cx, &b->buffers, tn_var_of(node), tn_var_of(node));
    return tn_is_tensor(node) ? parameter_for(rewriter->cx, b, node) : tn_rewrite_children(rewriter, node);
}

/* A loop nest and block that sets buffer[index] = value, or reduces into it. */
static tn_node block_for(tn_ctx *cx, const char *name, tn_nodes spatial, tn_node buffer, const tn_node *index,
                         tn_node value) {
    tn_nodes vars = {0}, axes = {0};
    tn_node init = NULL, if_empty = NULL;
    TN_EACH (var, spatial) TN_PUSH(cx, vars, *var);
    if (value->kind == TN_REDUCE) {
        for (int i = 1; i < value->count; i++) TN_PUSH(cx, vars, value->at[i]);
        tn_kind combine = (tn_kind)value->imm.i;
        init = tn_store(cx, buffer, tn_literal(cx, value->dtype, tn_scalar_identity(combine, value->dtype)), index);
        /* A block's init runs with its first step, so a reduction that may have none is set beforehand too. */
        for (int i = 1; i < value->count; i++)
            if (tn_bounds(cx, value->at[i]->extent).low < 1)
                if_empty = block_for(cx, "start", spatial, buffer, index, tn_value_of(init));
        value = tn_binary(cx, combine, tn_load(cx, buffer, index), tn_reduce_value(value));
    }
    for (int i = 0; i < vars.count; i++) {
        tn_node extent = vars.at[i]->extent, loop = tn_index_var(cx, "ax", extent);
        tn_node header = TN_HEADER(.kind = TN_BLOCK_AXIS, .imm.i = i >= spatial.count);
        TN_PUSH(cx, axes, tn_make(cx, header, TN_NODES_OF(vars.at[i], extent, loop)));
    }
    tn_node inferred = tn_list(cx, NULL, 0);
    tn_node nest = tn_make(cx, TN_HEADER(.kind = TN_BLOCK, .name = name),
                           TN_NODES_OF(tn_list(cx, axes.at, axes.count), inferred, inferred, NULL, init,
                                       tn_store(cx, buffer, value, index)));
    for (int i = axes.count - 1; i >= 0; i--) nest = tn_for(cx, TN_SERIAL, tn_axis_value(axes.at[i]), nest);
    return TN_SEQ_OF(cx, if_empty, nest);
}

/* The halo along one stored axis: of the interior along the axes outside it, and of everything along those inside.
 * It is `width` thick from `start`, and again `gap` further on unless that is NULL. */
static tn_node halo_block(tn_ctx *cx, tn_node value, const tn_storage *storage, tn_node buffer, int along,
                          tn_node start, tn_node width, tn_node gap) {
    if (tn_is_int(width, 0)) return NULL;
    tn_nodes vars = {0};
    tn_node index[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(buffer); i++) {
        int axis = storage->order[i];
        tn_node first = i < along ? storage->before[axis] : i == along ? start : tn_int(cx, 0);
        if (i == along && gap) {
            TN_PUSH(cx, vars, tn_index_var(cx, "side", tn_int(cx, 2)));
            first = tn_add(cx, first, tn_mul(cx, vars.at[vars.count - 1], gap));
        }
        TN_PUSH(cx, vars,
                tn_index_var(cx, "i",
                             i < along    ? tn_dim(value, axis)
                             : i == along ? width
                                          : tn_dim(buffer, i)));
        index[i] = tn_add(cx, vars.at[vars.count - 1], first);
    }
    return block_for(cx, "halo", vars, buffer, index, storage->fill);
}

static tn_node fill_halo(tn_ctx *cx, tn_node value, const tn_storage *storage, tn_node buffer) {
    tn_node blocks = NULL;
    for (int i = 0; storage->fill && i < tn_rank(buffer); i++) {
        tn_node before = storage->before[storage->order[i]], after = storage->after[storage->order[i]];
        tn_node end = tn_simplify(cx, tn_add(cx, before, tn_dim(value, storage->order[i])));
        tn_node first = halo_block(cx, value, storage, buffer, i, tn_int(cx, 0), before, before == after ? end : NULL);
        tn_node second = before == after ? NULL : halo_block(cx, value, storage, buffer, i, end, after, NULL);
        blocks = TN_SEQ_OF(cx, blocks, first, second);
    }
    return blocks;
}

/* Adds, before the result, a parameter for each size that no parameter's shape shows. */
static tn_kernel finish_kernel(tn_ctx *cx, builder b, tn_node result, tn_node body) {
    TN_PUSH(cx, b.params, result);
    tn_renaming named = tn_name_extents(
        cx, tn_tensor_func(cx, "kernel", tn_list(cx, b.params.at, b.params.count), tn_list(cx, NULL, 0), body));
    tn_size_sources shown = tn_implicit_sizes(cx, named.func);
    tn_nodes vars = tn_free_vars(cx, named.func), params = {0};
    TN_EACH (param, *tn_func_params(named.func)) TN_PUSH(cx, params, *param);
    result = params.at[--params.count];
    TN_EACH (var, vars) {
        bool hidden = !tn_is_tensor(*var);
        TN_EACH (source, shown) hidden = hidden && source->size != *var;
        if (!hidden) continue;
        tn_node meaning = tn_map_get(&named.meanings, *var);
        TN_PUSH(cx, params, *var);
        TN_PUSH(cx, b.args, meaning ? meaning : *var);
    }
    TN_PUSH(cx, params, result);
    return (tn_kernel){tn_with_child(cx, named.func, 0, tn_list(cx, params.at, params.count)), b.args};
}

/* The statements that fill `result`. */
static tn_node compute_group(tn_ctx *cx, builder *b, const tn_value *root, const tn_map *stored,
                             const tn_storage *storage, tn_node result) {
    tn_node index[TN_MAX_RANK];
    tn_nodes allocations = {0}, blocks = {0};
    tn_map_put(cx, &b->buffers, root->var, result);
    stored_index(cx, storage, root->index.at, root->index.count, index);
    TN_EACH (each, root->members) {
        const tn_value *v = *each;
        const char *name = tn_value_name(cx, v);
        tn_node buffer = v == root ? result : tn_tensor_var(cx, name, v->var->type);
        tn_node value = tn_rewrite(cx, tn_read_stored(cx, v->element, stored), use_buffers, b);
        TN_PUSH(cx, blocks,
                v->class == TN_PROGRAM ? value
                                       : block_for(cx, name, v->index, buffer, v == root ? index : v->index.at, value));
        if (v == root) break;
        tn_map_put(cx, &b->buffers, v->var, buffer);
        TN_PUSH(cx, allocations, tn_alloc_buffer(cx, buffer, TN_GLOBAL));
    }
    return TN_SEQ_OF(cx, tn_seq(cx, allocations.at, allocations.count), tn_seq(cx, blocks.at, blocks.count),
                     fill_halo(cx, root->var, storage, result));
}

tn_kernel tn_build_chained_kernel(tn_ctx *cx, const tn_value *earlier, const tn_value *root, const tn_map *stored,
                                  const tn_storage *storage) {
    builder b = {0};
    tn_node first = NULL, result = tn_tensor_var(cx, "output", tn_stored_type(cx, root->var->type, storage));
    if (earlier) {
        const tn_storage *between = tn_map_get(stored, earlier->var);
        tn_node buffer = tn_tensor_var(cx, "between", between->tensor->type);
        tn_map_put(cx, &b.buffers, between->tensor, buffer);
        first = TN_SEQ_OF(cx, tn_alloc_buffer(cx, buffer, TN_GLOBAL),
                          compute_group(cx, &b, earlier, stored, between, buffer));
    }
    tn_node body = TN_SEQ_OF(cx, first, compute_group(cx, &b, root, stored, storage, result));
    return finish_kernel(cx, b, result, body);
}

tn_kernel tn_build_kernel(tn_ctx *cx, const tn_value *root, const tn_map *stored, const tn_storage *storage) {
    return tn_build_chained_kernel(cx, NULL, root, stored, storage);
}
