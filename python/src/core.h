/* The extension module `tenon._core`, on Python's limited API. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdlib.h>

#include "ir/node.h"
#include "runtime/element_types.h"
#include "tenon/compiler.h"

typedef struct {
    PyTypeObject *model_type, *tensor_type, *tensor_info_type;
    PyObject *compile_error, *load_error, *export_error, *internal_error;
    PyObject *exchange_api_name, *is_neg_name; /* interned, for the speed of a call */
} py_state;

extern PyType_Spec py_model_spec, py_tensor_spec;
extern PyStructSequence_Desc py_tensor_info_description;

/* Each takes ownership of its second argument, even when it fails. */
PyObject *py_wrap_model(py_state *state, tenon_model *model);
PyObject *py_wrap_tensor(py_state *state, tenon_managed_tensor *managed);
/* Raises `kind` with a message that need not be UTF-8, and returns NULL. */
PyObject *py_raise(PyObject *kind, const char *message);
PyObject *py_raise_compiler_error(py_state *state, tenon_compiler_status status, PyObject *kind);
PyObject *py_raise_runtime_error(tenon_status status);
PyObject *py_text(const char *text);
PyObject *py_text_of_length(const char *text, size_t length);
/* Puts a new reference into a new tuple. If it is NULL, releases the tuple and sets that to NULL. */
void py_set_item(PyObject **tuple, Py_ssize_t index, PyObject *item);
/* Frees an instance of one of our types, after its own fields are released. */
void py_free_instance(PyObject *self);

/* The name of an element type, or NULL with an error raised. */
const char *py_element_name(uint8_t code, uint8_t bits);

/* DLPack's tensor from before version 1.0, which some producers and consumers still use. */
typedef struct py_unversioned_tensor {
    tenon_tensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct py_unversioned_tensor *self);
} py_unversioned_tensor;
#define PY_VERSIONED_CAPSULE "dltensor_versioned"
#define PY_UNVERSIONED_CAPSULE "dltensor"

/* What keeps a caller's array alive and in place during a run. Exactly one of the first three holds it. */
typedef struct {
    Py_buffer buffer;
    tenon_managed_tensor *managed;
    PyObject *capsule;
    int64_t shape[TN_MAX_RANK], strides[TN_MAX_RANK];
} py_loan;

/* Describes `array` in `tensor` without copying its data. On failure it raises an error that names the input. */
bool py_borrow(py_state *state, PyObject *array, const char *input, py_loan *loan, tenon_tensor *tensor);
void py_give_back(py_loan *loan);

/* One of the model's inputs or outputs, as Python sees it. */
typedef struct {
    int parts; /* how many tensors: 1, or 2 for a sequence, or 3 for an optional */
    size_t name_length;
    bool holds_tensor; /* of an optional, which otherwise holds a sequence */
} py_port;

/* The port that starts at the first of these tensors. */
py_port py_find_port(const tenon_tensor_info *tensors, int available);
/* As py_borrow, for a port of several parts. It fills a loan and a tensor for each, or for none. */
bool py_pack_port(py_state *state, py_port port, const tenon_tensor_info *info, const char *name, PyObject *value,
                  py_loan *loans, tenon_tensor *tensors);
/* Copies the elements out of such a port's parts. */
PyObject *py_unpack_port(py_state *state, py_port port, tenon_managed_tensor *const *parts);
