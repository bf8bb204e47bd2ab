/* The value table: the most frequent values of each site, in memory that is sized in advance.
 *
 * A site has `rows` slots, filled in order. When they are full, a new value takes over the slot
 * with the smallest count, and that count becomes its error (Space-Saving; Metwally, Agrawal and El
 * Abbadi, 2005). So a value was seen at least count - error times, and no value was missed more
 * often than the smallest count, which is at most 1/rows of the site's total.
 *
 * Every step leaves the table valid. There is no lock for a signal, a fork or a kill to leave held.
 * All first slots lie together, then all second ones, so that rows that no site needs stay holes.
 */
#ifndef SHMPROF_TABLE_H
#define SHMPROF_TABLE_H

#include "core/state.h"

/* How LLVM's and GCC's own runtimes both hold a site's values. */
struct shmprof_node {
    uint64_t value, count;
    struct shmprof_node *next;
};

/* Maps the module's table unless that has been tried, and returns whether there is one. The first
 * value can come before any constructor, from any thread, so this needs no lock and no process. */
HIDDEN bool shmprof_table_open(struct shmprof_module *module);
HIDDEN void shmprof_table_close(struct shmprof_table *table);

/* The number of values for each site that a variable's text asks for, or 0 if it is not valid. */
HIDDEN uint64_t shmprof_table_rows_in(const char *text);

/* Whole pages; 0 for a module with no sites. */
HIDDEN size_t shmprof_table_bytes(const struct shmprof_table *table);

/* The slow path of count_value, for a key that is not in the site's first rows. */
HIDDEN void shmprof_table_count(const struct shmprof_table *table, struct shmprof_slot *first,
                                uint64_t key, bool atomic);

/* Adds the table's counts to `slots`, which have the same shape and no other writer. */
HIDDEN void shmprof_table_add_to(const struct shmprof_table *table, struct shmprof_slot *slots);

HIDDEN void shmprof_table_clear(const struct shmprof_table *table);

/* Copies a site's values into a list for a stock writer, and returns it, or NULL if it is empty.
 * `total` gets the number of times that the site ran. Lists last until the site's next one. */
HIDDEN struct shmprof_node *shmprof_table_list(struct shmprof_table *table, size_t site,
                                               uint64_t *total);

#define for_each_slot_of(slot, table, first)                                                       \
    for (struct shmprof_slot *slot = (first), *slot##_end = slot + (table)->sites * (table)->rows; \
         slot != slot##_end && load_relaxed(&slot->key); slot += (table)->sites)

/* Visits the slots that are in use, and reads little else. */
#define for_each_slot(slot, table, slots)                                                          \
    for (size_t slot##_site = 0; (slots) && slot##_site < (table)->sites; slot##_site++)           \
        for_each_slot_of (slot, table, (slots) + slot##_site)

/* The increment must be one instruction or an exclusive pair, so that a count loaded from one page
 * is never stored to the page that a swap put in its place. Without `atomic`, racing threads on x86
 * lose counts, as they do in the stock runtimes. */
static inline void count_once(uint64_t *count, bool atomic) {
#ifdef __x86_64__
    if (!atomic) {
        __asm__("addq $1, %0" : "+m"(*count));
        return;
    }
#endif
    (void)atomic;
    __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

/* The caller has seen `site` below open_sites. Most sites have few values, so the first rows are
 * searched in a straight line, and without looking for the smallest count. */
__attribute__((always_inline)) static inline void
count_value(const struct shmprof_table *table, size_t site, uint64_t value, bool atomic) {
    struct shmprof_slot *first = table->slots + site, *slot = first;
    uint64_t key = value ^ SHMPROF_KEY_MASK, found = load_relaxed(&first->key);
    if (__builtin_expect(found == key, 1)) {
        count_once(&first->count, atomic);
        return;
    }
    uint64_t rows = table->rows, stride = table->sites;
#pragma GCC unroll 8
    for (uint64_t row = 1; row < 8; row++) {
        if (!found || row == rows)
            break;
        slot += stride;
        if ((found = load_relaxed(&slot->key)) == key) {
            count_once(&slot->count, atomic);
            return;
        }
    }
    shmprof_table_count(table, first, key, atomic);
}

#endif
