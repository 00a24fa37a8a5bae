/* Hand-written LLVM IR, through the helper and the linker, into running code. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "base/text.h"
#include "ir/node.h"
#include "link/link.h"
#include "runtime/model.h"

#define PRELUDE                                            \
    "@tenon_weights = external hidden constant i8\n"       \
    "declare ptr @tn_rt_output(ptr, i32, ptr)\n"           \
    "declare i32 @tn_rt_launch(ptr, ptr, ptr, i64, i64)\n" \
    "declare i32 @tn_rt_step(ptr, i32, i64, i64)\n"

/* y[i] = x[i] * the float at a byte offset in the weights, which is the format's argument. One task an element. */
#define SCALE                                                                                  \
    PRELUDE "define internal void @free(ptr %%closure, i64 %%i, ptr %%scratch) {\n"            \
            "  %%x = load ptr, ptr %%closure\n"                                                \
            "  %%y.at = getelementptr ptr, ptr %%closure, i64 1\n"                             \
            "  %%y = load ptr, ptr %%y.at\n"                                                   \
            "  %%from = getelementptr float, ptr %%x, i64 %%i\n"                               \
            "  %%to = getelementptr float, ptr %%y, i64 %%i\n"                                 \
            "  %%value = load float, ptr %%from\n"                                             \
            "  %%weight = load float, ptr getelementptr (i8, ptr @tenon_weights, i64 %zu)\n"   \
            "  %%product = fmul float %%value, %%weight\n"                                     \
            "  store float %%product, ptr %%to\n"                                              \
            "  ret void\n"                                                                     \
            "}\n"                                                                              \
            "define hidden i32 @tenon_entry(ptr %%call, ptr %%inputs, ptr %%sizes) {\n"        \
            "  %%closure = alloca [2 x ptr]\n"                                                 \
            "  %%n = load i64, ptr %%sizes\n"                                                  \
            "  %%x = load ptr, ptr %%inputs\n"                                                 \
            "  %%y = call ptr @tn_rt_output(ptr %%call, i32 0, ptr %%sizes)\n"                 \
            "  store ptr %%x, ptr %%closure\n"                                                 \
            "  %%y.at = getelementptr ptr, ptr %%closure, i64 1\n"                             \
            "  store ptr %%y, ptr %%y.at\n"                                                    \
            "  call i32 @tn_rt_launch(ptr %%call, ptr @free, ptr %%closure, i64 %%n, i64 0)\n" \
            "  %%status = call i32 @tn_rt_step(ptr %%call, i32 0, i64 %%n, i64 0)\n"           \
            "  ret i32 %%status\n"                                                             \
            "}\n"

static const char odd_name[] = "caf\xc3\xa9 \"\\22 %s\n\x01\xff";
static const tn_extent_info vector[] = {{-1, 0, "n"}};

static tn_ctx *cx;
static char folder[64];

static const char *in_folder(const char *name) { return tn_format(cx, "%s/%s", folder, name); }

static tn_program scale_at(float factor, size_t offset) {
    static const tn_tensor_info input = {odd_name, TENON_FLOAT, 32, 1, vector},
                                output = {"y", TENON_FLOAT, 32, 1, vector};
    static const char *const sizes[] = {"n"};
    static const tn_step_info step = {"/layer/Mul", "scale"};
    float *stored = TN_NEW(cx, float, 1);
    *stored = factor;
    tn_weight *weights = TN_NEW(cx, tn_weight, 2);
    weights[0] = (tn_weight){"unused", 7, 0};
    weights[1] = (tn_weight){stored, sizeof *stored, offset};
    return (tn_program){tn_format(cx, SCALE, offset),
                        "x86_64-unknown-linux-gnu",
                        {"x86-64", "+sse2", 1, 1, 1, 1, &input, &output, sizes, &step, 11, "4 * n"},
                        weights,
                        2};
}

static tn_program scale(float factor) { return scale_at(factor, 8192); }

static tn_program with_code(tn_program program, const char *more) {
    program.llvm = tn_format(cx, "%s%s", program.llvm, more);
    return program;
}

/* Frees the model. */
static void assert_scales(tenon_model *model, float factor) {
    if (!model) fail_msg("%s", tenon_last_error());
    float x[100];
    for (int i = 0; i < TN_COUNT(x); i++) x[i] = (float)i;
    const tenon_tensor input = {x, {TENON_CPU, 0}, 1, {TENON_FLOAT, 32, 1}, (int64_t[]){TN_COUNT(x)}, NULL, 0};
    tenon_managed_tensor *y;
    assert_int_equal(tenon_set_threads(model, 2), TENON_OK);
    assert_int_equal(tenon_run(model, &input, 1, &y, 1), TENON_OK);
    tenon_free(model);
    for (int i = 0; i < TN_COUNT(x); i++) assert_true(((float *)y->dl_tensor.data)[i] == x[i] * factor);
    y->deleter(y);
}

static void assert_mentions(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("'%s' does not mention '%s'", text, part);
}

static void *page_of(const void *address) { return (char *)address - (uintptr_t)address % 4096; }

static int entries_in(const char *path) {
    DIR *directory = opendir(path);
    assert_non_null(directory);
    int count = 0;
    while (directory && readdir(directory)) count++;
    if (directory) closedir(directory);
    return count - 2;
}

static const char *output_of(const char *const *argv) {
    tn_file *files[] = {tn_memory_file(cx, "input"), tn_memory_file(cx, "output")};
    const tn_exit end = tn_spawn(cx, argv, files, TN_COUNT(files));
    assert_true(!end.signal && !end.status);
    const tn_bytes text = tn_map_file(cx, tn_memory_file_path(cx, files[1]));
    return tn_copy_string(cx, text.data, text.size);
}
#define RUN(...) output_of((const char *const[]){"/usr/bin/env", "LC_ALL=C", __VA_ARGS__, NULL})

static void assert_same_files(const char *a, const char *b) {
    const tn_bytes first = tn_map_file(cx, a), second = tn_map_file(cx, b);
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.data, second.data, first.size);
}

static void link_into_folder(tn_ctx *context, void *program) {
    tn_link_library(context, program, in_folder("model.so"));
}

static void assert_link_fails(tn_program program, const char *cause) {
    const int before = entries_in(folder);
    assert_false(tn_try(cx, link_into_folder, &program));
    assert_mentions(cx->error, cause);
    assert_int_equal(entries_in(folder), before);
}

static void signature_survives(void) {
    const tn_program program = scale(3);
    tenon_model *model = tn_jit(cx, &program);
    const tenon_model_info *info = tenon_info(model);
    assert_string_equal(info->target, "x86-64");
    assert_string_equal(info->features, "+sse2");
    assert_string_equal(info->inputs[0].name, odd_name);
    assert_true(info->outputs[0].code == TENON_FLOAT && info->outputs[0].bits == 32 && info->outputs[0].rank == 1);
    assert_true(info->outputs[0].shape[0].value == -1 && info->outputs[0].shape[0].size == 0);
    assert_string_equal(info->outputs[0].shape[0].text, "n");
    assert_string_equal(info->size_names[0], "n");
    assert_string_equal(info->steps[0].origin, "/layer/Mul");
    assert_string_equal(info->steps[0].kernel, "scale");
    assert_int_equal(info->weight_bytes, 11);
    assert_string_equal(info->workspace_bytes, "4 * n");
    assert_scales(model, 3);
}

static void jit_leaves_nothing_behind(void) {
    const int descriptors = entries_in("/proc/self/fd");
    const tn_program two = scale(2), five = scale(5);
    tenon_model *first = tn_jit(cx, &two), *second = tn_jit(cx, &five);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors);
    void *page = page_of(tenon_info(first));
    assert_scales(first, 2);
    assert_int_not_equal(msync(page, 1, MS_ASYNC), 0); /* no longer mapped */
    assert_scales(second, 5);
}

static void a_replaced_file_loads_as_the_new_model(void) {
    const tn_program two = scale(2), five = scale(5);
    const char *path = in_folder("mod\xc3\xa8le 1.so");
    tn_link_library(cx, &two, path);
    tenon_model *old = tenon_load(path);
    tn_link_library(cx, &five, path);
    assert_scales(tenon_load(path), 5);
    assert_scales(old, 2);
    assert_int_equal(entries_in(folder), 1);
}

/* Large enough to be compiled in parts, which share a variable, an inlined function and each other's functions. */
static const char *many_functions(void) {
    tn_text text = {0};
    tn_append(cx, &text,
              "@total = internal global i32 1\n@three = private constant i32 3\n"
              "define internal i32 @thrice(i32 %%x) alwaysinline {\n"
              "  %%three = load volatile i32, ptr @three\n  %%y = mul i32 %%x, %%three\n  ret i32 %%y\n}\n"
              "define internal i32 @f0() {\n  %%x = load i32, ptr @total\n  ret i32 %%x\n}\n");
    for (int f = 1; f <= 8; f++) {
        tn_append(cx, &text,
                  "define %s i32 @f%d() {\n  %%x = load i32, ptr @total\n"
                  "  %%v0 = call i32 @thrice(i32 %%x)\n",
                  f == 8 ? "" : "internal", f);
        for (int i = 0; i < 500; i++) tn_append(cx, &text, "  %%v%d = add i32 %%v%d, 1\n", i + 1, i);
        tn_append(cx, &text, "  store i32 %%v500, ptr @total\n  %%y = call i32 @f%d()\n  ret i32 %%y\n}\n", f - 1);
    }
    return tn_text_chars(&text);
}

static void large_modules_give_the_same_bytes_every_way(void) {
    const tn_program program = with_code(scale(2), many_functions());
    tn_link_library(cx, &program, in_folder("a.so"));
    tenon_model *model = tn_jit(cx, &program);
    tn_export_library(cx, model, in_folder("b.so"));
    assert_same_files(in_folder("a.so"), in_folder("b.so"));

    int expected = 1;
    for (int f = 1; f <= 8; f++) expected = expected * 3 + 500;
    int (*chain)(void) = dlsym(model->library, "f8");
    assert_int_equal(chain(), expected);
    assert_scales(model, 2);
}

static void a_stripped_library_keeps_its_weights(void) {
    const tn_program program = scale(7);
    tn_link_library(cx, &program, in_folder("model.so"));
    assert_in_range(tn_map_file(cx, in_folder("model.so")).size, 8192, 100000);
    RUN("strip", in_folder("model.so"));
    assert_scales(tenon_load(in_folder("model.so")), 7);
}

/* An exported function that calls the float and double forms of everything that generated code may. */
static const char *every_library_call(void) {
    static const tn_math_info others[] = {{"fmod", 2}, {"tan", 1},  {"asin", 1},  {"acos", 1},  {"atan", 1},
                                          {"sinh", 1}, {"cosh", 1}, {"asinh", 1}, {"acosh", 1}, {"atanh", 1}};
    tn_text names = {0}, declarations = {0};
    tn_append(cx, &declarations, "declare void @memcpy()\ndeclare void @memmove()\ndeclare void @memset()\n");
    for (int i = 0; i < TN_MATH_COUNT + TN_COUNT(others); i++) {
        const char *name = i < TN_MATH_COUNT ? tn_math_functions[i].name : others[i - TN_MATH_COUNT].name;
        if (strstr(tn_text_chars(&names), tn_format(cx, "@%s,", name))) continue;
        tn_append(cx, &declarations, "declare void @%s()\ndeclare void @%sf()\n", name, name);
        tn_append(cx, &names, ", ptr @%s, ptr @%sf", name, name);
    }
    int count = 3;
    for (const char *at = names.chars; at && *at; at++) count += *at == '@';
    return tn_format(cx, "%s@all = constant [%d x ptr] [ptr @memcpy, ptr @memmove, ptr @memset%s]\n",
                     declarations.chars, count, names.chars);
}

static void only_old_libc_and_libm_are_needed(void) {
    const tn_program program = with_code(scale(2), every_library_call());
    tn_link_library(cx, &program, in_folder("model.so"));
    const char *report = RUN("readelf", "--dynamic", "--version-info", in_folder("model.so"));
    assert_mentions(report, "[libc.so.6]");
    assert_mentions(report, "GLIBC_2.14");
    for (const char *at = report; (at = strstr(at, "Shared library: ")); at++)
        assert_true(!strncmp(strchr(at, '['), "[libc.so.6]", 11) || !strncmp(strchr(at, '['), "[libm.so.6]", 11));
    for (const char *at = report; (at = strstr(at, "GLIBC_2.")); at++)
        assert_in_range(strtol(at + strlen("GLIBC_2."), NULL, 10), 2, 28);
    assert_scales(tenon_load(in_folder("model.so")), 2); /* which binds every symbol at its version */
}

static void assembly_follows_the_target_attributes(void) {
    const tn_program program =
        with_code(scale(2), "define <16 x float> @wide(<16 x float> %x) \"target-features\"=\"+avx512f\" {\n"
                            "  %y = fadd <16 x float> %x, %x\n  ret <16 x float> %y\n}\n");
    assert_mentions(tn_assemble(cx, &program), "vaddps\t%zmm0, %zmm0, %zmm0");
}

static void bad_code_is_an_internal_error(void) {
    assert_link_fails(with_code(scale(2), "nonsense\n"), "cannot parse the IR");
    assert_true(cx->internal);
    assert_link_fails(with_code(scale(2), "define i32 @f() {\n  %x = add i32 %x, 1\n  ret i32 %x\n}\n"), "not valid");
    assert_link_fails(with_code(scale(2), "declare void @puts()\n@use = constant ptr @puts\n"),
                      "undefined symbol: puts");
    assert_link_fails(with_code(scale(2),
                                "declare i32 @llvm.x86.sse42.crc32.32.32(i32, i32)\n"
                                "define i32 @f(i32 %x) {\n"
                                "  %y = call i32 @llvm.x86.sse42.crc32.32.32(i32 %x, i32 %x)\n  ret i32 %y\n}\n"),
                      "Cannot select");
}

static void a_missing_or_killed_helper_is_an_error(void) {
    static const char script[] = "#!/bin/sh\nkill -KILL $$\n";
    const char *before = getenv("TENON_LLVM_HELPER");
    before = tn_format(cx, "%s", before ? before : "");
    setenv("TENON_LLVM_HELPER", in_folder("helper"), 1);
    assert_link_fails(scale(2), "cannot start");
    tn_write_file(cx, in_folder("helper"), script, strlen(script));
    chmod(in_folder("helper"), S_IRWXU);
    assert_link_fails(scale(2), "stopped from outside");
    assert_false(cx->internal);
    setenv("TENON_LLVM_HELPER", before, 1);
}

static void a_model_for_another_cpu_loads_but_does_not_run(void) {
    tn_program program = scale(2);
    program.info.features = "+sse2,+future,-avx,+later";
    tenon_model *model = tn_jit(cx, &program);
    assert_int_equal(tenon_run(model, NULL, 0, NULL, 0), TENON_RUNTIME_ERROR);
    assert_mentions(tenon_last_error(), "this CPU lacks future, later;");
    tenon_free(model);
}

static void assert_load_fails(const void *bytes, size_t size, const char *cause) {
    tn_write_file(cx, in_folder("bad.so"), bytes, size);
    assert_null(tenon_load(in_folder("bad.so")));
    assert_mentions(tenon_last_error(), tn_format(cx, "cannot load '%s': %s", in_folder("bad.so"), cause));
}

static void damaged_files_do_not_load(void) {
    assert_null(tenon_load(in_folder("absent.so")));
    assert_mentions(tenon_last_error(), "absent.so': No such file");
    assert_null(tenon_load(folder));
    assert_load_fails(SCALE, sizeof SCALE, "it is not a model compiled by Tenon");

    const tn_program program = scale(2);
    tenon_model *model = tn_jit(cx, &program);
    for (size_t size = 100; size < model->file_size; size += 3001)
        assert_load_fails(model->file, size, "the file is truncated");
    tenon_free(model);
}

/* The second load finds the file already mapped, with the version changed in memory. */
static void another_format_version_does_not_load(void) {
    const tn_program program = scale(2);
    tn_link_library(cx, &program, in_folder("model.so"));
    tenon_model *model = tenon_load(in_folder("model.so"));
    tn_artifact *artifact = (tn_artifact *)model->artifact;
    assert_int_equal(mprotect(page_of(artifact), 1, PROT_READ | PROT_WRITE), 0);
    artifact->format_version = 999;
    assert_null(tenon_load(in_folder("model.so")));
    assert_mentions(tenon_last_error(), "it has format version 999");
    tenon_free(model);
}

static void the_example_runs_a_model(void) {
    const tn_program program = scale(-2);
    tn_link_library(cx, &program, in_folder("model.so"));
    assert_string_equal(RUN(tn_format(cx, "%s/run_model", tn_own_folder(cx)), in_folder("model.so")), "y [1] -0\n");
}

/* A C++ program links with one library and opens another. One worker serves both. */
static void libraries_opened_directly_share_a_pool(void) {
    static const char source[] =
        "#include <cstdio>\n#include <dlfcn.h>\n#include <sys/stat.h>\n#include <tenon/runtime.h>\n"
        "static void show(tenon_model *model) {\n"
        "  float x[] = {1, 3}; int64_t n = 2; tenon_managed_tensor *y;\n"
        "  tenon_tensor input = {x, {TENON_CPU, 0}, 1, {TENON_FLOAT, 32, 1}, &n, nullptr, 0};\n"
        "  if (tenon_set_threads(model, 2) || tenon_run(model, &input, 1, &y, 1)) return;\n"
        "  std::printf(\"%g \", static_cast<float *>(y->dl_tensor.data)[1]);\n"
        "}\n"
        "int main(int, char **argv) {\n"
        "  show(tenon_open_linked());\n"
        "  show(reinterpret_cast<tenon_model *(*)()>(dlsym(dlopen(argv[1], RTLD_NOW), \"tenon_open_linked\"))());\n"
        "  struct stat threads; stat(\"/proc/self/task\", &threads);\n"
        "  std::printf(\"on %d threads\", int(threads.st_nlink - 2));\n"
        "}\n";
    const tn_program two = scale(2), five = scale(5);
    tn_link_library(cx, &two, in_folder("two.so"));
    tn_link_library(cx, &five, in_folder("five.so"));
    tn_write_file(cx, in_folder("main.cpp"), source, strlen(source));
    RUN("c++", "-Wall", "-Werror", "-pedantic", "-Iinclude", in_folder("main.cpp"), in_folder("two.so"), "-pthread",
        "-ldl", "-o", in_folder("main"));
    assert_string_equal(RUN(in_folder("main"), in_folder("five.so")), "6 15 on 2 threads");
}

static void weights_can_lie_past_four_gigabytes(void) {
    const tn_program program = scale_at(3, (size_t)33 << 27);
    tn_link_library(cx, &program, in_folder("model.so"));
    assert_scales(tenon_load(in_folder("model.so")), 3);
}

static void call_case(tn_ctx *context, void *body) {
    (void)context;
    ((void (*)(void))body)();
}

static void run_case(void **body) {
    cx = tn_ctx_new();
    assert_non_null(mkdtemp(strcpy(folder, "/tmp/tenon link XXXXXX")));
    if (!tn_try(cx, call_case, *body)) fail_msg("%s", cx->error);
    RUN("rm", "-r", folder);
    tn_ctx_free(cx);
}

int main(int argc, char **argv) {
#define TEST(name)                        \
    {                                     \
        #name, run_case, NULL, NULL, name \
    }
    const struct CMUnitTest tests[] = {
        TEST(signature_survives),
        TEST(jit_leaves_nothing_behind),
        TEST(a_replaced_file_loads_as_the_new_model),
        TEST(large_modules_give_the_same_bytes_every_way),
        TEST(a_stripped_library_keeps_its_weights),
        TEST(only_old_libc_and_libm_are_needed),
        TEST(assembly_follows_the_target_attributes),
        TEST(bad_code_is_an_internal_error),
        TEST(a_missing_or_killed_helper_is_an_error),
        TEST(a_model_for_another_cpu_loads_but_does_not_run),
        TEST(damaged_files_do_not_load),
        TEST(another_format_version_does_not_load),
        TEST(the_example_runs_a_model),
        TEST(libraries_opened_directly_share_a_pool),
    };
    const struct CMUnitTest long_tests[] = {TEST(weights_can_lie_past_four_gigabytes)};
    if (argc == 2 && !strcmp(argv[1], "--long")) return cmocka_run_group_tests(long_tests, NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
