/* The part of CPython's C API that the extension uses.
 *
 * One binary serves Python 3.11 to 3.15, and builds where Python's headers are not installed. Most
 * of this is the stable ABI; the rest is the same in those versions, or weak. A test compiles this
 * file after each version's Python.h, which checks the prototypes, the numbers and the layouts. */
#ifndef SHMPROF_PYTHON_CAPI_H
#define SHMPROF_PYTHON_CAPI_H

#include <sys/types.h>

#include "core/sys.h"

#ifndef Py_PYTHON_H
typedef ssize_t Py_ssize_t;
typedef struct _typeobject PyTypeObject;
typedef struct _frame PyFrameObject;
typedef struct _code PyCodeObject;
typedef struct _ts PyThreadState;
typedef struct _is PyInterpreterState;
typedef struct _def PyModuleDef;
typedef struct _method PyMethodDef;
typedef struct _spec PyType_Spec;
typedef struct _arena PyObjectArenaAllocator;
typedef struct {
    Py_ssize_t ob_refcnt;
    PyTypeObject *ob_type;
} PyObject;
typedef int (*Py_tracefunc)(PyObject *, PyFrameObject *, int, PyObject *);
#endif

struct py_method {
    const char *name;
    void (*function)(void);
    int flags;
    const char *doc;
};

struct py_slot {
    int number;
    void *value;
};

struct py_type_spec {
    const char *name;
    int size, item_size;
    unsigned flags;
    struct py_slot *slots;
};

struct py_module {
    PyObject head;
    void *internal[3];
    const char *name, *doc;
    Py_ssize_t state_size;
    struct py_method *methods;
    struct py_slot *slots;
    void *hooks[3];
};

struct py_arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*free)(void *context, void *memory, size_t size);
};

/* How a thread's state starts in 3.11, and in no other version. */
struct py_thread_311 {
    void *links[2];
    PyInterpreterState *interpreter;
    int counters[7];
    void *frame;
    Py_tracefunc profile_function, trace_function;
    PyObject *profile_object, *trace_object;
    void *others[25];
    void *stack; /* for frames: NULL until its first call */
};

enum { PY_VARARGS = 1, PY_KEYWORDS = 2, PY_NOARGS = 4, PY_ONE_ARG = 8, PY_FASTCALL = 0x80 };
enum { PY_SLOT_EXEC = 2, PY_SLOT_INIT = 60, PY_SLOT_METHODS = 64, PY_BASE_TYPE = 1 << 10 };
enum { PY_SLOT_DEALLOC = 52, PY_SLOT_FREE = 74 };
enum { PY_TRACE_CALL = 0, PY_TRACE_LINE = 2, PY_TRACE_RETURN = 3 };

#define PY_METHOD(name, function, flags, doc) {name, (void (*)(void))function, flags, doc}

extern const unsigned long Py_Version;
extern PyObject _Py_NoneStruct;
extern PyTypeObject PyDict_Type, PyLong_Type, PyTuple_Type, PyUnicode_Type;
extern PyObject *PyExc_MemoryError, *PyExc_RecursionError, *PyExc_RuntimeError, *PyExc_TypeError,
    *PyExc_ValueError;

void Py_IncRef(PyObject *);
void Py_DecRef(PyObject *);
int Py_IsInitialized(void);
int Py_AddPendingCall(int (*)(void *), void *);
int Py_AtExit(void (*)(void));
PyObject *Py_BuildValue(const char *, ...);
int PyArg_ParseTuple(PyObject *, const char *, ...);
char *PyByteArray_AsString(PyObject *);
PyObject *PyByteArray_FromStringAndSize(const char *, Py_ssize_t);
int PyByteArray_Resize(PyObject *, Py_ssize_t);
Py_ssize_t PyByteArray_Size(PyObject *);
char *PyBytes_AsString(PyObject *);
PyObject *PyBytes_FromObject(PyObject *);
PyObject *PyBytes_FromStringAndSize(const char *, Py_ssize_t);
Py_ssize_t PyBytes_Size(PyObject *);
void *PyCapsule_GetPointer(PyObject *, const char *);
PyObject *PyCapsule_New(void *, const char *, void (*)(PyObject *));
PyObject *PyCMethod_New(PyMethodDef *, PyObject *, PyObject *, PyTypeObject *);
PyObject *PyDict_GetItemWithError(PyObject *, PyObject *);
void PyErr_Clear(void);
int PyErr_ExceptionMatches(PyObject *);
PyObject *PyErr_Format(PyObject *, const char *, ...);
PyObject *PyErr_NoMemory(void);
PyObject *PyErr_Occurred(void);
PyFrameObject *PyEval_GetFrame(void);
void PyEval_RestoreThread(PyThreadState *);
PyThreadState *PyEval_SaveThread(void);
double PyFloat_AsDouble(PyObject *);
PyCodeObject *PyFrame_GetCode(PyFrameObject *);
int PyFrame_GetLineNumber(PyFrameObject *);
int PyGC_Disable(void);
int PyGC_Enable(void);
PyInterpreterState *PyInterpreterState_Get(void);
PyObject *PyIter_Next(PyObject *);
int PyList_Append(PyObject *, PyObject *);
PyObject *PyList_GetItem(PyObject *, Py_ssize_t);
PyObject *PyList_New(Py_ssize_t);
int PyList_SetSlice(PyObject *, Py_ssize_t, Py_ssize_t, PyObject *);
Py_ssize_t PyList_Size(PyObject *);
long PyLong_AsLong(PyObject *);
long PyLong_AsLongAndOverflow(PyObject *, int *);
void *PyMem_Calloc(size_t, size_t);
void PyMem_Free(void *);
void *PyMem_Realloc(void *, size_t);
int PyModule_AddObjectRef(PyObject *, const char *, PyObject *);
PyObject *PyModuleDef_Init(PyModuleDef *);
PyObject *PyNumber_Float(PyObject *);
PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
PyObject *PyObject_CallMethod(PyObject *, const char *, const char *, ...);
PyObject *PyObject_CallNoArgs(PyObject *);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
PyObject *PyObject_GetAttrString(PyObject *, const char *);
PyObject *PyObject_Str(PyObject *);
int PySet_Contains(PyObject *, PyObject *);
PyThreadState *PyThreadState_Get(void);
PyFrameObject *PyThreadState_GetFrame(PyThreadState *);
PyObject *PyTuple_GetItem(PyObject *, Py_ssize_t);
Py_ssize_t PyTuple_Size(PyObject *);
PyObject *PyType_FromSpec(PyType_Spec *);
PyObject *PyType_FromSpecWithBases(PyType_Spec *, PyObject *);
void *PyType_GetSlot(PyTypeObject *, int);
PyObject *PyUnicode_AsEncodedString(PyObject *, const char *, const char *);
const char *PyUnicode_AsUTF8AndSize(PyObject *, Py_ssize_t *);
int PyUnicode_Compare(PyObject *, PyObject *);
int PyUnicode_CompareWithASCIIString(PyObject *, const char *);
PyObject *PyUnicode_DecodeFSDefault(const char *);
PyObject *PyUnicode_InternFromString(const char *);
uint32_t PyUnicode_ReadChar(PyObject *, Py_ssize_t);

/* Public, but not part of the stable ABI. */
PyObject *PyCode_GetCode(PyCodeObject *);
PyFrameObject *PyFrame_GetBack(PyFrameObject *);
int PyFrame_GetLasti(PyFrameObject *);
PyThreadState *PyInterpreterState_ThreadHead(PyInterpreterState *);
void PyObject_GetArenaAllocator(PyObjectArenaAllocator *);
void PyObject_SetArenaAllocator(PyObjectArenaAllocator *);
PyObject *PyObject_Vectorcall(PyObject *, PyObject *const *, size_t, PyObject *);
int PySys_AddAuditHook(int (*)(const char *, PyObject *, void *), void *);
void PyThreadState_EnterTracing(PyThreadState *);
void PyThreadState_LeaveTracing(PyThreadState *);
PyThreadState *PyThreadState_Next(PyThreadState *);

/* Each of these exists only in 3.11, or only after it. */
#define PY_OPTIONAL __attribute__((weak))
#if !defined(Py_PYTHON_H) || PY_MINOR_VERSION == 11
PY_OPTIONAL int _PyCode_GetExtra(PyObject *, Py_ssize_t, void **);
PY_OPTIONAL int _PyCode_SetExtra(PyObject *, Py_ssize_t, void *);
PY_OPTIONAL Py_ssize_t _PyEval_RequestCodeExtraIndex(void (*)(void *));
PY_OPTIONAL PyThreadState *_PyThreadState_UncheckedGet(void);
#endif
PY_OPTIONAL int PyUnstable_Code_GetExtra(PyObject *, Py_ssize_t, void **);
PY_OPTIONAL int PyUnstable_Code_SetExtra(PyObject *, Py_ssize_t, void *);
PY_OPTIONAL Py_ssize_t PyUnstable_Eval_RequestCodeExtraIndex(void (*)(void *));

static inline PyObject *new_reference(PyObject *object) {
    Py_IncRef(object);
    return object;
}

static inline PyObject *none(void) {
    return new_reference(&_Py_NoneStruct);
}

static inline void replace_reference(PyObject **holder, PyObject *object) {
    PyObject *old = *holder;
    *holder = new_reference(object);
    Py_DecRef(old);
}

static inline unsigned python_minor(void) {
    return Py_Version >> 16 & 0xff;
}

#endif
