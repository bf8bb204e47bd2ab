/* Moving the process's modules into and out of its region. The caller holds the lock. */
#ifndef SHMPROF_PLACEMENT_H
#define SHMPROF_PLACEMENT_H

#include "core/state.h"

/* Returns 0 if the process can attach. Otherwise logs why not, and returns -errno. */
HIDDEN int shmprof_placement_check(struct shmprof_process *process);

/* The size of a region for the loaded modules. A supplied one is sized for the worst case. */
HIDDEN uint64_t shmprof_placement_size(struct shmprof_process *process, bool supplied);

/* The extra room to ask for: enough for modules whose constructors have yet to run, and for as many
 * dynamic modules again, so that a process that keeps creating them seldom has to move. */
HIDDEN uint64_t shmprof_placement_pending_size(struct shmprof_process *process);

/* Moves every module into `region`, which becomes the process's, or is closed on failure.
 * `flags` go on the entries of modules that come from an earlier region. */
HIDDEN int shmprof_placement_enter(struct shmprof_process *process, struct shmprof_region *region,
                                   uint32_t flags);

/* Moves a library that was loaded later into the process's region. -ENOSPC: it does not fit. */
HIDDEN int shmprof_placement_add(struct shmprof_module *module);

/* The same for a module that no thread can have used yet, because the lock has been held since it
 * was listed. Only so can it add to an earlier entry exactly. On failure it stays private. */
HIDDEN void shmprof_placement_add_unused(struct shmprof_module *module);

/* Notes that a library is about to be unloaded. */
HIDDEN void shmprof_placement_remove(struct shmprof_module *module);

/* Moves every module back to private memory, and closes the region. */
HIDDEN int shmprof_placement_leave(struct shmprof_process *process);

#endif
