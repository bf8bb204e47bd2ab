/* Describing a module that clang or rustc instrumented. These work on any copy's module. */
#ifndef SHMPROF_LLVM_H
#define SHMPROF_LLVM_H

#include "pack.h"
#include "state.h"

/* Returns 0 if the module can attach. Otherwise logs why not, and returns -errno. */
HIDDEN int shmprof_llvm_check(const struct shmprof_module *module);

/* Whether the stock runtime will go into continuous mode when it starts. */
HIDDEN bool shmprof_llvm_wants_continuous(const struct shmprof_module *module);

/* Whether line counts are derived by subtraction, so that a fork needs the inherited array. */
HIDDEN bool shmprof_llvm_is_front_end(const struct shmprof_module *module);

/* An upper bound that `shmprof size` can also compute from the binary. */
HIDDEN size_t shmprof_llvm_manifest_bound(const struct shmprof_module *module);

/* These two need a module that has passed the check. */
HIDDEN const struct shmprof_claim *shmprof_llvm_claim(struct shmprof_module *module);
HIDDEN void shmprof_llvm_manifest(const struct shmprof_module *module,
                                  struct shmprof_packer *packer);

#endif
