#include "support/harness.h"

#include <string.h>

#include "base/text.h"
#include "codegen/llvm/llvm.h"
#include "driver/pipeline.h"
#include "driver/tensors.h"
#include "link/link.h"
#include "script/script.h"

static void call_body(tn_ctx *cx, void *body) { (*(void (**)(tn_ctx *))body)(cx); }

void tn_run_in_context(void (*body)(tn_ctx *)) {
    tn_ctx *cx = tn_ctx_new();
    bool passed = tn_try(cx, call_body, (void *)&body);
    if (!passed) print_error("%s\n", cx->error);
    tn_ctx_free(cx);
    assert_true(passed);
}

void tn_expect_failure(tn_ctx *cx, void (*body)(tn_ctx *, void *), void *arg, const char *part) {
    if (tn_try(cx, body, arg)) tn_fail(cx, "expected the failure \"%s\", but there was none", part);
    if (cx->internal || !strstr(cx->error, part)) tn_fail(cx, "expected \"%s\" in: %s", part, cx->error);
}

void tn_expect_round_trip(tn_ctx *cx, tn_node module) {
    const char *text = tn_print(cx, module, true);
    tn_node parsed = tn_parse(cx, "printed.py", text);
    if (!tn_equal(cx, module, parsed))
        tn_fail(cx, "this text\n%s\nparses to another module:\n%s", text, tn_print(cx, parsed, true));
}

static void free_model(void *model) { tenon_free(model); }

tn_node tn_run_natively(tn_ctx *cx, tn_node module, tn_nodes inputs) {
    tn_target host = tn_find_target(cx, "native");
    tn_program program =
        tn_generate_llvm(cx, tn_run_passes(cx, module, &host, TN_STAGE_TENSOR, TN_STAGE_LOWERED), &host);
    tenon_model *model = tn_jit(cx, &program);
    tn_defer(cx, free_model, model);
    tenon_tensor *tensors = TN_NEW(cx, tenon_tensor, (size_t)inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        int64_t shape[TN_MAX_RANK];
        for (int axis = 0; axis < tn_rank(inputs.at[i]); axis++) shape[axis] = tn_dim(inputs.at[i], axis)->imm.i;
        tensors[i] = tn_new_tensor(cx, inputs.at[i]->dtype, shape, tn_rank(inputs.at[i]));
        memcpy(tensors[i].data, inputs.at[i]->imm.p, tn_constant_size(inputs.at[i]));
    }
    const tenon_tensor *outputs = tn_run_model(cx, model, tensors, inputs.count);
    tn_nodes results = {0};
    for (const tenon_tensor *output = outputs; output < outputs + tenon_info(model)->output_count; output++) {
        tn_node extents[TN_MAX_RANK];
        for (int axis = 0; axis < output->ndim; axis++) extents[axis] = tn_int(cx, output->shape[axis]);
        TN_PUSH(cx, results,
                tn_constant(cx, tn_tensor_type(cx, tn_dtype_of(output), extents, output->ndim), output->data));
    }
    return tn_list(cx, results.at, results.count);
}

static tn_node numbered_names(tn_ctx *cx, const char *key, int count) {
    tn_nodes names = {0};
    for (int i = 0; i < count; i++) TN_PUSH(cx, names, tn_string(cx, tn_format(cx, "%c%d", *key, i)));
    return tn_attr(cx, key, tn_list(cx, names.at, count));
}

tn_node tn_numbered_names(tn_ctx *cx, int inputs, int outputs) {
    return TN_LIST_OF(cx, numbered_names(cx, "input_names", inputs), numbered_names(cx, "output_names", outputs));
}
