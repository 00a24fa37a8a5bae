/* Runs a compiled model on inputs of zeros, with each symbolic dimension at 1, and prints how its outputs begin.
 *
 *     cc examples/run_model.c -Iinclude build/libtenon_runtime.a -pthread -ldl -o run_model
 *     ./run_model model.so */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <tenon/runtime.h>

enum { SHOWN_VALUES = 5 };

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (memory) return memory;
    perror("run_model");
    exit(1);
}

static tenon_tensor zeros(const tenon_tensor_info *info) {
    int64_t *shape = allocate((size_t)info->rank, sizeof *shape), elements = 1;
    for (int axis = 0; axis < info->rank; axis++) {
        shape[axis] = info->shape[axis].value >= 0 ? info->shape[axis].value : 1;
        elements *= shape[axis];
    }
    return (tenon_tensor){
        .data = allocate((size_t)elements, info->bits / 8),
        .device = {TENON_CPU, 0},
        .ndim = info->rank,
        .dtype = {info->code, info->bits, 1},
        .shape = shape,
    };
}

static void show(const char *name, const tenon_tensor *tensor) {
    int64_t elements = 1;
    printf("%s [", name);
    for (int axis = 0; axis < tensor->ndim; axis++) {
        printf("%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
        elements *= tensor->shape[axis];
    }
    printf("]");
    if (tensor->dtype.code == TENON_FLOAT && tensor->dtype.bits == 32)
        for (int i = 0; i < elements && i < SHOWN_VALUES; i++) printf(" %g", ((const float *)tensor->data)[i]);
    printf("\n");
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: run_model MODEL.so\n");
        return 2;
    }
    tenon_model *model = tenon_load(argv[1]);
    if (!model) {
        fprintf(stderr, "%s\n", tenon_last_error());
        return 1;
    }
    const tenon_model_info *info = tenon_info(model);
    const int input_count = info->input_count, output_count = info->output_count;
    tenon_tensor *inputs = allocate((size_t)input_count, sizeof *inputs);
    tenon_managed_tensor **outputs = allocate((size_t)output_count, sizeof(tenon_managed_tensor *));
    for (int i = 0; i < input_count; i++) inputs[i] = zeros(&info->inputs[i]);

    const tenon_status status = tenon_run(model, inputs, input_count, outputs, output_count);
    if (status != TENON_OK) fprintf(stderr, "%s\n", tenon_last_error());
    for (int i = 0; status == TENON_OK && i < output_count; i++) {
        show(info->outputs[i].name, &outputs[i]->dl_tensor);
        outputs[i]->deleter(outputs[i]);
    }

    for (int i = 0; i < input_count; i++) {
        free(inputs[i].data);
        free(inputs[i].shape);
    }
    free(inputs);
    free(outputs);
    tenon_free(model);
    return status == TENON_OK ? 0 : 1;
}
