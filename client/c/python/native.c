#include "native.h"

#define CAPSULE "shmprof.module"

static char last_line[SHMPROF_LINE_SIZE];

PyObject *shmprof_py_last_line(void) {
    return PyUnicode_DecodeFSDefault(last_line);
}

PyObject *shmprof_py_wrap(struct shmprof_module *module) {
    return module ? PyCapsule_New(module, CAPSULE, NULL) : none();
}

int shmprof_py_unwrap(PyObject *handle, struct shmprof_module **module) {
    *module = handle == &_Py_NoneStruct ? NULL : PyCapsule_GetPointer(handle, CAPSULE);
    return *module || handle == &_Py_NoneStruct;
}

static int add_functions(PyObject *native, struct py_method *functions) {
    int result = 0;
    for (; functions->name && result == 0; functions++) {
        PyObject *function = PyCMethod_New((PyMethodDef *)functions, NULL, NULL, NULL);
        result = PyModule_AddObjectRef(native, functions->name, function);
        Py_DecRef(function);
    }
    return result;
}

/* Python never unloads an extension, so the process's state lasts from here on. */
static int prepare(PyObject *native) {
    if (!shmprof_self.process) {
        PyErr_NoMemory();
        return -1;
    }
    store_release(&shmprof_self.process->last_line, last_line); /* pairs with shmprof_log_event */
    if (add_functions(native, shmprof_py_attaching) || add_functions(native, shmprof_py_metrics) ||
        add_functions(native, shmprof_py_plans) || add_functions(native, shmprof_py_recording) ||
        add_functions(native, shmprof_py_monitoring) || add_functions(native, shmprof_py_rounds) ||
        add_functions(native, shmprof_py_outlines) || shmprof_py_add_types(native))
        return -1;
    if (add_functions(native, shmprof_py_families) || shmprof_py_add_family_types(native))
        return -1;
    return python_minor() == 11 ? add_functions(native, shmprof_py_tracing) : 0;
}

static struct py_slot steps[] = {{PY_SLOT_EXEC, prepare}, {0, NULL}};

static struct py_module definition = {.head = {1, NULL}, .name = "_native", .slots = steps};

__attribute__((visibility("default"))) PyObject *PyInit__native(void) {
    return PyModuleDef_Init((PyModuleDef *)&definition);
}
