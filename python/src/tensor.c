/* tenon.Tensor: a model's output, lent without copying through the buffer protocol and DLPack. */
#include "python/src/core.h"

#include <stdatomic.h>

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "shapes are shared between DLPack and buffers");

const char *py_element_name(uint8_t code, uint8_t bits) {
    const char *name = tn_element_name(code, bits);
    if (!name) PyErr_Format(PyExc_TypeError, "DLPack type code %d of %d bits has no name in Python", code, bits);
    return name;
}

/* For the buffer protocol; NULL for the types that only ml_dtypes has. */
static const char *buffer_format(tenon_dtype type) {
    static const char *const by_size[][9] = {
        [TENON_INT] = {[1] = "b", [2] = "h", [4] = "i", [8] = "l"},
        [TENON_UINT] = {[1] = "B", [2] = "H", [4] = "I", [8] = "L"},
        [TENON_FLOAT] = {[2] = "e", [4] = "f", [8] = "d"},
        [TENON_BOOL] = {[1] = "?"},
    };
    return type.code < TN_COUNT(by_size) ? by_size[type.code][type.bits / 8] : NULL;
}

/* Counted apart from the Python object, because a DLPack consumer may let go on any thread and without the GIL. */
typedef struct {
    atomic_int holders;
    tenon_managed_tensor *managed;
} storage;

static void let_go(storage *shared) {
    if (atomic_fetch_sub(&shared->holders, 1) > 1) return;
    shared->managed->deleter(shared->managed);
    free(shared);
}

typedef struct {
    PyObject ob_base;
    storage *shared;
    const char *element;
    Py_ssize_t bytes, byte_strides[TN_MAX_RANK];
} tensor_object;

static const tenon_tensor *tensor_of(PyObject *self) { return &((tensor_object *)self)->shared->managed->dl_tensor; }

PyObject *py_wrap_tensor(py_state *state, tenon_managed_tensor *managed) {
    const tenon_tensor *tensor = &managed->dl_tensor;
    const char *element = py_element_name(tensor->dtype.code, tensor->dtype.bits);
    storage *shared = element ? malloc(sizeof *shared) : NULL;
    tensor_object *self = shared ? PyObject_New(tensor_object, state->tensor_type) : NULL;
    if (!self) {
        free(shared);
        managed->deleter(managed);
        return element ? PyErr_NoMemory() : NULL;
    }
    atomic_init(&shared->holders, 1);
    shared->managed = managed;
    self->shared = shared;
    self->element = element;
    self->bytes = tn_element_size(tensor->dtype.bits);
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        self->byte_strides[axis] = self->bytes;
        self->bytes *= tensor->shape[axis];
    }
    return (PyObject *)self;
}

static void dealloc(PyObject *self) {
    let_go(((tensor_object *)self)->shared);
    py_free_instance(self);
}

static bool asks_for(int flags, int request) { return (flags & request) == request; }

static int get_buffer(PyObject *object, Py_buffer *buffer, int flags) {
    tensor_object *self = (tensor_object *)object;
    const tenon_tensor *tensor = tensor_of(object);
    *buffer = (Py_buffer){.buf = tensor->data,
                          .len = self->bytes,
                          .itemsize = tn_element_size(tensor->dtype.bits),
                          .ndim = tensor->ndim,
                          .shape = tensor->ndim ? (Py_ssize_t *)tensor->shape : NULL,
                          .strides = tensor->ndim ? self->byte_strides : NULL};
    if (asks_for(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(buffer, 'F')) {
        PyErr_SetString(PyExc_BufferError, "the tensor is not in Fortran order");
        return -1;
    }
    if (asks_for(flags, PyBUF_FORMAT) && !(buffer->format = (char *)buffer_format(tensor->dtype))) {
        PyErr_Format(PyExc_BufferError, "the buffer protocol has no format for %s; use numpy()", self->element);
        return -1;
    }
    if (!asks_for(flags, PyBUF_STRIDES)) buffer->strides = NULL;
    if (!asks_for(flags, PyBUF_ND)) {
        buffer->ndim = 1;
        buffer->shape = NULL;
    }
    buffer->obj = Py_NewRef(object);
    return 0;
}

static void delete_versioned(tenon_managed_tensor *lent) {
    let_go(lent->manager_ctx);
    free(lent);
}

static void delete_unversioned(py_unversioned_tensor *lent) {
    let_go(lent->manager_ctx);
    free(lent);
}

/* A consumer renames the capsule, and so takes over. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, PY_VERSIONED_CAPSULE))
        delete_versioned(PyCapsule_GetPointer(capsule, PY_VERSIONED_CAPSULE));
    else if (PyCapsule_IsValid(capsule, PY_UNVERSIONED_CAPSULE))
        delete_unversioned(PyCapsule_GetPointer(capsule, PY_UNVERSIONED_CAPSULE));
}

static PyObject *lend(storage *shared, bool versioned) {
    union {
        tenon_managed_tensor versioned;
        py_unversioned_tensor unversioned;
    } *lent = malloc(sizeof *lent);
    if (!lent) return PyErr_NoMemory();
    tenon_tensor tensor = shared->managed->dl_tensor;
    if (versioned)
        lent->versioned =
            (tenon_managed_tensor){{1, 0}, shared, delete_versioned, tn_dlpack_flags(tensor.dtype.bits), tensor};
    else
        lent->unversioned = (py_unversioned_tensor){tensor, shared, delete_unversioned};
    PyObject *capsule = PyCapsule_New(lent, versioned ? PY_VERSIONED_CAPSULE : PY_UNVERSIONED_CAPSULE, destroy_capsule);
    if (capsule)
        atomic_fetch_add(&shared->holders, 1);
    else
        free(lent);
    return capsule;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    const tenon_tensor *tensor = tensor_of(self);
    PyObject *shape = PyTuple_New(tensor->ndim);
    for (int axis = 0; shape && axis < tensor->ndim; axis++)
        py_set_item(&shape, axis, PyLong_FromLongLong(tensor->shape[axis]));
    return shape;
}

static PyObject *as_ml_dtypes_array(PyObject *numpy, PyObject *self) {
    PyObject *types = PyImport_ImportModule("ml_dtypes");
    PyObject *type = types ? PyObject_GetAttrString(types, ((tensor_object *)self)->element) : NULL;
    Py_XDECREF(types);
    return type ? PyObject_CallMethod(numpy, "ndarray", "NNO", get_shape(self, NULL), type, self) : NULL;
}

static PyObject *as_numpy(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (!numpy) return NULL;
    PyObject *array = buffer_format(tensor_of(self)->dtype) ? PyObject_CallMethod(numpy, "asarray", "O", self)
                                                            : as_ml_dtypes_array(numpy, self);
    Py_DECREF(numpy);
    return array;
}

/* Calls a method of the tensor's NumPy array. */
static PyObject *forward(PyObject *self, const char *name, PyObject *args, PyObject *keywords) {
    PyObject *array = as_numpy(self, NULL);
    PyObject *method = array ? PyObject_GetAttrString(array, name) : NULL;
    PyObject *result = method ? PyObject_Call(method, args, keywords) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(array);
    return result;
}

/* NumPy turns to this where the buffer protocol has no format. */
static PyObject *as_array(PyObject *self, PyObject *args, PyObject *keywords) {
    return forward(self, "__array__", args, keywords);
}

static PyObject *dlpack(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None, *version = Py_None, *device = Py_None, *copy = Py_None;
    int major = 0, minor, device_type = TENON_CPU, device_id = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOO:__dlpack__", names, &stream, &version, &device, &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (device != Py_None && !PyArg_Parse(device, "(ii)", &device_type, &device_id)))
        return NULL;
    if (stream != Py_None) return py_raise(PyExc_ValueError, "a tensor on the CPU takes no stream");
    if (device_type != TENON_CPU || device_id != 0) return py_raise(PyExc_BufferError, "the tensor is on the CPU");
    if (copy == Py_True) return forward(self, "__dlpack__", args, keywords);
    if (major < 1 && tn_dlpack_flags(tensor_of(self)->dtype.bits))
        return py_raise(PyExc_BufferError, "elements of fewer than 8 bits need DLPack version 1");
    return lend(((tensor_object *)self)->shared, major >= 1);
}

static PyObject *dlpack_device(PyObject *self, PyObject *Py_UNUSED(none)) {
    return Py_BuildValue("(ii)", tensor_of(self)->device.device_type, tensor_of(self)->device.device_id);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(((tensor_object *)self)->element);
}

static PyObject *repr(PyObject *self) {
    PyObject *shape = get_shape(self, NULL);
    PyObject *text =
        shape ? PyUnicode_FromFormat("<tenon.Tensor %s %R>", ((tensor_object *)self)->element, shape) : NULL;
    Py_XDECREF(shape);
    return text;
}

static PyMethodDef methods[] = {
    {"numpy", as_numpy, METH_NOARGS, "numpy($self, /)\n--\n\nA NumPy array that shares the tensor's memory."},
    {"__array__", (PyCFunction)(void (*)(void))as_array, METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack__", (PyCFunction)(void (*)(void))dlpack, METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", dlpack_device, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The extents, as a tuple.", NULL},
    {"dtype", get_dtype, NULL, "The element type's name, such as 'float32'.", NULL},
    {0},
};

PyType_Spec py_tensor_spec = {
    .name = "tenon.Tensor",
    .basicsize = sizeof(tensor_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
    .slots =
        (PyType_Slot[]){
            {Py_tp_doc, "A model's output. It owns its memory, and lends it to NumPy, PyTorch or any DLPack consumer."},
            {Py_tp_dealloc, dealloc},
            {Py_tp_repr, repr},
            {Py_tp_methods, methods},
            {Py_tp_getset, properties},
            {Py_bf_getbuffer, get_buffer},
            {0},
        },
};
