// Indexing and making a tensor without an op, where NumPy does next to nothing. Whatever is
// unusual or wrong is declined, and Python deals with it. tensor.pyi describes these functions.

#include "tensor.h"

#include <structmember.h>

#define MAX_ENTRIES 8
// Integers below this are exact as doubles, and far from overflow.
#define MODEST (1LL << 48)

// What bind_shortcuts was given.
static PyObject *get_slowly, *set_slowly, *read_element, *write_window;
// Where a slice has its start, stop and step. That is quicker than looking them up by name.
static PyMemberDef *slice_members;

static int read_int(PyObject *object, long long *out) {
    int overflow;
    if (!PyLong_CheckExact(object)) return 0;
    *out = PyLong_AsLongAndOverflow(object, &overflow);
    return !overflow && -MODEST < *out && *out < MODEST;
}

// NumPy would call __index__ on any other bound, which for a tensor would wait.
static int has_plain_bounds(PyObject *slice) {
    for (PyMemberDef *member = slice_members; member->name != NULL; member++) {
        PyObject *bound = *(PyObject **)((char *)slice + member->offset);
        if (bound != Py_None && !PyLong_CheckExact(bound)) return 0;
    }
    return 1;
}

static int is_basic_entry(PyObject *entry) {
    if (!PySlice_Check(entry)) return entry == Py_None || entry == Py_Ellipsis || PyLong_CheckExact(entry);
    return has_plain_bounds(entry);
}

static Py_ssize_t length_of(PyObject *key) { return PyTuple_CheckExact(key) ? PyTuple_Size(key) : 1; }

static PyObject *entry_of(PyObject *key, Py_ssize_t i) { return PyTuple_CheckExact(key) ? PyTuple_GetItem(key, i) : key; }

enum { UNUSUAL, ELEMENT, VIEW };

// Says what a key picks from a plain tensor or a window on one. For an ELEMENT it sets `*w` and
// `*writable`, and for a VIEW it sets `*view` to a new layout.
static int pick(PyObject *x, PyObject *key, Window *w, int *writable, PyObject **view) {
    Py_ssize_t length = length_of(key), ints = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        if (!is_basic_entry(entry_of(key, i))) return UNUSUAL;
        ints += PyLong_CheckExact(entry_of(key, i));
    }
    PyObject *layout = number_of(source_of(x)) > 0 ? layout_of(x) : NULL;
    if (layout == NULL || (ints == length && !read_layout(layout, w, writable))) return UNUSUAL;
    if (ints != length || ints != w->rank) {
        if ((*view = PyObject_GetItem(layout, key)) == NULL) PyErr_Clear();
        return *view == NULL ? UNUSUAL : VIEW;
    }
    for (Py_ssize_t i = 0; i < length; i++) {
        long long at, size = w->shape[i];
        if (!read_int(entry_of(key, i), &at) || at < -size || at >= size) return UNUSUAL;
        w->offset += (at < 0 ? at + size : at) * w->strides[i];
    }
    w->rank = 0;
    return ELEMENT;
}

// Returns the number of a plain local tensor whose op would run here at once, or else 0.
static long long local_number(PyObject *x, int ignores_scope) {
    long long number = number_of(x), device;
    if (number <= 0 || DEVICE_OF(number) != 0 || !read_scope(&device)) return 0;
    return ignores_scope || device <= 0 ? number : 0;
}

PyObject *get_item(PyObject *x, PyObject *key) {
    Window w;
    PyObject *layout;
    long long number, mask;
    switch (((Handle *)x)->copies_rows ? UNUSUAL : pick(x, key, &w, NULL, &layout)) {
    case VIEW: {
        PyObject *view = make_window(x, layout);
        Py_DECREF(layout);
        return view;
    }
    case ELEMENT:
        if ((number = local_number(source_of(x), 1)) && (number = goShortcutRead(number, (intptr_t)&w))) {
            return wrap_number(number, NULL);
        }
        PyObject *element = read_window(source_of(x), &w);
        if (element == source_of(x)) Py_CLEAR(element);  // It must be a copy.
        if (element != NULL || PyErr_Occurred()) return element;
        return PyObject_CallFunction(read_element, "OL", source_of(x), w.offset);
    default:
        if ((mask = local_number(key, 0)) && (number = local_number(x, 1)) && (number = goShortcutMask(number, mask))) {
            return wrap_number(number, NULL);
        }
    }
    return PyObject_CallFunctionObjArgs(get_slowly, x, key, NULL);
}

// Whether the value is that very window, as it is at the end of `x[key] += y`.
static int is_window_itself(PyObject *source, Window *w, PyObject *value) {
    Window own;
    size_t bytes = w->rank * sizeof *w->shape;
    return value != source && source_of(value) == source && read_layout(layout_of(value), &own, NULL) &&
           own.offset == w->offset && own.rank == w->rank && !memcmp(own.shape, w->shape, bytes) &&
           !memcmp(own.strides, w->strides, bytes);
}

// Returns whether it stored the value in a window of a plain local tensor, or -1 on an error.
static int write_without_op(PyObject *source, Window *w, PyObject *value) {
    long long whole, target = number_of(source), done = 0;
    if (PyFloat_CheckExact(value) || read_int(value, &whole)) {
        note_write((Handle *)source);
        done = goShortcutFill(target, (intptr_t)w, PyFloat_CheckExact(value) ? PyFloat_AsDouble(value) : (double)whole);
    } else if (local_number(source_of(value), 1)) {
        PyObject *plain = number_of(value) > 0 ? Py_NewRef(value) : window_value(value);
        if (plain == NULL) return PyErr_Occurred() ? -1 : 0;
        note_write((Handle *)source);
        done = goShortcutWrite(target, (intptr_t)w, number_of(plain));
        Py_DECREF(plain);
    }
    if (done) note_write((Handle *)source);
    return done != 0;
}

// Is `write_without_op` for a window of any plain tensor.
static int write_value(PyObject *source, Window *w, PyObject *value) {
    if (is_window_itself(source, w, value)) return 1;
    int done = local_number(source, 1) ? write_without_op(source, w, value) : 0;
    if (done != 0 || (done = store_in_window(source, w, value)) != 0) return done;
    PyObject *result = PyObject_CallFunction(
        write_window, "OLNNO", source, w->offset, tuple_of(w->shape, w->rank), tuple_of(w->strides, w->rank), value);
    done = result == NULL ? -1 : result == Py_True;
    Py_XDECREF(result);
    return done;
}

int set_item(PyObject *x, PyObject *key, PyObject *value) {
    if (value == NULL) {
        PyErr_SetString(PyExc_TypeError, "a tensor's elements cannot be deleted");
        return -1;
    }
    Window w;
    PyObject *layout;
    int writable = 0, picked = pick(x, key, &w, &writable, &layout);
    if (picked == VIEW) {
        if (!read_layout(layout, &w, &writable)) picked = UNUSUAL;
        Py_DECREF(layout);
    }
    int done = picked != UNUSUAL && writable ? write_value(source_of(x), &w, value) : 0;
    if (done != 0) return done < 0 ? -1 : 0;
    PyObject *result = PyObject_CallFunctionObjArgs(set_slowly, x, key, value, NULL);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static PyObject *bind_shortcuts(PyObject *self, PyObject *args) {
    if (!PyArg_ParseTuple(args, "OOOO", &get_slowly, &set_slowly, &read_element, &write_window)) return NULL;
    Py_INCREF(args);  // For good.
    Py_RETURN_NONE;
}

// Reads an int or a tuple of them. It returns how many, or -1.
static Py_ssize_t read_sizes(PyObject *shape, long long *sizes) {
    if (!PyTuple_CheckExact(shape)) return read_int(shape, sizes) ? 1 : -1;
    Py_ssize_t count = PyTuple_Size(shape);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (i == MAX_ENTRIES || !read_int(PyTuple_GetItem(shape, i), &sizes[i])) return -1;
    }
    return count;
}

static PyObject *try_zeros(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    long long sizes[MAX_ENTRIES], dtype, device, count;
    if (!check_count("try_zeros", nargs, 2) || !to_int64(args[1], &dtype)) return NULL;
    if (!read_scope(&device) || device > 0 || (count = read_sizes(args[0], sizes)) < 0) Py_RETURN_NONE;
    long long number = count == 0 ? 0 : goShortcutZeros(dtype, (intptr_t)sizes, count);
    return number > 0 ? wrap_number(number, NULL) : Py_NewRef(Py_None);
}

static PyObject *try_copy(PyObject *self, PyObject *x) {
    Window w;
    long long number = source_of(x) == x ? 0 : local_number(source_of(x), 1);
    if (!number || !read_layout(layout_of(x), &w, NULL) || !(number = goShortcutRead(number, (intptr_t)&w))) Py_RETURN_NONE;
    PyObject *copy = wrap_number(number, NULL);
    if (copy != NULL) ((Handle *)copy)->zero_d = 1;
    return copy;
}

static PyMethodDef functions[] = {
    FUNCTION(try_copy, METH_O),
    FUNCTION(bind_shortcuts, METH_VARARGS),
    FUNCTION(try_zeros, METH_FASTCALL),
    {NULL, NULL, 0, NULL},
};

int add_shortcuts(PyObject *module) {
    if (!(slice_members = PyType_GetSlot(&PySlice_Type, Py_tp_members))) return -1;
    return PyModule_AddFunctions(module, functions);
}
