/* Conversions between element types. */
#include <float.h>
#include <math.h>

#include "import/onnx/converter.h"
#include "ir/minifloat.h"

typedef enum { UP, DOWN, NEAREST } round_mode;

static tn_node reinterpreted(tn_onnx_call *c, tn_node x, tn_dtype type) {
    return EMIT(reinterpret, x, tn_string(c->cx, tn_dtype_name(c->cx, type)));
}

/* The power of two that float8_e8m0fnu is to hold, or NaN. In float64, where none of them is subnormal. */
static tn_node to_power_of_two(tn_onnx_call *c, tn_node x, tn_dtype type, round_mode mode, bool saturate) {
    tn_ctx *cx = c->cx;
    const int64_t unit = (int64_t)1 << (DBL_MANT_DIG - 1), nudges[] = {[UP] = unit - 1, [NEAREST] = unit / 2};
    x = EMIT(abs, tn_onnx_cast(c, x, TN_F64));
    tn_node held = EMIT(clip, x, tn_number_like(cx, x, tn_minifloat_decode(type, 0)),
                        tn_number_like(cx, x, tn_largest_float(type)));
    tn_node bits = EMIT(add, reinterpreted(c, held, TN_I64), tn_scalar_tensor(cx, tn_int(cx, nudges[mode])));
    bits = EMIT(bitwise_and, bits, tn_scalar_tensor(cx, tn_int(cx, -unit)));
    return EMIT(where, EMIT(equal, saturate ? held : x, held), reinterpreted(c, bits, TN_F64),
                tn_number_like(cx, x, NAN));
}

static tn_node saturated(tn_onnx_call *c, tn_node x, tn_dtype type) {
    x = tn_onnx_cast(c, x, x->dtype.bits == 64 ? TN_F64 : TN_F32); /* an int32 that this rounds is clipped anyway */
    double largest = tn_largest_float(type);
    return EMIT(clip, x, tn_number_like(c->cx, x, -largest), tn_number_like(c->cx, x, largest));
}

static tn_node cast_input(tn_onnx_call *c, tn_dtype type) {
    tn_node x = tn_onnx_input(c, 0);
    bool saturate = tn_onnx_flag(c, "saturate", true);
    round_mode mode = TN_ONNX_CHOICE(c, "round_mode", "up", "down", "nearest");
    if (type.code == TENON_FLOAT8_E8M0FNU)
        x = to_power_of_two(c, x, type, mode, saturate);
    else if (saturate && tn_is_float(type) && type.bits == 8)
        x = saturated(c, x, type);
    return tn_onnx_cast(c, x, type);
}

static tn_dtype target_type(tn_onnx_call *c) { return tn_onnx_element_type(c->cx, tn_onnx_count(c, "to")); }
static tn_node convert_cast(tn_onnx_call *c) { return cast_input(c, target_type(c)); }
static tn_node convert_cast_like(tn_onnx_call *c) { return cast_input(c, tn_onnx_input(c, 1)->dtype); }

static tn_node convert_bit_cast(tn_onnx_call *c) {
    tn_node x = tn_onnx_input(c, 0);
    tn_dtype type = target_type(c);
    if (type.bits != x->dtype.bits)
        tn_fail(c->cx, "%s and %s differ in width", tn_dtype_name(c->cx, x->dtype), tn_dtype_name(c->cx, type));
    if (tn_is_bool(x->dtype)) x = tn_onnx_cast(c, x, TN_U8);
    return tn_is_bool(type) ? tn_onnx_cast(c, reinterpreted(c, x, TN_U8), type) : reinterpreted(c, x, type);
}

const tn_onnx_operator tn_onnx_casts[] = {
    {"BitCast", 26, convert_bit_cast, NULL},
    {"Cast", 1, convert_cast, NULL},
    {"CastLike", 15, convert_cast_like, NULL},
    {0},
};
