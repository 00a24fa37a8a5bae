/* Statements. */
#include "codegen/llvm/emitter.h"

#include <ctype.h>

enum { MAX_LOCAL_BYTES = 64 * 1024 };

const char *tn_llvm_kernel_name(tn_ctx *cx, const char *function) {
    tn_text name = {0};
    tn_append(cx, &name, "kernel.");
    for (const unsigned char *c = (const unsigned char *)function; *c; c++)
        tn_append(cx, &name, *c < 128 && (isalnum(*c) || *c == '_') ? "%c" : ".%02x", *c);
    return name.chars;
}

const char *tn_llvm_params(tn_llvm_function *f, const tn_node *vars, int count) {
    tn_text params = {0};
    tn_append(f->cx, &params, "ptr %%call");
    for (int i = 0; i < count; i++) {
        const char *name = tn_format(f->cx, "%%p%d", i);
        const char *attribute = tn_is_tensor(vars[i]) && !f->has_views ? " noalias" : "";
        tn_append(f->cx, &params, ", %s%s %s", tn_llvm_type_of(f->cx, vars[i]), attribute, name);
        tn_llvm_define(f, vars[i], name);
    }
    return params.chars;
}

static void scoped(tn_llvm_function *f, tn_node statement) {
    tn_llvm_open_scope(f);
    if (statement) tn_llvm_stmt(f, statement);
    tn_llvm_close_scope(f);
}

/* The test is at the bottom, which is the form that LLVM hoists from and schedules best. */
static void serial_loop(tn_llvm_function *f, tn_node loop) {
    tn_ctx *cx = f->cx;
    tn_node var = tn_var_of(loop), extent = tn_cast(cx, var->dtype, tn_for_extent(loop));
    const char *type = tn_llvm_type(cx, var->dtype), *limit = tn_llvm_expr(f, extent);
    const char *runs = tn_llvm_expr(f, tn_simplify(cx, tn_lt(cx, tn_number(cx, var->dtype, 0), extent)));
    const char *top = tn_llvm_label(f, "loop"), *before = f->block;
    tn_llvm_line(f, "br i1 %s, label %%%s, label %%%s.done", runs, top, top);
    tn_llvm_start_block(f, top);
    const char *index = tn_llvm_value(f, "phi %s [0, %%%s], [%%%s.next, %%%s.step]", type, before, top, top);
    f->stores++;
    tn_llvm_open_scope(f);
    tn_llvm_define(f, var, index);
    tn_llvm_stmt(f, tn_for_body(loop));
    tn_llvm_close_scope(f);
    tn_llvm_line(f, "br label %%%s.step", top);
    tn_llvm_start_block(f, tn_format(cx, "%s.step", top));
    tn_llvm_line(f, "%%%s.next = add nuw %s %s, 1", top, type, index);
    const char *again = tn_llvm_value(f, "icmp ne %s %%%s.next, %s", type, top, limit);
    tn_llvm_line(f, "br i1 %s, label %%%s, label %%%s.done", again, top, top);
    tn_llvm_start_block(f, tn_format(cx, "%s.done", top));
}

static void branch(tn_llvm_function *f, tn_node statement) {
    const char *labels[] = {tn_llvm_label(f, "then"), tn_llvm_label(f, "else"), tn_llvm_label(f, "joined")};
    tn_llvm_line(f, "br %s, label %%%s, label %%%s", tn_llvm_typed(f, tn_condition(statement)), labels[0], labels[1]);
    for (int side = 0; side < 2; side++) {
        tn_llvm_start_block(f, labels[side]);
        scoped(f, statement->at[1 + side]);
        tn_llvm_line(f, "br label %%%s", labels[2]);
    }
    tn_llvm_start_block(f, labels[2]);
}

static void while_loop(tn_llvm_function *f, tn_node loop) {
    const char *top = tn_llvm_label(f, "while");
    tn_llvm_line(f, "br label %%%s", top);
    tn_llvm_start_block(f, top);
    f->stores++;
    tn_llvm_line(f, "br %s, label %%%s.body, label %%%s.done", tn_llvm_typed(f, tn_condition(loop)), top, top);
    tn_llvm_start_block(f, tn_format(f->cx, "%s.body", top));
    scoped(f, tn_while_body(loop));
    tn_llvm_line(f, "br label %%%s", top);
    tn_llvm_start_block(f, tn_format(f->cx, "%s.done", top));
}

static const char *runtime_memory(tn_llvm_function *f, const char *function, const char *params,
                                  const char *arguments) {
    const char *memory = tn_llvm_call(f, "ptr", function, params, arguments);
    tn_llvm_return_if(f, tn_llvm_value(f, "icmp eq ptr %s, null", memory));
    return memory;
}

static const char *workspace(tn_llvm_function *f, tn_node buffer, tn_node bytes, tn_node kept) {
    const char *site = tn_map_get(&f->sites, buffer), *size = tn_llvm_typed(f, bytes);
    if (!site) tn_map_put(f->cx, &f->sites, buffer, site = tn_format(f->cx, "i32 %d", f->module->sites++));
    return runtime_memory(f, "tn_rt_alloc", "ptr, i32, i64, i64",
                          tn_format(f->cx, "ptr %%call, %s, %s, %s", site, size, tn_llvm_typed(f, kept)));
}

static void append(tn_llvm_function *f, tn_node statement) {
    tn_ctx *cx = f->cx;
    tn_node kept = statement->at[1], tail = statement->at[2], bytes = tn_simplify(cx, tn_byte_count(cx, tail->type));
    const char *memory = workspace(f, statement->at[0], tn_add(cx, kept, bytes), kept);
    const char *end = tn_llvm_value(f, "getelementptr i8, ptr %s, %s", memory, tn_llvm_typed(f, kept)),
               *source = tn_llvm_typed(f, tail);
    tn_llvm_call(f, "void", "llvm.memcpy.p0.p0.i64", "ptr, ptr, i64, i1",
                 tn_format(cx, "ptr %s, %s, %s, i1 false", end, source, tn_llvm_typed(f, bytes)));
    f->stores++;
}

static const char *output(tn_llvm_function *f, tn_node statement) {
    tn_node buffer = tn_var_of(statement);
    const char *shape = tn_format(f->cx, "%%shape%d", f->serial++);
    tn_append(f->cx, &f->allocas, "  %s = alloca [%d x i64]\n", shape, tn_rank(buffer));
    for (int axis = 0; axis < tn_rank(buffer); axis++) {
        const char *extent = tn_llvm_typed(f, tn_dim(buffer, axis));
        tn_llvm_line(f, "store %s, ptr %s", extent, tn_llvm_value(f, "getelementptr i64, ptr %s, i64 %d", shape, axis));
    }
    return runtime_memory(f, "tn_rt_output", "ptr, i32, ptr",
                          tn_format(f->cx, "ptr %%call, i32 %d, ptr %s", (int)statement->imm.i, shape));
}

/* A cell may have moved since it was last seen, so the runtime is asked where it is. */
static const char *view(tn_llvm_function *f, tn_node statement) {
    tn_node base = tn_view_base(statement), none = tn_int(f->cx, 0);
    if (tn_map_get(&f->cells, base)) tn_llvm_define(f, base, workspace(f, base, none, none));
    return tn_llvm_address(f, base, tn_var_of(statement)->dtype, tn_view_offset(statement));
}

static const char *allocate(tn_llvm_function *f, tn_node statement) {
    tn_ctx *cx = f->cx;
    tn_node buffer = tn_var_of(statement), bytes = tn_simplify(cx, tn_byte_count(cx, buffer->type));
    if (statement->imm.i == TN_LOCAL) {
        if (bytes->kind != TN_INT || bytes->imm.i > MAX_LOCAL_BYTES)
            tn_fail(cx, "the local buffer '%s' must have a constant size of at most %d bytes", buffer->name,
                    MAX_LOCAL_BYTES);
        const char *name = tn_format(cx, "%%local%d", f->serial++);
        tn_map_put(cx, &f->locals, buffer, buffer);
        tn_append(cx, &f->allocas, "  %s = alloca [%d x i8], align 64\n", name, (int)bytes->imm.i);
        return name;
    }
    if (f->in_task)
        return tn_llvm_value(f, "getelementptr i8, ptr %%scratch, %s",
                             tn_llvm_typed(f, tn_map_get(&f->scratch_offsets, buffer)));
    if (statement->imm.i == TN_CELL) tn_map_put(cx, &f->cells, buffer, buffer);
    return workspace(f, buffer, bytes, tn_int(cx, 0));
}

/* A callee's figure, such as its flops, for these arguments. */
static const char *callee_figure(tn_llvm_function *f, tn_node callee, tn_node invoke, const char *key) {
    tn_node figure = tn_find_attr(callee, key), params = tn_func_params(callee);
    if (!figure) return "i64 0";
    return tn_llvm_typed(
        f, tn_cast(f->cx, TN_I64, tn_substitute(f->cx, figure, params->at, invoke->at + 1, params->count)));
}

static void invoke(tn_llvm_function *f, tn_node statement) {
    tn_ctx *cx = f->cx;
    tn_llvm_module *module = f->module;
    tn_node callee = tn_find_function(module->module, tn_callee(statement)->name);
    tn_text arguments = {0};
    for (int i = 1; i < statement->count; i++) tn_append(cx, &arguments, ", %s", tn_llvm_typed(f, statement->at[i]));
    /* The kernel's status adds nothing: the step reports any failure. */
    tn_llvm_line(f, "call i32 @%s(ptr %%call%s)", tn_llvm_kernel_name(cx, callee->name), tn_text_chars(&arguments));
    const char *flops = callee_figure(f, callee, statement, "flops"),
               *bytes = callee_figure(f, callee, statement, "bytes");
    const char *step = tn_format(cx, "ptr %%call, i32 %d, %s, %s", module->steps.count, flops, bytes);
    TN_PUSH(cx, module->steps, (tn_step_info){statement->name ? statement->name : callee->name, callee->name});
    const char *status = tn_llvm_call(f, "i32", "tn_rt_step", "ptr, i32, i64, i64", step);
    tn_llvm_return_if(f, tn_llvm_value(f, "icmp ne i32 %s, 0", status));
    f->stores++;
}

static void prefetch(tn_llvm_function *f, tn_node statement) {
    tn_node buffer = tn_buffer_of(statement);
    const char *address = tn_llvm_address(f, buffer, buffer->dtype, statement->at[1]);
    /* For reading, into the second level, as data. */
    tn_llvm_call(f, "void", "llvm.prefetch.p0", "ptr, i32, i32, i32",
                 tn_format(f->cx, "ptr %s, i32 0, i32 2, i32 1", address));
}

static bool loads_into_local(const tn_llvm_function *f, tn_node statement) {
    if (statement->kind != TN_STORE || tn_value_of(statement)->kind != TN_LOAD) return false;
    return tn_map_get(&f->locals, tn_buffer_of(statement)) &&
           !tn_map_get(&f->locals, tn_buffer_of(tn_value_of(statement)));
}

/* LLVM would gather the neighbouring loads of several unrolled steps in one place, and run out of registers. An empty
 * barrier before each step's loads keeps them where they are. */
static void sequence(tn_llvm_function *f, tn_node statements) {
    for (int i = 0; i < statements->count; i++) {
        if (i && loads_into_local(f, statements->at[i]) && !loads_into_local(f, statements->at[i - 1]))
            tn_llvm_line(f, "call void asm sideeffect \"\", \"\"() nounwind memory(inaccessiblemem: readwrite)");
        int together = tn_llvm_interleave_stores(f, statements->at + i, statements->count - i);
        if (together)
            i += together - 1;
        else
            tn_llvm_stmt(f, statements->at[i]);
    }
}

void tn_llvm_stmt(tn_llvm_function *f, tn_node s) {
    switch (s->kind) {
    case TN_SEQ: sequence(f, s); break;
    case TN_STORE:
    case TN_MASKED_STORE: tn_llvm_store(f, s); break;
    case TN_PREFETCH: prefetch(f, s); break;
    case TN_BIND: tn_llvm_define(f, tn_var_of(s), tn_llvm_expr(f, tn_value_of(s))); break;
    case TN_ALLOC: tn_llvm_define(f, tn_var_of(s), allocate(f, s)); break;
    case TN_OUTPUT: tn_llvm_define(f, tn_var_of(s), output(f, s)); break;
    case TN_VIEW: tn_llvm_define(f, tn_var_of(s), view(f, s)); break;
    case TN_APPEND: append(f, s); break;
    case TN_WHILE: while_loop(f, s); break;
    case TN_FOR: (s->imm.i == TN_PARALLEL && !f->in_task ? tn_llvm_parallel_loop : serial_loop)(f, s); break;
    case TN_IF: branch(f, s); break;
    case TN_ASSERT: tn_llvm_require(f, tn_llvm_expr(f, tn_condition(s)), s->name, true); break;
    case TN_INVOKE: invoke(f, s); break;
    default: tn_bug(f->cx, "a %s was not lowered", tn_kinds[s->kind].name);
    }
}
