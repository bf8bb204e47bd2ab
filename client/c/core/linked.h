/* What the link has found out about an ELF module's counters, and what it has added to the module.
 * `shmprof cc` fills the record in afterwards; client/shmprof/elf/record.py has the same layout. */
#ifndef SHMPROF_LINKED_H
#define SHMPROF_LINKED_H

#include <stdint.h>

#define SHMPROF_LINKED_LLVM_IS_EXACT 0x01 /* no plain instruction adds to LLVM's counters */
#define SHMPROF_LINKED_GCOV_IS_EXACT 0x02
#define SHMPROF_LINKED_HOSTS_LANES 0x04   /* an executable that gives each new thread a lane */
#define SHMPROF_LINKED_FORBIDS_LANES 0x08 /* no module of its process may use lanes */

/* A build's map, which lies in a read-only segment at the module's end. Without one, size is 0. */
struct shmprof_linked_map {
    int64_t distance;
    uint64_t size;
    uint8_t digest[16];
};

/* Each distance counts from the record's own address. */
struct shmprof_linked {
    uint32_t version;
    uint32_t flags;
    int64_t areas[2]; /* by format: the distance to the lanes, or 0 */
    int64_t first_increment, last_increment;
    uint64_t increments;               /* how many have been rewritten */
    char obstacle[160];                /* why none has, for the doctor */
    struct shmprof_linked_map maps[2]; /* by format; a record of version 1 ends before them */
};

/* The record lies in a section of its own, where tools find it. */
#define SHMPROF_DEFINE_LINKED(binding, flags)                                                      \
    __asm__(".pushsection shmprof_linked,\"aR\",%progbits\n"                                       \
            ".balign 8\n" binding " shmprof_linked_record\n"                                       \
            ".hidden shmprof_linked_record\n"                                                      \
            "shmprof_linked_record:\n"                                                             \
            ".long 2, " #flags "\n"                                                                \
            ".zero 264\n"                                                                          \
            ".popsection")

_Static_assert(sizeof(struct shmprof_linked) == 272, "SHMPROF_DEFINE_LINKED has the size too");

__attribute__((visibility("hidden"))) extern const struct shmprof_linked shmprof_linked_record;

#endif
