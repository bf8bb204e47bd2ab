/* Attaching later with no source change: on SHMPROF_SIGNAL, or by SHMPROF_RETRY. Without one of
 * those the library installs no handler and starts no thread. */
#ifndef SHMPROF_LATE_H
#define SHMPROF_LATE_H

#include "state.h"

/* Starts waiting, if the user asked for it and no other copy does so. */
HIDDEN void shmprof_late_init(struct shmprof_process *process);

/* Around a fork, outside the lock: keep the signal handler from attaching meanwhile. */
HIDDEN void shmprof_late_hold(struct shmprof_process *process);
HIDDEN void shmprof_late_release(struct shmprof_process *process, bool is_child);

/* In a forked child, which has inherited the handler but not the thread. */
HIDDEN void shmprof_late_resume(void);

/* Stops waiting, before this copy's code is unloaded. */
HIDDEN void shmprof_late_deinit(struct shmprof_process *process);

#endif
