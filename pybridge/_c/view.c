// Making windows, and the cached values of views. See python/tensorwire/_views, and tensor.pyi.

#include "tensor.h"

#include <stdint.h>
#include <stdlib.h>

// The start of every NumPy array. Compiled extensions read these fields directly, so NumPy keeps them.
typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    intptr_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} Array;

#define WRITEABLE 0x400

// What bind_views was given, and the address that every layout's offset counts from.
static PyObject *window_type, *dense_layout;
static char *origin;
static PyObject *layout_type, *value_name;
// What bind_orders was given.
static PyObject *order_result;

static int is_window(PyObject *object) { return (PyObject *)Py_TYPE(object) == window_type; }

PyObject *source_of(PyObject *object) { return is_window(object) ? ((Handle *)object)->source : object; }

PyObject *layout_of(PyObject *object) {
    Handle *x = (Handle *)object;
    if (!is_window(object) && number_of(object) <= 0) return NULL;
    if (x->layout != NULL) return x->layout;
    PyObject *shape = known_shape(x, NULL), *layout = NULL;
    if (shape != NULL && shape != Py_None && PyTuple_Size(shape) > 0) {
        layout = PyObject_CallFunctionObjArgs(dense_layout, shape, NULL);
    }
    Py_XDECREF(shape);
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();  // Python raises it again.
    PyErr_Clear();
    if (x->layout != NULL) Py_XDECREF(layout);  // Another thread was quicker.
    else x->layout = layout;
    return x->layout;
}

int read_layout(PyObject *layout, Window *w, int *writable) {
    Array *array = (Array *)layout;
    if ((PyObject *)Py_TYPE(layout) != layout_type || array->rank > MAX_WINDOW_RANK) return 0;
    w->offset = array->data - origin, w->rank = array->rank;
    for (int i = 0; i < array->rank; i++) w->shape[i] = array->shape[i], w->strides[i] = array->strides[i];
    if (writable != NULL) *writable = array->flags & WRITEABLE;
    return 1;
}

PyObject *make_window(PyObject *x, PyObject *layout) {
    Handle *window = (Handle *)PyType_GenericAlloc((PyTypeObject *)window_type, 0);
    if (window == NULL) return NULL;
    window->source = Py_NewRef(source_of(x));
    window->layout = Py_NewRef(layout);
    return (PyObject *)window;
}

static int is_set(PyObject *field) { return field != NULL && field != Py_None; }

int is_turned(PyObject *object) {
    Handle *x = (Handle *)object;
    if (!is_set(x->source)) return is_set(x->order);
    if (!is_window(object) || is_turned(x->source)) return 1;
    Array *layout = (Array *)x->layout;
    long long previous = INT64_MAX;
    for (int i = 0; i < layout->rank; i++) {
        long long stride = llabs(layout->strides[i]);
        if (layout->shape[i] < 2 || stride == 0) continue;
        if (stride > previous) return 1;
        previous = stride;
    }
    return 0;
}

PyObject *note_order(PyObject *result, PyObject *const *call, Py_ssize_t count) {
    Py_ssize_t first = 1;
    while (first < count && !is_turned(call[first])) first++;
    if (first == count || result == NULL) return result;
    PyObject *all = PyTuple_New(count), *noted = NULL;
    for (Py_ssize_t i = 0; all != NULL && i < count; i++) PyTuple_SetItem(all, i, Py_NewRef(call[i]));
    if (all != NULL) noted = PyObject_CallFunctionObjArgs(order_result, result, all, NULL);
    Py_XDECREF(all);
    if (noted == NULL) Py_CLEAR(result);
    Py_XDECREF(noted);
    return result;
}

void drop_cached(Handle *view) {
    if (view->link == NULL) return;
    if ((*view->link = view->next) != NULL) view->next->link = view->link;
    PyObject *value = view->cached, *by = view->cached_by;
    view->link = NULL, view->next = NULL, view->cached = view->cached_by = NULL;
    Py_DECREF(value);
    Py_XDECREF(by);
}

void note_write(Handle *x) {
    x->version++;
    while (x->readers != NULL) drop_cached(x->readers);
}

// The view keeps its root alive, and so the list's head outlives it.
static void cache(Handle *view, Handle *root, long long version, PyObject *value, PyObject *by) {
    drop_cached(view);
    if (root->version != version || view->link != NULL) return;
    view->cached = Py_NewRef(value), view->cached_by = Py_XNewRef(by);
    if ((view->next = root->readers) != NULL) view->next->link = &view->next;
    *(view->link = &root->readers) = view;
}

PyObject *window_value(PyObject *object) {
    if (!is_window(object)) return NULL;
    Handle *view = (Handle *)object, *source = (Handle *)view->source;
    long long number = number_of(view->source);
    if (number <= 0) return NULL;
    if (view->cached != NULL && number_of(view->cached) > 0) return Py_NewRef(view->cached);
    Window w;
    long long version = source->version;
    PyObject *value = NULL;
    if (read_layout(view->layout, &w, NULL)) {
        number = DEVICE_OF(number) == 0 ? goShortcutRead(number, (intptr_t)&w) : 0;
        value = number ? wrap_number(number, NULL) : read_window(view->source, &w);
    }
    if (value == NULL) return PyErr_Occurred() ? NULL : PyObject_CallMethodObjArgs(object, value_name, NULL);
    if (value != view->source && source->borrowed == NULL) cache(view, source, version, value, NULL);
    return value;
}

static PyObject *window(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    return check_count("window", nargs, 2) ? make_window(args[0], args[1]) : NULL;
}

static PyObject *quick_layout(PyObject *self, PyObject *x) {
    PyObject *layout = number_of(source_of(x)) > 0 ? layout_of(x) : NULL;
    return Py_NewRef(layout == NULL ? Py_None : layout);
}

static PyObject *dtype_code(PyObject *self, PyObject *x) { return PyLong_FromLong(DTYPE_OF(number_of(source_of(x)))); }

static PyObject *offset_of(PyObject *self, PyObject *layout) {
    if ((PyObject *)Py_TYPE(layout) != layout_type) return PyErr_Format(PyExc_TypeError, "a layout is an array");
    return PyLong_FromLongLong(((Array *)layout)->data - origin);
}

static PyObject *cache_value(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    long long version;
    if (!check_count("cache_value", nargs, 5) || !to_int64(args[2], &version)) return NULL;
    cache((Handle *)args[0], (Handle *)args[1], version, args[3], args[4] == Py_None ? NULL : args[4]);
    return Py_NewRef(Py_None);
}

static PyObject *written(PyObject *self, PyObject *x) {
    note_write((Handle *)x);
    return Py_NewRef(Py_None);
}

static PyObject *any_turned(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    for (Py_ssize_t i = 0; i < nargs; i++) {
        if (is_tensor(args[i]) && is_turned(args[i])) Py_RETURN_TRUE;
    }
    Py_RETURN_FALSE;
}

static PyObject *bind_orders(PyObject *self, PyObject *note) {
    order_result = Py_NewRef(note);  // For good.
    Py_RETURN_NONE;
}

static PyObject *bind_views(PyObject *self, PyObject *args) {
    PyObject *first;
    if (!PyArg_ParseTuple(args, "OOO", &window_type, &dense_layout, &first)) return NULL;
    layout_type = (PyObject *)Py_TYPE(first), origin = ((Array *)first)->data;
    Py_INCREF(args);  // For good.
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    FUNCTION(window, METH_FASTCALL),
    FUNCTION(quick_layout, METH_O),
    FUNCTION(dtype_code, METH_O),
    FUNCTION(offset_of, METH_O),
    FUNCTION(cache_value, METH_FASTCALL),
    FUNCTION(written, METH_O),
    FUNCTION(any_turned, METH_FASTCALL),
    FUNCTION(bind_orders, METH_O),
    FUNCTION(bind_views, METH_VARARGS),
    {NULL, NULL, 0, NULL},
};

int add_views(PyObject *module) {
    if (!(value_name = PyUnicode_InternFromString("_value"))) return -1;
    return PyModule_AddFunctions(module, functions);
}
