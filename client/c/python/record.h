/* Writing what ran into a file's module. An arc leads from one line of a frame to its next, as in
 * coverage.py: the negated first line of the code stands for the way in and the way out. */
#ifndef SHMPROF_PYTHON_RECORD_H
#define SHMPROF_PYTHON_RECORD_H

#include "memory/table.h"
#include "plan.h"

static inline void record_line(const struct shmprof_plan *plan, int line) {
    if (line > 0 && (unsigned)line < plan->lines)
        count_once(&plan->words[line], false);
}

static inline void record_entry(const struct shmprof_plan *plan) {
    if (plan->entry >= 0)
        count_once(&plan->words[plan->entry], false);
}

/* These follow a frame from line to line, and are for plans that have arcs. A visit lasts from
 * when the frame starts or resumes until it yields or ends. `offset` is its instruction's. */
HIDDEN void shmprof_record_visit(struct shmprof_plan *plan, const PyFrameObject *frame, int line);
HIDDEN void shmprof_record_step(struct shmprof_plan *plan, PyFrameObject *frame, int line);
HIDDEN void shmprof_record_leave(struct shmprof_plan *plan, const PyFrameObject *frame, int offset);

/* Without following frames: records the arc that execution must take from `line` once it is at
 * `offset`, unless a branch or an exception comes first. */
HIDDEN void shmprof_record_onward(struct shmprof_plan *plan, int line, int offset);

#endif
