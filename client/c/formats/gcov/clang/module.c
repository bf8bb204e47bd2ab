/* The second module that a link with clang's gcov counters gets, and where those counters lie.
 *
 * With -fdata-sections, each array is a section .bss.__llvm_gcov_ctr.N. The link puts those between
 * two bounds, whose names also sort before and after them. They are all arcs. */
#include "core/lifecycle.h"
#include "formats/gcov/bounds.h"
#include "formats/gcov/gcov.h"

SHMPROF_BOUND(".bss.__llvm_gcov_ct", shmprof_arcs);
SHMPROF_BOUND(".bss.__llvm_gcov_cts", shmprof_end);
SHMPROF_MARKS("shmprof_arcs, shmprof_end, shmprof_end, shmprof_end, shmprof_end, shmprof_end, "
              "shmprof_end, shmprof_end");

/* These stand for libgcov's, which this module does not have. */
static struct shmprof_gcov_root root;
static const struct shmprof_gcov_master master;

static char path[SHMPROF_PATH_SIZE];

struct shmprof_module shmprof_gcc_module = {
    .self = &shmprof_gcc_module,
    .format = FORMAT_GCOV,
    .spans = {{shmprof_arcs, shmprof_end, "arcs", RULE_SUM, 0}},
    .path = path,
    .gcov = {.root = &root, .master = &master},
    .is_pending = true,
    .linked = &shmprof_linked_record,
};

/* clang's own constructors have priority 0, so every object is known before our library loads. */
static void (*const constructor)(void)
    __attribute__((section(".init_array.00003"), used)) = shmprof_on_gcc_ready;
