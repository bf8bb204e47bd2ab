/* Putting a map's many ranges in order. They are sorted one file at a time, which fits the cache.
 */
#ifndef SHMPROF_SORTING_H
#define SHMPROF_SORTING_H

#include <stdlib.h>
#include <string.h>

#include "kernels.h"

/* A stable merge sort, which is quick for items that are nearly in order. Unlike qsort it is
 * compiled for each kind of item. `spare` has room for `count` of them. */
__attribute__((always_inline)) static inline void sort(void *items, void *spare, size_t count,
                                                       size_t size,
                                                       int (*compare)(const void *, const void *)) {
    for (size_t width = 1; width < count; width *= 2)
        for (size_t first = 0; first + width < count; first += 2 * width) {
            char *to = (char *)items + first * size, *right = to + width * size;
            char *end = (char *)items + smaller(first + 2 * width, count) * size;
            if (compare(right - size, right) <= 0)
                continue;
            char *left = memcpy(spare, to, width * size), *left_end = left + width * size;
            for (; left < left_end; to += size)
                if (right < end && compare(right, left) < 0)
                    memcpy(to, right, size), right += size;
                else
                    memcpy(to, left, size), left += size;
        }
}

/* Chains of the items of each file, in their order. `count` ends a chain. */
struct chains {
    size_t *firsts, *nexts;
};

/* `file` is the first item's, and each item has `size` bytes. Only `firsts` is to be freed, and it
 * is NULL if there is no memory. */
static inline struct chains chain_by_file(const uint32_t *file, size_t size, size_t count,
                                          size_t files) {
    size_t *firsts = malloc((files + count) * sizeof *firsts);
    if (!firsts)
        return (struct chains){0};
    for (size_t at = 0; at < files; at++)
        firsts[at] = count;
    for (size_t at = count; at--;) {
        size_t *first = &firsts[file[at * (size / sizeof *file)]];
        firsts[files + at] = *first;
        *first = at;
    }
    return (struct chains){firsts, firsts + files};
}

#endif
