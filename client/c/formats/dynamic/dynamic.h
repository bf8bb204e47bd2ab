/* Dynamic modules: those that a program makes while it runs, for a named counter or a Python source
 * file. Their words are ordinary counter pages, and so move, fork and merge as a compiler's do.
 * One is never freed. */
#ifndef SHMPROF_DYNAMIC_H
#define SHMPROF_DYNAMIC_H

#include "core/state.h"

/* One that stands alone takes two of a process's 65,530 mappings, or three with a value table. */
#define SHMPROF_MAX_DYNAMIC 10000

struct shmprof_spec {
    const char *format; /* up to 15 bytes */
    const char *path;
    const void *body;
    size_t body_size;
    const char *segment; /* the name of its words, which are sums or a level: up to 7 bytes */
    size_t words;
    size_t slots; /* of a value table that has one row, or 0 */
    /* It may become a member of a bundle, whose value table has SHMPROF_BUNDLE_ROWS rows. The
     * module of a member is good only for counting in, and for its claim. */
    bool may_share;
    size_t shared_sites;
};

/* Finds the module with this manifest, or makes it. In an attached process it then counts in the
 * region, which may take a request to the daemon for a larger one. A failure is recorded as a loss.
 * Takes the lock itself. */
HIDDEN int shmprof_dynamic_open(struct shmprof_process *process, const struct shmprof_spec *spec,
                                struct shmprof_module **module);

/* The modules and members that do not have this format. The caller holds the lock. */
HIDDEN size_t shmprof_dynamic_count_others(const struct shmprof_process *process,
                                           const char *format);

/* Records the loss `dropped` for something that cannot be counted. Takes the lock itself. */
HIDDEN void shmprof_dynamic_drop(struct shmprof_process *process);

/* Called when the last copy of the library is unloaded. That may be at exit, while other threads
 * still count, so the modules stay mapped. */
HIDDEN void shmprof_dynamic_unload_all(struct shmprof_process *process);

#endif
