/* What happens when a module is loaded and unloaded. */
#ifndef SHMPROF_LIFECYCLE_H
#define SHMPROF_LIFECYCLE_H

#include "state.h"

/* True in Python's extension. That copy does not attach when it is loaded, and is never unloaded.
 */
HIDDEN extern bool shmprof_serves_interpreter;

/* Acts on the environment, unless that has been done. */
HIDDEN void shmprof_start(struct shmprof_process *process);

/* Moves a new module into the process's region, if it has one, or records the loss. */
HIDDEN void shmprof_follow_into_region(struct shmprof_module *module);

/* A twin is pending until this has run, and its copy's attach at startup waits for it. */
HIDDEN void shmprof_on_twin_ready(void);

#endif
