/* Writing LLVM's text: types, instructions, blocks and functions. */
#include "codegen/llvm/emitter.h"

#include <string.h>

tn_llvm_function tn_llvm_begin(tn_llvm_module *module, const char *name) {
    tn_llvm_function f = {.cx = module->cx, .module = module, .name = name, .block = "start"};
    tn_llvm_open_scope(&f);
    return f;
}

void tn_llvm_end(tn_llvm_function *f, const char *linkage, const char *params) {
    tn_append(f->cx, &f->module->functions,
              "define %s i32 @%s(%s) #0 {\n%s  br label %%start\nstart:\n%s  ret i32 0\nfailed:\n  ret i32 -1\n}\n\n",
              linkage, f->name, params, tn_text_chars(&f->allocas), tn_text_chars(&f->body));
}

static const char *element_type(tn_dtype type) {
    if (tn_is_bool(type)) return "i1";
    if (tn_is_narrow(type)) type = tn_bits_type(type);
    if (tn_is_float(type)) return type.bits == 32 ? "float" : "double";
    return type.bits == 8 ? "i8" : type.bits == 16 ? "i16" : type.bits == 32 ? "i32" : "i64";
}

const char *tn_llvm_type(tn_ctx *cx, tn_dtype type) {
    return type.lanes > 1 ? tn_format(cx, "<%d x %s>", type.lanes, element_type(type)) : element_type(type);
}

const char *tn_llvm_suffix(tn_ctx *cx, tn_dtype type) {
    const char *element =
        tn_is_float(type) && !tn_is_narrow(type) ? (type.bits == 32 ? "f32" : "f64") : element_type(type);
    return type.lanes > 1 ? tn_format(cx, "v%d%s", type.lanes, element) : element;
}

const char *tn_llvm_type_of(tn_ctx *cx, tn_node node) {
    return tn_is_tensor(node) ? "ptr" : tn_llvm_type(cx, node->dtype);
}

static void write_line(tn_llvm_function *f, const char *format, va_list args) {
    tn_append_list(f->cx, &f->body, format, args);
    tn_append_bytes(f->cx, &f->body, "\n", 1);
}

void tn_llvm_line(tn_llvm_function *f, const char *format, ...) {
    tn_append_bytes(f->cx, &f->body, "  ", 2);
    va_list args;
    va_start(args, format);
    write_line(f, format, args);
    va_end(args);
}

const char *tn_llvm_value(tn_llvm_function *f, const char *format, ...) {
    const char *name = tn_format(f->cx, "%%v%d", f->serial++);
    tn_append(f->cx, &f->body, "  %s = ", name);
    va_list args;
    va_start(args, format);
    write_line(f, format, args);
    va_end(args);
    return name;
}

const char *tn_llvm_label(tn_llvm_function *f, const char *purpose) {
    return tn_format(f->cx, "%s%d", purpose, f->serial++);
}

void tn_llvm_start_block(tn_llvm_function *f, const char *label) {
    tn_append(f->cx, &f->body, "%s:\n", label);
    f->block = label;
}

const char *tn_llvm_call(tn_llvm_function *f, const char *result, const char *function, const char *params,
                         const char *arguments) {
    tn_llvm_module *module = f->module;
    const char *declaration = tn_intern(f->cx, tn_format(f->cx, "declare %s @%s(%s)\n", result, function, params));
    if (!tn_map_get(&module->declared, declaration)) {
        tn_map_put(f->cx, &module->declared, declaration, declaration);
        tn_append(f->cx, &module->globals, "%s", declaration);
    }
    if (strcmp(result, "void") != 0) return tn_llvm_value(f, "call %s @%s(%s)", result, function, arguments);
    tn_llvm_line(f, "call void @%s(%s)", function, arguments);
    return NULL;
}

static const char *string_constant(tn_llvm_module *module, const char *text) {
    tn_ctx *cx = module->cx;
    const char *name = tn_format(cx, "@message.%d", module->serial++);
    tn_append(cx, &module->globals, "%s = private unnamed_addr constant [%zu x i8] c\"", name, strlen(text) + 1);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c >= ' ' && *c <= '~' && *c != '"' && *c != '\\')
            tn_append_bytes(cx, &module->globals, c, 1);
        else
            tn_append(cx, &module->globals, "\\%02X", *c);
    }
    tn_append(cx, &module->globals, "\\00\"\n");
    return name;
}

void tn_llvm_require(tn_llvm_function *f, const char *holds, const char *message, bool returns) {
    const char *broken = tn_llvm_label(f, "broken"), *next = tn_llvm_label(f, "holds");
    tn_llvm_line(f, "br i1 %s, label %%%s, label %%%s, !prof !0", holds, next, broken);
    tn_llvm_start_block(f, broken);
    const char *arguments = tn_format(f->cx, "ptr %%call, ptr %s", string_constant(f->module, message));
    tn_llvm_call(f, "void", "tn_rt_fail", "ptr, ptr", arguments);
    tn_llvm_line(f, "br label %%%s", returns ? "failed" : next);
    tn_llvm_start_block(f, next);
}

void tn_llvm_return_if(tn_llvm_function *f, const char *failed) {
    const char *next = tn_llvm_label(f, "succeeded");
    tn_llvm_line(f, "br i1 %s, label %%failed, label %%%s", failed, next);
    tn_llvm_start_block(f, next);
}

void tn_llvm_open_scope(tn_llvm_function *f) {
    tn_llvm_scope *scope = TN_NEW(f->cx, tn_llvm_scope, 1);
    scope->outer = f->scope;
    f->scope = scope;
}

void tn_llvm_close_scope(tn_llvm_function *f) {
    f->scope->closed = true;
    f->scope = f->scope->outer;
}
