/* Lists and None, to and from the tensors that stand for a model's sequences and optionals: see tenon/runtime.h. */
#include "python/src/core.h"

#include <string.h>

static const tenon_dtype table_type = {TENON_INT, 64, 1}, flag_type = {TENON_BOOL, 8, 1};

static bool is_part(const tenon_tensor_info *tensor, const char *name, size_t length, const char *suffix, int rank) {
    return tensor->rank == rank && strncmp(tensor->name, name, length) == 0 &&
           strcmp(tensor->name + length, suffix) == 0;
}

py_port py_find_port(const tenon_tensor_info *tensors, int available) {
    const char *name = tensors->name, *suffix = strrchr(name, '#');
    size_t length = suffix ? (size_t)(suffix - name) : 0;
    if (available < 2 || !is_part(&tensors[0], name, length, TENON_DATA_SUFFIX, 1) ||
        !is_part(&tensors[1], name, length, TENON_TABLE_SUFFIX, 2) || tensors[1].bits != table_type.bits ||
        tensors[1].shape[1].value != TENON_TABLE_COLUMNS)
        return (py_port){1, strlen(name), false};
    bool holds_tensor = available > 2 && is_part(&tensors[2], name, length, TENON_HAS_TENSOR_SUFFIX, 0);
    bool is_optional =
        holds_tensor || (available > 2 && is_part(&tensors[2], name, length, TENON_HAS_SEQUENCE_SUFFIX, 0));
    return (py_port){2 + is_optional, length, holds_tensor};
}

static size_t element_size(tenon_dtype type) { return (size_t)tn_element_size(type.bits); }

/* -1 unless the extents are those of a tensor. */
static int64_t element_count(const int64_t *shape, int64_t rank) {
    int64_t count = rank >= 0 && rank <= TN_MAX_RANK ? 1 : -1;
    for (int axis = 0; count >= 0 && axis < rank; axis++)
        if (shape[axis] < 0 || __builtin_mul_overflow(count, shape[axis], &count)) count = -1;
    return count;
}

typedef struct {
    tenon_managed_tensor managed;
    int64_t shape[TN_MAX_RANK], strides[TN_MAX_RANK];
} owned_tensor;

static void delete_owned(tenon_managed_tensor *self) {
    free(self->dl_tensor.data);
    free(self);
}

static tenon_managed_tensor *new_tensor(tenon_dtype type, const int64_t *shape, int rank) {
    owned_tensor *self = malloc(sizeof *self);
    void *data = self ? calloc((size_t)element_count(shape, rank) + 1, element_size(type)) : NULL;
    if (!data) {
        free(self);
        PyErr_NoMemory();
        return NULL;
    }
    for (int axis = 0; axis < rank; axis++) {
        self->shape[axis] = shape[axis];
        self->strides[axis] = element_count(shape + axis + 1, rank - axis - 1);
    }
    self->managed =
        (tenon_managed_tensor){.version = {1, 0},
                               .deleter = delete_owned,
                               .dl_tensor = {data, {TENON_CPU, 0}, rank, type, self->shape, self->strides, 0}};
    return &self->managed;
}

static char *start_of(const tenon_tensor *tensor) { return (char *)tensor->data + tensor->byte_offset; }

/* Inputs */

/* Returns the end of the copy. */
static char *copy_from_axis(char *to, const char *from, const tenon_tensor *tensor, int axis) {
    size_t size = element_size(tensor->dtype);
    if (!tensor->strides || axis == tensor->ndim || (axis + 1 == tensor->ndim && tensor->strides[axis] == 1)) {
        size *= (size_t)element_count(tensor->shape + axis, tensor->ndim - axis);
        return (char *)memcpy(to, from, size) + size;
    }
    for (int64_t i = 0; i < tensor->shape[axis]; i++)
        to = copy_from_axis(to, from + i * tensor->strides[axis] * (int64_t)size, tensor, axis + 1);
    return to;
}

typedef struct {
    py_loan loan;
    tenon_tensor tensor;
} element;

static bool fill_row(const char *name, const tenon_tensor *tensor, tenon_dtype type, int64_t *row, int64_t *total) {
    if (tensor->device.device_type != TENON_CPU || memcmp(&tensor->dtype, &type, sizeof type) != 0) {
        PyErr_Format(PyExc_TypeError, "input '%s' must hold CPU arrays of %s", name,
                     tn_element_name(type.code, type.bits));
        return false;
    }
    int64_t count = element_count(tensor->shape, tensor->ndim);
    row[TENON_TABLE_START] = *total;
    if (count < 0 || __builtin_add_overflow(*total, count, total)) {
        PyErr_Format(PyExc_ValueError, "input '%s' has too many axes or elements", name);
        return false;
    }
    row[TENON_TABLE_RANK] = tensor->ndim;
    for (int axis = 0; axis < TN_MAX_RANK; axis++)
        row[TENON_TABLE_EXTENTS + axis] = axis < tensor->ndim ? tensor->shape[axis] : 1;
    return true;
}

/* Fills the loans of the data and the table. */
static bool pack(const char *name, tenon_dtype type, const element *elements, int64_t count, py_loan *loans) {
    loans[1].managed = new_tensor(table_type, (int64_t[]){count, TENON_TABLE_COLUMNS}, 2);
    if (!loans[1].managed) return false;
    int64_t *table = loans[1].managed->dl_tensor.data, total = 0;
    for (int64_t i = 0; i < count; i++)
        if (!fill_row(name, &elements[i].tensor, type, table + i * TENON_TABLE_COLUMNS, &total)) return false;
    loans[0].managed = new_tensor(type, &total, 1);
    if (!loans[0].managed) return false;
    char *end = loans[0].managed->dl_tensor.data;
    for (const element *each = elements; each < elements + count; each++)
        if (element_count(each->tensor.shape, each->tensor.ndim))
            end = copy_from_axis(end, start_of(&each->tensor), &each->tensor, 0);
    return true;
}

static bool pack_arrays(py_state *state, const char *name, tenon_dtype type, PyObject *arrays, py_loan *loans) {
    Py_ssize_t count = PyTuple_Size(arrays), borrowed = 0;
    element *elements = PyMem_Calloc((size_t)count + 1, sizeof *elements);
    if (!elements) return PyErr_NoMemory();
    while (borrowed < count && py_borrow(state, PyTuple_GetItem(arrays, borrowed), name, &elements[borrowed].loan,
                                         &elements[borrowed].tensor))
        borrowed++;
    bool packed = borrowed == count && pack(name, type, elements, count, loans);
    while (borrowed) py_give_back(&elements[--borrowed].loan);
    PyMem_Free(elements);
    return packed;
}

static PyObject *arrays_of(py_port port, const char *name, PyObject *value) {
    if (port.parts == 3 && value == Py_None) return PyTuple_New(0);
    if (port.holds_tensor) return PyTuple_Pack(1, value);
    if (PyList_Check(value) || PyTuple_Check(value)) return PySequence_Tuple(value);
    return PyErr_Format(PyExc_TypeError, "input '%s' is a sequence, and must be a list of arrays", name);
}

bool py_pack_port(py_state *state, py_port port, const tenon_tensor_info *info, const char *name, PyObject *value,
                  py_loan *loans, tenon_tensor *tensors) {
    memset(loans, 0, (size_t)port.parts * sizeof *loans);
    PyObject *arrays = arrays_of(port, name, value);
    bool packed = arrays && pack_arrays(state, name, (tenon_dtype){info->code, info->bits, 1}, arrays, loans);
    Py_XDECREF(arrays);
    if (packed && port.parts == 3) {
        packed = (loans[2].managed = new_tensor(flag_type, NULL, 0));
        if (packed) *(bool *)loans[2].managed->dl_tensor.data = value != Py_None;
    }
    for (int i = 0; i < port.parts; i++) {
        if (packed)
            tensors[i] = loans[i].managed->dl_tensor;
        else
            py_give_back(&loans[i]);
    }
    return packed;
}

/* Outputs */

static PyObject *unpack_element(py_state *state, const tenon_tensor *data, const int64_t *row) {
    int64_t start = row[TENON_TABLE_START], count = element_count(row + TENON_TABLE_EXTENTS, row[TENON_TABLE_RANK]);
    if (start < 0 || count < 0 || count > data->shape[0] - start)
        return PyErr_Format(PyExc_ValueError, "an element of an output lies outside its sequence's data");
    tenon_managed_tensor *copy = new_tensor(data->dtype, row + TENON_TABLE_EXTENTS, (int)row[TENON_TABLE_RANK]);
    if (!copy) return NULL;
    size_t size = element_size(data->dtype);
    if (count) memcpy(copy->dl_tensor.data, start_of(data) + (size_t)start * size, (size_t)count * size);
    return py_wrap_tensor(state, copy);
}

PyObject *py_unpack_port(py_state *state, py_port port, tenon_managed_tensor *const *parts) {
    if (port.parts == 3 && !*start_of(&parts[2]->dl_tensor)) return Py_NewRef(Py_None);
    const tenon_tensor *table = &parts[1]->dl_tensor;
    const int64_t *rows = (const int64_t *)start_of(table);
    PyObject *elements = PyTuple_New(table->shape[0]);
    for (int64_t i = 0; elements && i < table->shape[0]; i++)
        py_set_item(&elements, i, unpack_element(state, &parts[0]->dl_tensor, rows + i * TENON_TABLE_COLUMNS));
    if (!elements) return NULL;
    PyObject *value = port.holds_tensor ? PySequence_GetItem(elements, 0) : PySequence_List(elements);
    Py_DECREF(elements);
    return value;
}
