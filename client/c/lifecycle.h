/* What happens when a module is loaded and unloaded. */
#ifndef SHMPROF_LIFECYCLE_H
#define SHMPROF_LIFECYCLE_H

#include "sys.h"

/* A twin is pending until this has run, and its copy's attach at startup waits for it. */
HIDDEN void shmprof_on_twin_ready(void);

#endif
