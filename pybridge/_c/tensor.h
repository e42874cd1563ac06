// What tensor.c and shortcut.c share. All of it needs the GIL.

#include "module.h"

#include "_cgo_export.h"

// As in pybridge/handles.go.
#define DTYPE_OF(number) ((number) & 31)
#define DEVICE_OF(number) ((number) >> 5 & 0xFFFFF)
#define IS_TINY(number) ((number) >> 62 & 1)

#define BY_INPUTS -1

#define FUNCTION(name, flags) {#name, (PyCFunction)(void (*)(void))name, flags, NULL}

// Returns the number of a plain tensor, and 0 for anything else.
long long number_of(PyObject *object);

// Takes over a number. `like`, unless NULL, is a tensor whose owner may serve.
PyObject *wrap_number(long long number, PyObject *like);

// Returns whether ops may go straight to the core, and if so sets the scope's device or BY_INPUTS.
int read_scope(long long *device);

// A tensor's __getitem__ and __setitem__.
PyObject *get_item(PyObject *x, PyObject *key);
int set_item(PyObject *x, PyObject *key, PyObject *value);
