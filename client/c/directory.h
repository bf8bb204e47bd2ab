/* Which loaded module an address lies in. Value profilers ask this, so a lookup takes no lock. */
#ifndef SHMPROF_DIRECTORY_H
#define SHMPROF_DIRECTORY_H

#include "state.h"

/* The caller holds the lock. A module that finds the directory full is never found. */
HIDDEN void shmprof_directory_add(struct shmprof_process *process, struct shmprof_module *module);
HIDDEN void shmprof_directory_remove(struct shmprof_process *process,
                                     const struct shmprof_module *module);

/* The address must be in use, so that its module cannot be unloaded meanwhile. NULL: none. */
HIDDEN struct shmprof_module *shmprof_directory_find(struct shmprof_process *process,
                                                     uintptr_t address);

/* The start of the loaded module with this target id, or 0. */
HIDDEN uintptr_t shmprof_directory_start_of(const struct shmprof_process *process, uint64_t id);

#endif
