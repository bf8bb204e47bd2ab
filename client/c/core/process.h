/* Finding the process's shared state, joining and leaving it, and its lock. */
#ifndef SHMPROF_PROCESS_H
#define SHMPROF_PROCESS_H

#include "core/state.h"

/* Adds this copy's module to the process. The first copy creates the state, sets *created, and
 * adds every other loaded module too, so that one attach covers them all. NULL: out of memory. */
HIDDEN struct shmprof_process *shmprof_process_join(bool *created);

/* Takes this copy's modules off the list. The caller holds the lock. */
HIDDEN void shmprof_process_unlist(struct shmprof_process *process);

/* Ends this copy's use of the state. Returns true if the caller was its last user. */
HIDDEN bool shmprof_process_leave(struct shmprof_process *process);

/* Every call into this copy must be bracketed by these two, because destructors also run at exit,
 * while other threads may be using the state. A NULL result needs no shmprof_process_put. */
HIDDEN struct shmprof_process *shmprof_process_get(void);
HIDDEN void shmprof_process_put(void);

/* A lock that makes no system call unless it is contended. */
HIDDEN bool shmprof_mutex_try(uint32_t *mutex);
HIDDEN void shmprof_mutex_take(uint32_t *mutex);
HIDDEN void shmprof_mutex_give(uint32_t *mutex);

/* Signals are blocked while the lock is held, and nothing waits for a daemon under it. */
HIDDEN void shmprof_lock(struct shmprof_process *process);
HIDDEN bool shmprof_lock_within(struct shmprof_process *process, uint64_t milliseconds);
HIDDEN void shmprof_unlock(struct shmprof_process *process);

/* Does nothing if this copy has no process. */
HIDDEN void shmprof_under_lock(struct shmprof_module *module,
                               void (*action)(struct shmprof_module *));

#endif
