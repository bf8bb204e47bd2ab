/* Giving a forked child counters of its own. */
#ifndef SHMPROF_FORK_H
#define SHMPROF_FORK_H

#include "core/state.h"

/* Registers this copy's fork handlers. Call it before the module's other constructors: a child
 * handler that ran before ours would count in the parent's region. */
HIDDEN void shmprof_fork_init(struct shmprof_process *process);

/* Only registers the handlers, for an executable that must do so before any library does. */
HIDDEN void shmprof_fork_register(void);

/* Hands the handling of forks to another copy. The caller holds the lock. */
HIDDEN void shmprof_fork_deinit(struct shmprof_process *process);

#endif
