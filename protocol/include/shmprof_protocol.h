/* The region layout and the protocol's constants, as docs/protocol.md describes them.
 * shmprof.protocol holds the same for Python, and a test keeps the two equal. */
#ifndef SHMPROF_PROTOCOL_H
#define SHMPROF_PROTOCOL_H

#include <stdint.h>

#define SHMPROF_PROTOCOL_VERSION 1
#define SHMPROF_MANIFEST_VERSION 1
#define SHMPROF_REGION_VERSION 1
#define SHMPROF_REGION_VERSION_WITH_LANES 2 /* so that older readers still take all others */
#define SHMPROF_REGION_VERSION_WITH_BUNDLES 3
#define SHMPROF_MAX_MESSAGE 65536
#define SHMPROF_MAX_MODULES 2048
#define SHMPROF_KEY_SIZE 16
#define SHMPROF_NAME_SIZE 256
#define SHMPROF_LABELS_SIZE 2048
#define SHMPROF_PATH_SIZE 4096

#define SHMPROF_REGION_MAGIC 0x52464f52504d4853 /* "SHMPROFR" */

/* Unused room at the end of a memfd region, for later libraries and for children that cannot
 * announce a region of their own. A process maps it as it comes into use. */
#define SHMPROF_SPARE_SIZE (16 << 20)

/* The seats that follow a header, in a pool and in any other region. */
#define SHMPROF_POOL_SEATS 1024
#define SHMPROF_SPARE_SEATS 64
#define SHMPROF_ENTRY_ALIGNMENT 4096

/* The bytes of a region that are locked: by whoever can write to it, by a daemon that has accepted
 * a pool, and from the last one on by the process in each seat of a pool. */
#define SHMPROF_WRITER_BYTE 0
#define SHMPROF_DAEMON_BYTE 1
#define SHMPROF_FIRST_SEAT_BYTE 2

#define SHMPROF_POOL_OPEN 1
#define SHMPROF_POOL_CLOSED 2

/* A word with its top bit set descends from a swap, and its top byte is that swap's tag. */
#define SHMPROF_TAG_SHIFT 56
#define SHMPROF_CORRECTIONS_PER_WORD 2

/* An area of lanes has a row for each page of counters. A row has that page of every lane, and one
 * more page that readers skip. */
#define SHMPROF_LANES 128
#define SHMPROF_LANE_PAGE 4096
#define SHMPROF_ROW_PAGES 129

/* Stands for the number of a process's threads, if it has several and nothing has counted them. */
#define SHMPROF_UNCOUNTED_THREADS 1024

/* A slot's key is its value with these bits flipped, so that an empty slot is all zeros. */
#define SHMPROF_KEY_MASK 0x3d4f8a61c2b7e519
#define SHMPROF_MAX_VALUES_PER_SITE 255 /* as many as a .profdata file can hold */
#define SHMPROF_LLVM_VALUES_PER_SITE 24 /* the defaults are the stock runtimes' */
#define SHMPROF_GCOV_VALUES_PER_SITE 32
#define SHMPROF_TABLE_UNIT 65536 /* a table takes a multiple of this, and so of every page size */

/* Where values are targets, each is a module's id above an offset. With id 0 it is a plain number.
 */
#define SHMPROF_TARGET_SHIFT 34
#define SHMPROF_TARGET_OWN 1
#define SHMPROF_TARGET_UNKNOWN 2
#define SHMPROF_TARGET_OTHER 4 /* set in every entry's target_id */

/* The top 16 bits of a word that holds the ordinal of a function's first call. */
#define SHMPROF_ORDINAL_PREFIX 0x0080000000000000

/* The words of a named counter or histogram. A total has PARTS words: its units, thousandths,
 * millionths and billionths. */
#define SHMPROF_METRIC_VERSION 1
#define SHMPROF_METRIC_PARTS 4
#define SHMPROF_METRIC_TOTAL 0
#define SHMPROF_METRIC_NEGATIVE 4 /* the total of the observations below zero */
#define SHMPROF_METRIC_REFUSED 8  /* amounts that no total has: too large, or not a number */
#define SHMPROF_METRIC_BUCKETS 9
#define SHMPROF_MAX_BOUNDS 256

/* A holder is a process's start in clock ticks since the boot, above its pid. It locks the byte
 * of its region that lies that far beyond the first. */
#define SHMPROF_HOLDER_PID_BITS 22
#define SHMPROF_FIRST_HOLDER_BYTE 0x100000000
#define SHMPROF_LEVEL_ROWS 85

/* A process's value of a level, and what remains of those that had the entry before it. */
struct shmprof_level_row {
    uint64_t holder; /* 0 if it has taken its value elsewhere */
    double value;
    uint64_t time; /* when it was set, in nanoseconds since 1970, or 0 */
    uint64_t ended;
    double ended_value;
    uint64_t ended_time;
};

struct shmprof_level {
    uint64_t turn; /* the processes that have had the entry. Each fills a row, and then adds 1. */
    struct shmprof_level_row rows[SHMPROF_LEVEL_ROWS];
};

/* Entry flags. */
#define SHMPROF_ENTRY_READY 0x01     /* readers may count it */
#define SHMPROF_ENTRY_ABANDONED 0x02 /* never used: the counters stayed where they were */
#define SHMPROF_ENTRY_UNLOADED 0x04  /* its library is gone, and a reload may take it over */
#define SHMPROF_ENTRY_CONTINUED 0x08 /* the same daemon has counted this run already */
#define SHMPROF_ENTRY_INHERITED 0x10 /* the inherited array has been written */
#define SHMPROF_ENTRY_COPIED 0x20    /* copied while threads ran: may be short */
#define SHMPROF_ENTRY_MERGED 0x40    /* the stock runtime added a file's counts to it */
#define SHMPROF_ENTRY_DIVERTED 0x80  /* continuous mode, or another tracer, took over */
#define SHMPROF_ENTRY_BRANCHED 0x100 /* work from before the attach was split by estimate */
#define SHMPROF_ENTRY_SHARED 0x200   /* a forked child counts in the same words */
#define SHMPROF_ENTRY_CROWDED 0x400  /* several threads have counted in one lane */
#define SHMPROF_ENTRY_PLAIN 0x800    /* its increments are not known to be atomic */

/* At offset 0. The client writes it, and version last. A daemon writes only pool_size and pool. */
struct shmprof_header {
    uint64_t magic;
    uint32_t version;
    uint32_t pid; /* as the process sees it */
    uint64_t size;
    uint64_t used;
    uint64_t newest_entry; /* offset, or 0 */
    uint64_t births;       /* children that sent a region of their own */
    uint64_t dropped;      /* modules that are counted in no region */
    uint64_t released_by;  /* a process that unloaded its last module, and may come back */
    uint64_t threads;      /* no fewer than the process has run, or 0 if it has run only one */
    uint64_t pool_size;    /* a daemon asks for a pool of at most this many bytes */
    uint64_t pool;         /* 0, or the SHMPROF_POOL_ state of a region that is one */
    uint64_t seats;        /* that have been made, or tried to be */
    uint64_t seatings;     /* children that have looked for a seat */
    uint64_t late_members; /* that were added to a bundle after its entry was linked */
    uint64_t reserved[18];
    char name[SHMPROF_NAME_SIZE];
    char labels[SHMPROF_LABELS_SIZE];
};

/* Room for the entries of one forked child at a time. Sizes are in SHMPROF_ENTRY_ALIGNMENT. */
struct shmprof_seat {
    uint64_t holder; /* its number of turns above the holder's pid. With pid 0 it is never free. */
    uint32_t start, size, used;
    uint32_t entries;
};

/* One module. Offsets count from the region's start, and 0 means absent. Only flags, lanes_used,
 * turn and more_runs change once the entry is linked. */
struct shmprof_entry {
    uint64_t older_entry;
    uint32_t flags;
    uint32_t path_size;
    uint8_t key[SHMPROF_KEY_SIZE];
    uint64_t path;
    uint64_t manifest;
    uint64_t manifest_size;
    uint64_t words; /* the length of live, origin and inherited */
    uint64_t live;
    uint64_t corrections;
    uint64_t origin;
    uint64_t inherited;
    uint64_t values;
    uint64_t earlier_values; /* a second table, from before an attach beside threads */
    uint64_t sites;
    uint32_t values_per_site;
    uint32_t target_id;
    uint64_t lanes; /* the area for the first run of words */
    uint64_t lanes_used;
    uint32_t size;      /* in a seat: the distance to its next entry, in SHMPROF_ENTRY_ALIGNMENT */
    uint32_t turn;      /* in a seat: the last turn that used it, above two bits that say how */
    uint64_t more_runs; /* the later children that have added to it */
};

/* A bundle is an entry whose key starts with this. Its manifest ends with the paths and manifests
 * of its members, then their list, and then the number of places in that list, in 8 bytes. A forked
 * child's entry may lack the paths and manifests. None of this need be aligned. */
#define SHMPROF_BUNDLE_MAGIC 0x4c444e42504d4853 /* "SHMPBNDL" */
#define SHMPROF_BUNDLE_ROWS 10

/* A module within a bundle. Its manifest may claim more words and sites, which are then zero. */
struct shmprof_member {
    uint8_t key[SHMPROF_KEY_SIZE];
    uint64_t earlier_runs; /* those of the entry's runs that it had no part in, modulo 2^64 */
    uint32_t word, words;
    uint32_t site, sites;
    uint32_t text; /* back from the end of the bundle's manifest to its path and its manifest */
    uint32_t manifest_size;
    uint16_t path_size;
    uint8_t reserved[5];
    uint8_t is_ready;
};

/* A value table is values_per_site rows, each with one slot for every site. */
struct shmprof_slot {
    uint64_t key;
    uint64_t count;
    uint64_t error;  /* the count when this key took the slot */
    uint64_t origin; /* the part of the count that is reported elsewhere */
};

/* One element of an attach request's "modules". */
struct shmprof_claim {
    uint8_t key[SHMPROF_KEY_SIZE];
    uint64_t manifest_size;
};

#endif
