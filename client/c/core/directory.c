#include "core/directory.h"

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
    store_release(&range->size, module->end - module->start); /* pairs with range_holds */
    if (at == directory->used)
        store_release(&directory->used, at + 1); /* pairs with the two lookups below */
    zero_words(directory->hints, sizeof directory->hints);
}

void shmprof_directory_remove(struct shmprof_process *process,
                              const struct shmprof_module *module) {
    struct shmprof_directory *directory = &process->directory;
    for (uint64_t at = 0; at < directory->used; at++)
        if (directory->ranges[at].module == module)
            store_release(&directory->ranges[at].size, 0); /* pairs with range_holds */
}

const struct shmprof_range *shmprof_directory_find(struct shmprof_process *process,
                                                   uintptr_t address) {
    struct shmprof_directory *directory = &process->directory;
    const struct shmprof_range *range;
    if (directory_recalls(directory, address, &range))
        return range;
    uint64_t at, used = load_acquire(&directory->used), page = address >> HINT_PAGE_SHIFT;
    for (at = 0; at < used && !range_holds(&directory->ranges[at], address); at++)
        continue;
    /* A hint publishes no data, so it is loaded relaxed. */
    store_release(&directory->hints[page % SHMPROF_HINTS],
                  page << HINT_RANGE_BITS | (at < used ? at : NO_RANGE));
    return at < used ? &directory->ranges[at] : NULL;
}

uintptr_t shmprof_directory_start_of(const struct shmprof_process *process, uint64_t id) {
    const struct shmprof_directory *directory = &process->directory;
    for (uint64_t at = 0; at < load_acquire(&directory->used); at++)
        if (load_acquire(&directory->ranges[at].size) && directory->ranges[at].target_id == id)
            return directory->ranges[at].start;
    return 0;
}
