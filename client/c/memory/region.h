/* Mapping a region and laying modules out in it. Other processes can write to a region, so no
 * offset that is read from one is followed unchecked. The caller holds the lock. */
#ifndef SHMPROF_REGION_H
#define SHMPROF_REGION_H

#include "core/state.h"
#include "memory/size.h"

HIDDEN uint64_t shmprof_module_space(const struct shmprof_module *module, unsigned parts);

/* Each maps a region of at least `needed` bytes and writes its header, or logs why not.
 * shmprof_region_open takes ownership of fd. */
HIDDEN int shmprof_region_open(struct shmprof_process *process, struct shmprof_region *region,
                               int fd, uint64_t needed, bool supplied);
HIDDEN int shmprof_region_open_memory(struct shmprof_process *process,
                                      struct shmprof_region *region, void *memory, uint64_t size,
                                      uint64_t needed);
HIDDEN int shmprof_region_create(struct shmprof_process *process, struct shmprof_region *region,
                                 uint64_t needed);
HIDDEN void shmprof_region_close(struct shmprof_region *region);

/* Writes the process's name and labels to the header. */
HIDDEN void shmprof_region_describe(const struct shmprof_process *process,
                                    struct shmprof_region *region);

/* Adds a zeroed entry that is not ready yet. Returns false if there is no room. */
HIDDEN bool shmprof_region_add(struct shmprof_region *region, struct shmprof_module *module,
                               unsigned parts, struct shmprof_place *place);

/* Makes a place's first `count` lanes safe to count in, and shows them to readers. Returns false if
 * there is no room. The place may lie in an earlier region than `region`. */
HIDDEN bool shmprof_region_ready_lanes(const struct shmprof_region *region,
                                       const struct shmprof_module *module,
                                       const struct shmprof_place *place, uint32_t count);

/* Takes over the entry that an earlier load of the same library left, if there is one. */
HIDDEN bool shmprof_region_reuse(struct shmprof_region *region, struct shmprof_module *module,
                                 struct shmprof_place *place);

/* Atomically replaces the memory at `target` with the part of the region mapped at `pages`. */
HIDDEN int shmprof_region_map_over(const struct shmprof_region *region, int fd, void *pages,
                                   void *target, size_t size);

/* The same for all of a module's pages. A failure partway sets `half_moved`. */
HIDDEN int shmprof_region_map_place(const struct shmprof_region *region, int fd,
                                    struct shmprof_module *module,
                                    const struct shmprof_place *place);

#endif
