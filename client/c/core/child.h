/* Giving a forked child counters of its own. */
#ifndef SHMPROF_CHILD_H
#define SHMPROF_CHILD_H

#include "core/state.h"

/* Call this in the child of an attached process, with the lock held. It never waits. */
HIDDEN void shmprof_child_restart(struct shmprof_process *process);

#endif
