#include "core/attach.h"

#include <poll.h>
#include <sys/stat.h>

#include "core/descriptor.h"
#include "core/log.h"
#include "core/placement.h"
#include "core/process.h"
#include "core/text.h"
#include "link/connection.h"
#include "link/daemon.h"
#include "memory/file.h"

/* Without this pause, a stopped daemon would cost one timeout for every new module. */
#define GROWTH_PAUSE_MS 60000

/* A failed switch leaves the process attached where it was. */
static int set_status(struct shmprof_process *process, int result) {
    shmprof_lock(process);
    process->status = process->region.header ? 0 : result;
    shmprof_unlock(process);
    return result;
}

static int check(struct shmprof_process *process) {
    shmprof_lock(process);
    int result = shmprof_placement_check(process);
    shmprof_unlock(process);
    return result;
}

static void remember_daemon(struct shmprof_process *process, const struct shmprof_kept *connection,
                            const char *path) {
    shmprof_kept_close(&process->connection);
    process->connection = *connection;
    process->socket_path[0] = '\0';
    shmprof_append(process->socket_path, sizeof process->socket_path, path);
}

/* Takes ownership of the connection, which nobody else reads from. */
static int attach_through(struct shmprof_process *process, int connection, const char *path,
                          uint32_t flags, uint64_t deadline) {
    struct shmprof_kept kept; /* another thread may close it while we wait */
    shmprof_keep(&kept, connection);
    int result = kept.fd < 0 ? -EMFILE : shmprof_daemon_request(process, kept.fd, deadline);
    if (result >= 0) {
        struct shmprof_region region;
        shmprof_lock(process);
        result = shmprof_region_open(process, &region, result,
                                     shmprof_placement_size(process, false), false);
        if (result == 0)
            result = shmprof_placement_enter(process, &region, flags);
        if (result == 0)
            remember_daemon(process, &kept, path);
        shmprof_unlock(process);
    }
    if (result < 0)
        shmprof_kept_close(&kept);
    else
        shmprof_log_attached(process, *path ? path : "the daemon");
    return result;
}

static bool already_attached_to(struct shmprof_process *process, const char *path) {
    shmprof_lock(process);
    struct pollfd watched = {shmprof_kept_fd(&process->connection), 0, 0};
    bool attached = process->region.header && watched.fd >= 0 &&
                    shmprof_equal(process->socket_path, path) &&
                    sys(ppoll, &watched, 1, MILLISECONDS(0)) == 0;
    shmprof_unlock(process);
    return attached;
}

int shmprof_attach_by_path(struct shmprof_process *process, const char *path) {
    uint64_t deadline = shmprof_now() + process->timeout_ms;
    char found[SHMPROF_SOCKET_PATH_SIZE];
    int result = check(process);
    if (result == 0)
        result = shmprof_daemon_connect(process, path, found, deadline);
    if (result >= 0 && already_attached_to(process, found)) {
        sys_close(result);
        return 0;
    }
    if (result >= 0)
        result = attach_through(process, result, found, 0, deadline);
    return set_status(process, result);
}

int shmprof_attach_by_connection(struct shmprof_process *process, int shared) {
    uint64_t deadline = shmprof_now() + process->timeout_ms;
    int result = check(process);
    if (result < 0)
        return set_status(process, result);
    result = shmprof_connection_dial(shared, deadline);
    if (result < 0)
        return set_status(process, shmprof_fail(process, result,
                                                "descriptor %lu is not connected to a daemon: "
                                                "pass on one from shmprof_connect or `run --fd`",
                                                (unsigned long)(unsigned)shared));
    return set_status(process, attach_through(process, result, "", 0, deadline));
}

int shmprof_attach_again(struct shmprof_process *process) {
    uint64_t deadline = shmprof_now() + process->timeout_ms;
    char path[SHMPROF_SOCKET_PATH_SIZE];
    shmprof_lock(process);
    int result = shmprof_placement_check(process), shared = shmprof_kept_fd(&process->connection);
    copy_bytes(path, process->socket_path, sizeof path);
    shmprof_unlock(process);
    if (result < 0)
        return result;
    result = shmprof_connection_dial(shared, deadline);
    if (result < 0 && path[0])
        result = shmprof_connection_open(path, deadline);
    if (result < 0)
        return shmprof_fail(process, result, "cannot reach the daemon to ask for a new region");
    return attach_through(process, result, path, SHMPROF_ENTRY_CONTINUED, deadline);
}

static bool grow(struct shmprof_process *process, const struct shmprof_module *module) {
    if (is_dynamic(module) && shmprof_now() < load_relaxed(&process->next_growth))
        return false;
    if (shmprof_attach_again(process) == 0)
        return true;
    /* This is only a hint, so the load above is relaxed. */
    store_release(&process->next_growth, shmprof_now() + GROWTH_PAUSE_MS);
    return false;
}

void shmprof_follow_into_region(struct shmprof_module *module) {
    struct shmprof_process *process = module->process;
    shmprof_lock(process);
    bool wanted = process->region.header && module->has_counters && !module->place.entry;
    int result = wanted ? shmprof_placement_add(module) : 0;
    bool can_grow = !process->region.supplied;
    shmprof_unlock(process);
    if (result == 0 || (result == -ENOSPC && can_grow && grow(process, module)))
        return;

    shmprof_fail(process, result, "cannot attach %s%s", module->path,
                 is_dynamic(module) ? "" : ", so it will write its stock profile");
    shmprof_lock(process);
    if (process->region.header)
        fetch_add(&process->region.header->dropped, 1);
    shmprof_unlock(process);
}

static int open_supplied(struct shmprof_process *process, struct shmprof_region *region, int fd,
                         void *memory, size_t size) {
    uint64_t needed = shmprof_placement_size(process, true);
    if (memory)
        return shmprof_region_open_memory(process, region, memory, size, needed);
    int copy = shmprof_duplicate(fd);
    if (copy < 0)
        return shmprof_fail(process, copy, "cannot use the region's descriptor: is it open?");
    return shmprof_region_open(process, region, copy, needed, true);
}

int shmprof_attach_supplied(struct shmprof_process *process, int fd, void *memory, size_t size) {
    struct shmprof_region region;
    shmprof_lock(process);
    int result = shmprof_placement_check(process);
    if (result == 0)
        result = open_supplied(process, &region, fd, memory, size);
    if (result == 0)
        result = shmprof_placement_enter(process, &region, 0);
    if (result == 0)
        remember_daemon(process, &(struct shmprof_kept){.fd = -1}, "");
    shmprof_unlock(process);
    if (result == 0)
        shmprof_log_attached(process, "a supplied region");
    return set_status(process, result);
}

int shmprof_attach_from_env(struct shmprof_process *process) {
    int fd = process->given_region >= 0 ? process->given_region : process->given_connection;
    struct stat status;
    if (fd >= 0 && process->given_inode &&
        (sys(fstat, fd, &status) < 0 || status.st_ino != process->given_inode)) {
        int result = shmprof_fail(process, -EBADF,
                                  "descriptor %lu is not the one that the environment names: "
                                  "keep it open for this program",
                                  (unsigned long)fd);
        if (!process->startup_socket[0])
            return set_status(process, result);
        fd = -1;
    }
    if (fd < 0)
        return shmprof_attach_by_path(process,
                                      process->startup_socket[0] ? process->startup_socket : NULL);
    return fd == process->given_region ? shmprof_attach_supplied(process, fd, NULL, 0)
                                       : shmprof_attach_by_connection(process, fd);
}

int shmprof_leave_region(struct shmprof_process *process) {
    shmprof_lock(process);
    bool attached = process->region.header;
    int result = attached ? shmprof_placement_leave(process) : 0;
    if (result == 0) {
        shmprof_kept_close(&process->connection);
        process->status = -ENOTCONN;
        process->retry_ms = 0;
    }
    shmprof_unlock(process);
    if (attached && result == 0)
        shmprof_log(process, "detached");
    return result;
}
