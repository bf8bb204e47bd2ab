#include "core/pool.h"

#include "core/descriptor.h"
#include "link/daemon.h"
#include "memory/file.h"

static bool is_open(const struct shmprof_region *region) {
    return region->header && region->is_pool &&
           load_relaxed(&region->header->pool) == SHMPROF_POOL_OPEN;
}

struct shmprof_region *shmprof_pool_of(struct shmprof_process *process) {
    struct shmprof_region *pool =
        process->pool.region.header ? &process->pool.region : &process->region;
    return is_open(pool) ? pool : NULL;
}

static void replace_pool(struct shmprof_process *process, uint64_t size) {
    uint64_t head =
        sizeof(struct shmprof_header) + SHMPROF_POOL_SEATS * sizeof(struct shmprof_seat);
    head = round_up(head, process->page_size);
    struct shmprof_region made;
    if (size <= head || shmprof_region_create(process, &made, head, size) < 0)
        return;
    made.is_pool = true;
    made.header->pid = 0;
    made.header->used = head;
    made.header->pool = SHMPROF_POOL_OPEN;
    if (shmprof_daemon_announce(process, &made) < 0) {
        shmprof_region_close(&made);
        return;
    }
    shmprof_region_close(&process->pool.region);
    process->pool = (struct shmprof_pool){.region = made,
                                          .serves = process->region.file.inode,
                                          .maker = (uint32_t)process->forking_pid};
}

static bool is_held_by_daemon(struct shmprof_region *pool) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = SHMPROF_DAEMON_BYTE, .l_len = 1};
    return sys(fcntl, shmprof_kept_fd(&pool->file), F_OFD_GETLK, &lock) == 0 &&
           lock.l_type != F_UNLCK;
}

void shmprof_pool_prepare(struct shmprof_process *process) {
    struct shmprof_pool *pool = &process->pool;
    /* A copy from the first release can switch the process to another region and leave the pool. */
    if (!is_open(&pool->region) || pool->serves != process->region.file.inode)
        shmprof_region_close(&pool->region);
    uint64_t *asked = &process->region.header->pool_size;
    if (load_relaxed(asked) && !process->region.supplied)
        replace_pool(process, __atomic_exchange_n(asked, 0, __ATOMIC_SEQ_CST));
    struct shmprof_region *open = shmprof_pool_of(process);
    pool->is_held = open && is_held_by_daemon(open);
    pool->was_held |= pool->is_held;
}
