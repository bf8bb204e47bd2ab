/* Reading GCC's flow graphs as client/c/scan/notes.c has packed them, and solving them. */
#include <string.h>

#include "graphs.h"
#include "shmprof_map.h"

struct reading {
    struct numbers numbers;
    struct graph *graph;
    struct arc *arcs;
    struct place *places;
    uint32_t owner, block, line;
    const uint32_t *files; /* the number that each of the object's files is to get */
    size_t file_count;
    bool is_clangs;
};

/* A step has its sign in the lowest bit. */
static uint32_t moved(uint32_t from, uint64_t step) {
    return (uint32_t)(step & 1 ? from - (step + 1) / 2 : from + step / 2);
}

static uint32_t next_block(struct reading *reading) {
    uint32_t block = moved(reading->block, next_below(&reading->numbers, UINT64_MAX));
    return block < reading->graph->blocks ? block : (uint32_t)refuse(&reading->numbers);
}

static uint32_t next_file(struct reading *reading) {
    size_t number = next_below(&reading->numbers, reading->file_count);
    return reading->numbers.is_damaged ? 0 : reading->files[number];
}

static void read_function(struct reading *reading) {
    struct graph *graph = reading->graph;
    *graph = (struct graph){.blocks = EXIT + 1};
    /* llvm-cov counts the functions that the compiler made up like any other. */
    graph->is_artificial = next_word(&reading->numbers) && !reading->is_clangs;
    graph->file = next_file(reading);
    graph->first_line = reading->line = next_word(&reading->numbers);
    graph->last_line = moved(reading->line, next_below(&reading->numbers, UINT64_MAX));
    reading->block = 0;
}

static void read_arcs(struct reading *reading) {
    reading->block = next_block(reading);
    for (uint32_t count = next_count(&reading->numbers, 2); count; count--) {
        uint32_t target = next_block(reading), flags = next_word(&reading->numbers);
        if (reading->numbers.is_damaged)
            return;
        *reading->arcs++ = (struct arc){reading->owner, reading->block, target, flags};
        reading->graph->arcs++;
        reading->graph->counters += !(flags & ON_TREE);
    }
}

static void add_place(struct reading *reading, struct place place) {
    *reading->places++ = place;
    reading->graph->places++;
}

/* For gcov, a block belongs to its highest line in each file that it names. After a file with no
 * lines, it belongs to the line before once more. */
static void read_lines(struct reading *reading) {
    struct place home = {reading->block = next_block(reading), 0, 0, BELONGS};
    bool has_file = false, is_first = true;
    for (uint32_t file = 0;;) {
        uint64_t item = next_below(&reading->numbers, UINT64_MAX);
        if (item >= SHMPROF_NOTES_LINE && has_file) {
            reading->line = moved(reading->line, item - SHMPROF_NOTES_LINE);
            add_place(reading, (struct place){reading->block, file, reading->line, MENTIONS});
            if (is_first || reading->line > home.line)
                home.file = file, home.line = reading->line;
            is_first = false;
            continue;
        }
        if (home.line && !reading->numbers.is_damaged)
            add_place(reading, home);
        if (item >= SHMPROF_NOTES_LINE)
            refuse(&reading->numbers);
        if (item != SHMPROF_NOTES_FILE)
            return;
        file = next_file(reading);
        has_file = is_first = true;
    }
}

/* Older versions of clang do not say where a function ends, so its lines have to. */
static void read_clang_lines(struct reading *reading) {
    struct graph *graph = reading->graph;
    const struct place *first = reading->places;
    reading->block = next_block(reading);
    bool has_file = false;
    uint32_t file = 0;
    for (uint64_t item; (item = next_below(&reading->numbers, UINT64_MAX)) != SHMPROF_NOTES_END;) {
        if (item == SHMPROF_NOTES_FILE) {
            file = next_file(reading);
            has_file = true;
        } else if (has_file) {
            reading->line = moved(reading->line, item - SHMPROF_NOTES_LINE);
            add_place(reading, (struct place){reading->block, file, reading->line, PASSES});
            if (file == graph->file && reading->line > graph->last_line)
                graph->last_line = reading->line;
        } else {
            refuse(&reading->numbers);
        }
    }
    if (reading->places > first)
        reading->places[-1].relation = ENDS;
}

/* There must be `count` graphs. `arcs` has room for one in every two bytes of the data, and
 * `places` for one in every byte. Returns 0, or DAMAGED. */
int64_t read_graphs(struct graph *graphs, size_t count, struct arc *arcs, struct place *places,
                    const uint8_t *data, size_t size, const uint32_t *files, size_t file_count,
                    size_t is_clangs) {
    struct reading reading = {.numbers = {data, data + size, false},
                              .arcs = arcs,
                              .places = places,
                              .files = files,
                              .file_count = file_count,
                              .is_clangs = is_clangs};
    size_t seen = 0;
    while (reading.numbers.at < reading.numbers.end) {
        uint64_t kind = next_below(&reading.numbers, SHMPROF_NOTES_LINES + 1);
        if (kind == SHMPROF_NOTES_FUNCTION ? seen == count : !seen)
            return DAMAGED;
        if (kind == SHMPROF_NOTES_FUNCTION) {
            reading.owner = (uint32_t)seen;
            reading.graph = &graphs[seen++];
            read_function(&reading);
        } else if (kind == SHMPROF_NOTES_BLOCKS) {
            uint32_t blocks = next_word(&reading.numbers);
            if (blocks < reading.graph->blocks)
                return DAMAGED;
            reading.graph->blocks = blocks;
        } else if (kind == SHMPROF_NOTES_ARCS) {
            read_arcs(&reading);
        } else if (is_clangs) {
            read_clang_lines(&reading);
        } else {
            read_lines(&reading);
        }
    }
    return reading.numbers.is_damaged || seen != count ? DAMAGED : 0;
}

/* At a leaf of the tree, `open` is the one arc whose count is not known yet. */
struct block {
    uint64_t surplus, degree, open;
};

static inline uint32_t joined(uint32_t block) {
    return block == EXIT ? ENTRY : block;
}

static void solve_graph(uint64_t *counts, const struct graph *graph, const struct arc *arcs,
                        struct block *blocks) {
    memset(blocks, 0, graph->blocks * sizeof *blocks);
    for (size_t at = 0; at < graph->arcs; at++) {
        struct block *from = &blocks[joined(arcs[at].source)];
        struct block *to = &blocks[joined(arcs[at].target)];
        from->surplus -= counts[at], to->surplus += counts[at];
        if (arcs[at].flags & ON_TREE)
            from->degree++, to->degree++, from->open ^= at, to->open ^= at;
    }
    for (uint32_t first = 0; first < graph->blocks; first++) {
        for (uint32_t leaf = first, other; leaf != ENTRY && blocks[leaf].degree == 1;
             leaf = other) {
            size_t at = blocks[leaf].open;
            bool leads_out = joined(arcs[at].source) == leaf;
            other = joined(leads_out ? arcs[at].target : arcs[at].source);
            counts[at] = leads_out ? blocks[leaf].surplus : -blocks[leaf].surplus;
            blocks[other].surplus += blocks[leaf].surplus;
            blocks[other].open ^= at;
            blocks[other].degree--, blocks[leaf].degree--;
        }
    }
}

/* Fills in the counts of the tree's arcs, from its leaves. `blocks` is room for any graph's. */
void solve_graphs(uint64_t *counts, const struct graph *graphs, size_t count,
                  const struct arc *arcs, struct block *blocks) {
    for (size_t i = 0, first = 0; i < count; first += graphs[i++].arcs)
        solve_graph(counts + first, &graphs[i], arcs + first, blocks);
}
