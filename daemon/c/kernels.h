/* The loops that numpy cannot do in one pass. shmprof/profile/kernels.py binds them, and checks
 * every size first. Words of a region can change while they are read, so none is trusted twice. */
#ifndef SHMPROF_KERNELS_H
#define SHMPROF_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "shmprof_protocol.h"

/* Adds words `first` to `end` of each source to `total`, and raises its peak to the largest. */
void sum_words(uint64_t *total, const uint64_t *const *sources, size_t count, size_t first,
               size_t end, uint64_t *peaks);

/* Starts and sizes are in bytes. */
void copy_ranges(uint8_t *to, const int64_t *to_starts, const uint8_t *from,
                 const int64_t *from_starts, const int64_t *sizes, size_t count);

/* Follows records that each have a tag, a length in `unit`s and a body, from `at` to `size`. Writes
 * where each body starts, and returns their number, or -1 if the last one is cut short. */
int64_t find_records(int64_t *starts, const uint8_t *data, size_t at, size_t size, size_t unit);

/* The first half of each range's MD5. */
void hash_names(uint64_t *keys, const uint8_t *text, const int64_t *starts, const int64_t *sizes,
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

/* Makes a table of a region's `depth` rows of slots, with room for `depth + 2` rows a site. Values
 * are targets if there are `targets`, which are ordered by id. Returns -1 for a damaged count. */
int64_t read_slots(struct row *table, const struct shmprof_slot *const *slots, size_t depth,
                   size_t sites, const struct target *targets, size_t target_count);

#endif
