/* From Python 3.12 on, a line reports once and is then disabled. A new round arms such lines again,
 * so that each window and each push has all that ran in it. The daemon asks for one by changing a
 * word of the process's own module, which the events that stay on look at.
 *
 * The start of every measured function stays on. A process has no thread to wake when a window
 * opens, so some event must look for the next round before any line runs, and only that one is sure
 * to come first. Events in rarely called code alone would be cheaper, and would miss calls. */
#ifndef SHMPROF_PYTHON_ROUNDS_H
#define SHMPROF_PYTHON_ROUNDS_H

#include "plan.h"

struct shmprof_rounds {
    const uint64_t *asked;
    uint64_t begun; /* what that word held when this round began */
};

HIDDEN extern struct shmprof_rounds shmprof_rounds;

/* It runs no Python code and keeps the GIL, so every plan stays valid. */
HIDDEN void shmprof_round_begin(void);

static inline void follow_rounds(void) {
    if (load_relaxed(shmprof_rounds.asked) != shmprof_rounds.begun)
        shmprof_round_begin();
}

/* Whether an instruction's event comes too often to stay on. */
HIDDEN bool shmprof_round_is_hot(const struct shmprof_plan *plan, int offset);

#endif
