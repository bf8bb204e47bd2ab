/* Turns a module's rewritten increments back into atomic ones, in a process without lanes. */
#ifndef SHMPROF_RELOCK_H
#define SHMPROF_RELOCK_H

#include "core/state.h"

/* `module` is a copy's main module. Its area and its GCC module's must be set. If other threads may
 * be running its code, only one byte of each instruction changes, and they all add to lane 0.
 * Otherwise the code becomes what the linker made. Returns false if nothing was changed. */
HIDDEN bool shmprof_relock(const struct shmprof_module *module, bool may_be_running);

#endif
