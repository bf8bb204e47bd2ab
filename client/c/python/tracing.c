/* The trace function for Python 3.11, which has one for each thread and no sys.monitoring. */
#include "core/log.h"
#include "core/process.h"
#include "core/text.h"
#include "record.h"
#include "rounds.h"

/* The object that sys.gettrace returns. If a program saves it and sets it again, its first call
 * reinstalls the C function `trace`. */
static PyObject *tracer;
static PyInterpreterState *traced; /* NULL: none is */
static struct py_arena_allocator stock_allocator;

static struct py_thread_311 *fields_of(PyThreadState *thread) {
    return (struct py_thread_311 *)thread;
}

static bool is_ours(PyThreadState *thread) {
    return tracer && fields_of(thread)->trace_object == tracer;
}

static bool has_other_tracer(PyThreadState *thread) {
    return fields_of(thread)->trace_function && !is_ours(thread);
}

static int trace(UNUSED PyObject *unused, PyFrameObject *frame, int event,
                 UNUSED PyObject *argument) {
    if (event != PY_TRACE_LINE && event != PY_TRACE_CALL && event != PY_TRACE_RETURN)
        return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    Py_DecRef(code); /* the frame keeps it */
    struct shmprof_plan *plan = shmprof_plan_find(code, frame);
    if (!plan)
        return PyErr_Occurred() ? -1 : 0;
    if (!plan->has_run && !shmprof_plan_read_bytecode(plan))
        return 0;
    int offset = event == PY_TRACE_LINE ? -1 : PyFrame_GetLasti(frame);
    bool starts = event == PY_TRACE_CALL && op_at(plan, offset) == OP_RESUME &&
                  plan->instructions[offset + 1] == 0;
    if (!plan->has_run && !(plan = shmprof_plan_begin(plan, frame, starts)))
        return PyErr_Occurred() ? -1 : 0;
    follow_rounds();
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

/* For a thread that has no other tracer. _PyEval_SetTrace would run the program's audit hooks,
 * during which the thread could end and be freed. */
static void set_trace(PyThreadState *thread, bool on) {
    fields_of(thread)->trace_function = on ? trace : NULL;
    replace_reference(&fields_of(thread)->trace_object, on ? tracer : NULL);
    PyThreadState_EnterTracing(thread);
    PyThreadState_LeaveTracing(thread); /* which has the interpreter look at those fields */
}

/* No event announces a thread that C code or _thread starts. But each thread gets the stack for its
 * first frame from this allocator, with the GIL held. */
static void *allocate_arena(void *context, size_t size) {
    PyThreadState *thread = _PyThreadState_UncheckedGet();
    struct py_thread_311 *fields = fields_of(thread);
    if (thread && fields->interpreter == traced && !fields->stack && !fields->trace_function)
        set_trace(thread, true);
    return stock_allocator.allocate(context, size);
}

PY_FUNCTION(take_over, arguments) {
    PyObject *frame, *argument;
    const char *event;
    if (!PyArg_ParseTuple(arguments, "OsO", &frame, &event, &argument))
        return NULL;
    PyThreadState *thread = PyThreadState_Get();
    if (is_ours(thread)) {
        set_trace(thread, traced);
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
    shmprof_fail(process, -EBUSY,
                 "sys.settrace has replaced shmprof in a thread: Python 3.11 has room for "
                 "one trace function, and 3.12 for several");
}

static int check_thread(void *thread) {
    if (!traced)
        return 0;
    if (thread == PyThreadState_Get() && is_ours(thread))
        set_trace(thread, true);
    else
        report_displaced();
    return 0;
}

/* The audit event comes before the change and does not name the new function, which may be ours
 * again. A pending call can check afterwards, but only on the main thread. */
static int audit(const char *event, UNUSED PyObject *arguments, UNUSED void *unused) {
    if (!traced || !same_bytes("sys.settrace", event, 13))
        return 0;
    PyThreadState *thread = PyThreadState_Get();
    if (is_ours(thread) &&
        (sys(gettid, 0) != sys(getpid, 0) || Py_AddPendingCall(check_thread, thread) < 0))
        report_displaced();
    return 0;
}

PY_FUNCTION(other_tracer, unused) {
    for_each_thread(thread) {
        PyObject *object = fields_of(thread)->trace_object;
        if (has_other_tracer(thread))
            return object ? new_reference(object) : Py_BuildValue("s", "a C function");
    }
    return none();
}

/* The allocator outlives the interpreter, and a host may start another at the same address. */
static void forget_interpreter(void) {
    traced = NULL;
}

/* Neither hook can be removed. */
static int add_hooks(void) {
    if (PySys_AddAuditHook(audit, NULL) < 0)
        return -1;
    if (Py_AtExit(forget_interpreter) < 0) {
        PyErr_Format(PyExc_RuntimeError, "Python has no room for another exit function");
        return -1;
    }
    PyObject_GetArenaAllocator((PyObjectArenaAllocator *)&stock_allocator);
    struct py_arena_allocator allocator = stock_allocator;
    allocator.allocate = allocate_arena;
    PyObject_SetArenaAllocator((PyObjectArenaAllocator *)&allocator);
    return 0;
}

PY_FUNCTION(start_tracing, function) {
    if (!tracer && add_hooks() < 0)
        return NULL;
    replace_reference(&tracer, function);
    traced = PyInterpreterState_Get();
    for_each_thread(thread) {
        if (has_other_tracer(thread)) /* since other_tracer was asked */
            report_displaced();
        else
            set_trace(thread, true);
    }
    return none();
}

PY_FUNCTION(stop_tracing, unused) {
    forget_interpreter();
    for_each_thread(thread) {
        if (is_ours(thread))
            set_trace(thread, false);
    }
    return none();
}

struct py_method shmprof_py_tracing[] = {
    PY_METHOD("other_tracer", other_tracer, PY_NOARGS, NULL),
    PY_METHOD("start_tracing", start_tracing, PY_ONE_ARG, NULL),
    PY_METHOD("stop_tracing", stop_tracing, PY_NOARGS, NULL),
    PY_METHOD("shmprof_tracer", take_over, PY_VARARGS, NULL),
    {NULL, NULL, 0, NULL},
};
