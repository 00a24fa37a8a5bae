/* Sums and dot products of the narrow integers within each int32 lane. */
#include "codegen/llvm/emitter.h"

/* Part `position` of `count` in each lane, extended to the whole lane. */
static tn_node part_of(tn_ctx *cx, tn_node lanes, int position, int count, bool is_signed) {
    int bits = 32 / count;
    tn_node raised = tn_binary(cx, TN_SHIFT_LEFT, lanes, tn_number(cx, TN_I32, 32 - bits * (position + 1)));
    tn_node part = tn_binary(cx, TN_SHIFT_RIGHT, raised, tn_number(cx, TN_I32, 32 - bits));
    return is_signed ? part : tn_and(cx, part, tn_number(cx, TN_I32, (1 << bits) - 1));
}

static const char *in_plain_arithmetic(tn_llvm_function *f, tn_node dot, tn_node sum) {
    tn_ctx *cx = f->cx;
    int count = dot->kind == TN_DOT_PAIRS ? 2 : 4;
    for (int i = 0; i < count; i++) {
        tn_node left = part_of(cx, dot->at[0], i, count, dot->kind == TN_DOT_PAIRS);
        sum = tn_add(cx, sum, tn_mul(cx, left, part_of(cx, dot->at[1], i, count, true)));
    }
    return tn_llvm_expr(f, sum);
}

/* Gives the operands of `e` as vectors of their halves, and returns the type of those. */
static const char *as_halves(tn_llvm_function *f, tn_node e, const char *operands[2]) {
    const char *halves = tn_format(f->cx, "<%d x i16>", 2 * e->dtype.lanes);
    for (int i = 0; i < 2; i++) operands[i] = tn_llvm_value(f, "bitcast %s to %s", tn_llvm_typed(f, e->at[i]), halves);
    return halves;
}

const char *tn_llvm_add_pairs(tn_llvm_function *f, tn_node e) {
    const char *operands[2], *halves = as_halves(f, e, operands);
    const char *sum = tn_llvm_value(f, "add %s %s, %s", halves, operands[0], operands[1]);
    return tn_llvm_value(f, "bitcast %s %s to %s", halves, sum, tn_llvm_type(f->cx, e->dtype));
}

/* LLVM makes one instruction of the product and the sum where the CPU has it. */
static const char *dot_pairs(tn_llvm_function *f, tn_node dot, tn_node sum) {
    static const char *const by_width[] = {[1] = "sse2.pmadd.wd", [2] = "avx2.pmadd.wd", [4] = "avx512.pmaddw.d.512"};
    tn_ctx *cx = f->cx;
    const char *operands[2], *halves = as_halves(f, dot, operands);
    const char *products =
        tn_llvm_call(f, tn_llvm_type(cx, dot->dtype), tn_format(cx, "llvm.x86.%s", by_width[dot->dtype.lanes / 4]),
                     tn_format(cx, "%s, %s", halves, halves),
                     tn_format(cx, "%s %s, %s %s", halves, operands[0], halves, operands[1]));
    return tn_llvm_value(f, "add %s, %s", tn_llvm_typed(f, sum), products);
}

static const char *dot_quads(tn_llvm_function *f, tn_node dot, tn_node sum) {
    tn_ctx *cx = f->cx;
    const char *type = tn_llvm_type(cx, dot->dtype), *left = tn_llvm_typed(f, dot->at[0]),
               *right = tn_llvm_typed(f, dot->at[1]);
    return tn_llvm_call(f, type, tn_format(cx, "llvm.x86.avx512.vpdpbusd.%d", 32 * dot->dtype.lanes),
                        tn_format(cx, "%s, %s, %s", type, type, type),
                        tn_format(cx, "%s, %s, %s", tn_llvm_typed(f, sum), left, right));
}

const char *tn_llvm_dot(tn_llvm_function *f, tn_node dot, tn_node sum) {
    const tn_target *target = f->module->target;
    int bytes = tn_dtype_size(dot->dtype);
    bool is_register = (bytes == 16 || bytes == 32 || bytes == 64) && bytes <= target->vector_bytes;
    if (!is_register || (dot->kind == TN_DOT_QUADS && !target->has_byte_dot)) return in_plain_arithmetic(f, dot, sum);
    return dot->kind == TN_DOT_PAIRS ? dot_pairs(f, dot, sum) : dot_quads(f, dot, sum);
}
