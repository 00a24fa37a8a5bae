/* The printer and the parser, on the texts in tests/cases/script and on their edges.
 * Each NAME.py there prints as NAME.expected; `test_script --update` rewrites those files. */
#include <float.h>
#include <glob.h>
#include <math.h>
#include <string.h>

#include "base/os.h"
#include "base/text.h"
#include "script/script.h"
#include "support/harness.h"

static bool updates_expectations;

static const char *read_text(tn_ctx *cx, const char *path) {
    tn_bytes bytes = tn_map_file(cx, path);
    return tn_copy_string(cx, bytes.data, bytes.size);
}

static void free_paths(void *paths) { globfree(paths); }

static const glob_t *case_paths(tn_ctx *cx) {
    glob_t *paths = TN_NEW(cx, glob_t, 1);
    assert_int_equal(glob("tests/cases/script/*.py", 0, NULL, paths), 0);
    tn_defer(cx, free_paths, paths);
    return paths;
}

TN_TEST(cases_print_as_expected) {
    const glob_t *paths = case_paths(cx);
    for (size_t i = 0; i < paths->gl_pathc; i++) {
        const char *path = paths->gl_pathv[i];
        const char *expected = tn_format(cx, "%.*sexpected", (int)(strlen(path) - strlen("py")), path);
        tn_node module = tn_parse(cx, path, read_text(cx, path));
        const char *printed = tn_print(cx, module, true);
        if (updates_expectations) tn_write_file(cx, expected, printed, strlen(printed));
        assert_string_equal(printed, read_text(cx, expected));
        tn_expect_round_trip(cx, module);
    }
}

static const char *replace_all(tn_ctx *cx, const char *text, const char *from, const char *to) {
    tn_text result = {0};
    for (const char *found; (found = strstr(text, from)); text = found + strlen(from))
        tn_append(cx, &result, "%.*s%s", (int)(found - text), text, to);
    tn_append(cx, &result, "%s", text);
    return result.chars;
}

TN_TEST(files_read_alike_however_they_are_saved) {
    const glob_t *paths = case_paths(cx);
    for (size_t i = 0; i < paths->gl_pathc; i++) {
        const char *text = read_text(cx, paths->gl_pathv[i]);
        const char *variants[] = {tn_format(cx, "\xef\xbb\xbf%s", replace_all(cx, text, "\n", "\r\n")),
                                  replace_all(cx, text, "\n", "\r"), replace_all(cx, text, "    ", "\t"),
                                  tn_format(cx, "\n  %s", replace_all(cx, text, "\n", "\n  ")),
                                  tn_copy_string(cx, text, strlen(text) - 1)};
        for (int v = 0; v < TN_COUNT(variants); v++)
            assert_true(tn_equal(cx, tn_parse(cx, "a.py", text), tn_parse(cx, "b.py", variants[v])));
    }
}

static void parse(tn_ctx *cx, void *text) { tn_parse(cx, "in.py", text); }

/* A file that is cut short, or that has lost or gained a character, is read or refused with a place. */
TN_TEST(typing_slips_are_located) {
    static const char slips[] = "():,.=[]\"\n 0x-";
    const glob_t *paths = case_paths(cx);
    uint64_t state = 1;
    for (size_t i = 0; i < 150 * paths->gl_pathc; i++) {
        const char *text = read_text(cx, paths->gl_pathv[i % paths->gl_pathc]);
        int at = tn_pick(&state, (int)strlen(text)), kind = tn_pick(&state, 4);
        const char *slip = &slips[tn_pick(&state, (int)strlen(slips))];
        const char *changed = tn_format(cx, "%.*s%.*s%s", at, text, kind > 1, slip, kind ? text + at + kind % 2 : "");
        if (tn_try(cx, parse, (void *)changed)) continue;
        assert_false(cx->internal);
        assert_memory_equal(cx->error, "in.py:", 6);
    }
}

static const char *kernel_with(tn_ctx *cx, const char *body) {
    return tn_format(cx, "@T.prim_func\ndef f(A: T.Buffer((4,), \"float32\"), N: T.Buffer((4,), \"int8\")):\n    %s\n",
                     body);
}

TN_TEST(an_error_shows_its_line_with_a_caret) {
    assert_false(tn_try(cx, parse, (void *)kernel_with(cx, "größe = 1;\tA[0] = A[1] + B[2]")));
    assert_string_equal(cx->error, "in.py:3:30: 'B' is not defined\n"
                                   "        größe = 1;\tA[0] = A[1] + B[2]\n"
                                   "                  \t              ^");
}

TN_TEST(faults_in_kernels_are_named) {
    static const char *const faults[][2] = {
        {"try: pass", "3:5: 'try' is not supported"},
        {"A[0] = T.cta_id(4)", "3:12: T.cta_id is not supported"},
        {"A[0] = 2 ** 3", "'**' is not supported"},
        {"return 1", "'return' is not supported here"},
        {"for i in T.serial(4, annotations={}): pass", "the argument 'annotations' of T.serial is not supported"},
        {"A[0, 1] = 0", "rank 1, but is given 2 indices"},
        {"A[0.5] = 0", "an index needs an integer, but got float32"},
        {"N[0] = A[0]", "expected int8, but found an expression of float32"},
        {"N[0] = 128", "this integer does not fit in int8"},
        {"N[0] = N[1] / 2", "3:17: '/' needs floats"},
        {"N[0] = 18446744073709551616", "does not fit in 64 bits"},
        {"A[0] = T.exp(N[0])", "3:12: exp needs floats, but got int8"},
        {"A[0] = T.max(A[0])", "T.max needs the argument 'b'"},
        {"if N[0]: pass", "expected a bool condition"},
        {"A[0] + 1", "this has a value that is not used"},
        {"s = A[0]\n    for i in range(4): s = s + A[i]", "4:24: 's' belongs to an outer block"},
        {"for i in range(4): pass\n    A[i] = 0", "'i' is not defined"},
        {"v = T.axis.spatial(4, 0)", "must stand directly in a T.sblock"},
        {"B = T.alloc_buffer((4,), \"float24\")", "the type 'float24' is not supported"},
        {"B = T.alloc_buffer((4,), scope=\"shared\")", "the scope 'shared' is not supported"},
        {"B = T.alloc_buffer((-1,))", "negative extent"},
        {"A[0] = (1 +", "3:12: this bracket is never closed"},
        {"assert True, \"open", "this string is never closed"},
        {"A[0] = 1\n  A[1] = 2", "4:3: this line's indentation matches no enclosing block"},
        {"A[0] = metadata[\"ir.GenericConst\"][0][0]", "printed without the data of its constants"},
    };
    for (int i = 0; i < TN_COUNT(faults); i++)
        tn_expect_failure(cx, parse, (void *)kernel_with(cx, faults[i][0]), faults[i][1]);
}

TN_TEST(faults_in_graphs_are_named) {
    static const char *const faults[][2] = {
        {"return R.nn.attention(x, x, x)", "R.nn.attention is not supported"},
        {"return R.sum(x, axes=[0])", "the argument 'axes' of sum is not supported"},
        {"return R.matmul(x, x)", "in.py:3:12: "},
        {"y: R.Tensor((3, 2), \"float32\") = R.exp(x)\n    return y", "which is R.Tensor((2, 3), dtype=\"float32\")"},
        {"return R.const([[1], [2, 3]])", "expected 1 items"},
        {"return R.from_hex(R.Tensor((2,), \"int8\"), \"01\")", "expected 4 hexadecimal digits"},
        {"y = R.exp(x)", "must end by returning"},
    };
    for (int i = 0; i < TN_COUNT(faults); i++) {
        const char *text =
            tn_format(cx, "@R.function\ndef main(x: R.Tensor((2, 3), \"float32\")):\n    %s", faults[i][0]);
        tn_expect_failure(cx, parse, (void *)text, faults[i][1]);
    }
    tn_expect_failure(cx, parse, "# nothing\n", "in.py: the text defines no module and no function");
    tn_expect_failure(cx, parse, "\xff\xfe#", "UTF-16");
}

static const char *repeated(tn_ctx *cx, const char *part, int count) {
    tn_text text = {0};
    while (count--) tn_append(cx, &text, "%s", part);
    return text.chars;
}

TN_TEST(deep_nesting_is_refused) {
    static const char *const forms[][3] = {{"A[0] = ", "(", "1"},
                                           {"A[0] = ", "-", "1"},
                                           {"A[0] = ", "A[0] + ", "1"},
                                           {"A[0] = T", ".a", ""},
                                           {"t = A[0]", "; t = T.meta_var(t * t)", ""},
                                           {"if True: pass", "\n    elif True: pass", ""},
                                           {"for i in T.grid(", "1, ", "): pass"}};
    for (int i = 0; i < TN_COUNT(forms); i++) {
        const char *body = tn_format(cx, "%s%s%s", forms[i][0], repeated(cx, forms[i][1], 5000), forms[i][2]);
        tn_expect_failure(cx, parse, (void *)kernel_with(cx, body), "nested more than 1000 deep");
        assert_in_range(strlen(cx->error), 0, 500);
    }
}

TN_TEST(shared_expressions_print_once) {
    const char *body = tn_format(cx, "t = A[0]%s; A[1] = t", repeated(cx, "; t = T.meta_var(t * t + t)", 200));
    tn_node module = tn_parse(cx, "in.py", kernel_with(cx, body));
    assert_in_range(strlen(tn_print(cx, module, false)), 0, 200 * 100);
    tn_expect_round_trip(cx, module);
}

/* The texts are those of Python's repr, and of NumPy's for float32, except that none exceeds FLT_MAX. */
TN_TEST(floats_print_in_their_shortest_form) {
    const struct {
        tn_dtype type;
        double value;
        const char *text;
    } floats[] = {{TN_F32, 0.1, "T.float32(0.1)"},
                  {TN_F32, -0.0, "T.float32(-0.0)"},
                  {TN_F32, 1200, "T.float32(1200.0)"},
                  {TN_F32, 1e-5, "T.float32(1e-05)"},
                  {TN_F32, FLT_MAX, "T.float32(3.402823466e+38)"},
                  {TN_F32, -INFINITY, "T.float32(\"-inf\")"},
                  {TN_F32, NAN, "T.float32(\"nan\")"},
                  {TN_F64, 0.1 + 0.2, "T.float64(0.30000000000000004)"},
                  {TN_F64, 0.00012, "T.float64(0.00012)"},
                  {TN_F64, DBL_TRUE_MIN, "T.float64(5e-324)"}};
    for (int i = 0; i < TN_COUNT(floats); i++)
        assert_string_equal(tn_print(cx, tn_number(cx, floats[i].type, floats[i].value), false), floats[i].text);
}

TN_TEST(parts_print_alone) {
    tn_node n = tn_size_var(cx, "batch size"), other = tn_size_var(cx, "batch/size");
    tn_node type =
        tn_tensor_type(cx, TN_F32, TN_NODES_OF(tn_mul(cx, tn_add(cx, n, other), tn_int(cx, 2)), tn_int(cx, 3)));
    assert_string_equal(tn_print(cx, type, false), "R.Tensor(((batch_size + batch_size_1) * 2, 3), dtype=\"float32\")");
    assert_string_equal(tn_print(cx, tn_string(cx, "é\"\n\xff"), false), "\"é\\\"\\n\\udcff\"");
}

TN_TEST(data_is_left_out_unless_asked_for) {
    const char *text = "@R.function\ndef main():\n    return R.const([1, -2], \"int16\")";
    tn_node module = tn_parse(cx, "in.py", text);
    assert_non_null(strstr(tn_print(cx, module, true), "\"0100feff\""));
    assert_null(strstr(tn_print(cx, module, false), "0100feff"));
    assert_non_null(strstr(tn_print(cx, module, false), "# [0]: R.Tensor((2,), dtype=\"int16\")"));
}

int main(int argc, char **argv) {
    updates_expectations = argc == 2 && strcmp(argv[1], "--update") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cases_print_as_expected),
        cmocka_unit_test(files_read_alike_however_they_are_saved),
        cmocka_unit_test(typing_slips_are_located),
        cmocka_unit_test(an_error_shows_its_line_with_a_caret),
        cmocka_unit_test(faults_in_kernels_are_named),
        cmocka_unit_test(faults_in_graphs_are_named),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(shared_expressions_print_once),
        cmocka_unit_test(floats_print_in_their_shortest_form),
        cmocka_unit_test(parts_print_alone),
        cmocka_unit_test(data_is_left_out_unless_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
