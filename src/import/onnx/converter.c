#include "import/onnx/converter.h"

#include <string.h>

#include "base/text.h"
#include "import/onnx/narrow.h"

/* Lists are shapes, axes or the parts of a split. */
enum { MAX_LIST_LENGTH = 1 << 20, MAX_READ_LENGTH = 1 << 10 };

void tn_onnx_convert(tn_onnx_call *c, const tn_onnx_operator *row) {
    const tn_onnx_node *node = c->node;
    if (c->opset < row->since)
        tn_fail(c->cx, "the operator exists from opset %d, and the model has opset %d", row->since, c->opset);
    if (!c->outputs.count) tn_fail(c->cx, "it has no output");
    c->op = row->op;
    c->attribute_used = TN_NEW(c->cx, bool, node->attribute.count);
    TN_EACH (input, c->inputs) /* more may be known of its sizes than when it was made */
        if (input->value && tn_is_tensor(input->value)) input->value = tn_with_plain_extents(c->graph, input->value);
    tn_onnx_convert_widened(c, row);

    for (int i = 0; i < node->attribute.count; i++)
        if (!c->attribute_used[i])
            tn_fail(c->cx, "the attribute '%s' is not supported at opset %d", node->attribute.at[i].name, c->opset);
    for (int i = 0; i < c->inputs.count; i++)
        if (c->inputs.at[i].value && !c->inputs.at[i].used)
            tn_fail(c->cx, "input %d ('%s') is not supported at opset %d", i, node->input.at[i], c->opset);
    for (int i = 0; i < c->outputs.count; i++)
        if (c->outputs.at[i].used && !c->outputs.at[i].value)
            tn_fail(c->cx, "output %d ('%s') is not supported", i, node->output.at[i]);
}

tn_node tn_onnx_same_signature(tn_onnx_call *c) {
    tn_nodes args = {0};
    int inputs = 0;
    TN_EACH (param, tn_op_signature(c->cx, c->op)->params) {
        tn_node arg = NULL;
        if (param->type == TN_ARG_TENSOR)
            arg = tn_onnx_input(c, inputs++);
        else if (param->type == TN_ARG_FLOAT && (param->fallback || tn_onnx_has(c, param->name)))
            arg = tn_float(c->cx, tn_onnx_float(c, param->name, param->fallback ? param->fallback->imm.f : 0));
        else if (tn_onnx_has(c, param->name))
            arg = tn_int(c->cx, tn_onnx_int(c, param->name, 0));
        TN_PUSH(c->cx, args, arg);
    }
    return tn_emit(c->graph, c->op, args.at, args.count);
}

tn_node tn_onnx_optional_value(tn_onnx_call *c, int position) {
    if (position >= c->inputs.count) return NULL;
    c->inputs.at[position].used = true;
    return c->inputs.at[position].value;
}

tn_node tn_onnx_value(tn_onnx_call *c, int position) {
    tn_node input = tn_onnx_optional_value(c, position);
    if (!input) tn_fail(c->cx, "input %d is missing", position);
    return input;
}

tn_node tn_onnx_optional_input(tn_onnx_call *c, int position) {
    tn_node input = tn_onnx_optional_value(c, position);
    if (input && !tn_is_tensor(input))
        tn_fail(c->cx, "input %d must be a tensor, not a sequence or an optional", position);
    return input;
}

tn_node tn_onnx_input(tn_onnx_call *c, int position) {
    tn_onnx_value(c, position);
    return tn_onnx_optional_input(c, position);
}

tn_node tn_onnx_all_inputs(tn_onnx_call *c) {
    tn_nodes inputs = {0};
    for (int i = 0; i == 0 || i < c->inputs.count; i++) TN_PUSH(c->cx, inputs, tn_onnx_input(c, i));
    return tn_list(c->cx, inputs.at, inputs.count);
}

bool tn_onnx_wants(const tn_onnx_call *c, int output) {
    return output < c->outputs.count && c->outputs.at[output].used;
}

void tn_onnx_yield(tn_onnx_call *c, int output, tn_node value) {
    if (value && tn_is_tensor(value)) value = tn_with_plain_extents(c->graph, value);
    if (output < c->outputs.count) c->outputs.at[output].value = value;
}

tn_node tn_onnx_yield_all(tn_onnx_call *c, tn_nodes values) {
    for (int i = 0; i < values.count; i++) tn_onnx_yield(c, i, values.at[i]);
    return c->outputs.at[0].value;
}

tn_node tn_onnx_yield_wanted(tn_onnx_call *c, tn_nodes values) {
    for (int i = 0, used = 0; i < c->outputs.count; i++)
        if (tn_onnx_wants(c, i)) tn_onnx_yield(c, i, values.at[used++]);
    return c->outputs.at[0].value;
}

static int attribute_position(const tn_onnx_call *c, const char *name) {
    int found = -1;
    for (int i = 0; i < c->node->attribute.count; i++) {
        if (strcmp(c->node->attribute.at[i].name, name) != 0) continue;
        if (found >= 0) tn_fail(c->cx, "the attribute '%s' is given twice", name);
        found = i;
    }
    return found;
}

bool tn_onnx_has(const tn_onnx_call *c, const char *name) { return attribute_position(c, name) >= 0; }

void tn_onnx_need(const tn_onnx_call *c, const char *name) {
    if (!tn_onnx_has(c, name)) tn_fail(c->cx, "the attribute '%s' is missing", name);
}

void tn_onnx_ignore(tn_onnx_call *c, const char *name) {
    if (tn_onnx_has(c, name)) c->attribute_used[attribute_position(c, name)] = true;
}

const tn_onnx_attribute *tn_onnx_attribute_of(tn_onnx_call *c, const char *name, tn_onnx_attribute_type type) {
    static const char *const descriptions[] = {
        [TN_ONNX_FLOAT] = "a float",
        [TN_ONNX_INT] = "an integer",
        [TN_ONNX_STRING] = "a string",
        [TN_ONNX_TENSOR] = "a tensor",
        [TN_ONNX_GRAPH] = "a graph",
        [TN_ONNX_FLOATS] = "a list of floats",
        [TN_ONNX_INTS] = "a list of integers",
        [TN_ONNX_STRINGS] = "a list of strings",
        [TN_ONNX_TYPE] = "a type",
    };
    int position = attribute_position(c, name);
    if (position < 0) return NULL;
    const tn_onnx_attribute *attribute = &c->node->attribute.at[position];
    if (attribute->type != type || (type == TN_ONNX_TENSOR && !attribute->t) ||
        (type == TN_ONNX_GRAPH && !attribute->g))
        tn_fail(c->cx, "the attribute '%s' must be %s", name, descriptions[type]);
    c->attribute_used[position] = true;
    return attribute;
}

int64_t tn_onnx_int(tn_onnx_call *c, const char *name, int64_t fallback) {
    const tn_onnx_attribute *attribute = tn_onnx_attribute_of(c, name, TN_ONNX_INT);
    return attribute ? attribute->i : fallback;
}

static int64_t int_within(tn_onnx_call *c, const char *name, int64_t fallback, int low, int high) {
    int64_t value = tn_onnx_int(c, name, fallback);
    if (value < low || value > high)
        tn_fail(c->cx, "the attribute '%s' is %lld, and must be from %d to %d", name, (long long)value, low, high);
    return value;
}

int64_t tn_onnx_count(tn_onnx_call *c, const char *name) {
    tn_onnx_need(c, name);
    return int_within(c, name, 0, 1, INT32_MAX);
}

bool tn_onnx_flag(tn_onnx_call *c, const char *name, bool fallback) { return tn_onnx_int(c, name, fallback) != 0; }

int tn_onnx_axis(tn_onnx_call *c, const char *name, int64_t fallback, int rank) {
    return tn_axis(c->cx, tn_int(c->cx, tn_onnx_int(c, name, fallback)), rank);
}

double tn_onnx_float(tn_onnx_call *c, const char *name, double fallback) {
    const tn_onnx_attribute *attribute = tn_onnx_attribute_of(c, name, TN_ONNX_FLOAT);
    return attribute ? attribute->f : (float)fallback;
}

const char *tn_onnx_string(tn_onnx_call *c, const char *name, const char *fallback) {
    const tn_onnx_attribute *attribute = tn_onnx_attribute_of(c, name, TN_ONNX_STRING);
    return attribute && attribute->s.size ? tn_copy_string(c->cx, attribute->s.data, attribute->s.size) : fallback;
}

int tn_onnx_choice(tn_onnx_call *c, const char *name, const char *const *choices, int count) {
    const char *chosen = tn_onnx_string(c, name, choices[0]);
    for (int i = 0; i < count; i++)
        if (strcmp(chosen, choices[i]) == 0) return i;
    tn_text supported = {0};
    for (int i = 0; i < count; i++) tn_append(c->cx, &supported, "%s'%s'", i ? ", " : "", choices[i]);
    tn_fail(c->cx, "the %s '%s' is not supported; the choices are %s", name, chosen, supported.chars);
}

tn_node tn_onnx_floats(tn_onnx_call *c, const char *name) {
    const tn_onnx_attribute *found = tn_onnx_attribute_of(c, name, TN_ONNX_FLOATS);
    if (!found) return NULL;
    tn_nodes floats = {0};
    for (int i = 0; i < found->floats.count; i++)
        TN_PUSH(c->cx, floats, tn_literal(c->cx, TN_F32, tn_scalar_read(TN_F32, found->floats.at, i)));
    return tn_list(c->cx, floats.at, floats.count);
}

tn_node tn_onnx_ints(tn_onnx_call *c, const char *name) {
    const tn_onnx_attribute *attribute = tn_onnx_attribute_of(c, name, TN_ONNX_INTS);
    return attribute ? tn_ints(c->cx, attribute->ints.at, attribute->ints.count) : NULL;
}

tn_node tn_onnx_elements(tn_onnx_call *c, tn_node tensor, const char *name) {
    if (!tensor) return NULL;
    tn_ctx *cx = c->cx;
    int64_t count = tn_static_count(tensor->type), limit = tensor->kind == TN_VAR ? MAX_READ_LENGTH : MAX_LIST_LENGTH;
    if (count < 0)
        tn_fail(cx, "its '%s' has the shape %s, and its length must be known when compiling", name,
                tn_format_shape(cx, tensor->type));
    if (count > limit)
        tn_fail(cx, "its '%s' has %lld elements, and the limit is %lld", name, (long long)count, (long long)limit);
    if (tensor->kind == TN_SCALARS) return tn_list(cx, tensor->at, tensor->count);
    tn_node *elements = TN_NEW(cx, tn_node, count);
    for (int i = 0; i < count; i++) {
        if (tensor->kind == TN_CONSTANT)
            elements[i] = tn_literal(cx, tensor->dtype, tn_scalar_read(tensor->dtype, tensor->imm.p, i));
        else if (tn_is_float(tensor->dtype))
            elements[i] = tn_read_float(c->graph, tensor, i);
        else
            elements[i] = tn_cast(cx, tn_is_bool(tensor->dtype) ? TN_BOOL : TN_I64, tn_read_int(c->graph, tensor, i));
    }
    return tn_list(cx, elements, (int)count);
}

tn_node tn_onnx_scalar(tn_onnx_call *c, tn_node tensor, const char *name) {
    tn_node elements = tn_onnx_elements(c, tensor, name);
    tn_onnx_check_length(c, elements, name, 1);
    return elements->at[0];
}

tn_node tn_onnx_optional_list(tn_onnx_call *c, const char *name, int position, int moved) {
    if (c->opset < moved) return tn_onnx_ints(c, name);
    tn_node tensor = tn_onnx_optional_input(c, position);
    if (!tensor) return NULL;
    if (!tn_is_integer(tensor->dtype))
        tn_fail(c->cx, "its '%s' must hold integers, not %s", name, tn_dtype_name(c->cx, tensor->dtype));
    tn_nodes ints = {0};
    tn_node elements = tn_onnx_elements(c, tensor, name);
    TN_EACH (element, *elements) TN_PUSH(c->cx, ints, tn_simplify(c->cx, tn_cast(c->cx, TN_I64, *element)));
    return tn_list(c->cx, ints.at, ints.count);
}

tn_node tn_onnx_list(tn_onnx_call *c, const char *name, int position, int moved) {
    tn_node list = tn_onnx_optional_list(c, name, position, moved);
    if (!list) tn_fail(c->cx, "its '%s' is missing", name);
    return list;
}

tn_node tn_onnx_sizes(tn_onnx_call *c, tn_node list, const char *name) {
    const char *what = tn_format(c->cx, "each element of its '%s'", name);
    tn_nodes sizes = {0};
    TN_EACH (element, *list) TN_PUSH(c->cx, sizes, tn_plain_extent(c->graph, *element, what));
    return tn_list(c->cx, sizes.at, sizes.count);
}

void tn_onnx_require_exact(tn_onnx_call *c, tn_node value, const char *name) {
    tn_ctx *cx = c->cx;
    if (tn_is_float(value->dtype) || !tn_depends_on_data(cx, value)) return;
    tn_require(c->graph,
               tn_and(cx, tn_le(cx, tn_int(cx, -TN_SIZE_LIMIT), value), tn_le(cx, value, tn_int(cx, TN_SIZE_LIMIT))),
               "its '%s' must be from -2^40 to 2^40 when it is computed at run time", name);
}

void tn_onnx_check_length(tn_onnx_call *c, tn_node list, const char *name, int length) {
    if (list->count != length) tn_fail(c->cx, "its '%s' has %d elements, and must have %d", name, list->count, length);
}

void tn_onnx_check_rank(tn_onnx_call *c, tn_node tensor, int least, int most) {
    int rank = tn_rank(tensor);
    if (rank >= least && rank <= most) return;
    if (least == most) tn_fail(c->cx, "an input has rank %d, and must have rank %d", rank, least);
    tn_fail(c->cx, "an input has rank %d, and ranks from %d to %d are supported", rank, least, most);
}

tn_node tn_onnx_shaped_input(tn_onnx_call *c, int position, const char *name, const tn_node *extents, int rank) {
    tn_ctx *cx = c->cx;
    tn_node input = tn_onnx_optional_input(c, position), shape = tn_simplify(cx, tn_list(cx, extents, rank));
    if (!input) return NULL;
    tn_node fits = tn_bool(cx, tn_rank(input) == rank);
    for (int axis = 0; axis < rank && axis < tn_rank(input); axis++)
        fits = tn_and(cx, fits, tn_eq(cx, tn_dim(input, axis), extents[axis]));
    tn_require(c->graph, fits, "its '%s' has the shape %s, and must have %s", name, tn_format_shape(cx, input->type),
               tn_format_shape(cx, shape));
    return EMIT(reshape, input, shape);
}

tn_node tn_onnx_vector(tn_onnx_call *c, tn_dtype type, tn_node list) {
    return tn_tensor_of(c->cx, tn_tensor_type(c->cx, type, TN_NODES_OF(tn_int(c->cx, list->count))), list->at);
}

tn_node tn_onnx_cast(tn_onnx_call *c, tn_node tensor, tn_dtype type) {
    return EMIT(astype, tensor, tn_string(c->cx, tn_dtype_name(c->cx, type)));
}

tn_node tn_onnx_zeros(tn_onnx_call *c, tn_dtype type, tn_node shape) {
    return EMIT(full, shape, tn_scalar_tensor(c->cx, tn_number(c->cx, type, 0)));
}

tn_node tn_onnx_scale(tn_onnx_call *c, tn_node tensor, double factor) {
    return factor == 1 ? tensor : EMIT(multiply, tensor, tn_number_like(c->cx, tensor, factor));
}

tn_node tn_onnx_axis_range(tn_ctx *cx, int first, int end) {
    tn_nodes axes = {0};
    for (int axis = first; axis < end; axis++) TN_PUSH(cx, axes, tn_int(cx, axis));
    return tn_list(cx, axes.at, axes.count);
}

tn_node tn_onnx_as_matrix(tn_onnx_call *c, tn_node tensor, int axis) {
    tn_node extents[] = {tn_int(c->cx, 1), tn_int(c->cx, 1)};
    for (int i = 0; i < tn_rank(tensor); i++) extents[i >= axis] = tn_mul(c->cx, extents[i >= axis], tn_dim(tensor, i));
    return EMIT(reshape, tensor, tn_list(c->cx, extents, 2));
}

tn_node tn_onnx_slice(tn_onnx_call *c, tn_node tensor, int axis, tn_node begin, tn_node end) {
    return EMIT(strided_slice, tensor, TN_INTS(c->cx, axis), TN_LIST_OF(c->cx, begin), TN_LIST_OF(c->cx, end));
}

tn_node tn_onnx_lengthen(tn_onnx_call *c, tn_node tensor, int axis, tn_node length, double fill) {
    tn_ctx *cx = c->cx;
    tn_node missing = tn_simplify(cx, tn_sub(cx, length, tn_dim(tensor, axis))), widths[2 * TN_MAX_RANK];
    if (tn_is_int(missing, 0)) return tensor;
    for (int i = 0; i < 2 * tn_rank(tensor); i++) widths[i] = i == 2 * axis + 1 ? missing : tn_int(cx, 0);
    return EMIT(pad, tensor, tn_list(cx, widths, 2 * tn_rank(tensor)), NULL, tn_number_like(cx, tensor, fill));
}

tn_node tn_onnx_look_up(tn_onnx_call *c, tn_node table, tn_node ids) {
    tn_onnx_check_rank(c, table, 2, 2);
    tn_node past_end = tn_onnx_cast(c, tn_scalar_tensor(c->cx, tn_dim(table, 0)), ids->dtype);
    return EMIT(take, table, EMIT(where, EMIT(less, ids, tn_number_like(c->cx, ids, 0)), past_end, ids));
}

tn_node tn_onnx_iota(tn_onnx_call *c, tn_node count) { return EMIT(arange, tn_int(c->cx, 0), count); }
