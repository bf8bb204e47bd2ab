#include "core/directory.h"

/* A hint caches a lookup: the page number in its high bits, and the range's index in the low
 * ones. */
#define PAGE_SHIFT 12
#define RANGE_BITS 12
#define NO_RANGE ((1u << RANGE_BITS) - 1)
_Static_assert(SHMPROF_MAX_MODULES <= NO_RANGE, "a hint must fit every range's number");

void shmprof_directory_add(struct shmprof_process *process, struct shmprof_module *module) {
    struct shmprof_directory *directory = &process->directory;
    uint64_t at = 0;
    while (at < directory->used && directory->ranges[at].size)
        at++;
    if (at == SHMPROF_MAX_MODULES)
        return;
    struct shmprof_range *range = &directory->ranges[at];
    store_release(&range->start, module->start);
    store_release(&range->module, module);
    store_release(&range->target_id, module->target_id);
    store_release(&range->size, module->end - module->start); /* pairs with holds() */
    if (at == directory->used)
        store_release(&directory->used, at + 1); /* pairs with the two lookups below */
    zero_words(directory->hints, sizeof directory->hints);
}

void shmprof_directory_remove(struct shmprof_process *process,
                              const struct shmprof_module *module) {
    struct shmprof_directory *directory = &process->directory;
    for (uint64_t at = 0; at < directory->used; at++)
        if (directory->ranges[at].module == module)
            store_release(&directory->ranges[at].size, 0); /* pairs with holds() */
}

/* These loads pair with the stores in shmprof_directory_add, which writes the size last. The size
 * is read twice because the range can be reused for another module between the loads. */
static bool holds(const struct shmprof_range *range, uintptr_t address) {
    uintptr_t size = load_acquire(&range->size);
    return address - load_acquire(&range->start) < size && load_acquire(&range->size) == size;
}

struct shmprof_module *shmprof_directory_find(struct shmprof_process *process, uintptr_t address) {
    struct shmprof_directory *directory = &process->directory;
    uint64_t page = address >> PAGE_SHIFT, *hint = &directory->hints[page % SHMPROF_HINTS];
    uint64_t hinted = load_relaxed(hint), at = hinted & NO_RANGE;
    if (hinted >> RANGE_BITS == page) {
        if (at == NO_RANGE)
            return NULL;
        if (holds(&directory->ranges[at], address))
            return directory->ranges[at].module;
    }
    uint64_t used = load_acquire(&directory->used);
    for (at = 0; at < used && !holds(&directory->ranges[at], address); at++)
        continue;
    /* A hint publishes no data, so it is loaded relaxed. */
    store_release(hint, page << RANGE_BITS | (at < used ? at : NO_RANGE));
    return at < used ? directory->ranges[at].module : NULL;
}

uintptr_t shmprof_directory_start_of(const struct shmprof_process *process, uint64_t id) {
    const struct shmprof_directory *directory = &process->directory;
    for (uint64_t at = 0; at < load_acquire(&directory->used); at++)
        if (load_acquire(&directory->ranges[at].size) && directory->ranges[at].target_id == id)
            return directory->ranges[at].start;
    return 0;
}
