/* The tagged swap.
 *
 * New pages are filled with each word's count so far and this swap's tag, and are mapped over the
 * old ones. The old ones stay readable, through a pipe or a second mapping, and show what was added
 * to a word between its filling and the mapping. That amount is the word's correction.
 *
 * A word that still has the tag descends from the filling, and lacks the correction. A thread that
 * loaded a word before the swap and stores it afterwards overwrites the tag, with a value that
 * lacks nothing. Both decode to the right count, so no thread has to stop.
 *
 * A thread may hold a tagged value in a register through any number of later swaps. If it does not
 * store it, those swaps find nothing added and need no correction of their own; if it does, they
 * see its tag in the old page. So two corrections a word are enough for one writer. Writers that
 * race on a word can lose a correction, as they lose each other's increments, but never gain one.
 */
#include "swap.h"

#include <sys/uio.h>

#include "descriptor.h"
#include "region.h"

#define CHUNK_BYTES 65536 /* what a pipe holds by default, and a multiple of every page size */
#define CHUNK_WORDS (CHUNK_BYTES / sizeof(uint64_t))
#define SETTLE_ROUNDS 100

/* glibc has this since 2.32. Elsewhere every process counts as threaded. */
extern char __libc_single_threaded __attribute__((weak));

bool shmprof_threaded(void) {
    return !&__libc_single_threaded || !__libc_single_threaded;
}

struct scratch {
    uint64_t before[CHUNK_WORDS]; /* the old words when the new page was filled */
    uint64_t after[CHUNK_WORDS];  /* and when nobody could write to them any more */
};

struct swap {
    struct shmprof_module *module;
    const struct shmprof_place *from, *to;
    struct shmprof_region *region; /* NULL: to private memory */
    int region_fd;
    int pipe[2];
    uint64_t tag;
    struct scratch *scratch;
};

static int map_over(const struct swap *swap, size_t first, size_t words) {
    uint64_t *source = swap->to->live + first, *target = swap->module->counters + first;
    size_t size = words * sizeof *source;
    if (swap->region)
        return shmprof_region_map_over(swap->region, swap->region_fd, source, target, size);
    long result = sys(mremap, source, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    return result < 0 ? (int)result : 0;
}

static void set_origin(const struct swap *swap, size_t i, uint64_t final_count) {
    const struct shmprof_place *from = swap->from;
    uint64_t origin = from->entry ? final_count : from->origin ? from->origin[i] : 0;
    if (origin)
        swap->to->origin[i] = origin;
}

/* With one thread, and signals blocked, nothing counts between the copy and the mapping. */
static int copy_alone(const struct swap *swap) {
    size_t words = module_words(swap->module);
    for (size_t i = 0; i < words; i++) {
        uint64_t word = swap->module->counters[i];
        if (word) {
            swap->to->live[i] = word = decode_word(swap->from, i, word);
            set_origin(swap, i, word);
        }
    }
    return map_over(swap, 0, words);
}

static long splice_pages(const struct swap *swap, void *pages, size_t size) {
    struct iovec range = {pages, size};
    return sys(vmsplice, swap->pipe[1], &range, 1, SPLICE_F_NONBLOCK);
}

static void close_pipe(struct swap *swap) {
    sys_close(swap->pipe[0]);
    sys_close(swap->pipe[1]);
    swap->pipe[0] = swap->pipe[1] = -1;
}

/* Opens a pipe, if pages in it really are the process's own pages and not copies. */
static void open_pipe(struct swap *swap) {
    if (sys(pipe2, swap->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    volatile uint64_t *probe = swap->scratch->before;
    uint64_t seen = 0;
    *probe = 1;
    if (splice_pages(swap, swap->scratch->before, sizeof seen) == sizeof seen) {
        *probe = 2;
        sys(read, swap->pipe[0], &seen, sizeof seen);
    }
    if (seen != 2)
        close_pipe(swap);
}

/* Puts private pages into the pipe. Returns how many words that took, or 0. */
static size_t hold_pages(struct swap *swap, size_t first, size_t words) {
    uint64_t *start = swap->module->counters + first;
    size_t page_words = swap->module->process->page_size / sizeof *start;
    /* The pipe must get this process's own page, not one that a first write would replace. */
    for (size_t i = 0; i < words; i += page_words)
        fetch_add((volatile uint64_t *)&start[i], 0);
    long held = splice_pages(swap, start, words * sizeof *start);
    if (held > 0 && (size_t)held % (page_words * sizeof *start) == 0)
        return (size_t)held / sizeof *start;
    close_pipe(swap);
    return 0;
}

static void write_corrections(const struct swap *swap, size_t i, uint64_t before, uint64_t after) {
    uint64_t filled = decode_word(swap->from, i, before), final = decode_word(swap->from, i, after);
    uint64_t *corrections = swap->to->corrections + i * SHMPROF_CORRECTIONS_PER_WORD;
    size_t count = 0;
    if (final > filled)
        corrections[count++] = swap->tag | (final - filled);
    for (size_t k = 0; swap->from->corrections && k < SHMPROF_CORRECTIONS_PER_WORD; k++) {
        uint64_t old = swap->from->corrections[i * SHMPROF_CORRECTIONS_PER_WORD + k];
        uint64_t old_tag = old & ~SHMPROF_COUNT_MASK;
        bool may_be_held = before == after || old_tag == (after & ~SHMPROF_COUNT_MASK);
        if (old && old_tag != swap->tag && may_be_held && count < SHMPROF_CORRECTIONS_PER_WORD)
            corrections[count++] = old;
    }
    set_origin(swap, i, final);
}

/* Turns tagged words into plain counts, and returns whether there were any. A thread that holds one
 * in a register can bring the tag back, so the corrections stay. */
static bool clear_tags(uint64_t *counters, const struct shmprof_place *place, size_t first,
                       size_t words) {
    bool found = false;
    for (size_t i = first; i < first + words; i++) {
        uint64_t word = load_relaxed(&counters[i]);
        if (is_tagged(word)) {
            compare_swap(&counters[i], &word, decode_word(place, i, word));
            found = true;
        }
    }
    return found;
}

/* Returns the number of words that it swapped, or -errno. */
static long swap_chunk(struct swap *swap, size_t first, size_t words) {
    struct shmprof_module *module = swap->module;
    uint64_t *before = swap->scratch->before, *after = swap->scratch->after;
    size_t held = swap->pipe[0] >= 0 ? hold_pages(swap, first, words) : 0;
    words = held ? held : words;

    for (size_t i = 0; i < words; i++) {
        before[i] = load_relaxed(&module->counters[first + i]);
        swap->to->live[first + i] = swap->tag | decode_word(swap->from, first + i, before[i]);
    }
    int result = map_over(swap, first, words);
    if (result < 0)
        return result;

    long size = (long)(words * sizeof *after);
    if (swap->from->entry) {
        after = swap->from->live + first;
    } else if (!held || sys(read, swap->pipe[0], after, size) != size) {
        after = before;
        set_bits(&module->flags, SHMPROF_ENTRY_COPIED);
        close_pipe(swap);
    }
    for (size_t i = 0; i < words; i++)
        write_corrections(swap, first + i, before[i], load_relaxed(&after[i]));
    clear_tags(module->counters, swap->to, first, words);
    return (long)words;
}

static int swap_beside_threads(struct swap *swap) {
    struct shmprof_module *module = swap->module;
    swap->scratch = sys_allocate(sizeof *swap->scratch, MAP_PRIVATE);
    if (!swap->scratch)
        return -ENOMEM;
    swap->tag = (0x80 | module->swaps++) << SHMPROF_TAG_SHIFT;
    if (!swap->from->entry)
        open_pipe(swap);

    size_t done = 0, words = module_words(module);
    long result = 0;
    while (done < words &&
           (result = swap_chunk(swap, done, smaller(CHUNK_WORDS, words - done))) > 0)
        done += (size_t)result;
    module->stranded = done && done < words;
    close_pipe(swap);
    sys_free(swap->scratch, sizeof *swap->scratch);
    return result < 0 ? (int)result : 0;
}

int shmprof_swap_into(struct shmprof_module *module, struct shmprof_region *region,
                      const struct shmprof_place *to) {
    int region_fd = region ? shmprof_kept_fd(&region->file) : -1;
    struct swap swap = {module, &module->place, to, region, region_fd, {-1, -1}, 0, NULL};
    int result = shmprof_threaded() ? swap_beside_threads(&swap) : copy_alone(&swap);
    if (result == 0) {
        shmprof_swap_release(module);
        module->place = *to;
    }
    return result;
}

/* A private place has its origin and its corrections in one mapping. */
static size_t private_size(const struct shmprof_module *module) {
    return module_bytes(module) * (1 + SHMPROF_CORRECTIONS_PER_WORD);
}

int shmprof_swap_out(struct shmprof_module *module) {
    struct shmprof_place to = {.live = sys_allocate(module_bytes(module), MAP_PRIVATE),
                               .origin = sys_allocate(private_size(module), MAP_PRIVATE)};
    int result = -ENOMEM;
    if (to.live && to.origin) {
        to.corrections = to.origin + module_words(module);
        result = shmprof_swap_into(module, NULL, &to);
    }
    if (result == 0) {
        module->place.live = NULL; /* mremap has moved those pages */
    } else if (!module->stranded) {
        sys_free(to.live, module_bytes(module));
        sys_free(to.origin, private_size(module));
    }
    return result;
}

void shmprof_swap_settle(struct shmprof_module *module) {
    struct shmprof_place *place = &module->place;
    size_t words = module_words(module);
    for (int round = 0; round < SETTLE_ROUNDS; round++)
        if (!clear_tags(module->counters, place, 0, words))
            break;
    for (size_t i = 0; i < words; i++) {
        if (!place->origin[i])
            continue;
        uint64_t word = load_relaxed(&module->counters[i]), count;
        do
            count = decode_word(place, i, word);
        while (
            !compare_swap(&module->counters[i], &word, count - smaller(count, place->origin[i])));
    }
    shmprof_swap_release(module);
}

void shmprof_swap_release(struct shmprof_module *module) {
    if (!module->place.entry)
        sys_free(module->place.origin, private_size(module));
    module->place = (struct shmprof_place){NULL, NULL, NULL, NULL, NULL};
}
