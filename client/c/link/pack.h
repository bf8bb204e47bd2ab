/* The little of msgpack that the client needs. */
#ifndef SHMPROF_PACK_H
#define SHMPROF_PACK_H

#include "core/sys.h"

/* size counts on past capacity, so a packer with no capacity measures. With `lanes`, it also mixes
 * all that it is given into those two words. */
struct shmprof_packer {
    uint8_t *buffer;
    size_t capacity, size;
    uint64_t *lanes;
};

static inline bool only_measures(const struct shmprof_packer *packer) {
    return !packer->capacity && !packer->lanes;
}

HIDDEN void shmprof_pack_map(struct shmprof_packer *packer, uint8_t pairs);     /* up to 15 */
HIDDEN void shmprof_pack_array(struct shmprof_packer *packer, uint8_t items);   /* up to 15 */
HIDDEN void shmprof_pack_word(struct shmprof_packer *packer, const char *word); /* up to 31 bytes */
HIDDEN void shmprof_pack_number(struct shmprof_packer *packer, uint64_t number);
HIDDEN void shmprof_pack_truth(struct shmprof_packer *packer, bool truth);
HIDDEN void shmprof_pack_bytes(struct shmprof_packer *packer, const void *bytes, size_t size);

/* Starts a byte string whose content follows through shmprof_pack_raw. */
HIDDEN void shmprof_pack_bytes_head(struct shmprof_packer *packer, size_t size);
HIDDEN void shmprof_pack_raw(struct shmprof_packer *packer, const void *bytes, size_t size);

/* A string or byte string has bytes, and its length in number. An unsigned integer has no bytes. */
struct shmprof_value {
    const uint8_t *bytes;
    uint64_t number;
};

/* Looks a key up in an untrusted map. Returns false if it is missing, or the map is malformed. */
HIDDEN bool shmprof_unpack_field(const uint8_t *message, size_t size, const char *key,
                                 struct shmprof_value *value);
HIDDEN bool shmprof_value_is(const struct shmprof_value *value, const char *word);

#endif
