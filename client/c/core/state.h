/* The state that all copies of libshmprof in a process share.
 *
 * Every instrumented ELF module carries a copy of the library and one shmprof_module, which an ELF
 * note points to. All copies use one shmprof_process, in a mapping of its own. Neither struct may
 * hold a code pointer, because any copy can be unloaded. Copies may come from different releases:
 * take new fields from `reserved`, or raise SHMPROF_STATE_VERSION. Copies with different state
 * versions do not see each other, and attach separately. */
#ifndef SHMPROF_STATE_H
#define SHMPROF_STATE_H

#include "core/linked.h"
#include "core/sys.h"
#include "shmprof_protocol.h"

#define SHMPROF_STATE_VERSION 1
#define SHMPROF_SOCKET_PATH_SIZE 108
#define SHMPROF_LINE_SIZE 768

/* A descriptor that the program may close, and whose number it may reuse. */
struct shmprof_kept {
    int32_t fd; /* -1: none */
    uint64_t device, inode;
};

/* A region as this process has mapped it. The sizes here are trusted; the header's is not. */
struct shmprof_region {
    struct shmprof_header *header; /* NULL: none */
    uint64_t size;                 /* that is mapped there */
    struct shmprof_kept file;
    bool resumed;  /* this process has used it before */
    bool supplied; /* by the program: no daemon knows it, and it may not be zeroed */
    /* A copy from the first release leaves the rest zero. The next two are set only with lanes. */
    bool is_memfd : 1;   /* and not supplied: its pages can be written without being allocated */
    bool is_sparse : 1;  /* nothing beyond its header has been allocated */
    bool is_pool : 1;    /* `size` covers its header and its list of seats. See pool.h. */
    bool is_seated : 1;  /* the process holds one of its seats */
    bool is_foreign : 1; /* the process may see other pids than the region's other writers */
    uint32_t unmapped_pages; /* the rest of the file, in SHMPROF_ENTRY_ALIGNMENT */
};

/* The seat that this process holds. See seat.h. Offsets count from the region's start. */
struct shmprof_own_seat {
    char *window;    /* in a pool, the mapping of the seat's start; otherwise NULL */
    uint64_t mapped; /* bytes of the window */
    uint64_t start, next_free, end;
    uint64_t cursor; /* where the search for an entry goes on */
    uint32_t number, turn;
    uint32_t untaken; /* entries that this process does not use */
};

/* Where this process's children look for a seat. See pool.h. */
struct shmprof_pool {
    struct shmprof_region region; /* none in a process that has a seat in its pool */
    uint64_t serves;              /* the inode of the process's region when the pool was made */
    uint32_t maker;               /* a pid */
    bool is_held, was_held;       /* by a daemon, at this fork and at any */
};

/* Where a module's words are. Without an entry they are private memory. */
struct shmprof_place {
    struct shmprof_entry *entry;
    uint64_t *live;        /* a second mapping of the counters */
    uint64_t *corrections; /* see swap.c */
    uint64_t *origin;      /* the part of each count that is reported elsewhere */
    uint64_t *inherited;
    struct shmprof_slot *values, *earlier_values;
};

enum shmprof_rule { RULE_SUM, RULE_OR, RULE_AND, RULE_FIRST };

/* Pages of counters that merge by one rule. A module's words are its spans, end to end. */
struct shmprof_span {
    uint64_t *start, *end;
    const char *segment;
    uint64_t rule;
    uint64_t first; /* its first word's number in the module */
};

#define SHMPROF_MAX_SPANS 6

/* See table.h. It stays at one address, and a region is mapped over it as over the counters. */
struct shmprof_table {
    uint64_t open_sites; /* 0 until the fields below may be used */
    struct shmprof_slot *slots;
    uint64_t sites, rows;
    struct shmprof_node *nodes;
    bool closed;
};

/* Who reports a module's counts. Changed by compare-and-swap: the exit hook takes no lock. */
enum shmprof_holder { HELD_BY_NOBODY, HELD_BY_STOCK_WRITER, HELD_BY_REGION };

enum shmprof_format { FORMAT_LLVM, FORMAT_GCOV, FORMAT_DYNAMIC };

struct shmprof_section {
    const char *start, *end;
};

struct shmprof_llvm {
    struct shmprof_section records, names, vtables, vtable_names;
    struct shmprof_section sites; /* a pointer for each, which only the stock writer follows */
    const uint64_t *version;
    const char *file_pattern;
    uintptr_t since_llvm_21; /* not 0 if the runtime has a function that was added then */
    bool continuous;
};

struct shmprof_gcov {
    struct shmprof_gcov_root *root;
    struct shmprof_span sites; /* private, and only where they lie matters */
    const struct shmprof_gcov_master *master;
    const struct shmprof_gcov_object *objects;
    const struct shmprof_gcov_object *refused; /* one that libgcov has left off its list */
    uint64_t body_size;                        /* 0 until the module has passed its check */
    uint32_t root_flags;                       /* from before it was hidden or borrowed */
    const void *wrapped_call; /* tells the dumps and resets of several threads apart */
    uint64_t arcs_before;
};

/* See dynamic.h. */
struct shmprof_dynamic {
    char format[16], segment[8];
    uint8_t *body;
    uint64_t body_size;
    uint64_t words; /* that are in use */
    uint64_t sites;
    uint64_t mapped; /* bytes, from its first word on */
    bool is_full;    /* a value has found no slot, which is recorded as a loss */
};

enum shmprof_lane_state {
    LANE_UNUSED,  /* a region may have no room for it yet */
    LANE_FREE,    /* it may hold the counts of earlier threads */
    LANE_TAKEN,   /* by the main thread, by a thread that is starting, or to be looked at */
    LANE_RUNNING, /* its thread may have ended since */
};

/* The threads of a process, as the executable's starter has seen them. Changed without the lock. */
struct shmprof_threads {
    bool is_watched; /* false in a module that has no starter */
    bool is_closed;  /* no further lanes are handed out */
    bool is_crowded; /* a thread has had to share a lane */
    bool is_child;   /* of a fork, in which libc still reports the parent's threads */
    uint32_t lanes_used;
    uint64_t started;
    uint8_t states[SHMPROF_LANES];
};

struct shmprof_module {
    /* Filled in by the linker and the loader. */
    struct shmprof_module *self; /* shows that the module has been relocated; see is_hidden */
    uint32_t format;
    struct shmprof_span spans[SHMPROF_MAX_SPANS];
    char *path; /* SHMPROF_PATH_SIZE bytes */
    struct shmprof_llvm llvm;
    struct shmprof_gcov gcov;
    struct shmprof_dynamic dynamic;
    struct shmprof_module *gcc_module; /* for GCC's counters in the same ELF module, or NULL */
    bool is_pending;                   /* it will have counters once its constructors have run */

    /* Filled in when it joins the process. */
    struct shmprof_process *process;
    struct shmprof_module *next;
    uintptr_t start, end;
    const uint8_t *build_id;
    uint32_t build_id_size;
    bool is_executable;
    bool has_counters;
    uint64_t bytes; /* of all spans */
    uint64_t target_id;

    struct shmprof_table table;

    /* This copy's own. They are here so that a fork, which writes both, dirties one page. */
    uint32_t users;                  /* see shmprof_process_get */
    struct shmprof_process *forking; /* see fork.c */

    bool handles_fork; /* its fork handlers are registered */
    bool has_claim;
    bool in_request; /* the last request to a daemon listed it */
    bool half_moved; /* a swap failed half-way, so it can never move again */
    uint32_t holder;
    uint32_t flags; /* SHMPROF_ENTRY_ flags for its next entry */
    uint64_t swaps; /* numbers the tags */
    struct shmprof_claim claim;
    struct shmprof_place place;

    /* See lineage.c. */
    uint64_t *at_fork, *from_parent;
    struct shmprof_process_tree *tree;
    uint64_t tree_serial;

    /* See threads.h and lanes.h. All are zero in a copy from the first release. */
    const struct shmprof_linked *linked;
    struct shmprof_threads *own_threads;
    const struct shmprof_threads *host; /* the executable's, or NULL */
    uint64_t *area;                     /* NULL: it does not count in lanes */
    bool has_joined_threads;
    bool lacks_lanes; /* it counts in an area, and its threads have no lanes of their own */
    bool is_hidden;   /* `self` has been cleared, so that copies that know no lanes skip it */

    /* A module that has a map uses these in place of `claim`. A copy from the first release leaves
     * the map out of a manifest, so it must not get the size and the key of one that has it. */
    bool has_mapped_claim;
    bool forks_with_map; /* see fork.c */
    bool keeps_bundles;  /* this copy knows bundles, and is never unloaded */
    struct shmprof_claim mapped_claim;

    uint64_t seat_entry; /* during a fork: the offset of the entry that it will add to, or 0 */

    /* See bundle.h. */
    struct shmprof_bundle *bundle; /* NULL: it is none */
    uint32_t row_length;           /* of a member's value table, which lies within its bundle's */
    uint32_t maker;                /* the pid that made a dynamic module, or 0 after a fork */

    uint64_t reserved[5];
};

/* See directory.h. */
struct shmprof_range {
    uintptr_t start, size; /* size 0: free */
    uint64_t target_id;
    struct shmprof_module *module;
};

#define SHMPROF_HINTS 512

struct shmprof_directory {
    uint64_t used;
    uint64_t hints[SHMPROF_HINTS];
    struct shmprof_range ranges[SHMPROF_MAX_MODULES];
};

struct shmprof_process {
    uint32_t lock;
    uint32_t copies;        /* modules that still point here */
    uint64_t saved_signals; /* the lock holder's signal mask */
    struct shmprof_module *modules;
    struct shmprof_module *fork_handler; /* the one copy that acts at a fork */
    uint64_t page_size;
    uint64_t missed; /* modules that were unloaded before an attach */
    int32_t status;
    bool needs_switch; /* the description has changed, and the region still has the old one */
    bool started;      /* the environment has been acted on */
    bool exiting;
    bool expects_modules; /* dynamic ones, so that it may attach with none */
    bool secure;          /* set-user-ID or the like: the environment is not to be trusted */

    struct shmprof_region region;
    struct shmprof_kept connection;
    char socket_path[SHMPROF_SOCKET_PATH_SIZE]; /* where connection leads, if that is known */
    uint64_t next_growth;                       /* no larger region is asked for before this time */

    /* Settings. */
    int32_t description_error;
    uint64_t timeout_ms;
    uint64_t retry_ms;
    int32_t signal;
    int32_t given_connection, given_region; /* descriptors from the environment, or -1 */
    uint64_t given_inode;                   /* 0: not checked */
    uint32_t signal_lock, signal_pending;   /* see late.c */
    struct shmprof_module *waiter;          /* the copy whose handler or thread attaches late */
    char startup_socket[SHMPROF_SOCKET_PATH_SIZE + 1]; /* one more, to tell one that is too long */
    char name[SHMPROF_NAME_SIZE];
    char labels[SHMPROF_LABELS_SIZE];
    char log[1024];
    char *last_line; /* NULL, or SHMPROF_LINE_SIZE bytes that get each line of the log as well */

    struct shmprof_threads *threads; /* the executable's, or NULL if it has no starter */
    bool has_lanes;                  /* it has handed them out since it started */
    bool has_retried;                /* SHMPROF_RETRY has started its thread */
    bool has_areas;                  /* a module has counted in an area */
    char *event_file; /* NULL, or a mapping of SHMPROF_PATH_SIZE bytes with its path; see log.h */

    struct shmprof_own_seat seat;
    struct shmprof_pool pool;
    uint64_t forking_pid;

    uint64_t reserved[12];
    struct shmprof_directory directory;
};

_Static_assert(sizeof(struct shmprof_module) == 960 && sizeof(struct shmprof_process) == 73664,
               "other releases share these structs: take new fields from `reserved`");
_Static_assert(offsetof(struct shmprof_module, llvm.version) == 344,
               "client/shmprof/elf/makers.py reads this field in a binary's file");

/* This copy's own module. */
HIDDEN extern struct shmprof_module shmprof_self;

/* Its twin, which is all zeros unless the link has GCC's counters. */
HIDDEN extern struct shmprof_module shmprof_gcc_module;

HIDDEN extern struct shmprof_threads shmprof_threads;

/* Whether the link has shown that threads lose no increment of the module's counters. */
static inline bool is_exact_under_threads(const struct shmprof_module *module) {
    return module->linked && module->linked->flags & SHMPROF_LINKED_LLVM_IS_EXACT << module->format;
}

static inline void count_dropped(struct shmprof_process *process, uint64_t count) {
    fetch_add(process->region.header ? &process->region.header->dropped : &process->missed, count);
}

static inline bool is_dynamic(const struct shmprof_module *module) {
    return module->format == FORMAT_DYNAMIC;
}

static inline size_t span_bytes(const struct shmprof_span *span) {
    return distance(span->start, span->end);
}

static inline size_t span_words(const struct shmprof_span *span) {
    return span_bytes(span) / sizeof(uint64_t);
}

static inline size_t module_words(const struct shmprof_module *module) {
    return module->bytes / sizeof(uint64_t);
}

/* Visits the spans that are not empty. */
#define for_each_span(span, module)                                                                \
    for (__auto_type span = &(module)->spans[0]; span < (module)->spans + SHMPROF_MAX_SPANS;       \
         span++)                                                                                   \
        if (span->start != span->end)

static inline bool fills_pages(const struct shmprof_module *module) {
    uintptr_t ends = 0;
    for_each_span (span, module)
        ends |= (uintptr_t)span->start | (uintptr_t)span->end;
    return ends % module->process->page_size == 0;
}

/* A word of the span in which nothing has been counted. */
static inline uint64_t neutral_word(const struct shmprof_span *span) {
    return span->rule == RULE_AND ? UINT64_MAX : 0;
}

/* Makes zeroed words stand for a span in which nothing has been counted. */
static inline void start_span_again(const struct shmprof_span *span, volatile uint64_t *words) {
    for (size_t i = 0; neutral_word(span) && i < span_words(span); i++)
        words[i] = neutral_word(span);
}

/* Whether the module can add to an entry that was made for another load of it. */
static inline bool suits(const struct shmprof_entry *entry, const struct shmprof_module *module,
                         const uint8_t *key) {
    return same_bytes(entry->key, key, sizeof entry->key) &&
           entry->values_per_site == module->table.rows && !entry->lanes == !module->area;
}

/* Visits the loaded modules that have counters. The caller holds the lock. */
#define for_each_module(module, process)                                                           \
    for (struct shmprof_module *module = (process)->modules; module; module = module->next)        \
        if (module->has_counters)

#endif
