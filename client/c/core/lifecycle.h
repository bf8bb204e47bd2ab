/* What happens when a module is loaded and unloaded. */
#ifndef SHMPROF_LIFECYCLE_H
#define SHMPROF_LIFECYCLE_H

#include "core/state.h"

/* True in Python's extension, which does not attach on load and is never unloaded. */
HIDDEN extern bool shmprof_serves_interpreter;

/* Acts on the environment, unless that has been done. */
HIDDEN void shmprof_start(struct shmprof_process *process);

/* Runs after GCC's constructors. The GCC module and the attach at startup wait for it. */
HIDDEN void shmprof_on_gcc_ready(void);

#endif
