/* Who reports a module's counts: a region, the stock runtime's writer, or nobody yet. */
#ifndef SHMPROF_HOLDER_H
#define SHMPROF_HOLDER_H

#include "state.h"

/* Keeps the stock runtime away from the counters. Returns false if it got there first. The caller
 * of these two holds the lock. */
HIDDEN bool shmprof_hold_for_region(struct shmprof_module *module);
HIDDEN void shmprof_let_go_of_region(struct shmprof_module *module);

/* Returns who held the counters. If it was nobody, they are now the stock writer's. This takes no
 * lock, because it runs at exit. */
HIDDEN enum shmprof_holder shmprof_hold_for_stock(struct shmprof_module *module);
HIDDEN void shmprof_let_go_of_stock(struct shmprof_module *module);

/* After a detach, takes out of the counters what a region holds. The caller holds the lock. */
HIDDEN void shmprof_settle_for_stock(struct shmprof_module *module);

/* The rest of a reset, of which the stock runtime has done its part. The caller holds the lock if
 * the module has forked. */
HIDDEN void shmprof_follow_reset(struct shmprof_module *module);

#endif
