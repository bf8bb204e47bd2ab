/* Finding out the layout of clang's gcov counters.
 *
 * clang leaves no table of them that can be found. Each object has a function that writes its file
 * by calls to the runtime, so that function is run against wrappers that record those calls. */
#ifndef SHMPROF_GCOV_DESCRIBE_H
#define SHMPROF_GCOV_DESCRIBE_H

#include "core/state.h"

/* Adds what `write` would write to the objects of shmprof_gcc_module. It returns false if there
 * is no memory for that. Only constructors may call it. */
HIDDEN bool shmprof_gcov_describe(void (*write)(void));

/* Zeroed memory that lasts as long as the module, or NULL. Only constructors may call it. */
HIDDEN void *shmprof_gcov_allocate(size_t size);

/* Makes every attach fail with a message. */
HIDDEN void shmprof_gcov_give_up(void);

#endif
