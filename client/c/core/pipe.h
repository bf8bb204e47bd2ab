/* Keeps private pages alive in a pipe, so their final state can be read after a remapping. */
#ifndef SHMPROF_PIPE_H
#define SHMPROF_PIPE_H

#include "core/sys.h"

#define PIPE_BYTES 65536 /* what a pipe holds by default, and a multiple of every page size */

/* After any failure the pipe is closed, and every call fails. */
struct shmprof_pipe {
    int fd[2];
};

/* Opens the pipe only if vmsplice shares pages with it, rather than copying them. */
HIDDEN void shmprof_pipe_open(struct shmprof_pipe *pipe);
HIDDEN void shmprof_pipe_close(struct shmprof_pipe *pipe);

/* Returns how many of the words it now holds: whole pages, or 0. */
HIDDEN size_t shmprof_pipe_hold(struct shmprof_pipe *pipe, uint64_t *start, size_t words,
                                size_t page_size);
HIDDEN bool shmprof_pipe_read(struct shmprof_pipe *pipe, uint64_t *into, size_t words);

#endif
