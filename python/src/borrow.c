/* Callers' arrays as tensors, by the cheapest protocol that each has: buffers (NumPy), DLPack's table of C functions
 * (PyTorch), or `__dlpack__`. */
#include "python/src/core.h"

#include <string.h>

/* The start of DLPack's DLPackExchangeAPI. */
typedef struct {
    struct {
        uint32_t major, minor;
    } version;
    void *previous_api;
    void (*allocate)(void);
    int (*from_object)(void *object, tenon_managed_tensor **tensor);
} exchange_api;

/* From a `struct` format. Its letters do not fix integer widths, so the buffer's item size does. */
static int code_of_format(const char *format) {
    if (!format) return TENON_UINT;
    format += strspn(format, "@=<");
    if (strlen(format) != 1) return -1;
    if (strchr("efd", *format)) return TENON_FLOAT;
    if (strchr("bhilqn", *format)) return TENON_INT;
    if (strchr("BHILQN", *format)) return TENON_UINT;
    return *format == '?' ? TENON_BOOL : -1;
}

/* The type of an ml_dtypes array or a tenon.Tensor, where no format describes it; TN_VOID for any other object. */
static tn_dtype type_by_name(PyObject *array) {
    PyObject *dtype = PyObject_GetAttrString(array, "dtype");
    PyObject *name = dtype ? PyObject_Str(dtype) : NULL; /* in another byte order it is no name */
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    tn_dtype found = TN_VOID;
    for (const tn_element_type *type = tn_element_types; text && type->name; type++)
        if (strcmp(type->name, text) == 0) found = (tn_dtype){type->code, type->bits, 1};
    Py_XDECREF(name);
    Py_XDECREF(dtype);
    return found;
}

/* Sets `named` only if the buffer has no format. */
static bool get_buffer(PyObject *array, Py_buffer *buffer, tn_dtype *named) {
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) == 0) return true;
    PyObject *kind, *reason, *traceback;
    PyErr_Fetch(&kind, &reason, &traceback);
    *named = type_by_name(array);
    PyErr_Restore(kind, reason, traceback);
    if (!named->bits) return false;
    PyErr_Clear();
    return PyObject_GetBuffer(array, buffer, PyBUF_STRIDED_RO) == 0;
}

static bool describe_buffer(const char *input, tn_dtype named, py_loan *loan, tenon_tensor *tensor) {
    const Py_buffer *buffer = &loan->buffer;
    int code = named.bits ? named.code : code_of_format(buffer->format);
    if (code < 0 || (named.bits && buffer->itemsize != tn_dtype_size(named))) {
        PyErr_Format(PyExc_TypeError,
                     "input '%s' must hold plain numbers in this machine's byte order, not format '%s'", input,
                     buffer->format ? buffer->format : "");
        return false;
    }
    if (buffer->ndim > TN_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "input '%s' has %d axes; the limit is %d", input, buffer->ndim, TN_MAX_RANK);
        return false;
    }
    *tensor = (tenon_tensor){.data = buffer->buf,
                             .device = {TENON_CPU, 0},
                             .ndim = buffer->ndim,
                             .dtype = {(uint8_t)code, named.bits ? named.bits : (uint8_t)(buffer->itemsize * 8), 1},
                             .shape = loan->shape,
                             .strides = buffer->strides ? loan->strides : NULL};
    for (int axis = 0; axis < buffer->ndim; axis++) {
        loan->shape[axis] = buffer->shape[axis];
        if (!buffer->strides) continue;
        loan->strides[axis] = buffer->strides[axis] / buffer->itemsize;
        if (buffer->shape[axis] > 1 && buffer->strides[axis] % buffer->itemsize) {
            PyErr_Format(PyExc_ValueError, "input '%s' has strides that are not whole elements; pass a copy", input);
            return false;
        }
    }
    return true;
}

static bool require_padding(const char *input, const tenon_tensor *tensor, uint64_t flags) {
    if (tensor->dtype.bits >= 8 || flags & TN_DLPACK_PADDED) return true;
    PyErr_Format(PyExc_TypeError, "input '%s' packs several elements into a byte; each must have its own", input);
    return false;
}

static bool describe_versioned(const char *input, const tenon_managed_tensor *managed, tenon_tensor *tensor) {
    if (managed->version.major != 1) {
        PyErr_Format(PyExc_TypeError, "input '%s' uses DLPack version %u, not 1", input, managed->version.major);
        return false;
    }
    *tensor = managed->dl_tensor;
    return require_padding(input, tensor, managed->flags);
}

static const exchange_api *find_exchange_api(py_state *state, PyObject *array) {
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(array), state->exchange_api_name);
    const exchange_api *api = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); /* the table lasts as long as the process */
    PyErr_Clear();
    return api && api->version.major == 1 ? api : NULL;
}

/* The protocol has consumers ask for a version, and ask again without one if the producer predates versions. */
static PyObject *call_dlpack(PyObject *array) {
    PyObject *method = PyObject_GetAttrString(array, "__dlpack__");
    PyObject *none = method ? PyTuple_New(0) : NULL;
    PyObject *keywords = none ? Py_BuildValue("{s:(ii)}", "max_version", 1, 0) : NULL;
    PyObject *capsule = keywords ? PyObject_Call(method, none, keywords) : NULL;
    if (keywords && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(none);
    Py_XDECREF(method);
    return capsule;
}

/* The capsule is left unconsumed, so that its own destructor releases the tensor. */
static bool describe_capsule(const char *input, PyObject *capsule, tenon_tensor *tensor) {
    if (PyCapsule_IsValid(capsule, PY_VERSIONED_CAPSULE))
        return describe_versioned(input, PyCapsule_GetPointer(capsule, PY_VERSIONED_CAPSULE), tensor);
    const py_unversioned_tensor *managed = PyCapsule_GetPointer(capsule, PY_UNVERSIONED_CAPSULE);
    if (managed) *tensor = managed->dl_tensor;
    return managed && require_padding(input, tensor, 0);
}

/* PyTorch follows its messages with a C++ backtrace. */
static PyObject *first_line(PyObject *exception) {
    PyObject *text = PyObject_Str(exception);
    if (!text) return NULL;
    Py_ssize_t length = PyUnicode_GetLength(text), end = PyUnicode_FindChar(text, '\n', 0, length, 1);
    PyObject *line = PyUnicode_Substring(text, 0, end < 0 ? length : end);
    Py_DECREF(text);
    return line;
}

/* PyTorch may keep a view's negation as a flag, which it drops on the way to DLPack. */
static bool is_lazily_negated(py_state *state, PyObject *array) {
    PyObject *answer = PyObject_CallMethodObjArgs(array, state->is_neg_name, NULL);
    bool negated = answer == Py_True;
    Py_XDECREF(answer);
    PyErr_Clear();
    return negated;
}

/* Replaces the producer's refusal, which cannot know the input's name. */
static bool fail_to_borrow(PyObject *array, const char *input) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *kind, *reason, *traceback, *summary = NULL;
    PyErr_Fetch(&kind, &reason, &traceback);
    PyErr_NormalizeException(&kind, &reason, &traceback);
    if (PyErr_GivenExceptionMatches(kind, PyExc_AttributeError))
        PyErr_Format(PyExc_TypeError, "input '%s' must be a NumPy or DLPack array, not %R", input, Py_TYPE(array));
    else if ((summary = first_line(reason)))
        PyErr_Format(PyExc_TypeError, "input '%s' cannot be used as a tensor: %U", input, summary);
    Py_XDECREF(summary);
    Py_XDECREF(kind);
    Py_XDECREF(reason);
    Py_XDECREF(traceback);
    return false;
}

bool py_borrow(py_state *state, PyObject *array, const char *input, py_loan *loan, tenon_tensor *tensor) {
    loan->buffer.obj = loan->capsule = NULL;
    loan->managed = NULL;
    const exchange_api *api;
    bool described;
    if (PyObject_CheckBuffer(array)) {
        tn_dtype named = TN_VOID;
        if (!get_buffer(array, &loan->buffer, &named)) return fail_to_borrow(array, input);
        described = describe_buffer(input, named, loan, tensor);
    } else if (is_lazily_negated(state, array)) {
        PyErr_Format(PyExc_ValueError, "input '%s' is a negated view; pass its resolve_neg()", input);
        return false;
    } else if ((api = find_exchange_api(state, array))) {
        if (api->from_object(array, &loan->managed) != 0) return fail_to_borrow(array, input);
        described = describe_versioned(input, loan->managed, tensor);
    } else {
        if (!(loan->capsule = call_dlpack(array))) return fail_to_borrow(array, input);
        described = describe_capsule(input, loan->capsule, tensor);
    }
    if (!described) py_give_back(loan);
    return described;
}

void py_give_back(py_loan *loan) {
    PyBuffer_Release(&loan->buffer);
    if (loan->managed && loan->managed->deleter) loan->managed->deleter(loan->managed);
    Py_XDECREF(loan->capsule);
}
