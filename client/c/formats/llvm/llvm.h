/* Describing a module that clang or rustc instrumented. format.h says what each of these is for. */
#ifndef SHMPROF_LLVM_H
#define SHMPROF_LLVM_H

#include "core/state.h"
#include "link/pack.h"

HIDDEN void shmprof_llvm_prepare(struct shmprof_module *module);
HIDDEN size_t shmprof_llvm_sites(const struct shmprof_module *module);
HIDDEN int shmprof_llvm_check(struct shmprof_module *module);
HIDDEN bool shmprof_llvm_derives_lines(const struct shmprof_module *module);
HIDDEN size_t shmprof_llvm_body_bound(const struct shmprof_module *module);
HIDDEN void shmprof_llvm_body(const struct shmprof_module *module, struct shmprof_packer *packer);

HIDDEN bool shmprof_llvm_is_temporal(const struct shmprof_module *module);

/* Which word of a function's record points to its value sites. 0: the version is unknown. */
HIDDEN size_t shmprof_llvm_sites_word(const struct shmprof_module *module);

/* Whether the stock runtime will go into continuous mode when it starts. */
HIDDEN bool shmprof_llvm_wants_continuous(const struct shmprof_module *module);

#endif
