/* What the user asks for: the environment, and the process's description. */
#ifndef SHMPROF_SETTINGS_H
#define SHMPROF_SETTINGS_H

#include "core/state.h"

/* Reads the environment once, since programs clear it or write their title over it. */
HIDDEN void shmprof_settings_read(struct shmprof_process *process);

/* Checks and sets a description. NULL leaves a part as it is. Returns 1 if it changed. */
HIDDEN int shmprof_settings_describe(struct shmprof_process *process, const char *name,
                                     const char *labels);

#endif
