// The entry point of the extension module. The build generates its method table.

#include "module.h"

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tensorwire._bridge",
    .m_doc = "The flat API of Tensorwire's Go core.",
    .m_size = -1,  // The Go runtime is one per process.
    .m_methods = bridge_methods,
};

PyMODINIT_FUNC PyInit__bridge(void) {
    PyObject *bridge = PyModule_Create(&module);
    if (bridge != NULL && (add_tensors(bridge) < 0 || add_shortcuts(bridge) < 0 || add_settings(bridge) < 0)) Py_CLEAR(bridge);
    return bridge;
}
