/* Opening, making and closing a region. The caller holds the lock. */
#ifndef SHMPROF_FILE_H
#define SHMPROF_FILE_H

#include "core/state.h"

static inline uint64_t file_size(const struct shmprof_region *region) {
    return region->size + (uint64_t)region->unmapped_pages * SHMPROF_ENTRY_ALIGNMENT;
}

/* Each maps a region of at least `needed` bytes and writes its header, or logs why not.
 * shmprof_region_open takes ownership of fd. */
HIDDEN int shmprof_region_open(struct shmprof_process *process, struct shmprof_region *region,
                               int fd, uint64_t needed, bool supplied);
HIDDEN int shmprof_region_open_memory(struct shmprof_process *process,
                                      struct shmprof_region *region, void *memory, uint64_t size,
                                      uint64_t needed);
HIDDEN int shmprof_region_create(struct shmprof_process *process, struct shmprof_region *region,
                                 uint64_t needed, uint64_t size);
HIDDEN void shmprof_region_close(struct shmprof_region *region);

/* Closes the process's region and its pool. `stays_mapped`: some module still counts there. */
HIDDEN void shmprof_region_leave(struct shmprof_process *process, bool stays_mapped);

/* Writes the process's name and labels to the header. */
HIDDEN void shmprof_region_describe(const struct shmprof_process *process,
                                    struct shmprof_region *region);

#endif
