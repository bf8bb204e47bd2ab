/* shmprof.client._native: libshmprof, and the callbacks that have to be fast. _native.pyi describes
 * its functions. All state here is guarded by the GIL. */
#ifndef SHMPROF_PYTHON_NATIVE_H
#define SHMPROF_PYTHON_NATIVE_H

#include "capi.h"
#include "core/state.h"

/* The signature of a function of the extension. None of them uses its `self`. */
#define PY_FUNCTION(name, input)                                                                   \
    static PyObject *name(UNUSED PyObject *self, UNUSED PyObject *input)

/* The functions that each file adds to the extension. */
HIDDEN extern struct py_method shmprof_py_attaching[], shmprof_py_metrics[], shmprof_py_plans[],
    shmprof_py_recording[], shmprof_py_monitoring[], shmprof_py_rounds[], shmprof_py_tracing[];
HIDDEN extern struct py_method shmprof_py_outlines[];

/* Adds Counter and Histogram to the extension. Returns 0 or -1. */
HIDDEN int shmprof_py_add_types(PyObject *native);

/* The functions and the types of shmprof.client.prometheus. */
HIDDEN extern struct py_method shmprof_py_families[];
HIDDEN int shmprof_py_add_family_types(PyObject *native);

/* A counter's inc(amount). The counter may be NULL. */
HIDDEN PyObject *shmprof_py_add(const struct shmprof_module *counter, PyObject *amount);

/* The last line of libshmprof's log. */
HIDDEN PyObject *shmprof_py_last_line(void);

/* A dynamic module as Python holds it. None stands for NULL. */
HIDDEN PyObject *shmprof_py_wrap(struct shmprof_module *module);
HIDDEN int shmprof_py_unwrap(PyObject *handle, struct shmprof_module **module); /* for "O&" */

#define for_each_thread(thread)                                                                    \
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;  \
         thread = PyThreadState_Next(thread))

/* For what may wait for a daemon. */
#define without_gil(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_);                                                             \
    } while (0)

#endif
