/* MD5 as RFC 1321 defines it. LLVM knows a function by the first half of its name's. */
#include <math.h>
#include <string.h>

#include "kernels.h"

#define BLOCK 64

static const uint8_t ROTATIONS[4][4] = {
    {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};

static void add_block(uint32_t *state, const uint8_t *block, const uint32_t *sines) {
    uint32_t words[16], a = state[0], b = state[1], c = state[2], d = state[3];
    memcpy(words, block, BLOCK);
#pragma GCC unroll 64
    for (unsigned step = 0; step < 64; step++) {
        const uint32_t mixed[] = {d ^ (b & (c ^ d)), c ^ (d & (b ^ c)), b ^ c ^ d, c ^ (b | ~d)};
        const unsigned word[] = {step, 5 * step + 1, 3 * step + 5, 7 * step};
        unsigned quarter = step / 16, bits = ROTATIONS[quarter][step % 4];
        uint32_t sum = a + sines[step] + words[word[quarter] % 16] + mixed[quarter];
        a = d, d = c, c = b;
        b += sum << bits | sum >> (32 - bits);
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
}

static uint64_t hash_name(const uint8_t *name, size_t size, const uint32_t *sines) {
    uint32_t state[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
    uint64_t bits = 8 * size;
    for (; size >= BLOCK; name += BLOCK, size -= BLOCK)
        add_block(state, name, sines);
    uint8_t rest[2 * BLOCK] = {0};
    size_t end = size + 1 + sizeof bits <= BLOCK ? BLOCK : 2 * BLOCK;
    memcpy(rest, name, size);
    rest[size] = 0x80;
    memcpy(rest + end - sizeof bits, &bits, sizeof bits);
    for (size_t at = 0; at < end; at += BLOCK)
        add_block(state, rest + at, sines);
    return state[0] | (uint64_t)state[1] << 32;
}

void hash_names(uint64_t *keys, const uint8_t *text, const int64_t *starts, const int64_t *sizes,
                size_t count) {
    uint32_t sines[64];
    for (unsigned step = 0; step < 64; step++)
        sines[step] = (uint32_t)(fabs(sin(step + 1)) * 0x1p32);
    for (size_t i = 0; i < count; i++)
        keys[i] = hash_name(text + starts[i], (size_t)sizes[i], sines);
}
