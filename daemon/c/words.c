#include <string.h>

#include "kernels.h"

#define BLOCK_WORDS 2048 /* of the total, which stays in the nearest cache meanwhile */
#define STREAMS 4        /* one stream of reads does not fill a core's way to memory */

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

size_t pack_words(uint8_t *present, uint8_t *values, size_t *width, const uint64_t *words,
                  size_t count) {
    size_t size = 0, bytes = 1;
    for (size_t at = 0; at < count;) {
        uint64_t all = 0, bits = 0;
        for (size_t bit = 0; bit < smaller(8, count - at); bit++) {
            uint64_t word = __atomic_load_n(&words[at + bit], __ATOMIC_RELAXED);
            memcpy(values + size, &word, sizeof word);
            size += bytes * (word != 0);
            bits |= (uint64_t)(word != 0) << (7 - bit);
            all |= word;
        }
        present[at / 8] = (uint8_t)bits;
        at += 8;
        if (bytes < 8 && all >> 8 * bytes)
            bytes *= 2, size = at = 0;
    }
    *width = bytes;
    return size;
}

int64_t unpack_words(uint64_t *words, size_t count, const uint8_t *present, const uint8_t *values,
                     size_t size, size_t width) {
    uint64_t mask = UINT64_MAX >> (64 - 8 * width);
    size_t used = 0;
    for (size_t first = 0; first < count; first += 8) {
        unsigned bits = present[first / 8] & 0xff00U >> smaller(8, count - first);
        for (size_t bit; bits; bits ^= 0x80U >> bit, used += width) {
            bit = (size_t)__builtin_clz(bits << 24);
            uint64_t word = 0;
            if (used + sizeof word <= size)
                memcpy(&word, values + used, sizeof word);
            else if (used + width <= size)
                memcpy(&word, values + used, width);
            words[first + bit] = word & mask;
        }
    }
    return used == size;
}

void gather_ranges(uint8_t *to, const uint8_t *from, const int64_t *starts, const int64_t *sizes,
                   size_t count) {
    for (size_t i = 0; i < count; to += sizes[i++]) {
        if (i + 8 < count)
            __builtin_prefetch(from + starts[i + 8]);
        memcpy(to, from + starts[i], (size_t)sizes[i]);
    }
}
