/* The structure types here mirror those of tenon/runtime.h, field by field. */
#include "link/describe.h"

#include <inttypes.h>

#include "base/text.h"

typedef struct {
    tn_ctx *cx;
    tn_text text;
    int constants;
} writer;

/* Starts a definition, which the caller finishes, and returns its number. */
static int begin_constant(writer *w) {
    tn_append(w->cx, &w->text, "@tenon.info.%d = private unnamed_addr constant ", w->constants);
    return w->constants++;
}

/* Appends a pointer to a new string to `fields`. */
static void add_string(writer *w, tn_text *fields, const char *string) {
    tn_text escaped = {0};
    size_t length = 0;
    for (; string && string[length]; length++) {
        const unsigned char byte = (unsigned char)string[length];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
            tn_append(w->cx, &escaped, "\\%02X", byte);
        else
            tn_append_bytes(w->cx, &escaped, &byte, 1);
    }
    tn_append(w->cx, fields, "ptr @tenon.info.%d", begin_constant(w));
    tn_append(w->cx, &w->text, "[%zu x i8] c\"%s\\00\"\n", length + 1, tn_text_chars(&escaped));
}

/* Appends the fields of items[index]. */
typedef void add_item(writer *w, tn_text *fields, const void *items, int index);

/* Appends a pointer to a new array of structures to `fields`. */
static void add_array(writer *w, tn_text *fields, const char *type, add_item *add, const void *items, int count) {
    tn_text elements = {0};
    for (int i = 0; i < count; i++) {
        tn_append(w->cx, &elements, "%s%s {", i ? ", " : "", type);
        add(w, &elements, items, i);
        tn_append(w->cx, &elements, "}");
    }
    tn_append(w->cx, fields, "ptr @tenon.info.%d", begin_constant(w));
    tn_append(w->cx, &w->text, "[%d x %s] [%s], align 8\n", count, type, tn_text_chars(&elements));
}

static void add_extent(writer *w, tn_text *fields, const void *items, int index) {
    const tn_extent_info *extent = (const tn_extent_info *)items + index;
    tn_append(w->cx, fields, "i64 %" PRId64 ", i32 %d, ", extent->value, extent->size);
    add_string(w, fields, extent->text);
}

static void add_tensor(writer *w, tn_text *fields, const void *items, int index) {
    const tn_tensor_info *tensor = (const tn_tensor_info *)items + index;
    add_string(w, fields, tensor->name);
    tn_append(w->cx, fields, ", i8 %d, i8 %d, i32 %d, ", (int8_t)tensor->code, (int8_t)tensor->bits, tensor->rank);
    add_array(w, fields, "{i64, i32, ptr}", add_extent, tensor->shape, tensor->rank);
}

static void add_name(writer *w, tn_text *fields, const void *items, int index) {
    add_string(w, fields, ((const char *const *)items)[index]);
}

static void add_step(writer *w, tn_text *fields, const void *items, int index) {
    const tn_step_info *step = (const tn_step_info *)items + index;
    add_string(w, fields, step->origin);
    tn_append(w->cx, fields, ", ");
    add_string(w, fields, step->kernel);
}

const char *tn_describe_model(tn_ctx *cx, const tn_model_info *info) {
    static const char tensor_type[] = "{ptr, i8, i8, i32, ptr}";
    writer w = {.cx = cx};
    tn_text fields = {0};
    add_string(&w, &fields, info->target);
    tn_append(cx, &fields, ", ");
    add_string(&w, &fields, info->features);
    tn_append(cx, &fields, ", i32 %d, i32 %d, i32 %d, i32 %d, ", info->input_count, info->output_count,
              info->size_count, info->step_count);
    add_array(&w, &fields, tensor_type, add_tensor, info->inputs, info->input_count);
    tn_append(cx, &fields, ", ");
    add_array(&w, &fields, tensor_type, add_tensor, info->outputs, info->output_count);
    tn_append(cx, &fields, ", ");
    add_array(&w, &fields, "{ptr}", add_name, (const void *)info->size_names, info->size_count);
    tn_append(cx, &fields, ", ");
    add_array(&w, &fields, "{ptr, ptr}", add_step, info->steps, info->step_count);
    tn_append(cx, &fields, ", i64 %" PRId64 ", ", info->weight_bytes);
    add_string(&w, &fields, info->workspace_bytes);
    tn_append(
        cx, &w.text,
        "@tenon_description = hidden constant {ptr, ptr, i32, i32, i32, i32, ptr, ptr, ptr, ptr, i64, ptr} {%s}\n",
        tn_text_chars(&fields));
    return tn_text_chars(&w.text);
}
