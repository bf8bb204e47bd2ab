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

int shmprof_py_add_functions(PyObject *native, struct py_method *functions) {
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
    (void)native;
    if (!shmprof_self.process) {
        PyErr_NoMemory();
        return -1;
    }
    store_release(&shmprof_self.process->last_line, last_line);
    return 0;
}

static struct py_slot steps[] = {
    {PY_SLOT_EXEC, prepare},
    {PY_SLOT_EXEC, shmprof_py_add_attaching},
    {PY_SLOT_EXEC, shmprof_py_add_metrics},
    {PY_SLOT_EXEC, shmprof_py_add_plans},
    {PY_SLOT_EXEC, shmprof_py_add_monitoring},
    {PY_SLOT_EXEC, shmprof_py_add_tracing},
    {0, NULL},
};

static struct py_module definition = {.head = {1, NULL}, .name = "_native", .slots = steps};

__attribute__((visibility("default"))) PyObject *PyInit__native(void) {
    return PyModuleDef_Init((PyModuleDef *)&definition);
}
