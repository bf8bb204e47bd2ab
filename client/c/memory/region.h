/* Laying modules out in a region. Other processes can write to a region, so no
 * offset that is read from one is followed unchecked. The caller holds the lock. */
#ifndef SHMPROF_REGION_H
#define SHMPROF_REGION_H

#include "core/state.h"
#include "memory/size.h"

HIDDEN uint64_t shmprof_module_space(const struct shmprof_module *module, unsigned parts);

/* Adds a zeroed entry that is not ready yet. Returns false if there is no room. */
HIDDEN bool shmprof_region_add(struct shmprof_region *region, struct shmprof_module *module,
                               unsigned parts, struct shmprof_place *place);

/* Makes a place's first `count` lanes safe to count in, and shows them to readers. Returns false if
 * there is no room. The place may lie in an earlier region than `region`. */
HIDDEN bool shmprof_region_ready_lanes(const struct shmprof_region *region,
                                       const struct shmprof_module *module,
                                       const struct shmprof_place *place, uint32_t count);

/* Takes over the entry that an earlier load of the same library left, or an earlier child in the
 * same seat, if there is one. */
HIDDEN bool shmprof_region_reuse(struct shmprof_region *region, struct shmprof_module *module,
                                 struct shmprof_place *place);

/* Finds the arrays of the entry at `offset`, and returns whether the module can count in them. */
HIDDEN bool shmprof_region_read_place(const struct shmprof_region *region, uint64_t offset,
                                      const struct shmprof_module *module,
                                      struct shmprof_place *place);

/* Maps a place over all of a module's pages. A failure partway sets `half_moved`. */
HIDDEN int shmprof_region_map_place(const struct shmprof_region *region, int fd,
                                    struct shmprof_module *module,
                                    const struct shmprof_place *place);

#endif
