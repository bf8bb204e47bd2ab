/* Finds the loaded module that contains an address. Value profilers call this, so it is
 * lock-free. */
#ifndef SHMPROF_DIRECTORY_H
#define SHMPROF_DIRECTORY_H

#include "core/state.h"

/* The caller holds the lock. If the directory is full, the module is not added. */
HIDDEN void shmprof_directory_add(struct shmprof_process *process, struct shmprof_module *module);
HIDDEN void shmprof_directory_remove(struct shmprof_process *process,
                                     const struct shmprof_module *module);

/* Returns NULL if no module matches. The address must be in use, so its module stays loaded. */
HIDDEN struct shmprof_module *shmprof_directory_find(struct shmprof_process *process,
                                                     uintptr_t address);

/* The start of the loaded module with this target id, or 0. */
HIDDEN uintptr_t shmprof_directory_start_of(const struct shmprof_process *process, uint64_t id);

#endif
