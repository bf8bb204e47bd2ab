#include "plan.h"

#include "core/log.h"
#include "core/text.h"
#include "formats/dynamic/dynamic.h"
#include "outline.h"

struct shmprof_measuring shmprof_measuring;

static struct shmprof_plan *plans;
static PyInterpreterState *interpreter;
static Py_ssize_t extra_index;
static int (*get_extra)(PyObject *, Py_ssize_t, void **);
static int (*set_extra)(PyObject *, Py_ssize_t, void *);

/* Stands in for the plan of code that is not measured. It is odd, and differs at each start. */
static uintptr_t ruled_out = 1;

/* Events are off while a callback runs, so the program's own code must not run then. Garbage
 * collection is therefore disabled until every thread has left its callback, and each blocks its
 * signals. */
static unsigned callbacks;
static bool was_collecting;

static void leave_callback(void) {
    if (callbacks && --callbacks == 0 && was_collecting)
        PyGC_Enable();
}

/* The Python side handles its own errors, unless it has run out of stack or memory. */
static bool call_back(PyObject *function, PyFrameObject *frame) {
    frame = frame ? frame : PyEval_GetFrame();
    if (!frame || !Py_IsInitialized())
        return false;
    if (callbacks++ == 0)
        was_collecting = PyGC_Disable();
    uint64_t signals = sys_block_signals(BLOCKABLE_SIGNALS);
    Py_IncRef(function);
    PyObject *result = PyObject_CallFunction(function, "(O)", frame);
    Py_DecRef(function);
    sys_restore_signals(signals);
    leave_callback();
    Py_DecRef(result);
    if (!result && (PyErr_ExceptionMatches(PyExc_RecursionError) ||
                    PyErr_ExceptionMatches(PyExc_MemoryError))) {
        PyErr_Clear();
        shmprof_dynamic_drop(shmprof_self.process);
        shmprof_fail(shmprof_self.process, -ENOMEM,
                     "a call was not measured, because Python ran out of stack or memory");
    }
    return result;
}

static void *extra_of(PyObject *code) {
    void *extra = NULL;
    get_extra(code, extra_index, &extra);
    return extra;
}

static struct shmprof_plan *as_plan(void *extra) {
    return (uintptr_t)extra % 2 ? NULL : extra;
}

bool shmprof_plan_is_ruled_out(PyObject *code) {
    return (uintptr_t)extra_of(code) == ruled_out;
}

/* A name such as <string> does not refer to a file. */
static bool is_ignored(PyObject *code) {
    PyObject *name = PyObject_GetAttrString(code, "co_filename");
    bool ignored = name && (PySet_Contains(shmprof_measuring.ignored, name) > 0 ||
                            PyUnicode_ReadChar(name, 0) == '<');
    Py_DecRef(name);
    PyErr_Clear();
    return ignored;
}

struct shmprof_plan *shmprof_plan_find(PyObject *code, PyFrameObject *frame) {
    if (!shmprof_measuring.admit)
        return NULL;
    void *extra = extra_of(code);
    if (as_plan(extra) || (uintptr_t)extra == ruled_out)
        return as_plan(extra);
    uintptr_t no_plan = ruled_out;
    if (!is_ignored(code) && !call_back(shmprof_measuring.admit, frame))
        return NULL;
    struct shmprof_plan *plan = as_plan(extra_of(code));
    if (!plan && set_extra(code, extra_index, (void *)no_plan) < 0)
        PyErr_Clear();
    return plan;
}

bool shmprof_plan_read_bytecode(struct shmprof_plan *plan) {
    if (!plan->bytecode && !(plan->bytecode = PyCode_GetCode((PyCodeObject *)plan->code))) {
        PyErr_Clear();
        shmprof_dynamic_drop(shmprof_self.process);
        return false;
    }
    plan->instructions = (const uint8_t *)PyBytes_AsString(plan->bytecode);
    plan->size = (int)PyBytes_Size(plan->bytecode);
    return true;
}

struct shmprof_plan *shmprof_plan_of(PyObject *code) {
    return as_plan(extra_of(code));
}

static void set_events(PyObject *code, bool on) {
    PyObject *arming = shmprof_measuring.arming;
    if (arming == &_Py_NoneStruct)
        return;
    long events = on ? PyLong_AsLong(PyTuple_GetItem(arming, 2)) : 0;
    Py_DecRef(PyObject_CallFunction(PyTuple_GetItem(arming, 0), "OOl", PyTuple_GetItem(arming, 1),
                                    code, events));
    if (PyErr_Occurred()) {
        PyErr_Clear();
        shmprof_dynamic_drop(shmprof_self.process);
    }
}

/* sys.monitoring.restart_events would also do this to other tools, and to all other code. */
void shmprof_plan_arm_again(void) {
    for (struct shmprof_plan *plan = plans; plan; plan = plan->next) {
        if (plan->is_spent) {
            plan->is_spent = false;
            set_events(plan->code, false);
            set_events(plan->code, true);
        }
    }
}

struct shmprof_plan *shmprof_plan_begin(struct shmprof_plan *plan, PyFrameObject *frame,
                                        bool from_its_start) {
    PyObject *code = plan->code;
    /* Rounds alone need no bytecode, since from 3.12 on a start is an event of its own. */
    if ((plan->has_arcs || plan->counts) && !shmprof_plan_read_bytecode(plan))
        return NULL;
    plan->has_run = true;
    set_events(code, true);
    if (!from_its_start && shmprof_measuring.admit)
        call_back(shmprof_measuring.was_running, frame);
    return PyErr_Occurred() ? NULL : as_plan(extra_of(code));
}

static void read_lines(struct shmprof_plan *plan) {
    PyObject *ranges = PyObject_CallMethod(plan->code, "co_lines", NULL), *range, *line;
    int start, end;
    while (ranges && (range = PyIter_Next(ranges))) {
        if (PyArg_ParseTuple(range, "iiO", &start, &end, &line) && line != &_Py_NoneStruct)
            for (int at = start; at < end && at < plan->size; at += 2)
                plan->line_at[at / 2] = (int)PyLong_AsLong(line);
        Py_DecRef(range);
    }
    Py_DecRef(ranges);
    PyErr_Clear();
}

int shmprof_plan_line(struct shmprof_plan *plan, int offset) {
    if (!plan->line_at && (plan->line_at = PyMem_Calloc((size_t)plan->size / 2, sizeof(int))))
        read_lines(plan);
    return plan->line_at && offset >= 0 && offset < plan->size ? plan->line_at[offset / 2] : 0;
}

static void free_plan(void *extra) {
    struct shmprof_plan *plan = as_plan(extra);
    if (!plan)
        return;
    if ((*plan->link = plan->next))
        plan->next->link = plan->link;
    Py_DecRef(plan->bytecode);
    PyMem_Free(plan->line_at);
    PyMem_Free(plan->visits);
    PyMem_Free(plan);
}

struct adoption {
    struct shmprof_module *module;
    unsigned lines;
    long function_count;
    struct shmprof_functions functions;
};

/* shmprof.protocol.outline.Slots has the order of the slots. */
static bool assign(const struct shmprof_code *code, void *context) {
    struct adoption *file = context;
    long number = shmprof_outline_number(&file->functions, code);
    if (PyErr_Occurred() || !shmprof_measuring.admit || as_plan(extra_of(code->object)))
        return !PyErr_Occurred();
    if (!file->module)
        return set_extra(code->object, extra_index, (void *)ruled_out) == 0;
    struct shmprof_plan *plan = PyMem_Calloc(1, sizeof *plan);
    if (!plan)
        return PyErr_NoMemory();
    plan->code = code->object;
    plan->module = file->module;
    plan->lines = file->lines;
    plan->entry = number < 0 ? -1 : 2L * file->lines + number;
    plan->waiting = number < 0 ? -1 : plan->entry + 2 * file->function_count;
    plan->first_line = code->first_line;
    plan->words = plan->module->spans[0].start;
    plan->counts = shmprof_equal(plan->module->dynamic.segment, "counts");
    plan->has_arcs = plan->module->table.sites;
    plan->link = &plans;
    if ((plan->next = plans))
        plans->link = &plan->next;
    plans = plan;
    if (set_extra(plan->code, extra_index, plan) == 0)
        return true;
    free_plan(plan);
    return PyErr_NoMemory();
}

PY_FUNCTION(adopt, arguments) {
    struct adoption file = {NULL};
    PyObject *code, *packed;
    if (!PyArg_ParseTuple(arguments, "OO&ISl", &code, shmprof_py_unwrap, &file.module, &file.lines,
                          &packed, &file.function_count))
        return NULL;
    file.functions.packed = PyBytes_AsString(packed);
    file.functions.size = PyBytes_Size(packed);
    return shmprof_outline_walk(code, assign, &file) ? none() : NULL;
}

PY_FUNCTION(prepare, unused) {
    if (interpreter && interpreter != PyInterpreterState_Get())
        return PyErr_Format(PyExc_RuntimeError, "another interpreter of this process is measured");
    if (interpreter)
        return none();
    bool is_old = python_minor() == 11;
    get_extra = is_old ? _PyCode_GetExtra : PyUnstable_Code_GetExtra;
    set_extra = is_old ? _PyCode_SetExtra : PyUnstable_Code_SetExtra;
    extra_index =
        (is_old ? _PyEval_RequestCodeExtraIndex : PyUnstable_Eval_RequestCodeExtraIndex)(free_plan);
    if (extra_index < 0)
        return PyErr_Format(PyExc_RuntimeError, "other tools hold every slot in code objects");
    interpreter = PyInterpreterState_Get();
    return none();
}

PY_FUNCTION(start, arguments) {
    struct shmprof_measuring *measuring = &shmprof_measuring;
    PyObject *admit, *was_running, *arming, *ignored, *ops;
    if (!PyArg_ParseTuple(arguments, "OOOOS", &admit, &was_running, &arming, &ignored, &ops))
        return NULL;
    copy_bytes(measuring->ops, PyBytes_AsString(ops),
               smaller((size_t)PyBytes_Size(ops), sizeof measuring->ops));
    replace_reference(&measuring->was_running, was_running);
    replace_reference(&measuring->arming, arming);
    replace_reference(&measuring->ignored, ignored);
    replace_reference(&measuring->admit, admit);
    return none();
}

PY_FUNCTION(stop, unused) {
    PyObject *armed = PyList_New(0);
    replace_reference(&shmprof_measuring.admit, NULL);
    ruled_out += 2;
    while (plans) {
        if (armed && plans->has_run && PyList_Append(armed, plans->code) < 0)
            PyErr_Clear();
        set_extra(plans->code, extra_index, NULL); /* which frees it */
    }
    return armed;
}

/* The threads that were in a callback are gone. */
PY_FUNCTION(after_fork, unused) {
    while (callbacks)
        leave_callback();
    return none();
}

struct py_method shmprof_py_plans[] = {
    PY_METHOD("prepare", prepare, PY_NOARGS, NULL),
    PY_METHOD("start", start, PY_VARARGS, NULL),
    PY_METHOD("stop", stop, PY_NOARGS, NULL),
    PY_METHOD("adopt", adopt, PY_VARARGS, NULL),
    PY_METHOD("after_fork", after_fork, PY_NOARGS, NULL),
    {NULL, NULL, 0, NULL},
};
