/* The ways to attach, and the way out. Each takes the lock itself, and returns 0 or -errno. */
#ifndef SHMPROF_ATTACH_H
#define SHMPROF_ATTACH_H

#include "state.h"

HIDDEN int shmprof_attach_by_path(struct shmprof_process *process, const char *path);
HIDDEN int shmprof_attach_by_connection(struct shmprof_process *process, int shared);

/* Into the file fd, or if memory is not NULL, into that. */
HIDDEN int shmprof_attach_supplied(struct shmprof_process *process, int fd, void *memory,
                                   size_t size);

/* In the way that the environment named at startup, or else to the default socket. */
HIDDEN int shmprof_attach_as_told(struct shmprof_process *process);

/* Moves to a new region of the same daemon, for a new description or for more room. */
HIDDEN int shmprof_attach_again(struct shmprof_process *process);

HIDDEN int shmprof_leave_region(struct shmprof_process *process);

#endif
