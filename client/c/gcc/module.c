/* The second module that a link with GCC's counters gets, and where those counters lie.
 *
 * With -fdata-sections, each array of kind K is a section .bss.__gcovK.FUNCTION. The link sorts
 * those by kind, each behind an empty, page-aligned section from here. Kinds that merge alike and
 * are neighbours share their pages. */
#include "gcov.h"
#include "lifecycle.h"
#include "page.h"

/* The section shmprof_gcov has the distance to each mark, for tools that read the file. */
#define MARK(kind)                                                                                 \
    __asm__(".pushsection .bss.__gcov" #kind ",\"awR\",%nobits\n"                                  \
            ".balign " SHMPROF_LARGEST_PAGE "\n"                                                   \
            ".globl shmprof_gcov_" #kind "\n"                                                      \
            ".hidden shmprof_gcov_" #kind "\n"                                                     \
            "shmprof_gcov_" #kind ":\n"                                                            \
            ".section shmprof_gcov,\"aR\",%progbits\n"                                             \
            ".balign 8\n"                                                                          \
            ".quad shmprof_gcov_" #kind " - .\n"                                                   \
            ".popsection");                                                                        \
    HIDDEN extern uint64_t shmprof_gcov_##kind[]

MARK(0);
MARK(1);
MARK(3);
MARK(5);
MARK(6);
MARK(7);
MARK(8);
MARK(A);

#define BETWEEN(first, next) shmprof_gcov_##first, shmprof_gcov_##next

HIDDEN extern struct shmprof_gcov_root __gcov_root;
extern struct shmprof_gcov_master __gcov_master;

static char path[SHMPROF_PATH_SIZE];

struct shmprof_module shmprof_twin = {
    .self = &shmprof_twin,
    .format = FORMAT_GCOV,
    .spans = {{BETWEEN(0, 1), "arcs", RULE_SUM, 0},
              {BETWEEN(1, 3), "histograms", RULE_SUM, 0},
              {BETWEEN(5, 6), "averages", RULE_SUM, 0},
              {BETWEEN(6, 7), "alignments", RULE_OR, 0},
              {BETWEEN(7, 8), "order", RULE_FIRST, 0},
              {BETWEEN(8, A), "conditions", RULE_OR, 0}},
    .path = path,
    .gcov = {.root = &__gcov_root, .master = &__gcov_master, .sites = {BETWEEN(3, 5), NULL, 0, 0}},
    .is_pending = true,
};

/* GCC's own constructors have priority 100. */
static void (*const constructor)(void)
    __attribute__((section(".init_array.00101"), used)) = shmprof_on_twin_ready;
