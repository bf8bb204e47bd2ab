/* Marking where gcov's counters start and end in a module. */
#ifndef SHMPROF_GCOV_BOUNDS_H
#define SHMPROF_GCOV_BOUNDS_H

#include "core/page.h"
#include "core/sys.h"

/* An empty, page-aligned section, which the link sorts among the arrays of counters. */
#define SHMPROF_BOUND(section, name)                                                               \
    __asm__(".pushsection " section ",\"awR\",%nobits\n"                                           \
            ".balign " SHMPROF_LARGEST_PAGE "\n"                                                   \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n" #name ":\n"                                                      \
            ".popsection");                                                                        \
    HIDDEN extern uint64_t name[]

/* The section shmprof_gcov has the distance to each of eight bounds, for tools that read files. */
#define SHMPROF_MARKS(names)                                                                       \
    __asm__(".pushsection shmprof_gcov,\"aR\",%progbits\n"                                         \
            ".balign 8\n"                                                                          \
            ".irp bound, " names "\n"                                                              \
            ".quad \\bound - .\n"                                                                  \
            ".endr\n"                                                                              \
            ".popsection")

#endif
