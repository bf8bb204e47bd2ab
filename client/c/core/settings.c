#include "core/settings.h"

#include <signal.h>
#include <sys/auxv.h>

#include "core/log.h"
#include "core/text.h"
#include "memory/table.h"

#define DEFAULT_TIMEOUT_MS 3000

/* Every item that is not blank needs a key and an equals sign. */
static bool valid_labels(const char *labels) {
    bool has_key = false, has_equals = false;
    for (;; labels++) {
        if (*labels == ',' || !*labels) {
            if (has_key != has_equals || !*labels)
                return has_key == has_equals;
            has_key = has_equals = false;
        } else if (*labels == '=') {
            has_equals = true;
        } else if (!has_equals && (unsigned char)*labels > ' ') {
            has_key = true;
        }
    }
}

static bool replace(char *buffer, const char *text) {
    if (!text || shmprof_equal(buffer, text))
        return false;
    copy_bytes(buffer, text, shmprof_length(text) + 1);
    return true;
}

int shmprof_settings_describe(struct shmprof_process *process, const char *name,
                              const char *labels) {
    if ((name && shmprof_length(name) >= sizeof process->name) ||
        (labels && shmprof_length(labels) >= sizeof process->labels))
        return -ENAMETOOLONG;
    if ((name && !name[0]) || (labels && !valid_labels(labels)))
        return -EINVAL;
    bool renamed = replace(process->name, name), relabelled = replace(process->labels, labels);
    return renamed || relabelled;
}

static const char *program_name(const struct shmprof_process *process) {
    const char *path = process->modules->is_executable ? process->modules->path
                                                       : (const char *)getauxval(AT_EXECFN);
    const char *name = path;
    for (; path && *path; path++)
        if (*path == '/')
            name = path + 1;
    return name && *name ? name : "unnamed";
}

static uint64_t read_seconds(const struct shmprof_process *process, const char *variable,
                             uint64_t otherwise) {
    const char *text = shmprof_getenv(variable);
    uint64_t milliseconds = text ? shmprof_parse_seconds(text) : 0;
    if (text && !milliseconds)
        shmprof_log(process, "ignoring %s=%s: give seconds, such as 5 or 0.5", variable, text);
    return milliseconds ? milliseconds : otherwise;
}

static int read_descriptor(struct shmprof_process *process, const char *variable) {
    const char *text = shmprof_getenv(variable), *at = text;
    uint64_t fd, inode = 0;
    if (!text)
        return -1;
    if (shmprof_parse_number(&at, &fd) && fd <= INT32_MAX &&
        (*at != ':' || (at++, shmprof_parse_number(&at, &inode))) && !*at) {
        process->given_inode = inode;
        return (int)fd;
    }
    process->status =
        shmprof_fail(process, -EINVAL, "ignoring %s=%s: give N or N:INODE", variable, text);
    return -1;
}

static int read_signal(const struct shmprof_process *process) {
    static const struct {
        char name[6];
        uint8_t number;
    } NAMES[] = {{"USR1", SIGUSR1}, {"USR2", SIGUSR2},   {"HUP", SIGHUP},
                 {"URG", SIGURG},   {"WINCH", SIGWINCH}, {"PWR", SIGPWR}};
    const char *text = shmprof_getenv("SHMPROF_SIGNAL"), *at = text;
    if (!text)
        return 0;
    uint64_t number = 0;
    if (!shmprof_parse_number(&at, &number) || *at)
        number = 0;
    const char *name = same_bytes("SIG", text, 3) ? text + 3 : text;
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
        if (shmprof_equal(NAMES[i].name, name) || number == NAMES[i].number)
            return NAMES[i].number;
    if (number >= 35 && number <= 64) /* the real-time signals that no libc reserves */
        return (int)number;
    shmprof_log(process,
                "ignoring SHMPROF_SIGNAL=%s: give USR1, USR2, HUP, URG, WINCH, PWR or a number "
                "from 35 to 64",
                text);
    return 0;
}

void shmprof_settings_read(struct shmprof_process *process) {
    process->timeout_ms = DEFAULT_TIMEOUT_MS;
    process->given_connection = process->given_region = -1;
    shmprof_settings_describe(process, program_name(process), NULL);
    if (process->secure)
        return;

    const char *log = shmprof_getenv("SHMPROF_LOG"), *socket = shmprof_getenv("SHMPROF_SOCKET");
    if (log && shmprof_equal(log, "stderr"))
        shmprof_append(process->log, sizeof process->log, log);
    else if (log)
        shmprof_copy_path(process->log, sizeof process->log, log);
    const char *events = shmprof_getenv("SHMPROF_EVENTS_V1");
    if (events && (process->event_file = sys_allocate(SHMPROF_PATH_SIZE, MAP_PRIVATE)))
        shmprof_copy_path(process->event_file, SHMPROF_PATH_SIZE, events);
    if (socket && !shmprof_copy_path(process->startup_socket, SHMPROF_SOCKET_PATH_SIZE, socket))
        copy_bytes(process->startup_socket, socket, SHMPROF_SOCKET_PATH_SIZE);

    int result = shmprof_settings_describe(process, shmprof_getenv("SHMPROF_NAME"),
                                           shmprof_getenv("SHMPROF_LABELS"));
    process->description_error = result < 0 ? result : 0;
    process->timeout_ms = read_seconds(process, "SHMPROF_TIMEOUT", DEFAULT_TIMEOUT_MS);
    process->retry_ms = read_seconds(process, "SHMPROF_RETRY", 0);
    process->signal = read_signal(process);
    const char *values = shmprof_getenv("SHMPROF_VALUES");
    if (values && !shmprof_table_rows_in(values))
        shmprof_log(process, "ignoring SHMPROF_VALUES=%s: give a number from 1 to 255", values);
    process->given_region = read_descriptor(process, "SHMPROF_REGION_FD");
    if (process->given_region < 0)
        process->given_connection = read_descriptor(process, "SHMPROF_FD");
}
