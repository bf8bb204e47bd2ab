/* A pool is a region that has only seats. A process makes one when its daemon asks, because many of
 * its children have ended soon after they began. From then on a fork costs the daemon nothing.
 *
 * Children prefer the pool only while a daemon holds a lock on it. So none counts in a pool that
 * was refused, or that a restarted daemon could not find, if it can announce a region instead. The
 * caller holds the process's lock. */
#ifndef SHMPROF_POOL_H
#define SHMPROF_POOL_H

#include "core/state.h"

/* Makes, replaces or closes the pool. Call this in an attached process, just before a fork. */
HIDDEN void shmprof_pool_prepare(struct shmprof_process *process);

/* The open pool for this process's children, or NULL. */
HIDDEN struct shmprof_region *shmprof_pool_of(struct shmprof_process *process);

#endif
