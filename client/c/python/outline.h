/* Finds the lines and functions of a source file in its code. This runs at every import, and does
 * what shmprof.protocol.outline does for readers. A test keeps the two equal. */
#ifndef SHMPROF_PYTHON_OUTLINE_H
#define SHMPROF_PYTHON_OUTLINE_H

#include "native.h"

/* One code object of a walk. The references are the walk's. */
struct shmprof_code {
    PyObject *object, *name, *parent_name;
    int first_line;
};

/* Visits the code and all that is nested in it, in the order of the text, until `visit` returns
 * false. Returns false with an exception set, or true. */
HIDDEN bool shmprof_outline_walk(PyObject *outer,
                                 bool (*visit)(const struct shmprof_code *, void *), void *context);

/* The functions of a file, packed as in its manifest. */
struct shmprof_functions {
    const char *packed;
    Py_ssize_t size;
    Py_ssize_t cursor; /* where the next search starts, and the number of the function there */
    long number;
};

/* The number of the function that has this code, or -1. */
HIDDEN long shmprof_outline_number(struct shmprof_functions *functions,
                                   const struct shmprof_code *code);

#endif
