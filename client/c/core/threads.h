/* Decides whether modules count in lanes, and records in the region when counts may have raced. The
 * caller holds the lock, unless a function says otherwise. */
#ifndef SHMPROF_THREADS_H
#define SHMPROF_THREADS_H

#include "core/state.h"

/* Decides whether a copy's modules count in lanes, or get their atomic increments back. Call it
 * before they first move into a region. Calling it again does nothing. */
HIDDEN void shmprof_threads_join(struct shmprof_process *process, struct shmprof_module *module);

/* Logs a line if the module cannot use its lanes. It needs no lock. */
HIDDEN void shmprof_threads_log(const struct shmprof_module *module);

/* Makes the first `count` lanes ready for use in the region. Returns false if there is no room. */
HIDDEN bool shmprof_threads_ready_lanes(struct shmprof_process *process, uint32_t count);

/* Brings the region's header and entries up to date. It makes no system call. */
HIDDEN void shmprof_threads_publish(struct shmprof_process *process);

/* Call this in a forked child, where every thread but the caller is gone. */
HIDDEN void shmprof_threads_forked(struct shmprof_process *process);

#endif
