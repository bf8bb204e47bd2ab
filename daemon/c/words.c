#include <string.h>

#include "kernels.h"

#define BLOCK_WORDS 2048 /* of the total, which stays in the nearest cache meanwhile */
#define STREAMS 4        /* one stream of reads does not fill a core's way to memory */

#if defined(__x86_64__) && defined(__GLIBC__)
#define FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_VECTOR_WIDTH
#endif

static inline uint64_t larger(uint64_t one, uint64_t other) {
    return one > other ? one : other;
}

FOR_EACH_VECTOR_WIDTH static void add_one(uint64_t *restrict total, const uint64_t *source,
                                          size_t first, size_t end, uint64_t *peak) {
    uint64_t largest = *peak;
    for (size_t i = first; i < end; i++) {
        total[i] += source[i];
        largest = larger(largest, source[i]);
    }
    *peak = largest;
}

FOR_EACH_VECTOR_WIDTH static void add_four(uint64_t *restrict total, const uint64_t *const *sources,
                                           size_t first, size_t end, uint64_t *peaks) {
    const uint64_t *a = sources[0], *b = sources[1], *c = sources[2], *d = sources[3];
    uint64_t of_a = peaks[0], of_b = peaks[1], of_c = peaks[2], of_d = peaks[3];
    for (size_t i = first; i < end; i++) {
        total[i] += a[i] + b[i] + c[i] + d[i];
        of_a = larger(of_a, a[i]);
        of_b = larger(of_b, b[i]);
        of_c = larger(of_c, c[i]);
        of_d = larger(of_d, d[i]);
    }
    peaks[0] = of_a, peaks[1] = of_b, peaks[2] = of_c, peaks[3] = of_d;
}

void sum_words(uint64_t *total, const uint64_t *const *sources, size_t count, size_t first,
               size_t end, uint64_t *peaks) {
    for (size_t stop; first < end; first = stop) {
        stop = end - first > BLOCK_WORDS ? first + BLOCK_WORDS : end;
        size_t at = 0;
        for (; at + STREAMS <= count; at += STREAMS)
            add_four(total, sources + at, first, stop, peaks + at);
        for (; at < count; at++)
            add_one(total, sources[at], first, stop, peaks + at);
    }
}

void copy_ranges(uint8_t *to, const int64_t *to_starts, const uint8_t *from,
                 const int64_t *from_starts, const int64_t *sizes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i + 8 < count)
            __builtin_prefetch(from + from_starts[i + 8]);
        memcpy(to + to_starts[i], from + from_starts[i], (size_t)sizes[i]);
    }
}

int64_t find_records(int64_t *starts, const uint8_t *data, size_t at, size_t size, size_t unit) {
    int64_t count = 0;
    for (uint32_t head[2]; at + sizeof head <= size; at += head[1] * unit) {
        memcpy(head, data + at, sizeof head);
        at += sizeof head;
        starts[count++] = (int64_t)at;
    }
    return at == size ? count : -1;
}
