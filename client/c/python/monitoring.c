/* The callbacks for sys.monitoring, from Python 3.12 on. Each gets the code object first. One that
 * returns DISABLE is not called for that instruction again, which is why marks cost nothing. */
#include "record.h"

static PyObject *disable;
static bool follows_frames; /* arcs come from consecutive line events, and not from branch events */

#define CALLBACK(name)                                                                             \
    static PyObject *name(__attribute__((unused)) PyObject *self, PyObject *const *arguments,      \
                          __attribute__((unused)) Py_ssize_t count)

static int number(PyObject *object) {
    return (int)PyLong_AsLong(object);
}

static bool is_followed(const struct shmprof_plan *plan) {
    return plan->has_arcs && follows_frames;
}

static PyObject *again_if(bool wanted) {
    return wanted ? none() : new_reference(disable);
}

static PyObject *without_plan(PyObject *code) {
    return PyErr_Occurred() ? NULL : again_if(!shmprof_plan_is_ruled_out(code));
}

static struct shmprof_plan *running(PyObject *code, bool from_its_start) {
    struct shmprof_plan *plan = shmprof_plan_find(code, NULL);
    return plan && !plan->is_met ? shmprof_plan_meet(plan, NULL, from_its_start) : plan;
}

/* A frame object is made on demand, which fails only without memory. */
static void visit(struct shmprof_plan *plan, bool from_its_start) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (frame)
        shmprof_record_visit(plan, frame,
                             from_its_start ? -plan->first_line : PyFrame_GetLineNumber(frame));
}

static void step(struct shmprof_plan *plan, int line) {
    record_line(plan, line);
    PyFrameObject *frame = plan->has_arcs ? PyEval_GetFrame() : NULL;
    if (frame && follows_frames)
        shmprof_record_step(plan, frame, line);
    else if (frame)
        shmprof_record_onward(plan, line, PyFrame_GetLasti(frame));
}

CALLBACK(on_start) {
    struct shmprof_plan *plan = running(arguments[0], true);
    if (!plan)
        return without_plan(arguments[0]);
    record_entry(plan);
    if (is_followed(plan))
        visit(plan, true);
    return again_if(plan->counts || is_followed(plan));
}

CALLBACK(on_resume) {
    struct shmprof_plan *plan = running(arguments[0], false);
    if (!plan)
        return without_plan(arguments[0]);
    if (is_followed(plan))
        visit(plan, false);
    return again_if(is_followed(plan));
}

/* This event cannot be disabled, and nor can the next. */
CALLBACK(on_throw) {
    struct shmprof_plan *plan = running(arguments[0], false);
    if (plan && is_followed(plan))
        visit(plan, false);
    return PyErr_Occurred() ? NULL : none();
}

CALLBACK(on_leave) {
    struct shmprof_plan *plan = shmprof_plan_find(arguments[0], NULL);
    if (plan && is_followed(plan))
        shmprof_record_leave(plan, PyEval_GetFrame(), number(arguments[1]));
    return PyErr_Occurred() ? NULL : none();
}

CALLBACK(on_line) {
    struct shmprof_plan *plan = shmprof_plan_find(arguments[0], NULL);
    if (!plan)
        return without_plan(arguments[0]);
    step(plan, number(arguments[1]));
    return again_if(plan->counts || is_followed(plan));
}

/* A loop within one line has no line event of its own, and sys.settrace counts each round. */
CALLBACK(on_jump) {
    struct shmprof_plan *plan = shmprof_plan_find(arguments[0], NULL);
    if (!plan)
        return without_plan(arguments[0]);
    int from = number(arguments[1]), to = number(arguments[2]), line = shmprof_plan_line(plan, to);
    bool is_loop = to <= from && line == shmprof_plan_line(plan, from);
    if (is_loop)
        step(plan, line);
    return again_if(is_loop && plan->counts);
}

CALLBACK(on_branch) {
    struct shmprof_plan *plan = shmprof_plan_find(arguments[0], NULL);
    if (!plan)
        return without_plan(arguments[0]);
    if (plan->has_arcs)
        shmprof_record_onward(plan, shmprof_plan_line(plan, number(arguments[1])),
                              number(arguments[2]));
    return again_if(false);
}

static PyObject *set_up_monitoring(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *given;
    int follows;
    if (!PyArg_ParseTuple(arguments, "Op", &given, &follows))
        return NULL;
    replace_reference(&disable, given);
    follows_frames = follows;
    return none();
}

int shmprof_py_add_monitoring(PyObject *native) {
    static struct py_method functions[] = {
        PY_METHOD("set_up_monitoring", set_up_monitoring, PY_VARARGS, NULL),
        PY_METHOD("on_start", on_start, PY_FASTCALL, NULL),
        PY_METHOD("on_resume", on_resume, PY_FASTCALL, NULL),
        PY_METHOD("on_throw", on_throw, PY_FASTCALL, NULL),
        PY_METHOD("on_leave", on_leave, PY_FASTCALL, NULL),
        PY_METHOD("on_line", on_line, PY_FASTCALL, NULL),
        PY_METHOD("on_jump", on_jump, PY_FASTCALL, NULL),
        PY_METHOD("on_branch", on_branch, PY_FASTCALL, NULL),
        {NULL, NULL, 0, NULL},
    };
    return shmprof_py_add_functions(native, functions);
}
