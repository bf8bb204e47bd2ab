/* What a loaded ELF module's program headers say. */
#ifndef SHMPROF_IMAGE_H
#define SHMPROF_IMAGE_H

#include <link.h>

#include "core/state.h"

/* The state of the module's copy of the library, or NULL if it has none. */
HIDDEN struct shmprof_module *shmprof_image_module(const struct dl_phdr_info *info);

/* Fills in where the module lies, its build id and its path. */
HIDDEN void shmprof_image_describe(struct shmprof_module *module, const struct dl_phdr_info *info);

/* Where this copy's module lies, with no help from the loader. Both are 0 if that is not known. */
HIDDEN void shmprof_image_own_extent(uintptr_t *start, uintptr_t *end);

#endif
