// Indexing, reshaping, transposing and making a local tensor without an op, where NumPy does next
// to nothing. Whatever is unusual or wrong is declined, and the op deals with it.
// tensor.pyi describes these functions.

#include "tensor.h"

#define MAX_ENTRIES 8
// Integers below this are exact as doubles, and far from overflow.
#define MODEST (1LL << 48)

// As in pybridge/shortcut.go.
typedef struct {
    long long length, no_begin, no_end, ellipsis, new_axis, shrink;
    long long begin[MAX_ENTRIES], end[MAX_ENTRIES], step[MAX_ENTRIES];
} Key;

// What bind_shortcuts was given.
static PyObject *get_slowly, *set_slowly, *reverse_slowly, *transpose_slowly;
static PyObject *start_name, *stop_name, *step_name;

static int read_int(PyObject *object, long long *out) {
    int overflow;
    if (!PyLong_CheckExact(object)) return 0;
    *out = PyLong_AsLongAndOverflow(object, &overflow);
    return !overflow && -MODEST < *out && *out < MODEST;
}

// Unlike PySlice_Unpack, this calls no __index__, which for a tensor would wait.
static int read_bound(PyObject *slice, PyObject *name, long long *out, long long *absent, long long bit) {
    PyObject *bound = PyObject_GetAttr(slice, name);  // A slice has all three.
    int usual = bound == Py_None || read_int(bound, out);
    if (bound == Py_None) *absent |= bit;
    Py_DECREF(bound);
    return usual;
}

static int read_entry(Key *k, PyObject *entry) {
    long long i = k->length++, bit = 1LL << i;
    if (PySlice_Check(entry)) {
        long long unused = 0;
        k->step[i] = 1;
        return read_bound(entry, start_name, &k->begin[i], &k->no_begin, bit) &&
               read_bound(entry, stop_name, &k->end[i], &k->no_end, bit) &&
               read_bound(entry, step_name, &k->step[i], &unused, bit);
    }
    if (entry == Py_None) return k->new_axis |= bit;
    if (entry == Py_Ellipsis) return k->ellipsis |= bit;
    k->shrink |= bit;
    return read_int(entry, &k->begin[i]);
}

static int read_key(Key *k, PyObject *key) {
    k->length = k->no_begin = k->no_end = k->ellipsis = k->new_axis = k->shrink = 0;
    if (!PyTuple_CheckExact(key)) return read_entry(k, key);
    Py_ssize_t count = PyTuple_Size(key);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (i == MAX_ENTRIES || !read_entry(k, PyTuple_GetItem(key, i))) return 0;
    }
    return 1;
}

// Returns the number of a plain local tensor whose op would run here at once, or else 0.
static long long local_number(PyObject *x, int ignores_scope) {
    long long number = number_of(x), device;
    if (number <= 0 || DEVICE_OF(number) != 0 || !read_scope(&device)) return 0;
    return ignores_scope || device <= 0 ? number : 0;
}

static PyObject *wrap_or_none(long long number) {
    return number > 0 ? wrap_number(number, NULL) : Py_NewRef(Py_None);
}

PyObject *get_item(PyObject *x, PyObject *key) {
    Key k;
    long long number = local_number(x, 1);
    if (number && read_key(&k, key) && (number = pybridge_ShortcutRead(number, (intptr_t)&k))) {
        return wrap_number(number, NULL);
    }
    long long mask = number_of(key) > 0 ? local_number(key, 0) : 0;
    if (mask && (number = local_number(x, 1)) && (number = pybridge_ShortcutMask(number, mask))) {
        return wrap_number(number, NULL);
    }
    return PyObject_CallFunctionObjArgs(get_slowly, x, key, NULL);
}

static int write_value(long long x, Key *k, PyObject *value) {
    long long other;
    if (PyFloat_CheckExact(value)) return pybridge_ShortcutFill(x, (intptr_t)k, PyFloat_AsDouble(value));
    if (read_int(value, &other)) return pybridge_ShortcutFill(x, (intptr_t)k, (double)other);
    return (other = number_of(value)) > 0 && pybridge_ShortcutWrite(x, (intptr_t)k, other);
}

int set_item(PyObject *x, PyObject *key, PyObject *value) {
    if (value == NULL) {
        PyErr_SetString(PyExc_TypeError, "a tensor's elements cannot be deleted");
        return -1;
    }
    Key k;
    long long number = local_number(x, 1);
    if (number && read_key(&k, key) && write_value(number, &k, value)) return 0;
    PyObject *result = PyObject_CallFunctionObjArgs(set_slowly, x, key, value, NULL);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static PyObject *bind_shortcuts(PyObject *self, PyObject *args) {
    if (!PyArg_ParseTuple(args, "OOOO", &get_slowly, &set_slowly, &reverse_slowly, &transpose_slowly)) return NULL;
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

static PyObject *try_reshape(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    if (!check_count("try_reshape", nargs, 2)) return NULL;
    long long sizes[MAX_ENTRIES], x = local_number(args[0], 0), count;
    if (!x || (count = read_sizes(args[1], sizes)) < 0) Py_RETURN_NONE;
    return wrap_or_none(pybridge_ShortcutReshape(x, (intptr_t)sizes, count));
}

static PyObject *try_zeros(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    long long sizes[MAX_ENTRIES], dtype, device, count;
    if (!check_count("try_zeros", nargs, 2) || !to_int64(args[1], &dtype)) return NULL;
    if (!read_scope(&device) || device > 0 || (count = read_sizes(args[0], sizes)) < 0) Py_RETURN_NONE;
    return wrap_or_none(pybridge_ShortcutZeros(dtype, (intptr_t)sizes, count));
}

static PyObject *transposed(PyObject *x, long long rank, PyObject *slowly) {
    long long number = local_number(x, 0);
    if (number && (number = pybridge_ShortcutReverseAxes(number, rank))) return wrap_number(number, NULL);
    return PyObject_CallFunctionObjArgs(slowly, x, NULL);
}

static PyObject *reverse_axes(PyObject *self, PyObject *x) { return transposed(x, -1, reverse_slowly); }

static PyObject *transpose_matrix(PyObject *self, PyObject *x) { return transposed(x, 2, transpose_slowly); }

static PyMethodDef functions[] = {
    FUNCTION(bind_shortcuts, METH_VARARGS),
    FUNCTION(try_reshape, METH_FASTCALL),
    FUNCTION(try_zeros, METH_FASTCALL),
    FUNCTION(reverse_axes, METH_O),
    FUNCTION(transpose_matrix, METH_O),
    {NULL, NULL, 0, NULL},
};

int add_shortcuts(PyObject *module) {
    if (!(start_name = PyUnicode_InternFromString("start")) ||
        !(stop_name = PyUnicode_InternFromString("stop")) ||
        !(step_name = PyUnicode_InternFromString("step"))) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
