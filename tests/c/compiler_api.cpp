/* Uses all of tenon/compiler.h, as a C++ program would. tests/python/test_api_library.py builds it, and runs it with
 * a model from x: float32[batch, 24] to y: float32[batch, 40], and the path of a library to write. */
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>

#include <tenon/compiler.h>

static bool gave(tenon_compiler_status status, char **text, const char *part) {
    const bool found = status == TENON_COMPILER_OK && std::strstr(*text, part);
    std::free(*text);
    return found;
}

static bool refused(tenon_compiler_status status, const char *cause) {
    return status == TENON_COMPILER_BAD_INPUT && std::strstr(tenon_compiler_error(), cause);
}

static void from_a_path(const char *model, const char *library) {
    tenon_request request = {};
    request.path = model;
    char *text;
    assert(tenon_compile_library(&request, library) == TENON_COMPILER_OK);
    assert(gave(tenon_emit(&request, "graph", &text), &text, "R.matmul"));
    assert(gave(tenon_inspect(&request, &text), &text, "MatMul x1"));
    assert(gave(tenon_verify(&request, nullptr, 0, &text), &text, "at batch=1\noutput 'y' agrees"));

    float data[24 * 2];
    for (int i = 0; i < 24 * 2; i++) data[i] = float(i % 7 - 3);
    int64_t shape[] = {2, 24}, column_major[] = {1, 2};
    const tenon_tensor x = {data, {TENON_CPU, 0}, 2, {TENON_FLOAT, 32, 1}, shape, column_major, 0};
    assert(gave(tenon_verify(&request, &x, 1, &text), &text, "at batch=2\noutput 'y' agrees"));
    assert(refused(tenon_verify(&request, &x, 0, &text), "expected 1 input") && !text);

    request.path = library;
    assert(gave(tenon_inspect(&request, &text), &text, "y: float32[batch, 40]"));
}

static void from_bytes(const char *path) {
    std::ifstream file(path, std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const tenon_dim batch = {"batch", 5};
    tenon_request request = {};
    request.bytes = bytes.data();
    request.size = bytes.size();
    request.dims = &batch;
    request.dim_count = 1;
    tenon_model *model;
    char *text;
    assert(tenon_compile(&request, &model) == TENON_COMPILER_OK);
    assert(gave(tenon_signature(model, &text), &text, "(x: float32[5, 24]) -> (y: float32[5, 40])"));
    assert(refused(tenon_export_library(model, "model.a"), ".a output"));
    tenon_free(model);

    request.size /= 2;
    assert(refused(tenon_compile(&request, &model), "truncated") && !model);
}

static void each_thread_has_its_error() {
    tenon_request request = {};
    tenon_model *model;
    assert(refused(tenon_compile(&request, &model), "names no model"));
    std::thread([&] {
        request.precision = "f64";
        assert(refused(tenon_compile(&request, &model), "precision 'f64'"));
    }).join();
    assert(std::strstr(tenon_compiler_error(), "names no model"));
}

int main(int, char **argv) {
    from_a_path(argv[1], argv[2]);
    from_bytes(argv[1]);
    each_thread_has_its_error();
}
