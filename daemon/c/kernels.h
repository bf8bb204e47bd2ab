/* The loops that numpy cannot do in one pass. The modules named kernels.py bind them, and check
 * every size first. Words of a region can change while they are read, so none is trusted twice. */
#ifndef SHMPROF_KERNELS_H
#define SHMPROF_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shmprof_protocol.h"

#if defined(__x86_64__) && defined(__GLIBC__)
#define FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_VECTOR_WIDTH
#endif

static inline uint64_t larger(uint64_t one, uint64_t other) {
    return one > other ? one : other;
}

static inline uint64_t smaller(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

/* Adds words `first` to `end` of each source to `total`, and raises its peak to the largest. */
void sum_words(uint64_t *total, const uint64_t *const *sources, size_t count, size_t first,
               size_t end, uint64_t *peaks);

/* One module's lanes in a region's file, of which the first `used` are read. */
struct lanes {
    uint64_t fd, offset, used;
    uint8_t *present;         /* for each row and used lane, whether its page is no hole */
    const uint64_t *mapping;  /* of the area, or NULL to read the file */
    const uint64_t *counters; /* what the module has counted outside its lanes, or NULL */
};

/* Fills in `present`. */
void find_lane_pages(const struct lanes *lanes, size_t rows);

/* As sum_words, for these rows of each module's counters and lanes together. It touches no hole.
 * Returns false if a file has been cut short. */
int64_t sum_lanes(uint64_t *total, const struct lanes *sources, size_t count, size_t first_row,
                  size_t end_row, uint64_t *peaks);

/* Sets a bit, from the top, for each word that is not zero, and writes those in the `width` of 1,
 * 2, 4 or 8 bytes that fits all. `values` has room for every word. Returns how many bytes of it are
 * used. */
size_t pack_words(uint8_t *present, uint8_t *values, size_t *width, const uint64_t *words,
                  size_t count);

/* The reverse, into zeros. Returns whether there were as many values as bits. */
int64_t unpack_words(uint64_t *words, size_t count, const uint8_t *present, const uint8_t *values,
                     size_t size, size_t width);

/* Ranges of `from`, in bytes, end to end. */
void gather_ranges(uint8_t *to, const uint8_t *from, const int64_t *starts, const int64_t *sizes,
                   size_t count);

/* See shmprof/profile/values.py. A table is ordered by site, scope and value, and has no count of
 * zero. Each function returns the number of rows that it leaves. */
struct row {
    uint64_t site, scope, value, count;
};

enum { NUMBER, OWN, UNKNOWN, UNLISTED, ERROR };

/* Makes a table, in place, of rows that are ordered by site. */
size_t tidy_rows(struct row *rows, size_t count);

/* `sum` has room for both. */
size_t add_tables(struct row *sum, const struct row *one, size_t one_count, const struct row *other,
                  size_t other_count);

/* A module's target id, and the scope that stands for its build. */
struct target {
    uint64_t id, scope;
};

/* A module's values in one region. They are targets if there are `targets`, ordered by id. */
struct slots {
    const struct shmprof_slot *const *levels;
    size_t depth;
    const struct target *targets;
    size_t target_count;
};

/* Adds sites `first` to `end` of one region after the other to a table of those sites. What it has
 * no row for goes to the table `rest`, which has room for `depth + 2` rows a site, and that region
 * is the last. `count` becomes the number of regions added. Returns -1 for a damaged count. */
int64_t add_slots(struct row *table, size_t length, struct row *rest, const struct slots *regions,
                  size_t *count, size_t first, size_t end);

#endif
