/* Pack and Unpack. Codes are the digits of groups, and the groups and the words are two cuts of one stream of bits. */
#include "import/onnx/control.h"

enum { MAX_RADIX = 256, MAX_DIGITS = 62 };

typedef struct {
    int64_t radix;
    int digits, width;          /* the codes and the bits of a group */
    int64_t powers[MAX_DIGITS]; /* the value of each digit's place */
} grouping;

static grouping read_grouping(tn_onnx_call *c) {
    if (tn_onnx_has(c, "bits") == tn_onnx_has(c, "radix")) tn_fail(c->cx, "it must have either 'bits' or 'radix'");
    if (tn_onnx_has(c, "bits")) {
        int64_t bits = tn_onnx_count(c, "bits");
        if (bits > 8) tn_fail(c->cx, "its 'bits' must be from 1 to 8");
        return (grouping){(int64_t)1 << bits, 1, (int)bits, {1}};
    }
    grouping g = {.radix = tn_onnx_count(c, "radix")};
    if (g.radix < 2 || g.radix > MAX_RADIX) tn_fail(c->cx, "its 'radix' must be from 2 to %d", MAX_RADIX);
    int64_t size = tn_onnx_count(c, "group_size"), values = 1;
    for (; g.digits < size; values *= g.radix) {
        if (values > INT64_MAX / g.radix) tn_fail(c->cx, "its 'radix' to the power 'group_size' must fit in an int64");
        g.powers[g.digits++] = values;
    }
    while ((values - 1) >> g.width) g.width++;
    return g;
}

static tn_node integer(tn_onnx_call *c, int64_t value) { return tn_scalar_tensor(c->cx, tn_int(c->cx, value)); }

static tn_node last_extent(tn_node x) { return tn_dim(x, tn_rank(x) - 1); }

/* How many parts of `to` units hold `count` parts of `from` units. */
static tn_node parts_for(tn_ctx *cx, tn_node count, int from, int to) {
    return tn_simplify(cx, tn_ceil_div(cx, tn_mul(cx, count, tn_int(cx, from)), tn_int(cx, to)));
}

static tn_node append_zeros(tn_onnx_call *c, tn_node x, tn_node count) {
    tn_node widths[2 * TN_MAX_RANK];
    for (int i = 0; i < 2 * tn_rank(x); i++) widths[i] = i == 2 * tn_rank(x) - 1 ? count : tn_int(c->cx, 0);
    return EMIT(pad, x, tn_list(c->cx, widths, 2 * tn_rank(x)));
}

/* `x` with these extents in place of its last `replaced`. */
static tn_node reshape_end(tn_onnx_call *c, tn_node x, int replaced, const tn_node *extents, int count) {
    tn_shape shape = tn_shape_from(c->cx, x->type->at, tn_rank(x) - replaced);
    tn_extend(c->cx, &shape, extents, count);
    return tn_reshape(c->graph, x, &shape);
}

/* The first `count` fields of `to` bits, from rows of fields of `from` bits. Each sums the pieces that overlap it. */
static tn_node recut(tn_onnx_call *c, tn_node fields, int from, int to, tn_node count) {
    tn_ctx *cx = c->cx;
    tn_node overlaps = tn_int(cx, (to + from - 2) / from + 1), zero = integer(c, 0);
    tn_node starts = tn_along_axis(c->graph, EMIT(multiply, tn_onnx_iota(c, count), integer(c, to)), 0, 2);
    tn_node sources = EMIT(add, EMIT(floor_divide, starts, integer(c, from)), tn_onnx_iota(c, overlaps));
    tn_node offsets = EMIT(subtract, EMIT(multiply, sources, integer(c, from)), starts);
    tn_node pieces = tn_onnx_cast(c, EMIT(take, append_zeros(c, fields, overlaps), sources, tn_int(cx, -1)), TN_I64);
    pieces = EMIT(right_shift, pieces, EMIT(maximum, EMIT(negative, offsets), zero));
    pieces = EMIT(left_shift, pieces, EMIT(clip, offsets, zero, integer(c, to)));
    return EMIT(sum, EMIT(bitwise_and, pieces, integer(c, INT64_MAX >> (63 - to))), TN_INTS(cx, -1));
}

static tn_node place_values(tn_onnx_call *c, const grouping *g) {
    return tn_onnx_vector(c, TN_I64, tn_ints(c->cx, g->powers, g->digits));
}

static int word_bits(tn_onnx_call *c, tn_dtype type) {
    if (type.code != TN_U8.code || (type.bits != 8 && type.bits != 32))
        tn_fail(c->cx, "words of %s are not supported, only of uint8 and uint32", tn_dtype_name(c->cx, type));
    return type.bits;
}

static tn_node convert_pack(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0);
    if (!tn_dtype_equal(x->dtype, TN_U8)) tn_fail(cx, "its codes must be uint8");
    tn_dtype word = tn_onnx_has(c, "output_type") ? tn_onnx_element_type(cx, tn_onnx_int(c, "output_type", 0)) : TN_U8;
    int axis = tn_onnx_axis(c, "axis", -1, tn_rank(x)), last = tn_rank(x) - 1, bits = word_bits(c, word);
    grouping g = read_grouping(c);
    tn_node count = parts_for(cx, tn_dim(x, axis), 1, g.digits), digits = tn_int(cx, g.digits);
    tn_node missing = tn_floor_mod(cx, tn_sub(cx, tn_int(cx, 0), tn_dim(x, axis)), digits);
    tn_node codes = append_zeros(c, tn_onnx_move_axis(c, x, axis, last), missing);
    codes = tn_onnx_cast(c, reshape_end(c, codes, 1, TN_NODES_OF(count, digits)), TN_I64);
    tn_node groups = EMIT(sum, EMIT(multiply, codes, place_values(c, &g)), TN_INTS(cx, -1));
    tn_node words = recut(c, groups, g.width, bits, parts_for(cx, count, g.width, bits));
    return tn_onnx_move_axis(c, tn_onnx_cast(c, words, word), last, axis);
}

static tn_node convert_unpack(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0);
    int axis = tn_onnx_axis(c, "axis", -1, tn_rank(x)), last = tn_rank(x) - 1, bits = word_bits(c, x->dtype);
    grouping g = read_grouping(c);
    tn_node length = tn_plain_extent(c->graph, tn_onnx_only_int(c, tn_onnx_input(c, 1), "count"), "its 'count'");
    tn_node count = parts_for(cx, length, 1, g.digits), words = tn_onnx_move_axis(c, x, axis, last);
    tn_require(c->graph,
               tn_and(cx, tn_le(cx, tn_int(cx, 0), length),
                      tn_eq(cx, last_extent(words), parts_for(cx, count, g.width, bits))),
               "its input must have just the words that hold 'count' codes");
    tn_node groups = EMIT(expand_dims, recut(c, words, bits, g.width, count), TN_INTS(cx, -1));
    tn_node codes = EMIT(floor_mod, EMIT(floor_divide, groups, place_values(c, &g)), integer(c, g.radix));
    codes = reshape_end(c, codes, 2, TN_NODES_OF(tn_mul(cx, count, tn_int(cx, g.digits))));
    codes = tn_onnx_slice(c, tn_onnx_cast(c, codes, TN_U8), last, tn_int(cx, 0), length);
    return tn_onnx_move_axis(c, codes, last, axis);
}

const tn_onnx_operator tn_onnx_packing[] = {
    {"Pack", 29, convert_pack, NULL},
    {"Unpack", 29, convert_unpack, NULL},
    {0},
};
