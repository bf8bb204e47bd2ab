/* How many bytes a region needs. libshmprof applies this to the loaded modules, and `shmprof size`
 * applies it, through scan/scan.c, to the sizes of a binary's sections. */
#ifndef SHMPROF_SIZE_H
#define SHMPROF_SIZE_H

#include "core/sys.h"
#include "shmprof_protocol.h"

/* An upper bound on the bytes that a manifest has besides its format's tables. */
#define MANIFEST_OVERHEAD 1024

/* The optional parts of a module's space in a region. */
enum shmprof_parts {
    WITH_MANIFEST = 1,
    WITH_CORRECTIONS = 2,
    WITH_ORIGIN = 4,
    WITH_EARLIER_VALUES = 8,
    WITH_INHERITED = 16,
    WITH_EVERYTHING = 31,
};

static inline uint64_t header_space(uint64_t page_size) {
    return round_up(sizeof(struct shmprof_header), page_size);
}

static inline uint64_t entry_space(uint64_t path_and_manifest, uint64_t page_size) {
    return round_up(sizeof(struct shmprof_entry) + path_and_manifest, page_size);
}

static inline uint64_t table_space(uint64_t slots) {
    return round_up(slots * sizeof(struct shmprof_slot), SHMPROF_TABLE_UNIT);
}

/* The counters, the arrays that go with them, and the value tables. Lanes are not included. */
static inline uint64_t arrays_space(uint64_t counter_bytes, uint64_t slots, unsigned parts) {
    uint64_t arrays = 1u + !!(parts & WITH_ORIGIN) + !!(parts & WITH_INHERITED);
    arrays += parts & WITH_CORRECTIONS ? SHMPROF_CORRECTIONS_PER_WORD : 0;
    return arrays * counter_bytes + (parts & WITH_EARLIER_VALUES ? 2 : 1) * table_space(slots);
}

#endif
