// The `with` blocks that Ctrl-C cannot leave in force. Python runs signal handlers between its own
// instructions only, so here none comes between a setting and the block that undoes it.
// tensor.pyi describes the classes.

#include "module.h"

// Every Python from 3.11 on exports these, though the limited API's headers leave them out.
extern PyObject *PyContextVar_Set(PyObject *, PyObject *);
extern int PyContextVar_Reset(PyObject *, PyObject *);

#define MAX_VARIABLES 4

typedef struct {
    PyObject_HEAD
    int count;
    PyObject *variables[MAX_VARIABLES], *tokens[MAX_VARIABLES];
} Setting;

static void forget_last(Setting *self) {
    self->count--;
    Py_DECREF(self->variables[self->count]);
    Py_DECREF(self->tokens[self->count]);
}

static PyObject *setting_enter(Setting *self, PyObject *unused) {
    if (self->count > 0) return PyErr_Format(PyExc_RuntimeError, "this block has been entered already");
    PyObject *chosen = PyObject_CallMethod((PyObject *)self, "choose", NULL), *result = NULL, *values, *variable, *value;
    if (chosen == NULL || !PyArg_ParseTuple(chosen, "O!O", &PyDict_Type, &values, &result)) {
        Py_XDECREF(chosen);
        return NULL;
    }
    for (Py_ssize_t at = 0; result != NULL && PyDict_Next(values, &at, &variable, &value);) {
        PyObject *token = self->count < MAX_VARIABLES ? PyContextVar_Set(variable, value) : PyErr_NoMemory();
        if (token == NULL) result = NULL;
        else self->variables[self->count] = Py_NewRef(variable), self->tokens[self->count++] = token;
    }
    Py_XINCREF(result);
    Py_DECREF(chosen);
    return result;
}

static PyObject *setting_exit(Setting *self, PyObject *const *args, Py_ssize_t nargs) {
    for (; self->count > 0; forget_last(self)) {
        if (PyContextVar_Reset(self->variables[self->count - 1], self->tokens[self->count - 1]) < 0) return NULL;
    }
    Py_RETURN_NONE;
}

static void setting_dealloc(Setting *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    while (self->count > 0) forget_last(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyMethodDef setting_methods[] = {
    {"__enter__", (PyCFunction)setting_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))setting_exit, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Spec setting_spec = {
    "tensorwire._bridge.Setting", sizeof(Setting), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    (PyType_Slot[]){{Py_tp_dealloc, setting_dealloc}, {Py_tp_methods, setting_methods}, {0, NULL}},
};

// Passes on a result. If that is an error, which may be Ctrl-C at any point, it undoes the block.
static PyObject *abandon_if_failed(PyObject *self, PyObject *result) {
    if (result != NULL) return result;
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    Py_XDECREF(PyObject_CallMethod(self, "_abandon", NULL));
    PyErr_Restore(kind, error, traceback);
    return NULL;
}

static PyObject *guarded_enter(PyObject *self, PyObject *unused) {
    return abandon_if_failed(self, PyObject_CallMethod(self, "_enter", NULL));
}

static PyObject *guarded_exit(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    PyObject *failed = nargs > 0 && args[0] != Py_None ? Py_True : Py_False;
    return abandon_if_failed(self, PyObject_CallMethod(self, "_exit", "O", failed));
}

static PyMethodDef guarded_methods[] = {
    {"__enter__", guarded_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))guarded_exit, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Spec guarded_spec = {
    "tensorwire._bridge.Guarded", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    (PyType_Slot[]){{Py_tp_methods, guarded_methods}, {0, NULL}},
};

static int add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    int result = type == NULL ? -1 : PyModule_AddType(module, (PyTypeObject *)type);
    Py_XDECREF(type);
    return result;
}

int add_settings(PyObject *module) {
    return add_type(module, &setting_spec) < 0 ? -1 : add_type(module, &guarded_spec);
}
