// The operators of a tensor for the plainest operands, which need no Python. See tensor.pyi.

#include "tensor.h"

#include <stddef.h>
#include <stdint.h>
#include <structmember.h>

// Vectorcall spares each op a tuple. Python 3.11 has it, though its limited API's headers leave it out.
#define HAVE_VECTORCALL (1UL << 11)
#define ARGUMENTS_OFFSET ((size_t)1 << 63)
extern PyObject *PyObject_Vectorcall(PyObject *, PyObject *const *, size_t, PyObject *);
extern PyObject *PyVectorcall_Call(PyObject *, PyObject *, PyObject *);

// What bind_operands was given.
static PyObject *array_type, *float64_type, *dtype_codes, *copied_bytes, *make_constant;
static PyObject *dtype_name;
static long long float64_code;

enum { NO_NUMBER, INT, FLOAT };

// Says which of Python's numbers a value acts as beside a tensor of that dtype.
static int number_kind(PyObject *value, long long dtype) {
    if (PyFloat_CheckExact(value) || ((PyObject *)Py_TYPE(value) == float64_type && dtype == float64_code)) return FLOAT;
    return PyLong_CheckExact(value) ? INT : NO_NUMBER;
}

PyObject *constant_of(PyObject *value, long long dtype) {
    static struct { uint64_t bits; long long key; PyObject *tensor; } known[256];
    int kind = number_kind(value, dtype), overflow = 0;
    union { double real; long long whole; uint64_t bits; } number;
    if (kind == FLOAT) number.real = PyFloat_AsDouble(value);
    if (kind == INT) number.whole = PyLong_AsLongAndOverflow(value, &overflow);
    if (kind == NO_NUMBER || overflow) return NULL;
    long long key = dtype << 2 | kind;
    size_t slot = (number.bits ^ number.bits >> 32 ^ (uint64_t)key << 24) * 0x9E3779B97F4A7C15u >> 56;
    if (known[slot].key == key && known[slot].bits == number.bits) return Py_NewRef(known[slot].tensor);
    PyObject *tensor = kind == FLOAT ? PyObject_CallFunction(make_constant, "dL", number.real, dtype)
                                     : PyObject_CallFunction(make_constant, "OL", value, dtype);
    if (tensor == NULL) return NULL;
    PyObject *old = known[slot].tensor;
    known[slot].bits = number.bits, known[slot].key = key, known[slot].tensor = Py_NewRef(tensor);
    Py_XDECREF(old);
    return tensor;
}

// Returns a copy of a NumPy array if that is small, contiguous and of that dtype, and otherwise NULL.
static PyObject *copy_operand(PyObject *array, long long dtype) {
    Py_buffer view;
    long long number = 0;
    PyObject *own = PyObject_GetAttr(array, dtype_name), *code = own ? PyDict_GetItem(dtype_codes, own) : NULL;
    if (code != NULL && PyLong_AsLong(code) == dtype && PyObject_GetBuffer(array, &view, PyBUF_ND) == 0) {
        if (view.len <= PyLong_AsLong(copied_bytes)) number = copy_in(&view, dtype);
        PyBuffer_Release(&view);
    }
    Py_XDECREF(own);
    // Python meets the same error again, and reports it.
    if (number < 0) raise_failure();
    PyErr_Clear();
    return number > 0 ? wrap_number(number, NULL) : NULL;
}

enum { FORWARD, REFLECTED, IN_PLACE, PRODUCT };

// A method that stands in for an operator, and calls `method` for all but the plainest operands.
typedef struct Operator {
    PyObject_HEAD
    PyObject *(*call)(struct Operator *, PyObject *const *, size_t, PyObject *);
    // dtypes has a bit for each that needs no cast, by the number_kind of the second operand.
    long long form, op, dtypes[3];
    PyObject *method;
} Operator;

// Returns NULL, with no exception set, to decline.
static PyObject *operate(Operator *self, PyObject *x, PyObject *y) {
    long long dtype = DTYPE_OF(number_of(source_of(x))), device;
    int kind = number_kind(y, dtype), alike = kind == NO_NUMBER && DTYPE_OF(number_of(source_of(y))) == dtype;
    if (!(self->dtypes[kind] >> dtype & 1)) return NULL;
    if (self->form == PRODUCT) return alike ? multiply_windows(x, y) : NULL;
    if (self->form == IN_PLACE) return (alike || kind != NO_NUMBER) && update_in_place(x, self->op, y) > 0 ? Py_NewRef(x) : NULL;
    if (is_turned(x) || (alike && is_turned(y)) || !read_scope(&device)) return NULL;
    PyObject *other = alike ? Py_NewRef(y) : (PyObject *)Py_TYPE(y) == array_type ? copy_operand(y, dtype) : constant_of(y, dtype);
    if (other == NULL) return NULL;
    PyObject *inputs[] = {x, other, x}, *result = apply_plainly(self->op, inputs + self->form, 2, device, x);
    Py_DECREF(other);
    return result;
}

static PyObject *operator_call(Operator *self, PyObject *const *args, size_t count, PyObject *keywords) {
    if (keywords == NULL && (count & ~ARGUMENTS_OFFSET) == 2) {
        PyObject *result = operate(self, args[0], args[1]);
        if (result != NULL || PyErr_Occurred()) return result;
    }
    return PyObject_Vectorcall(self->method, args, count, keywords);
}

static PyObject *operator_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Operator *self = (Operator *)PyType_GenericAlloc(type, 0);
    if (self == NULL) return NULL;
    long long *dtypes = self->dtypes;
    if (!PyArg_ParseTuple(args, "LL(LLL)O", &self->form, &self->op, dtypes, dtypes + INT, dtypes + FLOAT, &self->method)) {
        Py_DECREF((PyObject *)self);
        return NULL;
    }
    Py_INCREF(self->method);
    self->call = operator_call;
    return (PyObject *)self;  // It lives as long as the tensor class.
}

// Looking the method up, as `help` and `x.__add__` do, gives the Python one.
static PyObject *operator_get(Operator *self, PyObject *object, PyObject *type) {
    descrgetfunc get = (descrgetfunc)PyType_GetSlot(Py_TYPE(self->method), Py_tp_descr_get);
    return get(self->method, object, type);
}

static PyType_Spec operator_spec = {
    "tensorwire._bridge.Operator", sizeof(Operator), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_METHOD_DESCRIPTOR | HAVE_VECTORCALL,
    (PyType_Slot[]){
        {Py_tp_new, operator_new}, {Py_tp_call, PyVectorcall_Call}, {Py_tp_descr_get, operator_get},
        {Py_tp_members, (PyMemberDef[]){{"__vectorcalloffset__", T_PYSSIZET, offsetof(Operator, call), READONLY, NULL}, {NULL}}},
        {0, NULL},
    },
};

static PyObject *bind_operands(PyObject *self, PyObject *args) {
    if (!PyArg_ParseTuple(args, "OOLOOO", &array_type, &float64_type, &float64_code, &dtype_codes, &copied_bytes, &make_constant)) return NULL;
    Py_INCREF(args);  // For good.
    Py_RETURN_NONE;
}

int add_operators(PyObject *module) {
    static PyMethodDef functions[] = {FUNCTION(bind_operands, METH_VARARGS), {NULL, NULL, 0, NULL}};
    if (!(dtype_name = PyUnicode_InternFromString("dtype")) || add_type(module, &operator_spec) < 0) return -1;
    return PyModule_AddFunctions(module, functions);
}
