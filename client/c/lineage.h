/* What a fork means for the counts from before it. The caller holds the lock. */
#ifndef SHMPROF_LINEAGE_H
#define SHMPROF_LINEAGE_H

#include "state.h"

/* In the parent, just before a fork. */
HIDDEN void shmprof_lineage_prepare(struct shmprof_module *module);

/* In the parent and in the child, just after it. */
HIDDEN void shmprof_lineage_forked(struct shmprof_module *module, bool is_child);

/* In a child whose counters have just started again at zero. */
HIDDEN void shmprof_lineage_born(struct shmprof_module *module);

/* After a module that forked while unattached has moved into a region, before it is marked ready:
 * adds to its origin the work that a relative has reported already. */
HIDDEN void shmprof_lineage_claim(struct shmprof_module *module);

/* When the counters no longer hold the work from before any fork. */
HIDDEN void shmprof_lineage_forget(struct shmprof_module *module);

#endif
