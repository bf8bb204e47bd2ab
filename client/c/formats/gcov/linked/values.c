/* GCC's most frequent values and indirect calls, counted in the table. libgcov would map memory
 * for them as it goes, and link it by pointers that no other process can follow. */
#include "core/directory.h"
#include "formats/gcov/gcov.h"
#include "memory/table.h"

/* The caller of an indirect call sets these, and the callee counts the call. */
extern __thread struct {
    const void *callee;
    struct shmprof_gcov_site *site;
} __gcov_indirect_call;

void __real___gcov_topn_values_profiler(struct shmprof_gcov_site *site, uint64_t value);
void __real___gcov_topn_values_profiler_atomic(struct shmprof_gcov_site *site, uint64_t value);

static inline bool try_count(const struct shmprof_module *module,
                             const struct shmprof_gcov_site *site, uint64_t value, bool atomic) {
    size_t number = distance(module->gcov.sites.start, site) / sizeof *site;
    /* Pairs with the store in shmprof_table_open. */
    if (__builtin_expect(number >= load_acquire(&module->table.open_sites), 0))
        return false;
    count_value(&module->table, number, value, atomic);
    return true;
}

/* The slow path, for a value before any constructor or for a caller in another module. */
__attribute__((noinline)) static void count_elsewhere(struct shmprof_gcov_site *site,
                                                      uint64_t value, bool atomic) {
    if (shmprof_table_open(&shmprof_gcc_module) &&
        try_count(&shmprof_gcc_module, site, value, atomic))
        return;
    struct shmprof_process *process = load_acquire(&shmprof_self.process); /* see add_module */
    const struct shmprof_range *range =
        process ? shmprof_directory_find(process, (uintptr_t)site) : NULL;
    struct shmprof_module *caller = range ? range->module->gcc_module : NULL;
    if (caller && try_count(caller, site, value, atomic))
        return;
    if (atomic)
        __real___gcov_topn_values_profiler_atomic(site, value);
    else
        __real___gcov_topn_values_profiler(site, value);
}

static inline void count(struct shmprof_gcov_site *site, uint64_t value, bool atomic) {
    if (!try_count(&shmprof_gcc_module, site, value, atomic))
        count_elsewhere(site, value, atomic);
}

static inline void count_call(uint64_t ident, const void *function, bool atomic) {
    const void *callee = __gcov_indirect_call.callee;
    __gcov_indirect_call.callee = NULL;
    if (callee == function)
        count(__gcov_indirect_call.site, ident, atomic);
}

HIDDEN void __wrap___gcov_topn_values_profiler(struct shmprof_gcov_site *site, uint64_t value) {
    count(site, value, false);
}

HIDDEN void __wrap___gcov_topn_values_profiler_atomic(struct shmprof_gcov_site *site,
                                                      uint64_t value) {
    count(site, value, true);
}

HIDDEN void __wrap___gcov_indirect_call_profiler_v4(uint64_t ident, const void *function) {
    count_call(ident, function, false);
}

HIDDEN void __wrap___gcov_indirect_call_profiler_v4_atomic(uint64_t ident, const void *function) {
    count_call(ident, function, true);
}
