/* Parallel loops. The body becomes a function of what it captures, so that its buffers can be marked noalias, and a
 * thin tn_task unpacks a closure into that function's arguments. */
#include "codegen/llvm/emitter.h"

enum { SCRATCH_ALIGNMENT = 64 };

/* Lays the body's buffers out in its task's scratch, and returns the size of that. */
static tn_node plan_scratch(tn_llvm_function *task, tn_node body) {
    tn_ctx *cx = task->cx;
    tn_node total = tn_int(cx, 0), alignment = tn_int(cx, SCRATCH_ALIGNMENT);
    tn_nodes allocations = tn_collect(cx, body, TN_ALLOC);
    TN_EACH (allocation, allocations) {
        if ((*allocation)->imm.i == TN_LOCAL) continue;
        tn_node buffer = tn_var_of(*allocation), lines = tn_ceil_div(cx, tn_byte_count(cx, buffer->type), alignment);
        tn_map_put(cx, &task->scratch_offsets, buffer, total);
        total = tn_simplify(cx, tn_add(cx, total, tn_mul(cx, lines, alignment)));
    }
    return total;
}

static const char *closure_slot(tn_llvm_function *f, const char *type, const char *closure, int slot) {
    return tn_llvm_value(f, "getelementptr %s, ptr %s, i32 0, i32 %d", type, closure, slot);
}

static void write_unpacker(tn_llvm_module *module, const char *name, const char *type, tn_nodes captured) {
    tn_ctx *cx = module->cx;
    tn_llvm_function f = tn_llvm_begin(module, name);
    tn_text arguments = {0};
    tn_append(cx, &arguments, "ptr %s", tn_llvm_value(&f, "load ptr, ptr %%closure"));
    for (int i = 0; i < captured.count; i++) {
        const char *slot_type = tn_llvm_type_of(cx, captured.at[i]), *slot = closure_slot(&f, type, "%closure", i + 1);
        tn_append(cx, &arguments, ", %s %s", slot_type, tn_llvm_value(&f, "load %s, ptr %s", slot_type, slot));
    }
    tn_llvm_line(&f, "call i32 @%s.body(%s, i64 %%task, ptr %%scratch)", name, arguments.chars);
    tn_llvm_end(&f, "internal", "ptr %closure, i64 %task, ptr %scratch");
}

static tn_node write_body(tn_llvm_function *caller, const char *name, tn_node loop, tn_nodes captured) {
    tn_ctx *cx = caller->cx;
    tn_llvm_function f = tn_llvm_begin(caller->module, tn_format(cx, "%s.body", name));
    f.in_task = true;
    f.has_views = caller->has_views;
    const char *params = tn_llvm_params(&f, captured.at, captured.count);
    tn_node scratch_bytes = plan_scratch(&f, tn_for_body(loop)), task = tn_var(cx, "task", TN_I64);
    tn_llvm_define(&f, task, "%task");
    tn_llvm_define(&f, tn_var_of(loop), tn_llvm_expr(&f, tn_cast(cx, tn_var_of(loop)->dtype, task)));
    tn_llvm_stmt(&f, tn_for_body(loop));
    tn_llvm_end(&f, "internal", tn_format(cx, "%s, i64 %%task, ptr noalias align 64 %%scratch", params));
    return scratch_bytes;
}

void tn_llvm_parallel_loop(tn_llvm_function *f, tn_node loop) {
    tn_ctx *cx = f->cx;
    const char *name = tn_format(cx, "%s.task%d", f->name, f->serial++);
    tn_nodes captured = tn_free_vars(cx, loop);
    tn_text type = {0};
    tn_append(cx, &type, "{ptr");
    TN_EACH (var, captured) tn_append(cx, &type, ", %s", tn_llvm_type_of(cx, *var));
    tn_append(cx, &type, "}");
    tn_node scratch_bytes = write_body(f, name, loop, captured);
    write_unpacker(f->module, name, type.chars, captured);

    const char *closure = tn_format(cx, "%%closure%d", f->serial++);
    tn_append(cx, &f->allocas, "  %s = alloca %s, align 64\n", closure, type.chars);
    tn_llvm_line(f, "store ptr %%call, ptr %s", closure);
    for (int i = 0; i < captured.count; i++) {
        const char *value = tn_llvm_typed(f, captured.at[i]);
        tn_llvm_line(f, "store %s, ptr %s", value, closure_slot(f, type.chars, closure, i + 1));
    }
    const char *count = tn_llvm_typed(f, tn_cast(cx, TN_I64, tn_for_extent(loop)));
    const char *arguments =
        tn_format(cx, "ptr %%call, ptr @%s, ptr %s, %s, %s", name, closure, count, tn_llvm_typed(f, scratch_bytes));
    const char *status = tn_llvm_call(f, "i32", "tn_rt_launch", "ptr, ptr, ptr, i64, i64", arguments);
    tn_llvm_return_if(f, tn_llvm_value(f, "icmp ne i32 %s, 0", status));
    f->stores++;
}
