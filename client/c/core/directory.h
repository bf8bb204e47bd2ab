/* Finds the loaded module that contains an address. Value profilers call this, so it is
 * lock-free. */
#ifndef SHMPROF_DIRECTORY_H
#define SHMPROF_DIRECTORY_H

#include "core/state.h"

/* The caller holds the lock. If the directory is full, the module is not added. */
HIDDEN void shmprof_directory_add(struct shmprof_process *process, struct shmprof_module *module);
HIDDEN void shmprof_directory_remove(struct shmprof_process *process,
                                     const struct shmprof_module *module);

/* Returns NULL if no module matches. The address must be in use, so its module stays loaded. */
HIDDEN const struct shmprof_range *shmprof_directory_find(struct shmprof_process *process,
                                                          uintptr_t address);

/* A hint caches a lookup: the page number in its high bits, and the range's index in the low
 * ones. */
#define HINT_PAGE_SHIFT 12
#define HINT_RANGE_BITS 12
#define NO_RANGE ((1u << HINT_RANGE_BITS) - 1)
_Static_assert(SHMPROF_MAX_MODULES <= NO_RANGE, "a hint must fit every range's number");

/* These loads pair with the stores in shmprof_directory_add, which writes the size last. The size
 * is read twice because the range can be reused for another module between the loads. */
static inline bool range_holds(const struct shmprof_range *range, uintptr_t address) {
    uintptr_t size = load_acquire(&range->size);
    return address - load_acquire(&range->start) < size && load_acquire(&range->size) == size;
}

/* Returns whether a hint gives the answer of shmprof_directory_find, and puts that in `found`. */
static inline bool directory_recalls(const struct shmprof_directory *directory, uintptr_t address,
                                     const struct shmprof_range **found) {
    uint64_t page = address >> HINT_PAGE_SHIFT;
    uint64_t hint = load_relaxed(&directory->hints[page % SHMPROF_HINTS]), at = hint & NO_RANGE;
    if (__builtin_expect(at < SHMPROF_MAX_MODULES, 1)) {
        const struct shmprof_range *range = &directory->ranges[at];
        __asm__("" : "+r"(range)); /* or GCC works its address out again for each field */
        return range_holds(*found = range, address);
    }
    *found = NULL;
    return hint >> HINT_RANGE_BITS == page;
}

/* The start of the loaded module with this target id, or 0. */
HIDDEN uintptr_t shmprof_directory_start_of(const struct shmprof_process *process, uint64_t id);

#endif
