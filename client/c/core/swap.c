/* The tagged swap, for sums.
 *
 * New pages are filled with each word's count so far and this swap's tag, and are mapped over the
 * old ones. The old ones stay readable, through a pipe or a second mapping, and show what was added
 * to a word between its filling and the mapping. That amount is the word's correction.
 *
 * A word that still has the tag derives from the filled value, and needs the correction. A thread
 * that loaded a word before the swap and stores it afterwards overwrites the tag with a value that
 * needs none. Both decode to the right count, so no thread has to stop.
 *
 * A thread may hold a tagged value in a register through any number of later swaps. If it does not
 * store it, those swaps find nothing added and need no correction of their own; if it does, they
 * see its tag in the old page. So two corrections per word are enough for one writer. Writers that
 * race on a word can lose a correction, as they lose each other's increments, but never gain one.
 *
 * Marks only record that something happened, and the program may test them, so they get no tag.
 * Their correction is their last value in the old page. When a region keeps that page, they start
 * again.
 *
 * A value table starts again with the same keys, so that a thread that has just found its slot
 * still counts the right value. Its old pages become the entry's earlier table.
 *
 * Lanes start again at zero, and the last state of the old ones is added to the new counters. They
 * need no tags, because one instruction lands wholly in the old page or wholly in the new one. */
#include "core/swap.h"

#include "core/descriptor.h"
#include "core/lanes.h"
#include "core/pipe.h"
#include "formats/dynamic/level.h"
#include "memory/table.h"
#include "memory/view.h"

#define CHUNK_WORDS (PIPE_BYTES / sizeof(uint64_t))
#define SLOT_WORDS (sizeof(struct shmprof_slot) / sizeof(uint64_t))
#define SETTLE_ROUNDS 100

struct scratch {
    uint64_t before[CHUNK_WORDS]; /* the old words when the new page was filled */
    uint64_t after[CHUNK_WORDS];  /* and when nobody could write to them any more */
    uint64_t drained[LANE_WORDS];
};

struct swap {
    struct shmprof_module *module;
    const struct shmprof_place *from, *to;
    struct shmprof_region *region; /* NULL: to private memory */
    int region_fd;
    bool has_mapped;
    struct shmprof_pipe pipe;
    uint64_t tag;
    struct scratch *scratch; /* NULL: no other thread is counting */
};

static int map_over(struct swap *swap, void *pages, void *target, size_t size) {
    long result = swap->region
                      ? shmprof_view_map_over(swap->region, swap->region_fd, pages, target, size)
                      : sys(mremap, pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    swap->has_mapped |= result >= 0;
    return result < 0 ? (int)result : 0;
}

static void set_origin(const struct swap *swap, size_t i, uint64_t final_count) {
    const struct shmprof_place *from = swap->from;
    uint64_t origin = from->entry ? final_count : from->origin ? from->origin[i] : 0;
    if (origin)
        swap->to->origin[i] = origin;
}

static void copy_block(const struct swap *swap, const struct shmprof_span *span, size_t at) {
    for (size_t i = at; i < at + BLOCK_WORDS; i++) {
        uint64_t word = span->start[i];
        if (word && span->rule == RULE_SUM) {
            word = decode_word(swap->from, span->first + i, word);
            set_origin(swap, span->first + i, word);
        }
        if (word)
            swap->to->live[span->first + i] = word;
    }
}

/* With one thread, and signals blocked, nothing counts between the copy and the mapping. */
static void copy_alone(const struct swap *swap, const struct shmprof_span *span) {
    bool has_origin = swap->from->entry || swap->from->origin;
    for (size_t at = 0; at < span_words(span); at += BLOCK_WORDS) {
        uint64_t bits = bits_of_block(span->start + at);
        if (bits && (has_origin || is_tagged(bits)))
            copy_block(swap, span, at);
        else if (bits)
            copy_bytes(swap->to->live + span->first + at, span->start + at,
                       BLOCK_WORDS * sizeof(uint64_t));
    }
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
static bool clear_tags(uint64_t *start, const struct shmprof_place *place, size_t first,
                       size_t words) {
    bool found = false;
    for (size_t i = 0; i < words; i++) {
        uint64_t word = load_relaxed(&start[i]);
        if (is_tagged(word)) {
            compare_swap(&start[i], &word, decode_word(place, first + i, word));
            found = true;
        }
    }
    return found;
}

/* A function of this type swaps up to one chunk, and returns the number of words, or -errno. */
typedef long swap_chunk(struct swap *swap, const struct shmprof_span *span, size_t at,
                        size_t words);

/* Reads the final state of the replaced private words from the pipe that holds them. */
static const uint64_t *last_state(struct swap *swap, size_t words) {
    if (shmprof_pipe_read(&swap->pipe, swap->scratch->after, words))
        return swap->scratch->after;
    set_bits(&swap->module->flags, SHMPROF_ENTRY_COPIED);
    return swap->scratch->before;
}

/* Maps `pages` over `start`. Returns the old words' final state, or NULL if a region has them. */
static const uint64_t *exchange(struct swap *swap, uint64_t *pages, uint64_t *start, size_t words,
                                int *result) {
    *result = map_over(swap, pages, start, words * sizeof *start);
    return *result < 0 || swap->from->entry ? NULL : last_state(swap, words);
}

static long swap_sums(struct swap *swap, const struct shmprof_span *span, size_t at, size_t words) {
    uint64_t *before = swap->scratch->before, *start = span->start + at;
    size_t first = span->first + at;
    for (size_t i = 0; i < words; i++) {
        before[i] = load_relaxed(&start[i]);
        swap->to->live[first + i] = swap->tag | decode_word(swap->from, first + i, before[i]);
    }
    int result;
    const uint64_t *after = exchange(swap, swap->to->live + first, start, words, &result);
    if (result < 0)
        return result;
    after = after ? after : swap->from->live + first;
    for (size_t i = 0; i < words; i++)
        write_corrections(swap, first + i, before[i], load_relaxed(&after[i]));
    clear_tags(start, swap->to, first, words);
    return (long)words;
}

static long swap_marks(struct swap *swap, const struct shmprof_span *span, size_t at,
                       size_t words) {
    uint64_t *before = swap->scratch->before, *start = span->start + at;
    size_t first = span->first + at;
    for (size_t i = 0; i < words; i++)
        if ((before[i] = load_relaxed(&start[i])))
            swap->to->live[first + i] = before[i];
    int result;
    const uint64_t *after = exchange(swap, swap->to->live + first, start, words, &result);
    for (size_t i = 0; result == 0 && i < words; i++)
        if (after[i] != before[i])
            swap->to->corrections[(first + i) * SHMPROF_CORRECTIONS_PER_WORD] =
                after[i] ^ neutral_word(span);
    return result < 0 ? result : (long)words;
}

static long swap_slots(struct swap *swap, const struct shmprof_span *span, size_t at,
                       size_t words) {
    uint64_t *before = swap->scratch->before, *start = span->start + at;
    uint64_t *live = (uint64_t *)swap->to->values + at;
    for (size_t i = 0; i < words; i++)
        if ((before[i] = load_relaxed(&start[i])) && i % SLOT_WORDS == 0)
            live[i] = before[i];
    int result;
    const uint64_t *after = exchange(swap, live, start, words, &result);
    for (size_t i = 0; result == 0 && i < words; i++)
        if (after[i])
            ((uint64_t *)swap->to->earlier_values)[at + i] = after[i];
    return result < 0 ? result : (long)words;
}

static int swap_in_chunks(struct swap *swap, const struct shmprof_span *span, swap_chunk *chunk) {
    long result = 0;
    for (size_t at = 0; at < span_words(span) && result >= 0; at += (size_t)result) {
        size_t words = smaller(CHUNK_WORDS, span_words(span) - at);
        size_t held = shmprof_pipe_hold(&swap->pipe, span->start + at, words,
                                        swap->module->process->page_size);
        result = chunk(swap, span, at, held ? held : words);
    }
    return result < 0 ? (int)result : 0;
}

static int swap_span(struct swap *swap, const struct shmprof_span *span) {
    uint64_t *live = swap->to->live + span->first;
    if (span->rule != RULE_SUM && swap->from->entry)
        start_span_again(span, live);
    else if (swap->scratch)
        return swap_in_chunks(swap, span, span->rule == RULE_SUM ? swap_sums : swap_marks);
    else
        copy_alone(swap, span);
    return map_over(swap, live, span->start, span_bytes(span));
}

static int swap_table(struct swap *swap) {
    const struct shmprof_table *table = &swap->module->table;
    size_t bytes = shmprof_table_bytes(table);
    if (swap->from->entry) {
        for_each_slot (slot, table, table->slots)
            swap->to->values[slot - table->slots].key = load_relaxed(&slot->key);
    } else if (swap->scratch) {
        uint64_t *start = (uint64_t *)table->slots;
        struct shmprof_span span = {.start = start, .end = start + bytes / sizeof *start};
        return swap_in_chunks(swap, &span, swap_slots);
    } else {
        shmprof_table_add_to(table, swap->to->values);
    }
    return map_over(swap, swap->to->values, table->slots, bytes);
}

/* Swaps up to a chunk of one row of private lanes, and returns the number of lanes, or -errno. The
 * last chunk takes the rest of the row along, so that all mappings of the area merge into one. */
static long swap_private_lanes(struct swap *swap, size_t row, size_t first, size_t used) {
    const struct shmprof_module *module = swap->module;
    struct scratch *scratch = swap->scratch;
    size_t at = row * ROW_WORDS + first * LANE_WORDS;
    size_t words = smaller(CHUNK_WORDS, (used - first) * LANE_WORDS);
    uint64_t *start = module->area + at, *counters = module->spans[0].start;
    size_t held = shmprof_pipe_hold(&swap->pipe, start, words, SHMPROF_LANE_PAGE);
    words = held ? held : words;
    copy_bytes(scratch->before, start, words * sizeof *start);
    bool is_last = first + words / LANE_WORDS == used;
    size_t mapped = is_last ? ROW_WORDS - first * LANE_WORDS : words;
    int result = map_over(swap, area_of(module, swap->to) + at, start, mapped * sizeof *start);
    if (result < 0)
        return result;
    shmprof_lanes_add(last_state(swap, words), words / LANE_WORDS, row, counters);
    return (long)(words / LANE_WORDS);
}

static int swap_private_rows(struct swap *swap) {
    const struct shmprof_module *module = swap->module;
    uint64_t *drained = swap->scratch->drained;
    size_t used = lanes_used(module);
    for (size_t row = 0; row < lane_rows(module); row++) {
        copy_bytes(drained, module->area + (row + 1) * ROW_WORDS - LANE_WORDS, SHMPROF_LANE_PAGE);
        for (size_t first = 0; first < used;) {
            long result = swap_private_lanes(swap, row, first, used);
            if (result < 0)
                return (int)result;
            first += (size_t)result;
        }
        shmprof_lanes_add(drained, 1, row, module->spans[0].start);
    }
    return 0;
}

/* Call this after the counters have moved, because it adds to them. If a region keeps the old
 * lanes, their counts are added to the origin too. */
static int swap_lanes(struct swap *swap) {
    const struct shmprof_module *module = swap->module;
    size_t bytes = area_bytes(module);
    long result;
    if (!swap->region)
        result = sys(mmap, module->area, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    else if (swap->scratch && !swap->from->entry)
        result = swap_private_rows(swap);
    else
        result = map_over(swap, area_of(module, swap->to), module->area, bytes);
    if (result < 0)
        return (int)result;
    sys_keep_sparse(module->area, bytes);
    if (swap->from->entry)
        shmprof_lanes_add_shared(module, area_of(module, swap->from), swap->to->origin,
                                 module->spans[0].start);
    return 0;
}

int shmprof_swap_into(struct shmprof_module *module, struct shmprof_region *region,
                      const struct shmprof_place *to) {
    int region_fd = region ? shmprof_kept_fd(&region->file) : -1;
    struct swap swap = {module, &module->place, to, region, region_fd, false, {{-1, -1}}, 0, NULL};
    if (shmprof_threaded()) {
        if (!(swap.scratch = sys_allocate(sizeof *swap.scratch, MAP_PRIVATE)))
            return -ENOMEM;
        swap.tag = (0x80 | module->swaps++) << SHMPROF_TAG_SHIFT;
        if (!swap.from->entry)
            shmprof_pipe_open(&swap.pipe);
    } else if (!swap.from->entry) {
        shmprof_lanes_drain(module);
    }
    int result = 0;
    for_each_span (span, module)
        result = result < 0 ? result : swap_span(&swap, span);
    if (result == 0 && module->area)
        result = swap_lanes(&swap);
    if (result == 0 && module->table.slots)
        result = swap_table(&swap);
    shmprof_pipe_close(&swap.pipe);
    sys_free(swap.scratch, sizeof *swap.scratch);

    module->half_moved = result < 0 && swap.has_mapped;
    if (result == 0 && is_level(module))
        level_follow(module, region_fd);
    if (result == 0) {
        shmprof_swap_release(module);
        module->place = *to;
    }
    return result;
}

/* A private place has its origin and its corrections in one mapping. */
static size_t private_size(const struct shmprof_module *module) {
    return module->bytes * (1 + SHMPROF_CORRECTIONS_PER_WORD);
}

int shmprof_swap_out(struct shmprof_module *module) {
    size_t live_size = module->bytes + shmprof_table_bytes(&module->table);
    struct shmprof_place to = {.live = sys_allocate(live_size, MAP_PRIVATE),
                               .origin = sys_allocate(private_size(module), MAP_PRIVATE)};
    int result = -ENOMEM;
    if (to.live && to.origin) {
        to.corrections = to.origin + module_words(module);
        to.values = (struct shmprof_slot *)(to.live + module_words(module));
        result = shmprof_swap_into(module, NULL, &to);
    }
    if (result == 0) {
        module->place.live = NULL; /* mremap has moved those pages */
        module->place.values = NULL;
    } else if (!module->half_moved) {
        sys_free(to.live, live_size);
        sys_free(to.origin, private_size(module));
    }
    return result;
}

static void settle_sums(const struct shmprof_span *span, const struct shmprof_place *place) {
    for (int round = 0; round < SETTLE_ROUNDS; round++)
        if (!clear_tags(span->start, place, span->first, span_words(span)))
            break;
    for (size_t i = 0; i < span_words(span); i++) {
        uint64_t origin = place->origin[span->first + i];
        if (!origin)
            continue;
        uint64_t word = load_relaxed(&span->start[i]), count;
        do
            count = decode_word(place, span->first + i, word);
        while (!compare_swap(&span->start[i], &word, count - smaller(count, origin)));
    }
}

void shmprof_swap_settle(struct shmprof_module *module) {
    for_each_span (span, module)
        if (span->rule == RULE_SUM && module->place.origin)
            settle_sums(span, &module->place);
    shmprof_swap_release(module);
}

void shmprof_swap_release(struct shmprof_module *module) {
    if (!module->place.entry)
        sys_free(module->place.origin, private_size(module));
    module->place = (struct shmprof_place){.entry = NULL};
}
