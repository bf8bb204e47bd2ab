/* Strings, numbers, paths and the environment, without libc. */
#ifndef SHMPROF_TEXT_H
#define SHMPROF_TEXT_H

#include "core/sys.h"

HIDDEN size_t shmprof_length(const char *text);
HIDDEN bool shmprof_equal(const char *a, const char *b);

/* Both return false, and leave the buffer as it was, if the text does not fit. */
HIDDEN bool shmprof_append(char *buffer, size_t size, const char *text);
HIDDEN bool shmprof_append_number(char *buffer, size_t size, uint64_t number);

/* Copies path, made absolute if that fits. Returns false if not even path itself fits. */
HIDDEN bool shmprof_copy_path(char *buffer, size_t size, const char *path);

/* Reads digits and moves *text past them. Returns false if there are none, or too many. */
HIDDEN bool shmprof_parse_number(const char **text, uint64_t *number);

/* Reads a positive number of seconds such as "0.5". Returns milliseconds, or 0 if invalid. */
HIDDEN uint64_t shmprof_parse_seconds(const char *text);

/* NULL if the variable is unset or empty. */
HIDDEN const char *shmprof_getenv(const char *name);

#endif
