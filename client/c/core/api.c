/* The functions of shmprof.h. */
#define SHMPROF_BUILDING_LIBRARY
#include "shmprof.h"

#include "core/attach.h"
#include "core/lifecycle.h"
#include "core/log.h"
#include "core/placement.h"
#include "core/process.h"
#include "core/settings.h"
#include "formats/dynamic/metric.h"
#include "link/connection.h"
#include "link/daemon.h"
#include "memory/file.h"

static void put_process(struct shmprof_process *const *process) {
    if (*process)
        shmprof_process_put();
}

/* There is no state before the constructor, after the destructor, or if it could not be mapped. */
#define GET_PROCESS_OR_RETURN(failure)                                                             \
    struct shmprof_process *const process __attribute__((cleanup(put_process))) =                  \
        shmprof_process_get();                                                                     \
    if (!process)                                                                                  \
    return failure

int shmprof_describe(const char *name, const char *labels) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    shmprof_lock(process);
    struct shmprof_region *region = &process->region;
    bool supplied = region->header && region->supplied;
    /* A supplied region has only one description, so a forked child must not change it. */
    bool is_child = supplied && region->header->pid != (uint32_t)sys(getpid, 0);
    int changed = is_child ? -EBUSY : shmprof_settings_describe(process, name, labels);
    if (changed >= 0)
        process->description_error = 0;
    if (changed > 0 && supplied)
        shmprof_region_describe(process, region);
    process->needs_switch = (process->needs_switch || changed > 0) && region->header && !supplied;
    bool needs_switch = process->needs_switch;
    shmprof_unlock(process);
    if (is_child)
        return shmprof_fail(process, changed,
                            "shmprof_describe: a forked child cannot change its parent's region");
    if (changed < 0)
        return shmprof_fail(process, changed,
                            "shmprof_describe: a name has 1 to 255 bytes, and labels up to 2047 "
                            "in the form k=v,k=v");
    return needs_switch ? shmprof_attach_again(process) : 0;
}

int shmprof_attach(const char *socket_path) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    return shmprof_attach_by_path(process, socket_path);
}

int shmprof_attach_fd(int connection) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    return shmprof_attach_by_connection(process, connection);
}

int shmprof_attach_region(int region) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    return shmprof_attach_supplied(process, region, NULL, 0);
}

int shmprof_attach_memory(void *shared, size_t size) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    return shared ? shmprof_attach_supplied(process, -1, shared, size) : -EINVAL;
}

int shmprof_detach(void) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    return shmprof_leave_region(process);
}

int shmprof_status(void) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    return load_relaxed(&process->status);
}

int shmprof_connect(const char *socket_path) {
    GET_PROCESS_OR_RETURN(-ENOMEM);
    uint64_t deadline = shmprof_now() + process->timeout_ms;
    char found[SHMPROF_SOCKET_PATH_SIZE];
    int connection = shmprof_daemon_connect(process, socket_path, found, deadline);
    if (connection < 0)
        return connection;
    /* The first message sets the role, so send it before the connection is handed on. */
    long result = shmprof_connection_say(connection, "hello", -1, deadline);
    if (result == 0)
        result = sys(fcntl, connection, F_SETFD, 0);
    if (result == 0)
        return connection;
    sys_close(connection);
    return (int)result;
}

size_t shmprof_region_size(void) {
    GET_PROCESS_OR_RETURN(0);
    shmprof_lock(process);
    size_t size = shmprof_placement_size(process, true);
    shmprof_unlock(process);
    return size;
}

/* If the attach at startup found nothing to count, the first metric retries it. */
static void *opened(struct shmprof_process *process, struct shmprof_module *metric) {
    if (metric && load_relaxed(&process->status) == -ENODATA)
        shmprof_start(process);
    return metric;
}

int shmprof_counter_open(struct shmprof_counter **counter, const char *name, const char *labels) {
    *counter = NULL;
    GET_PROCESS_OR_RETURN(-ENOMEM);
    struct shmprof_module *metric;
    int result = shmprof_metric_open_counter(process, name, labels, &metric);
    *counter = opened(process, metric);
    return result;
}

int shmprof_histogram_open(struct shmprof_histogram **histogram, const char *name,
                           const char *labels, const double *bounds, size_t count) {
    *histogram = NULL;
    GET_PROCESS_OR_RETURN(-ENOMEM);
    struct shmprof_module *metric;
    int result = shmprof_metric_open_histogram(process, name, labels, bounds, count, &metric);
    *histogram = opened(process, metric);
    return result;
}

int shmprof_counter_add(struct shmprof_counter *counter, uint64_t amount) {
    if (!counter)
        return -EINVAL;
    return shmprof_metric_add((struct shmprof_module *)counter, amount) ? 0 : -ERANGE;
}

int shmprof_histogram_observe(struct shmprof_histogram *histogram, double value) {
    if (!histogram)
        return -EINVAL;
    return shmprof_metric_observe((struct shmprof_module *)histogram, value) ? 0 : -ERANGE;
}
