#include "record.h"

#include "core/log.h"
#include "formats/dynamic/dynamic.h"

/* Which arcs a file has is not known in advance, so its value table serves as a hash table of them.
 * Only the holder of the GIL writes to it. Probing starts by line, to touch few pages. */
static void record_arc(const struct shmprof_plan *plan, int from, int to) {
    struct shmprof_module *module = plan->module;
    const struct shmprof_table *table = &module->table;
    uint64_t key = ((uint64_t)(uint32_t)from << 32 | (uint32_t)to) ^ SHMPROF_KEY_MASK;
    size_t at = (size_t)(uint32_t)(from > to ? from : to) * table->sites / plan->lines;
    for (size_t left = table->sites; left; left--, at++) {
        struct shmprof_slot *slot = &table->slots[at = at < table->sites ? at : 0];
        for (size_t row = 0; row < table->rows; row++, slot += module->row_length) {
            uint64_t found = load_relaxed(&slot->key);
            if (found == key ||
                (!found && (compare_swap(&slot->key, &found, key) || found == key))) {
                count_once(&slot->count, false);
                return;
            }
        }
    }
    if (!module->dynamic.is_full) {
        module->dynamic.is_full = true;
        shmprof_dynamic_drop(module->process);
        PyObject *name = PyObject_GetAttrString(plan->code, "co_filename");
        const char *path = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
        shmprof_fail(module->process, -ENOSPC, "the arc table of %s is full", path ? path : "?");
        Py_DecRef(name);
        PyErr_Clear();
    }
}

/* The frame is nearly always the last. Several threads or greenlets can run the same code. */
static struct shmprof_visit *find_visit(const struct shmprof_plan *plan,
                                        const PyFrameObject *frame) {
    for (size_t i = plan->visit_count; i--;)
        if (plan->visits[i].frame == frame)
            return &plan->visits[i];
    return NULL;
}

void shmprof_record_visit(struct shmprof_plan *plan, const PyFrameObject *frame, int line) {
    if (plan->visit_count == plan->visit_room) {
        size_t room = plan->visit_room * 2 + 2;
        struct shmprof_visit *visits = PyMem_Realloc(plan->visits, room * sizeof *visits);
        if (!visits)
            return;
        plan->visits = visits;
        plan->visit_room = room;
    }
    plan->visits[plan->visit_count++] = (struct shmprof_visit){frame, line};
}

/* A `with` handler has that statement's line. An exception that passes through it is skipped,
 * because its arc would look like the body's normal exit. */
void shmprof_record_step(struct shmprof_plan *plan, PyFrameObject *frame, int line) {
    if (line <= 0 || op_at(plan, PyFrame_GetLasti(frame)) == OP_HANDLER)
        return;
    struct shmprof_visit *visit = find_visit(plan, frame);
    if (!visit) {
        shmprof_record_visit(plan, frame, line);
        return;
    }
    record_arc(plan, visit->line, line);
    visit->line = line;
}

void shmprof_record_leave(struct shmprof_plan *plan, const PyFrameObject *frame, int offset) {
    struct shmprof_visit *visit = find_visit(plan, frame);
    if (!visit)
        return;
    enum shmprof_op op = op_at(plan, offset);
    if (op != OP_YIELD && op != OP_RESUME)
        record_arc(plan, visit->line, -plan->first_line);
    for (plan->visit_count--; visit < plan->visits + plan->visit_count; visit++)
        visit[0] = visit[1];
}

void shmprof_record_onward(struct shmprof_plan *plan, int line, int offset) {
    int argument = 0;
    for (int left = plan->size; line > 0 && left > 0; left -= 2) { /* loops */
        enum shmprof_op op = op_at(plan, offset);
        int here = shmprof_plan_line(plan, offset);
        if (here > 0 && here != line) {
            record_arc(plan, line, here);
            return;
        }
        if (op == OP_RETURN)
            record_arc(plan, line, -plan->first_line);
        if (op == OP_RETURN || op == OP_UNDECIDED)
            return;
        argument = argument << 8 | plan->instructions[offset + 1];
        do
            offset += 2;
        while (op_at(plan, offset) == OP_CACHE);
        offset += op == OP_FORWARD ? 2 * argument : op == OP_BACKWARD ? -2 * argument : 0;
        argument = op == OP_EXTENDED ? argument : 0;
    }
}

PY_FUNCTION(mark, arguments) {
    struct shmprof_module *module;
    size_t slot;
    if (!PyArg_ParseTuple(arguments, "O&n", shmprof_py_unwrap, &module, &slot))
        return NULL;
    if (module && slot < module->dynamic.words)
        count_once(&module->spans[0].start[slot], false);
    return none();
}

PY_FUNCTION(notice, object) {
    PyFrameObject *frame = (PyFrameObject *)object;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    struct shmprof_plan *plan = shmprof_plan_find(code, frame);
    if (plan && (plan = shmprof_plan_begin(plan, frame, false)) && plan->has_arcs)
        shmprof_record_visit(plan, frame, PyFrame_GetLineNumber(frame));
    Py_DecRef(code);
    return PyErr_Occurred() ? NULL : none();
}

struct py_method shmprof_py_recording[] = {
    PY_METHOD("mark", mark, PY_VARARGS, NULL),
    PY_METHOD("notice", notice, PY_ONE_ARG, NULL),
    {NULL, NULL, 0, NULL},
};
