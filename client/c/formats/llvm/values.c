/* A target is counted as a module and an offset. An address would differ from process to process,
 * could be reused after dlclose, and would show where the process has its code. */
#include "formats/llvm/values.h"

#include "core/directory.h"
#include "core/image.h"
#include "core/swap.h"
#include "formats/llvm/llvm.h"
#include "memory/table.h"

#define OFFSET_MASK ((UINT64_C(1) << SHMPROF_TARGET_SHIFT) - 1)
#define TARGET(id, offset) ((uint64_t)(id) << SHMPROF_TARGET_SHIFT | (offset))
#define PAGE_OFFSET 0xfff

__attribute__((weak)) void
__real___llvm_profile_instrument_target(uint64_t value, const uintptr_t *record, uint32_t index);

/* The first value can arrive before any constructor runs. get_ready stores `sites_word` last, which
 * publishes the other fields to the load in try_count. */
static struct {
    uintptr_t start, size;
    bool is_atomic;
    size_t sites_word;
} own;

static bool get_ready(void) {
    if (!shmprof_table_open(&shmprof_self))
        return false;
    uintptr_t start, end;
    shmprof_image_own_extent(&start, &end);
    own.start = start;
    own.size = smaller(end - start, OFFSET_MASK);
    own.is_atomic = is_exact_under_threads(&shmprof_self);
    store_release(&own.sites_word, shmprof_llvm_sites_word(&shmprof_self));
    return true;
}

/* An unknown target is keyed by its offset in its page. That is the same in every run, and tells
 * most targets apart, as their addresses do in a stock profile. */
static inline uint64_t foreign_target(const struct shmprof_range *range, uintptr_t address) {
    if (__builtin_expect(range && address - range->start <= OFFSET_MASK, 1))
        return TARGET(range->target_id, address - range->start);
    return TARGET(SHMPROF_TARGET_UNKNOWN, address & PAGE_OFFSET);
}

/* Out of line, so that the common cases save no register. */
__attribute__((noinline, cold)) static void search_and_count(size_t site, uintptr_t address) {
    struct shmprof_process *process = load_acquire(&shmprof_self.process); /* see add_module */
    const struct shmprof_range *range = process ? shmprof_directory_find(process, address) : NULL;
    count_value(&shmprof_self.table, site, foreign_target(range, address), own.is_atomic);
}

__attribute__((always_inline)) static inline void count_foreign(size_t site, uintptr_t address) {
    struct shmprof_process *process = load_acquire(&shmprof_self.process); /* see add_module */
    const struct shmprof_range *range;
    if (__builtin_expect(process && directory_recalls(&process->directory, address, &range), 1))
        count_value(&shmprof_self.table, site, foreign_target(range, address), own.is_atomic);
    else
        search_and_count(site, address);
}

__attribute__((always_inline)) static inline bool try_count(uint64_t value, const uintptr_t *record,
                                                            uint32_t index, bool is_address) {
    const struct shmprof_table *table = &shmprof_self.table;
    size_t word = load_acquire(&own.sites_word);
    size_t site = (record[word] - (uintptr_t)shmprof_self.llvm.sites.start) / sizeof word + index;
    if (__builtin_expect(!word || site >= load_relaxed(&table->open_sites), 0))
        return false;
    if (!is_address)
        count_value(table, site, value, own.is_atomic);
    else if (__builtin_expect(value - own.start < own.size, 1))
        count_value(table, site, TARGET(SHMPROF_TARGET_OWN, value - own.start), own.is_atomic);
    else
        count_foreign(site, value);
    return true;
}

/* Sites that the compiler left to be allocated at run time are the stock runtime's. */
__attribute__((noinline, cold)) static void count_slowly(uint64_t value, const uintptr_t *record,
                                                         uint32_t index, bool is_address) {
    if (!get_ready() || !try_count(value, record, index, is_address))
        __real___llvm_profile_instrument_target(value, record, index);
}

HIDDEN void __wrap___llvm_profile_instrument_target(uint64_t address, const uintptr_t *record,
                                                    uint32_t index) {
    if (!try_count(address, record, index, true))
        count_slowly(address, record, index, true);
}

/* LLVM's buckets: up to 8, and powers of two up to 512, stand for themselves. Any other size goes
 * by the smallest of its range. */
static inline uint64_t size_bucket(uint64_t size) {
    if (size <= 8)
        return size;
    if (size > 512)
        return 513;
    uint64_t power = UINT64_C(1) << (63 - __builtin_clzll(size));
    return power + (size != power);
}

HIDDEN void __wrap___llvm_profile_instrument_memop(uint64_t size, const uintptr_t *record,
                                                   uint32_t index) {
    if (!try_count(size_bucket(size), record, index, false))
        count_slowly(size_bucket(size), record, index, false);
}

/* The prefix lets a reader find these words among the counters, even in a build that has no
 * records. The stock tools only sort by them. An unset word is zero, only a tag, or all ones. */
HIDDEN void __wrap___llvm_profile_set_timestamp(uint64_t *probe) {
    static uint64_t functions_seen;
    uint64_t word = load_relaxed(probe);
    if (!(word & SHMPROF_COUNT_MASK) || word == UINT64_MAX)
        __atomic_store_n(probe, SHMPROF_ORDINAL_PREFIX | fetch_add(&functions_seen, 1),
                         __ATOMIC_RELAXED);
}

static uint64_t stock_value(uint64_t value) {
    uint64_t id = value >> SHMPROF_TARGET_SHIFT, offset = value & OFFSET_MASK;
    struct shmprof_process *process = load_acquire(&shmprof_self.process); /* see add_module */
    if (id == SHMPROF_TARGET_OWN)
        return own.start + offset;
    uintptr_t start =
        id >= SHMPROF_TARGET_OTHER && process ? shmprof_directory_start_of(process, id) : 0;
    return start ? start + offset : value; /* a size, or no address at all */
}

void shmprof_llvm_export_values(void) {
    struct shmprof_node **lists = (struct shmprof_node **)shmprof_self.llvm.sites.start;
    for (size_t site = 0; site < shmprof_self.table.open_sites; site++) {
        uint64_t total;
        struct shmprof_node *list = shmprof_table_list(&shmprof_self.table, site, &total);
        for (struct shmprof_node *node = list; node; node = node->next)
            node->value = stock_value(node->value);
        if (list)
            lists[site] = list;
    }
}
