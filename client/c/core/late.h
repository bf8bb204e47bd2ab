/* Attaching later without changing the program: on SHMPROF_SIGNAL, or by SHMPROF_RETRY. Without one
 * of those the library installs no handler and starts no thread. */
#ifndef SHMPROF_LATE_H
#define SHMPROF_LATE_H

#include "core/state.h"

/* Starts waiting, if the user asked for it and no other copy does so. */
HIDDEN void shmprof_late_init(struct shmprof_process *process);

/* Call these around a fork, outside the lock. They keep the signal handler from attaching. */
HIDDEN void shmprof_late_hold(struct shmprof_process *process);
HIDDEN void shmprof_late_release(struct shmprof_process *process, bool is_child);

/* Restarts the retry thread in a forked child, which inherits only the signal handler. */
HIDDEN void shmprof_late_resume(void);

/* Stops waiting, before this copy's code is unloaded. */
HIDDEN void shmprof_late_deinit(struct shmprof_process *process);

#endif
