/* The parts of an indexed .profdata file that grow with the program. */
#include <string.h>

#include "kernels.h"

#define AHEAD 8 /* functions, whose parts lie all over memory */

enum { CALL, SIZE, VTABLE, VALUE_KINDS };

/* FUNCTION in shmprof/formats/llvm/profile.py. */
struct function {
    uint64_t name, hash, start, length, first_site;
    uint32_t bitmap_start, bitmap_length;
    uint16_t sites[VALUE_KINDS];
};

/* `name_starts` and `name_sizes` go with the functions. `row_starts` is by site, with one more. */
struct profile {
    const struct function *functions;
    size_t count;
    const uint8_t *text;
    const size_t *name_starts, *name_sizes;
    const uint64_t *counters;
    const uint8_t *bitmap;
    const struct row *rows;
    const size_t *row_starts;
};

/* It goes on counting past its end, so that the caller learns how much room it takes. */
struct file {
    uint8_t *data;
    size_t size, at;
};

static inline void put_at(const struct file *file, size_t at, const void *data, size_t size) {
    if (at + size <= file->size)
        memcpy(file->data + at, data, size);
}

static inline void put(struct file *file, const void *data, size_t size) {
    put_at(file, file->at, data, size);
    file->at += size;
}

static inline void put_word(struct file *file, uint64_t word) {
    put(file, &word, sizeof word);
}

struct pair {
    uint64_t value, count;
};

/* The highest count comes first, and equal ones keep their order. */
static inline size_t insert(struct pair *pairs, size_t count, struct pair pair) {
    size_t at = count;
    for (; at && pairs[at - 1].count < pair.count; at--)
        pairs[at] = pairs[at - 1];
    pairs[at] = pair;
    return count + 1;
}

/* An unknown target has the value 0. So has what evictions took from a site of targets, since the
 * compiler weighs a target against the sum of its site. That goes in pieces of the site's error, as
 * no one target among them can be larger, and a single piece could outrank a real one. */
static uint8_t put_site(struct file *file, const struct row *row, const struct row *end,
                        bool has_targets) {
    struct pair pairs[SHMPROF_MAX_VALUES_PER_SITE];
    uint64_t unlisted = 0, error = 1;
    size_t count = 0;
    for (; row < end; row++) {
        if (row->scope == UNLISTED)
            unlisted = has_targets ? row->count : 0;
        else if (row->scope == ERROR)
            error = larger(row->count, 1);
        else if (count < SHMPROF_MAX_VALUES_PER_SITE)
            count = insert(pairs, count,
                           (struct pair){row->scope == UNKNOWN ? 0 : row->value, row->count});
    }
    uint64_t wanted = unlisted ? (unlisted - 1) / error + 1 : 0;
    uint64_t pieces = smaller(wanted, SHMPROF_MAX_VALUES_PER_SITE - count);
    for (uint64_t piece = 0; piece < pieces; piece++)
        count = insert(pairs, count, (struct pair){0, (unlisted + piece) / pieces});
    put(file, pairs, count * sizeof *pairs);
    return (uint8_t)count;
}

/* See shmprof/formats/llvm/value_data.py. A site with no values still has to be there. */
static void put_value_data(struct file *file, const struct profile *profile,
                           const struct function *function) {
    const size_t start = file->at, *row_start = profile->row_starts + function->first_site;
    uint32_t head[2] = {0};
    file->at += sizeof head;
    for (uint32_t kind = 0; kind < VALUE_KINDS; kind++) {
        uint32_t sites = function->sites[kind];
        if (!sites)
            continue;
        head[1]++;
        put(file, (uint32_t[]){kind, sites}, 8);
        size_t numbers = file->at;
        file->at += (sites - 1) / 8 * 8;
        put_word(file, 0);
        for (size_t site = 0; site < sites; site++, row_start++) {
            const struct row *rows = profile->rows;
            uint8_t number = put_site(file, rows + row_start[0], rows + row_start[1], kind != SIZE);
            put_at(file, numbers + site, &number, 1);
        }
    }
    head[0] = (uint32_t)(file->at - start);
    put_at(file, start, head, sizeof head);
}

static void put_function(struct file *file, const struct profile *profile,
                         const struct function *function, bool with_bitmaps) {
    put_word(file, function->hash);
    put_word(file, function->length);
    put(file, profile->counters + function->start, 8 * function->length);
    if (with_bitmaps) {
        put_word(file, function->bitmap_length);
        for (size_t i = 0; i < function->bitmap_length; i++)
            put_word(file, profile->bitmap[function->bitmap_start + i]);
    }
    put_value_data(file, profile, function);
}

static inline void prefetch(const struct profile *profile, size_t at) {
    const struct function *functions = profile->functions;
    if (at + 2 * AHEAD >= profile->count)
        return;
    __builtin_prefetch(profile->row_starts + functions[at + 2 * AHEAD].first_site);
    const uint64_t *counters = profile->counters + functions[at + AHEAD].start;
    const struct row *rows = profile->rows + profile->row_starts[functions[at + AHEAD].first_site];
    __builtin_prefetch(profile->text + profile->name_starts[at + AHEAD]);
    __builtin_prefetch(counters), __builtin_prefetch(counters + 8);
    __builtin_prefetch(rows), __builtin_prefetch(rows + 2);
}

/* A bucket is its number of names in two bytes, then for each name: its key, its size, the size of
 * its functions, its text, and its functions. A function is its hash, its counters after their
 * number, in later versions the bytes of its MC/DC bitmap likewise, and its value data.
 *
 * The functions are in the order of their buckets and names. Writes from `at` on, notes in
 * `offsets` where each bucket starts, and returns the end, which may lie past `size`. */
size_t write_buckets(uint8_t *data, size_t size, size_t at, uint64_t *offsets, size_t buckets,
                     const struct profile *profile, size_t with_bitmaps) {
    struct file file = {data, size, at};
    const struct function *functions = profile->functions;
    for (size_t i = 0; i < profile->count;) {
        size_t bucket = functions[i].name & (buckets - 1);
        uint16_t names = 0;
        offsets[bucket] = file.at;
        file.at += sizeof names;
        for (; i < profile->count && (functions[i].name & (buckets - 1)) == bucket; names++) {
            uint64_t head[3] = {functions[i].name, profile->name_sizes[i]};
            size_t start = file.at;
            file.at += sizeof head;
            put(&file, profile->text + profile->name_starts[i], head[1]);
            for (; i < profile->count && functions[i].name == head[0]; i++) {
                prefetch(profile, i);
                put_function(&file, profile, &functions[i], with_bitmaps);
            }
            head[2] = file.at - start - sizeof head - head[1];
            put_at(&file, start, head, sizeof head);
        }
        put_at(&file, offsets[bucket], &names, sizeof names);
    }
    return file.at;
}

/* For the summary. `times` says how often each count below `small` occurs, and the others are
 * listed in `large`, whose length is returned. `peaks` are of first counters, and of the rest. */
size_t tally_counters(uint64_t *times, size_t small, uint64_t *large, uint64_t *peaks,
                      const struct function *functions, size_t count, const uint64_t *counters) {
    uint64_t of_first = 0, of_rest = 0;
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            __builtin_prefetch(counters + functions[i + AHEAD].start);
        const uint64_t *own = counters + functions[i].start;
        for (size_t at = 0, end = functions[i].length; at < end; at++) {
            uint64_t value = own[at];
            if (value < small)
                times[value]++;
            else
                large[length++] = value;
            if (at)
                of_rest = larger(of_rest, value);
            else
                of_first = larger(of_first, value);
        }
    }
    peaks[0] = of_first, peaks[1] = of_rest;
    return length;
}
