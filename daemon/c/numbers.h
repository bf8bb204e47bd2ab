/* Reading untrusted LEB128 numbers. After any fault, all further numbers read as zero. */
#ifndef SHMPROF_NUMBERS_H
#define SHMPROF_NUMBERS_H

#include "kernels.h"

/* What a kernel returns for a map that it will not read. */
enum { DAMAGED = -1, TOO_COMPLEX = -2, NO_MEMORY = -3 };

struct numbers {
    const uint8_t *at, *end;
    bool is_damaged;
};

static inline uint64_t refuse(struct numbers *numbers) {
    numbers->at = numbers->end;
    numbers->is_damaged = true;
    return 0;
}

/* The next number, which must be below `limit`. */
static inline uint64_t next_below(struct numbers *numbers, uint64_t limit) {
    uint64_t number = 0;
    for (unsigned shift = 0; numbers->at < numbers->end && shift < 64; shift += 7) {
        uint8_t byte = *numbers->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number < limit ? number : refuse(numbers);
    }
    return refuse(numbers);
}

static inline uint32_t next_word(struct numbers *numbers) {
    return (uint32_t)next_below(numbers, UINT64_C(1) << 32);
}

/* How many items follow, each of which takes at least `bytes`. */
static inline uint32_t next_count(struct numbers *numbers, size_t bytes) {
    size_t most = (size_t)(numbers->end - numbers->at) / bytes;
    return (uint32_t)next_below(numbers, smaller(most + 1, UINT32_MAX));
}

/* For qsort: the first of these comparisons that is not a tie decides. */
#define COMPARE(one, other)                                                                        \
    if ((one) != (other))                                                                          \
    return (one) < (other) ? -1 : 1

/* What a branch's arm is, as one word. shmprof/mapping/arms.py explains it. */
enum { ARM_TRUE = 1, ARM_FALSE, ARM_JUMP };

static inline uint64_t pack_arm(uint64_t kind, uint64_t first, uint64_t last) {
    const uint64_t most = (1 << 30) - 1;
    return kind << 60 | (first < most ? first : most) << 30 | (last < most ? last : most);
}

#endif
