#include "import/onnx/inputs.h"

#include <string.h>

#include "base/text.h"
#include "tenon/runtime.h"

typedef struct {
    const char *name;
    tn_onnx_declaration type;
    bool has_rank;
    tn_nodes extents;
} input;

typedef struct {
    tn_ctx *cx;
    TN_ARRAY(input) inputs;
    tn_nodes sizes;
    tn_map size_named; /* dim_param -> its variable */
    tn_map fixed;      /* variable -> its INT */
} signature;

static tn_node new_size(signature *s, const char *name) {
    tn_node size = tn_size_var(s->cx, name);
    TN_PUSH(s->cx, s->sizes, size);
    return size;
}

/* Exporters write "?", "*" or "-1" for any unknown extent, without meaning that those are equal. */
static bool is_real_name(const char *name) { return name && name[strspn(name, "?*-0123456789")]; }

static tn_node declared_extent(signature *s, const char *input_name, int axis, const tn_onnx_dimension *dimension) {
    tn_pb_ints values = dimension->dim_value;
    if (values.count && values.at[values.count - 1] >= 0) return tn_int(s->cx, values.at[values.count - 1]);
    if (!is_real_name(dimension->dim_param)) return new_size(s, tn_format(s->cx, "%s_dim%d", input_name, axis));
    if (!tn_map_get(&s->size_named, dimension->dim_param))
        tn_map_put(s->cx, &s->size_named, dimension->dim_param, new_size(s, dimension->dim_param));
    return tn_map_get(&s->size_named, dimension->dim_param);
}

static input declared_input(signature *s, const tn_onnx_value_info *info) {
    tn_ctx *cx = s->cx;
    tn_onnx_declaration type = tn_onnx_declared(cx, info->type);
    input declared = {.name = info->name, .type = type, .has_rank = type.shape};
    for (int axis = 0; type.shape && axis < type.shape->dim.count; axis++)
        TN_PUSH(cx, declared.extents, declared_extent(s, info->name, axis, &type.shape->dim.at[axis]));
    return declared;
}

static tn_node checked_extent(tn_ctx *cx, const char *name, int64_t value) {
    if (value < 0 || value >= TN_SIZE_LIMIT)
        tn_fail(cx, "'%s' cannot be given the extent %lld: extents are from 0 to 2^40 - 1", name, (long long)value);
    return tn_int(cx, value);
}

static void fix_size(signature *s, tn_node size, tn_node value) {
    tn_node earlier = tn_map_get(&s->fixed, size);
    if (earlier && earlier != value)
        tn_fail(s->cx, "the dimension '%s' is fixed to both %lld and %lld", size->name, (long long)earlier->imm.i,
                (long long)value->imm.i);
    tn_map_put(s->cx, &s->fixed, size, value);
}

static void list_name(tn_ctx *cx, tn_text *names, const char *name) {
    tn_append(cx, names, "%s'%s'", names->length ? ", " : "", name);
}

static void fix_dim(signature *s, const tn_fixed_dim *dim) {
    tn_text others = {0};
    TN_EACH (size, s->sizes) {
        if (strcmp((*size)->name, dim->name) == 0) {
            fix_size(s, *size, checked_extent(s->cx, dim->name, dim->value));
            return;
        }
        list_name(s->cx, &others, (*size)->name);
    }
    tn_fail(s->cx, "the model has no dimension '%s'; it has %s", dim->name,
            others.length ? others.chars : "only fixed extents");
}

static input *find_input(signature *s, const char *name) {
    tn_text others = {0};
    TN_EACH (candidate, s->inputs) {
        if (strcmp(candidate->name, name) == 0) return candidate;
        list_name(s->cx, &others, candidate->name);
    }
    tn_fail(s->cx, "the model has no input '%s'; it has %s", name, others.length ? others.chars : "none");
}

static void fix_shape(signature *s, const tn_fixed_shape *shape) {
    tn_ctx *cx = s->cx;
    input *target = find_input(s, shape->input);
    if (target->has_rank && target->extents.count != shape->rank)
        tn_fail(cx, "input '%s' has rank %d, but the shape given for it has rank %d", target->name,
                target->extents.count, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++) {
        tn_node given = checked_extent(cx, target->name, shape->extents[axis]);
        if (!target->has_rank) TN_PUSH(cx, target->extents, given);
        tn_node declared = target->extents.at[axis];
        if (declared->kind == TN_VAR)
            fix_size(s, declared, given);
        else if (declared != given)
            tn_fail(cx, "axis %d of input '%s' has the fixed extent %lld, but the shape given for it has %lld", axis,
                    target->name, (long long)declared->imm.i, (long long)given->imm.i);
    }
    target->has_rank = true;
}

static tn_node part_of(tn_ctx *cx, const input *declared, const char *part, tn_dtype dtype, const tn_node *extents,
                       int rank) {
    return tn_tensor_var(cx, tn_format(cx, "%s_%s", declared->name, part), tn_tensor_type(cx, dtype, extents, rank));
}

/* Each element has symbolic extents of its own, whatever their names. */
static tn_node make_container(tn_ctx *cx, const input *declared, tn_node element) {
    tn_onnx_declaration type = declared->type;
    tn_node size = tn_size_var(cx, tn_format(cx, "%s_size", declared->name));
    tn_node length = tn_size_var(cx, tn_format(cx, "%s_length", declared->name));
    tn_onnx_sequence s = {.dtype = type.dtype,
                          .element = declared->has_rank ? tn_onnx_form_of_type(cx, element, 0) : NULL};
    s.data = part_of(cx, declared, "data", type.dtype, &size, 1);
    s.table = part_of(cx, declared, "table", TN_I64, TN_NODES_OF(length, tn_int(cx, TENON_TABLE_COLUMNS)));
    if (type.is_optional) {
        s.kind = type.is_sequence ? TN_ONNX_OPTIONAL_SEQUENCE : TN_ONNX_OPTIONAL_TENSOR;
        s.present = part_of(cx, declared, "present", TN_BOOL, NULL, 0);
    }
    return tn_onnx_wrap(cx, s);
}

static tn_node make_value(signature *s, input *declared) {
    TN_EACH (extent, declared->extents)
        if (tn_map_get(&s->fixed, *extent)) *extent = tn_map_get(&s->fixed, *extent);
    tn_node type = tn_tensor_type(s->cx, declared->type.dtype, declared->extents.at, declared->extents.count);
    if (declared->type.is_optional || declared->type.is_sequence) return make_container(s->cx, declared, type);
    if (!declared->has_rank) tn_fail(s->cx, "the model does not give its rank, so its shape must be given");
    return tn_tensor_var(s->cx, declared->name, type);
}

tn_nodes tn_onnx_inputs(tn_ctx *cx, const tn_onnx_graph *graph, const tn_onnx_source *source) {
    signature s = {.cx = cx};
    const char *where = cx->where;
    TN_EACH (info, graph->input) {
        cx->where = tn_format(cx, "input '%s'", info->name);
        TN_PUSH(cx, s.inputs, declared_input(&s, info));
    }
    cx->where = where;

    for (int i = 0; i < source->dim_count; i++) fix_dim(&s, &source->dims[i]);
    for (int i = 0; i < source->shape_count; i++) fix_shape(&s, &source->shapes[i]);

    tn_nodes params = {0};
    TN_EACH (declared, s.inputs) {
        cx->where = tn_format(cx, "input '%s'", declared->name);
        TN_PUSH(cx, params, tn_attr(cx, declared->name, make_value(&s, declared)));
    }
    cx->where = where;
    return params;
}

void tn_onnx_add_to_boundary(tn_onnx_call *c, tn_onnx_boundary *boundary, const char *name, tn_node value) {
    tn_ctx *cx = c->cx;
    if (!tn_onnx_is_container(value)) {
        const char *suffix = strrchr(name, '#');
        if (suffix && (!strcmp(suffix, TENON_TABLE_SUFFIX) || !strcmp(suffix, TENON_HAS_TENSOR_SUFFIX) ||
                       !strcmp(suffix, TENON_HAS_SEQUENCE_SUFFIX)))
            tn_fail(cx, "the name '%s' is not supported: '%s' marks a part of a sequence", name, suffix);
        TN_PUSH(cx, boundary->tensors, value);
        TN_PUSH(cx, boundary->names, tn_string(cx, name));
        return;
    }
    tn_onnx_sequence s = tn_onnx_pack(c, tn_onnx_unwrap(value));
    const char *suffixes[] = {TENON_DATA_SUFFIX, TENON_TABLE_SUFFIX,
                              s.kind == TN_ONNX_OPTIONAL_TENSOR ? TENON_HAS_TENSOR_SUFFIX : TENON_HAS_SEQUENCE_SUFFIX};
    tn_onnx_add_parts(cx, &boundary->tensors, tn_onnx_wrap(cx, s));
    for (int i = 0; i < (s.present ? 3 : 2); i++)
        TN_PUSH(cx, boundary->names, tn_string(cx, tn_format(cx, "%s%s", name, suffixes[i])));
}
