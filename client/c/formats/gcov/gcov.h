/* Describing a module with gcov's counters. format.h says what most of these are for.
 *
 * -fdata-sections gives each array of counters a section, and the link sorts those by kind onto
 * pages of their own. While a region holds them, the objects are hidden from libgcov, since its
 * dump would add the old file to them and its reset would zero them. */
#ifndef SHMPROF_GCOV_H
#define SHMPROF_GCOV_H

#include "core/state.h"
#include "link/pack.h"

/* What libgcov keeps for each executable or shared object. */
struct shmprof_gcov_root {
    const struct shmprof_gcov_object *objects;
    uint32_t flags;
    const struct shmprof_gcov_root *next;
};

/* Lists the roots of the modules that were loaded together. */
struct shmprof_gcov_master {
    uint32_t version;
    const struct shmprof_gcov_root *roots;
};

#define SHMPROF_GCOV_DUMPED 1u

/* A site as libgcov counts it. Ours stay empty, except while it writes a file. */
struct shmprof_gcov_site {
    int64_t total; /* negated if values were evicted */
    uint64_t length;
    struct shmprof_node *values;
};

/* Call this after registering an object with libgcov, which refuses other releases of GCC. */
HIDDEN void shmprof_gcov_note_object(struct shmprof_module *module,
                                     const struct shmprof_gcov_object *object);

/* For clang's objects, which no libgcov lists. */
HIDDEN void shmprof_gcov_add_object(struct shmprof_module *module,
                                    struct shmprof_gcov_object *object);

/* A dump that changes it has added an old file to the counters. */
HIDDEN uint64_t shmprof_gcov_sum_of_arcs(const struct shmprof_module *module);

/* Call this once the constructors of all the module's objects have registered them. */
HIDDEN void shmprof_gcov_take_objects(struct shmprof_module *module);

HIDDEN size_t shmprof_gcov_sites(const struct shmprof_module *module);
HIDDEN int shmprof_gcov_check(struct shmprof_module *module);
HIDDEN size_t shmprof_gcov_body_bound(const struct shmprof_module *module);
HIDDEN void shmprof_gcov_body(const struct shmprof_module *module, struct shmprof_packer *packer);

HIDDEN void shmprof_gcov_visit_sites(struct shmprof_module *module,
                                     void (*visit)(struct shmprof_module *,
                                                   struct shmprof_gcov_site *));

/* A dump adds the old file to the counters, and a reset or a fork zeroes them. Any module's libgcov
 * can do that to every other's, so the objects are hidden from libgcov while a region holds the
 * counters. */
HIDDEN void shmprof_gcov_hide(struct shmprof_module *module);
HIDDEN void shmprof_gcov_show(struct shmprof_module *module);

#endif
