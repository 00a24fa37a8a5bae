/* Loads and stores. Nothing is assumed to be aligned, and a bool takes a byte. */
#include "codegen/llvm/emitter.h"

enum { WEIGHT_ALIGNMENT = 64, MAX_SHUFFLED_STRIDE = 4 };

const char *tn_llvm_constant_address(tn_llvm_function *f, tn_node constant) {
    tn_llvm_module *module = f->module;
    size_t size = tn_constant_size(constant);
    if (!size) return "@tenon_weights";
    tn_weight *weight = tn_map_get(&module->placed, constant->imm.p);
    if (!weight || weight->size < size) {
        weight = TN_NEW(f->cx, tn_weight, 1);
        *weight = (tn_weight){constant->imm.p, size, module->weight_bytes};
        module->weight_bytes += (size_t)tn_round_up64((int64_t)size, WEIGHT_ALIGNMENT);
        tn_map_put(f->cx, &module->placed, constant->imm.p, weight);
        TN_PUSH(f->cx, module->weights, *weight);
    }
    /* The weights may reach further than a 32-bit displacement, so an offset is never folded into the symbol. */
    const char *base = tn_llvm_value(f, "call ptr asm \"\", \"=r,0\"(ptr @tenon_weights) nounwind memory(none)");
    return tn_llvm_value(f, "getelementptr i8, ptr %s, i64 %zu", base, weight->offset);
}

static tn_dtype in_memory(tn_dtype type) { return tn_is_bool(type) ? tn_with_lanes(TN_U8, type.lanes) : type; }

const char *tn_llvm_address(tn_llvm_function *f, tn_node buffer, tn_dtype element, tn_node index) {
    const char *base = tn_llvm_expr(f, buffer), *type = tn_llvm_type(f->cx, in_memory(tn_with_lanes(element, 1)));
    return tn_llvm_value(f, "getelementptr %s, ptr %s, %s", type, base, tn_llvm_typed(f, index));
}

/* The constant step from each lane's element to the next one's, or 0 if there is none. */
static int64_t step_of(tn_node index) {
    if (index->dtype.lanes == 1) return 1;
    return index->kind == TN_RAMP && index->at[1]->kind == TN_INT ? index->at[1]->imm.i : 0;
}

static tn_node start_of(tn_node index) { return index->kind == TN_RAMP ? index->at[0] : index; }

/* A ramp's base goes into the pointer, which leaves narrow offsets for the gather or scatter. */
static const char *lane_addresses(tn_llvm_function *f, tn_node buffer, tn_node index) {
    tn_ctx *cx = f->cx;
    if (index->kind != TN_RAMP) return tn_llvm_address(f, buffer, buffer->dtype, index);
    tn_node start = tn_tensor_var(cx, "start", buffer->type);
    tn_llvm_define(f, start, tn_llvm_address(f, buffer, buffer->dtype, index->at[0]));
    return tn_llvm_address(f, start, buffer->dtype, tn_ramp(cx, tn_int(cx, 0), index->at[1], index->dtype.lanes));
}

/* LLVM 22 miscompiles two kinds of access when it knows part of the mask. Where x86 can truncate within a store and one
 * lane is active, it stores that lane at its width before truncation, over its neighbours. And where a load is split
 * into registers and one has no active lane, it loads all of that one. */
static tn_node concealed(tn_llvm_function *f, tn_node mask, tn_dtype data, bool stores) {
    const tn_target *target = f->module->target;
    bool may_truncate = target->has_masks && !(tn_is_float(data) && data.bits >= 32);
    if (stores ? !may_truncate : tn_dtype_size(data) <= target->vector_bytes) return mask;
    tn_node zero = tn_var(f->cx, "zero", TN_I32);
    tn_llvm_define(f, zero, tn_llvm_value(f, "call i32 asm \"\", \"=r,0\"(i32 0) nounwind willreturn memory(none)"));
    return tn_ne(f->cx, mask, tn_broadcast(f->cx, tn_cast(f->cx, TN_BOOL, zero), mask->dtype.lanes));
}

/* These take their alignment as an operand up to LLVM 21, and later parsers upgrade that form. */
static const char *masked_access(tn_llvm_function *f, tn_node buffer, tn_node index, tn_node mask, const char *stored) {
    tn_ctx *cx = f->cx;
    int lanes = index->dtype.lanes;
    tn_dtype data = in_memory(tn_with_lanes(buffer->dtype, lanes));
    bool dense = step_of(index) == 1;
    mask = concealed(f, mask, data, stored);
    const char *name = stored ? (dense ? "store" : "scatter") : (dense ? "load" : "gather");
    const char *function = tn_format(cx, "llvm.masked.%s.%s.%s", name, tn_llvm_suffix(cx, data),
                                     dense ? "p0" : tn_format(cx, "v%dp0", lanes));
    const char *type = tn_llvm_type(cx, data), *pointer = dense ? "ptr" : tn_format(cx, "<%d x ptr>", lanes);
    const char *address = dense ? tn_llvm_address(f, buffer, data, start_of(index)) : lane_addresses(f, buffer, index);
    const char *params = tn_format(cx, "%s, i32, <%d x i1>", pointer, lanes);
    const char *arguments = tn_format(cx, "%s %s, i32 1, %s", pointer, address, tn_llvm_typed(f, mask));
    if (stored)
        return tn_llvm_call(f, "void", function, tn_format(cx, "%s, %s", type, params),
                            tn_format(cx, "%s %s, %s", type, stored, arguments));
    return tn_llvm_call(f, type, function, tn_format(cx, "%s, %s", params, type),
                        tn_format(cx, "%s, %s zeroinitializer", arguments, type));
}

static tn_node all_lanes(tn_ctx *cx, tn_node index) { return tn_broadcast(cx, tn_bool(cx, true), index->dtype.lanes); }

/* Two vectors that overlap by one element hold every second one, and nothing beyond the last. */
static const char *every_second(tn_llvm_function *f, tn_node buffer, tn_node index) {
    tn_ctx *cx = f->cx;
    int lanes = index->dtype.lanes;
    tn_node halves[2];
    tn_nodes picks = {0};
    for (int i = 0; i < 2; i++) {
        tn_node dense =
            tn_ramp(cx, tn_add(cx, index->at[0], tn_int(cx, (int64_t)i * (lanes - 1))), tn_int(cx, 1), lanes);
        halves[i] = tn_load(cx, buffer, &dense);
    }
    for (int64_t at = 0; picks.count < lanes; at += 2) TN_PUSH(cx, picks, tn_int(cx, at + (at >= lanes)));
    return tn_llvm_expr(f, tn_shuffle(cx, halves[0], halves[1], tn_list(cx, picks.at, lanes)));
}

/* A small stride is a wider dense load, masked to the wanted elements, and a shuffle. */
static const char *strided_load(tn_llvm_function *f, tn_node buffer, tn_node index, tn_node mask) {
    tn_ctx *cx = f->cx;
    int lanes = index->dtype.lanes, step = (int)step_of(index), span = lanes * (step < 0 ? -step : step);
    int first = step < 0 ? span - 1 : 0;
    tn_nodes spread = {0}, picks = {0};
    for (int i = 0; i < span; i++) TN_PUSH(cx, spread, tn_int(cx, (i - first) % step ? lanes : (i - first) / step));
    for (int lane = 0; lane < lanes; lane++) TN_PUSH(cx, picks, tn_int(cx, first + lane * step));
    tn_node wanted = tn_shuffle(cx, mask, tn_not(cx, all_lanes(cx, index)), tn_list(cx, spread.at, span));
    tn_node dense = tn_ramp(cx, tn_sub(cx, index->at[0], tn_int(cx, first)), tn_int(cx, 1), span);
    tn_node wide = tn_masked_load(cx, buffer, dense, wanted);
    return tn_llvm_expr(f, tn_shuffle(cx, wide, wide, tn_list(cx, picks.at, lanes)));
}

const char *tn_llvm_load(tn_llvm_function *f, tn_node load) {
    tn_ctx *cx = f->cx;
    tn_node buffer = tn_buffer_of(load);
    /* The host function's buffers keep their shapes. */
    tn_node index = tn_rank(buffer) == 1 ? load->at[1] : tn_flat_index(cx, buffer->type, load->at + 1);
    tn_node mask = load->kind == TN_MASKED_LOAD ? load->at[2] : all_lanes(cx, index);
    int64_t step = step_of(index);
    if (load->kind == TN_MASKED_LOAD && load->dtype.lanes == 1)
        return tn_llvm_expr(f, tn_if_then_else(cx, mask, tn_load(cx, buffer, &index), tn_number(cx, load->dtype, 0)));
    if (step == 2 && load->kind == TN_LOAD) return every_second(f, buffer, index);
    if (step && step != 1 && step >= -1 && step <= MAX_SHUFFLED_STRIDE) return strided_load(f, buffer, index, mask);
    const char *type = tn_llvm_type(cx, in_memory(load->dtype)), *value;
    if (load->kind == TN_LOAD && step == 1)
        value = tn_llvm_value(f, "load %s, ptr %s, align 1", type,
                              tn_llvm_address(f, buffer, load->dtype, start_of(index)));
    else
        value = masked_access(f, buffer, index, mask, NULL);
    return tn_is_bool(load->dtype) ? tn_llvm_value(f, "icmp ne %s %s, zeroinitializer", type, value) : value;
}

/* How many lanes a mask is known to start with, if it has no others; or -1. */
static int64_t known_prefix(tn_node mask) {
    if (mask->kind != TN_LT || mask->at[0]->kind != TN_RAMP || mask->at[1]->kind != TN_BROADCAST) return -1;
    tn_node ramp = mask->at[0], end = mask->at[1]->at[0];
    if (!tn_is_int(ramp->at[0], 0) || !tn_is_int(ramp->at[1], 1) || end->kind != TN_INT) return -1;
    return tn_max64(0, tn_min64(end->imm.i, mask->dtype.lanes));
}

/* AVX2's masked store takes dozens of cycles on some processors, and a few narrow stores do not. */
static void store_prefix(tn_llvm_function *f, tn_node store, int64_t count) {
    tn_ctx *cx = f->cx;
    tn_node value = tn_var(cx, "stored", tn_value_of(store)->dtype);
    tn_llvm_define(f, value, tn_llvm_expr(f, tn_value_of(store)));
    for (int64_t done = 0, width = TN_MAX_LANES; done < count; width /= 2) {
        if (width > count - done) continue;
        tn_nodes picks = {0};
        for (int64_t i = 0; i < width; i++) TN_PUSH(cx, picks, tn_int(cx, done + i));
        tn_node start = tn_add(cx, store->at[2]->at[0], tn_int(cx, done));
        tn_node index = width > 1 ? tn_ramp(cx, start, tn_int(cx, 1), (int)width) : start;
        tn_llvm_store(f, tn_store(cx, tn_buffer_of(store),
                                  tn_shuffle(cx, value, value, tn_list(cx, picks.at, picks.count)), &index));
        done += width;
    }
}

void tn_llvm_store(tn_llvm_function *f, tn_node store) {
    tn_ctx *cx = f->cx;
    tn_node buffer = tn_buffer_of(store), index = store->at[2];
    tn_node value = tn_cast(cx, in_memory(buffer->dtype), tn_value_of(store));
    tn_node mask = store->kind == TN_MASKED_STORE ? store->at[3] : all_lanes(cx, index);

    if (store->kind == TN_STORE && step_of(index) == 1) {
        const char *stored = tn_llvm_typed(f, value);
        tn_llvm_line(f, "store %s, ptr %s, align 1", stored, tn_llvm_address(f, buffer, value->dtype, start_of(index)));
    } else if (index->dtype.lanes == 1) {
        tn_llvm_stmt(f, tn_if(cx, mask, tn_store(cx, buffer, tn_value_of(store), &index), NULL));
    } else if (!f->module->target->has_masks && !tn_is_bool(buffer->dtype) && step_of(index) == 1 &&
               known_prefix(mask) >= 0) {
        store_prefix(f, store, known_prefix(mask));
    } else {
        masked_access(f, buffer, index, mask, tn_llvm_expr(f, value));
    }
    f->stores++;
}
