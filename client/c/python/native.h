/* shmprof.client._native: libshmprof, and the callbacks that have to be fast. _native.pyi describes
 * its functions. All state here is guarded by the GIL. */
#ifndef SHMPROF_PYTHON_NATIVE_H
#define SHMPROF_PYTHON_NATIVE_H

#include "capi.h"
#include "state.h"

/* Each part adds its functions and types to the module, and returns 0 or -1. */
HIDDEN int shmprof_py_add_attaching(PyObject *native);
HIDDEN int shmprof_py_add_metrics(PyObject *native);
HIDDEN int shmprof_py_add_plans(PyObject *native);
HIDDEN int shmprof_py_add_monitoring(PyObject *native);
HIDDEN int shmprof_py_add_tracing(PyObject *native);

HIDDEN int shmprof_py_add_functions(PyObject *native, struct py_method *functions);

/* The last line of libshmprof's log. */
HIDDEN PyObject *shmprof_py_last_line(void);

/* A dynamic module as Python holds it. None stands for NULL. */
HIDDEN PyObject *shmprof_py_wrap(struct shmprof_module *module);
HIDDEN int shmprof_py_unwrap(PyObject *handle, struct shmprof_module **module); /* for "O&" */

/* For what may wait for a daemon. */
#define without_gil(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_);                                                             \
    } while (0)

#endif
