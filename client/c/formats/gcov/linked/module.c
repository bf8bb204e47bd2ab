/* The second module that a link with GCC's counters gets, and where those counters lie.
 *
 * With -fdata-sections, each array of kind K is a section .bss.__gcovK.FUNCTION. The link sorts
 * those by kind, each behind an empty, page-aligned section from here. Kinds that merge alike and
 * are neighbours share their pages. */
#include "core/lifecycle.h"
#include "formats/gcov/bounds.h"
#include "formats/gcov/gcov.h"

#define BOUND(kind) SHMPROF_BOUND(".bss.__gcov" #kind, shmprof_gcov_##kind)

BOUND(0);
BOUND(1);
BOUND(3);
BOUND(5);
BOUND(6);
BOUND(7);
BOUND(8);
BOUND(A);
SHMPROF_MARKS("shmprof_gcov_0, shmprof_gcov_1, shmprof_gcov_3, shmprof_gcov_5, shmprof_gcov_6, "
              "shmprof_gcov_7, shmprof_gcov_8, shmprof_gcov_A");

#define BETWEEN(first, next) shmprof_gcov_##first, shmprof_gcov_##next

HIDDEN extern struct shmprof_gcov_root __gcov_root;
extern struct shmprof_gcov_master __gcov_master;

static char path[SHMPROF_PATH_SIZE];

struct shmprof_module shmprof_gcc_module = {
    .self = &shmprof_gcc_module,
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
    .linked = &shmprof_linked_record,
};

/* GCC's own constructors have priority 100. */
static void (*const constructor)(void)
    __attribute__((section(".init_array.00101"), used)) = shmprof_on_gcc_ready;
