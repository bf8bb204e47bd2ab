/* Attaching and detaching. Each function takes the lock itself, and returns 0 or -errno. */
#ifndef SHMPROF_ATTACH_H
#define SHMPROF_ATTACH_H

#include "core/state.h"

HIDDEN int shmprof_attach_by_path(struct shmprof_process *process, const char *path);
HIDDEN int shmprof_attach_by_connection(struct shmprof_process *process, int shared);

/* Attaches to `memory`, or to the file fd if `memory` is NULL. */
HIDDEN int shmprof_attach_supplied(struct shmprof_process *process, int fd, void *memory,
                                   size_t size);

/* Attaches as the environment said at startup, or else to the default socket. */
HIDDEN int shmprof_attach_from_env(struct shmprof_process *process);

/* Moves to a new region of the same daemon, for a new description or for more room. */
HIDDEN int shmprof_attach_again(struct shmprof_process *process);

/* Moves a new module into the process's region, if it has one, or records the loss. */
HIDDEN void shmprof_follow_into_region(struct shmprof_module *module);

HIDDEN int shmprof_leave_region(struct shmprof_process *process);

#endif
