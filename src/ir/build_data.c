/* Builders of literals, variables, tensors and functions. */
#include "ir/walk.h"

#include <string.h>

tn_node tn_list(tn_ctx *cx, const tn_node *items, int count) {
    return tn_make(cx, TN_HEADER(.kind = TN_LIST), items, count);
}

tn_node tn_string(tn_ctx *cx, const char *text) {
    return tn_make(cx, TN_HEADER(.kind = TN_STRING, .name = text), NULL, 0);
}

tn_node tn_attr(tn_ctx *cx, const char *key, tn_node value) {
    return tn_make(cx, TN_HEADER(.kind = TN_ATTR, .name = key), &value, 1);
}

tn_node tn_literal(tn_ctx *cx, tn_dtype type, tn_scalar value) {
    tn_node header = TN_HEADER(.kind = tn_is_float(type) ? TN_FLOAT : TN_INT, .dtype = tn_with_lanes(type, 1),
                               .imm.i = tn_scalar_fit(type, value).i);
    return tn_broadcast(cx, tn_make(cx, header, NULL, 0), type.lanes);
}

tn_node tn_number(tn_ctx *cx, tn_dtype type, double value) {
    return tn_literal(cx, type, tn_scalar_cast(type, TN_F64, (tn_scalar){.f = value}));
}

tn_node tn_int(tn_ctx *cx, int64_t value) { return tn_literal(cx, TN_I64, (tn_scalar){.i = value}); }
tn_node tn_bool(tn_ctx *cx, bool value) { return tn_literal(cx, TN_BOOL, (tn_scalar){.i = value}); }

tn_node tn_var(tn_ctx *cx, const char *name, tn_dtype type) {
    return tn_make(cx, TN_HEADER(.kind = TN_VAR, .dtype = type, .name = name), NULL, 0);
}

tn_node tn_index_var(tn_ctx *cx, const char *name, tn_node extent) {
    return tn_make(cx, TN_HEADER(.kind = TN_VAR, .dtype = extent->dtype, .name = name, .extent = extent), NULL, 0);
}

tn_node tn_size_var(tn_ctx *cx, const char *name) { return tn_index_var(cx, name, tn_int(cx, TN_SIZE_LIMIT)); }

tn_node tn_tensor_var(tn_ctx *cx, const char *name, tn_node type) {
    return tn_make(cx, TN_HEADER(.kind = TN_VAR, .dtype = type->dtype, .name = name, .type = type), NULL, 0);
}

tn_node tn_tensor_type(tn_ctx *cx, tn_dtype element, const tn_node *extents, int rank) {
    if (rank > TN_MAX_RANK) tn_fail(cx, "a tensor has rank %d, and the limit is %d", rank, TN_MAX_RANK);
    double known_count = 1;
    for (int i = 0; i < rank; i++) {
        if (extents[i]->kind != TN_INT) continue;
        if (extents[i]->imm.i < 0) tn_fail(cx, "a tensor has the negative extent %lld", (long long)extents[i]->imm.i);
        known_count *= (double)tn_max64(extents[i]->imm.i, 1);
    }
    if (known_count > (double)TN_SIZE_LIMIT)
        tn_fail(cx, "a tensor has %.3g elements, and the limit is 2^40", known_count);
    return tn_make(cx, TN_HEADER(.kind = TN_TENSOR_TYPE, .dtype = element), extents, rank);
}

tn_node tn_element_count(tn_ctx *cx, tn_node type) {
    tn_node count = tn_int(cx, 1);
    TN_EACH (extent, *type) count = tn_mul(cx, count, tn_cast(cx, TN_I64, *extent));
    return count;
}

tn_node tn_byte_count(tn_ctx *cx, tn_node type) {
    return tn_mul(cx, tn_element_count(cx, type), tn_int(cx, tn_dtype_size(type->dtype)));
}

int64_t tn_static_count(tn_node type) {
    int64_t count = 1;
    TN_EACH (extent, *type) {
        if ((*extent)->kind != TN_INT) return -1;
        count *= (*extent)->imm.i;
    }
    return count;
}

tn_node tn_constant(tn_ctx *cx, tn_node type, const void *data) {
    TN_ASSERT(cx, tn_static_count(type) >= 0);
    return tn_make(cx, TN_HEADER(.kind = TN_CONSTANT, .dtype = type->dtype, .type = type, .imm.p = data), NULL, 0);
}

size_t tn_constant_size(tn_node constant) {
    return (size_t)(tn_static_count(constant->type) * tn_dtype_size(constant->dtype));
}

tn_node tn_tensor_of(tn_ctx *cx, tn_node type, const tn_node *elements) {
    int count = (int)tn_static_count(type);
    for (int i = 0; i < count; i++)
        if (!tn_is_literal(elements[i]))
            return tn_make(cx, TN_HEADER(.kind = TN_SCALARS, .dtype = type->dtype, .type = type), elements, count);
    void *data = tn_alloc(cx, &cx->arena, (size_t)count, (size_t)tn_dtype_size(type->dtype));
    for (int i = 0; i < count; i++) tn_scalar_write(type->dtype, data, i, tn_scalar_of(elements[i]));
    return tn_constant(cx, type, data);
}

tn_node tn_tensor_func(tn_ctx *cx, const char *name, tn_node params, tn_node attrs, tn_node body) {
    return tn_make(cx, TN_HEADER(.kind = TN_TENSOR_FUNC, .name = name), TN_NODES_OF(params, attrs, body));
}

tn_node tn_graph_func(tn_ctx *cx, const char *name, tn_node params, tn_node attrs, tn_node body, tn_node results) {
    return tn_make(cx, TN_HEADER(.kind = TN_GRAPH_FUNC, .name = name), TN_NODES_OF(params, attrs, body, results));
}

tn_node tn_binding(tn_ctx *cx, tn_node var, tn_node value, const char *origin) {
    return tn_make(cx, TN_HEADER(.kind = TN_BINDING, .name = origin), TN_NODES_OF(var, value));
}

tn_node tn_suite(tn_ctx *cx, tn_node body, tn_node results) {
    return tn_make(cx, TN_HEADER(.kind = TN_SUITE), TN_NODES_OF(body, results));
}

tn_node tn_choose(tn_ctx *cx, tn_node vars, tn_node sizes, tn_node condition, tn_node then, tn_node otherwise,
                  const char *origin) {
    return tn_make(cx, TN_HEADER(.kind = TN_CHOOSE, .name = origin),
                   TN_NODES_OF(vars, sizes, condition, then, otherwise));
}

tn_node tn_repeat(tn_ctx *cx, tn_node vars, tn_node sizes, tn_node initial, tn_node suite, const char *origin) {
    return tn_make(cx, TN_HEADER(.kind = TN_REPEAT, .name = origin), TN_NODES_OF(vars, sizes, initial, suite));
}

tn_node tn_module(tn_ctx *cx, const tn_node *functions, int count) {
    return tn_make(cx, TN_HEADER(.kind = TN_MODULE), functions, count);
}

static tn_node find_named(tn_node parent, const char *name) {
    TN_EACH (child, *parent)
        if (strcmp((*child)->name, name) == 0) return *child;
    return NULL;
}

tn_node tn_find_attr(tn_node func, const char *key) {
    tn_node attr = find_named(tn_func_attrs(func), key);
    return attr ? attr->at[0] : NULL;
}

tn_node tn_find_function(tn_node module, const char *name) { return find_named(module, name); }

tn_size_sources tn_implicit_sizes(tn_ctx *cx, tn_node func) {
    tn_node params = tn_func_params(func);
    tn_size_sources sources = {0};
    tn_map bound = {0};
    TN_EACH (param, *params) tn_map_put(cx, &bound, *param, *param);
    for (int p = 0; p < params->count; p++) {
        for (int axis = 0; tn_is_tensor(params->at[p]) && axis < tn_rank(params->at[p]); axis++) {
            tn_node extent = tn_dim(params->at[p], axis);
            if (extent->kind != TN_VAR || tn_map_get(&bound, extent)) continue;
            tn_map_put(cx, &bound, extent, extent);
            TN_PUSH(cx, sources, (tn_size_source){extent, p, axis});
        }
    }
    return sources;
}

static tn_size_source find_source(tn_ctx *cx, tn_node vars, tn_node size) {
    for (int i = 0; i < vars->count; i++) {
        int axis = tn_position(vars->at[i]->type->at, tn_rank(vars->at[i]), size);
        if (axis >= 0) return (tn_size_source){size, i, axis};
    }
    tn_fail(cx, "the size '%s' is the extent of none of the variables that define it", size->name);
}

tn_size_sources tn_control_size_sources(tn_ctx *cx, tn_node control) {
    tn_size_sources sources = {0};
    TN_EACH (size, *tn_control_sizes(control)) TN_PUSH(cx, sources, find_source(cx, tn_control_vars(control), *size));
    return sources;
}
