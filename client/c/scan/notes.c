/* Repacking a .gcno file for a build's map. The file spends four bytes on each small number and
 * repeats a source file's name for each block, so the result is several times smaller.
 * daemon/c/graphs.c reads it, and shmprof_map.h describes it. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "shmprof_map.h"

enum { FUNCTION_TAG = 0x01000000, BLOCKS_TAG = 0x01410000 };
enum { ARCS_TAG = 0x01430000, LINES_TAG = 0x01450000 };
enum { IDENTITY_SIZE = 12, REMEMBERED_FILES = 1024 };

/* The next free byte of each output. Each has room for twice the file's size. */
struct outputs {
    uint8_t *identities, *names, *files, *numbers;
};

struct text {
    const uint8_t *bytes;
    size_t size;
};

struct packing {
    struct outputs *out;
    const uint8_t *at, *end; /* what is left of the record */
    size_t unit;
    bool is_short; /* in the manner of GCC 4.8, which older versions of clang keep to */
    bool is_damaged;
    uint32_t block, line, file_count;
    /* A name that has been pushed out of this table is listed again, which does no harm. */
    struct {
        struct text name;
        uint32_t number;
    } files[REMEMBERED_FILES];
};

static const uint8_t *take(struct packing *packing, size_t size) {
    const uint8_t *start = packing->at;
    packing->is_damaged |= size > (size_t)(packing->end - start);
    packing->at = packing->is_damaged ? packing->end : start + size;
    return packing->is_damaged ? NULL : start;
}

static uint32_t take_word(struct packing *packing) {
    uint32_t word = 0;
    const uint8_t *bytes = take(packing, sizeof word);
    if (bytes)
        memcpy(&word, bytes, sizeof word);
    return word;
}

static struct text take_text(struct packing *packing) {
    size_t size = take_word(packing) * packing->unit;
    const uint8_t *bytes = take(packing, size);
    return bytes ? (struct text){bytes, strnlen((const char *)bytes, size)}
                 : (struct text){packing->end, 0};
}

static void put_text(uint8_t **to, struct text text) {
    memcpy(*to, text.bytes, text.size);
    *to += text.size;
    *(*to)++ = 0;
}

static void put(struct packing *packing, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *packing->out->numbers++ = (uint8_t)(number | 0x80);
    *packing->out->numbers++ = (uint8_t)number;
}

/* The step from one number to another, with its sign in the lowest bit. */
static uint64_t step(uint32_t from, uint32_t to) {
    return to >= from ? (uint64_t)(to - from) << 1 : ((uint64_t)(from - to) << 1) - 1;
}

static uint32_t number_of_file(struct packing *packing, struct text name) {
    uint32_t hash = 0;
    for (size_t at = 0; at < name.size; at++)
        hash = hash * 31 + name.bytes[at];
    __auto_type known = &packing->files[hash % REMEMBERED_FILES];
    if (!known->name.bytes || known->name.size != name.size ||
        memcmp(known->name.bytes, name.bytes, name.size)) {
        known->name = name;
        known->number = packing->file_count++;
        put_text(&packing->out->files, name);
    }
    return known->number;
}

static void pack_function(struct packing *packing) {
    const uint8_t *identity = take(packing, IDENTITY_SIZE);
    if (!identity)
        return;
    memcpy(packing->out->identities, identity, IDENTITY_SIZE);
    packing->out->identities += IDENTITY_SIZE;
    put_text(&packing->out->names, take_text(packing));
    put(packing, SHMPROF_NOTES_FUNCTION);
    put(packing, !packing->is_short && take_word(packing)); /* whether the compiler made it up */
    put(packing, number_of_file(packing, take_text(packing)));
    put(packing, packing->line = take_word(packing));
    if (!packing->is_short)
        take_word(packing); /* its column */
    put(packing, packing->is_short ? 0 : step(packing->line, take_word(packing)));
    packing->block = 0;
}

static void pack_block(struct packing *packing, enum shmprof_notes_record kind) {
    uint32_t block = take_word(packing);
    put(packing, kind);
    put(packing, step(packing->block, block));
    packing->block = block;
}

static void pack_arcs(struct packing *packing) {
    pack_block(packing, SHMPROF_NOTES_ARCS);
    size_t count = (size_t)(packing->end - packing->at) / 8;
    put(packing, count);
    while (count--) {
        put(packing, step(packing->block, take_word(packing)));
        put(packing, take_word(packing));
    }
}

/* In the file, a zero comes before a source file's name, and an empty name ends the list. */
static void pack_lines(struct packing *packing) {
    pack_block(packing, SHMPROF_NOTES_LINES);
    for (;;) {
        uint32_t line = take_word(packing);
        if (line) {
            put(packing, SHMPROF_NOTES_LINE + step(packing->line, line));
            packing->line = line;
            continue;
        }
        struct text name = take_text(packing);
        if (!name.size)
            break;
        put(packing, SHMPROF_NOTES_FILE);
        put(packing, number_of_file(packing, name));
    }
    put(packing, SHMPROF_NOTES_END);
}

/* Packs the records from `at` on. Each is a tag, a length in `unit`s and a body. Returns whether
 * they were all whole. */
int pack_notes(struct outputs *out, const uint8_t *data, size_t at, size_t size, size_t unit,
               int is_short) {
    struct packing packing = {.out = out, .unit = unit, .is_short = is_short};
    while (at < size && !packing.is_damaged) {
        packing.at = data + at, packing.end = data + size;
        uint32_t tag = take_word(&packing);
        size_t length = take_word(&packing) * unit;
        const uint8_t *body = take(&packing, length);
        if (!body)
            break;
        packing.at = body, packing.end = body + length;
        at += 8 + length;
        if (tag == FUNCTION_TAG) {
            pack_function(&packing);
        } else if (tag == BLOCKS_TAG) {
            put(&packing, SHMPROF_NOTES_BLOCKS);
            put(&packing, is_short ? length / unit : take_word(&packing));
        } else if (tag == ARCS_TAG) {
            pack_arcs(&packing);
        } else if (tag == LINES_TAG) {
            pack_lines(&packing);
        }
    }
    return at == size && !packing.is_damaged;
}
