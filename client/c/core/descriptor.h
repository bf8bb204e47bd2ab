/* Descriptors that the library keeps open without the program's knowledge. */
#ifndef SHMPROF_DESCRIPTOR_H
#define SHMPROF_DESCRIPTOR_H

#include "core/state.h"

/* Takes ownership of fd, which must be close-on-exec, and moves it off the low numbers. */
HIDDEN void shmprof_keep(struct shmprof_kept *kept, int fd);

/* The descriptor, or -1 if the program has closed or replaced it. */
HIDDEN int shmprof_kept_fd(struct shmprof_kept *kept);

HIDDEN void shmprof_kept_close(struct shmprof_kept *kept);

/* A close-on-exec duplicate, or -errno. */
HIDDEN int shmprof_duplicate(int fd);

#endif
