/* A metric's labels, in one order however they were given, so that equal metrics are one build. */
#ifndef SHMPROF_LABELS_H
#define SHMPROF_LABELS_H

#include "link/pack.h"
#include "shmprof_protocol.h"

#define SHMPROF_MAX_METRIC_LABELS 32

struct shmprof_labels {
    char text[SHMPROF_LABELS_SIZE];              /* each key and each value, with a NUL after it */
    const char *keys[SHMPROF_MAX_METRIC_LABELS]; /* sorted */
    size_t size, count;
};

HIDDEN bool shmprof_is_identifier(const char *text, size_t length);

/* Reads "k=v,k=v". In a value, a backslash makes the next character an ordinary one. No key may be
 * `reserved`, unless that is NULL. */
HIDDEN bool shmprof_labels_parse(struct shmprof_labels *labels, const char *text,
                                 const char *reserved);

/* As one byte string. */
HIDDEN void shmprof_labels_pack(const struct shmprof_labels *labels, struct shmprof_packer *packer);

#endif
