/* Mapping a region and laying modules out in it. Other processes can write to a region, so no
 * offset that is read from one is followed unchecked. The caller holds the lock. */
#ifndef SHMPROF_REGION_H
#define SHMPROF_REGION_H

#include "state.h"

/* What a module's place has beside its live words. */
enum shmprof_parts {
    WITH_MANIFEST = 1,
    WITH_CORRECTIONS = 2,
    WITH_ORIGIN = 4,
    WITH_EARLIER_VALUES = 8,
    WITH_EVERYTHING = WITH_MANIFEST | WITH_CORRECTIONS | WITH_ORIGIN | WITH_EARLIER_VALUES,
};

HIDDEN uint64_t shmprof_header_space(const struct shmprof_process *process);
HIDDEN uint64_t shmprof_module_space(const struct shmprof_module *module, unsigned parts);

/* Each maps a region of at least `needed` bytes and writes its header, or logs why not.
 * shmprof_region_open takes ownership of fd. */
HIDDEN int shmprof_region_open(struct shmprof_process *process, struct shmprof_region *region,
                               int fd, uint64_t needed, bool supplied);
HIDDEN int shmprof_region_borrow(struct shmprof_process *process, struct shmprof_region *region,
                                 void *memory, uint64_t size, uint64_t needed);
HIDDEN int shmprof_region_create(struct shmprof_process *process, struct shmprof_region *region,
                                 uint64_t needed);
HIDDEN void shmprof_region_close(struct shmprof_region *region);

/* Writes the process's name and labels to the header. */
HIDDEN void shmprof_region_describe(const struct shmprof_process *process,
                                    struct shmprof_region *region);

/* Adds a zeroed entry that is not ready yet. Returns false if there is no room. */
HIDDEN bool shmprof_region_add(struct shmprof_region *region, struct shmprof_module *module,
                               unsigned parts, struct shmprof_place *place);

/* Takes over the entry that an earlier load of the same library left, if there is one. */
HIDDEN bool shmprof_region_reuse(struct shmprof_region *region, struct shmprof_module *module,
                                 struct shmprof_place *place);

/* Atomically replaces the pages at `target` with the region's pages that are mapped at `source`. */
HIDDEN int shmprof_region_map_over(const struct shmprof_region *region, int fd, void *source,
                                   void *target, size_t size);

/* The same for all of a module's pages. A failure half-way marks it stranded. */
HIDDEN int shmprof_region_map_place(const struct shmprof_region *region, int fd,
                                    struct shmprof_module *module,
                                    const struct shmprof_place *place);

#endif
