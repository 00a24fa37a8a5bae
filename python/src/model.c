/* tenon.Model: a loaded model, called like a function. */
#include "python/src/core.h"

typedef struct {
    PyObject ob_base;
    py_state *state;
    tenon_model *model;
    const tenon_model_info *info;
    PyObject *input_names; /* a tuple of interned strings, one for each port */
    py_port *ports;        /* the inputs' and then the outputs' */
    int input_ports, output_ports;
} model_object;

static int find_ports(const tenon_tensor_info *tensors, int count, py_port *ports) {
    int found = 0;
    for (int i = 0; i < count; i += ports[found++].parts) ports[found] = py_find_port(tensors + i, count - i);
    return found;
}

static PyObject *port_names(const tenon_tensor_info *tensor, const py_port *ports, int count) {
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; tensor += ports[i++].parts) {
        PyObject *name = py_text_of_length(tensor->name, ports[i].name_length);
        if (name) PyUnicode_InternInPlace(&name);
        py_set_item(&names, i, name);
    }
    return names;
}

PyObject *py_wrap_model(py_state *state, tenon_model *model) {
    const tenon_model_info *info = tenon_info(model);
    py_port *ports = PyMem_Calloc((size_t)info->input_count + info->output_count + 1, sizeof *ports);
    int inputs = ports ? find_ports(info->inputs, info->input_count, ports) : 0;
    PyObject *names = ports ? port_names(info->inputs, ports, inputs) : PyErr_NoMemory();
    model_object *self = names ? PyObject_New(model_object, state->model_type) : NULL;
    if (!self) {
        Py_XDECREF(names);
        PyMem_Free(ports);
        tenon_free(model);
        return NULL;
    }
    int outputs = find_ports(info->outputs, info->output_count, ports + inputs);
    *self = (model_object){self->ob_base, state, model, info, names, ports, inputs, outputs};
    return (PyObject *)self;
}

static void dealloc(PyObject *object) {
    model_object *self = (model_object *)object;
    tenon_free(self->model);
    Py_DECREF(self->input_names);
    PyMem_Free(self->ports);
    py_free_instance(object);
}

static bool check_names(const model_object *self, Py_ssize_t positional, PyObject *keywords) {
    PyObject *name, *value;
    for (Py_ssize_t cursor = 0; PyDict_Next(keywords, &cursor, &name, &value);) {
        Py_ssize_t position = PySequence_Index(self->input_names, name);
        if (position >= positional) continue;
        PyErr_Clear();
        if (position < 0)
            PyErr_Format(PyExc_TypeError, "the model has no input %R; it has %R", name, self->input_names);
        else
            PyErr_Format(PyExc_TypeError, "input %R is given both by position and by name", name);
        return false;
    }
    return true;
}

/* Returns how many it borrowed, which is all of them unless it raised an error. */
static int borrow_inputs(const model_object *self, PyObject *args, PyObject *keywords, py_loan *loans,
                         tenon_tensor *inputs) {
    Py_ssize_t positional = PyTuple_Size(args);
    for (int i = 0, first = 0; i < self->input_ports; first += self->ports[i++].parts) {
        const tenon_tensor_info *info = &self->info->inputs[first];
        PyObject *name = PyTuple_GetItem(self->input_names, i);
        PyObject *value = i < positional ? PyTuple_GetItem(args, i) : keywords ? PyDict_GetItem(keywords, name) : NULL;
        if (!value && self->ports[i].parts == 3) value = Py_None;
        if (!value) PyErr_Format(PyExc_TypeError, "input %R is missing", name);
        const char *text = value && self->ports[i].parts > 1 ? PyUnicode_AsUTF8AndSize(name, NULL) : info->name;
        if (!value || !text) return first;
        if (self->ports[i].parts == 1
                ? !py_borrow(self->state, value, text, &loans[first], &inputs[first])
                : !py_pack_port(self->state, self->ports[i], info, text, value, &loans[first], &inputs[first]))
            return first;
    }
    return self->info->input_count;
}

/* Takes ownership of the port's tensors, and only releases them unless the value is `wanted`. */
static PyObject *wrap_output(const model_object *self, py_port port, tenon_managed_tensor **parts, bool wanted) {
    if (wanted && port.parts == 1) return py_wrap_tensor(self->state, parts[0]);
    PyObject *value = wanted ? py_unpack_port(self->state, port, parts) : NULL;
    for (int i = 0; i < port.parts; i++) parts[i]->deleter(parts[i]);
    return value;
}

static PyObject *wrap_outputs(const model_object *self, tenon_managed_tensor **outputs) {
    const py_port *ports = self->ports + self->input_ports;
    if (self->output_ports == 1) return wrap_output(self, ports[0], outputs, true);
    PyObject *tuple = PyTuple_New(self->output_ports);
    for (int i = 0; i < self->output_ports; outputs += ports[i++].parts) {
        PyObject *value = wrap_output(self, ports[i], outputs, tuple);
        if (tuple) py_set_item(&tuple, i, value);
    }
    return tuple;
}

static PyObject *run(const model_object *self, const tenon_tensor *inputs, tenon_managed_tensor **outputs) {
    PyThreadState *thread = PyEval_SaveThread();
    tenon_status status = tenon_run(self->model, inputs, self->info->input_count, outputs, self->info->output_count);
    PyEval_RestoreThread(thread);
    return status == TENON_OK ? wrap_outputs(self, outputs) : py_raise_runtime_error(status);
}

static PyObject *call(PyObject *object, PyObject *args, PyObject *keywords) {
    const model_object *self = (model_object *)object;
    int count = self->info->input_count;
    if (PyTuple_Size(args) > self->input_ports)
        return PyErr_Format(PyExc_TypeError, "got %zd inputs, but the model has only %R", PyTuple_Size(args),
                            self->input_names);
    if (keywords && !check_names(self, PyTuple_Size(args), keywords)) return NULL;

    py_loan *loans = PyMem_Malloc(count * (sizeof(py_loan) + sizeof(tenon_tensor)) +
                                  self->info->output_count * sizeof(tenon_managed_tensor *));
    if (!loans) return PyErr_NoMemory();
    tenon_tensor *inputs = (tenon_tensor *)(loans + count);
    int borrowed = borrow_inputs(self, args, keywords, loans, inputs);
    PyObject *result = borrowed == count ? run(self, inputs, (tenon_managed_tensor **)(inputs + count)) : NULL;
    for (int i = 0; i < borrowed; i++) py_give_back(&loans[i]);
    PyMem_Free(loans);
    return result;
}

static PyObject *export_library(PyObject *object, PyObject *argument) {
    const model_object *self = (model_object *)object;
    PyObject *path;
    if (!PyUnicode_FSConverter(argument, &path)) return NULL;
    const char *chars = PyBytes_AsString(path);
    PyThreadState *thread = PyEval_SaveThread();
    tenon_compiler_status status = tenon_export_library(self->model, chars);
    PyEval_RestoreThread(thread);
    Py_DECREF(path);
    if (status != TENON_COMPILER_OK) return py_raise_compiler_error(self->state, status, self->state->export_error);
    return Py_NewRef(Py_None);
}

PyStructSequence_Desc py_tensor_info_description = {
    "tenon.TensorInfo",
    "An input or output of a model.",
    (PyStructSequence_Field[]){
        {"name", NULL},
        {"dtype", "The element type's name, such as 'float32'."},
        {"shape", "For each axis an int, or a str if the extent is symbolic."},
        {0},
    },
    3,
};

static PyObject *describe_tensor(py_state *state, const tenon_tensor_info *tensor) {
    const char *element = py_element_name(tensor->code, tensor->bits);
    PyObject *shape = element ? PyTuple_New(tensor->rank) : NULL;
    for (int axis = 0; shape && axis < tensor->rank; axis++) {
        const tenon_extent_info *extent = &tensor->shape[axis];
        py_set_item(&shape, axis, extent->value >= 0 ? PyLong_FromLongLong(extent->value) : py_text(extent->text));
    }
    if (!shape) return NULL;
    return PyObject_CallFunction((PyObject *)state->tensor_info_type, "((NsN))", py_text(tensor->name), element, shape);
}

static PyObject *describe_tensors(py_state *state, const tenon_tensor_info *tensors, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) py_set_item(&tuple, i, describe_tensor(state, &tensors[i]));
    return tuple;
}

static PyObject *get_inputs(PyObject *object, void *Py_UNUSED(closure)) {
    const model_object *self = (model_object *)object;
    return describe_tensors(self->state, self->info->inputs, self->info->input_count);
}

static PyObject *get_outputs(PyObject *object, void *Py_UNUSED(closure)) {
    const model_object *self = (model_object *)object;
    return describe_tensors(self->state, self->info->outputs, self->info->output_count);
}

static PyObject *get_signature(PyObject *object, void *Py_UNUSED(closure)) {
    const model_object *self = (model_object *)object;
    char *chars;
    if (tenon_signature(self->model, &chars) != TENON_COMPILER_OK) return PyErr_NoMemory();
    PyObject *signature = py_text(chars);
    free(chars);
    return signature;
}

static PyObject *get_target(PyObject *self, void *Py_UNUSED(closure)) {
    return py_text(((model_object *)self)->info->target);
}

static PyObject *get_threads(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(tenon_threads(((model_object *)self)->model));
}

static int set_threads(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    int threads = 0;
    if (value && !PyArg_Parse(value, "i", &threads)) return -1;
    tenon_status status = tenon_set_threads(((model_object *)self)->model, threads);
    if (status == TENON_OK) return 0;
    py_raise_runtime_error(status);
    return -1;
}

static PyObject *repr(PyObject *self) {
    PyObject *signature = get_signature(self, NULL);
    PyObject *text = signature ? PyUnicode_FromFormat("<tenon.Model %U>", signature) : NULL;
    Py_XDECREF(signature);
    return text;
}

static PyMethodDef methods[] = {
    {"export_library", export_library, METH_O,
     "export_library($self, path, /)\n--\n\nWrites the model as a shared library (.so), whole or not at all."},
    {0},
};

static PyGetSetDef properties[] = {
    {"inputs", get_inputs, NULL, "A TensorInfo for each input, in order.", NULL},
    {"outputs", get_outputs, NULL, "A TensorInfo for each output, in order.", NULL},
    {"signature", get_signature, NULL, "The inputs and outputs, as one line of text.", NULL},
    {"target", get_target, NULL, "What the model was compiled for.", NULL},
    {"threads", get_threads, set_threads, "How many threads a call may use. Setting 0 restores the default.", NULL},
    {0},
};

PyType_Spec py_model_spec = {
    .name = "tenon.Model",
    .basicsize = sizeof(model_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
    .slots =
        (PyType_Slot[]){
            {Py_tp_doc, "A compiled model. Call it with arrays, by position or name, for one Tensor or a tuple."},
            {Py_tp_dealloc, dealloc},
            {Py_tp_call, call},
            {Py_tp_repr, repr},
            {Py_tp_methods, methods},
            {Py_tp_getset, properties},
            {0},
        },
};
