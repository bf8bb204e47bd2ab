/* What depends on how a module was instrumented. These work on any copy's module. */
#ifndef SHMPROF_FORMAT_H
#define SHMPROF_FORMAT_H

#include "core/state.h"
#include "link/pack.h"
#include "memory/size.h"

/* Completes the module's spans from what the linker has filled in. */
HIDDEN void shmprof_format_prepare(struct shmprof_module *module);

/* This needs nothing but what the linker has filled in. */
HIDDEN size_t shmprof_format_sites(const struct shmprof_module *module);

/* Returns 0 if the module can attach. Otherwise logs why not, and returns -errno. */
HIDDEN int shmprof_format_check(struct shmprof_module *module);

/* Whether line counts are derived by subtraction, so that a fork needs the inherited array. */
HIDDEN bool shmprof_format_derives_lines(const struct shmprof_module *module);

/* Whether threads that run the same code may lose counts, as far as the link could tell. */
HIDDEN bool shmprof_format_may_race(const struct shmprof_module *module);

/* An upper bound, which `shmprof size` never falls short of. */
HIDDEN size_t shmprof_format_manifest_bound(const struct shmprof_module *module);

/* NULL until shmprof_format_claim has been called. */
HIDDEN const struct shmprof_claim *shmprof_format_known_claim(const struct shmprof_module *module);

/* These two need a module that has passed the check. */
HIDDEN const struct shmprof_claim *shmprof_format_claim(struct shmprof_module *module);
HIDDEN void shmprof_format_manifest(const struct shmprof_module *module,
                                    struct shmprof_packer *packer);

#endif
