#include "attach.h"

#include <poll.h>
#include <sys/stat.h>
#include <time.h>

#include "connection.h"
#include "daemon.h"
#include "descriptor.h"
#include "log.h"
#include "placement.h"
#include "process.h"
#include "region.h"
#include "text.h"

/* A failed switch leaves the process attached where it was. */
static int conclude(struct shmprof_process *process, int result) {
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
        shmprof_log(process, "attached as %s to %s", process->name, *path ? path : "the daemon");
    return result;
}

static bool already_attached_to(struct shmprof_process *process, const char *path) {
    shmprof_lock(process);
    struct pollfd watched = {shmprof_kept_fd(&process->connection), 0, 0};
    bool attached = process->region.header && watched.fd >= 0 &&
                    shmprof_equal(process->socket_path, path) &&
                    sys(ppoll, &watched, 1, &((struct timespec){0, 0})) == 0;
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
    return conclude(process, result);
}

int shmprof_attach_by_connection(struct shmprof_process *process, int shared) {
    uint64_t deadline = shmprof_now() + process->timeout_ms;
    int result = check(process);
    if (result < 0)
        return conclude(process, result);
    result = shmprof_connection_dial(shared, deadline);
    if (result < 0)
        return conclude(process, shmprof_fail(process, result,
                                              "descriptor %lu is no live connection to a daemon: "
                                              "pass on one from shmprof_connect or `run --fd`",
                                              (unsigned long)(unsigned)shared));
    return conclude(process, attach_through(process, result, "", 0, deadline));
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
        return shmprof_fail(process, result, "cannot reach the daemon for a new region");
    return attach_through(process, result, path, SHMPROF_ENTRY_CONTINUED, deadline);
}

static int open_supplied(struct shmprof_process *process, struct shmprof_region *region, int fd,
                         void *memory, size_t size) {
    uint64_t needed = shmprof_placement_size(process, true);
    if (memory)
        return shmprof_region_borrow(process, region, memory, size, needed);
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
        shmprof_log(process, "attached as %s to a supplied region", process->name);
    return conclude(process, result);
}

int shmprof_attach_as_told(struct shmprof_process *process) {
    int fd = process->given_region >= 0 ? process->given_region : process->given_connection;
    struct stat status;
    if (fd >= 0 && process->given_inode &&
        (sys(fstat, fd, &status) < 0 || status.st_ino != process->given_inode)) {
        int result = shmprof_fail(process, -EBADF,
                                  "descriptor %lu is not the one that the environment names: "
                                  "keep it open for this program",
                                  (unsigned long)fd);
        if (!process->startup_socket[0])
            return conclude(process, result);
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
