/* The callbacks for sys.monitoring, from Python 3.12 on. Each gets the code object first. One that
 * returns DISABLE is not called for that instruction again until the next round.
 *
 * The start of a measured function always stays on, so that no call is missed and a new round is
 * noticed before the call's lines run. A loop or a coroutine that turns slowly looks for a new
 * round too.
 */
#include "record.h"
#include "rounds.h"

static PyObject *disable;
static bool follows_frames; /* arcs come from consecutive line events, and not from branch events */

#define CALLBACK(name)                                                                             \
    static PyObject *name(UNUSED PyObject *self, PyObject *const *arguments,                       \
                          UNUSED Py_ssize_t count)

static int number(PyObject *object) {
    return (int)PyLong_AsLong(object);
}

static bool is_followed(const struct shmprof_plan *plan) {
    return plan->has_arcs && follows_frames;
}

static PyObject *again_if(bool wanted) {
    return wanted ? none() : new_reference(disable);
}

static PyObject *in_next_round(struct shmprof_plan *plan) {
    plan->is_spent = true;
    return again_if(false);
}

static PyObject *without_plan(PyObject *code) {
    return PyErr_Occurred() ? NULL : again_if(!shmprof_plan_is_ruled_out(code));
}

static struct shmprof_plan *running(PyObject *code, bool from_its_start) {
    struct shmprof_plan *plan = shmprof_plan_find(code, NULL);
    return plan && !plan->has_run ? shmprof_plan_begin(plan, NULL, from_its_start) : plan;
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
    follow_rounds();
    record_entry(plan);
    if (is_followed(plan))
        visit(plan, true);
    return again_if(plan->entry >= 0 || is_followed(plan) || !shmprof_round_is_hot(plan, 0));
}

CALLBACK(on_resume) {
    struct shmprof_plan *plan = running(arguments[0], false);
    if (!plan)
        return without_plan(arguments[0]);
    follow_rounds();
    if (is_followed(plan))
        visit(plan, false);
    return again_if(is_followed(plan) || !shmprof_round_is_hot(plan, number(arguments[1])));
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
    return plan->counts || is_followed(plan) ? none() : in_next_round(plan);
}

/* A loop within one line has no line event of its own, and sys.settrace counts each turn. */
CALLBACK(on_jump) {
    struct shmprof_plan *plan = shmprof_plan_find(arguments[0], NULL);
    if (!plan)
        return without_plan(arguments[0]);
    int from = number(arguments[1]), to = number(arguments[2]);
    if (to > from)
        return again_if(false);
    follow_rounds();
    if (plan->counts && shmprof_plan_line(plan, to) == shmprof_plan_line(plan, from)) {
        step(plan, shmprof_plan_line(plan, to));
        return none();
    }
    return shmprof_round_is_hot(plan, from) ? in_next_round(plan) : none();
}

CALLBACK(on_branch) {
    struct shmprof_plan *plan = shmprof_plan_find(arguments[0], NULL);
    if (!plan)
        return without_plan(arguments[0]);
    if (plan->has_arcs)
        shmprof_record_onward(plan, shmprof_plan_line(plan, number(arguments[1])),
                              number(arguments[2]));
    return in_next_round(plan);
}

PY_FUNCTION(set_up_monitoring, arguments) {
    PyObject *given;
    int follows;
    if (!PyArg_ParseTuple(arguments, "Op", &given, &follows))
        return NULL;
    replace_reference(&disable, given);
    follows_frames = follows;
    return none();
}

struct py_method shmprof_py_monitoring[] = {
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
