// Checks at each call of a traced function that what it reaches is as it was.
// python/tensorwire/_function/checks.py writes the steps, and describes them.

#include "tensor.h"

#include <stdint.h>

enum { CONSTANT, ROOT, AGAIN, ITEM, INDEX, ATTRIBUTE, REFERENT };
enum { ANY, IS, IS_REFERENT, IS_STEP, EQUALS, TYPE, LENGTH, ITEMS, BYTES, VERSION, TENSOR };

typedef struct {
    int32_t fetch, source, test, collect;
} Step;

// Returns a new reference, or NULL if there is no such thing.
static PyObject *fetch(int how, PyObject *source, PyObject *operand) {
    switch (how) {
    case CONSTANT:
        return Py_NewRef(operand);
    case AGAIN:
        return Py_NewRef(source);
    case ITEM:
        if (PyDict_Check(source)) return Py_XNewRef(PyDict_GetItemWithError(source, operand));
        return PyObject_GetItem(source, operand);
    case ROOT:
    case INDEX: {
        Py_ssize_t i = PyLong_AsSsize_t(operand);
        if (PyList_Check(source)) return Py_XNewRef(PyList_GetItem(source, i));
        return PyTuple_Check(source) ? Py_XNewRef(PyTuple_GetItem(source, i)) : PySequence_GetItem(source, i);
    }
    case ATTRIBUTE:
        return PyObject_GenericGetAttr(source, operand);
    default:
        return PyObject_CallNoArgs(source);
    }
}

static Py_ssize_t length(PyObject *x) {
    return PyList_Check(x) ? PyList_Size(x) : PyTuple_Check(x) ? PyTuple_Size(x) : PyObject_Size(x);
}

static int has_items(PyObject *x, PyObject *items) {
    Py_ssize_t count = PyTuple_Size(items), i = 0, position = 0;
    PyObject *item;
    if (PyDict_CheckExact(x)) {
        if (PyDict_Size(x) != count) return 0;
        while (PyDict_Next(x, &position, &item, NULL)) {
            if (item != PyTuple_GetItem(items, i++)) return 0;
        }
        return 1;
    }
    PyObject *iterator = PyObject_GetIter(x);
    int same = iterator != NULL;
    while (same && (item = PyIter_Next(iterator)) != NULL) {
        same = i < count && item == PyTuple_GetItem(items, i++);
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    return same && i == count;
}

static int has_bytes(PyObject *x, PyObject *bytes) {
    Py_buffer view;
    if (PyObject_GetBuffer(x, &view, PyBUF_STRIDES) < 0) return 0;
    int same = view.len == PyBytes_Size(bytes);
    if (same && PyBuffer_IsContiguous(&view, 'C')) {
        same = memcmp(view.buf, PyBytes_AsString(bytes), view.len) == 0;
    } else if (same) {
        PyObject *dense = PyObject_CallMethod(x, "tobytes", NULL);
        same = dense != NULL && PyObject_RichCompareBool(dense, bytes, Py_EQ) == 1;
        Py_XDECREF(dense);
    }
    PyBuffer_Release(&view);
    return same;
}

// `like` holds the bits of a number that give dtype and device, a shape, and `_zero_d`.
static int is_like(PyObject *x, PyObject *like) {
    long long number = number_of(x);
    if (number <= 0 || (DEVICE_OF(number) << 5 | DTYPE_OF(number)) != PyLong_AsLong(PyTuple_GetItem(like, 0))) return 0;
    PyObject *shape = known_shape((Handle *)x, NULL), *wanted = PyTuple_GetItem(like, 1);
    int same = shape != NULL && PyObject_RichCompareBool(shape, wanted, Py_EQ) == 1;
    Py_XDECREF(shape);
    return same && (PyTuple_Size(wanted) || ((Handle *)x)->zero_d == (PyTuple_GetItem(like, 2) == Py_True));
}

static int passes(int test, PyObject *x, PyObject *expected, PyObject **earlier) {
    switch (test) {
    case ANY:
        return 1;
    case IS:
        return x == expected;
    case IS_REFERENT: {
        PyObject *referent = PyObject_CallNoArgs(expected);
        Py_XDECREF(referent);
        return x == referent && x != Py_None;
    }
    case IS_STEP:
        return x == earlier[PyLong_AsSsize_t(expected)];
    case EQUALS:
        return PyObject_RichCompareBool(x, expected, Py_EQ) == 1;
    case TYPE:
        return (PyObject *)Py_TYPE(x) == expected;
    case LENGTH:
        return length(x) == PyLong_AsSsize_t(expected);
    case ITEMS:
        return has_items(x, expected);
    case BYTES:
        return has_bytes(x, expected);
    case VERSION:
        return number_of(x) > 0 && ((Handle *)x)->version == PyLong_AsLong(expected);
    default:
        return is_like(x, expected);
    }
}

// Clears an error that only says that something is not as it was. Others, such as Ctrl-C, stay.
static int forgive(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return !PyErr_Occurred();
}

static PyObject *run_checks(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    if (!check_count("run_checks", nargs, 2)) return NULL;
    PyObject *code = PyTuple_GetItem(args[0], 0), *operands = PyTuple_GetItem(args[0], 1);
    const Step *steps = code == NULL || operands == NULL ? NULL : (const Step *)PyBytes_AsString(code);
    if (steps == NULL) return NULL;
    Py_ssize_t count = PyBytes_Size(code) / sizeof(Step), done = 0;
    PyObject *few[64], **values = count <= 64 ? few : PyMem_Malloc(count * sizeof *values);
    if (values == NULL) return PyErr_NoMemory();
    PyObject *found = PyList_New(0);
    int same = found != NULL;
    while (same && done < count) {
        Step step = steps[done];
        PyObject *source = step.fetch > ROOT ? values[step.source] : args[1];
        PyObject *x = fetch(step.fetch, source, PyTuple_GetItem(operands, 2 * done));
        if (x == NULL && !forgive()) break;
        if (x == NULL) x = Py_NewRef(PyTuple_GetItem(args[0], 2));
        values[done] = x;
        same = passes(step.test, x, PyTuple_GetItem(operands, 2 * done + 1), values);
        if (same && step.collect) same = PyList_Append(found, x) == 0;
        done++;
    }
    while (done > 0) Py_DECREF(values[--done]);
    if (values != few) PyMem_Free(values);
    if (same && !PyErr_Occurred()) return found;
    int failed = found == NULL || !forgive();
    Py_XDECREF(found);
    return failed ? NULL : Py_NewRef(Py_None);
}

static PyObject *list_numbers(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    if (!check_count("list_numbers", nargs, 2)) return NULL;
    Py_ssize_t count = PyList_Size(args[0]);
    PyObject *numbers = count < 0 ? NULL : PyList_New(count);
    for (Py_ssize_t i = 0; numbers != NULL && i < count; i++) {
        PyObject *x = PyList_GetItem(args[0], i);
        if (PyLong_CheckExact(x)) x = PyList_GetItem(args[1], PyLong_AsSsize_t(x));
        if (x != NULL && number_of(x) > 0) {
            PyList_SetItem(numbers, i, Py_NewRef(((Handle *)x)->number));
        } else {
            if (!PyErr_Occurred()) PyErr_SetString(PyExc_TypeError, "list_numbers() takes plain tensors");
            Py_CLEAR(numbers);
        }
    }
    return numbers;
}

static PyMethodDef functions[] = {
    FUNCTION(run_checks, METH_FASTCALL),
    FUNCTION(list_numbers, METH_FASTCALL),
    {NULL, NULL, 0, NULL},
};

int add_checks(PyObject *module) { return PyModule_AddFunctions(module, functions); }
