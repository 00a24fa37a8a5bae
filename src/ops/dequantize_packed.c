/* Weights in GGUF's block formats. A block holds its scales and then, or before them, fields of a few bits. */
#include "ops/elementwise.h"

/* One element of a block that starts at the byte `start` of `data`. */
typedef struct {
    tn_ctx *cx;
    tn_node data, start, element;
} place;

static tn_node word(place p, int value) { return tn_number(p.cx, TN_I32, value); }
static tn_node joined(place p, tn_node low, int low_bits, tn_node high) {
    return tn_or(p.cx, low, tn_binary(p.cx, TN_SHIFT_LEFT, high, word(p, low_bits)));
}
static tn_node bits_from(place p, tn_node x, tn_node first, int count) {
    return tn_and(p.cx, tn_binary(p.cx, TN_SHIFT_RIGHT, x, first), word(p, (1 << count) - 1));
}

/* The place of the element's group among the groups of `size`, which have a field each. */
static place group(place p, int size) {
    p.element = tn_floor_div(p.cx, p.element, tn_int(p.cx, size));
    return p;
}

static tn_node byte(place p, int offset, tn_node position) {
    tn_node index = tn_add(p.cx, tn_plus(p.cx, p.start, offset), position);
    return tn_cast(p.cx, TN_I32, tn_load(p.cx, p.data, &index));
}

/* Fields fill the lowest bits of `run` bytes, then the next bits of the same bytes, and go on to the next run. */
static tn_node field(place p, int offset, int bits, int run) {
    tn_ctx *cx = p.cx;
    tn_node layer = tn_floor_mod(cx, group(p, run).element, tn_int(cx, 8 / bits));
    tn_node position =
        tn_add(cx, tn_times(cx, group(p, run * 8 / bits).element, run), tn_floor_mod(cx, p.element, tn_int(cx, run)));
    return bits_from(p, byte(p, offset, position), tn_cast(cx, TN_I32, tn_times(cx, layer, bits)), bits);
}

static tn_node signed_byte(place p, int offset) {
    return tn_cast(p.cx, tn_dtype_parse("int8"), byte(p, offset, p.element));
}

static tn_node stored_float(place p, int offset, tn_dtype type) {
    tn_node bits = word(p, 0);
    for (int i = 0; i < tn_dtype_size(type); i++) bits = joined(p, bits, 8 * i, byte(p, offset + i, tn_int(p.cx, 0)));
    return tn_cast(p.cx, TN_F32, tn_reinterpret(p.cx, type, tn_cast(p.cx, tn_bits_type(type), bits)));
}
static tn_node half(place p, int offset) { return stored_float(p, offset, tn_dtype_parse("float16")); }

static tn_node scaled(place p, tn_node scale, tn_node code) { return tn_mul(p.cx, scale, tn_cast(p.cx, TN_F32, code)); }
static tn_node less(place p, tn_node code, int middle) { return tn_sub(p.cx, code, word(p, middle)); }

static tn_node look_up(place p, const int8_t levels[16], tn_node code) {
    tn_node level = word(p, levels[0]);
    for (int i = 1; i < 16; i++) level = tn_select(p.cx, tn_eq(p.cx, code, word(p, i)), word(p, levels[i]), level);
    return level;
}

static tn_node five_bits(place p, int offset) {
    return joined(p, field(p, offset + 4, 4, 16), 4, field(p, offset, 1, 1));
}
static tn_node with_minimum(place p, tn_node code) { return tn_add(p.cx, scaled(p, half(p, 0), code), half(p, 2)); }

static tn_node q4_0(place p) { return scaled(p, half(p, 0), less(p, field(p, 2, 4, 16), 8)); }
static tn_node q4_1(place p) { return with_minimum(p, field(p, 4, 4, 16)); }
static tn_node q5_0(place p) { return scaled(p, half(p, 0), less(p, five_bits(p, 2), 16)); }
static tn_node q5_1(place p) { return with_minimum(p, five_bits(p, 4)); }
static tn_node q8_0(place p) { return scaled(p, half(p, 0), signed_byte(p, 2)); }
static tn_node q8_1(place p) { return scaled(p, half(p, 0), signed_byte(p, 4)); }
static tn_node q8_k(place p) { return scaled(p, stored_float(p, 0, TN_F32), signed_byte(p, 4)); }
static tn_node tq2_0(place p) { return scaled(p, half(p, 64), less(p, field(p, 0, 2, 32), 1)); }

/* A group's scale and minimum are themselves codes, for the two halves at `offset`. */
static tn_node two_level(place p, int offset, tn_node scale, tn_node minimum, tn_node code) {
    return tn_sub(p.cx, scaled(p, scaled(p, half(p, offset), scale), code), scaled(p, half(p, offset + 2), minimum));
}

static tn_node q2_k(place p) {
    tn_node both = byte(p, 0, group(p, 16).element);
    return two_level(p, 80, bits_from(p, both, word(p, 0), 4), bits_from(p, both, word(p, 4), 4), field(p, 16, 2, 32));
}

static tn_node q3_k(place p) {
    tn_node scale = joined(p, field(group(p, 16), 96, 4, 8), 4, field(group(p, 16), 104, 2, 4));
    tn_node code = joined(p, field(p, 32, 2, 32), 2, field(p, 0, 1, 32));
    return scaled(p, scaled(p, half(p, 108), less(p, scale, 32)), less(p, code, 4));
}

/* Six bits for each of eight groups: the first four have the low bits of the bytes at `offset`, and the others the top
 * two of those and a nibble of later ones. */
static tn_node six_bits(place p, int offset, int nibble) {
    tn_node which = group(p, 32).element, position = tn_floor_mod(p.cx, which, tn_int(p.cx, 4));
    tn_node own = byte(p, offset, position), shared = bits_from(p, byte(p, 12, position), word(p, 4 * nibble), 4);
    return tn_select(p.cx, tn_lt(p.cx, which, tn_int(p.cx, 4)), bits_from(p, own, word(p, 0), 6),
                     joined(p, shared, 4, bits_from(p, own, word(p, 6), 2)));
}

static tn_node in_eight_groups(place p, tn_node code) {
    return two_level(p, 0, six_bits(p, 4, 0), six_bits(p, 8, 1), code);
}
static tn_node q4_k(place p) { return in_eight_groups(p, field(p, 16, 4, 32)); }
static tn_node q5_k(place p) { return in_eight_groups(p, joined(p, field(p, 48, 4, 32), 4, field(p, 16, 1, 32))); }

static tn_node q6_k(place p) {
    tn_node code = joined(p, field(p, 0, 4, 64), 4, field(p, 128, 2, 32));
    return scaled(p, scaled(p, half(p, 208), signed_byte(group(p, 16), 192)), less(p, code, 32));
}

static const int8_t uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
static tn_node iq4_nl(place p) { return scaled(p, half(p, 0), look_up(p, uneven_levels, field(p, 2, 4, 16))); }

static tn_node iq4_xs(place p) {
    tn_node scale = joined(p, field(group(p, 32), 4, 4, 1), 4, field(group(p, 32), 2, 2, 1));
    return scaled(p, scaled(p, half(p, 0), less(p, scale, 32)), look_up(p, uneven_levels, field(p, 8, 4, 16)));
}

/* Twice the 4-bit floats, times half the power of two; so the highest exponent is a number too. */
static tn_node mxfp4(place p) {
    static const int8_t levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    tn_ctx *cx = p.cx;
    tn_node exponent = byte(p, 0, tn_int(cx, 0));
    tn_node subnormal = tn_binary(cx, TN_SHIFT_LEFT, word(p, 1 << 21), exponent);
    tn_node bits =
        tn_select(cx, tn_lt(cx, exponent, word(p, 2)), subnormal, tn_times(cx, less(p, exponent, 1), 1 << 23));
    return scaled(p, tn_reinterpret(cx, TN_F32, bits), look_up(p, levels, field(p, 1, 4, 16)));
}

typedef struct {
    const char *name;
    tn_node (*decode)(place);
    int elements, bytes; /* of a block */
} block_format;

#define FORMAT(name, elements, bytes) {"gguf:" #name, name, elements, bytes}
static const block_format formats[] = {
    FORMAT(q4_0, 32, 18),   FORMAT(q4_1, 32, 20),     FORMAT(q5_0, 32, 22),   FORMAT(q5_1, 32, 24),
    FORMAT(q8_0, 32, 34),   FORMAT(q8_1, 32, 36),     FORMAT(q2_k, 256, 84),  FORMAT(q3_k, 256, 110),
    FORMAT(q4_k, 256, 144), FORMAT(q5_k, 256, 176),   FORMAT(q6_k, 256, 210), FORMAT(q8_k, 256, 292),
    FORMAT(iq4_nl, 32, 18), FORMAT(iq4_xs, 256, 136), FORMAT(tq2_0, 256, 66), FORMAT(mxfp4, 32, 17),
};

static block_format format_of(tn_ctx *cx, tn_node call) {
    const char *names[TN_COUNT(formats)];
    for (int i = 0; i < TN_COUNT(formats); i++) names[i] = formats[i].name;
    return formats[tn_choice_arg(cx, call, "format", names, TN_COUNT(names))];
}

static tn_node infer_packed(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node data = call->at[0];
    block_format format = format_of(cx, call);
    tn_require_rank(cx, call, data, 1, 1);
    if (!tn_dtype_equal(data->dtype, TN_U8))
        tn_fail(cx, "packed blocks must be uint8, not %s", tn_dtype_name(cx, data->dtype));
    tn_shape shape = {0};
    TN_EACH (extent, *call->at[1]) tn_add_axis(cx, &shape, tn_require_extent(graph, call, *extent));
    if (!shape.count) tn_fail(cx, "packed blocks need a shape with at least one axis");
    tn_node type = tn_result_type(cx, TN_F32, &shape), elements = tn_int(cx, format.elements);
    tn_require(graph, tn_eq(cx, tn_floor_mod(cx, shape.at[shape.count - 1], elements), tn_int(cx, 0)),
               "the rows of %s are not whole blocks of %d", tn_format_shape(cx, type), format.elements);
    tn_node bytes = tn_times(cx, tn_floor_div(cx, tn_element_count(cx, type), elements), format.bytes);
    tn_require(graph, tn_eq(cx, tn_dim(data, 0), bytes), "%s in the format %s takes %s bytes, but got %s",
               tn_format_shape(cx, type), format.name, tn_format_extent(cx, bytes), tn_format_shape(cx, data->type));
    return type;
}

static tn_node packed_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    block_format format = format_of(cx, call);
    tn_node position = tn_flat_index(cx, call->type, index), elements = tn_int(cx, format.elements);
    tn_node start = tn_times(cx, tn_floor_div(cx, position, elements), format.bytes);
    return format.decode((place){cx, call->at[0], start, tn_floor_mod(cx, position, elements)});
}

const tn_op tn_op_dequantize_packed = {
    .signature = "dequantize_packed(data: integer tensor, shape: shape, format: str)",
    .infer = infer_packed,
    .element = packed_at,
};
