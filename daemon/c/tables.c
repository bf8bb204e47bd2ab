#include <stdlib.h>

#include "kernels.h"

#define FEW_ROWS 16
#define SLOTS_AHEAD 32

static inline int compare(const struct row *one, const struct row *other) {
    if (one->site != other->site)
        return one->site < other->site ? -1 : 1;
    if (one->scope != other->scope)
        return one->scope < other->scope ? -1 : 1;
    return (one->value > other->value) - (one->value < other->value);
}

static int compare_rows(const void *one, const void *other) {
    return compare(one, other);
}

static void sort_site(struct row *rows, size_t count) {
    if (count > FEW_ROWS) {
        qsort(rows, count, sizeof *rows, compare_rows);
        return;
    }
    for (size_t next = 1; next < count; next++) {
        struct row row = rows[next];
        size_t at = next;
        for (; at && compare(&row, &rows[at - 1]) < 0; at--)
            rows[at] = rows[at - 1];
        rows[at] = row;
    }
}

/* Adds a row that comes no earlier than the last. Counts wrap, which is how tables subtract. */
static inline size_t append(struct row *table, size_t length, struct row row) {
    if (length && !compare(&table[length - 1], &row))
        row.count += table[--length].count;
    table[length] = row;
    return length + (row.count != 0);
}

size_t tidy_rows(struct row *rows, size_t count) {
    size_t length = 0;
    for (size_t at = 0, end = 0; at < count;) {
        while (end < count && rows[end].site == rows[at].site)
            end++;
        sort_site(rows + at, end - at);
        for (; at < end; at++)
            length = append(rows, length, rows[at]);
    }
    return length;
}

size_t add_tables(struct row *sum, const struct row *one, size_t one_count, const struct row *other,
                  size_t other_count) {
    const struct row *one_end = one + one_count, *other_end = other + other_count;
    size_t length = 0;
    while (one < one_end || other < other_end) {
        bool is_next = other == other_end || (one < one_end && compare(one, other) <= 0);
        length = append(sum, length, is_next ? *one++ : *other++);
    }
    return length;
}

static int compare_targets(const void *id, const void *target) {
    uint64_t one = *(const uint64_t *)id, other = ((const struct target *)target)->id;
    return (one > other) - (one < other);
}

/* A target id means something only in its own process. */
static inline void resolve(struct row *row, const struct target *targets, size_t count) {
    uint64_t id = row->value >> SHMPROF_TARGET_SHIFT;
    row->value &= (UINT64_C(1) << SHMPROF_TARGET_SHIFT) - 1;
    if (id <= SHMPROF_TARGET_OWN) {
        row->scope = id ? OWN : NUMBER;
        return;
    }
    const struct target *found = bsearch(&id, targets, count, sizeof *targets, compare_targets);
    row->scope = found ? found->scope : UNKNOWN;
}

static inline uint64_t load(const uint64_t *word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* The rows that a site has in the table, and the end of those that it lacks. */
struct site {
    struct row *first, *end, *rest;
};

static inline void add_row(struct site *site, struct row row) {
    struct row *found = site->first;
    if (site->end - found > FEW_ROWS) {
        struct row wanted = row;
        found = bsearch(&wanted, found, (size_t)(site->end - found), sizeof row, compare_rows);
    } else {
        while (found < site->end && (found->value != row.value || found->scope != row.scope))
            found++;
    }
    if (found && found < site->end)
        found->count += row.count;
    else
        *site->rest++ = row;
}

static inline bool add_site(struct site *site, uint64_t number, const struct slots *region) {
    uint64_t unlisted = 0, worst = 0;
    for (size_t level = 0; level < region->depth; level++) {
        const struct shmprof_slot *slot = region->levels[level] + number;
        __builtin_prefetch(slot + SLOTS_AHEAD);
        uint64_t key = load(&slot->key);
        if (!key)
            break;
        uint64_t count = load(&slot->count), error = load(&slot->error);
        uint64_t origin = load(&slot->origin);
        if (count >> SHMPROF_TAG_SHIFT)
            return false;
        struct row row = {number, NUMBER, key ^ SHMPROF_KEY_MASK, count};
        if (error | origin) {
            error = smaller(error, count), origin = smaller(origin, count);
            row.count -= larger(error, origin);
            if (error > origin)
                unlisted += error - origin, worst = larger(worst, error);
        }
        if (region->targets)
            resolve(&row, region->targets, region->target_count);
        add_row(site, row);
    }
    if (unlisted) {
        add_row(site, (struct row){number, UNLISTED, 0, unlisted});
        add_row(site, (struct row){number, ERROR, 0, worst});
    }
    return true;
}

int64_t add_slots(struct row *table, size_t length, struct row *rest, const struct slots *regions,
                  size_t *count, size_t first, size_t end) {
    struct site site = {.rest = rest};
    size_t done = 0;
    while (done < *count && site.rest == rest) {
        const struct slots region = regions[done++];
        site.end = table;
        for (size_t number = first; number < end; number++) {
            for (site.first = site.end; site.end < table + length && site.end->site == number;)
                site.end++;
            struct row *lacking = site.rest;
            if (!add_site(&site, number, &region))
                return -1;
            if (site.rest != lacking)
                site.rest = lacking + tidy_rows(lacking, (size_t)(site.rest - lacking));
        }
    }
    *count = done;
    return site.rest - rest;
}
