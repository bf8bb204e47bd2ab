/* Dynamic modules: those that a program makes while it runs, for a named counter or a Python source
 * file. Their words are ordinary counter pages, and so move, fork and merge as a compiler's do.
 * One is never freed. */
#ifndef SHMPROF_DYNAMIC_H
#define SHMPROF_DYNAMIC_H

#include "state.h"

/* Each takes two of a process's 65,530 mappings, or three with a value table. */
#define SHMPROF_MAX_DYNAMIC 10000

struct shmprof_blueprint {
    const char *format; /* up to 15 bytes */
    const char *path;
    const void *body;
    size_t body_size;
    enum shmprof_rule rule; /* RULE_SUM or RULE_OR */
    size_t words;
    size_t slots; /* of a value table that has one row, or 0 */
};

/* Finds the module with this manifest, or makes it. In an attached process it then counts in the
 * region, which may take a request to the daemon for a larger one. A failure is recorded as a loss.
 * Takes the lock itself. */
HIDDEN int shmprof_dynamic_open(struct shmprof_process *process,
                                const struct shmprof_blueprint *blueprint,
                                struct shmprof_module **module);

/* Records that something is counted nowhere. Takes the lock itself. */
HIDDEN void shmprof_dynamic_drop(struct shmprof_process *process);

/* For the last copy of the library, when it is unloaded. That may be at exit, beside threads that
 * still count, so the modules stay mapped. */
HIDDEN void shmprof_dynamic_unload_all(struct shmprof_process *process);

#endif
