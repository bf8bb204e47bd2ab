/* The trace function for Python 3.11, which has one for each thread and no sys.monitoring. */
#include "log.h"
#include "process.h"
#include "record.h"
#include "text.h"

/* What sys.gettrace returns. As a trace function, it puts `trace` in its own place. That serves new
 * threads, and programs that save the trace function and set it again. */
static PyObject *stand_in;
static bool is_setting;

static const struct py_thread_311 *fields_of(const PyThreadState *thread) {
    return (const struct py_thread_311 *)thread;
}

#define for_each_thread(thread)                                                                    \
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;  \
         thread = PyThreadState_Next(thread))

static int trace(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument) {
    (void)unused, (void)argument;
    if (event != PY_TRACE_LINE && event != PY_TRACE_CALL && event != PY_TRACE_RETURN)
        return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    Py_DecRef(code); /* the frame keeps it */
    struct shmprof_plan *plan = shmprof_plan_find(code, frame);
    if (!plan)
        return PyErr_Occurred() ? -1 : 0;
    int offset = event == PY_TRACE_LINE ? -1 : PyFrame_GetLasti(frame);
    bool starts = event == PY_TRACE_CALL && op_at(plan, offset) == OP_RESUME &&
                  plan->instructions[offset + 1] == 0;
    if (!plan->is_met && !(plan = shmprof_plan_meet(plan, frame, starts)))
        return PyErr_Occurred() ? -1 : 0;
    if (starts)
        record_entry(plan);
    if (event == PY_TRACE_LINE)
        record_line(plan, PyFrame_GetLineNumber(frame));
    if (!plan->has_arcs)
        return 0;
    if (event == PY_TRACE_RETURN)
        shmprof_record_leave(plan, frame, offset);
    else if (event == PY_TRACE_LINE)
        shmprof_record_step(plan, frame, PyFrame_GetLineNumber(frame));
    else
        shmprof_record_visit(plan, frame,
                             starts ? -plan->first_line : PyFrame_GetLineNumber(frame));
    return 0;
}

/* An audit hook of the program's can refuse. */
static int set_trace(PyThreadState *thread, bool on) {
    is_setting = true;
    int result = _PyEval_SetTrace(thread, on ? trace : NULL, on ? stand_in : NULL);
    is_setting = false;
    return result;
}

static PyObject *take_over(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *frame, *argument;
    const char *event;
    if (!PyArg_ParseTuple(arguments, "OsO", &frame, &event, &argument))
        return NULL;
    PyThreadState *thread = PyThreadState_Get();
    if (fields_of(thread)->trace_object == stand_in) {
        if (set_trace(thread, shmprof_measuring.admit) < 0)
            PyErr_Clear();
        if (shmprof_equal(event, "call") &&
            trace(NULL, (PyFrameObject *)frame, PY_TRACE_CALL, NULL) < 0)
            return NULL;
    }
    return none();
}

static void report_displaced(void) {
    struct shmprof_process *process = shmprof_self.process;
    shmprof_lock(process);
    for_each_module (module, process) {
        if (is_dynamic(module)) {
            set_bits(module->place.entry ? &module->place.entry->flags : &module->flags,
                     SHMPROF_ENTRY_DIVERTED);
            break;
        }
    }
    shmprof_unlock(process);
    (void)shmprof_fail(process, -EBUSY,
                       "sys.settrace has replaced shmprof in a thread: Python 3.11 has room for "
                       "one trace function, and 3.12 for several");
}

static int check_thread(void *thread) {
    if (!shmprof_measuring.admit)
        return 0;
    if (thread != PyThreadState_Get() || fields_of(thread)->trace_object != stand_in)
        report_displaced();
    else if (set_trace(thread, true) < 0)
        PyErr_Clear();
    return 0;
}

/* A thread that was just starting at the attach has our function, and then sets our stand-in. */
static bool is_thread_starting(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    PyObject *name = code ? PyObject_GetAttrString(code, "co_qualname") : NULL;
    bool is_starting = name && !PyUnicode_CompareWithASCIIString(name, "Thread._bootstrap_inner");
    Py_DecRef(name);
    Py_DecRef(code);
    return is_starting;
}

/* The event comes before the change and does not name the new function, which may be ours again.
 * Only the main thread can be made to look afterwards. */
static int audit(const char *event, PyObject *arguments, void *unused) {
    (void)arguments, (void)unused;
    if (is_setting || !shmprof_measuring.admit || !same_bytes("sys.settrace", event, 13))
        return 0;
    PyThreadState *thread = PyThreadState_Get();
    if (fields_of(thread)->trace_object == stand_in && !is_thread_starting() &&
        (sys(gettid, 0) != sys(getpid, 0) || Py_AddPendingCall(check_thread, thread) < 0))
        report_displaced();
    return 0;
}

static PyObject *other_tracer(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    for_each_thread(thread) {
        PyObject *object = fields_of(thread)->trace_object;
        if (fields_of(thread)->trace_function && (!object || object != stand_in))
            return object ? new_reference(object) : Py_BuildValue("s", "a C function");
    }
    return none();
}

static PyObject *start_tracing(PyObject *self, PyObject *function) {
    (void)self;
    if (!stand_in && PySys_AddAuditHook(audit, NULL) < 0)
        return NULL;
    replace_reference(&stand_in, function);
    for_each_thread(thread) if (set_trace(thread, true) < 0) return NULL;
    return none();
}

static PyObject *stop_tracing(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    for_each_thread(thread) if (stand_in && fields_of(thread)->trace_object == stand_in &&
                                set_trace(thread, false) < 0) PyErr_Clear();
    return none();
}

int shmprof_py_add_tracing(PyObject *native) {
    static struct py_method functions[] = {
        PY_METHOD("other_tracer", other_tracer, PY_NOARGS, NULL),
        PY_METHOD("start_tracing", start_tracing, PY_ONE_ARG, NULL),
        PY_METHOD("stop_tracing", stop_tracing, PY_NOARGS, NULL),
        PY_METHOD("shmprof_tracer", take_over, PY_VARARGS, NULL),
        {NULL, NULL, 0, NULL},
    };
    return python_minor() == 11 ? shmprof_py_add_functions(native, functions) : 0;
}
