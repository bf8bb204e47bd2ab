/* The state that all copies of libshmprof in a process share.
 *
 * Every instrumented ELF module carries a copy of the library and one shmprof_module, which an ELF
 * note points to. All copies use one shmprof_process, in a mapping of its own. Neither struct may
 * hold a code pointer, because any copy can be unloaded. Copies may come from different releases:
 * take new fields from `reserved`, or raise SHMPROF_STATE_VERSION. Copies with different state
 * versions do not see each other, and attach separately. */
#ifndef SHMPROF_STATE_H
#define SHMPROF_STATE_H

#include "shmprof_protocol.h"
#include "sys.h"

#define SHMPROF_STATE_VERSION 1
#define SHMPROF_SOCKET_PATH_SIZE 108

/* A descriptor that the program may close, and whose number it may reuse. */
struct shmprof_kept {
    int32_t fd; /* -1: none */
    uint64_t device, inode;
};

/* A region as this process has mapped it. The size here is trusted; the header's is not. */
struct shmprof_region {
    struct shmprof_header *header; /* NULL: none */
    uint64_t size;
    struct shmprof_kept file;
    bool resumed;  /* this process has used it before */
    bool supplied; /* by the program: no daemon knows it, and it may not be zeroed */
};

/* Where a module's words are. Without an entry they are private memory. */
struct shmprof_place {
    struct shmprof_entry *entry;
    uint64_t *live;        /* a second mapping of the counters */
    uint64_t *corrections; /* see swap.c */
    uint64_t *origin;      /* the part of each count that is reported elsewhere */
    uint64_t *inherited;
};

/* Who reports a module's counts. Changed by compare-and-swap: the exit hook takes no lock. */
enum shmprof_holder { HELD_BY_NOBODY, HELD_BY_STOCK_WRITER, HELD_BY_REGION };

struct shmprof_llvm {
    const char *records, *records_end;
    const char *names, *names_end;
    const char *bitmap, *bitmap_end;
    const uint64_t *version;
    const char *file_pattern;
    uintptr_t since_llvm_21; /* not 0 if the runtime has a function that was added then */
    bool continuous;
};

struct shmprof_module {
    /* Filled in by the linker and the loader. */
    struct shmprof_module *self; /* shows that the module has been relocated */
    uint64_t *counters, *counters_end;
    char *path; /* SHMPROF_PATH_SIZE bytes */
    struct shmprof_llvm llvm;

    /* Filled in when it joins the process. */
    struct shmprof_process *process;
    struct shmprof_module *next;
    uintptr_t bias, start, end;
    const uint8_t *build_id;
    uint32_t build_id_size;
    bool is_executable;

    /* This copy's own. They are here so that a fork, which writes both, dirties one page. */
    uint32_t users;                  /* see shmprof_process_get */
    struct shmprof_process *forking; /* see fork.c */

    bool handles_fork; /* its constructor has run */
    bool has_claim;
    bool in_request; /* the last request to a daemon listed it */
    bool stranded;   /* a swap failed half-way, so it can never move again */
    uint32_t holder;
    uint32_t flags; /* SHMPROF_ENTRY_ flags for its next entry */
    uint64_t swaps; /* numbers the tags */
    struct shmprof_claim claim;
    struct shmprof_place place;

    /* See lineage.c. */
    uint64_t *at_fork, *at_birth;
    struct shmprof_family *family;
    uint64_t family_serial;

    uint64_t reserved[16];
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
    bool secure; /* set-user-ID or the like: the environment is not to be trusted */

    struct shmprof_region region;
    struct shmprof_kept connection;
    char socket_path[SHMPROF_SOCKET_PATH_SIZE]; /* where connection leads, if that is known */

    /* Settings. */
    int32_t description_error;
    uint64_t timeout_ms;
    uint64_t retry_ms;
    int32_t signal;
    int32_t given_connection, given_region; /* descriptors from the environment, or -1 */
    uint64_t given_inode;                   /* 0: not checked */
    uint32_t gate, signal_pending;          /* see late.c */
    struct shmprof_module *waiter;          /* the copy whose handler or thread attaches late */
    char startup_socket[SHMPROF_SOCKET_PATH_SIZE + 1]; /* one more, to tell one that is too long */
    char name[SHMPROF_NAME_SIZE];
    char labels[SHMPROF_LABELS_SIZE];
    char log[1024];

    uint64_t reserved[32];
};

/* This copy's own module. */
HIDDEN extern struct shmprof_module shmprof_self;

static inline size_t module_bytes(const struct shmprof_module *module) {
    return (uintptr_t)module->counters_end - (uintptr_t)module->counters;
}

static inline size_t module_words(const struct shmprof_module *module) {
    return module_bytes(module) / sizeof(uint64_t);
}

/* Visits the loaded modules that have counters. The caller holds the lock. */
#define for_each_module(module, process)                                                           \
    for (struct shmprof_module *module = (process)->modules; module; module = module->next)        \
        if (module_bytes(module))

#endif
