/* The module's functions, exceptions and set-up. */
#include "python/src/core.h"

#include <string.h>

PyObject *py_text_of_length(const char *text, size_t length) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "surrogateescape");
}

PyObject *py_text(const char *text) { return py_text_of_length(text, strlen(text)); }

PyObject *py_raise(PyObject *kind, const char *message) { return PyErr_Format(kind, "%s", message); }

PyObject *py_raise_compiler_error(py_state *state, tenon_compiler_status status, PyObject *kind) {
    return py_raise(status == TENON_COMPILER_BUG ? state->internal_error : kind, tenon_compiler_error());
}

PyObject *py_raise_runtime_error(tenon_status status) {
    PyObject *kind = status == TENON_TYPE_ERROR     ? PyExc_TypeError
                     : status == TENON_VALUE_ERROR  ? PyExc_ValueError
                     : status == TENON_MEMORY_ERROR ? PyExc_MemoryError
                                                    : PyExc_RuntimeError;
    return py_raise(kind, tenon_last_error());
}

void py_set_item(PyObject **tuple, Py_ssize_t index, PyObject *item) {
    if (!item || PyTuple_SetItem(*tuple, index, item) < 0) Py_CLEAR(*tuple);
}

void py_free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* Both lists hold pairs with a name first; a shape's extents are int64s in a bytes object. They are borrowed. */
static bool read_sizes(PyObject *dim_pairs, tenon_dim *dims, PyObject *shape_pairs, tenon_shape *shapes) {
    for (Py_ssize_t i = 0; i < PyList_Size(dim_pairs); i++) {
        long long value;
        if (!PyArg_Parse(PyList_GetItem(dim_pairs, i), "(sL);dims maps names to integers", &dims[i].name, &value))
            return false;
        dims[i].value = value;
    }
    for (Py_ssize_t i = 0; i < PyList_Size(shape_pairs); i++) {
        const char *extents;
        Py_ssize_t size;
        if (!PyArg_Parse(PyList_GetItem(shape_pairs, i), "(sy#);shapes maps names to shapes", &shapes[i].input,
                         &extents, &size))
            return false;
        shapes[i].extents = (const int64_t *)extents;
        shapes[i].rank = (int)(size / (Py_ssize_t)sizeof(int64_t));
    }
    return true;
}

static PyObject *compile_request(py_state *state, const tenon_request *request) {
    tenon_model *model;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_compiler_status status = tenon_compile(request, &model);
    PyEval_RestoreThread(thread);
    if (status != TENON_COMPILER_OK) return py_raise_compiler_error(state, status, state->compile_error);
    return py_wrap_model(state, model);
}

/* `pairs` lists the calibration's names and arrays. */
static PyObject *compile_calibrated(py_state *state, tenon_request *request, PyObject *pairs) {
    if (pairs == Py_None) return compile_request(state, request);
    int count = (int)PyList_Size(pairs), lent = 0;
    py_loan *loans = PyMem_Calloc(count + 1, sizeof(py_loan) + sizeof(tenon_array));
    if (!loans) return PyErr_NoMemory();
    tenon_array *arrays = (tenon_array *)(loans + count);
    for (PyObject *array; lent < count; lent++)
        if (!PyArg_Parse(PyList_GetItem(pairs, lent), "(sO);calibrate maps names to arrays", &arrays[lent].name,
                         &array) ||
            !py_borrow(state, array, arrays[lent].name, &loans[lent], &arrays[lent].tensor))
            break;
    request->calibration = arrays;
    request->calibration_count = count;
    PyObject *model = lent == count ? compile_request(state, request) : NULL;
    while (lent) py_give_back(&loans[--lent]);
    PyMem_Free(loans);
    return model;
}

static PyObject *compile(PyObject *module, PyObject *args) {
    tenon_request request = {0};
    int is_path;
    const char *source;
    Py_ssize_t size;
    PyObject *dim_pairs, *shape_pairs, *calibration;
    if (!PyArg_ParseTuple(args, "y#psspO!O!O:compile", &source, &size, &is_path, &request.target, &request.precision,
                          &request.strict, &PyList_Type, &dim_pairs, &PyList_Type, &shape_pairs, &calibration))
        return NULL;
    request.path = is_path ? source : NULL;
    request.bytes = is_path ? NULL : source;
    request.size = is_path ? 0 : size;
    request.dim_count = (int)PyList_Size(dim_pairs);
    request.shape_count = (int)PyList_Size(shape_pairs);
    tenon_dim *dims = PyMem_Calloc(request.dim_count, sizeof *dims);
    tenon_shape *shapes = PyMem_Calloc(request.shape_count, sizeof *shapes);
    request.dims = dims;
    request.shapes = shapes;
    PyObject *model = NULL;
    if (!dims || !shapes)
        PyErr_NoMemory();
    else if (read_sizes(dim_pairs, dims, shape_pairs, shapes))
        model = compile_calibrated(PyModule_GetState(module), &request, calibration);
    PyMem_Free(dims);
    PyMem_Free(shapes);
    return model;
}

static PyObject *load(PyObject *module, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y:load", &path)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tenon_model *model = tenon_load(path);
    PyEval_RestoreThread(thread);
    py_state *state = PyModule_GetState(module);
    return model ? py_wrap_model(state, model) : py_raise(state->load_error, tenon_last_error());
}

/* The two functions below return a reference that the module holds. */
static PyTypeObject *add_type(PyObject *module, PyObject *type) {
    int status = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return status < 0 ? NULL : (PyTypeObject *)type;
}

static PyObject *add_error(PyObject *module, const char *name, PyObject *base, const char *doc) {
    return (PyObject *)add_type(module, PyErr_NewExceptionWithDoc(name, doc, base, NULL));
}

static int fill_module(PyObject *module) {
    py_state *s = PyModule_GetState(module);
    PyObject *error = add_error(module, "tenon.Error", NULL, "The base of Tenon's own exceptions.");
    bool filled =
        error && (s->compile_error = add_error(module, "tenon.CompileError", error, "A model or option is refused.")) &&
        (s->load_error = add_error(module, "tenon.LoadError", error, "A library cannot be loaded here.")) &&
        (s->export_error = add_error(module, "tenon.ExportError", error, "A library cannot be written.")) &&
        (s->internal_error = add_error(module, "tenon.InternalError", error, "Tenon is at fault, not its input.")) &&
        (s->model_type = add_type(module, PyType_FromModuleAndSpec(module, &py_model_spec, NULL))) &&
        (s->tensor_type = add_type(module, PyType_FromModuleAndSpec(module, &py_tensor_spec, NULL))) &&
        (s->tensor_info_type = add_type(module, (PyObject *)PyStructSequence_NewType(&py_tensor_info_description))) &&
        (s->exchange_api_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
        (s->is_neg_name = PyUnicode_InternFromString("is_neg"));
    return filled ? PyModule_AddStringConstant(module, "__version__", TENON_VERSION) : -1;
}

static void free_module(void *module) {
    py_state *state = PyModule_GetState(module);
    Py_XDECREF(state->exchange_api_name);
    Py_XDECREF(state->is_neg_name);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tenon._core",
    .m_size = sizeof(py_state),
    .m_methods = (PyMethodDef[]){{"compile", compile, METH_VARARGS, NULL}, {"load", load, METH_VARARGS, NULL}, {0}},
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, fill_module}, {0}},
    .m_free = free_module,
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
