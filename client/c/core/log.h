/* The text log that SHMPROF_LOG names, and the event file that `shmprof run` reads to learn why a
 * process did not attach. The library writes to neither unless the environment asks for it. */
#ifndef SHMPROF_LOG_H
#define SHMPROF_LOG_H

#include "core/state.h"

/* Logs one line, and appends it to the event file unless `kind` is NULL. `error` is 0 or -errno,
 * and is returned. The format supports only %s and %lu. */
HIDDEN int shmprof_log_event(const struct shmprof_process *process, const char *kind, long error,
                             const char *format, ...) __attribute__((format(printf, 4, 5)));

#define shmprof_log(process, ...) shmprof_log_event(process, NULL, 0, __VA_ARGS__)
#define shmprof_fail(process, error, ...) shmprof_log_event(process, "failed", error, __VA_ARGS__)
#define shmprof_log_attached(process, destination)                                                 \
    shmprof_log_event(process, "attached", 0, "attached as %s to %s", (process)->name, destination)

#endif
