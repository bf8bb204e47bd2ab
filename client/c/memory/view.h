/* The part of a region that this process has mapped: its start, or in a pool the process's seat.
 * The mapping grows as entries are added, so spare room takes no address space. Other processes can
 * write to a region, so every offset from one is checked here. The caller holds the lock. */
#ifndef SHMPROF_VIEW_H
#define SHMPROF_VIEW_H

#include "core/state.h"

/* NULL if the offset means absent, or if the range is not mapped. */
HIDDEN void *shmprof_view_at(const struct shmprof_region *region, uint64_t offset, uint64_t size);

/* The offset of an address in the mapping, or 0 for any other address. */
HIDDEN uint64_t shmprof_view_offset(const struct shmprof_region *region, const void *address);

/* Maps the region up to the offset `end`, and returns whether that worked. The mapping can move.
 * `region` and the modules' places follow it, and any other pointer into it is then stale. */
HIDDEN bool shmprof_view_reach(struct shmprof_process *process, struct shmprof_region *region,
                               uint64_t end);

/* Takes `size` bytes of the region's free room, and returns their offset or 0. Outside a pool, it
 * also reaches them. */
HIDDEN uint64_t shmprof_view_allocate(struct shmprof_process *process,
                                      struct shmprof_region *region, uint64_t size);

/* Atomically replaces the memory at `target` with the part of the region mapped at `pages`. */
HIDDEN int shmprof_view_map_over(const struct shmprof_region *region, int fd, void *pages,
                                 void *target, size_t size);

#endif
