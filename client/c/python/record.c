#include "record.h"

#include "dynamic.h"
#include "log.h"

/* Which arcs a file has is not known in advance, so its value table serves as a hash table of them.
 * Only the holder of the GIL writes to it. Probing starts by line, to touch few pages. */
static void record_arc(const struct shmprof_plan *plan, int from, int to) {
    struct shmprof_module *module = plan->module;
    const struct shmprof_table *table = &module->table;
    uint64_t key = ((uint64_t)(uint32_t)from << 32 | (uint32_t)to) ^ SHMPROF_KEY_MASK;
    size_t at = (size_t)(uint32_t)(from > to ? from : to) * table->sites / plan->lines;
    for (size_t left = table->sites; left; left--, at++) {
        struct shmprof_slot *slot = &table->slots[at = at < table->sites ? at : 0];
        uint64_t found = load_relaxed(&slot->key);
        if (found == key || (!found && (compare_swap(&slot->key, &found, key) || found == key))) {
            if (plan->counts || !load_relaxed(&slot->count))
                count_once(&slot->count, false);
            return;
        }
    }
    if (!module->dynamic.is_full) {
        module->dynamic.is_full = true;
        shmprof_dynamic_drop(module->process);
        (void)shmprof_fail(module->process, -ENOSPC, "%s has more arcs than fit", module->path);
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

/* The handler of a `with` has that statement's line. An exception that passes through it is not
 * the body's ordinary way out, which it would look like as an arc. */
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
    for (int left = plan->size; line > 0 && left > 0; left -= 2) { /* `while True: pass` circles */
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
