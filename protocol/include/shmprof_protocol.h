/* The format of a region, which is the shared memory that a process counts in, and the protocol's
 * constants. shmprof.protocol holds the same for Python, and a test keeps the two equal.
 * docs/protocol.md has the overview. Integers are little-endian, and a word has 8 bytes.
 *
 * A header at offset 0 points to the newest entry. Each entry starts a page, describes one module,
 * and points to the next older one. The client writes all of this, and never removes an entry. An
 * entry has its manifest in the region if no daemon was asked for it. The open file description
 * that a writer maps holds an open-file-description read lock on SHMPROF_WRITER_BYTE. When that
 * lock is gone, nobody can write.
 *
 * Reading an entry
 *
 * Skip an entry until it has SHMPROF_ENTRY_READY. An array that is absent counts as zeros. The
 * manifest gives each word a merge rule.
 *
 * Under the rule "sum", word i counts decode(live[i]) - origin[i], stopping at zero. A word whose
 * top bit is clear decodes as itself. Otherwise its top byte is a tag, and it decodes as its low 56
 * bits, plus the low 56 bits of whichever of corrections[2i] and corrections[2i + 1] has the same
 * top byte.
 *
 * A word with another rule has no tag and no origin. It is live[i], inverted under the rule "and",
 * and merged with corrections[2i].
 *
 * If the manifest has "ordinals", a word whose top 16 bits are SHMPROF_ORDINAL_PREFIX's is no
 * count. The rest of it says in what order a function first ran.
 *
 * If the entry has lanes, which hold each thread's counts, each page of its first run of words has
 * a row of SHMPROF_ROW_PAGES pages there. The first lanes_used pages of a row are added to that
 * page's counts. Most of them are holes, which a reader should not fill.
 *
 * Bundles, seats, value tables and metrics are described below, beside their definitions. */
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

/* A daemon may allocate the pages of a region up to this size before it grants it. */
#define SHMPROF_MOST_FILLED (256 << 10)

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

/* If the manifest has "targets", a value is an id above 34 bits of offset. Id 0 marks a plain
 * number, 1 the site's own module, and 2 an unknown target. Any other is the target_id of an entry
 * in the same region. */
#define SHMPROF_TARGET_SHIFT 34
#define SHMPROF_TARGET_OWN 1
#define SHMPROF_TARGET_UNKNOWN 2
#define SHMPROF_TARGET_OTHER 4 /* set in every entry's target_id */

/* The top 16 bits of a word that holds the ordinal of a function's first call. */
#define SHMPROF_ORDINAL_PREFIX 0x0080000000000000

/* A metric is a module of the format "metric". The body of its manifest is a msgpack map:
 *
 *   version   2 for a summary, a gauge or a name with a colon, and otherwise 1
 *   name      as bytes
 *   kind      optional: "counter", "histogram", "summary" or "gauge"
 *   help      optional: the help text
 *   labels    each key and its value, each followed by a zero byte, in the order of the keys
 *   mode      for a gauge: how the values of its processes combine (see docs/counters.md)
 *   bounds    a histogram's upper bounds as doubles, and empty for the other kinds
 *
 * A gauge is a level, as below. The others have the segment "counts", whose words follow. A summary
 * is a histogram with no bounds there. A total has PARTS words: its units, thousandths, millionths
 * and billionths, none of which is carried into another. */
#define SHMPROF_METRIC_VERSION 1
#define SHMPROF_METRIC_PARTS 4
#define SHMPROF_METRIC_TOTAL 0
#define SHMPROF_METRIC_NEGATIVE 4 /* the total of the observations below zero, to be subtracted */
#define SHMPROF_METRIC_REFUSED 8  /* how many amounts no total has: too large, or not a number */
#define SHMPROF_METRIC_BUCKETS 9  /* each bucket's count, then that above the last bound */
#define SHMPROF_MAX_BOUNDS 256

/* A level is a number that each process sets for itself. Its module has one segment with the rule
 * "first", so its words get no tag and no origin, and readers take the segment as zeros. The
 * segment's name says what is kept of ended processes: daemon/shmprof/profile/levels.py lists them.
 *
 * The words are a struct shmprof_level, whose rows are a ring. Process n, from 1, fills row n
 * modulo SHMPROF_LEVEL_ROWS and then writes n to turn. Only in a seat are there several processes.
 *
 * A holder is a process's start in clock ticks since the boot, above 22 bits of its pid. Only the
 * latest holder can be running. It is running if it has a POSIX lock on the region's byte
 * SHMPROF_FIRST_HOLDER_BYTE + holder, if it is the region's only writer, or if /proc shows a
 * process with that pid and that start. */
#define SHMPROF_HOLDER_PID_BITS 22
#define SHMPROF_FIRST_HOLDER_BYTE 0x100000000
#define SHMPROF_LEVEL_ROWS 85

/* A process's value of a level, and what remains of those that had the entry before it. */
struct shmprof_level_row {
    uint64_t holder; /* 0 if it has taken its value to another entry */
    double value;
    uint64_t time;       /* when it was set, in nanoseconds since 1970, or 0 */
    uint64_t ended;      /* the number of earlier holders */
    double ended_value;  /* their sum, or their smallest, largest or last value */
    uint64_t ended_time; /* the time of that value */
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

/* At offset 0. The client writes it, and version last. A daemon writes only pool_size and pool.
 * threads becomes the racing_threads of each series whose entry has SHMPROF_ENTRY_PLAIN. */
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

/* A seat is room for the entries of one forked child at a time. The table of seats follows the
 * header. A child takes a seat whose holder's pid is gone, and adds to the entries that it finds
 * there, so readers see ordinary entries. Such an entry stands for more_runs processes besides its
 * first. A reader of the first release gets the same counts, and too few runs.
 *
 * A pool is a region that has only seats, and whose pid is 0:
 *
 * 1. The daemon asks a process for one by writing pool_size in the header of its region.
 * 2. At its next fork, the process makes a sparse memfd of that size, and announces it with
 *    "pool" set to true.
 * 3. The daemon accepts it by locking SHMPROF_DAEMON_BYTE. Children prefer the pool only while that
 *    lock is held.
 * 4. The child in seat n holds a POSIX lock on byte SHMPROF_FIRST_SEAT_BYTE + n, which tells the
 *    daemon its pid.
 * 5. Either side closes it by writing SHMPROF_POOL_CLOSED to pool. The daemon adds it to its totals
 *    when its last writer has gone.
 *
 * A seat's sizes are in SHMPROF_ENTRY_ALIGNMENT. */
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
    uint64_t words;          /* the length of live, origin and inherited */
    uint64_t live;           /* the counters themselves */
    uint64_t corrections;    /* two for each word: what it lacks after an attach beside threads */
    uint64_t origin;         /* the part of each count that is reported elsewhere */
    uint64_t inherited;      /* the sum of the process's totals at each fork */
    uint64_t values;         /* the value table */
    uint64_t earlier_values; /* the table from before a first attach beside threads, to be added */
    uint64_t sites;
    uint32_t values_per_site;
    uint32_t target_id;
    uint64_t lanes; /* the area for the first run of words */
    uint64_t lanes_used;
    uint32_t size;      /* in a seat: the distance to its next entry, in SHMPROF_ENTRY_ALIGNMENT */
    uint32_t turn;      /* in a seat: the last turn that used it, above two bits that say how */
    uint64_t more_runs; /* the later children that have added to it */
};

/* A bundle is an entry that holds many Python files or metrics, which are its members. Its key
 * starts with this magic. Its manifest ends with the paths and manifests of its members, then their
 * list, and then the number of places in that list, in 8 bytes. A forked child's entry may lack the
 * paths and manifests. None of this need be aligned. The header's late_members changes whenever a
 * list grows.
 *
 * A member has a range of the bundle's words, and a range of its value table's sites. A reader
 * treats each ready member as an entry with the bundle's flags. A member's manifest claims whole
 * pages, as it would alone, so the build is the same either way. The first four modules of each
 * format in a process stand alone, and so do those that it opens in a seat or a supplied region. */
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

/* A value table is values_per_site rows, each with one slot for every site. A site fills its slots
 * in the order of the rows, so its first slot with a zero key ends it. A slot's value has the count
 * count - max(error, origin). */
struct shmprof_slot {
    uint64_t key;    /* the value, XOR SHMPROF_KEY_MASK */
    uint64_t count;  /* how often the slot was hit, under any key */
    uint64_t error;  /* the count when this key took the slot */
    uint64_t origin; /* the part of the count that is reported elsewhere */
};

/* One element of an attach request's "modules". */
struct shmprof_claim {
    uint8_t key[SHMPROF_KEY_SIZE];
    uint64_t manifest_size;
};

#endif
