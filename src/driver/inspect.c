#include "driver/inspect.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "driver/tensors.h"

typedef struct {
    const tenon_request *request;
    tn_inspection result;
} inspector;

static void find_info(tn_ctx *cx, void *arg) {
    inspector *self = arg;
    tn_program *program = TN_NEW(cx, tn_program, 1);
    *program = tn_compile(cx, self->request);
    self->result.info = &program->info;
}

tn_inspection tn_inspect(tn_ctx *cx, const tenon_request *request) {
    tn_model_format format = tn_format_of(request);
    if (format == TN_FORMAT_LIBRARY) return (tn_inspection){.info = tenon_info(tn_load_model(cx, request))};
    inspector self = {.request = request};
    if (format == TN_FORMAT_ONNX) {
        tn_onnx_source source = tn_onnx_source_of(cx, request);
        self.result.operators = tn_onnx_operators(cx, &source);
    }
    tn_try(cx, find_info, &self);
    return self.result;
}

static void append_tensors(tn_ctx *cx, tn_text *text, const tenon_tensor_info *tensors, int count,
                           const char *separator) {
    for (const tenon_tensor_info *tensor = tensors; tensor < tensors + count; tensor++) {
        tn_append(cx, text, "%s%s: %s[", tensor > tensors ? separator : "", tensor->name,
                  tn_dtype_name(cx, tn_declared_dtype(tensor)));
        for (int axis = 0; axis < tensor->rank; axis++)
            tn_append(cx, text, "%s%s", axis ? ", " : "", tensor->shape[axis].text);
        tn_append(cx, text, "]");
    }
}

const char *tn_describe_signature(tn_ctx *cx, const tenon_model_info *info) {
    tn_text text = {0};
    tn_append(cx, &text, "(");
    append_tensors(cx, &text, info->inputs, info->input_count, ", ");
    tn_append(cx, &text, ") -> (");
    append_tensors(cx, &text, info->outputs, info->output_count, ", ");
    tn_append(cx, &text, ")");
    return text.chars;
}

static const char *describe_bytes(tn_ctx *cx, int64_t bytes) {
    if (bytes < 100000) return tn_format(cx, "%" PRId64 " bytes", bytes);
    return tn_format(cx, "%.1f MB", (double)bytes / 1e6);
}

enum { LONGEST_FORMULA = 80 };

static const char *describe_workspace(tn_ctx *cx, const char *expression) {
    char *end;
    int64_t bytes = strtoll(expression, &end, 10);
    if (strlen(expression) > LONGEST_FORMULA) return "grows with the symbolic dimensions; fix them to see its size";
    return *end ? tn_format(cx, "%s bytes", expression) : describe_bytes(cx, bytes);
}

static void append_info(tn_ctx *cx, tn_text *text, const tenon_model_info *info) {
    const char *next_line = "\n             ";
    tn_append(cx, text, "inputs       ");
    append_tensors(cx, text, info->inputs, info->input_count, next_line);
    tn_append(cx, text, "\noutputs      ");
    append_tensors(cx, text, info->outputs, info->output_count, next_line);
    tn_append(cx, text, "\ntarget       %s (%s)\n", info->target, info->features);
    tn_append(cx, text, "weights      %s\n", describe_bytes(cx, info->weight_bytes));
    tn_append(cx, text, "workspace    %s\n", describe_workspace(cx, info->workspace_bytes));
    tn_append(cx, text, "kernel calls %d\n", info->step_count);
}

static void append_operators(tn_ctx *cx, tn_text *text, const char *heading, tn_operator_uses uses, bool supported) {
    tn_text list = {0};
    TN_EACH (use, uses)
        if (use->supported == supported)
            tn_append(cx, &list, "%s%s x%d", list.length ? ", " : "", use->name, use->count);
    if (list.length) tn_append(cx, text, "%-12s %s\n", heading, list.chars);
}

const char *tn_describe_inspection(tn_ctx *cx, const tn_inspection *inspection) {
    tn_text text = {0};
    if (inspection->info) append_info(cx, &text, inspection->info);
    append_operators(cx, &text, "operators", inspection->operators, true);
    append_operators(cx, &text, "unsupported", inspection->operators, false);
    return tn_text_chars(&text);
}
