/* Replacing the pages under a module's counters without losing or inventing a count. The caller
 * holds the lock. */
#ifndef SHMPROF_SWAP_H
#define SHMPROF_SWAP_H

#include "core/state.h"

#define SHMPROF_COUNT_MASK ((UINT64_C(1) << SHMPROF_TAG_SHIFT) - 1)

static inline bool is_tagged(uint64_t word) {
    return word >> 63;
}

/* Passes over all of a module's words go by blocks, so that they can skip or copy whole ones. */
#define BLOCK_WORDS 64 /* divides every page */

typedef uint64_t word_pair __attribute__((vector_size(16), may_alias));

/* The bits that are set in any word of the block. */
static inline uint64_t bits_of_block(const uint64_t *words) {
    word_pair even = {0, 0}, odd = {0, 0};
#pragma GCC unroll 16
    for (size_t i = 0; i < BLOCK_WORDS / 2; i += 2) {
        even |= ((const word_pair *)words)[i];
        odd |= ((const word_pair *)words)[i + 1];
    }
    even |= odd;
    return even[0] | even[1];
}

static inline void add_block(uint64_t *to, const uint64_t *from) {
#pragma GCC unroll 8
    for (size_t i = 0; i < BLOCK_WORDS / 2; i++)
        ((word_pair *)to)[i] += ((const word_pair *)from)[i];
}

/* Returns the count that word i of a place encodes. The word must be a sum. */
static inline uint64_t decode_word(const struct shmprof_place *place, size_t i, uint64_t word) {
    if (!is_tagged(word))
        return word;
    uint64_t count = word & SHMPROF_COUNT_MASK;
    for (size_t k = 0; place->corrections && k < SHMPROF_CORRECTIONS_PER_WORD; k++) {
        uint64_t correction = place->corrections[i * SHMPROF_CORRECTIONS_PER_WORD + k];
        if (correction >> SHMPROF_TAG_SHIFT == word >> SHMPROF_TAG_SHIFT)
            count += correction & SHMPROF_COUNT_MASK;
    }
    return count;
}

/* Whether another thread may be counting. Only glibc 2.32 and later can rule that out. */
static inline bool shmprof_threaded(void) {
    return !&__libc_single_threaded || !__libc_single_threaded;
}

/* Moves the counters to `to`, which lies in `region` and is zeroed. It needs corrections and
 * earlier values if the process is threaded, and an origin if the module has an entry or an origin
 * now. On success `to` is the module's place. On failure the module has not moved, unless
 * `half_moved` is set. */
HIDDEN int shmprof_swap_into(struct shmprof_module *module, struct shmprof_region *region,
                             const struct shmprof_place *to);

/* The same, from a region back to private memory. */
HIDDEN int shmprof_swap_out(struct shmprof_module *module);

/* Subtracts what a region has kept and removes all tags, so the stock runtime can read the
 * words. */
HIDDEN void shmprof_swap_settle(struct shmprof_module *module);

/* Forgets the module's place, and frees what a private one has allocated. */
HIDDEN void shmprof_swap_release(struct shmprof_module *module);

#endif
