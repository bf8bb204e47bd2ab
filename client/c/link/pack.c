#include "link/pack.h"

#include "core/text.h"

enum { FIXMAP = 0x80, FIXARRAY = 0x90, FIXSTR = 0xa0, NIL = 0xc0, BIN32 = 0xc6, UINT64 = 0xcf };
enum { FALSE = 0xc2, NEGATIVE_FIXINT = 0xe0 };

/* Each step of each lane is a bijection. The result only has to tell one user's builds apart: the
 * daemon computes the hash that it trusts. */
static void mix(uint64_t lanes[2], const char *bytes, size_t size) {
    uint64_t first = lanes[0], second = lanes[1];
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            __builtin_memcpy(&word, bytes + at, sizeof word);
        else
            copy_bytes(&word, bytes + at, size - at);
        first = (first ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        first ^= first >> 29;
        second = (second + first) * UINT64_C(0xd6e8feb86659fd93);
        second ^= second >> 32;
    }
    lanes[0] = first;
    lanes[1] = second;
}

void shmprof_pack_raw(struct shmprof_packer *packer, const void *bytes, size_t size) {
    if (packer->size + size <= packer->capacity)
        copy_bytes(packer->buffer + packer->size, bytes, size);
    if (packer->lanes)
        mix(packer->lanes, bytes, size);
    packer->size += size;
}

static void pack_head(struct shmprof_packer *packer, size_t type, uint64_t number, size_t width) {
    uint8_t head[9] = {(uint8_t)type};
    for (size_t i = 0; i < width; i++)
        head[width - i] = (uint8_t)(number >> 8 * i);
    shmprof_pack_raw(packer, head, 1 + width);
}

void shmprof_pack_map(struct shmprof_packer *packer, uint8_t pairs) {
    pack_head(packer, FIXMAP | pairs, 0, 0);
}

void shmprof_pack_array(struct shmprof_packer *packer, uint8_t items) {
    pack_head(packer, FIXARRAY | items, 0, 0);
}

void shmprof_pack_word(struct shmprof_packer *packer, const char *word) {
    size_t length = shmprof_length(word);
    pack_head(packer, FIXSTR | length, 0, 0);
    shmprof_pack_raw(packer, word, length);
}

void shmprof_pack_number(struct shmprof_packer *packer, uint64_t number) {
    pack_head(packer, UINT64, number, 8);
}

void shmprof_pack_truth(struct shmprof_packer *packer, bool truth) {
    pack_head(packer, (size_t)FALSE + truth, 0, 0);
}

void shmprof_pack_bytes_head(struct shmprof_packer *packer, size_t size) {
    pack_head(packer, BIN32, size, 4);
}

void shmprof_pack_bytes(struct shmprof_packer *packer, const void *bytes, size_t size) {
    shmprof_pack_bytes_head(packer, size);
    shmprof_pack_raw(packer, bytes, size);
}

enum kind { SCALAR, BYTES, ARRAY, MAP };

/* The types from 0xc0 to 0xdf: the width of the number after the type byte, what that number
 * counts, and how many more bytes to skip. */
static const struct {
    uint8_t width, kind, extra;
} TYPES[32] = {
    {0, SCALAR, 0},  {0, SCALAR, 0}, {0, SCALAR, 0}, {0, SCALAR, 0}, /* nil, unused, booleans */
    {1, BYTES, 0},   {2, BYTES, 0},  {4, BYTES, 0},                  /* bin */
    {1, BYTES, 1},   {2, BYTES, 1},  {4, BYTES, 1},                  /* ext */
    {0, SCALAR, 4},  {0, SCALAR, 8},                                 /* float */
    {1, SCALAR, 0},  {2, SCALAR, 0}, {4, SCALAR, 0}, {8, SCALAR, 0}, /* uint */
    {0, SCALAR, 1},  {0, SCALAR, 2}, {0, SCALAR, 4}, {0, SCALAR, 8}, /* int */
    {0, SCALAR, 2},  {0, SCALAR, 3}, {0, SCALAR, 5}, {0, SCALAR, 9}, /* fixext */
    {0, SCALAR, 17},                                                 /* fixext */
    {1, BYTES, 0},   {2, BYTES, 0},  {4, BYTES, 0},                  /* str */
    {2, ARRAY, 0},   {4, ARRAY, 0},  {2, MAP, 0},    {4, MAP, 0},
};

struct reader {
    const uint8_t *at;
    size_t left;
};

static const uint8_t *take(struct reader *reader, uint64_t size) {
    if (size > reader->left)
        return NULL;
    reader->at += size;
    reader->left -= size;
    return reader->at - size;
}

/* Reads one item without its children. Returns its kind, or -1. */
static int read_item(struct reader *reader, struct shmprof_value *value) {
    const uint8_t *type = take(reader, 1);
    if (!type)
        return -1;
    int kind = SCALAR;
    *value = (struct shmprof_value){NULL, 0};
    if (*type < FIXMAP) {
        value->number = *type;
    } else if (*type < NIL) {
        kind = *type >= FIXSTR ? BYTES : *type >= FIXARRAY ? ARRAY : MAP;
        value->number = *type & (kind == BYTES ? 31 : 15);
    } else if (*type < NEGATIVE_FIXINT) {
        const uint8_t *digits = take(reader, TYPES[*type - NIL].width);
        if (!digits || !take(reader, TYPES[*type - NIL].extra))
            return -1;
        for (size_t i = 0; i < TYPES[*type - NIL].width; i++)
            value->number = value->number << 8 | digits[i];
        kind = TYPES[*type - NIL].kind;
    }
    if (kind == BYTES && !(value->bytes = take(reader, value->number)))
        return -1;
    return kind;
}

static bool read_value(struct reader *reader, struct shmprof_value *value) {
    for (uint64_t pending = 1; pending; pending--) {
        int kind = read_item(reader, value);
        if (kind < 0)
            return false;
        if (kind == ARRAY || kind == MAP)
            pending += value->number * (kind == MAP ? 2 : 1);
    }
    return true;
}

bool shmprof_value_is(const struct shmprof_value *value, const char *word) {
    return value->bytes && value->number == shmprof_length(word) &&
           same_bytes(value->bytes, word, value->number);
}

bool shmprof_unpack_field(const uint8_t *message, size_t size, const char *key,
                          struct shmprof_value *value) {
    struct reader reader = {message, size};
    struct shmprof_value map, name;
    if (read_item(&reader, &map) != MAP)
        return false;
    for (uint64_t i = 0; i < map.number; i++) {
        if (!read_value(&reader, &name) || !read_value(&reader, value))
            return false;
        if (shmprof_value_is(&name, key))
            return true;
    }
    return false;
}
