/* Random tensor functions print, parse and compare equal. `test_script_random FIRST COUNT` picks the seeds. */
#include <stdlib.h>

#include "base/text.h"
#include "ir/verify.h"
#include "support/harness.h"

typedef struct {
    tn_ctx *cx;
    uint64_t state;
    tn_nodes scalars; /* variables in scope, and expressions that may be used again */
    tn_nodes buffers; /* flat ones */
    tn_node size;
} generator;

static const tn_dtype element_types[] = {{TN_CODE_BOOL, 8, 1},   {TN_CODE_INT, 8, 1},   {TN_CODE_UINT, 8, 1},
                                         {TN_CODE_INT, 32, 1},   {TN_CODE_INT, 64, 1},  {TN_CODE_UINT, 64, 1},
                                         {TN_CODE_FLOAT, 32, 1}, {TN_CODE_FLOAT, 64, 1}};

static int pick(generator *g, int count) { return tn_pick(&g->state, count); }
#define PICK(g, array) ((array)[pick(g, TN_COUNT(array))])

static const char *awkward_text(generator *g) {
    static const char *const texts[] = {"x",   "x",        "x_1",  "i",      "t",           "",         "T",
                                        "for", "9 lives",  "__a",  "a\"b\\", "l1\nl2",      "\xff\xc3", "größe",
                                        "cls", "/a/b.0:1", "None", "# no",   "\xe2\x80\xa8"};
    return PICK(g, texts);
}

static tn_node literal(generator *g, tn_dtype type) {
    static const uint64_t special[] = {0,          1,          UINT64_MAX, 0x80000000,         0x7fffffff,
                                       0x7f800000, 0xff800000, 0x7fc00000, 0x8000000000000000, 0x7ff0000000000000};
    if (pick(g, 2)) return tn_number(g->cx, type, pick(g, 40) / 4.0 - 3);
    uint64_t bits = pick(g, 2) ? PICK(g, special) : g->state;
    return tn_literal(g->cx, type, tn_scalar_read(type, &bits, 0));
}

static tn_node expression(generator *g, tn_dtype type, int depth);

static tn_node leaf(generator *g, tn_dtype type) {
    for (int attempt = pick(g, 4) ? 0 : 12; attempt < 12; attempt++) {
        tn_node known = g->scalars.at[pick(g, g->scalars.count)];
        if (tn_dtype_equal(known->dtype, type)) return known;
    }
    return literal(g, type);
}

static tn_node index_of(generator *g, int lanes, int depth) {
    return expression(g, tn_with_lanes(pick(g, 4) ? TN_I64 : TN_I32, lanes), depth);
}

static tn_node load(generator *g, tn_dtype type, int depth) {
    tn_node buffer = g->buffers.at[pick(g, g->buffers.count)], index = index_of(g, type.lanes, depth);
    tn_node mask = expression(g, tn_with_lanes(TN_BOOL, type.lanes), pick(g, 2) * depth);
    return tn_cast(g->cx, type,
                   pick(g, 3) ? tn_load(g->cx, buffer, &index) : tn_masked_load(g->cx, buffer, index, mask));
}

static tn_node binary(generator *g, tn_dtype type, int depth) {
    static const tn_kind arithmetic[] = {TN_ADD, TN_SUB, TN_MUL, TN_DIV, TN_MOD, TN_MIN, TN_MAX};
    static const tn_kind integral[] = {TN_FLOOR_DIV, TN_FLOOR_MOD,  TN_AND,        TN_OR,
                                       TN_XOR,       TN_SHIFT_LEFT, TN_SHIFT_RIGHT};
    static const tn_kind comparisons[] = {TN_EQ, TN_NE, TN_LT, TN_LE}, logical[] = {TN_AND, TN_OR, TN_XOR};
    tn_kind kind = tn_is_float(type) || pick(g, 2) ? PICK(g, arithmetic) : PICK(g, integral);
    if (tn_is_bool(type)) kind = pick(g, 2) ? PICK(g, logical) : PICK(g, comparisons);
    if (tn_kinds[kind].flags & TN_COMPARES) type = tn_with_lanes(PICK(g, element_types), type.lanes);
    tn_node a = expression(g, type, depth), b = expression(g, type, depth);
    return tn_binary(g->cx, kind, a, b);
}

static tn_node unary(generator *g, tn_dtype type, int depth) {
    if (!tn_is_float(type)) return tn_not(g->cx, expression(g, type, depth));
    tn_math function = (tn_math)pick(g, TN_MATH_COUNT);
    tn_node operands[3];
    for (int i = 0; i < tn_math_functions[function].arity; i++) operands[i] = expression(g, type, depth);
    return tn_math_call(g->cx, function, operands, tn_math_functions[function].arity);
}

static tn_node conversion(generator *g, tn_dtype type, int depth) {
    tn_dtype from = tn_with_lanes(PICK(g, element_types), type.lanes);
    bool reinterprets = from.bits == type.bits && !tn_is_bool(from) && !tn_is_bool(type);
    return (reinterprets ? tn_reinterpret : tn_cast)(g->cx, type, expression(g, from, depth));
}

static tn_node choice(generator *g, tn_dtype type, int depth) {
    tn_node condition = expression(g, tn_with_lanes(TN_BOOL, pick(g, 2) ? 1 : type.lanes), depth);
    tn_node then = expression(g, type, depth);
    if (!pick(g, 3)) return tn_check(g->cx, condition, then, awkward_text(g));
    tn_node otherwise = expression(g, type, depth);
    return (pick(g, 2) ? tn_select : tn_if_then_else)(g->cx, condition, then, otherwise);
}

static tn_node let(generator *g, tn_dtype type, int depth) {
    tn_node value = expression(g, PICK(g, element_types), depth), var = tn_var(g->cx, awkward_text(g), value->dtype);
    int known = g->scalars.count;
    TN_PUSH(g->cx, g->scalars, var);
    tn_node result = expression(g, type, depth);
    g->scalars.count = known;
    return tn_let(g->cx, var, value, result);
}

static tn_node lanes_from_parts(generator *g, tn_dtype type, int depth) {
    tn_dtype part = tn_with_lanes(type, pick(g, 3) ? 1 : 4);
    tn_node a = expression(g, part, depth), b = expression(g, part, depth), picks[4];
    if (part.lanes == 1 && tn_is_integer(type)) return tn_ramp(g->cx, a, b, type.lanes);
    if (part.lanes == 1) return tn_broadcast(g->cx, a, type.lanes);
    for (int lane = 0; lane < type.lanes; lane++) picks[lane] = tn_int(g->cx, pick(g, 8));
    return tn_shuffle(g->cx, a, b, tn_list(g->cx, picks, type.lanes));
}

static tn_node expression(generator *g, tn_dtype type, int depth) {
    static tn_node (*const makers[])(generator *, tn_dtype, int) = {
        binary, binary, binary, binary, load, unary, conversion, choice, let, lanes_from_parts};
    if (depth == 0 || !pick(g, 6)) return leaf(g, type);
    tn_node made = PICK(g, makers)(g, type, depth - 1);
    TN_PUSH(g->cx, g->scalars, made);
    return made;
}

static tn_node statements(generator *g, int depth);

static tn_node new_buffer(generator *g, tn_dtype element, bool is_static) {
    tn_node extent = tn_int(g->cx, 1 + pick(g, 9));
    if (!is_static) extent = tn_add(g->cx, tn_mul(g->cx, g->size, extent), tn_int(g->cx, pick(g, 2)));
    tn_node buffer = tn_tensor_var(g->cx, awkward_text(g), tn_tensor_type(g->cx, element, &extent, 1));
    TN_PUSH(g->cx, g->buffers, buffer);
    return buffer;
}

static tn_node store(generator *g, int depth) {
    (void)depth;
    int lanes = pick(g, 3) ? 1 : 4;
    tn_node buffer = g->buffers.at[pick(g, g->buffers.count)], index = index_of(g, lanes, 2);
    if (buffer->kind == TN_CONSTANT) return tn_prefetch(g->cx, buffer, index_of(g, 1, 1));
    tn_node value = expression(g, tn_with_lanes(buffer->dtype, lanes), 5);
    if (pick(g, 3)) return tn_store(g->cx, buffer, value, &index);
    return tn_masked_store(g->cx, buffer, value, index, expression(g, tn_with_lanes(TN_BOOL, lanes), 2));
}

static tn_node definition(generator *g, int depth) {
    tn_dtype type = PICK(g, element_types);
    tn_node base = g->buffers.at[pick(g, g->buffers.count)], offset = expression(g, TN_I64, depth);
    tn_scope scope = (tn_scope)pick(g, 3);
    if (!pick(g, 3)) return tn_alloc_buffer(g->cx, new_buffer(g, type, scope == TN_LOCAL), scope);
    if (!pick(g, 3)) return tn_view(g->cx, new_buffer(g, type, false), base, offset);
    tn_node value = expression(g, tn_with_lanes(type, pick(g, 3) ? 1 : 4), 3);
    tn_node var = tn_var(g->cx, awkward_text(g), value->dtype);
    TN_PUSH(g->cx, g->scalars, var);
    return tn_bind(g->cx, var, value);
}

static tn_node statements_with(generator *g, tn_node var, int depth) {
    int known = g->scalars.count;
    TN_PUSH(g->cx, g->scalars, var);
    tn_node body = statements(g, depth);
    g->scalars.count = known;
    return body;
}

/* Sometimes two loops that share their variable. */
static tn_node loop(generator *g, int depth) {
    tn_node extent = index_of(g, 1, 1), var = tn_index_var(g->cx, awkward_text(g), extent);
    tn_loop_kind kind = pick(g, 2) ? TN_SERIAL : (tn_loop_kind)pick(g, 4);
    tn_node body = statements_with(g, var, depth), first = tn_for(g->cx, kind, var, body);
    if (pick(g, 4)) return first;
    return TN_SEQ_OF(g->cx, first, tn_for_extent_of(g->cx, kind, var, expression(g, var->dtype, 1), body));
}

static tn_node branch(generator *g, int depth) {
    tn_node condition = expression(g, TN_BOOL, 3);
    if (tn_is_literal(condition) || !pick(g, 4)) return tn_assert(g->cx, condition, awkward_text(g));
    tn_node then = statements(g, depth);
    return tn_if(g->cx, condition, then, pick(g, 2) ? statements(g, depth) : NULL);
}

static tn_node block(generator *g, int depth) {
    tn_ctx *cx = g->cx;
    tn_node loops[2], axes[2], buffer = g->buffers.at[0], start = expression(g, TN_I64, 1);
    tn_node span = TN_LIST_OF(cx, tn_int(cx, 1 + pick(g, 3)));
    tn_node region = tn_make(cx, TN_HEADER(.kind = TN_REGION), TN_NODES_OF(buffer, TN_LIST_OF(cx, start), span));
    tn_node where = pick(g, 2) ? expression(g, TN_BOOL, 2) : NULL, init = pick(g, 2) ? statements(g, 0) : NULL;
    for (int i = 0; i < 2; i++) {
        loops[i] = tn_index_var(cx, "i", pick(g, 2) ? g->size : tn_int(cx, 5));
        tn_node value = pick(g, 3) ? loops[i] : expression(g, TN_I64, 2), extent = loops[i]->extent;
        axes[i] = tn_make(cx, TN_HEADER(.kind = TN_BLOCK_AXIS, .imm.i = pick(g, 2)),
                          TN_NODES_OF(tn_index_var(cx, "v", extent), extent, value));
    }
    tn_node regions = tn_list(cx, &region, pick(g, 2)), body = statements_with(g, tn_var_of(axes[1]), depth);
    tn_node nest = tn_make(cx, TN_HEADER(.kind = TN_BLOCK, .name = awkward_text(g)),
                           TN_NODES_OF(tn_list(cx, axes, 2), regions, regions, where, init, body));
    return tn_for(cx, TN_SERIAL, loops[0], tn_for(cx, TN_SERIAL, loops[1], nest));
}

static tn_node statements(generator *g, int depth) {
    static tn_node (*const makers[])(generator *, int) = {store, definition, loop, loop, branch, block};
    int scalars = g->scalars.count, buffers = g->buffers.count, count = pick(g, 4);
    tn_node made[3];
    for (int i = 0; i < count; i++) made[i] = depth ? PICK(g, makers)(g, depth - 1) : store(g, 0);
    g->scalars.count = scalars;
    g->buffers.count = buffers;
    return tn_seq(g->cx, made, count);
}

static tn_node random_module(generator *g) {
    static const int32_t table[] = {3, -1, 4};
    tn_ctx *cx = g->cx;
    tn_nodes params = {0};
    g->size = tn_size_var(cx, awkward_text(g));
    TN_PUSH(cx, g->scalars, g->size);
    for (int i = 0; i < TN_COUNT(element_types); i++) {
        TN_PUSH(cx, params, new_buffer(g, element_types[i], false));
        TN_PUSH(cx, g->scalars, tn_var(cx, awkward_text(g), element_types[i]));
    }
    TN_EACH (scalar, g->scalars) TN_PUSH(cx, params, *scalar);
    TN_PUSH(cx, g->buffers, tn_constant(cx, tn_tensor_type(cx, TN_I32, TN_NODES_OF(tn_int(cx, 3))), table));
    tn_node note = TN_LIST_OF(cx, tn_string(cx, awkward_text(g)), tn_mul(cx, g->size, g->size), literal(g, TN_F64));
    tn_node attrs = TN_LIST_OF(cx, tn_attr(cx, awkward_text(g), note)), body = statements(g, 3);
    tn_node func = tn_tensor_func(cx, awkward_text(g), tn_list(cx, params.at, params.count), attrs, body);
    tn_nodes invocation = {0};
    TN_PUSH(cx, invocation, tn_string(cx, func->name));
    TN_EACH (param, params) TN_PUSH(cx, invocation, *param);
    tn_node call = tn_make(cx, TN_HEADER(.kind = TN_INVOKE, .name = awkward_text(g)), invocation.at, invocation.count);
    return tn_module(cx, TN_NODES_OF(tn_tensor_func(cx, "main", tn_func_params(func), attrs, call), func));
}

static long first_seed = 0, seed_count = 400, seed;

static void check_seed(tn_ctx *cx) {
    cx->where = tn_format(cx, "seed %ld", seed);
    tn_node module = random_module(&(generator){.cx = cx, .state = (uint64_t)seed});
    tn_verify(cx, module);
    tn_expect_round_trip(cx, module);
}

static void random_functions_read_back(void **state) {
    (void)state;
    for (seed = first_seed; seed < first_seed + seed_count; seed++) tn_run_in_context(check_seed);
}

int main(int argc, char **argv) {
    if (argc == 3) first_seed = strtol(argv[1], NULL, 10), seed_count = strtol(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_functions_read_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
