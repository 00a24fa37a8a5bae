#include "driver/arrays.h"

#include <inttypes.h>
#include <math.h>

const char *tn_show_scalar(tn_ctx *cx, tn_dtype type, tn_scalar value) {
    if (tn_is_float(type)) return tn_format(cx, "%g", value.f);
    return tn_is_signed(type) ? tn_format(cx, "%" PRId64, value.i) : tn_format(cx, "%" PRIu64, (uint64_t)value.i);
}

static bool survives(tn_dtype to, tn_scalar after, tn_dtype from, tn_scalar before) {
    if (tn_is_float(to)) return isfinite(after.f) || !isfinite(before.f);
    return after.i == before.i && (after.i >= 0 || tn_is_signed(to) == tn_is_signed(from));
}

/* NumPy makes float64 and int64 unless told otherwise, so those choices are forgiven. No other is. */
static tenon_tensor convert(tn_ctx *cx, tenon_tensor array, const tenon_tensor_info *input) {
    tn_dtype from = tn_dtype_of(&array), to = tn_declared_dtype(input);
    if (tn_dtype_equal(from, to)) return array;
    if (!(tn_dtype_equal(from, TN_F64) && tn_is_float(to)) && !(tn_is_integer(from) && tn_is_integer(to)))
        tn_fail(cx, "input '%s' must be %s, not %s", input->name, tn_dtype_name(cx, to), tn_dtype_name(cx, from));
    tenon_tensor converted = tn_new_tensor(cx, to, array.shape, array.ndim);
    for (int64_t i = 0, count = tn_tensor_count(&array); i < count; i++) {
        tn_scalar before = tn_scalar_read(from, array.data, i), after = tn_scalar_cast(to, from, before);
        if (!survives(to, after, from, before))
            tn_fail(cx, "input '%s' is %s, which cannot hold %s", input->name, tn_dtype_name(cx, to),
                    tn_show_scalar(cx, from, before));
        tn_scalar_write(to, converted.data, i, after);
    }
    return converted;
}

tenon_tensor *tn_arrange_inputs(tn_ctx *cx, const tenon_model_info *info, const tenon_array *arrays, int count) {
    tenon_tensor *inputs = TN_NEW(cx, tenon_tensor, info->input_count);
    for (const tenon_array *array = arrays; array < arrays + count; array++) {
        if (!array->name && info->input_count != 1)
            tn_fail(cx, "it holds one array, but the model has %d inputs; use .npz", info->input_count);
        int input = array->name ? tn_find_input(cx, info, array->name) : 0;
        bool is_dense = !array->tensor.strides && !array->tensor.byte_offset && array->tensor.data;
        inputs[input] = convert(cx, is_dense ? array->tensor : tn_dense_copy(cx, &array->tensor), &info->inputs[input]);
    }
    for (int i = 0; i < info->input_count; i++)
        if (!inputs[i].data) tn_fail(cx, "there is no array for input '%s'", info->inputs[i].name);
    return inputs;
}
