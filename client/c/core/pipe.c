#include "core/pipe.h"

#include <sys/uio.h>

static long splice_pages(const struct shmprof_pipe *pipe, volatile void *pages, size_t size) {
    struct iovec range = {(void *)pages, size};
    return sys(vmsplice, pipe->fd[1], &range, 1, SPLICE_F_NONBLOCK);
}

void shmprof_pipe_close(struct shmprof_pipe *pipe) {
    sys_close(pipe->fd[0]);
    sys_close(pipe->fd[1]);
    pipe->fd[0] = pipe->fd[1] = -1;
}

void shmprof_pipe_open(struct shmprof_pipe *pipe) {
    pipe->fd[0] = pipe->fd[1] = -1;
    if (sys(pipe2, pipe->fd, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    volatile uint64_t probe = 1;
    uint64_t seen = 0;
    if (splice_pages(pipe, &probe, sizeof probe) == sizeof probe) {
        probe = 2;
        sys(read, pipe->fd[0], &seen, sizeof seen);
    }
    if (seen != 2)
        shmprof_pipe_close(pipe);
}

size_t shmprof_pipe_hold(struct shmprof_pipe *pipe, uint64_t *start, size_t words,
                         size_t page_size) {
    if (pipe->fd[0] < 0)
        return 0;
    /* The pipe must get this process's own page, not one that a first write would replace. */
    for (size_t i = 0; i < words; i += page_size / sizeof *start)
        fetch_add((volatile uint64_t *)&start[i], 0);
    long held = splice_pages(pipe, start, words * sizeof *start);
    if (held > 0 && (size_t)held % page_size == 0)
        return (size_t)held / sizeof *start;
    shmprof_pipe_close(pipe);
    return 0;
}

bool shmprof_pipe_read(struct shmprof_pipe *pipe, uint64_t *into, size_t words) {
    long size = (long)(words * sizeof *into);
    if (pipe->fd[0] >= 0 && sys(read, pipe->fd[0], into, size) == size)
        return true;
    shmprof_pipe_close(pipe);
    return false;
}
