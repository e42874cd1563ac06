// Ops that take windows as they are, so that no op has to read those first. Whatever is unusual
// or wrong is declined, and then Python lowers the window. See core/eager/windows.go.

#include "tensor.h"

#include <stdint.h>

#define MAX_OPERANDS 3
// In this process, fewer elements are quicker copied by a shortcut.
#define MANY 2048

// Returns the size of a plain tensor, or -1 if that is unknown. If `w` shows all of it as it is, it marks that.
static long long measure(PyObject *source, Window *w) {
    PyObject *shape = known_shape((Handle *)source, NULL);
    if (shape == NULL) PyErr_Clear();
    long long size = shape == NULL || shape == Py_None ? -1 : 1, rank = size < 0 ? 0 : PyTuple_Size(shape);
    int whole = size > 0 && w->rank == rank && w->offset == 0;
    while (rank-- > 0) {
        long long n = PyLong_AsLong(PyTuple_GetItem(shape, rank));
        whole = whole && w->shape[rank] == n && (n == 1 || w->strides[rank] == size);
        size *= n;
    }
    Py_XDECREF(shape);
    if (whole) w->rank = WHOLE;
    return size;
}

// Returns whether the object is a plain tensor or a window on one.
static int read_operand(PyObject *object, Operand *o, int *writable) {
    PyObject *source = source_of(object);
    if ((o->number = number_of(source)) <= 0) return 0;
    if (source != object) return read_layout(((Handle *)object)->layout, &o->window, writable) && measure(source, &o->window) >= 0;
    if (writable != NULL) *writable = 1;
    o->window.rank = WHOLE;
    return 1;
}

static int is_worthwhile(long long number, const Window *w) {
    long long size = 1;
    for (int i = 0; i < w->rank; i++) size *= w->shape[i];
    return DEVICE_OF(number) != 0 || size >= MANY;
}

// Runs a call of Go that may wait, with `site` set. It leaves a negative result only with an exception.
#define CALL_GO(result, call)                            \
    do {                                                 \
        long long site = find_site();                    \
        if ((result = site) < 0) break;                  \
        PyThreadState *thread = PyEval_SaveThread();     \
        result = call;                                   \
        PyEval_RestoreThread(thread);                    \
        if (result < 0) raise_failure();                 \
    } while (0)

static PyObject *wrap_if_any(long long number, PyObject *like) { return number > 0 ? wrap_number(number, source_of(like)) : NULL; }

PyObject *apply_to_windows(long long op, PyObject *const *inputs, Py_ssize_t count, long long device) {
    Operand operands[MAX_OPERANDS];
    PyObject *window = NULL;
    long long number;
    for (Py_ssize_t i = 0; i < count && count <= MAX_OPERANDS && window == NULL; i++) {
        Window *w = &operands[0].window;
        PyObject *source = source_of(inputs[i]);
        if (source != inputs[i] && read_layout(((Handle *)inputs[i])->layout, w, NULL) && is_worthwhile(number_of(source), w)) window = inputs[i];
    }
    if (window == NULL || op < 0) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!read_operand(inputs[i], &operands[i], NULL)) return NULL;
    }
    CALL_GO(number, goExecuteOnViews(op, (intptr_t)operands, count, device, site));
    return wrap_if_any(number, window);
}

PyObject *read_window(PyObject *source, Window *w) {
    Operand o = {number_of(source), *w};
    long long number, device;
    if (!is_worthwhile(o.number, w) || !read_scope(&device) || measure(source, &o.window) < 0) return NULL;
    if (o.window.rank == WHOLE) return Py_NewRef(source);
    CALL_GO(number, goRead((intptr_t)&o, site));
    return wrap_if_any(number, source);
}

PyObject *multiply_windows(PyObject *a, PyObject *b) {
    Operand operands[2];
    long long number, device;
    if (!read_operand(a, &operands[0], NULL) || !read_operand(b, &operands[1], NULL) || !read_scope(&device)) return NULL;
    CALL_GO(number, goMultiply((intptr_t)operands, device, site));
    return wrap_if_any(number, a);
}

// The target is the first of the operands.
static int store(PyObject *source, Operand *operands, PyObject *value, long long combine) {
    long long device, done;
    if (!read_scope(&device)) return 0;
    PyObject *own = is_tensor(value) ? Py_NewRef(value) : constant_of(value, DTYPE_OF(operands[0].number));
    if (own == NULL) return PyErr_Occurred() ? -1 : 0;
    if ((done = read_operand(own, &operands[1], NULL))) {
        note_write((Handle *)source);
        CALL_GO(done, goStore((intptr_t)operands, combine, site));
        note_write((Handle *)source);
    }
    Py_DECREF(own);
    return done < 0 ? -1 : done;
}

int store_in_window(PyObject *source, Window *w, PyObject *value) {
    Operand operands[2];
    operands[0].number = number_of(source), operands[0].window = *w;
    if (!is_worthwhile(operands[0].number, w) || measure(source, &operands[0].window) < 0) return 0;
    // A write to all of a tensor takes the value's memory, and clears an error.
    return operands[0].window.rank == WHOLE ? 0 : store(source, operands, value, -1);
}

int update_in_place(PyObject *x, long long op, PyObject *value) {
    Operand operands[2];
    Window *w = &operands[0].window;
    int writable;
    if (!read_operand(x, &operands[0], &writable) || !writable) return 0;
    if (w->rank == WHOLE) {
        // An op in place serves, unless the value has yet to be read or computed. One element may be a scalar.
        long long size = is_tensor(value) ? measure(source_of(x), w) : 0;
        if (size < (DEVICE_OF(operands[0].number) != 0 ? 2 : MANY)) return 0;
    } else if (!is_worthwhile(operands[0].number, w)) {
        return 0;
    }
    return store(source_of(x), operands, value, op);
}

static PyObject *try_product(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    PyObject *product = check_count("try_product", nargs, 2) ? multiply_windows(args[0], args[1]) : NULL;
    return product != NULL || PyErr_Occurred() ? product : Py_NewRef(Py_None);
}

int add_windows(PyObject *module) {
    static PyMethodDef functions[] = {FUNCTION(try_product, METH_FASTCALL), {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
