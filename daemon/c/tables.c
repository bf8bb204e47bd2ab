#include <stdbool.h>
#include <stdlib.h>

#include "kernels.h"

#define FEW_ROWS 16

static inline int compare(const struct row *one, const struct row *other) {
    if (one->site != other->site)
        return one->site < other->site ? -1 : 1;
    if (one->scope != other->scope)
        return one->scope < other->scope ? -1 : 1;
    return (one->value > other->value) - (one->value < other->value);
}

static int compare_for_qsort(const void *one, const void *other) {
    return compare(one, other);
}

static void sort_site(struct row *rows, size_t count) {
    if (count > FEW_ROWS) {
        qsort(rows, count, sizeof *rows, compare_for_qsort);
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
static void resolve(struct row *row, const struct target *targets, size_t count) {
    uint64_t id = row->value >> SHMPROF_TARGET_SHIFT;
    row->value &= (UINT64_C(1) << SHMPROF_TARGET_SHIFT) - 1;
    if (id <= SHMPROF_TARGET_OWN) {
        row->scope = id ? OWN : NUMBER;
        return;
    }
    const struct target *found = bsearch(&id, targets, count, sizeof *targets, compare_targets);
    row->scope = found ? found->scope : UNKNOWN;
}

static inline uint64_t at_most(const uint64_t *word, uint64_t limit) {
    uint64_t value = __atomic_load_n(word, __ATOMIC_RELAXED);
    return value < limit ? value : limit;
}

int64_t read_slots(struct row *table, const struct shmprof_slot *const *slots, size_t depth,
                   size_t sites, const struct target *targets, size_t target_count) {
    struct row *end = table;
    for (size_t site = 0; site < sites; site++) {
        struct row *first = end, unlisted = {site, UNLISTED, 0, 0}, worst = {site, ERROR, 0, 0};
        for (size_t level = 0; level < depth; level++) {
            const struct shmprof_slot *slot = slots[level] + site;
            uint64_t key = at_most(&slot->key, UINT64_MAX);
            if (!key)
                break;
            uint64_t count = at_most(&slot->count, UINT64_MAX);
            uint64_t error = at_most(&slot->error, count), origin = at_most(&slot->origin, count);
            if (count >> SHMPROF_TAG_SHIFT)
                return -1;
            uint64_t sure = count - (error > origin ? error : origin);
            *end = (struct row){site, NUMBER, key ^ SHMPROF_KEY_MASK, sure};
            if (targets)
                resolve(end, targets, target_count);
            end++;
            if (error > origin) {
                unlisted.count += error - origin;
                worst.count = error > worst.count ? error : worst.count;
            }
        }
        if (unlisted.count)
            *end++ = unlisted, *end++ = worst;
        end = first + tidy_rows(first, (size_t)(end - first));
    }
    return end - table;
}
