/* libscan.so, which is not part of libshmprof. The Python tools call it for two passes over x86-64
 * code that would be too slow in Python, and for the size of a region. */
#include <string.h>

#include "formats/gcov/gcov.h"
#include "memory/size.h"

/* Asks the real decoder about the instruction at an offset. The low byte of the answer is its
 * length, or 0 if it is invalid. The next says how many of its bytes come before its constants. */
typedef uint32_t decoder(size_t offset);

/* What the decoder has said so far, as a tree over those leading bytes. An entry is 0 if nothing is
 * known, a length negated, or the number of the node for the next byte. */
struct forms {
    int32_t (*nodes)[256];
    size_t used, capacity;
    decoder *decode;
};

static size_t learn(struct forms *forms, const uint8_t *code, size_t at) {
    uint32_t answer = forms->decode(at), length = answer & 0xff, leading = answer >> 8;
    if (!length || forms->used + leading > forms->capacity)
        return length;
    int32_t *entry = &forms->nodes[0][code[at]];
    for (size_t i = 1; i < leading && *entry >= 0; i++) {
        *entry = *entry ? *entry : (int32_t)forms->used++;
        entry = &forms->nodes[*entry][code[at + i]];
    }
    if (!*entry)
        *entry = -(int32_t)length;
    return length;
}

static size_t length_at(struct forms *forms, const uint8_t *code, size_t at, size_t end) {
    int32_t entry = forms->nodes[0][code[at]];
    for (size_t next = at + 1; entry > 0 && next < end; next++)
        entry = forms->nodes[entry][code[next]];
    return entry < 0 ? (size_t)-entry : learn(forms, code, at);
}

/* Sets a byte of `marks` where each instruction starts, in the functions that decode exactly to
 * their end. `marks` and `nodes` are zeroed. */
void mark_instructions(uint8_t *is_start, const uint8_t *code, const size_t *starts,
                       const size_t *ends, size_t functions, int32_t (*nodes)[256], size_t capacity,
                       decoder *decode) {
    struct forms forms = {nodes, 1, capacity, decode};
    for (size_t i = 0; i < functions; i++) {
        size_t at = starts[i];
        for (size_t length = 1; at < ends[i] && length; at += length) {
            is_start[at] = 1;
            length = length_at(&forms, code, at, ends[i]);
        }
        if (at != ends[i])
            memset(is_start + starts[i], 0, ends[i] - starts[i]);
    }
}

enum { PLAIN = 1, EXACT = 2 };

static int targets(const uint8_t *code, size_t displacement, size_t next, int64_t first,
                   int64_t end) {
    int32_t offset;
    memcpy(&offset, code + displacement, sizeof offset);
    return (int64_t)next + offset >= first && (int64_t)next + offset < end;
}

/* Whether bytes that look like a 64-bit inc, add or mov to offset(%rip) aim at a word from `first`
 * up to `end`, with and without a lock. Both count from the start of the code. A store of one byte
 * is exact too: it is a counter that only marks that something ran. */
int find_writes(const uint8_t *code, size_t size, int64_t first, int64_t end) {
    static const uint8_t LENGTHS[256] = {
        [0xff] = 7, [0x01] = 7, [0x89] = 7, [0x83] = 8, [0x81] = 11};
    int found = 0;
    for (size_t at = 1; at + 7 <= size && !(found & PLAIN); at++) {
        if (((code[at] == 0xc6) & (code[at + 1] == 0x05)) &&
            targets(code, at + 2, at + 7, first, end))
            found |= EXACT;
        if (((code[at] & 0xfb) != 0x48) | ((code[at + 2] & 0xc7) != 0x05) || !LENGTHS[code[at + 1]])
            continue;
        if (targets(code, at + 3, at + LENGTHS[code[at + 1]], first, end))
            found |= code[at - 1] == 0xf0 ? EXACT : PLAIN;
    }
    return found;
}

uint64_t header_size(uint64_t page) {
    return header_space(page);
}

static uint64_t module_size(uint64_t page, uint64_t tables, uint64_t counters, uint64_t slots) {
    return entry_space(SHMPROF_PATH_SIZE + MANIFEST_OVERHEAD + tables, page) +
           arrays_space(counters, slots, WITH_EVERYTHING);
}

/* The space that a module takes in a supplied region, without its lanes. All arguments are sizes in
 * bytes, except `rows`, which is the number of values for each site, or 0 for the default. */
uint64_t llvm_size(uint64_t page, uint64_t tables, uint64_t counters, uint64_t sites,
                   uint64_t rows) {
    rows = rows ? rows : SHMPROF_LLVM_VALUES_PER_SITE;
    return module_size(page, tables, counters, sites / sizeof(void *) * rows);
}

/* The same for GCC, whose manifest can only be estimated from a file. `texts` bounds its paths and
 * map. Each function has at least one arc, and in the worst case an object of its own and ten
 * arrays. */
uint64_t gcov_size(uint64_t page, uint64_t texts, uint64_t arcs, uint64_t counters, uint64_t sites,
                   uint64_t rows) {
    enum { OBJECT_ROW = 20, FUNCTION_ROW = 16, ARRAY_ROW = 8 };
    uint64_t tables =
        texts + arcs / sizeof(uint64_t) * (OBJECT_ROW + FUNCTION_ROW + 10 * ARRAY_ROW);
    rows = rows > SHMPROF_GCOV_VALUES_PER_SITE ? rows : SHMPROF_GCOV_VALUES_PER_SITE;
    return module_size(page, tables, counters, sites / sizeof(struct shmprof_gcov_site) * rows);
}
