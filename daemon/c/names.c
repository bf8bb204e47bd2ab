/* LLVM knows a function by its key, the first half of its name's MD5 (RFC 1321). */
#include <math.h>
#include <string.h>

#include "kernels.h"

#define BLOCK 64
#define BATCH 8 /* names at a time, since each step of one waits for the last */

typedef uint32_t vector __attribute__((vector_size(4 * BATCH)));

static const uint8_t ROTATIONS[4][4] = {
    {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};

FOR_EACH_VECTOR_WIDTH static void add_block(vector *state, const vector *words,
                                            const uint32_t *sines) {
    vector a = state[0], b = state[1], c = state[2], d = state[3];
#pragma GCC unroll 64
    for (unsigned step = 0; step < 64; step++) {
        const vector mixed[] = {d ^ (b & (c ^ d)), c ^ (d & (b ^ c)), b ^ c ^ d, c ^ (b | ~d)};
        const unsigned word[] = {step, 5 * step + 1, 3 * step + 5, 7 * step};
        unsigned quarter = step / 16, bits = ROTATIONS[quarter][step % 4];
        vector sum = a + sines[step] + words[word[quarter] % 16] + mixed[quarter];
        a = d, d = c, c = b;
        b += sum << bits | sum >> (32 - bits);
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
}

/* A name is padded with a bit, zeros and its size. */
static size_t last_block(size_t size) {
    return (size + sizeof(uint64_t)) / BLOCK;
}

static void fill_column(vector *words, size_t column, const uint8_t *name, size_t size,
                        size_t block) {
    uint32_t own[BLOCK / 4] = {0};
    size_t at = block * BLOCK;
    if (at < size)
        memcpy(own, name + at, smaller(size - at, BLOCK));
    if (size / BLOCK == block)
        ((uint8_t *)own)[size - at] = 0x80;
    if (last_block(size) == block)
        own[14] = (uint32_t)(8 * size), own[15] = (uint32_t)(size >> 29);
    for (size_t word = 0; word < BLOCK / 4; word++)
        words[word][column] = own[word];
}

/* The key of each range of `text`. */
void hash_names(uint64_t *keys, const uint8_t *text, const int64_t *starts, const size_t *sizes,
                size_t count) {
    uint32_t sines[64];
    for (unsigned step = 0; step < 64; step++)
        sines[step] = (uint32_t)(fabs(sin(step + 1)) * 0x1p32);
    const vector zero = {0};
    vector words[BLOCK / 4] = {zero};
    for (size_t first = 0; first < count; first += BATCH) {
        vector state[] = {zero + 0x67452301, zero + 0xefcdab89, zero + 0x98badcfe,
                          zero + 0x10325476};
        size_t end = smaller(first + BATCH, count);
        for (size_t block = 0, left = end - first; left; block++) {
            for (size_t i = first; i < end; i++)
                fill_column(words, i - first, text + starts[i], sizes[i], block);
            add_block(state, words, sines);
            for (size_t i = first; i < end; i++)
                if (last_block(sizes[i]) == block)
                    keys[i] = state[0][i - first] | (uint64_t)state[1][i - first] << 32, left--;
        }
    }
}

/* An index has 2^bits places, more than there are keys, each with 0 or a key's position + 1. The
 * `factor` is odd and random, so that no choice of names can crowd one part. */
static inline size_t place_of(uint64_t key, const uint32_t *index, size_t bits, uint64_t factor,
                              const uint64_t *keys) {
    size_t at = key * factor >> (64 - bits);
    while (index[at] && keys[index[at] - 1] != key)
        at = (at + 1) & ((UINT64_C(1) << bits) - 1);
    return at;
}

void index_keys(uint32_t *index, size_t bits, uint64_t factor, const uint64_t *keys, size_t count) {
    for (size_t i = 0; i < count; i++)
        index[place_of(keys[i], index, bits, factor, keys)] = (uint32_t)i + 1;
}

/* The position of each key that is wanted, or -1. */
void find_keys(const uint32_t *index, size_t bits, uint64_t factor, const uint64_t *keys,
               int64_t *found, const uint64_t *wanted, size_t count) {
    for (size_t i = 0; i < count; i++)
        found[i] = (int64_t)index[place_of(wanted[i], index, bits, factor, keys)] - 1;
}
