/* Writing what ran into a file's module. An arc leads from one line of a frame to its next, as in
 * coverage.py: the negated first line of the code stands for the way in and the way out. */
#ifndef SHMPROF_PYTHON_RECORD_H
#define SHMPROF_PYTHON_RECORD_H

#include "plan.h"
#include "table.h"

/* A slot is a word that counts, or a byte that is set. */
static inline void record_in(uint64_t *words, bool counts, size_t slot) {
    if (counts)
        count_once(&words[slot], false);
    else
        __atomic_store_n((uint8_t *)words + slot, 1, __ATOMIC_RELAXED);
}

static inline void record_line(const struct shmprof_plan *plan, int line) {
    if (line > 0 && (unsigned)line < plan->lines)
        record_in(plan->words, plan->counts, (size_t)line);
}

static inline void record_entry(const struct shmprof_plan *plan) {
    if (plan->entry >= 0)
        record_in(plan->words, plan->counts, (size_t)plan->entry);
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
