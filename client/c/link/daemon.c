#include "link/daemon.h"

#include <sys/stat.h>

#include "core/descriptor.h"
#include "core/lanes.h"
#include "core/log.h"
#include "core/placement.h"
#include "core/process.h"
#include "core/text.h"
#include "formats/format.h"
#include "link/connection.h"

#define SYSTEM_SOCKET "/run/shmprof/shmprof.sock"

static bool user_socket(const struct shmprof_process *process, char *path, size_t size) {
    const char *directory = process->secure ? NULL : shmprof_getenv("XDG_RUNTIME_DIR");
    path[0] = '\0';
    bool fits = directory ? shmprof_append(path, size, directory)
                          : shmprof_append(path, size, "/run/user/") &&
                                shmprof_append_number(path, size, (uint64_t)sys(geteuid, 0));
    return fits && shmprof_append(path, size, "/shmprof/shmprof.sock");
}

static const char *advice(int error) {
    switch (error) {
    case -ENOENT:
        return "there is no such socket. Start `shmprof daemon`, or set SHMPROF_SOCKET";
    case -ECONNREFUSED:
        return "nobody listens there. Start `shmprof daemon` again";
    case -EACCES:
        return "permission denied. Check the modes of the socket and its directories";
    case -ENAMETOOLONG:
        return "a socket's path can have at most 107 bytes. Choose a shorter one";
    case -ETIMEDOUT:
        return "it did not answer in time. Check that it is not stopped, or raise SHMPROF_TIMEOUT";
    case -EMFILE:
        return "this process has no descriptor left. Raise its limit";
    case -EPROTO:
    case -EPROTOTYPE:
        return "the program there is not a shmprof daemon. Check the socket's path";
    default:
        return "the connection failed. See the daemon's log";
    }
}

int shmprof_daemon_connect(struct shmprof_process *process, const char *path,
                           char found[SHMPROF_SOCKET_PATH_SIZE], uint64_t deadline) {
    if (!path && !process->secure)
        path = shmprof_getenv("SHMPROF_SOCKET");
    if (!path && process->startup_socket[0])
        path = process->startup_socket;
    if (!path && user_socket(process, found, SHMPROF_SOCKET_PATH_SIZE)) {
        int connection = shmprof_connection_open(found, deadline);
        if (connection >= 0)
            return connection;
    }
    path = path ? path : SYSTEM_SOCKET;
    int result = shmprof_copy_path(found, SHMPROF_SOCKET_PATH_SIZE, path)
                     ? shmprof_connection_open(found, deadline)
                     : -ENAMETOOLONG;
    if (result < 0)
        return shmprof_fail(process, result, "cannot reach a daemon at %s: %s", path,
                            advice(result));
    return result;
}

static void pack_common_fields(struct shmprof_packer *message,
                               const struct shmprof_process *process) {
    shmprof_pack_word(message, "name");
    shmprof_pack_bytes(message, process->name, shmprof_length(process->name));
    shmprof_pack_word(message, "labels");
    shmprof_pack_bytes(message, process->labels, shmprof_length(process->labels));
    shmprof_pack_word(message, "lanes");
    shmprof_pack_number(message, shmprof_lanes_size(process));
}

/* Returns the number of modules that the request lists. Dynamic ones can be thousands, which would
 * each take a round trip, so their manifests go in the region. */
static size_t pack_request(struct shmprof_packer *message, struct shmprof_process *process) {
    size_t modules = 0;
    shmprof_lock(process);
    for_each_module (module, process)
        modules += module->in_request = shmprof_format_known_claim(module) && !is_dynamic(module);
    /* An older daemon would ignore the lanes, so use a request that it refuses as unknown. */
    bool has_lanes = process->has_areas || process->has_lanes;
    shmprof_message_start(message, has_lanes ? "attach_lanes" : "attach", 5);
    pack_common_fields(message, process);
    shmprof_pack_word(message, "size");
    shmprof_pack_number(message, shmprof_placement_size(process, false) +
                                     shmprof_placement_pending_size(process) -
                                     shmprof_lanes_size(process));
    shmprof_pack_word(message, "modules");
    shmprof_pack_bytes_head(message, modules * sizeof(struct shmprof_claim));
    for_each_module (module, process)
        if (module->in_request)
            shmprof_pack_raw(message, shmprof_format_claim(module), sizeof(struct shmprof_claim));
    shmprof_unlock(process);
    return modules;
}

static int write_manifest(const struct shmprof_module *module, int fd) {
    struct stat status;
    uint64_t size = shmprof_format_known_claim(module)->manifest_size;
    if (sys(fstat, fd, &status) < 0 || (uint64_t)status.st_size < size)
        return -EPROTO;
    long buffer = sys_map_shared(NULL, size, fd, 0);
    if (buffer < 0)
        return (int)buffer;
    shmprof_format_manifest(module, &(struct shmprof_packer){(uint8_t *)buffer, size, 0, NULL});
    sys_free((void *)buffer, size);
    return 0;
}

/* Writes a manifest to the daemon's buffer. Returns -ESTALE if its module has been unloaded. */
static int supply_manifest(struct shmprof_process *process, const struct shmprof_value *key,
                           int fd) {
    if (!key->bytes || key->number != SHMPROF_KEY_SIZE)
        return -EPROTO;
    int result = -ESTALE;
    shmprof_lock(process);
    for_each_module (module, process) {
        const struct shmprof_claim *claim = shmprof_format_known_claim(module);
        if (result == -ESTALE && claim && same_bytes(claim->key, key->bytes, SHMPROF_KEY_SIZE))
            result = write_manifest(module, fd);
    }
    shmprof_unlock(process);
    return result;
}

/* The buffer has a byte to spare after the reply. */
static int report_refusal(const struct shmprof_process *process, uint8_t *reply, size_t size) {
    struct shmprof_value code, text;
    if (!shmprof_unpack_field(reply, size, "errno", &code) || code.bytes || !code.number ||
        code.number > 4095 || !shmprof_unpack_field(reply, size, "message", &text) || !text.bytes)
        return shmprof_fail(process, -EPROTO, "cannot attach: %s", advice(-EPROTO));
    reply[(size_t)(text.bytes - reply) + text.number] = '\0';
    /* To our callers, ENOSYS would mean that the program is not linked with the library. */
    int error = code.number == ENOSYS ? EPROTONOSUPPORT : (int)code.number;
    return shmprof_fail(process, -error, "the daemon refused: %s", (const char *)text.bytes);
}

static int run_request(struct shmprof_process *process, int connection, uint8_t *buffer,
                       uint64_t deadline) {
    struct shmprof_packer request = {buffer, SHMPROF_MAX_MESSAGE, 0, NULL};
    size_t manifests_left = pack_request(&request, process);
    long result = shmprof_connection_send(connection, &request, -1, deadline);
    /* A daemon that turns a connection away says why before it closes. */
    if (result == -EPIPE || result == -ECONNRESET)
        result = 0;
    while (result == 0) {
        int fd;
        result =
            shmprof_connection_receive(connection, buffer, SHMPROF_MAX_MESSAGE - 1, &fd, deadline);
        if (result < 0)
            break;
        size_t size = (size_t)result;
        struct shmprof_value op, key;
        if (!shmprof_unpack_field(buffer, size, "op", &op))
            op.bytes = NULL;
        if (shmprof_value_is(&op, "region") && fd >= 0)
            return fd;
        result = -EPROTO;
        if (shmprof_value_is(&op, "need") && manifests_left-- &&
            shmprof_unpack_field(buffer, size, "key", &key))
            result = supply_manifest(process, &key, fd);
        sys_close(fd);
        if (shmprof_value_is(&op, "error"))
            return report_refusal(process, buffer, size);
        if (result == 0 || result == -ESTALE)
            result = shmprof_connection_say(connection, result ? "gone" : "written", -1, deadline);
    }
    return shmprof_fail(process, result, "cannot attach to the daemon: %s", advice((int)result));
}

int shmprof_daemon_request(struct shmprof_process *process, int connection, uint64_t deadline) {
    uint8_t *buffer = sys_allocate(SHMPROF_MAX_MESSAGE, MAP_PRIVATE);
    if (!buffer)
        return shmprof_fail(process, -ENOMEM, "cannot attach: out of memory");
    int result = run_request(process, connection, buffer, deadline);
    sys_free(buffer, SHMPROF_MAX_MESSAGE);
    return result;
}

int shmprof_daemon_announce(struct shmprof_process *process, const struct shmprof_region *region) {
    /* The lock guards it. A thread that forks may have little stack left. */
    static uint8_t buffer[SHMPROF_NAME_SIZE + SHMPROF_LABELS_SIZE + 160];
    struct shmprof_packer message = {buffer, sizeof buffer, 0, NULL};
    shmprof_message_start(&message, "announce", 6);
    pack_common_fields(&message, process);
    shmprof_pack_word(&message, "pool");
    shmprof_pack_truth(&message, region->is_pool);
    shmprof_pack_word(&message, "parent");
    shmprof_pack_number(&message, process->region.file.inode);
    shmprof_pack_word(&message, "device");
    shmprof_pack_number(&message, process->region.file.device);

    int connection = shmprof_kept_fd(&process->connection);
    int result = shmprof_connection_send(connection, &message, region->file.fd, SHMPROF_NO_WAIT);
    /* A full queue means a busy or stopped daemon, which another connection would not help. */
    if (result == 0 || result == -ETIMEDOUT || !process->socket_path[0])
        return result;
    connection = shmprof_connection_open(process->socket_path, SHMPROF_NO_WAIT);
    if (connection < 0)
        return connection;
    result = shmprof_connection_send(connection, &message, region->file.fd, SHMPROF_NO_WAIT);
    shmprof_kept_close(&process->connection);
    shmprof_keep(&process->connection, connection);
    return result;
}
