/* Who reports a module's counts: a region, the stock runtime's writer, or nobody yet. */
#ifndef SHMPROF_HOLDER_H
#define SHMPROF_HOLDER_H

#include "core/state.h"

/* Reserves the counters for a region, or returns false if the stock writer has them. The caller of
 * these two functions holds the lock. */
HIDDEN bool shmprof_hold_for_region(struct shmprof_module *module);
HIDDEN void shmprof_release_from_region(struct shmprof_module *module);

/* Returns the previous holder. If there was none, the stock writer now holds the counters, and the
 * lanes have been drained into them. This takes no lock, because it runs at exit. */
HIDDEN enum shmprof_holder shmprof_hold_for_stock(struct shmprof_module *module);
HIDDEN void shmprof_release_from_stock(struct shmprof_module *module);

/* After a detach, subtracts the counts that a region has kept. The caller holds the lock. */
HIDDEN void shmprof_settle_for_stock(struct shmprof_module *module);

/* Completes a reset after the stock runtime has zeroed the counters. The caller holds the lock if
 * the module has forked. */
HIDDEN void shmprof_follow_reset(struct shmprof_module *module);

#endif
