/* The artifact's runtime, built with the tests' sanitizers around a model written in C. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/artifact/call.h"
#include "runtime/ffi.h"

/* doubled[row, column] = 2 * x[row, column], picked[row] = doubled[row, columns[row]]. */
enum { WIDTH = 3 };
static const tn_extent_info matrix[] = {{-1, 0, "rows"}, {WIDTH, -1, "3"}};
const tenon_model_info tenon_description = {
    .target = "x86-64",
    .features = "",
    .input_count = 2,
    .output_count = 2,
    .size_count = 1,
    .step_count = 1,
    .inputs = (const tn_tensor_info[]){{"x", TENON_FLOAT, 32, 2, matrix}, {"columns", TENON_INT, 64, 1, matrix}},
    .outputs =
        (const tn_tensor_info[]){{"doubled", TENON_FLOAT, 32, 2, matrix}, {"picked", TENON_FLOAT, 32, 1, matrix}},
    .size_names = (const char *const[]){"rows"},
    .steps = &(const tn_step_info){"Gather", "pick"},
};

typedef struct {
    tn_call *call;
    const float *x;
    const int64_t *columns;
    float *workspace, *doubled, *picked;
} closure;

static void pick(void *context, int64_t row, void *scratch) {
    const closure *c = context;
    if ((uintptr_t)scratch % 64 || (uintptr_t)c->workspace % 64) tn_rt_fail(c->call, "misaligned");
    float *own = scratch;
    for (int i = 0; i < WIDTH; i++) own[i] = c->workspace[row * WIDTH + i] = c->x[row * WIDTH + i];
    for (int i = 0; i < WIDTH; i++) c->doubled[row * WIDTH + i] = own[i] + c->workspace[row * WIDTH + i];
    if (c->columns[row] < WIDTH)
        c->picked[row] = c->doubled[row * WIDTH + c->columns[row]];
    else
        tn_rt_fail(c->call, "Gather: an index is out of range");
}

static int64_t extra_workspace;

int32_t tenon_entry(tn_call *call, const void *const *inputs, const int64_t *sizes) {
    const int64_t shape[] = {sizes[0], WIDTH}, bytes = sizes[0] * WIDTH * (int64_t)sizeof(float);
    closure c = {call, inputs[0], inputs[1], NULL, NULL, NULL};
    c.doubled = tn_rt_output(call, 0, shape);
    c.picked = tn_rt_output(call, 1, shape);
    c.workspace = tn_rt_alloc(call, 0, bytes + extra_workspace, 0);
    if (!c.doubled || !c.picked || !c.workspace) return 1;
    return tn_rt_launch(call, pick, &c, sizes[0], WIDTH * sizeof(float)) ||
           tn_rt_step(call, 0, sizes[0] * WIDTH, bytes);
}

int __tvm_ffi_main(void *, const tn_ffi_value *, int32_t, tn_ffi_value *);
int __tvm_ffi_main_into(void *, const tn_ffi_value *, int32_t, tn_ffi_value *);

static tenon_model *model;

/* Right arguments for two rows, which each test then changes. */
static struct {
    float x[2 * WIDTH], doubled[2 * WIDTH], picked[2];
    int64_t columns[2], shapes[4][2];
    tenon_tensor in[2], out[2];
} a;

static tenon_tensor floats(void *data, int rank, int64_t *shape) {
    return (tenon_tensor){data, {TENON_CPU, 0}, rank, {TENON_FLOAT, 32, 1}, shape, NULL, 0};
}

static tenon_tensor integers(int64_t *data, int64_t *shape) {
    return (tenon_tensor){data, {TENON_CPU, 0}, 1, {TENON_INT, 64, 1}, shape, NULL, 0};
}

static void reset_arguments(void) {
    a = (__typeof__(a)){.x = {1, 2, 3, 4, 5, 6}, .columns = {2, 0}, .shapes = {{2, WIDTH}, {2}, {2, WIDTH}, {2}}};
    a.in[0] = floats(a.x, 2, a.shapes[0]);
    a.in[1] = integers(a.columns, a.shapes[1]);
    a.out[0] = floats(a.doubled, 2, a.shapes[2]);
    a.out[1] = floats(a.picked, 1, a.shapes[3]);
}

static int set_up(void **state) {
    (void)state;
    reset_arguments();
    extra_workspace = 0;
    unsetenv("TENON_NUM_THREADS");
    model = tenon_open_linked();
    return !model || tenon_set_threads(model, 3);
}

static int tear_down(void **state) {
    (void)state;
    tenon_free(model);
    return 0;
}

static void assert_results(const void *doubled, const void *picked) {
    assert_memory_equal(doubled, ((float[]){2, 4, 6, 8, 10, 12}), sizeof a.doubled);
    assert_memory_equal(picked, ((float[]){6, 8}), sizeof a.picked);
}

static void assert_runs(void) {
    assert_int_equal(tenon_run_into(model, a.in, 2, a.out, 2), TENON_OK);
    assert_results(a.doubled, a.picked);
    reset_arguments();
}

static void assert_failure(tenon_status found, tenon_status expected, const char *message) {
    assert_int_equal(found, expected);
    assert_string_equal(tenon_last_error(), message);
    reset_arguments();
}

static void assert_refused(tenon_status expected, const char *message) {
    tenon_managed_tensor *outputs[2];
    assert_failure(tenon_run(model, a.in, 2, outputs, 2), expected, message);
    assert_true(!outputs[0] && !outputs[1]);
}

static void assert_output_refused(const char *message) {
    assert_failure(tenon_run_into(model, a.in, 2, a.out, 2), TENON_VALUE_ERROR, message);
}

static void new_outputs_are_dlpack_tensors(void **state) {
    (void)state;
    tenon_managed_tensor *outputs[2];
    assert_int_equal(tenon_run(model, a.in, 2, outputs, 2), TENON_OK);
    const tenon_tensor *doubled = &outputs[0]->dl_tensor;
    assert_results(doubled->data, outputs[1]->dl_tensor.data);
    assert_true(outputs[0]->version.major == 1 && doubled->ndim == 2 && (uintptr_t)doubled->data % 64 == 0);
    assert_memory_equal(doubled->shape, ((int64_t[]){2, WIDTH}), 2 * sizeof(int64_t));
    assert_memory_equal(doubled->strides, ((int64_t[]){WIDTH, 1}), 2 * sizeof(int64_t));
    for (int i = 0; i < 2; i++) outputs[i]->deleter(outputs[i]);
}

static void any_layout_of_an_input_works(void **state) {
    (void)state;
    float transposed[] = {1, 4, 2, 5, 3, 6}, reversed[] = {6, 5, 4, 3, 2, 1}, padded[] = {1, 2, 3, 0, 4, 5, 6};
    a.in[0].data = transposed, a.in[0].strides = (int64_t[]){1, 2};
    assert_runs();
    a.in[0].data = reversed + 5, a.in[0].strides = (int64_t[]){-3, -1};
    assert_runs();
    a.in[0].data = padded, a.in[0].strides = (int64_t[]){4, 1};
    a.in[1].data = (int64_t[]){2, 9, 0}, a.in[1].strides = (int64_t[]){2};
    assert_runs();

    _Alignas(float) char shifted[1 + sizeof a.x];
    memcpy(shifted + 1, a.x, sizeof a.x);
    a.in[0].data = shifted, a.in[0].byte_offset = 1;
    assert_runs();

    a.shapes[0][0] = a.shapes[1][0] = a.shapes[2][0] = a.shapes[3][0] = 0;
    a.in[0].data = a.out[0].data = NULL;
    assert_int_equal(tenon_run_into(model, a.in, 2, a.out, 2), TENON_OK);
}

static void wrong_inputs_are_named(void **state) {
    (void)state;
    assert_failure(tenon_run_into(model, a.in, 1, a.out, 2), TENON_TYPE_ERROR,
                   "expected 2 inputs ('x', 'columns'), found 1");
    a.in[1].dtype.bits = 32;
    assert_refused(TENON_TYPE_ERROR, "input 'columns': expected element type int64, found int32");
    a.in[0].device.device_type = 2;
    assert_refused(TENON_VALUE_ERROR, "input 'x': expected a tensor on the CPU, found one on DLPack device type 2");
    a.in[0].ndim = 1;
    assert_refused(TENON_VALUE_ERROR, "input 'x': expected shape [rows, 3], found [2]: the rank is 1, not 2");
    a.shapes[0][1] = 2;
    assert_refused(TENON_VALUE_ERROR, "input 'x': expected shape [rows, 3], found [2, 2]: axis 1 is 2, not 3");
    a.shapes[1][0] = 1;
    assert_refused(TENON_VALUE_ERROR,
                   "input 'columns': expected shape [rows], found [1]: rows is 1 here, but 2 in input 'x'");
    a.shapes[0][0] = -2;
    assert_refused(TENON_VALUE_ERROR,
                   "input 'x': expected shape [rows, 3], found [-2, 3]: no tensor can have that shape");
    a.shapes[0][0] = INT64_C(1) << 40;
    assert_refused(TENON_VALUE_ERROR,
                   "input 'x': expected shape [rows, 3], found [1099511627776, 3]: rows can be at most 1099511627775");
    a.in[0].data = NULL;
    assert_refused(TENON_VALUE_ERROR, "input 'x': its data is NULL");
}

static void wrong_outputs_are_named(void **state) {
    (void)state;
    assert_failure(tenon_run_into(model, a.in, 2, a.out, 1), TENON_TYPE_ERROR,
                   "expected 2 outputs ('doubled', 'picked'), found 1");
    a.shapes[2][0] = 1;
    assert_output_refused("output 'doubled': expected shape [2, 3], found [1, 3]");
    a.out[0].strides = (int64_t[]){1, 2};
    assert_output_refused("output 'doubled': expected a dense row-major tensor, aligned to its element size");
    a.out[1].data = a.x + 4;
    assert_output_refused("output 'picked': expected memory of its own, but it overlaps input 'x'");
    a.out[1].data = a.doubled;
    assert_output_refused("output 'picked': expected memory of its own, but it overlaps output 'doubled'");
}

static void a_failed_run_leaves_the_model_usable(void **state) {
    (void)state;
    a.columns[1] = WIDTH;
    assert_refused(TENON_VALUE_ERROR, "Gather: an index is out of range");
    extra_workspace = INT64_MIN;
    assert_refused(TENON_MEMORY_ERROR, "out of memory: the workspace is too large at these sizes");
    extra_workspace = 0;
    assert_runs();
}

static void long_messages_stay_valid_text(void **state) {
    (void)state;
    tn_error error;
    for (int shift = 0; shift < 3; shift++) {
        tn_report(&error, TENON_VALUE_ERROR, "%*s", shift, "");
        for (size_t i = 0; i < sizeof error.text; i++) tn_report_more(&error, "\xe2\x82\xac");
        assert_int_equal(strlen(error.text), sizeof error.text - 1);
        assert_int_equal((strcspn(error.text, ".") - (size_t)shift) % 3, 0);
    }
}

static void profiles_add_up(void **state) {
    (void)state;
    tenon_step_profile step = {0};
    for (int i = 0; i < 2; i++) assert_int_equal(tenon_profile(model, a.in, 2, &step), TENON_OK);
    assert_true(step.seconds > 0 && step.calls == 2 && step.flops == 12 && step.bytes == 48);
}

static void the_thread_count_can_be_set(void **state) {
    (void)state;
    assert_int_equal(tenon_set_threads(model, TENON_MAX_THREADS + 1), TENON_VALUE_ERROR);
    assert_int_equal(tenon_threads(model), 3);
    setenv("TENON_NUM_THREADS", "7", 1);
    tenon_model *other = tenon_open_linked();
    assert_int_equal(tenon_set_threads(other, 0), TENON_OK);
    assert_int_equal(tenon_threads(other), 7);
    tenon_free(other);
    setenv("TENON_NUM_THREADS", "2 cores", 1);
    assert_null(tenon_open_linked());
    assert_string_equal(tenon_last_error(), "TENON_NUM_THREADS: expected a number from 0 to 512, found '2 cores'");
}

static void the_workspace_is_kept_between_runs(void **state) {
    (void)state;
    extra_workspace = 8 << 20;
    assert_runs();
    const tn_workspace *workspace = model->workspaces;
    const char *memory = workspace->values.at->memory;
    assert_int_equal((uintptr_t)memory % (2 << 20), 0);
    extra_workspace = 0;
    assert_runs();
    assert_true(model->workspaces == workspace && !workspace->next && workspace->values.at->memory == memory);
}

static void *count_wrong_runs(void *counter) {
    enum { ROWS = 50 };
    float x[ROWS * WIDTH], doubled[ROWS * WIDTH], picked[ROWS];
    int64_t columns[ROWS] = {0}, shape[] = {ROWS, WIDTH};
    const tenon_tensor in[] = {floats(x, 2, shape), integers(columns, shape)};
    const tenon_tensor out[] = {floats(doubled, 2, shape), floats(picked, 1, shape)};
    for (int run = 0; run < 500; run++) {
        for (int i = 0; i < ROWS * WIDTH; i++) x[i] = (float)((uintptr_t)counter % 1000 + (unsigned)(run + i));
        *(int *)counter += tenon_run_into(model, in, 2, out, 2) != TENON_OK;
        for (int i = 0; i < ROWS * WIDTH; i++) *(int *)counter += doubled[i] != 2 * x[i];
    }
    return NULL;
}

static void threads_share_a_model(void **state) {
    (void)state;
    pthread_t threads[4];
    int wrong[4] = {0};
    for (int i = 0; i < 4; i++) assert_int_equal(pthread_create(&threads[i], NULL, count_wrong_runs, &wrong[i]), 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    assert_memory_equal(wrong, (int[4]){0}, sizeof wrong);
}

static void the_ffi_entries_work_without_a_host(void **state) {
    (void)state;
    tn_ffi_tensor object = {.tensor = a.in[1]};
    tn_ffi_value result = {0}, args[] = {{TN_FFI_BORROWED_TENSOR, 0, &a.in[0]},
                                         {TN_FFI_TENSOR, 0, &object},
                                         {TN_FFI_BORROWED_TENSOR, 0, &a.out[0]},
                                         {TN_FFI_BORROWED_TENSOR, 0, &a.out[1]}};
    assert_int_equal(__tvm_ffi_main_into(NULL, args, 4, &result), 0);
    assert_results(a.doubled, a.picked);

    assert_int_equal(__tvm_ffi_main(NULL, args, 2, &result), 0);
    tn_ffi_array *array = result.pointer;
    assert_true(result.type == TN_FFI_ARRAY && array->size == 2);
    assert_results(((tn_ffi_tensor *)array->items[0].pointer)->tensor.data,
                   ((tn_ffi_tensor *)array->items[1].pointer)->tensor.data);
    tn_ffi_release(&array->header);

    for (int count = 0; count < 4; count++) assert_int_equal(__tvm_ffi_main_into(NULL, args, count, &result), -1);
    assert_int_equal(__tvm_ffi_main(NULL, args, 4, &result), -1);
    assert_string_equal(tenon_last_error(), "expected 2 inputs ('x', 'columns'), found 4");
    args[1].type = 1;
    assert_int_equal(__tvm_ffi_main(NULL, args, 2, &result), -1);
    assert_string_equal(tenon_last_error(), "input 'columns': expected a tensor, found FFI type index 1");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(new_outputs_are_dlpack_tensors),
        TEST(any_layout_of_an_input_works),
        TEST(wrong_inputs_are_named),
        TEST(wrong_outputs_are_named),
        TEST(a_failed_run_leaves_the_model_usable),
        TEST(long_messages_stay_valid_text),
        TEST(profiles_add_up),
        TEST(the_thread_count_can_be_set),
        TEST(the_workspace_is_kept_between_runs),
        TEST(threads_share_a_model),
        TEST(the_ffi_entries_work_without_a_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
