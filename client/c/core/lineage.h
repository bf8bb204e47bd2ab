/* Accounts for the counts from before a fork. The caller holds the lock. */
#ifndef SHMPROF_LINEAGE_H
#define SHMPROF_LINEAGE_H

#include "core/state.h"

/* Call this in the parent, just before a fork. */
HIDDEN void shmprof_lineage_prepare(struct shmprof_module *module);

/* Call this in both the parent and the child, just after the fork. */
HIDDEN void shmprof_lineage_forked(struct shmprof_module *module, bool is_child);

/* Call this in a child whose counters have just left its parent's. */
HIDDEN void shmprof_lineage_restarted(struct shmprof_module *module);

/* Call this when the counters start from those of a seat's earlier children, which are no part of
 * this process's history. */
HIDDEN void shmprof_lineage_discount(struct shmprof_module *module);

/* Adds to the module's origin the work that another process of its tree has already reported. Call
 * this after the module has moved into a region, and before its entry is ready. */
HIDDEN void shmprof_lineage_deduct(struct shmprof_module *module);

/* Call this when the counters no longer hold work from before any fork. */
HIDDEN void shmprof_lineage_forget(struct shmprof_module *module);

#endif
