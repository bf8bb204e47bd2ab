/* SHMPROF_LOG. Without it the library prints nothing. */
#ifndef SHMPROF_LOG_H
#define SHMPROF_LOG_H

#include "state.h"

/* Writes one line. The format knows %s and %lu. */
HIDDEN void shmprof_log(const struct shmprof_process *process, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Logs a failure with its -errno, and evaluates to that. */
#define shmprof_fail(process, error, format, ...)                                                  \
    (shmprof_log(process, format " (errno %lu)", ##__VA_ARGS__, (unsigned long)-(error)),          \
     (int)(error))

#endif
