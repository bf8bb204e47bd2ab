/* The description of an object file's counters. GCC lays these structs out, and for clang's
 * objects clang/runtime.c makes them in the form of GCC 11. */
#ifndef SHMPROF_GCOV_OBJECT_H
#define SHMPROF_GCOV_OBJECT_H

#include <stdint.h>

/* Set in the version of an object from clang, whose files differ from GCC's of the same version.
 * A release that does not know the bit refuses the version. */
#define SHMPROF_GCOV_BY_CLANG UINT32_C(0x80000000)

#define SHMPROF_GCOV_KINDS_IN_11 8

struct array {
    uint32_t length;
    uint64_t *counters;
};

struct function {
    const struct shmprof_gcov_object *owner;
    uint32_t ident, line_checksum, graph_checksum;
    struct array arrays[]; /* one for each kind that the object has */
};

struct shmprof_gcov_object {
    uint32_t version;
    const struct shmprof_gcov_object *next;
    uint32_t stamp, checksum; /* the checksum is padding in GCC 11 */
    const char *path;
    const void *mergers[]; /* one for each kind, NULL if it is unused. Then a struct functions. */
};

struct functions {
    uint32_t count;
    const struct function *const *each;
};

#endif
